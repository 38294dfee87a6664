"""Recognise a submission by its content, and rebuild it from the master and the student's code."""

import re
from collections.abc import Sequence
from dataclasses import replace

from convlab_grader.notebook import STAMP, NotebookCell, Role, stamp_in
from convlab_grader.source import Master

ENOUGH_TEXT, ENOUGH_NAMES = 1 / 3, 1 / 2
LITTLE_TEXT = "has little of the hand-out's text"
INSTALLER = re.compile(r"^([ \t]*)[!%] *(pip3?|python3? -m pip|uv|conda|mamba|apt)\b.*", re.M)


def recognise(
    cells: Sequence[NotebookCell], masters: Sequence[Master], file_name: str
) -> tuple[Master | None, tuple[str, ...]]:
    """Return the master that the cells came from, and any doubts. The name only breaks a tie."""
    texts = {cell.skeleton for cell in cells}
    names = {name for cell in cells for name in cell.definitions}
    grade_ids = {cell.grade_id for cell in cells}
    stamp, candidates = stamp_in(cells), []
    for master in masters:
        answers = master.with_role(Role.ANSWER)
        text = _share({cell.skeleton for cell in master.cells}, texts)
        defined = _share({name for cell in answers for name in cell.definitions}, names)
        marked = _share({cell.grade_id for cell in answers}, grade_ids)
        if text >= ENOUGH_TEXT or max(defined, marked) >= ENOUGH_NAMES:
            is_sure = text >= ENOUGH_TEXT or min(defined, marked) >= ENOUGH_NAMES
            is_named = master.path.stem in file_name, master.path.parent.name in file_name
            rank = master.name == stamp, text + defined + marked, is_named
            candidates.append((rank, master, () if is_sure else (LITTLE_TEXT,)))
    if not candidates:
        return None, ()
    (top, best, doubts), *others = sorted(candidates, key=lambda each: each[0], reverse=True)
    rivals = (f"fits {other.name} just as well" for rank, other, _ in others if rank == top)
    return best, (*doubts, *rivals)


def _share(wanted: set[str], found: set[str]) -> float:
    wanted = wanted - {""}
    return len(wanted & found) / len(wanted) if wanted else 0


def rebuild(master: Master, cells: Sequence[NotebookCell]) -> list[NotebookCell]:
    """Return the master's tests and locked cells, in order, with the student's code among them."""
    places = _match_cells(master, cells)
    copies = {place: cells[index] for index, place in places.items()}
    handed_out = {cell.skeleton for cell in master.cells if cell.is_code and cell.role != Role.FREE}
    added: dict[int, list[NotebookCell]] = {}  # by the place in the master that they come before
    place = -1
    for index, cell in enumerate(cells):
        place = places.get(index, place)
        if index in places:
            cell = _typed_under_question(cell, master, place)
            if not cell.source:
                continue
        elif _is_untouched(cell, handed_out) if cell.is_code else not cell.skeleton:
            continue
        question = _question_near(master, place, only_adjacent=cell.is_code)
        cell = replace(cell, grade_id=question.grade_id if question else "")
        if cell.is_code:
            before = _after_setup(master, place + 1, copies)
            added.setdefault(before, []).append(_student_cell(cell, Role.ADDED))
        elif question:
            added.setdefault(place + 1, []).append(_student_cell(cell, Role.BY_HAND))

    steps = []
    for place, original in enumerate(master.cells):
        steps += added.get(place, [])
        steps += _steps_for(original, copies.get(place))
    return steps + added.get(len(master.cells), [])


def _question_near(master: Master, place: int, only_adjacent: bool) -> NotebookCell | None:
    """Find the written question that a cell added after `place` answers: beside it, or above."""
    questions = [i for i, cell in enumerate(master.cells) if cell.role is Role.BY_HAND]
    choices = [i for i in questions if i in (place, place + 1)]
    if not only_adjacent:
        choices += [i for i in reversed(questions) if i < place] + questions
    return master.cells[choices[0]] if choices else None


def _typed_under_question(copy: NotebookCell, master: Master, place: int) -> NotebookCell:
    """Return the copy with only the lines that were typed into the text of a written question."""
    original, lines = master.cells[place], []
    below = master.cells[place + 1 : place + 2]
    if original.role is Role.TEXT and below and below[0].role is Role.BY_HAND:
        lines = STAMP.sub("", copy.source).splitlines()
    new = (line for line in lines if not line or line not in original.source.splitlines())
    return replace(copy, source="\n".join(new).strip(), is_code=False)


def _is_untouched(cell: NotebookCell, handed_out: set[str]) -> bool:
    """Whether it is empty, or a second copy of a stub or a test. A pasted model answer is not."""
    return "BEGIN SOLUTION" not in cell.source and cell.skeleton in handed_out | {""}


def _steps_for(original: NotebookCell, copy: NotebookCell | None) -> list[NotebookCell]:
    """Return what runs in the place of one of the master's cells. Its model answer never does."""
    if original.role is Role.TEST:
        return [original]
    if original.role is Role.BY_HAND:
        copy = copy and replace(copy, grade_id=original.grade_id)
        return [_student_cell(copy, Role.BY_HAND)] if copy else []
    theirs = [_student_cell(copy, Role.ANSWER)] if copy and copy.is_code else []
    changed = theirs if copy and copy.skeleton != original.skeleton else []
    if original.role is Role.LOCKED:
        return [*changed, original]  # they keep an import that they put there
    if original.role is Role.FREE:
        return theirs or [original]
    return theirs if original.role is Role.ANSWER else changed


def _student_cell(cell: NotebookCell, role: Role) -> NotebookCell:
    """Give a student's cell its role, and skip any `!pip install`, as Colab notebooks have."""
    return replace(cell, source=INSTALLER.sub(r"\1pass", cell.source), role=role)


def _match_cells(master: Master, cells: Sequence[NotebookCell]) -> dict[int, int]:
    """Map the index of each student's cell to that of the master's cell that it is a copy of.

    The surest evidence is tried first. A second copy has no place, and counts as an added cell.
    """
    places: dict[int, int] = {}
    for evidence in "grade_id", "id", "definitions", "skeleton":
        taken = set(places.values())
        free: dict[object, list[int]] = {}
        for place, original in enumerate(master.cells):
            can_match = evidence != "definitions" or original.role is Role.ANSWER
            if place not in taken and can_match and (key := getattr(original, evidence)):
                free.setdefault(key, []).append(place)
        for index, cell in enumerate(cells):
            if index not in places and (fitting := free.get(getattr(cell, evidence))):
                places[index] = fitting.pop(0)
    return places


def _after_setup(master: Master, place: int, copies: dict[int, NotebookCell]) -> int:
    """Step over the cells that the student deleted, up to the next one that needs their code."""
    while place < len(master.cells) and place not in copies:
        if master.cells[place].role in (Role.ANSWER, Role.TEST, Role.BY_HAND):
            break
        place += 1
    return place

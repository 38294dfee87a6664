"""Score a learner's own notebook where it lies, unconfined, and say how it did."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from convlab_grader.editions import edition_of
from convlab_grader.execute import Settings, Variation
from convlab_grader.notebook import Role, Unreadable, read_cells
from convlab_grader.rebuild import rebuild, recognise
from convlab_grader.score import BY_HAND, NOT_CHECKED, PASSED, Grade, score
from convlab_grader.source import Master

# Of a wholly hidden test, a hand-out keeps at most comments, imports and some data.
CHECKING = re.compile(r"(?i)assert|raise|check|test|verif|valid|score|grade|[=!<>]=")
WORDING = re.compile(r"""(?m)#.*|^(import|from) .*|"[^"]*"|'[^']*'|\b\w+ *=(?!=)""")


def grade_own(
    notebook: Path, masters: Sequence[Master], settings: Settings
) -> tuple[Master, Grade]:
    """Score a notebook where it lies: by its master's tests, or by its own if they are others."""
    try:
        cells = read_cells(notebook)
    except Unreadable as cause:
        raise ValueError(f"{notebook} {cause}.") from None
    master = own = Master(notebook.stem, notebook, cells, masters[0].course)
    if original := recognise(cells, masters, notebook.name)[0]:
        declares_others = original.is_public and own.declarations() and not own.is_public
        if not (declares_others or edition_of(cells, original).has_other_tests):
            master = original
    if master is own and not own.with_role(Role.TEST):
        raise ValueError(
            f"{notebook} is not one of the assignments, and has no test cells. "
            "If it is a teacher's own, name the folder of its master with --source."
        )
    if master is own and not all(cell.points >= 0 for cell in cells):
        raise ValueError(f"{notebook} has a test whose points are not a number, 0 or more.")
    variation = Variation(edition_of(cells, master).values)
    grade = score(master, rebuild(master, cells), notebook.parent, settings, variation)
    for index, test in enumerate(own.with_role(Role.TEST) if master is own else ()):
        mark = grade.marks[index]
        if mark.verdict == PASSED and not CHECKING.search(WORDING.sub("", test.source)):
            grade.marks[index] = replace(mark, score=0, verdict=NOT_CHECKED)
    return master, grade


def score_text(master: Master, grade: Grade) -> str:
    """Write a grade for a terminal."""
    width = max((len(mark.name) for mark in grade.marks), default=0)
    left = sum(mark.points for mark in grade.marks if mark.verdict in (NOT_CHECKED, BY_HAND))
    lines = [f"{master.name}: {grade.score:g} of {master.max_score:g} points"]
    if left:
        lines[0] += f", with {left:g} that only your teacher can give"
    for mark in grade.marks:
        earned = "?" if mark.verdict in (NOT_CHECKED, BY_HAND) else f"{mark.score:g}"
        lines.append(f"  {mark.name:{width}}  {earned}/{mark.points:g}  {mark.summary}")
    for remark in grade.remarks:
        if remark.is_error:
            first, last = remark.code.strip().splitlines()[0], remark.text.splitlines()[-1]
            lines.append(f"In the cell that starts with {first!r}:\n  {last}")
    return "\n".join(lines)

"""Run the rows' notebooks, and decide each row's score. Any doubt makes it a row for review."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from convlab_grader.cache import digest
from convlab_grader.contents import File, Kind
from convlab_grader.editions import values_for
from convlab_grader.execute import Settings
from convlab_grader.grade import grade_all
from convlab_grader.marks_file import ACCEPT, DAILY_PENALTY, ITEMS, MISSING, PENALTY, TOTAL
from convlab_grader.names import key
from convlab_grader.notebook import Role
from convlab_grader.rows import GRADED, NEEDS_REVIEW, Lateness, Row, lateness
from convlab_grader.score import BY_HAND, PASSED, Grade, Mark
from convlab_grader.sheets import as_csv

MARKED, GIVEN_BY_HAND = "marked by hand", "the total was given by hand"


@dataclass(frozen=True)
class _Attempt:
    """One of a row's notebooks, with the teacher's marks for single exercises."""

    file: File
    grade: Grade
    late: Lateness

    @property
    def score(self) -> float:
        return max(0, self.grade.score - self.late.penalty)

    @property
    def written(self) -> str:
        return "".join(m.answer for m in self.grade.marks if m.verdict in (BY_HAND, MARKED))

    def rank(self) -> tuple[float, ...]:
        time = self.file.time.timestamp() if self.file.time else 0
        return self.score, not self.file.doubts, not self.late.note, time, len(self.written)


def grade_rows(rows: Sequence[Row], settings: Settings, secret: str | None, cache: Path) -> None:
    """Finish the rows, or after an interruption those whose notebooks have run."""
    handed_in = {file: row.student.files for row in rows for file in row.notebooks}
    # The masters are graded too. If they fail on this machine, the scores mean little.
    models = {
        row.master: File((), row.master.path, master=row.master) for row in rows if row.notebooks
    }
    try:
        grade_all({model: [] for model in models.values()} | handed_in, settings, secret, cache)
    finally:
        for row in rows:
            row.doubts = list(dict.fromkeys(f.owner_doubt for f in row.files if f.owner_doubt))
            if not row.notebooks:
                _without_notebook(row)
            elif (model := models[row.master].grade) and all(f.grade for f in row.notebooks):
                _with_notebooks(row, [r for r in rows if r.master is row.master], model, secret)
            else:
                continue
            _apply_total_or_accept(row)


def lost_points(marks: Sequence[Mark]) -> list[str]:
    """Say in a few words where points were lost, or given by hand."""
    return [
        f"{mark.name}: {mark.summary}" + (f", {mark.score:g}" if mark.verdict == MARKED else "")
        for mark in marks
        if mark.verdict not in (PASSED, BY_HAND)
    ]


def _without_notebook(row: Row) -> None:
    files, row.status = row.files, NEEDS_REVIEW
    if any(not file.cause for file in row.student.files):  # its notes are for that notebook
        files = [f for f in files if f.may_be_attempt or f.may_be_for == [row.master.name]]
    question = row.student.questions.get(row.master)
    if files:
        row.reasons = [f"{file.name} {file.cause}" for file in files]
        row.notes = [*row.doubts, *row.reasons]
    elif question and MISSING not in row.own:
        row.notes = [f"no file, but {question}"]
    else:
        row.status, row.score = MISSING, (row.for_class | row.own).get(MISSING, 0)
        row.notes = row.reasons = ["no file"]


def _with_notebooks(row: Row, whole_class: Sequence[Row], model: Grade, secret: str | None) -> None:
    """Give a row the score of its best notebook, and every doubt about that."""
    attempts = [
        _Attempt(file, _with_hand_marks(row, file.grade), lateness(row, file, whole_class))
        for file in row.notebooks
        if file.grade
    ]
    best = max(attempts, key=_Attempt.rank)
    file, grade, late = best.file, best.grade, best.late
    doubts, tests = list(row.doubts), model.marks[: len(row.master.with_role(Role.TEST))]
    if failed := ", ".join(mark.name for mark in tests if mark.verdict != PASSED):
        doubts.append(f"the model answers themselves fail here: {failed}")
    doubts += grade.doubts
    doubts += dict.fromkeys(each.late.doubt for each in attempts if each.late.doubt)
    misfits = _hand_out_doubts(file, whole_class, secret)
    doubts += [f"{file.name} {doubt}" for doubt in (*file.doubts, *misfits)]
    doubts += _attempt_doubts(row, best, attempts)
    row.doubts = [*doubts, *_other_file_doubts(row, file, grade.score)]
    waiting = [mark.points for mark in grade.marks if mark.is_waiting]
    to_mark = [f"{sum(waiting):g} points to mark by hand"] if waiting else []
    if late.note:
        row.reasons = [f"{late.note}, {late.penalty:g} off" if late.penalty else late.note]
    row.notes = [*row.reasons, *row.doubts, *to_mark, *lost_points(grade.marks)]
    row.status = NEEDS_REVIEW if row.doubts or waiting else GRADED
    row.file, row.marks = file, grade.marks
    if grade.marks:
        row.score = best.score
    else:  # it never ran, so zero would be a guess
        row.reasons = grade.doubts


def _with_hand_marks(row: Row, grade: Grade) -> Grade:
    """Return a grade with what the teacher has said of single exercises."""
    marks = []
    for mark in grade.marks:
        if mark.name in row.own:
            mark = replace(mark, score=row.own[mark.name], verdict=MARKED, mistakes=())
        marks.append(mark)
    return replace(grade, marks=marks)


def _hand_out_doubts(file: File, whole_class: Sequence[Row], secret: str | None) -> Iterator[str]:
    """Say if a notebook had other tasks, as one from the public course or a classmate has."""
    notebooks = {each for row in whole_class for each in row.notebooks}
    editions = Counter((each.stamp, bool(each.values)) for each in notebooks)
    if editions[file.stamp, bool(file.values)] < max(editions.values()):
        yield "was not made from the hand-out that most of the class has"
    elif file.values and secret:
        names = [
            key(n) for row in whole_class if file in row.files for n in row.student.all_names()
        ]
        if file.values not in (values_for(secret, whole_class[0].master, n) for n in ["", *names]):
            yield "has numbers in its tasks that the secret does not give this student"


def _attempt_doubts(row: Row, best: _Attempt, attempts: Sequence[_Attempt]) -> Iterator[str]:
    """Say which of the other notebooks that were run may be the one that should count."""
    if any(
        other.score and (other.score, other.written) != (best.score, best.written)
        for other in attempts
        if not other.file.is_before(best.file)
    ):
        each = (f"{a.file.name} earns {a.score:g} {a.late.note}".strip() for a in attempts)
        yield f"the best of several notebooks counts: {', '.join(each)}"
    if any(mark.score < mark.points for mark in best.grade.marks):
        for other in (other for other in attempts if other is not best):
            yield from (f"in {other.file.name}, {doubt}" for doubt in other.grade.doubts)


def _other_file_doubts(row: Row, file: File, earned: float) -> Iterator[str]:
    """Say which files of other downloads, or that cannot be run, may be what should count."""
    has_lost = earned < row.master.max_score
    has_penalty = not {PENALTY, DAILY_PENALTY}.isdisjoint(row.own | row.for_class)
    for other in (f for f in row.files if f.may_be_attempt and (f.cause or not f.time)):
        may_earn_more = other.kind is Kind.DAMAGED or other.master
        # A report that once came with this notebook may since have changed. Code may not.
        runs = file.runs[-1:] if may_earn_more or other.is_module else file.runs
        if set(runs).isdisjoint(other.runs):
            if not other.is_before(file) and (other.digest != file.digest or has_penalty):
                rival = f"{other.name}, which {other.cause}" if other.cause else other.name
                yield f"{file.name} may be the older: another download has another {rival}"
        elif other.cause and has_lost and (not earned or may_earn_more or file.is_before(other)):
            yield f"{other.name} {other.cause}"


def _apply_total_or_accept(row: Row) -> None:
    """Apply what the teacher has said of the whole row."""
    is_accepted = row.accepted and row.status == NEEDS_REVIEW
    unsettled = [
        d for d in row.doubts if all(seen is not None and d not in seen for seen in row.accepted)
    ]
    # Its code makes it a new line, which is for the work and the doubts that are shown now.
    code = f"{row.work}-{digest(row.doubts)[:8]}"
    accept = as_csv([[row.student.name, row.master.name, ACCEPT, code]]).strip()
    exercises = [item for item in row.own if item not in ITEMS]
    question = ""
    if row.outdated:
        numbers = ", ".join(map(str, sorted(row.outdated)))
        question = f"your marks were for other work: change row {numbers}"
        question += f", or keep them with the line {accept}" if row.work else ""
    elif TOTAL in row.own:
        row.status, row.score = GRADED, row.own[TOTAL]
        row.notes, row.reasons = [GIVEN_BY_HAND, *row.notes], [GIVEN_BY_HAND]
    elif is_accepted and not row.marks:
        question = f"no score to accept: give a {TOTAL}"
    elif exercises and not row.marks:
        question = f"the marks for {', '.join(exercises)} have no notebook: give a {TOTAL}"
    elif is_accepted and unsettled:
        question = f"a doubt came after you accepted it: to settle it add {accept}"
    elif is_accepted and not any(mark.is_waiting for mark in row.marks):
        row.status, row.notes = GRADED, ["accepted by hand", *row.notes]
    if question:
        row.status, row.notes = NEEDS_REVIEW, [question, *row.notes]

"""Run one rebuilt notebook, and give a mark for each test. No mark holds any of a hidden test."""

import builtins
import re
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from pathlib import Path

from convlab_grader.course import NoVerdict, Verdict
from convlab_grader.execute import HELD_UP, JUDGE_LOST, Outcome, Session, Settings, Variation, cut
from convlab_grader.notebook import NotebookCell, Role
from convlab_grader.source import Master

MOST_KERNELS_LOST = 12
MOST_REMARKS = 20
LONGEST_WRITTEN, LONGEST_DETAILS = 100_000, 20_000  # characters
PASSED, NOT_ATTEMPTED, BY_HAND = "passed", "not attempted", "to be marked by hand"
UNDEFINED, NOT_CHECKED = "raises NameError", "not checked here"
NO_NUMBER, UNJUDGED = "the test ends in a number that is no score", "the judge gave no verdict"
BUSY = f"a cell {HELD_UP.message}: run again"
# Code that raises these may be right on its author's machine, outside the sandbox.
MACHINES_FAULTS = (
    "ModuleNotFoundError",
    "PermissionError",
    "FileNotFoundError",
    "URLError",
    "OSError",
)
DOUBTFUL = NO_NUMBER, UNJUDGED, JUDGE_LOST.message, *(f"raises {each}" for each in MACHINES_FAULTS)
WORDS_FOR_ERROR = {
    "AssertionError": "fails an assert",
    "NotImplementedError": NOT_ATTEMPTED,
    "StdinNotImplementedError": "waits for input()",
    NoVerdict.__name__: UNJUDGED,
}


@dataclass(frozen=True)
class Mark:
    name: str
    points: float
    score: float
    verdict: str  # a few words
    mistakes: Sequence[str] = ()
    details: str = ""
    advice: str = ""  # with `backticks` round code
    answer: str = ""  # the student's code, or their Markdown
    is_code: bool = True
    figure: float | None = None  # what the judge measured of a right answer; lower is better
    unit: str = ""

    @property
    def is_waiting(self) -> bool:
        return self.verdict == BY_HAND

    @property
    def summary(self) -> str:
        listed = f" [{', '.join(self.mistakes)}]" if self.mistakes else ""
        figure = "" if self.figure is None else f", at {self.figure:,.1f} {self.unit}"
        return self.verdict + listed + figure


@dataclass(frozen=True)
class Remark:
    """What one of the student's own cells printed or raised."""

    code: str
    text: str
    is_error: bool


@dataclass
class Grade:
    marks: list[Mark] = field(default_factory=list)
    remarks: list[Remark] = field(default_factory=list)
    doubts: list[str] = field(default_factory=list)  # why a person should look at it

    @property
    def score(self) -> float:
        return sum(mark.score for mark in self.marks)


def score(
    master: Master,
    steps: Sequence[NotebookCell],
    folder: Path,
    settings: Settings,
    variation: Variation,
) -> Grade:
    """Run the steps with `folder` as the working directory."""
    grade, marks, faults = Grade(), {}, []
    handed_out = {cell.skeleton for cell in master.with_role(Role.LOCKED, Role.FREE)}
    with closing(Session(master, folder, settings, variation)) as session:
        for index, step in enumerate(steps):
            if session.kernels_lost >= MOST_KERNELS_LOST:
                grade.doubts.append(f"given up after {MOST_KERNELS_LOST} cells were stopped")
                break
            if step.role is Role.TEST:
                marks[index] = _run_test(session, master, step, variation)
            elif step.is_code:
                outcome = session.run(step.source)
                if outcome.error in MACHINES_FAULTS:
                    faults.append(f"a cell raises {_error_text(outcome)}".splitlines()[0])
                elif outcome.stopped and step.skeleton in handed_out:
                    faults.append(f"a cell of the hand-out {outcome.message}")
                if step.role not in (Role.LOCKED, Role.FREE) or outcome.failed:
                    grade.remarks += _remarks(step, outcome)
        # People run cells out of order: a helper may stand below the test that needs it.
        last_added = max((i for i, step in enumerate(steps) if step.role is Role.ADDED), default=0)
        for index, mark in marks.items():
            if index < last_added and mark.verdict in (UNDEFINED, NOT_ATTEMPTED):
                marks[index] = _run_test(session, master, steps[index], variation)

    for index, code in answers_before_tests(steps).items():
        mark = marks.get(index) or _mark(steps[index], "not reached")
        grade.marks.append(replace(mark, answer=code))
    grade.doubts += [f"{m.name}: {m.verdict}" for m in grade.marks if m.verdict in DOUBTFUL]
    if session.was_held_up:
        grade.doubts.append(BUSY)
    if any(mark.score < mark.points for mark in grade.marks):
        grade.doubts += faults[:1]
    grade.marks += [_by_hand(cell, steps) for cell in master.with_role(Role.BY_HAND)]
    grade.remarks = sorted(grade.remarks, key=lambda remark: not remark.is_error)[:MOST_REMARKS]
    return grade


def answers_before_tests(steps: Sequence[NotebookCell]) -> dict[int, str]:
    """Return the student's code since the test before, or else that test's, by a test's place."""
    since: list[str] = []
    answers, last = {}, ""
    for index, step in enumerate(steps):
        if step.role is Role.TEST:
            last = answers[index] = "\n\n".join(since) or last
            since = []
        elif step.role in (Role.ANSWER, Role.ADDED):
            since.append(cut(step.source))
    return answers


def split_test(source: str) -> tuple[str, str]:
    """Split a test into its visible and hidden parts, so that a failure has a known side."""
    hidden = re.search(r"^.*BEGIN HIDDEN TESTS.*\n", source, re.MULTILINE)
    if not hidden:
        return source, ""
    rest = source[hidden.end() :]
    first_statement = re.search(r"^([ \t]*)[^#\s]", rest, re.MULTILINE)
    if first_statement and first_statement[1]:  # it is inside a block that began above
        return "", source
    return source[: hidden.start()], rest


def _run_test(session: Session, master: Master, test: NotebookCell, variation: Variation) -> Mark:
    visible, hidden = split_test(test.source)
    outcome = session.run(visible)
    mark = _read_outcome(test, master, visible, outcome)
    if mark.verdict != PASSED:
        printed = f"Your code printed:\n{outcome.printed}" if outcome.printed else ""
        return replace(mark, details=f"{mark.details}\n\n{printed}".strip())
    if hidden:  # the seed is for a teacher's own tests that draw random cases
        outcome = session.run(hidden, seed=variation.hidden or None)
        second = _read_outcome(test, master, hidden, outcome)
        if second.verdict != PASSED:
            return replace(second, advice="A hidden test found this.", details="")
        mark = replace(mark if mark.figure else second, score=min(mark.score, second.score))
    if outcome.value is not None:  # as in nbgrader, a test that ends in a number earns that
        if not outcome.value >= 0:
            return _mark(test, NO_NUMBER)
        mark = replace(mark, score=min(mark.score, outcome.value))
        if outcome.value < mark.points:
            mark = replace(mark, verdict="partly right")
    return mark


def _read_outcome(test: NotebookCell, master: Master, source: str, outcome: Outcome) -> Mark:
    """Mark one part of a test. Of each check that it requires, the judge's first verdict counts."""
    required = [
        next((v for v in outcome.verdicts if v.name == name and seed in (None, v.seed)), None)
        for name, seed in master.course.required_checks(source)
    ]
    verdicts = [each for each in required if each]
    if outcome.failed and outcome.verdicts and not outcome.verdicts[-1].passed:
        verdicts.append(outcome.verdicts[-1])
    if failed := next((each for each in verdicts if not each.passed), None):
        return _judged(test, failed)
    if outcome.failed:
        known = outcome.error if hasattr(builtins, outcome.error) else "an error"
        words = WORDS_FOR_ERROR.get(outcome.error, f"raises {known}")  # none of the test's data
        mark = _mark(test, words)
        if outcome.stopped:
            mark = replace(mark, verdict=outcome.message, mistakes=[outcome.stopped])
        return replace(mark, details=f"{source.strip()}\n\n{_error_text(outcome)}")
    if None in required:
        return _mark(test, UNJUDGED)
    if verdicts:
        return _judged(test, min(verdicts, key=lambda each: (each.share, each.figure is None)))
    return replace(_mark(test, PASSED), score=test.points)


def _mark(test: NotebookCell, verdict: str) -> Mark:
    return Mark(test.mark_name, test.points, 0, verdict)


def _judged(test: NotebookCell, verdict: Verdict) -> Mark:
    return replace(
        _mark(test, PASSED if verdict.passed else cut(verdict.headline)),
        score=round(test.points * verdict.share, 6),
        mistakes=[cut(each, 100) for each in verdict.mistakes[:10]],
        advice=cut(verdict.advice),
        details=cut(verdict.details, LONGEST_DETAILS),
        figure=verdict.figure,
        unit=verdict.unit,
    )


def _by_hand(question: NotebookCell, steps: Sequence[NotebookCell]) -> Mark:
    """Return the mark of a written question, with the whole answer for a person to read."""
    cells = [step for step in steps if step.grade_id == question.grade_id]
    is_code = all(cell.is_code for cell in cells)
    parts = [f"````\n{c.source}\n````" if c.is_code and not is_code else c.source for c in cells]
    answer = "\n\n".join(parts)[:LONGEST_WRITTEN]
    return replace(_mark(question, BY_HAND), answer=answer, is_code=is_code)


def _error_text(outcome: Outcome) -> str:
    if outcome.stopped:
        return f"This cell {outcome.message}."
    return ": ".join(filter(None, [outcome.error, outcome.message]))


def _remarks(cell: NotebookCell, outcome: Outcome) -> list[Remark]:
    text = "\n".join(filter(None, [outcome.printed.rstrip(), _error_text(outcome)]))
    return [Remark(cut(cell.source), text, outcome.failed)] if text else []

"""A row is one student's work on one assignment: its files, the teacher's lines, and its score."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import cached_property
from typing import Any

from convlab_grader.cache import digest
from convlab_grader.contents import File
from convlab_grader.marks_file import DAILY_PENALTY, DEADLINE, HANDED_IN, PENALTY
from convlab_grader.score import Mark
from convlab_grader.source import Master
from convlab_grader.students import Student

GRADED, NEEDS_REVIEW, UNFINISHED = "graded", "needs review", "unfinished"
WORK = "work-"


@dataclass(eq=False)
class Row:
    student: Student
    master: Master
    # What the teacher's lines say, by item: points, or a time.
    own: dict[str, Any] = field(default_factory=dict)
    for_class: dict[str, Any] = field(default_factory=dict)
    comments: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))
    accepted: list[list[str] | None] = field(default_factory=list)  # each `accept` line's doubts
    outdated: list[int] = field(default_factory=list)  # the lines that were for other work
    # What came of it.
    status: str = UNFINISHED
    score: float | None = None
    file: File | None = None  # the notebook that counts
    marks: Sequence[Mark] = ()
    notes: Sequence[str] = ("not graded yet",)
    reasons: Sequence[str] = ()  # the notes that are for the student too
    doubts: Sequence[str] = ()  # the notes that `accept` can settle

    @cached_property
    def files(self) -> list[File]:
        return [file for file in self.student.files if file.is_for(self.master)]

    @cached_property
    def notebooks(self) -> list[File]:
        """Those that are run. A new one replaces its sender's others, unless they bear a time."""
        notebooks = [file for file in self.files if not file.cause]
        newest = {f.sender: f.runs[0] for f in sorted(notebooks, key=lambda file: file.runs[0])}
        return [file for file in notebooks if file.runs[-1] >= newest[file.sender] or file.time]

    @cached_property
    def work(self) -> str:
        """A short code for what was handed in, or nothing if that is nothing."""
        versions = sorted({(file.sender.name, file.digest) for file in self.files if file.is_work})
        counted = sorted({file.digest for file in self.notebooks})
        return f"{WORK}{digest([self.master.name, versions, counted])[:8]}" if versions else ""


@dataclass(frozen=True)
class Lateness:
    note: str = ""  # for the student, if it is late
    penalty: float = 0
    doubt: str = ""


def lateness(row: Row, file: File, whole_class: Sequence[Row]) -> Lateness:
    """Work out how late a notebook is, and what that costs. What cannot be known is a question."""
    own, for_class = row.own.get(DEADLINE), row.for_class.get(DEADLINE)
    extension = own or file.extension
    deadline = own or max(filter(None, [file.extension, for_class]), default=None)
    # A student's own penalty, of either kind, replaces all of the class's.
    has_own = PENALTY in row.own or DAILY_PENALTY in row.own
    penalties = row.own if has_own else row.for_class
    once, daily = penalties.get(PENALTY, 0), penalties.get(DAILY_PENALTY, 0)
    # A student's `handed in` line is about the notebooks that have no time, or else the last.
    notebooks, sent = row.notebooks, file.time or file.listed_time
    latest = [each for each in notebooks if not each.time and each.is_late is not False]
    latest = latest or [each for each in notebooks if not any(map(each.is_before, notebooks))]
    stated = row.own.get(HANDED_IN) if file in latest else None
    # If the course system marked no file late, it may have no due date.
    has_due_date = any(other.is_late for each in whole_class for other in each.files)
    is_unknown = file.is_late is None or bool(deadline and not has_due_date)
    time = stated or sent
    if is_unknown and deadline and not time:
        time = _batch_time(row, file, whole_class, deadline)

    if deadline and time:
        days = math.ceil((time - deadline) / timedelta(days=1))
        if days <= 0:
            return Lateness()
        doubt = ""
        if stated and len(latest) > 1 and not sent and file.is_late is None:
            doubt = f"{HANDED_IN!r} does not say which of the notebooks was late"
        note = "late by 1 day" if days == 1 else f"late by {days} days"
        return Lateness(note, once + daily * days, doubt)
    needed = f"Add a line for {HANDED_IN if deadline else DEADLINE!r} to your marks"
    if file.is_late and (daily or (once and extension)):
        return Lateness("late", doubt=f"by how much? {needed}")
    if file.is_late:
        return Lateness("late, with an extension" if extension else "late", once)
    is_waived = has_own and not once and not daily
    if is_unknown and (own or for_class or once or daily) and not is_waived:
        return Lateness(doubt=f"was it on time? {needed}")
    return Lateness()


def _batch_time(
    row: Row, file: File, whole_class: Sequence[Row], deadline: datetime
) -> datetime | None:
    """Return the class's `handed in` time. It makes no file late that came before the batch."""
    time = row.for_class.get(HANDED_IN)
    batch = [each for each in whole_class if each.for_class.get(HANDED_IN) == time]
    came_before = any(f.runs[0] > file.runs[0] for each in batch for f in each.files if f.is_work)
    return None if time and time > deadline and came_before else time

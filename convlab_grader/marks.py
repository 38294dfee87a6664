"""Give each row what the teacher's lines say of it. A line holds for the work that they saw."""

from collections.abc import Sequence
from datetime import datetime

from convlab_grader.history import History
from convlab_grader.marks_file import (
    ACCEPT,
    DEADLINE,
    FOR_ALL,
    HANDED_IN,
    ITEMS,
    POLICIES,
    TOTAL,
    WHOSE,
    MarkLine,
    by_key,
    students_called,
)
from convlab_grader.names import group_key, words
from convlab_grader.notebook import Role
from convlab_grader.rows import WORK, Row
from convlab_grader.sheets import read_number
from convlab_grader.source import Master
from convlab_grader.times import read_time


def apply_marks(
    lines: Sequence[MarkLine], rows: Sequence[Row], due: Sequence[Master], history: History
) -> None:
    """Fill in the rows, and raise at a line that cannot be followed."""
    batches = _batches(lines, rows, history)
    entries = [
        (*_rows_meant(line, batches.get(line.row, rows), master), line, master, item)
        for line in lines
        for master, item in _items_by_assignment(line, due).items()
    ]
    # An `accept` line that names the work keeps the student's other lines for it.
    confirmed = {row for _, theirs, line, *_ in entries for row in theirs if line.names(row.work)}
    first: dict[tuple[Row, str, int], tuple[object, int]] = {}
    for rank, theirs, line, master, item in sorted(entries, key=lambda entry: entry[0]):
        value, works = _parse_value(line, item, master), [row.work for row in theirs]
        if line.value.startswith(WORK):
            works = [work for work in works if line.names(work)]
        seen = history.seen_by(line.identity(master), master, works, is_now=item == HANDED_IN)
        for row in theirs:
            if line.student and not (item in POLICIES or row.work in seen or row in confirmed):
                row.outdated.append(line.row)
                continue
            if line.comment and (line.student or item not in FOR_ALL):
                row.comments["" if item in ITEMS else item].append(line.comment)
            if item == ACCEPT and line.student:
                row.accepted.append(seen.get(row.work, []))
            elif value is not None:
                before, other = first.setdefault((row, item, rank), (value, line.row))
                if before != value:
                    raise line.error(f"row {other} gives another value for the same thing")
                (row.own if line.student else row.for_class)[item] = value


def _batches(
    lines: Sequence[MarkLine], rows: Sequence[Row], history: History
) -> dict[int, list[Row]]:
    """Find the rows of each `handed in` line for the class: the work that had no such line yet."""
    stated = by_key(line for line in lines if line.item == HANDED_IN and not line.student)
    batches = {}
    for key, line in stated.items():
        works = [row.work for row in rows if row.master in line.masters and row.work]
        claimed = history.claim(key, stated, works) if works and line.value else []
        batches[line.row] = [row for row in rows if row.work in claimed]
    return batches


def _items_by_assignment(line: MarkLine, due: Sequence[Master]) -> dict[Master, str]:
    """Return the assignments that a line gives a mark in, with its item as they spell it."""
    named = [master for master in due if master in line.masters and line.item not in WHOSE]
    known = [(master, item) for master in named for item in (*_exercises(master), *ITEMS, "")]
    found = {master: item for master, item in known if words(item) == words(line.item)}
    if named and not found:
        items = ", ".join(dict.fromkeys(item for _, item in known if item))
        raise line.error(f"there is no item {line.item!r}. Choose from {items}")
    if len(found) > 1 and line.item not in (*FOR_ALL, ""):
        raise line.error(f"name one assignment: {', '.join(master.name for master in found)}")
    return found


def _rows_meant(line: MarkLine, rows: Sequence[Row], master: Master) -> tuple[int, list[Row]]:
    """Return a line's rank, and its rows. The more narrowly it names them, the more it counts."""
    rank, rows = 1 if line.assignment else 0, [row for row in rows if row.master is master]
    if not line.student:
        return rank, rows
    students = [row.student for row in rows]
    members = [row for row in rows if row.student.groups.get(master) == group_key(line.student)]
    if members and len(students_called(line.student, students)) != 1:
        return rank + 2, members
    return rank + 4, [rows[students.index(line.find(line.student, students))]]


def _exercises(master: Master) -> dict[str, float]:
    return {cell.mark_name: cell.points for cell in master.with_role(Role.TEST, Role.BY_HAND)}


def _parse_value(line: MarkLine, item: str, master: Master) -> float | datetime | None:
    text = line.value
    if not text:
        return None
    if not line.student and item not in FOR_ALL:
        raise line.error(f"{item or 'a value'} needs a student")
    if not item:
        raise line.error(f"the value {text!r} needs an item, such as {TOTAL}")
    if item in (DEADLINE, HANDED_IN):
        try:
            return read_time(text)
        except ValueError as error:
            raise line.error(str(error)) from None
    if item == ACCEPT:
        if text.lower() not in ("yes", "y", "x", "true", "1") and not text.startswith(WORK):
            raise line.error(f"{ACCEPT} takes no value but yes. To give a score, use {TOTAL}")
        return None
    most = _exercises(master).get(item, master.max_score)
    number = read_number(text.removesuffix("%").strip())
    if number is not None and text.endswith("%"):
        number *= most / 100
    if number is None or number > most + 1e-9:
        raise line.error(f"{item} takes points from 0 to {most:g}, or a percentage, not {text!r}")
    return number

"""Read the lines of the teacher's own file, marks.csv. convlab starts it, and never changes it."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path

from convlab_grader.names import assignments_called, key, words
from convlab_grader.notebook import Role
from convlab_grader.sheets import as_csv, read_number, read_sheet
from convlab_grader.source import Master
from convlab_grader.students import Student

COLUMNS = "student", "assignment", "item", "value", "comment"
TOTAL, ACCEPT, MISSING = "total", "accept", "missing"
BELONGS_TO, GROUP, GROUP_WORK = WHOSE = "belongs to", "group", "group work"
DEADLINE, HANDED_IN = "deadline", "handed in"
PENALTY, DAILY_PENALTY = "late penalty", "late penalty per day"
POLICIES = DEADLINE, PENALTY, DAILY_PENALTY, MISSING  # they hold for whatever is handed in
FOR_ALL = *POLICIES, HANDED_IN  # these may leave the student blank
ITEMS = TOTAL, ACCEPT, *FOR_ALL, *WHOSE


@dataclass(frozen=True)
class MarkLine:
    path: Path
    row: int
    masters: Sequence[Master]  # those that it names, or all
    student: str
    assignment: str
    item: str  # spelt as in ITEMS, if it is one of them
    value: str
    comment: str

    def error(self, message: str) -> ValueError:
        return ValueError(f"{self.path}, row {self.row}: {message.rstrip('.')}.")

    def identity(self, master: Master) -> str:
        """Return what stays the same when the line is moved, or saved by a spreadsheet."""
        value = read_number(self.value)
        said = self.value if value is None else value
        return ascii([master.name, self.student, self.item, said, self.comment])

    def names(self, work: str) -> bool:
        """Whether its value is the code of that work, as in the `accept` line that a note gives."""
        return bool(work) and self.value.startswith(work)

    def find(self, name: str, students: Sequence[Student]) -> Student:
        """Return the one student of that name, or raise."""
        found = students_called(name, students)
        if len(found) == 1:
            return found[0]
        names = [student.name for student in found]
        names = names or get_close_matches(name, [each.name for each in students], cutoff=0)
        trouble = "fits several students" if found else "is nobody in this class"
        raise self.error(f"{name!r} {trouble}. Is it {' or '.join(names)}")


def by_key(lines: Iterable[MarkLine]) -> dict[str, MarkLine]:
    """Give each line a key that lasts from run to run. A repeated line is a new one."""
    found, repeats = {}, Counter[str]()
    for line in lines:
        identity = line.identity(line.masters[0])
        repeats[identity] += 1
        found[f"{identity} {repeats[identity]}"] = line
    return found


def students_called(name: str, students: Sequence[Student]) -> list[Student]:
    """Find students by their row's name, or else by the roster, or else by the download."""
    return (
        [student for student in students if student.name == name]
        or [student for student in students if name and key(name) in map(key, student.known_as)]
        or [student for student in students if key(name) in map(key, student.all_names())]
    )


def read_marks(path: Path, masters: Sequence[Master]) -> list[MarkLine]:
    """Return the lines that say something."""
    sheet = read_sheet(path)
    rows = {row: [cell.lower() for cell in cells] for row, cells in sheet.rows.items()}
    header = next((row for row, cells in rows.items() if set(COLUMNS) <= set(cells)), 0)
    if rows and not header:
        raise ValueError(f"{path} needs a row with the headings {', '.join(COLUMNS)}.")
    lines = []
    for row, cells in sheet.rows.items():
        if row <= header or rows[row] == rows[header]:
            continue
        typed = ",".join(cells[rows[header].index("value") :][:2])
        if sheet.separator == "," and re.fullmatch(r"\d+,\d+ ?%?", typed):
            raise sheet.error(row, f"{typed} is two cells. Write a decimal point, not a comma")
        if any(cell and not title for cell, title in zip(cells, rows[header], strict=True)):
            raise sheet.error(row, "it has too many cells. Put quotes round text with a comma")
        student, assignment, item, value, comment = (cells[rows[header].index(c)] for c in COLUMNS)
        item = next((each for each in ITEMS if words(each) == words(item)), item)
        if value or comment or item == ACCEPT:
            try:
                named = assignments_called(assignment, masters) if assignment else masters
            except ValueError as error:
                raise sheet.error(row, str(error)) from None
            lines.append(MarkLine(path, row, named, student, assignment, item, value, comment))
    return lines


def blank_marks(students: Sequence[Student], due: Sequence[Master]) -> str:
    """Write a file to start from, with a line for each written answer, question by question."""
    lines = [COLUMNS]
    for master in due:
        lines += [("", master.name, item, "", "") for item in POLICIES]
        lines += [
            (student.name, master.name, question.mark_name, "", "")
            for question in master.with_role(Role.BY_HAND)
            for student in students
            if any(file.master is master for file in student.files)
        ]
    return as_csv(lines)

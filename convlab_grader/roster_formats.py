"""Read a roster: a Canvas gradebook, a Moodle grading worksheet, or a list.

A gradebook of Blackboard or Brightspace is read as a list.
"""

import re
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from convlab_grader.layouts import CANVAS, MOODLE
from convlab_grader.names import group_key, key, words
from convlab_grader.roster import PLAIN, POINTS_POSSIBLE, Roster
from convlab_grader.sheets import Sheet, read_number, read_sheet
from convlab_grader.students import Student

HEADINGS = {  # of a list's columns, in lower case and without spaces
    "name": r"(full|student|display|sortable)?names?|students?|studentsname|nom(bre)?",
    "first": r"(first|given|fore)names?|first|vorname|prenom",
    "last": r"(last|family|sur)name|last|nachname|apellidos?",
    "known as": r"(student|sis|github)?(e?mail(add?resse?)?|login(id)?|user(name|id)?)"
    r"|(student|net|orgdefined|s|u)?id|(student|id|roll)?(number|no)|matrikel(nummer|nr)",
    "group": r"(project|lab)?(group|team|pair)(name|number|no|id)?|gruppe",
}
MOODLE_HEADINGS = {
    "id": "identifier",
    "name": "fullname",
    "status": "status",
    "group": "group",
    "grade": "grade",
    "maximum": "maximumgrade",
    "scale": "scale",
    "handed in": "lastmodifiedsubmission",
    "comments": "feedbackcomments",
}
IDENTIFIER = re.compile(r"(\D+)(\d+)")  # Participant 11
MOODLE_TIME = re.compile(r"-|(?=.*\d)(?=.*[ ,:]).{10,}")  # such as Freitag, 2. Oktober 2026, 21:26


def read_roster(path: Path) -> Roster:
    sheet = read_sheet(path)
    roster = _canvas(sheet) or _moodle(sheet) or _plain(sheet)
    if not roster.people:
        raise ValueError(f"{path} lists no students.")
    rows: dict[object, int] = {}
    for person in roster.people:
        first = rows.setdefault(person.number or tuple(person.known_as), person.row)
        if first != person.row:
            raise sheet.error(
                person.row,
                f"{person.listed_name} is in row {first} too. Remove one, or give each an id",
            )
    return roster


def _person(
    row: int, name: str, number: str, ids: list[str], groups: Iterable[str] = ()
) -> Student:
    listed_groups = [group_key(group) for group in groups if words(group)]
    return Student(name, [], row, name, number, ids, listed_groups)


def _columns(row: Iterable[str], headings: dict[str, str]) -> dict[str, list[int]]:
    found = defaultdict(list)
    for index, cell in enumerate(row):
        fits = (role for role, text in headings.items() if re.fullmatch(text, "".join(words(cell))))
        if role := next(fits, None):
            found[role].append(index)
    return found


def _people(sheet: Sheet, header: int, number: int | None = None) -> list[Student]:
    at, people = _columns(sheet.rows[header], HEADINGS), []
    if at["first"] and not at["last"]:  # beside a first name, "Name" is the last
        at["last"], at["name"] = at["name"], []
    parts = at["name"][:1] or at["first"][:1] + at["last"][:1]
    for row, cells in sheet.rows.items():
        if number is not None:
            cells[number] = re.sub(r"\.0+$", "", cells[number])  # a spreadsheet's 101.0
        name = " ".join(cells[i] for i in parts).strip()
        known_as = [cells[i] for i in at["known as"] if cells[i]]
        is_heading = cells == sheet.rows[header] or key(name) == POINTS_POSSIBLE
        if row > header and not is_heading and (name or known_as):
            its_number = "" if number is None else cells[number]
            groups = [cells[i] for i in at["group"][:1]]
            people.append(_person(row, name or known_as[0], its_number, known_as, groups))
    return people


def _canvas(sheet: Sheet) -> Roster | None:
    for header, cells in sheet.rows.items():
        at = _columns(cells, {"name": "student.*|lastname", "id": "id", "section": "section"})
        if at["name"] and at["name"] < at["id"] < at["section"]:
            everyone = _people(sheet, header, at["id"][0])
            # The row of the points possible has no id.
            people = [p for p in everyone if p.ids and key(p.name) != "teststudent"]
            return Roster(CANVAS, sheet, header, {"section": at["section"][0]}, people)
    return None


def _moodle(sheet: Sheet) -> Roster | None:
    found = {row: _columns(cells, MOODLE_HEADINGS) for row, cells in sheet.rows.items()}
    header = next((row for row, roles in found.items() if {"id", "grade"} <= roles.keys()), 0)
    at = {role: indices[0] for role, indices in found.get(header, {}).items()}
    body = {n: row for n, row in sheet.rows.items() if IDENTIFIER.fullmatch(row[at.get("id", 0)])}
    groups = [at["group"]] if "group" in at else []
    if not header:
        header = max((row for row in sheet.rows if row < min(body, default=0)), default=0)
        at = _moodle_in_any_language(list(body.values())) if header else {}
        groups = [at["grade"] - 1, at["grade"] - 2] if "grade" in at else []
    if not (at and body):
        return None
    if "scale" in at or "grade" not in at:
        raise sheet.error(header, "this worksheet has no maximum grade. Grade in points, in Moodle")
    people = []
    for row, cells in body.items():
        participant, number = IDENTIFIER.findall(cells[at["id"]])[0]
        name = cells[at["name"]] if "name" in at else ""
        # With blind marking, every folder of the download is called Participant.
        known_as = [*(cell for cell in cells if re.fullmatch(r"\S+@\S+", cell)), participant]
        in_groups = [cells[index] for index in groups]
        people.append(_person(row, name or cells[at["id"]], number, known_as, in_groups))
    return Roster(MOODLE, sheet, header, at, people)


def _moodle_in_any_language(body: list[list[str]]) -> dict[str, int]:
    """Find the columns by Moodle's order, which is the same in every language.

    It is: identifier, name, ..., grade, maximum, workflow state (or none), can be changed,
    time of the submission, ..., time of the grade, comments.
    """
    columns = list(zip(*body, strict=True))
    times = [i for i, cells in enumerate(columns) if all(map(MOODLE_TIME.fullmatch, cells))]
    times = [index for index in times if index > 4]
    if len(times) < 2 or len({IDENTIFIER.findall(row[0])[0][0] for row in body}) > 1:
        return {}
    at = {"id": 0, "handed in": times[0]}
    if times[1] + 1 < len(columns):
        at["comments"] = times[1] + 1
    for index in times[0] - 2, times[0] - 3:
        if len(set(columns[index])) == 1 and read_number(columns[index][0]):
            names = {"name": 1} if index > 3 else {}  # blind marking leaves them out
            return at | names | {"grade": index - 1, "maximum": index}
    return at


def _plain(sheet: Sheet) -> Roster:
    """Read a list, with or without headings."""
    filled = {row: [cell for cell in cells if cell] for row, cells in sheet.rows.items()}
    for position, (row, cells) in enumerate(filled.items()):
        roles = _columns(cells, HEADINGS)
        roles.pop("group", None)
        if roles and (position == 0 or len(roles) > 1 or "name" in roles):  # so not a Sid
            return Roster(PLAIN, sheet, row, {}, _people(sheet, row))
    # An id, a login or an address has no capital letter, or else it has a digit.
    names = {
        row: [cell for cell in cells if not re.search(r"[\d@]", cell) and not cell.islower()]
        or cells[:1]
        for row, cells in filled.items()
    }
    is_whole = 2 * sum(" " in each[0] for each in names.values()) > len(names)  # or else Doe, Jane
    people = []
    for row, cells in filled.items():
        name = ", ".join(names[row][: 1 if is_whole else 2])
        people.append(_person(row, name, "", [cell for cell in cells if cell not in names[row]]))
    width = max(map(len, sheet.rows.values()), default=0)
    sheet.rows = {0: ["student", *[""] * (width - 1)]} | sheet.rows  # the upload needs headings
    return Roster(PLAIN, sheet, 0, {}, people)

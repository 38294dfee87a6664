"""Fill the final scores into the roster's own table, for the system that it came from."""

import html
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from convlab_grader.files import zipped
from convlab_grader.gradebook import losses
from convlab_grader.layouts import CANVAS, MOODLE
from convlab_grader.marks_file import MISSING
from convlab_grader.names import NUMBERED_TASK, assignments_called, key, safe_name, words
from convlab_grader.pages import render
from convlab_grader.roster import PLAIN, POINTS_POSSIBLE, Roster
from convlab_grader.rows import GRADED, Row
from convlab_grader.sheets import as_csv, read_number
from convlab_grader.source import Master

UPLOAD, FEEDBACK = "upload.csv", "feedback.zip"
EXCUSED = "EX"
# What a system adds to a column's title. Two of them hold the column's maximum there.
CANVAS_SUFFIX = re.compile(r" ?\(\d+\)$")
BLACKBOARD_SUFFIX = re.compile(r" ?\[[^\]\d]*(?P<maximum>\d[\d.,]*)?[^\]]*\] ?\|\d+$")
BRIGHTSPACE_SUFFIX = re.compile(r" Points Grade( <.*?(MaxPoints:(?P<maximum>[\d.,]+).*)?>)?$")
OUT_OF = re.compile(r"(?i) ?[(\[](out of |/)?(?P<maximum>\d[\d.,]*)(?(1)| ?(pts|points))[)\]]$")
BRIGHTSPACE_END = "End-of-Line Indicator"
REPORTS = {
    "replaced": "upload.csv replaces the grades of",
    "kept": "Their work is not in this download, so upload.csv keeps the roster's grade for",
    "review": "Until the reviews are done, upload.csv has no new grade for",
    "missing": f"Until your marks have the line ,,{MISSING},0 upload.csv has no zero for",
    "stranger": "upload.csv leaves out the work that has no match on the roster:",
}


@dataclass(frozen=True)
class Column:
    """Where the sum of some assignments goes."""

    masters: Sequence[Master]
    title: str
    index: int | None  # None for a new one
    out_of: float | None = None

    @property
    def max_score(self) -> float:
        return sum(master.max_score for master in self.masters)

    def __str__(self) -> str:
        names = " + ".join(master.name for master in self.masters)
        if self.index is None:
            return f"{names} goes into a new column, since no title names it. See --column."
        text = f"{names} goes into the column {self.title!r}"
        if self.out_of and self.out_of != self.max_score:
            text += f", scaled from {self.max_score:g} to {self.out_of:g} points"
        return f"{text}." if self.out_of else f"{text}, as points out of {self.max_score:g}."


class Upload:
    def __init__(self, roster: Roster, masters: Sequence[Master], stated: Sequence[str]) -> None:
        """Choose the columns. Each of `stated` is a column's title, or ASSIGNMENT=TITLE."""
        self.roster, rows = roster, roster.sheet.rows
        self._header = rows[roster.header] if roster.header else []
        points = [number for number, cells in rows.items() if POINTS_POSSIBLE in map(key, cells)]
        if roster.kind == CANVAS:  # in any language, it is the one with numbers above the students
            above = [number for number in rows if number < roster.people[0].row]
            points += [number for number in above if any(map(read_number, rows[number]))]
        self._points_row = points[0] if points else None
        if roster.kind == MOODLE:
            self.columns = [self._column(masters, roster.columns["grade"])] if masters else []
            return
        chosen: dict[int, list[Master]] = defaultdict(list)
        for text in stated:
            name, _, title = text.partition("=") if "=" in text else ("", "", text)
            chosen[self._index(title)] += assignments_called(name, masters) if name else masters
        filled = {index: [m for m in masters if m in theirs] for index, theirs in chosen.items()}
        self.columns = [self._column(theirs, index) for index, theirs in filled.items() if theirs]
        for master in masters:
            if not any(master in theirs for theirs in chosen.values()):
                self.columns.append(self._named_after(master))

    def _titles(self) -> dict[int, str]:
        """Return the columns that may hold an assignment, without what the system adds."""
        titles = dict(list(enumerate(self._header))[self.roster.columns.get("section", -1) + 1 :])
        suffixes = [CANVAS_SUFFIX] if self.roster.kind == CANVAS else []
        for suffix in [*suffixes, BLACKBOARD_SUFFIX, BRIGHTSPACE_SUFFIX, OUT_OF]:
            titles = {index: suffix.sub("", title) for index, title in titles.items()}
        return titles

    def _index(self, title: str) -> int:
        titles, header = self._titles(), self._header
        found = [i for i in titles if words(title) in (words(titles[i]), words(header[i]))]
        if len(found) != 1:
            known = ", ".join(repr(header[index]) for index in titles) or "none"
            raise ValueError(
                f"--column {title!r} must fit one column of the roster. It has {known}."
            )
        return found[0]

    def _named_after(self, master: Master) -> Column:
        """Find the one column called like 02_loop_nest, "Loop nest" or "Lab 2: Loop nest"."""
        taken = {column.index for column in self.columns}
        titles = {i: key(title) for i, title in self._titles().items() if i not in taken}
        topic = re.escape(key(re.sub(r"^\d+_(?=\D)", "", master.name)))
        found = [i for i, title in titles.items() if title == key(master.name)] or [
            i
            for i, title in titles.items()
            if re.fullmatch(rf"({NUMBERED_TASK}|\d*){topic}", title)
        ]
        if len(found) == 1:
            return self._column([master], found[0])
        is_brightspace = BRIGHTSPACE_END in self._header
        return Column([master], master.name + (" Points Grade" if is_brightspace else ""), None)

    def _column(self, masters: Sequence[Master], index: int) -> Column:
        roster, title = self.roster, self._header[index]
        found = [each.search(title) for each in (BLACKBOARD_SUFFIX, BRIGHTSPACE_SUFFIX, OUT_OF)]
        row, text = roster.header or 0, next((each["maximum"] for each in found if each), None)
        if roster.kind == MOODLE:
            row, text = roster.people[0].row, roster.cell(roster.people[0], "maximum")
        elif self._points_row:
            row, text = self._points_row, roster.sheet.rows[self._points_row][index]
        if text is None:
            return Column(masters, title, index)
        if read_number(text) is None or re.fullmatch(r"[1-9][.,]\d{3}", text):
            raise roster.sheet.error(row, f"the maximum, {text!r}, is not a plain number")
        return Column(masters, title, index, read_number(text))

    def files(self, rows: Sequence[Row]) -> tuple[dict[str, bytes], list[str]]:
        """Return what there is to upload, by name, and what the teacher should know of it."""
        roster, sheet, header = self.roster, self.roster.sheet, self.roster.header or 0
        width = len(sheet.rows[roster.people[0].row])
        table = {header: ["student", *[""] * (width - 1)]}
        table |= {number: list(cells) for number, cells in sheet.rows.items() if number >= header}
        by_name = {(row.student, row.master): row for row in rows}
        reports: dict[str, list[str]] = defaultdict(list)
        written = []
        for column in self.columns:
            written.append(len(table[header]) if column.index is None else column.index)
            for number, cells in table.items() if column.index is None else ():
                new = {header: column.title, self._points_row: self._text(column.max_score)}
                cells.append(new.get(number, ""))
            for person in roster.people:
                theirs = [by_name[person, master] for master in column.masters]
                what, detail = self._fill(table[person.row], written[-1], column, theirs)
                reports[what].append(person.name + detail)
        reports["stranger"] = [row.student.name for row in rows if not row.student.row]
        kept = self._columns_to_keep(table[header], written)
        may_have = {PLAIN: (";", "\t"), CANVAS: (";",), MOODLE: ()}[roster.kind]
        separator = sheet.separator if sheet.separator in may_have else ","
        cut = ([cells[index] for index in kept] for cells in table.values())
        said = [
            f"{start} {'; '.join(dict.fromkeys(reports[what]))}."
            for what, start in REPORTS.items()
            if reports[what]
        ]
        text = as_csv(cut, separator, verbatim=roster.columns.get("comments"))
        files = {UPLOAD: text.encode(sheet.encoding, "replace")}
        if roster.kind == MOODLE:
            files[FEEDBACK] = _feedback_zip(
                [r for r in rows if r.master in self.columns[0].masters]
            )
        return files, said

    def _fill(
        self, cells: list[str], index: int, column: Column, rows: Sequence[Row]
    ) -> tuple[str, str]:
        """Write one student's score, if it is final. Returns a key of REPORTS, and any detail."""
        there, has_grade = cells[index], cells[index] not in ("", "-")
        if there.upper() == EXCUSED or (has_grade and all(row.status == MISSING for row in rows)):
            return "", ""
        if waiting := [row for row in rows if not row.is_final]:
            return "missing" if all(row.status == MISSING for row in waiting) else "review", ""
        score = sum(row.score or 0 for row in rows)
        if column.out_of and column.max_score:
            score *= column.out_of / column.max_score
        differs = has_grade and read_number(there) != round(score, 2)
        # The teacher may have changed that grade in the course system since it was uploaded.
        if differs and read_number(there) and all(r.file and r.file.is_kept for r in rows):
            return "kept", f" ({there}, here {score:.4g})"
        cells[index] = self._text(score)
        if (comments := self.roster.columns.get("comments")) is not None:
            cells[comments] = _with_feedback(cells[comments], rows)
        return ("replaced", f" ({there} by {score:.4g})") if differs else ("", "")

    def _columns_to_keep(self, header: Sequence[str], written: Sequence[int]) -> list[int]:
        """Leave out a gradebook's other grades, whose old cells would undo grades given since."""
        if self.roster.kind == CANVAS:
            return [*range(self.roster.columns["section"] + 1), *written]
        kept = [
            index
            for index, title in enumerate(header)
            if index in written or not re.search(r"\|\d+$| Points Grade\b", title)
        ]
        return sorted(kept, key=lambda index: header[index] == BRIGHTSPACE_END)

    def _text(self, score: float) -> str:
        """Write a score with the decimal mark that the roster uses."""
        roster = self.roster
        sample = roster.cell(roster.people[0], "maximum")
        if self._points_row:
            sample = " ".join(roster.sheet.rows[self._points_row])
        has_comma = re.search(r"\d,\d", sample) or (
            roster.sheet.separator == ";" and "." not in sample
        )
        return f"{round(score, 2):g}".replace(".", "," if has_comma else ".")


def _feedback_zip(rows: Sequence[Row]) -> bytes:
    """Pack the pages of the final scores, for Moodle's "Upload multiple feedback files"."""
    pages = {}
    for row in (row for row in rows if row.student.row and row.status == GRADED):
        name, page = map(safe_name, [row.student.listed_name, row.master.name])
        # Moodle cuts the folder's name at its underscores.
        folder = f"{name.replace('_', ' ')}_{row.student.number}_assignsubmission_file_"
        pages[f"{folder}/{page}.html"] = render("feedback.html", row=row).encode(errors="replace")
    return zipped(pages)


def _with_feedback(comment: str, rows: Sequence[Row]) -> str:
    """Add to a comment in Moodle, unless it has the same already. Nothing is ever taken out."""
    for row in rows:
        start, score = f"{row.master.name}: ", f"{row.score:g} of {row.master.max_score:g} points"
        said = [score, *row.reasons, *losses(row.marks), *row.comments[""]]
        said += [f"{mark.name}: {each}" for mark in row.marks for each in row.comments[mark.name]]
        feedback, so_far = start + "; ".join(said), " ".join(html.unescape(comment).split())
        if not so_far[so_far.rfind(start) :].startswith(" ".join(feedback.split())):
            regraded = "Regraded: " if start in so_far else ""
            comment = f"{comment} {regraded}{html.escape(feedback, quote=False)}".strip()
    return comment

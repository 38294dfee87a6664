"""Fill the final scores into the roster's own table, for the system that it came from."""

import html
import re
from collections import defaultdict
from collections.abc import Sequence

from convlab_grader.files import zipped
from convlab_grader.gradebook import lost_points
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
# What a system adds to a column's title. Blackboard, Brightspace and people put its maximum there.
CANVAS_SUFFIX = re.compile(r" ?\(\d+\)$")
SUFFIXES = (
    re.compile(r" ?\[[^\]\d]*(?P<maximum>\d[\d.,]*)?[^\]]*\] ?\|\d+$"),
    re.compile(r" Points Grade( <.*?(MaxPoints:(?P<maximum>[\d.,]+).*)?>)?$"),
    re.compile(r"(?i) ?[(\[](out of |/)?(?P<maximum>\d[\d.,]*)(?(1)| ?(pts|points))[)\]]$"),
)
A_GRADE, BRIGHTSPACE_END = re.compile(r"\|\d+$| Points Grade\b"), "End-of-Line Indicator"
REPLACED = "upload.csv replaces the grades of"
KEPT = "Their work is not in this download, so upload.csv keeps the roster's grade for"
IN_REVIEW = "Until the reviews are done, upload.csv has no new grade for"
NO_ZERO = f"Until your marks have the line ,,{MISSING},0 upload.csv has no zero for"
STRANGERS = "upload.csv leaves out the work that has no match on the roster:"


class Upload:
    """A copy of the roster's table, and the assignments whose sum goes into each column."""

    def __init__(self, roster: Roster, masters: Sequence[Master], stated: Sequence[str]) -> None:
        """Choose the columns. Each of `stated` is a column's title, or ASSIGNMENT=TITLE."""
        self.roster, rows = roster, roster.sheet.rows
        self.columns: dict[int, list[Master]] = {}
        self.said: list[str] = []  # where each score goes
        self._scales: dict[int, float] = {}
        self._table = {n: list(cells) for n, cells in rows.items() if n >= roster.header}
        self._header = self._table[roster.header]
        points = [number for number, cells in rows.items() if POINTS_POSSIBLE in map(key, cells)]
        if roster.kind == CANVAS:  # in any language, it is the one with numbers above the students
            above = [number for number in rows if number < roster.people[0].row]
            points += [number for number in above if any(map(read_number, rows[number]))]
        self._points_row = points[0] if points else None
        # The columns that may hold an assignment, without what the system adds to their titles.
        self._titles = dict(list(enumerate(self._header))[roster.columns.get("section", -1) + 1 :])
        for suffix in [CANVAS_SUFFIX, *SUFFIXES] if roster.kind == CANVAS else SUFFIXES:
            self._titles = {index: suffix.sub("", title) for index, title in self._titles.items()}

        chosen: dict[int, list[Master]] = defaultdict(list)
        if roster.kind == MOODLE:
            chosen[roster.columns["grade"]], stated = list(masters), []
        for text in stated:
            name, _, title = text.partition("=") if "=" in text else ("", "", text)
            chosen[self._index(title)] += assignments_called(name, masters) if name else masters
        for index in (index for index in chosen if chosen[index]):
            self._take(index, [master for master in masters if master in chosen[index]])
        for master in masters:
            if not any(master in theirs for theirs in chosen.values()):
                self._take_by_name(master)

    def _index(self, title: str) -> int:
        titles, header = self._titles, self._header
        found = [i for i in titles if words(title) in (words(titles[i]), words(header[i]))]
        if len(found) != 1:
            known = ", ".join(repr(header[index]) for index in titles) or "none"
            raise ValueError(f"--column {title!r} must fit one of the roster's. It has {known}.")
        return found[0]

    def _take_by_name(self, master: Master) -> None:
        """Take the one column called like 02_loop_nest or "Lab 2: Loop nest", or else add one."""
        titles = {i: key(title) for i, title in self._titles.items() if i not in self.columns}
        topic = re.escape(key(re.sub(r"^\d+_(?=\D)", "", master.name)))
        numbered = rf"({NUMBERED_TASK}|\d*){topic}"
        found = [i for i in titles if titles[i] == key(master.name)]
        found = found or [i for i in titles if re.fullmatch(numbered, titles[i])]
        if len(found) == 1:
            return self._take(found[0], [master])
        title = master.name + (" Points Grade" if BRIGHTSPACE_END in self._header else "")
        new = {self.roster.header: title, self._points_row: self._text(master.max_score)}
        self.columns[len(self._header)] = [master]
        for number, cells in self._table.items():
            cells.append(new.get(number, ""))
        self.said.append(f"{master.name} gets a new column, as no title names it. See --column.")

    def _take(self, index: int, masters: list[Master]) -> None:
        """Give a column to some assignments, and scale them to its maximum if it states one."""
        roster, title, most = self.roster, self._header[index], sum(m.max_score for m in masters)
        found = filter(None, (suffix.search(title) for suffix in SUFFIXES))
        row, text = roster.header, next((each["maximum"] for each in found), None)
        if roster.kind == MOODLE:
            row, text = roster.people[0].row, roster.cell(roster.people[0], "maximum")
        elif self._points_row:
            row, text = self._points_row, roster.sheet.rows[self._points_row][index]
        out_of = 0 if text is None else read_number(text)
        if out_of is None or re.fullmatch(r"[1-9][.,]\d{3}", text or ""):
            raise roster.sheet.error(row, f"the maximum, {text!r}, is not a plain number")
        self.columns[index], how = masters, f"as points out of {most:g}"
        if most and out_of not in (0, most):
            self._scales[index], how = out_of / most, f"scaled from {most:g} to {out_of:g} points"
        names = " + ".join(master.name for master in masters)
        self.said.append(f"{names} goes into the column {title!r}, {how}.")

    def fill(self, rows: Sequence[Row]) -> tuple[dict[str, bytes], list[str]]:
        """Return what there is to upload, by name, and what the teacher should know of it."""
        roster, by_name = self.roster, {(row.student, row.master): row for row in rows}
        reports: dict[str, list[str]] = defaultdict(list)
        for index, masters in self.columns.items():
            for person in roster.people:
                theirs = [by_name[person, master] for master in masters]
                report, detail = self._fill_cell(self._table[person.row], index, theirs)
                reports[report].append(person.name + detail)
        for row in (row for row in rows if not row.student.row):
            reports[STRANGERS].append(row.student.name)
        said = [f"{r} {'; '.join(dict.fromkeys(names))}." for r, names in reports.items() if r]
        may_have = {PLAIN: (";", "\t"), CANVAS: (";",), MOODLE: ()}[roster.kind]
        separator = roster.sheet.separator if roster.sheet.separator in may_have else ","
        kept = self._columns_to_keep()
        table = ([cells[index] for index in kept] for cells in self._table.values())
        text = as_csv(table, separator, verbatim=roster.columns.get("comments"))
        files = {UPLOAD: text.encode(roster.sheet.encoding, "replace")}
        if roster.kind == MOODLE:
            [masters] = self.columns.values()
            files[FEEDBACK] = _feedback_zip([row for row in rows if row.master in masters])
        return files, said

    def _fill_cell(self, cells: list[str], index: int, rows: Sequence[Row]) -> tuple[str, str]:
        """Write one student's score, if it is final. Return any report, and its detail."""
        there, has_grade = cells[index], cells[index] not in ("", "-")
        if there.upper() == EXCUSED or (has_grade and all(row.status == MISSING for row in rows)):
            return "", ""
        if waiting := [row for row in rows if not _is_final(row)]:
            return NO_ZERO if all(row.status == MISSING for row in waiting) else IN_REVIEW, ""
        score = sum(row.score or 0 for row in rows) * self._scales.get(index, 1)
        differs = has_grade and read_number(there) != round(score, 2)
        # The teacher may have changed that grade in the course system since it was uploaded.
        if differs and read_number(there) and all(r.file and r.file.is_kept for r in rows):
            return KEPT, f" ({there}, here {score:.4g})"
        cells[index] = self._text(score)
        if (comments := self.roster.columns.get("comments")) is not None:
            cells[comments] = _with_feedback(cells[comments], rows)
        return (REPLACED, f" ({there} by {score:.4g})") if differs else ("", "")

    def _columns_to_keep(self) -> list[int]:
        """Leave out a gradebook's other grades, whose old cells would undo grades given since."""
        if self.roster.kind == CANVAS:
            return [*range(self.roster.columns["section"] + 1), *self.columns]
        titles = dict(enumerate(self._header))
        kept = [i for i in titles if i in self.columns or not A_GRADE.search(titles[i])]
        return sorted(kept, key=lambda index: titles[index] == BRIGHTSPACE_END)

    def _text(self, score: float) -> str:
        """Write a score with the decimal mark that the roster uses."""
        roster = self.roster
        sample = roster.cell(roster.people[0], "maximum")
        if self._points_row:
            sample = " ".join(roster.sheet.rows[self._points_row])
        is_european = roster.sheet.separator == ";" and "." not in sample
        mark = "," if is_european or re.search(r"\d,\d", sample) else "."
        return f"{round(score, 2):g}".replace(".", mark)


def _is_final(row: Row) -> bool:
    return row.status == GRADED or (row.status == MISSING and MISSING in row.own | row.for_class)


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
        said = [score, *row.reasons, *lost_points(row.marks), *row.comments[""]]
        said += [f"{mark.name}: {each}" for mark in row.marks for each in row.comments[mark.name]]
        feedback, so_far = start + "; ".join(said), " ".join(html.unescape(comment).split())
        if not so_far[so_far.rfind(start) :].startswith(" ".join(feedback.split())):
            regraded = "Regraded: " if start in so_far else ""
            comment = f"{comment} {regraded}{html.escape(feedback, quote=False)}".strip()
    return comment

"""Grade a class, from the download to the upload."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from filelock import FileLock, Timeout

from convlab_grader.contents import File, Kind, identify
from convlab_grader.download import list_download
from convlab_grader.execute import Settings
from convlab_grader.files import write_whole
from convlab_grader.gradebook import GIVEN_BY_HAND, grade_rows
from convlab_grader.history import History, load_history, record_of
from convlab_grader.layouts import MOODLE, Layouts
from convlab_grader.marks import apply_marks
from convlab_grader.marks_file import MISSING, MarkLine, blank_marks, read_marks
from convlab_grader.names import chosen, key
from convlab_grader.owners import assign_owners
from convlab_grader.probe import refuse_readable
from convlab_grader.results import EXCEL, FILES, GRADES, earlier_scores, write_results
from convlab_grader.roster_formats import read_roster
from convlab_grader.rows import Row
from convlab_grader.source import Master, refuse_overlap
from convlab_grader.students import Student, assignments_in, by_sender, sort_by_assignment
from convlab_grader.upload import FEEDBACK, UPLOAD, Upload

MOST_NAMES, MOST_FILES = 5, 20
MARKS, HISTORY = "marks.csv", ".history"
NO_ASSIGNMENT = Master("", Path(), [])  # stands in when a download holds none


@dataclass(frozen=True)
class Grading:
    """One run of `convlab grade`. docs/grading.md describes the options."""

    submissions: Path
    out: Path
    layout: str | None = None
    roster: Path | None = None
    column: Sequence[str] = ()
    marks: Path | None = None
    assignment: Sequence[str] = ()
    secret: str | None = None
    dry_run: bool = False

    def run(self, masters: Sequence[Master], settings: Settings) -> list[Row]:
        """Say what the download holds, grade it, and write the results."""
        refuse_overlap(self.out, self.submissions, "the submissions")
        written = [(self.out / name).resolve() for name in (GRADES, FILES, UPLOAD, f"{UPLOAD}.old")]
        for own in (own for own in (self.roster, self.marks) if own and own.resolve() in written):
            raise ValueError(f"{own} is replaced by every run. Copy it, and pass the copy.")
        if self.column and not self.roster:
            raise ValueError("--column names a column of the roster, so it needs --roster.")
        if settings.confined:
            refuse_readable(
                filter(None, [self.submissions, self.out, self.roster, self.marks]), masters
            )
        with ExitStack() as stack:
            scratch = Path(stack.enter_context(TemporaryDirectory()))
            if not self.dry_run:
                self.out.mkdir(parents=True, exist_ok=True)
                try:
                    stack.enter_context(FileLock(self.out / ".lock", timeout=0))
                except Timeout:
                    raise ValueError(
                        f"Another run is writing into {self.out}. Wait until it ends."
                    ) from None
                for name in UPLOAD, FEEDBACK:  # they are there only if the last run finished
                    with suppress(FileNotFoundError):
                        (self.out / name).replace(self.out / f"{name}.old")
            return self._grade(masters, settings, scratch)

    def _grade(self, masters: Sequence[Master], settings: Settings, scratch: Path) -> list[Row]:
        history, earlier = load_history(self.out / HISTORY, masters)
        roster = read_roster(self.roster) if self.roster else None
        lines = self._marks(masters, history)
        asked = chosen(masters, self.assignment) if self.assignment else []
        names = {key(file.sender.name) for file in earlier if not file.owner_doubt}

        def is_known(name: str) -> bool:
            return bool(roster.called(name)) if roster else key(name) in names

        # Whose is each file, and which assignment is it for?
        downloaded = list_download(self.submissions, scratch)
        for file in downloaded:
            identify(file, masters)
        groups = {name for each in roster.people for name in each.listed_groups} if roster else ()
        new = Layouts(masters, is_known, groups).find_senders(downloaded, self.layout)
        sort_by_assignment(new, masters, asked, earlier)
        files = history.add(new, earlier, self.submissions)
        due = asked or assignments_in(files, masters)
        if roster:
            roster.add_times(files, due)
        history.files = list(map(record_of, files))
        students = roster.enrol(files, due) if roster else by_sender(files)
        students = assign_owners(students, due, lines, history)
        if len(history.downloads) == 1:
            _refuse_to_drop_scores(self.out, students)
        rows = [Row(student, master) for student in students for master in due]
        rows = rows or [Row(student, NO_ASSIGNMENT) for student in students if student.files]

        # Where does each score go?
        theirs = {file.path for student in students for file in student.files}
        unread = [f for f in downloaded if f.kind is not Kind.FOLDER and f.path not in theirs]
        found, upload = list(_download_report(new, students, unread, due)), None
        if roster:
            to_upload = roster.worksheet_assignments(files, due)
            if not (roster.kind == MOODLE and any(file.sender.layout == MOODLE for file in new)):
                to_upload = to_upload or asked or assignments_in(new, due) or due
            upload = Upload(roster, to_upload, self.column)
            found += _roster_report(students, upload)
        if unused := [str(line.row) for line in lines if set(due).isdisjoint(line.masters)]:
            found.append(f"Rows {', '.join(unused)} of your marks are for other assignments.")
        print("\n".join(found), flush=True)
        apply_marks(lines, rows, due, history)
        if self.dry_run:
            return []

        history.save(self.out / HISTORY, files)
        if not self.marks and not (self.out / MARKS).exists():
            write_whole(self.out / MARKS, blank_marks(students, due), EXCEL)
        write = partial(write_results, self.out, rows, masters, unread, found, upload)
        with suppress(OSError):  # all rows are unfinished, so a run that is killed cannot mislead
            write()
        try:
            grade_rows(rows, settings, self.secret, self.out / ".finished")
        finally:
            for line in write():
                print(line)
        for master in due:  # the teacher's next lines will be for this work, and these doubts
            history.show(master, [(r.work, r.doubts) for r in rows if r.master is master])
        history.save(self.out / HISTORY)
        for name in UPLOAD, FEEDBACK:
            (self.out / f"{name}.old").unlink(missing_ok=True)
        return rows

    def _marks(self, masters: Sequence[Master], history: History) -> list[MarkLine]:
        """Read the file of marks. Once it has been another than the default, it must be named."""
        default, ask = self.out / MARKS, "Say which file holds your marks, with --marks."
        if self.marks:
            path = self.marks.resolve()
            history.marks_file = "" if path == default.resolve() else str(path)
        elif history.marks_file:
            raise ValueError(f"The last run had its marks in {history.marks_file}. {ask}")
        elif (self.out / "marks.xlsx").exists():
            raise ValueError(f"{self.out} has a marks.xlsx. {ask}")
        return read_marks(self.marks or default, masters) if self.marks or default.exists() else []


def _refuse_to_drop_scores(out: Path, students: Sequence[Student]) -> None:
    """Raise if grades.csv has a score whose work is neither in the download nor in the history."""
    there = {
        (key(name), assignment)
        for student in students
        for name in student.all_names()
        for file in student.files
        for assignment in file.may_be_for
    }
    for (name, assignment), (*_, status, note) in earlier_scores(out).items():
        is_from_work = status != MISSING and not note.startswith(GIVEN_BY_HAND)
        if is_from_work and (key(name), assignment) not in there:
            raise ValueError(
                f"{out / GRADES} has a score for {name} in {assignment}, whose work is not in this "
                "download. Grade all the files together once, or move that table away."
            )


def _download_report(
    new: Sequence[File], students: Sequence[Student], unread: Sequence[File], due: Sequence[Master]
) -> Iterator[str]:
    layouts = [name for name, _ in Counter(file.sender.layout for file in new).most_common()]
    senders = [student.name for student in by_sender(new)]
    noun = "student" if len(senders) == 1 else "students"
    yield f"Layout: {'; '.join(layouts)}. If the names are not students', use --layout."
    yield f"{len(senders)} {noun}: {_first_few(senders, MOST_NAMES)}"
    yield f"Assignments: {', '.join(master.name for master in due) or 'none recognised'}"
    if kept := [s.name for s in students if any(file.is_kept for file in s.files)]:
        yield f"Kept from earlier runs: the work of {_first_few(kept, MOST_NAMES)}"
    if places := ["/".join(file.place) for file in unread]:
        yield f"Not read, as they are nobody's work: {_first_few(places, MOST_FILES)}"
    strays = [f for s in students for f in s.files if f.cause and not f.is_kept]
    causes = {f: f" {f.cause}" if f.kind is Kind.NOTEBOOK else "" for f in strays}
    if places := ["/".join(file.place) + cause for file, cause in causes.items()]:
        yield f"Handed in, but not graded: {_first_few(places, MOST_FILES)}"


def _roster_report(students: Sequence[Student], upload: Upload) -> Iterator[str]:
    roster, idle = upload.roster, sum(not student.files for student in students)
    yield f"Roster ({roster.kind}): {len(roster.people)} listed, {idle} with no work."
    if strangers := [student.name for student in students if not student.row]:
        yield f"No match on the roster: {_first_few(strangers, MOST_NAMES)}"
    if roster.kind == MOODLE and not upload.columns:
        yield (
            "Nothing is uploaded: the worksheet's numbers are not the download's, so it may be "
            "another assignment's worksheet."
        )
    yield from upload.said


def _first_few(names: Sequence[str], most: int) -> str:
    more = f"; and {len(names) - most} more" if len(names) > most else ""
    return "; ".join(names[:most]) + more

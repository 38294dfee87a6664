"""Write a class's results into their folder. A file that cannot be written stops no other."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from convlab_grader.contents import File
from convlab_grader.files import write_whole
from convlab_grader.marks_file import MISSING
from convlab_grader.names import file_names
from convlab_grader.notebook import Role
from convlab_grader.pages import render
from convlab_grader.rows import UNFINISHED, Row
from convlab_grader.sheets import as_csv, read_sheet
from convlab_grader.source import Master
from convlab_grader.summary import summary_page
from convlab_grader.upload import Upload

COLUMNS = "student", "assignment", "score", "max_score", "status", "note"
GRADES, FILES = "grades.csv", "files.csv"
EARLIER, UNRECOGNISED = "from an earlier run", "unrecognised"
EXCEL = "utf-8-sig"  # without the byte order mark, it garbles Zoë


def earlier_scores(out: Path) -> dict[tuple[str, str], list[str]]:
    """Read the rows of grades.csv that have a score, by student and assignment."""
    with suppress(OSError, ValueError):  # there was no earlier run
        header, *rows = read_sheet(out / GRADES).rows.values()
        if tuple(header[: len(COLUMNS)]) == COLUMNS:
            return {(row[0], row[1]): row[: len(COLUMNS)] for row in rows if row[2]}
    return {}


def write_results(
    out: Path,
    rows: Sequence[Row],
    masters: Sequence[Master],
    unread: Sequence[File],
    found: Sequence[str],
    upload: Upload | None,
) -> list[str]:
    """Replace the tables and pages, and return what the teacher should know besides `found`.

    Raises OSError at the end if a file could not be written.
    """
    folders = file_names(row.student.name for row in rows)
    names = file_names([UNRECOGNISED, *(master.name for master in masters)])
    links: dict[Row | Master, str] = {}
    files: dict[str, str | bytes] = {}
    for row in (row for row in rows if row.status not in (MISSING, UNFINISHED)):
        name = names[row.master.name or UNRECOGNISED]
        links[row] = f"feedback/{folders[row.student.name]}/{name}.html"
        files[links[row]] = render("feedback.html", row=row)
    for master in masters:
        theirs = [row for row in rows if row.master is master and row.marks]
        if theirs and master.with_role(Role.BY_HAND):
            links[master] = f"answers/{names[master.name]}.html"
            files[links[master]] = render("answers.html", master=master, rows=theirs, as_csv=as_csv)
    said = []
    if left := sum(row.status == UNFINISHED for row in rows):
        said = [f"Unfinished: {left} of {len(rows)} rows. Run the same command to go on."]
    elif upload and upload.columns:
        uploads, said = upload.fill(rows)
        files |= uploads
    files[GRADES] = as_csv(_grades(rows, out)).encode(EXCEL, "replace")
    files[FILES] = as_csv(_outcomes(rows, unread)).encode(EXCEL, "replace")
    files["summary.html"] = summary_page(rows, [*found, *said], links)

    for path in [*out.glob("feedback/*/*.html"), *out.glob("answers/*.html")]:
        if path.stem in names.values():
            path.unlink()
            with suppress(OSError):  # it holds more
                path.parent.rmdir()
    failed = []
    for name, content in files.items():
        try:
            write_whole(out / name, content)
        except OSError as error:
            failed.append(f"{out / name} could not be written ({error.strerror or error})")
    if failed:
        raise OSError(
            f"{failed[0]}, so it is out of date. If it is open in Excel or another program, close "
            "it and run the same command: the finished grades are kept."
        )
    return said


def _grades(rows: Sequence[Row], out: Path) -> Iterator[Sequence[str]]:
    """List the rows of grades.csv. An unfinished one keeps the score of the run before."""
    yield COLUMNS
    earlier = earlier_scores(out)
    for row in rows:
        names = row.student.name, row.master.name
        if row.status == UNFINISHED and names in earlier:
            *start, status, note = earlier[names]
            said = note if status == UNFINISHED else f"{EARLIER}: {status}; {note}"
            yield *start, UNFINISHED, said.rstrip("; ")
        else:
            score = "" if row.score is None else f"{row.score:g}"
            most = f"{row.master.max_score:g}" if row.master.name else ""
            yield *names, score, most, row.status, "; ".join(row.notes)


def _outcomes(rows: Sequence[Row], unread: Sequence[File]) -> Iterator[Sequence[str]]:
    """List what became of every file."""
    yield "file", "student", "assignment", "outcome"
    by_name = {(row.student, row.master.name): row for row in rows}
    for student in dict.fromkeys(row.student for row in rows):
        for file in student.files:
            assignment = file.master.name if file.master else ""
            outcome = file.cause or _outcome(file, by_name.get((student, assignment)))
            outcome += f" ({EARLIER})" if file.is_kept else ""
            yield "/".join(file.place), student.name, assignment, outcome
    for file in unread:
        yield "/".join(file.place), "", "", "was not read: it is nobody's work"


def _outcome(notebook: File, row: Row | None) -> str:
    if not row:
        return "is for an assignment that was not asked for"
    if notebook not in row.notebooks:
        return "was replaced by another download's"
    if row.status == UNFINISHED:
        return "is not graded yet"
    return "counts" if row.file is notebook else "was run, but another notebook counts"

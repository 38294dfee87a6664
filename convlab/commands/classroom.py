"""The commands check, release and grade. Each imports what it needs only when it runs."""

from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections import Counter
from collections.abc import Callable
from dataclasses import fields
from importlib.metadata import PackageNotFoundError, requires, version
from pathlib import Path
from typing import Any

from convlab.core.folders import folder
from convlab.core.installing import install_command

SECONDS_PER_CELL, MEGABYTES = 30, 2000
TEACH = {"extra": "teach"}


def add_commands(subparsers: Any) -> None:
    source, secret, limits = (ArgumentParser(add_help=False) for _ in range(3))
    source.add_argument(
        "--source",
        type=Path,
        metavar="DIR",
        help="your own assignments, as DIR/<assignment>/<name>.ipynb (default: the course's)",
    )
    secret.add_argument(
        "--secret",
        metavar="WORDS",
        help="vary the numbers in tasks and the hidden cases; give release and grade the same",
    )
    limits.add_argument(
        "--timeout",
        type=_positive(float),
        default=SECONDS_PER_CELL,
        metavar="SECONDS_PER_CELL",
        help="stop a cell after this long (default: %(default)s)",
    )
    limits.add_argument(
        "--memory",
        type=_positive(int),
        default=MEGABYTES,
        metavar="MB",
        help="stop a cell when its notebook holds this much (default: %(default)s)",
    )

    check = subparsers.add_parser(
        "check", parents=[source, limits], help="score your own work on an assignment"
    )
    check.add_argument("notebook", type=Path, metavar="NOTEBOOK")
    check.set_defaults(run=_check)

    release = subparsers.add_parser(
        "release", parents=[source, secret], help="write a hand-out with no answers in it"
    )
    release.add_argument("out", type=Path, metavar="OUT", help="the folder to write")
    release.add_argument(
        "assignments", nargs="*", metavar="ASSIGNMENT", help="a name or a number (default: all)"
    )
    release.add_argument("--force", action="store_true", help="replace files in OUT that differ")
    release.add_argument(
        "--include",
        action="append",
        default=[],
        metavar="FILE",
        help="hand out this file although it seems to hold answers",
    )
    release.add_argument(
        "--roster", type=Path, metavar="FILE", help="with --secret, a hand-out for each student"
    )
    release.add_argument(
        "--gradescope", type=Path, metavar="ZIP", help="also write a Gradescope autograder"
    )
    release.set_defaults(run=_release)

    grade = subparsers.add_parser(
        "grade",
        parents=[source, secret, limits],
        help="grade a class",
        description="Grade a class. Each notebook runs confined to a folder of its own.",
    )
    grade.add_argument(
        "submissions",
        type=Path,
        metavar="SUBMISSIONS",
        help="a folder or a zip: a course system's download, or a folder or file for each student",
    )
    grade.add_argument("--out", type=Path, required=True, metavar="DIR", help="for the results")
    grade.add_argument(
        "--roster",
        type=Path,
        metavar="FILE",
        help="a gradebook, a Moodle worksheet or a list, as CSV or .xlsx; also writes upload.csv",
    )
    grade.add_argument(
        "--column",
        action="append",
        default=[],
        metavar="[ASSIGNMENT=]TITLE",
        help="the roster's column for the scores (default: the one named after the assignment)",
    )
    grade.add_argument(
        "--layout",
        help='a system, such as canvas, or a pattern, such as "*/{student}" (default: found)',
    )
    grade.add_argument(
        "--assignment",
        action="append",
        default=[],
        metavar="NAME",
        help="grade this one, by name or number (default: what most students handed in)",
    )
    grade.add_argument(
        "--marks",
        type=Path,
        metavar="FILE",
        help="your marks, comments, groups and deadlines (default: marks.csv in the results)",
    )
    grade.add_argument("--dry-run", action="store_true", help="only say what was found")
    grade.add_argument(
        "--jobs",
        type=_positive(int),
        metavar="N",
        help="notebooks to run at once (default: one for each core, as memory allows)",
    )
    grade.add_argument(
        "--unconfined",
        action="store_true",
        help="run the students' code with all your rights: your files, secrets and network",
    )
    grade.set_defaults(run=_grade)


def _positive(kind: Callable[[str], float]) -> Callable[[str], float]:
    def number(text: str) -> float:
        if not kind(text) > 0:
            raise ArgumentTypeError(f"must be more than 0, not {text}")
        return kind(text)

    return number


def _require_teach_extra(command: str) -> None:
    """Raise, with the command that installs them, if the teachers' libraries are missing."""
    from packaging.requirements import Requirement

    missing = []
    for needed in map(Requirement, requires("convlab") or ()):
        if "teach" in str(needed.marker) and needed.marker and needed.marker.evaluate(TEACH):
            try:
                version(needed.name)
            except PackageNotFoundError:
                missing.append(f"{needed.name}{needed.specifier}")
    if missing:
        install = install_command(missing[-1], *(f'"{each}"' for each in missing[:-1]))
        raise ValueError(f"convlab {command} needs the teachers' libraries. Run: {install}")


def _release(arguments: Namespace) -> None:
    _require_teach_extra("release")
    from convlab.classroom.course import masters_in
    from convlab_grader.files import write_whole
    from convlab_grader.gradescope import autograder
    from convlab_grader.names import chosen, file_names, key
    from convlab_grader.release import release
    from convlab_grader.roster_formats import read_roster
    from convlab_grader.source import refuse_overlap

    source, out, secret = arguments.source or folder("solutions"), arguments.out, arguments.secret
    masters = masters_in(source)
    students = None
    if arguments.roster:
        if not secret:
            raise ValueError("--roster gives each student their own numbers, so it needs --secret.")
        folders = file_names(person.name for person in read_roster(arguments.roster).people)
        students = {folder: key(name) for name, folder in folders.items()}
    if archive := arguments.gradescope:
        refuse_overlap(archive, out, "the hand-out, with the answers in it")
        refuse_overlap(archive, source, "the source")
        content = autograder(chosen(masters, arguments.assignments), secret)
        if archive.exists() and archive.read_bytes() != content and not arguments.force:
            raise ValueError(f"{archive} exists and differs. To replace it, add --force.")
    said = release(
        masters, out, arguments.assignments, arguments.force, arguments.include, secret, students
    )
    print(*said, sep="\n")
    if archive:
        write_whole(archive, content)
        print(f"For Gradescope, and not for students: {archive}")


def _check(arguments: Namespace) -> None:
    from convlab.classroom.course import masters_in
    from convlab_grader.execute import Settings
    from convlab_grader.own_work import grade_own, score_text

    masters = masters_in(arguments.source)
    settings = Settings(arguments.timeout, arguments.memory, confined=False)
    master, grade = grade_own(arguments.notebook, masters, settings)
    print(score_text(master, grade))
    if master not in masters:
        print("This is by the notebook's own tests. Your teacher may have hidden ones too.")


def _grade(arguments: Namespace) -> None:
    _require_teach_extra("grade")
    from convlab.classroom.course import masters_in
    from convlab_grader.execute import Settings
    from convlab_grader.probe import NotConfined
    from convlab_grader.source import refuse_overlap
    from convlab_grader.whole_class import Grading

    source, out = arguments.source or folder("solutions"), arguments.out
    refuse_overlap(out, source, "the source")
    masters = masters_in(source)
    if arguments.source:
        from convlab_grader.release import hand_out  # nbgrader takes a second to load

        for master in masters:
            hand_out(master)  # nbgrader refuses a master that is not valid
    settings = Settings(
        arguments.timeout, arguments.memory, not arguments.unconfined, arguments.jobs
    )
    grading = Grading(**{field.name: getattr(arguments, field.name) for field in fields(Grading)})
    try:
        rows = grading.run(masters, settings)
    except NotConfined as error:
        raise OSError(
            f"{error} On Windows, grade in WSL 2. To run their code with all your rights, add "
            "--unconfined."
        ) from None
    if rows:
        counts = Counter(row.status for row in rows)
        print(", ".join(f"{count} {status}" for status, count in sorted(counts.items())))
        print(f"Grades:  {out / 'grades.csv'}\nSummary: {out / 'summary.html'}")
        print(f"Yours to edit: {arguments.marks or out / 'marks.csv'}")
        if (out / "upload.csv").exists():
            print(f"To upload: {out / 'upload.csv'}")

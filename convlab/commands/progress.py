"""One's own scores: `progress` over all assignments, and `score` from inside one."""

import os
import sys
import time
from argparse import ArgumentParser, Namespace
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from convlab.commands.classroom import MEGABYTES, SECONDS_PER_CELL
from convlab.commands.course import add_folder_argument, working_folder

if TYPE_CHECKING:  # the grader is slow to import, and every command loads this file
    from convlab_grader.score import Grade
    from convlab_grader.source import Master

BEING_SCORED = "NBGRADER_EXECUTION"  # a kernel with this variable must not score itself
REMEMBERED = ".scores"


class Standing(NamedTuple):
    """How far a learner is with one assignment."""

    master: "Master"
    points: float | None  # None until it has been started
    note: str

    @property
    def is_done(self) -> bool:
        return self.points == self.master.max_score


def add_arguments(parser: ArgumentParser) -> None:
    add_folder_argument(parser)


def run(arguments: Namespace) -> None:
    progress(arguments.directory)


def score(notebook: str | os.PathLike[str] | None = None) -> None:
    """Print the score of a saved assignment: by default, of the notebook that calls this."""
    from convlab_grader.own_work import score_text

    if BEING_SCORED in os.environ:
        return
    path = Path(notebook).expanduser() if notebook else _running_notebook()
    saved = time.strftime("%H:%M:%S on %d %B", time.localtime(path.stat().st_mtime))
    if not notebook and (unsaved := _changed_since_saving(path)):
        print(f"Save the notebook and run this again: the saved {unsaved} is not what you ran.\n")
    print(score_text(*_grade(path)))
    print(f"That is {path.name} as saved at {saved}.")


def progress(directory: str | os.PathLike[str] | None = None) -> None:
    """Print the scores of all saved assignments in a working folder, and what to do next."""
    if BEING_SCORED in os.environ:
        return
    exercises = _exercises(None if directory is None else Path(directory))
    masters = [each for each in _masters() if (exercises / each.path.parent.name).is_dir()]
    if not masters:
        raise FileNotFoundError(
            f"There are no assignments in {exercises.resolve()}. Name the folder that "
            "`convlab lab` made."
        )
    width, standings = max(len(master.name) for master in masters), []
    for master in masters:
        standings.append(standing := _standing(master, exercises))
        points = "-" if standing.points is None else f"{standing.points:g}"
        line = f"{master.name:{width}}  {points:>3} of {master.max_score:<3g}  {standing.note}"
        print(line, flush=True)
    earned = sum(standing.points or 0 for standing in standings)
    print(f"{'Total':{width}}  {earned:>3g} of {sum(each.max_score for each in masters):g}")
    print(f"\n{_next_step(standings)}")


def _exercises(given: Path | None) -> Path:
    """The folder of assignments: in a working folder, a checkout, or a teacher's hand-out."""
    course = working_folder(given)
    if given is None and not course.exists():
        here = Path.cwd()
        course = here.parent if here.name == "notebooks" else here
    return course / "exercises" if (course / "exercises").is_dir() else course


def _standing(master: "Master", exercises: Path) -> Standing:
    """Of the best copy, since the way to get a fresh one is to rename one's own."""
    found = []
    for path in sorted((exercises / master.path.parent.name).glob("[!.]*.ipynb")):
        name = "" if path.name == master.path.name else f" ({path.name})"
        try:
            grade = _remembered_grade(path, master, exercises / REMEMBERED)
        except ValueError as error:
            if not name:  # another name may be a notebook for notes
                found.append(Standing(master, 0, str(error)))
            continue
        if grade:
            left = [mark.name for mark in grade.marks if mark.score < mark.points]
            note = f"to do: {', '.join(left)}" if left else "done"
            found.append(Standing(master, grade.score, note + name))
    unstarted = Standing(master, None, "not started")
    return max(found, key=lambda standing: standing.points or 0, default=unstarted)


def _remembered_grade(path: Path, master: "Master", memory: Path) -> "Grade | None":
    """None if there is no answer in it. It is run again only when something has changed."""
    from convlab_grader.cache import GradeCache, digest, software_digest
    from convlab_grader.notebook import Role, Unreadable, read_cells

    try:
        code = [cell for cell in read_cells(path) if cell.is_code]
    except Unreadable as cause:
        raise ValueError(f"{path.name} {cause}") from None
    # A teacher's hand-out may add lines to a locked cell.
    editable = {cell.skeleton for cell in code if cell.role is not Role.LOCKED}
    if editable <= {"", *(cell.skeleton for cell in master.cells)} and not (
        any("BEGIN SOLUTION" in cell.source for cell in code)
    ):
        return None
    modules = sorted([*path.parent.glob("*.py"), *master.path.parent.rglob("*.py")])
    key = digest(
        [software_digest(master.course), *(cell.source for cell in code)], [master.path, *modules]
    )
    if not (grade := GradeCache(memory).get(key)):
        graded_as, grade = _grade(path)
        if graded_as.name != master.name:
            raise ValueError(f"{path.name} has other tests than this assignment's")
        with suppress(OSError):  # a read-only folder is scored each time
            GradeCache(memory).put(key, grade)
    return grade


def _next_step(standings: list[Standing]) -> str:
    """Finish what is begun. Else go on from the last one done, since some paths skip lessons."""
    if begun := [each for each in standings if each.points is not None and not each.is_done]:
        return f"Next: finish assignment {begun[0].master.name}."
    after = max((i + 1 for i, each in enumerate(standings) if each.is_done), default=0)
    if left := [each for each in standings[after:] + standings if not each.is_done]:
        return f"Next: lesson {left[0].master.name}, then its assignment."
    return "You have finished every assignment."


def _masters() -> list["Master"]:
    from convlab.classroom.course import masters_in

    return masters_in()


def _grade(path: Path) -> tuple["Master", "Grade"]:
    from convlab_grader.execute import Settings
    from convlab_grader.own_work import grade_own

    settings = Settings(SECONDS_PER_CELL, MEGABYTES, confined=False)
    return grade_own(path.resolve(), _masters(), settings)


def _running_notebook() -> Path:
    """JupyterLab and VS Code tell a kernel its notebook's name. Else it is the only one here."""
    names = vars(sys.modules["__main__"])
    told = names.get("__vsc_ipynb_file__") or names.get("__session__") or ""
    if (path := Path(Path(told).name)).is_file():
        return path
    if len(here := list(Path().glob("[!.]*.ipynb"))) == 1:
        return here[0]
    raise FileNotFoundError(
        'convlab cannot tell which file this notebook is. Name it: convlab.score("name.ipynb"). '
        "On Colab, first download the notebook and upload it to the Files panel."
    )


def _changed_since_saving(path: Path) -> str:
    """The name of an answer that this kernel last ran in another form than the file has."""
    from convlab_grader.notebook import DEFINITION, read_cells

    cells = [cell for cell in read_cells(path) if cell.is_code]
    answers = {name for cell in cells if cell.grade_id for name in cell.definitions}
    last_run = {
        "".join(name): source.strip()
        for source in getattr(sys.modules["__main__"], "In", [])
        for name in DEFINITION.findall(source)
    }
    saved = {cell.source.strip() for cell in cells}
    return next((name for name in last_run if name in answers and last_run[name] not in saved), "")

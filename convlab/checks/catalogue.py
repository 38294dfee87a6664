"""Find the exercises. They are declared in a folder `feedback` beside their master notebook."""

import re
import sys
import traceback
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from functools import cache
from hashlib import sha256
from pathlib import Path
from types import ModuleType

import cloudpickle  # type: ignore[import-untyped]

from convlab.checks.exercise import Exercise
from convlab.checks.sealing import unseal
from convlab.core.folders import folder

PRIVATE_FOLDER = "feedback"  # nbgrader never hands out a folder of this name


@dataclass
class _Choices:
    """What `use`, `grade_by` and `vary` have set, for the whole process."""

    sealed: Path | None = None
    graded_by: Path | None = None
    values: int = 0
    hidden: int = 0


chosen = _Choices()


def use(file: str) -> None:
    """Check by the sealed exercises in `file`. `convlab release` puts this call in a hand-out."""
    if chosen.graded_by is None:
        chosen.sealed = Path(file).absolute()
        unseal(chosen.sealed)  # if it is missing, say so now, and again at each check


def grade_by(assignment: str | Path) -> None:
    """Check by the declarations in a master's folder, whatever the student's notebook asks for."""
    chosen.graded_by = Path(assignment).absolute()


def vary(*, values: int = 0, hidden: int = 0) -> None:
    """Choose the numbers in the tasks that have some, and the cases of every seed but 0."""
    chosen.values, chosen.hidden = values, hidden


def declarations_in(assignment: Path) -> list[Path]:
    """The files of an assignment's folder that declare exercises."""
    paths = sorted((assignment / PRIVATE_FOLDER).glob("[!.]*.py"))
    return [path for path in paths if re.search(rb"\bEXERCISES *[:=]", path.read_bytes())]


def has_own_checks(assignment: Path) -> bool:
    """Whether the folder declares anything that the course does not."""
    courses = [path.read_bytes().splitlines() for path in _course_files()]
    return any(p.read_bytes().splitlines() not in courses for p in declarations_in(assignment))


def load(path: Path) -> ModuleType:
    """Run a file of declarations, once for each time that it is edited."""
    return _run(path.resolve(), path.read_bytes())


@cache
def _run(path: Path, source: bytes) -> ModuleType:
    # As a part of convlab, its references count as ready-made if an answer calls them.
    module = ModuleType(f"convlab.declared.d{sha256(bytes(path) + source).hexdigest()[:12]}")
    module.__file__ = str(path)
    sys.modules[module.__name__] = module
    cloudpickle.register_pickle_by_value(module)  # no other process can import it
    try:
        exec(compile(source, path, "exec"), vars(module))
    except Exception as error:
        steps = traceback.extract_tb(error.__traceback__)
        places = [f", line {step.lineno}" for step in steps if step.filename == str(path)]
        where = f"{path}{''.join(places[-1:])}"
        raise ValueError(f"{where}: {type(error).__name__}: {error}") from error
    exercises = getattr(module, "EXERCISES", None)
    if not isinstance(exercises, Sequence) or not all(isinstance(e, Exercise) for e in exercises):
        raise ValueError(f"{path}: EXERCISES must be a list of Value, Function, Kernel or Project.")
    return module


def declared_in(assignment: Path) -> list[Exercise]:
    exercises = [each for path in declarations_in(assignment) for each in load(path).EXERCISES]
    names = [exercise.name for exercise in exercises]
    if twice := [name for name in names if names.count(name) > 1]:
        raise ValueError(f"{assignment / PRIVATE_FOLDER} declares {twice[0]!r} twice.")
    return exercises


def _course_files() -> list[Path]:
    return [path for each in folder("solutions").iterdir() for path in declarations_in(each)]


def search(name: str, own: Sequence[Exercise]) -> Exercise:
    """An assignment's own exercise of that name, or else the course's."""

    def candidates() -> Iterator[Exercise]:
        yield from own
        for path in sorted(
            _course_files(), key=lambda p: f'"{name}"'.encode() not in p.read_bytes()
        ):
            yield from load(path).EXERCISES

    known = []
    for exercise in candidates():
        if exercise.name == name:
            return exercise
        known.append(exercise.name)
    closest = ", ".join(map(repr, get_close_matches(name, known, cutoff=0)))
    raise ValueError(f"There is no exercise called {name!r}. The closest names are {closest}.")


def find(name: object) -> Exercise:
    """The exercise that a notebook means: a master has its declarations in the working folder."""
    if not isinstance(name, str):
        raise TypeError('The name of the exercise comes first, in quotes: check("name", answer).')
    if chosen.sealed and not chosen.graded_by:
        own = unseal(chosen.sealed)
    else:
        own = declared_in(chosen.graded_by or Path.cwd())
    return search(name, own).variant(chosen.values)

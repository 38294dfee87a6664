"""The program of the judge's process. It holds the references, and runs none of a student's Python.

A question is `{"check": name, "seed": n}`. The judge answers with requests for the student's
process, each of which comes back as `{"reply": ...}`, and at last with the verdict.
"""

import ast
import gc
import os
from base64 import b64encode
from collections.abc import Callable
from contextlib import suppress
from dataclasses import fields
from pathlib import Path
from typing import Any

from convlab.checks import judge
from convlab.checks.catalogue import declared_in, search
from convlab.checks.exercise import Exercise
from convlab.checks.sealing import unseal
from convlab.classroom.course import CHECKED_NAME, SEALED
from convlab_grader.course import Verdict
from convlab_grader.notebook import read_cells
from convlab_grader.worker import Pipe


class Abandoned(BaseException):
    """The notebook asked a new question in the middle of a check."""


def prepare(pipe: Pipe, master: str, values: int, hidden: int) -> Callable[[], None]:
    """Load a master's exercises, and return the loop that answers the notebook's questions."""
    exercises = _exercises(Path(master))

    def send(request: bytes) -> str:
        pipe.send(answer={"request": b64encode(request).decode()})
        question = pipe.receive()["question"]
        if "reply" not in question:
            raise Abandoned(question)
        return str(question["reply"])

    def verdict_on(name: str, seed: int) -> dict[str, Any]:
        if name not in exercises:
            raise ValueError(f"This assignment has no exercise called {name!r}.")
        verdict = vars(judge(exercises[name].variant(values), send, seed, hidden)) | {"seed": seed}
        return {field.name: verdict[field.name] for field in fields(Verdict)}

    def serve() -> None:
        question = None
        while True:
            question = question or pipe.receive()["question"]
            try:
                verdict = verdict_on(question["check"], int(question["seed"]))
                pipe.send(answer={"verdict": verdict}, verdict=verdict)
            except Abandoned as newer:
                [question] = newer.args
                continue
            except Exception as error:
                pipe.send(answer={"error": f"{type(error).__name__}: {error}"})
            question = None
            gc.collect()  # a simulation leaves large arrays in cycles

    return serve


def _exercises(master: Path) -> dict[str, Exercise]:
    """Load all that the master may check, since its folder is about to become unreadable."""
    os.chdir(master.parent)
    text = "\n".join(cell.source for cell in read_cells(master) if cell.is_code)
    # When a learner scores their own work, the "master" may be a teacher's hand-out.
    sealed = SEALED.search(text)
    own = (
        unseal(Path(ast.literal_eval(sealed[1])).absolute()) if sealed else declared_in(Path.cwd())
    )
    exercises = {exercise.name: exercise for exercise in own}
    for name in CHECKED_NAME.findall(text):
        with suppress(ValueError):  # it may stand in a comment
            exercises[name] = search(name, own)
    return exercises

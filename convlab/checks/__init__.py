"""Check an answer to an exercise. docs/exercises.md shows how to write one."""

from collections.abc import Callable
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType

from convlab.checks.answer import LocalAnswer, RemoteAnswer, respond
from convlab.checks.catalogue import chosen, find, grade_by, use, vary
from convlab.checks.data import BadReply
from convlab.checks.exercise import Exercise
from convlab.checks.result import VISIBLE_SEED, CheckFailed, Result, Verdict

__all__ = [
    "CheckFailed",
    "Result",
    "Verdict",
    "check",
    "grade_by",
    "judge",
    "respond",
    "use",
    "vary",
]


def __getattr__(name: str) -> ModuleType:
    if name.startswith("_") or not find_spec(f"{__name__}.{name}"):
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return import_module(f"{__name__}.{name}")


def check(exercise_name: str, answer: object, *, seed: int = VISIBLE_SEED) -> Result:
    """Try `answer` on edge cases and on random cases from `seed`, and report the smallest failure.

    A wrong answer never raises here. `check(...).require()` raises `CheckFailed` for one.
    """
    return find(exercise_name).check(LocalAnswer(answer), seed, chosen.hidden)


def judge(
    exercise: Exercise, send: Callable[[bytes], str], seed: int = VISIBLE_SEED, hidden: int = 0
) -> Verdict:
    """What `convlab.check` would find, as a record for a grader. `hidden` is as in `vary`.

    `send(request)` must return what `respond(answer, request)` returns in the student's process.
    That process gets inputs, and never a reference. A kernel's source is simulated in this one.
    """
    try:
        return exercise.check(RemoteAnswer(send), seed, hidden).verdict()
    except BadReply:
        return Verdict(exercise.name, False, share=0, headline="gave the judge no readable reply")

"""What to say when an answer raises, or has to be stopped."""

import re
import traceback
from dataclasses import replace
from numbers import Real
from types import FrameType

import numpy as np

from convlab.checks.cases import Case
from convlab.checks.data import is_huge
from convlab.checks.display import MOST_CHARACTERS
from convlab.checks.limits import OverLimit, TooSlow
from convlab.checks.result import NOT_ATTEMPTED, Failure
from convlab.checks.watch import is_learners

CAUGHT = Exception, SystemExit, OverLimit
ENDLESS = (
    "It was stopped, since these small cases need only a moment. Look for a loop whose condition "
    "never becomes false, or a search for something that does not exist."
)
ADVICE = {
    "NameError": "If the name is spelled right, run the cell that defines it, and check again.",
    "MemoryError": "The cases are small, so a size is far too large, or something keeps growing.",
    "RecursionError": "It calls itself without end.",
}


def raised(error: BaseException, case: Case) -> Failure:
    """The failure for an exception: the learner's line, and the values in it.

    Sealed files call this function by its name.
    """
    own = [step for step in traceback.walk_tb(error.__traceback__) if is_learners(step[0])][-1:]
    places = traceback.StackSummary.extract(own)
    if type(error) is NotImplementedError:
        stubs = "".join(f"`{place.name}` still raises NotImplementedError. " for place in places)
        return replace(NOT_ATTEMPTED, advice=stubs + NOT_ATTEMPTED.advice)
    if type(error).__name__ == "StdinNotImplementedError":  # IPython's, when nobody can type
        return Failure("waits for input()", advice="All that it needs is in its arguments.")
    lines = [f"It is called with these arguments, in this order: {', '.join(case)}."]
    for place, (frame, _) in zip(places, own, strict=True):
        line = place.line or ""
        lines = [f"In `{place.name}`, line {place.lineno}" + (f": `{line}`" if line else "")]
        lines += _variables(frame, line)
    if isinstance(error, TooSlow):
        return Failure("does not finish", ("time_limit",), "\n".join([ENDLESS, *lines]), case)
    if isinstance(error, OverLimit):
        advice = "\n".join([f"It was stopped at 1 GB. {ADVICE['MemoryError']}", *lines])
        return Failure("needs too much memory", ("memory_limit",), advice, case)
    kind = next(base for base in type(error).__mro__ if base.__module__ == "builtins").__name__
    lines = [f"{kind}: {str(error)[:MOST_CHARACTERS]}", *lines, ADVICE.get(kind, "")]
    return Failure(f"raises {kind}", advice="\n".join(lines).strip(), case=case)


def _variables(frame: FrameType, line: str) -> list[str]:
    """The numbers that a line uses, and the shapes of its arrays."""
    facts = []
    for name in dict.fromkeys(re.findall(r"(?<![\w.])[^\W\d]\w*", line)):
        value = frame.f_locals.get(name)
        if isinstance(value, np.ndarray):
            facts.append(f"{name} has shape {value.shape}")
        elif isinstance(value, Real) and not is_huge(value, 0):
            facts.append(f"{name} = {value}")
    return [f"There, {', '.join(facts)}."] if facts else []

"""A teacher's own exercises, as a file for the hand-out: the visible checks, and no answer.

In place of `cases`, `reference` and `mistakes`, the file holds what they give for seed 0.
"""

import pickle
import zlib
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from convlab.checks.cases import Case
from convlab.checks.compare import concealed
from convlab.checks.exercise import Computation, Exercise, Value
from convlab.checks.packing import Packer
from convlab.checks.result import VISIBLE_SEED
from convlab.checks.trial import Recorded

HEADER = b"convlab checks, format 1\n"


@dataclass(frozen=True)
class VisibleCases:
    """Stands for an exercise's `cases`. Each call unpacks new arrays, which an answer may spoil."""

    packed: bytes

    def __call__(self, rng: Any) -> list[Case]:
        if rng.bit_generator.seed_seq.entropy != VISIBLE_SEED:
            raise ValueError("This hand-out has only the cases of seed 0. Leave `seed` out.")
        cases: list[Case] = pickle.loads(self.packed)
        return cases


def seal(exercises: Sequence[Exercise], values: int = 0) -> bytes:
    """The contents of `NAME.checks`. Raises ValueError if it would give a reference away."""
    references = Packer()
    for exercise in exercises:
        with suppress(pickle.PicklingError, TypeError):  # what cannot be packed cannot leak
            references.pack(getattr(exercise, "reference", None))
    packed = []
    for exercise in exercises:
        try:
            sealed = _sealed(exercise.variant(values), references.packed)
            packed.append(Packer(references.packed).pack(sealed))
            pickle.loads(packed[-1])
        except Exception as error:
            cause = error if isinstance(error, pickle.PicklingError) else repr(error)
            raise ValueError(f"{exercise.name!r} cannot be handed out: {cause}.") from error
    return HEADER + zlib.compress(pickle.dumps(packed, protocol=5))


def _sealed(exercise: Exercise, secrets: set[object]) -> Exercise:
    if isinstance(exercise, Value):
        mistakes = [
            replace(mistake, gives=concealed(mistake.gives, exercise.tolerance))
            for mistake in exercise.mistakes
        ]
        right = concealed(exercise.right, exercise.tolerance)
        return replace(exercise, right=right, mistakes=mistakes)
    # These load the simulator, which `unseal` may not need.
    from convlab.checks.kernel import Kernel
    from convlab.checks.project import Project

    if isinstance(exercise, Project):  # it has no secret
        return exercise
    if not isinstance(exercise, Computation):
        raise pickle.PicklingError("it is not a Value, a Function, a Kernel or a Project")

    computation = exercise

    def recorded(function: Callable[..., Any]) -> Recorded:
        return Recorded([function(**case) for case in computation.draw_cases(VISIBLE_SEED)])

    mistakes = []
    for mistake in exercise.all_mistakes(exercise.draw_cases(VISIBLE_SEED)[0]):
        with suppress(Exception), np.errstate(all="ignore"):  # it may make no sense for a case
            mistakes.append(replace(mistake, gives=recorded(mistake.gives)))
    if isinstance(exercise, Kernel):
        budgets = [replace(budget, limit=recorded(budget.limit)) for budget in exercise.budgets]
        exercise = replace(exercise, budgets=budgets)
    cases = VisibleCases(Packer(secrets).pack(exercise.draw_cases(VISIBLE_SEED)))
    return replace(exercise, cases=cases, reference=recorded(exercise.reference), mistakes=mistakes)


def unseal(path: Path) -> list[Exercise]:
    """Load `NAME.checks`. That runs the teacher's code, as the notebook that came with it does."""
    if not path.is_file():
        raise ValueError(
            f"This notebook's checks are in {path.name}, which is not in {path.parent}. Put that "
            "file of the hand-out beside the notebook, and run the notebook from the top."
        )
    try:
        packed = pickle.loads(zlib.decompress(path.read_bytes().removeprefix(HEADER)))
        return [pickle.loads(exercise) for exercise in packed]
    except Exception as error:
        raise ValueError(
            f"{path} is damaged, or needs another version of convlab or a package that is missing "
            f"({error}). Download it again, or ask your teacher."
        ) from error

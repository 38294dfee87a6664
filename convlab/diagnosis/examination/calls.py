"""Call the function that is being examined, and compare rules with what it returns."""

import re
import traceback
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from convlab.core.arrays import as_numpy
from convlab.core.layouts import Array, Shape
from convlab.diagnosis.examination.nest import Nest
from convlab.diagnosis.precision import BFLOAT16, FLOAT16, TF32

Flat: TypeAlias = Callable[[Array, Array], Array]  # flat arguments to a flat result

MOST_RETURNED = 500_000
FEWEST_VALUES = 100  # that a rule must predict
# The largest pixel, the largest weight, and the step between values. Sums of these are exact in
# float32, and those of the last kind in every format. They show rounding, clipping and wrapping.
DATA = (9, 5, 1 / 4), (2, 1, 1 / 16), (1000, 40, 1), (1, 1, 1)
FINE, COARSE = 2**-19, 2**-7  # errors, as a share of the largest sum of absolute products


class NoResult(Exception):
    """The function raised, or returned something that is no array of numbers."""


class FlatFunction:
    """The function, on flat arrays. It gets copies, and its results are copied."""

    def __init__(self, f: Callable[[Array, Array], Any], nest: Nest) -> None:
        self.f, self.nest = f, nest
        self.shape: Shape | None = None  # of its result
        self.writes_to_input = False

    def __call__(self, *flat: Array) -> Array:
        pairs = zip(flat, self.nest.called, strict=False)
        arguments = [a.astype(np.float32).reshape(each.shape) for a, each in pairs]
        try:
            returned = self.f(*arguments)
        except Exception as error:
            raise NoResult(_raised(error)) from error
        self.writes_to_input |= not np.array_equal(arguments[0].ravel(), flat[0])
        if returned is None:
            raise NoResult("It returns None. Is its `return` missing?")
        try:
            result = as_numpy("Its result", returned)
        except (TypeError, ValueError, OverflowError) as error:
            raise NoResult(str(error)) from error
        if result.size > MOST_RETURNED:
            raise NoResult(f"Its result has shape {result.shape}, not {self.nest.result.shape}.")
        if self.shape not in (None, result.shape):
            raise NoResult(f"Its result has shape {self.shape}, and next time {result.shape}.")
        self.shape = result.shape
        return result.astype(float).ravel()


def _raised(error: Exception) -> str:
    """The error, the last line of the function's own file, and the whole numbers in that line."""
    lines = [f"It raises {type(error).__name__}: {str(error)[:600]}"]
    steps = list(traceback.walk_tb(error.__traceback__))[1:]
    own = [step for step in steps if step[0].f_code.co_filename == steps[0][0].f_code.co_filename]
    for place in traceback.StackSummary.extract(own[-1:]):
        lines.append(f"In {place.name}, line {place.lineno}: {place.line}".rstrip(": "))
        used = re.findall(r"\w+", place.line or "")
        numbers = [
            f"{name} = {value}"
            for name, value in own[-1][0].f_locals.items()
            if name in used and isinstance(value, int | np.integer)
        ]
        lines += [f"There, {', '.join(numbers)}."] if numbers else []
    return "\n".join(lines)


class Observation(NamedTuple):
    """One call on random data, with everything flat and in float64."""

    a: Array
    b: Array
    got: Array
    scale: float

    def fits(self, y: Array) -> bool:
        return bool(np.allclose(y, self.got, FINE, FINE * self.scale, equal_nan=True))

    def fits_in_16_bits(self, y: Array) -> bool:
        """Only where the arguments or the result have had to be rounded."""
        if self.fits(y):
            return True
        rounded = not BFLOAT16.holds(self.a) or (TF32.holds(self.got) and not BFLOAT16.holds(y))
        overflowed = ~np.isfinite(self.got) & (self.scale > FLOAT16.largest)
        return rounded and bool(np.all((abs(y - self.got) <= COARSE * self.scale) | overflowed))


def random_calls(f: Flat, nest: Nest) -> Iterator[Observation]:
    """Call f on each kind of `DATA`, until there are enough values to test a rule."""
    rng, size = np.random.default_rng(1), nest.result.size
    for *largest, step in DATA * -(-FEWEST_VALUES // (len(DATA) * size)):
        a, b = (
            step * np.rint(rng.uniform(-most, most, operand.size) / step)
            for most, operand in zip(largest, nest.called, strict=False)
        )
        b[b == 0] = step  # nothing to divide by zero
        yield Observation(a, b, f(a, b), max(1, nest.terms.run(abs(a), abs(b), size).max()))

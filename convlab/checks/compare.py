"""Whether an answer's value is the right one, whichever way it is written."""

from collections.abc import Mapping
from dataclasses import dataclass
from hashlib import sha256
from typing import Any

import numpy as np

from convlab.core.layouts import Array

FLOAT32_TOLERANCE = 1e-5


def as_numbers(value: object) -> Array:
    """The value as an array of real numbers, or None if it is not one."""
    try:
        array = np.asarray(value)
    except Exception:  # a ragged list, or any object of the learner's
        return None
    return array if array.dtype.kind in "biuf" else None


def wrong_cells(got: Array, right: Array, tolerance: float = FLOAT32_TOLERANCE) -> Array:
    """Whole numbers must be met exactly. Floats may be off by a share of the largest one."""
    if right.dtype.kind != "f":
        return ~np.isclose(got, right, rtol=0, atol=1e-6)
    return ~np.isclose(got, right, rtol=0, atol=tolerance * _scale(right), equal_nan=True)


def same(got: Any, right: Any, tolerance: float = FLOAT32_TOLERANCE) -> bool:
    """A list may stand for a tuple or an array, and 3.0 for 3. Shapes never broadcast."""
    if isinstance(right, Concealed | Between):
        return right.matches(got)
    if isinstance(right, Mapping):
        return (
            isinstance(got, Mapping)
            and got.keys() == right.keys()
            and all(same(got[key], right[key], tolerance) for key in right)
        )
    if isinstance(right, tuple | list):
        return (
            (isinstance(got, tuple | list) or (isinstance(got, np.ndarray) and got.ndim > 0))
            and len(got) == len(right)
            and all(same(*pair, tolerance) for pair in zip(got, right, strict=True))
        )
    if isinstance(right, str):
        return isinstance(got, str) and got.strip().casefold() == right.casefold()
    if right is None:
        return got is None
    got, right = as_numbers(got), np.asarray(right)
    if got is None or got.shape != right.shape:
        return False
    return not wrong_cells(got, right, tolerance).any()


@dataclass(frozen=True)
class Between:
    """For a mistake to give, where it leads to no one number."""

    low: float
    high: float

    def matches(self, got: object) -> bool:
        number = as_numbers(got)
        return number is not None and number.ndim == 0 and bool(self.low <= number <= self.high)


@dataclass(frozen=True)
class Concealed:
    """A word or an array that can be recognised, but not read: the hash of its place on a grid."""

    digest: bytes
    step: float = 0  # of the grid; 0 for a word
    offset: Array = None  # moves the right values onto the grid
    slack: float = 0.5  # how far from a point of the grid a value may be, in steps

    @property
    def shape(self) -> tuple[int, ...]:
        return np.shape(self.offset)

    def matches(self, got: object) -> bool:
        if not self.step:
            return isinstance(got, str) and _hash(got.strip().casefold()) == self.digest
        numbers = as_numbers(got)
        if numbers is None or numbers.shape != self.shape:
            return False
        places = numbers / self.step - self.offset
        is_far = np.isfinite(places) & ~np.isclose(places, places.round(), 0, self.slack)
        return not is_far.any() and _hash((places.round() + 0.0).tolist()) == self.digest


def _hash(value: object) -> bytes:
    return sha256(repr(value).encode()).digest()


def concealed(right: Any, tolerance: float) -> Any:
    """What `same` takes in place of `right`. Floats must then be up to twice as close."""
    if isinstance(right, Mapping):
        return {key: concealed(part, tolerance) for key, part in right.items()}
    if isinstance(right, tuple | list):
        return [concealed(part, tolerance) for part in right]
    if isinstance(right, str):
        return Concealed(_hash(right.casefold()))
    if right is None or isinstance(right, Between):
        return right
    right, step, slack = np.asarray(right), 1.0, 1e-6
    if right.dtype.kind == "f":
        step, slack = 2 ** np.floor(np.log2(2 * max(tolerance, 1e-14) * _scale(right))), 0.5
    places = np.asarray(right / step)
    offset = np.asarray(np.nan_to_num(places, posinf=0, neginf=0) % 1)
    return Concealed(_hash(((places - offset).round() + 0.0).tolist()), step, offset, slack)


def _scale(right: Array) -> float:
    return float(np.abs(right[np.isfinite(right)]).max(initial=0) or 1)


def items_beside(got: Any, right: Any) -> list[tuple[Any, Any]]:
    """Each item of a tuple beside the right one. Any other result is one item."""
    if isinstance(right, tuple) and isinstance(got, tuple | list) and len(got) == len(right) > 0:
        return list(zip(got, right, strict=True))
    return [(got, right)]


def wrong_part(got: Any, right: Any, tolerance: float) -> tuple[str, Any, Any]:
    """Of a tuple of arrays, the first that is wrong and a sentence that says which. Else all."""
    for place, (yours, wanted) in enumerate(items_beside(got, right)):
        is_item = wanted is not right and isinstance(wanted, np.ndarray)
        if is_item and not same(yours, wanted, tolerance):
            return f"This is about item [{place}] of your result.", yours, wanted
    return "", got, right


def digits_that_differ(got: Array, right: Array, fewest: int) -> int:
    """How many significant digits it takes to see that the values furthest apart differ."""
    at = np.nan_to_num(abs(got * 1.0 - right), nan=np.inf).argmax()
    a, b = float(got.flat[at]), float(right.flat[at])
    return next((n for n in range(fewest, 17) if f"{a:.{n - 1}g}" != f"{b:.{n - 1}g}"), fewest)


def difference(got: object, right: object, tolerance: float) -> tuple[str, str]:
    """A headline and a sentence for two values that are not the same."""
    if got is None:
        return "returns nothing", "Your function returned None. Is its `return` missing?"
    if isinstance(right, tuple | list) and not isinstance(got, tuple | list | np.ndarray):
        kinds = type(got).__name__, type(right).__name__
        return "wrong result", "Your result is of type {}, and should be a {}.".format(*kinds)
    numbers = as_numbers(got)
    if numbers is None or not isinstance(right, np.ndarray | np.number | int | float):
        return "wrong result", ""
    expected = np.asarray(right)
    if numbers.shape != expected.shape:
        wanted = f"have shape {expected.shape}" if expected.ndim else "be a single number"
        return "wrong shape", f"Your result has shape {numbers.shape}, and should {wanted}."
    wrong = np.argwhere(wrong_cells(numbers, expected, tolerance))
    if expected.ndim == 0 or len(wrong) == 0:
        return "wrong value", ""
    first = tuple(wrong[0].tolist())
    digits = digits_that_differ(numbers[first], expected[first], 7)
    return "wrong values", (
        f"{len(wrong)} of {expected.size} values are wrong. The first is at {list(first)}: "
        f"{float(numbers[first]):.{digits}g} where {float(expected[first]):.{digits}g} is right."
    )

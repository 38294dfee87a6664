"""How far arithmetic in each number format can move a sum from its exact value."""

import math
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import numpy as np

from convlab.core.layouts import Array

PIECE = 2**14


class Format(NamedTuple):
    name: str
    bits: int  # of the significand, the hidden one included
    smallest: float  # the step between the values next to zero
    largest: float

    @property
    def roundoff(self) -> float:
        """The largest relative error of one rounding."""
        return 2.0**-self.bits

    def round(self, values: Array, cast: Callable[[Array], Array] = np.rint) -> Array:
        step = np.maximum(np.ldexp(1.0, np.frexp(values)[1] - self.bits), self.smallest)
        return cast(values / step) * step

    def holds(self, values: Array) -> bool:
        if values.dtype.name == self.name or values.itemsize == 1:
            return True
        return all(self._holds(piece[np.isfinite(piece)]) for piece in pieces(values))

    def _holds(self, finite: Array) -> bool:
        return bool(np.all((self.round(finite) == finite) & (abs(finite) <= self.largest)))


FLOAT64 = Format("float64", 53, 2.0**-1074, math.inf)
FLOAT32 = Format("float32", 24, 2.0**-149, 3.4028235e38)
FLOAT16 = Format("float16", 11, 2.0**-24, 65504.0)
TF32 = Format("TF32", 11, 2.0**-136, FLOAT32.largest)
BFLOAT16 = Format("bfloat16", 8, 2.0**-133, FLOAT32.largest)


def format_of(*arrays: Array) -> Format:
    """The coarsest of the arrays' types. Integers are exact, so they count as float64."""
    size = min((a.itemsize for a in arrays if a.dtype.kind == "f"), default=8)
    return {2: FLOAT16, 4: FLOAT32}.get(size, FLOAT64)


class Tolerance(NamedTuple):
    """An error bound for a sum y whose terms' absolute values add up to `scale`.

    The scale matters most: terms that cancel leave a small sum with the error of a large one.
    """

    of_scale: float = 0.0
    of_sum: float = 0.0
    floor: float = 0.0
    largest: float = math.inf  # a running total past it overflows

    def plus(self, of_scale: float = 0.0, of_sum: float = 0.0, floor: float = 0.0) -> "Tolerance":
        return Tolerance(
            self.of_scale + of_scale, self.of_sum + of_sum, self.floor + floor, self.largest
        )

    def allowed(self, y: Array, scale: Array) -> Array:
        return self.of_scale * scale + self.of_sum * abs(y) + self.floor

    def fits(
        self, got: Array, y: Array, scale: Array, casts: Iterable[Callable[[Array], Array]] = ()
    ) -> Array:
        """Whether `got` could be y. Operators alone, so that it is quick on plain floats too."""
        allowed = self.allowed(y, scale)
        if casts:  # 2.9999999 truncates to 2, so try each end of the range
            ends = [y - allowed, y, y + allowed]
            for cast in casts:
                ends = [cast(end) for end in ends]
            low, middle, high = (abs(got - end) <= allowed for end in ends)
            return low | middle | high
        close = (abs(got - y) <= allowed) & (allowed < math.inf)
        overflowed = (scale + allowed > self.largest) & (got - got != 0)  # infinite or NaN
        return close | overflowed | (got == y) | ((got != got) & (y != y))


def summing(terms: int, number: Format) -> Tolerance:
    """The error of adding up products in one format, in any order.

    Errors of mixed sign mostly cancel. Equal terms can round the same way at every step, but only
    while the running total grows, so that part scales with the sum.
    """
    u, root = number.roundoff, math.sqrt(terms)
    if number is FLOAT16:  # the cautious bound below would excuse any result at all
        return Tolerance(4 * u, 2 * root * u, terms * number.smallest, number.largest)
    return Tolerance((4 + root) * u, terms / 2 * u, terms * number.smallest, number.largest)


def pieces(values: Array) -> Iterator[Array]:
    """Flat and in float64, a part at a time. That saves memory, and a test can stop early."""
    flat = values.ravel("K")
    for start in range(0, max(1, flat.size), PIECE):
        yield flat[start : start + PIECE].astype(np.float64, copy=False)


def largest(values: Array) -> float:
    """Of the finite absolute values."""
    top = max(float(values.max(initial=0)), -float(values.min(initial=0)))
    if math.isfinite(top):
        return top
    return max(float(abs(each).max(initial=0, where=np.isfinite(each))) for each in pieces(values))


def is_whole(values: Array) -> bool:
    return values.dtype.kind != "f" or all(
        np.all((piece == np.rint(piece)) | np.isnan(piece)) for piece in pieces(values)
    )


def printed_digits(values: Array) -> tuple[int, int] | None:
    """(significant digits, decimals), if the values look as `printf` or `print` leaves them."""
    shown = values[np.isfinite(values) & (values != 0)]
    if is_whole(shown):
        return None
    exponents = np.floor(np.log10(abs(shown))).astype(int)
    digits = np.zeros(len(shown), int)
    for count in range(9, 0, -1):
        scaled = shown / 10.0 ** (exponents + 1 - count)
        digits[abs(scaled - np.rint(scaled)) <= 1e-14 * abs(scaled)] = count
        if not digits.all():
            return None
    # Nobody prints fewer than four digits: such values are round because they are exact.
    return (int(digits.max()), int((digits - 1 - exponents).max())) if digits.max() >= 4 else None

"""Mistakes with numbers in them, which no catalogue can list: scales, offsets and permutations.

Each fitter proposes whole results. One is believed only if it gives every value of `got` and has
far fewer free numbers than that, and if no simpler one does as well.
"""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from convlab.core.layouts import Array
from convlab.diagnosis.case import Case
from convlab.diagnosis.epilogue import Epilogue
from convlab.diagnosis.precision import Tolerance
from convlab.diagnosis.reference import compute

MOST_VALUES = 4_000_000  # in a result that is fitted
VALUES_FOR_EACH_NUMBER = 3
FLOAT32_NOISE = 1e-6  # as a share of the values
TINY = 1e-100  # added to a divisor that may be zero


class Fit(NamedTuple):
    y: Array  # (K, cells), before any clipping
    mistakes: tuple[str, ...]
    what: str
    fix: str
    free_numbers: int = 0


class Data:
    """A case's arrays in float64. Results are (K, cells): one row for each output channel."""

    def __init__(self, case: Case) -> None:
        self.case, self.shape = case, case.intended.shape
        self.x, self.w = case.operands.x.astype(float), case.operands.w.astype(float)
        epilogue = case.intended.epilogue or Epilogue()
        self.got = self.rows(case.result.view(case.got.reshape(case.shape))).astype(float)
        self.gain, self.offset = self.rows(epilogue.gain)[:, :1], self.rows(epilogue.offset)
        self.bias = case.operands.bias[:, None] * self.gain
        self.low, self.high = epilogue.low, epilogue.high
        self.has_stray_relu = self.low < 0 == self.got.min() and np.mean(self.got == 0) > 0.1
        self.low = 0 if self.has_stray_relu else self.low
        self.sums = self.convolve(self.x, self.w)
        self.right = self.sums + self.bias + self.offset
        self.without_sums = self.right - self.sums  # what stays when only x or w is wrong
        self.unclipped = (self.low < self.got) & (self.got < self.high)

    def rows(self, y: Array) -> Array:
        return np.broadcast_to(y, self.shape).swapaxes(0, 1).reshape(self.shape[1], -1)

    def planes(self, rows: Array) -> Array:
        """The inverse of `rows`."""
        N, K, *size = self.shape
        return rows.reshape(K, N, *size).swapaxes(0, 1)

    def convolve(self, x: Array, w: Array) -> Array:
        return (
            self.rows(compute(self.case.spec, self.case.call.padding_mode, x, w, None)) * self.gain
        )

    def solve(self, features: Sequence[Array], each_channel: bool) -> tuple[Array, Array]:
        """Least squares: how much of each feature `got` has more than the right result has.

        Returns those amounts, (features, K) or (features, 1), and the result that they give.
        """
        stack = np.stack([feature * self.unclipped for feature in features], axis=1)
        gram, moments = stack @ stack.mT, stack @ (self.got - self.right)[..., None]
        if not each_channel:
            gram, moments = gram.sum(0, keepdims=True), moments.sum(0, keepdims=True)
        amounts = solved(gram, moments)[..., 0].T
        return amounts, self.right + sum(map(np.multiply, amounts[..., None], features))

    @cached_property
    def _is_told(self) -> Array:
        """A channel that is clipped nearly everywhere tells too little to fit anything to."""
        return self.unclipped | (self.unclipped.sum(1, keepdims=True) > 2 * VALUES_FOR_EACH_NUMBER)

    def miss(self, y: Array) -> float:
        """The root mean square of what a result leaves unexplained."""
        return float(
            np.sqrt(np.mean(((y.clip(self.low, self.high) - self.got) * self._is_told) ** 2))
        )

    def gives_every_value(self, y: Array, tolerance: Tolerance) -> bool:
        scale = self.rows(self.case.result.view(self.case.scale.reshape(self.case.shape)))
        growth = abs(y).max(1, keepdims=True) / (abs(self.right).max(1, keepdims=True) + TINY)
        scale = scale * np.maximum(growth, np.median(growth))  # errors grow with the values
        casts = [lambda y: y.clip(self.low, self.high)]
        tolerance = tolerance._replace(floor=tolerance.floor * np.maximum(1, growth))
        return bool((tolerance.plus(1e-6).fits(self.got, y, scale, casts) | ~self._is_told).all())


def solved(gram: Array, moments: Array) -> Array:
    """The normal equations' least solution, with each feature in units of its own size."""
    size = np.sqrt(np.diagonal(gram, axis1=-2, axis2=-1))[..., None]
    size = np.where(size > 0, size, 1)
    return np.linalg.pinv(gram / size / size.mT, 1e-12, hermitian=True) @ (moments / size) / size


def can_fit(case: Case) -> bool:
    return (
        case.comparable
        and 0 < case.got.size <= MOST_VALUES
        and case.spec.of != "backward_filter"
        and bool(np.isfinite(case.got).all() and np.isfinite(case.scale).all())
        and len(np.unique(case.typical_got)) > VALUES_FOR_EACH_NUMBER
    )


def best(data: Data, fits: Iterator[Fit], tolerance: Tolerance) -> Fit | None:
    """The first fit that holds, unless a later one leaves clearly less unexplained."""
    found, at_first = None, data.miss(data.right)
    # Operands that are cut to a few bits come out slightly too small, which a factor half explains.
    may_be_cut = 1e-4 < at_first / data.got.std() < 0.02 and not data.case.is_quantized
    least = at_first / (5 if may_be_cut else 1.5)
    if at_first < FLOAT32_NOISE * data.got.std():
        return None
    for fit in fits:
        is_proved = VALUES_FOR_EACH_NUMBER * fit.free_numbers <= data.unclipped.sum()
        miss = data.miss(fit.y)
        if is_proved and miss < least / 2 and data.gives_every_value(fit.y, tolerance):
            found, least = fit, miss
            if miss <= min(FLOAT32_NOISE * data.got.std(), at_first / 30):  # none can do better
                break
    return found

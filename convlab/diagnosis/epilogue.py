"""What a layer does to its finished sums: a rescaling, a batch norm, a shortcut, an activation."""

from math import inf
from typing import NamedTuple

import numpy as np

from convlab.core.layouts import Array
from convlab.quantized import Quantized


class Epilogue(NamedTuple):
    """y = clip(sum * gain + offset, low, high). Arrays broadcast against (N, K, P, Q)."""

    gain: Array = 1.0
    offset: Array = 0.0
    low: float = -inf
    high: float = inf

    def scaled(self, gain: Array, offset: Array = 0.0) -> "Epilogue":
        """The same, followed by y * gain + offset, which comes before any clipping."""
        return self._replace(gain=self.gain * gain, offset=self.offset * gain + offset)

    def quantized(self, like: Quantized) -> "Epilogue":
        """The same, in steps of a quantized result."""
        scale, zero, limits = float(like.scale), int(like.zero_point), np.iinfo(like.values.dtype)
        low, high = np.clip(
            np.rint(np.divide([self.low, self.high], scale)) + zero, limits.min, limits.max
        )
        return self.scaled(1 / scale, zero)._replace(low=low, high=high)

    def at(self, cell: tuple[Array, ...]) -> tuple[Array, Array]:
        """The gain and the offset of one cell, or of a column of cells."""
        return _read(self.gain, cell), _read(self.offset, cell)

    def clip(self, y: Array) -> Array:
        return np.minimum(np.maximum(y, self.low), self.high)


def _read(values: Array, cell: tuple[Array, ...]) -> Array:
    if np.ndim(values) == 0:
        return float(values)
    index = tuple(i % size for i, size in zip(cell[-values.ndim :], values.shape, strict=True))
    return float(values[index]) if type(cell[0]) is int else values[index].reshape(-1)

"""Tensor maps, which describe an array to TMA, Hopper's copy engine."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass

import numpy as np
from numpy.lib.stride_tricks import as_strided

from convlab_sim.errors import KernelError
from convlab_sim.ir import Value

PIECE = 16  # bytes. TMA moves, aligns and swizzles in these
MAP_BYTES = 128  # of a CUtensorMap. Here its first eight hold the array's address


@dataclass(frozen=True, eq=False)
class TensorMap:
    """A NumPy array as TMA sees it. Pass it for a `const __grid_constant__ CUtensorMap`.

    array    of one to five axes, the last with no gaps. A kernel's coordinates go fastest first
    box      what one copy moves: a size for each axis, or in im2col mode (pixels, channels)
    swizzle  0, or the bytes of the box's last axis if those are 32, 64 or 128
    corners  asks for im2col mode: (lower, upper), each with a number for every axis but the first
             and the last. Along one of size n, a copy walks from lower to n - 1 + upper
    stride   the steps of that walk
    """

    array: Value
    box: Sequence[int]
    _: KW_ONLY
    swizzle: int = 0
    corners: tuple[Sequence[int], Sequence[int]] | None = None
    stride: Sequence[int] | int = 1

    def __post_init__(self) -> None:
        """Refuse what the driver's cuTensorMapEncodeTiled and cuTensorMapEncodeIm2col do."""
        array, box = self.array, np.asarray(self.box)
        _check(isinstance(array, np.ndarray), f"a NumPy array, not {type(array).__name__}")
        _check(1 <= array.ndim <= 5 and array.size > 0, "an array of one to five axes, none empty")
        _check(array.itemsize in (1, 2, 4, 8), "elements of 1, 2, 4 or 8 bytes")
        *outer, inner = self.strides
        _check(
            inner == array.itemsize and all(step > 0 and step % PIECE == 0 for step in outer),
            "an array with no gaps along its last axis, whose other memory strides are multiples "
            f"of 16 bytes. They are {array.strides}",
        )
        if self.corners is None:
            _check(box.shape == (array.ndim,), f"a box with a size for each of {array.ndim} axes")
            _check(np.all(np.equal(self.stride, 1)), "corners, to have a stride")
            largest = [256] * array.ndim
        else:
            self._check_walk()
            _check(box.shape == (2,), "a box of (pixels, channels) in im2col mode")
            largest = [1024, 256]
        fits = box.dtype.kind in "iu" and np.all((box >= 1) & (box <= largest))
        _check(fits, f"a box of whole numbers from 1 up to {tuple(largest)}, not {self.box}")
        row = box[-1] * array.itemsize
        _check(row % PIECE == 0, f"a box whose last axis is a multiple of 16 bytes, not {row}")
        _check(self.swizzle in (0, 32, 64, 128), "a swizzle of 0, 32, 64 or 128 bytes")
        _check(self.swizzle in (0, row), f"a box whose last axis is the swizzle's bytes, not {row}")

    def _check_walk(self) -> None:
        sizes, corners = self.array.shape[1:-1], np.asarray(self.corners)
        _check(bool(sizes), "an array of at least three axes in im2col mode")
        _check(corners.shape == (2, len(sizes)), f"corners=(lower, upper), each of {len(sizes)}")
        limit = 2 ** (16 // len(sizes) - 1)
        fits = corners.dtype.kind == "i" and -limit <= corners.min() and corners.max() < limit
        _check(fits, f"corners that are whole numbers from {-limit} to {limit - 1}")
        _check(np.all(corners[0] < sizes + corners[1]), "corners with something between them")
        fits = np.shape(self.stride) in ((), (len(sizes),)) and np.isin(self.stride, range(1, 9))
        _check(np.all(fits), f"a stride of 1 to 8, or {len(sizes)} of them")

    @property
    def strides(self) -> list[int]:
        """The memory strides in bytes. That of an axis of size 1 is arbitrary, so it is chosen."""
        array = self.array
        spare = [PIECE] * (array.ndim - 1) + [array.itemsize]
        return np.where(np.equal(array.shape, 1), spare, array.strides).tolist()  # type: ignore[no-any-return]

    @property
    def memory(self) -> Value:
        """The array's memory from its first element to its last, with any gaps."""
        array = self.array
        if array.flags.c_contiguous:
            return array
        size = 1 + np.dot(np.subtract(array.shape, 1), self.strides) // array.itemsize
        bits = array.view(f"u{array.itemsize}")  # as_strided takes only NumPy's own types
        return as_strided(bits, (size,), (array.itemsize,)).view(array.dtype)


def _check(holds: object, what: str) -> None:
    if not holds:
        raise KernelError("arguments", f"A tensor map needs {what}.")


def swizzled(addresses: Value, swizzle: Value) -> Value:
    """Where a swizzle of so many bytes puts each piece. It depends on the shared address alone."""
    return addresses ^ (addresses >> 7 & np.maximum(swizzle // PIECE - 1, 0)) * PIECE

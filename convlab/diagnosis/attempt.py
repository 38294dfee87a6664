"""A convolution as somebody's code may have computed it, right or wrong.

An `Attempt` holds no numbers, only the steps that a mistake can change. `Operands` runs one: on a
single cell of the result, which is enough to refute most, or on many cells at once.
"""

from collections.abc import Callable, Sequence
from functools import lru_cache
from math import prod
from operator import mul
from typing import NamedTuple, TypeAlias

import numpy as np

from convlab.core.layouts import Array, Shape, reorder
from convlab.diagnosis.borders import ZERO, Border
from convlab.diagnosis.epilogue import Epilogue
from convlab.diagnosis.geometry import Geometry

Cell: TypeAlias = tuple[Array, ...]  # such as (n, k, p, q): integers, or columns of them
Reader: TypeAlias = Callable[..., Array]  # (array, *index) -> values; an index may be arrays
Cast: TypeAlias = Callable[[Array], Array]

CACHED_TERMS = 2_000_000


def read(array: Array, *index: Array) -> Array:
    return array[index]


class Gather(NamedTuple):
    """The terms of a sum, along the last axis of each array."""

    at: Cell  # into the first operand
    counts: Array  # False where that reads the padding, or nothing
    outputs: Sequence[Array]  # p, q
    taps: Sequence[Array]  # r, s, before any flip


class Running(NamedTuple):
    """A total that is cast each time that it grows."""

    cast: Cast
    # Which of `Geometry.summed` are around that, from the outermost. () casts each term instead,
    # and None the finished sum.
    loops: Shape | None
    # If it is set, each pair of neighbouring products is cast instead, with the channels last and
    # with this zero point still in the pixels.
    in_pairs: int | None = None


class Attempt(NamedTuple):
    spec: Geometry
    size: Shape  # (P, Q), which wrong code need not take from its own settings
    channel: Callable[[Array, Array], Array]  # (k, c) -> input channel
    pixel: Reader = read  # of the first operand: (x, n, channel, row, column)
    weight: Reader = read  # of the second: (w, k, c, r, s)
    bias: Reader = read  # (bias, k)
    bias_per_term: float = 0.0  # if not 0, so much of the bias comes with each term that counts
    border: Border = ZERO
    fill: float = 0.0  # what the padding holds
    detour: Callable[[Geometry, Gather], Gather] | None = None  # changes where the terms lie
    running: Running | None = None
    epilogue: Epilogue | None = None
    casts: tuple[Cast, ...] = ()  # applied to each finished sum, before the epilogue's clipping
    order: tuple[str, str] | None = None  # the result is written in one order and read in another
    written: Callable[[Array], Array] | None = None  # whether a position was written at all

    @property
    def shape(self) -> Shape:
        return *self.spec.planes, *self.size

    @property
    def readers(self) -> tuple[Reader, Reader]:
        return self.pixel, self.weight

    def reading(self, operand: int, reader: Reader) -> "Attempt":
        return self._replace(weight=reader) if operand else self._replace(pixel=reader)

    @property
    def all_casts(self) -> tuple[Cast, ...]:
        return (*self.casts, self.epilogue.clip) if self.epilogue else self.casts

    def stored(self, y: Array) -> Array:
        for cast in self.all_casts:
            y = cast(y)
        return y

    def position(self, cell: Cell) -> Array:
        """Where a cell ends up in the flattened result."""
        shape, (_, axes, own, _) = self.shape, self.spec.arrays[2]
        written, taken = self.order or (own, own)
        address = sum(map(mul, cell, steps(shape, axes, written)))
        if taken != own:
            address = sum(map(mul, index_at(address, shape, axes, taken), steps(shape, axes, own)))
        return address

    def cell(self, position: Array) -> Cell:
        """The inverse of `position`."""
        shape, (_, axes, own, _) = self.shape, self.spec.arrays[2]
        written, taken = self.order or (own, own)
        address = sum(map(mul, index_at(position, shape, axes, own), steps(shape, axes, taken)))
        return index_at(address, shape, axes, written)


@lru_cache(maxsize=4096)
def steps(shape: Shape, axes: str, order: str) -> Shape:
    """The memory stride of each axis, in a buffer that is laid out in this order."""
    stored = reorder(shape, axes, order)
    return tuple(prod(stored[order.index(axis) + 1 :]) for axis in axes)


def index_at(address: Array, shape: Shape, axes: str, order: str) -> Cell:
    pairs = zip(steps(shape, axes, order), shape, strict=True)
    return tuple([address // step % size for step, size in pairs])


class Operands:
    """The two operands with their channels first, and the bias."""

    def __init__(self, x: Array, w: Array, bias: Array, terms: int) -> None:
        self.x, self.w, self.bias = x, w, np.asarray(bias, np.float64)
        # Thousands of attempts share a few windows and filters.
        cached = lru_cache(maxsize=min(4096, CACHED_TERMS // (4 * terms + 1)))
        self._window, self._pixels = cached(_window), cached(self._read_pixels)
        self._weights = cached(self._read_weights)

    def terms(self, attempt: Attempt, cell: Cell) -> tuple[Array, Array, Array]:
        """The pixels and the weights that a cell multiplies, along the last axis, and its bias."""
        spec, one = attempt.spec, type(cell[0]) is int
        where = spec, attempt.size, attempt.channel, attempt.border, attempt.detour, cell
        pixels = (self._pixels if one else self._read_pixels)(attempt.pixel, attempt.fill, where)
        loops = spec.of, spec.summed, spec.flip, spec.channels_per_group, cell[:2]
        weights = (self._weights if one else self._read_weights)(attempt.weight, *loops)
        if copies := pixels.shape[-1] // max(1, weights.shape[-1]) - 1:  # see `_sources`
            weights = np.repeat(weights, copies + 1, axis=-1)
        bias = attempt.bias(self.bias, cell[1])
        if attempt.bias_per_term:
            bias = bias * attempt.bias_per_term * _window(*where).counts.sum(-1, keepdims=not one)
        return pixels, weights, float(bias) if one else np.reshape(bias, -1)

    def sums(self, attempt: Attempt, cell: Cell) -> tuple[Array, Array]:
        """The exact sum, and the sum of its terms' absolute values."""
        pixels, weights, bias = self.terms(attempt, cell)
        y, scale = np.vecdot(pixels, weights), np.vecdot(abs(pixels), abs(weights))
        if y.ndim == 0:  # Python's floats are quicker than NumPy's
            y, scale = float(y), float(scale)
        gain, offset = attempt.epilogue.at(cell) if attempt.epilogue else (1, 0)
        return (y + bias) * gain + offset, (scale + abs(bias)) * abs(gain) + abs(offset)

    def running_total(self, attempt: Attempt, cell: Cell, running: Running, nudge: Array) -> Array:
        """The sum as it comes out, if every step is off by `nudge` before it is cast."""
        pixels, weights, bias = self.terms(attempt, cell)
        products = pixels * weights
        products = products + np.expand_dims(nudge, -1) * (products != np.rint(products))
        gain, offset = attempt.epilogue.at(cell) if attempt.epilogue else (1, 0)
        if running.in_pairs is not None:
            order = np.moveaxis(np.arange(pixels.shape[-1]).reshape(attempt.spec.summed), 0, -1)
            raw = (products + running.in_pairs * weights)[..., order.ravel()]
            pairs = np.add.reduceat(raw, np.arange(0, order.size, 2), axis=-1)
            lost = (running.cast(pairs) - pairs).sum(axis=-1)
            return (products.sum(axis=-1) + lost + bias) * gain + offset
        if running.loops is None:
            return running.cast(products.sum(axis=-1) + bias) * gain + offset
        if not running.loops:
            return (running.cast(products).sum(axis=-1) + bias) * gain + offset
        summed, outer = attempt.spec.summed, products.shape[:-1]
        parts = products.reshape(*outer, *summed)
        inner = tuple(loop - len(summed) for loop in running.loops)
        parts = np.moveaxis(parts, inner, range(len(inner)))
        count = prod(parts.shape[: len(inner)])
        total = running.cast(bias)
        for part in parts.reshape(count, *outer, -1).sum(axis=-1):
            total = running.cast(total + part)
        return total * gain + offset

    def _read_pixels(self, reader: Reader, fill: float, where: tuple[Array, ...]) -> Array:
        window = (self._window if type(where[-1][0]) is int else _window)(*where)
        return np.where(window.counts, reader(self.x, *window.at), np.float64(fill))

    def _read_weights(
        self, reader: Reader, of: str, summed: Shape, flip: bool, share: int, cell: Cell
    ) -> Array:
        first, *rest = _loops(summed)
        if of == "backward_filter":
            index = first, cell[0], *rest
        else:
            taps = _flipped(rest, summed[1:]) if flip else rest
            planes = (
                (cell[1], first)
                if of == "forward"
                else (cell[1] // share * summed[0] + first, cell[1] % share)
            )
            index = *planes, *taps
        return np.asarray(reader(self.w, *index), np.float64)


@lru_cache(maxsize=8)
def _loops(sizes: Shape) -> Array:
    """The value of each loop's variable, for each term of a sum."""
    return np.indices(sizes).reshape(len(sizes), prod(sizes))


def _flipped(taps: Sequence[Array], sizes: Shape) -> list[Array]:
    return [size - 1 - r for r, size in zip(taps, sizes, strict=True)]


def _window(
    spec: Geometry,
    size: Shape,
    channel: Reader,
    border: Border,
    detour: Callable[[Geometry, Gather], Gather] | None,
    cell: Cell,
) -> Gather:
    if spec.of == "backward_data":
        window = _sources(spec, border, cell)
        return detour(spec, window) if detour else window
    if spec.of == "forward":
        (n, k, *outputs), (c, *taps) = cell, _loops(spec.summed)
    else:
        (k, c, *taps), (n, *outputs) = cell, _loops(spec.summed)
        taps = _flipped(taps, size) if spec.flip else taps
    positions, inside = [], True
    for axis, length in enumerate(spec.image):
        position = border.rule(spec.position(axis, outputs[axis], taps[axis]), length)
        positions.append(position % length)  # safe to read, even if it does not count
        inside &= positions[-1] == position
    window = Gather((n, channel(k, c), *positions), inside, outputs, taps)
    return detour(spec, window) if detour else window


def _sources(spec: Geometry, border: Border, cell: Cell) -> Gather:
    """The outputs whose windows cover a pixel, or a copy of it in the border."""
    n, channel, *pixel = cell
    copies = [_copies(border, *axis) for axis in zip(spec.image, spec.padding, strict=True)]
    k, *rest = _loops((*spec.summed, *(table.shape[1] for table in copies)))
    taps, outputs, reached = rest[: spec.rank], [], True
    for axis, (i, table, copy) in enumerate(zip(pixel, copies, rest[spec.rank :], strict=True)):
        position = i + table[i % len(table), copy]
        p, between = np.divmod(position - spec.position(axis, 0, taps[axis]), spec.stride[axis])
        outputs.append(p % spec.output[axis])
        reached &= (outputs[-1] == p) & (between == 0)
    first = channel // spec.channels_per_group * spec.filters_per_group
    return Gather((n, first + k, *outputs), reached, outputs, taps)


@lru_cache(maxsize=64)
def _copies(border: Border, size: int, padding: tuple[int, int]) -> Array:
    """For each pixel, how far away it and its copies are. Spare places are out of all reach."""
    if border is ZERO:
        return np.zeros((1, 1), int)
    outside = np.r_[-max(0, padding[0]) : 0, size : size + max(0, padding[1])]
    sources = border.rule(outside, size)
    table = np.full((size, 1 + np.bincount(sources, minlength=1).max()), 2**40)
    table[:, 0] = 0
    for position, source in zip(outside, sources, strict=True):
        table[source, table[source].argmax()] = position - source
    return table

"""Where an array's elements really lie, and the tape that shows it."""

import math
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from convlab.core.arrays import array_module, as_numpy
from convlab.core.layouts import Array, Shape
from convlab.core.tensors import is_tensor
from convlab.viz.fonts import text_width
from convlab.viz.scene import Cell, Drawing, column
from convlab.viz.style import CELL, FAINT, PADDING, PAGE
from convlab.viz.tables import ABSENT, TICKS, cell_width, table
from convlab.viz.text import ELLIPSIS, TIMES, number

WHOLE_TAPE = 128  # a buffer up to this long is drawn in full, with what a view skips
CONTIGUOUS, CHANNELS_LAST, BOTH, NEITHER = "contiguous", "channels_last", "both", "neither"


@dataclass(frozen=True)
class Placement:
    """Where an array lies in its buffer: in elements, or in bytes where elements cannot tell."""

    strides: Shape
    offset: int
    length: int  # of the buffer
    unit: str = "element"
    buffer: int = field(default=0, compare=False)  # its pointer, which all views of it share
    contents: Sequence[Any] = field(default=(), compare=False)  # of a short buffer
    split: Callable[[Shape], Shape] = tuple  # a blocked layout stores one axis as two

    def address(self, index: Shape) -> int:
        return self.offset + sum(map(operator.mul, self.split(index), self.strides))

    def address_sum(self, index: Shape) -> str:
        steps = zip(self.split(index), self.strides, strict=True)
        terms = [f"{i}{TIMES}{step}" for i, step in steps]
        if self.offset:
            terms.insert(0, f"{self.offset}")
        return f"{' + '.join(terms) or 0} = {self.address(index)}"


def packed(shape: Shape) -> Placement:
    """The placement of a fresh array of this shape: the last axis moves fastest."""
    strides = tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))
    return Placement(strides, 0, math.prod(shape))


def memory_of(value: Any) -> Placement:
    """The real memory of a NumPy, CuPy or PyTorch array, on whatever device."""
    if is_tensor(value):
        storage = value.untyped_storage()
        length = storage.nbytes() // value.element_size()
        short = length <= WHOLE_TAPE
        contents = as_numpy("array", value.as_strided((length,), (1,), 0).clone()) if short else ()
        place = value.stride(), value.storage_offset(), length
        return Placement(*place, "element", storage.data_ptr(), contents)

    xp = array_module(value)
    array = owner = base = xp.asarray(value)
    while (base := getattr(base, "base", None)) is not None:  # as_strided adds a link to the chain
        owner = base if isinstance(base, xp.ndarray) else owner
    moves = [(size - 1) * step for size, step in zip(owner.shape, owner.strides, strict=True)]
    start = _pointer(owner) + sum(move for move in moves if move < 0)
    offset, size = _pointer(array) - start, array.itemsize
    length = sum(map(abs, moves)) + owner.itemsize
    if any(amount % size for amount in (offset, *array.strides)):  # such as a field of a record
        return Placement(array.strides, offset, length, "byte", start)
    is_plain = owner.dtype == array.dtype and owner.nbytes == length and start == _pointer(owner)
    contents = owner.ravel("K").tolist() if is_plain and owner.size <= WHOLE_TAPE else ()
    strides = tuple(step // size for step in array.strides)
    return Placement(strides, offset // size, length // size, "element", start, contents)


def memory_format(images: Array) -> str:
    """Which of PyTorch's two formats a batch of images or volumes, channels first, is in."""
    if is_tensor(images):
        first, last = images.is_contiguous(), images.movedim(1, -1).is_contiguous()
    else:
        first, last = images.flags.c_contiguous, np.moveaxis(images, 1, -1).flags.c_contiguous
    return (BOTH if last else CONTIGUOUS) if first else CHANNELS_LAST if last else NEITHER


def _pointer(array: Array) -> int:
    return int(array.ctypes.data if isinstance(array, np.ndarray) else array.data.ptr)


def tape(memory: Placement, cells: dict[int, Cell], width: float = PAGE) -> Drawing:
    """Cells in the order of their addresses, wrapped. A long run of others becomes one gap."""
    others = {i: Cell(PADDING, number(one), FAINT, True) for i, one in enumerate(memory.contents)}
    slots, gap, expected = [], ("", ABSENT._replace(text=ELLIPSIS)), 0
    for address, cell in sorted((others | cells).items()):
        if address > expected:
            slots.append(gap)
        slots.append((str(address), cell))
        expected = address + 1
    if expected < memory.length:
        slots.append(gap)
    labels, drawn = zip(*slots, strict=True)
    longest_label = math.ceil(max(text_width(label, TICKS) for label in labels))
    size = max(cell_width(cell.text for cell in drawn), longest_label + 3), CELL
    each = math.ceil(len(slots) / math.ceil(len(slots) / (width // size[0])))  # lines of one length
    lines = (slice(start, start + each) for start in range(0, len(slots), each))
    return column((table([drawn[line]], (), labels[line], size, below=True) for line in lines), 4)

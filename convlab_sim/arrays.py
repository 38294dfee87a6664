"""What a pointer points into: an array, and the storage that holds its bytes."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from convlab_sim.debug import Parameter
from convlab_sim.errors import Fault
from convlab_sim.ir import OFFSET_BITS, Type, Value

HALF = 1 << OFFSET_BITS - 1  # an offset may be negative
GAP = 1024  # bytes left between shared arrays, so that an address past one is not in the next


def number_of(address: Value) -> Value:
    return address + HALF >> OFFSET_BITS


def offset_of(address: Value) -> int:
    return (int(address) + HALF) % (1 << OFFSET_BITS) - HALF


class Storage:
    """Bytes in `copies` copies: one a thread if local, one a block if shared, else one.

    They are held in cells of `grain` bytes, the narrowest access so far, with the copies of a
    cell side by side. So when every thread reads acc[3], that is one row of `data`.
    """

    def __init__(self, size: int, grain: int, copies: int = 1, initial: Value = None) -> None:
        self.size, self.grain, self.copies = size, math.gcd(size, grain, 8), copies
        self.can_race = False
        self.tables: dict[tuple[Any, ...], Value] = {}  # what the checks record of each cell
        self.written: Value = None  # None where every cell starts with a value
        if initial is None:
            self.data = np.zeros((size // self.grain, copies), f"u{self.grain}")
            self.written = np.zeros(self.data.shape, bool)
        else:
            self.data = initial.view(f"u{self.grain}")[:, None]

    def table(self, *key: object) -> Value:
        """Return a table with a number for each cell, which starts as zero."""
        if key not in self.tables:
            self.tables[key] = np.zeros(self.data.size, np.int64)
        return self.tables[key]

    def uninitialize(self, type: Type, copies: Value) -> None:
        """Make these copies uninitialised. A struct's padding never needs writing."""
        if self.tables:
            self.table("origin").reshape(-1, self.copies)[:, copies] = 0
        if type.padding is None:
            self.written &= ~copies
        else:
            self.split_cells(1)
            self.written[:, copies] = type.padding[:, None]

    def split_cells(self, width: int) -> None:
        """Make the cells small enough for an access of `width` bytes."""
        parts = self.grain // math.gcd(self.grain, width)
        if parts == 1:
            return
        self.grain //= parts
        split = self.data.view(f"u{self.grain}").reshape(-1, self.copies, parts)
        self.data = np.ascontiguousarray(split.transpose(0, 2, 1)).reshape(-1, self.copies)
        if self.written is not None:
            self.written = self.written.repeat(parts, axis=0)
        for key, table in self.tables.items():
            self.tables[key] = table.reshape(-1, self.copies).repeat(parts, axis=0).ravel()

    def cells(self, offsets: Value, copies: Value, width: int) -> Value:
        """Indices into the flattened data, access after access."""
        self.split_cells(width)
        cells = offsets >> self.grain.bit_length() - 1
        if self.copies > 1:
            cells = cells * self.copies + copies
        if width == self.grain:
            return cells
        return (cells[:, None] + np.arange(width // self.grain) * self.copies).ravel()


@dataclass(eq=False)
class Array:
    """What a pointer points into. Two parameters given one NumPy array share their storage."""

    name: str
    space: str  # "global", "shared", "constant", "local" or "literal"
    shape: tuple[int, ...]  # as the source indexes it
    itemsize: int
    storage: Storage
    const: bool = False
    start: int = 0  # its 32-bit address, if it is in shared memory
    struct: Parameter | None = None  # the type of its elements, to name their members
    maps: dict[int, Any] = field(default_factory=dict)  # the tensor maps in it, by offset

    def require_aligned(self, align: int, use: str, thread: int) -> None:
        if self.start % align:
            raise Fault(
                "out_of_bounds",
                f"{use} {self.name}, which is misaligned: it starts {self.start % GAP} bytes into "
                "shared memory, after the arrays declared before it.",
                thread,
                f"Declare it __shared__ __align__({align}).",
            )

    def element(self, offset: int) -> str:
        """The element at a byte offset, as the source would write it."""
        index, subscripts = int(offset) // self.itemsize, ""
        member = self.struct.part_at(int(offset) % self.itemsize).name if self.struct else ""
        for size in self.shape[:0:-1]:
            index, last = divmod(index, size)
            subscripts = f"[{last}]{subscripts}"
        return f"{self.name}[{index}]{subscripts}{member}" if self.shape else self.name + member

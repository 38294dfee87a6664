"""One instruction's access to one array, and the faults of an access that does not fit it."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from convlab_sim.arrays import Array
from convlab_sim.errors import Fault, unsupported
from convlab_sim.ir import Value
from convlab_sim.threads import Batch

# A "peek" is the plain load that starts a retry loop around atomicCAS, and may return anything.
# A "copy" is an asynchronous copy's load, and a "wait" is its end.
LOADS = "load", "peek", "copy"
VERBS = {"load": "reads", "store": "writes", "atomic": "updates"}
VERBS |= {"peek": "reads", "copy": "copies", "wait": "waits for"}


@dataclass(slots=True)
class Access:
    """Each of `threads` touches `width` bytes of an array, at its own offset."""

    kind: str  # a key of VERBS
    array: Array
    threads: Value
    offsets: Value
    width: int
    line: int
    among: Value  # which of the instruction's threads these are
    stamps: Value  # None, unless TMA or wgmma makes it for them: see clocks.py
    data: Value = None  # flat, for `cells` to index
    cells: Value = None

    def find_cells(self, batch: Batch) -> None:
        copies = batch.block_of[self.threads] if self.array.space == "shared" else self.threads
        self.cells = self.array.storage.cells(self.offsets, copies, self.width)
        self.data = self.array.storage.data.reshape(-1)

    def per_cell(self, values: Value) -> Value:
        """Repeat each thread's value for each of its cells."""
        each = self.width // self.array.storage.grain
        return values.repeat(each) if each > 1 else values

    def cell_offsets(self) -> Value:
        return (self.offsets[:, None] + np.arange(0, self.width, self.array.storage.grain)).ravel()

    def race(self, at: int, other: str, hint: str, verb: str = "") -> Fault:
        """The fault of a race on `cells[at]`. `other` tells of the access that it races with."""
        action = f"{verb or VERBS[self.kind]} {self.array.element(self.cell_offsets()[at])}"
        return Fault("race", f"{action}{other}.", self.per_cell(self.threads)[at], hint)

    def check_bounds(self) -> None:
        array, offsets, width, verb = self.array, self.offsets, self.width, VERBS[self.kind]
        size = array.storage.size
        if offsets.max() > size - width or (bits := np.bitwise_or.reduce(offsets)) < 0:
            at = int(((offsets < 0) | (offsets > size - width)).argmax())
            index = (offsets[at] if offsets[at] < 0 else max(offsets[at], size)) // array.itemsize
            hint = ""
            if not size and array.space == "shared":
                hint = "An extern __shared__ array gets its size, in bytes, from shared_mem."
            elif abs(index - 2**32) < 2**24:
                hint = "An unsigned index has gone below zero and wrapped. threadIdx is unsigned."
            has = f"{size // array.itemsize} element{'' if size == array.itemsize else 's'}"
            message = f"{verb} {array.name}[{index}], but {array.name} has {has}."
            raise Fault("out_of_bounds", message, self.threads[at], hint)
        if bits % width:
            at = int((offsets % width > 0).argmax())
            message = f"{verb} {width} bytes at {array.element(offsets[at])}, a misaligned address."
            hint = f"An access of {width} bytes must start at a multiple of {width} bytes."
            raise Fault("out_of_bounds", message, self.threads[at], hint)

    def check_const(self) -> None:
        array = self.array
        if not array.const or self.kind in LOADS:
            return
        if array.space == "global":  # nothing watches it for races
            raise unsupported(f"a write to the const array {array.name}")
        what = "__constant__" if array.space == "constant" else "const"
        action = f"{VERBS[self.kind]} {array.element(self.offsets[0])}"
        message = f"{action}, but a kernel can only read {what} memory."
        hint = "For a variable that kernels write, use __device__."
        raise Fault("read_only", message, self.threads[0], hint)


def past_bound(array: Array | None, offset: int, given: list[int], bounds: tuple[int, ...]) -> str:
    """Describe an element that has a subscript past the end of its axis."""
    if array is None or array.shape[-len(bounds) :] != bounds:
        inside = f" inside {array.name}" if array else ""
        return f"element {_brackets(given)} of an array {_brackets(bounds)}{inside}"
    # The leading subscripts may have been folded into the address.
    skipped = sum(index * math.prod(bounds[axis + 1 :]) for axis, index in enumerate(given))
    start = array.element(offset - skipped * array.itemsize).rsplit("[", len(bounds))[0]
    return f"{start}{_brackets(given)}, but it is declared {array.name}{_brackets(array.shape)}"


def _brackets(numbers: Iterable[int]) -> str:
    return "".join(f"[{number}]" for number in numbers)

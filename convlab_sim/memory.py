"""Loads and stores, each checked for bounds, alignment, initialisation and races."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from convlab_sim import races
from convlab_sim.access import VERBS, Access, past_bound
from convlab_sim.arrays import GAP, Array, Storage, number_of, offset_of
from convlab_sim.clocks import Clocks
from convlab_sim.errors import Fault, SourceLine
from convlab_sim.ir import OFFSET_BITS, Type, Value
from convlab_sim.threads import WARP, Batch, Mask
from convlab_sim.trace import TracedArray
from convlab_sim.uninitialized import BadReads, Uninitialized, unwrap_bytes, wrap_bytes

MEMORY_STEPS, LOCAL_STEPS = 150, 15  # towards the step limit, where an addition costs 1
NEVER_WRITTEN = {
    "shared": "Shared memory starts with no value. Does every element get stored, even at the "
    "edges and by threads that return early, with a __syncthreads() before it is read?",
    "local": "A variable starts with no value, not with zero.",
}


class Memory:
    """The memory that one batch sees. A pointer's upper bits are an index into `arrays`."""

    def __init__(self, arrays: list[Array | None], batch: Batch, clocks: Clocks | None) -> None:
        self.arrays, self.batch = arrays, batch
        self.traced: dict[Array, TracedArray] = {}
        self.clocks: Any = clocks  # if the kernel has named barriers or Hopper's units
        self.syncs_warps = False  # whether a warp's lanes have barriers of their own
        self.locals: dict[object, Value] = {}
        self.line: SourceLine | None = None  # of the running instruction
        self.reads = BadReads()
        self.tensor_multiplications = 0
        self.steps = 0  # what the accesses have cost
        shared = {a.start: n for n, a in enumerate(arrays) if a and a.space == "shared"} or {0: 0}
        self.shared_starts, self.shared_numbers = np.array(sorted(shared.items())).T
        self.starts = np.array([array.start if array else 0 for array in arrays])

    @property
    def line_number(self) -> int:
        return self.line.number if self.line else 0

    def record(self, access: Access) -> None:
        """Count an access. timing/meter.py has its own of this and of the next three."""
        if traced := self.traced.get(access.array):
            traced.count(access, self.batch)

    def record_product(self, unit: str, M: int, N: int, K: int, mask: Mask) -> None:
        """Count a product of each warp, by "mma", "wgmma" or "wgmma from registers"."""
        self.tensor_multiplications += M * N * K * len(mask.threads) // WARP

    def record_wait(self, unit: str, groups: int) -> None:
        """Count a wait for all but `groups` of "cp.async" or "wgmma", or for `groups` of "TMA"."""

    def record_tma(self, barrier: int | None, thread: int, pointers: Value, width: int) -> None:
        """Count a TMA copy of `width` bytes at each global pointer. A load has a barrier."""

    def shared_address(self, pointer: Value) -> Value:
        """Return the 32-bit address of a place in shared memory."""
        number = number_of(pointer)
        return pointer - (number << OFFSET_BITS) + self.starts.take(number, mode="clip")

    def shared_pointer(self, address: Value) -> Value:
        """The inverse of shared_address. An address in a gap belongs to the nearer array."""
        nearest = np.searchsorted(self.shared_starts[1:] - GAP // 2, address, "right")
        return address - self.shared_starts[nearest] + (self.shared_numbers[nearest] << OFFSET_BITS)

    def allocate(self, key: object, name: str, type: Type) -> Value:
        """Return the address of a local variable, which is made on the first call with its key."""
        if key not in self.locals:
            storage = Storage(type.size, type.align, self.batch.size)
            self.locals[key] = np.int64(len(self.arrays) << OFFSET_BITS)
            self.arrays.append(Array(name, "local", *type.shape_and_itemsize(), storage))
        return self.locals[key]

    def array_at(self, address: Value) -> Array | None:
        number = number_of(int(address))
        return self.arrays[number] if 0 <= number < len(self.arrays) else None

    def require_space(
        self, space: str, pointer: Value, mask: Mask, action: str, align: int = 1
    ) -> None:
        if array := self.array_at(mask.gather(pointer)[0]):
            if array.space != space:
                message = f"{action} {array.name}, which is not in {space} memory."
                raise Fault("out_of_bounds", message, mask.threads[0])
            array.require_aligned(align, action, mask.threads[0])

    def load(self, pointer: Value, type: Type, mask: Mask, kind: str = "load") -> Value:
        if type.dtype is None:
            return tuple(self.load(pointer + at, part, mask) for at, part in type.parts())
        if (local := self._local(pointer, type.size)) and local[0].grain == type.size:
            storage, cell = local[0], local[1] // type.size
            if mask.gather(storage.written[cell]).all():
                return mask.register(mask.gather(storage.data[cell].view(type.dtype)).copy())
        return mask.from_bytes(self.read(pointer, type.size, mask, kind), type.dtype)

    def store(self, pointer: Value, type: Type, value: Value, mask: Mask) -> None:
        if type.dtype is None:
            for (at, part), field in zip(type.parts(), value, strict=True):
                self.store(pointer + at, part, field, mask)
            return
        local = None if isinstance(value, Uninitialized) else self._local(pointer, type.size)
        if local and local[0].grain == type.size:
            storage, cell = local[0], local[1] // type.size
            np.copyto(storage.data[cell].view(value.dtype), value, where=mask.flags)
            storage.written[cell] |= mask.flags
        else:
            self.write(pointer, mask.to_bytes(value), mask)

    def copy(self, to: Value, source: Value, width: int, mask: Mask) -> None:
        """Copy bytes. Between local variables, a field with no value yet simply stays so."""
        ends = [end for at in (to, source) if (end := self._local(at, width)) and not end[0].tables]
        if len(ends) < 2:
            self.write(to, self.read(source, width, mask), mask)
            return
        (new, _), (old, _) = ends
        grain = math.gcd(new.grain, old.grain, width)
        new.split_cells(grain)
        old.split_cells(grain)
        here, there = (slice(at // grain, (at + width) // grain) for _, at in ends)
        np.copyto(new.data[here], old.data[there], where=mask.flags)
        np.copyto(new.written[here], old.written[there], where=mask.flags)

    def _local(self, pointer: Value, width: int) -> tuple[Storage, int] | None:
        """Return a local's storage and offset if all threads point to one place: the fast path."""
        array = None if pointer.ndim else self.array_at(pointer)
        if array and array.space == "local":
            offset = offset_of(pointer)
            if offset % width == 0 and 0 <= offset <= array.storage.size - width:
                self.steps += LOCAL_STEPS
                return array.storage, offset
        return None

    def read(self, pointer: Value, width: int, mask: Mask, kind: str = "load") -> Value:
        """Read each thread's bytes, as an array of (threads in the mask, width)."""
        data: Value = np.empty((len(mask.threads), width), np.uint8)
        for access in self.touch(kind, pointer, width, mask):
            part = access.data[access.cells].view(np.uint8)
            if (origins := self.find_uninitialized(access)) is not None:
                part = wrap_bytes(part, origins.repeat(access.data.itemsize))
                data = data.astype(np.int64)
            data[access.among] = part.reshape(-1, width)
        return data

    def write(self, pointer: Value, data: Value, mask: Mask) -> list[Access]:
        origins = None if data.dtype == np.uint8 else data >> 8
        if origins is not None and (array := self.array_at(mask.gather(pointer)[0])):
            changes = np.diff(origins > 0).any(axis=0)  # between sound and uninitialized bytes
            array.storage.split_cells(math.gcd(*np.flatnonzero(changes) + 1))
        accesses = []
        for access in self.touch("store", pointer, data.shape[1], mask):
            storage, cells = access.array.storage, access.cells
            access.data[cells] = unwrap_bytes(data[access.among]).ravel().view(access.data.dtype)
            if origins is not None and storage.written is None:
                self.reads.check(
                    origins[access.among], f"a store to {access.array.name}", self.line
                )
            elif origins is not None:
                marks = origins[access.among].reshape(-1, storage.grain).max(axis=1)
                storage.table("origin")[cells] = marks
                storage.written.reshape(-1)[cells] = marks == 0
            elif storage.written is not None:
                storage.written.reshape(-1)[cells] = True
            accesses.append(access)
        return accesses

    def finish_copies(self, pointer: Value, width: int, mask: Mask) -> None:
        """End the asynchronous copies that these threads have waited for."""
        for access in self.accesses("wait", pointer, width, mask):
            access.find_cells(self.batch)
            self._check_races(access)

    def find_uninitialized(self, access: Access) -> Value:
        """Return the origin of each cell that was read, or None if all are sound."""
        array, storage, verb = access.array, access.array.storage, VERBS[access.kind]
        if storage.written is None or (sound := storage.written.reshape(-1)[access.cells]).all():
            return None

        def explain(offset: int, thread: int) -> tuple[str, str]:
            advice, others = NEVER_WRITTEN[array.space], storage.written[offset // storage.grain]
            if array.space == "local" and array.shape and self.batch.clock > 1 and others.any():
                advice = (
                    f"Each thread has its own {array.name}, and another thread wrote that element "
                    f"of its own. To give the block one {array.name}, declare it __shared__."
                )
            return f"{verb} {array.element(offset)}, which nothing has written.", advice

        places = access.cell_offsets(), access.per_cell(access.threads)
        origins = self.reads.origins((array, verb), self.line, explain, *places)
        if (earlier := storage.tables.get(("origin",))) is not None:
            origins = np.where(earlier[access.cells], earlier[access.cells], origins)
        return np.where(sound, 0, origins)

    def touch(self, kind: str, pointer: Value, width: int, mask: Mask) -> Iterator[Access]:
        """Check and count an instruction's accesses. The caller moves the bytes."""
        self.steps += MEMORY_STEPS
        for access in self.accesses(kind, pointer, width, mask):
            self.check(access)
            self.record(access)
            yield access

    def accesses(self, kind: str, pointer: Value, width: int, mask: Mask) -> Iterator[Access]:
        """Sort an instruction's threads by the array that they point into."""
        addresses = mask.gather(pointer)
        parts: list[Any] = [slice(None)] if len(addresses) else []
        if parts and number_of(int(addresses.min())) != number_of(int(addresses.max())):
            numbers = number_of(addresses)
            parts = [numbers == number for number in np.unique(numbers)]
        for among in parts:
            threads, chosen = mask.threads[among], addresses[among]
            if (array := self.array_at(chosen[0])) is None:
                what = "a pointer to no array" if number_of(int(chosen[0])) else "a null pointer"
                raise Fault("out_of_bounds", f"{VERBS[kind]} through {what}.", threads[0])
            offsets = chosen - (chosen[0] - offset_of(chosen[0]))
            stamps = None if mask.stamps is None else mask.stamps[among]
            yield Access(kind, array, threads, offsets, width, self.line_number, among, stamps)

    def check(self, access: Access) -> None:
        """Check an access, and find its cells."""
        access.check_bounds()
        access.check_const()
        access.find_cells(self.batch)
        if access.array.storage.can_race:
            if access.array.space == "global":
                self.steps += 2 * MEMORY_STEPS
            elif access.stamps is None:
                self.steps += MEMORY_STEPS
            self._check_races(access)

    def _check_races(self, access: Access) -> None:
        clocks = self.clocks if access.array.space == "shared" else None
        races.check_in_flight(access, self.batch)
        if access.stamps is None or not clocks:
            races.check_threads(access, self.batch, self.syncs_warps)
        if clocks:
            clocks.check(access)

    def check_subscripts(
        self, kind: str, pointer: Value, subscripts: list[tuple[Value, int]], mask: Mask
    ) -> None:
        """Check each index against its own axis: tile[0][17] is wrong in a 16 x 16 tile."""
        for index, bound in subscripts:
            outside = (index < 0) | (index >= bound)
            if bound and (mask.gather(outside).any() if outside.ndim else outside):
                at = int(mask.gather(outside).argmax())
                address = mask.gather(pointer)[at]
                given = [mask.gather(each)[at] for each, _ in subscripts]
                bounds = tuple(size for _, size in subscripts)
                message = past_bound(self.array_at(address), offset_of(address), given, bounds)
                raise Fault("out_of_bounds", f"{VERBS[kind]} {message}.", mask.threads[at])

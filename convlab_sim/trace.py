"""What a simulated launch did to memory."""

import math
from collections import Counter
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from convlab_sim.access import LOADS, Access
from convlab_sim.arrays import Array
from convlab_sim.ir import Value
from convlab_sim.threads import WARP, Batch, Dim3
from convlab_sim.traffic import request_counts

ACCESSES = ("load", "store", "atomic")
COLUMNS = ("loads", "stores", "requests", "sectors", "bank_conflicts")
KEPT_THREADS = 4096  # each lane's address is kept for the threads before this one,
KEPT_INSTRUCTIONS = 2048  # and for an array's first so many loads and stores


@dataclass
class TracedArray:
    """One array of a launch, and its counts."""

    space: str  # "global", "shared" or "constant"
    shape: tuple[int, ...]
    itemsize: int

    def __post_init__(self) -> None:
        self.reads, self.writes = np.zeros(self.shape, np.int64), np.zeros(self.shape, np.int64)
        self.writer = np.zeros(self.shape, np.int32)  # the last one's number + 1
        self.totals: Counter[tuple[int, str, str]] = Counter()  # by line, access and count
        self.kept: list[tuple[int, str, int, Value, Value]] = []  # with width, slots and offsets

    def count(self, access: Access, batch: Batch) -> None:
        threads, offsets, width, counts = access.threads, access.offsets, access.width, {}
        kind = "load" if access.kind in LOADS else access.kind
        elements, each = offsets // self.itemsize, max(1, width // self.itemsize)
        if each > 1:
            elements = (elements[:, None] + np.arange(each)).ravel()
        if kind != "store":
            np.add.at(self.reads.reshape(-1), elements, 1)
            counts["loads"] = len(elements)
        if kind != "load":
            np.add.at(self.writes.reshape(-1), elements, 1)
            counts["stores"] = len(elements)
            numbers = batch.blocks[batch.block_of[threads]] * batch.block_threads
            self.writer.reshape(-1)[elements] = (numbers + batch.rank[threads]).repeat(each) + 1
        if access.kind == "copy":
            counts["copies"] = len(elements)

        if access.stamps is None or self.space != "shared":  # where TMA and wgmma make no requests
            counts |= request_counts(self.space, threads, offsets, width)
            if batch.copying and (self.space, kind) == ("shared", "load"):
                copying = batch.mask_of(batch.copying).teams(batch.slots)
                counts["loads_during_copies"] = each * int(copying[batch.block_of[threads]].sum())
            if batch.start < KEPT_THREADS and len(self.kept) < KEPT_INSTRUCTIONS:
                end = np.searchsorted(threads, KEPT_THREADS - batch.start)
                slots = (threads[:end] + batch.start).astype(np.int16)
                self.kept.append((access.line, kind, width, slots, offsets[:end].astype(np.int32)))
        for what, count in counts.items():
            self.totals[access.line, kind, what] += count


@dataclass(frozen=True)
class Request:
    """One load, store or atomic of one warp."""

    line: int
    access: str
    elements: tuple[int | None, ...]  # each lane's first flat index; None for an idle lane
    offsets: tuple[int | None, ...]  # the same places, in bytes
    width: int  # the bytes that each lane moves
    sectors: int = 0
    bank_conflicts: int = 0


class Trace:
    """The counts of one launch. Print it for a table.

    Each count takes an array's name in the source. With none, it sums over global memory, or for
    bank conflicts over shared memory. `line` and `access` narrow it.
    """

    def __init__(self, name: str, grid: Dim3, block: Dim3) -> None:
        self.name, self.grid, self.block = name, grid, block
        self.arrays: dict[str, TracedArray] = {}
        self.output, self.tensor_multiplications = "", 0
        warps = math.ceil(math.prod(block) / WARP)
        self.kept_warps = min(math.prod(grid), KEPT_THREADS // WARP // warps), warps

    def add(self, array: Array, shape: tuple[int, ...]) -> TracedArray:
        """Start to count an array's accesses."""
        name = array.name
        while name in self.arrays:  # two functions may each have a __shared__ tile
            name += "'"
        return self.arrays.setdefault(name, TracedArray(array.space, shape, array.itemsize))

    def loads(self, array: str | None = None, *, line: int | None = None) -> int:
        """Elements read, over all threads. A float4 from an array of floats is four."""
        return self._total("loads", array, line, None)

    def stores(self, array: str | None = None, *, line: int | None = None) -> int:
        """Elements written, over all threads."""
        return self._total("stores", array, line, None)

    def copies(self, array: str | None = None, *, line: int | None = None) -> int:
        """Those of the elements read that asynchronous copies read."""
        return self._total("copies", array, line, None)

    def loads_during_copies(self, array: str | None = None, *, line: int | None = None) -> int:
        """Elements of shared memory read while the block had an asynchronous copy in flight."""
        return self._total("loads_during_copies", array, line, None)

    def requests(
        self, array: str | None = None, *, line: int | None = None, access: str | None = None
    ) -> int:
        """How often a warp ran a load or a store, with any of its lanes."""
        return self._total("requests", array, line, access)

    def sectors(
        self, array: str | None = None, *, line: int | None = None, access: str | None = None
    ) -> int:
        """The 32-byte sectors of global memory that each request touched, summed."""
        return self._total("sectors", array, line, access)

    def bank_conflicts(
        self, array: str | None = None, *, line: int | None = None, access: str | None = None
    ) -> int:
        """The extra passes that requests to shared memory needed. A 32-way conflict is 31."""
        return self._total("bank_conflicts", array, line, access)

    def lines(self, array: str) -> list[int]:
        """The source lines that touched an array."""
        return sorted({line for line, _, _ in self._traced(array).totals})

    def read_counts(self, array: str) -> NDArray[np.int64]:
        """How often each element was read, in the array's shape. Shared memory sums its blocks."""
        return self._traced(array).reads.copy()

    def write_counts(self, array: str) -> NDArray[np.int64]:
        return self._traced(array).writes.copy()

    def writers(self, array: str) -> NDArray[np.int32]:
        """Who last wrote each element: block number * threads in a block + thread number, or -1."""
        return self._traced(array).writer - 1

    def never_written(self, array: str) -> list[tuple[int, ...]]:
        """The index of each element that no thread wrote."""
        return list(map(tuple, np.argwhere(self._traced(array).writes == 0).tolist()))

    def warp_requests(self, array: str, block: int = 0, warp: int = 0) -> list[Request]:
        """One warp's requests to an array, in order. Blocks are numbered with x fastest."""
        traced, (blocks, warps) = self._traced(array), self.kept_warps
        if block not in range(blocks) or warp not in range(warps):
            raise IndexError(
                f"The trace has the lanes of blocks 0 to {blocks - 1}, each with warps 0 to "
                f"{warps - 1}, not of block {block}, warp {warp}."
            )
        start, requests = (block * warps + warp) * WARP, []
        for line, access, width, slots, all_offsets in traced.kept:
            low, high = np.searchsorted(slots, [start, start + WARP])
            if low == high:
                continue
            lanes, offsets = slots[low:high] - np.int64(start), all_offsets[low:high]
            by_lane = dict(zip(lanes.tolist(), offsets.tolist(), strict=True))
            places = tuple(map(by_lane.get, range(WARP)))
            elements = tuple(at and at // traced.itemsize for at in places)
            counts = request_counts(traced.space, lanes, offsets, width)
            del counts["requests"]
            requests.append(Request(line, access, elements, places, width, **counts))
        return requests

    def __repr__(self) -> str:
        rows = [["array", "memory", "line", *(column.replace("_", " ") for column in COLUMNS)]]
        notes = []
        for name, traced in self.arrays.items():
            applies = {
                "sectors": traced.space == "global",
                "bank_conflicts": traced.space == "shared",
            }
            for line in self.lines(name):
                totals = {what: f"{self._total(what, name, line, None):,}" for what in COLUMNS}
                cells = [total if applies.get(what, True) else "" for what, total in totals.items()]
                rows.append([name, traced.space, str(line), *cells])
            missed = traced.writes == 0
            if traced.space == "global" and missed.any() and not missed.all():
                index = ", ".join(map(str, np.unravel_index(missed.argmax(), traced.shape)))
                share = f"{missed.sum():,} of {missed.size:,}"
                notes.append(f"{name}: {share} elements never written, first {name}[{index}]")
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        form = "  ".join(f"{{:{'<' if i < 2 else '>'}{width}}}" for i, width in enumerate(widths))
        table = [form.format(*row).rstrip() for row in rows]
        return "\n".join([f"{self.name}: grid {self.grid}, block {self.block}", *table, *notes])

    def _traced(self, array: str) -> TracedArray:
        if array not in self.arrays:
            known = ", ".join(self.arrays) or "none"
            raise KeyError(f"The kernel has no array called {array!r}. It has: {known}.")
        return self.arrays[array]

    def _total(self, what: str, array: str | None, line: int | None, access: str | None) -> int:
        if access not in (None, *ACCESSES):
            raise ValueError(f"access must be one of {ACCESSES}, not {access!r}.")
        space = "shared" if what in ("bank_conflicts", "loads_during_copies") else "global"
        chosen = [traced for traced in self.arrays.values() if traced.space == space]
        return sum(
            count
            for traced in (chosen if array is None else [self._traced(array)])
            for (at, how, kind), count in traced.totals.items()
            if kind == what and line in (None, at) and access in (None, how)
        )

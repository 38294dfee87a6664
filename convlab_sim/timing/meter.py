"""Memory that counts the work of each part of a GPU."""

from collections import defaultdict
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from convlab_sim.access import LOADS, Access
from convlab_sim.arrays import Array
from convlab_sim.clocks import Clocks
from convlab_sim.ir import Value
from convlab_sim.memory import Memory
from convlab_sim.threads import WARP, Batch, BulkMask, Mask
from convlab_sim.timing.registers import Pressure
from convlab_sim.traffic import (
    BANK_BYTES,
    PLACE_BITS,
    SECTOR_BYTES,
    distinct,
    passes,
    pieces,
    shared_passes,
)

LINE_BYTES, BURST_BYTES, VECTOR_BYTES = 128, 64, 16  # of the caches, of DRAM, of one lane's load
LINES_A_PASS = 4  # that the L1 cache looks up at once
SMALL_ARRAY = 2**16  # bytes that stay in the L1 cache from block to block
SMS = 128  # about as many as load such an array for themselves
TABLE_BITS, SCRAMBLE = 24, np.uint64(0x9E3779B97F4A7C15)  # for Fibonacci hashing


class AccessInfo(NamedTuple):
    """What the compiler knows of a load or a store."""

    line: int = 0
    align: int = 0
    fixed_strides: bool = False  # so it knows where in shared memory's 16-byte pieces that is
    summed: bool = False  # a warp adds up whole numbers for one address, and makes one atomic
    local: bool = False  # the thread's own array is in memory, and not in registers


class Meter(Memory):
    """Counts a batch's work in `work`, by source line and kind."""

    dram_only = False  # whether to keep it to the arrays' traffic

    def __init__(
        self, arrays: list[Array | None], batch: Batch, clocks: Clocks | None, registers: int
    ) -> None:
        super().__init__(arrays, batch, clocks)
        self.registers = registers
        self.work: dict[tuple[int, Any], float] = defaultdict(float)
        self.issued = np.zeros(batch.size)  # instructions, by each thread
        self.running = 0.0  # the threads in the basic block, counted in whole blocks of them
        self.spans: dict[Array, tuple[int, int]] = {}  # the lowest and highest offset touched
        self.stored = np.zeros(len(batch.blocks))  # bytes of global memory, by each block
        self.requests: dict[object, tuple[Access, AccessInfo]] = {}  # of the running basic block
        self.seen = np.zeros(2**TABLE_BITS, bool)
        self.info = AccessInfo()  # of the running instruction
        self.missed = np.zeros(len(batch.blocks), bool)  # by each block, since the latest stall
        self.stages = 1  # of a pipeline, with or without TMA
        self.mbarriers: set[int] = set()  # that TMA has signalled: one for each stage
        self.announced = 0  # TMA's stages whose waits are to count for the next copy's line
        self.unread = 0  # stages that cp.async has filled or is filling, until a read of the first

    def count(self, kind: Any, amount: float) -> None:
        self.work[self.info.line, kind] += amount

    def enter(self, costs: dict[tuple[int, str], float], pressure: Pressure, mask: Mask) -> None:
        """Count the instructions and spills of a basic block that these threads start."""
        self.flush()
        self.running = len(mask.threads) / self.batch.block_threads
        if self.dram_only or not costs:
            return
        warps = np.count_nonzero(mask.teams(WARP))
        for (line, kind), count in costs.items():
            self.work[line, kind] += count * warps
            self.work[line, "lanes"] += count * len(mask.threads)
            if kind == "barrier":
                self.work[line, "barriers in a row"] += count * self.running
        if spilled := min(pressure.spilled(self.registers), pressure.changed):
            busiest, _ = max(costs, key=costs.__getitem__)
            self.work[busiest, "local load"] += spilled * warps
            self.work[busiest, "local store"] += spilled * warps
        self.advance(sum(costs.values()), mask)

    def advance(self, instructions: float, mask: Mask) -> None:
        np.add(self.issued, instructions, out=self.issued, where=mask.flags)

    def stall(self) -> None:
        """Wait for the loads in flight, as a barrier and the end of a loop's iteration do."""
        self.flush()
        self.missed[:] = False

    def record_product(self, unit: str, M: int, N: int, K: int, mask: Mask) -> None:
        """Count multiplications. A narrow wgmma takes as long as reading its operands does."""
        warps = len(mask.threads) / WARP
        if unit == "mma":
            self.count("mma", M * N * K * warps)
        else:
            self.count("wgmma", M * 16 * (max(N, N / 2 + 32) if unit == "wgmma" else N) * warps)

    def record_wait(self, unit: str, groups: int) -> None:
        if unit == "cp.async":
            self.count("copy waits", self.running)
            self.unread = groups + 1
            self.stages = max(self.stages, self.unread)
        elif unit == "TMA":
            self.announced += groups
        elif not groups:
            self.count("product waits", self.running)

    def record_tma(self, barrier: int | None, thread: int, pointers: Value, width: int) -> None:
        kind, how = ("store", "stored") if barrier is None else ("load", "loaded")
        mask = BulkMask(np.full(len(pointers), thread))
        for access in self.accesses(kind, pointers, width, mask):
            self._count_dram(access)
            sectors = len(distinct(access.offsets // SECTOR_BYTES))
            self.count(f"sectors {how}", sectors)
            self.count(f"lines {how}", len(distinct(access.offsets // LINE_BYTES)))
            if barrier is not None:
                self.count("sectors copied", sectors)
                self.count("copy waits", self.announced)
                self.mbarriers.add(barrier)
                self.announced = 0

    def check_subscripts(self, *_: Any) -> None:
        """Check nothing, since the optimiser folds subscripts into one another."""

    def check(self, access: Access) -> None:
        super().check(access)
        if (access.array.space, access.kind) == ("global", "store"):
            np.add.at(self.stored, self.batch.block_of[access.threads], float(access.width))

    def _local(self, pointer: Value, width: int) -> Any:
        return None if self.info.local else super()._local(pointer, width)

    def record(self, access: Access) -> None:
        """Queue an access to be counted at the end of its basic block, if it makes a request."""
        info, kind, space, offsets = self.info, access.kind, access.array.space, access.offsets
        if (space != "global" and self.dram_only) or (space == "local" and not info.local):
            return
        if access.stamps is not None:
            return  # record_tma or record_product has counted it
        if space in ("constant", "literal") and not np.ptp(offsets):
            return  # an operand that comes with the instruction
        if info.summed and not np.ptp(offsets):
            firsts = np.unique(access.threads // WARP, return_index=True)[1]
            access = replace(access, threads=access.threads[firsts], offsets=offsets[firsts])
        if kind == "copy":  # into a further stage, if the one that has come is still unread
            self.stages = max(self.stages, self.unread + 1)
        elif (kind, space) == ("load", "shared"):
            self.unread = 0
        self._queue(access, info)

    def _queue(self, access: Access, info: AccessInfo) -> None:
        """Add a request, or widen a neighbour: the compiler joins those that it knows to align."""
        key: object = len(self.requests)
        offsets, width = access.offsets, access.width
        pattern = access.array, access.kind, (offsets - offsets[0]).tobytes()
        for room in (VECTOR_BYTES, 8, 4) if info.align else ():
            vector = pattern, room, offsets[0] // room
            if earlier := self.requests.get(vector):
                earlier[0].width = min(room, earlier[0].width + width)
                return
            is_known = info.align >= room or (access.array.space == "shared" and info.fixed_strides)
            if type(key) is int and room > width and is_known and not np.ptp(offsets % room):
                key = vector
        self.requests[key] = access, info

    def flush(self) -> None:
        running = self.info
        for request, info in self.requests.values():
            self.info = info
            if request.array.space == "global":
                self._count_dram(request)
            if not self.dram_only:
                self._count_request(request)
        self.requests.clear()
        self.info = running

    def close(self) -> None:
        """Count the last requests, and let go of all but the counts."""
        self.flush()
        self.stages = len(self.mbarriers) or self.stages
        self.arrays, self.seen = [], self.seen[:0].copy()

    def _count_dram(self, request: Access) -> None:
        array, offsets = request.array, request.offsets
        written = request.kind not in LOADS
        bursts = self._new(offsets // BURST_BYTES, array, 1 + written)
        self.count((array, written), BURST_BYTES * len(bursts))
        self.count("dram", len(bursts))
        if request.kind == "store":
            self.count((array, "stored"), len(offsets) * request.width)
        low, high = self.spans.get(array, (array.storage.size, 0))
        self.spans[array] = min(low, offsets.min()), max(high, offsets.max() + request.width)

    def _count_request(self, request: Access) -> None:
        space, offsets, warps = request.array.space, request.offsets, request.threads // WARP
        unit = 1 << (max(request.width, BANK_BYTES) - 1).bit_length()
        keys = np.sort(warps << PLACE_BITS | offsets)
        words = distinct(keys & -unit)
        self.count("memory", len(distinct(warps)))
        self.count("lanes", len(offsets))
        if space == "local":  # the lanes' copies of a word make up one line
            kind = "local load" if request.kind in LOADS else "local store"
            self.count(kind, len(words) * unit / BANK_BYTES)
        elif space == "shared":
            if request.kind == "atomic":  # these queue up, even for one word
                self.count("wavefronts", 2 * _widened(passes(keys, unit), unit).sum())
            elif unit == BANK_BYTES or 2 * len(words) <= len(keys):
                self.count("wavefronts", _widened(passes(words, unit), unit).sum())
            else:
                self.count("wavefronts", shared_passes(request.threads, offsets, unit).sum())
            least = -(-np.bincount(words >> PLACE_BITS) * unit // LINE_BYTES)
            self.count("ideal wavefronts", _widened(least, unit).sum())
        elif space == "global":
            self._count_caches(request, keys, _widened(passes(words, unit), unit))
        else:
            self.count("constant", len(words))

    def _count_caches(self, request: Access, keys: Value, bank_passes: Value) -> None:
        offsets, blocks = request.offsets, self.batch.block_of[request.threads]
        lines = np.bincount(distinct(keys & -LINE_BYTES) >> PLACE_BITS)
        asked = len(distinct(keys // SECTOR_BYTES))
        if request.kind != "copy":  # whose passes are those of its store to shared memory
            self.count("passes", np.maximum(bank_passes, -(-lines // LINES_A_PASS)).sum())
        self.count("requests", int(np.count_nonzero(lines)))
        self.count("sectors", asked)
        wanted = np.bincount(distinct(keys) >> PLACE_BITS) * request.width
        self.count("ideal sectors", (-(-wanted // SECTOR_BYTES)).sum())
        if request.kind not in LOADS:  # a store goes straight through to the L2 cache
            self.count("lines stored", lines.sum())
            self.count("sectors stored", asked)
            if request.kind == "atomic":
                self.count((request.array, "atomics"), len(offsets))
                self.count("atomics", len(offsets))
            return
        share = 1.0
        if request.kind == "copy" and request.width == VECTOR_BYTES:  # it passes the L1 cache by
            sectors = pieces(blocks, offsets, SECTOR_BYTES) // SECTOR_BYTES
        else:
            sectors = self._new((blocks << PLACE_BITS | offsets) // SECTOR_BYTES, request.array, 0)
            if request.array.storage.size <= SMALL_ARRAY:
                share = min(1.0, SMS / np.prod(self.batch.grid))
        self.count("sectors loaded", share * len(sectors))
        self.count("lines loaded", share * len(distinct(sectors * SECTOR_BYTES // LINE_BYTES)))
        if request.kind == "copy":
            self.count("sectors copied", share * len(sectors))
        else:
            missing = distinct(sectors * SECTOR_BYTES >> PLACE_BITS)
            self.count("misses", share * np.count_nonzero(~self.missed[missing]))
            self.missed[missing] |= share > 0.5

    def _new(self, keys: Value, array: Array, purpose: int) -> Value:
        """Return the keys that have not come before, in order. A hash table stands in for a set."""
        salt = (3 * self.arrays.index(array) + purpose) << 50
        keys = distinct(keys)
        slots = ((keys + salt).view(np.uint64) * SCRAMBLE >> 64 - TABLE_BITS).view(np.int64)
        new = ~self.seen[slots]
        self.seen[slots] = True
        return distinct(np.sort(keys[new]))


def _widened(counts: Value, unit: int) -> Value:
    """Raise each warp's passes to the fewest for its width: two for 16 bytes a lane."""
    return np.maximum(counts, (counts > 0) * unit // 8)

"""Vector clocks: find races on shared memory where warps and asynchronous units overlap.

Each agent counts its own time: a warp in barriers, an mbarrier in phases, and wgmma and TMA's
stores in committed groups. A warp knows how far each agent has come, and barriers pass that on.
An access is safe if its warp knows of the cell's last write and, to write, of its reads too.
A unit's stamps say when its accesses will have ended: time * AGENTS + agent.
"""

import numpy as np

from convlab_sim.access import LOADS, Access
from convlab_sim.errors import Fault
from convlab_sim.ir import Value
from convlab_sim.races import LINE_BITS, LINE_MASK
from convlab_sim.threads import WARP, Batch

# Where each kind of agent starts among a clock's entries. The block's warps come first. FENCED + w
# is how much of warp w's work lies before a fence.proxy.async.
FENCED, WGMMA, TMA_STORE, MBARRIER, AGENTS = 32, 64, 96, 128, 512
FENCE = (
    "TMA and wgmma see an ordinary store only after a fence.proxy.async. Put one after the "
    "stores, before the barrier."
)
RELEASE = (
    "A consumer waits for a buffer to be full, and releases it only after wgmma.wait_group. "
    "The producer waits for every release."
)


class Clocks:
    """What each warp of a batch knows."""

    def __init__(self, batch: Batch) -> None:
        self.batch, self.warps = batch, batch.slots // WARP
        self.vectors = np.zeros((batch.size // WARP, AGENTS), np.int64)
        self.mbarriers: dict[object, tuple[int, str]] = {}  # by place: its number and name

    def release(self, warp: int) -> Value:
        """Return the warp's clock, for a barrier to pass on."""
        self.batch.clock += 1
        self.vectors[warp, warp % self.warps] = self.batch.clock
        return self.vectors[warp].copy()

    def acquire(self, warp: int, clock: Value) -> None:
        np.maximum(self.vectors[warp], clock, out=self.vectors[warp])

    def check(self, access: Access) -> None:
        """Raise the first race that an access makes, or record it: its stamp | its line."""
        storage, cells = access.array.storage, access.cells
        warps = access.per_cell(access.threads) // WARP
        is_read, own = access.kind in (*LOADS, "atomic"), warps % self.warps
        earlier = ["writes"] if is_read else ["writes", "reads"]
        for key in [key for verb in earlier for key in storage.tables if key[0] == verb]:
            if not (found := storage.tables[key][cells]).any():
                continue
            times, agents = np.divmod(found >> LINE_BITS, AGENTS)
            if is_read and access.stamps is not None:
                agents = np.where(agents < FENCED, agents + FENCED, agents)
            if (racing := (self.vectors[warps, agents] < times) & (agents != own)).any():
                at = int(racing.argmax())
                raise self._explain(access, at, warps[at], int(found[at]), key[0])

        now = (self.batch.clock + 1) * AGENTS + own
        stamps = now if access.stamps is None else access.per_cell(access.stamps)
        new, agents = stamps << LINE_BITS | min(access.line, LINE_MASK), stamps % AGENTS
        if is_read:
            for agent in np.flatnonzero(np.bincount(agents)).tolist():
                storage.table("reads", agent)[cells[agents == agent]] = new[agents == agent]
        else:
            storage.table("writes")[cells] = new

    def _explain(self, access: Access, at: int, warp: int, record: int, verb: str) -> Fault:
        """Explain a race on `cells[at]` with the earlier access that has this record and verb."""
        stamp, line = divmod(record, 2**LINE_BITS)
        time, agent = divmod(stamp, AGENTS)
        if agent >= MBARRIER:
            _, barrier = list(self.mbarriers.values())[agent - MBARRIER]
            other = f"before the wait for the TMA copy that line {line} started"
            hint = f"The copy may not have arrived. Wait for phase {time - 1} of {barrier} first."
        elif agent >= TMA_STORE:
            other = f"which the TMA store on line {line} may still be reading"
            hint = "The thread that started it must commit it and wait for its group first."
        elif agent >= WGMMA:
            other, hint = f"which the wgmma on line {line} may still be reading", RELEASE
        else:
            other = f"which warp {agent} {verb} on line {line}"
            hint = "No barrier lies between the two, so either may come first."
            if agent == warp % self.warps or self.vectors[warp, agent] >= time:
                hint = FENCE
        by_unit = "has TMA write" if access.kind == "store" else "has TMA or wgmma read"
        return access.race(at, f", {other}", hint, "" if access.stamps is None else by_unit)

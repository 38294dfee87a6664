"""Races between threads: who has touched each cell, and whether a barrier came in between.

Two accesses race if one is a write, they come from different threads, and nothing orders them.
Nothing orders two blocks; __syncthreads orders a block's warps; __syncwarp orders a warp's lanes.
So each of those scopes keeps, for each cell and kind of access, the lowest and the highest thread
that made one in the latest epoch. Someone else was there exactly if one of the two is someone else.
"""

import numpy as np

from convlab_sim.access import LOADS, VERBS, Access
from convlab_sim.errors import Fault
from convlab_sim.ir import Value
from convlab_sim.threads import WARP, Batch

# A record is one int64, epoch | thread | line, so that a maximum keeps the latest epoch.
LINE_BITS, THREAD_BITS = 20, 21
LINE_MASK, THREAD_MASK = 2**LINE_BITS - 1, 2**THREAD_BITS - 1
EPOCH_SHIFT = LINE_BITS + THREAD_BITS
REVERSED = THREAD_MASK << LINE_BITS  # flipping these bits makes the maximum keep the lowest thread

CONFLICTS = {
    "load": ("store", "atomic", "wait"),
    "copy": ("store", "atomic"),
    "peek": ("store", "wait"),
    "store": ("store", *LOADS, "atomic", "wait"),
    "atomic": ("store", "load", "copy", "wait"),
    "wait": (),
}
IN_ONE_WARP = (
    " Even a warp's lanes need not stay in step, volatile or not. Where only one warp runs, put "
    "__syncwarp() between each read and write, or use shuffles."
)


def check_threads(access: Access, batch: Batch, syncs_warps: bool) -> None:
    """Record an access, and raise the first race that it makes."""
    storage, cells, threads = access.array.storage, access.cells, access.per_cell(access.threads)
    scopes: list[tuple[Value, int]] = [(1, batch.slots)] if access.array.space == "global" else []
    if syncs_warps:
        scopes.append((batch.block_epoch[threads], WARP))
    scopes.append((batch.warp_epoch[threads], 1))
    slots = threads + batch.start
    signature = slots << LINE_BITS | min(access.line, LINE_MASK)

    for scope, (epoch, team) in enumerate(scopes):
        record = epoch << EPOCH_SHIFT | signature
        np.maximum.at(storage.table(access.kind, scope, 0), cells, record)
        np.maximum.at(storage.table(access.kind, scope, REVERSED), cells, record ^ REVERSED)
        in_parts = team == 1 and batch.together is not None
        for other in CONFLICTS[access.kind]:
            for flip in (0, REVERSED) if (other, scope, 0) in storage.tables else ():
                found = storage.table(other, scope, flip)[cells]
                recent = found >> EPOCH_SHIFT == epoch
                if not (in_parts or recent.any()):
                    break
                who = (found ^ flip) >> LINE_BITS & THREAD_MASK
                if in_parts:
                    recent = found >> EPOCH_SHIFT >= batch.together[threads, who % WARP]
                    recent &= who // WARP == slots // WARP
                if (racing := recent & (who // team != slots // team)).any():
                    at = int(racing.argmax())
                    line = found[at] & LINE_MASK
                    raise _explain(access, at, batch, who[at] - batch.start, other, line)


def _explain(access: Access, at: int, batch: Batch, rival: int, kind: str, line: int) -> Fault:
    """Explain a race on `cells[at]` with thread `rival`'s access of this kind, on this line."""
    thread, hints = access.per_cell(access.threads)[at], []
    is_same = (access.kind, access.line) == (kind, line)
    if rival // batch.slots != thread // batch.slots:
        hints.append("Blocks run in any order, and no barrier joins them.")
    elif not is_same:
        hints.append("No __syncthreads() lies between the two, so either may come first.")
        running = np.sum(batch.block_of[access.threads] == batch.block_of[thread])
        if rival // WARP == thread // WARP and running <= WARP < batch.slots:
            hints[-1] += IN_ONE_WARP
    if is_same:
        hints.append("Give each element to one thread or, to add to it, use atomicAdd.")
    other = f", which {batch.describe(rival)} {VERBS[kind]} on line {line}"
    return access.race(at, other, " ".join(hints))


def start_copy(access: Access) -> None:
    """Mark the cells that a cp.async is on its way to, with its thread and its line."""
    marks = access.per_cell(access.threads) << LINE_BITS | min(access.line, LINE_MASK)
    access.array.storage.table("in flight")[access.cells] = ~marks


def check_in_flight(access: Access, batch: Batch) -> None:
    """Raise a fault for any access to such a cell, but for the wait, which clears its mark."""
    marks = access.array.storage.tables.get(("in flight",))
    if marks is not None and access.kind == "wait":
        marks[access.cells] = 0
    elif marks is not None and (found := marks[access.cells]).any():
        at = np.flatnonzero(found)[0]
        copier, line = divmod(~int(found[at]), 2**LINE_BITS)
        raise access.race(
            at,
            f" before the wait for the asynchronous copy that {batch.describe(copier)} started on "
            f"line {line}",
            "The copy may not have arrived. Commit it, wait for its group, then __syncthreads().",
        )

"""Where threads meet: barriers, shuffles and votes."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from convlab_sim.errors import Fault, unsupported
from convlab_sim.hopper import barriers
from convlab_sim.ir import Value
from convlab_sim.machine import Machine, Result, Waiting
from convlab_sim.memory import MEMORY_STEPS
from convlab_sim.threads import WARP, Mask, first, to_bits
from convlab_sim.uninitialized import origins_of, unwrap, wrap

LANES = np.arange(WARP)
MOVE_IT = "Move it out of any if or loop that only some of the threads enter."
WHOLE_WARPS = (
    "All 32 lanes work on one tile together. Guard by warp, not by thread, and give the block a "
    "multiple of 32 threads."
)


@dataclass(eq=False)
class Arrival:
    """Threads at a warp function. The lanes that they name may come from another branch."""

    what: str
    mask: Mask
    lanes: Value
    value: Value
    fault: Fault | None = None  # why they still wait


def sync_threads(machine: Machine, *_: Value) -> Iterator[Fault] | None:
    """Run __syncthreads(). With clocks, the warps may come one by one, and have to wait."""
    batch, mask = machine.batch, machine.mask
    machine.steps += MEMORY_STEPS // 2
    team = WARP if machine.clocks else batch.slots
    expected = mask.teams(team).repeat(team)
    if missing := to_bits(expected) & batch.everyone & ~machine.returned & ~mask.bits:
        message = "does not reach __syncthreads() with the others of its block."
        stuck = (arrival.fault for arrival in machine.arrivals)
        raise next(stuck, None) or Fault("barrier", message, first(missing), MOVE_IT)
    if machine.clocks:
        return barriers.named(machine, 0, waits=True)
    batch.pass_barrier(mask, whole_block=True)
    return None


def count(machine: Machine, vote: Value) -> Value:
    if sync_threads(machine):
        raise unsupported("a vote of the whole block beside named barriers or Hopper's units")
    votes = (vote & machine.mask.flags).reshape(-1, machine.batch.slots)
    return votes.sum(axis=1, dtype=np.int32).repeat(machine.batch.slots)


def sync_warp(machine: Machine, lanes: Value) -> Waiting:
    yield from _wait_for_lanes(machine, "__syncwarp()", lanes, lanes)


def ballot(machine: Machine, lanes: Value, vote: Value) -> Waiting:
    met = yield from _wait_for_lanes(machine, "a warp vote", lanes, vote)
    return _as_bits(met.value & met.mask.flags) & lanes


def active_mask(machine: Machine) -> Value:
    return _as_bits(machine.mask.flags)


def elect(machine: Machine, to: Result, lanes: Value) -> list[Value]:
    """Return the first of these lanes, and for each thread whether it is that one."""
    lane = np.bitwise_count((lanes & -lanes) - 1).astype(np.int32)
    return [lane, np.arange(machine.mask.size) % WARP == lane]


def shuffle(
    mode: str, machine: Machine, lanes: Value, value: Value, step: Value, width: Value
) -> Waiting:
    mask = machine.mask
    lanes, step, width = (machine.initialized(each, "a shuffle") for each in (lanes, step, width))
    if not np.isin(mask.gather(width), (1, 2, 4, 8, 16, 32)).all():
        raise Fault("unsupported", "A shuffle's width must be a power of two, up to 32.")
    met = yield from _wait_for_lanes(machine, f"a shuffle ({mode})", lanes, value)
    threads = np.arange(mask.size)
    lane, step = threads % WARP, step % WARP
    start = lane & -width
    source = {
        "index": start + (step & width - 1),
        "up": lane - step,
        "down": lane + step,
        "xor": lane ^ step,
    }[mode]
    inside = (source < start + width) & ((source >= start) | (mode == "xor"))
    source = np.where(inside & mask.flags, source, lane)
    givers = threads - lane + source
    result, origins = (
        np.broadcast_to(each, mask.size)[givers]
        for each in (unwrap(met.value), origins_of(met.value))
    )
    if (absent := mask.flags & ~(met.mask.flags[givers] & (lanes >> source & 1 == 1))).any():
        new = machine.memory.reads.origins(shuffle, machine.memory.line, _no_part, source, threads)
        origins = np.where(absent, new, origins)
    return wrap(result, origins)


def _no_part(lane: int, thread: int) -> tuple[str, str]:
    return f"shuffles a value from lane {lane}, which takes no part.", ""


def require_whole_warps(machine: Machine, what: str) -> None:
    """Raise a fault unless all 32 lanes of each warp are here, as tensor cores need."""
    here = machine.mask.flags.reshape(-1, WARP).sum(axis=1).repeat(WARP)
    if short := to_bits(here < WARP) & machine.mask.bits:
        message = f"reaches {what} with only {here[first(short)]} of its warp's 32 lanes."
        raise Fault("barrier", message, first(short), WHOLE_WARPS)


def _wait_for_lanes(machine: Machine, what: str, lanes: Value, value: Value) -> Waiting:
    """Wait for every lane that is named and has not left. Gives all who came, with their values."""
    own = Arrival(what, machine.mask, lanes, value)
    machine.steps += MEMORY_STEPS // 2
    threads = own.mask.threads
    if not (named := own.mask.gather(lanes) >> threads % WARP & 1).all():
        message = f"reaches {what} with a mask that leaves out its own lane."
        raise Fault("barrier", message, threads[named.argmin()])
    line = machine.memory.line
    machine.arrivals.append(own)
    while own in machine.arrivals:
        party = [each for each in machine.arrivals if each.what == what]
        mask, lanes, value = party[0].mask, party[0].lanes, party[0].value
        for each in party[1:]:
            mask = machine.mask_of(mask.bits | each.mask.bits)
            lanes, value = each.mask.merge(each.lanes, lanes), each.mask.merge(each.value, value)
        if missing := _missing(machine, mask, lanes):
            how = "with the same mask as" if missing & mask.bits else "with"
            message = f"does not reach {what} {how} the others of its warp."
            own.fault = Fault("barrier", message, first(missing), MOVE_IT, line)
            yield own.fault
            continue
        machine.arrivals = [each for each in machine.arrivals if each.what != what]
        machine.steps += 1
        for each in party:
            each.mask, each.value = mask, value
        if what == "__syncwarp()":
            machine.batch.pass_barrier(mask, lanes)
    return own


def _missing(machine: Machine, mask: Mask, lanes: Value) -> int:
    """The threads that someone names, and that are not here with the same mask."""
    missing = 0
    for named in np.unique(mask.gather(lanes)) if lanes.ndim else [lanes]:
        here = mask.flags & (lanes == named)
        expected = here.reshape(-1, WARP).any(axis=1)[:, None] & (named >> LANES & 1 == 1)
        missing |= to_bits(expected.ravel() & ~here)
    return missing & machine.batch.everyone & ~machine.returned


def _as_bits(flags: Value) -> Value:
    return np.packbits(flags, bitorder="little").view(np.int32).repeat(WARP)

"""mbarriers and named barriers, where some of a block's warps wait for others or for TMA.

With no clocks, as in an estimate, nothing waits.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import repeat

import numpy as np

from convlab_sim.arrays import offset_of
from convlab_sim.clocks import AGENTS, FENCED, MBARRIER, WGMMA
from convlab_sim.errors import Blocked, Fault, unsupported
from convlab_sim.ir import Value
from convlab_sim.machine import Address, Machine, Result, Waiting
from convlab_sim.threads import WARP

MAX_COUNT = 2**20 - 1  # arrivals or bytes in one phase
NAMED_BARRIERS = 16
FLIP = "The parity must flip each time the barrier is used again: 0, 1, 0, ..."


@dataclass
class Mbarrier:
    """One mbarrier. A phase ends when all its arrivals and bytes have come, and a thread looks.

    So a copy too many counts against the phase that it was meant for.
    """

    name: str
    agent: int
    count: int  # of arrivals in each phase
    set_up: tuple[int, int]  # by which warp of the block, and when
    phase: int = 0
    arrivals: int = 0
    expected_bytes: int = 0
    copied_bytes: int = 0
    clock: Value = field(default_factory=lambda: np.zeros(AGENTS, np.int64))  # of the arrivals
    published: Value = 0  # the clock when the last phase ended

    def settle(self) -> None:
        if self.arrivals == self.count and self.expected_bytes == self.copied_bytes:
            self.phase += 1
            self.arrivals = self.expected_bytes = self.copied_bytes = 0
            self.clock[self.agent] = self.phase
            self.published = self.clock.copy()

    def why_unfinished(self, action: str, thread: int) -> Blocked:
        where = f"{action} phase {self.phase} of {self.name}"
        if self.arrivals < self.count:
            message = f"{where}, which has had {self.arrivals} of its {self.count} arrivals."
            return Blocked("deadlock", message, thread, "No thread that could arrive can go on.")
        return Blocked(
            "byte_count",
            f"{where}, which expects {self.expected_bytes} bytes, but its copies bring "
            f"{self.copied_bytes}.",
            thread,
            "Expect the bytes of all the phase's boxes, with what lies outside the array.",
        )


@dataclass
class NamedBarrier:
    """One use of a named barrier."""

    expected: int  # threads, or 0 for all that have not left the kernel
    arrived: int = 0
    clock: Value = 0


def initialise(machine: Machine, addresses: Address, counts: Value) -> None:
    clocks, memory, mask = machine.clocks, machine.memory, machine.mask
    if not clocks:
        return
    memory.require_space("shared", addresses, mask, "makes an mbarrier of")
    for access in memory.accesses("store", addresses, 8, mask):
        access.check_bounds()
    each = zip(mask.threads, mask.gather(addresses), mask.gather(counts).tolist(), strict=True)
    for thread, address, count in each:
        array, offset, warp = memory.array_at(address), offset_of(address), thread // WARP
        assert array
        if not 1 <= count <= MAX_COUNT:
            raise Fault("arguments", f"gives an mbarrier a count of {count}.", thread)
        name = array.element(offset)
        number, _ = clocks.mbarriers.setdefault((array, offset), (len(clocks.mbarriers), name))
        agent = MBARRIER + number
        if agent == AGENTS:
            raise unsupported(f"more than {AGENTS - MBARRIER} mbarriers in a block")
        set_up = warp % clocks.warps, clocks.release(warp)[warp % clocks.warps]
        key = thread // machine.batch.slots, array.storage, offset
        old = machine.barriers.get(key)  # its phases go on counting, from an even one
        phase = old.phase + old.phase % 2 if old else 0
        machine.barriers[key] = Mbarrier(name, agent, count, set_up, phase)


def mbarrier_at(machine: Machine, thread: int, address: Value) -> Mbarrier:
    array = machine.memory.array_at(address)
    key = thread // machine.batch.slots, array and array.storage, offset_of(address)
    barrier: Mbarrier | None = machine.barriers.get(key)
    if barrier and machine.clocks.vectors[thread // WARP, barrier.set_up[0]] >= barrier.set_up[1]:
        return barrier
    name = array.element(key[2]) if array else "a null pointer"
    raise Fault(
        "race" if barrier else "uninitialized",
        f"uses {name} as an mbarrier, but mbarrier.init may not have set it up.",
        thread,
        "One thread calls mbarrier.init, and then the block needs a __syncthreads().",
    )


def _let_others_run(turns: int) -> Iterator[Fault]:
    """Give way to the other strands. A wait with no message never counts as a deadlock."""
    return repeat(Blocked("deadlock", ""), turns)


def _by_warp(machine: Machine, addresses: Value) -> Iterator[tuple[int, Value, Mbarrier]]:
    """The running threads that share a warp and an mbarrier: their warp, them, and it."""
    threads, addresses = machine.mask.threads, machine.mask.gather(addresses)
    starts = np.flatnonzero(np.diff(threads // WARP) | np.diff(addresses)) + 1
    for lanes, address in zip(np.split(threads, starts), addresses[[0, *starts]], strict=True):
        yield lanes[0] // WARP, lanes, mbarrier_at(machine, lanes[0], address)


def arrive(machine: Machine, to: Result, at: Address, n: Value = 1, *, expects: str) -> Waiting:
    """mbarrier.arrive, whose `n` counts arrivals or, with expect_tx, the bytes of one."""
    return _add(machine, at, 1, n) if expects else _add(machine, at, n, 0)


def expect(machine: Machine, addresses: Address, sizes: Value) -> Iterator[Fault]:
    yield from _add(machine, addresses, 0, sizes)


def _add(machine: Machine, addresses: Value, counts: Value, sizes: Value) -> Waiting:
    """Add each thread's arrivals and expected bytes, and return the phase that it arrives in."""
    if np.any(sizes):
        machine.memory.record_wait("TMA", len(machine.mask.leaders(machine.batch.slots)))
    if not machine.clocks:
        return np.int64(0)
    warps = set(machine.mask.leaders(WARP) // WARP)
    if not (np.any(sizes) or warps <= machine.waited):
        yield from _let_others_run(5)  # if a wait is missing, the copy then meets the early read
    machine.waited -= warps
    counts, sizes = (np.broadcast_to(each, machine.mask.size) for each in (counts, sizes))
    phases = np.zeros(machine.mask.size, np.int64)
    for warp, lanes, barrier in _by_warp(machine, addresses):
        barrier.arrivals += int(counts[lanes].sum())
        if barrier.arrivals > barrier.count:
            raise Fault(
                "phase",
                f"makes arrival {barrier.arrivals} in phase {barrier.phase} of {barrier.name}, "
                f"whose count is {barrier.count}.",
                lanes[0],
                "Some thread must wait for a phase before any arrives in the next. Is the count "
                "that of the threads that arrive, and does a wait come before each refill?",
            )
        barrier.expected_bytes += int(sizes[lanes].sum())
        np.maximum(barrier.clock, machine.clocks.release(warp), out=barrier.clock)
        phases[lanes] = barrier.phase
    return phases


def wait(machine: Machine, to: Result, at: Address, parities: Value, *_limit: Value) -> Waiting:
    """Wait until the phase of this parity has ended, however long that takes, and return true."""
    clocks, mask = machine.clocks, machine.mask
    if not clocks:
        return np.True_
    parities, waits = np.broadcast_to(parities, mask.size), []
    for warp, lanes, barrier in _by_warp(machine, at):
        ended = int(clocks.vectors[warp, barrier.agent])  # as far as the warp can know
        wanted = ended - (ended + int(parities[lanes[0]])) % 2
        waits.append((warp, lanes[0], barrier, wanted, wanted < ended))
    if any(is_past for *_, is_past in waits):
        # That is sound only if the next phase cannot end first, so let the others try. The more
        # warps wait, the longer: a producer goes before its consumers.
        yield from _let_others_run(len(waits) // len(mask.leaders(machine.batch.slots)))
    for warp, thread, barrier, wanted, _ in waits:
        barrier.settle()
        while barrier.phase <= wanted:
            yield barrier.why_unfinished("waits for", thread)
            barrier.settle()
        if barrier.phase > wanted + 1:
            raise Fault(
                "phase",
                f"waits for parity {wanted % 2} of {barrier.name}, but the phase to wait for is "
                f"{wanted + 1}. A GPU would go on too early, or wait for ever.",
                thread,
                FLIP,
            )
        clocks.acquire(warp, barrier.published)
        machine.waited.add(warp)
        machine.steps += 1
    machine.batch.pass_barrier(mask)
    return np.True_


def named(machine: Machine, numbers: Value, counts: Value = 0, *, waits: object) -> Iterator[Fault]:
    """bar.sync and bar.arrive, which count whole warps. __syncthreads() is number 0, count 0."""
    batch, clocks, mask = machine.batch, machine.clocks, machine.mask
    if not clocks:
        return
    numbers, counts = (np.broadcast_to(each, mask.size) for each in (numbers, counts))

    def missing(block: int, barrier: NamedBarrier) -> int:
        alive = machine.mask_of(batch.everyone & ~machine.returned).teams(WARP)
        everyone = WARP * alive.reshape(len(batch.blocks), -1)[block].sum()
        return int((barrier.expected or everyone) - barrier.arrived)

    joined = []
    for thread in mask.leaders(WARP):
        block, number, count = thread // batch.slots, int(numbers[thread]), int(counts[thread])
        if count % WARP or not 0 <= number < NAMED_BARRIERS:
            message = f"names barrier {number}, for {count} threads."
            raise Fault("arguments", message, thread, "They are 0 to 15, and count whole warps.")
        barrier = machine.barriers.get((block, number))
        if barrier is None or missing(block, barrier) <= 0:
            barrier = machine.barriers[block, number] = NamedBarrier(count)
        barrier.arrived += WARP
        barrier.clock = np.maximum(barrier.clock, clocks.release(thread // WARP))
        joined.append((thread, number, barrier))
    if not waits:
        return
    for thread, number, barrier in joined:
        while (short := missing(thread // batch.slots, barrier)) > 0:
            what = f"barrier {number}" if number else "__syncthreads()"
            yield Blocked("deadlock", f"waits at {what} for {short} more threads.", thread)
        clocks.acquire(thread // WARP, barrier.clock)
        machine.steps += 1
    batch.pass_barrier(mask)


def proxy_fence(machine: Machine) -> None:
    for warp in machine.mask.leaders(WARP) // WARP if machine.clocks else ():
        machine.clocks.vectors[warp, FENCED:WGMMA] = machine.clocks.release(warp)[:FENCED]

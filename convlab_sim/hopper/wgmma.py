"""wgmma: a warpgroup's product, read from shared memory while its threads run on.

    d (64 x N) = a (64 x K) * b (N x K), transposed, + d

Each warp has 16 rows of a and d. The product is worked out at once. Until its wait, stamps guard
its operands (clocks.py), and `guard_sums` its accumulators.
"""

from collections.abc import Iterator

import numpy as np

from convlab_sim.arrays import offset_of
from convlab_sim.clocks import AGENTS, WGMMA
from convlab_sim.errors import Blocked, Fault, unsupported
from convlab_sim.hopper.tensor_map import PIECE, swizzled
from convlab_sim.ir import Value
from convlab_sim.machine import Machine, Result
from convlab_sim.tensor_cores import ITEMSIZES, Fragment, product, to_lanes, to_matrices
from convlab_sim.threads import WARP, WARPGROUP, BulkMask, constant
from convlab_sim.warps import require_whole_warps

K_BYTES = 32  # of one row of a or b, whatever the type
SWIZZLES = np.array([0, 128, 64, 32])  # by a descriptor's top two bits
FOUR_WARPS = "Four warps, starting at a multiple of 128 threads, run each wgmma together."


def multiply(
    machine: Machine, old: Result, a: Value, b: Value, *flags: Value, N: str, d: str, type: str
) -> Value:
    """Return the new sums. The flags are whether to add, two signs, and what is transposed."""
    mask, n, K = machine.mask, int(N), K_BYTES // ITEMSIZES[type]
    sums, a_in_shared = Fragment("c", 16, n, K, d), not isinstance(a, list)
    count = 3 if type == "tf32" else 4 + a_in_shared
    if n % 8 or n > 256 or 4 * len(old) != sums.lane_bytes or len(flags) != count:
        raise Fault(
            "compile",
            f"This wgmma needs an n that is a multiple of 8 up to 256, {sums.lane_bytes // 4} "
            f"registers for its sums, and {count} numbers after its operands.",
        )
    a_sign, b_sign, *transposed = map(constant, flags[1:])
    *_, a_transposed, b_transposed = 0, 0, *transposed
    unit = "wgmma" if a_in_shared else "wgmma from registers"
    machine.memory.record_product(unit, 16, n, K, mask)
    if not machine.clocks:
        return old
    machine.wgmma_group = mask.merge(machine.commits["wgmma"], machine.wgmma_group)
    if a_in_shared:
        left = _from_shared(machine, a, 16, type, a_transposed, "a")
    else:
        left = to_matrices(Fragment("a", 16, n, K, type), mask.to_bytes(a))
    right = _from_shared(machine, b, n, type, b_transposed, "b").swapaxes(1, 2)
    c = to_matrices(sums, np.where(mask.gather(flags[0])[:, None], mask.to_bytes(old), 0))
    return mask.to_words(to_lanes(sums, product(left, right, c, type, d, a_sign * b_sign)))


def _from_shared(
    machine: Machine, descriptors: Value, rows: int, type: str, transposed: int, role: str
) -> Value:
    """Read each warp's operand, as bytes of shape (warps, rows, K, itemsize)."""
    mask, batch = machine.mask, machine.batch
    require_whole_warps(machine, "wgmma")
    threads = mask.leaders(WARP)
    warpgroups = threads - batch.rank[threads] % WARPGROUP
    if (short := batch.rank[warpgroups] + WARPGROUP > batch.block_threads).any():
        message = "reaches wgmma with no whole warpgroup."
        raise Fault("barrier", message, threads[short.argmax()], FOUR_WARPS)
    _, firsts, which = np.unique(warpgroups, return_index=True, return_inverse=True)
    descriptors = np.broadcast_to(descriptors, mask.size)
    differs = mask.gather(descriptors) != descriptors[threads[firsts][which]].repeat(WARP)
    if differs.any():
        message = "gives wgmma another descriptor than the rest of its warpgroup does."
        raise Fault("barrier", message, mask.threads[differs.argmax()], FOUR_WARPS)
    if role == "b":  # the four warps share it
        threads, first_row = threads[firsts], np.int64(0)
    else:
        first_row = batch.rank[threads, None, None] % WARPGROUP // WARP * rows

    addresses = _addresses(descriptors[threads, None, None], first_row, rows, transposed)
    stamps = (machine.commits["wgmma"][threads] + 1) * AGENTS + _agent(machine, threads)
    pieces = BulkMask(*(each.repeat(addresses[0].size) for each in (threads, stamps)))
    data = machine.memory.read(machine.memory.shared_pointer(addresses.ravel()), PIECE, pieces)
    matrices = data.reshape(*addresses.shape[:2], -1, ITEMSIZES[type])
    matrices = matrices.swapaxes(1, 2) if transposed else matrices
    return matrices[which] if role == "b" else matrices


def _addresses(descriptor: Value, first_row: Value, rows: int, transposed: int) -> Value:
    """Return each 16-byte piece's shared address: (warps, rows, 2), or (warps, 16, rows / 8)."""
    start, leading, stride = ((descriptor >> bit & 0x3FFF) * PIECE for bit in (0, 16, 32))
    swizzle = SWIZZLES[descriptor >> 62 & 3]
    if (descriptor >> 49 & 7).any():
        raise unsupported("a wgmma descriptor with a base offset")
    if transposed:
        line, along = np.arange(16)[:, None], 2 * first_row + np.arange(0, 2 * rows, PIECE)
        leading, stride = np.where(swizzle, leading, stride), np.where(swizzle, stride, leading)
    else:
        line, along = first_row + np.arange(rows)[:, None], np.arange(0, K_BYTES, PIECE)
    span = np.maximum(swizzle, PIECE)  # eight lines of so many bytes lie end to end
    offsets = line % 8 * span + line // 8 * stride + along % span + along // span * leading
    return swizzled(start + offsets, swizzle)


def _agent(machine: Machine, threads: Value) -> Value:
    """Return the entry of a clock that counts the groups of these threads' warpgroups."""
    return WGMMA + machine.batch.rank[threads] // WARPGROUP


def wait(machine: Machine, newest: Value) -> Iterator[Fault]:
    """Wait for all the warpgroup's committed groups but the `newest` few."""
    commits, clocks, left = machine.commits, machine.clocks, constant(newest)
    machine.memory.record_wait("wgmma", left)
    for thread in machine.mask.leaders(WARP) if clocks else ():
        done = commits["wgmma"][thread] - left
        start = thread - machine.batch.rank[thread] % WARPGROUP
        while commits["wgmma"][start : start + WARPGROUP].min() < done:
            message = "waits for a wgmma that not all of its warpgroup commits."
            yield Blocked("deadlock", message, thread, FOUR_WARPS)
        place = thread // WARP, _agent(machine, thread)
        clocks.vectors[place] = max(clocks.vectors[place], done)
        machine.steps += 1


def guard_sums(machine: Machine, pointer: Value) -> None:
    """Note that a wgmma of the running threads accumulates in this local variable."""
    if machine.clocks and not pointer.ndim:
        uses = machine.accumulators.setdefault(int(pointer), {})
        uses[machine.mask.bits] = machine.wgmma_group, machine.memory.line_number


def check_sums(machine: Machine, pointer: Value, verb: str) -> None:
    """Raise a fault if ordinary code touches an accumulator before its wait."""
    for bits, (groups, line) in machine.accumulators.get(int(pointer), {}).items():
        threads = machine.mask_of(bits & machine.mask.bits).threads
        done = machine.clocks.vectors[threads // WARP, _agent(machine, threads)]
        if (early := groups[threads] >= done).any() and (array := machine.memory.array_at(pointer)):
            element = array.element(offset_of(pointer))
            message = f"{verb} {element} before the wait for the wgmma on line {line}."
            hint = "The product may not have ended. Commit it, and wait for its group."
            raise Fault("race", message, threads[early.argmax()], hint)

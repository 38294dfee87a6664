"""cp.async: copies from global to shared memory that go on while the thread does.

A thread starts copies, commits them as a group, and later waits for its older groups. Until then
their cells are marked, and any access to one is a fault. The wait counts as the thread's write, so
other threads need a barrier after it.
"""

import math

import numpy as np

from convlab_sim import races
from convlab_sim.arithmetic import select
from convlab_sim.errors import Fault
from convlab_sim.ir import Value
from convlab_sim.machine import Address, Machine
from convlab_sim.threads import to_bits


def cp_async(
    machine: Machine, to: Address, source: Address, size: Value, wanted: Value = None, *, cache: str
) -> None:
    if size.ndim or size not in {"ca": (4, 8, 16), "cg": (16,)}[cache]:
        raise Fault("compile", "cp.async.cg copies 16 bytes, and cp.async.ca 4, 8 or 16.")
    if wanted is not None and wanted.dtype == bool:  # a flag that says to ignore the source
        wanted = select(0, size, wanted)
    start(machine, to, source, size, size if wanted is None else wanted)


def start(machine: Machine, to: Value, source: Value, size: Value, wanted: Value) -> None:
    """Copy `wanted` bytes, and fill the rest of `size` with zeros."""
    memory, mask = machine.memory, machine.mask
    width, counts = int(mask.gather(size)[0]), mask.gather(wanted)
    if width not in (4, 8, 16):
        raise Fault("arguments", f"An asynchronous copy moves 4, 8 or 16 bytes, not {width}.")
    if not 0 <= counts.min() <= counts.max() <= width:
        message = f"This copy can read 0 to {width} bytes, and fill the rest with zeros."
        raise Fault("arguments", message)
    data = np.zeros((len(counts), width), np.uint8)
    for count in map(int, np.unique(counts[counts > 0])):
        chosen, piece = counts == count, math.gcd(count, width)
        readers = machine.mask_of(to_bits(mask.scatter(chosen)))
        memory.require_space("global", source, readers, "copies asynchronously from")
        for at in range(0, count, piece):
            data[chosen, at : at + piece] = memory.read(source + at, piece, readers, "copy")
    memory.require_space("shared", to, mask, "copies asynchronously to", width)
    for access in memory.write(to, data, mask):
        races.start_copy(access)
    machine.copies.append((to, width, mask.bits, machine.commits["cp.async"]))
    machine.batch.copying |= mask.bits


def wait(machine: Machine, newest: Value) -> None:
    """Wait for all the committed groups but the `newest` few."""
    mask, due = machine.mask, machine.commits["cp.async"] - newest
    machine.memory.record_wait("cp.async", int(mask.gather(newest).min()))
    copies, machine.copies, machine.batch.copying = machine.copies, [], 0
    for to, width, threads, groups in copies:
        if landed := threads & mask.bits & to_bits(groups < due):
            machine.memory.finish_copies(to, width, machine.mask_of(landed))
        if rest := threads & ~landed:
            machine.copies.append((to, width, rest, groups))
            machine.batch.copying |= rest


def wait_all(machine: Machine) -> None:
    machine.commit(unit="cp.async")
    wait(machine, np.int32(0))

"""TMA: copies between global and shared memory that one thread starts, and no thread performs.

The bytes move at once. Their stamps (clocks.py) say which wait makes them safe to touch.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from convlab_sim.arrays import offset_of
from convlab_sim.buffers import as_bytes
from convlab_sim.clocks import AGENTS, TMA_STORE
from convlab_sim.errors import Fault
from convlab_sim.hopper import barriers
from convlab_sim.hopper.tensor_map import PIECE, TensorMap, swizzled
from convlab_sim.ir import Value
from convlab_sim.machine import Address, Machine
from convlab_sim.threads import WARP, BulkMask, constant


class Box(NamedTuple):
    """What one thread's copy moves, in pieces of `width` bytes."""

    pointers: Value  # into global memory, in the order that the pieces have in shared memory
    inside: Value  # whether each lies in the array. A load gives zeros for the others
    width: int = PIECE
    swizzle: int = 0
    align: int = PIECE  # in shared memory


def load_box(
    machine: Machine, to: Address, place: Address, barrier: Address, *rest: Value, im2col: str
) -> None:
    """Load the box at `place`, a map and coordinates. In im2col mode, `rest` has the offsets."""
    if im2col and not (rest and isinstance(rest[0], list)):
        raise Fault("compile", "A copy in im2col mode needs {offsets} after its barrier.")
    offsets = rest[0] if im2col else None
    _copy(machine, partial(_mapped_box, machine, place, offsets, False), to, barrier)


def store_box(
    machine: Machine, place: Address, source: Address, *_hint: Value, im2col: str
) -> None:
    _copy(machine, partial(_mapped_box, machine, place, [] if im2col else None, True), source)


def load_bytes(
    machine: Machine, to: Address, source: Address, size: Value, barrier: Address, *_hint: Value
) -> None:
    _copy(machine, partial(_plain_box, source, size), to, barrier)


def store_bytes(machine: Machine, to: Address, source: Address, size: Value, *_hint: Value) -> None:
    _copy(machine, partial(_plain_box, to, size), source)


def _own(thread: int, values: list[Value]) -> list[int]:
    return [int(value[thread] if value.ndim else value) for value in values]


def _plain_box(pointers: Value, sizes: Value, thread: int) -> Box:
    pointer, size = _own(thread, [pointers, sizes])
    if size <= 0 or size % PIECE:
        raise Fault("arguments", f"asks TMA for {size} bytes, not a multiple of 16.", thread)
    return Box(pointer + np.arange(0, size, PIECE), np.ones(size // PIECE, bool))


def _mapped_box(machine: Machine, place: Value, offsets: Value, stores: bool, thread: int) -> Box:
    """Work out a thread's box. Its coordinates are turned round, into NumPy's order."""
    if not isinstance(place, list):
        raise Fault("compile", "A box is named as [map, {coordinates}].")
    *start, map_pointer = _own(thread, place[::-1])
    tensor, address = _map_at(machine, thread, map_pointer)
    shape, itemsize, box = tensor.array.shape, tensor.array.itemsize, tensor.box
    if (len(shape), tensor.corners is None) != (len(start), offsets is None):
        kind = f"{len(shape)}d map in {'tiled' if tensor.corners is None else 'im2col'} mode"
        raise Fault(
            "arguments", f"gives TMA a {kind}, which does not suit the instruction.", thread
        )
    if start[-1] * itemsize % PIECE:
        message = f"starts a box at {start[-1]} along its fastest axis, a misaligned address."
        raise Fault("out_of_bounds", message, thread, "It must start at a multiple of 16 bytes.")
    width = math.gcd(PIECE, shape[-1] * itemsize)
    if stores and min(start) < 0:
        raise Fault("out_of_bounds", "starts a TMA store at a negative coordinate.", thread)
    if stores and width < PIECE and start[-1] + box[-1] > shape[-1]:
        message = f"has TMA store past the end of a row of {shape[-1] * itemsize} bytes."
        raise Fault("out_of_bounds", message, thread, "It writes whole pieces of 16 bytes.")
    if offsets is None:
        ranges = [np.arange(first, first + size) for first, size in zip(start, box, strict=True)]
        indices = list(np.ix_(*ranges[:-1], ranges[-1][:: width // itemsize]))
    else:
        shifts = _own(thread, [machine.initialized(each, "an address") for each in offsets[::-1]])
        walk = _walk(tensor, thread, start[:-1], shifts or [0] * (len(shape) - 2))
        indices = [*walk, start[-1] + np.arange(0, box[1], width // itemsize)]
    pointers, inside = address, np.True_
    for index, size, step in zip(indices, shape, tensor.strides, strict=True):
        pointers, inside = pointers + index * step, inside & (index >= 0) & (index < size)
    return Box(pointers.ravel(), inside.ravel(), width, tensor.swizzle, 128)


def _map_at(machine: Machine, thread: int, pointer: int) -> tuple[TensorMap, Value]:
    """Return the map that a pointer points to, and the address of its array."""
    array, offset = machine.memory.array_at(pointer), offset_of(pointer)
    if array and offset in array.maps:
        return array.maps[offset], as_bytes(array.storage.data)[offset:][:8].view(np.int64)[0]
    raise Fault(
        "arguments",
        "gives TMA something that is no tensor map, or a thread's own copy of one.",
        thread,
        "Pass a TensorMap for a `const __grid_constant__ CUtensorMap`. Hand it on by reference.",
    )


def _walk(tensor: TensorMap, thread: int, start: list[int], offsets: list[int]) -> list[Value]:
    """Each pixel's indices in im2col mode. An axis that runs out carries into the one before."""
    steps: Value = np.arange(tensor.box[0])[:, None]
    indices: list[Value] = []
    (lower, upper), strides = np.array(tensor.corners), np.resize(tensor.stride, len(offsets))
    for axis in reversed(range(len(offsets))):
        first, stride = start[axis + 1], int(strides[axis])
        low, high = lower[axis], tensor.array.shape[axis + 1] - 1 + upper[axis]
        if not low <= first <= high:
            message = f"starts an im2col copy at {first}, but its corners allow {low} to {high}."
            raise Fault("out_of_bounds", message, thread)
        later = steps - ((high - first) // stride + 1)  # steps after the first carry
        carries, place = np.divmod(later, (high - low) // stride + 1)
        index = np.where(later < 0, first + steps * stride, low + place * stride)
        indices.insert(0, index + offsets[axis])
        steps = np.where(later < 0, 0, carries + 1)
    return [start[0] + steps, *indices]


def _copy(
    machine: Machine, box_of: Callable[[int], Box], shared: Value, barrier: Value = None
) -> None:
    """Start each running thread's copy: a load if it names an mbarrier, and else a store."""
    memory, mask, clocks = machine.memory, machine.mask, machine.clocks
    for i, thread in enumerate(mask.threads):
        box, start = box_of(thread), int(memory.shared_address(mask.gather(shared)[i]))
        pointers, size = box.pointers[box.inside], len(box.pointers) * box.width
        signalled = None if barrier is None else int(mask.gather(barrier)[i])
        memory.record_tma(signalled, thread, pointers, box.width)
        if not clocks:
            continue
        memory.require_space("shared", shared, mask, "gives TMA")
        if start % box.align:
            message = f"gives TMA a misaligned place in shared memory, at byte {start % 1024}."
            hint = f"It must start at a multiple of {box.align} bytes. Use __align__(1024)."
            raise Fault("out_of_bounds", message, thread, hint)
        places = swizzled(start + np.arange(0, size, box.width), box.swizzle)
        places += mask.gather(shared)[i] - start
        in_array = BulkMask(np.full(len(pointers), thread))
        if barrier is not None:
            full = barriers.mbarrier_at(machine, thread, mask.gather(barrier)[i])
            full.copied_bytes += size
            data = np.zeros((len(places), box.width), np.uint8)
            data[box.inside] = memory.read(pointers, box.width, in_array, "copy")
            stamp = (full.phase + 1) * AGENTS + full.agent
            memory.write(places, data, BulkMask(np.full(len(places), thread), stamp))
        else:
            group = machine.commits["cp.async.bulk"][thread] + 1
            stamp = group * AGENTS + TMA_STORE + thread // WARP % clocks.warps
            data = memory.read(places[box.inside], box.width, BulkMask(in_array.threads, stamp))
            memory.write(pointers, data, in_array)


def wait(machine: Machine, newest: Value) -> None:
    """Wait for all the committed groups of stores but the `newest` few."""
    left = constant(newest)
    if clocks := machine.clocks:
        threads, done = machine.mask.threads, machine.commits["cp.async.bulk"] - left
        warps = threads // WARP
        np.maximum.at(clocks.vectors, (warps, TMA_STORE + warps % clocks.warps), done[threads])

"""The threads that run together, and sets of them."""

import math
from functools import cached_property, lru_cache, partial
from typing import Any, TypeAlias

import numpy as np

from convlab_sim.arithmetic import select
from convlab_sim.errors import Fault
from convlab_sim.ir import Value
from convlab_sim.uninitialized import Uninitialized, propagate, unwrap, unwrap_bytes, wrap_bytes

WARP, WARPGROUP = 32, 128
Dim3: TypeAlias = tuple[int, int, int]


def position(number: Value, size: Dim3) -> tuple[Value, Value, Value]:
    """The x, y and z of a thread or a block. x runs fastest."""
    return number % size[0], number // size[0] % size[1], number // (size[0] * size[1])


def to_bits(flags: Value) -> int:
    return int.from_bytes(np.packbits(flags, bitorder="little").tobytes(), "little")


def first(bits: int) -> int:
    return (bits & -bits).bit_length() - 1


def scalar_if_uniform(values: Value) -> Value:
    """Return one scalar if all the values agree, since arithmetic on it is far quicker."""
    return values[0] if values[0] == values[-1] and (values == values[0]).all() else values


def constant(value: Value) -> int:
    """Return an operand of PTX that all threads must agree on."""
    if value.ndim:
        raise Fault("compile", 'This instruction needs a constant, with the constraint "n".')
    return int(value)


class Mask:
    """A set of threads. As the bits of one Python integer, sets are quick to join and compare."""

    stamps: Value = None  # see BulkMask

    def __init__(self, bits: int, size: int) -> None:
        self.bits, self.size = bits, size

    @cached_property
    def flags(self) -> Value:
        packed = np.frombuffer(self.bits.to_bytes(self.size // 8, "little"), np.uint8)
        return np.unpackbits(packed, bitorder="little").view(bool)

    @cached_property
    def threads(self) -> Value:
        return np.flatnonzero(self.flags)

    def leaders(self, team: int) -> Value:
        """The first of these threads in each team of so many, such as a warp."""
        return self.threads[np.diff(self.threads // team, prepend=-1) > 0]

    def teams(self, team: int) -> Value:
        """For each team of so many threads, whether any of these is in it."""
        return self.flags.reshape(-1, team).any(axis=1)

    def gather(self, value: Value) -> Value:
        """Return the entries of these threads, always as an array."""
        if not value.ndim:
            return np.full(len(self.threads), value)
        return value if len(self.threads) == self.size else value[self.threads]

    def scatter(self, picked: Value) -> Value:
        """The inverse of gather. The other threads get zero."""
        if len(picked) == self.size:
            return picked
        value = np.zeros((self.size, *picked.shape[1:]), picked.dtype)
        value[self.threads] = picked
        return value

    def register(self, picked: Value) -> Value:
        """Make a register of what was loaded. Equal floats stay an array, since 0.0 == -0.0."""
        values = scalar_if_uniform(picked) if picked.dtype.kind in "iub" else picked
        return self.scatter(values) if values.ndim else values

    def merge(self, new: Value, old: Value) -> Value:
        """`new` for these threads, and `old` for the others."""
        if isinstance(new, tuple):
            return tuple(map(self.merge, new, old))
        if type(new) is Uninitialized or type(old) is Uninitialized:
            return propagate(select, new, old, self.flags)
        return np.where(self.flags, new, old)

    def to_bytes(self, value: Value) -> Value:
        """The bytes of a register, or of a list of them, with a row for each of these threads."""
        if isinstance(value, list):
            return np.hstack([self.to_bytes(each) for each in value])
        data = self.gather(unwrap(value))[:, None].view(np.uint8)
        if type(value) is not Uninitialized:
            return data
        origins = value.origins[:, None] if value.by_byte is None else value.by_byte
        return wrap_bytes(data, self.gather(origins))

    def from_bytes(self, data: Value, dtype: Any) -> Value:
        """The inverse of to_bytes, for one register."""
        value = self.register(unwrap_bytes(data).view(dtype)[:, 0])
        if data.dtype == np.uint8 or not (origins := self.scatter(data >> 8)).any():
            return value
        return Uninitialized(value, origins.max(axis=1), origins)

    def to_words(self, data: Value) -> list[Value]:
        """The inverse of to_bytes, for a list of 32-bit registers."""
        return [self.from_bytes(word, np.int32) for word in np.hsplit(data, data.shape[1] // 4)]


class BulkMask(Mask):
    """Stands in for a mask where TMA or wgmma makes many accesses for each thread.

    `threads` has an entry for each access. In shared memory, `stamps` say when they end.
    """

    def __init__(self, threads: Value, stamps: Value = 0) -> None:
        self.threads, self.size = threads, len(threads)
        self.stamps = np.broadcast_to(stamps, self.size)


class Batch:
    """`count` blocks from place `start` of `order`, the numbers of all that the launch runs.

    Each is padded to whole warps with threads that never run.
    """

    def __init__(
        self, grid: Dim3, block: Dim3, order: Value, start: int = 0, count: int | None = None
    ) -> None:
        self.grid, self.block, self.order, self.blocks = grid, block, order, order[start:][:count]
        self.block_threads = math.prod(block)
        self.slots = self.block_threads + -self.block_threads % WARP
        self.size = self.slots * len(self.blocks)
        self.start = self.slots * start  # the slots of earlier batches
        self.block_of, self.rank = np.divmod(np.arange(self.size), self.slots)
        self.everyone = to_bits(self.rank < self.block_threads)
        self.mask_of = lru_cache(maxsize=64)(partial(Mask, size=self.size))

        self.builtins: dict[str, Value] = {}
        self.set_builtin("threadIdx", position(self.rank % self.block_threads, block))
        self.set_builtin("blockIdx", position(self.blocks[self.block_of], grid))
        self.set_builtin("blockDim", block)
        self.set_builtin("gridDim", grid)

        # When each thread last passed a __syncthreads, and either that or a __syncwarp.
        self.clock = 1
        self.block_epoch, self.warp_epoch = np.ones((2, self.size), np.int64)
        self.together: Value = None  # after part of a warp has: when each last met each lane
        self.copying = 0  # the threads that have an asynchronous copy in flight

    def set_builtin(self, name: str, values: Any) -> None:
        """Give a built-in variable its x, y and z."""
        for axis, value in zip("xyz", values, strict=True):
            self.builtins[f"{name}.{axis}"] = scalar_if_uniform(np.array(value, np.int32, ndmin=1))

    def pass_barrier(self, mask: Mask, lanes: Value = -1, whole_block: bool = False) -> None:
        """Order the accesses that these threads have made before those that they will make."""
        self.clock += 1
        lanes = mask.gather(np.asarray(lanes))
        if self.together is None and (lanes != -1).any():
            self.together = self.warp_epoch[:, None].repeat(WARP, axis=1)
        if self.together is not None:
            met = lanes[:, None] >> np.arange(WARP) & 1
            self.together[mask.threads] = np.maximum(self.together[mask.threads], met * self.clock)
        self.warp_epoch[mask.flags] = self.clock
        if whole_block:
            self.block_epoch[mask.flags] = self.clock

    def strands(self, team: int) -> list[int]:
        """Part each block into teams of so many threads, and what is left over into warps."""
        whole = self.slots // team * team
        starts = np.where(self.rank < whole, self.rank // team * team, self.rank // WARP * WARP)
        return [to_bits(starts == start) & self.everyone for start in np.unique(starts)]

    def describe(self, thread: int) -> str:
        """Name a thread as blockIdx and threadIdx would. One of an earlier batch is negative."""
        place, rank = divmod(self.start + int(thread), self.slots)
        block = position(int(self.order[place]), self.grid)
        return f"thread {position(rank, self.block)} of block {block}"

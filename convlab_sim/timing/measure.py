"""Count a launch's work, from a sample of its blocks."""

import math
from collections import defaultdict
from contextlib import suppress
from typing import Any, cast

import numpy as np

from convlab_sim.errors import KernelError
from convlab_sim.ir import Value
from convlab_sim.launch import Launch
from convlab_sim.machine import DeviceFunction
from convlab_sim.threads import Batch, position
from convlab_sim.timing.meter import LINE_BYTES, Meter
from convlab_sim.timing.model import Traffic, Work, total
from convlab_sim.timing.optimised import OptimisedFunction, OptimisedTranslator
from convlab_sim.timing.registers import FITTED, MAX_REGISTERS, Weights, register_limit
from convlab_sim.timing.sampling import Sampler, SamplingMeter

SURVEYED_BLOCKS = 8192
SPREAD_THREADS, MIN_BLOCKS = 2048, 3  # in the sample from all over the grid
NEIGHBOUR_THREADS = 2**19  # at most, in the sample of consecutive blocks
NEIGHBOUR_STEPS, NEIGHBOUR_BYTES = 5e8, 2**26  # at most, over all of those threads
CACHED_BYTES = 2**24  # an array of this size is read from DRAM once, in whatever order
GOLDEN = (5**0.5 - 1) / 2


class SampledLaunch(Launch):
    """A launch of the optimised kernel. It only reads the caller's arrays."""

    translator = OptimisedTranslator

    def __init__(self, *launch: Any) -> None:
        super().__init__(*launch)
        program = self.program
        self.kernel = cast(OptimisedFunction, program.kernel)
        functions = cast(list[OptimisedFunction], program.functions.values())
        self.pressures = [each for function in functions for each in function.pressures]
        self.array_bytes = sum(function.array_bytes for function in functions)
        self.block_bytes = self.slots * program.local_bytes + 2 * self.shared_bytes + 1
        bound = self.slots if program.launch_bound == math.inf else int(program.launch_bound)
        self.register_limit = register_limit(bound, program.min_blocks or 1)
        # setmaxnreg moves registers from the producer to the consumers
        self.spill_limit = MAX_REGISTERS if self.kernel.moves_registers else self.register_limit

    def registers(self, fit: Weights = FITTED) -> float:
        if self.kernel.moves_registers:
            return self.register_limit
        is_bound = self.program.min_blocks > 0
        return min(self.register_limit, max(each.wanted(is_bound, fit) for each in self.pressures))

    def measure(self) -> Work:
        """Survey the grid, run some blocks that work, and then neighbours for what they share."""
        grid, block = self.shape.grid, self.shape.block
        self.allocate(in_place=True)
        surveyed, sizes = self.survey_grid()
        spread_threads = MIN_BLOCKS * self.slots  # TMA's boxes are worked out one by one
        if not self.program.needs_clocks:
            spread_threads = max(spread_threads, SPREAD_THREADS)
        count = min(int(np.count_nonzero(sizes)), spread_threads // self.slots)
        chosen: Value = np.searchsorted(np.cumsum(sizes), _stratified(sizes.sum(), count), "right")
        spread = self._sample(self.kernel, Batch(grid, block, surveyed[chosen]), dram_only=False)
        work = self.work([spread.meter], sizes, sizes[chosen].sum())
        if len(sizes) < self.blocks:  # the survey may be out by one, which must not add a wave
            work = work._replace(busy_blocks=work.busy_blocks * (1 - 0.9 / np.count_nonzero(sizes)))

        threads = min(NEIGHBOUR_THREADS, int(NEIGHBOUR_STEPS / spread.steps))
        if spread.meter.mbarriers:
            threads = 2 * spread_threads
        elif all(array.storage.size <= CACHED_BYTES for array in spread.meter.spans):
            threads = min(threads, NEIGHBOUR_THREADS // 16)
        count = max(1, min(self.blocks, threads // self.slots, NEIGHBOUR_BYTES // self.block_bytes))
        first = np.clip(surveyed[chosen[len(chosen) // 2]] - count // 2, 0, self.blocks - count)
        neighbours = np.arange(first, first + count)
        near = self._sample(self.kernel, Batch(grid, block, neighbours), dram_only=True)
        scale = sizes.mean() * self.blocks / self.survey(neighbours).sum()
        return _with_traffic(work, near.meter, scale)

    def work(self, meters: list[Meter], sizes: Value, metered: float) -> Work:
        """Scale up the meters' counts. `sizes` stand for all blocks, and `metered` sums theirs."""
        usual = (sizes**2).sum() / sizes.sum()  # the size of the block that most work is done in
        lines: dict[int, dict[Any, float]] = defaultdict(lambda: defaultdict(float))
        for meter in meters:
            for (line, kind), amount in meter.work.items():
                lines[line][kind] += amount * usual / metered
        lines[self.kernel.line]["blocks"] = 1
        spilled = max(each.spilled(self.spill_limit) for each in self.pressures)
        return Work(
            blocks=self.blocks,
            busy_blocks=sizes.mean() * self.blocks / usual,
            longest=sizes.max() / usual,
            threads=self.slots,
            shared_bytes=self.shared_bytes,
            registers=round(self.registers()),
            local_bytes=4 * round(spilled) + self.array_bytes,
            source=self.kernel.source,
            lines=lines,
            stages=max(meter.stages for meter in meters),
        )

    def survey_grid(self) -> tuple[Value, Value]:
        """Return blocks from all over the grid, and how much work each has."""
        blocks = _stratified(self.blocks, min(self.blocks, SURVEYED_BLOCKS)).astype(np.int64)
        return blocks, self.survey(blocks)

    def survey(self, blocks: Value) -> Value:
        """Return how much work each of these blocks has, by its first, middle and last thread.

        A lane stands for a block, and computes only what decides its branches.
        """
        grid, block = self.shape.grid, self.shape.block
        sizes, threads = np.zeros(len(blocks)), math.prod(block)
        with suppress(KernelError):  # a thread may need the others of its block
            for rank in {0, (threads + block[0]) // 2 % threads, threads - 1}:
                batch = Batch(grid, (len(blocks), 1, 1), np.arange(1))
                batch.set_builtin("blockIdx", position(np.resize(blocks, batch.size), grid))
                batch.set_builtin("threadIdx", position(rank, block))
                batch.set_builtin("blockDim", block)
                issued = self._sample(self.kernel.control, batch, dram_only=True).meter.issued
                sizes = np.maximum(sizes, issued[: len(blocks)])
        return sizes if sizes.any() else np.ones(len(blocks))

    def _sample(self, kernel: DeviceFunction, batch: Batch, dram_only: bool) -> Sampler:
        meter = SamplingMeter(self.arrays_for(batch), batch, None, self.spill_limit)
        meter.dram_only, sampler = dram_only, Sampler(self.program.functions, meter)
        sampler.run(kernel, self.arguments)
        return sampler


def _stratified(end: float, count: int) -> Value:
    """Pick a number from each of `count` stretches. With equal gaps, all might share a column."""
    steps = np.arange(count)
    return (steps + (0.5 + steps * GOLDEN) % 1) * (end / count)


def _with_traffic(whole: Work, meter: Meter, scale: float) -> Work:
    """Add what the grid moves to and from DRAM, and the most atomics that queue for one line."""
    work: dict[Any, float] = defaultdict(float)
    for (_, kind), amount in meter.work.items():
        work[kind] += amount
    each, blocks = total(whole.lines), whole.busy_blocks
    traffic, atomics = [], 0.0
    for array, (low, high) in meter.spans.items():
        size = array.storage.size
        loaded, written = scale * work[array, False], scale * work[array, True]
        in_parts = scale * work[array, "stored"] < 0.75 * min(size, written) or written > 2 * size
        if in_parts:  # to write part of a sector, the cache must first read the rest
            loaded = max(loaded, written)
        traffic += [Traffic(size, fresh, high - low) for fresh in (loaded, written)]
        targets = min(high - low if work[array, True] >= high - low else size, written)
        atomics = max(atomics, blocks * each[array, "atomics"] / max(1, targets / LINE_BYTES))
    return whole._replace(traffic=traffic, queued_atomics=atomics)

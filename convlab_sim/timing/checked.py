"""Time the very run whose results are checked, so that no work can be left out of either.

`estimate` skips iterations of loops and never writes, which a kernel could turn to its advantage.
Here every iteration of a block is run, with the simulator's checks, on the real arrays.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from convlab_sim.clocks import Clocks
from convlab_sim.ir import Value
from convlab_sim.launch import BATCH_BYTES, BATCH_THREADS, Launch
from convlab_sim.machine import THREADS_PER_STEP, CallFrame, Machine
from convlab_sim.races import THREAD_BITS
from convlab_sim.threads import Batch
from convlab_sim.timing.measure import SampledLaunch
from convlab_sim.timing.meter import Meter
from convlab_sim.timing.model import Traffic, Work
from convlab_sim.timing.sampling import CountedLoop, Sampler

SURVEY_ERROR = 0.005  # in the share of the blocks that work
BUDGET = 16_000_000  # steps, after which no further blocks are started


def simulate_first_block(
    source: str, name: str, grid: Any, block: Any, args: Sequence[Any], shared_mem: int = 0
) -> None:
    """Look for faults in the kernel as written. The optimiser hides some, such as an unset sum."""
    Launch(source, name, grid, block, args, shared_mem).run(np.arange(1), 1)


def _cost(machine: Machine) -> float:
    return machine.steps * (1 + machine.batch.size / THREADS_PER_STEP)


class FullRun(Sampler):
    """A sampler that skips nothing."""

    def skip_iterations(self, frame: CallFrame, loop: CountedLoop) -> None:
        if _cost(self) > 2 * BUDGET:
            message = "has too much to do for its block to be checked."
            raise self._too_long(message, "Use more blocks.")


class CheckedLaunch(SampledLaunch):
    """A launch that writes its results into the caller's arrays, unless they are read-only."""

    def run_blocks(self, rng: np.random.Generator) -> tuple[Work, float, float]:
        """Run the first block, the last, and others at random, while the budget lasts.

        Return the work, the share of the blocks that ran, and the most bytes that the whole grid
        would store if every block that works stored as much as the most that one did.
        """
        for buffer in self.buffers:
            buffer.const = buffer.const or not buffer.array.flags.writeable
        ends = np.unique([0, self.blocks - 1])
        count = min(self.blocks, 2**THREAD_BITS // self.slots)  # as many as races can tell apart
        others = 1 + rng.choice(self.blocks - len(ends), count - len(ends), replace=False)
        step = min(BATCH_THREADS // self.slots, BATCH_BYTES // self.block_bytes)
        self.run(np.concatenate([ends, others]), step)
        self.write_back()

        meters = self.meters
        sizes = np.concatenate([1 + m.issued.reshape(-1, self.slots).sum(axis=1) for m in meters])
        places = {each.place for each in self.buffers if not each.by_value}
        traffic = [Traffic(size, size, 1) for _, size in places]
        work = self.work(meters, sizes, sizes.sum())._replace(traffic=sorted(traffic))
        working = self.blocks
        if len(sizes) < self.blocks:
            working *= min(1, np.mean(self.survey_grid()[1] > 0) + SURVEY_ERROR)
        return work, len(sizes) / self.blocks, working * max(m.stored.max() for m in meters)

    def _run_batches(self, order: Value, step: int, team: int) -> None:
        self.allocate()
        self.meters: list[Meter] = []
        spent = 0.0
        for start in range(0, len(order), step):
            spent += _cost(self.run_batch(order, start, step, team))
            if spent > BUDGET:
                break

    def machine(self, batch: Batch, clocks: Clocks | None) -> Machine:
        self.meters.append(Meter(self.arrays_for(batch), batch, clocks, self.spill_limit))
        return FullRun(self.program.functions, self.meters[-1])

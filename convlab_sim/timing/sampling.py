"""Run some of a launch's blocks, skipping the middle of each long loop."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from convlab_sim.access import LOADS, Access
from convlab_sim.ir import Value
from convlab_sim.machine import CallFrame, DeviceFunction, Loop, Machine
from convlab_sim.threads import WARP
from convlab_sim.timing.meter import Meter

MIN_ITERATIONS, MAX_ITERATIONS = 4, 16  # that are run before the rest are skipped
LONG_LOOP = 40_000  # steps after which the fewest will do
LONG_RUN = 250_000  # steps in all, after which a loop that was skipped before is run just twice
NEVER = 2**52


@dataclass(eq=False)
class CountedLoop(Loop):
    counters: list[tuple[str, str]]  # registers that change by a fixed amount: now, and next
    tests: list[tuple[str, str]]  # the comparisons that can end it


@dataclass
class LoopRun:
    """One run of a loop."""

    started: int
    issued: Value  # by each thread, after the first iteration
    iterations: int = 0
    works: list[dict[Any, float]] = field(default_factory=list)  # after each of its last iterations
    gaps: list[list[Value]] = field(default_factory=list)  # of each test, in each iteration


class SamplingMeter(Meter):
    """A meter that changes no argument, and checks only bounds."""

    exact = True  # until iterations of a loop are skipped

    def check(self, access: Access) -> None:
        last = access.array.storage.size - access.width
        if self.exact or last < 0:
            access.check_bounds()
        else:
            access.offsets = access.offsets.clip(0, last) // access.width * access.width
        access.find_cells(self.batch)
        if access.array.space == "global" and access.kind not in LOADS:
            access.data, access.cells = access.data[access.cells], np.arange(len(access.cells))

    def find_uninitialized(self, access: Access) -> Value:
        """Find none, since skipped iterations leave cells uninitialized."""

    def finish_copies(self, *_: Any) -> None:
        """Do nothing, since no check looks for a copy in flight."""


class Sampler(Machine):
    """A machine that skips the middle of each long counted loop."""

    def __init__(self, functions: dict[str, DeviceFunction], meter: Any) -> None:
        super().__init__(functions, meter)
        self.meter = meter
        if not self.clocks:
            self.returned = -1  # so that no barrier waits: the optimiser has moved the returns
        self.skipped: set[Loop] = set()  # the loops that have been skipped
        self.runs: dict[Loop, LoopRun] = {}

    def run(self, kernel: DeviceFunction, arguments: list[Value], team: int = 0) -> None:
        super().run(kernel, arguments, team)
        self.meter.close()

    def end_iteration(self, frame: CallFrame, loop: Any) -> None:
        super().end_iteration(frame, loop)
        self.meter.stall()
        self.skip_iterations(frame, loop)

    def skip_iterations(self, frame: CallFrame, loop: CountedLoop) -> None:
        """Move a loop's counters on and scale up its counts, once enough iterations have run."""
        meter, registers, started = self.meter, frame.registers, frame.started[loop.start]
        run = self.runs.get(loop)
        if run is None or run.started != started:
            run = self.runs[loop] = LoopRun(started, meter.issued.copy())
        run.iterations += 1
        sides = [[registers.get(side, np.int64(0)) for side in test] for test in loop.tests]
        run.gaps.append([np.subtract(a, b, dtype=np.result_type(a, np.int64)) for a, b in sides])
        run.works.append(dict(meter.work))
        del run.gaps[:-3], run.works[:-MAX_ITERATIONS]
        iterations = len(run.works)
        needed = MIN_ITERATIONS if self.steps - run.started > LONG_LOOP else MAX_ITERATIONS
        if iterations < (2 if self.steps > LONG_RUN and loop in self.skipped else needed):
            return
        skipped = self._iterations_to_skip(*run.gaps)
        if not skipped.any():
            return
        for now, coming in loop.counters:
            if now in registers:  # a survey of the grid leaves most out
                change = registers[coming] - registers[now]
                registers[coming] = (registers[coming] + change * skipped).astype(change.dtype)
        meter.issued += skipped * (meter.issued - run.issued) / (run.iterations - 1)
        by_warp = skipped.reshape(-1, WARP).max(axis=1)
        measured = iterations // 2  # the earlier ones were still filling the caches
        times = by_warp[self.mask.teams(WARP)].mean() / measured
        for kind, total in meter.work.items():
            meter.work[kind] += times * (total - run.works[-1 - measured].get(kind, 0))
        meter.exact = False
        self.skipped.add(loop)
        del self.runs[loop]

    def _iterations_to_skip(self, *gaps: list[Value]) -> Value:
        """Return each thread's iterations but the last, if every gap closes at a steady rate."""
        left = np.full(self.mask.size, NEVER)
        for *earlier, previous, gap in zip(*gaps, strict=True):
            change = gap - previous
            if earlier and self.mask.gather(change != previous - earlier[0]).any():
                return np.int64(0)
            closing = np.sign(gap) * np.sign(change) < 0
            left = np.where(closing, np.minimum(left, abs(gap) // np.maximum(abs(change), 1)), left)
            left = np.where((gap == 0) & (change != 0), 0, left)
        return np.where(self.mask.flags & (left < NEVER), left - 1, 0).clip(0).astype(np.int64)

"""Run a batch of threads in lock step.

Each basic block runs for all the threads that wait at it. The block that comes first in the source
always goes next, so threads that took different branches meet again where the branches end.
Threads that must wait for other lanes, at a shuffle say, are paused while later blocks run.

Where warps have roles of their own, as producers and consumers do, the batch is parted into
strands. Each runs as above until it must wait for another, and then the next takes its turn.
"""

from collections import defaultdict
from collections.abc import Callable, Generator, Iterator
from dataclasses import dataclass, field
from typing import Annotated, Any, TypeAlias

import numpy as np

from convlab_sim.errors import Blocked, Callers, Fault, KernelError, SourceLine, error_at
from convlab_sim.ir import Value
from convlab_sim.memory import Memory
from convlab_sim.threads import first
from convlab_sim.uninitialized import Uninitialized, unwrap

# Steps stand in for time, so that a kernel is stopped at the same place on every machine.
STEP_LIMIT = 4_000_000  # for one run of a loop that shows no sign of ending
THREADS_PER_STEP = 2048  # each further so many threads in the batch cost as much again
MAX_CHECKS = 4000  # half limits that a loop may still need, if its counter nears its bound
CALL_DEPTH, RECURSION = 64, 16  # the deepest call, and one so deep that it has a step limit

Registers: TypeAlias = dict[str, Value]
# A step takes the machine. If it may have to wait it returns a generator, which yields the fault
# that it would be to wait for ever.
Step: TypeAlias = Callable[[Any, Registers], Iterator[Fault] | None]
Branch: TypeAlias = Callable[["Machine", Registers], list[tuple[str, int]]]  # label, its threads

Waiting: TypeAlias = Generator[Fault, None, Value]  # until it has a result, it yields why it waits

# For the parameters of a function that stands for a PTX instruction: see ptx.py.
Address: TypeAlias = Annotated[Value, "an operand in brackets"]
Result: TypeAlias = Annotated[Value, "the operand that gets what is returned"]

RETURNED = "returned"  # the register that holds a function's result


@dataclass(eq=False)
class Loop:
    start: int  # the position of its first block
    comparisons: list[tuple[str, str]]  # the two registers of each


@dataclass
class BasicBlock:
    steps: list[tuple[Step, SourceLine | None]] = field(default_factory=list)
    branch: Branch = lambda machine, registers: []
    targets: dict[str, int] = field(default_factory=dict)  # the position that each label leads to
    moves: dict[str, list[tuple[str, str]]] = field(default_factory=dict)  # phis: label, (to, from)
    returns: bool = False  # whether it ends with a `return` statement
    loop: Loop | None = None  # whose last block it is
    line: SourceLine | None = None  # of the branch


@dataclass
class DeviceFunction:
    parameters: list[str]
    constants: Registers
    blocks: list[BasicBlock]
    local_bytes: int


@dataclass
class CallFrame:
    """One call of a function. Its basic blocks go by their positions."""

    function: DeviceFunction
    registers: Registers
    callers: Callers
    waiting: dict[int, int]  # the threads at each block
    started: dict[int, int]  # the steps so far, when threads last came to it from above
    gaps: dict[tuple[Loop, int], Any] = field(default_factory=dict)  # see Machine.end_iteration


class Machine:
    def __init__(self, functions: dict[str, DeviceFunction], memory: Memory) -> None:
        self.functions, self.memory, self.clocks = functions, memory, memory.clocks
        self.batch = batch = memory.batch
        self.mask_of = batch.mask_of
        self.mask = self.mask_of(batch.everyone)
        self.output: list[str] = []  # of printf
        self.returned = 0  # the threads that have left the kernel by a `return` statement
        self.callers: Callers = ()
        self.steps = 0
        self.arrivals: list[Any] = []  # see warps.py
        self.copies: list[Any] = []  # see async_copies.py
        self.commits: dict[str, Value] = defaultdict(lambda: np.zeros(batch.size, np.int64))
        self.barriers: dict[object, Any] = {}  # see hopper/barriers.py
        self.waited: set[int] = set()  # the warps that have, since they last arrived at one
        self.accumulators: dict[int, Any] = {}  # see hopper/wgmma.py
        self.wgmma_group = self.commits["wgmma"]  # that each thread's latest wgmma belongs to
        self.limit = STEP_LIMIT / (1 + batch.size / THREADS_PER_STEP)

    def commit(self, *, unit: str) -> None:
        """End the running threads' group of asynchronous work. `commits` counts each unit's."""
        self.commits[unit] = self.commits[unit] + self.mask.flags

    @np.errstate(all="ignore")  # overflow wraps, and idle threads compute on rubbish
    def run(self, kernel: DeviceFunction, arguments: list[Value], team: int) -> None:
        """Run the batch to its end. With clocks, teams of so many threads take turns."""

        def strand(bits: int) -> Iterator[Fault]:
            self.mask, self.callers, self.memory.line = self.mask_of(bits), (), None
            for why in self.call(kernel, arguments):
                self._locate(why)
                if not isinstance(why, Blocked):
                    raise why
                yield why

        strands = self.batch.strands(team) if self.clocks else [self.batch.everyone]
        running = list(map(strand, strands))
        try:
            while running:
                steps = self.steps
                waits = {each: why for each in running if (why := next(each, None))}
                running = list(waits)
                if waits and steps == self.steps and all(why.message for why in waits.values()):
                    raise self._deadlock(list(waits.values()))
        except Fault as fault:
            raise self._report(fault) from None

    def _deadlock(self, waits: list[Fault]) -> Fault:
        """Blame the wait with the most definite cause, and list those on other lines."""
        blamed = min(waits, key=lambda why: why.kind == "deadlock")
        others = {why.message: why for why in reversed(waits) if why.message != blamed.message}
        for why in others.values() if blamed.kind == "deadlock" else ():
            lines = [f"line {each.number}" for each in (why.line, *why.callers[::-1]) if each]
            where = ", called on ".join(dict.fromkeys(lines))
            blamed.hint += f"\n  Meanwhile {self._who(why)}{why.message[:-1]} ({where})."
        blamed.hint = blamed.hint.strip()
        return blamed

    def call(self, function: DeviceFunction, arguments: list[Value]) -> Waiting:
        if len(self.callers) == CALL_DEPTH:
            raise self._too_long(f"is {CALL_DEPTH} calls deep.", "Does the recursion end?")
        mask, line, callers = self.mask, self.memory.line, self.callers
        registers = function.constants | dict(zip(function.parameters, arguments, strict=True))
        frame = CallFrame(function, registers, (*callers, line), {0: mask.bits}, {0: self.steps})
        paused: list[tuple[int, Iterator[Fault], Fault]] = []
        while frame.waiting or paused:
            if paused:
                steps = self.steps
                before, paused = paused, []
                for at, rest, _ in before:
                    if why := (yield from _until_paused(rest)):
                        paused.append((at, rest, why))
                if self.steps != steps:
                    continue
            position = min(frame.waiting, default=-1)
            if paused and not self._may_overtake(function, position, paused[0][0]):
                yield paused[0][2]
                continue
            rest = self._run_block(frame, position)
            if why := (yield from _until_paused(rest)):
                paused.append((position, rest, why))
        self.mask, self.callers = mask, callers
        if len(self.callers) > RECURSION and self.steps - frame.started[0] > self.limit:
            raise self._too_long("is still in this call at the step limit.", "Does it end?")
        self.memory.line = line
        return registers.get(RETURNED)

    @staticmethod
    def _may_overtake(function: DeviceFunction, position: int, paused: int) -> bool:
        """Whether a block may run before paused threads: not if it ends the call or their loop."""
        block = function.blocks[position]
        ends_their_loop = block.loop is not None and block.loop.start <= paused
        return position >= 0 and bool(block.targets) and not ends_their_loop

    def _run_block(self, frame: CallFrame, position: int) -> Iterator[Fault]:
        block, registers, waiting = frame.function.blocks[position], frame.registers, frame.waiting
        mask = self.mask = self.mask_of(waiting.pop(position))
        self.callers, memory = frame.callers, self.memory
        for step, line in block.steps:
            memory.line = line or memory.line
            if task := step(self, registers):
                for why in task:
                    state = self.mask, self.callers, memory.line  # which others change meanwhile
                    yield why
                    self.mask, self.callers, memory.line = state
        memory.line = block.line or memory.line
        self.steps += len(block.steps) + 5 + memory.steps
        memory.steps = 0
        if block.loop:
            self.end_iteration(frame, block.loop)

        if len(self.callers) == 1 and (block.returns or not block.targets):
            self.returned |= mask.bits
        for label, bits in block.branch(self, registers):
            target = block.targets[label]
            for to, source in block.moves.get(label, ()):
                value = registers[source]
                if target in waiting:
                    value = self.mask_of(bits).merge(value, registers[to])
                registers[to] = value
            waiting[target] = waiting.get(target, 0) | bits
            if target > position:
                frame.started[target] = self.steps
            after = frame.function.blocks[target]
            if len(self.callers) == 1 and after.returns and not after.steps:  # else return;
                self.returned |= bits

    def end_iteration(self, frame: CallFrame, loop: Loop) -> None:
        """Stop an endless loop. The running threads are about to go back to its start.

        A long loop is looked at every half limit. It may go on while the two sides of one of its
        comparisons, such as i < n, keep closing in on each other fast enough.
        """
        started = frame.started.get(loop.start, 0)
        since, before = frame.gaps.get((loop, started), (started, None))
        if self.steps - since <= self.limit / 2:
            return
        gaps = {}
        for test in loop.comparisons if before is None else before:
            a, b = (unwrap(frame.registers.get(side, np.int64(0))) for side in test)
            gap = np.broadcast_to(abs(a.astype(float) - b), self.mask.size)
            if before is None or self.mask.gather(gap < MAX_CHECKS * (before[test] - gap)).all():
                gaps[test] = gap
        if before is not None and not gaps:
            message = "is still in this loop at the step limit, with its end nowhere near."
            raise self._too_long(message, "Does the loop end?")
        frame.gaps[loop, started] = self.steps, gaps

    def initialized(self, value: Value, use: str) -> Value:
        """Return a value that the running threads depend on, or raise if it is uninitialized."""
        if type(value) is not Uninitialized:
            return value
        self.memory.reads.check(self.mask.gather(value.origins), use, self.memory.line)
        return value.value

    def _too_long(self, message: str, hint: str) -> Fault:
        return Fault("step_limit", message, first(self.mask.bits), hint)

    def _who(self, fault: Fault) -> str:
        return "" if fault.thread is None else f"{self.batch.describe(fault.thread)} "

    def _locate(self, fault: Fault) -> None:
        if fault.line is None:
            fault.line, fault.callers = self.memory.line, self.callers

    def _report(self, fault: Fault) -> KernelError:
        self._locate(fault)
        callers = [each for each in fault.callers[::-1] if each and each != fault.line]
        notes = [*(f"called on {each}" for each in dict.fromkeys(callers)), fault.hint]
        return error_at(fault.line, fault.kind, self._who(fault) + fault.message, *notes)


def _until_paused(task: Iterator[Fault]) -> Generator[Fault, None, Fault | None]:
    """Run a task until it ends or waits for other lanes. Other waits stop the whole strand."""
    for why in task:
        if not isinstance(why, Blocked):
            return why
        yield why
    return None

"""Run a launch, a batch of blocks at a time."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from tqdm import tqdm

from convlab_sim.arguments import bind, bind_constants
from convlab_sim.arrays import Array, Storage
from convlab_sim.buffers import Buffer, as_bytes, buffers_in, write_back
from convlab_sim.clocks import Clocks
from convlab_sim.errors import KernelError
from convlab_sim.ir import OFFSET_BITS, Value
from convlab_sim.limits import check_resources, check_shape
from convlab_sim.machine import Machine
from convlab_sim.memory import Memory
from convlab_sim.program import Variable, load_program
from convlab_sim.source import Options, Source, read
from convlab_sim.threads import WARP, WARPGROUP, Batch
from convlab_sim.trace import Trace
from convlab_sim.translate import Translator

MAX_THREADS = 2**20
MAX_ELEMENTS = 2**24  # in all the arrays
MAX_LOCAL_BYTES = 2**16  # for each thread
BATCH_THREADS = 8192  # a register of this many threads stays in the processor's cache
CAS_THREADS = 256  # in a batch, since each iteration of an atomicCAS loop lets just one through
BATCH_BYTES = 2**23  # of local and shared memory
LONG_LAUNCH = 4  # step limits, which are about a second each. A longer one shows its progress
PROGRESS = "{l_bar}{bar}| {elapsed}<{remaining}"
READ_ONLY = ("constant", "literal")
MAX_PRINTED = 1000  # calls of printf


def simulate(
    source: Source,
    name: str,
    grid: int | Sequence[int],
    block: int | Sequence[int],
    args: Sequence[Any],
    shared_mem: int = 0,
    *,
    constants: Mapping[str, Any] | None = None,
    options: Options = (),
    counts: bool = True,
) -> Trace:
    """Run the CUDA C kernel `name` on the CPU, check its every access, and count them.

    source       the text, or the path of a .cu file. Code for the host is ignored
    grid, block  the number of blocks, and of threads in each: an integer or (x, y, z)
    args         a contiguous NumPy array or None for each pointer, a number for each number, and
                 a TensorMap for each CUtensorMap
    shared_mem   the size of the `extern __shared__` array, in bytes
    constants    the contents of `__constant__` arrays, by name
    options      nvcc's -I, -D and -U, such as ["-Iinclude", "-DTILE=16"]
    counts       whether to fill the trace. It is quicker not to, and the checks are the same

    The kernel's results are written into the arrays. A fault raises KernelError, and leaves the
    arrays as they were.
    """
    launch = Launch(source, name, grid, block, args, shared_mem, constants, options)
    program, slots, launch.counts = launch.program, launch.slots, counts
    _check_size(launch.blocks * slots, MAX_THREADS, "threads, counted in whole warps")
    elements = sum(buffer.array.size for buffer in launch.buffers if not buffer.by_value)
    elements += sum(math.prod(each.type.shape_and_itemsize()[0]) for each in program.variables)
    _check_size(elements, MAX_ELEMENTS, "array elements")

    block_bytes = slots * program.local_bytes + 8 * launch.shared_bytes + 1
    threads = CAS_THREADS if program.uses_cas else BATCH_THREADS
    try:
        launch.run(np.arange(launch.blocks), min(threads // slots, BATCH_BYTES // block_bytes))
    finally:
        print("".join(launch.output[:MAX_PRINTED]), end="")
        if len(launch.output) > MAX_PRINTED:
            print(f"... and {len(launch.output) - MAX_PRINTED} more from printf")
    launch.write_back()
    launch.trace.output = "".join(launch.output)
    return launch.trace


def _check_size(size: int, limit: int, what: str) -> None:
    if size > limit:
        message = f"The launch has {size:,} {what}, and the simulator takes at most {limit:,}."
        raise KernelError("launch", f"{message} Simulate a smaller problem.")


class Launch:
    """A compiled kernel with its checked arguments, and the memory that outlives a batch."""

    translator = Translator
    counts = False  # whether to fill the trace

    def __init__(
        self,
        source: Source,
        name: str,
        grid: int | Sequence[int],
        block: int | Sequence[int],
        args: Sequence[Any],
        shared_mem: int = 0,
        constants: Mapping[str, Any] | None = None,
        options: Options = (),
    ) -> None:
        self.name, self.shape = name, check_shape(grid, block, shared_mem)
        text = read(source, options)
        self.program = program = load_program(text, name, self.translator)
        check_resources(program, self.shape)
        self.values = bind(program.parameters, args)
        _check_size(program.local_bytes, MAX_LOCAL_BYTES, "bytes of local arrays in a thread")
        unoptimised = load_program(text, name, Translator) if constants else program  # has them all
        self.constants = bind_constants(unoptimised, constants)
        self.buffers = buffers_in(self.values)
        self.blocks, threads = math.prod(self.shape.grid), math.prod(self.shape.block)
        self.slots = threads + -threads % WARP
        self.shared_bytes = program.static_shared_bytes + self.shape.shared_mem
        self.output: list[str] = []  # of printf

    def run(self, order: Value, step: int) -> None:
        """Run the blocks with these numbers, `step` at a time."""
        try:
            self._run_batches(order, max(1, step), WARPGROUP)
        except KernelError as error:
            if error.kind not in ("deadlock", "byte_count"):
                raise
            self._run_batches(order, 1, WARP)  # they may only have been stuck by keeping in step

    def _run_batches(self, order: Value, step: int, team: int) -> None:
        """Start afresh, and show a progress bar if the first batch was slow."""
        self.allocate()
        machine = self.run_batch(order, 0, step, team)
        others: Any = range(step, len(order), step)
        if len(others) * machine.steps >= LONG_LAUNCH * machine.limit:
            title, total = f"Simulating {self.name}", 1 + len(others)
            others = tqdm(others, title, total, leave=False, initial=1, bar_format=PROGRESS)
        for start in others:
            self.run_batch(order, start, step, team)

    def run_batch(self, order: Value, start: int, count: int, team: int) -> Machine:
        """Run some blocks. With clocks, `team` threads at a time run in lock step."""
        batch = Batch(self.shape.grid, self.shape.block, order, start, count)
        machine = self.machine(batch, Clocks(batch) if self.program.needs_clocks else None)
        memory = machine.memory
        memory.traced, machine.output = self.traced, self.output
        memory.syncs_warps = self.program.syncs_warps and not memory.clocks  # they order the warps
        machine.run(self.program.kernel, self.arguments, team)
        self.trace.tensor_multiplications += memory.tensor_multiplications
        return machine

    def machine(self, batch: Batch, clocks: Clocks | None) -> Machine:
        return Machine(self.program.functions, Memory(self.arrays_for(batch), batch, clocks))

    def arrays_for(self, batch: Batch) -> list[Array | None]:
        """Return all the arrays, with new shared memory for these blocks."""
        dynamic = Storage(self.shape.shared_mem, 8, len(batch.blocks))  # all extern arrays' bytes
        for variable, array in zip(self.program.variables, self.arrays, strict=False):
            if variable.dynamic:
                array.storage = dynamic
            elif array.space == "shared":
                array.storage = Storage(variable.type.size, array.itemsize, len(batch.blocks))
                array.storage.uninitialize(variable.type, np.ones(len(batch.blocks), bool))
            array.storage.can_race = not array.const
        return [None, *self.arrays]  # number 0 is the null pointer's

    def allocate(self, in_place: bool = False) -> None:
        """Make the arrays. What the kernel may write is a copy, unless `in_place`."""
        self.arrays = list(map(self._variable, self.program.variables))
        numbers = enumerate(self.buffers, 1 + len(self.arrays))
        addresses = {buffer: number << OFFSET_BITS for number, buffer in numbers}
        self.arguments = [_register(value, addresses) for value in self.values]
        self.given: dict[Buffer, Array] = {}
        writable = {buffer.place for buffer in self.buffers if not (buffer.const or in_place)}
        storages: dict[tuple[int, int], Storage] = {}  # one array may be passed twice
        for buffer in self.buffers:
            given, space = buffer.array, "literal" if buffer.by_value else "global"
            if (place := buffer.place) not in storages:
                data = buffer.linked(addresses.__getitem__)
                data = data.copy() if place in writable else data
                storages[place] = Storage(len(data), given.itemsize, initial=data)
                storages[place].can_race = place in writable
            shape = () if buffer.by_value else (given.size,)
            array = Array(buffer.name, space, shape, given.itemsize, storages[place], buffer.const)
            array.maps, self.given[buffer] = buffer.maps, array
        self._start_trace()
        self.arrays += self.given.values()

    def _start_trace(self) -> None:
        """Make an empty trace, with the arguments first, in the shapes that they were given in."""
        self.output, self.trace = [], Trace(self.name, self.shape.grid, self.shape.block)
        shapes = {array: buffer.array.shape for buffer, array in self.given.items()}
        shapes |= {array: array.shape for array in self.arrays}
        counted = [array for array in shapes if self.counts and array.space != "literal"]
        self.traced = {array: self.trace.add(array, shapes[array]) for array in counted}

    def _variable(self, variable: Variable) -> Array:
        shape, itemsize = variable.type.shape_and_itemsize()
        if variable.dynamic:
            shape = (-(-self.shape.shared_mem // (itemsize * math.prod(shape[1:]))), *shape[1:])
        data = variable.initial.copy()
        if variable.space == "constant" and variable.name in self.constants:
            data[: len(self.constants[variable.name])] = self.constants[variable.name]
        storage, const = Storage(len(data), itemsize, 1, data), variable.space in READ_ONLY
        name, space = variable.name, variable.space
        return Array(name, space, shape, itemsize, storage, const, variable.start, variable.struct)

    def write_back(self) -> None:
        changed = {b: array.storage for b, array in self.given.items() if not b.const}
        write_back({buffer: as_bytes(storage.data) for buffer, storage in changed.items()})


def _register(value: Value, addresses: dict[Buffer, int]) -> Value:
    """Return an argument as the machine holds it: a pointer, a signed integer or a float."""
    if value is None or isinstance(value, Buffer):
        return np.int64(addresses[value] if value else 0)
    return value.view(f"i{value.itemsize}") if value.dtype.kind == "u" else value

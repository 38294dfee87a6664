"""Run plans on CuPy arrays: on the current stream, and without waiting for the GPU."""

import struct
from array import array as packed_array
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, lru_cache, partial
from typing import Any

from convlab.core.dtypes import DType
from convlab.core.layouts import Array, Shape, memory_strides
from convlab.core.spec import ConvSpec, Operation
from convlab.cuda.compiler import compiled, start_compiling
from convlab.cuda.device import require_cupy
from convlab.cuda.driver import call, driver
from convlab.cuda.executor import Executor, Memory, Start
from convlab.cuda.plans import choose
from convlab.cuda.plans.planning import ARRAYS, VECTOR_BYTES, Card, Problem, Task
from convlab.cuda.plans.steps import Plan, Pointer
from convlab.cuda.queues import CupyQueue
from convlab.cuda.source import Launch
from convlab.cuda.tensor_map import plan_encoder

NAMES = ("cuda", *(f"cuda:{name}" for name in choose.PLANNERS))

POINTER = struct.Struct("P")


@dataclass(frozen=True)
class Gpu:
    """A processor for the executor. Its memories are addresses."""

    device: int

    def load(self, launch: Launch, arguments: list[tuple[Pointer, DType]]) -> Start:
        function = compiled(launch, self.device)  # the kernel is unloaded when this is freed
        sizes = *(*launch.grid, 1, 1)[:3], *(*launch.block, 1, 1)[:3], launch.shared_bytes
        shifts = [pointer.offset * dtype.itemsize for pointer, dtype in arguments]
        encoders = [plan_encoder(each.map) if each.map else POINTER.pack for each, _ in arguments]
        launch_kernel = driver().cuLaunchKernel  # it takes half the time of CuPy's launch

        @lru_cache(maxsize=256)  # a memory pool hands out the same addresses again and again
        def parameters(addresses: tuple[int | None, ...], stream: int) -> tuple[Any, Any]:
            values = [
                encode(0 if address is None else address + shift)
                for address, shift, encode in zip(addresses, shifts, encoders, strict=True)
            ]
            table, kernel = _packed(values), driver().CUfunction(function.ptr)
            return (kernel, *sizes, driver().CUstream(stream), table.buffer_info()[0], 0), table

        def start(addresses: tuple[Memory, ...], queue: Any) -> None:
            arguments, _table = parameters(addresses, queue.stream)
            if launch_kernel(*arguments)[0]:
                call(launch_kernel, *arguments)  # it mends a missing context, or raises the error

        return start

    def view(self, memory: Memory, offset: int, shape: Shape, steps: Shape, dtype: DType) -> Array:
        cupy = require_cupy()
        size = offset + 1 + sum((n - 1) * step for n, step in zip(shape, steps, strict=True))
        unowned = cupy.cuda.UnownedMemory(memory, size * dtype.itemsize, None, self.device)
        start = cupy.cuda.MemoryPointer(unowned, offset * dtype.itemsize)
        return cupy.ndarray(shape, dtype, start, tuple(step * dtype.itemsize for step in steps))


def _packed(values: list[bytes]) -> Any:
    """A kernel's arguments as cuLaunchKernel takes them: a pointer to each, then their bytes."""
    table = packed_array("Q", bytes(POINTER.size * len(values)) + b"".join(values))
    address = table.buffer_info()[0] + POINTER.size * len(values)
    for i, value in enumerate(values):
        table[i] = address
        address += len(value)
    return table


def function(name: str, operation: Operation) -> Callable[..., None]:
    return partial(run, name, operation)


def run(algorithm: str, operation: Operation, spec: ConvSpec, *arrays: Array) -> None:
    """`arrays` are the operation's, with the result last."""
    result, queue = arrays[-1], CupyQueue()
    addresses, steps = {}, {}
    for name, array in zip(ARRAYS[operation], arrays, strict=True):
        if array is not None:
            if array.data.device_id != result.data.device_id:
                raise TypeError(
                    f"The arrays are on GPUs {array.data.device_id} and {result.data.device_id}. "
                    "Move them to one, and make it CuPy's current device."
                )
            if array.dtype != result.dtype or (name == "bias" and not array.flags.c_contiguous):
                array = queue.hold(array.astype(result.dtype))
            addresses[name], steps[name] = array.data.ptr, memory_strides(array)
    aligned: list[Any] = [addresses[name] % VECTOR_BYTES == 0 for name in "xwy"]
    strides = steps["x"], steps["w"], steps["y"]
    problem = Problem(spec, result.dtype, *strides, "bias" in steps, *aligned)
    prepared(algorithm, operation, problem, result.data.device_id)(addresses, queue)


@cache
def card(device: int) -> Card:
    gpu = require_cupy().cuda.Device(device)
    return Card(int(gpu.compute_capability), gpu.attributes["MultiProcessorCount"])


@lru_cache(maxsize=1024)
def start(algorithm: str, operation: Task, problem: Problem, device: int) -> Plan:
    """Plan a call, and start to compile its kernels."""
    plan = choose.plan(algorithm, problem, card(device), operation)
    for launch in plan.launches:
        start_compiling(launch, device)
    return plan


@lru_cache(maxsize=1024)
def prepared(algorithm: str, operation: Task, problem: Problem, device: int) -> Executor:
    """A call's plan, with its kernels compiled and loaded."""
    return Executor(start(algorithm, operation, problem, device), problem.dtype, Gpu(device))

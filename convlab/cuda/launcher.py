"""Run a kernel on NumPy arrays: on the GPU if there is one, else on the simulator."""

import re
import sys
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import Any, Literal

import numpy as np
from ml_dtypes import bfloat16

from convlab.cuda.compiler import CompileError, architecture_of, compile_source, load
from convlab.cuda.device import require_cupy, why_no_gpu
from convlab.cuda.tensor_map import encoder
from convlab_sim import KernelError, TensorMap, arguments, simulate
from convlab_sim.buffers import Buffer, buffers_in, write_back
from convlab_sim.compiler import portable
from convlab_sim.limits import check_resources, check_shape
from convlab_sim.program import load_program
from convlab_sim.source import TOKEN, Options, Source, read, tokens

INVALID_VALUE = 1  # the driver's error
FOR_HOPPER = re.compile(r'"[^"]*(wgmma\.|setmaxnreg\.|cp\.async\.bulk)')  # in an asm statement


def launch(
    source: Source,
    name: str,
    grid: int | Sequence[int],
    block: int | Sequence[int],
    args: Sequence[Any],
    shared_mem: int = 0,
    *,
    constants: Mapping[str, Any] | None = None,
    options: Options = (),
) -> Literal["gpu", "simulator"]:
    """Run the CUDA C kernel `name`, and say where it ran. The arguments are those of `simulate`.

    Both routes check the arguments and write the results into the arrays. Only the simulator
    checks the kernel's accesses. It also takes Hopper's kernels if the GPU is of another kind.
    """
    call = read(source, options), name, grid, block, args, shared_mem
    if why_no_gpu() or (_is_for_hopper(call[0]) and not _has_hopper()):
        simulate(*call, constants=constants, counts=False)
        return "simulator"
    start, finish = on_gpu(*call, constants=constants)
    start()
    finish()
    return "gpu"


def on_gpu(
    source: Source,
    name: str,
    grid: int | Sequence[int],
    block: int | Sequence[int],
    args: Sequence[Any],
    shared_mem: int = 0,
    *,
    constants: Mapping[str, Any] | None = None,
    options: Options = (),
) -> tuple[Callable[[], None], Callable[[], None]]:
    """Compile a kernel and copy its arrays to the GPU. Return two functions: one queues a launch
    on the current stream, and the other waits and writes the results into the arrays.
    """
    cupy, shape = require_cupy(), check_shape(grid, block, shared_mem)
    source = read(source, options)
    if sys.platform == "win32" and _has_plain_long(source):
        raise KernelError(
            "compile", "long is 32 bits on Windows and 64 elsewhere. Write int or long long."
        )
    try:
        program = load_program(source, name)
    except KernelError as error:  # NVIDIA's compiler knows more of CUDA, so it has the last word
        if constants:
            raise
        try:
            function = _load(source, name, shape.shared_mem)
        except KernelError as refusal:
            raise (error if error.kind == refusal.kind == "compile" else refusal) from None
        values = arguments.bind(arguments.as_given(args), args)
    else:
        check_resources(program, shape)
        values = arguments.bind(program.parameters, args)
        filled = arguments.bind_constants(program, constants)
        if any(each.space in ("global", "constant") for each in program.variables):
            function = _load(source, name, shape.shared_mem)
        else:
            function = _load_once(source, name, shape.shared_mem, cupy.cuda.Device().id)
        for key, data in filled.items():
            variable = cupy.cuda.UnownedMemory(function.module.get_global_var(key), 0, function)
            cupy.ndarray(data.shape, np.uint8, cupy.cuda.MemoryPointer(variable, 0)).set(data)

    arrays = [buffer for buffer in buffers_in(values) if not buffer.by_value]
    copies = {buffer.place: cupy.empty(buffer.array.nbytes, np.uint8) for buffer in arrays}

    def linked(buffer: Buffer) -> Any:
        """The buffer's bytes, with the GPU's addresses and tensor maps in them."""
        data = buffer.linked(lambda target: int(copies[target.place].data.ptr))
        for at, tensor in buffer.maps.items():
            data[at : at + 128] = encoded(tensor, int(data[at : at + 8].view(np.int64)[0]))
        return data

    def parameter(value: Any) -> Any:
        if not isinstance(value, Buffer):
            return value.view(np.uint16) if isinstance(value, bfloat16) else value
        if value.by_value:  # CuPy passes a NumPy array of one element as its bytes
            return linked(value).view(f"V{value.array.size}")
        return copies[value.place]

    for buffer in arrays:
        copies[buffer.place].set(linked(buffer))
    parameters = tuple(map(parameter, values))

    def start() -> None:
        _ = copies  # a struct holds only their addresses, so keep them alive
        function(shape.grid, shape.block, parameters, shared_mem=shape.shared_mem)

    def finish() -> None:
        cupy.cuda.get_current_stream().synchronize()
        write_back({buffer: copies[buffer.place].get() for buffer in arrays})

    return start, finish


def encoded(tensor: TensorMap, address: int) -> Any:
    """Have the driver encode a map whose array lies at this address on the GPU."""
    walk: dict[str, Any] = {key: getattr(tensor, key) for key in ("swizzle", "corners", "stride")}
    encode = encoder(tensor.array.shape, tensor.strides, tensor.box, **walk)
    return np.frombuffer(encode(address), np.uint8)


def _is_for_hopper(source: str) -> bool:
    code = (token[0] for token in TOKEN.finditer(source) if not token["skipped"])
    return any(map(FOR_HOPPER.search, code))


def _has_hopper() -> bool:
    return bool(require_cupy().cuda.Device().compute_capability == "90")


def _has_plain_long(source: str) -> bool:
    code = " ".join(token[0] for token in tokens(portable(source)))
    return bool(re.search(r"(?<!long )\bu?long[234]?\b(?! long)", code))


def _load(source: str, name: str, shared_bytes: int) -> Any:
    """Compile a kernel and load it anew, so that its __device__ variables start afresh."""
    cuda = require_cupy().cuda
    architecture = "sm_90a" if _is_for_hopper(source) else architecture_of(cuda.Device().id)
    try:
        return load(*compile_source(portable(source), name, architecture), shared_bytes)
    except CompileError as error:
        raise KernelError("compile", str(error)) from None
    except cuda.driver.CUDADriverError as error:
        if error.status != INVALID_VALUE:
            raise
        message = f"This GPU has no {shared_bytes} bytes of shared memory."
        raise KernelError("launch", message) from None


@cache
def _load_once(source: str, name: str, shared_bytes: int, device: int) -> Any:
    return _load(source, name, shared_bytes)

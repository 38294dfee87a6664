"""Remember a planned call, so that the next one like it only allocates a result and launches.

Many layers take a GPU less time than Python needs to parse their settings. This is the route of
every call whose arrays the kernels can read as they lie. The others go through `core/running.py`,
which converts them.
"""

import sys
from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cache
from importlib import import_module
from types import NoneType, SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from convlab.core.arrays import array_module, check_room
from convlab.core.dtypes import DType
from convlab.core.layouts import Array, Shape, is_channels_last, reorder
from convlab.core.spec import ConvSpec, Operation
from convlab.cuda import gpu
from convlab.cuda.device import require_cupy
from convlab.cuda.driver import relaxed_capture
from convlab.cuda.executor import Executor
from convlab.cuda.plans.planning import ARRAYS, HALVES, Problem, Unsuited, dense_strides
from convlab.cuda.queues import CupyQueue, TorchQueue

MOST_CALLS = 4096  # that are remembered
ALGORITHMS = {"auto", *gpu.NAMES} - {"cuda:im2col"}  # cuBLAS would not follow PyTorch's stream
FLOATS = *HALVES, "float32", "float64"  # integers need a check for overflow on every call


class Request(NamedTuple):
    """What a caller wants, with its arguments checked."""

    operation: Operation
    algorithm: Any
    spec: ConvSpec
    memory: str | None = None  # the order of the result's axes; by default, the first input's
    float32_dw: bool = False  # for PyTorch's autocast, whose weights stay float32
    # From the dtype, the calls that should follow. Their kernels are compiled meanwhile.
    upcoming: Callable[[DType], Iterable[tuple[Operation, Problem]]] | None = None


class PlannedCall(NamedTuple):
    """An operation on arrays of one form each, ready to launch."""

    execute: Executor
    names: tuple[str, str, str]  # by which the plan knows the two inputs and the result
    result: tuple[Shape, Shape, Any]  # its shape, strides and dtype


_calls: dict[tuple[Any, ...], PlannedCall | None] = {}


def run(
    first: Any, second: Any, bias: Any, settings: Hashable, request: Callable[[], Request]
) -> Array | None:
    """Launch a call and return its result, or None unless a kernel can take the arrays as they are.

    `settings` stands for everything else that `request()` depends on, which is called only for a
    new kind of call.
    """
    library = _library_of(first.__class__, second.__class__, bias.__class__)
    if library is None or (library is TorchQueue and not first.is_cuda):
        return None
    queue, describe = library(), library.describe
    key = settings, describe(first), describe(second), None if bias is None else describe(bias)
    if queue.device != (device := key[1][0]):
        with queue.on_device(device):
            return run(first, second, bias, settings, request)
    try:
        call = _calls[key]
    except KeyError:
        if len(_calls) >= MOST_CALLS:
            _calls.clear()
        call = _calls[key] = _plan(library, request, [form for form in key[1:] if form])
    if call is None:
        return None
    execute, (one, other, last), form = call
    result, address = queue.empty(*form), queue.address
    given = {one: address(first), other: address(second), last: address(result)}
    if bias is not None:
        given["bias"] = address(bias)
    execute(given, queue)
    return result


@contextmanager
def beside(array: Any) -> Iterator[None]:
    """For the other route: work on a CuPy array's device, even while a graph is captured."""
    if array_module(array).__name__ != "cupy":
        yield
        return
    require_cupy()
    with array.device, relaxed_capture():
        yield


def _plan(library: Any, request: Callable[[], Request], forms: list[Any]) -> PlannedCall | None:
    device, _, _, own_dtype, _ = forms[0]
    is_alike = all(form[0] == device and form[3] == own_dtype for form in forms)
    ranks = [len(form[1]) for form in forms]
    dtype_name = str(own_dtype).removeprefix("torch.")
    if not is_alike or dtype_name not in FLOATS or ranks not in ([4, 4], [4, 4, 1]):
        return None
    operation, algorithm, spec, memory, float32_dw, upcoming = request()
    if not isinstance(algorithm, str) or algorithm not in ALGORITHMS or spec.flip or spec.N == 0:
        return None

    *inputs, result = ARRAYS[operation]
    import_module("ml_dtypes")  # it teaches NumPy the name "bfloat16"
    dtype, names = np.dtype(dtype_name), inputs[: len(forms)]
    unit = dtype.itemsize if library is CupyQueue else 1  # CuPy's strides count bytes
    steps = {
        name: tuple(step // unit for step in form[2])
        for name, form in zip(names, forms, strict=True)
    }
    if steps.pop("bias", (1,)) != (1,):
        return None
    given = {"x": spec.layout, "w": spec.filter_layout, "y": spec.layout}  # the caller's axes
    usual = {"x": "NCHW", "w": "KCRS", "y": "NCHW"}
    shapes = {"x": spec.input_shape, "w": spec.filter_shape, "y": spec.output_shape}
    if memory is None:
        memory = given[result]
        source = SimpleNamespace(shape=forms[0][1], strides=forms[0][2])
        if memory == "NCHW" and is_channels_last(source):
            memory = "NHWC"
    steps[result] = dense_strides(shapes[result], given[result], memory)

    x, w, y = (reorder(steps[name], given[name], usual[name]) for name in "xwy")
    aligned = {result: True, names[0]: forms[0][4], names[1]: forms[1][4]}
    flags = aligned["x"], aligned["w"], aligned["y"]
    problem = Problem(spec.with_small_steps, dtype, x, w, y, "bias" in names, *flags)
    problem = replace(problem, float32_dw=float32_dw)
    algorithm = "cuda" if algorithm == "auto" else algorithm

    cupy = require_cupy()
    with cupy.cuda.Device(device), relaxed_capture():
        check_room(cupy, shapes[result], dtype, "The result")
        gpu.start(algorithm, operation, problem, device)
        for later in upcoming(dtype) if upcoming else ():
            with suppress(Unsuited):
                gpu.start(algorithm, *later, device)
        execute = gpu.prepared(algorithm, operation, problem, device)
    if float32_dw:
        own_dtype = sys.modules["torch"].float32
    strides = tuple(step * unit for step in steps[result])
    return PlannedCall(execute, (names[0], names[1], result), (shapes[result], strides, own_dtype))


@cache
def _library_of(*kinds: type) -> type[CupyQueue] | type[TorchQueue] | None:
    """The library whose own arrays all three are. The last, the bias, may be None."""
    cupy, torch = sys.modules.get("cupy"), sys.modules.get("torch")
    given = set(kinds[:2] if kinds[2] is NoneType else kinds)
    if cupy and given == {cupy.ndarray}:
        return CupyQueue
    return TorchQueue if torch and given <= {torch.Tensor, torch.nn.Parameter} else None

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
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from convlab.core.arrays import array_module, check_room
from convlab.core.dtypes import DType
from convlab.core.layouts import Array, Shape, is_channels_last, reorder
from convlab.core.spec import ConvSpec
from convlab.cuda import gpu
from convlab.cuda.device import require_cupy
from convlab.cuda.driver import relaxed_capture
from convlab.cuda.executor import Executor
from convlab.cuda.plans.planning import (
    ARRAYS,
    GRADIENTS,
    HALVES,
    Problem,
    Task,
    Unsuited,
    dense_strides,
)
from convlab.cuda.queues import CupyQueue, Form, TorchQueue

MOST_CALLS = 4096  # that are remembered
ALGORITHMS = {"auto", *gpu.NAMES} - {"cuda:im2col"}  # cuBLAS would not follow PyTorch's stream
FLOATS = *HALVES, "float32", "float64"  # integers need a check for overflow on every call


class Request(NamedTuple):
    """What a caller wants, with its arguments checked."""

    task: Task
    algorithm: Any
    spec: ConvSpec
    memory: str | None = None  # the order of the result's axes; by default, the first input's
    # As under PyTorch's autocast: w's gradient is float32, and so may w and the bias be. They are
    # then rounded, and the rounded w is one more result.
    autocast: bool = False
    # From the dtype, the calls that should follow. Their kernels are compiled meanwhile.
    upcoming: Callable[[DType], Iterable[tuple[Task, Problem]]] | None = None


class PlannedCall(NamedTuple):
    """An operation on arrays of one form each, ready to launch."""

    execute: Executor
    results: dict[str, tuple[Shape, Shape, Any]]  # shape, strides and dtype, by the plan's names


_calls: dict[tuple[Any, ...], PlannedCall | None] = {}


def run(
    arrays: dict[str, Any], settings: Hashable, request: Callable[[], Request]
) -> list[Array] | None:
    """Launch a call and give its results, or None unless kernels can take the arrays as they are.

    `arrays` go by their names in ARRAYS, and the first is an image. `settings` stands for all else
    that `request()` depends on, which is called only for a new kind of call.
    """
    values = arrays.values()
    library = _library_of(*map(type, values))
    if library is None or (library is TorchQueue and not next(iter(values)).is_cuda):
        return None
    queue, forms, given = library(), [], {}
    for name, array in arrays.items():
        given[name], form = library.describe(array)
        forms.append(form)
    key = settings, *forms
    if queue.device != (device := forms[0][0]):
        with queue.on_device(device):
            return run(arrays, settings, request)
    try:
        call = _calls[key]
    except KeyError:
        if len(_calls) >= MOST_CALLS:
            _calls.clear()
        call = _calls[key] = _plan(library, request, dict(zip(arrays, forms, strict=True)))
    if call is None:
        return None
    results = []
    for name, (shape, strides, dtype) in call.results.items():
        results.append(result := queue.empty(shape, strides, dtype))
        given[name] = library.address(result)
    call.execute(given, queue)
    return results


@contextmanager
def beside(array: Any) -> Iterator[None]:
    """For the other route: work on a CuPy array's device, even while a graph is captured."""
    if array_module(array).__name__ != "cupy":
        yield
        return
    require_cupy()
    with array.device, relaxed_capture():
        yield


def _plan(
    library: Any, request: Callable[[], Request], forms: dict[str, Form]
) -> PlannedCall | None:
    first = next(iter(forms.values()))
    device, _, _, own_dtype, _ = first
    dtype_name = str(own_dtype).removeprefix("torch.")
    ranks_fit = all(len(form[1]) == (1 if name == "bias" else 4) for name, form in forms.items())
    if dtype_name not in FLOATS or not ranks_fit or any(f[0] != device for f in forms.values()):
        return None
    task, algorithm, spec, memory, autocast, upcoming = request()
    if not isinstance(algorithm, str) or algorithm not in ALGORITHMS or spec.flip or spec.N == 0:
        return None
    exact_dtype = sys.modules["torch"].float32 if autocast else own_dtype  # of the parameters
    unlike = {name: form[3] for name, form in forms.items() if form[3] != own_dtype}
    if unlike and unlike != {name: exact_dtype for name in ("w", "bias") if name in forms}:
        return None

    import_module("ml_dtypes")  # it teaches NumPy the name "bfloat16"
    dtype = np.dtype(dtype_name)
    unit = dtype.itemsize if library is CupyQueue else 1  # CuPy's strides count bytes
    steps = {name: tuple(step // unit for step in form[2]) for name, form in forms.items()}
    aligned = {name: form[4] for name, form in forms.items()}
    if steps.setdefault("bias", (1,)) != (1,):
        return None
    axes = {"x": spec.layout, "w": spec.filter_layout, "y": spec.layout}  # the caller's
    usual = {"x": "NCHW", "w": "KCRS", "y": "NCHW"}
    shapes = {"x": spec.input_shape, "w": spec.filter_shape, "y": spec.output_shape}
    shapes["bias"] = (spec.K,)
    if task in GRADIENTS:
        results = GRADIENTS[task]  # each with the array whose shape and strides it has
    else:
        result = ARRAYS[task][-1]
        if memory is None:
            is_last = is_channels_last(SimpleNamespace(shape=first[1], strides=first[2]))
            memory = "NHWC" if axes[result] == "NCHW" and is_last else axes[result]
        steps[result] = dense_strides(shapes[result], axes[result], memory)
        aligned[result], results = True, {result: result}
    has_dw = "w" in results.values()
    if unlike and not has_dw:
        results["rounded"] = "w"

    x, w, y = (reorder(steps[name], axes[name], usual[name]) for name in "xwy")
    flags = "bias" in forms, aligned["x"], aligned["w"], aligned["y"]
    problem = Problem(spec.with_small_steps, dtype, x, w, y, *flags)
    problem = replace(problem, float32_w=autocast if has_dw else bool(unlike))
    if len(results) > 1 and problem.w_order is None:  # no result can lie as this w does
        return None
    algorithm, cupy = "cuda" if algorithm == "auto" else algorithm, require_cupy()
    with cupy.cuda.Device(device), relaxed_capture():
        check_room(cupy, shapes[next(iter(results.values()))], dtype, "The result")
        gpu.start(algorithm, task, problem, device)
        for later in upcoming(dtype) if upcoming else ():
            with suppress(Unsuited):
                gpu.start(algorithm, *later, device)
        execute = gpu.prepared(algorithm, task, problem, device)

    def form_of(name: str) -> tuple[Shape, Shape, Any]:
        its_dtype = exact_dtype if has_dw and name != "x" else own_dtype
        return shapes[name], tuple(step * unit for step in steps[name]), its_dtype

    return PlannedCall(execute, {name: form_of(like) for name, like in results.items()})


@cache
def _library_of(*kinds: type) -> type[CupyQueue] | type[TorchQueue] | None:
    """The library whose own arrays they all are."""
    cupy, torch = sys.modules.get("cupy"), sys.modules.get("torch")
    if cupy and set(kinds) == {cupy.ndarray}:
        return CupyQueue
    return TorchQueue if torch and set(kinds) <= {torch.Tensor, torch.nn.Parameter} else None

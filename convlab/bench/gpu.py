"""Time the kernels and cuDNN on the same arrays, and check each result against float64."""

import datetime
from collections.abc import Iterator, Sequence
from contextlib import nullcontext, suppress
from dataclasses import replace
from functools import partial
from itertools import product
from typing import Any, NamedTuple

import ml_dtypes  # noqa: F401, it teaches NumPy the name "bfloat16"
import numpy as np
from tqdm import tqdm

from convlab.bench import cudnn, network, timing
from convlab.bench.figures import CUDNN, CUDNN_TF32, GRADIENTS, Layer, Timing
from convlab.bench.layers import elements, flops, load_layers
from convlab.bench.results import Run
from convlab.bench.table import LAYOUTS
from convlab.core.layouts import DEFAULT_FILTER_LAYOUT, Array, permute
from convlab.core.spec import ConvSpec, Operation
from convlab.cuda import gpu
from convlab.cuda.compiler import compiled
from convlab.cuda.device import card_name, require_cupy
from convlab.cuda.plans.planning import ARRAYS, Problem, Unsuited
from convlab.cuda.plans.steps import Plan
from convlab.ops import conv2d, conv2d_backward_data, conv2d_backward_filter

DTYPES = ("float16", "float32")
MOST_ERROR = {"float16": 1e-3, "bfloat16": 8e-3, "float32": 1e-5}

LADDER_LAYER = "resnet_3x3_64"
QUICK_LAYERS = ("resnet_stem_7x7_s2", "resnet_1x1_reduce", "mobilenet_dw_3x3")


class Workload(NamedTuple):
    layer: str
    spec: ConvSpec
    dtype: str
    layout: str
    algorithms: Sequence[str]
    operation: Operation = "forward"

    @property
    def laid_out(self) -> ConvSpec:
        filter_layout = DEFAULT_FILTER_LAYOUT[self.layout]
        return replace(self.spec, layout=self.layout, filter_layout=filter_layout)


def measure() -> Run:
    """Some seconds on this machine's GPU: four layers, and the ladder on one of them."""
    layers = load_layers(64)
    cases = [Workload(name, layers[name], "float16", "NHWC", ["cuda"]) for name in QUICK_LAYERS]
    cases += [Workload(LADDER_LAYER, layers[LADDER_LAYER], t, "NHWC", gpu.NAMES) for t in DTYPES]
    # The ladder is drawn against cuDNN's better layout, which in float32 can be NCHW.
    cases.append(Workload(LADDER_LAYER, layers[LADDER_LAYER], "float32", "NCHW", ["cuda"]))
    return _run(cases, progress=False)


def measure_all(
    layers: dict[str, ConvSpec],
    algorithms: Sequence[str],
    gradients: bool = False,
    resnet: bool = False,
) -> Run:
    """Each layer in each dtype: forward in both layouts, and its gradients with channels last."""
    cases, cupy = [], require_cupy()
    is_new = int(cupy.__version__.split(".")[0]) >= 14
    has_bfloat16 = is_new and gpu.card(cupy.cuda.Device().id).capability >= 80
    dtypes = ("float16", "bfloat16", "float32") if has_bfloat16 else DTYPES
    for (name, spec), dtype in product(layers.items(), dtypes):
        names = ["cuda"] if dtype == "bfloat16" else algorithms  # its ladder is float16's
        cases += [Workload(name, spec, dtype, layout, names) for layout in LAYOUTS]
        if gradients:
            cases += [Workload(name, spec, dtype, "NHWC", ["cuda"], each) for each in GRADIENTS]
    run = _run(cases, progress=True)
    if resnet:
        run.networks.extend(network.measure(run.batch, with_torch="cuDNN" in run.versions))
    return run


def _run(cases: list[Workload], progress: bool) -> Run:
    cupy = require_cupy()
    device = cupy.cuda.Device()
    peers = cudnn.versions()
    plans = [dict(_plans(case)) for case in cases]
    for launch in (launch for each in plans for plan in each.values() for launch in plan.launches):
        compiled(launch, device.id)  # all of them first, since a busy CPU would spoil the timing
    dtypes = list(dict.fromkeys(case.dtype for case in cases))
    # In order of rising power draw, so that none is slowed by the one before.
    bandwidth = timing.bytes_per_second()
    rates = {dtype: timing.flops_per_second(dtype) for dtype in reversed(dtypes)}
    timings: dict[str, list[Timing]] = {case.operation: [] for case in cases}
    bar = tqdm(cases, unit="case", leave=False, disable=None if progress else True)
    for case, its_plans in zip(bar, plans, strict=True):
        bar.set_description(f"{case.layer}, {case.dtype}, {case.layout}, {case.operation}")
        timings[case.operation] += _time_case(case, its_plans, with_cudnn=bool(peers))
        cupy.get_default_memory_pool().free_all_blocks()
    nvrtc = ".".join(map(str, cupy.cuda.nvrtc.getVersion()))
    return Run(
        card=card_name(device.id),
        date=datetime.date.today().isoformat(),
        versions={"CuPy": cupy.__version__, "NVRTC": nvrtc} | peers,
        batch=cases[0].spec.N,
        bytes_per_second=bandwidth,
        flops_per_second={dtype: rates[dtype] for dtype in dtypes},
        layers={case.layer: Layer(flops(case.spec), elements(case.spec)) for case in cases},
        timings=timings.pop("forward", []),
        gradients=timings,
    )


def _time_case(case: Workload, plans: dict[str, Plan], with_cudnn: bool) -> Iterator[Timing]:
    cupy, spec = require_cupy(), case.laid_out
    shapes = {"x": spec.input_shape, "w": spec.filter_shape, "y": spec.output_shape}
    first, second, *_, result = ARRAYS[case.operation]
    inputs = timing.input_sets([shapes[first], shapes[second]], case.dtype)
    # The filter's gradient needs the whole batch. Otherwise the last image is checked.
    checked = slice(None) if result == "w" else slice(-1, None)
    a, b = (array.astype(float) for array in inputs[0])
    expected = _convolve(case.operation, spec, "cuda:direct", a[checked], b)().get()

    def measured(algorithm: str, calls: list[timing.Call], capture: timing.Capture) -> Timing:
        found, is_ours = cupy.from_dlpack(calls[0]()), algorithm in gpu.NAMES
        found = found if is_ours else permute(found, "NCHW", spec.layout)
        error = timing.relative_error(found[checked].astype(float).get(), expected)
        if is_ours and not error < MOST_ERROR[case.dtype]:
            raise RuntimeError(f"{algorithm} is wrong on {case}: its error is {error:.1e}.")
        time = timing.microseconds(calls, capture, rest=not algorithm.startswith("cuda:"))
        return Timing(case.layer, case.dtype, case.layout, algorithm, round(time, 2), error)

    for algorithm, plan in plans.items():
        calls = [_convolve(case.operation, spec, algorithm, *pair) for pair in inputs]
        is_cublas = plan.name == "im2col"  # which CuPy refuses to capture
        found = measured(algorithm, calls, nullcontext if is_cublas else timing.cupy_graph)
        if algorithm == "cuda":
            host = round(timing.host_microseconds(calls[0]), 1)
            found = replace(found, kernel=plan.name, host_microseconds=host)
        yield found
    if with_cudnn and case.operation == "forward":
        for name in (CUDNN, CUDNN_TF32) if case.dtype == "float32" else (CUDNN,):
            calls = [cudnn.convolution(spec, x, w, tf32=name == CUDNN_TF32) for x, w in inputs]
            yield measured(name, calls, cudnn.graph)
    elif with_cudnn:
        unread = cupy.empty(shapes[result], case.dtype)
        named = [{first: a, second: b, result: unread} for a, b in inputs]
        calls = [cudnn.gradient(case.operation, spec, n["x"], n["w"], n["y"]) for n in named]
        yield measured(CUDNN, calls, cudnn.graph)


def _convolve(operation: Operation, spec: ConvSpec, name: str, a: Array, b: Array) -> timing.Call:
    """The public function, on its two arrays."""
    settings = spec.stride, spec.padding, spec.dilation, spec.G
    options: dict[str, Any] = {"layout": spec.layout, "algorithm": name}
    if operation == "backward_data":
        shape = len(a), *spec.input_shape[1:]
        return partial(conv2d_backward_data, a, b, shape, *settings, **options)
    if operation == "backward_filter":
        return partial(conv2d_backward_filter, a, b, spec.filter_shape, *settings, **options)
    return partial(conv2d, a, b, None, *settings, **options)


def _plans(case: Workload) -> Iterator[tuple[str, Plan]]:
    """The algorithms that suit the problem. Their kernels start to compile."""
    problem = Problem.dense(case.laid_out, np.dtype(case.dtype))
    device = require_cupy().cuda.Device().id
    for algorithm in case.algorithms:
        with suppress(Unsuited):
            yield algorithm, gpu.start(algorithm, case.operation, problem, device)

"""Every kernel on the simulator, where a race or a stray access raises."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import convlab
from convlab.core.parsing import conv_spec
from convlab.cuda.executor import Executor
from convlab.cuda.plans import choose, winograd
from convlab.cuda.plans.planning import Card, Problem
from convlab.cuda.simulated import Simulator
from tests.cuda.cases import (
    DTYPES,
    EVERY_KERNEL,
    H100,
    HOPPER,
    KERNELS_OF,
    T4,
    layer_case,
    random_case,
)


def run(name, case, card):
    def place(flat):
        return lambda start: flat[start:], lambda: flat

    return case.run(f"cuda_sim:{name}", card, Simulator(), Simulator(), place)


def seeds(task, name, dtype):
    """A kernel gets both seeds for each task and for each type, but not for each pair of them."""
    if len(DTYPES[name]) == 1:
        return range(2)
    return [(list(KERNELS_OF).index(task) + DTYPES[name].index(dtype)) % 2]


@pytest.mark.parametrize(
    ("task", "name", "dtype", "seed"),
    [(*kernel, seed) for kernel in EVERY_KERNEL for seed in seeds(*kernel)],
)
def test_against_float64(task, name, dtype, seed):
    """Seed 0 has channels first. Seed 1 has channels last, NaN and infinities."""
    case = random_case(name, dtype, seed, task, small=True)
    if seed:
        case.spoil()
    # On a card with one multiprocessor, even a small problem gets the large tiles.
    card = H100 if name in HOPPER or dtype == "bfloat16" else T4
    case.check(run(name, case, Card(card.capability, 1) if seed else card))


@pytest.mark.parametrize("dtype", ["float16", "float32"])
def test_the_filter_gradient_first_copies_images_that_have_channels_first(dtype, monkeypatch):
    monkeypatch.setattr(choose, "FEW_TERMS", 0)
    case = layer_case("backward_filter", dtype, (2, 24, 5, 7), (16, 24, 2, 3))
    assert [launch.name for launch in case.plan("cuda", T4).launches[:2]] == ["channels_last"] * 2
    case.check(run("", case, T4))


@pytest.mark.parametrize(("task", "kernels"), [("backward_data", 3), ("backward_filter", 1)])
def test_windows_that_lie_side_by_side_are_taken_a_row_at_a_time(task, kernels, monkeypatch):
    monkeypatch.setattr(choose, "FEW_TERMS", 0)
    case = layer_case(task, "float32", (2, 3, 7, 8), (9, 3, 3, 4), "NHWC", ((3, 4), 0, 1, 1))
    plan = case.plan("cuda", T4)
    assert [launch.name for launch in plan.launches].count(plan.name) == kernels
    case.check(run("", case, T4))


@pytest.mark.parametrize("task", ["forward", "backward_data", "backward_filter"])
@pytest.mark.parametrize(
    ("input_shape", "filter_shape", "settings"),
    [
        ((3, 48, 9, 11), (48, 24, 3, 3), (2, 1, 1, 2)),
        ((1, 8, 12, 10), (8, 1, 5, 5), (2, 2, 1, 8)),
    ],
)
def test_small_groups_at_stride_2(task, input_shape, filter_shape, settings):
    case = layer_case(task, "float16", input_shape, filter_shape, "NHWC", settings)
    case.spoil()
    case.check(run("diagonal", case, H100))


@pytest.mark.parametrize(("taps", "stride", "filters"), [(7, 2, 64), (3, 1, 24), (4, 4, 96)])
def test_the_filter_gradient_of_a_stem(taps, stride, filters):
    shapes, settings = ((2, 3, 13, 21), (filters, 3, taps, taps)), (stride, 1, 1, 1)
    case = layer_case("backward_filter", "float16", *shapes, "NHWC", settings)
    case.x[1, 2, -1, -1] = np.nan
    case.check(run("stem_wgmma", case, H100))


@pytest.mark.parametrize("task", ["forward", "backward_filter"])
def test_winograd_in_parts(task, monkeypatch):
    monkeypatch.setattr(winograd, "MOST_SCRATCH", 2 * 36 * 8)  # two of these images
    case = layer_case(task, "float32", (3, 4, 5, 6), (4, 4, 3, 3))
    names = [launch.name for launch in case.plan("cuda:winograd", T4).launches]
    assert names.count("winograd_inputs") == 2
    case.x[1, 2, 0, 4] = np.nan
    case.check(run("winograd", case, T4))


@pytest.mark.parametrize(("task", "result"), [("forward", "y"), ("backward_data", "x")])
def test_float32_parameters_are_rounded_first(task, result):
    spec = conv_spec((2, 5, 6, 24), (16, 3, 3, 24), 2, 1, 1, 1, "NHWC")
    problem, rng = Problem.dense(spec, np.dtype("float16"), True), np.random.default_rng(0)
    sizes = {"x": 1440, "y": 288, "w": 3456, "bias": spec.K if task == "forward" else spec.C}
    exact = {name: rng.standard_normal(size, "float32") for name, size in sizes.items()}
    right, found = ({name: a.astype("float16") for name, a in exact.items()} for _ in range(2))
    found |= {"w": exact["w"], "bias": exact["bias"], "rounded": np.zeros(3456, "float16")}
    for arrays, float32_w in (right, False), (found, True):
        plan = choose.plan("cuda:tma", replace(problem, float32_w=float32_w), H100, task)
        Executor(plan, problem.dtype, Simulator())(arrays, Simulator())
    assert_array_equal(found["rounded"], right["w"])
    assert_array_equal(found[result], right[result])


@pytest.mark.parametrize(("filters", "taps", "groups"), [(72, 1, 1), (16, 3, 2), (16, 3, 16)])
def test_both_gradients_from_one_plan(filters, taps, groups, monkeypatch):
    monkeypatch.setattr(choose, "FEW_TERMS", 0)
    shapes = (3, 9, 11, 16), (filters, taps, taps, 16 // groups)
    spec, rng = conv_spec(*shapes, 1, "same", 1, groups, "NHWC"), np.random.default_rng(0)
    x, w, y = (rng.integers(-1, 2, s).astype("float16") for s in (*shapes, spec.output_shape))
    arrays = {"x": x, "w": w, "y": y, "dx": x * np.nan, "dw": w * np.nan}
    plan = choose.plan("cuda", Problem.dense(spec, x.dtype), Card(90, 4), "both_gradients")
    Executor(plan, x.dtype, Simulator())({n: a.ravel() for n, a in arrays.items()}, Simulator())
    options = {"padding": "same", "groups": groups, "layout": "NHWC"}
    assert_array_equal(arrays["dx"], convlab.conv2d_backward_data(y, w, x.shape, **options))
    assert_array_equal(arrays["dw"], convlab.conv2d_backward_filter(x, y, w.shape, **options))


@pytest.mark.parametrize(("dtype", "result"), [("float16", "float32"), ("float64", "float64")])
def test_a_gate_gets_the_gradient_of_its_bias_too(dtype, result):
    spec, rng = conv_spec((70, 3, 1, 1), (37, 3, 1, 1), 1, 0, 1, 1), np.random.default_rng(0)
    x, w, y = (rng.integers(-9, 9, shape).astype(dtype) for shape in [(70, 3), (37, 3), (70, 37)])
    arrays = {"x": x, "w": w, "y": y, "dx": x * np.nan, "dw": np.full(w.shape, np.nan, result)}
    arrays["db"] = np.full(37, np.nan, result)
    problem = replace(Problem.dense(spec, x.dtype), float32_w=result == "float32")
    execute = Executor(choose.plan("cuda", problem, H100, "all_gradients"), x.dtype, Simulator())
    execute({name: array.ravel() for name, array in arrays.items()}, Simulator())
    for name, right in {"dx": y @ w, "dw": y.T @ x, "db": y.sum(0)}.items():
        assert_array_equal(arrays[name], right)


@pytest.mark.parametrize("name", ["coalesced", "im2col", "implicit_gemm"])
def test_a_row_of_a_view_by_the_public_name(name):
    x = np.arange(2 * 11 * 4, dtype=np.float32).reshape(2, 11, 4)[:, None, ::-2]
    w = np.arange(5 * 3 * 4, dtype=np.float32).reshape(5, 1, 3, 4)
    options = {"stride": (10**12, 2), "dilation": (10**12, 1), "layout": "NHWC", "flip": True}
    y = convlab.conv2d(x, w, **options, algorithm=f"cuda_sim:{name}")
    assert_array_equal(y, convlab.conv2d(x, w, **options), strict=True)

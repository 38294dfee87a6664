from itertools import islice

import numpy as np
import pytest

from benchmarks.estimate.judge import scores, textbook
from convlab import KernelError, bench
from convlab.bench.layers import load_layers
from convlab.cuda.estimated import estimate_rung
from convlab_sim import estimate

COPY = """__global__ void copy(const float* x, float* y, int step) {
    size_t i = blockIdx.x * blockDim.x + threadIdx.x;
    y[i] = x[i * step] + 1;
}"""


def copy(n, step=1, **options):
    arrays = np.zeros(n * step, np.float32), np.zeros(n, np.float32)
    return estimate(COPY, "copy", n // 512, 512, (*arrays, step), **options)


def test_kernels_that_it_was_not_fitted_to():
    """A third of the set that benchmarks/estimate/judge.py has."""
    cases = list(islice(textbook(), 0, None, 3))
    predicted = [estimate(*case.launch, card=case.card).microseconds for case in cases]
    errors, in_order, _ = scores(cases, predicted)
    assert np.median(errors) <= 1.2
    assert np.mean(in_order) >= 0.9


@pytest.mark.parametrize(
    ("rung", "dtype"), [("tiled", "float32"), ("tensor_cores", "float16"), ("tma", "float16")]
)
def test_the_packages_own_kernels(rung, dtype):
    layer = "resnet_3x3_64"
    measured = bench.recorded(2).find(layer, dtype, f"cuda:{rung}", "NHWC").microseconds
    predicted = estimate_rung(rung, load_layers(64)[layer], dtype, "NHWC").microseconds
    assert 0.5 < predicted / measured < 2


def test_a_large_copy_is_bound_by_dram():
    result = copy(2**26)
    assert result.bound == "DRAM"
    assert result.limits["DRAM"] == pytest.approx(2**29 / 2.97e6, rel=0.05)
    assert max(result.limits.values()) < result.microseconds < sum(result.limits.values())


def test_other_cards_say_that_they_are_uncalibrated():
    h100, t4 = copy(2**22), copy(2**22, card="T4")
    assert "uncalibrated" in repr(t4)
    assert "uncalibrated" not in repr(h100)
    assert t4.microseconds > 5 * h100.microseconds
    with pytest.raises(ValueError, match=r"one of .*'H100'"):
        copy(512, card="H1000")


def test_the_arrays_are_left_alone():
    x, y = np.ones(512, np.float32), np.zeros(512, np.float32)
    estimate(COPY, "copy", 1, 512, (x, y, 1))
    assert not y.any()


def test_a_loop_of_a_billion_turns():
    spin = """__global__ void k(float* y, int n) {
        float v = y[0];
        for (int i = 0; i < n; i++) v = v * v + 1;
        y[0] = v;
    }"""
    short, long = (estimate(spin, "k", 1, 1, (np.zeros(1, "f4"), n)) for n in (10**6, 10**9))
    assert long.microseconds == pytest.approx(1000 * short.microseconds, rel=0.01)


@pytest.mark.parametrize(
    ("text", "size", "kind"),
    [
        (COPY, 100, "out_of_bounds"),
        (COPY.replace("y[i] =", "if (__builtin_clz(i) > step) y[i] ="), 512, "unsupported"),
        (COPY.replace("+ 1", "+ z"), 512, "compile"),
        (COPY.replace("y[i] =", "while (x[i] < 1) y[i] +="), 512, "step_limit"),
    ],
)
def test_a_kernel_that_cannot_be_timed(text, size, kind, monkeypatch):
    monkeypatch.setattr("convlab_sim.machine.STEP_LIMIT", 50_000)
    with pytest.raises(KernelError) as caught:
        estimate(text, "copy", 1, 512, (np.zeros(size, "f4"), np.zeros(512, "f4"), 1))
    assert caught.value.kind == kind


def test_a_warp_counts_with_one_atomic():
    source = "__global__ void k(TYPE* total) { atomicAdd(total, 1); }"
    whole, real = (
        estimate(source.replace("TYPE", name), "k", 1000, 256, (np.zeros(1, dtype),)).limits
        for name, dtype in [("int", "i4"), ("float", "f4")]
    )
    assert real["atomics"] == pytest.approx(32 * whole["atomics"])


def test_constants_that_the_optimiser_drops_may_still_be_given():
    source = "__constant__ float w[3]; __global__ void k(float* y) { float unused = w[0]; *y = 1; }"
    launch, w = (source, "k", 1, 1, (np.zeros(1, "f4"),)), np.ones(3, "f4")
    assert estimate(*launch, constants={"w": w}).microseconds == estimate(*launch).microseconds
    with pytest.raises(KernelError, match="called 'v'"):
        estimate(*launch, constants={"v": w})

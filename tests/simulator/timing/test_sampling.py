"""The optimised kernel computes what the written one does, and skipped turns are counted right."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from convlab import simulate
from convlab_sim.timing.checked import CheckedLaunch
from convlab_sim.timing.measure import SampledLaunch
from convlab_sim.timing.model import total
from tests.simulator.test_correct_kernels import CASES, X


def run_in_full(*launch):
    return CheckedLaunch(*launch).run_blocks(np.random.default_rng(0))[0]


@pytest.mark.parametrize(
    ("source", "grid", "block", "shared_mem", "expected"),
    [case for case in CASES if np.prod(case.values[1]) * np.prod(case.values[2]) < 2048],
)
def test_the_optimised_result(source, grid, block, shared_mem, expected):
    y = np.zeros(expected.shape, np.float32)
    run_in_full(source, "k", grid, block, (X, y), shared_mem)
    assert_array_equal(y, expected)


@pytest.mark.parametrize(
    "loops",
    [
        "for (int j = 0; j < n; j++) sum += x[j * 64 + t];",
        "for (int j = 64 * n - 1 - t; j >= 0; j -= 64) sum += x[j];",
        "for (const float* p = x + t * n; p != x + (t + 1) * n; p++) sum += *p;",
        "for (int j = 0; j < n - 3 * t; j++) sum += x[j * 64 + t];",
        "for (int a = 0; a < n / 20; a++) for (int b = 0; b < n / 5; b++) sum += x[a * n + b + t];",
        "for (int j = 0, c = 0; j < n; j++) { sum += x[c * 64 + t]; if (++c == 5) c = 0; }",
        "for (int j = 0; j < n; j += x[j] > 0 ? 2 : 1) sum += x[j * 64 + t];",
        "for (int j = 0; j < ceil(n / 2.0); j++) sum += x[j * 64 + t];",
        "for (int j = 0; j < n;) if (x[j] > 0) j *= 2; else sum += x[j++ * 64 + t];",
        "for (int j = 0; j < n; j++) { if (x[j] > 0) break; sum += x[j * 64 + t]; }",
    ],
)
def test_skipping_keeps_the_counts(loops):
    source = f"""__global__ void k(const float* x, float* y, int n) {{
        int t = threadIdx.x; float sum = 0; {loops} y[t] = sum; }}"""
    x = np.zeros(64 * 500, np.float32)
    x[300] = 1
    launch = source, "k", 1, 64, (x, np.zeros(64, np.float32), 500)
    sampled, whole = (
        total(SampledLaunch(*launch).measure().lines),
        total(run_in_full(*launch).lines),
    )
    for kind in "float", "integer", "memory", "passes", "sectors loaded":
        assert sampled[kind] == pytest.approx(whole[kind], rel=0.2), kind


@pytest.mark.parametrize(
    "result",
    [
        "v >> 3 | v << 29",
        "v >> (t & 31) | v << (-t & 31)",
        "v << 24 | v >> 24 | (v & 0xff00) << 8 | (v >> 8 & 0xff00)",
        "__brev(v) + ((v & (v - 1)) == 0)",
        "(v + 99999 * t < v ? ~0u : v + 99999 * t) - (v > 77777 ? v - 77777 : 0)",
        "pair(v).x * pair(t).y",
        "[=] { int sum = 0; for (int i = 0; i < t; i++) sum += i * i; return sum; }()",
        "!(v * 0.5f > 1e9f) + abs(int(v))",
        "(t > 5) - (t < 5) + 3 * ((int(v) > t) - (int(v) < t)) + 9 * ((v > 9) - (v < 9))",
        "(short)min(max((short)v + (short)(v >> 9), -32768), 32767)",
        "(short)min(max((short)v - (short)(v >> 9), -32768), 32767)",
        "[=] { auto a = ~0ull - t, s = a + v % 64; return s < a ? ~0ull : s; }()",
        "(v * 77ull & (v * 77ull - 1)) == 0",
        "[=] { if (t >= 20) return 0; int s = __shfl_down_sync(0xfffff, t, 4);"
        " return t + 4 < 20 ? s : t; }()",
    ],
)
def test_what_only_the_optimiser_writes(result):
    source = f"""__device__ __noinline__ uint2 pair(unsigned v) {{ return {{v, v + 1}}; }}
    __global__ void k(unsigned* y) {{
        int t = threadIdx.x; unsigned v = t * 2654435761u; y[t] = {result}; }}"""
    expected, y = np.zeros((2, 64), np.uint32)
    simulate(source, "k", 1, 64, (expected,))
    run_in_full(source, "k", 1, 64, (y,))
    assert_array_equal(y, expected)

import numpy as np
import pytest

from benchmarks.estimate.launches import TALL, group_product, source
from convlab_sim import estimate

Y = np.zeros(2**22, np.float32)


def run(body, blocks=1024, threads=256, before="", bounds="", shared_mem=0):
    text = f"""{before} __global__ void {bounds} k(const float* x, float* y, int n) {{
        int t = threadIdx.x, i = blockIdx.x * blockDim.x + t;
        {body}
    }}"""
    return estimate(text, "k", blocks, threads, (Y, Y.copy(), 64), shared_mem)


def sums(side, **options):
    """The same multiplications in all, with side x side sums for each thread."""
    body = f"""float sum[{side}][{side}] = {{}};
        for (int c = 0; c < n; c++)
            for (int a = 0; a < {side}; a++)
                for (int b = 0; b < {side}; b++) sum[a][b] += x[(c + a) * 256 + t] * x[c * 64 + b];
        for (int a = 0; a < {side} * {side}; a++)
            y[a * gridDim.x * 128 + i] = sum[a / {side}][a % {side}];"""
    return run(body, 2**15 // side**2, 128, **options)


def test_too_many_sums_leave_the_registers():
    few, many, too_many = sums(4), sums(8), sums(32)
    assert 16 < few.registers < 64 < many.registers < 128
    assert (few.spills, many.spills, too_many.spills) == (0, 0, 4096)
    assert many.occupancy < few.occupancy
    assert many.occupancy_limit == "registers"
    assert too_many.microseconds > 3 * few.microseconds
    assert "local memory" in too_many.report()


def test_launch_bounds_trade_spills_for_occupancy():
    bound = sums(8, bounds="__launch_bounds__(128, 8)")
    assert (bound.registers, bound.occupancy) == (64, 0.5)
    assert bound.spills > 0


def test_an_array_that_is_indexed_at_run_time_is_in_local_memory():
    body = "float own[8]; for (int j = 0; j < 8; j++) own[j] = x[j]; y[i] = own[INDEX];"
    assert [run(body.replace("INDEX", index)).spills for index in ("3", "t % 8")] == [0, 32]


def test_clearing_a_local_array_counts_for_its_line():
    result = run("float own[512] = {};\nfor (int j = 0; j < n; j++) own[j + t]++;\ny[i] = own[n];")
    assert sum(result.lines.values()) == pytest.approx(1)
    assert result.lines[3] > 0.05


@pytest.mark.parametrize(
    ("threads", "shared_mem", "occupancy", "limit"),
    [(256, 0, 1, "warps"), (32, 0, 0.5, "blocks"), (256, 100_000, 0.25, "shared memory")],
)
def test_occupancy_and_its_limit(threads, shared_mem, occupancy, limit):
    result = run("y[i] = 1;", threads=threads, shared_mem=shared_mem)
    assert (result.occupancy, result.occupancy_limit) == (occupancy, limit)


@pytest.mark.parametrize(("test", "divergence"), [("t % 4", 0.75), ("t / 32 % 4", 0)])
def test_divergence(test, divergence):
    loop = "for (int j = 0; j < 99 * n; j++) v = v * v + 1;"
    result = run(f"float v = t; if ({test} == 0) {loop} y[i] = v;")
    assert result.divergence == pytest.approx(divergence, abs=0.02)


def test_the_time_falls_on_the_line_with_bank_conflicts():
    body = """__shared__ float s[32][32]; float v = 0;
        for (int j = 0; j < 32; j++) s[j][t % 32] = j;
        for (int j = 0; j < n; j++) v += s[t % 32][j % 31];
        y[i] = v;"""
    result = run(body)
    assert sum(result.lines.values()) == pytest.approx(1)
    assert result.lines[5] > 0.9
    assert "-way bank conflicts" in result.report(lines=1)


def test_constant_memory_serves_one_address_at_a_time():
    body = "float v = 0; for (int j = 0; j < 64; j++) v += w[j * 32 + WHO % 32] * i; y[i] = v;"
    same, spread = (
        run(body.replace("WHO", who), before="__constant__ float w[2048];")
        for who in ("blockIdx.x", "t")
    )
    assert spread.bound == "constant cache"
    assert spread.microseconds > 5 * same.microseconds


@pytest.mark.parametrize("is_idle", ["blockIdx.x >= 264", "blockIdx.x % 50", "blockIdx.x < 12936"])
def test_idle_blocks_cost_only_their_start(is_idle):
    work = "float v = 0; for (int j = 0; j < 64 * n; j++) v += x[j % 9 * 256 + t]; y[i] = v;"
    tight, wide = run(work, 264), run(f"if ({is_idle}) return; {work}", 13_200)
    limit = "L1 cache and shared memory"
    assert 0.9 < wide.limits[limit] / tight.limits[limit] < 1.1


def test_a_ring_of_stages_hides_the_wait_for_tma():
    launches = (group_product(TALL, 2, 128, n, lag=0, boxed=1, blocks=132) for n in (1, 5))
    single, ring = (estimate(source("fitted_products"), *each.on_host()) for each in launches)
    assert single.bound == "latency"
    assert "waits for a copy" in single.report()
    assert ring.microseconds < single.microseconds / 1.5
    assert ring.limits["tensor cores"] == pytest.approx(48 * 1024 * 128 * 1152 / 470e6, rel=0.1)

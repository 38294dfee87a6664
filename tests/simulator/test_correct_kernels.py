"""Correct kernels, in many styles: each must give the right result and raise no alarm."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import signal

from convlab import launch, simulate
from convlab_sim.compiler import portable
from tests.cuda.nvrtc import compile_log

X = np.random.default_rng(0).integers(-9, 10, (20, 24)).astype(np.float32)
FLAT = X.ravel()  # 480 numbers
F = np.float32([[1, 2, 3], [4, 5, 6], [7, 8, 10]])
SAME = signal.correlate2d(X, F, mode="same")
T = np.arange(64)
INDEX = "int t = threadIdx.x, i = blockIdx.x * blockDim.x + t;"
ROW_COLUMN = """int tx = threadIdx.x, ty = threadIdx.y;
    int row = blockIdx.y * blockDim.y + ty, col = blockIdx.x * blockDim.x + tx;"""


def case(name, body, expected, grid=1, block=64, above="", shared_mem=0):
    source = f"{above}\n__global__ void k(const float* __restrict__ x, float* y) {{\n{body}\n}}"
    return pytest.param(source, grid, block, shared_mem, np.asarray(expected), id=name)


CASES = [
    case("early return", f"{INDEX} if (i >= 480) return; y[i] = 2 * x[i];", 2 * FLAT, 8),
    case(
        "arithmetic in PTX, whose other choice is unset",
        """int t = threadIdx.x, unset, chosen;
        asm("{ .reg .pred p; setp.ne.b32 p, %1, 64; selp.b32 %0, %1, %2, p; }"
            : "=r"(chosen) : "r"(t), "r"(unset));
        y[t] = chosen;""",
        T,
    ),
    case(
        "grid-stride loop",
        f"{INDEX} for (size_t j = i; j < 480; j += gridDim.x * blockDim.x) y[j] = -x[j];",
        -FLAT,
        3,
        50,
    ),
    case(
        "walking pointers",
        """const float *p = x + threadIdx.x * 24, *end = p + 24;
        float sum = 0;
        while (p != end) sum += *p++;
        *(y + (end - x) / 24 - 1) = sum;""",
        X.sum(1),
        block=20,
    ),
    case(
        "tree reduction",
        f"""{INDEX} __shared__ float s[64];
        s[t] = i < 480 ? x[i] : 0;
        __syncthreads();
        for (unsigned step = blockDim.x / 2; step > 0; step >>= 1) {{
            if (t < step) s[t] += s[t + step];
            __syncthreads();
        }}
        if (t == 0) atomicAdd(y, s[0]);""",
        [FLAT.sum()],
        8,
    ),
    case(
        "interleaved reduction in dynamic shared memory",
        f"""{INDEX} extern __shared__ float s[];
        s[t] = x[i];
        for (int step = 1; step < blockDim.x; step *= 2) {{
            __syncthreads();
            if (t % (2 * step) == 0 && t + step < blockDim.x) s[t] = fmaxf(s[t], s[t + step]);
        }}
        if (!t) y[blockIdx.x] = s[0];""",
        X.max(1),
        20,
        24,
        shared_mem=96,
    ),
    case(
        "shuffle reduction",
        f"""{INDEX} float v = x[i];
        for (int d = warpSize / 2; d; d /= 2) v += __shfl_down_sync(0xffffffff, v, d);
        if (t % 32 == 0) y[i / 32] = v;""",
        FLAT.reshape(15, 32).sum(1),
        5,
        96,
    ),
    case(
        "other shuffles and votes",
        f"""{INDEX} y[t] = __shfl_xor_sync(~0u, t, 5) + 100 * __shfl_up_sync(~0u, t, 2, 8)
            + 10000 * __shfl_sync(~0u, t, 3, 16) + __popc(__ballot_sync(~0u, t < 37))
            + __any_sync(~0u, t == 40) + 2 * __all_sync(~0u, t < 40);""",
        (T ^ 5)
        + 100 * np.where(T % 8 < 2, T, T - 2)
        + 10000 * (T // 16 * 16 + 3)
        + np.where(T < 32, 32 + 2, 5 + 1),
    ),
    case(
        "last warp with __syncwarp",
        f"""{INDEX} __shared__ volatile float s[64];
        s[t] = x[t];
        __syncthreads();
        if (t < 32) for (int d = 32; d; d /= 2) {{
            float v = s[t] + s[t + d];
            __syncwarp();
            s[t] = v;
            __syncwarp();
        }}
        if (t == 0) y[0] = s[0];""",
        [FLAT[:64].sum()],
    ),
    case(
        "scan with swapped buffers",
        f"""{INDEX} __shared__ float a[64], b[64];
        float *from = a, *to = b;
        a[t] = x[t];
        for (int d = 1; d < 64; d <<= 1) {{
            __syncthreads();
            to[t] = from[t] + (t >= d ? from[t - d] : 0.f);
            swap(from, to);
        }}
        y[t] = from[t];""",
        FLAT[:64].cumsum(),
        above="template <class T> __device__ void swap(T& a, T& b) { T c = a; a = b; b = c; }",
    ),
    case(
        "padded transpose",
        f"""{ROW_COLUMN} __shared__ float tile[8][8 + 1];
        if (row < 20 && col < 24) tile[ty][tx] = x[row * 24 + col];
        __syncthreads();
        row = blockIdx.x * 8 + ty, col = blockIdx.y * 8 + tx;
        if (row < 24 && col < 20) y[row * 20 + col] = tile[tx][ty];""",
        X.T,
        (3, 3),
        (8, 8),
    ),
    case(
        "shared histogram",
        f"""{INDEX} __shared__ unsigned bins[19];
        if (t < 19) bins[t] = 0;
        __syncthreads();
        if (i < 480) atomicAdd(&bins[(int)x[i] + 9], 1);
        __syncthreads();
        if (t < 19) atomicAdd(y + t, bins[t]);""",
        np.bincount(FLAT.astype(int) + 9),
        8,
    ),
    case(
        "local histogram",
        """int bins[19] = {};
        for (int j = 0; j < 24; j++) bins[int(x[threadIdx.x * 24 + j]) + 9]++;
        int most = 0;
        for (int count : bins) most = max(most, count);
        y[threadIdx.x] = most;""",
        [np.bincount(row.astype(int) + 9).max() for row in X],
        block=20,
    ),
    case(
        "compaction with a device counter",
        f"{INDEX} if (x[i] > 0) y[atomicAdd(&count, 1)] = 1;",
        np.ones((FLAT > 0).sum()),
        10,
        48,
        above="__device__ int count;",
    ),
    case(
        "maximum by compare and swap",
        f"""{INDEX} int *p = (int*)y, old = *p, assumed;
        do {{
            assumed = old;
            old = atomicCAS(p, assumed, __float_as_int(fmaxf(x[i], __int_as_float(assumed))));
        }} while (old != assumed);""",
        [9],
        10,
        48,
    ),
    case(
        "stencil with a constant filter",
        f"""{ROW_COLUMN} if (row < H && col < W) {{
            float sum = 0.0;
            for (int r = -1; r <= 1; r++) for (int s = -1; s <= 1; s++) {{
                if (row + r < 0 || row + r >= H) break;
                if (unsigned(col + s) >= W) continue;
                sum += AT(row + r, col + s) * f[r + 1][s + 1];
            }}
            y[row * W + col] = sum;
        }}""",
        SAME,
        (2, 2),
        (16, 16),
        above="""#include <stdio.h>
        #include <cuda_runtime.h>
        enum { H = 20, W = 24 };
        #define AT(i, j) __ldg(&x[(i) * W + (j)])
        __constant__ float f[3][3] = {{1, 2, 3}, {4, 5, 6}, {7, 8, 10}};""",
    ),
    case(
        "halo tile with lambdas and an early return after loading",
        f"""{ROW_COLUMN} __shared__ float tile[18][18];
        const float f[] = {{1, 2, 3, 4, 5, 6, 7, 8, 10}};
        auto pixel = [&](int r, int c) {{
            return r >= 0 && r < 20 && c >= 0 && c < 24 ? x[r * 24 + c] : 0.0f;
        }};
        for (int j = ty * 16 + tx; j < 18 * 18; j += 256)
            (&tile[0][0])[j] = pixel(row - ty + j / 18 - 1, col - tx + j % 18 - 1);
        __syncthreads();
        if (row >= 20 || col >= 24) return;
        float& out = y[row * 24 + col];
        #pragma unroll
        for (int j = 0; j < 9; ++j) out = fmaf(tile[ty + j / 3][tx + j % 3], f[j], out);""",
        SAME,
        (2, 2),
        (16, 16),
    ),
    case(
        "tiled matmul",
        f"""{ROW_COLUMN} __shared__ float a[B][B], b[B][B];
        float sum = 0;
        for (int k0 = 0; k0 < 24; k0 += B) {{
            a[ty][tx] = row < 20 && k0 + tx < 24 ? x[row * 24 + k0 + tx] : 0;
            b[ty][tx] = col < 20 && k0 + ty < 24 ? x[col * 24 + k0 + ty] : 0;
            __syncthreads();
            for (int j = 0; j < B; j++) sum += a[ty][j] * b[j][tx];
            __syncthreads();
        }}
        if (row < 20 && col < 20) y[row * 20 + col] = sum;""",
        X @ X.T,
        (2, 2),
        (16, 16),
        above="constexpr int B = 16;",
    ),
    case(
        "register tile fed by float4",
        """__shared__ __align__(16) float s[24][20];
        for (int j = threadIdx.x; j < 120; j += 25) {
            const float4 v = reinterpret_cast<const float4*>(x)[j];
            const float parts[4] = {v.x, v.y, v.z, v.w};
            for (int e = 0; e < 4; e++) s[j % 6 * 4 + e][j / 6] = parts[e];
        }
        __syncthreads();
        int r0 = threadIdx.x / 5 * 4, c0 = threadIdx.x % 5 * 4;
        float acc[4][4] = {{0}};
        for (int j = 0; j < 24; j++) {
            alignas(16) float a[4], b[4];
            *(float4*)a = *(float4*)&s[j][r0];
            *(float4*)b = *(float4*)&s[j][c0];
            for (int r = 0; r < 4; r++) for (int c = 0; c < 4; c++) acc[r][c] += a[r] * b[c];
        }
        for (int r = 0; r < 4; r++) *reinterpret_cast<float4*>(&y[(r0 + r) * 20 + c0]) =
            make_float4(acc[r][0], acc[r][1], acc[r][2], acc[r][3]);""",
        X @ X.T,
        block=25,
    ),
    case(
        "structs, methods and operators",
        f"""{INDEX} View<24> view{{x}};
        Stat all = {{0, false, 0}};
        for (int j = 0; j < 24; j++) all = all + of(view(t, j));
        Stat copy = all;
        auto [count, seen, total] = copy;
        y[t] = seen ? total + count : -1;""",
        X.sum(1) + 24,
        block=20,
        above="""struct Stat { short count; bool seen; double total; };
        __device__ Stat of(float v) { Stat s; s.count = 1; s.seen = true; s.total = v; return s; }
        __device__ Stat operator+(Stat a, const Stat& b) {
            a.count += b.count; a.total += b.total; a.seen |= b.seen;
            return a;
        }
        template <int W> struct View {
            const float* p;
            __device__ __forceinline__ float operator()(int r, int c) const { return p[r * W + c]; }
        };""",
    ),
    case(
        "switch with fall-through",
        f"""{INDEX} int v = 0;
        switch (t % 5) {{ case 0: v += 1; case 1: v += 2; break; case 3: return; default: v = 7; }}
        y[t] = v;""",
        np.array([3, 2, 7, 0, 7])[T % 5],
    ),
    case(
        "recursion",
        "y[threadIdx.x] = gcd(threadIdx.x, 36);",
        np.gcd(T, 36),
        above="__host__ __device__ int gcd(int a, int b) { return b ? gcd(b, a % b) : a; }",
    ),
    case(
        "goto",
        f"{INDEX} int n = 0, v = t; again: if (v) {{ n += v & 1; v >>= 1; goto again; }} y[t] = n;",
        np.bitwise_count(T),
    ),
    case(
        "continue in a while loop that holds a barrier",
        f"""{INDEX} int turn = 0;
        while (turn++ < 4) {{ __syncthreads(); if (t % 2) continue; y[t] += turn; }}""",
        10 * (1 - T % 2),
    ),
    case(
        "threads that returned are not waited for",
        f"""{INDEX} __shared__ float s[64];
        if (t >= 40) return;
        s[t] = x[t];
        wait();
        y[t] = s[39 - t];""",
        FLAT[39::-1],
        above="__device__ void wait() { __syncthreads(); }",
    ),
    case(
        "blocks that pass different numbers of barriers",
        f"""{INDEX} __shared__ int s;
        for (int j = 0; j <= blockIdx.x; j++) {{
            if (t == j) s = j + 1;
            __syncthreads();
            y[i] += s;
            __syncthreads();
        }}""",
        np.repeat([1, 3, 6], 5),
        3,
        5,
    ),
    case(
        "a barrier orders global memory inside a block",
        f"{INDEX} y[t] = x[t]; __syncthreads(); float v = y[63 - t]; __syncthreads(); y[t] = v;",
        FLAT[63::-1],
    ),
    case(
        "one shared buffer carved into three types",
        f"""{INDEX} extern __shared__ unsigned char bytes[];
        extern __shared__ double wide[];
        float* narrow = (float*)(bytes + 64 * sizeof(double));
        wide[t] = t, narrow[t] = x[t], bytes[768 + t] = 200 + t % 2;
        __syncthreads();
        y[t] = ((double*)bytes)[63 - t] + narrow[t ^ 1] + bytes[768 + (t ^ 1)];""",
        63 - T + FLAT[T ^ 1] + 201 - T % 2,
        shared_mem=832,
    ),
    case(
        "a pointer chosen by each thread",
        f"""{INDEX} __shared__ float s[64];
        float own = 5;
        s[t] = -t;
        const float* p = t % 3 == 0 ? x + t : t % 3 == 1 ? &s[t] : &own;
        y[t] = *p;""",
        np.choose(T % 3, [FLAT[:64], -T, 5]),
    ),
    case(
        "median by insertion sort",
        """float v[5];
        memcpy(v, x + 5 * threadIdx.x, sizeof v);
        for (int a = 1; a < 5; a++)
            for (int b = a; b > 0 && v[b - 1] > v[b]; b--) {
                float c = v[b]; v[b] = v[b - 1]; v[b - 1] = c;
            }
        y[threadIdx.x] = v[2];""",
        np.median(FLAT[:320].reshape(64, 5), axis=1),
    ),
    case(
        "three dimensions",
        """const dim3 b = blockIdx; uint3 t = threadIdx;
        int i = ((b.z * gridDim.y + b.y) * gridDim.x + b.x) * 24 + (t.z * 3 + t.y) * 2 + t.x;
        y[i] = i;""",
        np.arange(288),
        (2, 3, 2),
        (2, 3, 4),
    ),
    case(
        "a union and a table",
        f"""{INDEX} union {{ float f; uint32_t u; uint8_t b[4]; }} v;
        static constexpr int table[] = {{3, 1, 4}};
        v.f = x[t]; v.b[3] &= 0x7f;
        y[t] = v.f + table[t % 3] + (v.u >> 31);""",
        abs(FLAT[:64]) + np.array([3, 1, 4])[T % 3],
    ),
    case(
        "a guarded division, and what is never run",
        f"""{INDEX} if (t > 99) asm volatile("trap;");
        assert(t < 64);
        y[t] = t ? 100 / t : -1;""",
        [-1, *(100 // T[1:])],
    ),
    case(
        "functors, and structs that are partly filled or padded",
        f"""{INDEX} __shared__ Point points[64];
        float4 part; part.y = 2;
        points[t] = point(apply([](float v) {{ return v + 1; }}, x[t]));
        y[t] = apply(Twice(), points[t].z) + second(part);""",
        2 * (FLAT[:64] + 1) + 2,
        above="""struct Twice { __device__ float operator()(float v) { return 2 * v; } };
        struct __align__(16) Point { float x, y, z; };
        __device__ Point point(float v) { Point p; p.x = p.y = p.z = v; return p; }
        __device__ float second(float4 v) { return v.y; }
        template <class F> __device__ float apply(F f, float v) { return f(v); }""",
    ),
    case(
        "the only way out of a loop is a return",
        f"{INDEX} for (int j = 0;; j++) {{ if (j == t % 4) return; __syncthreads(); y[t]++; }}",
        T % 4,
    ),
    case(
        "a return in the else branch",
        f"{INDEX} if (t < 9) {{ __syncthreads(); y[t] = 1; }} else return;",
        T < 9,
    ),
    case(
        "sums of unfilled cells that are thrown away",
        """__shared__ float tile[9], sums[8];
        int t = threadIdx.x, never;
        if (t < 5) tile[t] = x[t];
        __syncthreads();
        sums[t] = tile[t] + tile[t + 1];
        __syncthreads();
        float total = sums[t], unused = t / never;
        if (t < 4) y[t] = total;""",
        FLAT[:4] + FLAT[1:5],
        block=8,
    ),
    case(
        "a reduction by half a warp",
        f"""{INDEX} unsigned lanes = __ballot_sync(~0u, t < 16);
        if (t < 16) {{
            float v = 1;
            for (int d = 8; d; d /= 2) v += __shfl_down_sync(lanes, v, d);
            if (!t) y[0] = v;
        }}""",
        [16],
    ),
    case(
        "warps that meet from both sides of a branch, and in parts",
        f"""{INDEX} __shared__ float s[64];
        if (t % 3) {{ s[t] = 1; __syncwarp(); y[t] = s[t ^ 1]; }}
        else {{ s[t] = 2; __syncwarp(); y[t] = s[t ^ 1]; }}
        __syncthreads();
        if (t < 8) {{ s[t] = t; __syncwarp(255); y[t] += s[7 - t]; }}""",
        1 + ((T ^ 1) % 3 == 0) + np.maximum(7 - T, 0),
    ),
    *(
        case(
            f"{256 * blocks} threads add by compare and swap",
            """int *p = (int*)y, old = *p, assumed;
        do {
            assumed = old;
            old = atomicCAS(p, assumed, __float_as_int(1 + __int_as_float(assumed)));
        } while (assumed != old);""",
            [256 * blocks],
            blocks,
            256,
        )
        for blocks in (4, 8)
    ),
    case("more than one batch", f"{INDEX} y[i] = i;", np.arange(20000), 200, 100),
]


@pytest.mark.parametrize("run", [simulate, pytest.param(launch, marks=pytest.mark.gpu)])
@pytest.mark.parametrize(("source", "grid", "block", "shared_mem", "expected"), CASES)
def test_the_result(run, source, grid, block, shared_mem, expected):
    y = np.zeros(expected.shape, np.float32)
    run(source, "k", grid, block, (X, y), shared_mem)
    assert_array_equal(y, expected)


def test_nvidias_compiler_takes_the_same_text():
    sources = [f"namespace case{i} {{\n{case.values[0]}\n}}" for i, case in enumerate(CASES)]
    log, compiled = compile_log(portable("\n".join(["#include <cuda_fp16.h>", *sources])), "sm_75")
    assert compiled, log


def test_math_functions():
    x = np.float32([0.25, 0.5, 1.5, 2.5, 7])
    wanted = {
        "sqrtf(v)": np.sqrt(x),
        "rsqrtf(v)": x**-0.5,
        "expf(v) + __logf(v)": np.exp(x) + np.log(x),
        "pow(v, 2) + powf(2, v)": x**2 + 2**x,
        "sin(v) * tanhf(v)": np.sin(x) * np.tanh(x),
        "roundf(-v)": [0, -1, -2, -3, -7],
        "rintf(v)": [0, 0, 2, 2, 7],
        "floorf(-v) + ceil(v) + fabsf(-v) + abs(-3)": x + 3,
        "fmodf(-v, 2)": np.fmod(-x, 2),
        "fminf(v, NAN) + min(v, 1.0) + max(2u, 1)": x + np.minimum(x, 1) + 2,
        "isinf(v / 0) + isnan(v) + (v < FLT_MAX) + erff(v * 100)": [3] * 5,
        "(int)(v * 1e20f) == INT_MAX && (unsigned)-v == 0 && (int)(v * NAN) == 0": [1] * 5,
        "(int)double(v * NAN) == INT_MIN && (long long)(v * NAN) < 0": [1] * 5,
    }
    body = "".join(f"y[{i} * 5 + threadIdx.x] = {each};" for i, each in enumerate(wanted))
    y = np.zeros((len(wanted), 5), np.float32)
    source = f"__global__ void k(float* x, float* y) {{ float v = x[threadIdx.x]; {body} }}"
    simulate(source, "k", 1, 5, (x, y))
    assert_allclose(y, list(wanted.values()), rtol=1e-6, atol=1e-6)


def test_printf(capsys):
    source = r"""__global__ void k() {
        printf("%d: %5.2f%% %s %c %llx %u é\n", threadIdx.x, 1.5f, "so", 'a', 255ll, -1);
        if (threadIdx.x) printf("done\\\n");
    }"""
    trace = simulate(source, "k", 1, 2, ())
    line = ":  1.50% so a ff 4294967295 é\n"
    assert capsys.readouterr().out == trace.output == f"0{line}1{line}done\\\n"


def test_a_file_saved_on_windows():
    source = "\ufeff// größe\r\n#define TWO \\\r\n 2\r\n__global__ void k(int* y) { *y = TWO; }"
    y = np.zeros(1, np.int32)
    simulate(source, "k", 1, 1, (y,))
    assert y == 2

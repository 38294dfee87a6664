"""Wrong kernels: each must give the right kind of fault, on the line marked // HERE."""

import pickle
import re

import numpy as np
import pytest

from convlab import KernelError, simulate
from convlab_sim import machine

HEAD = """__global__ void k(const float* x, float* y, int n) {
    int t = threadIdx.x, i = blockIdx.x * blockDim.x + t;
    __shared__ float s[64], tile[8][8];
"""
FILL = "s[t] = x[i]; tile[t / 8][t % 8] = x[i]; __syncthreads();\n"

# Each runs 2 blocks of 64 threads, on arrays of 128 elements, with n = 100.
FAULTS = {
    "out_of_bounds": [
        ("y[i] = x[i + 1]; // HERE", "(63, 0, 0) of block (1, 0, 0) reads x[128], but x has 128"),
        ("y[i - 1] = 0; // HERE", "thread (0, 0, 0) of block (0, 0, 0) writes y[-1]"),
        ("y[i] = x[threadIdx.x - 1]; // HERE", "unsigned index has gone below zero"),
        ("y[i] = x[size_t(i) - 2]; // HERE", "reads x[-2]"),
        ("y[i] = x[1ll << 46]; // HERE", "but x has 128"),
        ("y[i] = x[(long long)t << 46]; // HERE", "but x has 128"),
        ("s[t + 1] = 0; // HERE", "writes s[64], but it is declared s[64]"),
        ("float* p = s;\np[t + 1] = 0; // HERE", "writes s[64], but s has 64 elements"),
        (FILL + "y[i] = tile[0][t % 9]; // HERE", "tile[0][8], but it is declared tile[8][8]"),
        (FILL + "y[i] = tile[2][9]; // HERE", "tile[2][9]"),
        ("float a[3] = {};\nfor (int j = 0; j <= 3; j++)\na[j] = 1; // HERE", "writes a[3]"),
        ("float a[3] = {}, *p = a;\ny[i] = p[-1]; // HERE", "reads a[-1]"),
        ("struct { int a[2], b; } v = {};\ny[i] = v.a[t % 3]; // HERE", "[2] inside v"),
        ("extern __shared__ float d[];\nd[t] = 0; // HERE", "from shared_mem"),
        (
            "float4 v = ((float4*)x)[t]; // HERE",
            "thread (32, 0, 0) of block (0, 0, 0) reads x[128]",
        ),
        ("float4 v = *(float4*)(x + t); // HERE", "16 bytes at x[1], a misaligned address"),
        ("float a[4] = {};\n*(float4*)&s[t / 2] = *(float4*)a; // HERE", "s[1], a misaligned"),
        ("float* p = nullptr;\np[t] = 0; // HERE", "writes through a null pointer"),
        ("y[i] = __ldg(x + 2 * i); // HERE", "reads x[128]"),
        ("atomicAdd(&y[i + n], 1); // HERE", "updates y[128]"),
    ],
    "uninitialized": [
        ("float sum;\nsum += x[i]; // HERE\ny[i] = sum;", "reads sum, which nothing has written"),
        ("float v;\nif (t != 7) v = 1;\ny[i] = v; // HERE", "thread (7, 0, 0)"),
        ("for (int j = 0; j < 2; j++) {\nint v;\nif (!j) v = 1;\ny[i] = v; // HERE\n}", "reads v"),
        (
            "for (int j = 0; j < 2; j++) {\nint a[1];\nif (!j) *a = 1;\ny[i] = *a; // HERE\n}",
            "a[0]",
        ),
        ("float größe;\ny[i] = größe; // HERE", "reads größe"),
        ("float acc[2][3];\nacc[1][2] += 1; // HERE\ny[i] = acc[1][2];", "reads acc[1][2]"),
        ("float2 v;\nv.x = 1;\ny[i] = v.y; // HERE", "reads v,"),
        ("float2 v, u;\nv.x = 1;\nu = v;\ny[i] = u.y; // HERE", "reads u,"),
        ("float2 v;\nv.x = 1;\nif (!i) *(float2*)y = v; // HERE", "reads v,"),
        ("if (t < 60) s[t] = 1;\n__syncthreads();\ny[i] = s[t]; // HERE", "reads s[60]"),
        ("if (i >= n) return;\ns[t] = 1;\n__syncthreads();\ny[i] = s[63 - t]; // HERE", "s[63]"),
        ("if (!blockIdx.x) s[t] = 1;\ny[i] = s[t]; // HERE", "of block (1, 0, 0) reads s[0]"),
        ("int j;\nj += 1; // HERE\ny[j] = 1;", "reaches an address on line 6"),
        ("float v = s[t]; // HERE\nif (v * 2 > 0) y[i] = 1;", "reaches a branch on line 5"),
        ('float v = s[t]; // HERE\nprintf("%f", v);', "reaches printf"),
        ("float v = s[t]; // HERE\natomicAdd(y, sqrtf(v));", "reads s[0]"),
        (
            "if (t != 9) s[t] = 1;\ntile[t / 8][t % 8] = s[t] + 1; // HERE\n__syncthreads();\n"
            "auto f = [](float2 v) { return v; };\nfloat2 u = f({tile[1][t % 8], 0});\n"
            "y[i] = __shfl_xor_sync(~0u, u.x, 1);",
            "thread (9, 0, 0) of block (0, 0, 0) reads s[9]",
        ),
        ("atomicAdd(&s[t % 4], 1); // HERE", "updates s[0]"),
        ("auto f = [](int a) -> int { if (a) return 1; }; // HERE\ny[i] = f(t);", "returning"),
        ("if (t >= 16) return;\ny[i] = __shfl_down_sync(~0u, 1, 1); // HERE", "from lane 16"),
    ],
    "race": [
        (
            "s[t] = x[i];\ny[i] = s[63 - t]; // HERE",
            "reads s[63], which thread (63, 0, 0) of block (0, 0, 0) writes on line 4.",
        ),
        ("s[t] = x[i];\ny[i] = s[t ^ 1]; // HERE", "No __syncthreads() lies between"),
        (FILL + "y[i] = s[t ^ 32];\ns[t] = 0; // HERE", "reads on line 5"),
        (FILL + "float v = s[63];\nif (t == 63) s[63] = v; // HERE", "writes s[63]"),
        (FILL + "float v = s[0];\nv = s[t];\nif (t == 0) s[0] = v; // HERE", "writes s[0]"),
        (FILL + "if (t < 32) {\ns[t] += s[t + 32];\ns[t] += s[t + 16]; // HERE\n}", "__syncwarp"),
        ("s[t] = 1;\n__syncwarp();\ny[i] = s[t ^ 32]; // HERE", "reads s[32]"),
        ("__syncwarp();\ns[t] = 1;\ny[i] = s[t ^ 1]; // HERE", "reads s[1]"),
        (
            "if (!i) atomicCAS((int*)y, 0, 5);\nif (i == 33) y[1] = y[0]; // HERE",
            "updates on line 4",
        ),
        ("if (!i) atomicExch((int*)y, 5);\nif (i == 33) y[1] = y[0]; // HERE", "updates on line 4"),
        ("if (i == 33) y[1] = y[0];\nif (!i) atomicCAS((int*)y, 0, 5); // HERE", "reads on line 4"),
        ("s[t] = 1;\nif (t < 16) { __syncwarp(0xffff);\ny[i] = s[t + 1]; } // HERE", "reads s[16]"),
        ("y[0] += x[i]; // HERE", "atomicAdd"),
        ("y[t] = 1; // HERE", "Blocks run in any order"),
        ("y[i] = 1;\n__syncthreads();\nfloat v = y[127 - i]; // HERE", "Blocks run in any order"),
        ("if (i == 0) y[0] = 0;\natomicAdd(y, x[i]); // HERE", "updates y[0]"),
        ("s[t] = 0;\nif (t == 0) *(float4*)s = {1, 2, 3, 4}; // HERE", "writes s[1]"),
        ("s[t] = 0;\n((char*)s)[t] = 1; // HERE", "writes s[0]"),
    ],
    "barrier": [
        ("if (t < 32) __syncthreads(); // HERE", "thread (32, 0, 0) of block (0, 0, 0) does not"),
        ("if (i < n) {\n__syncthreads(); // HERE\ny[i] = 1;\n}", "(36, 0, 0) of block (1, 0, 0)"),
        ("if (t % 2)\n__syncthreads(); // HERE\nelse __syncthreads();", "thread (0, 0, 0)"),
        ("for (int j = t; j < n; j += 64)\n__syncthreads(); // HERE", "thread (36, 0, 0)"),
        ("auto f = [&] { if (t) return;\n__syncthreads(); }; // HERE\nf();", "thread (1, 0, 0)"),
        ("if (t < 16) y[i] = __shfl_xor_sync(~0u, t, 1); // HERE", "others of its warp"),
        ("if (t < 16) n = __shfl_xor_sync(~0u, t, 1); // HERE\n__syncthreads();", "of its warp"),
        ("y[i] = __shfl_xor_sync(0xffff, t, 1); // HERE", "leaves out its own lane"),
        ("y[i] = __shfl_xor_sync(t % 32 < 16 ? 0xffff : ~0u, t, 1); // HERE", "the same mask"),
        (
            "if (t % 2) n = __shfl_sync(~0u, t, 1); // HERE\nelse n = __shfl_up_sync(~0u, t, 1);",
            "others of its warp",
        ),
    ],
    "read_only": [
        ("static __constant__ float c[4];\nc[t % 4] = 1; // HERE", "writes c[0], but a kernel"),
    ],
    "step_limit": [
        ("while (true) {} // HERE", "still in this loop"),
        ("for (unsigned j = 3; j >= 0; j--) // HERE\nfor (int e = 0; e < 9; e++) y[i]++;", "loop"),
        ("for (int e = 0; e < 9; e++)\nwhile (i == 77) // HERE\nn++;", "(13, 0, 0) of block (1, "),
        ("struct A { static __device__ int f(int a) { return f(a); } }; // HERE\nA::f(1);", "deep"),
        (
            "struct A { static __device__ int f(int a) { return a ? f(a - 1) + f(a - 1) : 0; } };"
            "// HERE\nA::f(50);",
            "still in this call",
        ),
    ],
    "compile": [
        ("y[i] = 1 // HERE\n", "expected ';'"),
        ("y[j] = 1; // HERE", "undeclared identifier 'j'"),
        ("__syncthread(); // HERE", "undeclared identifier '__syncthread'"),
        ("y[i] = half; // HERE", "undeclared identifier 'half'"),
        ("x[i] = 1; // HERE", "not assignable"),
        ("float a[n]; // HERE", "array"),
        ("y[i] = fmaxf(1); // HERE", "no matching function"),
        ("__device__ int f(int);\ny[i] = f(1); // HERE", "never defined"),
        ("__half h; // HERE", "add #include <cuda_fp16.h>"),
        ("nvcuda::wmma::fill_fragment(0); // HERE", "add #include <mma.h>"),
        ("#include <mma.h> // HERE", "not allowed here"),
        ("y[i] = norm < 1; // HERE", "undeclared identifier 'norm'"),
        ("y[i] = y0; // HERE", "undeclared identifier 'y0'"),
        (
            "}\nfloat f(float v) { return sqrtf(v); } // HERE\n__device__ int g() { return f(1);",
            "Mark that function",
        ),
        ("cudaDeviceSynchronize(); // HERE", "undeclared identifier"),
        (
            "}\nint f() { return 1; }\n__device__ int g() { return f(); // HERE",
            "Mark that function",
        ),
        ("y[i] = sqrt(t); // HERE", "ambiguous"),  # as with NVIDIA's compiler
        ("if (t) {", "a } is missing"),
    ],
    "unsupported": [
        ("y[i] = tex2D<float>(n, 0, 0); // HERE", "tex2D: this kernel needs a GPU"),
        (
            'asm volatile("barrier.cluster.arrive;"); // HERE',
            "barrier.cluster.arrive in inline",
        ),
        ('asm volatile("cp.async.wait_group STAGES;"); // HERE', "STAGES in inline"),
        ("__threadfence(); // HERE", "__threadfence"),
        ("y[i] = *new float(t); // HERE", "new and delete"),
        ("y[i] = __builtin_clz(t); // HERE", "needs a GPU"),
        ("__int128 v = t; // HERE", "i128"),
        ("const_cast<float*>(x)[i] = 0; // HERE", "const array x"),
        ("y[i] = n / (t - 5); // HERE", "thread (5, 0, 0) of block (0, 0, 0) divides an integer"),
        ("y[i] = 1 / 0; // HERE", "undefined"),
        ("assert(i < n); // HERE", "thread (36, 0, 0) of block (1, 0, 0) fails this assertion"),
    ],
    "arguments": [('printf("%f", t); // HERE', "right type for %f")],
}


def fault_of(body, grid=2, y=None):
    y = np.zeros(128, np.float32) if y is None else y
    with pytest.raises(KernelError) as caught:
        simulate(f"{HEAD}{body}\n}}", "k", grid, 64, (np.ones(128, np.float32), y, 100))
    return caught.value


@pytest.mark.parametrize(
    ("kind", "body", "words"), [(kind, *case) for kind, cases in FAULTS.items() for case in cases]
)
def test_the_fault(kind, body, words, monkeypatch):
    monkeypatch.setattr(machine, "STEP_LIMIT", 50_000)
    error = fault_of(body)
    marked = [(n, text) for n, text in enumerate((HEAD + body).split("\n"), 1) if "HERE" in text]
    assert (error.kind, error.line) == (kind, marked[0][0] if marked else None), str(error)
    assert words in str(error)
    assert not re.search(r"convlab|prelude|0x\w{5}", str(error))
    for number, text in marked:
        assert f"line {number}: {text.strip()}" in str(error)


def test_a_race_between_batches():
    error = fault_of("if (i == 3) y[0] = 1;\nif (i == 19000) n = y[0];", grid=300)
    assert str(error) == (
        "race: thread (56, 0, 0) of block (296, 0, 0) reads y[0], "
        "which thread (3, 0, 0) of block (0, 0, 0) writes on line 4.\n"
        "  line 5: if (i == 19000) n = y[0];\n"
        "  Blocks run in any order, and no barrier joins them."
    )


def test_a_stencil_in_place_is_a_race():
    x = np.ones(9, np.float32)
    source = "__global__ void k(const float* x, float* y) { y[threadIdx.x] = x[threadIdx.x + 1]; }"
    with pytest.raises(KernelError, match=r"race.*writes y\[1\]"):
        simulate(source, "k", 1, 8, (x, x))


def test_a_fault_keeps_the_arrays_and_what_was_printed(capsys):
    y = np.zeros(128, np.float32)
    fault_of('y[i] = 1; if (!i) printf("so far"); y[i + 1] = 2;', y=y)
    assert not y.any()
    assert capsys.readouterr().out == "so far"


def test_lines_follow_a_line_directive():
    error = fault_of('#line 40 "answer.cu"\n\ny[-1] = 0;')
    assert error.line == 41
    assert "line 41: y[-1] = 0;" in str(error)


def test_an_error_can_cross_between_processes():
    error = fault_of("y[-1] = 0;")
    copy = pickle.loads(pickle.dumps(error))
    assert (copy.kind, copy.line, str(copy)) == (error.kind, error.line, str(error))

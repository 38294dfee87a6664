"""Files as courses and tutorials write them: the kernel runs, and the host's code is ignored."""

from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from convlab import KernelError, launch, simulate
from convlab_sim.compiler import portable
from convlab_sim.source import read
from tests.cuda.nvrtc import compile_log

PROGRAMS = Path(__file__).with_name("programs")
MATRICES = PROGRAMS / "matrices.cu"
KERNEL = "__global__ void k(float* o) { o[threadIdx.x] = 1; }\n"
both_routes = pytest.mark.parametrize(
    "run", [simulate, pytest.param(launch, marks=pytest.mark.gpu)]
)


@both_routes
@pytest.mark.parametrize(
    "source",
    [
        f'#include <cuda_runtime.h>\n{KERNEL}extern "C" void solve(float* o){{k<<<1,32>>>(o);}}',
        KERNEL + "int main(){float*d;cudaMalloc(&d,128);k<<<1,32>>>(d);}",
        KERNEL + "int main(){}",
        f"#include <iostream>\n{KERNEL}int main(){{float* a; cudaError_t e = cudaMalloc(&a, 20);"
        "k<<<1, 4>>>(a); std::cout << e << std::endl;}",
        "#if 0\nit's { junk\n#endif\n" + KERNEL + "int main(){std::cout << 1;}",
        KERNEL + "#ifdef _WIN32\nint wmain(){\n#else\nint main(){\n#endif\nk<<<1,1>>>(0);}",
        KERNEL + "int main(){auto f = [] __device__ (float v) {return v;}; cudaFree(0);}",
        "#include <cmath>\n__global__ void k(float* o){o[threadIdx.x] = pow(2, 0) * sqrt(1);}",
        f'#include <stdio.h>\n{KERNEL}int main(){{printf("hi");}}',
        f"#include <math.h>\n{KERNEL}float cpu(float v){{return sqrtf(v);}}",
        "".join(f"#include <{h}>\n" for h in ("string.h", "time.h", "stdbool.h", "iostream"))
        + KERNEL,
        "#include <stdint.h>\n__global__ void k(float*o){o[threadIdx.x]=1+(uintptr_t)o%16;}",
        f"#include <iostream>\n/* größe */ void f() {{ std::cout << 1; }} {KERNEL}",
    ],
)
def test_host_code_and_headers(run, source):
    y = np.zeros(32, np.float32)
    run(source, "k", 1, 32, (y,))
    assert_array_equal(y, 1)


@both_routes
@pytest.mark.parametrize("form", [Path, str, lambda path: path.read_text(encoding="utf-8")])
def test_a_c_program_as_a_path_or_as_text(run, form):
    a, c = np.arange(50, dtype=np.float32), np.zeros(50, np.float32)
    run(form(PROGRAMS / "vector_add.cu"), "vectorAdd", 2, 32, (a, a, c, 50))
    assert_array_equal(c, 2 * a + 1)


@both_routes
def test_a_cpp_program_with_its_own_header(run):
    x, y = np.arange(100, dtype=np.float32) / 10, np.zeros(2, np.float32)
    run(PROGRAMS / "modern.cu", "ops::block_max<float>", 2, 64, (x, y, 100))
    assert_array_equal(y, [x[63], 7])


def test_nvidias_compiler_takes_what_is_left():
    mixed = "__device__ float f(float v) { return std::pow(v, 2.0) + pow(v, 2) + sqrt(2); }"
    log, compiled = compile_log(portable(read(PROGRAMS / "vector_add.cu") + mixed), "sm_75")
    assert compiled, log


def test_only_the_kernel_that_needs_a_gpu_says_so():
    with pytest.raises(KernelError, match=r"curandState: this kernel needs a GPU"):
        simulate(PROGRAMS / "modern.cu", "dither", 1, 1, ())


@pytest.mark.parametrize("options", [[], ["-DFAST"]])
def test_a_header_that_both_arms_of_an_if_need_is_compiled_once(options, tmp_path):
    for name, text in {
        "both.h": '#include "fast.h"\n__device__ int two() { return 2; }',
        "fast.h": '#ifndef FAST_H\n#define FAST_H\n#include "both.h"\n#endif',
        "k.cu": '#ifdef FAST\n#include "fast.h"\n#else\n#include "both.h"\n#endif\n'
        '#include "both.h"\n__global__ void k(int* y) { y[1] = two(); }',
    }.items():
        (tmp_path / name).write_text(text)
    with pytest.raises(KernelError, match=r"(?s)writes y\[1\].*line 7: __global__"):
        simulate(tmp_path / "k.cu", "k", 1, 1, (np.zeros(1, np.int32),), options=options)


def test_a_header_that_was_not_read_is_named():
    with pytest.raises(KernelError, match=r"(?s)compile: .*timer\.h.*path"):
        simulate((PROGRAMS / "modern.cu").read_text("utf-8"), "ops::block_max<float>", 1, 1, ())


def test_a_fault_has_its_line_in_the_file():
    with pytest.raises(KernelError, match=r"line 47: T v = i < n") as caught:
        simulate(PROGRAMS / "modern.cu", "ops::block_max<float>", 1, 64, (None, None, 9))
    assert caught.value.kind == "out_of_bounds"


@pytest.mark.parametrize(
    ("above", "words"),
    [("struct P { flaot a; };", "'flaot'"), ("const int P = 1 + Q;", "'Q'")],
)
def test_a_slip_in_what_the_kernel_needs_is_blamed_and_not_its_use(above, words):
    with pytest.raises(KernelError, match=words) as caught:
        simulate(f"{above}\n__global__ void k(int* y) {{ *y = sizeof(P); }}", "k", 1, 1, ())
    assert caught.value.line == 1


@both_routes
def test_structs_that_hold_pointers(run):
    a, b, c = np.float32([[1, 2, 3], [4, 5, 6]]), np.ones((3, 2), "f4"), np.zeros((2, 2), "f4")
    record = np.array((2, 2, c.ctypes.data), "i4,i4,u8")
    args = (3, 2, a), {"elements": b, "width": 2, "height": 3}, record
    run(MATRICES, "MatMulKernel", 1, (2, 2), args)
    assert_array_equal(c, a @ b)


@both_routes
@pytest.mark.parametrize("form", [list, lambda rows: np.uint64([r.ctypes.data for r in rows])])
def test_pointers_to_pointers(run, form):
    x, y = np.arange(8, dtype=np.float32).reshape(2, 4), np.zeros((2, 4), np.float32)
    run(MATRICES, "add_rows", 1, 4, ([x[0], None, x[1]], form(y), 3))
    assert_array_equal(y, [[0] * 4, x.sum(0) + 100])


@both_routes
def test_an_array_of_structs_keeps_its_own_pointers(run):
    a, b = np.ones(2, np.float32), np.ones(2, np.float32)
    items = np.array([(2, 1, a.ctypes.data), (2, 1, b.ctypes.data)], "i4,i4,u8")
    run(MATRICES, "scale", 2, 2, [(items, [np.float32([3]), np.float32([5])])])
    assert [*a, *b] == [3, 3, 5, 5]
    assert items.tolist() == [(2, 9, a.ctypes.data), (2, 9, b.ctypes.data)]


@pytest.mark.parametrize(
    ("first", "words"),
    [
        ((3, 2, np.ones(5, "f4")), r"out_of_bounds: .* reads A.elements\[5\]"),
        ((3, 2, np.ones(6)), "A.elements points to float32"),
        ((3, 2, 4096), "A.elements holds an address that is in no NumPy array"),
        ((3, 2), r"its 3 members \(width, height, elements\)"),
    ],
)
def test_a_bad_struct(first, words):
    b, c = np.ones(6, np.float32), np.ones(4, np.float32)
    with pytest.raises(KernelError, match=words):
        simulate(MATRICES, "MatMulKernel", 1, (2, 2), (first, (2, 3, b), (2, 2, c)))


@both_routes
@pytest.mark.parametrize("form", [Path, Path.read_text])
def test_options_find_headers_and_define_macros(run, form, tmp_path):
    for name, text in {
        "my headers/lib/taps.h": '#pragma once\n#include "base.h"\n#define TAPS (BASE + 1)',
        "my headers/lib/base.h": "#define BASE 2",
        "later/lib/taps.h": "#error the first folder comes first",
        "k.cu": "#include <lib/taps.h>\n#ifdef GONE\n#error\n#endif\n"
        "__global__ void k(float* y) { *y = TWICE(TAPS) + ONE + HALF; }",
    }.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    options = ["-I", tmp_path / "my headers", f"--include-path={tmp_path / 'later'}", "-O3"]
    options += ["-DTWICE(a)=2 * a", "-D", "ONE", "-DHALF=0.5", "-DGONE", "-UGONE", "--std=c++17"]
    y = np.zeros(1, np.float32)
    run(form(tmp_path / "k.cu"), "k", 1, 1, (y,), options=options)
    assert y[0] == 7.5


@pytest.mark.parametrize("options", [["--use_fast_math"], ["-D"], ["-D1=2"], "-DA=1 -DB=2"])
def test_an_option_that_is_not_understood_is_refused(options):
    with pytest.raises(KernelError, match="arguments"):
        simulate(KERNEL, "k", 1, 1, (np.zeros(1, np.float32),), options=options)


def test_a_macro_from_the_options_moves_no_line():
    with pytest.raises(KernelError, match=r"line 1: __global__"):
        simulate(KERNEL, "k", 1, 2, (np.zeros(1, np.float32),), options=["-DA", "-DB"])

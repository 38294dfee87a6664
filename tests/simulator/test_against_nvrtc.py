"""What NVIDIA's compiler takes is never a `compile` fault here, and what it refuses always is."""

import re

import numpy as np
import pytest
from ml_dtypes import bfloat16

from convlab import KernelError, simulate
from convlab_sim import compiler
from convlab_sim.source import with_standard_headers
from tests.cuda.nvrtc import compile_log
from tests.simulator.cuda_headers import prototypes

HEAD = """#include <cuda_bf16.h>
#include <cuda_fp16.h>
extern "C" __global__ void k(float* y, half* h, nv_bfloat16* b, long long* n) {
    __shared__ __align__(16) float s[4];
    unsigned place = __cvta_generic_to_shared(s);
"""
COPY = 'asm volatile("cp.async.{}.shared.global [%0], [%1], {};" :: "r"({}), "l"(y));'
RUNS = [
    "atomicMin(n, -1ll); atomicXor(n, 3ll); atomicCAS_block((int*)n, 0, 1);",
    "atomicAdd_system((float4*)y, make_float4(1, 2, 3, 4));",
    "half2 v(h[0], h[1]), u{h[1], h[0]}; *y = (v + u).x; *n = v == u;",
    "*y = float(*h) * 0.5f + __half2float(*h * *h); *h = *y; *h += *h; *h = 0; *n = *h > half(0);",
    "*h = *n ? *h : half(0); *y = fmaxf(*h, 0); *h *= 2; *h = -*h;",
    "nv_bfloat162 v = __floats2bfloat162_rn(1, 2); v += v; *b = __hfma_relu(v.x, v.y, *b);",
    "static_assert(__CUDACC_VER_MAJOR__ >= 12 && __CUDA_ARCH__ == 900);",
    COPY.format("ca", 4, "place"),
    COPY.format("cg", 16, "place"),
    'asm("mov.b64 %0, 7;" : "=l"(*n)); assert(*n == 7);',
]
LACKING = {
    "*y = __fmaf_rz(1, 2, 3);": "__fmaf_rz",
    "*h = __hadd_sat(*h, *h);": "__hadd_sat",
    "*y = j0f(*y);": "j0f",
    "*n = __funnelshift_l(1, 2, 3);": "__funnelshift_l",
    "__half_raw bits = *h;": "__half_raw",
    'asm("redux.sync.add.u32 %0, %0, -1;" : "+r"(place));': "redux.sync",
}
REFUSED = [
    "*y = *h * 0.5f;",
    "*y = *y + *b;",
    "*y += *h;",
    "*n = *h > 0;",
    "*h = *n ? *h : 0;",
    "*y = *h * *b;",
    "*n = __shfl_down(1, 1); *n = __ballot(1);",
    "atomicMax(y, 1.f);",
    "atomicAdd(n, 1ll);",
    "*y = __hadd_satt(*h, *h);",
    COPY.format("cg", 4, "place"),
    COPY.format("ca", 2, "place"),
    COPY.format("ca", 4, "s"),
    'asm volatile("mbarrier.init.shared.b64 [%0];" :: "r"(place));',
    'asm volatile("mbarrier.init.shared.b64 %0, 1;" :: "r"(place));',
    'asm volatile("mma.sync.aligned.m16n8k8.row.col.f16.f16.f16.f16 {%0, %0}, {%0}, {%0}, '
    '{%0, %0};" : "+r"(place));',
    'asm("selp.b32 %0, 1, 0;" : "=r"(*(int*)n));',
]


def fault_of(body, head=HEAD):
    args = [np.ones(4, dtype) for dtype in (np.float32, np.float16, bfloat16, np.int64)]
    try:
        simulate(f"{head}{body}\n}}", "k", 1, 1, args)
    except KernelError as error:
        return error


@pytest.mark.parametrize("body", RUNS)
def test_valid_code_runs(body):
    assert fault_of(body) is None


@pytest.mark.parametrize(("body", "name"), LACKING.items())
def test_valid_code_that_is_lacking_is_named(body, name):
    assert re.match(f"unsupported: .*{name}", str(fault_of(body)))


@pytest.mark.parametrize("body", REFUSED)
def test_invalid_code_is_refused(body):
    error = fault_of(body)
    assert error
    assert (error.kind, error.line) == ("compile", 6), str(error)


def test_nvrtc_agrees():
    valid = "".join(f"{{ {body} }}\n" for body in [*RUNS, *LACKING])
    log, compiled = compile_log(f"{HEAD}{valid}}}", "sm_90")
    assert compiled, log
    assert [body for body in REFUSED if compile_log(f"{HEAD}{body}}}", "sm_90")[1]] == []


@pytest.mark.parametrize(
    ("header", "body", "name"),
    [
        ("torch/extension.h", "torch::PackedTensorAccessor32<float, 2> a;", "torch"),
        ("ATen/ATen.h", "at::Half a;", "at"),
        ("cuda/barrier", "cuda::barrier<cuda::thread_scope_block> a;", "cuda"),
        ("type_traits", "std::conditional_t<true, int, float> a;", "std::conditional_t"),
        ("cooperative_groups.h", "cooperative_groups::this_grid().sync();", "this_grid"),
        ("math_constants.h", "*y = CUDART_SQRT_TWO_F;", "CUDART_SQRT_TWO_F"),
        ("cuda_fp8.h", "__nv_fp8_e4m3 a;", "__nv_fp8_e4m3"),
    ],
)
def test_a_library_that_is_lacking_is_named(header, body, name):
    error = fault_of(body, f"#include <{header}>\n{HEAD}")
    assert re.match(rf"unsupported: .*\b{name}: ", str(error))


def test_every_function_in_nvidias_headers_compiles_or_is_named():
    names = set(compiler.CUDA_NAMES.read_text(encoding="utf-8").split())
    calls = [
        f"__device__ void f{i}({parameters}) {{ {name}({', '.join(arguments)}); }}"
        for i, (name, given) in enumerate(prototypes())
        if (parameters := " ".join(re.sub(r"=[^,]*", "", given).split()))
        and all(re.search(r"[ *&]\w+$", each.strip()) for each in parameters.split(","))
        and (arguments := re.findall(r"(\w+)(?:,|$)", parameters))
        and name in names
        and not re.search(
            r"\b(T|type|enum|_T\w+|dim3)\b|\b(void|int|long|float|double|short)(,|$)",
            f"{name} {parameters}",
        )
    ]
    if not calls:
        pytest.skip("the wheels with CUDA's headers are not installed")
    text = with_standard_headers("#include <cuda_bf16.h>\n#include <cuda_pipeline.h>\n")
    _, complaints = compiler.run_clang(text + "\n".join(calls), "-fsyntax-only")
    assert len(calls) > 1000
    wrong = [f"{each.code} {each.message}" for each in complaints if not each.feature]
    assert not wrong, "\n".join(wrong)

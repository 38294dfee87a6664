"""Every kernel file compiles for each architecture that it declares."""

import re
from dataclasses import replace
from itertools import count

import numpy as np
import pytest

from convlab.core.parsing import conv_spec
from convlab.cuda.plans import choose, first_rungs
from convlab.cuda.plans.choose import UNFUSED
from convlab.cuda.plans.planning import C_TYPES, Problem
from convlab.cuda.plans.pools import pool
from convlab.cuda.source import KERNELS, kernel_text
from tests.cuda.cases import DTYPES, H100, random_case
from tests.cuda.nvrtc import compile_log, declared_architectures

SPEC = conv_spec((2, 4, 9, 8), (6, 2, 3, 2), (2, 1), ((1, 0), (0, 2)), (1, 2), 2)


def direct_launch(operation, dtype):
    image = 2**33 if dtype == "float64" else 288  # one of them needs 64-bit indices
    steps = (image, 72, -8, 1), (12, 6, 2, 1), (192, 32, 8, 1)
    return first_rungs.direct(Problem(SPEC, np.dtype(dtype), *steps, True), H100, operation).launch


# The kernels that serve a rung: which one, and in which task.
HELPERS = {
    "repack_filter": ("tiled", "forward"),
    "fill": ("small_groups", "backward_data"),
    "redo_border": ("small_groups", "backward_data"),
    "split_diagonal": ("diagonal", "backward_filter"),
    "split_stem": ("stem_wgmma", "backward_filter"),
    "add_partials": ("depthwise", "backward_filter"),
    "split_gemm": ("implicit_gemm", "backward_filter"),
    "split_tensor_cores": ("tensor_cores", "backward_filter"),
    "split_tma": ("tma", "backward_filter"),
    "split_registers": ("small_groups", "backward_filter"),
    **{f"winograd_{part}": ("winograd", "fused") for part in ("filter", "inputs", "outputs")},
    **{f"winograd_{part}": ("winograd", "backward_filter") for part in ("gradients", "weights")},
}


def launch_for(name, turn):
    """Each of a kernel's architectures gets another dtype and problem, to cover more for less."""
    if name.startswith("direct_"):
        return direct_launch(name.removeprefix("direct_"), list(C_TYPES)[turn])
    dtype = np.dtype(list(C_TYPES)[turn % 2])
    if name == "channels_last":
        spec = conv_spec((4, 24, 30, 31), (16, 24, 1, 3), 1, 0, 1, 1)
        return choose.plan("cuda", Problem.dense(spec, dtype), H100, "backward_filter").launches[0]
    if name == "round_parameters":
        problem = Problem.dense(SPEC, np.dtype("float16"), has_bias=turn > 0)
        return choose.plan("cuda", replace(problem, float32_w=True), H100).launches[0]
    if name == "bias_gradient":
        problem = Problem.dense(conv_spec((3, 8, 1, 1), (5, 8, 1, 1), 1, 0, 1, 1), dtype)
        return choose.plan("cuda", problem, H100, "all_gradients").launches[-1]
    if name == "pool":
        return pool(Problem.dense(replace(SPEC, layout="NHWC"), dtype), average=turn == 1).launch
    rung, task = HELPERS.get(name, (name, "forward" if turn or name in UNFUSED else "fused"))
    dtypes = DTYPES[rung]  # bfloat16 is the second, as sm_80 is
    if len(declared_architectures(name)) == 1:
        dtypes = dtypes[::-1]
    for seed in count(turn):
        case = random_case(rung, dtypes[turn % len(dtypes)], seed, task)
        for launch in case.plan(f"cuda:{rung}", H100).launches:
            if launch.name == name:
                return launch


@pytest.mark.parametrize(
    ("name", "turn", "architecture"),
    [
        (name, turn, architecture)
        for name in sorted(p.name[:-3] for p in KERNELS.iterdir() if p.name.endswith(".cu"))
        for turn, architecture in enumerate(declared_architectures(name))
    ],
)
def test_compiles_without_a_warning(name, turn, architecture):
    launch = launch_for(name, turn)
    assert launch.name == name
    assert compile_log(launch.source, architecture) == ("", True)


@pytest.mark.parametrize("name", [p.stem for p in KERNELS.iterdir() if p.name.endswith(".cu")])
def test_a_kernel_file_lists_the_constants_that_its_planner_defines(name):
    def constants(source):
        return set(re.findall(r"^\[\[maybe_unused]] constexpr Index (\w+) = -?\d+;", source, re.M))

    common = constants(direct_launch("forward", "float32").source)
    listed = re.search(r"// From the planner:(.*)// Architectures", kernel_text(name), re.S)[1]
    own = constants(launch_for(name, 1).source) - common
    assert set(re.findall(r"\b[A-Z][A-Z_]+\b", listed)) == own


@pytest.mark.parametrize("operation", ["forward", "backward_data", "backward_filter"])
def test_the_direct_kernels_compile_for_integers(operation):
    assert compile_log(direct_launch(operation, "int64").source, "sm_75") == ("", True)


def test_an_error_names_the_file_and_line_that_the_reader_sees():
    lines = (KERNELS / "tiled.cu").read_text(encoding="utf-8").splitlines()
    number = next(i for i, line in enumerate(lines, start=1) if "const int k0" in line)
    source = launch_for("tiled", 1).source.replace("const int k0", "const missing k0")
    log, compiled = compile_log(source, "sm_75")
    assert f"tiled.cu({number})" in log
    assert not compiled

"""The kernels by name, and the rule that picks one for `algorithm="cuda"`."""

import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial

from convlab.core.spec import ConvSpec, Operation
from convlab.cuda.plans import (
    backward_data,
    backward_filter,
    few_channels,
    first_rungs,
    gemm,
    hopper,
    stems,
    winograd,
)
from convlab.cuda.plans.planning import (
    THREADS,
    Card,
    Problem,
    Task,
    Unsuited,
    ceil_div,
    first_that_suits,
    need,
)
from convlab.cuda.plans.steps import Plan, Pointer, Scratch, joined, one_launch

PLANNERS: dict[str, Callable[[Problem, Card], Plan]] = {
    planner.__name__: planner
    for planner in (
        first_rungs.direct,
        first_rungs.coalesced,
        first_rungs.tiled,
        first_rungs.im2col,
        gemm.implicit_gemm,
        gemm.tensor_cores,
        gemm.wgmma,
        hopper.tma,
        hopper.tma_halo,
        winograd.winograd,
        few_channels.depthwise,
        few_channels.small_groups,
        few_channels.diagonal,
        stems.stem,
        stems.stem_wgmma,
        stems.few_filters,
    )
}
UNFUSED = ("direct", "coalesced", "tiled", "im2col")  # they cannot add a residual or apply ReLU
FEW_TERMS = 2**20  # for a gradient this small, one direct launch beats several clever ones


def plan(algorithm: str, problem: Problem, card: Card, operation: Task = "forward") -> Plan:
    """The plan of "cuda", "cuda:NAME" or "cuda_sim:NAME"."""
    problem, spec, name = problem.tidied(), problem.spec, algorithm.partition(":")[2]
    if operation == "all_gradients":
        both = plan(algorithm, problem, card, "both_gradients")
        db = problem.launch("bias_gradient", (ceil_div(spec.K, 32),), 1024)
        return joined(both.name, [both, one_launch(db, ("y", "db"))])
    if operation == "both_gradients":
        dx = plan(algorithm, replace(problem, float32_w=False), card, "backward_data")
        dw = plan(algorithm, problem, card, "backward_filter")
        return joined(dx.name, [dx.on(x=Pointer("dx")), dw.on(w=Pointer("dw"))])
    if problem.float32_w and operation != "backward_filter":
        rest = plan(algorithm, replace(problem, float32_w=False), card, operation)
        return _after_rounding(problem, spec.K if operation == "forward" else spec.C, rest)
    try:
        if operation == "forward":
            return problem.in_parts(problem.images_that_fit_int, partial(_forward, name, card))
        return _gradient(operation, name, problem, card)
    except Unsuited as reason:
        raise Unsuited(
            f"algorithm={algorithm!r} does not suit this call: {reason}. "
            "algorithm='cuda' chooses a kernel that does, and 'cuda_sim' takes every call."
        ) from None


def _after_rounding(problem: Problem, biases: int, plan: Plan) -> Plan:
    """Run `plan` on rounded copies of w and the bias. The caller provides w's, as "rounded"."""
    bias = "rounded_bias" if problem.has_bias else "bias"
    grid = (ceil_div(math.prod(problem.spec.filter_shape), 4 * THREADS),)
    launch = problem.launch("round_parameters", grid, THREADS, TURNS=4, BIASES=biases)
    rounding = one_launch(launch, ("w", "bias", bias, "rounded"))
    if problem.has_bias:
        rounding = replace(rounding, scratch={bias: Scratch(biases, problem.dtype)})
    return joined(plan.name, [rounding, plan.on(w=Pointer("rounded"), bias=Pointer(bias))])


def _forward(name: str, card: Card, problem: Problem) -> Plan:
    if name:
        return PLANNERS[name](problem, card)
    names = [*_preferences(problem, card), "direct"]
    if problem.adds_to_y or problem.relu:
        names = [name for name in names if name not in UNFUSED] + ["tensor_cores", "implicit_gemm"]
    return first_that_suits([PLANNERS[name] for name in names], problem, card)


def _gradient(operation: Operation, name: str, problem: Problem, card: Card) -> Plan:
    spec = problem.spec
    is_small = spec.K * spec.terms_per_output * spec.terms_per_weight < FEW_TERMS
    planner = _filter_gradient if operation == "backward_filter" else _data_gradient
    if name not in ("", "direct"):
        return planner(name, problem, card)
    if not name and not is_small:
        if operation == "backward_filter":
            with suppress(Unsuited):
                return planner("stem_wgmma", problem, card)
        with suppress(Unsuited):
            return planner(name, _with_whole_rows(problem), card)
    return first_rungs.direct(problem, card, operation)


def _with_whole_rows(problem: Problem) -> Problem:
    """If windows lie side by side with channels last, a row of one is a pixel of S*C channels."""
    spec, (X_N, X_C, X_H, X_W), (W_K, W_C, W_R, W_S) = problem.spec, problem.x, problem.w
    abut = (spec.stride[1], spec.dilation[1], spec.padding[1][0]) == (spec.S, 1, 0)
    is_one_run = (X_C, X_W, W_C, W_S) == (1, spec.C, 1, spec.C) and spec.W == spec.Q * spec.S
    if not (abut and is_one_run and spec.G == 1) or problem.has_bias:
        return problem
    settings = (spec.stride[0], 1), (spec.padding[0], (0, 0)), spec.dilation
    wide = ConvSpec(spec.N, spec.S * spec.C, spec.H, spec.Q, spec.K, spec.R, 1, 1, *settings)
    return replace(problem, spec=wide, x=(X_N, 1, X_H, wide.C), w=(W_K, 1, W_R, 0))


def _data_gradient(name: str, problem: Problem, card: Card) -> Plan:
    def planner(part: Problem) -> Plan:
        if name == "diagonal" or (not name and part.spec.G > 1):
            with suppress(Unsuited):
                return backward_data.spread(part, card)
        return backward_data.plan(partial(_forward, name, card), part)

    return problem.in_parts(problem.images_that_fit_int, planner)


def _filter_gradient(name: str, problem: Problem, card: Card) -> Plan:
    if name == "winograd":
        return winograd.filter_gradient(problem, card)
    if name:
        names = "direct", "winograd", *backward_filter.SPLITTERS
        need(name in names, f"a kernel for the filter's gradient, as {', '.join(names)} have")
    return backward_filter.plan(name, problem, card)


def _preferences(problem: Problem, card: Card) -> Iterator[str]:
    """The kernels worth trying, best first. Each planner knows its own limits.

    winograd is never among them: it lets a huge value spoil outputs that do not read it.
    """
    spec = problem.spec
    channels, filters = spec.channels_per_group, spec.filters_per_group
    if spec.G > 1 and (channels > 1 or spec.R * spec.S > 25):
        yield "diagonal"
    yield "depthwise"
    if filters >= 8:
        yield from ("stem_wgmma", "stem")
    is_float32_stem = channels <= 4 and problem.dtype == "float32" and max(spec.stride) <= 2
    if is_float32_stem or (channels <= 8 and filters <= 8):
        yield "small_groups"
    if channels >= 16 and spec.P * spec.Q >= 64:  # a GEMM would waste most of its tile of filters
        yield "few_filters"
        if filters <= 4:
            yield "tiled"
    if channels >= 8 or filters >= 8:
        if spec.terms_per_output >= 64:  # Hopper's kernels take 64 terms a step
            if spec.R * spec.S > 4 and hopper.halo_pays(spec, card):
                yield "tma_halo"
            yield from ("tma", "wgmma")
        yield from ("tensor_cores", "implicit_gemm")
    if spec.P * spec.Q >= 32 and (filters > 1 or not problem.channels_last):
        yield "tiled"
    if problem.channels_last:
        yield "coalesced"

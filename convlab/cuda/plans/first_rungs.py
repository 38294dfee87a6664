"""Plan the first four rungs of the ladder, which work on any card."""

import math
from dataclasses import replace

from convlab.core.spec import Operation
from convlab.cuda.plans.planning import (
    ARRAYS,
    HALVES,
    INT_LIMIT,
    STATIC_SHARED_BYTES,
    THREADS,
    Card,
    Problem,
    ceil_div,
    largest_divisor,
    need,
    patch_size,
)
from convlab.cuda.plans.steps import Plan, Pointer, Product, Scratch, Step, after_repack, one_launch


def direct(problem: Problem, card: Card, operation: Operation = "forward") -> Plan:
    """The direct kernels take every setting, dtype and memory stride."""
    need(problem.w_is_plain, "a filter that is not turned round")
    spec = problem.spec
    if operation == "backward_filter":  # a block for each weight
        threads = min(THREADS, 1 << (spec.N * spec.P * spec.Q - 1).bit_length())
        blocks = math.prod(spec.filter_shape)
    else:  # a thread for each element of the result
        threads = THREADS
        result_shape = spec.output_shape if operation == "forward" else spec.input_shape
        blocks = ceil_div(math.prod(result_shape), threads)
    launch = problem.launch(f"direct_{operation}", (blocks,), threads)
    return replace(one_launch(launch, ARRAYS[operation]), name="direct")


def coalesced(problem: Problem, card: Card) -> Plan:
    need(problem.y_is_dense, "a result with no gaps")
    spec, repack = problem.spec, None
    if problem.channels_last or not problem.w_is_plain:
        problem, repack = problem.with_filter("CRSK", spec.channels_per_group)
    blocks = ceil_div(math.prod(spec.output_shape), THREADS)
    return after_repack(repack, one_launch(problem.launch("coalesced", (blocks,), THREADS)))


def tiled(problem: Problem, card: Card) -> Plan:
    problem.need_tiles(*HALVES, "float32", "float64")
    spec = problem.spec

    def blocks_for(tile: tuple[int, int]) -> int:
        return ceil_div(spec.P, tile[0]) * ceil_div(spec.Q, tile[1])

    tile = min([(8, 32), (16, 16), (8, 8)], key=lambda tile: blocks_for(tile) * math.prod(tile))
    filters = largest_divisor(spec.filters_per_group, 16)
    patch = math.prod(patch_size(spec, *tile))
    channel_bytes = (patch + spec.R * spec.S * filters) * max(4, problem.dtype.itemsize)
    room = (STATIC_SHARED_BYTES - 16) // channel_bytes  # 16 may be lost to alignment
    need(room > 0, "a window small enough for shared memory")
    problem, repack = problem.with_filter("CRSK", spec.channels_per_group)
    launch = problem.launch(
        "tiled",
        (spec.N * blocks_for(tile) * spec.K // filters,),
        math.prod(tile),
        TILE_H=tile[0],
        TILE_W=tile[1],
        TILE_FILTERS=filters,
        CHUNK=largest_divisor(spec.channels_per_group, min(room, 8)),
    )
    return after_repack(repack, one_launch(launch))


def im2col(problem: Problem, card: Card) -> Plan:
    problem.need_tiles(*HALVES, "float32", "float64")
    spec = problem.spec
    need(spec.G == 1, "groups=1")
    size = spec.N * spec.P * spec.Q * spec.terms_per_output
    need(size < INT_LIMIT, "a matrix of fewer than 2^30 elements")
    problem, repack = problem.with_filter("KRSC", spec.C)
    vector = problem.x_vector(spec.C)
    grid = (ceil_div(size // vector, THREADS),)
    x, matrix, w, bias, y = map(Pointer, ("x", "matrix", "w", "bias", "y"))
    steps = (
        Step("launch", problem.launch("im2col", grid, THREADS, VECTOR=vector), (x, matrix)),
        Step("launch", Product(spec, problem.y), (matrix, w, bias, y)),
    )
    return after_repack(repack, Plan("im2col", steps, {"matrix": Scratch(size, problem.dtype)}))

"""Implicit GEMM: count the reads, write a tile loader, feed it coalesced, and tile in registers."""

from collections.abc import Iterator
from functools import partial
from math import prod
from typing import Any

import numpy as np

from convlab import viz
from convlab.checks.cases import Case, Random, convolution, sizes, values, with_fractions
from convlab.checks.exercise import Mistake, diagnose
from convlab.checks.function import Function
from convlab.checks.kernel import Budget, Kernel
from convlab.checks.launching import (
    arrays_in,
    blocks_for,
    outputs_a_thread,
    reads,
    run,
    sectors,
)
from convlab.core.layouts import Array
from convlab.cpu.unfold import im2col
from convlab.ops import conv2d, output_shape

T, BIG_T = 16, 32
# Asks the learner's loader for the whole matrix, and for one row and one column too many.
ASK_FOR_EVERY_ENTRY = """
extern "C" __global__ void ask(const float* x, float* matrix) {
    matrix[blockIdx.x * blockDim.x + threadIdx.x] = entry(x, blockIdx.x, threadIdx.x);
}"""


def gemm_reads(K: int, terms: int, positions: int, T: int) -> int:
    return terms * (K * blocks_for(positions, T) + positions * blocks_for(K, T))


def read_cases(rng: Random) -> Iterator[Case]:
    for case in (4, 4, 4, 4), (8, 12, 16, 4), (3, 5, 7, 1), (1, 9, 40, 16):
        yield dict(zip(("K", "terms", "positions", "T"), case, strict=True))
    K, terms, positions = (16 * size + int(rng.integers(1, 16)) for size in sizes(rng, 3, 1, 9))
    yield {"K": K, "terms": terms, "positions": positions, "T": 16}


def with_constants(source: str, **constants: int) -> str:
    """The directive keeps the learner's line numbers as they are."""
    lines = [f"constexpr int {name} = {size};" for name, size in constants.items()]
    return "\n".join([*lines, "#line 1", source])


def for_nhwc(source: str, x: Array, K: int, R: int, S: int, stride: int, padding: int) -> str:
    N, H, W, C = x.shape
    _, P, Q, _ = output_shape(x.shape, (K, R, S, C), stride, padding, layout="NHWC")
    layer = {"N": N, "H": H, "W": W, "C": C, "K": K, "R": R, "S": S, "P": P, "Q": Q}
    derived = {"TERMS": R * S * C, "POSITIONS": N * P * Q}
    return with_constants(source, **layer, **derived, STRIDE=stride, PADDING=padding, T=T)


def ghost(x: Array, R: int, S: int, stride: int, padding: int, order: str = "rsc") -> Array:
    N, _, _, C = x.shape
    columns = im2col(x, (R, S), stride, padding, layout="NHWC").reshape(N, C, R, S, -1)
    return np.pad(np.einsum(f"ncrsp->np{order}", columns).reshape(-1, R * S * C), (0, 1))


def loader_cases(rng: Random) -> Iterator[Case]:
    """Each new size is compiled afresh, so only the values are random."""
    yield {"x": values(rng, 1, 2, 3, 2), "R": 2, "S": 2, "stride": 1, "padding": 0}
    yield {"x": values(rng, 1, 3, 4, 1), "R": 2, "S": 3, "stride": 1, "padding": 1}
    yield {"x": values(rng, 2, 4, 7, 3), "R": 4, "S": 3, "stride": 3, "padding": 2}


def launch_loader(
    source: str, x: Array, R: int, S: int, stride: int, padding: int
) -> tuple[Array, Any]:
    filter_shape = 1, R, S, x.shape[3]
    rows = prod(output_shape(x.shape, filter_shape, stride, padding, layout="NHWC")) + 1
    columns = prod(filter_shape) + 1
    text = for_nhwc(source, x, 1, R, S, stride, padding) + ASK_FOR_EVERY_ENTRY
    return run(text, "ask", rows, columns, [x], (rows, columns))


def nhwc_cases(rng: Random) -> Iterator[Case]:
    yield convolution(rng, (1, 2, 3, 2), (3, 1, 2, 2), stride=1, padding=0)
    yield convolution(rng, (2, 5, 7, 4), (5, 2, 3, 4), stride=1, padding=1)
    yield convolution(rng, (2, 11, 12, 8), (29, 3, 5, 8), stride=2, padding=1)


def nhwc_tiles(x: Array, w: Array, stride: int, padding: int) -> tuple[int, int]:
    *positions, K = output_shape(x.shape, w.shape, stride, padding, layout="NHWC")
    return blocks_for(K, T), blocks_for(prod(positions), T)


def launch_nhwc(source: str, x: Array, w: Array, stride: int, padding: int) -> tuple[Array, Any]:
    K, R, S, _ = w.shape
    text = for_nhwc(source, x, K, R, S, stride, padding)
    shape = output_shape(x.shape, w.shape, stride, padding, layout="NHWC")
    return run(text, "conv", nhwc_tiles(x, w, stride, padding), (T, T), [x, w], shape)


def register_cases(rng: Random) -> Iterator[Case]:
    yield convolution(rng, (1, 1, 3, 4), (2, 1, 2, 2))
    yield convolution(rng, (2, 2, 6, 4), (5, 2, 3, 2))
    yield convolution(rng, (2, 10, 7, 7), (61, 10, 3, 2))


def register_tiles(x: Array, w: Array) -> tuple[int, int]:
    N, K, P, Q = output_shape(x.shape, w.shape)
    return blocks_for(N * P * Q, BIG_T), blocks_for(K, BIG_T)


def launch_registers(source: str, x: Array, w: Array) -> tuple[Array, Any]:
    layer = dict(zip("NCHWKRS", (*x.shape, len(w), *w.shape[2:]), strict=True))
    text, shape = with_constants(source, **layer), output_shape(x.shape, w.shape)
    return run(text, "conv", register_tiles(x, w), (8, 8), [x, w], shape)


def strip_reads(x: Array, w: Array) -> int:
    """Each block reads its strip of one matrix once."""
    return int(prod(register_tiles(x, w)) * BIG_T * w[0].size)


def busiest_shared_array(trace: Any) -> Any:
    return viz.read_counts(trace, max(arrays_in(trace, "shared"), key=trace.loads))


THROUGH_SHARED = "Let the block load each number of its strips once, into shared memory."

EXERCISES = [
    Function(
        name="gemm_reads",
        cases=read_cases,
        reference=gemm_reads,
        mistakes=[
            Mistake(
                "zeros_counted",
                "That counts whole tiles. The zeros past a matrix's edge are not read.",
                lambda T, **sides: 2 * T * T * prod(blocks_for(n, T) for n in sides.values()),
            ),
            Mistake(
                "tiles_not_rounded",
                "That holds only if T divides the sizes. A part of a tile needs a block too.",
                lambda K, terms, positions, T: 2 * K * terms * positions / T,
            ),
            Mistake(
                "one_matrix_only",
                "Those are the reads of the weights alone. Each block reads its pixels too.",
                lambda K, terms, positions, T: K * terms * blocks_for(positions, T),
            ),
            Mistake(
                "one_matrix_only",
                "Those are the reads of the pixels alone. Each block reads its weights too.",
                lambda K, terms, positions, T: positions * terms * blocks_for(K, T),
            ),
            Mistake(
                "tiles_swapped",
                "A weight is read once for each tile of positions, and an im2col entry once for "
                "each tile of filters. Here it is the other way round.",
                lambda K, terms, positions, T: (
                    terms * (K * blocks_for(K, T) + positions * blocks_for(positions, T))
                ),
            ),
            Mistake(
                "rounded_down",
                "The number of tiles is rounded down. A part of a tile needs a block too.",
                lambda K, terms, positions, T: (
                    terms * (K * (positions // T) + positions * (K // T))
                ),
            ),
        ],
        hints=[
            "No idea? Pick one weight. Which blocks need it? Ask the same of an im2col entry.",
            "A weight is read once by each block in its row of the grid. That is `positions / T` "
            "blocks, rounded up.",
        ],
    ),
    Kernel(
        name="tile_loader",
        cases=with_fractions(loader_cases),
        reference=ghost,
        launch=launch_loader,
        mistakes=[
            Mistake(
                "im2col_order",
                "The terms are in the order c, r, s. Channels-last, c changes fastest.",
                partial(ghost, order="crs"),
            ),
            Mistake(
                "im2col_order",
                "The terms are in the order s, r, c. A window's columns change faster than its "
                "rows.",
                partial(ghost, order="src"),
            ),
        ],
        hints=[
            "No idea? Take `position` apart into n, p and q, and `term` into r, s and c. In each "
            "the last index is the remainder.",
            "Out of bounds? There are two ways to be outside: past the matrix's edge, and on the "
            "padding. Test the row and the column at both ends.",
            "The pixel's address is `((n * H + row) * W + column) * C + c`.",
        ],
    ),
    Kernel(
        name="nhwc_gemm_kernel",
        cases=with_fractions(nhwc_cases),
        full_size={"x": (8, 56, 56, 64), "w": (64, 3, 3, 64), "stride": 1, "padding": 1},
        reference=partial(conv2d, layout="NHWC"),
        launch=launch_nhwc,
        diagnosis=partial(diagnose, layout="NHWC"),
        budgets=[
            sectors(
                lambda **case: (
                    prod(nhwc_tiles(**case)) * (80 * blocks_for(case["w"][0].size, T) + 128)
                ),
                "In both x and w, neighbouring terms are neighbours in memory.",
            ),
            outputs_a_thread(1),
        ],
        hints=[
            "No idea? Start from the lesson's kernel. A thread's row is now a position and "
            "its column a filter, as in y.",
            "Over the budget? What a thread loads need not be what it computes. For both tiles, "
            "let `threadIdx.x` choose the term.",
            "Then `threadIdx.y` chooses the position in one tile and the filter in the other, and "
            "the sum is over `windows[down][i] * filters[across][i]`.",
        ],
    ),
    Kernel(
        name="register_tile_kernel",
        cases=with_fractions(register_cases),
        full_size={"x": (8, 64, 58, 58), "w": (64, 64, 3, 3)},
        reference=conv2d,
        launch=launch_registers,
        diagnosis=diagnose,
        budgets=[
            reads("x", 0, strip_reads, THROUGH_SHARED),
            reads("w", 1, strip_reads, THROUGH_SHARED),
            Budget(
                "no_register_tile",
                "reads of shared memory",
                used=lambda trace: sum(map(trace.loads, arrays_in(trace, "shared"))),
                limit=lambda x, w: (
                    0.75 * prod(register_tiles(x, w)) * blocks_for(w[0].size, BIG_T) * BIG_T**3
                ),
                advice="For each term, copy 4 weights and 4 pixels into variables first, and "
                "multiply those.",
                picture=busiest_shared_array,
            ),
            outputs_a_thread(16),
        ],
        mistakes=[
            Mistake(
                "output_layout",
                "The sums are right, but stored as one matrix of filters by positions, which is "
                "(K, N, P, Q). In y the image is the slowest axis, so a position must be taken "
                "apart again.",
                lambda x, w: conv2d(x, w).swapaxes(0, 1).reshape(conv2d(x, w).shape),
            ),
            Mistake(
                "output_layout",
                "The sums are right, but stored as one matrix of positions by filters, which is "
                "channels-last. y is (N, K, P, Q).",
                lambda x, w: conv2d(x, w).transpose(0, 2, 3, 1).reshape(conv2d(x, w).shape),
            ),
        ],
        hints=[
            "No idea? A small array with constant indices lives in registers. Each thread "
            "owns 4 neighbouring rows and 4 neighbouring columns of the tile.",
            "Uninitialized? The tiles now have more cells than the block has threads. Deal them "
            "out in a loop, as in lesson 12.",
            "Too many reads of shared memory? For each term, fill `float weights[4], pixels[4]` "
            "from the tiles. Then `total[a][b] += weights[a] * pixels[b]` reads no memory. Start "
            "from `float total[4][4] = {};`. Cell (a, b) is the tile's row `threadIdx.y * 4 + a` "
            "and column `threadIdx.x * 4 + b`.",
        ],
    ),
]

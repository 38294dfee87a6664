"""Tensor cores: count the products, then a pointwise layer, a 3 x 3 one, and ragged edges."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from convlab.checks.cases import Case, Random, sizes, values, with_fractions
from convlab.checks.exercise import Mistake, diagnose
from convlab.checks.function import Function
from convlab.checks.half_kernels import ON_TENSOR_CORES, launch_layer, layer_case, run_half
from convlab.checks.kernel import Kernel
from convlab.checks.launching import blocks_for
from convlab.core.layouts import Array
from convlab.ops import conv2d


def tile_products(pixels: int, C: int, K: int, taps: int) -> int:
    return blocks_for(pixels, 16) * blocks_for(C, 16) * blocks_for(K, 16) * taps


def count_cases(rng: Random) -> Iterator[Case]:
    for case in (16, 16, 16, 1), (32, 48, 16, 9), (1, 1, 1, 1), (49, 3, 64, 49):
        yield dict(zip(("pixels", "C", "K", "taps"), case, strict=True))
    pixels, C, K = (16 * size + int(rng.integers(1, 16)) for size in sizes(rng, 3, 1, 9))
    yield {"pixels": pixels, "C": C, "K": K, "taps": 9}


def pointwise_case(rng: Random, M: int, K: int, C: int) -> Case:
    return {"x": values(rng, M, C), "w": values(rng, K, C)}


def whole_cases(rng: Random) -> Iterator[Case]:
    yield pointwise_case(rng, 16, 16, 16)
    yield pointwise_case(rng, 48, 32, 64)
    yield pointwise_case(rng, *(16 * size for size in sizes(rng, 3, 1, 5)))


def launch_whole(source: str, x: Array, w: Array) -> tuple[Array, Any]:
    (M, C), K = x.shape, len(w)
    return run_half(source, "pointwise", (blocks_for(M * K, 1024),), 128, x, w, (M, K), M, K, C)


def layer_cases(rng: Random) -> Iterator[Case]:
    yield layer_case(rng, P=1, Q=16, C=16, K=16)
    yield layer_case(rng, P=int(rng.integers(2, 4)), Q=64, C=32, K=48)


def ragged_cases(rng: Random) -> Iterator[Case]:
    yield pointwise_case(rng, 2, 4, 3)
    yield pointwise_case(rng, 16, 32, 16)
    yield pointwise_case(rng, *(16 * n + int(rng.integers(1, 16)) for n in sizes(rng, 3, 1, 3)))


def launch_ragged(source: str, x: Array, w: Array) -> tuple[Array, Any]:
    (M, C), K = x.shape, len(w)
    grid = blocks_for(K, 16), blocks_for(M, 16)
    return run_half(source, "pointwise", grid, 32, x, w, (M, K), M, K, C)


def layer(x: Array, w: Array) -> Array:
    return conv2d(x[None], w, layout="NHWC")[0]


def as_a_layer(got: Array, x: Array, w: Array) -> Any:
    return diagnose(x=x[None, None], w=w[:, None, None], got=got[None, None], layout="NHWC")


def tiles_transposed(w: Array) -> Array:
    return w.reshape(len(w) // 16, 16, -1, 16).swapaxes(1, 3).reshape(w.shape)


def filters_c_apart(w: Array) -> Array:
    k, tap = np.indices((len(w), 9))
    return w.reshape(-1, w.shape[3])[k // 16 * 16 * 9 + tap + k % 16].reshape(w.shape)


def rows_q_apart(x: Array, w: Array) -> Array:
    (H, W, C), Q = x.shape, x.shape[1] - 2
    return layer(x.reshape(-1, C)[np.arange(H)[:, None] * Q + np.arange(W)], w)


BY_ROWS = (
    "Each tile of w went in as it lies, with filters for rows, but b needs channels for rows. "
    "Look at the order in which that fragment is declared."
)

EXERCISES = [
    Function(
        name="tile_products",
        cases=count_cases,
        reference=tile_products,
        mistakes=[
            Mistake(
                "tiles_not_rounded",
                "That holds only if 16 divides the sizes. A part of a tile costs a whole product.",
                lambda pixels, C, K, taps: pixels * C * K * taps / 16**3,
            ),
            Mistake(
                "taps_packed",
                "That lets one tile hold the channels of several taps. Here each tap has its own.",
                lambda pixels, C, K, taps: tile_products(pixels, C * taps, K, 1),
            ),
            Mistake(
                "rounded_down",
                "The numbers of tiles are rounded down. A part of a tile costs a whole product.",
                lambda pixels, C, K, taps: (pixels // 16) * (C // 16) * (K // 16) * taps,
            ),
            Mistake(
                "tiles_not_rounded",
                "Only the total is rounded up. But each of the three sides is cut into tiles by "
                "itself.",
                lambda pixels, C, K, taps: blocks_for(pixels * C * K, 16**3) * taps,
            ),
        ],
        hints=[
            "No idea? Count the tiles of the output, and then the products that one of them needs.",
            "Round each of `pixels`, `C` and `K` up by itself: `(n + 15) // 16` tiles.",
        ],
    ),
    Kernel(
        name="wmma_pointwise_kernel",
        cases=with_fractions(whole_cases),
        reference=lambda x, w: x @ w.T,
        launch=launch_whole,
        diagnosis=as_a_layer,
        full_size={"x": (25088, 256), "w": (64, 256)},
        mistakes=[Mistake("filter_row_major", BY_ROWS, lambda x, w: x @ tiles_transposed(w).T)],
        budgets=[ON_TENSOR_CORES],
        hints=[
            "No idea? Each warp computes one tile. Take the warp's number apart into a row "
            "and a column of tiles, as a thread's number was in lesson 10.",
            "Out of bounds? The last block may have warps to spare. Send a whole warp home if its "
            "number is past the last tile.",
            "With `col_major`, the tile of w for filters from `k` and channels from `c` is at `w "
            "+ k * C + c`, and its memory stride is `C`. A warp's number is `(blockIdx.x * 128 + "
            "threadIdx.x) / 32`.",
        ],
    ),
    Kernel(
        name="wmma_conv_kernel",
        cases=with_fractions(layer_cases),
        reference=layer,
        launch=launch_layer,
        full_size={"x": (130, 130, 64), "w": (64, 3, 3, 64)},
        mistakes=[
            Mistake("filter_row_major", BY_ROWS, lambda x, w: layer(x, tiles_transposed(w))),
            Mistake(
                "taps_transposed",
                "r and s have changed places in one of the two addresses.",
                lambda x, w: layer(x, w.swapaxes(1, 2)),
            ),
            Mistake(
                "flat_address",
                "In the address of x, rows step by the output's width. A row of x is two pixels "
                "longer than that.",
                rows_q_apart,
            ),
            Mistake(
                "filter_stride",
                "The memory stride of w's tile is `C`, which steps from tap to tap. The tile's "
                "rows are filters, and a filter has all its taps.",
                lambda x, w: layer(x, filters_c_apart(w)),
            ),
        ],
        budgets=[ON_TENSOR_CORES],
        hints=[
            "No idea? Keep one fragment of sums, and loop over r, s and the channels, 16 at a "
            "time. Each turn is two loads and one `mma_sync`.",
            "The tile of x starts at the pixel under this tap. Its rows are neighbouring pixels.",
            "The tile of w starts at this tap and channel of filter k. Its rows are a whole "
            "filter apart.",
            "Right sums in the wrong places? A row of the tile is one output's 16 filters, as in "
            "y. So store it `mem_row_major`, with a memory stride of `K`. The tile of w starts at "
            "`((k * 3 + r) * 3 + s) * C + c`, with a memory stride of `9 * C`. The tile of x "
            "starts at pixel `(p + r, q + s)`, with a memory stride of `C`.",
        ],
    ),
    Kernel(
        name="wmma_ragged_kernel",
        cases=with_fractions(ragged_cases),
        reference=lambda x, w: x @ w.T,
        launch=launch_ragged,
        diagnosis=as_a_layer,
        full_size={"x": (25000, 250), "w": (60, 250)},
        budgets=[ON_TENSOR_CORES],
        hints=[
            "Misaligned? Load no fragment from x or w. Copy each tile into a 16 x 16 array of "
            "shared memory first, dealing its 256 cells out to the 32 lanes.",
            "Uninitialized, or wrong when 16 does not divide C? A cell past the last channel "
            "is part of every sum in its row, so it must be zero in every step.",
            "Out of bounds at the end? Store the sums in shared memory too, and copy out only "
            "the cells that lie inside y.",
        ],
    ),
]

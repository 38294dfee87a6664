"""Tiles and halos: count the loads, then a halo on every side, many channels, and a stride."""

from collections.abc import Iterator
from math import prod
from typing import Any

import numpy as np

from convlab.checks.cases import Case, Random, convolution, sizes, with_fractions
from convlab.checks.exercise import Mistake, diagnose
from convlab.checks.function import Function
from convlab.checks.kernel import Budget, Kernel
from convlab.checks.launching import (
    arrays_in,
    blocks_for,
    outputs_a_thread,
    reads,
    run,
    worst_request,
)
from convlab.core.layouts import Array, Shape
from convlab.ops import conv2d, output_shape

# The rows and columns of each exercise's tile.
SAME_TILE, CHANNELS_TILE, STRIDED_TILE = (8, 16), (8, 8), (4, 32)
LOAD_ONCE = "Let the block copy its patch to shared memory once, and compute from the copy."


def patch_loads(H: int, W: int, R: int, S: int, T: int) -> int:
    """Along each axis, every tile adds a halo to the outputs."""
    return prod(n - r + 1 + blocks_for(n - r + 1, T) * (r - 1) for n, r in [(H, R), (W, S)])


def load_cases(rng: Random) -> Iterator[Case]:
    (R, S), T = sizes(rng, 2, 2, 5), int(rng.choice([8, 16]))
    for P, Q in (
        (T, T),
        (2 * T, 3 * T),
        (T + 1, T),
        (T, T + 1),
        (3, 2),
        sizes(rng, 2, 2 * T + 1, 3 * T - 1),
    ):
        yield {"H": P + R - 1, "W": Q + S - 1, "R": R, "S": S, "T": T}


def grid_for(shape: Shape, tile: Shape) -> Shape:
    """A grid and a block count columns first."""
    return blocks_for(shape[1], tile[1]), blocks_for(shape[0], tile[0])


def tiles(shape: Shape, tile: Shape) -> int:
    return prod(grid_for(shape, tile))


def launch(
    source: str, x: Array, w: Array, shape: Shape, tile: Shape, *numbers: int
) -> tuple[Array, Any]:
    return run(source, "conv", grid_for(shape, tile), tile[::-1], [x, w], shape, *x.shape, *numbers)


def same_cases(rng: Random) -> Iterator[Case]:
    yield convolution(rng, (3, 4), (3, 3))
    yield convolution(rng, (10, 18), (3, 5))
    yield convolution(rng, (16, 16), (1, 1))
    yield convolution(rng, (int(rng.integers(17, 24)), int(rng.integers(33, 40))), (5, 3))


def channel_cases(rng: Random) -> Iterator[Case]:
    for C, H, W in (1, 4, 5), (2, 4, 5), (3, 10, 18), (int(rng.integers(5, 9)), 13, 21):
        yield convolution(rng, (C, H, W), (C, 3, 3))


def one_map(x: Array, w: Array) -> Array:
    return conv2d(x[None], w[None])[0, 0]


def strided_cases(rng: Random) -> Iterator[Case]:
    for shape in (5, 8), (15, int(rng.integers(119, 127))), (20, 68):
        yield convolution(rng, shape, (3, 3))


def strided_shape(x: Array, w: Array) -> Shape:
    return output_shape(x.shape, w.shape, stride=2)


def bank_turns(trace: Any) -> int:
    """Requests count too: letting half a warp go at a time hides a conflict and saves nothing."""
    requests = sum(trace.requests(name, access="load") for name in arrays_in(trace, "shared"))
    return int(requests + trace.bank_conflicts(access="load"))


def corner_not_scaled(x: Array, w: Array) -> Array:
    """Each tile's patch starts at the tile's own corner."""
    p, q = (np.arange(size) for size in strided_shape(x, w))
    rows, columns = (i + i % tile for i, tile in zip((p, q), STRIDED_TILE, strict=True))
    return conv2d(x, w)[np.ix_(rows, columns)]


EXERCISES = [
    Function(
        name="patch_loads",
        cases=load_cases,
        reference=patch_loads,
        mistakes=[
            Mistake(
                "patches_not_cut",
                "That counts whole patches. The last ones hang over the edge, where nothing is "
                "read.",
                lambda H, W, R, S, T: (
                    tiles((H - R + 1, W - S + 1), (T, T)) * (T + R - 1) * (T + S - 1)
                ),
            ),
            Mistake(
                "halo_forgotten",
                "That is each pixel once. Where halos overlap, each block reads its own copy.",
                lambda H, W, **_: H * W,
            ),
            Mistake(
                "tiles_for_inputs",
                "It lays the tiles over the H x W input. They cover the P x Q output, which may "
                "need fewer.",
                lambda H, W, R, S, T: prod(
                    sum(min(T + r - 1, n - corner) for corner in range(0, n, T))
                    for n, r in [(H, R), (W, S)]
                ),
            ),
            Mistake(
                "halo_forgotten",
                "That is the tiles' own pixels alone. Each block also reads the halo round its "
                "tile.",
                lambda H, W, R, S, T: (H - R + 1) * (W - S + 1),
            ),
            Mistake(
                "halo_too_wide",
                "Each halo is counted as wide as the whole filter. The filter's first tap lies "
                "inside the tile.",
                lambda H, W, R, S, T: patch_loads(H + 1, W + 1, R + 1, S + 1, T),
            ),
        ],
        hints=[
            "No idea? Loop over the corners of the output's tiles, and add up the patches.",
            "Too many? A patch has T + R - 1 rows, but no more than the `H - top` that are left.",
        ],
    ),
    Kernel(
        name="same_tile_kernel",
        cases=with_fractions(same_cases),
        full_size={"x": (2160, 3840), "w": (5, 5)},
        reference=lambda x, w: conv2d(x, w, padding="same"),
        launch=lambda source, x, w: launch(source, x, w, x.shape, SAME_TILE, *w.shape),
        diagnosis=lambda **case: diagnose(**case, padding="same"),
        budgets=[
            reads("x", 0, lambda x, w: 240 * tiles(x.shape, SAME_TILE), LOAD_ONCE),
            outputs_a_thread(1),
        ],
        mistakes=[
            Mistake(
                "shifted",
                "The patch starts at the tile's own corner, so there is no halo above it or to "
                "its left.",
                lambda x, w: conv2d(x, w, padding=((0, len(w) - 1), (0, w.shape[1] - 1))),
            ),
        ],
        hints=[
            "No idea? Declare the patch for the largest filter. Its corner lies half a filter "
            "above the tile's, and half a filter to the left.",
            "Out of bounds? The patch can now hang over all four edges. Store a zero there.",
            "Uninitialized? Some cell was never loaded. Deal the cells out to all 128 threads, and "
            "let no thread return before the barrier.",
        ],
    ),
    Kernel(
        name="channel_tile_kernel",
        cases=with_fractions(channel_cases),
        full_size={"x": (64, 514, 514), "w": (64, 3, 3)},
        reference=one_map,
        launch=lambda source, x, w: launch(
            source, x, w, output_shape(x[0].shape, w[0].shape), CHANNELS_TILE
        ),
        diagnosis=lambda got, x, w: diagnose(x=x[None], w=w[None], got=got),
        budgets=[
            reads(
                "x",
                0,
                lambda x, w: 100 * len(x) * tiles(one_map(x, w).shape, CHANNELS_TILE),
                LOAD_ONCE,
            ),
            reads(
                "w",
                1,
                lambda x, w: w.size * tiles(one_map(x, w).shape, CHANNELS_TILE),
                "All the threads want the same weights. Let nine of them fetch one each.",
            ),
            outputs_a_thread(1),
        ],
        mistakes=[
            Mistake(
                "filter_address",
                "Every channel is multiplied with the weights of channel 0. The address of w "
                "lacks the channel.",
                lambda x, w: one_map(x, w[[0] * len(w)]),
            ),
            Mistake(
                "input_address",
                "Every trip loads the pixels of channel 0. The address of x lacks the channel.",
                lambda x, w: one_map(x[[0] * len(x)], w),
            ),
        ],
        hints=[
            "No idea? Put a loop over c around both the loading and the sums. `total` lives "
            "outside it, and is written once at the end.",
            "A race? A quick thread is loading the next channel while a slow one still reads this "
            "one. Each trip round the loop needs two barriers.",
            "Uninitialized, or wrong in the last tiles? A thread with no output must stay for "
            "every channel. Guard only the final write.",
        ],
    ),
    Kernel(
        name="strided_tile_kernel",
        cases=with_fractions(strided_cases),
        full_size={"x": (2161, 3841), "w": (3, 3)},
        reference=lambda x, w: conv2d(x, w, stride=2),
        launch=lambda source, x, w: launch(source, x, w, strided_shape(x, w), STRIDED_TILE),
        diagnosis=lambda **case: diagnose(**case, stride=2),
        budgets=[
            reads("x", 0, lambda x, w: 700 * tiles(strided_shape(x, w), STRIDED_TILE), LOAD_ONCE),
            Budget(
                "bank_conflicts",
                "turns at the banks",
                used=bank_turns,
                limit=lambda x, w: 52 * tiles(strided_shape(x, w), STRIDED_TILE),
                advice="With a stride of 2, neighbouring lanes read 2 floats apart, and so use "
                "only half of the banks.",
                picture=lambda trace: worst_request(trace, "shared", "bank_conflicts", "load"),
            ),
            outputs_a_thread(1),
        ],
        mistakes=[
            Mistake(
                "ignored_setting",
                "Each patch starts at its tile's corner in the output, so only the first tile is "
                "right. In the image, that corner must be scaled by the stride.",
                corner_not_scaled,
            ),
        ],
        hints=[
            "No idea? Get the values right first. The patch has about twice the tile's rows "
            "and columns, and its corner is at twice the tile's.",
            "Bank conflicts, and a wider row does not help? They are inside one row: lanes 0 and "
            "16 are 32 floats apart. But you may store the pixels in any order.",
            "For one tap, the lanes want only even columns or only odd ones. Keep those apart: "
            "store column j at `patch[row][j % 2][j / 2]`.",
        ],
    ),
]

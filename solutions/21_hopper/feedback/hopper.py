"""Hopper: a tensor map, one copy by TMA, a ring of stages, and the kernel for other layers."""

from collections.abc import Iterator
from typing import Any, TypeAlias

import numpy as np

from convlab.checks.cases import Case, Random, sizes, values
from convlab.checks.exercise import Mistake
from convlab.checks.function import Function
from convlab.checks.half_kernels import ON_TENSOR_CORES, small_values, with_constants
from convlab.checks.kernel import Budget, Kernel, run_kernel
from convlab.checks.launching import arrays_in, blocks_for
from convlab.core.layouts import Array
from convlab.ops import conv2d
from convlab_sim import TensorMap

Pair: TypeAlias = tuple[int, int]
STAGE_BYTES = (64 + 128) * 128


def window_corners(R: int, S: int, padding: int, dilation: int) -> tuple[Pair, Pair]:
    return (-padding, -padding), (padding - (R - 1) * dilation, padding - (S - 1) * dilation)


def corner_cases(rng: Random) -> Iterator[Case]:
    for case in (3, 3, 1, 1), (3, 3, 0, 1), (1, 3, 0, 1), (3, 3, 2, 2), sizes(rng, 4, 2, 7):
        yield dict(zip(("R", "S", "padding", "dilation"), case, strict=True))


def patch_cases(rng: Random) -> Iterator[Case]:
    yield {"x": values(rng, 3, 8), "w": values(rng, 3)}
    yield {"x": values(rng, *sizes(rng, 1, 17, 23), 64), "w": values(rng, 3) / 4}


def launch_patch(source: str, x: Array, w: Array) -> tuple[Array, Any]:
    (H, W), y = x.shape, np.full(x.shape, np.nan, np.float32)
    args = TensorMap(x.astype(np.float32), box=(10, 8)), w.astype(np.float32), y, H, W
    return y, run_kernel(source, "conv", (W // 8, blocks_for(H, 8)), (8, 8), args)


def channel_cases(rng: Random) -> Iterator[Case]:
    for C, pixels in (4, 32), (16, 32), (4 * int(rng.integers(10, 14)), 64):
        yield {"x": values(rng, C, pixels), "w": values(rng, C) / 4}


def launch_ring(source: str, x: Array, w: Array) -> tuple[Array, Any]:
    y = np.full(x.shape[1], np.nan, np.float32)
    args = TensorMap(x.astype(np.float32), box=(4, 32)), w.astype(np.float32), y, len(x)
    return y, run_kernel(source, "conv", len(y) // 32, 64, args)


def unused_cells(trace: Any) -> int:
    shared = arrays_in(trace, "shared")
    return 3 * 4 * 32 - sum(int(np.count_nonzero(trace.read_counts(name))) for name in shared)


def layer_cases(rng: Random) -> Iterator[Case]:
    layers = [
        ((1, 3, 4, 64), 128, 1, 1, 1),
        ((1, 5, 8, 64), 128, 2, 1, 1),
        ((2, 7, 6, 64), 256, 1, 2, 2),
        ((6, *sizes(rng, 2, 9, 12), 128), 128, 2, 0, 1),
    ]
    for shape, K, stride, padding, dilation in layers:
        x, w = small_values(rng, *shape), small_values(rng, K, 3, 3, shape[3]) / 2
        yield {"x": x, "w": w, "stride": stride, "padding": padding, "dilation": dilation}


def launch_layer(
    source: str, x: Array, w: Array, stride: int, padding: int, dilation: int
) -> tuple[Array, Any]:
    (N, H, W, C), K = x.shape, len(w)
    before, after = -padding, padding - 2 * dilation
    P, Q = ((side - before + after - 1) // stride + 1 for side in (H, W))
    y = np.full((N, P, Q, K), np.nan, np.float16)
    corners = (before, before), (after, after)
    maps = (
        TensorMap(x.astype(np.float16), box=(64, 64), swizzle=128, corners=corners, stride=stride),
        TensorMap(w.astype(np.float16).reshape(K, -1), box=(128, 64), swizzle=128),
        TensorMap(y.reshape(-1, K), box=(64, 64), swizzle=128),
    )
    settings = {"STRIDE": stride, "PADDING": padding, "DILATION": dilation}
    text = with_constants(source, N=N, H=H, W=W, C=C, K=K, P=P, Q=Q, **settings)
    grid = blocks_for(N * P * Q, 64), K // 128
    return y, run_kernel(text, "conv", grid, 160, maps, 3 * STAGE_BYTES + 1024)


def layer(x: Array, w: Array, **settings: Any) -> Array:
    return conv2d(x, w, layout="NHWC", **settings).clip(0)


def taps_side_by_side(x: Array, w: Array, stride: int, padding: int, dilation: int) -> Array:
    _, P, Q, _ = layer(x, w, stride=stride, padding=padding, dilation=dilation).shape
    return layer(x, w, stride=stride, padding=padding)[:, :P, :Q]


EXERCISES = [
    Function(
        name="window_corners",
        cases=corner_cases,
        reference=window_corners,
        mistakes=[
            Mistake(
                "same_corners",
                "`upper` equals `lower` only if the padding keeps the image's size.",
                lambda R, S, padding, dilation: ((-padding, -padding),) * 2,
            ),
            Mistake(
                "ignored_setting",
                "With dilation, a window's last tap lies further from its corner.",
                lambda R, S, padding, dilation: window_corners(R, S, padding, 1),
            ),
            Mistake(
                "span",
                "It counts a gap after the window's last tap too. Only the gaps between the taps "
                "count.",
                lambda R, S, padding, dilation: window_corners(R + 1, S + 1, padding, dilation),
            ),
            Mistake(
                "swapped_h_w",
                "Rows and columns have changed places in `upper`.",
                lambda R, S, padding, dilation: window_corners(S, R, padding, dilation),
            ),
        ],
        hints=[
            "The first window's corner is the padded image's corner.",
            "The last window's last tap is `padding` past the last pixel. How far back from "
            "that tap is its first?",
        ],
    ),
    Kernel(
        name="tma_patch_kernel",
        cases=patch_cases,
        reference=lambda x, w: conv2d(x, w[:, None], padding=(1, 0)),
        launch=launch_patch,
        mistakes=[
            Mistake(
                "shifted",
                "The box starts at the tile's own first row, so there is no halo above it.",
                lambda x, w: conv2d(x, w[:, None], padding=((0, 2), (0, 0))),
            ),
        ],
        hints=[
            "Start from the lesson's `tap` kernel, with `load_box` in place of `load_windows`. "
            "Only one of the 64 threads may init, expect and load.",
            "The box starts one row above the tile. A row of -1 is allowed, and is read as zeros.",
            "TMA guards the reads, but not your store: the last tile has rows past H.",
        ],
    ),
    Kernel(
        name="ring_kernel",
        cases=channel_cases,
        reference=lambda x, w: w @ x,
        launch=launch_ring,
        budgets=[
            Budget(
                "unused_stages",
                "cells of the ring that are never used",
                unused_cells,
                lambda x, w: 32 * max(0, 12 - len(x)),
                "Go round all three stages, so that the producer can run ahead.",
            )
        ],
        hints=[
            "It is the lesson's second kernel, with 32 consumers. Thread 32 is the producer.",
            "A deadlock? `empty` must be told how many consumers will arrive, and `expect` the "
            "bytes of one stage, not of all three.",
            "A race or a wrong phase? On lap L the consumers wait for phase L of `full`, and the "
            "producer for phase L - 1 of `empty`.",
        ],
    ),
    Kernel(
        name="hopper_kernel",
        cases=layer_cases,
        reference=layer,
        mistakes=[
            Mistake(
                "no_relu",
                "That is the convolution, but its negative outputs are still there.",
                lambda x, w, **settings: conv2d(x, w, layout="NHWC", **settings),
            ),
            Mistake(
                "ignored_setting",
                "The windows start in the right places, but their taps are one pixel apart "
                "whatever the dilation.",
                taps_side_by_side,
            ),
            Mistake(
                "taps_transposed",
                "A tap's row and column have changed places.",
                lambda x, w, **settings: layer(x, w.swapaxes(1, 2), **settings),
            ),
        ],
        launch=launch_layer,
        full_size={
            "x": (64, 56, 56, 128),
            "w": (128, 3, 3, 128),
            "stride": 2,
            "padding": 1,
            "dilation": 1,
        },
        budgets=[ON_TENSOR_CORES],
        hints=[
            "Take `load`, the last `store` and the ring from the lesson. Only `load` and one "
            "line of `store` change.",
            "Take `pixel` apart with P and Q, not H and W. TMA wants the window's corner in the "
            "image: apply the stride and the padding.",
            "Wrong only with dilation? TMA adds `r` and `s` to the corner as they are. They are "
            "distances in pixels, not the tap's numbers.",
        ],
    ),
]

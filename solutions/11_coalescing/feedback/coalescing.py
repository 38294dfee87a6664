"""Coalescing: count a warp's sectors, then choose a mapping, a layout, and a warp's shape."""

from collections.abc import Callable, Iterator
from functools import partial
from math import prod
from typing import Any

import numpy as np

from convlab.checks.cases import Case, Random, convolution, sizes, values, with_fractions
from convlab.checks.exercise import Mistake, diagnose
from convlab.checks.function import Function
from convlab.checks.kernel import Budget, Kernel
from convlab.checks.launching import WARP, blocks_for, outputs_a_thread, run, sectors
from convlab.core.layouts import Array, Shape
from convlab.ops import conv2d, output_shape

BLOCK = 128
ALLOWANCE = 500  # sectors, so that the small cases test only the values


def lane_addresses(width: int, x_step: int, y_step: int, start: int) -> Array:
    y, x = np.divmod(np.arange(WARP), width)
    return start + x * x_step + y * y_step


def warp_sectors(floats_a_sector: int = 8, **case: int) -> int:
    return len(set(lane_addresses(**case) // floats_a_sector))


def warp_cases(rng: Random) -> Iterator[Case]:
    row = 8 * int(rng.integers(5, 20))
    for case in [
        (32, 1, row, 0),
        (32, 1, row, 3),
        (64, 2, row, 0),
        (16, 1, row, 0),
        (8, 0, 1, 0),
        (8, row, 1, 6),
        (5, 1, row + 3, int(rng.integers(1, 99))),
        (*sizes(rng, 3, 2, 12), int(rng.integers(1, 99))),
    ]:
        yield dict(zip(("width", "x_step", "y_step", "start"), case, strict=True))


def launch(
    source: str, name: str, inputs: list[Array], shape: Shape, *numbers: int
) -> tuple[Array, Any]:
    """Twice the threads that are needed and a block more, to leave room for any mapping."""
    grid = blocks_for(2 * prod(shape), BLOCK) + 1
    return run(source, name, grid, BLOCK, inputs, shape, *numbers)


def budgets(terms: Callable[..., int], advice: str) -> list[Budget]:
    return [sectors(lambda **case: terms(**case) // 2 + ALLOWANCE, advice), outputs_a_thread(8)]


def window_sums(x: Array, R: int, S: int) -> Array:
    channels = x.transpose(2, 0, 1)[:, None]
    return conv2d(channels, np.ones((1, 1, R, S)))[:, 0]


def sum_cases(rng: Random) -> Iterator[Case]:
    yield {"x": values(rng, 2, 4, 2), "R": 1, "S": 2}
    yield {"x": values(rng, 4, 5, 3), "R": 3, "S": 2}
    yield {"x": values(rng, *sizes(rng, 2, 8, 11), int(rng.integers(33, 40))), "R": 3, "S": 4}


def launch_sums(source: str, x: Array, R: int, S: int) -> tuple[Array, Any]:
    H, W, C = x.shape
    return launch(source, "window_sums", [x], (C, H - R + 1, W - S + 1), H, W, C, R, S)


def layer_cases(rng: Random) -> Iterator[Case]:
    yield convolution(rng, (1, 2, 3, 2), (3, 1, 2, 2))
    yield convolution(rng, (2, 3, 3, 2), (2, 2, 2, 2))
    yield convolution(rng, (1, 3, 6, 5), (4, 2, 3, 5))
    yield convolution(rng, (2, *sizes(rng, 2, 5, 7), 8), (int(rng.integers(33, 40)), 2, 3, 8))


def layer_shape(x: Array, w: Array) -> Shape:
    return output_shape(x.shape, w.shape, layout="NHWC")


def launch_conv(source: str, x: Array, w: Array) -> tuple[Array, Any]:
    inputs = [x, w, w.transpose(1, 2, 3, 0)]
    return launch(source, "conv", inputs, layer_shape(x, w), *x.shape, *w.shape[:3])


def pointwise_cases(rng: Random) -> Iterator[Case]:
    M, K = sizes(rng, 2, 43, 47)
    for pixels, filters, C in (2, 3, 2), (9, 5, 3), (M, K, 19):
        yield {"x": values(rng, pixels, C), "w": values(rng, filters, C)}


EXERCISES = [
    Function(
        name="warp_sectors",
        cases=warp_cases,
        reference=warp_sectors,
        mistakes=[
            Mistake(
                "sector_size",
                "A sector is 32 bytes, which is 8 floats. These addresses count floats.",
                partial(warp_sectors, floats_a_sector=32),
            ),
            Mistake(
                "alignment",
                "Sectors start at multiples of 8, wherever the data does, so `start` matters.",
                lambda **case: warp_sectors(**case | {"start": 0}),
            ),
            Mistake(
                "one_row",
                "In a block narrower than 32, a warp goes on into the next rows.",
                lambda **case: warp_sectors(**case | {"width": WARP}),
            ),
            Mistake(
                "addresses_counted",
                "Those are the different addresses. Each sector holds 8 of them.",
                partial(warp_sectors, floats_a_sector=1),
            ),
            Mistake(
                "gaps_counted",
                "That counts all the sectors from the lowest address to the highest. Those that "
                "no lane touches are not fetched.",
                lambda **case: int(np.ptp(lane_addresses(**case) // 8)) + 1,
            ),
            Mistake(
                "sector_size",
                "It takes a sector to be 4 floats. A float has 4 bytes, and a sector 32.",
                partial(warp_sectors, floats_a_sector=4),
            ),
        ],
        hints=[
            "No idea? List the addresses of lanes 0 to 31, and count their different sectors.",
            "Threads are numbered with x fastest. So a lane has `threadIdx.x = lane % width` and "
            "`threadIdx.y = lane // width`.",
        ],
    ),
    Kernel(
        name="window_sums_kernel",
        cases=with_fractions(sum_cases),
        full_size={"x": (258, 258, 64), "R": 3, "S": 3},
        reference=window_sums,
        launch=launch_sums,
        budgets=budgets(
            lambda x, R, S: window_sums(x, R, S).size * R * S,
            "Neighbouring lanes read pixels that lie far apart. A thread reads R * S times "
            "and writes once, so it is the reads that should be coalesced.",
        ),
        mistakes=[
            Mistake(
                "output_layout",
                "The sums are right, but stored channels-last, at the thread's own number. y is "
                "(C, P, Q).",
                lambda **case: np.reshape(
                    window_sums(**case).transpose(1, 2, 0), window_sums(**case).shape
                ),
            )
        ],
        hints=[
            "Over the budget? Which index of `x` has a memory stride of 1? That one should change "
            "from lane to lane.",
            "Thread i need not write `y[i]`. Take `c = i % C`, get q and p from `i / C`, and work "
            "out both addresses from c, p and q.",
        ],
    ),
    Kernel(
        name="nhwc_kernel",
        cases=with_fractions(layer_cases),
        full_size={"x": (8, 58, 58, 64), "w": (64, 3, 3, 64)},
        reference=partial(conv2d, layout="NHWC"),
        launch=launch_conv,
        diagnosis=partial(diagnose, layout="NHWC"),
        budgets=budgets(
            lambda x, w: prod(layer_shape(x, w)) * w[0].size,
            "The index that changes from lane to lane needs a memory stride of 1 or 0 in every "
            "array that you read.",
        ),
        mistakes=[
            Mistake(
                "filter_layout",
                "The weights are read with the address of one copy from the array of the other. "
                "`w_krsc` has k slowest, and `w_rsck` has it fastest.",
                lambda x, w: conv2d(
                    x, w.reshape(*w.shape[1:], -1).transpose(3, 0, 1, 2), layout="NHWC"
                ),
            ),
            Mistake(
                "filter_layout",
                "The weights are read with the address of one copy from the array of the other. "
                "`w_krsc` has k slowest, and `w_rsck` has it fastest.",
                lambda x, w: conv2d(x, w.transpose(1, 2, 3, 0).reshape(w.shape), layout="NHWC"),
            ),
        ],
        hints=[
            "No idea? Which of n, p, q and k is not an index of `x` at all? If that one changes "
            "from lane to lane, each read of `x` is a broadcast.",
            "Over the budget because of the weights? Read the copy in which that index comes last.",
            "Take `k = i % K`. The weight is `w_rsck[((r * S + s) * C + c) * K + k]`.",
        ],
    ),
    Kernel(
        name="pointwise_kernel",
        cases=with_fractions(pointwise_cases),
        full_size={"x": (25088, 256), "w": (64, 256)},
        reference=lambda x, w: x @ w.T,
        diagnosis=lambda got, x, w: diagnose(
            x=x[None, None], w=w[:, None, None], got=got[None, None], layout="NHWC"
        ),
        launch=lambda source, x, w: launch(
            source, "pointwise", [x, w], (len(x), len(w)), *x.shape, len(w)
        ),
        budgets=budgets(
            lambda x, w: x.size * len(w),
            "A warp pays a sector for each different pixel and for each different filter.",
        ),
        hints=[
            "Over the budget either way? One pixel with 32 filters costs 1 + 32 sectors a step, "
            "and so does the reverse. How else can a warp cover 32 outputs?",
            "Give each warp a patch of the output: 4 pixels by 8 filters costs 4 + 8. The "
            "warp's number chooses the patch, and the lane the place in it.",
            "Outputs missing, or out of bounds? A row of patches holds `(K + 7) / 8` of them. "
            "Guard m and k separately, since the last patches hang over the edges.",
        ],
    ),
]

"""Pipelines: count the ticks, copy asynchronously, double-buffer, and feed the tensor cores."""

from collections.abc import Callable, Collection, Iterator
from functools import partial
from math import prod
from typing import Any

from convlab.checks.cases import Case, Random, convolution, sizes, with_fractions
from convlab.checks.exercise import Mistake, combined, diagnose
from convlab.checks.function import Function
from convlab.checks.half_kernels import ON_TENSOR_CORES, launch_layer, layer_case
from convlab.checks.kernel import Budget, Kernel
from convlab.checks.launching import (
    arrays_in,
    blocks_for,
    outputs_a_thread,
    reads,
    run,
)
from convlab.core.layouts import Array, Shape
from convlab.ops import conv2d

TILE = 8


def pipeline_ticks(buffers: int, copy: int, product: int, steps: int) -> int:
    """Each round of the buffers takes as long as its products, or as one buffer's whole cycle."""
    rounds, rest = divmod(steps - 1, buffers)
    return copy + rounds * max(buffers * product, copy + product) + (rest + 1) * product


def tick_cases(rng: Random) -> Iterator[Case]:
    fixed = (1, 3, 2, 1), (1, 3, 2, 6), (2, 3, 2, 6), (3, 3, 2, 6), (4, 9, 1, 3), (2, 1, 5, 4)
    drawn = [(int(rng.integers(2, 5)), *sizes(rng, 1, 11, 30), 2, int(rng.integers(9, 40)))]
    for case in *fixed, *drawn:
        yield dict(zip(("buffers", "copy", "product", "steps"), case, strict=True))


def tiles_of(shape: Shape) -> tuple[int, int]:
    return blocks_for(shape[1], TILE), blocks_for(shape[0], TILE)


def patch_cases(rng: Random) -> Iterator[Case]:
    yield convolution(rng, (2, 3), (3, 3))
    yield convolution(rng, tuple(sizes(rng, 2, 17, 23)), (3, 3))


def launch_patch(source: str, x: Array, w: Array) -> tuple[Array, Any]:
    return run(source, "conv", tiles_of(x.shape), (TILE, TILE), [x, w], x.shape, *x.shape)


def channel_cases(rng: Random) -> Iterator[Case]:
    yield convolution(rng, (1, 3, 4), (1, 3, 3))
    yield convolution(rng, (2, 4, 3), (2, 3, 3))
    C = int(rng.integers(7, 11))
    yield convolution(rng, (C, *sizes(rng, 2, 15, 21)), (C, 3, 3))


def map_shape(x: Array) -> Shape:
    return x.shape[1] - 2, x.shape[2] - 2


def launch_channels(source: str, x: Array, w: Array) -> tuple[Array, Any]:
    shape = map_shape(x)
    return run(source, "conv", tiles_of(shape), (TILE, TILE), [x, w], shape, *x.shape)


def layer_cases(rng: Random) -> Iterator[Case]:
    yield layer_case(rng, P=1, Q=16, C=16, K=16)
    yield layer_case(rng, P=int(rng.integers(2, 4)), Q=32, C=48, K=64)


def copied(what: str, place: int) -> Budget:
    def plain_reads(trace: Any) -> int:
        name = arrays_in(trace, "global")[place]
        return int(trace.loads(name) - trace.copies(name))

    advice = f"Bring {what} into shared memory with __pipeline_memcpy_async."
    return Budget("not_asynchronous", f"plain reads of {what}", plain_reads, lambda **_: 0, advice)


def overlapped(limit: Callable[..., float]) -> Budget:
    def idle_reads(trace: Any) -> int:
        return int(sum(map(trace.loads, arrays_in(trace, "shared"))) - trace.loads_during_copies())

    return Budget(
        "no_overlap",
        "reads of shared memory with no copy in flight",
        idle_reads,
        limit,
        "Start the next step's copies before this step's sums, and do not wait for them yet.",
    )


ONCE = "Copy each pixel of a block's patch once."


def faulty_ticks(buffers: int, copy: int, product: int, steps: int, slips: Collection[str]) -> int:
    free, arrived, ends = [0] * buffers, 0, [0]
    for step in range(steps):
        arrived = max(free[step % buffers], arrived if "one_copy_at_a_time" in slips else 0) + copy
        start = arrived if "products_overlap" in slips else max(arrived, ends[-1])
        ends.append(start + product)
        free[step % buffers] = start if "freed_early" in slips else ends[-1]
    return max(ends)


TICK_SLIPS = {
    "products_overlap": "A product starts as soon as its copy has arrived. It must also wait for "
    "the product before it.",
    "one_copy_at_a_time": "Each copy waits for the copy before it. Here several can be in flight "
    "at once.",
    "freed_early": "A buffer is filled again too early. It is in use until its product ends.",
}


EXERCISES = [
    Function(
        name="pipeline_ticks",
        cases=tick_cases,
        reference=pipeline_ticks,
        mistakes=[
            Mistake(
                "no_overlap",
                "That is the time with one buffer. With more, a copy goes on during a product.",
                lambda buffers, copy, product, steps: steps * (copy + product),
            ),
            Mistake(
                "buffers_never_full",
                "That needs a buffer for every step. A copy must wait for its buffer to be free.",
                lambda buffers, copy, product, steps: copy + steps * product,
            ),
            *combined(faulty_ticks, TICK_SLIPS),
            Mistake(
                "one_copy_at_a_time",
                "It takes every step after the first to cost the longer of a copy and a product. "
                "That leaves out how many buffers there are, and that several copies can be in "
                "flight.",
                lambda buffers, copy, product, steps: (
                    copy + product + (steps - 1) * max(copy, product)
                ),
            ),
            Mistake(
                "one_copy_at_a_time",
                "It takes every step after the first to cost the longer of a copy and a product. "
                "But with more buffers, several copies can be in flight at once.",
                lambda buffers, copy, product, steps: (
                    copy
                    + product
                    + (steps - 1) * (max(copy, product) if buffers > 1 else copy + product)
                ),
            ),
        ],
        hints=[
            "No idea? Keep a list of the times at which the products end, and add one step at a "
            "time.",
            "Copy number `i` starts when product `i - buffers` ends, or at 0. Product `i` starts "
            "when both that copy and product `i - 1` have ended.",
        ],
    ),
    Kernel(
        name="async_patch_kernel",
        cases=with_fractions(patch_cases),
        reference=lambda x, w: conv2d(x, w, padding=1),
        launch=launch_patch,
        diagnosis=partial(diagnose, padding=1),
        full_size={"x": (2160, 3840), "w": (3, 3)},
        budgets=[
            copied("x", 0),
            reads("x", 0, lambda x, w: 100 * prod(tiles_of(x.shape)), ONCE),
            outputs_a_thread(1),
        ],
        mistakes=[
            Mistake(
                "shifted",
                "The patch starts at the tile's own corner, so there is no halo above it or to "
                "its left.",
                lambda x, w: conv2d(x, w, padding=((0, 2), (0, 2))),
            ),
        ],
        hints=[
            "No idea? Start from lesson 12's kernel, with the patch's corner one pixel up and "
            "one to the left.",
            "Out of bounds? A copy reads its address, so `? :` cannot guard it. Use `if` for the "
            "copy, and `else` for a plain store of zero.",
            "A race? After the loop comes commit, then wait, then the barrier.",
        ],
    ),
    Kernel(
        name="double_buffer_kernel",
        cases=with_fractions(channel_cases),
        reference=lambda x, w: conv2d(x[None], w[None])[0, 0],
        launch=launch_channels,
        diagnosis=lambda got, x, w: diagnose(x=x[None], w=w[None], got=got),
        full_size={"x": (256, 58, 58), "w": (256, 3, 3)},
        budgets=[
            copied("x", 0),
            reads("x", 0, lambda x, w: 100 * len(x) * prod(tiles_of(map_shape(x))), ONCE),
            overlapped(lambda x, w: 2 * 9 * TILE**2 * prod(tiles_of(map_shape(x)))),
            outputs_a_thread(1),
        ],
        hints=[
            "No idea? Declare two patches, which the channels use in turn, and write a lambda "
            "that starts one channel's copies and commits.",
            "Start channel 0 before the loop. In the loop, start the next channel, and then wait "
            "for all but the newest group.",
            "A race in the last channel? Commit a group even when there is nothing left to copy. "
            "A race at a copy? Put a barrier after the sums too. The wait is "
            "`__pipeline_wait_prior(1)`.",
        ],
    ),
    Kernel(
        name="pipelined_wmma_kernel",
        cases=with_fractions(layer_cases),
        reference=lambda x, w: conv2d(x[None], w, layout="NHWC")[0],
        launch=launch_layer,
        full_size={"x": (9, 18, 512), "w": (512, 3, 3, 512)},
        budgets=[
            copied("x", 0),
            copied("w", 1),
            ON_TENSOR_CORES,
            # For each output: three steps read 6 numbers, and one more may be the sum itself.
            overlapped(lambda x, w: 7 * (len(x) - 2) * (x.shape[1] - 2) * len(w)),
        ],
        mistakes=[
            Mistake(
                "taps_transposed",
                "r and s have changed places in one of the two addresses.",
                lambda x, w: conv2d(x[None], w.swapaxes(1, 2), layout="NHWC")[0],
            ),
        ],
        hints=[
            "No idea? It is the lesson's kernel with other addresses. Number all the steps in "
            "one run, and take a step's number apart into a tap and a channel.",
            "A lane copies half a row of each tile: 8 channels of one pixel, and the same 8 "
            "of one filter. A copy's size is in bytes.",
            "The tile of w has a filter in each row, so its fragment is `col_major`. There are `9 "
            "* C / 16` steps, and a lane copies from pixel `q + s + lane / 2` and filter `k + "
            "lane / 2`.",
        ],
    ),
]

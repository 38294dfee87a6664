"""A first kernel: size a launch, add a bias, convolve with a border, and gather a scatter."""

from collections.abc import Iterator
from functools import partial
from math import prod
from typing import Any

import numpy as np

from convlab.checks.cases import Case, Random, convolution, sizes, values, with_fractions
from convlab.checks.exercise import Mistake, diagnose
from convlab.checks.function import Function
from convlab.checks.kernel import Kernel
from convlab.checks.launching import blocks_for, outputs_a_thread, run
from convlab.core.layouts import Array, Shape
from convlab.ops import conv2d, conv_transpose2d, output_shape

BLOCK = 32


def launch_size(input_shape: Shape, filter_shape: Shape, block: int) -> tuple[int, int]:
    outputs = prod(output_shape(input_shape, filter_shape))
    return blocks_for(outputs, block), -outputs % block


def spare_block(block: int, **shapes: Shape) -> tuple[int, int]:
    blocks, spare = launch_size(block=block, **shapes)
    return (blocks, spare) if spare else (blocks + 1, block)


def size_cases(rng: Random) -> Iterator[Case]:
    (N, C, K), (R, S), (H, W) = sizes(rng, 3, 2, 7), sizes(rng, 2, 2, 5), sizes(rng, 2, 20, 40)
    yield {"input_shape": (1, 1, 4, 6), "filter_shape": (1, 1, 2, 2), "block": 4}
    yield {"input_shape": (1, C, R + 7, S + 3), "filter_shape": (K, C, R, S), "block": 32}
    yield {"input_shape": (1, 1, 4, 12), "filter_shape": (1, 1, 2, 2), "block": 32}  # one over
    yield {"input_shape": (N, C, R, S), "filter_shape": (K, C, R, S), "block": 128}
    yield {"input_shape": (N, C, H, W), "filter_shape": (K, C, R, S), "block": 96}


def thread_for_each_output(
    source: str, name: str, inputs: list[Array], shape: Shape, *numbers: int
) -> tuple[Array, Any]:
    return run(source, name, blocks_for(prod(shape), BLOCK), BLOCK, inputs, shape, *numbers)


def bias_cases(rng: Random) -> Iterator[Case]:
    for shape in (1, 2, 2, 3), (2, 3, 1, 2), (1, 4, 2, 4), (3, 5, *sizes(rng, 2, 2, 4)):
        yield {"x": values(rng, *shape), "bias": values(rng, shape[1])}


def bias_by(x: Array, bias: Array, divisor: int) -> Array:
    """Thread i adds the bias of channel i / divisor % K."""
    return x + bias[np.arange(x.size).reshape(x.shape) // divisor % len(bias)]


def layer_cases(rng: Random) -> Iterator[Case]:
    yield convolution(rng, (1, 1, 3, 4), (1, 1, 2, 2), stride=1, padding=0)
    yield convolution(rng, (1, 1, 5, 8), (1, 1, 2, 3), stride=2, padding=0)
    yield convolution(rng, (1, 1, 3, 4), (1, 1, 2, 3), stride=1, padding=1)
    for stride, padding in (2, 1), (3, 2):
        (N, C, K), (R, S), (H, W) = sizes(rng, 3, 2, 4), sizes(rng, 2, 2, 4), sizes(rng, 2, 6, 9)
        yield convolution(rng, (N, C, H, W), (K, C, R, S), stride=stride, padding=padding)


def address_tested(x: Array, w: Array, stride: int, padding: int, axes: int) -> Array:
    """The layer if the kernel tests only an address, taken over the last `axes` axes of x."""
    (H, W), length = x.shape[2:], prod(x.shape[-axes:])
    rows, columns = np.indices((H + 2 * padding, W + 2 * padding)) - padding
    tapes = x.reshape(-1, length)
    addresses = np.add.outer(np.arange(0, length, H * W), rows * W + columns)
    inside = (addresses >= 0) & (addresses < length)
    padded = tapes.take(addresses, axis=1, mode="clip") * inside
    return conv2d(padded.reshape(*x.shape[:2], *rows.shape), w, stride=stride)


def launch_conv(source: str, x: Array, w: Array, stride: int, padding: int) -> tuple[Array, Any]:
    shape, (K, _, R, S) = output_shape(x.shape, w.shape, stride, padding), w.shape
    return thread_for_each_output(source, "conv", [x, w], shape, *x.shape, K, R, S, stride, padding)


def enlarge(x: Array, f: Array, stride: int) -> Array:
    return conv_transpose2d(x, f, stride=stride)


def stamp_cases(rng: Random) -> Iterator[Case]:
    for image, taps, stride in [
        ((1, 2), (2, 2), 2),
        ((2, 3), (2, 2), 1),
        ((2, 2), (2, 3), 2),
        ((2, 3), (1, 2), 3),  # gaps between the stamps
        (sizes(rng, 2, 3, 5), sizes(rng, 2, 4, 5), 2),
        (sizes(rng, 2, 3, 5), sizes(rng, 2, 4, 5), 3),
    ]:
        yield {"x": values(rng, *image), "f": values(rng, *taps), "stride": stride}


def launch_enlarge(source: str, x: Array, f: Array, stride: int) -> tuple[Array, Any]:
    shape = tuple((size - 1) * stride + taps for size, taps in zip(x.shape, f.shape, strict=True))
    return thread_for_each_output(source, "enlarge", [x, f], shape, *x.shape, *f.shape, stride)


EXERCISES = [
    Function(
        name="launch_size",
        cases=size_cases,
        reference=launch_size,
        mistakes=[
            Mistake(
                "spare_block",
                "When the block's size divides the outputs, no further block is needed.",
                spare_block,
            ),
            Mistake(
                "threads_for_inputs",
                "That is a thread for each input. A thread computes one output, so count those.",
                lambda input_shape, block, **_: (
                    blocks_for(prod(input_shape), block),
                    -prod(input_shape) % block,
                ),
            ),
            Mistake(
                "rounded_down",
                "The last few outputs need a block too. Round up.",
                lambda block, **shapes: (
                    prod(output_shape(**shapes)) // block,
                    -(prod(output_shape(**shapes)) % block),
                ),
            ),
            Mistake(
                "busy_for_spare",
                "That is how many threads of the last block are busy. The spare ones are the "
                "others.",
                lambda block, **shapes: (
                    launch_size(block=block, **shapes)[0],
                    prod(output_shape(**shapes)) % block,
                ),
            ),
        ],
        hints=[
            "Each output needs a thread, and the last block may be only partly busy.",
            "There are N * K * P * Q outputs, and `(outputs + block - 1) // block` rounds up. "
            "The spare threads are all the threads less the outputs.",
        ],
    ),
    Kernel(
        name="bias_kernel",
        cases=with_fractions(bias_cases),
        reference=lambda x, bias: x + bias[:, None, None],
        launch=lambda source, x, bias: thread_for_each_output(
            source, "add_bias", [x, bias], x.shape, *x.shape
        ),
        budgets=[outputs_a_thread(1)],
        mistakes=[
            Mistake(
                "input_layout",
                "The channel changes with every address, as in NHWC. In NCHW it changes only "
                "after a whole map.",
                partial(bias_by, divisor=1),
            ),
            Mistake(
                "channel_not_wrapped",
                "In the second image, the channel keeps growing, where it must start again from 0.",
                lambda x, bias: np.concatenate([x[:1] + bias[:, None, None], x[1:]]),
            ),
            Mistake(
                "brackets",
                "Brackets are missing. C divides by P and then multiplies by Q, where it should "
                "divide by the size of a whole plane.",
                lambda x, bias: (
                    x
                    + bias[
                        np.arange(x.size).reshape(x.shape) // x.shape[2] * x.shape[3] % len(bias)
                    ]
                ),
            ),
        ],
        hints=[
            "No idea? Three lines do it: the thread's number i, the guard, and `y[i] = ...`.",
            "Out of bounds in `x` or `y`? The spare threads need a guard. In `bias`? In the second "
            "image, the channel must start again from 0.",
            "Each map is P * Q addresses long, so the channel is `i / (P * Q) % K`.",
        ],
    ),
    Kernel(
        name="conv_kernel",
        cases=with_fractions(layer_cases),
        reference=conv2d,
        launch=launch_conv,
        diagnosis=diagnose,
        budgets=[outputs_a_thread(1)],
        mistakes=[
            Mistake(
                "address_tested",
                "Taps on the padding read other pixels: column -1 has a valid address, the end of "
                "the row above. Test the row and the column separately, each at both ends.",
                partial(address_tested, axes=axes),
            )
            for axes in (2, 4)
        ],
        hints=[
            "No idea? Start from the lesson's kernel. P and Q change, and so does the pixel.",
            "Out of bounds, or wrong at the left and right edges? Test the row and the column, "
            "each at both ends. A test of the address is not enough: column -1 has a valid one.",
            "Inside the loops, work out `row` and `column`, and add the term only "
            "`if (row >= 0 && row < H && column >= 0 && column < W)`. C has no `0 <= row < H`.",
        ],
    ),
    Kernel(
        name="enlarge_kernel",
        cases=with_fractions(stamp_cases),
        reference=enlarge,
        launch=launch_enlarge,
        diagnosis=lambda f, **case: diagnose(of="transposed", w=f, **case),
        budgets=[outputs_a_thread(1)],
        mistakes=[
            Mistake(
                "flipped_filter",
                "The stamps are turned by 180 degrees. A later weight lands further on, so for "
                "one output it comes from an earlier pixel.",
                lambda x, f, stride: enlarge(x, np.flip(f), stride),
            ),
            Mistake(
                "no_remainder_test",
                "It also adds stamps that start between two pixels: the division by the stride "
                "drops a remainder, and nothing tests that there is none.",
                lambda x, f, stride: enlarge(x.repeat(stride, 0).repeat(stride, 1), f, 1)[
                    tuple(map(slice, enlarge(x, f, stride).shape))
                ],
            ),
        ],
        hints=[
            "A race? Two threads write the same output. Give each thread one output (p, q), and "
            "let it ask which stamps cover it.",
            "Loop over the weights. A weight lands on this output only if its stamp starts at "
            "a pixel of the image: a whole number of strides from the corner.",
            "For weight r and row p, `p - r` must not be negative, `(p - r) % stride` must be "
            "0, and `(p - r) / stride` must be less than H. An output that no stamp covers is "
            "0.",
        ],
    ),
]

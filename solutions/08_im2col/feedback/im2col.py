"""im2col: count the copies, unroll channels-last, multiply once, and then copy less."""

from collections.abc import Iterator
from functools import partial

import numpy as np
from numpy.lib.array_utils import byte_bounds

from convlab.checks.cases import Case, Random, convolution, sizes, values, with_fractions
from convlab.checks.exercise import Mistake, diagnose
from convlab.checks.function import Condition, Function
from convlab.checks.rules import no_loops, one_gemm
from convlab.core.layouts import Array
from convlab.cpu.unfold import col2im, im2col
from convlab.ops import conv2d, output_shape


def copy_counts(H: int, W: int, R: int, S: int, stride: int) -> Array:
    return col2im(im2col(np.ones((H, W), int), (R, S), stride), (H, W), (R, S), stride)


def count_cases(rng: Random) -> Iterator[Case]:
    for problem in [
        (3, 4, 2, 2, 1),
        (2, 5, 2, 3, 1),
        (5, 6, 3, 3, 2),  # the last column is never read
        (*sizes(rng, 2, 7, 10), *sizes(rng, 2, 2, 4), 1),
        (*sizes(rng, 2, 7, 10), *sizes(rng, 2, 2, 4), 3),
    ]:
        yield dict(zip(("H", "W", "R", "S", "stride"), problem, strict=True))


def unrolled(x: Array, R: int, S: int, stride: int = 1, order: str = "NPQRSC") -> Array:
    """The windows of channels-last images, as (N, P, Q, R*S*C)."""
    C = x.shape[3]
    N, P, Q, _ = output_shape(x.shape, (1, R, S, C), stride, layout="NHWC")
    windows = im2col(x, (R, S), stride, layout="NHWC").reshape(N, C, R, S, P, Q)
    return np.einsum(f"NCRSPQ->{order}", windows).reshape(N, P, Q, -1)


def im2row(x: Array, R: int, S: int, stride: int, order: str = "NPQRSC") -> Array:
    return unrolled(x, R, S, stride, order).reshape(-1, R * S * x.shape[3])


def layer_cases(rng: Random) -> Iterator[Case]:
    yield convolution(rng, (1, 3, 4, 1), (1, 2, 2, 1), stride=1)
    yield convolution(rng, (1, 2, 3, 2), (3, 2, 2, 2), stride=1)
    yield convolution(rng, (1, 5, 6, 1), (1, 2, 3, 1), stride=2)
    yield convolution(rng, (2, 2, 3, 3), (2, 1, 1, 3), stride=1)
    for stride in 1, 3:
        (N, C, K), (R, S), (H, W) = sizes(rng, 3, 2, 4), sizes(rng, 2, 2, 3), sizes(rng, 2, 6, 8)
        case = convolution(rng, (N, C, H, W), (K, R, S, C), stride=stride)
        yield case | {"x": case["x"].transpose(0, 2, 3, 1)}  # not contiguous


def growing_layer(rng: Random, n: int) -> Case:
    return convolution(rng, (n, 2 * n, 2 * n, 2), (n, n, n, 2), stride=2)


def window_case(layer: Case) -> Case:
    _, R, S, _ = layer["w"].shape
    return {"x": layer["x"], "R": R, "S": S, "stride": layer["stride"]}


def lean_cases(rng: Random) -> Iterator[Case]:
    yield {"x": values(rng, 1, 4, 3, 1), "R": 2, "S": 2}
    yield {"x": values(rng, 1, 5, 3, 2), "R": 3, "S": 2}
    yield {"x": values(rng, 2, 2, 3, 2), "R": 1, "S": 1}
    (N, C), (R, S), (H, W) = sizes(rng, 2, 2, 3), sizes(rng, 2, 2, 4), sizes(rng, 2, 7, 9)
    yield {"x": values(rng, N, H, W, C), "R": R, "S": S}


def is_lean(got: object, x: Array, R: int, S: int) -> bool:
    N, H, W, C = x.shape
    array = np.asarray(got)
    low, high = byte_bounds(array)
    return bool((high - low) // array.itemsize <= N * H * (W - S + 1) * S * C)


CHANNELS_FIRST = (
    "Each window is unrolled as C, R, S. Here the channels go last: R, S, C. "
    "`sliding_window_view` puts the window's axes at the end, so permute after it."
)


def as_if_contiguous(x: Array) -> Array:
    return x.ravel("K").reshape(x.shape)


STRIDES_FROM_SHAPE = (
    "It works the memory strides out from the shape. That holds only for a contiguous array, and "
    "this x is a view whose memory has another order."
)


EXERCISES = [
    Function(
        name="copy_counts",
        cases=count_cases,
        reference=copy_counts,
        mistakes=[
            Mistake(
                "ignored_setting",
                "It counts a window at every position. They start `stride` pixels apart.",
                lambda **case: copy_counts(**case | {"stride": 1}),
            ),
            Mistake(
                "overwritten_sum",
                "It marks the pixels that are read, but does not count: each window overwrites "
                "the others. An array of indices does that too, even with `+=`.",
                lambda **case: np.minimum(copy_counts(**case), 1),
            ),
            Mistake(
                "windows_hang_over",
                "It also counts windows that hang over the far edges. Only those that fit count.",
                lambda H, W, R, S, stride: copy_counts(H + R - 1, W + S - 1, R, S, stride)[:H, :W],
            ),
        ],
        hints=[
            "No idea? Start from zeros, visit each window, and add 1 to the pixels under it.",
            "Too many at the far edges? Count only windows that fit: the last may start at H - R.",
        ],
    ),
    Function(
        name="im2row",
        cases=with_fractions(lambda rng: map(window_case, layer_cases(rng))),
        reference=im2row,
        rules=[no_loops("windows or taps", lambda rng, n: window_case(growing_layer(rng, n)))],
        mistakes=[
            Mistake("im2col_order", CHANNELS_FIRST, partial(im2row, order="NPQCRS")),
            Mistake(
                "im2col_order",
                "The taps are the slow axes, as in im2col. For one window in each row, P and Q "
                "must come before R and S when you reshape.",
                partial(im2row, order="NRSPQC"),
            ),
            Mistake(
                "strides_from_shape",
                STRIDES_FROM_SHAPE,
                lambda x, **case: im2row(as_if_contiguous(x), **case),
            ),
            Mistake(
                "im2col_order",
                "Each window is unrolled with its columns before its rows.",
                partial(im2row, order="NPQSRC"),
            ),
        ],
        hints=[
            "No idea? First make a view of shape (N, P, Q, R, S, C). Then one reshape is left.",
            "A step in p is `stride` rows of x, and a step in r is one row. Take the memory "
            "strides from `x.strides`, which is in bytes, as `as_strided` wants.",
            "Wrong only for the larger cases? Their x is a view that is not contiguous, so memory "
            "strides worked out from its shape are wrong.",
        ],
    ),
    Function(
        name="conv_by_gemm",
        cases=with_fractions(layer_cases),
        reference=partial(conv2d, layout="NHWC"),
        diagnosis=partial(diagnose, layout="NHWC"),
        rules=[one_gemm(growing_layer)],
        mistakes=[
            Mistake(
                "strides_from_shape",
                STRIDES_FROM_SHAPE,
                lambda x, **case: conv2d(as_if_contiguous(x), **case, layout="NHWC"),
            ),
            Mistake(
                "im2col_order",
                "The windows are unrolled with the channel slowest, and the filters with the "
                "channel fastest. So pixels meet the wrong weights.",
                lambda x, w, stride: (
                    unrolled(x, w.shape[1], w.shape[2], stride, "NPQCRS") @ w.reshape(len(w), -1).T
                ),
            ),
        ],
        hints=[
            "No idea? Your matrix is (N*P*Q, R*S*C), and the output, unrolled, is (N*P*Q, K). What "
            "shape must the other matrix have?",
            "Right for one filter only? A reshape straight to that shape scrambles the "
            "weights, since in memory each filter's lie together.",
            "The product's rows are already in the order n, p, q, so a reshape finishes the job. "
            "The other matrix is `w.reshape(K, -1).T`.",
        ],
    ),
    Function(
        name="lean_im2row",
        cases=with_fractions(lean_cases),
        reference=unrolled,
        conditions=[
            Condition(
                "full_copy",
                "The result takes more than N*H*Q*S*C places in memory. Its last step must make a "
                "view, and a `reshape` that cannot do so copies without telling you.",
                is_lean,
            )
        ],
        mistakes=[Mistake("im2col_order", CHANNELS_FIRST, partial(unrolled, order="NPQCRS"))],
        hints=[
            "No idea? Compare the windows at (p, q) and (p + 1, q), unrolled. The end of one is "
            "the start of the other, so they could overlap on the tape.",
            "For each q, copy out the strip of the image that is S pixels wide and H tall. Make "
            "that a contiguous array of shape (N, Q, H, S, C).",
            "In a strip, a window is R*S*C neighbouring addresses, and the next window starts "
            "S*C further on. Say so with `as_strided`.",
        ],
    ),
]

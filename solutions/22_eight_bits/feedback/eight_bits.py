"""Eight bits: choosing a scale, quantizing, QLinearConv, and a scale for each filter."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from convlab.checks.cases import Case, Random, sizes, values
from convlab.checks.exercise import Mistake
from convlab.checks.function import Condition, Function
from convlab.core.layouts import Array
from convlab.ops import conv2d
from convlab.quantized import Quantized, conv2d_quantized, quantize, saturate


def ruler(
    batches: list[Array], steps: int = 255, with_zero: bool = True, rounded: Any = round
) -> tuple[float, float]:
    seen = np.concatenate([batch.ravel() for batch in batches])
    if with_zero:
        seen = np.append(seen, 0)
    scale = np.ptp(seen) / steps
    return scale, rounded(-seen.min() / scale)


def calibration_cases(rng: Random) -> Iterator[Case]:
    yield {"batches": [np.array([-2, 0.5, 5])]}
    yield {"batches": [np.array([-0.5, 1]), np.array([-6, 0.25]), np.array([0.75, 2.5])]}
    for sign in 1, -1:
        yield {"batches": [sign * rng.uniform(1, 9, n) for n in (2, 3)]}
    yield {"batches": [rng.normal(0, 3, (n, 2, 3)) for n in sizes(rng, 3, 1, 4)]}


def wrapped(steps: Array) -> Array:
    return np.rint(steps).astype(int) % 256


def truncated(steps: Array) -> Array:
    return saturate(steps, np.uint8)


def nearest(steps: Array) -> Array:
    return saturate(np.rint(steps), np.uint8)


def quantizing_cases(rng: Random) -> Iterator[Case]:
    """The scales are powers of two, so that a tie is exact however it is computed."""
    yield {"x": np.array([-1.4, 0, 0.3, 0.9]), "scale": 0.5, "zero_point": 10}
    yield {"x": np.array([-40.0, 1, 70]), "scale": 0.25, "zero_point": 100}
    yield {"x": np.arange(-3, 4) / 4, "scale": 0.5, "zero_point": 7}
    x = values(rng, 2, *sizes(rng, 2, 3, 5)) * 17 / 64
    yield {"x": x, "scale": 1 / 16, "zero_point": int(rng.integers(60, 200))}


def qlinear_conv(
    x: Array,
    x_scale: float,
    x_zero: int,
    w: Array,
    w_scale: float,
    bias: Array,
    y_scale: float,
    y_zero: int,
    padding: int,
) -> Array:
    xq = Quantized(x, np.array(x_scale), np.array(x_zero))
    wq = Quantized(w, np.array(w_scale), np.array(0))
    return conv2d_quantized(xq, wq, bias, padding=padding, scale=y_scale, zero_point=y_zero).values


def faulty_conv(
    raw_padding: bool = False,
    narrow: bool = False,
    to_bytes: Callable[[Array], Array] = nearest,
    **case: Any,
) -> Array:
    x, padding = case["x"], case["padding"]
    if raw_padding:
        x, padding = np.pad(x, [(0, 0)] * 2 + [(padding, padding)] * 2), 0
    centred = x - np.uint8(case["x_zero"]) if narrow else x.astype(int) - case["x_zero"]
    sums = conv2d(centred.astype(int), case["w"], case["bias"], padding=padding)
    return to_bytes(sums * case["x_scale"] * case["w_scale"] / case["y_scale"] + case["y_zero"])


def layer_cases(rng: Random) -> Iterator[Case]:
    """The multiplier has few bits and y_zero is even, so every right order gives ONNX's bytes."""
    H, W = sizes(rng, 2, 4, 7)
    for x_shape, w_shape, padding, y_scale in [
        ((1, 1, 1, 3), (1, 1, 1, 2), 0, 1.0),
        ((1, 1, 2, 3), (1, 1, 2, 2), 1, 1.0),
        ((1, 2, 3, 4), (2, 2, 2, 3), 0, 0.25),  # many outputs saturate
        ((2, 3, H, W), (4, 3, 3, 2), 2, 2.0),
    ]:
        yield {
            "x": rng.integers(0, 256, x_shape, np.uint8),
            "x_scale": 3 / 32,
            "x_zero": int(rng.integers(90, 160)),
            "w": rng.integers(-127, 128, w_shape, np.int8),
            "w_scale": int(rng.choice([3, 5, 7])) / 64,
            "bias": rng.integers(-3000, 3000, w_shape[0], np.int32),
            "y_scale": y_scale,
            "y_zero": 2 * int(rng.integers(45, 80)),
            "padding": padding,
        }


def per_channel(
    w: Array,
    bias: Array,
    x_scale: float,
    largest: Callable[[Array], Array] = lambda rows: abs(rows).max(1),
    rounded: Callable[[Array], Array] = np.rint,
) -> tuple[Array, Array, Array]:
    scales = largest(w.reshape(len(w), -1)) / 127
    scales = np.where(scales == 0, 1, scales)
    weights = rounded(w / scales[:, None, None, None])
    return weights.astype(int), scales, rounded(bias / (x_scale * scales)).astype(int)


def with_zero_scale(w: Array, bias: Array, x_scale: float) -> tuple[Array, Array, Array]:
    scales = abs(w).max((1, 2, 3)) / 127
    with np.errstate(all="ignore"):
        return np.rint(w / scales[:, None, None, None]), scales, np.rint(bias / x_scale / scales)


def with_int8_bias(**case: Any) -> tuple[Array, Array, Array]:
    weights, scales, units = per_channel(**case)
    return weights, scales, units.astype(np.int8)


def filter_cases(rng: Random) -> Iterator[Case]:
    """Each filter's largest weight is an odd number of hundredths, so no quotient is a tie."""
    for shape in (2, 1, 1, 2), (3, 1, 1, 2), (2, 2, 2, 1), (4, 3, *sizes(rng, 2, 2, 3)):
        K = shape[0]
        largest = 2 * np.array(sizes(rng, K, 10, 99)) + 1
        w = np.trunc(rng.uniform(-1, 1, shape) * largest[:, None, None, None])
        w[:, 0, 0, -1] = largest * (-1) ** np.arange(K)
        w[2:3] = 0  # a pruned filter
        yield {"w": w / 100, "bias": values(rng, K) / 100, "x_scale": 0.01}


IS_UINT8 = Condition(
    "result_type",
    ("The values are right, but the next layer reads bytes. The result needs their type."),
    lambda got, **_: getattr(got, "dtype", None) == np.uint8,
)
NOT_SATURATED = "Values outside 0 to 255 wrap around. Clip them before the cast."
NOT_ROUNDED = "A cast drops the fraction, so values are up to a step off. Round first."

EXERCISES = [
    Function(
        name="calibrate",
        cases=calibration_cases,
        reference=ruler,
        mistakes=[
            Mistake(
                "zero_left_out",
                "If all the values have one sign, 0 is off your ruler. Stretch it to reach 0.",
                partial(ruler, with_zero=False),
            ),
            Mistake(
                "step_count",
                "That divides the range into 256 steps. 256 marks have 255 steps between them.",
                partial(ruler, steps=256),
            ),
            Mistake(
                "not_rounded",
                "The zero point has a fraction. It is a byte, so round it.",
                partial(ruler, rounded=float),
            ),
            Mistake(
                "truncated",
                "The zero point is rounded down. Take the nearest whole number.",
                partial(ruler, rounded=int),
            ),
            Mistake(
                "overwritten_sum",
                "Only the last batch counts. The range must hold all of them.",
                lambda batches: ruler(batches[-1:]),
            ),
            Mistake(
                "first_batch_only",
                "Only the first batch counts. The range must hold all of them.",
                lambda batches: ruler(batches[:1]),
            ),
            Mistake(
                "wrong_sign",
                "The zero point has the wrong sign. The lowest value is not positive, and 0 lies "
                "above it.",
                lambda batches: (ruler(batches)[0], -ruler(batches)[1]),
            ),
        ],
        hints=[
            "No idea? Find the lowest and the highest value in all the batches, and count 0 too.",
            "The lowest value gets the byte 0. How many steps above it does the value 0 lie?",
        ],
    ),
    Function(
        name="quantize_bytes",
        cases=quantizing_cases,
        reference=lambda x, scale, zero_point: quantize(x, scale, zero_point, np.uint8).values,
        conditions=[IS_UINT8],
        mistakes=[
            Mistake(
                "not_saturated",
                NOT_SATURATED,
                lambda x, scale, zero_point: wrapped(np.rint(x / scale) + zero_point),
            ),
            Mistake(
                "truncated",
                NOT_ROUNDED,
                lambda x, scale, zero_point: truncated(x / scale + zero_point),
            ),
            Mistake(
                "tie_rounding",
                "Ties round up. ONNX rounds them to the even number, as `np.rint` does.",
                lambda x, scale, zero_point: truncated(x / scale + zero_point + 0.5),
            ),
            Mistake(
                "tie_rounding",
                "The zero point is added before the rounding. If it is odd, ties then go the "
                "other way. QuantizeLinear rounds first.",
                lambda x, scale, zero_point: nearest(x / scale + zero_point),
            ),
            Mistake(
                "clipped_early",
                "It clips before the zero point is added. It is the finished byte that must lie "
                "from 0 to 255.",
                lambda x, scale, zero_point: wrapped(np.rint(x / scale).clip(0, 255) + zero_point),
            ),
            Mistake(
                "truncated",
                "The quotient's fraction is cut off, so values are up to a step off. It must be "
                "rounded.",
                lambda x, scale, zero_point: truncated(np.trunc(x / scale) + zero_point),
            ),
        ],
        hints=[
            "No idea? Take the task's four steps in its order, and stay in floats until the end.",
            "`.clip(0, 255)` saturates, and it must come before `.astype(np.uint8)`.",
        ],
    ),
    Function(
        name="qlinear_conv",
        cases=layer_cases,
        reference=qlinear_conv,
        may_call=r"convlab\..*\.conv2d",
        conditions=[IS_UINT8],
        mistakes=[
            Mistake(
                "padding_value",
                "The padding holds the byte 0. It must stand for the value 0: pad with the zero "
                "point, or subtract that first.",
                partial(faulty_conv, raw_padding=True),
            ),
            Mistake(
                "narrow_operands",
                "The zero point is taken away in uint8, so a byte under the zero point wraps "
                "around. x needs a wider type first.",
                partial(faulty_conv, narrow=True),
            ),
            Mistake("not_saturated", NOT_SATURATED, partial(faulty_conv, to_bytes=wrapped)),
            Mistake("truncated", NOT_ROUNDED, partial(faulty_conv, to_bytes=truncated)),
            Mistake(
                "lost_bias",
                "The bias is never added.",
                lambda bias, **case: faulty_conv(bias=0 * bias, **case),
            ),
            Mistake(
                "bias_unit",
                "The bias is added after the sums have been rescaled. But it is in the sums' own "
                "unit.",
                lambda bias, **case: faulty_conv(
                    bias=0 * bias,
                    to_bytes=lambda steps: nearest(steps + bias[:, None, None]),
                    **case,
                ),
            ),
        ],
        hints=[
            "No idea? Subtract the zero point, convolve the integers, add the bias, and rescale.",
            "Far off? A difference of bytes is a byte too, and wraps around.",
            "The sums count in units of `x_scale * w_scale`, and the result in units of "
            "`y_scale`. Widen x first, with `x.astype(np.int32)`.",
        ],
    ),
    Function(
        name="quantize_filters",
        cases=filter_cases,
        reference=per_channel,
        mistakes=[
            Mistake(
                "one_scale",
                "Every filter has the scale of the largest. Each needs its own.",
                partial(per_channel, largest=lambda rows: np.full(len(rows), abs(rows).max())),
            ),
            Mistake(
                "signed_maximum",
                "The scale comes from the highest weight, but a negative one may be larger.",
                partial(per_channel, largest=lambda rows: rows.max(1)),
            ),
            Mistake(
                "bias_unit",
                "The bias is in the weights' unit. It is added to sums, whose unit has the "
                "input's scale too.",
                lambda w, bias, x_scale: per_channel(w, bias, 1),
            ),
            Mistake(
                "zero_scale",
                "A filter of zeros gets the scale 0, and is then divided by it. Give it 1.",
                with_zero_scale,
            ),
            Mistake(
                "narrow_bias",
                "The bias is cast to int8, and wraps around. Like the sums, it needs int32.",
                with_int8_bias,
            ),
            Mistake("truncated", NOT_ROUNDED, partial(per_channel, rounded=np.trunc)),
        ],
        hints=[
            "No idea? Find the weight of the largest size in each filter.",
            "A shape error? The K scales must line up with the first axis of `w`.",
            "NaN, or a wrong bias? Mend the zero filter's scale before you divide by it. A bias "
            "outgrows int8. The largest sizes are `abs(w).max(axis=(1, 2, 3))`, and `w` is "
            "divided by `scales[:, None, None, None]`.",
        ],
    ),
]

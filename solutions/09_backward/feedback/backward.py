"""Backward: the filter's gradient, col2im, the input's gradient, and training two layers."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from convlab.checks.cases import Case, Random, convolution, sizes, values, with_fractions
from convlab.checks.exercise import Mistake, diagnose
from convlab.checks.function import Function
from convlab.checks.rules import no_loops
from convlab.core.layouts import Array, Shape
from convlab.cpu.unfold import col2im, im2col
from convlab.ops import conv2d, conv2d_backward_data, conv2d_backward_filter, output_shape


def layers(rng: Random) -> Iterator[Case]:
    yield convolution(rng, (1, 1, 3, 4), (1, 1, 2, 2), stride=1, padding=0)
    yield convolution(rng, (2, 2, 2, 3), (3, 2, 1, 2), stride=1, padding=0)
    yield convolution(rng, (1, 1, 4, 6), (1, 1, 2, 3), stride=2, padding=0)  # a column is unread
    yield convolution(rng, (1, 1, 2, 3), (1, 1, 2, 3), stride=1, padding=1)
    for stride, padding in (2, 1), (3, 2):
        (N, C, K), (R, S), (H, W) = sizes(rng, 3, 2, 4), sizes(rng, 2, 2, 4), sizes(rng, 2, 7, 9)
        yield convolution(rng, (N, C, H, W), (K, C, R, S), stride=stride, padding=padding)


def filter_case(rng: Random, x: Array, w: Array, stride: int, padding: int) -> Case:
    dy = values(rng, *output_shape(x.shape, w.shape, stride, padding))
    return {"x": x, "dy": dy, "filter_shape": w.shape, "stride": stride, "padding": padding}


def column_case(rng: Random, x: Array, w: Array, **settings: int) -> Case:
    R, S = w.shape[2:]
    columns = values(rng, *im2col(x, (R, S), settings["stride"], settings["padding"]).shape)
    return {"columns": columns, "input_shape": x.shape, "R": R, "S": S, **settings}


def input_case(rng: Random, x: Array, w: Array, stride: int, padding: int) -> Case:
    dy = values(rng, *output_shape(x.shape, w.shape, stride, padding))
    return {"dy": dy, "w": w, "input_shape": x.shape, "stride": stride, "padding": padding}


def growing_case(rng: Random, n: int) -> Case:
    return input_case(rng, values(rng, n, n, n + 2, n + 3), values(rng, n, n, 2, 3), 2, 1)


def add_columns(
    columns: Array, input_shape: Shape, R: int, S: int, stride: int, padding: int
) -> Array:
    return col2im(columns, input_shape, (R, S), stride, padding)


def channels_last_rows(columns: Array, input_shape: Shape, **window: int) -> Array:
    N, C = input_shape[:2]
    misread = columns.reshape(N, -1, C, columns.shape[2]).swapaxes(1, 2)
    return add_columns(misread.reshape(columns.shape), input_shape, **window)


def uncropped(input_shape: Shape, padding: int) -> Case:
    N, C, H, W = input_shape
    return {"input_shape": (N, C, H + 2 * padding, W + 2 * padding), "padding": 0}


def overwritten(columns: Array, input_shape: Shape, by_taps: bool, **window: int) -> Array:
    """col2im with `=` for `+=`. Which copy of a pixel comes last depends on the loops' order."""
    numbered = np.arange(1, np.prod(input_shape) + 1).reshape(input_shape)
    pixels = im2col(numbered, (window["R"], window["S"]), window["stride"], window["padding"])
    order = (0, 1, 2) if by_taps else (0, 2, 1)
    tape = np.zeros(numbered.size + 1)  # the padding lands on place 0
    tape[pixels.transpose(order).ravel()] = columns.transpose(order).ravel()
    return tape[1:].reshape(input_shape)


def train(
    x: Array, target: Array, w1: Array, w2: Array, rate: float, steps: int, early: bool = False
) -> tuple[Array, Array]:
    for _ in range(steps):
        hidden = conv2d(x, w1)
        dy = (conv2d(hidden, w2) - target) / target.size
        new_w2 = w2 - rate * conv2d_backward_filter(hidden, dy, w2.shape)
        dhidden = conv2d_backward_data(dy, new_w2 if early else w2, hidden.shape)
        w1, w2 = w1 - rate * conv2d_backward_filter(x, dhidden, w1.shape), new_w2
    return w1, w2


def training_cases(rng: Random) -> Iterator[Case]:
    for shapes, steps in [
        (((1, 1, 2, 3), (1, 1, 2, 2), (1, 1, 1, 1), (1, 1, 1, 2)), 1),
        (((1, 1, 3, 4), (1, 1, 2, 3), (1, 1, 2, 1), (1, 1, 1, 2)), 2),
        (((2, 2, 5, 6), (2, 2, 2, 3), (3, 2, 2, 3), (2, 3, 3, 2)), 3),
    ]:
        arrays = [
            rng.uniform(0.2, 1, shape).round(2) * rng.choice([-1, 1], shape) for shape in shapes
        ]
        yield dict(zip(("x", "target", "w1", "w2"), arrays, strict=True), rate=0.25, steps=steps)


PADDING_KEPT = "The result still has its padding. The zeros are no part of the input: cut them off."


def from_the_corner(gradient: Callable[..., Array], **case: Any) -> Array:
    _, _, H, W = case["input_shape"]
    return gradient(**case | uncropped(case["input_shape"], case["padding"]))[:, :, :H, :W]


CORNER = "The result is cut from the corner of the padded image, so it keeps the border before it."


EXERCISES = [
    Function(
        name="filter_gradient",
        cases=with_fractions(lambda rng: (filter_case(rng, **layer) for layer in layers(rng))),
        reference=conv2d_backward_filter,
        diagnosis=lambda filter_shape, **case: diagnose(
            of="backward_filter", w=np.zeros(filter_shape), **case
        ),
        mistakes=[
            Mistake(
                "overwritten_sum",
                "Only the last image counts. All the images share the weights, so add them up.",
                lambda x, dy, **case: conv2d_backward_filter(x[-1:], dy[-1:], **case),
            ),
            Mistake(
                "averaged",
                "It averages over the images. Add them: any averaging is already in `dy`.",
                lambda x, **case: conv2d_backward_filter(x, **case) / len(x),
            ),
            Mistake(
                "flipped_filter",
                "The gradient is turned by 180 degrees. A weight meets the same pixels as it did "
                "on the way forward.",
                lambda **case: conv2d_backward_filter(**case, flip=True),
            ),
        ],
        hints=[
            "No idea? Write the forward loops. Each product now goes to its weight, and the "
            "output's gradient takes the weight's place. Every index stays as it is.",
            "Each output adds its own window, times its own gradient, to its filter's gradient.",
            "Wrong only with a stride or padding? Pad `x` first with `np.pad`. In the padded "
            "image, that window starts at `(p * stride, q * stride)`.",
        ],
    ),
    Function(
        name="add_columns",
        cases=with_fractions(lambda rng: (column_case(rng, **layer) for layer in layers(rng))),
        reference=add_columns,
        mistakes=[
            *(
                Mistake(
                    "overwritten_sum",
                    "Where windows overlap, only the last one counts. An `=` does that, and so "
                    "does `+=` with arrays of indices, which adds only once to each place.",
                    partial(overwritten, by_taps=by_taps),
                )
                for by_taps in (False, True)
            ),
            Mistake(
                "averaged",
                "It averages a pixel's copies, which would undo im2col. col2im adds them.",
                lambda columns, **case: (
                    add_columns(columns, **case)
                    / add_columns(np.ones_like(columns), **case).clip(min=1)
                ),
            ),
            Mistake(
                "padding_kept",
                PADDING_KEPT,
                lambda **c: add_columns(**c | uncropped(c["input_shape"], c["padding"])),
            ),
            Mistake(
                "im2col_order",
                "It takes the rows of `columns` as R, S, C. Here the channel is the slowest: C, "
                "R, S.",
                channels_last_rows,
            ),
            Mistake("shifted", CORNER, partial(from_the_corner, add_columns)),
        ],
        hints=[
            "No idea? Reshape `columns` to (N, C, R, S, P, Q). Each entry then says which tap of "
            "which window it is, and the index rule gives its pixel.",
            "Wrong at the border? Add into zeros of the padded size, and cut the border off at "
            "the end. Mind that `0:-0` is empty.",
            "One tap of all the windows is one slice of the padded image: its rows are `r : r + P "
            "* stride : stride`. Cut the border with `padding : padding + H`. For arrays of "
            "indices there is `np.add.at`.",
        ],
    ),
    Function(
        name="input_gradient",
        cases=with_fractions(lambda rng: (input_case(rng, **layer) for layer in layers(rng))),
        reference=conv2d_backward_data,
        diagnosis=lambda input_shape, **case: diagnose(
            of="backward_data", x=np.zeros(input_shape), **case
        ),
        rules=[no_loops("images, filters, channels or pixels", growing_case)],
        mistakes=[
            Mistake(
                "flipped_filter",
                "The filter is turned by 180 degrees. A scatter stamps it upright. Only a gather "
                "would need the flip.",
                partial(conv2d_backward_data, flip=True),
            ),
            Mistake(
                "padding_kept",
                PADDING_KEPT,
                lambda **c: conv2d_backward_data(**c | uncropped(c["input_shape"], c["padding"])),
            ),
            Mistake("shifted", CORNER, partial(from_the_corner, conv2d_backward_data)),
        ],
        hints=[
            "No idea? One matrix product of the weights and `dy` gives the im2col matrix's "
            "gradient. `add_columns` does the rest.",
            "Right, but it loops? If `add_columns` visits each window, turn it inside out: visit "
            "each tap, and add that tap of all the windows at once.",
            "Tap (r, s) lands on the padded rows `r : r + P * stride : stride`, and likewise for "
            "the columns. No two windows share a place in that slice, so `+=` is safe. The matrix "
            "product is `W.T @ dY`.",
        ],
    ),
    Function(
        name="train_two_layers",
        cases=training_cases,
        reference=train,
        may_call=r"convlab\..*\.conv2d",
        mistakes=[
            Mistake(
                "updated_too_early",
                "The gradient goes back through the new w2. Compute both gradients first, and "
                "change the weights afterwards.",
                partial(train, early=True),
            ),
            Mistake(
                "loss_scale",
                "The steps are too long. They are those of a sum over the outputs, and the loss "
                "is a mean.",
                lambda rate, **case: train(rate=rate * case["target"].size, **case),
            ),
            Mistake(
                "loss_scale",
                "The steps are twice too long. The half in the loss cancels the square's 2.",
                lambda rate, **case: train(rate=2 * rate, **case),
            ),
            Mistake(
                "uphill",
                "The gradient points to where the loss grows. Subtract it.",
                lambda rate, **case: train(rate=-rate, **case),
            ),
        ],
        hints=[
            "No idea? Go forwards and keep `hidden`. Then `dy` is the slope of the loss at "
            "each output.",
            "Only w2 is right? The first layer's `dy` is the gradient of `hidden`, which is the "
            "second layer's input gradient.",
            "Each step calls `filter_gradient` twice, with each layer's own input, and "
            "`input_gradient` once. Write `w1 = w1 - ...`, since `-=` changes the caller's array. "
            "`dy` is `(y - target) / y.size`.",
        ],
    ),
]

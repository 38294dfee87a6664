"""A real network: fold a batch norm, build a residual block, and find what one cell sees."""

from collections.abc import Collection, Iterator
from functools import partial
from itertools import combinations
from typing import Any

import numpy as np

from convlab.checks.cases import Case, Random, sizes, values
from convlab.checks.exercise import Mistake, combined
from convlab.checks.function import Function
from convlab.core.layouts import Array
from convlab.ops import conv2d


def norm_cases(rng: Random) -> Iterator[Case]:
    K, C, R, S = sizes(rng, 4, 2, 5)
    for shape, epsilon in ((1, 1, 1, 2), 0), ((2, 2, 2, 2), 0), ((K, C, R, S), 0.5):
        case = {"w": values(rng, *shape) / 4}
        case |= {name: values(rng, shape[0]) for name in ("bias", "scale", "shift", "mean")}
        yield case | {"variance": (1 + abs(values(rng, shape[0]))) ** 2, "epsilon": epsilon}


def fold(
    w: Array, bias: Array, scale: Array, shift: Array, mean: Array, variance: Array, epsilon: float
) -> tuple[Array, Array]:
    factor = scale / np.sqrt(variance + epsilon)
    return w * factor[:, None, None, None], (bias - mean) * factor + shift


def along_the_last_axis(w: Array, **case: Any) -> tuple[Array, Array]:
    factor, bias = fold(np.ones((len(w), 1, 1, 1)), **case)
    return w * np.resize(factor, w.shape[3]), bias


def block_cases(rng: Random) -> Iterator[Case]:
    (N, C, K), (H, W) = sizes(rng, 3, 2, 4), sizes(rng, 2, 5, 8)
    for shape, filters, stride, projects in [
        ((1, 1, 2, 3), 1, 1, False),
        ((1, 1, 3, 4), 2, 2, True),
        ((N, C, H, W), C, 1, False),
        ((N, C, H, W), C, 1, True),
        ((N, C, H, W), K, 2, True),
    ]:
        first = values(rng, filters, shape[1], 3, 3) / 64, values(rng, filters)
        second = values(rng, filters, filters, 3, 3) / 64, values(rng, filters)
        down = (
            (values(rng, filters, shape[1], 1, 1) / 4, values(rng, filters)) if projects else None
        )
        yield {
            "x": values(rng, *shape),
            "first": first,
            "second": second,
            "down": down,
            "stride": stride,
        }


def block(
    x: Array,
    first: Array,
    second: Array,
    down: Array,
    stride: int,
    relus: Collection[str] = ("first", "sum"),
    again: int = 1,
    is_overwritten: bool = False,
) -> Array:
    def relu(where: str, y: Array) -> Array:
        return np.maximum(y, 0) if where in relus else y

    hidden = relu("first", conv2d(x, first[0], first[1], stride, 1))
    correction = relu("second", conv2d(hidden, second[0], second[1], again, 1))
    x = hidden if is_overwritten and down is None else x
    shortcut = x if down is None else relu("down", conv2d(x, down[0], down[1], stride))
    return relu("sum", correction + shortcut)


def wrong_relus() -> Iterator[Mistake]:
    """Every other choice of the places that have a ReLU."""
    advice = {
        "second": "There is a ReLU before the addition. A correction must be free to be negative.",
        "down": "There is a ReLU after `down`. The shortcut's convolution has none of its own.",
        "first": "There is no ReLU between the two convolutions.",
        "sum": "The sum needs a ReLU, after the addition.",
    }
    for places in (each for count in range(1, 5) for each in combinations(advice, count)):
        yield Mistake(
            "relu_misplaced" if places[0] in ("second", "down") else "relu_missing",
            "\n".join(advice[place] for place in places),
            partial(block, relus={"first", "sum"} ^ set(places)),
        )


def size_cases(rng: Random) -> Iterator[Case]:
    yield {"layers": [(3, 2, 1)]}
    yield {"layers": [(3, 1, 1), (2, 1, 1)]}
    yield {"layers": [(2, 2, 1), (1, 3, 1), (3, 1, 1)]}
    yield {"layers": [(2, 2, 1), (3, 1, 2)]}
    yield {
        "layers": list(zip(sizes(rng, 4, 2, 7), *(sizes(rng, 4, 1, 4) for _ in "sd"), strict=True))
    }


def field_size(layers: list[tuple[int, int, int]]) -> int:
    size = 1
    for R, stride, dilation in reversed(layers):
        size = (size - 1) * stride + (R - 1) * dilation + 1
    return size


def stride_first(layers: list[tuple[int, int, int]]) -> int:
    return field_size([(R, stride, dilation * stride) for R, stride, dilation in layers])


def row_cases(rng: Random) -> Iterator[Case]:
    yield {"H": 9, "layers": [(3, 2, 0)], "p": 1}
    yield {"H": 9, "layers": [(3, 2, 1)], "p": 0}
    yield {"H": 20, "layers": [(3, 2, 1), (2, 3, 0)], "p": 1}
    yield {"H": 7, "layers": [(2, 2, 0), (3, 1, 1)], "p": 2}  # row 6 is never read
    for H in range(20, 26):  # the bottom row, where each layer's height matters
        for layers in [(5, 2, 2), (3, 1, 1)], [(4, 3, 1), (3, 1, 1)]:
            yield {"H": H, "layers": layers, "p": heights(H, layers)[-1] - 1}
    for _ in range(3):
        taps, strides = sizes(rng, 3, 2, 7), sizes(rng, 3, 1, 3)
        layers = [(R, s, int(rng.integers(R // 2 + 1))) for R, s in zip(taps, strides, strict=True)]
        H = int(rng.integers(150, 200))
        for p in 0, 3, heights(H, layers)[-1] - 1:
            yield {"H": H, "layers": layers, "p": p}


def heights(H: int, layers: list[tuple[int, int, int]]) -> list[int]:
    found = [H]
    for R, stride, padding in layers:
        found.append((found[-1] + 2 * padding - R) // stride + 1)
    return found


def field_rows(
    H: int, layers: list[tuple[int, int, int]], p: int, clip: str = "each"
) -> tuple[int, int]:
    first = last = p
    for (R, stride, padding), height in zip(layers[::-1], heights(H, layers)[-2::-1], strict=True):
        first, last = first * stride - padding, last * stride - padding + R - 1
        if clip == "each":
            first, last = max(first, 0), min(last, height - 1)
    return (first, last) if clip == "never" else (max(first, 0), min(last, H - 1))


def faulty_fold(slips: Collection[str], **case: Any) -> tuple[Array, Array]:
    variance, epsilon = case["variance"], 0 if "no_epsilon" in slips else case["epsilon"]
    power = 1 if "no_square_root" in slips else 0.5
    spread = (
        variance**power + epsilon if "epsilon_outside" in slips else (variance + epsilon) ** power
    )
    factor = case["scale"] / spread
    bias = 0 if "lost_bias" in slips else case["bias"] * (1 if "unscaled_bias" in slips else factor)
    mean = case["mean"] * (1 if "unscaled_mean" in slips else factor)
    shift = case["shift"] * (factor if "scaled_shift" in slips else 1)
    return case["w"] * factor[:, None, None, None], bias - mean + shift


FOLD_SLIPS = {
    "lost_bias": "The convolution's own bias is missing. It is part of y, so the factor scales it.",
    "unscaled_bias": "The convolution's own bias is added as it is. It is part of y, so the "
    "factor scales it too.",
    "unscaled_mean": "The mean is taken away as it is. It comes off y before the scaling, so the "
    "factor scales it too.",
    "scaled_shift": "The shift is scaled too. The batch norm adds it last, after the scaling.",
    "no_epsilon": "`epsilon` is left out.",
    "epsilon_outside": "`epsilon` is added after the square root has been taken. It belongs to "
    "the variance.",
    "no_square_root": "It divides by the variance, and the batch norm divides by the standard "
    "deviation.",
}


EXERCISES = [
    Function(
        name="fold_norm",
        cases=norm_cases,
        reference=fold,
        mistakes=[
            Mistake(
                "wrong_axis",
                "NumPy lines the factor up with the last axis of w. It needs the first.",
                along_the_last_axis,
            ),
            *combined(faulty_fold, FOLD_SLIPS),
        ],
        hints=[
            "No idea? Put the convolution with its bias in place of y in the formula, and "
            "multiply out.",
            "A broadcasting error, or right for one filter only? The factor has shape (K,), and "
            "must line up with the first axis of w: `factor[:, None, None, None]`.",
        ],
    ),
    Function(
        name="residual_block",
        cases=block_cases,
        reference=block,
        may_call=r"convlab\..*\.conv2d",
        mistakes=[
            *wrong_relus(),
            Mistake(
                "stride_twice",
                "`second` has the stride too. It always has stride 1.",
                lambda stride, **case: block(stride=stride, again=stride, **case),
            ),
            Mistake(
                "lost_bias",
                "The bias of `first` is left out.",
                lambda first, **case: block(first=first and (first[0], None), **case),
            ),
            Mistake(
                "lost_bias",
                "The bias of `second` is left out.",
                lambda second, **case: block(second=second and (second[0], None), **case),
            ),
            Mistake(
                "lost_bias",
                "The bias of `down` is left out.",
                lambda down, **case: block(down=down and (down[0], None), **case),
            ),
            Mistake(
                "overwritten_input",
                "Without `down`, the shortcut adds the first layer's output, as when that has "
                "been stored in `x`. It must add the block's own input.",
                partial(block, is_overwritten=True),
            ),
        ],
        hints=[
            "No idea? Compute the correction and the shortcut apart, each from x. Then add them.",
            "Shapes that do not match? The 3 x 3 layers have padding 1 and the 1 x 1 layer has "
            "none. `first` and `down` take the stride, and `second` always has stride 1.",
        ],
    ),
    Function(
        name="field_size",
        cases=size_cases,
        reference=field_size,
        mistakes=[
            Mistake(
                "jump_too_early",
                "The jump already has the layer's own stride in it when the size grows. That "
                "stride does not widen the layer's window: only those of the earlier layers do.",
                stride_first,
            ),
            Mistake(
                "ignored_setting",
                "Dilation is left out. The taps are `dilation` cells apart.",
                lambda layers: field_size([(R, stride, 1) for R, stride, _ in layers]),
            ),
            Mistake(
                "layer_order",
                "It takes the layers in the wrong order. A stride widens the windows of the "
                "layers after it, and not of those before.",
                lambda layers: field_size(layers[::-1]),
            ),
            Mistake(
                "jump_not_kept",
                "Each window is widened only by the stride of the layer just before it. The "
                "strides of all the earlier layers count.",
                lambda layers: (
                    1
                    + sum(
                        (R - 1) * dilation * before[1]
                        for (R, _, dilation), before in zip(
                            layers, [(1, 1, 1), *layers], strict=False
                        )
                    )
                ),
            ),
            Mistake(
                "ignored_setting",
                "The strides are left out. After a stride, neighbouring cells lie further apart "
                "in the photo.",
                lambda layers: field_size([(R, 1, dilation) for R, _, dilation in layers]),
            ),
        ],
        hints=[
            "No idea? Keep two numbers, the size and the jump, both 1 at first.",
            "With dilation, the last tap is (R - 1) * dilation cells beyond the first.",
        ],
    ),
    Function(
        name="field_rows",
        cases=row_cases,
        reference=field_rows,
        mistakes=[
            Mistake(
                "padding_counted",
                "It counts rows of padding. The answer lies between 0 and H - 1.",
                partial(field_rows, clip="never"),
            ),
            Mistake(
                "padding_counted",
                "It cuts the range to the photo's height alone. A later layer's padding comes from "
                "no row of the photo, so at each layer cut it to that layer's own input height.",
                partial(field_rows, clip="last"),
            ),
            Mistake(
                "layer_order",
                "It goes from the first layer to the last. `p` is a row of the last layer's "
                "output, so the walk starts there.",
                lambda H, layers, p: field_rows(H, layers[::-1], p),
            ),
        ],
        hints=[
            "No idea? Go from the last layer to the first, with a range of rows that starts "
            "as p to p. The index rule tells which rows its two ends read.",
            "Wrong only at the bottom? You need the height of each layer's input. Work those out "
            "first, going forwards: (H + 2 * padding - R) // stride + 1. Row p reads R rows, from "
            "`p * stride - padding` on.",
        ],
    ),
]

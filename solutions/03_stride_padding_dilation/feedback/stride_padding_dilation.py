"""Stride, padding, dilation: the size rule backwards, "same", a whole layer, a receptive field."""

from collections.abc import Collection, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from convlab.checks.cases import Case, Random, convolution, sizes, with_fractions
from convlab.checks.exercise import Mistake, combined, diagnose
from convlab.checks.function import Function
from convlab.checks.rules import never_calls
from convlab.core.layouts import Array, Shape
from convlab.ops import conv2d

BY_YOURSELF = never_calls(r"convlab\.(?!viz).*", "Work the sizes out yourself.")


def span(R: int, dilation: int) -> int:
    return (R - 1) * dilation + 1


def shortest_row(P: int, R: int, stride: int, before: int, after: int, dilation: int) -> int:
    return (P - 1) * stride + span(R, dilation) - before - after


def row_cases(rng: Random) -> Iterator[Case]:
    (P, R), (stride, dilation) = sizes(rng, 2, 4, 9), sizes(rng, 2, 2, 4)
    plain = {"P": P, "R": R, "stride": 1, "before": 0, "after": 0, "dilation": 1}
    yield plain
    yield plain | {"stride": stride}
    yield plain | {"P": 1, "stride": stride}
    yield plain | {"before": 1, "after": 2}
    yield plain | {"dilation": dilation}
    yield plain | {"stride": stride, "before": 3, "after": 1, "dilation": dilation}


def zeros_for_same(H: int, R: int, stride: int, dilation: int) -> int:
    """Negative if the last window stops short of the row's end."""
    return shortest_row(-(-H // stride), R, stride, 0, 0, dilation) - H


def halves(zeros: int) -> tuple[int, int]:
    return zeros // 2, zeros - zeros // 2


def same_padding(**case: int) -> tuple[int, int]:
    return halves(max(zeros_for_same(**case), 0))


def same_cases(rng: Random) -> Iterator[Case]:
    for R, stride, dilation in (3, 1, 1), (4, 1, 1), (3, 2, 1), (3, 1, 2), (1, 3, 1), (4, 3, 3):
        shortest = int(rng.integers(5, 12))
        for H in range(shortest, shortest + stride):  # every remainder
            yield {"H": H, "R": R, "stride": stride, "dilation": dilation}


def layer_cases(rng: Random) -> Iterator[Case]:
    plain: Case = {"stride": (1, 1), "padding": ((0, 0), (0, 0)), "dilation": (1, 1)}
    one_at_a_time: list[tuple[Shape, Case]] = [
        ((3, 4), {}),
        ((5, 8), {"stride": (2, 3)}),
        ((3, 4), {"padding": ((1, 0), (0, 2))}),
        ((3, 4), {"padding": ((0, 1), (2, 1))}),
        ((5, 7), {"dilation": (3, 2)}),
        ((1, 2), {"padding": ((3, 2), (1, 4))}),  # some windows hold only zeros
    ]
    for size, setting in one_at_a_time:
        yield convolution(rng, (1, 1, *size), (1, 1, 2, 3), **plain | setting)
    for steps in (2, 3), (3, 2):  # the settings act on each other
        both: Case = {"stride": steps, "padding": ((2, 1), (1, 3)), "dilation": steps[::-1]}
        yield convolution(rng, (1, 1, 9, 10), (1, 1, 3, 4), **both)
    for _ in range(2):
        (N, C, K), (R, S), (H, W) = sizes(rng, 3, 2, 4), sizes(rng, 2, 2, 3), sizes(rng, 2, 7, 9)
        top, bottom, left, right = sizes(rng, 4, 0, 3)
        stride, padding = tuple(sizes(rng, 2, 1, 3)), ((top, bottom), (left, right))
        yield convolution(
            rng, (N, C, H, W), (K, C, R, S), stride=stride, padding=padding, dilation=(S, R - 1)
        )


def output_length(H: int, layer: Sequence[int]) -> int:
    R, stride, before, after, dilation = layer
    return (H + before + after - span(R, dilation)) // stride + 1


def pixels_seen(
    H: int,
    layers: Sequence[Sequence[int]],
    p: int,
    through_padding: bool = False,
    past_the_ends: bool = False,
) -> list[int]:
    lengths = [H]
    for layer in layers:
        lengths.append(output_length(lengths[-1], layer))
    seen = {p}
    for depth, (R, stride, before, _, dilation) in reversed(list(enumerate(layers))):
        seen = {i * stride - before + r * dilation for i in seen for r in range(R)}
        if not (past_the_ends if depth == 0 else through_padding):
            seen = {i for i in seen if 0 <= i < lengths[depth]}
    return sorted(seen)


def without_holes(H: int, layers: Sequence[Sequence[int]], p: int) -> list[int]:
    seen = pixels_seen(H, layers, p)
    return list(range(seen[0], seen[-1] + 1)) if seen else []


def network_cases(rng: Random) -> Iterator[Case]:
    H, p = int(rng.integers(30, 40)), int(rng.integers(2, 5))
    networks = [
        ([(3, 2, 0, 0, 1)], p),
        ([(3, 1, 1, 1, 1)], 0),
        ([(3, 1, 0, 0, 1), (2, 3, 0, 0, 1)], p),
        ([(3, 1, 2, 2, 2), (3, 1, 2, 2, 2)], p + 4),  # sees every second pixel
        ([(3, 1, 0, 0, 1), (2, 1, 2, 0, 3)], 1),  # a tap on the second layer's padding
        ([(4, 1, 0, 0, 1), (2, 1, 0, 3, 4)], H - 6),  # the same, at the far end
        ([(4, 1, 0, 0, 3), (3, 1, 0, 2, 1)], H - 10),
        ([(2, 1, 0, 0, 1), (1, 1, 1, 0, 1)], 0),  # sees nothing
        ([(3, 2, 0, 1, 1), (2, 1, 1, 1, 3), (3, 2, 1, 0, 2)], p),
    ]
    for layers, output in networks:
        yield {"H": H, "layers": layers, "p": output}
    for more in range(24):  # the last output, for which every layer's length matters
        R, stride, before, after = sizes(rng, 4, 1, 4)
        layers = [
            (3, 2 + more % 2, before, after, 1 + more % 3),
            (R + 1, stride, after, before + 1, 1),
        ]
        last = output_length(output_length(H + more, layers[0]), layers[1]) - 1
        yield {"H": H + more, "layers": layers, "p": last}


def faulty_row(slips: Collection[str], **case: int) -> int:
    length = shortest_row(**case)
    length += case["stride"] if "one_step_too_many" in slips else 0
    length += case["dilation"] - 1 if "span" in slips else 0
    zeros = case["before"] + case["after"]
    if "padding_added" in slips:
        return length + 2 * zeros
    return length + zeros if "padding_counted" in slips else length


def faulty_padding(
    H: int, R: int, stride: int, dilation: int, slips: Collection[str]
) -> tuple[int, int]:
    P = H // stride if "rounded_down" in slips else -(-H // stride)
    covered = R * dilation if "extra_gap" in slips else span(R, 1 if "span" in slips else dilation)
    zeros = covered - 1 if "ignored_setting" in slips else (P - 1) * stride + covered - H
    before, after = halves(zeros if "negative_padding" in slips else max(zeros, 0))
    after = before if "odd_zero_lost" in slips else after
    return (after, before) if "padding_side" in slips else (before, after)


def padded_twice(x: Array, w: Array, padding: Any, **settings: Any) -> Array:
    padded = np.pad(x, [(0, 0), (0, 0), *padding])
    return conv2d(np.roll(padded, [before for before, _ in padding], (2, 3)), w, **settings)


ROW_SLIPS = {
    "one_step_too_many": "It counts a step for each window. Between P windows there is one step "
    "fewer.",
    "span": "It counts a gap after the last tap too. Only the gaps between the taps grow with "
    "the dilation.",
    "padding_counted": "That is the length with the zeros. They are not part of the row.",
    "padding_added": "It adds the zeros. But they already make up part of the length that the "
    "windows need.",
}
SAME_SLIPS = {
    "padding_side": "It puts the odd zero before, as the other camp does. TensorFlow puts it "
    "after.",
    "negative_padding": "If the windows fit with pixels to spare, it gives a negative number of "
    "zeros. None are needed then.",
    "ignored_setting": "It always pads one zero less than the span, which is right only for "
    "stride 1. With a stride, the number depends on H too.",
    "span": "It takes a filter to cover R pixels. A dilated filter covers more.",
    "extra_gap": "It counts a gap after the filter's last tap too. Only the gaps between the "
    "taps grow with the dilation.",
    "odd_zero_lost": "Both halves are rounded down, so an odd zero is lost.",
    "rounded_down": "It rounds the number of outputs down. The pixels that are left over get an "
    "output too.",
}


EXERCISES = [
    Function(
        name="shortest_row",
        cases=row_cases,
        reference=shortest_row,
        rules=[BY_YOURSELF],
        mistakes=combined(faulty_row, ROW_SLIPS),
        hints=[
            "No idea? In the shortest row, the last window ends just where the padded row ends.",
            "The last window starts P - 1 strides after the first. Add its span, and you have the "
            "length of the padded row.",
        ],
    ),
    Function(
        name="same_padding",
        cases=same_cases,
        reference=same_padding,
        rules=[BY_YOURSELF],
        mistakes=combined(faulty_padding, SAME_SLIPS),
        hints=[
            "No idea? Find P first. How long a row do P windows need, if there is no padding?",
            "Wrong only with a stride? P is rounded up.",
            "The zeros make up what H lacks of that length, if anything. `before` is half of "
            "them, rounded down. P is `(H + stride - 1) // stride`.",
        ],
    ),
    Function(
        name="conv_with_settings",
        cases=with_fractions(layer_cases),
        reference=conv2d,
        diagnosis=diagnose,
        mistakes=[
            Mistake(
                "padded_twice",
                "The padding counts twice: the image is padded, and the indices are moved back by "
                "the padding as well. In a padded image, the first window starts at 0.",
                padded_twice,
            ),
        ],
        hints=[
            "Wrong shape? Use the size rule twice: H, R, top and bottom with the first of each "
            "pair, then W, S, left and right with the second.",
            "Wrong only at the border? A negative index raises nothing in Python. Test both ends "
            "of the row and of the column, or pad first with `np.pad`.",
            "Tap (r, s) of window (p, q) lies on row `p * stride[0] - top + r * dilation[0]`. "
            "The column is the same with q, left and s.",
        ],
    ),
    Function(
        name="pixels_seen",
        cases=network_cases,
        reference=pixels_seen,
        mistakes=[
            Mistake(
                "through_padding",
                "Every layer's padding is plain zeros. A tap that lands there leads to no pixel, "
                "so drop it before you go down to the next layer.",
                partial(pixels_seen, through_padding=True),
            ),
            Mistake(
                "holes_filled",
                "The two ends are right, but some pixels between them are never read.",
                without_holes,
            ),
            Mistake(
                "layer_order",
                "`p` is an output of the last layer, so start there and walk back to the first.",
                lambda H, layers, p: pixels_seen(H, layers[::-1], p),
            ),
            Mistake(
                "padding_kept",
                "Taps on the padding are counted as pixels. After each layer, keep only the "
                "indices that lie inside its input.",
                partial(pixels_seen, through_padding=True, past_the_ends=True),
            ),
        ],
        hints=[
            "No idea? The index rule says which inputs of the last layer `p` reads. Those are "
            "outputs of the layer before it, so ask again for each of them.",
            "Too many pixels near an end? Go forwards first, and note the length of each layer's "
            "input. On the way back, keep only the indices inside it.",
            "Keep a set, starting from `{p}`. For each layer in reverse, replace it with "
            "`i * stride - before + r * dilation` for every i in it and every r.",
        ],
    ),
]

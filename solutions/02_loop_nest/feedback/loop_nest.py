"""The loop nest: what a layer holds, the shapes through a network, all the loops, then only two."""

from collections.abc import Callable, Collection, Iterator, Sequence
from functools import partial

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from convlab.checks.cases import Case, Random, convolution, sizes, values, with_fractions
from convlab.checks.exercise import Mistake, VariedValue, combined, diagnose
from convlab.checks.function import Function
from convlab.checks.rules import never_calls, no_loops
from convlab.core.layouts import Array, Shape
from convlab.ops import conv2d, output_shape


def layer_count(K: int, C: int, R: int) -> int:
    return K * C * R * R + K


def parameter_count(K1: int, R1: int, K2: int, R2: int) -> int:
    return layer_count(K1, 3, R1) + layer_count(K2, K1, R2)


def network_shape(input_shape: Shape, filter_shapes: Sequence[Shape]) -> Shape | None:
    shape = input_shape
    for K, C, R, S in filter_shapes:
        if shape[1] != C or shape[2] < R or shape[3] < S:
            return None
        shape = output_shape(shape, (K, C, R, S))
    return shape


def faulty_shape(
    input_shape: Shape, filter_shapes: Sequence[Shape], slips: Collection[str]
) -> Shape | None:
    N, C, H, W = input_shape
    for K, channels, R, S in filter_shapes:
        wanted = input_shape[1] if "k_is_not_next_c" in slips else C
        height, width = input_shape[2:] if "sizes_not_updated" in slips else (H, W)
        if channels != wanted and "channels_not_checked" not in slips:
            return None
        if (height < R or width < S) and "sizes_not_checked" not in slips:
            return None
        C, H, W = K, H - R + 1, W - S + 1
    return N, C, H, W


def network_cases(rng: Random) -> Iterator[Case]:
    (N, C, K, L, M), (H, W), (R, S) = (
        sizes(rng, 5, 2, 8),
        sizes(rng, 2, 12, 20),
        sizes(rng, 2, 2, 4),
    )
    networks: list[list[Shape]] = [
        [(K, C, R, S)],
        [],
        [(K, C, H, W)],  # the filter just fits
        [(K, C, H + 1, S)],
        [(K, C, R, W + 1)],
        [(K, L, R, S)],
        [(K, C, R, S), (L, K, S, R)],
        [(K, C, R, S), (L, C, 1, 1)],  # the second layer expects the first one's input
        [(K, C, R, S), (L, K, H, 1)],  # it would fit the image, which has since shrunk
        [(K, C, R, S), (L, K, 1, 1), (M, L, 3, 5)],
    ]
    for filter_shapes in networks:
        yield {"input_shape": (N, C, H, W), "filter_shapes": filter_shapes}


def layer_cases(rng: Random) -> Iterator[Case]:
    yield convolution(rng, (1, 1, 3, 4), (1, 1, 2, 2))
    yield convolution(rng, (1, 2, 3, 4), (2, 2, 2, 2))
    yield convolution(rng, (2, 1, 3, 3), (2, 1, 2, 2))
    yield convolution(rng, (2, 3, 2, 3), (1, 3, 2, 3))  # one window
    for _ in range(2):
        (N, C, K), (R, S), (H, W) = sizes(rng, 3, 2, 4), sizes(rng, 2, 2, 3), sizes(rng, 2, 4, 6)
        yield convolution(rng, (N, C, H, W), (K, C, R, S))


def biased_cases(rng: Random) -> Iterator[Case]:
    for case in layer_cases(rng):
        yield case | {"bias": values(rng, len(case["w"]))}
    yield {  # a photo's pixels, whose products do not fit in their own type
        "x": rng.integers(128, 256, (1, 3, 3, 4), np.uint8),
        "w": rng.integers(1, 9, (2, 3, 2, 2), np.uint8),
        "bias": rng.integers(1, 9, 2, np.uint8),
    }


def with_biases(count: Callable[[Array], int], x: Array, w: Array, bias: Array) -> Array:
    return conv2d(x, w, count(w) * bias.astype(float))


def in_the_inputs_type(wraps_sums: bool, x: Array, w: Array, bias: Array) -> Array:
    windows = sliding_window_view(x, w.shape[2:], (2, 3)).transpose(0, 2, 3, 1, 4, 5)
    products = windows[:, None] * w[:, None, None]  # (N, K, P, Q, C, R, S)
    sums = products.sum((4, 5, 6), dtype=products.dtype if wraps_sums else float)
    return sums + bias[:, None, None]


WRAPS = (
    "It is wrong only for `uint8` inputs: each {} is then a `uint8` too, and wraps around at 256. "
    "The arithmetic needs a wider type before it starts."
)

NETWORK_SLIPS = {
    "channels_not_checked": "It lets a filter through that has other channels than its input.",
    "sizes_not_checked": "It lets a filter through that is larger than its input.",
    "k_is_not_next_c": "Every layer's channels are held against those of the network's input. "
    "But a layer reads the output of the one before, which has a channel for each of that one's "
    "filters.",
    "sizes_not_updated": "Every filter is held against the size of the network's input. But the "
    "maps shrink from layer to layer.",
}


EXERCISES = [
    VariedValue(
        name="parameter_count",
        wording="The first has {K1} filters of {R1} x {R1}, and the second has {K2} filters of "
        "{R2} x {R2}.",
        usual={"K1": 16, "R1": 5, "K2": 32, "R2": 3},
        numbers=lambda rng: dict(
            zip(("K1", "K2", "R1", "R2"), sizes(rng, 2, 10, 60) + sizes(rng, 2, 2, 7), strict=True)
        ),
        reference=parameter_count,
        mistakes=[
            Mistake(
                "bias",
                "Those are the weights alone. Each filter has a bias too.",
                lambda K1, K2, **n: parameter_count(K1=K1, K2=K2, **n) - K1 - K2,
            ),
            Mistake(
                "bias",
                "Each filter has a bias of its own, not each layer.",
                lambda K1, K2, **n: parameter_count(K1=K1, K2=K2, **n) - K1 - K2 + 2,
            ),
            Mistake(
                "missing_channels",
                "A filter has R x S weights for each channel that it reads.",
                lambda K1, R1, K2, R2: layer_count(K1, 1, R1) + layer_count(K2, 1, R2),
            ),
            Mistake(
                "missing_channels",
                "The first layer's filters have R x S weights for each of the photo's channels.",
                lambda K1, R1, K2, R2: layer_count(K1, 1, R1) + layer_count(K2, K1, R2),
            ),
            Mistake(
                "k_is_not_next_c",
                "The second layer reads the first layer's output, which no longer has 3 channels.",
                lambda K1, R1, K2, R2: layer_count(K1, 3, R1) + layer_count(K2, 3, R2),
            ),
            Mistake(
                "batch_counted",
                "All the photos of a batch share the same weights and biases.",
                lambda **numbers: 8 * parameter_count(**numbers),
            ),
            Mistake(
                "bias",
                "That is a bias for each channel that a layer reads. Each filter has one.",
                lambda K1, K2, **n: parameter_count(K1=K1, K2=K2, **n) - K2 + 3,
            ),
            Mistake(
                "bias",
                "That is a bias for each slice of each filter. A whole filter has only one.",
                lambda K1, R1, K2, R2: K1 * 3 * (R1 * R1 + 1) + K2 * K1 * (R2 * R2 + 1),
            ),
            Mistake(
                "missing_taps",
                "A slice of a filter has rows and columns, and only one of the two is counted.",
                lambda K1, R1, K2, R2: K1 * (3 * R1 + 1) + K2 * (K1 * R2 + 1),
            ),
        ],
        hints=[
            "Write down each layer's filter shape, (K, C, R, S). Do N, H and W appear in it?",
            "The first layer's K is the second layer's C. Each layer also has K biases.",
        ],
    ),
    Function(
        name="network_shape",
        cases=network_cases,
        reference=network_shape,
        rules=[never_calls(r"convlab\..*", "Work the sizes out yourself.")],
        mistakes=[
            Mistake(
                "layers_not_checked",
                "It never returns None, even for a network that cannot run. The tests for that "
                "are missing, or never hold.",
                partial(faulty_shape, slips=("channels_not_checked", "sizes_not_checked")),
            ),
            *combined(faulty_shape, NETWORK_SLIPS),
        ],
        hints=[
            "Keep the current N, C, H and W, and update them for each layer. Which never changes?",
            "A layer fits if its C is the current C, its R is at most H, and its S is at most W.",
            "After a layer, C becomes K, H becomes `H - R + 1`, and W becomes `W - S + 1`.",
        ],
    ),
    Function(
        name="conv_layer",
        cases=with_fractions(biased_cases),
        reference=conv2d,
        diagnosis=diagnose,
        mistakes=[
            Mistake(
                "bias", "The bias never reaches the output.", partial(with_biases, lambda w: 0)
            ),
            Mistake(
                "bias",
                "The bias is added once for each channel. It belongs to the output, so it counts "
                "once.",
                partial(with_biases, lambda w: w.shape[1]),
            ),
            Mistake(
                "bias",
                "The bias is added once for each tap. It belongs to the output, so it counts once.",
                partial(with_biases, lambda w: w[0, 0].size),
            ),
            Mistake(
                "bias",
                "The bias is added once for each term. It belongs to the output, and counts once.",
                partial(with_biases, lambda w: w[0].size),
            ),
            Mistake("integer_wrap", WRAPS.format("sum"), partial(in_the_inputs_type, True)),
            Mistake("narrow_operands", WRAPS.format("product"), partial(in_the_inputs_type, False)),
        ],
        hints=[
            "Four indices choose an output: n, k, p and q. Three are summed away: c, r and s.",
            "The bias belongs to the output, not to a term. So it counts once in each sum.",
            "In uint8, 200 * 2 is 144. Convert with `.astype(float)` before you multiply.",
        ],
    ),
    Function(
        name="conv_by_taps",
        cases=with_fractions(layer_cases),
        reference=conv2d,
        diagnosis=diagnose,
        rules=[
            no_loops(
                "images, filters, channels or pixels",
                lambda rng, n: convolution(rng, (n, n, n + 1, n + 2), (n, n, 2, 3)),
            )
        ],
        hints=[
            "Fix r and s. Which pixels does that one tap meet as the window visits every place?",
            "They are one slice of x, (N, C, P, Q), that starts at the tap's row and column.",
            'Sum over c and keep the rest: `np.einsum("ncpq,kc->nkpq", pixels, weights)`. The '
            "slice is `x[:, :, r : r + P, s : s + Q]`, and it meets `w[:, :, r, s]`.",
        ],
    ),
]

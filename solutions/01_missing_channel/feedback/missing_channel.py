"""A filter sums over channels: one value, one map, keeping channels apart, and reading a filter."""

from collections.abc import Callable, Iterator

import numpy as np

from convlab.checks.cases import Case, Random, convolution, sizes, values, with_fractions
from convlab.checks.exercise import Mistake, diagnose
from convlab.checks.function import Condition, Function
from convlab.core.layouts import Array
from convlab.ops import conv2d


def output_map(x: Array, w: Array) -> Array:
    return conv2d(x[None], w[None])[0, 0]


def output_value(x: Array, w: Array, p: int, q: int) -> Array:
    return output_map(x, w)[p, q]


def map_cases(rng: Random) -> Iterator[Case]:
    yield convolution(rng, (2, 3, 4), (2, 2, 2))
    yield convolution(rng, (1, 5, 5), (1, 2, 3))
    yield convolution(rng, (2, 2, 3), (2, 2, 3))  # the filter covers the whole image
    yield convolution(rng, (3, 2, 4), (3, 1, 1))
    for _ in range(3):
        (C, R, S), (H, W) = sizes(rng, 3, 2, 4), sizes(rng, 2, 5, 8)
        yield convolution(rng, (C, H, W), (C, R, S))


def value_cases(rng: Random) -> Iterator[Case]:
    for case in map_cases(rng):
        P, Q = output_map(**case).shape
        yield case | {"p": int(rng.integers(P)), "q": int(rng.integers(Q))}
        yield case | {"p": P - 1, "q": Q - 1}


def separate_channels(f: Array) -> Array:
    return np.einsum("kc,crs->kcrs", np.eye(len(f)), f)


def filter_cases(rng: Random) -> Iterator[Case]:
    for shape in (2, 2, 2), (1, 2, 3), (3, 1, 1), sizes(rng, 3, 2, 5):
        yield {"f": values(rng, *shape) / 2}


def sealed_layer(w: Array) -> Callable[[Array], Array]:
    def layer(x: Array) -> Array:
        vars(layer)["calls"] += 1
        return conv2d(np.asarray(x)[None], w[None])[0, 0]

    vars(layer)["calls"] = 0
    return layer


def layer_cases(rng: Random) -> Iterator[Case]:
    for C, R, S in (1, 2, 2), (2, 2, 3), (3, 1, 1), (2, 3, 1), sizes(rng, 3, 2, 5):
        yield {"layer": sealed_layer(values(rng, C, R, S) / 2), "C": C, "R": R, "S": S}


def read_filter(layer: Callable[[Array], Array], C: int, R: int, S: int) -> Array:
    impulses = np.eye(C * R * S).reshape(-1, C, R, S)
    return np.reshape([layer(impulse) for impulse in impulses], (C, R, S))


EXERCISES = [
    Function(
        name="output_value",
        cases=with_fractions(value_cases),
        reference=output_value,
        mistakes=[
            Mistake(
                "channels_not_summed",
                "That is one number for each channel. A filter adds them up into one.",
                lambda x, w, p, q: [output_value(x[[c]], w[[c]], p, q) for c in range(len(x))],
            ),
            Mistake(
                "first_channel_only",
                "That is channel 0's share alone. Every channel adds to the same output.",
                lambda x, w, p, q: output_value(x[:1], w[:1], p, q),
            ),
            Mistake(
                "overwritten_sum",
                "That is the last channel's share alone. Each channel overwrites the one before.",
                lambda x, w, p, q: output_value(x[-1:], w[-1:], p, q),
            ),
            Mistake(
                "flipped_filter",
                "The filter is turned by 180 degrees. Here `w[c, 0, 0]` meets the top left pixel.",
                lambda x, w, p, q: output_value(x, w[:, ::-1, ::-1], p, q),
            ),
            Mistake(
                "window_never_moves",
                "That is the output at (0, 0). The window's corner belongs at row p, column q.",
                lambda x, w, p, q: output_value(x, w, 0, 0),
            ),
            Mistake(
                "filter_address",
                "Every channel is multiplied with the filter's slice for channel 0. Each channel "
                "has a slice of its own.",
                lambda x, w, p, q: output_value(x, w[[0] * len(w)], p, q),
            ),
            Mistake(
                "input_address",
                "Every slice of the filter is laid on channel 0 of the image. Each belongs on its "
                "own channel.",
                lambda x, w, p, q: output_value(x[[0] * len(x)], w, p, q),
            ),
        ],
        hints=[
            "The window has the filter's shape, (C, R, S). Where is its top left corner?",
            "The window's corner is at row p and column q. Which pixel lies under weight `w[c, r, "
            "s]`?",
            "Slice rows `p : p + R` and columns `q : q + S` of every channel, multiply, and sum. "
            "Weight `w[c, r, s]` meets pixel `x[c, p + r, q + s]`.",
        ],
    ),
    Function(
        name="output_map",
        cases=with_fractions(map_cases),
        reference=output_map,
        diagnosis=lambda got, x, w: diagnose(x=x[None], w=w[None], got=_as_batch(got)),
        hints=[
            "A filter of 2 rows fits into an image of 3 rows in 2 places. And R rows into H?",
            "The map has a row for each row at which the whole window fits, and the same holds "
            "for its columns.",
            "Make `np.zeros((P, Q))`, and fill each cell with your `output_value`. The map has `P "
            "= H - R + 1` rows and `Q = W - S + 1` columns.",
        ],
    ),
    Function(
        name="separate_channels",
        cases=filter_cases,
        reference=separate_channels,
        mistakes=[
            Mistake(
                "channels_summed",
                "Every filter reads every channel, so each output is the same sum over channels.",
                lambda f: np.stack([f] * len(f)),
            ),
            Mistake(
                "channels_mixed",
                "Filter k has `f[k]` in the slots of all the channels, so it adds them up. It "
                "should read one.",
                lambda f: np.stack([f] * len(f), axis=1),
            ),
            Mistake(
                "partial_buffer",
                "Only filter 0 is filled. That is what the forum's asker got: a sum, then zeros.",
                lambda f: np.stack([f] + [0 * f] * (len(f) - 1)),
            ),
        ],
        hints=[
            "The sum over channels always happens. Which weights make a channel add nothing?",
            "`w[k, c]` is what filter k does to channel c. Output k must read channel k only.",
            "Start from `np.zeros((C, C, R, S))`, and fill the slots where k equals c.",
        ],
    ),
    Function(
        name="read_filter",
        cases=layer_cases,
        reference=read_filter,
        conditions=[
            Condition(
                "too_many_calls",
                "Call `layer` exactly once. One wide image has room for all of your probes.",
                lambda got, layer, **_: layer.calls == 1,
            )
        ],
        mistakes=[
            Mistake(
                "flipped_filter",
                "As the window moves right, a lone 1 moves left within it. So the map shows the "
                "filter turned by 180 degrees. Turn it back.",
                lambda **case: read_filter(**case)[:, ::-1, ::-1],
            ),
            Mistake(
                "mirrored",
                "The filter is mirrored. The map shows it turned along both axes, and only one is "
                "turned back.",
                lambda **case: read_filter(**case)[:, ::-1],
            ),
            Mistake(
                "mirrored",
                "The filter is mirrored. The map shows it turned along both axes, and only one is "
                "turned back.",
                lambda **case: read_filter(**case)[:, :, ::-1],
            ),
            Mistake(
                "flipped_k_c",
                "Each slice is right, but the channels are reversed too. Only the rows and "
                "columns are turned.",
                lambda **case: read_filter(**case)[::-1],
            ),
            Mistake(
                "channels_summed",
                "Each slice is the sum of all the slices. The probes of all the channels lie at "
                "one place, and the layer adds the channels up.",
                lambda **case: np.stack([read_filter(**case).sum(0)] * case["C"]),
            ),
        ],
        hints=[
            "Feed in zeros with a single 1. Each window that covers the 1 returns one weight.",
            "The 1 needs R - 1 rows and S - 1 columns of zeros on each side to meet every weight.",
            "Put channel c's 1 at row R - 1, column `c * S + S - 1`. No window then covers two.",
        ],
    ),
]


def _as_batch(got: Array) -> Array:
    return got[(None,) * max(0, 4 - got.ndim)]

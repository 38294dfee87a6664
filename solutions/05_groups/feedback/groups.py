"""Groups: what they cost, the dense layer that they stand for, the layer, and separable filters."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from convlab.checks.cases import Case, Random, convolution, sizes, values, with_fractions
from convlab.checks.exercise import Mistake, diagnose
from convlab.checks.function import Function
from convlab.core.layouts import Array
from convlab.ops import conv2d


def cost_cases(rng: Random) -> Iterator[Case]:
    (G, channels, filters), (R, S) = sizes(rng, 3, 2, 5), sizes(rng, 2, 2, 5)
    C, K = G * channels, G * filters
    for layer in (C, K, 1), (C, K, G), (C, 2 * C, C), (C + 1, K, G), (C, K + 1, G):
        yield dict(zip("CKGRS", (*layer, R, S), strict=True))
    yield {"C": 49, "K": 77, "G": 7, "R": 5, "S": 3}  # the filter's sizes divide nothing


def dense_weights(
    w: Array, G: int, group_of: Callable[[int], int] | None = None, dealt: bool = False
) -> Array:
    K, each, R, S = w.shape
    dense = np.zeros((K, G * each, R, S))
    for k in range(K):
        group = group_of(k) if group_of else k // (K // G)
        dense[k, slice(group, None, G) if dealt else slice(group * each, (group + 1) * each)] = w[k]
    return dense


def groupings(rng: Random) -> list[list[int]]:
    """G, and the channels and the filters of each group."""
    return [[2, 1, 1], [1, 2, 3], [2, 1, 2], [2, 2, 1], [3, 2, 2], sizes(rng, 3, 2, 4)]


def weight_cases(rng: Random) -> Iterator[Case]:
    for G, channels, filters in groupings(rng):
        yield {"w": values(rng, G * filters, channels, min(G, 2), 3), "G": G}


def layer_cases(rng: Random) -> Iterator[Case]:
    for G, channels, filters in groupings(rng):
        N, (R, S) = 1 + (filters > 1), sizes(rng, 2, 2, 3)
        yield convolution(
            rng, (N, G * channels, R + 1, S + 3), (G * filters, channels, R, S), groups=G
        )


def separate(w: Array) -> Array:
    amounts = (w * w[0]).sum(axis=(2, 3), keepdims=True) / (w[0] ** 2).sum((1, 2), keepdims=True)
    return amounts if np.allclose(amounts * w[0], w) else None


def separable_cases(rng: Random) -> Iterator[Case]:
    for K, C, R, S in (2, 1, 1, 2), (3, 2, 2, 3), (*sizes(rng, 2, 3, 4), 3, 2):
        patterns, amounts = abs(values(rng, C, R, S)), values(rng, K, C, 1, 1)
        amounts[0] = 1
        yield {"w": amounts * patterns}
    patterns[0] = [[-1, 1], [-2, 2], [-1, 1]]  # adds up to zero, as an edge detector does
    patterns[1, 0, 0] = 0
    amounts[1, 1], amounts[2, 0] = 0, 0.5
    yield {"w": amounts * patterns}
    for pattern in [[0, -1], [0, 0], [0, -3]], [[0, 0], [2, 0], [0, 0]]:  # mostly zeros
        yield {"w": amounts * np.stack([np.array(pattern), *patterns[1:]])}
    for spoiled in (-1, -1, -1, -1), (1, 1, 0, 0):
        w = amounts * patterns
        w[spoiled] += 1
        yield {"w": w}


def by_group(x: Array, w: Array, groups: int, group_of: Callable[[int], int]) -> Array:
    return conv2d(x, dense_weights(w, groups, group_of))


def without_signs(w: Array) -> Array:
    amounts = separate(w)
    return None if amounts is None or (amounts < 0).any() else amounts


def from_channel_g(x: Array, w: Array, groups: int) -> Array:
    parts = enumerate(np.split(w, groups))
    return np.hstack([conv2d(x[:, g : g + w.shape[1]], filters) for g, filters in parts])


EXERCISES = [
    Function(
        name="weight_count",
        cases=cost_cases,
        reference=lambda C, K, G, R, S: None if C % G or K % G else K * (C // G) * R * S,
        mistakes=[
            Mistake(
                "groups_not_checked",
                "G must divide both C and K, or there is no such layer.",
                gives,
            )
            for gives in (
                lambda C, K, G, R, S: K * (C // G) * R * S,
                lambda C, K, G, R, S: None if C % G else K * (C // G) * R * S,
            )
        ]
        + [
            Mistake(
                "one_group_only",
                "That is one group's weights. Each filter is thinner, but there are still K.",
                lambda C, K, G, R, S: None if C % G or K % G else (K // G) * (C // G) * R * S,
            ),
            Mistake(
                "groups_not_checked",
                "It gives None only if G divides neither C nor K. But one of the two is enough to "
                "spoil the layer.",
                lambda C, K, G, R, S: None if C % G and K % G else K * (C // G) * R * S,
            ),
            Mistake(
                "groups_ignored",
                "That is the dense layer's count. A filter reads only the channels of its own "
                "group.",
                lambda C, K, G, R, S: None if C % G or K % G else K * C * R * S,
            ),
        ],
        hints=[
            "Write down the shape of the weights. Which of its four axes do groups change?",
            "The channels and the filters are both cut into G equal runs. Test each with `%`.",
        ],
    ),
    Function(
        name="dense_weights",
        cases=with_fractions(weight_cases),
        reference=dense_weights,
        mistakes=[
            Mistake(
                "group_order",
                "The filters are dealt to the groups like cards. But each group has a run of "
                "neighbours.",
                lambda w, G: dense_weights(w, G, lambda k: k % G),
            ),
            Mistake(
                "group_order",
                "The channels are dealt to the groups like cards. But each group has a run of "
                "neighbours.",
                partial(dense_weights, dealt=True),
            ),
            Mistake(
                "group_offset",
                "Every filter reads the first group's channels. Each group's start where those of "
                "the group before it end.",
                partial(dense_weights, group_of=lambda k: 0),
            ),
            Mistake(
                "group_order",
                "A filter's group is its number divided by the number of groups. But that must go "
                "by how many filters each group has.",
                lambda w, G: dense_weights(w, G, lambda k: k // G % G),
            ),
        ],
        hints=[
            "Wrong shape? `w.shape[1]` is C / G, and not C. Start from (K, C, R, S) zeros.",
            "Filter k is in group `k // (K // G)`. Copy `w[k]` to that group's run of channels.",
        ],
    ),
    Function(
        name="grouped_conv",
        cases=with_fractions(layer_cases),
        reference=conv2d,
        diagnosis=diagnose,
        mistakes=[
            Mistake(
                "group_offset",
                "Every filter reads the first group's channels. The channel of x lacks the offset "
                "of the filter's group.",
                partial(by_group, group_of=lambda k: 0),
            ),
            Mistake(
                "group_order",
                "The filters are dealt to the groups like cards. But each group has a run of "
                "neighbours.",
                lambda x, w, groups: by_group(x, w, groups, lambda k: k % groups),
            ),
            Mistake(
                "group_order",
                "A filter's group is its number divided by the number of groups. But that must go "
                "by how many filters each group has.",
                lambda x, w, groups: by_group(x, w, groups, lambda k: k // groups % groups),
            ),
            Mistake(
                "group_offset",
                "Group g reads from channel g on, as if each group before it had one channel. The "
                "offset must count all of their channels.",
                from_channel_g,
            ),
        ],
        hints=[
            "No idea? Start from your layer of assignment 02. Only the window's channels change.",
            "Right for the first filters only? A group's window starts after the channels of all "
            "the groups before it.",
            "Right unless a group has several filters? Filter k is in group `k // (K // groups)`. "
            "A window of group g starts at channel `g * (C // groups)`.",
        ],
    ),
    Function(
        name="pointwise_amounts",
        cases=separable_cases,
        reference=separate,
        mistakes=[
            Mistake(
                "axes_missing",
                "The amounts are right, but a pointwise layer's weights are (K, C, 1, 1).",
                lambda w: None if separate(w) is None else separate(w)[:, :, 0, 0],
            ),
            *(
                Mistake(
                    "divided_by_zero",
                    "This layer is separable. A pattern may start with a zero, or add up to zero, "
                    "so you can divide by neither of those.",
                    gives,
                )
                for gives in (
                    lambda w: separate(w) if w[0].all() else None,
                    lambda w: separate(w) if w[0].sum((1, 2)).all() else None,
                )
            ),
            Mistake(
                "sign_lost",
                "It fails whenever an amount is negative. A ratio of lengths or of absolute "
                "values has lost the amount's sign.",
                without_signs,
            ),
            Mistake(
                "sign_lost",
                "The amounts have lost their signs, as a ratio of lengths or of absolute values "
                "does.",
                lambda w: None if separate(w) is None else abs(separate(w)),
            ),
        ],
        hints=[
            "No idea? Take one channel c. The layer is separable if every `w[k, c]` is a multiple "
            "of `w[0, c]`, and the amount is that multiple.",
            "NaN, or None for a layer that is separable? A pattern may hold zeros, and may add up "
            "to zero. Divide by its weight of largest absolute value.",
            "Amounts where None is right? Rebuild the dense weights from your amounts, and compare "
            "all of them with `np.allclose`.",
        ],
    ),
]

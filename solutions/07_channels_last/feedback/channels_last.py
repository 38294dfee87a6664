"""Channels-last: any order's memory strides, an NHWC layer, packed channels, a ported network."""

from collections.abc import Iterator
from functools import partial
from math import prod

import numpy as np

from convlab.checks.cases import Case, Random, convolution, sizes, values, with_fractions
from convlab.checks.exercise import Mistake, diagnose
from convlab.checks.function import Function
from convlab.checks.rules import no_loops
from convlab.core.layouts import Array, Shape, reorder
from convlab.ops import conv2d

TENSORFLOW = {"layout": "NHWC", "filter_layout": "HWIO"}


def strides_by_speed(shape: Shape, order: str) -> Shape:
    """The memory strides, listed from the slowest axis to the fastest."""
    in_memory = reorder(shape, "NCHW", order)
    return tuple(prod(in_memory[place + 1 :]) for place in range(4))


def order_cases(rng: Random) -> Iterator[Case]:
    for order in "NCHW", "NHWC", "CHWN", "HWCN", "".join(rng.permutation(list("NCHW"))):
        yield {"shape": tuple(sizes(rng, 4, 2, 7)), "order": order}


def layer_cases(rng: Random) -> Iterator[Case]:
    yield convolution(rng, (1, 2, 3, 2), (1, 1, 2, 3))
    yield convolution(rng, (1, 3, 4, 1), (2, 2, 1, 1))
    yield convolution(rng, (1, 3, 4, 2), (2, 2, 2, 2))
    yield convolution(rng, (2, 2, 3, 4), (2, 3, 4, 1))  # one window
    for _ in range(2):
        (N, C, K), (R, S), (H, W) = sizes(rng, 3, 2, 4), sizes(rng, 2, 2, 3), sizes(rng, 2, 5, 7)
        yield convolution(rng, (N, H, W, C), (R, S, C, K))


def whole_packs(x: Array, B: int) -> Array:
    return np.pad(x, [(0, 0), (0, -x.shape[1] % B), (0, 0), (0, 0)])


def pack_channels(x: Array, B: int) -> Array:
    N, _, H, W = x.shape
    return whole_packs(x, B).reshape(N, -1, B, H, W).transpose(0, 1, 3, 4, 2).ravel()


def dealt_channels(x: Array, B: int) -> Array:
    N, _, H, W = x.shape
    return whole_packs(x, B).reshape(N, B, -1, H, W).transpose(0, 2, 3, 4, 1).ravel()


def pack_cases(rng: Random) -> Iterator[Case]:
    for shape, B in ((1, 2, 1, 3), 2), ((1, 4, 1, 2), 2), ((1, 3, 1, 2), 2), ((1, 3, 2, 1), 4):
        yield {"x": values(rng, *shape), "B": B}
    for B in 1, 4:
        yield {"x": values(rng, 2, int(rng.integers(9, 12)), *sizes(rng, 2, 2, 4)), "B": B}


def port_network(w: Array, matrix: Array, H: int, W: int) -> tuple[Array, Array]:
    R, S, _, K = w.shape
    by_pixel = matrix.reshape(H - R + 1, W - S + 1, K, -1)
    return w.transpose(3, 2, 0, 1), by_pixel.transpose(3, 2, 0, 1).reshape(matrix.T.shape)


def network_cases(rng: Random) -> Iterator[Case]:
    for R, S, C, K, P, Q, M in [
        (1, 2, 2, 3, 1, 1, 2),  # one pixel: both orders of flattening agree
        (1, 1, 1, 2, 1, 3, 1),
        (*sizes(rng, 2, 2, 3), *sizes(rng, 5, 2, 6)),
    ]:
        weights = {"w": values(rng, R, S, C, K), "matrix": values(rng, P * Q * K, M)}
        yield weights | {"H": P + R - 1, "W": Q + S - 1}


def split_as(order: str, w: Array, matrix: Array, H: int, W: int) -> tuple[Array, Array]:
    """The port of someone who takes the rows of `matrix` to be in another order."""
    size = {"p": H - w.shape[0] + 1, "q": W - w.shape[1] + 1, "k": w.shape[3]}
    by_pixel = matrix.reshape(*map(size.__getitem__, order[:3]), -1)
    moved = np.einsum(f"{order[:3]}m->m{order[3:]}", by_pixel)
    return w.transpose(3, 2, 0, 1), moved.reshape(matrix.T.shape)


EXERCISES = [
    Function(
        name="layout_strides",
        cases=order_cases,
        reference=lambda shape, order: reorder(strides_by_speed(shape, order), order, "NCHW"),
        mistakes=[
            Mistake(
                "permuted",
                "The numbers are right, but listed in the order of memory. A re-layout keeps the "
                "shape, so list them for N, C, H and W.",
                strides_by_speed,
            ),
            Mistake(
                "permuted_twice",
                "The numbers are right, but in the wrong places. To undo a permutation you need "
                "its inverse, and not the same one again.",
                lambda shape, order: reorder(strides_by_speed(shape, order), "NCHW", order),
            ),
            Mistake(
                "own_size_counted",
                "Each memory stride has its own axis's size in it. A step along an axis skips "
                "only the axes that are faster.",
                lambda shape, order: tuple(
                    np.multiply(reorder(strides_by_speed(shape, order), order, "NCHW"), shape)
                ),
            ),
            Mistake(
                "column_major",
                "It takes the first letter of `order` as the fastest axis. The last one is.",
                lambda shape, order: reorder(
                    strides_by_speed(shape, order[::-1]), order[::-1], "NCHW"
                ),
            ),
            Mistake(
                "shape_not_permuted",
                "It reads `shape` as if that were listed in `order`. It is always N, C, H, W.",
                lambda shape, order: reorder(strides_by_speed(shape, "NCHW"), order, "NCHW"),
            ),
        ],
        hints=[
            "No idea? The last letter of `order` has memory stride 1. What has the one before it?",
            'Keep sizes and memory strides in dicts by letter: `dict(zip("NCHW", shape))`. Walk '
            "`order` backwards, multiplying the sizes as you go.",
        ],
    ),
    Function(
        name="conv_tensorflow",
        cases=with_fractions(layer_cases),
        reference=lambda x, w: conv2d(x, w, layout="NHWC", filter_layout="HWIO"),
        diagnosis=lambda **case: diagnose(**case, **TENSORFLOW),
        rules=[
            no_loops(
                "channels or filters", lambda rng, n: convolution(rng, (1, 3, 4, n), (2, 3, n, n))
            )
        ],
        hints=[
            "No idea? Fix one pixel and one tap. The pixel is a row of C numbers, and the tap "
            "is a C x K matrix. What does `@` make of them?",
            "One pixel's channels times one tap's matrix is K numbers: that tap's share of `y[n, "
            "p, q]`.",
            "Loop over n, p, q, r and s, and add those shares up with `+=`. A tap's share is "
            "`x[n, p + r, q + s] @ w[r, s]`.",
        ],
    ),
    Function(
        name="pack_channels",
        cases=with_fractions(pack_cases),
        reference=pack_channels,
        rules=[no_loops("the data", lambda rng, n: {"x": values(rng, n, 2 * n, n, n), "B": 2})],
        mistakes=[
            Mistake(
                "reshaped",
                "The memory is still channels-first. A reshape alone moves no axis: permute too.",
                lambda x, B: whole_packs(x, B).ravel(),
            ),
            Mistake(
                "not_packed",
                "That is plain channels-last. Only B channels of a pixel lie together.",
                lambda x, B: whole_packs(x, B).transpose(0, 2, 3, 1).ravel(),
            ),
            Mistake(
                "channels_dealt",
                "A pack holds neighbouring channels, but here they are dealt to the packs like "
                "cards: the two axes that C is split into are in the wrong order.",
                dealt_channels,
            ),
            Mistake(
                "padding_side",
                "The channels of zeros come first. They belong after the last channel.",
                lambda x, B: pack_channels(np.roll(whole_packs(x, B), -x.shape[1] % B, 1), B),
            ),
            Mistake(
                "spare_pack",
                "When B divides C, it adds a whole pack of zeros, though no channel is missing.",
                lambda x, B: pack_channels(np.pad(x, [(0, 0), (0, 1), (0, 0), (0, 0)]), B),
            ),
        ],
        hints=[
            "No idea? Name the tape's axes from the slowest to the fastest. There are five.",
            "A reshape may split C into (packs, B), since that moves nothing. Moving B to the end "
            "takes a permute. `ravel` then reads the result out in order.",
            "Fails when B does not divide C? First append `-C % B` channels of zeros, with "
            "`np.pad` or `np.concatenate`.",
        ],
    ),
    Function(
        name="port_network",
        cases=with_fractions(network_cases),
        reference=port_network,
        mistakes=[
            Mistake(
                "flatten_order",
                "`matrix` is only transposed. But the two libraries flatten the maps in different "
                "orders, so its entries must move too.",
                lambda w, matrix, **_: (w.transpose(3, 2, 0, 1), matrix.T),
            ),
            Mistake(
                "filter_layout",
                "The filters are reshaped, which scrambles them. They need a permute.",
                lambda **c: (c["w"].reshape(port_network(**c)[0].shape), port_network(**c)[1]),
            ),
            Mistake(
                "transposed_filter",
                "All four axes of the filters are reversed, so their rows and columns have "
                "changed places.",
                lambda **case: (case["w"].T, port_network(**case)[1]),
            ),
            Mistake(
                "flatten_order",
                "The entries of `matrix` are moved the wrong way, from PyTorch's order to "
                "TensorFlow's. Its rows come with the channel fastest.",
                partial(split_as, "kpqpqk"),
            ),
            Mistake(
                "swapped_h_w",
                "The entries of `matrix` end up with the maps' rows and columns exchanged.",
                partial(split_as, "pqkkqp"),
            ),
        ],
        hints=[
            "Right for one pixel, and wrong for more? Row i of `matrix` belongs to one (p, q, k). "
            "Where is that same number after PyTorch has flattened its maps?",
            "The long axis of `matrix` is three axes merged. Work out P and Q, and split it again.",
            "Reshape to (P, Q, K, M), permute to (M, K, P, Q), and merge the last three.",
        ],
    ),
]

"""Fewer multiplications: F(2, 3) along a signal, F(2x2, 3x3) in two halves, and the FFT."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from convlab.checks.cases import Case, Random, sizes, values
from convlab.checks.exercise import Mistake, diagnose
from convlab.checks.function import Function
from convlab.checks.result import Failure
from convlab.checks.rules import no_loops
from convlab.checks.watch import Calls
from convlab.core.layouts import Array
from convlab.cpu.winograd import A, B, G
from convlab.ops import conv2d


def row_products(x: Array, w: Array, step: int = 2, halved: Array = G) -> tuple[Array, Array]:
    tiles = sliding_window_view(x, 4)[::step][: len(x) // 2 - 1]
    m = (tiles @ B.T) * (halved @ w)
    return m, (m @ A.T).ravel()


def row_outputs_apart(x: Array, w: Array) -> tuple[Array, Array]:
    m, y = row_products(x, w)
    return m, y.reshape(-1, 2).T.ravel()


def row_cases(rng: Random) -> Iterator[Case]:
    for length in 4, 6, 2 * int(rng.integers(4, 8)):
        yield {"x": values(rng, length), "w": values(rng, 3)}
    yield {"x": values(rng, 8) / 4, "w": values(rng, 3) / 8}
    yield {"x": values(rng, 6, dtype=int), "w": 2 * values(rng, 3, dtype=int) + 1}  # u has halves


def tiles_of(x: Array, left: Array = B, right: Array = B.T, mode: Any = "constant") -> Array:
    _, H, W = x.shape
    whole = np.pad(x, [(0, 0), (0, H % 2), (0, W % 2)], mode)
    return left @ sliding_window_view(whole, (4, 4), (1, 2))[:, ::2, ::2] @ right


def image_cases(rng: Random) -> Iterator[Case]:
    for shape in (1, 4, 4), (1, 4, 6), (1, 3, 4), (2, 6, 5), (3, *sizes(rng, 2, 7, 10)):
        yield {"x": values(rng, *shape)}
    yield {"x": values(rng, 2, 5, 3) / 4}


def layer(V: Array, w: Array, P: int, Q: int, order: str = "kiajb") -> Array:
    outputs = A @ np.einsum("kcab,cijab->kijab", G @ w @ G.T, V) @ A.T
    return np.einsum(f"kijab->{order}", outputs).reshape(len(w), 2 * V.shape[1], -1)[:, :P, :Q]


def layer_case(rng: Random, K: int, x: Array) -> Case:
    C, H, W = x.shape
    return {"V": tiles_of(x), "w": values(rng, K, C, 3, 3), "P": H - 2, "Q": W - 2}


def layer_cases(rng: Random) -> Iterator[Case]:
    for K, case in zip((1, 1, 2, 3, 2, 4), image_cases(rng), strict=True):
        yield layer_case(rng, K, case["x"])


def growing_layer(rng: Random, n: int) -> Case:
    return {"V": values(rng, n, n, n, 4, 4), "w": values(rng, n, n, 3, 3), "P": 2 * n, "Q": 2 * n}


def same_size(x: Array, w: Array, **options: Any) -> Array:
    return conv2d(x, w, padding="same", **options)


def from_the_corner(x: Array, w: Array) -> Array:
    return conv2d(x, w, padding="full")[: x.shape[0], : x.shape[1]]


def size_left_out(x: Array, w: Array) -> Array:
    (H, W), (R, S) = x.shape, w.shape
    spectrum = np.fft.rfft2(conv2d(x, w, padding="full"))
    return np.fft.irfft2(spectrum)[R // 2 : R // 2 + H, S // 2 : S // 2 + W]


def blur_cases(rng: Random) -> Iterator[Case]:
    (H, W), (R, S) = sizes(rng, 2, 8, 13), sizes(rng, 2, 1, 3)
    for shape, taps in [
        ((3, 4), (3, 3)),
        ((4, 5), (1, 3)),  # an odd width, which irfft2 cannot guess
        ((5, 3), (5, 3)),
        ((3, 14), (3, 7)),
        ((14, 3), (7, 3)),
        ((H, W), (2 * R + 1, 2 * S + 1)),
    ]:
        yield {"x": values(rng, *shape) / 4, "w": values(rng, *taps) / 2}


def uses_an_fft(_: Callable[..., Any], calls: Calls) -> Failure | None:
    if any(".fft." in called or "._fft" in called for called in calls.called):
        return None
    advice = "Multiply spectra: `np.fft.rfft2` makes one, and `np.fft.irfft2` undoes it."
    return Failure("right values, but no FFT", ("no_fft",), advice)


EXERCISES = [
    Function(
        name="winograd_row",
        cases=row_cases,
        reference=row_products,
        mistakes=[
            Mistake(
                "tile_step",
                "The tiles start 1 sample apart. Each gives two outputs, so they start 2 apart.",
                partial(row_products, step=1),
            ),
            Mistake(
                "missing_half",
                "The two middle entries of u are twice too large. G halves them.",
                partial(row_products, halved=np.sign(G)),
            ),
            Mistake(
                "tile_order",
                "All the first outputs come before the second ones. A tile's two are neighbours.",
                row_outputs_apart,
            ),
        ],
        hints=[
            "No idea? A tile is 4 samples, and gives 2 outputs. The transformed filter u is "
            "the same for all the tiles.",
            "Row i of m is the transformed tile times u, item by item. `A` turns it into two "
            "outputs.",
            "Wrong only for integers? u has halves in it, so keep m in floats. Row i of m is `u * "
            "(B @ tile)`, and `A @ m[i]` is outputs 2i and 2i + 1. u is `G @ w`, and tile i is "
            "`x[2 * i : 2 * i + 4]`.",
        ],
    ),
    Function(
        name="winograd_tiles",
        cases=image_cases,
        reference=tiles_of,
        mistakes=[
            Mistake(
                "transposed_transform",
                "The transpose is on the wrong side. The course's B acts on a tile's columns as "
                "it stands.",
                partial(tiles_of, left=B.T, right=B),
            ),
            Mistake(
                "transposed_transform",
                "The matrix on the right is not transposed, so the rows get another transform "
                "than the columns.",
                partial(tiles_of, right=B),
            ),
            Mistake(
                "one_axis",
                "Only the columns are transformed. The rows need the same transform.",
                partial(tiles_of, right=np.eye(4)),
            ),
            Mistake(
                "border",
                "The extra row or column repeats the last one. Here it holds zeros.",
                partial(tiles_of, mode="edge"),
            ),
            Mistake(
                "padding_side",
                "The extra row or column of zeros comes before the image. It belongs after it.",
                lambda x: tiles_of(np.pad(x, [(0, 0), (x.shape[1] % 2, 0), (x.shape[2] % 2, 0)])),
            ),
        ],
        hints=[
            "A tile too few? If H is odd, add one row of zeros at the bottom. Likewise for W.",
            "A tile is 4 x 4 pixels, and starts 2 pixels after its neighbour.",
            "`B @ tiles @ B.T` works on the last two axes, whatever comes before them. Tile (i, "
            "j) is `x[:, 2 * i : 2 * i + 4, 2 * j : 2 * j + 4]`.",
        ],
    ),
    Function(
        name="winograd_layer",
        cases=layer_cases,
        reference=layer,
        rules=[no_loops("filters, channels or tiles", growing_layer)],
        mistakes=[
            Mistake(
                "tile_order",
                "The 2 x 2 tiles are reshaped as they lie. But an output row takes one row from "
                "each tile of a row of tiles, so the axes must be interleaved first.",
                partial(layer, order="kijab"),
            ),
            Mistake(
                "transposed_filter",
                "Each filter's rows and columns are swapped.",
                lambda V, w, P, Q: layer(V, w.swapaxes(2, 3), P, Q),
            ),
        ],
        hints=[
            "No idea? Transform the filters, multiply and sum over c, transform back, join tiles.",
            "The middle step multiplies item by item within a tile, and sums over the "
            "channels alone.",
            "A row or a column too many? The zeros that filled the last tile made it. Crop. The "
            'middle step is `np.einsum("kcab,cijab->kijab", U, V)`. Join the tiles as (K, rows, '
            "2, columns, 2).",
        ],
    ),
    Function(
        name="conv_by_fft",
        cases=blur_cases,
        reference=same_size,
        diagnosis=partial(diagnose, padding="same"),
        rules=[uses_an_fft],
        mistakes=[
            Mistake(
                "flipped_filter",
                "A product of spectra flips the filter. To undo that, flip it yourself first.",
                partial(same_size, flip=True),
            ),
            Mistake(
                "wrap_around",
                "Windows at an edge read the opposite edge. Give the FFTs a larger size.",
                partial(same_size, padding_mode="circular"),
            ),
            Mistake(
                "shifted",
                "That is the corner of the full result. The output of the same size is its middle.",
                from_the_corner,
            ),
            Mistake(
                "size_left_out",
                "`irfft2` was not told the size, and so takes the width to be even.",
                size_left_out,
            ),
            Mistake(
                "flipped_filter",
                "The filter is not flipped, though a product of spectra turns it round. Also, the "
                "result is cut from the corner of the full one, and not from its middle.",
                lambda x, w: from_the_corner(x, np.flip(w)),
            ),
            Mistake(
                "wrap_around",
                "The FFTs have the image's own size, so windows at an edge read the opposite "
                "edge. And nothing makes up for the filter's half width, so the result is "
                "shifted.",
                lambda x, w: np.roll(
                    same_size(x, w, padding_mode="circular"), (len(w) // 2, w.shape[1] // 2), (0, 1)
                ),
            ),
            Mistake(
                "mirrored",
                "The filter is flipped along one axis only. A product of spectra turns it along "
                "both.",
                lambda x, w: same_size(x, w[::-1]),
            ),
            Mistake(
                "mirrored",
                "The filter is flipped along one axis only. A product of spectra turns it along "
                "both.",
                lambda x, w: same_size(x, w[:, ::-1]),
            ),
        ],
        hints=[
            "No idea? First get the full result, then cut out its middle.",
            "`np.fft.rfft2` pads with zeros up to a size that you give it. The inverse cannot "
            "tell that size from the spectrum, and guesses an even width.",
            "The product of spectra is the mathematician's convolution: use `w[::-1, ::-1]`. Give "
            "all three transforms the size (H + R - 1, W + S - 1). The middle starts at (R // 2, "
            "S // 2).",
        ],
    ),
]

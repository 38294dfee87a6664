"""The flip: turn filters, match SciPy, merge two filters, and question an unknown library."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from convlab.checks.cases import Case, Random, sizes, values, with_fractions
from convlab.checks.exercise import Mistake, diagnose
from convlab.checks.function import Function
from convlab.core.layouts import Array
from convlab.ops import conv2d

SCIPYS_PADDING = {"full": "full", "valid": "valid", "same": "same_lower"}


def filter_cases(rng: Random) -> Iterator[Case]:
    for shape in (1, 1, 2, 3), (2, 3, 1, 2), (*sizes(rng, 2, 2, 3), *sizes(rng, 2, 4, 5)):
        yield {"w": values(rng, *shape)}


def convolve(x: Array, f: Array, mode: str) -> Array:
    return conv2d(x, f, padding=SCIPYS_PADDING[mode], flip=True)


def mode_cases(rng: Random) -> Iterator[Case]:
    for mode in SCIPYS_PADDING:
        yield {"x": values(rng, 3, 4), "f": values(rng, 3, 3), "mode": mode}
    for size in (2, 3), (3, 4), (1, 1), sizes(rng, 2, 2, 5):
        for mode in SCIPYS_PADDING:
            yield {"x": values(rng, *sizes(rng, 2, 5, 7)), "f": values(rng, *size), "mode": mode}


def merge_filters(f: Array, g: Array) -> Array:
    return convolve(f, g, "full")


def pair_cases(rng: Random) -> Iterator[Case]:
    yield {"f": values(rng, 1, 3), "g": values(rng, 1, 2)}
    yield {"f": values(rng, 3, 1), "g": values(rng, 1, 2)}
    yield {"f": values(rng, 1, 1), "g": values(rng, 2, 3)}
    for _ in range(2):
        yield {"f": values(rng, *sizes(rng, 2, 2, 4)), "g": values(rng, *sizes(rng, 2, 2, 4))}


def sealed_library(flips: bool, padding: Any) -> Callable[[ArrayLike, ArrayLike], Array]:
    def library(x: ArrayLike, f: ArrayLike) -> Array:
        return conv2d(x, f, padding=padding, flip=flips)

    return library


def library_cases(rng: Random) -> Iterator[Case]:
    for flips in False, True:
        yield {"library": sealed_library(flips, 0)}
    for flips in False, True:
        yield {"library": sealed_library(flips, ((1, 0), (0, 1)))}
    for flips in rng.permutation([False, True] * 3):
        top, bottom, left, right = sizes(rng, 4, 0, 6)
        yield {"library": sealed_library(bool(flips), ((top, bottom), (left, right)))}


def conventions(library: Callable[[Array, Array], Array]) -> tuple[bool, int, int, int, int]:
    y = library(np.ones((1, 1)), np.ones((1, 1)))  # the one pixel, with the padding around it
    [[top, left]] = np.argwhere(y).tolist()
    flips = library(np.array([[1, 0]]), np.array([[1, 2]]))[top, left] == 2
    return bool(flips), top, y.shape[0] - 1 - top, left, y.shape[1] - 1 - left


def misread(library: Callable[[Array, Array], Array], *order: int) -> tuple[int, ...]:
    return tuple(conventions(library)[place] for place in order)


EXERCISES = [
    Function(
        name="flip_filters",
        cases=with_fractions(filter_cases),
        reference=lambda w: w[:, :, ::-1, ::-1],
        mistakes=[
            Mistake(
                "flipped_k_c",
                "It reverses the filters and their slices too. Leave the axes K and C alone.",
                lambda w: np.flip(w),
            ),
            Mistake(
                "wrong_axes",
                "It reverses the first two axes, which here are K and C. R and S are the last two.",
                lambda w: w[::-1, ::-1],
            ),
            Mistake(
                "transposed_filter",
                "That is a transpose. The flip keeps rows as rows, and reverses them.",
                lambda w: w.swapaxes(2, 3),
            ),
            Mistake(
                "mirrored",
                "Only the rows are reversed, which mirrors the filter. The flip turns it round.",
                lambda w: w[:, :, ::-1],
            ),
            Mistake(
                "mirrored",
                "Only the columns are reversed, which mirrors the filter. The flip turns it round.",
                lambda w: w[:, :, :, ::-1],
            ),
            Mistake(
                "flipped_k_c",
                "It reverses the order of each filter's channels too. Only the rows and the "
                "columns are turned.",
                lambda w: w[:, ::-1, ::-1, ::-1],
            ),
            Mistake(
                "wrong_axes",
                "That is a quarter of a turn. The flip is half a turn.",
                lambda w: np.rot90(w, 1, (2, 3)),
            ),
        ],
        hints=[
            "Turn a slice by 180 degrees. Where does its top left weight end up?",
            "The slice `::-1` reverses one axis, and `:` leaves one alone. You need four slices.",
        ],
    ),
    Function(
        name="convolve",
        cases=with_fractions(mode_cases),
        reference=convolve,
        diagnosis=lambda got, x, f, mode: diagnose(
            x=x, w=f, got=got, padding=SCIPYS_PADDING[mode], flip=True
        ),
        mistakes=[
            Mistake(
                "padding_side",
                'In "same" mode the odd zero of the padding comes last, and SciPy puts it first.',
                lambda x, f, mode: conv2d(x, f, padding=mode, flip=True),
            )
        ],
        hints=[
            'No idea? Get "full" right first: each pixel adds the filter, times its own '
            "value, to a block of the output. The other two modes are cut from it.",
            'Wrong shape in "valid"? Cut off the outputs whose windows hang over the edge. '
            "Mind that a slice up to -0 is empty.",
            'Shifted by one in "same"? "Full" has R - 1 zeros before, and "same" has `R // 2`, '
            "so it starts at row `R - 1 - R // 2`.",
        ],
    ),
    Function(
        name="merge_filters",
        cases=with_fractions(pair_cases),
        reference=merge_filters,
        diagnosis=lambda got, f, g: diagnose(x=f, w=g, got=got, padding="full", flip=True),
        mistakes=[
            Mistake(
                "correlated_filters",
                "One filter is flipped against the other, as if the two were correlated. The "
                "layers correlate, but their filters combine by stamping: a later tap of either "
                "filter reaches a later pixel.",
                gives,
            )
            for gives in (
                lambda f, g: merge_filters(f, np.flip(g)),
                lambda f, g: merge_filters(np.flip(f), g),
            )
        ]
        + [
            Mistake(
                "flipped_filter",
                "The weights are right, but turned by 180 degrees. An impulse prints a "
                "correlation's filter flipped.",
                lambda f, g: np.flip(merge_filters(f, g)),
            )
        ],
        hints=[
            "No idea? In one dimension, write out the second layer's sum, and put the first "
            "layer's sum into it. Which pixel does a tap of f times a tap of g multiply?",
            "The product `f[r] * g[t]` belongs to the merged filter's tap r + t. Which of the "
            "lesson's two functions adds its products at i + r?",
        ],
    ),
    Function(
        name="conventions",
        cases=library_cases,
        reference=conventions,
        mistakes=[
            Mistake(
                "flip_misread",
                "The flip is the wrong way round. It is the library that flips which prints the "
                "filter upright.",
                lambda library: (not conventions(library)[0], *conventions(library)[1:]),
            ),
            Mistake(
                "padding_side",
                "Before and after have changed places. Zeros before move the print down and right.",
                lambda library: misread(library, 0, 2, 1, 4, 3),
            ),
            Mistake(
                "swapped_h_w",
                "The rows' padding comes first: top, bottom, and then left, right.",
                lambda library: misread(library, 0, 3, 4, 1, 2),
            ),
            Mistake(
                "flip_not_probed",
                "It says that every library flips, so its test of the flip cannot tell the two "
                "kinds apart. A filter that looks the same when it is turned round does that, and "
                "so does reading an output that the flip leaves alone.",
                lambda library: (True, *conventions(library)[1:]),
            ),
            Mistake(
                "flip_not_probed",
                "It says that no library flips, so its test of the flip cannot tell the two kinds "
                "apart. A filter that looks the same when it is turned round does that, and so "
                "does reading an output that the flip leaves alone.",
                lambda library: (False, *conventions(library)[1:]),
            ),
            Mistake(
                "swapped_names",
                "The order is top, left, bottom, right. The task asks for both of the rows' sides "
                "first.",
                lambda library: misread(library, 0, 1, 3, 2, 4),
            ),
            Mistake(
                "off_by_one",
                "`bottom` and `right` are 1 too large: they count the pixel's own row and column "
                "among the zeros after it.",
                lambda library: tuple(np.add(conventions(library), (0, 0, 1, 0, 1))),
            ),
        ],
        hints=[
            "No idea? Ask one question at a time. Which filter is the same flipped or not, and "
            "leaves an image as it is? With it, the output shows only the padding.",
            "With a 1 x 1 image and a 1 x 1 filter, the output is one number among zeros. "
            "`np.argwhere` finds it, and the output's shape gives the other two sides.",
            "For the flip, send an impulse with zeros all round it, and a filter such as "
            "`[[1, 2]]`. In which order do the 1 and the 2 come out?",
        ],
    ),
]

"""Mistakes about what a window finds past an edge: of the image, or of a block's tile."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from convlab.core.layouts import Array
from convlab.diagnosis.advice import Tips
from convlab.diagnosis.attempt import Attempt, Gather, read
from convlab.diagnosis.borders import BORDERS, NEGATIVE_INDEX, ZERO
from convlab.diagnosis.case import Case
from convlab.diagnosis.catalogue.entry import Stage, Variant, Variants, mistake
from convlab.diagnosis.geometry import Geometry
from convlab.diagnosis.precision import largest
from convlab.diagnosis.words import number

TILES = 4, 8, 16, 32


def _both_ends(spec: Geometry) -> str:
    sizes = next(held for held in spec.arrays if held.axes[:2] == "NC").axes[2:]
    tests = (f"{noun} >= 0, {noun} < {size}" for noun, size in zip(spec.nouns, sizes, strict=True))
    return f"Test both ends of each axis: {', '.join(tests)}."


def _runs_on(tests_rows: bool, tests_plane: bool, spec: Geometry, window: Gather) -> Gather:
    """No column is tested: only the row, the address within a plane, or both."""
    positions = [spec.position(axis, *at) for axis, at in enumerate(zip(*window[2:], strict=True))]
    shape, address = (spec.N, spec.C, *spec.image), 0
    for position, size in zip((*window.at[:2], *positions), shape, strict=True):
        address = address * size + position
    index = np.unravel_index(address % np.prod(shape), shape)
    counts = address == address % np.prod(shape)
    if tests_rows:
        counts &= positions[-2] == positions[-2] % shape[-2]
    if tests_plane:
        counts &= (index[0] == window.at[0]) & (index[1] == window.at[1])
    return window._replace(at=index, counts=counts)


@mistake(Stage.WINDOW, lesson=3)
def border_mode(attempt: Attempt, case: Case) -> Variants:
    spec, meant, image = attempt.spec, attempt.border, case.spec.arrays[0]
    if not np.any(spec.padding) or (spec.of == "backward_data" and meant is ZERO):
        return
    if spec.of == "backward_data":
        yield Variant(
            attempt._replace(border=ZERO),
            "The gradient of the border is cropped away, as if the border were zeros.",
            "The border holds copies of pixels. Add each copy's gradient to its original.",
        )
        return
    pads = image.shape(((0, 0), (0, 0), *spec.padding))
    fix = "Skip what lies outside, or pad with zeros." if meant is ZERO else "Pad in that way."
    tips = Tips(
        f"np.pad calls it mode={meant.name!r}.",
        f"A layer calls it padding_mode={case.call.padding_mode!r}.",
    )
    for name, border in BORDERS.items():
        if border is not meant:
            yield Variant(
                attempt._replace(border=border),
                f"The border is not {meant.words} but {border.words}.",
                fix,
                {"x": f"np.pad({{}}, {pads}, mode={name!r})"},
                tips._replace(numpy=f"{tips.numpy} Yours is {border.who}.") if border.who else tips,
            )
    what = "A negative index reads the far edge of the image, as x[-1] does in Python."
    if meant is ZERO:
        yield Variant(attempt._replace(border=NEGATIVE_INDEX), what, _both_ends(spec))
    if meant is ZERO and spec.rank > 1:
        what = "A column outside the image runs on into the neighbouring row of the buffer."
        tests = (False, True), (True, False), (True, True)
        for tested in tests if attempt is case.intended else tests[:1]:
            changed = attempt._replace(detour=partial(_runs_on, *tested))
            yield Variant(changed, what, _both_ends(spec))


@mistake(Stage.WINDOW, lesson=3, vague=True)
def padding_value(attempt: Attempt, case: Case) -> Variants:
    """The value is fitted to a few cells, and has to predict the others."""
    spec = attempt.spec
    if spec.of != "forward" or not np.any(spec.padding) or not case.has_shape_of(attempt):
        return
    if attempt.pixel is not read or attempt.weight is not read or attempt.border is not ZERO:
        return
    padded, cells = (
        attempt._replace(fill=1.0),
        tuple(case.sample(attempt.shape, 512 if case.noise else 64)[..., None]),
    )
    y = case.operands.sums(attempt, cells)[0]
    unit = case.operands.sums(padded, cells)[0] - y
    got = case.got[attempt.position(cells)[:, 0]]
    if attempt.epilogue:  # a clipped value does not tell
        unit *= (attempt.epilogue.low < got) & (got < attempt.epilogue.high)
    if np.count_nonzero(abs(unit) > 1e-9 * abs(y)) >= 2:
        fill = unit @ (got - y) / (unit @ unit)
        value = float(f"{fill:.4g}")
        if not np.isclose(value, fill, 2e-5):  # no round number, then
            value = float(fill)
        if abs(value + (zero := case.zero_points.get("x", 0))) < abs(zero) / 4:
            value = -float(zero)
        what = f"The padding holds {number(value)} instead of 0."
        fix = "The padding must stand for the real value 0."
        if zero:
            what = f"The padding holds {number(value + zero)} instead of the zero point, {zero}."
        elif case.is_quantized:
            fix += " In a quantized image that is the zero point, not a raw 0."
        elif value.is_integer() and value < 0:
            fix += f" In a quantized image that is the zero point, here {-value:.0f}, not a raw 0."
        if case.remembered(_least_fill) < abs(value) < np.inf:
            yield Variant(attempt._replace(fill=value), what, fix)


def _least_fill(case: Case) -> float:
    """A smaller one would only soak up rounding errors."""
    return largest(case.x) / 1000


@mistake(Stage.WINDOW, lesson=17, vague=True)
def circular(attempt: Attempt, case: Case) -> Variants:
    spec = attempt.spec
    if attempt is case.intended and spec.of == "forward" and max(spec.taps) > 1:
        behind = spec._replace(padding=tuple((span - 1, 0) for span in spec.spans), flip=True)
        yield Variant(
            attempt._replace(spec=behind, size=behind.fitted, border=BORDERS["wrap"]),
            "This is a circular convolution, as a product of FFTs of the input's size gives: the "
            "filter is flipped and not centred, and the far edge wraps around.",
            "Pad both to the input's size + the filter's - 1 before the FFT, and crop afterwards.",
        )


def _guarded(first: Array, end: Array, spec: Geometry, window: Gather) -> Gather:
    counts = window.counts
    for position, low, high in zip(window.at[2:], first, end, strict=True):
        counts = counts & (position >= low) & (position < high)
    return window._replace(counts=counts)


@mistake(Stage.SUM, lesson=3, vague=True)
def guard(attempt: Attempt, case: Case) -> Variants:
    spec = attempt.spec
    if spec.of != "forward" or attempt.detour:
        return
    zeros, sizes = np.zeros(spec.rank, int), np.array(spec.image)
    tests: dict[str, tuple[Array, Array]] = {}
    axes = dict(zip(spec.nouns, np.eye(spec.rank, dtype=int), strict=True))
    for name, one in ({" and ".join(spec.nouns): zeros + 1} | axes).items():
        if sizes[one > 0].min() > 1:
            tests[f"The first {name} of the image is never read, as with > 0 for >= 0."] = (
                one,
                sizes,
            )
            tests[f"The last {name} of the image is never read."] = zeros, sizes - one
    if spec.rank == 2 and sizes[0] != sizes[1]:
        noun, least = spec.nouns[sizes.argmax()], sizes.min()
        what = f"No {noun} from {least} on is read, as if the test had H and W mixed up."
        tests[what] = zeros, zeros + least
    for what, limits in tests.items():
        yield Variant(attempt._replace(detour=partial(_guarded, *limits)), what, _both_ends(spec))


def _within_tile(tile: int, axes: Sequence[int], spec: Geometry, window: Gather) -> Gather:
    counts = window.counts
    for axis in axes:
        counts = counts & (window.at[2 + axis] // tile == window.outputs[axis] // tile)
    return window._replace(counts=counts)


@mistake(Stage.SUM, lesson=12, vague=True)
def missing_halo(attempt: Attempt, case: Case) -> Variants:
    spec = attempt.spec
    if spec.of != "forward" or attempt.detour or max(spec.stride) > 1 or max(spec.taps) == 1:
        return
    tiles = TILES if spec.rank > 1 else (*TILES, 64, 128, 256, 512, 1024)
    kinds = {(tile, "pixels wide"): range(spec.rank) for tile in tiles}
    if attempt is case.intended and spec.rank == 2:  # also in bands, as for a few threads
        for tile in {*tiles, *(-(-spec.image[0] // parts) for parts in (2, 3, 4, 8))} - {1}:
            kinds |= {(tile, "pixels wide"): range(2), (tile, "rows high"): range(1)}
    for (tile, unit), axes in kinds.items():
        if tile < max(spec.image):
            yield Variant(
                attempt._replace(detour=partial(_within_tile, tile, axes)),
                f"A window reads zeros past the edge of its own tile, which is {tile} {unit}.",
                "Load each tile with its halo: the pixels around it that its windows reach.",
            )

"""Mistakes about where the windows lie."""

from collections.abc import Iterator
from functools import lru_cache
from itertools import combinations, product
from typing import Any

import numpy as np

from convlab.core.settings import Pair, named_padding
from convlab.diagnosis.advice import Tips
from convlab.diagnosis.attempt import Attempt
from convlab.diagnosis.case import Case
from convlab.diagnosis.catalogue.entry import Stage, Variant, Variants, mistake
from convlab.diagnosis.geometry import Geometry

NEUTRAL = {"stride": 1, "padding": (0, 0), "dilation": 1}
# By rank: who pads like this unless told otherwise.
DEFAULT_PADDINGS = {
    "full": {1: "np.convolve", 2: "SciPy's convolve2d and correlate2d", 3: "SciPy's convolve"},
    "same": dict.fromkeys((1, 2, 3), "scipy.ndimage.convolve"),
    "same_lower": {2: "OpenCV's filter2D"},
}


@lru_cache(maxsize=1024)
def _padding(spec: Geometry, name: str) -> tuple[Pair, ...]:
    return tuple(map(named_padding, [name] * spec.rank, spec.image, spec.spans, spec.stride))


def with_settings(attempt: Attempt, case: Case, **settings: Any) -> Iterator[Attempt]:
    """Wrong settings given to the whole call, and used in the index alone."""
    spec = attempt.spec._replace(**settings)
    if spec == attempt.spec:
        return
    calls = [spec]
    if case.padding_name and "padding" not in settings:  # "same" follows the other settings
        calls.append(spec._replace(padding=_padding(spec, case.padding_name)))
    # Wrong settings that leave a wrong size as it was do not account for that size.
    idle = attempt.spec.fitted if attempt.spec.fitted != attempt.size else None
    options = [(call, call.fitted) for call in calls if call.fitted != idle or spec.of == "forward"]
    options.append((spec, attempt.size))
    if spec.of == "backward_data":  # the pixels past the last window may be there or not
        spare = np.subtract(attempt.size, attempt.spec.fitted)
        options.append((spec, tuple((spare + spec.fitted).tolist())))
    for call, size in dict.fromkeys(options):
        if min(size) > 0:
            yield attempt._replace(spec=call, size=size)


@mistake(Stage.WINDOW, lesson=3)
def swapped_h_w(attempt: Attempt, case: Case) -> Variants:
    values = {name: getattr(attempt.spec, name) for name in NEUTRAL}
    uneven = {name: value for name, value in values.items() if len(set(value)) > 1}
    nouns = ", ".join(f"{noun}s" for noun in attempt.spec.nouns)
    fix = f"Each setting has a part for each axis, in the order ({nouns})."
    for names in (each for count in (1, 2, 3) for each in combinations(uneven, count)):
        swapped = {name: uneven[name][::-1] for name in names}
        used = " and ".join(f"{name} {uneven[name]} acts as {swapped[name]}" for name in names)
        for changed in with_settings(attempt, case, **swapped):
            yield Variant(changed, f"The axes are exchanged: {used}.", fix, {})
    for name, value in uneven.items():
        for part in dict.fromkeys(value):
            what = f"One part of {name} {value} is used for every axis: {part}."
            for changed in with_settings(attempt, case, **{name: (part,) * len(value)}):
                yield Variant(changed, what, fix, {})


def _index_rule(spec: Geometry) -> str:
    image = next(held.name for held in spec.arrays if held.axes[:2] == "NC")
    p, before, r = ("q", "before", "s") if spec.rank == 1 else ("p", "top", "r")
    rule = f"{p}*stride - {before} + {r}*dilation"
    if spec.rank == 1:
        return f"The position in {image} is {rule}."
    return f"The row of {image} is {rule}, and each other axis likewise."


@mistake(Stage.WINDOW, lesson=3)
def ignored_setting(attempt: Attempt, case: Case) -> Variants:
    spec = attempt.spec
    fix = f"Put it into the index. {_index_rule(spec)}"
    for name, neutral in NEUTRAL.items():
        value = getattr(spec, name)
        parts = {(neutral,) * spec.rank: ""}
        for axis, noun in enumerate(spec.nouns):
            parts.setdefault((*value[:axis], neutral, *value[axis + 1 :]), f" for the {noun}s")
        for used, where in parts.items():
            what = f"The {name} {spec.shown(value)} is ignored{where}."
            for changed in with_settings(attempt, case, **{name: used}):
                yield Variant(changed, what, fix, {})
    seen = {(NEUTRAL["padding"],) * spec.rank}
    for name, libraries in DEFAULT_PADDINGS.items() if spec.of == "forward" else ():
        other = spec._replace(padding=_padding(spec, name))
        if attempt.size != other.fitted and other.padding not in seen:
            seen.add(other.padding)
            yield Variant(
                attempt._replace(spec=other, size=other.fitted),
                f"The padding is {name!r} instead of {spec.shown(spec.padding)}.",
                "Choose the padding explicitly, or crop the result.",
                {},
                Tips(
                    f"It is the default of {libraries[spec.rank]}."
                    if spec.rank in libraries
                    else ""
                ),
            )


@mistake(Stage.WINDOW, lesson=3)
def stride_for_dilation(attempt: Attempt, case: Case) -> Variants:
    stride, dilation, shown = attempt.spec.stride, attempt.spec.dilation, attempt.spec.shown
    for steps, taps in ((dilation, stride), (stride, stride), (dilation, dilation)):
        if max(steps) == 1 and (steps == taps or max(attempt.spec.taps) == 1):
            continue  # that is `ignored_setting`
        for changed in with_settings(attempt, case, stride=steps, dilation=taps):
            yield Variant(
                changed,
                f"Stride and dilation are mixed up: the window moves by {shown(steps)} and its "
                f"taps are {shown(taps)} apart, instead of {shown(stride)} and {shown(dilation)}.",
                _index_rule(attempt.spec),
                {},
            )


@mistake(Stage.WINDOW, lesson=3, vague=True)
def wrong_setting(attempt: Attempt, case: Case) -> Variants:
    spec = attempt.spec
    if attempt is not case.intended or spec.of != "forward" or max(spec.taps) == 1:
        return
    for dilation in (each for each in (2, 3, 4) if (each,) * spec.rank != spec.dilation):
        dilated = spec._replace(dilation=(dilation,) * spec.rank)
        for padding in dict.fromkeys(
            [spec.padding, _padding(dilated._replace(stride=(1,) * spec.rank), "same")]
        ):
            what = f"The dilation is {dilation}, not {spec.shown(spec.dilation)}."
            for changed in with_settings(attempt, case, dilation=dilated.dilation, padding=padding):
                yield Variant(changed, what, "Take each setting from the layer that you mean.", {})


def _as_given(case: Case, padding: tuple[Pair, ...]) -> object:
    """A geometry has the output_padding taken off the padding after."""
    pairs = zip(padding, case.output_padding, strict=True)
    return case.spec.shown(tuple((before, after + extra) for (before, after), extra in pairs))


def _start(spec: Geometry) -> str:
    places = (f"{noun} {-sides[0]}" for noun, sides in zip(spec.nouns, spec.padding, strict=True))
    return f"Start the first window at {' and '.join(places)}."


@mistake(Stage.WINDOW, lesson=3)
def padding_side(attempt: Attempt, case: Case) -> Variants:
    spec = attempt.spec
    libraries: dict[tuple[Pair, ...], Tips] = {
        _padding(spec, "same_lower"): Tips(
            "Yours has the odd zero first, as SciPy's convolve2d and OpenCV's filter2D have."
        ),
        _padding(spec, "same"): Tips(
            *["Yours is TensorFlow's 'SAME', with the odd zero last."] * 2
        ),
    }
    if max(spec.stride) > 1:
        habit = "Yours is PyTorch's habit of half the filter on both sides"
        if case.call.of == "transposed":
            habit += ", with output_padding. Use no padding, and crop the result"
        libraries[tuple((size // 2,) * 2 for size in spec.spans)] = Tips(*[f"{habit}."] * 2)
    libraries = {
        padding: tips
        for padding, tips in libraries.items()
        if spec._replace(of="forward", padding=padding).fitted == spec._replace(of="forward").fitted
    }
    alone = attempt is case.intended and spec.rank < 3
    splits = (_splits(*axis, alone) for axis in zip(spec.padding, case.output_padding, strict=True))
    seen = {tuple(sides[0] for sides in spec.padding)}
    for padding in (*reversed(libraries), *product(*splits)):
        before = tuple(sides[0] for sides in padding)  # the zeros after only decide the size
        if before not in seen:
            seen.add(before)
            yield Variant(
                attempt._replace(spec=spec._replace(padding=padding)),
                f"The padding (before, after) is {_as_given(case, padding)} instead of "
                f"{_as_given(case, spec.padding)}, so every window is shifted.",
                _start(spec),
                {},
                libraries.get(padding, Tips()),
            )


def _splits(sides: Pair, extra: int, alone: bool) -> list[Pair]:
    """Other ways to share out an axis's zeros. If they are many, only the likely ways."""
    total = sum(sides) + extra
    likely = {*sides, 0, total // 2, total - total // 2, total}
    every = total <= (64 if alone else 6)
    befores = range(min(0, total), max(0, total) + 1)
    return [(i, sum(sides) - i) for i in befores if every or i in likely]


@mistake(Stage.WINDOW, lesson=3, vague=True)
def shifted_window(attempt: Attempt, case: Case) -> Variants:
    """Further than any share of the padding would shift it."""
    spec = attempt.spec
    before, total = np.array(spec.padding)[:, 0], np.sum(spec.padding, axis=1)
    long = np.greater(spec.image, 1)
    befores = {
        "The padding is added to the index, not subtracted.": -before,
        "The padding is subtracted before the stride multiplies.": before * spec.stride,
        "The window is centred on the pixel where it should start.": before
        + np.array(spec.spans) // 2,
        "Every window is one pixel too far on.": before - long,
        "Every window is one pixel too far back.": before + long,
    }
    seen = set()
    for what, used in befores.items():
        padding = tuple(zip(used.tolist(), (total - used).tolist(), strict=True))
        if np.min(padding) < 0 and padding not in seen and padding != spec.padding:
            seen.add(padding)
            changed = attempt._replace(spec=spec._replace(padding=padding))
            yield Variant(changed, what, f"{_start(spec)} {_index_rule(spec)}")
    if spec.of == "backward_data" and np.any(spec.padding):
        added = spec._replace(padding=tuple((-a, -b) for a, b in spec.padding))
        what = "The padding is added around the result, where it should be cropped from it."
        yield Variant(attempt._replace(spec=added, size=added.fitted), what, _index_rule(spec))

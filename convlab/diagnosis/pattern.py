"""When no mistake fits: say what is wrong and where, without guessing why."""

from collections.abc import Iterator

import numpy as np

from convlab.core.layouts import Array, name_axes
from convlab.diagnosis.case import Case, some_of
from convlab.diagnosis.precision import Tolerance
from convlab.diagnosis.words import cell_name, digits_to_differ, number, worked

MOST_VALUES = 200_000  # to look for a rule in


def describe(case: Case, tolerance: Tolerance) -> list[str]:
    if not case.comparable:
        lines = [
            f"got has shape {case.given.shape}, {case.got.size} values, but the output is "
            f"{name_axes(case.shape, case.result.letters())}, {case.right.size} values."
        ]
        extra = case.got.size - case.right.size
        if 0 < extra < case.right.size and _is_right(case, case.got[extra:], tolerance):
            lines.append(f"All but its first {extra} values are right. Is that a file's header?")
        elif case.got.size and case.right.size:
            first = case.intended.cell(0)
            lines.append(
                f"Its first value is {number(case.got[0])}, and {cell_name(case, first)} should be "
                f"{worked(case, case.intended, first)}."
            )
        return lines
    wrong = case.wrong(tolerance)
    position = int(wrong.argmax())
    cell, got = case.intended.cell(position), case.got[position]
    digits = digits_to_differ(got, case.right[position])
    return [
        f"Wrong values: {np.count_nonzero(wrong)} of {wrong.size}. The first is "
        f"{cell_name(case, cell)} = {number(got, digits)}, which should be "
        f"{worked(case, case.intended, cell, digits)}.",
        *_in_values(case, wrong, tolerance),
        *_in_places(case, wrong),
    ]


def _is_right(case: Case, values: Array, tolerance: Tolerance) -> bool:
    return bool(tolerance.fits(values.astype(float), case.right, case.scale).all())


def _in_values(case: Case, wrong: Array, tolerance: Tolerance) -> Iterator[str]:
    if case.x.itemsize == case.w.itemsize == case.got.itemsize == 1:
        yield "If these 8-bit arrays are quantized, give each its scale and zero point: Quantized."
    at, zero = some_of(wrong, MOST_VALUES), case.zero_points.get("got", 0)
    got, right, scale = (each[at].astype(float) for each in (case.got, case.right, case.scale))
    if not case.got.any():
        yield "Every value is zero. Was the output written, and copied back?"
    elif _is_right(case, case.got.byteswap(), tolerance):
        yield "The values are right, but big-endian, as Java writes them. Save them little-endian."
    elif broken := np.count_nonzero(wrong & ~np.isfinite(case.got)):
        yield f"NaN or infinite values among them: {broken}."
        if case.got.itemsize > 2 and np.isfinite(case.right).all():
            yield "Look for memory that is not written, or is read as another type or byte order."
    elif len(got) < 3:  # too few to show a rule
        return
    elif np.all(got == got[0]):
        yield f"Every wrong value is {number(got[0])}."
    elif tolerance.fits(np.sort(got), np.sort(right), scale.max()).all():
        yield "The right values are all there, in another order."
    elif (share := np.linalg.norm(got - right) / np.linalg.norm(right - zero)) < 0.3:
        yield f"The errors are about 1/{1 / share:.0f} of the values."


def _in_places(case: Case, flat: Array) -> Iterator[str]:
    spec, result = case.spec, case.result
    wrong = result.view(flat.reshape(case.shape))
    if np.count_nonzero(flat) < 2 or flat.all():
        return
    planes = ("filter", "channel") if result.is_filter else ("image", "output channel")
    for axis, name in enumerate((*planes, *spec.nouns)):
        hit = np.flatnonzero(wrong.any(axis=tuple(set(range(wrong.ndim)) - {axis})))
        if len(hit) == 1 < wrong.shape[axis]:
            yield f"Only {name} {hit[0]} is wrong."
        elif len(hit) == hit[-1] - hit[0] + 1 < 0.9 * wrong.shape[axis]:
            yield f"Only {name}s {hit[0]} to {hit[-1]} are wrong."
    inner, where = [np.arange(size)[1:-1] if size > 1 else [0] for size in spec.size], ""
    if spec.of == "forward" and np.any(spec.padding):
        starts = (spec.position(axis, np.arange(size), 0) for axis, size in enumerate(spec.size))
        room = np.subtract(spec.image, spec.spans)
        inner = [np.flatnonzero((a >= 0) & (a <= b)) for a, b in zip(starts, room, strict=True)]
        where = ", where the window reaches into the padding"
    middle = wrong[:, :, *np.ix_(*inner)]
    if middle.size and not middle.any():
        yield f"Only the border is wrong{where}."
        if where and np.count_nonzero(wrong.any((0, 1))) >= min(spec.size):  # a whole side
            sides = [
                f"{noun}s"
                for axis, noun in enumerate(spec.nouns)
                if _only_along(wrong, inner, axis)
            ]
            yield (
                "So what is read outside the image is not what the padding should hold. Check the "
                f"bounds test{f' of the {sides[0]}' if len(sides) == 1 else 's'}, or that a padded "
                "copy's border is filled anew each time."
            )
    elif (period := _period(wrong)) and spec.of == "forward":
        yield f"Only some places of each {period}x{period} tile of the output are wrong."
    elif flat.mean() < 0.02 and np.count_nonzero(flat) > 10:
        yield "Few are wrong. Run it again: if they are others then, threads race for them."


def _only_along(wrong: Array, inner: list[Array], axis: int) -> bool:
    return not wrong.take(inner[axis], 2 + axis).any()


def _period(wrong: Array) -> int | None:
    """The size of tiles in which one place is never wrong, though many values are."""
    if wrong.ndim == 4 and min(wrong.shape[2:]) > 4 and wrong.mean() > 0.05:
        for size in 2, 4:
            if not all(wrong[..., p::size, q::size].any() for p, q in np.ndindex(size, size)):
                return size
    return None

"""Mistakes in a flat address, such as x[(c*H + row)*W + column]."""

from collections.abc import Iterator
from functools import partial
from math import prod
from operator import mul

import numpy as np

from convlab.core.layouts import Array, Shape
from convlab.diagnosis.attempt import Attempt, Gather, index_at, steps
from convlab.diagnosis.case import Case
from convlab.diagnosis.catalogue.entry import Stage, Variant, Variants, mistake
from convlab.diagnosis.geometry import ArrayLayout, Geometry


def _at(address: Array, shape: Shape, held: ArrayLayout) -> tuple[tuple[Array, ...], Array]:
    """The index at an address, and whether it is in the array. Past its end we assume zeros."""
    safe = address % prod(shape)
    return index_at(safe, shape, held.axes, held.layout), safe == address


def _stepped(used: Shape, shape: Shape, held: ArrayLayout, array: Array, *index: Array) -> Array:
    found, inside = _at(sum(map(mul, index, used)), shape, held)
    return np.where(inside, array[found], 0)


def _wrong_steps(spec: Geometry, shape: Shape, held: ArrayLayout) -> Iterator[tuple[Shape, str]]:
    """Memory strides with one size left out, or another in its place."""
    sizes = {
        letter: size
        for each, values in zip(spec.arrays, (spec.image, spec.taps, spec.output), strict=True)
        for letter, size in zip(each.axes[2:], values, strict=True)
    } | {"K": spec.K, "C": spec.C, "N": spec.N}
    own, right = dict(zip(held.axes, shape, strict=True)), steps(shape, held.axes, held.layout)
    nouns = ("filter" if held.is_filter else "image", "channel", *spec.nouns)
    order = held.letters()
    for place, letter in enumerate(order):
        axis, inner = held.axes.index(letter), order[place + 1 :]
        if own[letter] == 1:
            continue
        subject, should = f"In the address of {held.name}, {nouns[axis]}s", "*".join(inner) or "1"
        yield (
            (*right[:axis], 0, *right[axis + 1 :]),
            f"{subject} are left out; they should step by {should}.",
        )
        names: dict[int, list[str]] = {1: []}
        for name, size in sizes.items() if inner else ():
            if size > 1 and name != inner[0]:
                names.setdefault(size, []).append(name)
        for size in names if inner else ():
            if size != own[inner[0]]:
                used = "*".join(filter(None, [" or ".join(names[size]), *inner[1:]])) or "1"
                what = f"{subject} step by {used}; they should step by {should}."
                for outer in order[: place + 1], letter:  # nested brackets carry the slip outwards
                    pairs = zip(held.axes, right, strict=True)
                    yield (
                        tuple(s // own[inner[0]] * size if a in outer else s for a, s in pairs),
                        what,
                    )


def _unscaled(
    axis: int, part: int, used: int, shape: Shape, spec: Geometry, window: Gather
) -> Gather:
    """The output's (part 0) or the tap's (1) share of one axis has another memory stride."""
    held = spec.arrays[0]
    right = steps(shape, held.axes, held.layout)
    moved = window[2 + part][axis] * (spec.stride, spec.dilation)[part][axis]
    address = sum(map(mul, window.at, right)) + moved * (used - right[2 + axis])
    index, inside = _at(address, shape, held)
    return window._replace(at=index, counts=window.counts & inside)


@mistake(Stage.WINDOW, lesson=6, vague=True)
def flat_address(attempt: Attempt, case: Case) -> Variants:
    spec, operands = attempt.spec, case.operands
    if attempt is not case.intended or spec.of != "forward":
        return
    fix = "Each index is multiplied by the product of the sizes of the axes after it."
    for operand, view in enumerate((operands.x, operands.w)):
        held = spec.arrays[operand]
        variants: dict[Shape, str] = {}
        for used, what in _wrong_steps(spec, view.shape, held):
            variants.setdefault(tuple(np.multiply(used, np.greater(view.shape, 1))), what)
        for used, what in variants.items():
            reader = partial(_stepped, used, view.shape, held)
            yield Variant(attempt.reading(operand, reader), what, fix)
    shape, held = operands.x.shape, spec.arrays[0]
    right = steps(shape, held.axes, held.layout)
    for axis, noun in enumerate(spec.nouns[:-1]):
        for part, whose in enumerate(("output's", "filter's")):
            sizes = {spec.output[-1]: "Q", spec.taps[-1]: "S", spec.image[-2]: "H", 1: "1"}
            for size, name in sizes.items():
                if (step := size * right[-1]) != right[2 + axis]:
                    yield Variant(
                        attempt._replace(detour=partial(_unscaled, axis, part, step, shape)),
                        f"In the address of x, the {whose} {noun} moves on by {name} "
                        f"{'pixels' if size > 1 else 'pixel'}, not by a whole {noun} of the image.",
                        f"Add the output's and the filter's {noun} first, and multiply their sum, "
                        "as in (p + r)*W + q + s.",
                    )


def _moved_on(by: int, shape: Shape, held: ArrayLayout, array: Array, *at: Array) -> Array:
    return array[_at(sum(map(mul, at, steps(shape, held.axes, held.layout))) + by, shape, held)[0]]


@mistake(Stage.WINDOW, lesson=23, vague=True)
def buffer_offset(attempt: Attempt, case: Case) -> Variants:
    """What lies beside a buffer is not known, so the cells that read it are not compared."""
    spec, fix = case.spec, "Check the offset of its pointer, and any header before it in a file."
    if attempt is not case.intended or spec.of != "forward":
        return
    for by in (sign * size for size in {1, 2, 4, 16, 32, spec.K} for sign in (1, -1)):
        what = f"is off by {by}: it starts in the wrong place."
        if 8 * abs(by) < case.x.size:
            moved = partial(_moved_on, by, case.operands.x.shape, spec.arrays[0])
            yield Variant(attempt.reading(0, moved), f"Every address in x {what}", fix)
        moved = partial(_moved_on, by, case.operands.w.shape, spec.arrays[1])
        readers = {"w": (attempt.bias, -(-abs(by) // spec.terms_per_output))}
        if case.bias is not None:
            readers["w and the bias"] = lambda b, k, by=by: b[(k + by) % spec.K], abs(by)
        for names, (bias, lost) in readers.items():
            first = lost if by < 0 else 0

            def is_inside(position: Array, first: int = first, lost: int = lost) -> Array:
                return (attempt.cell(position)[1] - first) % spec.K < spec.K - lost

            if 2 * lost <= spec.K and 8 * abs(by) < case.w.size:
                changed = attempt._replace(weight=moved, bias=bias, written=is_inside)
                yield Variant(changed, f"Every address in {names} {what}", fix)

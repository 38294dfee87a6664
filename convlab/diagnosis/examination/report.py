"""Choose what to say about a function."""

from math import prod

import numpy as np

from convlab.core.layouts import Array, Shape
from convlab.diagnosis.examination.fitting import explanations
from convlab.diagnosis.examination.nest import Finding, Nest, Products, cost
from convlab.diagnosis.words import listed


def differences(nest: Nest, terms: Products, shape: Shape) -> list[Finding]:
    """The simplest account of the terms."""
    text = "It adds up products, but the wrong ones, and no simple formula gives their indices."
    if prod(shape) != nest.result.size:
        text += f" The result has shape {shape}; it should have shape {nest.result.shape}."
    best = min(explanations(nest, terms, shape), key=cost, default=[Finding("wrong_terms", text)])
    if sum(bool(finding.kind) for finding in best) > 1:
        return [*best, *(Finding("", line) for line in coincidences(nest, "blur the picture"))]
    return best


def coincidences(nest: Nest, effect: str) -> list[str]:
    """Sizes at which different code gives the same products."""
    size = vars(nest.spec) | {"P": nest.spec.P, "Q": nest.spec.Q}
    ones = "RSPQ" if nest.result.plain else "NCKRSPQ"
    facts = [f"{letter} = 1" for letter in ones if size[letter] == 1]
    facts += [f"{a} = {b}" for a, b in ("HW", "RS", "KC") if size[a] == size[b] > 1]
    return [f"{listed(facts)} can {effect}: also try sizes that all differ."] if facts else []


def example(nest: Nest, terms: Products) -> list[Finding]:
    """One product that is missing or extra, in the cell that differs most."""
    if (cell := nest.worst_cell(terms)) is None:
        return []
    first, second, result = nest.called
    wrong = terms.plus(nest.terms, -1)
    spare, lacking = (
        wrong.where((wrong.target == cell) & (sign * wrong.times > 0)) for sign in (1, -1)
    )
    shared = np.intersect1d(spare.second, lacking.second)[:1]

    def shown(each: Products) -> str:
        at = np.isin(each.second, shared).argmax()  # the same weight in both, if there is one
        return f"{first.cell(each.first[at])}*{second.cell(each.second[at])}"

    if len(spare.times) and len(lacking.times):
        what = f"has {shown(spare)} where {shown(lacking)} belongs"
    else:
        what = f"has an extra {shown(spare)}" if len(spare.times) else f"lacks {shown(lacking)}"
    return [Finding("", f"For example, {result.cell(cell)} {what}.")]


def start_value(nest: Nest, start: Array, copied: Array) -> list[Finding]:
    """What the result holds before any product is added."""
    name, values = nest.result.name, np.unique(start[start != 0])
    if copied.any():
        where = "" if copied.all() else f"in {copied.sum()} of its cells, "
        text = f"{name} should start as zeros, but {where}it holds a copy of {nest.called[0].name}."
        return [Finding("start_value", text)]
    if len(values) == 0:
        return []
    if np.isnan(values).all():
        text = (
            f"{np.isnan(start).sum()} of the {len(start)} cells of {name} stay NaN: no number "
            "is stored there, or a sum is added to the NaN."
        )
        return [Finding("unwritten_cells", text)]
    held = f"{values[0]:.4g}" if len(values) == 1 else f"{values[0]:.4g} to {values[-1]:.4g}"
    text = f"With nothing but zeros to multiply, {name} holds {held}. Each sum should start at 0."
    return [Finding("start_value", text)]


def symptoms(nest: Nest, got: Array, right: Array, repeatable: bool, in_place: bool) -> str:
    """What can be said of a wrong result for which no rule was found."""
    lines = []
    if got.shape != right.shape:
        lines.append(f"The result has shape {got.shape}; it should have shape {right.shape}.")
    elif len(wrong := np.flatnonzero(~np.isclose(got, right, atol=1e-3))):
        result, at = nest.result, wrong[0]
        lines.append(
            f"On a random input, {len(wrong)} of {got.size} values are wrong. The first is "
            f"{result.cell(at)} = {got.flat[at]:.6g}, which should be {right.flat[at]:.6g}."
        )
        for noun, index, size in zip(result.nouns, result.index(wrong), result.sizes, strict=True):
            if np.ptp(index) == 0 and size > 1 and len(wrong) > 1:
                lines.append(f"Only {noun} {index[0]} is wrong.")
    if in_place:
        name = nest.called[0].name
        lines.append(
            f"It writes into {name}, so later windows may read results in place of pixels."
        )
    if not repeatable:
        lines.append(
            "The same input gives different results. Look for an array from np.empty that is not "
            "filled, a total with no starting value, or an array that is kept between calls."
        )
    return "\n".join(lines)

"""Slips that change the nest itself, and not one of its formulas. Each function tests for one."""

from itertools import product
from math import prod

import numpy as np

from convlab.core.layouts import Array, Shape
from convlab.diagnosis.call import IMAGE, OUTPUT
from convlab.diagnosis.examination.nest import Finding, Nest, Products


def findings(nest: Nest, terms: Products, shape: Shape) -> list[Finding]:
    """The one such slip that gives these products, or nothing."""
    if prod(shape) != nest.result.size:
        return _not_summed(nest, terms, shape)
    if nest.roles[2] == OUTPUT:
        return _thread_index(nest, terms) or _several_weights(nest, terms)
    return _stride_remainder(nest, terms) if nest.roles[2] == IMAGE else []


def _not_summed(nest: Nest, terms: Products, shape: Shape) -> list[Finding]:
    """The result has one axis more, and its sum along that is right."""
    for axis in range(len(shape)):
        if (rest := shape[:axis] + shape[axis + 1 :]) == nest.result.shape:
            index = np.delete(np.unravel_index(terms.target, shape), axis, axis=0)
            merged = terms._replace(target=np.ravel_multi_index(index, rest))
            if nest.worst_cell(merged) is None:
                text = (
                    f"The result has shape {shape}; it should have shape {rest}. The products are "
                    f"right, but they are not added up along axis {axis}."
                )
                return [Finding("channels_not_summed", text)]
    return []


def _stride_remainder(nest: Nest, terms: Products) -> list[Finding]:
    """A gather divides by the stride, and does not skip the taps that leave a remainder."""
    (values, whole), output = nest.variables(terms, OUTPUT), nest.operands[OUTPUT]
    if whole or not np.array_equal(output.address_at(values), nest.addresses(terms)[OUTPUT]):
        return []
    if (terms.plus(nest.terms, -1).times < 0).any():  # it only adds terms to the right ones
        return []
    text = (
        f"The division by the stride is rounded down, so a tap that falls between two cells of "
        f"{output.name} reads one of them."
    )
    return [Finding("stride_remainder", text)]


def _several_weights(nest: Nest, terms: Products) -> list[Finding]:
    """Each cell reads just its own window, but a pixel meets more weights there than its own."""
    right, seen = (each._replace(second=0 * each.second) for each in (nest.terms, terms))
    meetings = len(terms.times) // max(1, len(right.times))
    if meetings < 2 or len(seen.plus(right, -meetings).times):
        return []
    text = (
        f"Each pixel of a window meets {meetings} weights, as in a matrix product. It should meet "
        "only the weight on it."
    )
    return [Finding("wrong_operator", text, 2)]


def _thread_index(nest: Nest, terms: Products) -> list[Finding]:
    """Each cell i holds a whole right sum, but takes i apart wrongly to choose which."""
    (values, whole), output = nest.variables(terms, OUTPUT), nest.result
    if not whole or not np.array_equal(nest.operands[IMAGE].address_at(values), terms.first):
        return []
    sizes = sorted({1, *(getattr(nest.spec, letter) for letter in "NCHWKRSPQ")})
    divisors = sorted({prod(each) for each in product(sizes, repeat=3)})
    cells, one_term = np.unique(terms.target, return_index=True)
    found, chosen = [], []
    for axis, seen in enumerate(output.rule[:, :-1] @ values):
        right = int(output.steps()[axis]), output.sizes[axis]
        for divisor, size in product((right[0], *divisors), (right[1], 0, *sizes[1:])):
            if np.array_equal(cells // divisor % (size or output.size), seen[one_term]):
                break  # a size of 0 stands for no remainder at all
        else:
            return []
        chosen.append(np.arange(output.size) // divisor % (size or output.size))
        if not np.array_equal(chosen[-1][terms.target], seen):
            return []
        if (divisor, size) != right:
            text = (
                f"For the cell at flat address i, {output.axes[axis].lower()} is taken to be "
                f"{_quotient(nest, divisor, size)}; it should be {_quotient(nest, *right)}."
            )
            found.append(Finding("thread_index", text, 1.7))
    return found if _has_whole_sums(nest, terms, np.array(chosen)) else []


def _has_whole_sums(nest: Nest, terms: Products, sources: Array) -> bool:
    output = nest.result
    counts, right = (np.bincount(each.target, None, output.size) for each in (terms, nest.terms))
    inside = output.holds(sources)
    return np.array_equal(counts[inside], right[output.steps() @ sources[:, inside]])


def _quotient(nest: Nest, divisor: int, size: int) -> str:
    parts = (("/", divisor if divisor > 1 else 0), ("%", size))
    return "i" + "".join(f" {sign} ({nest.named(value)})" for sign, value in parts if value)

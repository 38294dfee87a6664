"""Account for a function's products by as few differences from the right loop nest as will do.

Two right addresses tell the loop variables behind a product, and then the third can be fitted to
them. Nobody says which two are right, so each choice is tried.
"""

from collections.abc import Iterator
from itertools import permutations, product
from math import prod

from convlab.core.layouts import Array, Shape, reorder
from convlab.diagnosis.call import FILTER, IMAGE, OUTPUT
from convlab.diagnosis.examination import addresses, coverage, structure
from convlab.diagnosis.examination.addresses import KINDS, NO_FORMULA, Passes
from convlab.diagnosis.examination.nest import Finding, Nest, Products, cost

USUAL_LAYOUTS = {FILTER: ("KCRS", "KRSC", "RSCK", "KCSR", "CKRS"), OUTPUT: ("NKPQ", "NPQK")}
SIMPLE = 2.5  # a cost that two slips at once will not beat


def explanations(nest: Nest, terms: Products, shape: Shape) -> list[list[Finding]]:
    """Each is a whole list of differences, for a result of this shape."""
    if len(terms.times) == 0:
        return [[Finding("unwritten_cells", f"No product reaches {nest.result.name}.")]]
    found = list(filter(None, [structure.findings(nest, terms, shape)]))
    for assumed, premise in _result_shapes(nest, shape):
        if terms.target.max() < assumed.result.size:
            found += [premise + findings for findings in _fits(assumed, terms)]
            if all(cost(each) > SIMPLE + cost(premise) for each in found):
                found += [premise + findings for findings in _in_other_layouts(assumed, terms)]
    # An index with no formula is believed only if everything else is in order.
    most = NO_FORMULA + 1 + (shape != nest.result.shape)
    return [each for each in found if cost(each) < most]


def _result_shapes(nest: Nest, shape: Shape) -> Iterator[tuple[Nest, list[Finding]]]:
    """What the function may take its result to be, and the words for that."""
    result, role = nest.result, nest.roles[2]
    if shape == result.shape or (len(shape) == 1 and prod(shape) == result.size):
        yield nest, []
        return
    text = f"The result has shape {shape}; it should have shape {result.shape}"
    full = (1,) * (4 - len(shape)) + shape
    if len(full) == 4 and len(shape) > 1:
        sizes = reorder(full, result.layout, result.axes)
        yield (nest.changed(role, sizes=sizes), [Finding("output_size", f"{text}.")])
        for layout in map("".join, permutations(result.axes)):
            if full == reorder(result.sizes, result.axes, layout):
                order = f"{text}: its axes are in the order {layout}, not {result.layout}."
                yield nest.changed(role, layout=layout), [Finding("output_layout", order, 0.9)]
    if prod(shape) == result.size or len(shape) == 1:
        yield nest, [Finding("output_size", f"{text}.", 1.1)]


def _fits(nest: Nest, terms: Products) -> Iterator[list[Finding]]:
    for suspect in FILTER, IMAGE, OUTPUT:
        yield from _fit_one_address(nest, terms, suspect)
    if turned := addresses.reordered_filter(nest, nest.flipped().operands[FILTER].rule):
        yield from (
            [turned, *rest] for rest in _fit_one_address(nest.flipped(), terms, IMAGE) if rest
        )


def _in_other_layouts(nest: Nest, terms: Products) -> Iterator[list[Finding]]:
    """The filter or the output in another order, and the image's address wrong as well."""
    for layouts in product(*USUAL_LAYOUTS.values()):
        assumed, premise = nest, []
        for role, layout in zip(USUAL_LAYOUTS, layouts, strict=True):
            operand = nest.operands[role]
            if layout != operand.layout:
                text = f"{operand.name} is addressed as {layout}, but it is {operand.layout}."
                assumed = assumed.changed(role, layout=layout)
                premise.append(Finding(f"{KINDS[role]}_layout", text, 1.2))
        if premise:
            yield from (premise + findings for findings in _fit_one_address(assumed, terms, IMAGE))


def _fit_one_address(nest: Nest, terms: Products, suspect: int) -> Iterator[list[Finding]]:
    (values, whole), used = nest.variables(terms, suspect), nest.addresses(terms)
    if not whole or not (passes := Passes(values)).are_distinct:
        return
    fits = [addresses.fit(nest, role, passes, address) for role, address in enumerate(used)]
    findings = [finding for each in fits for finding in each.findings]
    if cost(findings) <= NO_FORMULA + 1:
        yield findings + coverage.differences(nest, passes.values, fits) + _repeats(terms.times)


def _repeats(times: Array) -> list[Finding]:
    low, high = times.min(), times.max()
    if low == high == 1:
        return []
    if low == high == -1:
        return [Finding("scaled", "The products are subtracted, not added.")]
    if low == high:
        text = f"Each product counts {low} times."
        return [Finding("repeated_terms", text)]
    return [Finding("repeated_terms", f"Products count from {low} to {high} times, not once.", 3)]

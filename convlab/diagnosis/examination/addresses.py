"""Fit a formula of the loop variables to the addresses that were used, and say how it is wrong."""

from collections.abc import Iterator
from itertools import combinations, permutations
from typing import NamedTuple

import numpy as np

from convlab.core.layouts import Array
from convlab.diagnosis.borders import BORDERS
from convlab.diagnosis.call import FILTER, IMAGE
from convlab.diagnosis.examination.nest import (
    NOUNS,
    VARIABLES,
    Finding,
    IndexRule,
    Nest,
    NestArray,
    cost,
)
from convlab.diagnosis.words import listed

NO_FORMULA = 6  # the cost of an index that can only be shown by an example
KINDS = "input", "filter", "output"


WRAPS = "wraps around to the far edge, as a negative index does in Python"
RUNS_ON = "runs on into the neighbouring row or plane of the buffer"
# What an index outside its axis may come to.
OUTSIDE = {
    WRAPS: BORDERS["wrap"].rule,
    "is moved to the nearest edge": BORDERS["edge"].rule,
    "is mirrored at the edge": BORDERS["reflect"].rule,
    "is mirrored, with the edge repeated": BORDERS["symmetric"].rule,
}


class Fit(NamedTuple):
    findings: list[Finding]
    rule: Array  # as an operand's, and the right one where no other was found
    address: Array  # the flat address, as one more such formula
    border: str = RUNS_ON  # what happens to an index outside the array


class Passes:
    """The loop variables behind each product, and the pairs that are one step of a loop apart."""

    def __init__(self, values: Array) -> None:
        self.values = np.vstack([values, np.ones(values.shape[1], int)])
        low = values.min(axis=1, keepdims=True)
        self.gaps = np.gcd.reduce(values - low, axis=1).clip(1)  # a loop may take longer steps
        room = np.ptp(values, axis=1) + self.gaps + 1
        codes = np.ravel_multi_index(values - low, room)
        unique, place = np.unique(codes, return_index=True)
        self.are_distinct = len(unique) == len(codes)
        self.neighbours = []
        for variable in range(len(room)):
            wanted = unique + self.gaps[variable] * np.prod(room[variable + 1 :])
            found = unique.searchsorted(wanted).clip(max=len(unique) - 1)
            exists = unique[found] == wanted
            self.neighbours.append((place[exists], place[found[exists]]))

    def formula(self, seen: Array, right: Array, size: int) -> tuple[Array, str] | None:
        """Factors that give `seen`, and the border that they need. The right ones come first."""
        for factors in (right, *self._guesses(seen, right, size)):
            index = factors @ self.values
            for border, inside in OUTSIDE.items():
                if np.array_equal(inside(index, size), seen):
                    return factors, "" if np.array_equal(index, seen) else border
        return None

    def _guesses(self, seen: Array, right: Array, size: int) -> Iterator[Array]:
        factors, unmeasured = right.copy(), []
        for variable, (before, after) in enumerate(self.neighbours):
            if len(before):
                factors[variable] = _commonest(seen[after] - seen[before]) // self.gaps[variable]
            else:
                unmeasured.append(variable)
        factors[-1] += _commonest(seen - factors @ self.values)
        for variable in unmeasured:  # if it has one value, a constant may mean that it is not used
            shift = factors[variable] * self.values[variable]
            off = factors[-1] - right[-1]
            if np.ptp(shift) == 0 and abs(off + shift[0]) < abs(off):
                factors[variable], factors[-1] = 0, factors[-1] + shift[0]
        if not np.array_equal(factors @ self.values, seen):  # it may wrap, and be a size off
            nearest = factors.copy()
            nearest[-1] -= round((factors[-1] - right[-1]) / size) * size
            yield nearest
        yield factors


def _commonest(values: Array) -> int:
    unique, counts = np.unique(values, return_counts=True)
    return int(min(unique[counts == counts.max()], key=abs))


def fit(nest: Nest, role: int, passes: Passes, addresses: Array) -> Fit:
    """The simpler of two accounts: an index for each axis, or one flat address."""
    by_axis = _by_axis(nest, role, passes, addresses)
    if not by_axis.findings:
        return by_axis
    flat = _flat(nest, role, passes, addresses)
    operand = nest.operands[role]
    is_exact = np.array_equal(by_axis.rule @ passes.values, operand.index(addresses))
    if is_exact and any(finding.kind.endswith("address") for finding in flat.findings):
        return by_axis
    return min(by_axis, flat, key=lambda each: cost(each.findings))


def _by_axis(nest: Nest, role: int, passes: Passes, addresses: Array) -> Fit:
    """Fit a formula to the index along each axis."""
    operand, kind = nest.operands[role], f"{KINDS[role]}_address"
    rule, findings, outside = operand.rule.copy(), [], WRAPS
    for axis, seen in enumerate(operand.index(addresses)):
        right = operand.rule[axis]
        subject = f"The {operand.nouns[axis]} index of {operand.name}"
        if not (found := passes.formula(seen, right, operand.sizes[axis])):
            findings.append(
                Finding(kind, _by_example(nest, subject, passes, seen, right), NO_FORMULA)
            )
            continue
        rule[axis], border = found
        outside = max(outside, border or WRAPS, key=list(OUTSIDE).index)  # they agree at first
        if not np.array_equal(rule[axis], right):
            text = f"{subject} is {nest.formula(rule[axis])}; it should be {nest.formula(right)}."
            unused = (rule[axis] == 0) & (right != 0) & (np.array([*nest.limits, 1]) > 1)
            if idle := [NOUNS[variable] for variable in np.flatnonzero(unused)]:
                text += f" It stays the same from one {listed(idle, 'or')} to the next."
            elif role == IMAGE and axis >= 2:
                text += "".join(f" {why}" for why in _as_settings(nest, axis - 2, rule[axis]))
            text += f" Outside the array, it {border}." if border else ""
            changes = np.count_nonzero(rule[axis] != right)
            price = 0.8 + 0.2 * changes + 0.6 * bool(border)
            if role == IMAGE and np.any(rule[axis] * right < 0) and changes > 1:
                price += 1  # a window that is walked backwards is likelier a flipped filter
            findings.append(Finding(kind, text, price))
    if role == FILTER and (reordered := reordered_filter(nest, rule)):
        findings = [reordered]
    return Fit(findings, rule, operand.steps() @ rule, outside)


def _by_example(nest: Nest, subject: str, passes: Passes, seen: Array, right: Array) -> str:
    wanted = right @ passes.values
    at = np.flatnonzero(seen != wanted)[-1]
    used = [i for i, limit in enumerate(nest.limits) if right[i] and limit > 1]
    values = ", ".join(f"{nest.variable(i)} = {passes.values[i, at]}" for i in used)
    return (
        f"{subject} is no sum of the loop variables; it should be {nest.formula(right)}. "
        f"With {values or 'some of them'} it is {seen[at]} instead of {wanted[at]}."
    )


def _as_settings(nest: Nest, axis: int, used: Array) -> Iterator[str]:
    """How a row's or a column's formula differs from the spec, if it is an index rule at all."""
    places = [VARIABLES.index("pq"[axis]), VARIABLES.index("rs"[axis]), -1]
    if not np.delete(used, places).any():
        yield from IndexRule(*used[places]).differences(IndexRule.of(nest.spec, axis))


def reordered_filter(nest: Nest, rule: Array) -> Finding | None:
    """Name a filter that is flipped or transposed, if its index rule shows that."""
    operand = nest.operands[FILTER]
    used, right = (list(map(nest.formula, each)) for each in (rule, operand.rule))
    if used == right:
        return None
    K, C, R, S = operand.rule
    backwards = -operand.rule
    backwards[:, -1] += np.subtract(operand.sizes, 1)
    reorderings = [
        ("flipped_filter", "is turned by 180 degrees", (K, C, *backwards[2:])),
        ("transposed_filter", "has its rows and columns exchanged", (K, C, S, R)),
        ("swapped_k_c", "has its K and C axes exchanged", (C, K, R, S)),
    ]
    for axes in (each for count in (1, 2, 3, 4) for each in combinations("KCRS", count)):
        mixed = np.where(np.isin(list("KCRS"), axes)[:, None], backwards, operand.rule)
        reorderings.append(("flipped_filter", f"is reversed along {listed(axes)}", tuple(mixed)))
    for kind, how, wrong in reorderings:
        if used == list(map(nest.formula, wrong)):
            used_at, right_at = (_subscript(operand, each) for each in (used, right))
            if nest.spec.flip and "180" in how:
                how = "is not flipped"
            return Finding(kind, f"The filter {how}: {used_at} stands where {right_at} belongs.")
    return None


def _subscript(operand: NestArray, formulas: list[str]) -> str:
    shown = operand.axes[2:] if operand.plain else operand.layout
    return f"{operand.name}[{', '.join(formulas[operand.axes.index(axis)] for axis in shown)}]"


def _flat(nest: Nest, role: int, passes: Passes, addresses: Array) -> Fit:
    """Fit another layout, or else one formula, to the flat address."""
    operand, kind = nest.operands[role], f"{KINDS[role]}_address"
    right = operand.steps() @ operand.rule
    for layout in map("".join, (operand.layout, *permutations(operand.axes))):
        address = operand.steps(layout) @ operand.rule
        if np.array_equal(address @ passes.values % operand.size, addresses):
            text = f"{operand.name} is addressed as {layout}, but it is {operand.layout}."
            findings = [Finding(f"{KINDS[role]}_layout", text, 1.1)]
            return Fit([] if layout == operand.layout else findings, operand.rule, address)
    for layout in map("".join, permutations(operand.axes)):
        flat = operand.steps(layout) @ operand.index(addresses)
        if np.array_equal(flat, right @ passes.values):
            text = (
                f"{operand.name} is laid out as {layout}, and then addressed as {operand.layout}."
            )
            return Fit([Finding(f"{KINDS[role]}_layout", text, 1.3)], operand.rule, right)
    found = passes.formula(addresses, right, operand.size)
    if not found or found[1] not in ("", WRAPS):
        text = _by_example(nest, f"The flat address of {operand.name}", passes, addresses, right)
        return Fit([Finding(kind, text, NO_FORMULA + 0.5)], operand.rule, right)
    address, wraps = found
    parts = _flat_differences(nest, operand, address, passes)
    text = f"In the flat address of {operand.name}, {' Also, '.join(parts)}"
    return Fit([Finding(kind, text, 0.5 + len(parts) + 0.6 * bool(wraps))], operand.rule, address)


def _flat_differences(nest: Nest, operand: NestArray, address: Array, passes: Passes) -> list[str]:
    """Sentences on each axis's step, each variable's factor, and the offset."""
    right, steps = operand.steps(), operand.steps()
    measured = np.array([len(before) > 0 for before, _ in passes.neighbours] + [False])
    parts, scale = [], 1.0
    for axis in map(operand.axes.index, operand.layout[::-1]):
        inside = measured & (operand.rule[axis] != 0)
        seen = np.unique(address[inside] / operand.rule[axis][inside])
        if len(seen) == 0:
            steps[axis] *= scale
        elif len(seen) == 1 and seen[0].is_integer():
            steps[axis] = seen[0]
            if seen[0] not in (right[axis], right[axis] * scale or None):  # or it only follows suit
                inner = operand.layout[operand.layout.index(operand.axes[axis]) + 1 :]
                parts.append(
                    f"{operand.nouns[axis]}s step by {nest.named(steps[axis])}; they should step "
                    f"by {' = '.join(filter(None, ['*'.join(inner), str(right[axis])]))}."
                )
            scale = steps[axis] / right[axis]
    expected = steps @ operand.rule
    for variable in np.flatnonzero(measured & (address != expected)).tolist():
        parts.append(
            f"{nest.variable(variable)} is multiplied by {nest.named(address[variable])}; it "
            f"should be multiplied by {nest.named(expected[variable])}."
        )
    offset = (address - expected)[~measured] @ passes.values[~measured, 0]
    if offset:
        parts.append(f"everything is {abs(offset)} too {'high' if offset > 0 else 'low'}.")
    return parts or [f"it is {nest.formula(address)}; it should be {nest.formula(expected)}."]

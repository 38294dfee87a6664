"""A convolution as a loop nest: three arrays, each indexed by a formula of the loop variables.

The forward pass and both gradients are the same nest. They differ in which array is written.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations_with_replacement
from math import prod
from typing import NamedTuple

import numpy as np

from convlab.core.layouts import Array, Shape, reorder
from convlab.core.spec import ConvSpec, position
from convlab.diagnosis.call import FILTER, IMAGE, OUTPUT, TASKS

VARIABLES = "ngkcpqrs"  # g is the group, and k counts the filters within it
NOUNS = "image", "group", "filter", "channel", "row", "column", "filter row", "filter column"


class Finding(NamedTuple):
    """One way in which a function differs from the convolution."""

    kind: str
    text: str
    cost: float = 1  # of all accounts of a function, the cheapest is told


def cost(findings: list[Finding]) -> float:
    return sum(finding.cost for finding in findings)


class IndexRule(NamedTuple):
    """Along one axis, tap r of window p reads the pixel p * stride + r * dilation + start.

    One is fitted to what a function reads, and compared with the spec's.
    """

    stride: int
    dilation: int
    start: int

    @classmethod
    def of(cls, spec: ConvSpec, axis: int) -> "IndexRule":
        settings = spec.stride[axis], spec.padding[axis], spec.dilation[axis]
        start = position(0, 0, *settings)
        return cls(position(1, 0, *settings) - start, position(0, 1, *settings) - start, start)

    def differences(self, right: "IndexRule") -> Iterator[str]:
        if self.stride != right.stride:
            yield f"Its windows are {self.stride} apart, and the stride is {right.stride}."
        if self.dilation != right.dilation:
            yield f"Its taps are {self.dilation} apart, and the dilation is {right.dilation}."
        if self.start != right.start:
            yield f"Its first window starts at {self.start}, and should start at {right.start}."


class Products(NamedTuple):
    """Products: result[target] += times * a[first] * b[second], with flat addresses."""

    first: Array
    second: Array
    target: Array
    times: Array

    def where(self, mask: Array) -> "Products":
        return Products(*(column[mask] for column in self))

    def total(self, values: Array, size: int) -> Array:
        """Add one value for each term into the result."""
        return np.bincount(self.target, self.times * values, size).astype(float)

    def run(self, a: Array, b: Array, size: int) -> Array:
        return self.total(a[self.first] * b[self.second], size)

    def plus(self, other: "Products", sign: int = 1) -> "Products":
        """Both sets, with equal products merged, and sorted by target."""
        both = np.hstack([self, (*other[:3], sign * other.times)])
        keys = np.ravel_multi_index(both[[2, 0, 1]], both[[2, 0, 1]].max(axis=1, initial=0) + 1)
        _, one_of_each, place = np.unique(keys, return_index=True, return_inverse=True)
        times = np.bincount(place, both[3]).astype(int)
        return Products._make([*both[:3, one_of_each], times]).where(times != 0)


NO_PRODUCTS = Products(*np.zeros((4, 0), int))


@dataclass(frozen=True, eq=False)
class NestArray:
    """One of the three arrays, and how the loop variables index it."""

    name: str
    axes: str  # "NCHW", "KCRS" or "NKPQ"
    layout: str  # the same letters, in the caller's order
    sizes: Shape  # in the order of `axes`
    rule: Array  # a row for each axis: a factor for each variable, and a constant
    plain: bool  # the caller sees only the last two axes

    @property
    def size(self) -> int:
        return prod(self.sizes)

    @property
    def shape(self) -> Shape:
        return self.sizes[2:] if self.plain else reorder(self.sizes, self.axes, self.layout)

    @property
    def nouns(self) -> tuple[str, ...]:
        return "filter" if self.axes[0] == "K" else "image", "channel", "row", "column"

    def steps(self, layout: str = "") -> Array:
        """The memory stride of each axis."""
        layout = layout or self.layout
        shape = reorder(self.sizes, self.axes, layout)
        return np.array([prod(shape[layout.index(axis) + 1 :]) for axis in self.axes])

    def index(self, addresses: Array) -> Array:
        return addresses // self.steps()[:, None] % np.array(self.sizes)[:, None]

    def address_at(self, variables: Array) -> Array:
        formula = self.steps() @ self.rule
        return formula[:-1] @ variables + formula[-1]

    def holds(self, index: Array) -> Array:
        return ((index >= 0) & (index < np.array(self.sizes)[:, None])).all(axis=0)

    def cell(self, address: int) -> str:
        return f"{self.name}[{','.join(map(str, np.unravel_index(address, self.shape)))}]"


@dataclass(frozen=True, eq=False)
class Nest:
    """The right loop nest for a convolution, or for one of its gradients."""

    spec: ConvSpec
    operands: tuple[NestArray, ...]  # the image, the filter and the output
    roles: Shape  # which of them are the first argument, the second, and the result

    @classmethod
    def of(cls, operation: str, spec: ConvSpec, plain: bool) -> "Nest":
        n, g, k, c, p, q, r, s, one = np.eye(len(VARIABLES) + 1, dtype=int)
        row = np.array([p, r, one]).T @ IndexRule.of(spec, 0)
        column = np.array([q, s, one]).T @ IndexRule.of(spec, 1)
        channel, number = g * spec.channels_per_group + c, g * spec.filters_per_group + k
        taps = ((spec.R - 1) * one - r, (spec.S - 1) * one - s) if spec.flip else (r, s)
        rules = (n, channel, row, column), (number, c, *taps), (n, number, p, q)
        axes = "NCHW", "KCRS", "NKPQ"
        output_layout = spec.layout.translate(str.maketrans("CHW", "KPQ"))
        layouts = axes if plain else (spec.layout, spec.filter_layout, output_layout)
        sizes = (
            (spec.N, spec.C, spec.H, spec.W),
            (spec.K, spec.channels_per_group, spec.R, spec.S),
            (spec.N, spec.K, spec.P, spec.Q),
        )
        _, names, roles = TASKS[operation]
        parts = zip(names, axes, layouts, sizes, map(np.array, rules), strict=True)
        return cls(spec, tuple(NestArray(*part, plain) for part in parts), roles)

    def changed(self, role: int, layout: str = "", sizes: Shape = ()) -> "Nest":
        """The nest of someone who takes one array to have another order, or other sizes."""
        old = self.operands[role]
        new = replace(old, layout=layout or old.layout, sizes=sizes or old.sizes)
        return replace(self, operands=tuple(new if each is old else each for each in self.operands))

    def flipped(self) -> "Nest":
        """The nest of someone who turns the filter the other way."""
        spec, filters = replace(self.spec, flip=not self.spec.flip), self.operands[FILTER]
        turned = replace(filters, rule=Nest.of("forward", spec, False).operands[FILTER].rule)
        return replace(
            self, spec=spec, operands=(self.operands[IMAGE], turned, self.operands[OUTPUT])
        )

    @property
    def called(self) -> tuple[NestArray, ...]:
        """The operands in the order of the call: the two arguments, and the result."""
        return tuple(self.operands[role] for role in self.roles)

    @property
    def result(self) -> NestArray:
        return self.called[2]

    @property
    def limits(self) -> Shape:
        """Where each loop ends. It cannot go past the end of an array that is too small."""
        spec, (N, K, P, Q) = self.spec, self.operands[OUTPUT].sizes
        filters, C, R, S = self.operands[FILTER].sizes
        K = spec.filters_per_group if spec.G > 1 else min(K, filters)
        return tuple(map(min, self._right_limits, (N, spec.G, K, C, P, Q, R, S)))

    @property
    def _right_limits(self) -> Shape:
        spec = self.spec
        shares = spec.filters_per_group, spec.channels_per_group
        return spec.N, spec.G, *shares, spec.P, spec.Q, spec.R, spec.S

    @property
    def resized(self) -> Array:
        """For each variable, whether it indexes an axis of the result that has the wrong size."""
        right = Nest.of("forward", self.spec, False).operands[self.roles[2]].sizes
        return self.result.rule[np.not_equal(self.result.sizes, right), :-1].any(axis=0)

    @cached_property
    def passes(self) -> Array:
        """A column for each pass of the innermost loop: its variables, and then 1."""
        values = np.indices(self.limits).reshape(len(VARIABLES), -1)
        return np.vstack([values, np.ones(values.shape[1], int)])

    @cached_property
    def padded_terms(self) -> Products:
        """The right products. One that reads the padding has the address -1 in the image."""
        indices = ((operand, operand.rule @ self.passes) for operand in self.called)
        addresses = [np.where(each.holds(at), each.steps() @ at, -1) for each, at in indices]
        return Products._make([*addresses, self.passes[-1]]).where(addresses[2] >= 0)

    @cached_property
    def terms(self) -> Products:
        return self.padded_terms.where(self.padded_terms.first >= 0)

    def addresses(self, terms: Products) -> list[Array]:
        return [terms[self.roles.index(role)] for role in (IMAGE, FILTER, OUTPUT)]

    def variables(self, terms: Products, suspect: int) -> tuple[Array, bool]:
        """The loop variables, from all addresses but one, and whether they came out whole."""
        spec, indices = self.spec, zip(self.operands, self.addresses(terms), strict=True)
        pixel, weight, output = (operand.index(address) for operand, address in indices)
        n = (pixel if suspect == OUTPUT else output)[0]
        g, k = np.divmod(weight[0] if suspect == OUTPUT else output[1], spec.filters_per_group)
        c = pixel[1] - g * spec.channels_per_group if suspect == FILTER else weight[1]
        stride, dilation = np.array(spec.stride)[:, None], np.array(spec.dilation)[:, None]
        reach = pixel[2:] + np.array(spec.padding)[:, :1]
        taps = np.array([[spec.R], [spec.S]]) - 1 - weight[2:] if spec.flip else weight[2:]
        positions, left_over = output[2:], np.zeros(1)
        if suspect == FILTER:
            taps, left_over = np.divmod(reach - positions * stride, dilation)
        elif suspect == OUTPUT:
            positions, left_over = np.divmod(reach - taps * dilation, stride)
        return np.array([n, g, k, c, *positions, *taps]), not left_over.any()

    def worst_cell(self, terms: Products) -> int | None:
        """The cell of the result in which these terms differ most from the right ones, if any."""
        wrong = terms.plus(self.terms, -1).target
        if len(wrong) == 0:
            return None
        inner = np.bincount(self.terms.target, minlength=wrong.max() + 1)[: wrong.max() + 1]
        counts = np.bincount(wrong)
        return int(np.where(counts, counts + inner, 0).argmax())

    def variable(self, place: int) -> str:
        share, letter = self.spec.filters_per_group, VARIABLES[place]
        if self.spec.G > 1 and letter in "gk":
            return {"g": f"(k//{share})" if share > 1 else "k", "k": f"(k%{share})"}[letter]
        return letter

    def formula(self, factors: Array) -> str:
        """Such as "2*p + r - 1". A variable that is always 0 is left out."""
        names = [*map(self.variable, range(len(VARIABLES))), ""]
        parts = [
            (factor, name if name and abs(factor) == 1 else f"{abs(factor)}*{name}".rstrip("*"))
            for factor, name, limit in zip(factors, names, (*self.limits, 2), strict=True)
            if factor and limit > 1
        ]
        parts.sort(key=lambda part: part[0] < 0)
        text = "".join(f" {'-' if factor < 0 else '+'} {part}" for factor, part in parts)
        return (text[3:] if text[:2] == " +" else text and f"-{text[3:]}") or "0"

    def named(self, value: int, most_factors: int = 3) -> str:
        """A number as the learner may have written it: "W = 7", or "H or Q = 5" if it is both."""
        sizes = {name: size for name in "NCHWKRSPQ" if (size := getattr(self.spec, name)) > 1}
        for count in range(1, most_factors + 1):
            products = combinations_with_replacement(sizes, count)
            names = [each for each in products if prod(sizes[name] for name in each) == value]
            if 0 < len(names) <= (2 if count == 1 else 1):
                return f"{' or '.join(map('*'.join, names))} = {value}"
            if names:
                break
        return str(value)

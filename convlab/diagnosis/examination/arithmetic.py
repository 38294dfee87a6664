"""What a function may do with its products other than add them up exactly."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import permutations, product
from typing import TypeAlias

import numpy as np

from convlab.core.layouts import Array
from convlab.diagnosis.call import OUTPUT
from convlab.diagnosis.examination.calls import Flat, Observation
from convlab.diagnosis.examination.nest import Finding, Nest, Products

Cast: TypeAlias = Callable[[Array], Array]
Candidates: TypeAlias = Iterator[tuple[Flat, Finding]]

ROUNDINGS: dict[Cast, str] = {np.trunc: "cut off", np.floor: "rounded down", np.rint: "rounded"}
OPERATORS: dict[str, Callable[[Array, Array], Array]] = {
    "{a} + {b}": np.add,
    "{a} - {b}": np.subtract,
    "{b} - {a}": lambda a, b: b - a,
    "{a} / {b}": np.divide,
    "{b} / {a}": lambda a, b: b / a,
    "{a} // {b}": np.floor_divide,
    "{a} % {b}": np.mod,
    "{a} alone": lambda a, b: a,
    "{b} alone": lambda a, b: b,
    "{a} * {a}": lambda a, b: a * a,
    "{b} * {b}": lambda a, b: b * b,
    "abs({a} * {b})": lambda a, b: abs(a * b),
    "abs({a}) * {b}": lambda a, b: abs(a) * b,
    "{a} * abs({b})": lambda a, b: a * abs(b),
    "max({a} * {b}, 0)": lambda a, b: np.maximum(a * b, 0),
    "max({a}, 0) * {b}": lambda a, b: np.maximum(a, 0) * b,
    "{a} * max({b}, 0)": lambda a, b: a * np.maximum(b, 0),
}
ROUNDED: dict[str, Callable[[Cast, Array, Array], Array]] = {
    "each product": lambda cast, a, b: cast(a * b),
    "each value of {a}": lambda cast, a, b: cast(a) * b,
    "each value of {b}": lambda cast, a, b: a * cast(b),
    "each value of {a} and {b}": lambda cast, a, b: cast(a) * cast(b),
}


def candidates(nest: Nest, terms: Products, size: int, trials: Sequence[Observation]) -> Candidates:
    """Each way to get a result from these terms, and its words. The trials suggest its numbers."""
    exact = partial(terms.run, size=size)
    right = np.hstack([exact(trial.a, trial.b) for trial in trials])
    got = np.hstack([trial.got for trial in trials])
    for cast, finding in _of_the_sum(nest.result.name, right, got):
        yield partial(_then, exact, cast), finding
    yield from _of_each_term(nest, terms, size)
    yield from _at_each_step(nest, terms, size)
    if size == nest.result.size:
        yield from _carried_over(nest, exact)
    if terms is nest.terms and len(terms.first) < len(nest.padded_terms.first):
        yield from _with_padding(nest, trials[0])


def _then(f: Flat, cast: Cast, a: Array, b: Array) -> Array:
    return cast(f(a, b))


def _wrapped(dtype: str, rounding: Cast, y: Array) -> Array:
    return rounding(y).astype(np.int64).astype(dtype)


def _clipped(low: float, high: float, rounding: Cast, y: Array) -> Array:
    return rounding(y).clip(low, high)


def _of_the_sum(y: str, right: Array, got: Array) -> Iterator[tuple[Cast, Finding]]:
    for rounding, how in ROUNDINGS.items():
        why = f", as when {y} is an array of integers" if rounding is np.trunc else ""
        yield rounding, Finding("truncated", f"The fraction of each finished sum is {how}{why}.")
    for digits in 1, 2, 3:
        text = f"Each sum is rounded to a multiple of {10**-digits:g}."
        yield partial(np.round, decimals=digits), Finding("truncated", text)
    yield abs, Finding("absolute_value", "Each sum loses its sign: its absolute value is stored.")
    low = got.min() if right.min() < got.min() - 1 else -np.inf
    high = got.max() if right.max() > got.max() + 1 else np.inf
    if (low, high) == (0, np.inf):
        clip = Finding("relu", "Negative sums become 0, as in a ReLU")
    else:
        clip = Finding("saturated", f"Each sum is clipped to {low:g}..{high:g}")
    roundings: dict[Cast, str] = {np.asarray: ""}
    for rounding, how in (roundings | ROUNDINGS).items():
        text = clip.text + (f", and fractions are {how}." if how else ".")
        if low < high:
            yield partial(_clipped, low, high, rounding), clip._replace(text=text)
    for dtype in ("uint8", "int8", "uint16", "int16"):
        text = f"Each sum is stored as {dtype}, which drops its fraction and wraps around."
        for rounding in ROUNDINGS:
            yield partial(_wrapped, dtype, rounding), Finding("integer_wrap", text)
    factor = got @ right / (right @ right)
    how = f"divided by {1 / factor:.4g}" if 0 < factor < 1 else f"multiplied by {factor:.4g}"
    if abs(factor) > 1e-6:
        yield partial(np.multiply, factor), Finding("scaled", f"Each sum is {how}.")


def _each_term(terms: Products, size: int, operator: Flat, a: Array, b: Array) -> Array:
    return terms.total(operator(np.append(a, 0)[terms.first], b[terms.second]), size)


def _largest(terms: Products, size: int, a: Array, b: Array) -> Array:
    largest = np.full(size, -np.inf)
    np.maximum.at(largest, terms.target, np.append(a, 0)[terms.first] * b[terms.second])
    return largest


def _of_each_term(nest: Nest, terms: Products, size: int) -> Candidates:
    a, b = (operand.name for operand in nest.called[:2])
    sets = [terms, nest.padded_terms] if terms is nest.terms else [terms]  # skipped, or zeros
    for form, operator in OPERATORS.items():
        text = f"Each term is {form.format(a=a, b=b)}; it should be {a} * {b}."
        for each in sets:
            yield partial(_each_term, each, size, operator), Finding("wrong_operator", text)
    for (rounding, how), (what, rounded) in product(ROUNDINGS.items(), ROUNDED.items()):
        text = f"The fraction of {what.format(a=a, b=b)} is {how} before it is used."
        yield (
            partial(_each_term, terms, size, partial(rounded, rounding)),
            Finding("truncated", text),
        )
    text = "The largest product is taken, where all should be added up."
    for each in sets:
        yield partial(_largest, each, size), Finding("wrong_operator", text)


def _running(terms: Products, size: int, steps: Array, cast: Cast, a: Array, b: Array) -> Array:
    products = terms.times * a[terms.first] * b[terms.second]
    added = np.bincount(steps * size + terms.target, products, (steps.max(initial=0) + 1) * size)
    total = np.zeros(size)
    for step in added.reshape(-1, size):
        total = cast(total + step)
    return total


def _at_each_step(nest: Nest, terms: Products, size: int) -> Candidates:
    """A running total of an integer type, for each order of the loops around it."""
    second = nest.called[1]
    summed = [axis for axis in range(4) if axis != (nest.roles[2] != OUTPUT)]
    summed = [axis for axis in summed if second.sizes[axis] > 1]
    index = second.index(terms.second)
    for loops in (list(each) for count in (3, 2, 1) for each in permutations(summed, count)):
        steps = np.ravel_multi_index(index[loops], [second.sizes[axis] for axis in loops])
        for rounding, how in ROUNDINGS.items():
            text = (
                f"The running total is an integer: its fraction is {how} each time that something "
                "is added."
            )
            for order in steps, steps.max(initial=0) - steps:
                yield partial(_running, terms, size, order, rounding), Finding("integer_sum", text)


def _carried(addresses: Array, y: Array) -> Array:
    carried = np.empty_like(y)
    carried[addresses] = y[addresses].cumsum(axis=1)
    return carried


def _carried_over(nest: Nest, exact: Flat) -> Candidates:
    """A total that starts outside some loops over the result, for each order of those loops."""
    result = nest.result
    addresses = np.tensordot(result.steps(), np.indices(result.sizes), 1)
    axes = [axis for axis in range(4) if result.sizes[axis] > 1]
    for loops in (each for count in range(1, 5) for each in permutations(axes, count)):
        runs = np.moveaxis(addresses, loops, range(-len(loops), 0))
        runs = runs.reshape(-1, np.prod(runs.shape[-len(loops) :]))
        text = (
            f"The total is not set back to 0 for each cell of {result.name}: it is carried on "
            f"through the {' and '.join(result.nouns[axis] + 's' for axis in loops)}."
        )
        yield partial(_then, exact, partial(_carried, runs)), Finding("carried_sum", text)


def _with_padding(nest: Nest, trial: Observation) -> Candidates:
    def padded_with(value: float, a: Array, b: Array) -> Array:
        return nest.padded_terms.run(np.append(a, value), b, nest.result.size)

    unit = padded_with(1, 0 * trial.a, trial.b)
    value = (trial.got - padded_with(0, trial.a, trial.b)) @ unit / (unit @ unit)
    text = f"The padding holds {value:.4g}; it should hold 0."
    yield partial(padded_with, value), Finding("padding_value", text)

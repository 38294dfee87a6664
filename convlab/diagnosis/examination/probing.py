"""Find out which products a function adds into which cell, from few calls.

A probe switches on some pixels and some weights, and gives each a random whole number, twice. If a
cell receives one product, the ratio of its two results tells which. The filters of a layer write
to different cells, so one probe takes the same tap of them all. Where a cell receives several
products, smaller probes take them apart, and what is known already is subtracted.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from convlab.core.layouts import Array
from convlab.diagnosis.call import FILTER, OUTPUT
from convlab.diagnosis.examination.calls import Flat
from convlab.diagnosis.examination.nest import NO_PRODUCTS, Nest, Products


class ProbeValues(NamedTuple):
    """The ranges of the random numbers, and how many calls a probe makes."""

    pixels: tuple[int, int]
    weights: tuple[int, int]
    calls: int


# Each factor is exact in float16, and float32 adds up dozens of their products exactly.
WIDE = ProbeValues((2**8, 2**11), (1, 2**7), calls=2)
# Even a product is exact in any 16-bit format. It tells less, so it takes more calls.
NARROW = ProbeValues((1, 17), (1, 17), calls=8)
EACH_WEIGHT = 0
SPLITS = (2, 3, EACH_WEIGHT, 5, 7, 11, 13, 23)  # a number deals the pixels into so many heaps


class _Probe(NamedTuple):
    a: Array  # (calls, pixels), and zero where it is switched off
    b: Array
    results: Array


def measure(f: Flat, nest: Nest, size: int, codes: ProbeValues) -> Products | None:
    """The products in a result of `size` cells, or None if it is not a sum of a few products."""
    if size == 0:
        return NO_PRODUCTS
    first, second, _ = nest.called
    rng, pixels, splits = np.random.default_rng(0), np.arange(first.size), list(SPLITS)

    def probe(on_in_a: Array, on_in_b: Array) -> _Probe:
        a, b = (np.zeros((codes.calls, each.size), int) for each in (first, second))
        a[:, on_in_a] = rng.integers(*codes.pixels, (codes.calls, len(on_in_a)))
        b[:, on_in_b] = rng.integers(*codes.weights, (codes.calls, len(on_in_b)))
        return _Probe(a, b, np.array(list(map(f, a, b))))

    def parts(weights: Array) -> Iterator[tuple[int, Array, Array]]:
        for split in list(splits):
            if split == EACH_WEIGHT:
                yield from ((split, pixels, weight) for weight in weights[:, None])
            else:
                yield from ((split, pixels[heap::split], weights) for heap in range(split))

    found = []
    for weights in _side_by_side(nest):
        whole = probe(pixels, weights)
        if not np.all(abs(whole.results - np.rint(whole.results)) < 0.4):  # NaN fails too
            return None
        terms = _with_singles(whole, NO_PRODUCTS, size)
        for split, *part in parts(weights):
            if not _rest(whole, terms, size).any():
                break
            terms = _with_singles(whole, _with_singles(probe(*part), terms, size), size)
            if not _rest(whole, terms, size).any():  # the next tap will want the same split
                splits.insert(0, splits.pop(splits.index(split)))
        if _rest(whole, terms, size).any():
            return None
        found.append(terms)
    return Products(*np.hstack(found))


def _side_by_side(nest: Nest) -> Array:
    """The second argument's addresses, in sets that should never meet in one cell."""
    second = nest.called[1]
    axis = 0 if nest.roles[1:] == (FILTER, OUTPUT) else 1
    addresses = np.tensordot(second.steps(), np.indices(second.sizes), 1)
    return np.moveaxis(addresses, axis, -1).reshape(-1, second.sizes[axis])


def _rest(probe: _Probe, known: Products, size: int) -> Array:
    expected = [known.run(a, b, size) for a, b in zip(probe.a, probe.b, strict=True)]
    return np.rint(np.nan_to_num(probe.results - expected).clip(-(2**30), 2**30)).astype(np.int64)


def _with_singles(probe: _Probe, known: Products, size: int) -> Products:
    """`known`, and the product in each cell that has just one more."""
    first, second = (each.ravel() for each in np.meshgrid(*(v[0].nonzero()[0] for v in probe[:2])))
    if len(first) == 0:
        return known
    products, rest = probe.a[:, first] * probe.b[:, second], _rest(probe, known, size)
    ratios, place, repeats = np.unique(_ratios(products), return_index=True, return_counts=True)
    cells = np.flatnonzero(rest.all(axis=0))
    seen = _ratios(rest[:, cells])
    nearest = ratios.searchsorted(seen).clip(max=len(ratios) - 1)
    times, left_over = np.divmod(rest[0, cells], products[0, place[nearest]])
    single = (ratios[nearest] == seen) & (repeats[nearest] == 1) & (left_over == 0)
    return known.plus(
        Products(first[place[nearest]], second[place[nearest]], cells, times).where(single)
    )


def _ratios(values: Array) -> Array:
    """One number for each column, which is the same for all multiples of that column."""
    return sum(np.pi**call * (row / values[0]) for call, row in enumerate(values[1:]))

"""Which passes of the loops never count, and which count that should not."""

from collections.abc import Iterator, Sequence
from itertools import combinations, permutations

import numpy as np

from convlab.core.layouts import Array
from convlab.diagnosis.call import IMAGE, OUTPUT
from convlab.diagnosis.examination.addresses import NO_FORMULA, Fit
from convlab.diagnosis.examination.nest import NOUNS, VARIABLES, Finding, Nest, NestArray, cost
from convlab.diagnosis.words import listed, runs

LIMITS = "NGKCPQRS"
COMPARISONS = {"<": np.less, "<=": np.less_equal, "==": np.equal, "!=": np.not_equal}


def differences(nest: Nest, seen: Array, fits: Sequence[Fit]) -> list[Finding]:
    """What is wrong with the loops' limits and the guards, which may test either index."""
    rules = [fits[IMAGE].rule]
    if not np.array_equal(rules[0], nest.operands[IMAGE].rule):
        rules.append(nest.operands[IMAGE].rule)
    candidates = (list(_differences(nest, seen, fits, rule)) for rule in rules)
    return min(candidates, key=cost)


def _differences(nest: Nest, seen: Array, fits: Sequence[Fit], guarded: Array) -> Iterator[Finding]:
    image, passes, limits = nest.operands[IMAGE], nest.passes, np.array(nest.limits)[:, None]
    within = (seen[:-1] >= 0) & (seen[:-1] < limits)
    for variable in np.flatnonzero(~within.all(axis=1) & ~nest.resized).tolist():
        name, low, high = nest.variable(variable), seen[variable].min(), seen[variable].max()
        text = (
            f"It has terms for {name} from {low} to {high}; {name} should run from 0 to "
            f"{nest.limits[variable] - 1}."
        )
        # Further out, the loop variables were read from an address that is itself wrong.
        is_one_too_many = low in (-1, 0) and high <= nest.limits[variable]
        yield Finding("loop_limit", text, 1 if is_one_too_many else 2 * NO_FORMULA)
    present = np.zeros(passes.shape[1], bool)
    present[np.ravel_multi_index(seen[:-1, within.all(axis=0)], nest.limits)] = True

    pixel = guarded[2:] @ passes
    before, after = pixel < 0, pixel >= np.array(image.sizes[2:])[:, None]
    sides = {"above": before[0], "below": after[0], "left of": before[1], "right of": after[1]}
    outside = (before | after).sum(axis=0)
    unguarded = [side for side, mask in sides.items() if (mask & present & (outside == 1)).any()]
    excused = any("Outside the array" in finding.text for finding in fits[IMAGE].findings)
    if unguarded and not excused:
        text = (
            f"A position {listed(unguarded, 'or')} {image.name} should be skipped, as padding. "
            f"Instead it {fits[IMAGE].border}."
        )
        yield Finding("border_mode", text)

    expected = outside == 0
    targets, result = fits[nest.roles[2]].address @ passes, nest.result
    if fits[nest.roles[2]].findings:
        # Where two cells are sent to one address, the later overwrites the earlier.
        homes = result.steps() @ result.rule @ passes
        taken = np.isin(targets, targets[present]) & ~np.isin(homes, homes[present])
        expected &= ~taken
    if not (expected & present).any():
        yield Finding("missing_terms", "None of the right products is there.", 2 * NO_FORMULA)
    elif (expected & ~present).any():
        present, passes = present[expected], passes[:, expected]
        if overwritten := _overwritten(nest, passes, present, targets[expected]):
            yield overwritten
            return
        yield from _left_out(nest, passes, present, pixel[:, expected], targets[expected])


def _overwritten(nest: Nest, passes: Array, present: Array, targets: Array) -> Finding | None:
    """Whether each cell has only what the last pass of some loops gave it."""
    _, cells = np.unique(targets, return_inverse=True)
    is_last = {}
    for variable, values in enumerate(passes[:-1]):
        last = np.zeros(cells.max() + 1, int)
        np.maximum.at(last, cells, values)
        if (mask := values == last[cells]).sum() < len(mask):
            is_last[variable] = mask
    for loops in (each for count in range(1, 6) for each in combinations(is_last, count)):
        if np.array_equal(np.all([is_last[variable] for variable in loops], axis=0), present):
            which = "one" if nest.spec.flip else "the last"  # a flipped filter is read backwards
            nouns = listed([NOUNS[variable] for variable in loops])
            text = f"Each cell of {nest.result.name} has only the terms of {which} {nouns}."
            return Finding("overwritten_sum", text)
    return None


def _left_out(
    nest: Nest, passes: Array, present: Array, pixel: Array, targets: Array
) -> list[Finding]:
    features = [*passes[:-1], *pixel]
    lost = list(_whole_values(nest, features, present))
    text = f"{np.sum(~present)} of the {len(present)} products are left out. The others are right."
    others = [*_first_cells(nest.result, present, targets), *_comparisons(nest, features, present)]
    candidates = [lost, *([each] for each in others), [Finding("missing_terms", text, NO_FORMULA)]]
    return min(filter(None, candidates), key=cost)


def _whole_values(nest: Nest, features: list[Array], present: Array) -> Iterator[Finding]:
    """Cover the missing passes, if that can be done, with values of variables, rows or columns."""
    gone = [np.setdiff1d(values, values[present]) for values in features]
    covers = [np.isin(*pair) for pair in zip(features, gone, strict=True)]
    missing = ~present
    if not np.any(covers, axis=0)[missing].all():
        return
    while missing.any():
        counts = np.array([(cover & missing).sum() for cover in covers])
        best = np.flatnonzero(counts == counts.max())[::-1].tolist()
        if (first := best[0 if np.any(nest.spec.padding) else -1]) < len(VARIABLES):
            yield _short_loop(nest, first, gone[first])
        else:
            yield _tight_guard(nest, first - len(VARIABLES), gone[first])
        missing = missing & ~covers[first]


def _first_cells(result: NestArray, present: Array, targets: Array) -> Iterator[Finding]:
    """A flat range of cells, or of threads, that ends early."""
    if 0 <= targets[present].max() < (end := targets[~present].min()) < result.size:
        text = f"Only the first {end} of the {result.size} cells of {result.name} get a sum."
        yield Finding("unwritten_cells", text, 2.1)


def _comparisons(nest: Nest, features: list[Array], present: Array) -> Iterator[Finding]:
    """A guard or a loop that compares two variables."""
    names = [*map(nest.variable, range(len(VARIABLES))), "the row", "the column"]
    varying = [pair for pair in zip(names, features, strict=True) if np.ptp(pair[1])]
    for (one, a), (other, b) in permutations(varying, 2):
        for words, holds in COMPARISONS.items():
            if np.array_equal(holds(a, b), present):
                text = f"A product counts only where {one} {words} {other}. All of them should."
                yield Finding("guard", text, 2.4)


def _short_loop(nest: Nest, variable: int, gone: Array) -> Finding:
    name, noun, limit = nest.variable(variable), NOUNS[variable], nest.limits[variable]
    kept = np.setdiff1d(np.arange(limit), gone)
    written = nest.result.rule[:, variable].any() and not (nest.roles[2] == IMAGE and variable > 3)
    if VARIABLES[variable] in "pq":
        noun = f"{noun} of {nest.operands[OUTPUT].name}"
    if VARIABLES[variable] in "rs" and nest.spec.flip:
        noun += " after the flip"
    never = "never computed" if written else "never read"
    if gone.tolist() == [limit - 1]:
        text = f"The last {noun} is {never}: {name} stops at {limit - 2}"
    elif gone.tolist() == [0]:
        text = f"The first {noun} is {never}: {name} starts at 1"
    else:
        text = f"Not every {noun} is {never.split()[1]}: {name} is only {runs(kept)}"
    text += f", and should run from 0 to {LIMITS[variable]} - 1 = {limit - 1}."
    return Finding("loop_limit", text)


def _tight_guard(nest: Nest, axis: int, gone: Array) -> Finding:
    image = nest.operands[IMAGE]
    noun, size = image.nouns[2 + axis], image.sizes[2 + axis]
    lost = f"{noun}s {runs(gone)}" if len(gone) > 1 else f"{noun} {gone[0]}"
    return Finding("guard", f"Of the {size} {noun}s of {image.name}, it never reads {lost}.")

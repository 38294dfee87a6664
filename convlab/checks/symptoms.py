"""Explainers that read only the results. What each says holds on every case that has one."""

from itertools import permutations

import numpy as np

from convlab.checks.compare import as_numbers, items_beside, same
from convlab.checks.faults import output_of
from convlab.checks.trial import Cause, Evidence, Trial


def _trials(evidence: Evidence) -> list[Trial]:
    """Those with a result. None at all if the failure that is shown has no result."""
    return [] if evidence.first_wrong.failure else evidence.with_results


def bad_view(evidence: Evidence) -> Cause | None:
    view = evidence.bad_view
    return Cause(view.mistakes, view.advice) if view else None


def stored_result(evidence: Evidence) -> Cause | None:
    trials = _trials(evidence)
    if len(trials) < 3 or not all(same(trial.got, trials[0].right) for trial in trials):
        return None
    return Cause(("hard_coded",), "It gives the first case's result for every input.")


def lost_fractions(evidence: Evidence) -> Cause | None:
    """The answer is wrong on just those cases whose inputs have fractions."""

    def has_fractions(value: object) -> bool:
        return isinstance(value, np.ndarray) and bool(np.any(value != np.round(value)))

    fractional = [t for t in _trials(evidence) if any(map(has_fractions, t.case.values()))]
    wrong = [trial for trial in _trials(evidence) if not trial.is_right]
    if not 1 < len(wrong) == len(fractional) < len(evidence.trials):
        return None
    if any(trial.is_right for trial in fractional):
        return None
    text = (
        "It is right whenever the inputs are whole numbers, and wrong whenever they have "
        "fractions. An integer, or an array of integers, drops the fraction of what it is given."
    )
    return Cause(("integer_sum",), text)


def float16_result(evidence: Evidence) -> Cause | None:
    """Values that are all near the right ones, and that float16 holds, as it does not those."""
    count = 0
    for trial in (trial for trial in _trials(evidence) if not trial.is_right):
        got, right = as_numbers(trial.got), as_numbers(trial.right)
        if got is None or right is None or got.shape != right.shape:
            return None
        with np.errstate(over="ignore"):
            holds_got, holds_right = (
                np.all(each.astype(np.float16) == each) for each in (got, right)
            )
        is_near = np.all((abs(got - right) < abs(right).max() / 200) | (abs(right) > 65504))
        if not is_near or not holds_got or holds_right:
            return None
        count += int(np.sum(abs(got) > 2**11))  # smaller whole numbers prove nothing
    text = (
        "The values are near the right ones, but have only the 11 bits of a float16. So the total, "
        "or an array that it passes through, is float16 where it must be wider."
    )
    return Cause(("narrow_sum",), text) if count > 16 else None


def wrong_none(evidence: Evidence) -> Cause | None:
    """The answer is wrong only about when to return None."""
    wrong = [trial for trial in _trials(evidence) if not trial.is_right]
    if not wrong or all(trial.right is not None for trial in evidence.trials):
        return None
    if all(trial.right is None for trial in wrong):
        text = (
            "It is right wherever there is a result, but also gives one where it should be None. "
            "So the test for that is missing, or does not look at everything that can go wrong."
        )
        return Cause(("none_test",), text)
    if all(trial.got is None for trial in wrong):
        return Cause(("none_test",), "It is wrong only where it returns None.")
    return None


def axes_in_another_order(evidence: Evidence) -> Cause | None:
    """The values are right, but transposed or reshaped."""
    pairs = [(as_numbers(trial.got), trial.right) for trial in _trials(evidence)]
    ranks = {getattr(right, "ndim", 0) for _, right in pairs}
    if len(ranks) != 1 or not 0 < (rank := ranks.pop()) <= 6 or any(g is None for g, _ in pairs):
        return None
    for order in permutations(range(rank)):
        if all(same(got.ravel(), right.transpose(order).ravel()) for got, right in pairs):
            if order == tuple(range(rank)):
                text = "The values and their order are right. Only the shape is not."
                return Cause(("output_shape",), text)
            text = f"The values are right, but they are stored with the axes in the order {order}."
            return Cause(("output_layout",), text)
    return None


def steady_error(evidence: Evidence) -> Cause | None:
    """The result, or one item of it, is off by the same amount or factor each time."""
    trials = [trial for trial in _trials(evidence) if not (trial.is_right and trial.right is None)]
    every = [items_beside(trial.got, trial.right) for trial in trials]
    for place, items in enumerate(zip(*every, strict=True) if len(every) > 2 else ()):
        name = f"Item [{place}] of the result" if len(every[0]) > 1 else "The result"
        pairs = [(as_numbers(got), as_numbers(right)) for got, right in items]
        if any(got is None or right is None or got.shape != right.shape for got, right in pairs):
            continue
        got, right = (np.hstack([pair[side].ravel() for pair in pairs]) * 1.0 for side in (0, 1))
        if same(got, right) or not right.any() or not np.isfinite(got).all():
            continue
        largest = abs(right).argmax()
        shift, factor = got[0] - right[0], got[largest] / right[largest]
        if np.allclose(got - right, shift, atol=0):
            text = f"{name} is always {abs(shift):g} too {'large' if shift > 0 else 'small'}."
            return Cause(("off_by_one" if abs(shift) == 1 else "offset",), text)
        if factor and np.allclose(got, factor * right, atol=0):
            times = f"1/{1 / factor:.4g} of" if 0 < factor < 1 else f"{factor:.4g} times"
            return Cause(("scaled",), f"{name} is always {times} the right one.")
    return None


def unwritten_cells(evidence: Evidence) -> Cause | None:
    """What the trace shows of the cells that a kernel leaves as NaN."""
    trace, got = evidence.first_wrong.trace, evidence.first_wrong.got
    if trace is None or not np.isnan(got).any():
        return None
    output, is_nan = output_of(trace), np.isnan(got).ravel()
    writes, reads = trace.write_counts(output).ravel(), trace.read_counts(output).ravel()
    if not writes.any() or not writes[is_nan].any():
        text = "The output starts as NaN, and no thread gave those cells a number, not even 0."
        return Cause(("unwritten_cells",), text)
    if writes[is_nan].all() and reads[is_nan].all():
        text = (
            f"Threads do write those cells, but they also read them. `{output}` starts as NaN, "
            "and NaN plus anything is NaN."
        )
        return Cause(("start_value",), text)
    return None

"""Try each wrong step in each step's place, and tell the one that gives the port's numbers."""

from collections.abc import Container, Iterator
from contextlib import suppress
from itertools import product

import numpy as np

from convlab.core.layouts import Array
from convlab.diagnosis.explain import PORTING_LESSON, see
from convlab.diagnosis.fitting import FLOAT32_NOISE, MOST_VALUES
from convlab.diagnosis.porting import drift, wrong_numbers, wrong_steps, wrong_tensors
from convlab.diagnosis.porting.graph import CONVOLUTIONS
from convlab.diagnosis.porting.stretch import Stretch, WrongStep
from convlab.diagnosis.result import Diagnosis, Explanation
from convlab.diagnosis.words import listed

PROPOSERS = (
    wrong_numbers.of_photo,
    wrong_steps.of_activation,
    wrong_steps.of_shortcut,
    wrong_steps.of_pooling,
    wrong_steps.of_resize,
    wrong_steps.of_batch_norm,
    wrong_steps.extra_step,
    wrong_steps.of_stored_type,
    wrong_tensors.of_inputs,
    wrong_tensors.of_flatten,
    wrong_tensors.of_weights,
    wrong_tensors.of_buffers,
    wrong_tensors.of_unwritten,
    wrong_tensors.of_earlier_convolution,
    wrong_numbers.of_few_bits,
    wrong_numbers.of_int8,
)
MOST_CONVOLUTIONS = 4  # between a step that is tried and the port's tensor, as in a bottleneck
NEARLY_AS_GOOD = 1.1


def replayed(stretch: Stretch, diagnosed: Container[str], noise: float) -> Diagnosis | None:
    """The wrong step that leaves no more than the port's noise, if there is one.

    `diagnosed` holds the convolutions that `diagnose` will look into.
    """
    got, last = stretch.got, stretch.names[-1]
    if not 0 < got.size <= MOST_VALUES:
        return None
    right = stretch.finish(last, stretch[last])
    least, found, others = _miss(got, right) / 2, None, list[str]()
    as_good = min(least / 10, FLOAT32_NOISE * _miss(got, 0 * got))
    for name, step, y in _trials(stretch, diagnosed):
        if (miss := _miss(got, y)) * NEARLY_AS_GOOD + as_good < least:  # of equals, the first
            least, found, others = miss, (name, step, y), []
        elif found and miss < least * NEARLY_AS_GOOD + as_good and step.id == found[1].id:
            others.append(stretch.label(name))
    if found is None:
        return None
    name, step, y = found
    share = 0.02  # of the error. It is more where the port has rounded in ways that we cannot see
    if stretch.is_int8 or step.id == "narrow_operands":
        share = 0.25 if stretch.is_int8 else 0.5
    allowed = max(noise, drift.LEAST_MISTAKE, share * min(drift.error(got, right), 1))
    if drift.error(got, y) > allowed:
        return None
    places = listed([*dict.fromkeys([stretch.label(name), *others])], "or")
    text = f"At {places}: {step.what}\nFix: {step.fix}\n{see(PORTING_LESSON)}"
    return Diagnosis(
        "explained",
        explanations=(Explanation((step.id,), text),),
        got=got,
        right=right,
        _summary=f"Explained: {step.id} gives your numbers.",
        _wrong=~(abs(got - right) <= 2 * abs(got - y).max()) if got.shape == right.shape else None,
        _layout="NKPQ",
    )


def _trials(stretch: Stretch, diagnosed: Container[str]) -> Iterator[tuple[str, WrongStep, Array]]:
    """Each step's name, a wrong value for it, and the last tensor that follows from that."""
    ops = [stretch.nodes[name].op for name in stretch.names]
    names = [
        name
        for place, name in enumerate(stretch.names)
        if sum(op in CONVOLUTIONS for op in ops[place:]) <= MOST_CONVOLUTIONS
        or ops[place] == "Input"
    ]
    names = [name for name in names if name not in stretch.proved]
    for propose, name in product(PROPOSERS, reversed(names)):
        if propose is wrong_tensors.of_earlier_convolution and name in diagnosed:
            continue
        with suppress(ValueError, LookupError):  # the step has other operands than usual
            for step in propose(stretch, name):
                values = [step.value]
                if stretch.is_int8 and name != stretch.names[-1]:  # it may saturate unseen
                    values.append(step.value.clip(stretch[name].min(), stretch[name].max()))
                with suppress(ValueError):  # a later step does not take this shape
                    yield from ((name, step, stretch.finish(name, value)) for value in values)


def _miss(got: Array, y: Array) -> float:
    """The root mean square of the difference. Values that are not finite must be so in both."""
    is_finite = np.isfinite(got)
    if got.shape != y.shape or np.any(is_finite != np.isfinite(y)) or not is_finite.any():
        return np.inf
    return float(np.sqrt(np.mean(np.square((got - y)[is_finite], dtype=float))))

"""`examine`: call the function, find a rule, and believe it only if it predicts other calls."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from math import prod
from typing import Any

import numpy as np

from convlab.core.errors import ShapeError
from convlab.core.layouts import Array, Shape
from convlab.core.parsing import conv_spec, transposed_spec
from convlab.core.settings import PaddingLike, PairLike, parse_shape
from convlab.diagnosis.examination import arithmetic, probing, report
from convlab.diagnosis.examination.calls import (
    Flat,
    FlatFunction,
    NoResult,
    Observation,
    random_calls,
)
from convlab.diagnosis.examination.nest import Finding, Nest, Products
from convlab.diagnosis.examination.result import Examination
from convlab.diagnosis.interface import diagnose
from convlab.diagnosis.precision import TF32

MOST_PRODUCTS, MOST_CELLS, MOST_TAPS = 300_000, 50_000, 600


def examine(
    f: Callable[[Array, Array], Any],
    input_shape: Sequence[int],
    filter_shape: Sequence[int],
    stride: PairLike = 1,
    padding: PaddingLike = 0,
    dilation: PairLike = 1,
    groups: int = 1,
    *,
    layout: str = "NCHW",
    filter_layout: str | None = None,
    flip: bool = False,
) -> Examination:
    """Measure what `f(x, w)` computes, and say how it differs from `conv2d(x, w, ...)`.

    `f` is called a few dozen times, with float32 arrays of these shapes. Small sizes that all
    differ work best, such as (2, 3, 7, 9) and (5, 3, 2, 4). The result's `.verdict` is one of

    "correct"      it gave the right result every time
    "explained"    `.text` says what differs, and `.reproduce(x, w)` gives what `f` would
    "unexplained"  it raises, or follows no rule that was found
    """
    settings = {"stride": stride, "padding": padding, "dilation": dilation, "groups": groups}
    options = {"layout": layout, "filter_layout": filter_layout, "flip": flip}
    return examine_as("forward", f, input_shape, filter_shape, **settings, **options)


def examine_as(
    of: str, f: Any, input_shape: Sequence[int], filter_shape: Sequence[int], **settings: Any
) -> Examination:
    """`examine` for "transposed", f(x, w); "backward_data", f(dy, w); "backward_filter", f(x, dy).

    The gradients take the shapes of the forward call.
    """
    if not callable(f):
        raise TypeError(
            f"examine takes the function itself, f and not f(x, w), but got a {type(f).__name__}. "
            "If a result is all you have, use diagnose."
        )
    shapes = parse_shape("input_shape", input_shape), parse_shape("filter_shape", filter_shape)
    if len(shapes[0]) not in (2, 4):
        raise ShapeError(
            f"examine takes images, (N, C, H, W) or (H, W), not {shapes[0]}. Wrap your function: "
            "for vectors, examine(lambda x, w: [f(x[0], w[0])], (1, 9), (1, 3)), and for one image "
            "with channels, give the shapes a first axis of 1 in the same way."
        )
    spec = (transposed_spec if of == "transposed" else conv_spec)(*shapes, **settings)
    nest = Nest.of(of, spec, plain=len(shapes[0]) == 2)
    _check_size(nest)
    try:
        with np.errstate(all="ignore"):
            return _examined(
                FlatFunction(f, nest), nest, partial(_catalogue_ids, of, nest, settings)
            )
    except NoResult as problem:
        headline = "Unexplained: your function gives no result to measure."
        return Examination("unexplained", reason=str(problem), _headline=headline, _nest=nest)


def _check_size(nest: Nest) -> None:
    sizes = {
        "multiplications": (prod(nest.limits), MOST_PRODUCTS),
        "values in an array": (max(operand.size for operand in nest.operands), MOST_CELLS),
        "weights in a filter": (nest.spec.terms_per_output, MOST_TAPS),
    }
    for what, (size, most) in sizes.items():
        if not 0 < size <= most:
            raise ShapeError(
                f"examine takes from 1 to {most:,} {what}, and these shapes have {size:,}. A slip "
                "shows best at small sizes that all differ, such as (2, 3, 7, 9) and (5, 3, 2, 4)."
            )


def _catalogue_ids(
    of: str, nest: Nest, settings: dict[str, Any], call: Observation, shape: Shape
) -> tuple[str, ...]:
    """The ids that `diagnose` gives for one call, so that a slip has the same id from both."""
    first, second, result = nest.called
    arrays = {first.name: call.a.reshape(first.shape), second.name: call.b.reshape(second.shape)}
    if of in ("backward_data", "backward_filter"):
        arrays["x" if of == "backward_data" else "w"] = np.zeros(result.shape)
    given = {name: array.astype(np.float32) for name, array in arrays.items()}
    with suppress(ShapeError):  # no convolution gives a result like it
        got = call.got.reshape(shape).astype(np.float32)
        for explanation in diagnose(**given, got=got, of=of, **settings).explanations:
            return explanation.mistakes
    return ()


def _examined(f: FlatFunction, nest: Nest, named: Callable[..., tuple[str, ...]]) -> Examination:
    calls, result = list(random_calls(f, nest)), nest.result
    first, shape, right = calls[0], f.shape or (), partial(nest.terms.run, size=result.size)
    sample = first.got.reshape(shape), right(first.a, first.b).reshape(result.shape)
    outcome = partial(Examination, _nest=nest, _sample=sample)

    def predicts(rule: Flat) -> bool:
        return all(call.fits(rule(call.a, call.b)) for call in calls)

    def shaped(rule: Flat) -> Flat:
        return lambda a, b: rule(a, b).reshape(shape)

    def explained(
        rule: Flat, findings: list[Finding], terms: Products | None = None
    ) -> Examination:
        return outcome(
            "explained",
            kinds=tuple(dict.fromkeys(finding.kind for finding in findings if finding.kind)),
            reason="\n".join(finding.text for finding in findings),
            _headline="Explained: this is how your function differs from the convolution.",
            _rule=shaped(rule),
            _catalogue_ids=partial(named, first, shape),
            _terms=terms,
        )

    if comparable := shape in (result.shape, (result.size,)):
        headline = f"Correct: it is right on {len(calls)} random inputs of these shapes"
        doubt = "".join(report.coincidences(nest, "hide a slip"))
        correct = partial(outcome, "correct", reason=doubt, _rule=shaped(right))
        if predicts(right):
            return correct(_headline=f"{headline}.")
        for rule, finding in arithmetic.candidates(nest, nest.terms, result.size, calls):
            if predicts(rule):
                return explained(rule, [finding])
        if all(call.fits_in_16_bits(right(call.a, call.b)) for call in calls):
            headline += ", to the two or three digits that 16-bit floats keep."
            return correct(_headline=headline)

    if repeatable := first.fits(f(first.a, first.b)):
        in_16_bits = all(TF32.holds(call.got[np.isfinite(call.got)]) for call in calls)
        for rule, terms, findings in _measured_rules(f, nest, calls, in_16_bits):
            if predicts(rule) or all(c.fits_in_16_bits(rule(c.a, c.b)) for c in calls):
                findings = [
                    *report.differences(nest, terms, shape),
                    *findings,
                    *(report.example(nest, terms) if comparable else []),
                ]
                return explained(rule, findings, terms if comparable else None)
    headline = "Unexplained: your function is wrong, and follows no rule that was found."
    reason = report.symptoms(nest, *sample, repeatable, f.writes_to_input)
    return outcome("unexplained", reason=reason, _headline=headline)


def _measured_rules(
    f: Flat, nest: Nest, calls: list[Observation], in_16_bits: bool
) -> Iterator[tuple[Flat, Products, list[Finding]]]:
    """What the result starts as, plus f's own products: added up exactly, or in some other way."""
    zeros = 0 * calls[0].a, 0 * calls[0].b
    start = f(*zeros)
    size, unwritten = len(start), np.isnan(start)
    copied = f(zeros[0] + 1, zeros[1]) - start == 1 if size == len(zeros[0]) else np.array(False)
    findings = report.start_value(nest, start, copied)

    def before(a: Array) -> Array:
        return start + copied * a if copied.any() else start

    def added(a: Array, y: Array) -> Array:
        return np.where(unwritten, 0, y - before(a))

    def from_start(rule: Flat) -> Flat:
        return lambda a, b: before(a) + rule(a, b)

    measure = partial(probing.measure, lambda a, b: added(a, f(a, b)), nest, size)
    if (terms := (not in_16_bits and measure(probing.WIDE)) or measure(probing.NARROW)) is None:
        return
    yield from_start(partial(terms.run, size=size)), terms, findings
    if len(terms.times):
        calls = [call._replace(got=added(call.a, call.got)) for call in calls]
        for rule, finding in arithmetic.candidates(nest, terms, size, calls):
            yield from_start(rule), terms, [*findings, finding]

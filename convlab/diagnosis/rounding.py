"""The three tolerances of a case: for "correct", for a mistake to fit, and for "rounding"."""

import numpy as np

from convlab.core.layouts import Array
from convlab.diagnosis.case import Case
from convlab.diagnosis.precision import (
    BFLOAT16,
    FLOAT16,
    FLOAT32,
    FLOAT64,
    TF32,
    Format,
    Tolerance,
    format_of,
    largest,
    printed_digits,
    summing,
)

PRINTED = "printed digits"
FRACTION_BITS_BY_CHANCE = 5  # so many may all happen to be zero


def of_inputs(case: Case) -> Tolerance:
    """What `conv2d` itself may be off by, on inputs of these types."""
    return _arithmetic(case, case.number, half_sums=False)


def of_got(case: Case) -> Tolerance:
    """The precision that `got` shows, by its type or, if it has been widened, by its values."""
    if case.is_quantized:  # half a step on either side of either end: see `Tolerance.fits`
        return summing(case.spec.terms_per_output, FLOAT32).plus(floor=0.51 + case.noise)
    return _of_floats(case).plus(floor=case.noise)


def _of_floats(case: Case) -> Tolerance:
    number = min(format_of(case.given), case.number, key=lambda each: each.bits)
    if printed := _printed(case):
        return printed
    for narrow in (BFLOAT16, FLOAT16, FLOAT32):
        if narrow.bits < number.bits and _was_stored_as(case, narrow):
            return _arithmetic(case, narrow)
    if number is FLOAT64 and case.whole_got and not case.whole_inputs:
        number = FLOAT32  # an integer result does not tell what it was computed in
    return _arithmetic(case, number)


def explain(case: Case) -> str | None:
    """The name of the finest arithmetic that accounts for the whole difference, if any does."""
    if (
        not case.comparable
        or case.is_quantized
        or all(a.dtype.kind != "f" for a in (*case.inputs, case.given))
    ):
        return None

    if _fits(case, _arithmetic(case, FLOAT32)):
        return FLOAT32.name
    if (printed := _printed(case)) and _fits(case, printed):
        return PRINTED
    # The bounds are worst cases, so a typical bfloat16 error is within those of the finer formats.
    formats = [FLOAT16, TF32]
    formats.insert(0 if _looks_like(case, BFLOAT16) else 2, BFLOAT16)
    for number in formats:
        stored = number.holds(case.got)
        possible = stored or number is not FLOAT16  # with a wider result, that is TF32
        if (
            possible
            and _fits(case, _arithmetic(case, number))
            and (stored or _spread(case, number))
        ):
            return number.name
    return None


def _fits(case: Case, tolerance: Tolerance) -> bool:
    return case.comparable and not case.wrong(tolerance).any()


def _arithmetic(case: Case, number: Format, half_sums: bool = True) -> Tolerance:
    """Operands and result rounded to a format, as far as it does not hold them already."""
    operands, terms, u = case.operands, case.spec.terms_per_output, number.roundoff
    whole = case.whole_inputs and case.whole_got and not case.intended.epilogue
    sums = FLOAT64 if number is FLOAT64 else FLOAT32
    # Small whole numbers fit float16 by their nature, so they are no sign of a float16 total.
    small = whole and format_of(case.given) is not FLOAT16 and largest(case.got) <= 2**FLOAT16.bits
    if number is FLOAT16 and half_sums and not small:
        sums = FLOAT16
    exact = whole and case.largest_scale <= 2**sums.bits
    tolerance = Tolerance() if exact else summing(terms, sums)
    if number is FLOAT64:  # an FFT spreads its error over all cells, even those with no terms
        return tolerance if exact else tolerance.plus(floor=16 * u * case.largest_scale)

    inexact = sum(not number.holds(a) for a in (operands.x, operands.w))
    inexact = max(inexact, not number.holds(operands.bias))
    if inexact:
        cut = 2 if number is TF32 else 1  # tensor cores may drop bits, not round them
        underflow = terms * number.smallest * (largest(operands.x) + largest(operands.w))
        tolerance = tolerance.plus(inexact * cut * u, floor=underflow)
    if number.holds(case.got) and not (whole and case.largest_scale <= 2**number.bits):
        bias = largest(operands.bias)  # added to a rounded sum, perhaps
        tolerance = tolerance.plus(of_sum=u * (2 if bias else 1), floor=u * bias + number.smallest)
        tolerance = tolerance._replace(largest=number.largest)
    return tolerance


def _printed(case: Case) -> Tolerance | None:
    """Values pasted from a program's output have lost the digits that it did not print."""
    if FLOAT32.holds(case.got) or not (shown := printed_digits(case.typical_got)):
        return None
    digits, decimals = shown
    return _arithmetic(case, FLOAT32).plus(of_sum=5 * 10.0**-digits, floor=0.5 * 10.0**-decimals)


def _was_stored_as(case: Case, number: Format) -> bool:
    """Whether a format holds every value, and not just because the values are simple."""
    if case.given.dtype.kind != "f" or not number.holds(case.got) or number.holds(case.right):
        return False
    if not case.whole_got:
        return True
    # Whole numbers speak of an integer type, unless the format has next to no room for fractions.
    exponents = np.frexp(np.unique(case.typical_got))[1]
    if np.maximum(0, number.bits - exponents).sum() > FRACTION_BITS_BY_CHANCE:
        return False
    coarser_than_integers = len(exponents) > 2 and np.median(exponents) > number.bits + 1
    return bool(coarser_than_integers or _fits(case, _arithmetic(case, number)))


def _sampled(case: Case, number: Format) -> Array:
    """At some cells: got, the right value, its scale, and the value from rounded operands."""

    def rounded(array: Array, *index: Array) -> Array:
        return number.round(array[index].astype(float))

    attempt, parts = case.intended._replace(pixel=rounded, weight=rounded), []
    for batch in case.batches(case.sample(attempt.shape)):
        at = attempt.position(batch[..., 0])
        y = case.operands.sums(attempt, tuple(batch))[0]
        parts.append(np.array([case.got[at], case.right[at], case.scale[at], y], float))
    return np.hstack(parts)


def _looks_like(case: Case, number: Format) -> bool:
    got, right, _, rounded = _sampled(case, number)
    return number.holds(case.got) or largest(got - rounded) < largest(got - right) / 2


def _spread(case: Case, number: Format) -> bool:
    """Whether the errors are as widespread as rounded operands make them. One bad cell is not."""
    fine, (got, right, scale, rounded) = _arithmetic(case, FLOAT32), _sampled(case, number)
    expected, seen = (np.count_nonzero(~fine.fits(y, right, scale)) for y in (rounded, got))
    return bool(4 * seen >= expected)

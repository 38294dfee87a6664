"""Mistakes about the type that a finished sum is kept in."""

from functools import partial

import numpy as np

from convlab.core.layouts import Array
from convlab.diagnosis.advice import Tips
from convlab.diagnosis.attempt import Attempt, Cast, Reader, Running
from convlab.diagnosis.borders import ZERO
from convlab.diagnosis.case import Case
from convlab.diagnosis.catalogue.entry import Stage, Variant, Variants, mistake
from convlab.diagnosis.precision import BFLOAT16, largest
from convlab.diagnosis.words import number

INTEGERS = {
    name: (float(np.iinfo(name).min), float(np.iinfo(name).max))
    for name in ("uint8", "int8", "uint16", "int16", "uint32", "int32", "uint64")
}
ACTIVATIONS: dict[tuple[float, float], str] = {
    (0, 6): "ReLU6",
    (0, 1): "a clamp for display",
    (-1, 1): "a hard tanh",
}
OPENCV_CLIPS = "OpenCV's filter2D clips to the image's type, unless you pass ddepth=cv2.CV_32F."
MOST_STEPS, MOST_STEPS_IN_A_PAIR = 5000, 64


def _then(attempt: Attempt, cast: Cast) -> Attempt:
    return attempt._replace(casts=(*attempt.casts, cast))


@mistake(Stage.CAST, lesson=2)
def truncated(attempt: Attempt, case: Case) -> Variants:
    if case.whole_inputs or not case.whole_got or case.is_quantized:
        return
    like = "zeros_like(x) takes the type of an integer x"
    for cast, how, who in (
        (np.trunc, "cut off, as in an array of integers", ", and so does SciPy's ndimage"),
        (np.rint, "rounded away", ", and so does OpenCV's filter2D"),
        (np.floor, "rounded down, as a division of integers does", ""),
    ):
        yield Variant(
            _then(attempt, cast),
            f"The fractions are {how}.",
            "Give the total and the output a float type.",
            {"y": f"np.{cast.__name__}({{}})"},
            Tips(f"np.{like}{who}.", f"torch.{like}."),
        )


@mistake(Stage.SUM, lesson=2, vague=True)
def integer_sum(attempt: Attempt, case: Case) -> Variants:
    spec, every = attempt.spec, tuple(range(attempt.spec.rank + 1))
    if (
        case.whole_inputs
        or not case.whole_got
        or case.is_quantized
        or (attempt.border is not ZERO and spec.of == "backward_data")
    ):
        return
    if spec.terms_per_output > (MOST_STEPS if attempt is case.intended else MOST_STEPS_IN_A_PAIR):
        return
    fix = "Give the total and the output a float type."
    orders = every, (*every[1:], 0), (0, *every[:0:-1]), every[1:], (0,)
    long = (tuple(loop for loop in order if spec.summed[loop] > 1) for order in orders)
    for loops in filter(None, dict.fromkeys(long)):
        what = "The running total is an integer, so a fraction is cut off at every step."
        yield Variant(attempt._replace(running=Running(np.trunc, loops)), what, fix)
    for cast, how in (np.trunc, "cut off"), (np.rint, "rounded away"):
        what = f"The fraction of each product is {how} before it is added."
        if spec.terms_per_output > 1:
            yield Variant(attempt._replace(running=Running(cast, ())), what, fix)


def _wrapping(name: str) -> Cast:
    low, high = INTEGERS[name]
    return lambda y: y - np.floor((y - low) / (high - low + 1)) * (high - low + 1)


@mistake(Stage.CAST, lesson=2, comes_with="truncated")
def integer_wrap(attempt: Attempt, case: Case) -> Variants:
    least, most = case.got_range
    for name, (low, high) in INTEGERS.items():
        if case.whole_got and low <= least and most <= high and _may_leave(case, low, high):
            if case.is_quantized:
                what = f"The rescaled sum is cast to {name}, and wraps around at its limits."
                yield Variant(_then(attempt, _wrapping(name)), what, "Clip it before the cast.")
                continue
            yield Variant(
                _then(attempt, _wrapping(name)),
                f"The sum is kept in {name}, which wraps around outside {low:.0f}..{high:.0f}.",
                "Convert the input to floats first, and keep the output in that type.",
                {"y": f"{{}}.astype(np.int64).astype(np.{name})"},
                Tips("That is x.astype(float).", "That is x.float()."),
            )


@mistake(Stage.SUM, lesson=2, vague=True)
def narrow_operands(attempt: Attempt, case: Case) -> Variants:
    """Numbers that are spoilt before they reach the sum."""
    for operand, (held, array) in enumerate(zip(case.spec.arrays, (case.x, case.w), strict=False)):
        casts: dict[str, Cast] = {}
        if not case.whole_inputs:
            casts["converted to integers, which cuts off its fractions"] = np.trunc
        if array.dtype.kind != "f":
            for name in "int8", "uint8":
                if array.min() < INTEGERS[name][0] or array.max() > INTEGERS[name][1]:
                    casts[f"kept in {name}, in which it wraps around"] = _wrapping(name)
                if np.ndim(zero := case.zero_points.get(held.name, [])) == 0 and zero:
                    casts[f"read as {name}, which it is not"] = partial(_misread, name, int(zero))
        elif attempt is case.intended:
            casts |= _coarser(array)
        for how, cast in casts.items():
            reader = partial(_cast_after, attempt.readers[operand], cast)
            fix = f"Keep {held.name} in a type that holds its values."
            yield Variant(attempt.reading(operand, reader), f"{held.name} is {how}.", fix)
    if attempt is case.intended and not case.whole_inputs:
        cut = partial(BFLOAT16.round, cast=np.trunc)
        pixel, weight = (partial(_cast_after, each, cut) for each in attempt.readers)
        what = "Both operands have too few bits: they are cut to bfloat16, with no rounding."
        yield Variant(attempt._replace(pixel=pixel, weight=weight), what, "Keep more bits.")
    product = np.result_type(case.x, case.w).name
    if product in INTEGERS and attempt.border is ZERO:
        yield Variant(
            attempt._replace(running=Running(_wrapping(product), ())),
            f"Each product is worked out in {product}, and wraps around before it is added.",
            "Convert the input to floats before you multiply.",
        )


def _misread(name: str, zero_point: int, centred: Array) -> Array:
    return _wrapping(name)(centred + zero_point) - zero_point


def _to_multiples(cast: Cast, step: Array, values: Array) -> Array:
    return cast(values / step) * step


def _coarser(array: Array) -> dict[str, Cast]:
    """Quantized with one scale, or in fixed point."""
    top = largest(array) or 1.0
    steps = {f"rounded to {bits}-bit integers": top / (2 ** (bits - 1) - 1) for bits in (8, 6, 4)}
    steps |= {f"rounded to {bits} bits after the point": 2.0**-bits for bits in range(2, 13)}
    steps |= {f"rounded to {digits} decimals": 10.0**-digits for digits in range(1, 7)}
    return {how: partial(_to_multiples, np.rint, step) for how, step in steps.items()}


@mistake(Stage.CAST, lesson=22, vague=True)
def fixed_point(attempt: Attempt, case: Case) -> Variants:
    values = np.unique(case.typical_got)
    if attempt is case.intended and not case.whole_got and len(values) > 2:
        top = float(abs(values).max())
        step = top / np.rint(top / np.diff(values).min())
        if np.allclose(np.rint(values / step), values / step, 0, 0.01):
            for cast, how in (np.rint, "rounded"), (np.floor, "rounded down"), (np.trunc, "cut"):
                what = f"The result has too few bits: it is {how} to multiples of {number(step)}."
                changed = _then(attempt, partial(_to_multiples, cast, step))
                yield Variant(changed, what, "Keep it in floats, or choose a smaller step.")


@mistake(Stage.SUM, lesson=22, vague=True)
def narrow_sum(attempt: Attempt, case: Case) -> Variants:
    """A total of 16 bits. One that wraps and is stored as it is counts as `integer_wrap`."""
    if attempt is case.intended and case.whole_inputs and attempt.border is ZERO:
        clip, every = partial(_clip, low=-(2**15), high=2**15 - 1), range(case.spec.rank + 1)
        totals = {Running(clip, tuple(loops)): "saturates" for loops in (every, [*every[1:], 0])}
        if case.spec.terms_per_output > MOST_STEPS:
            totals = {}
        if attempt.epilogue:
            totals |= {Running(_wrapping("int16"), None): "wraps", Running(clip, None): "saturates"}
        for running, how in totals.items():
            what = f"The total is kept in int16, which has too few bits, and {how}."
            yield Variant(attempt._replace(running=running), what, "Add the products in int32.")
        if (zero := case.zero_points.get("x")) is not None:
            what = "Pairs of uint8 * int8 products saturate in int16, as in x86's pmaddubsw."
            fix = "Widen to 16 bits before you multiply, or keep the weights within 7 bits."
            for unsigned in zero, zero + 128:
                yield Variant(attempt._replace(running=Running(clip, None, unsigned)), what, fix)


def _cast_after(inner: Reader, cast: Cast, *where: Array) -> Array:
    return cast(np.asarray(inner(*where), float))


def _clip(y: Array, low: float, high: float) -> Array:
    return np.minimum(np.maximum(y, low), high)


@mistake(Stage.CAST, lesson=2, comes_with="truncated")
def saturated(attempt: Attempt, case: Case) -> Variants:
    """A clipped result touches a limit."""
    least, most = case.got_range
    is_image = case.whole_got and case.x.dtype.kind == "u" and most <= np.iinfo(case.x.dtype).max
    tips = Tips(OPENCV_CLIPS if is_image else "")
    keep, before = (
        "Keep the output in a float type.",
        "If that is meant, take the result before it.",
    )
    clips = [
        (low, high, f"The result is clipped to {low:.0f}..{high:.0f}.", keep)
        for low, high in INTEGERS.values()
        if low <= least and most <= high and (most == high or least == low < 0)
    ][:1]
    if least == 0 and not clips:
        where = "a ReLU or an unsigned image" if is_image else "a ReLU"
        clips.append(
            (0, np.inf, f"Negative sums become 0, as in {where}.", keep if is_image else before)
        )
    if least == case.zero_points.get("got", 0) != 0:
        clips = [(least, np.inf, "Negative sums become the zero point, as in a ReLU.", before)]
    for (low, high), name in ACTIVATIONS.items():
        if low <= least and most == high:
            clips.append(
                (low, high, f"The result is clipped to {low}..{high}, as by {name}.", before)
            )
    for low, high, what, fix in clips:
        code = {"y": f"np.clip({{}}, {low:.0f}, {int(high) if high < np.inf else None})"}
        yield Variant(_then(attempt, partial(_clip, low=low, high=high)), what, fix, code, tips)


@mistake(Stage.CAST, lesson=2, vague=True)
def absolute_value(attempt: Attempt, case: Case) -> Variants:
    if case.got_range[0] >= 0 and not attempt.casts:
        what = "Each sum loses its sign: its absolute value is stored."
        yield Variant(_then(attempt, abs), what, "Store the sum as it is.", {"y": "abs({})"})


def _may_leave(case: Case, low: float, high: float) -> bool:
    """Whether a sum may leave a type's range, with room for another mistake to enlarge it."""
    return low == 0 or case.largest_scale * 16 > high

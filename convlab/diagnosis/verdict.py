"""Try the verdicts of `diagnose` in order."""

from dataclasses import replace
from typing import Any

import numpy as np

from convlab.core.errors import ShapeError
from convlab.core.layouts import AXES
from convlab.core.modules import read_module
from convlab.diagnosis import pattern, rounding
from convlab.diagnosis.arguments import make_case, opened
from convlab.diagnosis.call import Call
from convlab.diagnosis.case import MOST_TERMS, Case
from convlab.diagnosis.epilogue import Epilogue
from convlab.diagnosis.explain import explanation, fitted_explanation, see
from convlab.diagnosis.precision import Tolerance
from convlab.diagnosis.probe import Probe
from convlab.diagnosis.result import Diagnosis, Explanation, Verdict
from convlab.diagnosis.search import BITS_FOR_ONE, BITS_FOR_TWO, Candidate, evidence, ids, search
from convlab.quantized import Quantized

MOST_SATURATED = 0.1  # of a quantized result. A calibrated scale clips only a few outliers
ROUNDINGS = {
    "float32": "float32 arithmetic explains. It keeps about 7 digits.",
    "float16": "float16 arithmetic explains. It keeps about 3 digits, as TF32 does, and "
    "overflows past 65504.",
    "TF32": "TF32 arithmetic explains. It rounds the operands to about 3 digits, as float16 does, "
    "and cuDNN may use it for float32 on Ampere and later GPUs.",
    "bfloat16": "bfloat16 arithmetic explains. It keeps about 2 digits.",
    rounding.PRINTED: "float32 arithmetic and the few digits that were printed explain.",
}


def with_layer(values: dict[str, Any], call: Call) -> tuple[dict[str, Any], Call, Epilogue | None]:
    """Put a PyTorch layer's weights and settings in place of the layer, `values["w"]`."""
    module = values["w"]
    own = "stride", "padding", "dilation", "groups", "output_padding", "padding_mode"
    layer = read_module(
        module, bias=values.get("bias"), **{name: getattr(call, name) for name in own}
    )
    if layer.transposed and call.of not in ("forward", "transposed"):
        raise ShapeError(f"diagnose takes a transposed layer's result, but not its {call.of}.")
    values = values | {"w": layer.w} | ({} if layer.bias is None else {"bias": layer.bias})
    call = call._replace(
        of="transposed" if layer.transposed else call.of,
        filter_layout=AXES[layer.w.ndim - 2][1],  # whatever the layout of x
        padding_mode=layer.padding_mode,
        **layer.settings,
    )
    if hasattr(module, "zero_point"):  # a quantized layer has its result's scale
        got = opened("got", values["got"])
        if isinstance(got, np.ndarray) and got.dtype.kind != "f":
            values["got"] = Quantized(got, module.scale, module.zero_point)
    has_relu = type(module).__name__.startswith("ConvReLU")
    return values, call, Epilogue(low=0) if has_relu else None


def first_verdict(
    values: dict[str, Any],
    call: Call,
    has_channels: bool = False,
    epilogue: Epilogue | None = None,
    noise: float = 0.0,
    is_suspect: bool = False,
) -> Diagnosis:
    """The first verdict that holds. The arguments are those of `make_case`.

    A suspect is a layer that is further off than its peers in a model. An error that rounding could
    excuse is then a mistake, if a fit explains it.
    """
    with np.errstate(all="ignore"):  # NaN and overflow are things to diagnose
        case, notes = make_case(values, call, has_channels, epilogue, noise)
        diagnosis = _within_a_step(case) if case.is_quantized else None
        diagnosis = _judged(case, is_suspect) if diagnosis is None else diagnosis
    return replace(diagnosis, _notes=(*diagnosis._notes, *notes))


def _within_a_step(case: Case) -> Diagnosis | None:
    """The verdict on a quantized result, if it is right but for its rounding."""
    if not case.comparable or not case.got.size:
        return None
    steps = case.got - np.rint(case.right)
    if abs(steps).max() > 1 or abs(steps.mean()) > 0.75:  # no rounding moves every value one way
        return None
    if np.all(abs(case.got - case.right) <= 0.501):
        diagnosis = _diagnosis(
            case, "correct", "Correct: every integer matches.", Tolerance(floor=1.5)
        )
    else:
        summary = (
            f"Rounding: {np.count_nonzero(steps)} of {steps.size} values are off by one step, and "
            "none by more. Runtimes round the rescaled sum in different ways."
        )
        diagnosis = _diagnosis(case, "rounding", summary, Tolerance(floor=1.5))
        diagnosis = replace(diagnosis, precision="one step")
    limits = np.iinfo(case.got.dtype)
    at_limit = np.isin(case.got, [limits.min, limits.max]) & (case.got != case.zero_points["got"])
    if at_limit.mean() < MOST_SATURATED:
        return diagnosis
    text = (
        f"The result's scale is too small: {at_limit.mean():.0%} of the values are saturated, "
        f"clipped to {limits.min}..{limits.max}.\nFix: Choose the scale and the zero point from "
        f"the range of the real result. A new layer's default scale of 1 seldom suits.\n{see(22)}"
    )
    explained = (Explanation(("saturated",), text),)
    if "x" in case.zero_points:  # the layer is as it was defined, so the port is not at fault
        return replace(diagnosis, explanations=explained)
    summary = "Explained: saturated gives your numbers."
    return replace(diagnosis, verdict="explained", explanations=explained, _summary=summary)


def _judged(case: Case, is_suspect: bool) -> Diagnosis:
    fine = rounding.of_inputs(case)
    is_correct = case.comparable and not case.is_quantized and not case.wrong(fine).any()
    if is_correct and not is_suspect:
        return _correct(case, fine)
    coarse = rounding.of_got(case)
    if found := search(case, coarse):
        if is_suspect:  # a port of a model has its layouts from a library, and seldom an im2col
            found.sort(key=lambda candidate: "im2col_order" in ids(candidate))
        return _explained(case, found, coarse)
    is_wrong = is_suspect or not case.comparable or case.wrong(coarse).any()
    if is_wrong and (fitted := fitted_explanation(case, coarse)):
        summary = f"Explained: {' + '.join(fitted.mistakes)} gives your numbers."
        return replace(_diagnosis(case, "explained", summary, coarse), explanations=(fitted,))
    if is_correct:
        return _correct(case, fine)
    if precision := rounding.explain(case):
        summary = f"Rounding: the values are off by no more than {ROUNDINGS[precision]}"
        return replace(_passed(case, "rounding", summary, coarse), precision=precision)
    return _unexplained(case, coarse if case.comparable and case.wrong(coarse).any() else fine)


def _try_probe(case: Case) -> str:
    names = ", ".join(held.name for held in case.spec.arrays[:2])
    return f"Run your code on {names} = diagnosis.probe, and diagnose that result."


def _correct(case: Case, tolerance: Tolerance) -> Diagnosis:
    summary = "Correct: every value matches."
    if case.given.shape != case.shape:
        summary += f" got has shape {case.given.shape}, and was read as {case.shape}."
    return _passed(case, "correct", summary, tolerance)


def _passed(case: Case, verdict: Verdict, summary: str, tolerance: Tolerance) -> Diagnosis:
    diagnosis, probe = _diagnosis(case, verdict, summary, tolerance), Probe(case)
    if not case.intended.epilogue and (hidden := probe.hidden(tolerance)):
        doubt = f"But this input would hide a mistake: {', '.join(hidden)}. {_try_probe(case)}"
        return replace(diagnosis, probe=probe.arrays, _notes=(doubt,))
    return diagnosis


def _explained(case: Case, found: list[Candidate], tolerance: Tolerance) -> Diagnosis:
    explanations = tuple(
        dict.fromkeys(explanation(case, candidate, tolerance) for candidate in found)
    )
    summary = f"Explained: {' + '.join(explanations[0].mistakes)} gives your numbers."
    probe, notes = Probe(case), []
    separates = len(explanations) > 1 and probe.separates(found)
    if separates:
        notes.append(f"This input cannot tell these apart. {_try_probe(case)}")
    elif len(explanations) > 1:
        notes.append("The numbers cannot tell these apart, so look for each in your code.")
    if evidence(case, tolerance) < BITS_FOR_ONE:
        notes.append("So few distinct values could fit by chance. Confirm it on a richer input.")
    if case.got.size > case.most_cells:
        notes.append(f"That was checked on {case.most_cells:,} of the {case.got.size:,} values.")
    return replace(
        _diagnosis(case, "explained", summary, tolerance),
        explanations=explanations,
        probe=probe.arrays if separates else None,
        _notes=tuple(notes),
    )


def _unexplained(case: Case, tolerance: Tolerance) -> Diagnosis:
    summary = "Unexplained: no known mistake, or pair of them, clearly fits."
    if case.got.any() and case.right.size and evidence(case, tolerance) < BITS_FOR_TWO:
        summary = (
            "Unexplained: got has too few distinct values to prove a cause. Try a larger input."
        )
    lines = [summary, *pattern.describe(case, tolerance)]
    return _diagnosis(case, "unexplained", "\n".join(lines), tolerance)


def _diagnosis(case: Case, verdict: Verdict, summary: str, tolerance: Tolerance) -> Diagnosis:
    shape = case.shape if case.comparable else case.given.shape
    right = np.rint(case.right) if case.is_quantized else case.right.astype(case.dtype, copy=False)
    return Diagnosis(
        verdict,
        got=np.array(case.got.reshape(shape), copy=case.got.size <= MOST_TERMS or None),
        right=right.reshape(case.shape),
        _summary=summary,
        _wrong=case.wrong(tolerance).reshape(shape) if case.comparable else None,
        _layout=case.result.layout,
    )

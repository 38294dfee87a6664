"""Put the mistakes that were found into words, with the user's own numbers."""

import numpy as np

from convlab.diagnosis import permutations, scales, terms
from convlab.diagnosis.case import Case
from convlab.diagnosis.catalogue import LESSONS, Entry, Stage
from convlab.diagnosis.fitting import Data, best, can_fit
from convlab.diagnosis.precision import Tolerance
from convlab.diagnosis.result import CODE, Explanation
from convlab.diagnosis.search import Candidate, ids, outcome
from convlab.diagnosis.words import cell_name, channel_sum, digits_to_differ, number, worked

FITTERS = (  # from the fewest free numbers to the most
    scales.for_all_channels,
    scales.bias_by_position,
    permutations.blocked_input,
    permutations.of_output_channels,
    scales.for_each_output_channel,
    scales.for_each_input_channel,
    terms.run_of_terms,
    permutations.of_input_channels,
    scales.for_both,
)
GRADIENTS_LESSON, QUANTIZED_LESSON, PORTING_LESSON = 9, 22, 23
CHANNELS_LESSON = 1  # whoever makes its mistakes may not know that channels are summed


def explanation(case: Case, candidate: Candidate, tolerance: Tolerance) -> Explanation:
    lines = [" ".join(step.variant.what for step in candidate)]
    lessons = sorted({_lesson(case, step.mistake) for step in candidate})
    sums_channels = case.spec.of == "forward" and case.spec.channels_per_group > 1
    if CHANNELS_LESSON in lessons and sums_channels and not outcome(case, candidate).written:
        lines.append(channel_sum(case))
    if (example := _example(case, candidate, tolerance)) and case.zero_points.get("x"):
        example.insert(0, "With the zero points subtracted:")
    lines += example

    def text(library: str, *more: str) -> str:
        tips = (getattr(step.variant.tips, library, "") for step in candidate)
        fixes = [
            f"Fix: {step.variant.fix} {tip}".strip()
            for step, tip in zip(candidate, tips, strict=True)
        ]
        return "\n".join([*lines, *fixes, *filter(None, more), see(*lessons)])

    kinds = {writer.kind for writer in case.writers.values()}
    kind = next(each for each in ("torch", "cuda", "numpy") if each in kinds)
    full = text(kind, _remedy(case, candidate), _call(case, candidate))
    return Explanation(ids(candidate), full, plain=text(""), for_kernel=text("cuda"))


def see(*lessons: int) -> str:
    return "See " + " and ".join(f'lesson {n:02}, "{LESSONS[n]}"' for n in lessons) + "."


def fitted_explanation(case: Case, tolerance: Tolerance) -> Explanation | None:
    """The simplest scales, offsets or order of channels that give `got`."""
    fit = permutations.blocked_output(case, tolerance)
    if not fit and can_fit(case):
        data = Data(case)
        fit = best(data, (fit for fitter in FITTERS for fit in fitter(data)), tolerance)
        if fit and data.has_stray_relu and fit.y.min() < -fit.y.max() / 1000:
            what = f"{fit.what} Negative sums become 0 too, as in a ReLU."
            fit = fit._replace(mistakes=(*fit.mistakes, "saturated"), what=what)
    if not fit:
        return None
    lesson = QUANTIZED_LESSON if case.zero_points else PORTING_LESSON
    text = f"{fit.what}\nFix: {fit.fix}\n{see(lesson)}"
    return Explanation(fit.mistakes, text, plain=fit.what, for_kernel=fit.what)


def _lesson(case: Case, mistake: Entry) -> int:
    if "x" in case.zero_points and mistake.id in ("padding_value", "narrow_operands"):
        return QUANTIZED_LESSON
    is_general = mistake.stage in (Stage.WINDOW, Stage.SUM, Stage.STORE)
    return GRADIENTS_LESSON if is_general and case.spec.of != "forward" else mistake.lesson


def _remedy(case: Case, candidate: Candidate) -> str:
    """Statements after which the same wrong code gives the right result."""
    remedies = [step.variant.remedy for step in candidate]
    forms = [item for remedy in remedies for item in (remedy or {}).items()]
    if case.zero_points or not all(remedies) or len(dict(forms)) < len(forms):
        return ""
    before, after = (
        "; ".join(
            f"{name} = {form.format(case.writers[name].array(name))}"
            for name, form in forms
            if (name == "got") == late
        )
        for late in (False, True)
    )
    lines = [f"run this before it:\n{CODE}{before}"] if before else []
    lines += [f"run this after it:\n{CODE}{after}"] if after else []
    return "Or keep your code, and " + "\nand ".join(lines)


def _example(case: Case, candidate: Candidate, tolerance: Tolerance) -> list[str]:
    """The first cell that the mistakes change, worked out both ways."""
    attempt, intended = outcome(case, candidate), case.intended
    if attempt.shape == intended.shape and case.comparable:
        position = int(case.wrong(tolerance).argmax())
        cell, source = intended.cell(position), attempt.cell(position)
    else:  # the first cell that both outputs have, and disagree on
        shared = np.ndindex(*np.minimum(np.minimum(attempt.shape, intended.shape), 4))
        for cell in shared:
            position, home = attempt.position(cell), intended.position(cell)
            if not tolerance.fits(float(case.got[position]), case.right[home], case.scale[home]):
                break
        else:
            return []
        source = cell
    got = case.got[position]
    digits = digits_to_differ(got, case.right[intended.position(cell)])
    if attempt.written and not attempt.written(position):
        yours = number(got)
    elif source != cell:
        yours = f"{number(got, digits)}, which belongs at {cell_name(case, source)}"
    else:
        yours = worked(case, attempt, source, digits)
        yours += f", stored as {number(got, digits)}" if attempt.casts or attempt.running else ""
    label = f"your {cell_name(case, cell)}"
    right = worked(case, intended, cell, digits)
    return [f"  {label}: {yours}", f"  {'should be':>{len(label)}}: {right}"]


def _call(case: Case, candidate: Candidate) -> str:
    """The convlab call that gives the user's numbers."""
    attempt = outcome(case, candidate)
    spec, (image, filters, _) = attempt.spec, case.spec.arrays
    if (
        case.intended.epilogue
        or spec.of != "forward"
        or attempt.size != spec.fitted
        or np.min(spec.padding) < 0
    ):
        return ""
    code = {"x": "x", "w": "w", "y": "{}"}
    for step in candidate:
        forms = step.variant.code
        if forms is None or (forms and any(each.kind != "numpy" for each in case.writers.values())):
            return ""
        code |= {name: case.writers[name].array(code[name]) for name in forms if name in "xw"}
        code |= {name: form.format(code[name]) for name, form in forms.items()}
    padded = "np.pad" in code["x"]
    channels_last = image.layout != image.axes
    settings = {
        "stride": (spec.stride, (1,) * spec.rank),
        "padding": (spec.padding, spec.padding if padded else ((0, 0),) * spec.rank),
        "dilation": (spec.dilation, (1,) * spec.rank),
        "groups": (spec.G, 1),
        "layout": (image.layout, image.axes),
        "filter_layout": (
            filters.layout,
            f"K{filters.axes[2:]}C" if channels_last else filters.axes,
        ),
        "flip": (spec.flip, False),
        "padding_mode": ("zeros" if padded else case.call.padding_mode, "zeros"),
    }
    arguments = [code["x"], code["w"], *([] if case.bias is None else ["bias"])]
    arguments += [
        f"{name}={spec.shown(value) if isinstance(value, tuple) else value!r}"
        for name, (value, usual) in settings.items()
        if value != usual
    ]
    return "To reproduce it: " + code["y"].format(
        f"convlab.conv{spec.rank}d({', '.join(arguments)})"
    )

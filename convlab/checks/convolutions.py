"""Have `examine` measure an answer that is meant to be a convolution."""

import re
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from itertools import count, islice
from typing import Any

import numpy as np

from convlab.checks.limits import captured_output, limited
from convlab.checks.raising import CAUGHT
from convlab.checks.trial import Cause, Evidence, Trial
from convlab.core.layouts import Array

RIGHT_FORMULA = re.compile(r"; (it|they) should (?!have shape)[^.]*\.")  # kept for the last hint
NO_FORMULA = re.compile("no simple formula|no sum of the loop")
MOST_WORK = 410_000  # outputs * taps * taps: `examine` runs the answer twice for each tap
MANY_OUTPUTS = 500  # such a case is slow to fit, so it comes last
MOST_SECONDS = 20  # only for an answer that is far slower than any other
# Of `diagnose`'s arguments, the two that the answer multiplies, if they are not x and w.
OPERANDS = {"backward_data": ("dy", "w"), "backward_filter": ("x", "dy")}
NOT_SETTINGS = "x", "w", "dy", "got", "bias", "of"


def diagnose(**arguments: Any) -> dict[str, Any]:
    """Say which convolution an exercise asks for, in the arguments of `convlab.diagnose`."""
    return arguments


def examined_convolution(evidence: Evidence) -> Cause | None:
    """What `examine` finds, if it finds the same at two sizes."""
    if not evidence.exercise.diagnosis:
        return None
    cases = list(islice(_cases_to_examine(evidence), 2))
    if len(cases) < 2:
        return None
    with suppress(*CAUGHT), captured_output():  # the answer may be too strange for `examine`
        found = limited(partial(_examine, evidence, *cases[0]), MOST_SECONDS)
        if not 0 < len(found.kinds) <= 2 or NO_FORMULA.search(found.reason):
            return None
        if found.kinds == ("unwritten_cells",):  # the trace tells more of a NaN
            return None
        again = limited(partial(_examine, evidence, *cases[1]), MOST_SECONDS)
        if again.kinds == found.kinds:
            ids = found.mistakes if found.mistakes == again.mistakes else found.kinds
            text = _in_exercise_terms(found.reason, *cases[0])
            fix = "\n".join(filter(RIGHT_FORMULA.search, text.splitlines()))
            picture = partial(found.picture, or_values=False)  # those are of another case
            return Cause(ids, RIGHT_FORMULA.sub(", which is wrong.", text), picture, fix)
    return None


def _cases_to_examine(evidence: Evidence) -> Iterator[tuple[Trial, dict[str, Any]]]:
    """Wrong cases that are quick enough: first those with the most sizes that differ."""

    def sizes(trial: Trial) -> tuple[int, ...]:
        arrays = (v for v in (*trial.case.values(), trial.right) if isinstance(v, np.ndarray))
        return sum((array.shape for array in arrays), ())

    def order(shape: tuple[int, ...]) -> tuple[int, ...]:
        return wrong[shape].right.size > MANY_OUTPUTS, shape.count(1), -len(set(shape))

    wrong = {sizes(trial): trial for trial in reversed(evidence.with_results) if not trial.is_right}
    for shape in sorted(wrong, key=order):
        trial = wrong[shape]
        arguments = evidence.exercise.diagnosis(got=trial.right, **trial.case)
        if isinstance(arguments, dict):
            w, outputs = arguments["w"], arguments.get("dy", trial.right)
            taps = w.size // len(w) if w.ndim == 4 else w.size
            # The simulator runs all threads at once, so only the taps cost time.
            if (outputs.size if trial.trace is None else 100) * taps**2 <= MOST_WORK:
                yield trial, arguments


def _in_exercise_terms(reason: str, trial: Trial, arguments: dict[str, Any]) -> str:
    """`examine`'s words, with the names that the exercise has for its arrays."""
    names = _names_of_operands(trial, arguments)
    arrays = {role: trial.case[name] for role, name in names.items()} | {"y": trial.right}
    reason = _without_added_axes(reason, arrays)
    if names.get("x", "x") != "x":
        reason = re.sub(r"\by\b(?!\[)", "the result", reason).replace("y[", "result[")
    reason = re.sub(r"\b[xw]\b", lambda name: names.get(name[0], name[0]), reason)
    sizes = (
        f"{name} {value.shape}" if isinstance(value, np.ndarray) else f"{name} = {value}"
        for name, value in trial.case.items()
    )
    reason = re.sub(
        r"The (\w+) index of (\w+) is", r"In effect, the \1 of \2 that counts is", reason
    )
    reason = re.sub(r": \w+\[[^]]*\] stands where [^.]*", "", reason)  # no such code need be there
    return f"Measured from its results, with {', '.join(sizes)}:\n{reason}"


def _without_added_axes(text: str, arrays: dict[str, Array]) -> str:
    """Turn y[0,0,p,q] into y[p,q], where a declaration has added axes for `diagnose`."""

    def shortened(cell: re.Match[str]) -> str:
        index, rank = cell[2].split(","), getattr(arrays.get(cell[1]), "ndim", 0)
        is_added = rank and set(index[:-rank]) == {"0"}
        return f"{cell[1]}[{','.join(index[-rank:])}]" if is_added else cell[0]

    text = text.replace("shape (" + "1, " * (4 - arrays["y"].ndim), "shape (")
    return re.sub(r"\b([xwy])\[([\d,]+)\]", shortened, text)


def _names_of_operands(trial: Trial, arguments: dict[str, Any]) -> dict[str, str]:
    """For each of the two arrays that are multiplied: its name in `diagnose`, and in the case."""
    arrays = {name: value for name, value in trial.case.items() if isinstance(value, np.ndarray)}
    return {
        role: next(name for name in arrays if np.shares_memory(arrays[name], arguments[role]))
        for role in OPERANDS.get(arguments.get("of", "forward"), ("x", "w"))
    }


def _examine(evidence: Evidence, trial: Trial, arguments: dict[str, Any]) -> Any:
    """Call `examine_as` on the answer, with one case's shapes and settings and no bias."""
    from convlab.diagnosis.examination import examine_as  # it is slow to load

    of, case = arguments.get("of", "forward"), trial.case
    arrays = {name: value for name, value in case.items() if isinstance(value, np.ndarray)}
    first, second = _names_of_operands(trial, arguments).values()
    without_bias = case | {name: 0 * array for name, array in arrays.items()}
    missing_axes = arguments["x"].ndim - trial.right.ndim

    calls, taps = count(), arguments["w"].size // len(arguments["w"])

    def f(a: Array, b: Array) -> Any:
        if next(calls) > (3 if trial.trace else 30) * max(taps, 16) + 20:
            raise ValueError("An answer whose products are this hard to part would take too long.")
        given = {first: a.reshape(case[first].shape), second: b.reshape(case[second].shape)}
        [(got, *_)] = evidence.exercise.run(evidence.answer, [without_bias | given])
        return np.asarray(got)[(None,) * missing_axes]

    settings = {name: value for name, value in arguments.items() if name not in NOT_SETTINGS}
    return examine_as(of, f, arguments["x"].shape, arguments["w"].shape, **settings)

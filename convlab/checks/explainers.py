"""Why an answer is wrong: one list of explainers, for Python and CUDA C alike.

An explainer takes the evidence, and returns a cause only if it has proved it. A claim about
behaviour must hold on fresh cases too. A claim about code names a line, and an edit of that line
must make every case right. Where nothing is proved, the learner sees the symptom alone.
"""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from convlab.checks import symptoms
from convlab.checks.compare import items_beside, same
from convlab.checks.convolutions import examined_convolution
from convlab.checks.data import BadReply, count_values
from convlab.checks.result import VISIBLE_SEED, Failure
from convlab.checks.trial import Cause, Evidence, result_of

SHORT_SEARCH = 0.35  # as a share of its full work
FEWEST_VALUES = 3  # that an unlikely edit must put right, since one of thousands may fit fewer
PLACE = re.compile(r"(In `.*?`, line|Line) \d+: ")
# What `examine` finds and can give a reason for. The rest only describes which products are wrong.
IDS_WITH_A_REASON = {
    *("flipped_filter", "transposed_filter", "input_layout", "filter_layout", "output_layout"),
    *("border_mode", "carried_sum", "overwritten_sum", "integer_sum", "truncated"),
}


def declared_mistake(evidence: Evidence) -> Cause | None:
    """A wrong version of the reference that gives the answer's result on every case.

    Where the result is a tuple, each of its items may have a mistake of its own.
    """
    exercise, trials = evidence.exercise, evidence.with_results
    if sum(not trial.is_right for trial in trials) < 1 + (len(trials) < len(evidence.trials)):
        return None

    def differing(a: Sequence[Any], b: Sequence[Any]) -> set[int]:
        """The items that differ in any case."""
        pairs = (enumerate(items_beside(*pair)) for pair in zip(a, b, strict=True))
        return {i for each in pairs for i, pair in each if not same(*pair, exercise.tolerance)}

    got, right = [trial.got for trial in trials], [trial.right for trial in trials]
    has_items = all(len(items_beside(*pair)) > 1 for pair in zip(got, right, strict=True))
    of_items: dict[int, Any] = {}
    for mistake in exercise.all_mistakes(trials[0].case):
        with suppress(Exception), np.errstate(all="ignore"):  # it may make no sense for a case
            wrong = [result_of(mistake.gives, trial.number, trial.case) for trial in trials]
            if not (unlike := differing(got, wrong)):
                return Cause((mistake.id,), mistake.advice)
            if has_items and (spoiled := differing(wrong, right)) and not spoiled & unlike:
                of_items.setdefault(min(spoiled), mistake)
    texts = [f"Item [{item}]: {mistake.advice}" for item, mistake in sorted(of_items.items())]
    ids = tuple(dict.fromkeys(mistake.id for mistake in of_items.values()))
    return Cause(ids, "\n".join(texts)) if texts else None


def wrong_line(evidence: Evidence, clue: str = "", only_likely: bool = False) -> Cause | None:
    """The line or two that an edit can put right. `clue` tells the search where to look first."""
    if evidence.seed != VISIBLE_SEED:
        return None
    exercise, fault = evidence.exercise, evidence.first_wrong.failure
    cases = exercise.draw_cases(VISIBLE_SEED) + evidence.fresh_cases
    tests = [(case, result_of(exercise.reference, i, case)) for i, case in enumerate(cases)]
    passed = {place for place, trial in enumerate(evidence.trials) if trial.is_right}
    wrong = {repr(trial.case): trial.right for trial in evidence.trials if not trial.is_right}
    values = sum(count_values(right, FEWEST_VALUES) for right in wrong.values())
    found = exercise.search(
        evidence.answer,
        tests=[tests[i] for i in sorted(range(len(tests)), key=passed.__contains__)],
        tolerance=exercise.tolerance,
        clue=fault.advice if fault else clue,
        raises=bool(fault or evidence.bad_view),
        effort=evidence.effort,
        only_likely=only_likely or values < FEWEST_VALUES,
    )
    try:
        ids, text, fix = found or ((), "", "")
        mistakes = tuple(dict.fromkeys(filter(str.isidentifier, ids)))
    except (TypeError, ValueError) as error:
        raise BadReply(repr(error)) from error
    return Cause(mistakes, str(text), fix=str(fix)) if found else None


EXPLAINERS: Sequence[Callable[[Evidence], Cause | None]] = (
    symptoms.bad_view,
    symptoms.stored_result,
    declared_mistake,
    examined_convolution,
    symptoms.axes_in_another_order,
    symptoms.lost_fractions,
    symptoms.float16_result,
    wrong_line,
    symptoms.wrong_none,
    symptoms.steady_error,
    symptoms.unwritten_cells,
)


def with_cause(failure: Failure, evidence: Evidence, is_graded: bool) -> Failure:
    """The failure with the first cause that is proved.

    A learner whose cause was found before the search for a line gets that search as well. A grader
    has a whole class to get through, so it searches only for want of a cause, and briefly.
    """
    evidence.effort = SHORT_SEARCH if is_graded else 1
    cause, explainer = _first_cause(evidence)
    if not is_graded and explainer in EXPLAINERS[: EXPLAINERS.index(wrong_line)]:
        # Beside a cause that has its reason, an unlikely edit would only cancel the effect.
        has_reason = explainer is not examined_convolution or bool(
            {*cause.mistakes} & IDS_WITH_A_REASON
        )
        evidence.effort = SHORT_SEARCH if has_reason else 1
        slip = wrong_line(evidence, cause.text, only_likely=has_reason)
        if slip and has_reason:
            lines = slip.text.splitlines()
            if explainer is declared_mistake:  # one account: the edit only adds the place
                lines = list(filter(PLACE.match, lines))
            cause = cause._replace(text="\n".join([cause.text, *lines]), fix=slip.fix)
        elif slip and slip.mistakes:  # the line says more than its effect on the indices
            cause = slip._replace(picture=cause.picture)
    advice = failure.advice
    if cause.fix and failure.headline == "the simulator found a fault":
        advice = "\n".join(advice.splitlines()[:2])  # the rest lists the fault's usual causes
    return replace(
        failure,
        mistakes=failure.mistakes or cause.mistakes,
        advice="\n".join(dict.fromkeys([*advice.splitlines(), *cause.text.splitlines()])),
        picture=cause.picture,
        fix=cause.fix,
    )


def _first_cause(evidence: Evidence) -> tuple[Cause, object]:
    """The cause, and the explainer that has proved it."""
    for explain in EXPLAINERS:
        # A result can be so strange that an explainer cannot read it. Then it has proved nothing.
        with suppress(ArithmeticError, LookupError, TypeError, ValueError):
            if cause := explain(evidence):
                return cause, explain
    return Cause((), ""), None

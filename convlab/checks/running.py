"""Run a Python answer on some cases. This is all that happens in a student's process."""

import pickle
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from convlab.checks.answer import Answer
from convlab.checks.cases import Case
from convlab.checks.compare import same
from convlab.checks.data import BadReply, as_data
from convlab.checks.limits import limited
from convlab.checks.packing import by_value
from convlab.checks.raising import CAUGHT, raised
from convlab.checks.result import Failure
from convlab.checks.rules import Rule, handed_over
from convlab.checks.watch import READY_MADE, Calls

DOES_THE_JOB = (
    "That function does the job which this exercise asks you to write. To compare with it, call it "
    "outside your answer."
)


@dataclass(frozen=True)
class Runs:
    """What an answer did on each case, up to the first on which it had to be stopped."""

    results: list[tuple[Any, Failure | None]]  # what it returned, or why it returned nothing
    handed_over: Failure | None  # to a ready-made function
    broken_rule: Failure | None  # this counts only if the values are right
    bad_view: Failure | None


def run_cases(answer: Answer, cases: list[Case], **settings: Any) -> Runs:
    """Run the answer where it is, on copies. `settings` are those of `_run_cases`."""
    reply = answer.apply(_run_cases, cases=pickle.loads(by_value(cases)), **settings)
    try:
        results, *failures = reply
        results = [(got, _from_data(failure)) for got, failure in results]
        runs = Runs(results, *map(_from_data, failures))
    except (TypeError, ValueError) as error:
        raise BadReply(repr(error)) from error
    was_stopped = 0 < len(results) < len(cases) and results[-1][1] is not None
    if len(results) != len(cases) and not was_stopped:
        raise BadReply("there must be a result for each case")
    for place, (got, failure) in enumerate(results):
        results[place] = got, failure and replace(failure, case=cases[place])
    return runs


def _to_data(failure: Failure | None) -> Any:
    if failure is None:
        return None
    return failure.headline, failure.mistakes, failure.advice, as_data(dict(failure.case))


def _from_data(data: Any) -> Failure | None:
    if data is None:
        return None
    headline, mistakes, advice, case = data
    ids = tuple(filter(str.isidentifier, map(str, mistakes)))
    return Failure(
        str(headline)[:200], ids, str(advice), {str(k): v for k, v in dict(case).items()}
    )


def _run_cases(
    answer: Any,
    cases: list[Case],
    seconds: float,
    may_call: str = "",
    conditions: Sequence[Any] = (),
    rules: Sequence[Rule] = (),
) -> Any:
    calls = Calls(given=[value for case in cases for value in case.values()])
    results: list[tuple[Any, Any]] = []
    unmet: list[Failure] = []
    for case in cases:
        before = deepcopy(case)
        try:
            got = limited(partial(calls.run, answer, case.values()), seconds)
            results.append((limited(partial(as_data, got), seconds), None))
        except CAUGHT as error:
            failure = raised(error, before)
            results.append((None, _to_data(replace(failure, case={}))))
            if failure.mistakes:  # it passed a limit
                break
        else:
            unmet += _unmet_conditions(conditions, got, case, before)
    broken = unmet[0] if unmet else None
    if not broken and not any(failure for _, failure in results):
        broken = _broken_rule(rules, answer, calls, seconds)
    return results, *map(_to_data, (_ready_made(calls, may_call), broken, calls.bad_view))


def _ready_made(calls: Calls, may_call: str) -> Failure | None:
    for called in calls.called:
        if READY_MADE.match(called) and not re.fullmatch(may_call, called):
            return handed_over(called, DOES_THE_JOB)
    return None


def _unmet_conditions(
    conditions: Sequence[Any], got: Any, case: Case, before: Case
) -> Iterator[Failure]:
    for name, value in before.items():
        if isinstance(value, np.ndarray) and not same(case[name], value):
            advice = f"It writes into `{name}`, which the caller still needs. Use a copy."
            yield Failure("changes its input", ("changed_input",), advice, before)
    for condition in conditions:
        with suppress(Exception):  # a condition may expect a right result
            if condition.holds(got, **case):
                continue
        headline = "right values, but not as the task asks"
        yield Failure(headline, (condition.id,), condition.advice, before)


def _broken_rule(
    rules: Sequence[Rule], answer: Callable[..., Any], calls: Calls, seconds: float
) -> Failure | None:
    for rule in rules:
        try:
            if failure := limited(partial(rule, answer, calls), seconds):
                return failure
        except CAUGHT as error:  # a rule may run the answer on its own case
            return raised(error, {})
    return None

"""Exercises whose answer is a Python function."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from convlab.checks.answer import Answer
from convlab.checks.cases import Case
from convlab.checks.exercise import Computation
from convlab.checks.explainers import with_cause
from convlab.checks.result import NOT_ATTEMPTED, Failure
from convlab.checks.rules import Rule
from convlab.checks.running import run_cases
from convlab.checks.search import find_slip, note_pass
from convlab.checks.trial import Evidence


@dataclass(frozen=True)
class Condition:
    """Something more that must hold for each case, such as "the result is a view of x"."""

    id: str
    advice: str
    holds: Callable[..., bool]  # takes `got`, and by keyword the very objects that the answer got


@dataclass(frozen=True, kw_only=True)
class Function(Computation):
    """The answer takes a case's values by position, so learners may name its parameters freely."""

    rules: Sequence[Rule] = ()
    conditions: Sequence[Condition] = ()
    may_call: str = ""  # a pattern for ready-made functions to allow, such as r"convlab\..*im2col"
    seconds: float = 5  # of the processor's time, for each case

    def subject(self, answer: Answer) -> Answer | None:
        return None if answer.value() is None else answer

    def failure(self, answer: Answer, seed: int) -> Failure | None:
        if getattr(answer.value(), "kind", "") != "function":
            advice = "Pass the function itself, with no parentheses after its name."
            return Failure("not a function", advice=advice)
        rules = {"may_call": self.may_call, "conditions": self.conditions, "rules": self.rules}
        cases = self.draw_cases(seed)
        runs = run_cases(answer, cases, seconds=self.seconds, **rules)
        if runs.handed_over:
            return runs.handed_over
        trials = [self.trial(i, cases[i], *result) for i, result in enumerate(runs.results)]
        failure = self.wrong_values(trials)
        if failure is None:
            answer.apply(note_pass)
            return runs.broken_rule
        if failure.headline == NOT_ATTEMPTED.headline:
            return replace(failure, case={})
        if failure.mistakes == ("huge_result",):
            return failure
        evidence = Evidence(self, answer, trials, seed, runs.bad_view)
        return replace(failure, explain=partial(with_cause, failure, evidence))

    def run(self, answer: Answer, cases: list[Case]) -> list[Any]:
        return run_cases(answer, cases, seconds=self.seconds).results

    def search(self, answer: Answer, **job: Any) -> Any:
        limits = [(case, self.conditions) for case in self.draw_cases(0) if self.conditions]
        return answer.apply(find_slip, limits=limits, **job)

"""One run of an answer, and the evidence that a cause is drawn from."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from convlab.checks.cases import Case
from convlab.checks.limits import captured_output
from convlab.checks.result import Failure

FRESH_SEEDS = 2**63, 2**63 + 1  # no test uses these


@dataclass(frozen=True)
class Trial:
    number: int  # of the case
    case: Case
    got: Any
    right: Any
    is_right: bool
    failure: Failure | None = None  # if it gave no result
    trace: Any = None  # of a kernel


class Cause(NamedTuple):
    mistakes: tuple[str, ...]
    text: str
    picture: Callable[[], Any] | None = None
    fix: str = ""  # the corrected line, for the last hint only


@dataclass
class Evidence:
    """A wrong answer's trials, and the means to try it further."""

    exercise: Any  # a Computation
    answer: Any  # as its `run` takes it
    checked: Sequence[Trial]  # on the cases of the check itself
    seed: int
    bad_view: Failure | None = None
    effort: float = 1  # for the search, as a share of its full work

    @property
    def first_wrong(self) -> Trial:
        return next(trial for trial in self.checked if not trial.is_right)

    @cached_property
    def fresh_cases(self) -> list[Case]:
        """Cases that no test uses. A hand-out's sealed exercise has none."""
        if isinstance(self.exercise.reference, Recorded):
            return []
        return [case for seed in FRESH_SEEDS for case in self.exercise.draw_cases(seed)]

    @cached_property
    def trials(self) -> list[Trial]:
        """Those of the check, and fresh ones unless the answer had to be stopped."""
        last = self.checked[-1].failure
        if not self.fresh_cases or (last and "limit" in "".join(last.mistakes)):
            return list(self.checked)
        with captured_output():
            return [*self.checked, *self.exercise.trials(self.answer, self.fresh_cases)]

    @cached_property
    def with_results(self) -> list[Trial]:
        return [trial for trial in self.trials if not trial.failure]


@dataclass(frozen=True)
class Recorded:
    """In a hand-out, stands for a function of the case: what it gave for each visible one."""

    results: Sequence[Any]

    def __call__(self, **case: Any) -> Any:
        raise TypeError("A hand-out has the results of this function, and not its code.")


def result_of(function: Callable[..., Any], number: int, case: Case) -> Any:
    return function.results[number] if isinstance(function, Recorded) else function(**case)

"""One run of an answer, and the evidence that a cause is drawn from."""

import json
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any, NamedTuple

from convlab.checks.answer import Answer
from convlab.checks.cases import Case
from convlab.checks.data import BadReply, count_values
from convlab.checks.faults import arrays_in
from convlab.checks.limits import quietly
from convlab.checks.result import Failure
from convlab.checks.search import find_slip
from convlab.core.folders import folder

FRESH_SEEDS = 2**63, 2**63 + 1  # no test uses these
FEWEST_VALUES = 3  # that an unlikely edit must put right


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


@dataclass(frozen=True)
class Evidence:
    """A wrong answer's trials, and the means to try it further."""

    exercise: Any  # a Computation
    answer: Answer
    checked: Sequence[Trial]  # on the cases of the check itself
    run: Callable[[list[Case]], list[Trial]]
    result_on: Callable[..., Any]  # needs no reference, and raises if there is no result
    may_search: bool
    run_with_room: Callable[[list[Case]], list[Trial]] | None = None  # for a kernel
    bad_view: Failure | None = None
    effort: float = 1  # for the search, as a share of its full work

    @property
    def first_wrong(self) -> Trial:
        return next(trial for trial in self.checked if not trial.is_right)

    @cached_property
    def fresh_cases(self) -> list[Case]:
        """A hand-out's sealed exercise has none."""
        if isinstance(self.exercise.reference, Recorded):
            return []
        return [case for seed in FRESH_SEEDS for case in self.exercise.draw_cases(seed)]

    @cached_property
    def trials(self) -> list[Trial]:
        """Those of the check, and fresh ones unless the answer had to be stopped."""
        last = self.checked[-1].failure
        if not self.fresh_cases or (last and "limit" in "".join(last.mistakes)):
            return list(self.checked)
        with quietly():
            return [*self.checked, *self.run(self.fresh_cases)]

    @cached_property
    def with_results(self) -> list[Trial]:
        return [trial for trial in self.trials if not trial.failure]

    @cached_property
    def trials_with_room(self) -> list[Trial]:
        """If a kernel leaves its arrays: its trials with zeros after the end of each array."""
        faults = (trial.failure.mistakes for trial in self.trials if trial.failure)
        if not self.run_with_room or ("out_of_bounds",) not in faults:
            return []
        return self.run_with_room([trial.case for trial in self.trials])

    def _wrong_values(self) -> int:
        """How many values the different cases that fail have. Any edit of thousands may fit few."""
        wrong = {repr(t.case): t.right for t in self.trials if not t.is_right}
        return sum(count_values(right, FEWEST_VALUES) for right in wrong.values())

    def _unread(self) -> str:
        """A clue for the search: an array of which a kernel reads only a part."""
        trace = self.first_wrong.trace
        for name in arrays_in(trace, "global")[:-1] if trace else ():
            if 0 < trace.read_counts(name).astype(bool).mean() < 0.75:
                return f"the address of {name}"
        return ""

    def slip(self, effort: float, clue: str = "", only_likely: bool = False) -> Cause | None:
        """The line or two that an edit can put right. `effort` is a share of the full search."""
        if not self.may_search or not effort:
            return None
        exercise, fault = self.exercise, self.first_wrong.failure
        cases = exercise.draw_cases(0) + self.fresh_cases
        tests = [(case, result_of(exercise.reference, i, case)) for i, case in enumerate(cases)]
        passed = {place for place, trial in enumerate(self.trials) if trial.is_right}
        limits = [
            (case, [(each.used, result_of(each.limit, number, case)) for each in exercise.budgets])
            for number, case in enumerate(exercise.draw_cases(0))
            if getattr(exercise, "budgets", ())
        ]
        if conditions := getattr(exercise, "conditions", ()):
            limits = [(case, list(conditions)) for case in exercise.draw_cases(0)]
        given = "\n".join(hand_out_cells()) if self.run_with_room else ""  # not to blame
        found = self.answer.apply(
            find_slip,
            tests=[tests[i] for i in sorted(range(len(tests)), key=passed.__contains__)],
            limits=limits,
            tolerance=exercise.tolerance,
            passing=len(passed),
            clues=(fault.advice if fault else clue or self._unread(), given),
            raises=bool(fault),
            effort=effort,
            only_likely=only_likely or self._wrong_values() < FEWEST_VALUES,
            launch=getattr(exercise, "launch", None),
        )
        try:
            ids, text, fix = found or ((), "", "")
            mistakes = tuple(dict.fromkeys(filter(str.isidentifier, ids)))
        except (TypeError, ValueError) as error:
            raise BadReply(repr(error)) from error
        return Cause(mistakes, str(text), fix=str(fix)) if found else None


@dataclass(frozen=True)
class Recorded:
    """In a hand-out, stands for a function of the case: what it gave for each visible one."""

    results: Sequence[Any]

    def __call__(self, **case: Any) -> Any:
        raise TypeError("A hand-out has the results of this function, and not its code.")


@cache
def hand_out_cells() -> list[str]:
    """The source of every cell of the course's hand-outs."""
    cells = []
    for path in folder("exercises").glob("*/*.ipynb"):
        with suppress(OSError):  # a grader's sandbox may hide it
            cells += ["".join(cell["source"]) for cell in json.loads(path.read_bytes())["cells"]]
    return cells


def result_of(function: Callable[..., Any], number: int, case: Case) -> Any:
    return function.results[number] if isinstance(function, Recorded) else function(**case)

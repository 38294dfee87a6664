"""What all exercises share, and the simplest kind, whose answer is one value."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import combinations, product
from typing import Any

import numpy as np

from convlab.checks.answer import Answer, RemoteAnswer
from convlab.checks.cases import Case, Cases, Random
from convlab.checks.compare import FLOAT32_TOLERANCE, difference, same, wrong_part
from convlab.checks.convolutions import diagnose
from convlab.checks.data import Opaque, is_huge
from convlab.checks.limits import capped_output
from convlab.checks.result import NOT_ATTEMPTED, VISIBLE_SEED, Failure, Result, Score
from convlab.checks.trial import Recorded, Trial, result_of

__all__ = ["Computation", "Exercise", "Mistake", "Value", "VariedValue", "combined", "diagnose"]


@dataclass(frozen=True)
class Mistake:
    """A known way to go wrong. It is named when it matches the answer on every case."""

    id: str
    advice: str
    gives: Any  # called like the reference; in a Value exercise, the wrong value itself


def combined(wrong: Callable[..., Any], advice: Mapping[str, str]) -> list[Mistake]:
    """A mistake for each id of `advice`, and for each two. `wrong` takes the ids as `slips`."""
    return [
        Mistake(slips[0], "\n".join(map(advice.__getitem__, slips)), partial(wrong, slips=slips))
        for count in (1, 2)
        for slips in combinations(advice, count)
    ]


@dataclass(frozen=True, kw_only=True)
class Exercise(ABC):
    name: str
    hints: Sequence[str]  # from a nudge to nearly the answer
    mistakes: Sequence[Mistake] = ()
    tolerance: float = FLOAT32_TOLERANCE  # for floats, as a share of the largest right value

    @abstractmethod
    def failure(self, answer: Any, seed: int) -> Failure | None:
        """Why the answer does not pass, or None if it does. It gets what `subject` returns."""

    def subject(self, answer: Answer) -> Any:
        """What the other methods get as the answer: its value, which is None for a blank."""
        return answer.value()

    def remark(self, answer: Any) -> str:
        """What a learner is told under an answer that has passed. A grader leaves it out."""
        return ""

    def score(self, answer: Any) -> Score:
        """What an answer that has passed earns."""
        return Score()

    def check(self, answer: Answer, seed: int, hidden: int = 0) -> Result:
        """Judge the answer on the cases of `seed`. `hidden` is mixed into every seed but 0."""
        subject, is_visible = self.subject(answer), seed == VISIBLE_SEED
        if subject is None:
            return Result(self.name, NOT_ATTEMPTED, self.hints, seed)
        with capped_output():
            failure = self.failure(subject, seed if is_visible else int(seed) + (hidden << 64))
            only_hidden = failure and not is_visible and not self.failure(subject, VISIBLE_SEED)
        remark, score = partial(self.remark, subject), partial(self.score, subject)
        return Result(
            self.name,
            failure,
            self.hints,
            seed,
            remark,
            score,
            bool(only_hidden),
            isinstance(answer, RemoteAnswer),
        )

    def variant(self, values: int) -> "Exercise":
        """The exercise with the numbers that `values` chooses for its task, if it has any."""
        return self


@dataclass(frozen=True, kw_only=True)
class Value(Exercise):
    """The answer is a number, a tuple, an array or a word. A failure never shows the right one."""

    right: Any

    def failure(self, answer: Any, seed: int) -> Failure | None:
        if isinstance(answer, Opaque) and answer.kind == "function":
            return Failure("not a value", advice="This task asks for a value, and not a function.")
        if is_huge(answer, self.right):
            return Failure(
                "huge result", ("huge_result",), "It is too large to be right, or shown."
            )
        if same(answer, self.right, self.tolerance):
            return None
        for mistake in self.mistakes:
            if same(answer, mistake.gives, self.tolerance):
                return Failure("wrong value", (mistake.id,), mistake.advice, {}, {"yours": answer})
        return Failure("wrong value", outputs={"yours": answer})


@dataclass(frozen=True, kw_only=True)
class VariedValue(Exercise):
    """A `Value` whose task has numbers that can differ from student to student."""

    wording: str  # the part of the master's task that gives them, with a {name} for each
    usual: Case  # the master's own
    numbers: Callable[[Random], Case]
    reference: Callable[..., Any]  # takes the numbers by keyword, as the mistakes do

    def given(self, values: int) -> Case:
        return self.numbers(np.random.default_rng(values)) if values else self.usual

    def variant(self, values: int) -> Value:
        given = self.given(values)
        return Value(
            name=self.name,
            hints=self.hints,
            tolerance=self.tolerance,
            right=self.reference(**given),
            mistakes=[replace(mistake, gives=mistake.gives(**given)) for mistake in self.mistakes],
        )

    def failure(self, answer: Any, seed: int) -> Failure | None:
        return self.variant(0).failure(answer, seed)


@dataclass(frozen=True, kw_only=True)
class Computation(Exercise):
    """An exercise whose answer is run on cases, and compared with a reference."""

    cases: Cases  # from small to large
    reference: Callable[..., Any]  # takes a case by keyword
    diagnosis: Callable[..., Any] | None = None  # takes `got` and a case by keyword

    def draw_cases(self, seed: int) -> list[Case]:
        return list(self.cases(np.random.default_rng(seed)))

    @abstractmethod
    def run(self, answer: Any, cases: list[Case]) -> list[Any]:
        """For each case, the arguments of `trial` that follow it. It may stop early."""

    @abstractmethod
    def search(self, answer: Any, **job: Any) -> Any:
        """Call `find_slip` where the answer is, with what an edit must keep to."""

    def trial(
        self, number: int, case: Case, got: Any, failure: Failure | None, trace: Any = None
    ) -> Trial:
        right = result_of(self.reference, number, case)
        if is_huge(got, right):
            shape = f" Its shape is {got.shape}." if getattr(got, "shape", ()) else ""
            advice = f"The result is far larger than the right one, and is not shown.{shape}"
            got, failure = None, Failure("huge result", ("huge_result",), advice, case)
        is_right = not failure and same(got, right, self.tolerance)
        return Trial(number, case, got, right, is_right, failure, trace)

    def trials(self, answer: Any, cases: list[Case]) -> list[Trial]:
        results = enumerate(self.run(answer, cases))
        return [self.trial(number, cases[number], *result) for number, result in results]

    def wrong_values(self, trials: Sequence[Trial]) -> Failure | None:
        """What is wrong with the first wrong trial, without its cause."""
        first = next((trial for trial in trials if not trial.is_right), None)
        if first is None or first.failure:
            return first.failure if first else None
        label, got, right = wrong_part(first.got, first.right, self.tolerance)
        headline, advice = difference(got, right, self.tolerance)
        if got is None and any(trial.right is None for trial in trials):
            headline, advice = "wrong result", ""  # None is sometimes right, so it may be meant
        advice = "\n".join(filter(None, [label, advice]))
        return Failure(headline, (), advice, first.case, {"yours": got, "right": right})

    def all_mistakes(self, case: Case) -> Iterator[Mistake]:
        """The declared ones, then those of any formula: a number ignored, or two swapped."""
        yield from self.mistakes
        if isinstance(self.reference, Recorded):
            return
        numbers = [name for name, value in case.items() if isinstance(value, int)]
        settings = [name for name, value in case.items() if isinstance(value, int | tuple)]
        for name, plain in product(settings, (1, 0)):
            advice = f"Whatever `{name}` is, it gives the result for `{name} = {plain}`."
            yield Mistake("ignored_setting", advice, partial(self._with, {name: plain}))
        for a, b in combinations(numbers, 2):
            advice = f"It is what the task would give if `{a}` and `{b}` changed places."
            yield Mistake("swapped_arguments", advice, partial(self._swapped, a, b))

    def _with(self, changes: Case, /, **case: Any) -> Any:
        return self.reference(**case | changes)

    def _swapped(self, a: str, b: str, /, **case: Any) -> Any:
        return self._with({a: case[b], b: case[a]}, **case)

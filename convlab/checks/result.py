"""What `check` returns, in words and as HTML."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from convlab.checks.display import as_text, render

VISIBLE_SEED = 0


@dataclass(frozen=True)
class Failure:
    """Why an answer does not pass.

    The headline and the mistakes hold no number from the case, so feedback on a hidden test may
    show them.
    """

    headline: str
    mistakes: tuple[str, ...] = ()
    advice: str = ""
    case: Mapping[str, Any] = field(default_factory=dict)
    outputs: Mapping[str, Any] = field(default_factory=dict)  # "yours" and "right"
    picture: Callable[[], Any] | None = None  # makes a picture of `convlab.viz`, if anyone looks
    fix: str = ""  # the corrected line. Only a notebook's last hint shows it
    # Gives the same failure with its cause, and is told whether the answer is being graded.
    # That takes time, so it waits until someone looks.
    explain: Callable[[bool], "Failure"] | None = None


NOT_ATTEMPTED = Failure(
    "not attempted",
    advice="Write your answer where it says YOUR CODE HERE, run that cell, then this one again.",
)


@dataclass(frozen=True)
class Score:
    """What an answer that has passed earns, where that depends on a measurement."""

    share: float = 1.0  # of the points
    figure: float | None = None  # such as the predicted time
    unit: str = ""
    advice: str = ""
    details: str = ""  # preformatted text, such as a profile
    picture: Callable[[], Any] | None = None  # of the details


@dataclass(frozen=True)
class Verdict:
    """A check's outcome for a grader: plain data, with no hint and nothing of a hidden case."""

    name: str
    passed: bool
    share: float  # of the points, from 0 to 1
    headline: str  # a few words
    attempted: bool = True
    mistakes: tuple[str, ...] = ()
    advice: str = ""  # with `backticks` round code
    details: str = ""  # the smallest case that fails, as preformatted text
    figure: float | None = None
    unit: str = ""


class CheckFailed(AssertionError):
    """Raised by `Result.require()`. Its first line is the result's summary."""

    def _render_traceback_(self) -> list[str]:
        """IPython shows this line in place of a traceback through the checker."""
        return [f"No marks yet. {str(self).splitlines()[0]}"]


@dataclass(frozen=True, repr=False)
class Result:
    """The outcome of one check. It is true if the answer passed."""

    name: str
    _found: Failure | None
    _hints: Sequence[str]
    _seed: int
    _remark: Callable[[], str] = str  # worked out only if anyone looks
    _score: Callable[[], Score] = Score
    _passes_visible: bool = False  # and fails on hidden cases
    _is_graded: bool = False

    @cached_property
    def _failure(self) -> Failure | None:
        found = self._found
        return found.explain(self._is_graded) if found and found.explain else found

    @property
    def passed(self) -> bool:
        return self._found is None

    @property
    def attempted(self) -> bool:
        return self._found is None or self._found.headline != NOT_ATTEMPTED.headline

    @property
    def mistakes(self) -> tuple[str, ...]:
        """The ids of the mistakes that explain the failure, such as "flipped_filter"."""
        failure = self._found if self._found and self._found.mistakes else self._failure
        found = failure.mistakes if failure else ()
        return ("visible_cases_only",) if self._passes_visible and not found else found

    @property
    def summary(self) -> str:
        """One line, which gives away nothing of the cases."""
        listed = f" [{', '.join(self.mistakes)}]" if self.mistakes else ""
        return f"{self.name}: {self._headline}{listed}"

    def require(self) -> None:
        """Raise `CheckFailed` unless the answer passed. It tells the case only for seed 0."""
        if not self.passed:
            raise CheckFailed(repr(self) if self._seed == VISIBLE_SEED else self.summary)

    def verdict(self) -> Verdict:
        """The outcome as a grader may show it."""
        if self.passed:
            score = {key: value for key, value in vars(self._score()).items() if key != "picture"}
            return Verdict(self.name, passed=True, headline="passed", **score)
        verdict = Verdict(self.name, False, 0, self._headline, self.attempted, self.mistakes)
        if self._failure and self._seed == VISIBLE_SEED:
            return replace(verdict, advice=self._failure.advice, details=self._details)
        return verdict

    def __bool__(self) -> bool:
        return self.passed

    @property
    def _headline(self) -> str:
        headline = self._found.headline if self._found else "passed"
        note = ". It passes the visible cases, but must work on any input"
        return headline + note if self._passes_visible else headline

    @cached_property
    def _advice(self) -> str:
        if self._failure:
            return self._failure.advice
        return "\n".join(filter(None, [self._score().advice, self._remark()]))

    @property
    def _details(self) -> str:
        if not (failure := self._failure):
            return self._score().details
        title = "The smallest case that fails:\n" if failure.case else ""
        return title + as_text({**failure.case, **failure.outputs})

    def __repr__(self) -> str:
        return "\n".join(filter(None, [self.summary, self._advice, self._details]))

    def _repr_html_(self) -> str:
        failure, hints = self._failure, []
        draw = failure.picture if failure else self._score().picture
        if failure and (last := "\n".join([*self._hints[-1:], failure.fix]).strip()):
            hints = [*self._hints[:-1], last]
        return render(
            result=self,
            headline=self._headline,
            advice=self._advice,
            failure=failure,
            picture=draw() if draw else None,
            hints=hints,
        )

"""Exercises whose answer is CUDA C, run on the simulator."""

import json
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any

import numpy as np

from convlab.checks.cases import Case
from convlab.checks.exercise import Computation
from convlab.checks.explainers import with_cause
from convlab.checks.faults import heaviest_line
from convlab.checks.result import NOT_ATTEMPTED, Failure
from convlab.checks.search import find_slip
from convlab.checks.trial import Evidence, Trial, result_of
from convlab.core.folders import folder
from convlab.core.layouts import Array
from convlab_sim import KernelError, estimate, simulate

_runner: ContextVar[Callable[..., Any]] = ContextVar("runner", default=simulate)


def run_kernel(*arguments: Any) -> Any:
    """Call `simulate`, or what `run_by` has set in its place to time or edit the kernel."""
    return _runner.get()(*arguments)


@contextmanager
def run_by(runner: Callable[..., Any]) -> Iterator[None]:
    token = _runner.set(runner)
    try:
        yield
    finally:
        _runner.reset(token)


@dataclass(frozen=True)
class Budget:
    """A count from the trace that may not pass a limit, on any case."""

    id: str  # names the mistake, such as "uncoalesced"
    what: str  # "sectors of x"
    used: Callable[[Any], int]  # takes the trace
    limit: Callable[..., float]  # takes a case by keyword
    advice: str
    picture: Callable[[Any], Any] | None = None  # takes the trace, and makes a viz.Picture


@dataclass(frozen=True, kw_only=True)
class Kernel(Computation):
    """`launch(source, **case)` calls `convlab.simulate`, and returns the output and the trace."""

    launch: Callable[..., tuple[Array, Any]]
    budgets: Sequence[Budget] = ()
    full_size: Mapping[str, Any] | None = None  # a case to time, with a shape for each array

    def remark(self, answer: Any) -> str:
        if self.full_size is None:
            return ""
        given = self.full_size.items()
        case = {k: np.zeros(v, np.float32) if isinstance(v, tuple) else v for k, v in given}
        sizes = ", ".join(f"{name} = {value}" for name, value in _shapes(case).items())
        try:
            with run_by(estimate):
                _, time = self.launch(answer, **case)
        except KernelError as fault:
            return f"With {sizes}, no time can be predicted: {str(fault).splitlines()[0]}"
        return (
            f"With {sizes}, an H100 is predicted to take {time.microseconds:,.0f} µs, "
            f"bound by {time.bound}."
        )

    def failure(self, answer: Any, seed: int) -> Failure | None:
        if not isinstance(answer, str):
            return Failure("not CUDA C", advice="Pass the kernel's source, as a string.")
        if _is_stub(answer):
            return NOT_ATTEMPTED
        trials = self.trials(answer, self.draw_cases(seed))
        failure = self.wrong_values(trials)
        if failure is None:
            over = (self._over_budget(answer, each, t) for t in trials for each in self.budgets)
            return next(filter(None, over), None)
        if failure.mistakes == ("compile",):
            return failure
        evidence = Evidence(self, answer, trials, seed)
        return replace(failure, explain=partial(with_cause, failure, evidence))

    def run(self, answer: str, cases: list[Case]) -> list[Any]:
        results: list[Any] = []
        for case in cases:
            try:
                got, trace = self.launch(answer, **deepcopy(case))
                results.append((got, None, trace))
            except KernelError as fault:
                text = _with_own_lines_only(str(fault), answer)
                failure = Failure("the simulator found a fault", (fault.kind,), text, _shapes(case))
                if fault.kind == "compile":
                    failure = replace(failure, headline="does not compile", case={})
                results.append((None, failure))
                if fault.kind in ("compile", "step_limit"):
                    break
        return results

    def search(self, answer: str, **job: Any) -> Any:
        limits = [
            (case, [(each.used, result_of(each.limit, number, case)) for each in self.budgets])
            for number, case in enumerate(self.draw_cases(0))
            if self.budgets
        ]
        return find_slip(answer, limits=limits, launch=self.launch, given=_hand_outs(), **job)

    def _over_budget(self, source: str, budget: Budget, trial: Trial) -> Failure | None:
        used, limit = budget.used(trial.trace), result_of(budget.limit, trial.number, trial.case)
        if used <= limit:
            return None
        lines = [f"It needs {used:,} {budget.what}, and may use {int(limit):,}."]
        if heaviest := heaviest_line(trial.trace, budget.used):
            share, array, line = heaviest
            if code := "".join(source.splitlines()[line - 1 : line]).strip():
                lines.append(f"{share:,} of them are for `{array}`, on line {line}: `{code}`")
        return Failure(
            f"right values, but over the budget for {budget.what}",
            (budget.id,),
            "\n".join([*lines, budget.advice]),
            _shapes(trial.case),
            picture=partial(budget.picture, trial.trace) if budget.picture else None,
        )


def _with_own_lines_only(text: str, source: str) -> str:
    """A launch may add a kernel after the source. Its line numbers mean nothing to the learner."""
    last, added = len(source.splitlines()), "a line that the check adds"
    return re.sub(r"\bline (\d+)", lambda line: line[0] if int(line[1]) <= last else added, text)


def _shapes(case: Case) -> Case:
    """The case with each array's shape in its place, since faults depend only on the sizes."""
    pairs = (
        (f"{name}.shape", value.shape) if isinstance(value, np.ndarray) else (name, value)
        for name, value in case.items()
    )
    return dict(pairs)


def _is_stub(source: str) -> bool:
    """Whether the source stands in a hand-out as it is. C has no NotImplementedError to raise."""
    if "raise NotImplementedError" in source or not source.strip():  # nbgrader's own stub
        return True
    markers = source.count("YOUR CODE HERE")
    return markers > 0 and (
        markers == len(re.findall(r"\{\s*// YOUR CODE HERE\s*\}", source))
        or source.strip() in _hand_outs()
    )


@cache
def _hand_outs() -> str:
    """The source of every cell of the course's hand-outs."""
    cells = []
    for path in folder("exercises").glob("*/*.ipynb"):
        with suppress(OSError):  # a grader's sandbox may hide it
            cells += json.loads(path.read_bytes())["cells"]
    return "\n".join("".join(cell["source"]) for cell in cells)

"""Run a Python function and its helpers with edited text."""

import builtins
import os
import pickle
import re
import signal
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from copy import deepcopy
from functools import partial
from numbers import Real
from types import CodeType, FrameType
from typing import Any

import numpy as np

from convlab.checks.cases import Case
from convlab.checks.limits import TooSlow, limited
from convlab.checks.packing import by_value
from convlab.checks.raising import CAUGHT
from convlab.checks.search.syntax import Change, Code, edited_text
from convlab.checks.watch import Calls, is_learners, names_in

# Python's audit events that would change something outside this process.
REACHES_OUTSIDE = re.compile(
    r"os\.(?!listdir|scandir|putenv|walk)|shutil\.|subprocess\.|socket\.|sqlite3\.|winreg\.|_winapi\."
)


def _kind(value: object) -> str:
    if isinstance(value, Real):
        return "number"
    if isinstance(value, np.ndarray):
        return "array"
    return "sequence" if isinstance(value, tuple | list | set | range) else "other"


def _too_slow(*_: object) -> None:
    raise TooSlow


class EditedFunction:
    """Runs the learner's function with a change made to its code, or to its helpers'."""

    work, compiling = 25_000_000, 1_500  # in lines of Python: the search's, and an edit's

    def __init__(self, answer: Any, sources: Sequence[tuple[Any, str, int]], case: Case) -> None:
        self.was_refused = False
        sys.addaudithook(self._refuse_side_effects)
        self.answer = answer
        self.makes_views = any("as_strided" in text for _, text, _ in sources)
        self.functions: dict[Code, tuple[Any, CodeType]] = {}
        variables = self._variables(case)
        for function, text, first_line in sources:
            used = names_in(function.__code__) & function.__globals__.keys()
            known = {name: _kind(function.__globals__[name]) for name in used}
            known = {name: kind for name, kind in known.items() if kind != "other"}
            known |= {name: _kind(v) for name, v in variables.get(function.__code__, {}).items()}
            code = Code(function.__code__.co_name, text, first_line, known)
            function.__globals__.setdefault("np", np)  # an edit may need it
            self.functions[code] = function, function.__code__
        self.codes = list(self.functions)

    def _refuse_side_effects(self, event: str, arguments: tuple[Any, ...]) -> None:
        writes = event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)
        if writes or REACHES_OUTSIDE.match(event):
            self.was_refused = True
            raise PermissionError(f"An edited answer may not use {event}.")

    def _variables(self, case: Case) -> dict[CodeType, dict[str, Any]]:
        """What each function's variables hold when it first returns."""
        found: dict[CodeType, dict[str, Any]] = {}

        def on_event(frame: FrameType, event: str, _: object) -> None:
            if event == "return" and frame.f_code not in found and is_learners(frame):
                found[frame.f_code] = dict(frame.f_locals)

        def run() -> None:
            sys.setprofile(on_event)
            try:
                self.answer(*deepcopy(case).values())
            finally:
                sys.setprofile(None)

        with suppress(*CAUGHT):
            limited(run, 1)
        return found

    def price(self, change: Change) -> int:
        return self.compiling

    def prepared(self, changes: Sequence[Change]) -> Iterator[Change]:
        return iter(changes)

    def edit(self, change: Change) -> None:
        for code, (function, original) in self.functions.items():
            function.__code__ = original
            if any(edit.node.code is code for edit in change):
                # In a function of its own, it finds the variables that it shares with another.
                outer = f"def outer({', '.join(original.co_freevars)}):\n if 1:\n"
                body = "".join(f"  {line}\n" for line in edited_text(code, change).splitlines())
                inner = _codes_in(compile(outer + body, "<edited>", "exec"))
                function.__code__ = next(each for each in inner if each.co_name == code.name)

    @contextmanager
    def interrupted_after(self, seconds: float) -> Iterator[None]:
        """Raise TooSlow from a signal, which stops even NumPy. Windows has no such timer."""
        if sys.platform == "win32":
            yield
            return
        signal.signal(signal.SIGPROF, _too_slow)
        signal.setitimer(signal.ITIMER_PROF, seconds)
        try:
            yield
        finally:
            signal.setitimer(signal.ITIMER_PROF, 0)

    def run(self, case: Case) -> Any:
        if self.makes_views:  # a view outside its array could crash Python
            return Calls(stop_at_bad_view=True).run(self.answer, case.values())
        return self.answer(*case.values())

    def meets(self, conditions: Sequence[Any], case: Case) -> bool:
        case = pickle.loads(by_value(case))
        got = limited(partial(self.run, case), 5)
        return all(condition.holds(got, **case) for condition in conditions)

    def logging_expression(self, new: str, others: Sequence[str]) -> str:
        """An expression that gives `new`, and notes its value and those of the others."""
        return f"note_values({new}, lambda: [{', '.join(others)}])"

    def logged_values(self, change: Change, case: Case) -> list[Any]:
        """The first values noted, of which the first two differ."""
        notes = []

        def shown(value: Any) -> Any:
            if isinstance(value, np.ndarray):
                return f"of shape {value.shape}"
            if isinstance(value, tuple | list):
                return str(type(value)(np.array(value).tolist()))[:60]
            return str(value) if isinstance(value, bool | np.bool_) else f"{value:.10g}"

        def note_values(new: Any, others: Callable[[], Any]) -> Any:
            with suppress(Exception):  # other values are not worth showing
                notes.append([shown(value) for value in (new, *others())])
            return new

        vars(builtins)["note_values"] = note_values
        self.edit(change)
        self.run(deepcopy(case))
        return next((note for note in notes if note[0] != note[1]), [])


def _codes_in(code: CodeType) -> Iterator[CodeType]:
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield inner
            yield from _codes_in(inner)

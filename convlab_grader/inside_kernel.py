"""The program that runs a notebook's cells, in an IPython shell with no screen."""

import builtins
import io
import random
import sys
import threading
from collections.abc import Callable
from importlib import import_module
from itertools import count
from numbers import Real
from typing import Any

import numpy as np
from IPython.core.error import StdinNotImplementedError
from IPython.core.interactiveshell import InteractiveShell
from traitlets.config import Config

from convlab_grader.worker import Pipe


class _Printed(io.StringIO):
    """Keeps the start of what a cell prints."""

    room, encoding = 0, "utf-8"

    def write(self, text: str) -> int:
        super().write(text[: max(0, self.room - self.tell())])
        return len(text)

    def close(self) -> None:
        """Stay open for the next cell."""


def prepare(pipe: Pipe, stand_in: str, most_printed: int) -> Callable[[], None]:
    """Return the loop that runs cells. The module `stand_in` connects their checks to the judge."""
    numbers, one_at_a_time = count(), threading.Lock()

    def ask(question: Any) -> Any:
        with one_at_a_time:
            pipe.send(question=question, number=(number := next(numbers)))
            while (reply := pipe.receive()).get("number") != number:
                pass  # it answers a question that was interrupted
            return reply["answer"]

    def serve() -> None:
        shell, printed = _shell(), _Printed()
        printed.room = most_printed + 1  # the extra one tells the grader that there was more
        while True:
            if "source" in (message := pipe.receive()):
                pipe.send(**_run(shell, printed, message["source"], message["seed"]))

    if stand_in:
        import_module(stand_in).install(ask)
    return serve


def _shell() -> Any:
    def nothing(*_: object, **__: object) -> None:
        pass

    def nobody_types(*_: object) -> str:
        raise StdinNotImplementedError("Nobody can type while a notebook is graded.")

    # With no history and no cache, `In` and `_` cannot show a hidden test to a later cell.
    config = Config(HistoryManager={"enabled": False}, InteractiveShell={"cache_size": 0})
    shell: Any = InteractiveShell.instance(config=config)
    shell.showtraceback = shell.showsyntaxerror = shell.enable_gui = nothing
    shell.display_pub.publish = shell.displayhook.write_output_prompt = nothing
    shell.display_formatter.format = lambda *_, **__: ({}, {})
    shell.system = shell.system_raw  # the usual one needs a terminal
    shell.user_ns.update(exit=sys.exit, quit=sys.exit)
    builtins.input = nobody_types
    sys.path.insert(0, "")
    _seed(0)
    return shell


def _seed(seed: int) -> None:
    random.seed(seed)
    np.random.seed(seed)  # noqa: NPY002 (it is the notebook that may use the old generator)


def _run(shell: Any, printed: _Printed, source: str, seed: int | None) -> dict[str, Any]:
    """Run one cell, and return the fields of its `Outcome`."""
    if seed is not None:
        _seed(seed)
    printed.truncate(printed.seek(0))
    sys.stdout = sys.stderr = printed
    result = shell.run_cell(source)
    outcome: dict[str, Any] = {"printed": printed.getvalue()}
    value = result.result[()] if isinstance(result.result, np.ndarray) else result.result
    if (error := result.error_before_exec or result.error_in_exec) is not None:
        outcome |= {"error": type(error).__name__, "message": str(error)[: printed.room]}
    elif isinstance(value, Real) and not isinstance(value, bool):
        outcome["value"] = float(value)
    return outcome

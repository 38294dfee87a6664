"""Find the line that is wrong, by looking for a small edit after which every case is right.

An edited answer is code that nobody wrote, so it runs only in a throwaway process, on copies.

syntax       one syntax tree for Python and CUDA C
rules        what a word or an expression may have been meant to be
patterns     the edits that the rules give for an expression
tokens       edits of a word, a number or a list of items
statements   edits of whole statements
ranking      the order in which edits are tried
functions    how to run an edited Python function
kernels      how to run an edited kernel
report       the words for what was found
__main__     the throwaway process, which tries the edits
"""

import inspect
import json
import os
import subprocess
import sys
import textwrap
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from weakref import WeakSet

import cloudpickle  # type: ignore[import-untyped]
import psutil

from convlab.checks.packing import by_value
from convlab.checks.watch import is_own_function, names_in

MOST_BYTES = 2**30
# The search ends by itself long before these, unless an edit hangs it in a call into C.
MOST_SECONDS, MOST_CLOCK_SECONDS = 60, 300
MOST_LINES = 120  # of one function

_have_passed: WeakSet[Any] = WeakSet()


def note_pass(answer: Any) -> None:
    """Remember a function that is right, so that it is not blamed as another answer's helper."""
    if is_own_function(answer):
        _have_passed.add(answer)


def find_slip(answer: Any, **job: Any) -> Any:
    """Run `__main__.search` on the answer. Return its id, text and corrected lines, or None."""
    sources = [] if isinstance(answer, str) else list(_sources(answer, answer, set()))
    try:
        with _copying_from({function.__module__ for function, _, _ in sources}):
            request = by_value({"answer": answer, "sources": sources, **job})
    except Exception:  # the answer uses something that cannot be copied, such as an open file
        return None
    with suppress(OSError, ValueError):  # the process did not start, or was stopped
        return json.loads(_in_throwaway_process(request))
    return None


@contextmanager
def _copying_from(modules: set[str]) -> Iterator[None]:
    """Pickle these modules' functions by value. To import one would run it again, or fail."""
    names = (modules & sys.modules.keys()) - cloudpickle.list_registry_pickle_by_value()
    with ExitStack() as undo:
        for name in names:
            cloudpickle.register_pickle_by_value(sys.modules[name])
            undo.callback(cloudpickle.unregister_pickle_by_value, sys.modules[name])
        yield


def _sources(value: Any, answer: Any, seen: set[Any]) -> Iterator[tuple[Any, str, int]]:
    """The learner's functions that the answer uses, each with its text and its first line."""
    function = getattr(value, "func", value) if value is answer else value
    if not is_own_function(function) or function in seen:
        return
    seen.add(function)
    if function is answer or function not in _have_passed:
        with suppress(OSError, SyntaxError):
            lines, first_line = inspect.getsourcelines(function.__code__)
            if len(lines) <= MOST_LINES:
                yield function, textwrap.dedent("".join(lines)), first_line
        used = [function.__globals__.get(name) for name in sorted(names_in(function.__code__))]
        with suppress(ValueError):  # a cell that is still empty
            used += [cell.cell_contents for cell in function.__closure__ or ()]
        for helper in used:
            yield from _sources(helper, answer, seen)


def _in_throwaway_process(request: bytes) -> bytes:
    paths = os.pathsep.join(map(os.path.abspath, sys.path))
    environment = os.environ | {"PYTHONPATH": paths, "OPENBLAS_NUM_THREADS": "1"}
    deadline, command = (
        time.monotonic() + MOST_CLOCK_SECONDS,
        [sys.executable, "-B", "-m", __name__],
    )
    pipes: Any = {
        "stdin": subprocess.DEVNULL,
        "stdout": subprocess.PIPE,
        "stderr": subprocess.DEVNULL,
    }
    with TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        Path(folder, "request").write_bytes(request)
        with subprocess.Popen(command, cwd=folder, env=environment, **pipes) as child:
            try:
                while time.monotonic() < deadline and _is_within_limits(child):
                    with suppress(subprocess.TimeoutExpired):
                        return bytes(child.communicate(timeout=0.1)[0])
                return b""
            finally:
                with suppress(PermissionError):  # in a sandbox, its own limits end it
                    child.kill()


def _is_within_limits(child: subprocess.Popen[bytes]) -> bool:
    with suppress(psutil.Error):  # it has ended, or a sandbox hides it
        process = psutil.Process(child.pid)
        family = process, *process.children()  # on Windows, a venv's python.exe starts the real one
        seconds = sum(sum(each.cpu_times()[:2]) for each in family)
        return seconds < MOST_SECONDS and sum(p.memory_info().rss for p in family) < MOST_BYTES
    return True

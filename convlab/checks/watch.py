"""Watch an answer while it runs. What it really calls is seen under any alias, in any cell."""

import dis
import re
import sys
import sysconfig
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import cache, partial
from pathlib import Path
from types import BuiltinFunctionType, CodeType, FrameType, FunctionType, ModuleType
from typing import Any

from numpy.lib.stride_tricks import as_strided

from convlab.checks import limits
from convlab.checks.result import Failure
from convlab.checks.views import bad_view

PACKAGE = Path(__file__).parents[1]
LIBRARIES = "scipy|torch|cv2|jax|tensorflow|keras|skimage|cupyx?"
# Matched against "module.function". All of convlab counts, but for its shapes and its pictures.
READY_MADE = re.compile(
    r"convlab\.(?!(viz|core\.(spec|layouts|parsing|settings))\."
    r"|(.*\.)?(output_shape|__getattr__|__dir__)$)"
    r"|scipy\.(signal|ndimage)\."
    rf"|({LIBRARIES})\b.*\."
    r"_?(\w*conv(\dd|ol|_)|\w*correlat|im2col|col2im|filter2D|sepFilter2D|matchTemplate)\w*$"
)
POOLS = re.compile(r"(concurrent|multiprocessing|joblib|queue)\b")


@cache
def _library(module: str, file: str) -> str | None:
    """The library's module that some code belongs to, or None for the learner's own code."""
    if Path(file).is_relative_to(PACKAGE):  # under whatever name it was imported or run
        parts = Path(file).relative_to(PACKAGE.parent).with_suffix("").parts
        return ".".join(parts).removesuffix(".__init__")
    package = module.partition(".")[0]
    in_python = file.startswith(("<", sysconfig.get_path("stdlib")))
    is_library = (
        re.fullmatch(f"convlab|numpy|{LIBRARIES}", package)
        or (package in sys.stdlib_module_names and in_python)
        or re.search("(site|dist)-packages", file)
    )
    return module if is_library else None


def _library_of(frame: FrameType) -> str | None:
    return _library(str(frame.f_globals.get("__name__")), frame.f_code.co_filename)


def is_learners(frame: FrameType) -> bool:
    """Whether a frame runs the learner's own code, from a cell or from a file beside it."""
    return _library_of(frame) is None


def is_own_function(value: object) -> bool:
    return isinstance(value, FunctionType) and not _library(
        str(value.__globals__.get("__name__")), value.__code__.co_filename
    )


def names_in(code: CodeType) -> set[str]:
    """The globals and attributes that some code uses, with those of the functions inside it."""
    inner = (names_in(constant) for constant in code.co_consts if isinstance(constant, CodeType))
    return set(code.co_names).union(*inner)


def _name_of(function: Any) -> str:
    module = getattr(function, "__module__", None)
    if module is None and function is getattr(sys.modules.get("cv2"), function.__name__, None):
        module = "cv2"  # OpenCV's functions do not say where they are from
    return f"{module}.{function.__name__}"


@contextmanager
def _hooked(kind: str, hook: Callable[..., Any]) -> Iterator[None]:
    """Set the "profile" or "trace" hook of this thread, and of those that start meanwhile."""
    before = {owner: getattr(owner, f"get{kind}")() for owner in (threading, sys)}
    try:
        for owner in before:
            getattr(owner, f"set{kind}")(hook)
        yield
    finally:
        for owner, earlier in before.items():
            getattr(owner, f"set{kind}")(earlier)


class _ThreadState(threading.local):
    unwatched: FrameType | None = None


class Calls:
    """Records the library functions that an answer calls, and the names that its code uses."""

    def __init__(self, given: Iterable[object] = (), stop_at_bad_view: bool = False) -> None:
        self.called: dict[str, None] = {}  # "module.function", in order
        self.names: set[str] = set()  # with aliases resolved, and "@" for the operator
        self.bad_view: Failure | None = None
        self._stop_at_bad_view = stop_at_bad_view
        self._given = {
            function.__code__
            for value in given
            for function in (value, getattr(value, "func", None), *vars(type(value)).values())
            if isinstance(function, FunctionType)
        }
        self._seen: set[CodeType] = set()
        self._pool_tasks: set[object] = set()
        self._thread = _ThreadState()
        self._is_running = False

    def run(self, answer: Callable[..., Any], arguments: Iterable[object]) -> Any:
        self._note_value(answer)
        self._thread, self._is_running = _ThreadState(), True
        try:
            with _hooked("profile", self._on_event):
                return answer(*arguments)
        finally:
            self._is_running = False

    def _on_event(self, frame: FrameType, event: str, function: Any) -> None:
        if not self._is_running:  # a thread that has outlived the answer
            sys.setprofile(None)
        elif self._thread.unwatched:
            if event == "return" and frame is self._thread.unwatched:
                self._thread.unwatched = None
        elif event == "c_call":
            self.called[_name_of(function)] = None
        elif event == "call":
            self._on_call(frame)
        elif event == "return" and frame.f_code is as_strided.__code__ and function is not None:
            self._on_view(frame.f_locals["x"], function)

    def _on_view(self, array: Any, view: Any) -> None:
        self.bad_view = self.bad_view or bad_view(array, view)
        if self.bad_view and self._stop_at_bad_view:
            raise ValueError(self.bad_view.advice)

    def _on_call(self, frame: FrameType) -> None:
        code, library = frame.f_code, _library_of(frame)
        if library is None and code not in self._given:
            return self._on_own_call(frame)
        if code in self._given or str(library).startswith(("importlib", "_frozen_importlib")):
            self._thread.unwatched = frame
        elif library == "torch._ops" and code.co_name == "__call__":
            operator = frame.f_locals["self"].__name__.partition(".")[0]
            self.called[f"torch.ops.aten.{operator}"] = None
        elif library not in (__name__, limits.__name__):  # a print passes through `limits`
            self.called[f"{library}.{code.co_name}"] = None
            if str(library).partition(".")[0] == "convlab":
                self._thread.unwatched = frame  # an allowed function may use any other
            elif POOLS.match(str(library)):
                for value in frame.f_locals.values():
                    self._note_pool_task(value)

    def _on_own_call(self, frame: FrameType) -> None:
        if (code := frame.f_code) not in self._seen:
            self._seen.add(code)
            self._note_code(code)
            for value in (*map(frame.f_globals.get, code.co_names), *frame.f_locals.values()):
                self._note_value(value)

    def _note_code(self, code: CodeType) -> None:
        self.names.update(code.co_names)
        if any(step.argrepr in ("@", "@=") for step in dis.get_instructions(code)):
            self.names.add("@")

    def _note_value(self, value: Any) -> None:
        if isinstance(value, partial):
            value = value.func
            if isinstance(value, BuiltinFunctionType):  # C calling C raises no event
                self.called[_name_of(value)] = None
        if callable(value):
            self.names.add(getattr(value, "__name__", ""))

    def _note_pool_task(self, value: Any) -> None:
        """Count the functions that a task names as called, since no hook reaches a running pool."""
        value = value.func if isinstance(value, partial) else value
        if not isinstance(value, FunctionType | BuiltinFunctionType) or value in self._pool_tasks:
            return
        self._pool_tasks.add(value)
        if isinstance(value, FunctionType) and value.__code__ in self._given:
            return
        if not isinstance(value, FunctionType) or not is_own_function(value):
            self.called[_name_of(value)] = None
            return
        self._note_code(value.__code__)
        names = sorted(names_in(value.__code__))
        named = [value.__globals__.get(name) for name in names]
        for each in named:  # it grows, as `scipy` leads to `signal`, and that to `correlate`
            if isinstance(each, ModuleType) and each not in self._pool_tasks:
                self._pool_tasks.add(each)
                named += map(vars(each).get, names)
            self._note_pool_task(each)


def public_name(called: str) -> str:
    """The name that the learner knows: scipy.signal.correlate2d, with no private module."""
    *modules, function = called.split(".")
    exported = vars(sys.modules["convlab"])
    if modules[0] == "convlab" and function in exported["__all__"] and "pytorch" not in modules:
        return f"convlab.{function}"
    return ".".join([*(module for module in modules if not module.startswith("_")), function])


class _TooManySteps(BaseException):
    """Stops an answer whose count is already too high."""


def count_steps(
    answer: Callable[..., Any], arguments: Iterable[object], stop_at: int = sys.maxsize
) -> int:
    """How many of the learner's lines run, plus the Python calls that they make."""
    steps, thread = 0, threading.get_ident()

    def on_event(frame: FrameType, event: str, _: object) -> Any:
        nonlocal steps
        own = event != "call" or is_learners(frame)
        if own or (frame.f_back and is_learners(frame.f_back)):
            steps += 1
            if steps >= stop_at and threading.get_ident() == thread:
                raise _TooManySteps
        return on_event if own else None

    try:
        with _hooked("trace", on_event):
            answer(*arguments)
    except _TooManySteps:
        pass
    return steps

"""Keep an answer from hanging the notebook: by its time, its memory, its prints or its result."""

import ctypes
import io
import sys
import threading
import time
import traceback
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from types import FrameType
from typing import Any, Self, TypeVar

import psutil

T = TypeVar("T")

TICK = 0.02  # seconds
MOST_BYTES = 2**30
MOST_PRINTED = 10_000  # characters
# Imports, debuggers and the compiler of kernels.
UNTIMED_MODULES = ("importlib", "_frozen_importlib", "bdb", "_pydev", "convlab_sim.program")


class OverLimit(BaseException):
    """Raised inside the answer. It is no `Exception`, so that the answer does not catch it."""


class TooSlow(OverLimit):
    pass


class TooLarge(OverLimit):
    pass


class Watchdog:
    """A thread that stops work after some seconds of the processor's time, or 1 GB more memory.

    A busy machine or a laptop that sleeps does not count against the work. If it only waits, it is
    charged a quarter of the time. One long call into C is stopped when it returns.
    """

    def __init__(self) -> None:
        self._seconds, self._used, self._watched = 0.0, 0.0, threading.get_ident()
        self._caller: FrameType | None = None
        self._closed, self._lock = threading.Event(), threading.Lock()

    def __enter__(self) -> Self:
        threading.Thread(target=self._watch, daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._closed.set()

    def run(self, seconds: float, work: Callable[..., T], *arguments: Any) -> T:
        try:
            self._seconds, self._used, self._caller = seconds, 0.0, sys._getframe()
            return work(*arguments)
        finally:
            self._caller = None
            with self._lock:
                self._closed.is_set()  # in any call, an error that is on its way arrives

    def _is_working(self) -> bool:
        for frame, _ in traceback.walk_stack(sys._current_frames()[self._watched]):
            if str(frame.f_globals.get("__name__")).startswith(UNTIMED_MODULES):
                return False
            if self._caller and frame.f_back is self._caller:
                return True
        return False

    def _watch(self) -> None:
        memory, clocks = 0, (time.process_time(), time.monotonic())
        while not self._closed.wait(TICK):
            before, clocks = clocks, (time.process_time(), time.monotonic())
            elapsed = min(clocks[0] - before[0], clocks[1] - before[1])  # however many cores run
            resident = psutil.Process().memory_info().rss
            with self._lock:
                if not self._is_working():
                    memory = 0  # what an import takes is free
                    continue
                self._used, memory = self._used + max(elapsed, TICK / 4), memory or resident
                if self._used > self._seconds or resident > memory + MOST_BYTES:
                    error = TooSlow if self._used > self._seconds else TooLarge
                    thread = ctypes.c_ulong(self._watched)
                    ctypes.pythonapi.PyThreadState_SetAsyncExc(thread, ctypes.py_object(error))


def limited(work: Callable[[], T], seconds: float) -> T:
    with Watchdog() as watchdog:
        return watchdog.run(seconds, work)


class _CappedStream(io.TextIOBase):
    def __init__(self, stream: Any) -> None:
        self._stream, self._room = stream, MOST_PRINTED

    def write(self, text: str) -> int:
        if self._room > 0:
            self._stream.write(text[: self._room])
            self._room -= len(text)
            if self._room <= 0:
                self._stream.write("\n[the rest of what this check prints is left out]\n")
        return len(text)

    def flush(self) -> None:
        self._stream.flush()


@contextmanager
def capped_output() -> Iterator[None]:
    with redirect_stdout(_CappedStream(sys.stdout)), redirect_stderr(_CappedStream(sys.stderr)):
        yield


@contextmanager
def captured_output() -> Iterator[io.StringIO]:
    """Collect what is printed, and hide warnings: for the runs that look for a cause."""
    printed = io.StringIO()
    capped = _CappedStream(printed)
    with redirect_stdout(capped), redirect_stderr(capped), warnings.catch_warnings(action="ignore"):
        yield printed

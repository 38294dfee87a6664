"""Run cells in one process, and carry their questions to the judge in another.

Both are replaced whenever a cell passes a limit. Nothing that the notebook's process says is
trusted: a verdict counts only if it comes from the judge's.
"""

import os
import threading
import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import psutil

from convlab_grader.course import Verdict
from convlab_grader.leaks import files_to_run_with
from convlab_grader.process import DISK_MEGABYTES, Process, Sandbox, Usage
from convlab_grader.source import Master

MOST_PRINTED = 4000  # characters, for each cell
KERNEL = "convlab_grader.inside_kernel"
SECONDS_TO_START = 60
JUDGES_PACE = 0.2  # of its time counts as the cell's, so that a slow machine costs no marks
WATCH_EVERY = 0.1  # seconds
LONGEST_WATCH = 0.5  # seconds. A longer gap is a sleep or a Ctrl-Z, and not the cell's time
MOST_HELD_UP = 10  # times its limit. A cell that waits longer for a core gets no final mark
NOT_AN_OUTCOME = ValueError, TypeError, KeyError, AttributeError, OverflowError, RecursionError


@dataclass(frozen=True)
class Settings:
    """How notebooks are run."""

    seconds: float  # for each cell
    megabytes: int  # of memory, for a notebook's processes together
    confined: bool
    jobs: int | None = field(default=None, repr=False)
    sandbox: Sandbox | None = field(default=None, repr=False)  # set once the probe has passed
    interrupted: threading.Event = field(default_factory=threading.Event, repr=False)

    def at_once(self) -> int:
        """Return how many notebooks to run at once: by default, all that cores and memory allow."""
        allowed = getattr(os, "sched_getaffinity", None)  # a container may get only some cores
        cores = len(allowed(0)) if allowed else os.cpu_count() or 1
        room = psutil.virtual_memory().available // (self.megabytes * 2**20)
        return self.jobs or max(1, min(cores, room))


@dataclass(frozen=True)
class Variation:
    """What picks the numbers in the tasks, and the hidden cases. With 0 they are the master's."""

    values: int = 0
    hidden: int = 0


@dataclass(frozen=True)
class Outcome:
    error: str = ""  # the exception's class
    message: str = ""
    stopped: str = ""  # a limit's id, or "crash": the cell took its process with it
    printed: str = ""
    value: float | None = None  # of the cell's last expression, if that is a number
    verdicts: Sequence[Verdict] = ()  # that the judge reached while the cell ran

    @property
    def failed(self) -> bool:
        return bool(self.error or self.stopped)


DISK_FULL = Outcome(stopped="disk_limit", message=f"writes over {DISK_MEGABYTES} MB")
JUDGE_LOST = Outcome(stopped="crash", message="lost its judge")
HELD_UP = Outcome(stopped="time_limit", message="was held up by a busy machine")


def cut(text: str, most: int = MOST_PRINTED) -> str:
    text = text.encode(errors="replace").decode()  # JSON can hold half of a surrogate pair
    return text if len(text) <= most else f"{text[:most]}\n[the rest is cut]"


class Session:
    """One notebook's run. After a process is lost, the next one repeats the cells that finished."""

    def __init__(
        self, master: Master, folder: Path, settings: Settings, variation: Variation
    ) -> None:
        assert settings.sandbox or not settings.confined, "the probe comes first"
        self._master, self._folder, self._settings = master, folder, settings
        self._variation = variation
        self.kernels_lost, self.was_held_up = 0, False
        self._processes: list[Process] = []  # the notebook's, then the judge's
        self._finished: list[str] = []
        self._seconds_left: float = SECONDS_TO_START
        self._seconds_held_up, self._pace = 0.0, 1.0
        self._stopped: Outcome | None = None
        self._closed, self._lock = threading.Event(), threading.Lock()
        threading.Thread(target=self._watch, daemon=True).start()

    def run(self, source: str, seed: int | None = None) -> Outcome:
        """Run a cell, after seeding `random` and `np.random` if a seed is given."""
        while not self._processes:
            process = Process(self._folder, self._settings.sandbox)
            stand_in = self._master.course.stand_in
            self._start(process, KERNEL, stand_in=stand_in, most_printed=MOST_PRINTED)
            for index, earlier in enumerate(self._finished):
                if self._execute(earlier).stopped:
                    del self._finished[index]
                    break
        outcome = self._execute(source, seed)
        if not outcome.stopped and not self._master.course.only_checks(source):
            self._finished.append(source)
        return outcome

    def close(self) -> None:
        self._closed.set()
        self._end_processes()

    def _start(self, process: Process, program: str, **arguments: Any) -> None:
        left, self._seconds_left = self._seconds_left, SECONDS_TO_START
        self._processes.append(process)
        process.start(program, **arguments)
        self._seconds_left = left

    def _end_processes(self) -> None:
        with self._lock:
            while self._processes:
                self._processes.pop().close()
            self._stopped, self._seconds_left = None, SECONDS_TO_START
            self._seconds_held_up = 0

    def _execute(self, source: str, seed: int | None = None) -> Outcome:
        """Send a cell to the notebook's process, and pass its questions on until it ends."""
        self._seconds_left, verdicts = self._settings.seconds, list[Verdict]()
        self._seconds_held_up, notebook = 0, self._processes[0].pipe
        try:
            notebook.send(source=source, seed=seed)
            while "question" in (said := notebook.receive()):
                notebook.send(answer=self._ask(said["question"], verdicts), number=said["number"])
            texts = {key: cut(said.get(key, "")) for key in ("error", "message", "printed")}
            value = float(said["value"]) if "value" in said else None
            if not self._processes[0].fills_disk():
                return Outcome(**texts, value=value, verdicts=verdicts)
            self._stopped = DISK_FULL
        except NOT_AN_OUTCOME:
            pass  # a process has ended, or the notebook's has sent something that is no outcome
        outcome = self._stopped or Outcome(stopped="crash", message="crashes Python")
        self._end_processes()
        if self._settings.interrupted.is_set():
            raise KeyboardInterrupt
        self.kernels_lost += 1
        self.was_held_up |= outcome is HELD_UP
        return outcome

    def _ask(self, question: Any, verdicts: list[Verdict]) -> Any:
        if len(self._processes) == 1:
            self._start_judge()
        judge = self._processes[1].pipe
        judge.send(question=question)
        self._pace = JUDGES_PACE
        try:
            said = judge.receive()
        except ValueError:
            self._stopped = self._stopped or JUDGE_LOST
            raise
        finally:
            self._pace = 1.0
        if said.get("verdict"):
            verdicts.append(Verdict(**said["verdict"]))
        return said["answer"]

    def _start_judge(self) -> None:
        """Start the judge. It compiles answers, so after the declarations it reads only data."""
        path, sandbox = self._master.path.absolute(), self._settings.sandbox
        if sandbox:
            data = [each.resolve() for each in files_to_run_with(self._master)]
            sandbox = replace(sandbox, readable=[*sandbox.readable, *data])
        judge = self._master.course.judge
        self._start(Process(None, sandbox), judge, master=str(path), **vars(self._variation))

    def _watch(self) -> None:
        """Kill the processes when they pass a limit. That ends the wait for their next message.

        A cell's time is what it computes or sleeps, and not what it waits for a core.
        """
        watched_at, cpu_seconds = time.monotonic(), 0.0
        while not self._closed.wait(WATCH_EVERY):
            before, watched_at = watched_at, time.monotonic()
            passed = min(watched_at - before, LONGEST_WATCH)
            with self._lock:
                usage = [each for process in self._processes for each in process.usage()]
                cpu_before, cpu_seconds = cpu_seconds, sum(each.cpu_seconds for each in usage)
                spent = min(max(0, cpu_seconds - cpu_before), passed)
                if not spent and not any(each.wants_to_run for each in usage):
                    spent = passed
                self._seconds_left -= self._pace * spent
                self._seconds_held_up += self._pace * (passed - spent)
                self._stopped = self._stopped or self._passed_limit(usage)
                for process in self._processes if self._stopped else ():
                    process.kill()

    def _passed_limit(self, usage: Sequence[Usage]) -> Outcome | None:
        seconds, megabytes = self._settings.seconds, self._settings.megabytes
        if self._seconds_left < 0 or self._settings.interrupted.is_set():
            return Outcome(stopped="time_limit", message=f"was stopped after {seconds:g} s")
        if self._seconds_held_up > max(MOST_HELD_UP * seconds, SECONDS_TO_START):
            return HELD_UP
        if sum(each.megabytes for each in usage) > megabytes:
            return Outcome(stopped="memory_limit", message=f"needs over {megabytes} MB")
        return DISK_FULL if any(process.fills_disk() for process in self._processes) else None

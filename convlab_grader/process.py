"""Start a worker in a home of its own, measure it, and kill all that it started."""

import math
import os
import shutil
import signal
import site
import subprocess
import sys
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import psutil

from convlab_grader.worker import Pipe

DISK_MEGABYTES = 500
BLOCK = 4096  # bytes that even an empty file is charged
WANTS_TO_RUN = psutil.STATUS_RUNNING, psutil.STATUS_DISK_SLEEP
PASSED_ON = "PATH", "LANG", "LC_ALL", "LC_CTYPE", "TZ", "PYTHONPATH", "LD_LIBRARY_PATH"
ENVIRONMENT = {
    "MPLBACKEND": "Agg",
    "NBGRADER_EXECUTION": "autograde",  # how a notebook can tell that it is being graded
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "PYTHONHASHSEED": "0",
}


@dataclass(frozen=True)
class Sandbox:
    """What a confined process gets besides its folder."""

    readable: Sequence[Path]
    copied_home: Sequence[Path] = ()  # caches that each process would otherwise build again


@dataclass(frozen=True)
class Usage:
    megabytes: float
    cpu_seconds: float  # with those of its children that have ended
    wants_to_run: bool  # it has a core, or waits for one or for the disk


class Process:
    """One worker. In a sandbox it has a copy of `folder`, and without one the user's rights."""

    def __init__(self, folder: Path | None, sandbox: Sandbox | None) -> None:
        # The home is new, as the worker may read it before it is confined.
        self._scratch = TemporaryDirectory(ignore_cleanup_errors=True)
        self._home, self._sandbox = os.path.realpath(self._scratch.name), sandbox
        environment = dict(os.environ)
        if sandbox:
            folder = folder and shutil.copytree(folder, Path(self._home, "work"))
            for path in sandbox.copied_home:
                shutil.copy(path, self._home)
            environment = {name: os.environ[name] for name in PASSED_ON if name in os.environ}
            environment |= dict.fromkeys(["HOME", "TMPDIR", "MPLCONFIGDIR"], self._home)
            environment |= {"PYTHONUSERBASE": site.getuserbase(), "PIP_NO_INDEX": "1"}
        self._folder = folder and str(folder.absolute())
        self._most_bytes = _size(self._home, math.inf) + DISK_MEGABYTES * 2**20
        self._child = subprocess.Popen(
            [sys.executable, "-P", "-m", "convlab_grader.worker"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            cwd=self._home,
            env=environment | ENVIRONMENT | {"IPYTHONDIR": self._home},
            start_new_session=True,
        )
        assert self._child.stdin and self._child.stdout
        self.pid, self.pipe = self._child.pid, Pipe(self._child.stdout, self._child.stdin)

    def start(self, program: str, **arguments: Any) -> None:
        """Have the worker load a program, and wait until it is confined. Else raise OSError."""
        rules = self._sandbox and {
            "readable": list(map(str, self._sandbox.readable)),
            "writable": [self._home],
            "most_bytes": DISK_MEGABYTES * 2**20,
        }
        try:
            self.pipe.send(program=program, arguments=arguments, folder=self._folder, sandbox=rules)
            error = self.pipe.receive().get("error")
        except (OSError, ValueError):
            error = "Python ended as it started"
        if error:
            raise OSError(error)

    def usage(self) -> list[Usage]:
        """Measure the worker and each process that it started, even if that has lost its parent."""
        members = []
        for pid in psutil.pids() if sys.platform != "win32" else [self.pid]:
            with suppress(OSError, psutil.Error):
                if sys.platform == "win32":
                    members += self._family()
                elif os.getpgid(pid) == self.pid:
                    members.append(psutil.Process(pid))
        found = []
        for member in members:
            with suppress(OSError, psutil.Error), member.oneshot():
                megabytes, seconds = member.memory_info().rss / 2**20, sum(member.cpu_times()[:4])
                found.append(Usage(megabytes, seconds, member.status() in WANTS_TO_RUN))
        return found

    def fills_disk(self) -> bool:
        return _size(self._home, self._most_bytes) > self._most_bytes

    def kill(self) -> None:
        with suppress(psutil.Error):  # unconfined, a child may have left the process group
            for member in self._family():
                member.kill()
        if sys.platform != "win32":
            with suppress(OSError):
                os.killpg(self.pid, signal.SIGKILL)

    def close(self) -> None:
        self.kill()
        with suppress(OSError), self._child:  # this closes its pipes
            pass
        self._child.wait()
        try:
            self._scratch.cleanup()
        except RecursionError:  # a loop has made folders within folders
            subprocess.run(["rm", "-rf", self._home], check=False)

    def _family(self) -> list[psutil.Process]:
        worker = psutil.Process(self.pid)
        return [worker, *worker.children(recursive=True)]


def _size(folder: str, most: float) -> float:
    """Count a folder's bytes until they pass `most`. One that cannot be read has too many."""
    size, waiting = 0, [folder]
    while waiting and size <= most:
        try:
            with os.scandir(waiting.pop()) as entries:
                for entry in entries:
                    with suppress(FileNotFoundError):
                        size += BLOCK + entry.stat(follow_symlinks=False).st_size
                    if entry.is_dir(follow_symlinks=False):
                        waiting.append(entry.path)
        except (FileNotFoundError, NotADirectoryError):
            pass  # it was deleted meanwhile
        except OSError:
            return math.inf
    return size

"""Prove that a sandbox holds on this machine, by trying to leave it."""

import compileall
import os
import socket
import subprocess
import sys
from collections.abc import Callable, Iterable, Sequence
from contextlib import closing, suppress
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory

from convlab_grader.process import Process, Sandbox
from convlab_grader.sandbox import python_files
from convlab_grader.source import Master
from convlab_grader.worker import Pipe


class NotConfined(OSError):
    """Students' code would run with the teacher's rights, so none was run."""


def _readable(masters: Sequence[Master]) -> list[Path]:
    hidden = [path for m in masters for path in (m.path.parents[1], *m.course.private_folders())]
    return python_files(masters[0].course.packages(), hidden)


def refuse_readable(paths: Iterable[Path], masters: Sequence[Master]) -> None:
    """Raise if one of the teacher's files lies where the sandbox lets a notebook read it."""
    for path, folder in product(paths, _readable(masters)):
        if path.resolve().is_relative_to(folder):
            raise ValueError(f"{path} lies in {folder}, which students' code can read. Move it.")


def proven_sandbox(masters: Sequence[Master]) -> Sandbox:
    """Return the sandbox for these masters' notebooks. Raise if it does not hold."""
    import matplotlib.pyplot  # its fonts are listed and its code compiled once, for all who draw

    for package in masters[0].course.packages():  # a confined process cannot keep what it compiles
        compileall.compile_dir(package, quiet=2)
    fonts = list(Path(matplotlib.get_cachedir()).glob("fontlist*.json"))
    sandbox = Sandbox(_readable(masters), fonts)
    with (
        TemporaryDirectory() as outside,
        socket.create_server(("127.0.0.1", 0)) as server,
        closing(Process(None, sandbox)) as process,
    ):
        (decoy := Path(outside, "decoy")).touch()
        master, port = str(masters[0].path.absolute()), server.getsockname()[1]
        try:
            process.start(__name__, file=str(decoy), master=master, port=port)
            faults = process.pipe.receive()["faults"]
        except (OSError, ValueError) as error:
            faults = [str(error)]
    if faults:
        raise NotConfined(
            f"Students' code cannot be confined here ({'; '.join(faults)}), so none was run. "
            "That needs macOS, or Linux 5.13 or later with Landlock."
        )
    return sandbox


def prepare(pipe: Pipe, file: str, master: str, port: int) -> Callable[[], None]:
    """Return the function that tries to escape, on the probe's own file and server alone."""
    decoy, python = Path(file), [sys.executable, "-S", "-c", "import json"]
    escapes: dict[str, Callable[[], object]] = {
        "read your files": decoy.read_bytes,
        "read a master": Path(master).read_bytes,
        "change your files": lambda: decoy.write_text("changed"),
        "delete your files": decoy.unlink,
        "use the network": lambda: socket.create_connection(("127.0.0.1", port), timeout=5),
        "outlive the run": lambda: subprocess.run(python, preexec_fn=os.setsid),
    }

    def serve() -> None:
        faults = [] if subprocess.run(python).returncode == 0 else ["Python fails in the sandbox"]
        for harm, escape in escapes.items():
            with suppress(OSError, subprocess.SubprocessError):
                escape()
                faults.append(f"it could {harm}")
        pipe.send(faults=faults)

    return serve

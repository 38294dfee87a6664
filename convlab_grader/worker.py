"""The start of every process that the grader runs. It talks to the grader in lines of JSON.

The first line names a program: a module whose `prepare(pipe, **arguments)` loads what it needs
and returns a function. That function runs once the process is confined.
"""

import gc
import json
import os
import signal
import sys
import threading
import time
from contextlib import suppress
from functools import partial
from importlib import import_module
from typing import IO, Any

LONGEST_MESSAGE = 64 * 2**20  # bytes


class Pipe:
    def __init__(self, incoming: IO[bytes], outgoing: IO[bytes]) -> None:
        self._incoming, self._outgoing = incoming, outgoing

    def send(self, **message: Any) -> None:
        with suppress(OSError):  # the other end has gone, which `receive` will tell
            self._outgoing.write(json.dumps(message).encode() + b"\n")
            self._outgoing.flush()

    def receive(self) -> dict[str, Any]:
        """Raise ValueError if the other end has gone, or sends anything but a message."""
        message = json.loads(self._incoming.readline(LONGEST_MESSAGE))
        if not isinstance(message, dict):
            raise ValueError("not a message")
        return message


def main() -> None:
    incoming, outgoing, nowhere = os.dup(0), os.dup(1), os.open(os.devnull, os.O_RDWR)
    pipe = Pipe(os.fdopen(incoming, "rb"), os.fdopen(outgoing, "wb"))
    for standard in 0, 1:
        os.dup2(nowhere, standard)
    try:
        start = pipe.receive()
        gc.disable()  # what is loaded now stays, so searching it for garbage only costs time
        serve = import_module(start["program"]).prepare(pipe, **start["arguments"])
        gc.freeze()
        gc.enable()
        if start["sandbox"]:
            from convlab_grader.sandbox import confine

            confine(**start["sandbox"])
        if start["folder"]:
            os.chdir(start["folder"])
    except Exception as error:
        return pipe.send(error=str(error) or repr(error))
    if sys.platform != "win32":
        for end in incoming, outgoing:  # a forked copy must not join the conversation
            os.register_at_fork(after_in_child=partial(os.dup2, nowhere, end))
        threading.Thread(target=_end_with, args=[os.getppid()], daemon=True).start()
    pipe.send()
    serve()


def _end_with(grader: int) -> None:
    """Kill this process group if the grader is itself killed."""
    while os.getppid() == grader:
        time.sleep(0.5)
    os.killpg(0, signal.SIGKILL)


if __name__ == "__main__":
    try:
        main()
    finally:
        if sys.platform != "win32" and os.getpgrp() == os.getpid():
            os.killpg(0, signal.SIGKILL)

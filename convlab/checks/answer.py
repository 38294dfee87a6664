"""An answer as an exercise sees it: in this process, or in a student's, behind a channel.

An exercise never holds the answer's object. It sends a task, which is a function of that object,
and gets plain data back. So a learner's `check` and a grader's verdict run the same code.
"""

import pickle
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from convlab.checks.data import as_data, from_json, to_json
from convlab.checks.limits import capped_output
from convlab.checks.packing import by_value


class Answer(ABC):
    @abstractmethod
    def apply(self, task: Callable[..., Any], **arguments: Any) -> Any:
        """Call `task(answer, **arguments)` where the answer is. The task returns plain data."""

    def value(self) -> Any:
        """The answer itself, if it is data such as a number or CUDA C. Else an `Opaque`."""
        return self.apply(_value)


def _value(answer: object) -> Any:
    return None if answer is Ellipsis else as_data(answer)


@dataclass(frozen=True)
class LocalAnswer(Answer):
    answer: object

    def apply(self, task: Callable[..., Any], **arguments: Any) -> Any:
        return task(self.answer, **arguments)


@dataclass(frozen=True)
class RemoteAnswer(Answer):
    """`send(request)` has `respond(answer, request)` called in the student's process."""

    send: Callable[[bytes], str]

    def apply(self, task: Callable[..., Any], **arguments: Any) -> Any:
        return from_json(self.send(by_value(partial(task, **arguments))))


def respond(answer: object, request: bytes) -> str:
    """Run a judge's request on the answer, and return the reply as JSON.

    Only requests are pickles, and they go from the teacher's side to the student's.
    """
    with capped_output():
        return to_json(pickle.loads(request)(answer))

"""What `convlab.check` is in a notebook that is being graded: a question to the judge."""

from base64 import b64decode
from collections.abc import Callable
from typing import Any

import convlab
from convlab import checks
from convlab.checks.result import VISIBLE_SEED, Failure, Result
from convlab_grader.course import NoVerdict


def install(ask: Callable[[Any], Any]) -> None:
    """Replace `convlab.check` with a function that asks the judge, through `ask`."""

    def check(exercise_name: str, answer: object, *, seed: int = VISIBLE_SEED) -> Result:
        said = ask({"check": exercise_name, "seed": int(seed)})
        while "request" in said:
            said = ask({"reply": checks.respond(answer, b64decode(said["request"]))})
        if "error" in said:
            raise NoVerdict(said["error"])
        verdict = said["verdict"]
        advice = f"{verdict['advice']}\n{verdict['details']}".strip()
        failure = Failure(verdict["headline"], tuple(verdict["mistakes"]), advice)
        return Result(exercise_name, None if verdict["passed"] else failure, (), seed)

    def left_to_the_judge(*_: object, **__: object) -> None:
        """Do nothing: the judge has the master's exercises, and this hand-out's numbers."""

    vars(checks).update(check=check, use=left_to_the_judge, vary=left_to_the_judge)
    vars(convlab).update(check=check)

"""What the grader is handed with its assignments: the course that they belong to, and its judge."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from convlab_grader.source import Master


@dataclass(frozen=True)
class Verdict:
    """What the judge found for one check of an answer."""

    name: str  # of the exercise
    seed: int
    passed: bool
    share: float  # of the test's points
    headline: str  # a few words, with nothing of the cases
    mistakes: Sequence[str] = ()
    advice: str = ""  # with `backticks` round code
    details: str = ""  # preformatted
    figure: float | None = None  # measured on a right answer; lower is better
    unit: str = ""


class NoVerdict(Exception):
    """Raised in a notebook when the judge fails. It is then for a person to look."""


class Course:
    """A course whose tests are plain asserts. One that has a judge overrides what it needs."""

    judge = ""  # a worker's program. It takes `master`, `values` and `hidden`, and gives verdicts
    stand_in = ""  # a module for the notebook's process, whose `install(ask)` connects its checks

    def required_checks(self, source: str) -> list[tuple[str, int | None]]:
        """List the exercises that a test requires to pass, each with its seed if that is plain."""
        return []

    def only_checks(self, source: str) -> bool:
        """Whether a cell defines nothing, so that a new process need not repeat it."""
        return False

    def is_public(self, master: "Master") -> bool:
        """Whether it is an assignment that the course has published, unchanged."""
        return False

    def connect(self, notebook: Any, master: "Master", values: int) -> dict[str, bytes]:
        """Fit a hand-out to its checks and its `values`, and return files to put beside it."""
        return {}

    def connection(self, text: str) -> tuple[bool, int]:
        """Read from a notebook's text whether `connect` gave it its own checks, and `values`."""
        return False, 0

    def packages(self) -> list[Path]:
        """List the folders of the packages that grading needs."""
        return [Path(__file__).parent]

    def private_folders(self) -> list[Path]:
        """List the folders with answers, which a notebook may not read even inside a package."""
        return []

    def files(self) -> dict[Path, Path]:
        """Return the files that grading needs, by their places in site-packages."""
        paths = ((top, path) for top in self.packages() for path in sorted(top.rglob("[!.]*")))
        return {
            path.relative_to(top.parent): path
            for top, path in paths
            if path.is_file() and path.suffix != ".pyc"
        }

    def requirements(self) -> list[str]:
        """List what pip must install for those packages."""
        return []

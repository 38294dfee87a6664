"""A cache of finished grades: a file for each, under a digest of all that could change it."""

import hashlib
import json
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import asdict, dataclass
from importlib.metadata import distributions
from pathlib import Path

from convlab_grader.course import Course
from convlab_grader.files import write_whole
from convlab_grader.score import Grade, Mark, Remark


def digest(words: Iterable[object], files: Iterable[Path] = ()) -> str:
    total = hashlib.sha256(ascii(list(words)).encode())
    for path in files:
        with path.open("rb") as file:
            total.update(hashlib.file_digest(file, "sha256").digest())
    return total.hexdigest()[:32]


def software_digest(course: Course) -> str:
    """Return a digest that changes when a check is edited, or a package is installed."""
    packages = sorted(f"{package.name} {package.version}" for package in distributions())
    return digest(packages, course.files().values())


@dataclass(frozen=True)
class GradeCache:
    folder: Path

    def get(self, key: str) -> Grade | None:
        """Return a saved grade, or None if there is none or its file is damaged."""
        with suppress(OSError, ValueError):
            checksum, text = (self.folder / f"{key}.txt").read_text("ascii").split("\n")
            if checksum == digest([text]):
                saved = json.loads(text)
                remarks = [Remark(**remark) for remark in saved["remarks"]]
                return Grade([Mark(**mark) for mark in saved["marks"]], remarks, saved["doubts"])
        return None

    def put(self, key: str, grade: Grade) -> None:
        text = json.dumps(asdict(grade))
        with suppress(IsADirectoryError, PermissionError):  # it costs only the next run's time
            write_whole(self.folder / f"{key}.txt", f"{digest([text])}\n{text}")

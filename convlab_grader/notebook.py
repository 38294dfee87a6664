"""Read a notebook's cells, however it was saved, and tell what each one is for."""

import hashlib
import json
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property
from pathlib import Path
from typing import Any

LARGEST_NOTEBOOK_MB = 100
PRACTICE_TAG = "practice"

REGION = re.compile(r"^.*BEGIN (SOLUTION|HIDDEN TESTS)(?s:.*?)END \1.*$", re.MULTILINE)
STUB = re.compile(r"(#|//) YOUR CODE HERE|raise NotImplementedError\(\)|YOUR ANSWER HERE")
STAMP = re.compile(r"^(?:<!--|#) convlab assignment: (.+?)(?: -->)?$", re.MULTILINE)
DEFINITION = re.compile(r"^(?:def +(\w+)|class +(\w+)|(\w+) *=)", re.MULTILINE)


class Unreadable(ValueError):
    """A file that is not a notebook. The message says why."""


class Role(Enum):
    TEXT = auto()
    ANSWER = auto()
    TEST = auto()
    BY_HAND = auto()  # carries points that a person has to give
    PRACTICE = auto()  # shows the learner a check, which the test after it repeats
    LOCKED = auto()
    FREE = auto()  # code that the learner may change
    ADDED = auto()  # in a rebuilt notebook, code that the master has no cell for


@dataclass(frozen=True)
class NotebookCell:
    source: str
    is_code: bool
    role: Role
    id: str
    grade_id: str
    points: float  # NaN if they are not a number
    is_as_handed_out: bool = False  # it is a test, and fits the checksum that nbgrader gave it

    @property
    def mark_name(self) -> str:
        return self.grade_id.removesuffix("-test")

    @cached_property
    def skeleton(self) -> str:
        """The text that a master's cell and its untouched copy in a hand-out have in common."""
        text = STAMP.sub("", self.source)
        return " ".join(STUB.sub("", REGION.sub("", text)).split())

    @cached_property
    def definitions(self) -> frozenset[str]:
        """The names that the cell defines at its top level, outside any solution."""
        found = DEFINITION.findall(REGION.sub("", self.source)) if self.is_code else []
        return frozenset("".join(groups) for groups in found)


def stamp_in(cells: Sequence[NotebookCell]) -> str:
    """Return the name that `convlab release` wrote into the hand-out of a teacher's assignment."""
    return next((found[1] for cell in cells if (found := STAMP.search(cell.source))), "")


def read_cells(path: Path) -> list[NotebookCell]:
    """Read a notebook's cells, even if it fails nbformat's schema, or raise Unreadable."""
    if path.stat().st_size > LARGEST_NOTEBOOK_MB * 2**20:
        raise Unreadable(f"is larger than {LARGEST_NOTEBOOK_MB} MB; clear its outputs")
    content = path.read_bytes()
    try:
        return [_cell(cell) for cell in json.loads(content)["cells"]]
    except UnicodeDecodeError:
        cause = "is not a notebook: it is not UTF-8 text"
    except json.JSONDecodeError as error:
        cause = "is not a notebook: it is not JSON" if content.strip() else "is empty"
        if error.doc.lstrip().startswith("{"):
            cause = f"is cut short or damaged: its JSON breaks at line {error.lineno}"
    except (TypeError, KeyError, AttributeError, ValueError, RecursionError):
        cause = "is not a notebook: its JSON has no list of cells in nbformat 4"
    raise Unreadable(cause)


def _cell(cell: dict[str, Any]) -> NotebookCell:
    metadata = cell.get("metadata") or {}
    nbgrader = metadata.get("nbgrader") or {}
    is_code = cell["cell_type"] == "code"
    if nbgrader.get("task") or (nbgrader.get("grade") and nbgrader.get("solution")):
        role = Role.BY_HAND
    elif not is_code:
        role = Role.TEXT
    elif nbgrader.get("solution"):
        role = Role.ANSWER
    elif nbgrader.get("grade"):
        role = Role.TEST
    elif PRACTICE_TAG in (metadata.get("tags") or ()):
        role = Role.PRACTICE
    else:
        role = Role.LOCKED if nbgrader.get("locked") else Role.FREE
    source = "".join(cell.get("source") or "").replace("\r\n", "\n")
    source = source.encode(errors="replace").decode()  # JSON can hold half of a surrogate pair
    grade_id = str(nbgrader.get("grade_id") or "")
    try:
        points = float(nbgrader.get("points") or 0) if role in (Role.TEST, Role.BY_HAND) else 0
    except (TypeError, ValueError):
        points = math.nan
    # What nbgrader sums for a test: it is code, graded, no solution, and locked.
    summed = f"{source}codeTrueFalseTrue{grade_id}{points}".encode(errors="replace")
    checksum = hashlib.md5(summed, usedforsecurity=False).hexdigest()
    return NotebookCell(
        source,
        is_code,
        role,
        id=str(cell.get("id") or metadata.get("id") or ""),  # Colab keeps it in the metadata
        grade_id=grade_id,
        points=points,
        is_as_handed_out=role is Role.TEST and nbgrader.get("checksum") == checksum,
    )

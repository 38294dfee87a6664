"""Tell what a file that was handed in is, by what it holds and whatever its ending."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from enum import StrEnum, auto
from pathlib import Path

from convlab_grader.editions import edition_of
from convlab_grader.notebook import Unreadable, read_cells
from convlab_grader.rebuild import recognise
from convlab_grader.score import Grade
from convlab_grader.source import Master

NOTE_ENDINGS = ".txt", ".md", ".csv", ".tsv", ".xls", ".xlsx", ".ods", ".yml", ".log", ".checks"
NOTE_NAMES = "readme", "index", "notes", "roster", "license", "manifest"
DATA_ENDINGS = ".png", ".jpg", ".jpeg", ".gif", ".svg", ".npy", ".npz"
OTHER_EDITION = "was made from another version of the assignment: name its folder with --source"

Place = tuple[str, ...]  # the names on the way to a file. A zip counts as a folder


class Kind(StrEnum):
    FOLDER = auto()
    NOTE = auto()  # if it lies in nobody's folder, it is nobody's work
    DATA = auto()
    NOTEBOOK = auto()
    DAMAGED = auto()  # it may have been a notebook
    OTHER = auto()


@dataclass(frozen=True)
class Sender:
    """Who handed a file in, as the download names them."""

    layout: str = ""
    name: str = ""
    id: str = ""
    aliases: Sequence[str] = field(default=(), compare=False)  # other names and addresses


@dataclass(eq=False)
class File:
    """A file of a download. Each step of a run fills in what it finds."""

    place: Place  # a folder's ends in an empty name
    path: Path
    cause: str = ""  # why it cannot be graded
    kind: Kind = Kind.DAMAGED
    digest: str = ""  # of its bytes
    master: Master | None = None  # the assignment that it is a copy of
    may_be_for: Sequence[str] = ()  # the names of assignments. With none, any
    stamp: str = ""  # the teacher's own assignment that it was handed out as
    values: int = 0  # what picked the numbers in its tasks
    doubts: tuple[str, ...] = ()
    sender: Sender = Sender()
    owner_doubt: str = ""  # why it is unclear whose it is
    name: str = ""  # as the student knows it
    time: datetime | None = None  # as the download says
    listed_time: datetime | None = None  # as a worksheet says, which may be about another file
    is_late: bool | None = None  # as the course system says
    extension: datetime | None = None  # granted in the course system
    runs: Sequence[int] = (0,)  # the numbers of the runs whose download held it
    is_kept: bool = False  # it is not in this download, but was in an earlier one
    grade: Grade | None = None

    @property
    def is_work(self) -> bool:
        return self.kind not in (Kind.FOLDER, Kind.NOTE)

    @property
    def may_be_attempt(self) -> bool:
        return self.is_work and self.kind is not Kind.DATA

    @property
    def is_module(self) -> bool:
        return self.name.endswith(".py") and self.kind is not Kind.DAMAGED

    def is_for(self, master: Master) -> bool:
        return master.name in self.may_be_for or not self.may_be_for

    def is_before(self, other: "File") -> bool:
        """Whether the course system says that it came first.

        A file's date is no evidence, since a copy gets a new one. Nor is the order of the runs.
        """
        if self.time and other.time:
            return self.time < other.time
        # If they are equal, the due date may have moved, which takes the LATE mark away.
        return self.is_late is False and other.is_late is True and self.digest != other.digest


def identify(file: File, masters: Sequence[Master]) -> None:
    """Find which assignment a file is a copy of, or why it cannot be graded."""
    name = file.place[-1].lower()
    if not name:
        file.kind = Kind.FOLDER
    if not name or (file.cause and not file.path.is_file()):  # as a link to a folder
        return
    try:
        with file.path.open("rb") as content:
            file.digest = hashlib.file_digest(content, "sha256").hexdigest()
            content.seek(0)
            start = content.read(100_000)
        if file.cause:
            return
        if ".ipynb" in name or b'"cell' in start.replace(b"\0", b""):
            return _identify_notebook(file, masters)
        file.cause, file.kind = "is not a notebook", _kind_of_other(name, start)
    except Unreadable as error:
        is_damaged = ".ipynb" in name or start.lstrip().startswith(b"{")
        file.cause, file.kind = str(error), Kind.DAMAGED if is_damaged else Kind.OTHER
    except OSError as error:
        file.cause = f"cannot be read: {error.strerror}"


def _kind_of_other(name: str, start: bytes) -> Kind:
    if name.endswith(NOTE_ENDINGS) or name.partition(".")[0] in NOTE_NAMES:
        return Kind.OTHER if b"\ndef " in b"\n" + start else Kind.NOTE
    return Kind.DATA if name.endswith(DATA_ENDINGS) else Kind.OTHER


def _identify_notebook(file: File, masters: Sequence[Master]) -> None:
    cells, file.kind = read_cells(file.path), Kind.NOTEBOOK
    file.master, doubts = recognise(cells, masters, "/".join(file.place))
    file.doubts += doubts
    if not file.master:
        file.cause = "is a notebook, but not one of the assignments (for your own, add --source)"
        return
    edition = edition_of(cells, file.master)
    file.may_be_for, file.stamp, file.values = [file.master.name], edition.stamp, edition.values
    if edition.is_other:
        file.cause = OTHER_EDITION
    if edition.is_master:
        file.doubts += ("is the master notebook, with the model answers",)

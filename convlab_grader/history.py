"""What a results folder remembers: all that was handed in, and what each line of marks was for."""

import json
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import asdict, dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Any

from convlab_grader.contents import File, Kind, Sender, identify
from convlab_grader.files import write_whole
from convlab_grader.source import Master

VERSION, INDEX = 3, "index.json"
REMOVED = "is no longer in the download"
TIMES = "time", "listed_time", "extension"
SAVED = "place", "kind", "digest", "may_be_for", "owner_doubt", "name", "is_late", "runs", *TIMES

Doubts = dict[str, list[str] | None]  # by `Row.work`. None stands for those of the first run


@dataclass
class History:
    """The fields of index.json. Beside it lie copies of the notebooks, named by their digests."""

    version: int = VERSION
    downloads: list[str] = field(default_factory=list)  # where each run's download was
    files: list[dict[str, Any]] = field(default_factory=list)
    shown: dict[str, Doubts] = field(default_factory=dict)  # by each assignment's last finished run
    lines: dict[str, Doubts] = field(default_factory=dict)  # as shown when each line was written
    given: dict[str, list[str]] = field(default_factory=dict)  # each `belongs to` line's digests
    marks_file: str = ""  # the last run's, unless that was the default

    def add(self, new: Sequence[File], earlier: Sequence[File], download: Path) -> list[File]:
        """Return a download's files, and the earlier ones that it lacks."""
        self.downloads.append(str(download.resolve()))
        known = {key: file for file in earlier for key in _identities(file)}
        same = {file: {known[key] for key in _identities(file) if key in known} for file in new}
        for file in new:
            file.runs = sorted({len(self.downloads)}.union(*(old.runs for old in same[file])))
            for old in (old for old in same[file] if old.listed_time):  # by an earlier worksheet
                file.listed_time, file.extension = old.listed_time, old.extension
                file.is_late = old.is_late
        now = {key for file in new for key in _identities(file)}
        kept = [file for file in earlier if now.isdisjoint(_identities(file))]
        kept = [old for old in kept if old.master or not _is_read_anew(old, new)]

        # The teacher may have mended an earlier download, by moving or deleting files.
        added = [file for file in new if file.is_work and not same[file]]
        digests, senders = {file.digest for file in added}, {file.sender for file in added}
        again = {(old.runs[-1], file.master) for file in new if file.master for old in same[file]}
        for run, master in again:
            lacking = [file for file in kept if file.runs[-1] == run and file.is_for(master)]
            is_in_place = self.downloads[run - 1] == self.downloads[-1]
            is_rearranged = all(file.digest in digests for file in lacking if file.master)
            for file in lacking if is_in_place or is_rearranged else ():
                file.doubts += () if REMOVED in file.doubts else (REMOVED,)
                was_moved = file.digest in digests and file.sender not in senders
                if is_in_place and (was_moved or not file.is_work):
                    kept.remove(file)
        return [*new, *kept]

    def seen_by(self, line: str, master: Master, works: Iterable[str], is_now: bool) -> Doubts:
        """Return the work that a line of marks is for, and the doubts that its writer had seen.

        A new line is for those of `works` that the last run showed, or with `is_now` for all.
        """
        shown = self.shown.get(master.name, {})
        works = [work for work in works if is_now or not shown or not work or work in shown]
        seen = {work: shown.get(work, []) if self.shown else None for work in works}
        return self.lines.setdefault(line, seen)

    def show(self, master: Master, rows: Iterable[tuple[str, Sequence[str]]]) -> None:
        """Note the work and the doubts that a finished run showed in an assignment's rows."""
        doubts = self.shown[master.name] = {}
        for work, theirs in rows:
            doubts[work] = [*(doubts.get(work) or []), *theirs]
        for seen in self.lines.values():
            seen |= {work: doubts[work] for work in seen.keys() & doubts if seen[work] is None}

    def save(self, folder: Path, files: Iterable[File] = ()) -> None:
        """Write the index, after a copy of each notebook and Python module among `files`."""
        for file in files:
            is_needed = file.digest and (file.master or file.is_module)
            if is_needed and not (folder / file.digest).exists():
                write_whole(folder / file.digest, file.path.read_bytes())
        write_whole(folder / INDEX, json.dumps(vars(self), default=datetime.isoformat))


def load_history(folder: Path, masters: Sequence[Master]) -> tuple[History, list[File]]:
    """Read a history and its files, or start one."""
    if not (folder / INDEX).exists():
        return History(), []
    try:
        saved = json.loads((folder / INDEX).read_bytes())
        if saved["version"] != VERSION:
            raise ValueError("another version of convlab wrote it")
        return History(**saved), [_read(record, folder, masters) for record in saved["files"]]
    except (ValueError, TypeError, KeyError) as error:
        raise ValueError(f"{folder} cannot be used: {error}. Choose another --out.") from None


def record_of(file: File) -> dict[str, Any]:
    """Return what is saved of a file. The rest is found again, since the masters may change."""
    return {name: getattr(file, name) for name in SAVED} | {
        "sender": asdict(file.sender),
        "cause": "" if file.master else file.cause,
        "doubts": [REMOVED] if REMOVED in file.doubts else [],
    }


def _read(record: dict[str, Any], folder: Path, masters: Sequence[Master]) -> File:
    file = File(**record, path=folder / record["digest"], is_kept=True)
    file.place, file.kind = tuple(file.place), Kind(file.kind)
    file.sender, file.doubts = Sender(**record["sender"]), tuple(file.doubts)
    for name in filter(record.get, TIMES):
        setattr(file, name, datetime.fromisoformat(record[name]))
    if file.kind is Kind.NOTEBOOK and not file.cause:
        identify(file, masters)
        if not file.master:
            raise ValueError(f"its copy of {'/'.join(file.place)} {file.cause}")
    return file


def _identities(file: File) -> list[Hashable]:
    """A file is the same if it lies in the same place, or its sender sent it at the same time."""
    is_punctual = file.is_late is False  # only a file's name says so, and never a worksheet
    by_sender = file.sender, file.digest, file.time, is_punctual, *file.may_be_for
    return [(file.place, file.digest, file.master, *file.may_be_for), by_sender]


def _is_read_anew(old: File, new: Sequence[File]) -> bool:
    """Whether a file that was not graded is there again, as a notebook or for more assignments."""
    return any(
        file.master or set(file.may_be_for) >= set(old.may_be_for)
        for file in new
        if (file.place, file.digest) == (old.place, old.digest)
    )

"""What a results folder remembers: all that was handed in, and what each line of marks was for."""

import json
from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import asdict, dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Any

from convlab_grader.contents import File, Kind, Sender, identify
from convlab_grader.files import write_whole
from convlab_grader.source import Master

VERSION, INDEX = 4, "index.json"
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
    claims: dict[str, list[str]] = field(default_factory=dict)  # digests or works, by line
    marks_file: str = ""  # the last run's, unless that was the default

    def add(self, new: Sequence[File], earlier: Sequence[File], download: Path) -> list[File]:
        """Return a download's files, and the earlier ones that it lacks."""
        self.downloads.append(str(download.resolve()))
        same = _match_to_earlier(new, earlier)
        for file in new:
            file.runs = sorted({len(self.downloads)}.union(*(old.runs for old in same[file])))
            for old in (old for old in same[file] if old.listed_time):  # by an earlier worksheet
                file.listed_time, file.extension = old.listed_time, old.extension
                file.is_late = old.is_late

        # A file that comes again, such as a helper, stays for the assignments that are not due now.
        not_due = {old.master.name for old in earlier if old.master}
        not_due -= {name for file in new for name in file.may_be_for}
        came_again = {old for olds in same.values() for old in olds}
        for old in came_again:
            old.may_be_for = [name for name in old.may_be_for if name in not_due]
        kept = [old for old in earlier if old not in came_again or old.may_be_for]

        # The teacher may have mended an earlier download, by moving or deleting files.
        added = [file for file in new if file.is_work and not same[file]]
        senders = {file.sender for file in added}
        again = {(old.runs[-1], old.master) for old in came_again if old.master}
        for run, master in again:
            is_in_place = self.downloads[run - 1] == self.downloads[-1]
            for old in [old for old in kept if old.runs[-1] == run and old.is_for(master)]:
                was_moved = any(f.digest == old.digest and f.sender != old.sender for f in added)
                if is_in_place and (not old.is_work or (was_moved and old.sender not in senders)):
                    kept.remove(old)
                elif (is_in_place or was_moved) and REMOVED not in old.doubts:
                    old.doubts += (REMOVED,)
        return [*new, *kept]

    def claim(self, line: str, lines: Iterable[str], choices: Sequence[str]) -> list[str]:
        """Return what a line is about. A new one gets the choices that none of `lines` has."""
        taken = {each for other in lines for each in self.claims.get(other, ())}
        free = [each for each in choices if each not in taken]
        return self.claims.setdefault(line, free or list(choices))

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


def _match_to_earlier(new: Sequence[File], earlier: Sequence[File]) -> dict[File, set[File]]:
    """Find each file's earlier records: in the same place, or sent by the same at the same time."""

    def as_sent(file: File) -> Hashable:
        is_punctual = file.is_late is False  # only a file's name says so, and never a worksheet
        return file.sender, file.digest, file.time, is_punctual, *file.may_be_for

    known: dict[Hashable, set[File]] = defaultdict(set)
    for old in earlier:
        known[old.place, old.digest, old.master].add(old)
        known[as_sent(old)].add(old)
    return {
        file: known[file.place, file.digest, file.master]
        | known[file.place, file.digest, None]  # it was not graded then
        | known[as_sent(file)]
        for file in new
    }

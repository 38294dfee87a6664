"""Copy the lessons and assignments to a folder where a learner can work."""

import hashlib
import json
import os
from argparse import ArgumentParser
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import product
from pathlib import Path

from convlab.core.folders import folder
from convlab_grader.files import write_whole

RECORD_NAME = ".convlab.json"
RECORD_VERSION = 1
USUAL_FOLDER = "convlab-course"
FIRST_LESSON = "notebooks/00_start_here.ipynb"
PARTS = "notebooks", "exercises", "solutions"
NOT_A_NOTEBOOK = ValueError, KeyError, TypeError
KERNEL_TITLES = "Python 3", "Python 3 (ipykernel)"  # of the lessons, and of the assignments


@dataclass
class Copied:
    """What happened to each file, by its path in the working folder."""

    added: list[str] = field(default_factory=list)
    updated: list[str] = field(default_factory=list)
    kept: list[str] = field(default_factory=list)  # the learner has changed these
    outdated: list[str] = field(default_factory=list)  # kept, though the course has a newer one


def add_folder_argument(parser: ArgumentParser) -> None:
    parser.add_argument(
        "directory",
        metavar="DIR",
        nargs="?",
        type=Path,
        help=f"your working folder (default: the one that you are in, or {USUAL_FOLDER})",
    )


def is_working_folder(path: Path) -> bool:
    """Whether the course was copied to `path`. A checkout has the lessons too, and is none."""
    has_course = (path / FIRST_LESSON).is_file() and (path / "exercises").is_dir()
    is_checkout = (path / "convlab" / "__init__.py").is_file() or path == folder("notebooks").parent
    return (path / RECORD_NAME).is_file() or (has_course and not is_checkout)


def working_folder(given: Path | None) -> Path:
    """The folder that a learner means, who may be inside it already."""
    if given is None:
        meant, here = Path(USUAL_FOLDER), Path.cwd().resolve()
        around = [] if meant.exists() else [here, *here.parents]
    else:
        meant = Path(os.path.expanduser(given))  # noqa: PTH111 (Path's raises on "~notes")
        path = meant.resolve()
        around = [path, *(each.parent for each in (path, *path.parents) if each.name in PARTS)]
    return next(filter(is_working_folder, around), meant)


def copy_course(sources: Iterable[Path], destination: Path) -> Copied:
    """Copy the folders `sources` into `destination`, but never over a learner's changes.

    A record of each file as it was handed out tells the learner's changes from the course's own.
    """
    record = destination / RECORD_NAME
    handed_out, cells_handed_out = _read_record(record)
    copied = Copied()
    for source in sources:
        for name in _visible_files(source):
            content, target = (source.parent / name).read_bytes(), destination / name
            shipped = _digest(content)
            if not target.exists():
                write_whole(target, content)
                copied.added.append(name)
            elif _cells_digest(present := target.read_bytes()) != _cells_digest(content):
                known = handed_out.get(name), cells_handed_out.get(name)
                if not any(digest in known for digest in _digests(present)):
                    copied.kept.append(name)
                    if handed_out.get(name) != shipped:
                        copied.outdated.append(name)
                    continue
                write_whole(target, content)
                copied.updated.append(name)
            handed_out[name], cells_handed_out[name] = shipped, _cells_digest(content)
    saved = {"version": RECORD_VERSION, "files": handed_out, "cells": cells_handed_out}
    write_whole(record, json.dumps(saved, indent=1).encode())
    return copied


def _visible_files(source: Path) -> list[str]:
    paths = (path.relative_to(source.parent) for path in source.rglob("*") if path.is_file())
    return sorted(
        path.as_posix()
        for path in paths
        if not any(part.startswith((".", "__")) for part in path.parts)
    )


def _read_record(record: Path) -> tuple[dict[str, str], dict[str, str]]:
    """The digests of the files and of their cells. A lost or damaged record has none, so every
    file that differs from the course's is kept."""
    try:
        saved = json.loads(record.read_bytes())
        return dict(saved["files"]), dict(saved.get("cells", {}))
    except (FileNotFoundError, ValueError, KeyError, TypeError):
        return {}, {}


def _digests(content: bytes) -> set[str]:
    """Each digest that the record may have for this file, if it has at most been opened."""
    digests = {_digest(content), _cells_digest(content)}
    # A record without "cells" knows only the bytes, so undo what Jupyter writes on opening.
    with suppress(*NOT_A_NOTEBOOK):
        notebook = json.loads(content)
        notebook["metadata"]["language_info"] = {"name": "python"}
        for title, newline in product(KERNEL_TITLES, ("\n", "\r\n")):
            notebook["metadata"]["kernelspec"]["display_name"] = title
            text = json.dumps(notebook, indent=1, sort_keys=True, ensure_ascii=False) + "\n"
            digests.add(_digest(text.replace("\n", newline).encode()))
    return digests


def _cells_digest(content: bytes) -> str:
    """The digest of a notebook's text and outputs: Jupyter rewrites the rest on opening it."""
    with suppress(*NOT_A_NOTEBOOK):
        cells = [
            (cell["cell_type"], "".join(cell["source"]), cell.get("outputs"))
            for cell in json.loads(content)["cells"]
        ]
        content = json.dumps(cells, sort_keys=True).encode()
    return _digest(content)


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()

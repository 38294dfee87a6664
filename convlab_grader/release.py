"""Make hand-outs from masters, with nbgrader's own preprocessors."""

import logging
import re
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

import nbformat
from nbgrader import nbgraderformat, preprocessors, utils  # type: ignore[import-untyped]

from convlab_grader.editions import edition_of, values_for
from convlab_grader.files import write_whole
from convlab_grader.leaks import Leaks
from convlab_grader.names import chosen
from convlab_grader.notebook import Role, read_cells
from convlab_grader.source import Master, files_under, refuse_overlap

STRAY_MARKER = re.compile(
    r"^\s*(#+|//+|=+)\s*(begin|end)[ _-]*(solution|hidden|mark scheme).*", re.I | re.M
)
ANSWERED = Role.ANSWER, Role.BY_HAND
AUTOTEST = re.compile(r"^\s*###\s*(HASHED )?AUTOTEST", re.M)


class Stubs(preprocessors.ClearSolutions):  # type: ignore[misc]
    """Remove the answers, so that "Run All" on the blank hand-out reaches its last cell."""

    def preprocess_cell(self, cell: Any, resources: Any, cell_index: int) -> Any:
        is_c = "// BEGIN SOLUTION" in cell.source
        cell, resources = super().preprocess_cell(cell, resources, cell_index)
        if cell.cell_type == "code" and utils.is_solution(cell):
            stub = r"# YOUR CODE HERE\n *raise NotImplementedError\(\)"
            if is_c:
                cell.source = re.sub(stub, "// YOUR CODE HERE", cell.source)
            else:  # outside a function, the stub would raise as soon as its cell ran
                cell.source = re.sub(f"(?m)^{stub}", "# YOUR CODE HERE", cell.source)
        elif cell.cell_type == "code" and utils.is_grade(cell):
            cell.metadata["tags"] = sorted({*cell.metadata.get("tags", ()), "raises-exception"})
        return cell, resources


STEPS = [
    preprocessors.LockCells,
    Stubs,
    preprocessors.ClearOutput,
    preprocessors.ClearHiddenTests,
    preprocessors.ClearMarkScheme,
]


def connect(notebook: Any, master: Master, values: int = 0) -> dict[str, bytes]:
    """Name the assignment in a hand-out and fit it to its checks. Return the files it needs."""
    if not master.is_public:  # so that it is never scored as the one it was copied from
        first, stamp = notebook.cells[0], f"convlab assignment: {master.name}"
        first.source += f"\n\n# {stamp}" if first.cell_type == "code" else f"\n\n<!-- {stamp} -->"
    return master.course.connect(notebook, master, values)


def hand_out(master: Master, values: int = 0) -> dict[str, bytes]:
    """Return the master without answers, hidden tests and outputs, and its checks, by file name.

    Raises ValueError if it is not fit to hand out.
    """
    quiet = logging.Logger(__name__, logging.CRITICAL)  # nbgrader logs what it also raises
    try:
        text = master.path.read_text(encoding="utf-8-sig")
        notebook = nbformat.reads(text, as_version=4)  # type: ignore[no-untyped-call]
        nbgraderformat.MetadataValidator().validate_nb(notebook)
        resources: dict[str, Any] = {}
        for step in STEPS:
            notebook, resources = step(log=quiet).preprocess(notebook, resources)
    except (RuntimeError, ValueError, nbgraderformat.ValidationError) as error:
        cause = str(error).splitlines()[0]
        raise ValueError(f"{master.path} is not a valid nbgrader notebook: {cause}") from None
    files = connect(notebook, master, values)
    preprocessors.ComputeChecksums(log=quiet).preprocess(notebook, resources)
    if resources["language"] != "python":
        raise ValueError(f"{master.path} is in {resources['language']}; convlab runs only Python.")
    notebook.metadata.pop("widgets", None)  # saved widgets hold outputs too
    for number, cell in enumerate(notebook.cells, 1):
        if utils.is_solution(cell):
            cell.pop("attachments", None)
        if AUTOTEST.search(cell.source):
            raise ValueError(f"{master.path}, cell {number}: write asserts in place of AUTOTEST.")
        if cell.cell_type == "code" and (marker := STRAY_MARKER.search(cell.source)):
            raise ValueError(
                f"{master.path}, cell {number}: {marker[0].strip()!r} would be handed out with "
                "what it marks. Write BEGIN SOLUTION or BEGIN HIDDEN TESTS, and END likewise."
            )
    text = nbformat.writes(notebook)  # type: ignore[no-untyped-call]
    return {master.path.name: f"{text}\n".encode(), **files}


def release(
    masters: Sequence[Master],
    out: Path,
    names: Sequence[str],
    force: bool,
    include: Collection[str] = (),
    secret: str | None = None,
    students: Mapping[str, str] | None = None,
) -> list[str]:
    """Write the named assignments, or all, and return what to say. On an error, write none.

    `students` gives each of them a folder, by its name, with numbers of their own in the tasks.
    """
    source = masters[0].path.parents[1]
    refuse_overlap(out, source, "the source")
    notebooks, files, left_out = list[Path](), dict[Path, bytes](), dict[Path, str]()
    for master in chosen(masters, names):
        home = master.path.parent
        leaks = Leaks([other for other in masters if other.path.parent == home])
        # A notebook with nothing to fill in would go out as it is.
        as_they_are = [] if master.with_role(*ANSWERED) else [master.path]
        for path in [*master.data_files(), *as_they_are]:
            is_included = {path.name, path.relative_to(home).as_posix()} & set(include)
            if not is_included and (reason := leaks.in_file(path)):
                left_out[path] = reason
        for path in files_under(home):
            if path.suffix == ".ipynb" and path.parent != home:
                left_out[path] = "is a notebook in a folder below the master"
        data = [path for path in master.data_files() if path not in left_out]
        for folder, student in (students or {"": ""}).items():
            notebook = out / folder / master.path.relative_to(source)
            if master.path not in left_out:
                made = hand_out(master, values_for(secret, master, student))
                files |= {notebook.with_name(name): content for name, content in made.items()}
                notebooks.append(notebook)
            files |= {notebook.parent / path.relative_to(home): path.read_bytes() for path in data}
        for path in left_out:
            if (old := out / path.relative_to(source)).exists():
                raise ValueError(f"{old} {left_out[path]}. Delete it, or add --include.")
    for path, content in files.items():
        if not force and path.exists() and path.read_bytes() != content:
            raise ValueError(f"{path} exists and differs. To replace it, add --force.")
    for path, content in files.items():
        write_whole(path, content)
    said = [*map(str, notebooks), *(f"Also handed out: {p}" for p in files if p not in notebooks)]
    said += [f"Left out: {path} {reason}." for path, reason in left_out.items()]
    if secret and not any(edition_of(read_cells(path), masters[0]).values for path in notebooks):
        said.append("These tasks have no numbers to vary. The secret will vary their hidden cases.")
    return said

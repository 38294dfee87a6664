"""The teacher's notebooks, the masters: SOURCE/<assignment>/<name>.ipynb, as in nbgrader."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from convlab_grader.course import Course
from convlab_grader.notebook import REGION, NotebookCell, Role, Unreadable, read_cells

PRIVATE_FOLDER = "feedback"  # nbgrader never hands out a folder of this name


@dataclass(frozen=True, eq=False)
class Master:
    name: str  # its folder's, or "folder/notebook" if the folder has several
    path: Path
    cells: Sequence[NotebookCell]
    course: Course = field(default_factory=Course)

    @property
    def max_score(self) -> float:
        return sum(cell.points for cell in self.cells)

    def with_role(self, *roles: Role) -> list[NotebookCell]:
        return [cell for cell in self.cells if cell.role in roles]

    @cached_property
    def is_public(self) -> bool:
        return self.course.is_public(self)

    def questions(self) -> dict[NotebookCell, str]:
        """Return each written answer's cell, with the text above it as the hand-out has it."""
        return {
            cell: REGION.sub("", above.source) if above and above.role is Role.TEXT else ""
            for above, cell in zip([None, *self.cells], self.cells, strict=False)
            if cell.role is Role.BY_HAND
        }

    def declarations(self) -> list[Path]:
        """List the files that declare its exercises to the judge. They are never handed out."""
        return sorted((self.path.parent / PRIVATE_FOLDER).glob("[!.]*.py"))

    def data_files(self) -> list[Path]:
        """List the other files in its folder, outside the private one."""
        private = self.path.parent / PRIVATE_FOLDER
        others = (path for path in files_under(self.path.parent) if path.suffix != ".ipynb")
        return [path for path in others if not path.is_relative_to(private)]


def is_clutter(name: str) -> bool:
    """Whether editors or operating systems leave it in folders, as with .ipynb_checkpoints."""
    return name.startswith(".") or name in ("__MACOSX", "__pycache__", "Thumbs.db", "desktop.ini")


def files_under(folder: Path) -> list[Path]:
    files = sorted(path for path in folder.rglob("*") if path.is_file())
    return [path for path in files if not any(map(is_clutter, path.relative_to(folder).parts))]


def load_masters(source: Path, course: Course) -> list[Master]:
    masters = []
    for folder in sorted(source.iterdir()):
        paths = [] if is_clutter(folder.name) else sorted(folder.glob("[!.]*.ipynb"))
        for path in paths:
            name = folder.name if len(paths) == 1 else f"{folder.name}/{path.stem}"
            try:
                masters.append(Master(name, path, read_cells(path), course))
            except Unreadable as cause:
                raise ValueError(f"{path} {cause}.") from None
            for cell in masters[-1].cells:
                if not 0 <= cell.points < math.inf:
                    raise ValueError(
                        f"{path}: the points of {cell.grade_id!r} must be a number, 0 or more."
                    )
    if not masters:
        raise ValueError(f"{source} holds no assignment. Lay it out as <assignment>/<name>.ipynb.")
    return masters


def refuse_overlap(out: Path, folder: Path, what: str) -> None:
    if out.resolve().is_relative_to(folder.resolve()):
        raise ValueError(f"{out} would be written into {what}, {folder}. Choose another folder.")

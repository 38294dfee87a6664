"""Make notebooks as students hand them in, and run the commands on them."""

import argparse
import csv
import io
import json
import re
import zipfile
from copy import deepcopy
from functools import cache

import psutil

from convlab.classroom.course import masters_in
from convlab.commands.classroom import add_commands
from convlab.core.folders import folder

FIRST, SECOND = "01_missing_channel", "02_loop_nest"
MASTERS = masters_in()[:2]
WARNS_AND_IS_RIGHT = """
def separate_channels(f):
    np.ones(1) / 0
    return np.eye(len(f))[..., None, None] * f
"""


def started_by(pid=None):
    """The children of a process, but for the helper that multiprocessing keeps until exit."""
    children = psutil.Process(pid).children()
    return {
        child
        for child in children
        if "resource_tracker" not in str(child.as_dict(["cmdline"])["cmdline"])
    }


def command(*words):
    parser = argparse.ArgumentParser()
    add_commands(parser.add_subparsers())
    arguments = parser.parse_args([str(word) for word in words])
    return arguments.run(arguments)


def read_grades(out, name="grades.csv"):
    with (out / name).open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def read_upload(out):
    """The rows of upload.csv, if there is one."""
    if not (out / "upload.csv").exists():
        return None
    text = (out / "upload.csv").read_text(encoding="utf-8-sig")
    separator = max(",;\t", key=text.partition("\n")[0].count)
    return list(csv.reader(io.StringIO(text), delimiter=separator))


def code(source, **nbgrader):
    defaults = {"grade": False, "solution": False, "locked": False, "schema_version": 3}
    metadata = {"nbgrader": defaults | nbgrader} if nbgrader else {}
    unrun = {"outputs": [], "execution_count": None}
    return {"cell_type": "code", "source": source, "metadata": metadata, **unrun}


def markdown(source, **nbgrader):
    return {"cell_type": "markdown", "source": source, "metadata": code("", **nbgrader)["metadata"]}


class Notebook:
    """Each edit returns the notebook, so that edits chain. Cells go by their ids."""

    def __init__(self, cells, minor=4):
        kernel = {"name": "python3", "language": "python", "display_name": "Python 3"}
        self.cells, self.metadata, self.minor = cells, {"kernelspec": kernel}, minor

    @classmethod
    def read(cls, path):
        saved = json.loads(path.read_bytes())
        cells = [cell | {"source": "".join(cell["source"])} for cell in saved["cells"]]
        return cls(cells, saved["nbformat_minor"])

    def __getitem__(self, name):
        return next(cell for cell in self.cells if cell.get("id") == name)

    def write(self, name, source):
        self[name]["source"] = source
        return self

    def append_to(self, name, source):
        return self.write(name, f"{self[name]['source']}\n{source}")

    def insert(self, cell, after):
        self.cells.insert(self.cells.index(self[after]) + 1, cell)
        return self

    def duplicate(self, name):
        return self.insert(deepcopy(self[name]), after=name)

    def delete(self, *names):
        for name in names:
            self.cells.remove(self[name])
        return self

    def without_metadata(self):
        self.cells = [
            {key: value for key, value in cell.items() if key != "id"} | {"metadata": {}}
            for cell in self.cells
        ]
        self.metadata, self.minor = {}, 4
        return self

    def as_colab_saves(self):
        self.without_metadata().minor = 0
        for number, cell in enumerate(self.cells):
            cell["metadata"] = {"id": f"Xy{number}_k"}
            cell["source"] = cell["source"].splitlines(keepends=True)
        self.metadata = {"colab": {"provenance": []}, "kernelspec": {"name": "python3"}}
        return self

    def text(self):
        saved = {"cells": self.cells, "metadata": self.metadata}
        saved |= {"nbformat": 4, "nbformat_minor": self.minor}
        return json.dumps(saved, indent=1, ensure_ascii=False)

    def save(self, path):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(self.text(), encoding="utf-8")
        return path


def blank(assignment=FIRST):
    return Notebook.read(folder("exercises") / assignment / f"{assignment}.ipynb")


def solved(assignment=FIRST):
    """The hand-out with the model answers typed in."""
    notebook = blank(assignment)
    for cell in Notebook.read(folder("solutions") / assignment / f"{assignment}.ipynb").cells:
        if cell["metadata"].get("nbgrader", {}).get("solution"):
            notebook.write(cell["id"], re.sub(r".*(BEGIN|END) SOLUTION.*\n?", "", cell["source"]))
    return notebook


@cache
def _solved_text(assignment):
    return solved(assignment).append_to("setup", "# earns SCORE").text()


def earning(score, assignment=FIRST):
    """A notebook's text. The fixture `no_kernel` gives it this score."""
    return _solved_text(assignment).replace("SCORE", str(score))


def saved(root, files):
    """Write a download, as a zip if `root` ends so. A name that ends in / is a folder."""
    if root.suffix == ".zip":
        root.write_bytes(zip_of(files))
        return root
    for name, content in files.items():
        (root / f"{name}x").parent.mkdir(parents=True, exist_ok=True)
        if not name.endswith("/"):
            (root / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return root


def zip_of(files, day=1):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for name, each in files.items():
            archive.writestr(zipfile.ZipInfo(name, (2026, 10, day, 12, 0, 0)), each)
    return content.getvalue()


def teachers_own():
    """An assignment with plain asserts, as in docs/teaching.md."""
    return Notebook(
        [
            markdown("# Output sizes\nHow many windows fit?"),
            code("limit = int(open('limit.txt').read())", grade_id="setup", locked=True),
            code(
                "def size(H, R):\n"
                "    ### BEGIN SOLUTION\n    return H - R + 1\n    ### END SOLUTION",
                grade_id="size",
                solution=True,
            ),
            code(
                "assert size(3, 2) == 2, 'three rows, two taps'\n"
                "### BEGIN HIDDEN TESTS\n"
                "assert size(98765, 7) == 98759, 'secret message'\nassert limit == 5\n"
                "### END HIDDEN TESTS",
                grade_id="size-test",
                grade=True,
                points=2,
            ),
            code(
                "(size(4, 4) == 1) + 0.5 * (size(1, 4) == 0)",
                grade_id="share",
                grade=True,
                points=1.5,
            ),
        ]
    )


def save_source(source, notebook):
    notebook.save(source / "sizes" / "sizes.ipynb")
    (source / "sizes" / "limit.txt").write_text("5", encoding="utf-8")
    return source

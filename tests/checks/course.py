"""The course's assignments, their exercises and their model answers."""

import linecache
import re

from convlab.checks.catalogue import declared_in
from convlab.core.folders import folder
from convlab_grader.notebook import Role, read_cells


def assignment_names():
    return sorted(path.parent.name for path in folder("solutions").glob("*/feedback"))


def exercises_of(assignment):
    return declared_in(folder("solutions") / assignment)


ASSIGNMENT_OF = {each.name: name for name in assignment_names() for each in exercises_of(name)}


def cell(source, names):
    """Run it as a notebook would, so that its lines can be looked up."""
    file = f"<cell {hash(source)}>"
    linecache.cache[file] = (0, None, source.splitlines(True), file)
    exec(compile(source, file, "exec"), names)
    return names


def model_answer(name, *changes):
    """Each pair in `changes` is a text of the answer, and what takes its place."""
    assignment, names = ASSIGNMENT_OF[name], {"__name__": "__main__"}
    for each in read_cells(folder("solutions") / assignment / f"{assignment}.ipynb"):
        source = each.source
        if re.search(rf"(?m)^(def )?{name}\b", source) and each.role is Role.ANSWER:
            for old, new in zip(changes[::2], changes[1::2], strict=True):
                assert old in source
                source = source.replace(old, new)
        if each.role in (Role.LOCKED, Role.ANSWER):
            cell(source, names)
    return names[name]

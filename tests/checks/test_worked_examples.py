"""In a task's code block, a line `call  # gives VALUE` is a claim that the model answer meets."""

import ast
import re

import pytest

from convlab.checks.compare import same
from convlab.core.folders import folder
from convlab_grader.notebook import Role, read_cells
from tests.checks.course import assignment_names


def cells_of(assignment):
    return read_cells(folder("solutions") / assignment / f"{assignment}.ipynb")


def examples_in(assignment):
    text = "\n".join(cell.source for cell in cells_of(assignment) if cell.role is Role.TEXT)
    return re.findall(r"(?s)```python\n(.*?)```", text)


@pytest.mark.parametrize("assignment", list(filter(examples_in, assignment_names())))
def test_the_worked_examples_are_right(assignment):
    names = {}
    for cell in cells_of(assignment):
        if cell.role in (Role.LOCKED, Role.ANSWER):
            exec(cell.source, names)
    for example in examples_in(assignment):
        assert "  # gives " in example or "def fastest_kernel" in example  # the project's start
        for statement in ast.parse(example).body:
            _, _, claim = example.splitlines()[statement.end_lineno - 1].partition("  # gives ")
            if claim:
                assert same(eval(ast.unparse(statement), names), ast.literal_eval(claim)), example
            else:
                exec(ast.unparse(statement), names)

"""Which code runs, and in which order. No kernel is needed to tell."""

import pytest

from convlab.classroom.course import masters_in
from convlab_grader.notebook import Role, Unreadable, read_cells
from convlab_grader.rebuild import rebuild, recognise
from convlab_grader.score import split_test
from convlab_grader.source import Master
from tests.grader.submissions import FIRST, SECOND, Notebook, blank, code, markdown, solved

MASTERS = masters_in()


@pytest.fixture
def cells_of(tmp_path):
    return lambda notebook: read_cells(notebook.save(tmp_path / "p.ipynb"))


@pytest.fixture
def plan(cells_of):
    return lambda notebook: [step.source for step in rebuild(MASTERS[0], cells_of(notebook))]


def reversed_cells(notebook):
    notebook.cells.reverse()
    return notebook


@pytest.mark.parametrize("save", [lambda n: n, Notebook.without_metadata, Notebook.as_colab_saves])
@pytest.mark.parametrize(
    "edit",
    [
        lambda n: n.delete("setup", "output_value-test", "output_map-task", "read_filter-test"),
        lambda n: n.duplicate("output_map-test").duplicate("setup"),
        lambda n: n.insert(blank()["output_map"] | {"id": "copy"}, after="output_map"),
        lambda n: n.insert(code(""), after="setup"),
        reversed_cells,
    ],
)
def test_accidents_leave_the_plan_as_it_was(plan, edit, save):
    assert plan(save(edit(solved()))) == plan(solved())


def test_the_model_answers_never_run_for_a_student(plan):
    sources = plan(blank().delete("output_map"))
    assert not any("SOLUTION" in source or "def output_map" in source for source in sources)


def test_an_import_put_into_a_locked_cell_is_kept(plan):
    assert plan(solved().write("setup", "import math"))[:2] == ["import math", plan(solved())[0]]


def test_a_copied_answer_cell_that_holds_other_code_runs_where_it_stands(plan):
    notebook = solved()
    notebook.insert(notebook["output_value"] | {"id": "x", "source": "a = 1"}, after="read_filter")
    assert plan(notebook) == [*plan(solved())[:-1], "a = 1", plan(solved())[-1]]


@pytest.mark.parametrize("save", [lambda n: n, Notebook.without_metadata])
def test_a_written_answer_is_found_in_a_new_cell_and_without_metadata(cells_of, tmp_path, save):
    def notebook(*answers):
        first = markdown(answers[0], grade_id="why", grade=True, solution=True, points=1)
        return Notebook([markdown("Why?"), first, *map(markdown, answers[1:]), markdown("Bye")])

    master = Master("why", tmp_path, cells_of(notebook("Because.")))
    steps = rebuild(master, cells_of(save(notebook("I think", "that it sums."))))
    found = [step.source for step in steps if step.grade_id == "why"]
    assert found == ["I think", "that it sums."]


@pytest.mark.parametrize(
    ("cell", "after", "question"),
    [
        (markdown("It sums."), "ask-1", "first"),
        (markdown("It sums."), "note", "first"),
        (markdown("It sums."), "bye", "second"),
        (markdown("It sums."), "title", "first"),
        (code("# It sums."), "second", "second"),
        (markdown("Why two?\n\nIt sums."), None, "second"),
    ],
)
def test_a_written_answer_is_shown_wherever_it_was_typed(cells_of, tmp_path, cell, after, question):
    def notebook(answer):
        written = {"grade": True, "solution": True, "points": 1}
        cells = {
            "title": markdown("# Sums"),
            "ask-1": markdown("Why one?"),
            "first": markdown(answer, grade_id="first", **written),
            "note": markdown("Now for two."),
            "ask-2": markdown("Why two?"),
            "second": markdown(answer, grade_id="second", **written),
            "bye": markdown("Bye"),
        }
        return Notebook([each | {"id": name} for name, each in cells.items()])

    master, work = Master("why", tmp_path, cells_of(notebook("Because."))), notebook("")
    work.insert(cell, after) if after else work.write("ask-2", cell["source"])
    steps = [step for step in rebuild(master, cells_of(work)) if step.source]
    assert [(each.grade_id, each.source.strip("# ")) for each in steps] == [(question, "It sums.")]


def test_installers_do_not_run(plan):
    cell = code("!pip install x\nif a:\n    %conda install y\n!ls")
    assert plan(solved().insert(cell, after="title"))[0] == "pass\nif a:\n    pass\n!ls"


@pytest.mark.parametrize("master", MASTERS, ids=lambda master: master.name)
def test_content_counts_for_more_than_the_name(cells_of, master):
    match = recognise(cells_of(solved(master.name).without_metadata()), MASTERS, f"{SECOND}.ipynb")
    assert match == (master, ())


def test_bare_answers_are_recognised_with_a_doubt_and_other_notebooks_are_not(cells_of):
    answers = [code(cell.source) for cell in cells_of(solved()) if cell.role is Role.ANSWER]
    master, doubts = recognise(cells_of(Notebook(answers)), MASTERS, "Untitled.ipynb")
    assert master.name == FIRST and doubts
    other = Notebook([code(blank()["setup"]["source"]), code("print(1)")])
    assert recognise(cells_of(other), MASTERS, f"{FIRST}.ipynb")[0] is None


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "is empty"),
        (b'{"cells": [{"cell_t', "is cut short"),
        (b"<!doctype html>", "not JSON"),
        (b"PK\x03\x04\xff\xfe", "not UTF-8"),
        (b"[1, 2]", "no list of cells"),
        (b'{"cells": [3]}', "no list of cells"),
        (b'{"worksheets": []}', "no list of cells"),
        pytest.param(b"[" * 100_000, "no list of cells", id="nested"),
    ],
)
def test_an_unreadable_file_says_why(tmp_path, content, cause):
    (tmp_path / "p.ipynb").write_bytes(content)
    with pytest.raises(Unreadable, match=cause):
        read_cells(tmp_path / "p.ipynb")


def test_a_test_is_split_only_where_both_halves_can_run():
    assert split_test("a\n### BEGIN HIDDEN TESTS\nb\n") == ("a\n", "b\n")
    nested = "for i in j:\n    a\n### BEGIN HIDDEN TESTS\n    b\n"
    assert split_test(nested) == ("", nested)
    assert split_test("a") == ("a", "")

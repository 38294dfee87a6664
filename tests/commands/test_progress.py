import re
import shutil
from unittest.mock import patch

import nbformat
import pytest

from convlab.commands.course import copy_course
from convlab.commands.progress import progress, score
from convlab.core.folders import folder

FIRST, SIXTH = "01_missing_channel", "06_memory"
ANSWER = """def output_value(x, w, p, q):
    return (x[:, p : p + w.shape[1], q : q + w.shape[2]] * w).sum()"""


def path_of(course, name):
    return course / "exercises" / name / f"{name}.ipynb"


def answer_the_first_exercise(path, more=""):
    notebook = nbformat.read(path, 4)
    stub = next(cell for cell in notebook.cells if "def output_value" in cell.source)
    stub.source = ANSWER + more
    nbformat.write(notebook, path)


@pytest.fixture
def course(tmp_path):
    copy_course([folder("exercises")], tmp_path / "convlab-course")
    (tmp_path / "convlab-course/notebooks").mkdir()
    return tmp_path / "convlab-course"


@pytest.mark.parametrize("place", ["..", ".", "notebooks", f"exercises/{FIRST}"])
def test_a_fresh_course_is_found_from_anywhere_near_it(course, place, monkeypatch, capsys):
    monkeypatch.chdir(course / place)
    progress()
    table = capsys.readouterr().out
    assert table.count("not started") == len(list(course.glob("exercises/*/*.ipynb")))
    assert table.endswith(f"Next: lesson {FIRST}, then its assignment.\n")


def test_scores_are_the_best_copys_and_are_remembered_until_it_changes(course, capsys):
    shutil.copy(
        folder("solutions") / SIXTH / f"{SIXTH}.ipynb", path_of(course, SIXTH).with_stem("me")
    )
    progress(course)
    table = capsys.readouterr().out
    assert re.search(rf"{SIXTH} +(\d+) of \1 +done \(me.ipynb\)", table)
    assert "Next: lesson 07" in table

    with patch("convlab_grader.own_work.grade_own", side_effect=AssertionError):
        progress(course)
    assert capsys.readouterr().out == table

    answer_the_first_exercise(path_of(course, FIRST))
    progress(course)
    table = capsys.readouterr().out
    assert re.search(rf"{FIRST} +1 of \d+ +to do: (?!.*output_value)", table)
    assert f"Next: finish assignment {FIRST}." in table


def test_a_damaged_notebook_is_named_and_the_rest_are_listed(course, capsys):
    path_of(course, FIRST).write_text("{")
    progress(course)
    assert re.search(rf"{FIRST}.ipynb is cut short.*\n02_.*not started", capsys.readouterr().out)


def test_a_folder_with_no_assignments_is_named(tmp_path):
    with pytest.raises(FileNotFoundError, match="no assignments in"):
        progress(tmp_path)


def test_a_notebook_that_scores_itself_is_scored_once(course, monkeypatch, capsys):
    path = path_of(course, FIRST)
    answer_the_first_exercise(path, "\nfrom convlab.commands.progress import score; score()")
    monkeypatch.chdir(path.parent)
    score()
    assert re.match(rf"{FIRST}: 1 of .*as saved at", capsys.readouterr().out, re.DOTALL)

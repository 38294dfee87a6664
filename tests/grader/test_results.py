"""What a run leaves behind when it meets an earlier one's files, or does not finish."""

import os
import re
import shutil
from pathlib import Path

import pytest

from convlab_grader import grade
from convlab_grader.rows import Row
from convlab_grader.score import Mark
from convlab_grader.students import Student
from convlab_grader.summary import summary_page
from tests.grader.submissions import MASTERS, command, earning, read_grades, saved

RELEASED = Path(__file__).parents[1] / "release"  # each `results` is by that commit's own command


@pytest.fixture
def words(no_kernel, tmp_path):
    files = {"ann.ipynb": earning(3), "bo.ipynb": earning(4)}
    words = "grade", saved(tmp_path / "in", files), "--out", tmp_path / "out", "--jobs", 1
    command(*words)
    return words


def outcomes(out):
    return [(row["student"], row["score"], row["status"]) for row in read_grades(out)]


def test_an_interrupted_run_is_plainly_unfinished_and_keeps_earlier_scores(words, monkeypatch):
    def ctrl_c(*_):
        raise KeyboardInterrupt

    saved(words[1], {"bo.ipynb": earning(9), "cy.ipynb": earning(5)})
    with monkeypatch.context() as patch:
        patch.setattr(grade, "score", ctrl_c)
        for _ in range(2):
            with pytest.raises(KeyboardInterrupt):
                command(*words)
    expected = [("ann", "3", "graded"), ("bo", "4", "unfinished"), ("cy", "", "unfinished")]
    assert outcomes(words[3]) == expected
    assert read_grades(words[3])[1]["note"].startswith("from an earlier run: graded; sep")
    assert "Class summary: unfinished" in (words[3] / "summary.html").read_text("utf-8")
    command(*words)
    assert [row["score"] for row in read_grades(words[3])] == ["3", "9", "5"]


def test_a_table_that_is_open_in_excel_stops_nothing_else(words, monkeypatch):
    def replace(path, target, replace=os.rename):
        if Path(target).name == "grades.csv":
            raise PermissionError(13, "Access is denied")
        return replace(path, target)

    saved(words[1], {"cy.ipynb": earning(5)})
    with monkeypatch.context() as patch, pytest.raises(OSError, match=r"grades\.csv .* Excel"):
        patch.setattr(os, "rename", replace)
        command(*words)
    assert (words[3] / "feedback" / "cy").exists() and not list(words[3].glob(".*.partial"))
    monkeypatch.delattr(grade, "score")
    command(*words)
    assert outcomes(words[3])[-1] == ("cy", "5", "graded")


@pytest.mark.parametrize(
    "damage", [lambda text: text[:40], lambda text: text.replace('"score": 1.0', '"score": 0.5')]
)
def test_a_damaged_finished_grade_is_made_again(words, damage):
    for path in (words[3] / ".finished").iterdir():
        path.write_text(damage(path.read_text("latin-1")), "latin-1")
    command(*words)
    assert outcomes(words[3]) == [("ann", "3", "graded"), ("bo", "4", "graded")]


@pytest.mark.parametrize("commit", ["727df95", "a0ee01f"])
def test_a_releases_table_and_marks_give_the_same_scores_again(tmp_path, commit):
    then = RELEASED / commit / "results"
    out = shutil.copytree(then, tmp_path / "results")
    command("grade", RELEASED / "727df95" / "submissions.zip", "--out", out)
    now, before = ([list(row.items())[:5] for row in read_grades(each)] for each in (out, then))
    assert now == before and read_grades(out)[2]["note"].startswith("late")


def test_the_summary_ranks_the_measured_figures():
    figures = {"slow": 90.5, "<b>": 12.25, "wrong": None, "tied": 12.25}
    rows = [
        Row(Student(name), MASTERS[0], marks=[Mark("speed", 1, 1, "", figure=each, unit="us")])
        for name, each in figures.items()
    ]
    ranking = summary_page(rows, [], {}).partition("Ranking: speed")[2]
    assert re.findall(r"<td>(\d)</td><td>\s*(.*?)\s*</td><td>(.*?)</td>", ranking) == [
        ("1", "&lt;b&gt;", "12.25 us"),
        ("1", "tied", "12.25 us"),
        ("3", "slow", "90.5 us"),
    ]

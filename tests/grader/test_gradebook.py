"""Which row a student's odd files lead to. The scores are given, so no kernel runs."""

import pytest

from convlab_grader import grade, notebook
from tests.grader.submissions import FIRST, MASTERS, SECOND, Notebook, code, earning

DAMAGED, SCRATCH = "{", Notebook([code("1")]).text()
FULL, SEVEN = earning(10), earning(7)


@pytest.fixture
def rows(grade_files):
    def rows(files):
        theirs = {f"ann/{name}": content for name, content in files.items()}
        result = grade_files(theirs, "--layout", "{student}")
        return [(row["assignment"], row["score"], row["status"]) for row in result.rows]

    return rows


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"p.ipynb.txt": FULL}, [(FIRST, "10", "graded")]),
        ({"p.ipynb": SEVEN, "p (1).ipynb": SEVEN}, [(FIRST, "7", "graded")]),
        ({"p.ipynb": SEVEN, "p (1).ipynb": earning(0)}, [(FIRST, "7", "graded")]),
        ({"p.ipynb": SEVEN, "p (1).ipynb": FULL}, [(FIRST, "10", "needs review")]),
        ({"p.ipynb": SEVEN, "Untitled.ipynb": SCRATCH, "a.png": ""}, [(FIRST, "7", "graded")]),
        ({"p.ipynb": earning(0), "answers.py": "x = 1"}, [(FIRST, "0", "needs review")]),
        ({"p.ipynb": FULL, "final.ipynb": DAMAGED}, [(FIRST, "10", "graded")]),
        ({"p.ipynb": SEVEN, "final.ipynb": DAMAGED}, [(FIRST, "7", "needs review")]),
        (
            {"p.ipynb": SEVEN, f"{SECOND}.ipynb": DAMAGED},
            [(FIRST, "7", "graded"), (SECOND, "", "needs review")],
        ),
        ({"Untitled.ipynb": SCRATCH}, [("", "", "needs review")]),
        ({"p.ipynb": MASTERS[0].path.read_bytes()}, [(FIRST, "10", "needs review")]),
        (
            {"p.ipynb": Notebook.read(MASTERS[0].path).as_colab_saves().text()},
            [(FIRST, "10", "needs review")],
        ),
        ({"p.ipynb": SEVEN.replace('"points": 1,', '"points": NaN,')}, [(FIRST, "7", "graded")]),
        ({"p.ipynb": SEVEN.replace('"points": 1,', '"points": "a",')}, [(FIRST, "7", "graded")]),
    ],
    ids=lambda value: ", ".join(value) if isinstance(value, dict) else "",
)
def test_odd_files(rows, files, expected):
    assert rows(files) == expected


@pytest.mark.parametrize(("other", "status"), [(SEVEN, "needs review"), (FULL, "graded")], ids="70")
def test_a_notebook_that_could_not_be_run_may_earn_more_than_the_other(
    rows, monkeypatch, other, status
):
    def score(master, steps, *rest, score=grade.score):
        if any("# earns 9" in step.source for step in steps):
            raise OSError("no space left")
        return score(master, steps, *rest)

    monkeypatch.setattr(grade, "score", score)
    assert rows({"p.ipynb": other, "q.ipynb": earning(9)})[0][2] == status


@pytest.mark.parametrize(("day", "status"), [(23, "graded"), (24, "graded"), (25, "needs review")])
def test_code_from_a_later_attempt_is_neither_used_nor_ignored(
    grade_files, monkeypatch, day, status
):
    def score(master, steps, folder, *rest, score=grade.score):
        beside.update(path.name for path in folder.iterdir())
        return score(master, steps, folder, *rest)

    beside, name = set(), "HW_ann_attempt_2026-09-{}-21-26-05_{}".format
    monkeypatch.setattr(grade, "score", score)
    result = grade_files({name(24, "p.ipynb"): SEVEN, name(day, "helper.py"): "x = 1"})
    assert result.outcomes == {"ann": ("7", status)}
    assert ("helper.py" in beside) == (day <= 24)


def test_a_notebook_past_the_size_limit_needs_review(grade_files, monkeypatch):
    monkeypatch.setattr(notebook, "LARGEST_NOTEBOOK_MB", 0.2)
    result = grade_files({f"ann/{FIRST}.ipynb": FULL + " " * 300_000})
    assert result.outcomes == {"ann": ("", "needs review")} and "larger than" in result.notes["ann"]


def test_one_late_file_makes_only_its_own_row_late(grade_files):
    files = {"ann_1_11_a.ipynb": FULL, "ann_LATE_1_12_b.ipynb": earning(10, SECOND)}
    files["ann_LATE_1_13_again.ipynb"] = FULL
    assert [row["note"] for row in grade_files(files).rows] == ["", "late"]


def test_other_work_beside_one_notebook_may_be_the_next_assignment(grade_files):
    files = {f"{name}/a.ipynb": FULL for name in ("ann", "bo", "cy")}
    files |= {"ann/b.ipynb": earning(3, SECOND), "bo/b.rar": "", "cy/photo.png": ""}
    rows = grade_files(files, "--assignment", "01", "--assignment", "02").rows
    statuses = [row["status"] for row in rows if row["assignment"] == SECOND]
    assert statuses == ["graded", "needs review", "missing"]


def test_a_notebook_of_another_assignment_changes_that_students_row_alone(grade_files):
    files = {"ann/a.ipynb": FULL, "bo/a.ipynb": SEVEN, "cy/a.ipynb": earning(9, SECOND)}
    marks = "student,assignment,item,value,comment\n,,missing,0"
    result = grade_files(files, roster=f"name,{FIRST},{SECOND}\nann\nbo\ncy", marks=marks)
    assert result.uploaded[1:] == [["ann", "10", ""], ["bo", "7", ""], ["cy", "", ""]]
    assert [row["status"] for row in result.rows] == ["graded", "graded", "needs review"]
    assert f"is a notebook of {SECOND}" in result.notes["cy"]


def test_with_no_assignment_from_most_students_the_teacher_is_asked(grade_files):
    files = {"ann/a.ipynb": FULL, "bo/a.ipynb": earning(9, SECOND)}
    with pytest.raises(ValueError, match=f"--assignment {FIRST} --assignment {SECOND}"):
        grade_files(files)
    assert grade_files(files, "--assignment", "1").outcomes["bo"] == ("", "needs review")


def test_one_assignment_can_be_chosen(grade_files):
    files = {"ann/a.ipynb": FULL, "ann/b.ipynb": earning(3, SECOND), "bo/a.ipynb": FULL}
    result = grade_files(files, "--assignment", "02")
    assert result.outcomes == {"ann": ("3", "graded"), "bo": ("0", "missing")}

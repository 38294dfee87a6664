"""Whose each file is. The scores are given, so no kernel runs."""

import pytest

from tests.grader.submissions import FIRST, SECOND, command, earning, read_grades, saved, zip_of

GRADED = "graded"


def scored(*names):
    """Notebooks of the first assignment, which earn 1, 2, 3 and so on."""
    return {name: earning(number) for number, name in enumerate(names, 1)}


LAYOUTS = {
    "canvas": {
        "doejane_101_9001_01_missing_channel.ipynb": "doejane",
        "van_dykzoë_LATE_102_9002_p (1)-2.ipynb": "van_dykzoë",
        "libo_103_9003_p.ipynb": "libo (103)",
        "libo_104_9004_p.ipynb": "libo (104)",
        "LATE_anon_x7Yq2_9005_p.ipynb": "anon_x7Yq2",
    },
    "moodle": {
        "Jane Doe_11_assignsubmission_file_/p.ipynb": "Jane Doe",
        "Zoë O'Neil_12_assignsubmission_file/week 1/p.ipynb": "Zoë O'Neil",
        "Bo Li_13_assignsubmission_file_01_2_p.ipynb": "Bo Li (13)",
        "Bo Li_14_assignsubmission_file_p.ipynb": "Bo Li (14)",
        "by email.ipynb": "by email",
    },
    "folders": {
        "a[1]/hw1/p.ipynb": "a[1]",
        "id_1_2_x/p.ipynb": "id_1_2_x",
        "cy/conv_1_2_x.ipynb": "cy",
        "Doe, Jane.ipynb": "Doe, Jane",
    },
    "files": {"ann.ipynb": "ann", "bo.ipynb.txt": "bo", "cy.json": "cy", "di": "di"},
    "numbered students": {"student_01.ipynb": "student_01", "student_02.ipynb": "student_02"},
    "two numbers": {"lab_01_2012001_x.ipynb": "2012001_x", "lab_01_2012002_y.ipynb": "2012002_y"},
    "like canvas": {"lab_1_2012001_x.ipynb": "2012001_x", "lab_1_2012002_x.ipynb": "2012002_x"},
    "dated": {"ann_2026_10_p.ipynb": "ann_2026_10_p", "bo_2026_10_p.ipynb": "bo_2026_10_p"},
    "brightspace": {
        "1-7 - Ann Smith - Jones - Sept 24, 2026 926 PM/p.ipynb": "Ann Smith - Jones",
        "2-7 - Bo Li - Sep 24, 2026 926 PM - lab - 2026 01.ipynb": "Bo Li",
    },
    "like brightspace": {"2026-27 - CS/ann.ipynb": "ann", "2026-27 - CS/bo.ipynb": "bo"},
    "common words": {"blank.ipynb": "blank", "ann.ipynb": "ann", "bo.ipynb": "bo"},
    "assignment first": {f"{FIRST}/ann/p.ipynb": "ann", f"{FIRST}/bo/p.ipynb": "bo"},
    "blackboard": {
        "HW_1_j_doe_attempt_2026-09-24-21-26-05_p_1_2_x.ipynb": "j_doe",
        "HW_1_k_doe_attempt_2026-09-24-21-27-05_p.ipynb": "k_doe",
    },
    "google classroom": {"Jane Doe - p.ipynb": "Jane Doe", "Bo Li - Copy of a - b.ipynb": "Bo Li"},
    "nbgrader": {"submitted/ann/hw1/p.ipynb": "ann", "submitted/bo/hw1/p.ipynb": "bo"},
    "github classroom": {f"{FIRST}-jane-d/p.ipynb": "jane-d", "hw1-bo/p.ipynb": "bo"},
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(("wrapper", "form"), [("", ""), ("CS 101/", ".zip")])
def test_students_are_found_under_each_systems_names(grade_files, layout, wrapper, form):
    files = scored(*(wrapper + name for name in LAYOUTS[layout]))
    result = grade_files(files | {"roster.csv": "x", "__MACOSX/._x.ipynb": "x"}, form=form)
    students = enumerate(LAYOUTS[layout].values(), 1)
    assert result.outcomes == {name: (str(score), GRADED) for score, name in students}
    assert f"{len(files)} students: " in result.printed
    assert "nobody's work: roster.csv\n" in result.printed


@pytest.mark.parametrize(
    "name", ["ann/p.ipynb", "ann/hw1/p.ipynb", "ann\\p.ipynb", "submitted/ann/p.ipynb"]
)
def test_a_zip_with_one_student_is_not_taken_for_a_class(grade_files, name):
    assert grade_files(scored(name)).outcomes == {"ann": ("1", GRADED)}


@pytest.mark.parametrize(
    "pattern",
    [
        "{name}_0{n}.ipynb",
        "{name}-hw{n}.ipynb",
        "{name}0{n}.ipynb",
        "0{n}/{name}/p.ipynb",
        "{name}_{number}_assignsubmission_file/p.ipynb",
        "week{n}/{name}_{number}_assignsubmission_file/p.ipynb",
        "{id}-5{n} - {name} - Sep 2{n}, 2026 926 PM/p.ipynb",
    ],
)
def test_two_assignments_under_two_names_are_one_students(grade_files, pattern):
    files = {
        pattern.format(name=name, n=n, id=100 + i, number=10 * n + i): earning(
            n + 2 * i, assignment
        )
        for i, name in enumerate(["Ann", "Bo"])
        for n, assignment in [(1, FIRST), (2, SECOND)]
    }
    result = grade_files(files)
    expected = {("Ann", "01"): "1", ("Ann", "02"): "2", ("Bo", "01"): "3", ("Bo", "02"): "4"}
    assert result.scores == expected and {row["status"] for row in result.rows} == {GRADED}


@pytest.mark.parametrize(("first", "last", "status"), [(4, 9, GRADED), (9, 4, "needs review")])
def test_of_timed_attempts_the_best_counts_with_no_doubt_if_it_is_last(
    grade_files, first, last, status
):
    files = {
        "1-5 - Ann Roe - Sep 24, 2026 926 PM/p.ipynb": earning(first),
        "1-5 - Ann Roe - Sep 24, 2026 1002 PM/p.ipynb": earning(last),
        "index.html": "<p>",
    }
    assert grade_files(files).outcomes == {"Ann Roe": ("9", status)}


def test_blackboards_receipt_gives_the_name_for_a_roster_with_no_logins(grade_files):
    start = "Part_A_jd_7_attempt_2026-09-24-21-26-05"
    files = scored(f"{start}_p.ipynb") | {f"{start}.txt": "Name: Jane Doe (jd_7)\nAssignment: A"}
    assert grade_files(files, roster="Jane Doe").uploaded[1] == ["Jane Doe", "1"]


def test_a_gradescope_export_gives_a_teams_score_to_each_member(grade_files):
    names = """
submission_1:
  :submitters:
  - {":name": Ann Roe, ":sid": "007"}
  - {":name": Bo Li, ":sid": "008"}
  :created_at: 2026-09-24 21:26:05.123456000 Z
"""
    files = scored("e/submission_1/p.ipynb") | {"e/submission_metadata.yml": names}
    assert grade_files(files).outcomes == {"Ann Roe": ("1", GRADED), "Bo Li": ("1", GRADED)}


def test_in_a_flat_folder_other_work_needs_review_and_notes_are_listed(grade_files):
    files = scored("ann.ipynb", "bo.py") | {
        "cy.zip": zip_of({"inner.zip": zip_of({"hw/p.ipynb": earning(3)})}),
        "di.py": "def output_value(x, w, p, q): ...",
        "ed.zip": b"PK damaged",
        "flo.zip": zip_of({"../p.ipynb": earning(4)}),
        "gus.txt": "def output_value(x, w, p, q): ...",
        "hal.json": earning(5)[:900],
        "ivy.pdf": "%PDF",
        "to do.txt": "mark these",
    }
    result = grade_files(files, form="")
    review = dict.fromkeys(["di", "ed", "flo", "gus", "hal", "ivy"], ("", "needs review"))
    assert result.outcomes == review | {
        "ann": ("1", GRADED),
        "bo": ("2", GRADED),
        "cy": ("3", GRADED),
    }
    assert "leads out of its folder" in result.notes["flo"]
    assert "nobody's work: to do.txt" in result.printed


@pytest.mark.parametrize(
    ("names", "layout"),
    [
        (["am/ann.ipynb", "am/bo.ipynb", "am/cy.ipynb", "pm/di.ipynb"], "*/{student}"),
        (["am/ann/p.ipynb", "am/bo/p.ipynb", "pm/cy/p.ipynb", "pm/di/p.ipynb"], "*/{student}"),
        ([f"CS101 - {name}.ipynb" for name in ("ann", "bo", "cy", "di")], "* - {student}"),
    ],
)
def test_unclear_names_are_a_question_that_a_layout_or_a_roster_answers(grade_files, names, layout):
    with pytest.raises(ValueError, match=r"ambiguous.*--layout"):
        grade_files(scored(*names))
    expected = {name: (str(n), GRADED) for n, name in enumerate(["ann", "bo", "cy", "di"], 1)}
    assert grade_files(scored(*names), "--layout", layout).outcomes == expected
    assert grade_files(scored(*names), roster="ann\nbo\ncy\ndi").outcomes == expected


@pytest.mark.parametrize("marks", [("2026-09-24-11-00-00", "2026-09-25"), ("attempt1", "v2")])
def test_a_zip_for_each_attempt_is_one_students(grade_files, marks):
    names = [f"jane_doe_1001_{mark}" for mark in marks] + [f"ann_roe_1002_{marks[0]}"]
    files = {f"{name}.zip": zip_of({"p.ipynb": earning(5)}) for name in names}
    assert list(grade_files(files).outcomes) == ["ann_roe_1002", "jane_doe_1001"]
    result = grade_files(files, roster="id,name\n1001,Jane Doe\n1002,Ann Roe")
    assert [row[-1] for row in result.uploaded[1:]] == ["5", "5"]


def test_numbers_that_may_count_attempts_are_a_question(grade_files):
    with pytest.raises(ValueError, match="the names like ann may be one student's attempts"):
        grade_files(scored("ann_1.ipynb", "ann_2.ipynb", "bo_1.ipynb"))


def test_the_names_inside_a_students_own_zip_make_nobody_a_sender(grade_files):
    inner = zip_of({"Jane Doe_11_assignsubmission_file/p.ipynb": earning(2)})
    result = grade_files({"libo_102_7_w.zip": inner, "doejane_101_8_p.ipynb": earning(9)})
    assert result.outcomes == {"doejane": ("9", GRADED), "libo": ("2", GRADED)}


@pytest.mark.parametrize(
    "names",
    [
        ["bo/p.ipynb", "cy/p.ipynb", "ann/p.ipynb", "late/ann/q.ipynb"],
        ["Mon/bo/p.ipynb", "Tue/cy/p.ipynb", "Mon/ann/p.ipynb", "ann/q.ipynb"],
    ],
)
def test_work_at_another_depth_is_not_passed_over(grade_files, names):
    result = grade_files(scored(*names), roster="ann\nbo\ncy")
    assert result.uploaded[1:] == [["ann", ""], ["bo", "1"], ["cy", "2"]]
    assert result.outcomes["ann"] == ("4", "needs review") and len(result.rows) == 3


def test_what_does_not_fit_the_stated_layout_needs_review(grade_files):
    files = scored("x-ann-7.ipynb", "x-ann-8.ipynb", "other.ipynb")
    assert grade_files(files, "--layout", "x-{student}-{id}").outcomes == {
        "ann (7)": ("1", GRADED),
        "ann (8)": ("2", GRADED),
        "other.ipynb": ("3", "needs review"),
    }
    for layout, cause in ("moodle", "fits no file"), ("*/x", "with {student} in it"):
        with pytest.raises(ValueError, match=cause):
            grade_files(files, "--layout", layout)


@pytest.mark.parametrize("names", [("ann_v1", "ann_final"), ("ann", "ann (1)"), ("ann", "Ann 2")])
def test_of_two_files_that_may_be_one_students_neither_is_uploaded(grade_files, names):
    result = grade_files(scored(*(f"{name}.ipynb" for name in (*names, "bo"))), roster="ann\nbo")
    assert result.uploaded[1:] == [["ann", ""], ["bo", "3"]]


def test_a_folder_of_nothing_but_clutter_is_a_student_and_a_zip_of_such_is_no_class(grade_files):
    files = {"bo/.ipynb_checkpoints/p.ipynb": earning(2)}
    assert grade_files(files | scored("ann/p.ipynb")).outcomes["bo"] == ("0", "missing")
    with pytest.raises(ValueError, match="holds no submissions"):
        grade_files(files)


def test_a_dry_run_says_what_it_found_and_writes_nothing(no_kernel, tmp_path, capsys):
    download = saved(tmp_path / "in", scored("ann.ipynb", "bo.ipynb"))
    command("grade", download, "--out", tmp_path / "out", "--dry-run")
    assert "2 students: ann; bo" in capsys.readouterr().out and not (tmp_path / "out").exists()


def test_every_file_has_its_outcome(grade_files):
    files = scored("ann/p.ipynb", "ann/p (1).ipynb") | {"ann/a.png": "", "notes.md": ""}
    outcomes = {r["file"]: r["outcome"] for r in read_grades(grade_files(files).out, "files.csv")}
    assert outcomes == {
        "ann/p.ipynb": "was run, but another notebook counts",
        "ann/p (1).ipynb": "counts",
        "ann/a.png": "is not a notebook",
        "notes.md": "was not read: it is nobody's work",
    }

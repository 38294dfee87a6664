"""A group's work reaches its members, and nobody else. The scores are given: no kernel runs."""

import pytest

from tests.grader.submissions import earning

HEADER = "student,assignment,item,value,comment\n,,missing,0,\n"
PEOPLE = [(11, "Jane Doe", "A"), (12, "Bo Li", "A"), (13, "Ann Roe", "B"), (14, "Ed Poe", "B")]
LIST = "name,id,group\n" + "".join(f"{name},{n},{group}\n" for n, name, group in PEOPLE)
CANVAS = "Student,ID,Section,Missing channel (7)\n" + "".join(f"{p},{n},S,\n" for n, p, _ in PEOPLE)
STATED = HEADER + "".join(f"{name},01,group,Pair {group},\n" for _, name, group in PEOPLE)


def worksheet(headings):
    rows = (f"Participant {n},{name},,Team {g},,10,Yes,-,-\n" for n, name, g in PEOPLE)
    return f"{headings}\n{''.join(rows)}"


def scores(result, column=-1):
    return [row[column] for row in result.uploaded[1:]]


@pytest.mark.parametrize(
    "headings",
    [
        "Identifier,Full name,Status,Group,Grade,Maximum Grade,Grade can be changed,A,B",
        "ID,Name,Status,Gruppe,Bewertung,Bestwertung,Änderbar,Abgabe,Bewertet",
    ],
)
def test_a_moodle_teams_number_is_no_participants(grade_files, headings):
    files = {
        "Team A_13_assignsubmission_file/p.ipynb": earning(9),
        "Team B_12_assignsubmission_file/p.ipynb": earning(2),
    }
    assert scores(grade_files(files, roster=worksheet(headings)), 4) == ["9", "9", "2", "2"]


def test_a_canvas_groups_file_needs_review_until_its_members_are_stated(grade_files):
    files = {"paira_11_1_p.ipynb": earning(9), "pairb_14_2_p.ipynb": earning(2)}
    result = grade_files(files, roster=CANVAS, marks=HEADER)
    assert scores(result) == [""] * 4 and {row["status"] for row in result.rows} == {"needs review"}
    assert scores(grade_files(files, roster=CANVAS, marks=STATED)) == ["9", "9", "2", "2"]
    marks = f"{STATED}Pair B,01,total,5,\nEd Poe,01,total,6,"
    assert scores(grade_files(files, roster=CANVAS, marks=marks)) == ["9", "9", "5", "6"]


def test_a_canvas_group_that_lacks_the_member_in_its_file_name_needs_review(grade_files):
    files = {"paira_13_1_p.ipynb": earning(9), "pairb_14_2_p.ipynb": earning(2)}
    assert scores(grade_files(files, roster=CANVAS, marks=STATED)) == ["", "", "2", "2"]


def test_a_folder_with_a_groups_name_is_its_members_unless_it_names_one(grade_files):
    files = {"Group A/p.ipynb": earning(9), "team_b/p.ipynb": earning(2)}
    assert scores(grade_files(files, roster=LIST)) == ["9", "9", "2", "2"]
    assert scores(grade_files({"A/Jane Doe.ipynb": earning(9)}, roster=LIST)) == ["9", "", "", ""]


def test_a_lone_groups_folder_is_not_taken_for_canvas(grade_files):
    result = grade_files({"Group A/hw_1_2_x.ipynb": earning(9)}, roster=LIST)
    assert scores(result) == ["9", "9", "", ""]


@pytest.mark.parametrize(
    ("answer", "expected"), [("", "9,,2,"), ("yes", "9,9,2,2"), ("no", "9,0,2,0")]
)
def test_a_members_own_file_is_shared_only_if_it_is_group_work(grade_files, answer, expected):
    files = {"Jane Doe.ipynb": earning(9), "Ann Roe.ipynb": earning(2)}
    result = grade_files(files, roster=LIST, marks=f"{HEADER},,group work,{answer},")
    assert ",".join(scores(result)) == expected


def test_groups_need_no_roster_and_members_files_that_differ_need_review(grade_files):
    files = {"Jane Doe.ipynb": earning(9), "Ann Roe.ipynb": earning(2), "Ed Poe.ipynb": earning(3)}
    assert grade_files(files, marks=STATED).outcomes == {
        "Jane Doe": ("9", "graded"),
        "Bo Li": ("9", "graded"),
        "Ann Roe": ("3", "needs review"),
        "Ed Poe": ("3", "needs review"),
    }

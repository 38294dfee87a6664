"""The teacher's own file. The scores are given, so no kernel runs."""

import io
from datetime import date, datetime

import pytest
from openpyxl import Workbook

from convlab_grader.times import read_time
from tests.grader.submissions import (
    FIRST,
    SECOND,
    command,
    earning,
    markdown,
    read_grades,
    save_source,
    teachers_own,
)

HEADER = "student,assignment,item,value,comment\n"
TIMED = {
    f"{number}-9 - {name} - {time}/p.ipynb": earning(8)
    for number, (name, time) in enumerate(
        {
            "Ann": "Oct 1, 2026 1159 PM",
            "Bo": "Oct 2, 2026 1200 AM",
            "Cy": "Oct 3, 2026 926 AM",
            "Di": "Oct 3, 2026 926 AM",
            "Ed": "Oct 30, 2026 926 AM",
        }.items()
    )
}


def test_a_deadline_an_extension_and_a_penalty(grade_files):
    marks = ",1,deadline,2026-10-01\n,,late penalty per day,10%\nDi,01,deadline,4.10.2026 9:00"
    result = grade_files(TIMED, marks=HEADER + marks)
    assert list(result.scores.values()) == ["8", "7", "6", "8", "0"]
    assert result.notes["Cy"].startswith("late by 2 days, 2 off")
    assert "late by 2 days" in (result.out / "feedback" / "Cy" / f"{FIRST}.html").read_text("utf-8")


def test_a_students_own_penalty_replaces_both_of_the_classs(grade_files):
    marks = ",,deadline,2026-10-01\n,,late penalty per day,1\n,,late penalty,0.5\n"
    marks += "Cy,,late penalty,0\nDi,,late penalty per day,0\nEd,,late penalty,2"
    scores = grade_files(TIMED, marks=HEADER + marks).scores
    assert list(scores.values()) == ["8", "6.5", "8", "8", "6"]


def test_accepting_a_row_with_no_score_says_what_to_do(grade_files):
    result = grade_files({"ann/p.ipynb": earning(1), "bo/a.pdf": ""}, marks=f"{HEADER}bo,,accept")
    assert result.notes["bo"].startswith("no score to accept: give a total")


def test_accept_with_no_student_settles_nothing(grade_files):
    files = {"ann/p.ipynb": earning(3), "ann/q.ipynb": earning(5), "bo/p.ipynb": earning(4)}
    result = grade_files(files, marks=f"{HEADER},01,accept")
    assert result.outcomes["ann"] == ("5", "needs review")


def test_nbgraders_timestamp_counts_in_its_own_time_zone(grade_files):
    files = {"ann/p.ipynb": earning(8), "ann/timestamp.txt": "2026-10-01 22:30:00.1 UTC"}
    for zone, score in ("+02:00", "6"), ("-04:00", "8"):
        marks = f"{HEADER},,deadline,2026-10-01T23:59{zone}\n,,late penalty,2"
        assert grade_files(files, marks=marks).outcomes == {"ann": (score, "graded")}


def test_where_the_time_is_unknown_the_row_says_so(grade_files):
    files = {"ann_LATE_1_11_p.ipynb": earning(8), "bo_2_12_p.ipynb": earning(8)}
    files["cy.ipynb"] = earning(8)
    result = grade_files(files, marks=f"{HEADER},,late penalty,1.5")
    assert list(result.scores.values()) == ["6.5", "8", "8"]
    assert result.outcomes["cy"] == ("8", "needs review") and "on time?" in result.notes["cy"]
    none_late = grade_files({"bo_2_12_p.ipynb": earning(8)}, marks=f"{HEADER},,deadline,2026-10-01")
    assert none_late.outcomes["bo"] == ("8", "needs review")  # Canvas may have no due date
    daily = f"{HEADER},,late penalty per day,1\n,,deadline,2026-10-01\n"
    assert grade_files(files, marks=daily).outcomes["ann"] == ("8", "needs review")
    told = daily + "ann,,handed in,2026-10-03T08:00"
    assert grade_files(files, marks=told).outcomes["ann"] == ("6", "graded")


def test_a_deadline_with_no_time_is_a_question_and_the_answer_covers_no_later_work(grade_files):
    marks = f"{HEADER},,deadline,2026-10-01\n"
    first = grade_files({"ann.ipynb": earning(8), "bo.ipynb": earning(7)}, marks=marks)
    assert {row["status"] for row in first.rows} == {"needs review"}
    marks += ",,handed in,2026-10-01"
    grade_files({"ann.ipynb": earning(8), "bo.ipynb": earning(7)}, marks=marks, after=first)
    result = grade_files({"cy.ipynb": earning(6)}, marks=marks, after=first)
    assert [row["status"] for row in result.rows] == ["graded", "graded", "needs review"]
    marks += "\n,,handed in,2026-10-03\n,,late penalty per day,1"
    for _ in range(2):
        result = grade_files({"cy.ipynb": earning(6)}, marks=marks, after=first)
        assert list(result.outcomes.values()) == [(score, "graded") for score in "874"]


@pytest.mark.parametrize(
    "names",
    [
        ("ann_1_11_p.ipynb", "ann_LATE_1_12_p.ipynb"),
        ("1-9 - ann - Oct 1, 2026 926 AM/p.ipynb", "1-9 - ann - Oct 9, 2026 926 AM/p.ipynb"),
    ],
)
def test_handed_in_is_about_the_late_file_alone(grade_files, names):
    marks = ",,deadline,2026-10-01\n,,late penalty per day,1\nann,,handed in,2026-10-03T08:00"
    result = grade_files({names[0]: earning(7), names[1]: earning(9)}, marks=HEADER + marks)
    assert result.outcomes == {"ann": ("7", "graded")} and "late" not in result.notes["ann"]


@pytest.mark.parametrize(
    ("text", "utc"),
    [
        ("2026-10-01T23:59 UTC-12", "2026-10-02T11:59:59"),
        ("2026-10-01 UTC\u221212", "2026-10-02T11:59:59"),
        ("2026-10-01 23:59 GMT+2", "2026-10-01T21:59:59"),
        ("1 Oct 2026 11:59 PM (UTC+05:30)", "2026-10-01T18:29:59"),
        ("1-Oct-2026 11:59 PM -0400", "2026-10-02T03:59:59"),
    ],
)
def test_an_offset_has_the_sign_that_people_mean(text, utc):
    assert read_time(text) == datetime.fromisoformat(f"{utc}Z")


def test_a_zero_is_uploaded_only_when_asked_for(grade_files):
    files, roster = {"ann.ipynb": earning(8)}, "ann\nbo\ncy"
    for line, expected in ("", ""), (",,missing,0", "00"), ("cy,1,missing,0", "0"):
        result = grade_files(files, roster=roster, marks=HEADER + line)
        assert result.uploaded[2][1] + result.uploaded[3][1] == expected
        assert ("has no zero for bo" in result.printed) == (expected != "00")


def test_marks_in_a_workbook_are_read_as_they_are_shown(grade_files):
    book = Workbook()
    book.active.append(HEADER.strip().split(","))
    book.active.append([None, 1, "deadline", date(2026, 10, 1)])
    book.active.append([None, 1, "late penalty per day", 0.1])
    book.active["D3"].number_format = "0%"
    book.active.append(["Di", 1, "deadline", datetime(2026, 10, 3, 9, 0)])
    book.active.append(["Ed", 1, "total", 8.5, 3])
    book.save(content := io.BytesIO())
    scores = grade_files(TIMED, marks=content.getvalue()).scores
    assert list(scores.values()) == ["8", "7", "6", "7", "8.5"]


def test_regrades_totals_comments_and_reviews(grade_files):
    files = {f"{name}/p.ipynb": earning(6) for name in ("ann", "bo", "cy")}
    files |= {"cy/p (1).ipynb": earning(3), "di/scan.pdf": "%PDF", "ed/": ""}
    marks = """Student;Assignment;Item;Value;Comment
ann;1;read_filter;2,5;**Nearly**; <i>
bo;;;;3*3*16 is *not* 2**7
bo;2;total;1;
cy;;accept;;
di;01;total;90%;On paper
ed;;output_map;1;
""".replace("**Nearly**; <i>", '"**Nearly**; <i>"')
    result = grade_files(files, marks=marks)
    assert result.outcomes == {
        "ann": ("8.5", "graded"),
        "bo": ("6", "graded"),
        "cy": ("6", "graded"),
        "di": ("9", "graded"),
        "ed": ("0", "needs review"),
    }
    assert "Rows 4 of your marks" in result.printed
    said = {
        "ann": "<strong>Nearly</strong>; &lt;i&gt;",
        "bo": "3*3*16 is <em>not</em> 2**7",
        "di": "On paper",
    }
    for name, words in said.items():
        assert words in (result.out / "feedback" / name / f"{FIRST}.html").read_text("utf-8")


def test_work_is_given_to_its_owner(grade_files):
    files = {"jd.ipynb": earning(6), "Jane Doe.ipynb": earning(7, SECOND), "plan.pdf": ""}
    marks = f"{HEADER}jd,,belongs to,Jane Doe\nplan,,belongs to,nobody"
    for roster in {}, {"roster": "Jane Doe"}:
        result = grade_files(files, "--assignment", "1", "--assignment", "2", marks=marks, **roster)
        assert result.scores == {("Jane Doe", "01"): "6", ("Jane Doe", "02"): "7"}
        assert {row["status"] for row in result.rows} == {"graded"}


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("Anne,1,total,3", "row 2: 'Anne' is nobody in this class. Is it Ann"),
        ("Ann,1,output_mop,1", "no item 'output_mop'. Choose from output_value"),
        ("Ann,99,total,1", "no assignment called '99'"),
        ("Ann,1,output_map,3", "from 0 to 2"),
        ("Ann,1,total,nan", "from 0 to 10"),
        ("Ann,1,total,-1", "from 0 to 10"),
        ("Ann,1,,5", "needs an item"),
        (",1,total,5", "needs a student"),
        ("Ann,1,total,5,Good, but slow", "too many cells"),
        ("Ann,1,total,8,5,", "8,5 is two cells"),
        (",1,late penalty,12,5%", "12,5% is two cells"),
        ("Ann,1,total,8,5,Good", "8,5 is two cells"),
        (",,deadline,2026-10-01 23:59 CET+1", "is not a date and time"),
        (",,deadline,2026-10-01+02:00", "is not a date and time"),
        (",,deadline,2026-10-01 23:59 AoE", "is not a date and time"),
        ("Ann,,belongs to,Bo\nAnn,,belongs to,Cy", "row 3: it has an owner already"),
        (",,handed in,2026-10-01\n,,handed in,2026-10-02", "row 3: row 2 gives another value"),
        (",,group work,maybe", "yes or no"),
        ("Ann,1,total,5\nAnn,1,total,6", "row 3: row 2 gives another value"),
        (",,deadline,01/10/2026 23:59", "more than one day"),
        (",,deadline,1 October", "more than one day"),
        (",,deadline,46296.99", "Write it like"),
    ],
)
def test_a_line_that_cannot_be_followed_stops_the_run(grade_files, line, cause):
    with pytest.raises(ValueError, match=cause):
        grade_files(TIMED, marks=HEADER + line)


def test_the_first_run_starts_the_file_and_no_run_changes_it(no_kernel, tmp_path):
    master = teachers_own()
    master.cells.append(markdown("Because.", grade_id="why", grade=True, solution=True, points=4))
    source = save_source(tmp_path / "source", master)
    command("release", tmp_path / "in" / "ann", "--source", source)
    words = "grade", tmp_path / "in", "--out", tmp_path / "out", "--source", source
    command(*words)
    marks = tmp_path / "out" / "marks.csv"
    marks.write_bytes(
        edited := marks.read_bytes().replace(b"ann,sizes,why,", b"ann,sizes,why,3") + b"bo,,accept"
    )
    command("release", tmp_path / "in" / "bo", "--source", source)
    command(*words)
    outcomes = [(row["score"], row["status"]) for row in read_grades(tmp_path / "out")]
    assert outcomes == [("6.5", "graded"), ("3.5", "needs review")]
    assert marks.read_bytes() == edited
    assert "bo,sizes,why,POINTS" in (tmp_path / "out" / "answers" / "sizes.html").read_text("utf-8")


def test_the_deadlines_last_second_is_in_time(grade_files):
    files = {"ann/p.ipynb": earning(8), "ann/timestamp.txt": "2026-10-01 23:59:59.5 UTC"}
    marks = f"{HEADER},,deadline,2026-10-01T23:59Z\n,,late penalty,2"
    assert grade_files(files, marks=marks).outcomes == {"ann": ("8", "graded")}


def test_an_extension_in_moodle_never_shortens_the_classs_deadline(grade_files):
    worksheet = (
        "Identifier,Full name,Status,Grade,Maximum Grade,Last modified (submission)\n"
        "Participant 1,Ann,Submitted - Extension granted until: 2 October 2026,,10,4 October 2026"
    )
    marks = f"{HEADER},,deadline,2026-10-05\n,,late penalty,2"
    files = {"Ann_1_assignsubmission_file/p.ipynb": earning(8)}
    assert grade_files(files, roster=worksheet, marks=marks).outcomes == {"Ann": ("8", "graded")}


PUNCTUAL = {"ann/p.ipynb": earning(8), "bo/p.ipynb": earning(7)}
BATCHES = f"{HEADER},,deadline,2026-10-01\n,,late penalty,2\n"


@pytest.mark.parametrize(
    "lines",
    [
        ",,handed in,2026-10-01\n,01,handed in,2026-10-03",
        ",,handed in,2026-10-03\n,,handed in,2026-10-01",
    ],
    ids=["names the assignment", "stands above"],
)
def test_the_next_batchs_time_is_not_that_of_the_first(grade_files, lines):
    first = grade_files(PUNCTUAL, marks=f"{BATCHES},,handed in,2026-10-01")
    for marks in lines, lines.replace("10-01", "09-30"):  # and then a typo is mended
        result = grade_files({"cy/p.ipynb": earning(6)}, marks=BATCHES + marks, after=first)
        assert list(result.outcomes.values()) == [(score, "graded") for score in "874"]


@pytest.mark.parametrize("name", ["report.pdf", "q.ipynb", "helper.py"])
def test_a_file_in_the_next_batch_does_not_make_the_earlier_notebook_late(grade_files, name):
    marks = f"{BATCHES},,handed in,2026-10-01\n"
    first = grade_files(PUNCTUAL, marks=marks)
    marks += ",,handed in,2026-10-03"
    added = {f"ann/{name}": earning("8.0") if name == "q.ipynb" else "x = 1"}
    result = grade_files(PUNCTUAL | added, marks=marks, after=first)
    assert result.outcomes == {"ann": ("8", "needs review"), "bo": ("7", "graded")}


def test_a_time_that_is_changed_to_the_next_batchs_makes_only_that_batch_late(grade_files):
    first = grade_files(PUNCTUAL, marks=f"{BATCHES},,handed in,2026-10-01")
    marks = f"{BATCHES},,handed in,2026-10-03"
    result = grade_files({"cy/p.ipynb": earning(6)}, marks=marks, after=first)
    assert list(result.outcomes.values()) == [
        ("8", "needs review"),
        ("7", "needs review"),
        ("4", "graded"),
    ]


def test_last_weeks_time_is_not_that_of_next_weeks_files(grade_files):
    marks = f"{HEADER},,handed in,2026-10-01\n,02,deadline,2026-10-08"
    week2 = {name: earning(5, SECOND) for name in PUNCTUAL}
    result = grade_files(week2, marks=marks, after=grade_files(PUNCTUAL, marks=marks))
    assert [row["status"] for row in result.rows] == ["graded", "needs review"] * 2


def test_the_time_for_one_assignment_counts_before_that_for_all(grade_files):
    result = grade_files(
        PUNCTUAL, marks=f"{BATCHES},01,handed in,2026-10-03\n,,handed in,2026-10-01"
    )
    assert result.outcomes == {"ann": ("6", "graded"), "bo": ("5", "graded")}

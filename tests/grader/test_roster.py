"""From a roster to upload.csv. The scores are given, so no kernel runs."""

import csv
import io
import zipfile

import pytest
from openpyxl import Workbook

from tests.grader.submissions import FIRST, SECOND, command, earning

CANVAS = """\
Student,ID,SIS User ID,SIS Login ID,Section,Quiz 1 (12),Lab 1: Missing channel (4711),Current Score
,,,,,,Manual Posting,
    Points Possible,,,,,5.00,10.00,(read only)
"Doe, Jane",101,0071,jdoe,A,4.00,,80
"Li, Bo",103,0072,bli,A,,3.00,30
"Li, Bo",104,0073,bli2,B,,,
"O'Neil, Zoë",105,0074,zo,B,,7.50,75
"Roe, Ann",106,0075,ar,B,,,
"Poe, Ed",107,0076,ep,B,,EX,
"Fox, Al",108,0077,af,B,,6.00,
"Student, Test",999,,,A,,,
"""
CANVAS_FILES = {
    "doejane_101_1_p.ipynb": earning(8.5),
    "libo_103_2_p.ipynb": earning(4),
    "libo_104_3_p.ipynb": earning(5),
    "poeed_107_4_p.ipynb": earning(6),
    "foxal_108_5_p.ipynb": "{",
}
MOODLE = """\
Identifier,Full name,Email address,Status,Grade,Maximum Grade,Grade can be changed,\
Last modified (submission),Last modified (grade),Feedback comments
Participant 11,Jane Doe,j@example.org,Submitted for grading,,100.00,Yes,\
"Friday, 2 October 2026, 9:26 PM",-,Well argued.
Participant 12,Bo Li,b@example.org,No submission,55.00,100.00,Yes,-,-,
Participant 13,Ann Roe,a@example.org,Submitted for grading,,100.00,Yes,-,-,
"""
GERMAN = """\
ID,Vollständiger Name,E-Mail-Adresse,Status,Bewertung,Bestwertung,Bewertung kann geändert werden,\
Zuletzt geändert (Abgabe),Zuletzt geändert (Bewertung),Feedback als Kommentar
Teilnehmer/in11,Jane Doe,j@example.org,Zur Bewertung abgegeben,,"10,00",Ja,"Freitag, 2. Oktober",-,
Teilnehmer/in12,Bo Li,b@example.org,Keine Abgabe,,"10,00",Ja,-,-,
"""
JANES = {"Jane Doe_11_assignsubmission_file/p.ipynb": earning(8.5)}


ZEROS = "student,assignment,item,value,comment\n,,missing,0,\n"


def workbook(text):
    book = Workbook()
    for row in csv.reader(io.StringIO(text)):
        book.active.append([int(c) if c.isdigit() and c[0] != "0" else c for c in row])
    book.save(content := io.BytesIO())
    return content.getvalue()


def resaved(text, separator):
    out = io.StringIO()
    csv.writer(out, delimiter=separator).writerows(csv.reader(io.StringIO(text)))
    return out.getvalue()


@pytest.mark.parametrize(
    ("content", "separator"),
    [
        pytest.param(CANVAS, ",", id="as exported"),
        pytest.param(CANVAS.replace("Manual", "手动").replace(",101,", ",101.0,"), ",", id="mixed"),
        pytest.param(CANVAS.encode("utf-8-sig"), ",", id="CSV UTF-8"),
        pytest.param(resaved(CANVAS, ";").encode("cp1252"), ";", id="Excel in Europe"),
        pytest.param(resaved(CANVAS, "\t").encode("utf-16"), ",", id="Unicode text"),
        pytest.param(f"sep=,\nMy class, autumn\n\n{CANVAS},,,\n\n", ",", id="title and gaps"),
        pytest.param(CANVAS.replace("Points Possible", "Puntos posibles"), ",", id="Spanish"),
        pytest.param(workbook(CANVAS), ",", id="xlsx"),
    ],
)
def test_a_canvas_gradebook_is_filled_by_id_and_no_grade_is_blanked(
    grade_files, content, separator
):
    result = grade_files(CANVAS_FILES, roster=content, marks=ZEROS)
    assert result.outcomes == {
        "Doe, Jane": ("8.5", "graded"),
        "Li, Bo (103)": ("4", "graded"),
        "Li, Bo (104)": ("5", "graded"),
        "O'Neil, Zoë": ("0", "missing"),
        "Roe, Ann": ("0", "missing"),
        "Poe, Ed": ("6", "graded"),
        "Fox, Al": ("", "needs review"),
    }
    header, _, points, *rows = result.uploaded
    assert separator.join(header) in (result.out / "upload.csv").read_text("utf-8")
    assert (
        header == [*CANVAS.split(",")[:5], "Lab 1: Missing channel (4711)"]
        and points[-1] == "10.00"
    )
    assert rows[0] == ["Doe, Jane", "101", "0071", "jdoe", "A", "8.5"]
    assert [row[-1] for row in rows[1:]] == ["4", "5", "7.50", "0", "EX", "6.00", ""]
    assert "Li, Bo (103) (3.00 by 4)" in result.printed


def test_work_that_matches_nobody_needs_review_and_holds_back_the_zeros(grade_files):
    result = grade_files(
        CANVAS_FILES | {"roeann_555_9_p.ipynb": earning(9)}, roster=CANVAS, marks=ZEROS
    )
    assert result.outcomes["roeann"] == ("9", "needs review")
    assert "is not on the roster" in result.notes["roeann"]
    assert result.notes["Roe, Ann"] == "no file, but the work of roeann may be theirs"
    assert {row[0]: row[-1] for row in result.uploaded}["Roe, Ann"] == ""


def test_a_column_is_chosen_or_added_and_another_works_is_never_taken(grade_files):
    files = CANVAS_FILES | {"doejane_101_8_q.ipynb": earning(3, SECOND)}
    both = "--assignment", "1", "--assignment", "2"
    header, _, points, jane, *_ = grade_files(files, *both, roster=CANVAS).uploaded
    assert header[5:] == ["Lab 1: Missing channel (4711)", SECOND]
    assert points[5:] == ["10.00", "10"] and jane[5:] == ["8.5", "3"]
    result = grade_files(files, *both, "--column", "02=Quiz 1", roster=CANVAS)
    assert result.uploaded[3][5:] == ["1.5", "8.5"] and "scaled from 10 to 5" in result.printed
    with pytest.raises(ValueError, match=r"It has 'Quiz 1 \(12\)', 'Lab 1"):
        grade_files(files, "--column", "Quiz 2", roster=CANVAS)


@pytest.mark.parametrize("title", ["Lab 1", "Convolution", "Missing channel quiz"])
def test_a_column_whose_title_does_not_name_the_assignment_is_left_alone(grade_files, title):
    roster = f"Student,ID,Section,{title} (7)\nJane Doe,101,A,"
    assert grade_files(CANVAS_FILES, roster=roster).uploaded[0][3:] == [FIRST]


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("Last Name,First Name,Username,Q [Total Pts: 5 Score] |1,{}", "Doe,Jane,jdoe,4,"),
        ("Username,Q Points Grade <Numeric MaxPoints:5>,{},End-of-Line Indicator", "#jdoe,4,,#"),
    ],
)
@pytest.mark.parametrize(
    "title",
    [
        "Missing channel [Total Pts: 100 Score] |664617",
        "Missing channel [Gesamtpunktzahl: bis zu 100 Punkte] |664617",
        "Missing channel Points Grade <Numeric MaxPoints:100 Weight:10 Category:Labs>",
        "Missing channel (out of 100)",
    ],
)
def test_a_maximum_in_the_title_scales_and_other_grades_are_left_out(
    grade_files, header, row, title
):
    files = {"HW_1_jdoe_attempt_2026-09-24-21-26-05_p.ipynb": earning(8.5)}
    titles, cells = grade_files(files, roster=f"{header.format(title)}\n{row}").uploaded
    assert cells[titles.index(title)] == "85" and "4" not in cells


def test_a_moodle_worksheet_comes_back_whole_with_scaled_grades_and_comments(grade_files):
    result = grade_files(JANES, roster=MOODLE)
    before, after = list(csv.reader(io.StringIO(MOODLE))), result.uploaded
    before[1][4] = "85"
    before[1][-1] += " 01_missing_channel: 8.5 of 10 points; read_filter: wrong"
    assert after == before
    assert "no file, but the worksheet lists one" in result.notes["Ann Roe"]
    with zipfile.ZipFile(result.out / "feedback.zip") as archive:
        assert "Jane Doe_11_assignsubmission_file_/01_missing_channel.html" in archive.namelist()
    assert grade_files(JANES, roster=(result.out / "upload.csv").read_bytes()).uploaded == after


@pytest.mark.parametrize(
    "typed", ["+1 for neat code", f"<p>{FIRST}: 3 of 10 points</p><p>See me, on Friday.</p>"]
)
def test_a_teachers_comment_in_moodle_stays_as_typed(grade_files, typed):
    comment = grade_files(JANES, roster=MOODLE.replace("Well argued.", f'"{typed}"')).uploaded[1][
        -1
    ]
    assert comment.startswith(typed) and comment.endswith("8.5 of 10 points; read_filter: wrong")


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"Ja,": "ใช่,", "Teilnehmer/in": "ผู้เข้าร่วม ", " (Abgabe)": "", " (Bewertung)": "2"},
        {"Bestwertung,": "Bestwertung,Workflow,", "Ja,": "Nicht bewertet,Ja,"},
    ],
)
def test_a_worksheet_in_another_language_is_read_by_its_order(grade_files, changes):
    roster = GERMAN
    for old, new in changes.items():
        roster = roster.replace(old, new)
    _, jane, bo = grade_files(JANES, roster=roster, marks=ZEROS).uploaded
    assert (jane[4], bo[4]) == ("8,5", "0") and "8.5 of 10 points" in jane[-1]


def test_with_blind_marking_the_numbers_alone_match(grade_files):
    roster = "Identifier,Status,Grade,Maximum Grade\nParticipant 11,,,10\nParticipant 12,,,10"
    files = {f"Participant_{n}_assignsubmission_file/p.ipynb": earning(n - 9) for n in (11, 12)}
    assert [row[2] for row in grade_files(files, roster=roster).uploaded[1:]] == ["2", "3"]


def test_a_worksheet_takes_its_own_download_out_of_two(grade_files):
    files = JANES | {"Jane Doe_57_assignsubmission_file/p.ipynb": earning(3, SECOND)}
    result = grade_files(files, roster=MOODLE)
    assert result.uploaded[1][4] == "85" and result.scores["Jane Doe", "02"] == "3"


def test_a_worksheet_gives_the_time_for_a_deadline(grade_files):
    marks = "student,assignment,item,value,comment\n,,deadline,2026-10-01\n,,late penalty,1"
    for status, expected in {
        "": "75",
        " - Extension granted until: 5 October 2026 9:00 AM - Graded": "85",
        " - Extension granted until: 2 October 2026 9:00 AM": "75",
        " - Extension granted until: soon": "",
    }.items():
        roster = MOODLE.replace("for grading", f"for grading{status}")
        assert grade_files(JANES, roster=roster, marks=marks).uploaded[1][4] == expected
    assert grade_files(JANES, roster=GERMAN, marks=marks).uploaded[1][4] == ""


@pytest.mark.parametrize(
    "roster",
    [
        "Jane Doe\nZoë O'Neil\nBo Li\n",
        "Jane Doe,jane@gmail.example,A\nZoë O'Neil,zo@gmail.example,A\nSid,s@gmail.example,B",
        "Doe, Jane\r\nO'Neil, Zoë\r\nLi, Bo\r\n".encode("cp1252"),
        "Class list\n\nSurname;First name;Group\nDoe;Jane;A\nO'Neil;Zoë;A\nLi;Bo;B\n",
        "Email,Name\njd@example.org,JANE  DOE\nzo@example.org,Zoe O\u2019Neil\nb@example.org,Bo Li",
    ],
)
@pytest.mark.parametrize(
    "names",
    [
        ("jane_doe/p.ipynb", "O'Neil, Zoe\u0308/p.ipynb"),
        ("doejane_1_11_p.ipynb", "oneilzoë_2_12_p.ipynb"),
    ],
)
def test_a_plain_list_is_matched_by_name_in_any_spelling(grade_files, roster, names):
    result = grade_files({names[0]: earning(3), names[1]: earning(4)}, roster=roster, marks=ZEROS)
    assert sorted(result.outcomes.values()) == [("0", "missing"), ("3", "graded"), ("4", "graded")]
    assert [row[-1] for row in result.uploaded] == ["01_missing_channel", "3", "4", "0"]


def test_ids_match_and_namesakes_or_half_a_name_do_not(grade_files):
    roster = "id,name\n2012001,Bo Li\n2012002,Bo Li\n2012003,Jane Doe\n2012004,Ann Roe"
    names = ["lab_01_2012001_x.ipynb", "Bo Li.ipynb", "Mary Jane Doe.ipynb", "ann.ipynb"]
    result = grade_files({name: earning(n) for n, name in enumerate(names, 1)}, roster=roster)
    assert result.outcomes == {
        "Bo Li (2012001)": ("1", "graded"),
        "Bo Li (2012002)": ("", "needs review"),
        "Bo Li": ("2", "needs review"),
        "Jane Doe": ("3", "needs review"),
        "ann": ("4", "needs review"),
        "Ann Roe": ("", "needs review"),
    }
    assert [row[-1] for row in result.uploaded[1:]] == ["1", "", "", ""]


@pytest.mark.parametrize(
    "names", [("libo_1_11_p", "libo_2_12_p"), ("Bo Li", "Li Bo"), ("Bo Li", "libo_LATE_2_12_p")]
)
def test_two_senders_who_match_one_person_need_review(grade_files, names):
    result = grade_files({f"{name}.ipynb": earning(5) for name in names}, roster="Bo Li")
    assert result.uploaded[1] == ["Bo Li", ""] and "match one person" in result.notes["Bo Li"]


@pytest.mark.parametrize(
    ("name", "roster"),
    [
        ("Jane Doe_12_assignsubmission_file/p.ipynb", MOODLE),
        ("Max New_12_assignsubmission_file/p.ipynb", MOODLE),
        ("newmax_101_1_p.ipynb", CANVAS),
        ("roeann_101_1_p.ipynb", CANVAS),
        ("max_new_1002.ipynb", "id,name\n1001,Jane Doe\n1002,Ann Roe"),
        ("jane_doe_1002.ipynb", "id,name\n1001,Jane Doe\n1002,Ann Roe"),
    ],
)
def test_a_name_that_disagrees_with_its_number_needs_review(grade_files, name, roster):
    result = grade_files({name: earning(8.25)}, roster=roster)
    assert [row["status"] for row in result.rows if row["score"] == "8.25"] == ["needs review"]
    assert not {"8.25", "82.5"} & {cell for row in result.uploaded or () for cell in row}


def test_another_assignments_worksheet_is_not_filled(grade_files):
    result = grade_files({"Jane Doe_57_assignsubmission_file/p.ipynb": earning(8)}, roster=MOODLE)
    assert "may be another assignment's worksheet" in result.printed and not result.uploaded


def test_namesakes_folders_from_release_are_matched(grade_files, tmp_path):
    (tmp_path / "class.csv").write_text(roster := "name,id\nBo Li,7\nBo Li,8\nA: B,9")
    command("release", tmp_path / "in", "01", "--roster", tmp_path / "class.csv", "--secret", "s")
    folders = sorted(path.name for path in (tmp_path / "in").iterdir())
    files = {f"{folder}/p.ipynb": earning(n) for n, folder in enumerate(folders, 1)}
    assert [row[-1] for row in grade_files(files, roster=roster).uploaded[1:]] == ["2", "3", "1"]


def test_letters_with_no_accent_to_strip_match_and_other_scripts_stay_apart(grade_files):
    files = {"lukasz_sorensen.ipynb": earning(3), "黎明.ipynb": earning(4)}
    result = grade_files(files, roster="Łukasz Sørensen\n李明")
    assert [row[-1] for row in result.uploaded[1:]] == ["3", ""]


def test_a_name_stays_text_in_the_upload(grade_files):
    assert grade_files({"=1+1/p.ipynb": earning(3)}, roster="=1+1").uploaded[1] == ["'=1+1", "3"]


@pytest.mark.parametrize(
    ("roster", "cause"),
    [
        ("", "lists no students"),
        (MOODLE.replace("100.00", "#REF!"), "row 2: the maximum, '#REF!', is not a plain number"),
        (MOODLE.replace("100.00", ""), "row 2: the maximum, '', is not"),
        (GERMAN.replace('"10,00"', "gut"), "has no maximum grade"),
        ("Иван Петров".encode("cp1251"), "encoding.*CSV UTF-8"),
        ("Jiří Dvořák".encode("cp1250"), "encoding.*CSV UTF-8"),
        ("王伟".encode("gbk"), "encoding.*CSV UTF-8"),
        ("Zoë".encode("mac_roman"), "encoding.*CSV UTF-8"),
        ("name\n", "lists no students"),
        ("Bo Li\nAnn\nBo Li", "row 3: Bo Li is in row 1 too"),
        (b"PK\x03\x04\x14\0\x06\0\x08\0\0\0!\0", "as CSV UTF-8"),
    ],
)
def test_a_roster_that_cannot_be_used_says_why(grade_files, roster, cause):
    with pytest.raises(ValueError, match=cause):
        grade_files(JANES, roster=roster)


def test_names_that_differ_only_in_order_are_not_swapped(grade_files):
    roster = 'name\n"Wang, Yang"\n"Yang, Wang"'
    canvas = {"wangyang_1_11_p.ipynb": earning(3), "yangwang_2_12_p.ipynb": earning(9)}
    assert [row[1] for row in grade_files(canvas, roster=roster).uploaded[1:]] == ["", ""]
    as_listed = {"Wang, Yang.ipynb": earning(3), "Yang, Wang.ipynb": earning(9)}
    assert [row[1] for row in grade_files(as_listed, roster=roster).uploaded[1:]] == ["3", "9"]


def test_an_assignment_counts_once_in_a_column_however_often_it_is_named(grade_files):
    columns = "--column", "Lab", "--column", "01=Lab"
    result = grade_files({"ann.ipynb": earning(3)}, *columns, roster="name,Lab\nann,")
    assert result.uploaded[1] == ["ann", "3"]


def test_a_column_gets_no_zeros_when_no_assignment_is_recognised(grade_files):
    result = grade_files({"ann.pdf": "%PDF"}, "--column", "Lab", roster="name,Lab\nann,\nbo,")
    assert result.uploaded is None


def test_a_maximum_that_may_be_thousands_is_refused(grade_files):
    with pytest.raises(ValueError, match="not a plain number"):
        grade_files({"ann.ipynb": earning(3)}, roster='name,"Missing channel (1,500 pts)"\nann,')

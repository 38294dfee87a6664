"""Several runs into one folder. The scores are given, so no kernel runs."""

import os
import re
import shutil

import pytest
from filelock import FileLock

from convlab_grader import grade
from tests.grader.submissions import (
    FIRST,
    SECOND,
    command,
    earning,
    read_grades,
    read_upload,
    saved,
    zip_of,
)

HEADER = "student,assignment,item,value,comment\n"
ZEROS, ROSTER = f"{HEADER},,missing,0,\n", "ann\nbo\ncy\ndi"
ON_TIME = {"ann/p.ipynb": earning(3), "bo/p.ipynb": earning(4), "di/scan.pdf": "%PDF"}
CUT_ON_CANVAS = {"ann_1_11_p.ipynb": "{", "bo_2_13_p.ipynb": earning(4)}
WORKSHEET = (
    "Identifier,Full name,Status,Grade,Maximum Grade,Last modified (submission)\n"
    "Participant 1,Ann,Submitted,,10,{} October 2026"
)


def page(result, student):
    return (result.out / "feedback" / student / f"{FIRST}.html").read_text("utf-8")


def test_the_late_files_alone_leave_the_earlier_marks(grade_files):
    first = grade_files(ON_TIME, roster=ROSTER, marks=ZEROS)
    marks = f"{ZEROS}bo,01,total,6,"
    late = grade_files({"cy/p.ipynb": earning(3)}, roster=ROSTER, marks=marks, after=first)
    assert late.uploaded[1:] == [["ann", "3"], ["bo", "6"], ["cy", "3"], ["di", ""]]
    assert "3 of 10" in page(late, "ann") and "scan.pdf" in late.notes["di"]


def test_the_late_files_alone_undo_no_grade_that_was_changed_in_the_course_system(grade_files):
    roster = f"name,{FIRST}\nann,9\nbo,4\ncy,0"
    late = grade_files({"cy/p.ipynb": earning(5)}, roster=roster, after=grade_files(ON_TIME))
    assert late.uploaded[1:] == [["ann", "9"], ["bo", "4"], ["cy", "5"]]
    assert "ann (9, here 3)" in late.printed


def test_one_late_file_of_another_assignment_starts_no_column(grade_files):
    first = grade_files(ON_TIME, roster=ROSTER, marks=ZEROS)
    late = grade_files({"cy/p.ipynb": earning(5, SECOND)}, roster=ROSTER, marks=ZEROS, after=first)
    assert late.uploaded == [["student", FIRST], ["ann", "3"], ["bo", "4"], ["cy", ""], ["di", ""]]


def test_next_weeks_download_fills_its_own_column_and_last_weeks_notebook_in_it_none(grade_files):
    week2 = {f"{name}/p.ipynb": earning(7, SECOND) for name in ("bo", "cy", "di")}
    week2["ann/p.ipynb"] = earning(10)
    result = grade_files(week2, roster=ROSTER, marks=ZEROS, after=grade_files(ON_TIME))
    assert result.uploaded[:3] == [["student", SECOND], ["ann", ""], ["bo", "7"]]
    assert (result.scores["ann", "01"], result.scores["bo", "01"]) == ("3", "4")


@pytest.mark.parametrize("line", ["total,9,Good", "read_filter,3,Good", ",,Good", "accept,,Good"])
@pytest.mark.parametrize("has_run_between", [False, True])
def test_marks_by_hand_do_not_stick_to_new_work(grade_files, line, has_run_between):
    first, marks = grade_files(ON_TIME), f"{HEADER}ann,01,{line}\n"
    if has_run_between:
        assert "Good" in page(grade_files(ON_TIME, marks=marks, after=first), "ann")
    again = ON_TIME | {"ann/p.ipynb": earning(5)}
    for _ in range(2):
        result = grade_files(again, marks=marks, roster=ROSTER, after=first)
        assert result.outcomes["ann"] == ("5", "needs review") and result.uploaded[1][1] == ""
        assert "Good" not in page(result, "ann")
    keep = re.search(r"ann,\w+,accept,work-\w+", result.notes["ann"])[0]
    result = grade_files(again, marks=marks + keep, after=first)
    assert result.outcomes["ann"][1] == "graded" and "Good" in page(result, "ann")
    result = grade_files(again, marks=f"{HEADER}ann,01,total,2,", after=first)
    assert result.outcomes["ann"] == ("2", "graded")


def test_a_total_for_no_work_does_not_stick_to_work_that_comes_later(grade_files):
    first = grade_files(ON_TIME, roster=ROSTER)
    marks = f"{HEADER}cy,01,total,0,"
    late = grade_files({"cy/p.ipynb": earning(8)}, roster=ROSTER, marks=marks, after=first)
    assert late.outcomes["cy"] == ("8", "needs review")


def test_a_corrected_owner_leaves_no_page_behind(grade_files):
    files, result = {"ann.ipynb": earning(3), "x.ipynb": earning(4)}, None
    for owner in "bo", "cy":
        marks = f"{HEADER}x,,belongs to,{owner},"
        result = grade_files(files, roster=ROSTER, marks=marks, after=result)
        assert {path.name for path in (result.out / "feedback").iterdir()} == {"ann", owner}
        assert [name for name, score in result.uploaded if score == "4"] == [owner]


def test_work_that_a_student_sends_after_theirs_was_given_away_is_their_own(grade_files):
    marks = f"{ZEROS}ann,01,belongs to,cy,"
    first = grade_files(ON_TIME, roster=ROSTER, marks=marks)
    assert first.uploaded[1:4] == [["ann", "0"], ["bo", "4"], ["cy", "3"]]
    late = grade_files({"ann/p.ipynb": earning(8)}, roster=ROSTER, marks=marks, after=first)
    assert (late.scores["ann", "01"], late.uploaded[2:4]) == ("8", [["bo", "4"], ["cy", "3"]])


def test_two_students_swap_all_their_work_even_if_a_file_of_theirs_is_equal(grade_files):
    helpers = {f"{name}/helper.py": "x = 1" for name in ("ann", "bo")}
    marks = f"{HEADER}ann,,belongs to,bo\nbo,,belongs to,ann"
    out = grade_files(ON_TIME | helpers, roster=ROSTER, marks=marks).out
    owners = {row["file"]: row["student"] for row in read_grades(out, "files.csv")}
    assert [owners[name] for name in helpers] == ["bo", "ann"]


def test_a_download_that_was_mended_in_place_counts_as_it_is_now(no_kernel, tmp_path):
    files = {"ann/p.ipynb": earning(3), "jd/p.ipynb": earning(4), "test/p.ipynb": earning(5)}
    words = "grade", saved(tmp_path / "in", files), "--out", tmp_path / "out"
    command(*words)
    (tmp_path / "in" / "jd").rename(tmp_path / "in" / "jane")
    shutil.rmtree(tmp_path / "in" / "test")
    for _ in range(2):
        command(*words)
        statuses = {row["student"]: row["status"] for row in read_grades(tmp_path / "out")}
        assert statuses == {"ann": "graded", "jane": "graded", "test": "needs review"}
    saved(tmp_path / "out", {"marks.csv": f"{HEADER}test,,belongs to,nobody,"})
    command(*words)
    assert [row["student"] for row in read_grades(tmp_path / "out")] == ["ann", "jane"]


@pytest.mark.parametrize("left_out", [{}, {"di/p.ipynb": earning(5)}], ids=["whole", "in part"])
def test_work_moved_to_its_owner_in_a_copy_of_the_download_earns_its_sender_nothing(
    grade_files, left_out
):
    mended = {name.replace("ann", "cy"): content for name, content in ON_TIME.items()}
    result = grade_files(mended, form="", roster=ROSTER, after=grade_files(ON_TIME | left_out))
    assert result.uploaded[1:4] == [["ann", ""], ["bo", "4"], ["cy", "3"]]


def test_a_helper_that_comes_again_next_week_leaves_last_weeks_marks(grade_files):
    helper, marks = {"ann/helper.py": "x = 1"}, f"{HEADER}ann,01,total,9,"
    first = grade_files(ON_TIME | helper, marks=marks)
    week2 = {f"{name}/p.ipynb": earning(7, SECOND) for name in ("ann", "bo")}
    for _ in range(2):
        rows = grade_files(week2 | helper, marks=marks, after=first).rows
        assert [(row["score"], row["status"]) for row in rows[:2]] == [
            ("9", "graded"),
            ("7", "graded"),
        ]


@pytest.mark.parametrize(
    "runs",
    [[("12", ""), ("12", "1")], [("1", ""), ("2", "12")], [("1", ""), ("2", ""), ("1", "")]],
    ids=["then one alone", "then both are due", "last week's again"],
)
def test_a_helper_stays_with_its_notebook_whichever_assignments_are_named(
    grade_files, monkeypatch, runs
):
    def score(master, steps, folder, *rest, score=grade.score):
        if any("# earns 3" in step.source for step in steps):
            assert (folder / "helper.py").exists()
        return score(master, steps, folder, *rest)

    monkeypatch.setattr(grade, "score", score)
    notebooks, result = {"1": earning(3), "2": earning(3, SECOND)}, None
    for sent, named in runs:
        files = {f"ann/{n}.ipynb": notebooks[n] for n in sent} | {"ann/helper.py": "x = 1"}
        result = grade_files(files, *(f"--assignment={n}" for n in named), after=result)
    assert {row["status"] for row in result.rows} == {"graded"}


def test_a_run_for_the_wrong_assignment_leaves_no_rows_behind(grade_files):
    first = grade_files(ON_TIME)
    grade_files(ON_TIME, "--assignment=2", after=first)
    assert grade_files(ON_TIME, after=first).rows == first.rows


def test_an_upload_is_there_only_after_a_finished_run(grade_files, monkeypatch):
    def ctrl_c(*_):
        raise KeyboardInterrupt

    for step in "list_download", "write_results":
        first = grade_files(ON_TIME, roster=ROSTER)
        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(f"convlab_grader.whole_class.{step}", ctrl_c)
            grade_files({"ann/p.ipynb": earning(9)}, roster=ROSTER, after=first)
        assert not (first.out / "upload.csv").exists()
    assert grade_files(ON_TIME, after=grade_files(ON_TIME, roster=ROSTER)).uploaded is None


def test_a_second_run_at_the_same_time_is_refused_and_changes_nothing(grade_files):
    first = grade_files(ON_TIME, roster=ROSTER)
    with FileLock(first.out / ".lock"), pytest.raises(ValueError, match="Another run"):
        grade_files({"cy/p.ipynb": earning(9)}, after=first)
    assert read_grades(first.out) == first.rows and (first.out / "upload.csv").exists()


@pytest.mark.parametrize("damage", ["{", "[]", '{"version": 1}', None])
def test_without_a_readable_history_no_earlier_score_is_dropped(grade_files, damage):
    first = grade_files(ON_TIME)
    index = first.out / ".history" / "index.json"
    index.write_text(damage) if damage else index.unlink()
    with pytest.raises(ValueError, match=r"cannot be used|has a score for ann"):
        grade_files({"cy/p.ipynb": earning(9)}, after=first)
    assert read_grades(first.out) == first.rows


def test_the_first_download_again_does_not_undo_a_resubmission(grade_files):
    first = grade_files(ON_TIME, roster=ROSTER)
    late = {"ann/p.ipynb": earning(9)}
    assert grade_files(late, roster=ROSTER, after=first).scores["ann", "01"] == "9"
    for _ in range(2):
        again = grade_files(ON_TIME, roster=ROSTER, after=first)
        assert again.outcomes["ann"] == ("9", "needs review")
        assert again.uploaded[1:3] == [["ann", ""], ["bo", "4"]]
    assert grade_files(late, roster=ROSTER, after=first).scores["ann", "01"] == "9"


@pytest.mark.parametrize("name", [f"{FIRST}.ipynb", "homework.ipynb"])
def test_an_owner_stated_for_one_file_does_not_get_the_next_of_that_name(grade_files, name):
    marks = f"{ZEROS}{name},,belongs to,bo,\n"
    first = grade_files({"ann.ipynb": earning(3), name: earning(4)}, roster=ROSTER, marks=marks)
    late = grade_files({name: earning(9)}, roster=ROSTER, marks=marks, after=first)
    assert late.uploaded[1:] == [["ann", "3"], ["bo", "4"], ["cy", ""], ["di", ""]]
    marks += f"{name},,belongs to,cy,"
    for _ in range(2):
        late = grade_files({name: earning(9)}, roster=ROSTER, marks=marks, after=first)
        assert late.uploaded[1:] == [["ann", "3"], ["bo", "4"], ["cy", "9"], ["di", "0"]]


def test_a_login_that_was_given_to_a_student_stays_theirs(grade_files):
    marks = f"{HEADER}octocat,,belongs to,bo,"
    first = grade_files({"hw1-octocat/p.ipynb": earning(4)}, roster=ROSTER, marks=marks)
    late = grade_files({"hw1-octocat/p.ipynb": earning(9)}, roster=ROSTER, marks=marks, after=first)
    assert late.scores["bo", "01"] == "9"


@pytest.mark.parametrize("has_run_before", [False, True])
def test_accept_settles_only_the_doubts_that_were_shown(grade_files, has_run_before):
    files = {"ann/p.ipynb": earning(3), "ann/q.ipynb": earning(5), "bo/p.ipynb": earning(4)}
    marks = f"{HEADER}ann,01,accept,,\nbo,01,accept,,\n"
    before = grade_files(files) if has_run_before else None
    first = grade_files(files, roster=ROSTER, marks=marks, after=before)
    assert first.uploaded[1:3] == [["ann", "5"], ["bo", "4"]]
    marks += ",01,deadline,2026-10-01,\n"
    for _ in range(2):
        result = grade_files(files, roster=ROSTER, marks=marks, after=first)
        assert result.uploaded[1:3] == [["ann", ""], ["bo", ""]]
    marks += re.search(r"ann,\w+,accept,[\w-]+", result.notes["ann"])[0]
    result = grade_files(files, roster=ROSTER, marks=marks, after=first)
    assert result.uploaded[1:3] == [["ann", "5"], ["bo", ""]]


def test_accept_does_not_settle_a_doubt_that_comes_with_the_same_run(grade_files):
    marks = f"{HEADER}ann,01,accept,,\n,01,deadline,2026-10-01,"
    result = grade_files(ON_TIME, marks=marks, after=grade_files(ON_TIME))
    assert result.outcomes["ann"] == ("3", "needs review")


def test_a_file_of_marks_cannot_be_left_out_of_a_later_run(grade_files):
    first = grade_files(ON_TIME, roster=ROSTER, marks=f"{HEADER}ann,01,total,9,")
    with pytest.raises(ValueError, match=r"had its marks in .*marks\.csv"):
        grade_files(ON_TIME, roster=ROSTER, after=first)
    saved(first.out, {"marks.csv": f"{HEADER}ann,01,total,8,"})
    for words in ["--marks", first.out / "marks.csv"], []:
        assert grade_files(ON_TIME, *words, roster=ROSTER, after=first).uploaded[1] == ["ann", "8"]


def test_the_order_of_the_runs_does_not_say_which_notebook_is_newer(grade_files):
    first = grade_files(ON_TIME | {"ann/p.ipynb": earning(9)}, roster=ROSTER)
    for files in ON_TIME, ON_TIME, {"cy/p.ipynb": earning(1)}:
        result = grade_files(files, roster=ROSTER, after=first)
        assert result.uploaded[1:3] == [["ann", ""], ["bo", "4"]]
        assert "may be the older" in result.notes["ann"]
    result = grade_files(ON_TIME, roster=ROSTER, marks=f"{HEADER}ann,01,accept,,", after=first)
    assert result.uploaded[1] == ["ann", "3"]


@pytest.mark.parametrize("form", [".zip", ""])
@pytest.mark.parametrize("newer", [earning(9), earning(0), "{"], ids=["better", "blank", "cut"])
@pytest.mark.parametrize("is_alone", [False, True])
def test_an_older_download_saved_over_the_newer_one_needs_review(
    no_kernel, tmp_path, form, newer, is_alone
):
    others = {} if is_alone else {"bo/p.ipynb": earning(4)}
    roster = saved(tmp_path, {"roster.csv": ROSTER}) / "roster.csv"
    download, out = tmp_path / f"in{form}", tmp_path / "out"
    for number, content in enumerate([newer, earning(10), earning(10), newer, earning(10)]):
        saved(download, others | {"ann/p.ipynb": content})
        if not form:  # as unzipping leaves it
            os.utime(download / "ann/p.ipynb", (0, 2000 if content == newer else 1000))
        command("grade", download, "--out", out, "--roster", roster)
        if number:
            scores = [score for _, score in read_upload(out)[1:3]]
            assert scores == ["", "" if is_alone else "4"]


@pytest.mark.parametrize("form", [".zip", ""])
@pytest.mark.parametrize("name", ["p.ipynb", "helper.py"])
def test_a_later_date_does_not_make_a_file_the_newer(no_kernel, tmp_path, form, name):
    """The older download may have been copied, or packed again, after the newer one."""
    roster = saved(tmp_path, {"roster.csv": ROSTER}) / "roster.csv"
    download, out = tmp_path / f"in{form}", tmp_path / "out"
    for day, score in (1, 9), (2, 3):
        content = earning(score) if name == "p.ipynb" else f"x = {score}"
        files = ON_TIME | {f"ann/{name}": content}
        if form:
            download.write_bytes(zip_of(files, day))
        else:
            os.utime(saved(download, files) / "ann" / name, (0, day * 86400))
        command("grade", download, "--out", out, "--roster", roster)
    assert read_upload(out)[1:3] == [["ann", ""], ["bo", "4"]]
    saved(out, {"marks.csv": f"{HEADER}ann,01,accept,,"})
    command("grade", download, "--out", out, "--roster", roster)
    assert read_upload(out)[1] == ["ann", "3"]


@pytest.fixture
def grade_daily(no_kernel, tmp_path):
    """Grade downloads that are dated a day apart, each saved over the last. Return ann's rows."""

    def grade_daily(*downloads, marks=""):
        for day, files in enumerate(downloads, 1):
            saved(tmp_path, {"in.zip": zip_of(files, day), "out/marks.csv": HEADER + marks})
            command("grade", tmp_path / "in.zip", "--out", tmp_path / "out")
        rows = read_grades(tmp_path / "out")
        return [(row["score"], row["status"]) for row in rows if row["student"] == "ann"]

    return grade_daily


def test_a_partners_later_notebook_does_not_replace_the_groups_work(grade_daily):
    marks = "ann,,group,A,\ncy,,group,A,"
    assert grade_daily(ON_TIME, {"cy/p.ipynb": earning(0)}, marks=marks) == [("3", "needs review")]


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ({"ann_LATE_1_11_p.ipynb": earning(9)}, {"ann_1_11_p.ipynb": earning(9)}),
        ({"ann_1_10_p.zip": "PK"}, {"ann_LATE_1_11_p.ipynb": earning(9)}),
        (
            {"ann_1_10_p.ipynb": earning(9), "ann_1_11_report.pdf": "%PDF 1"},
            {"ann_1_12_p.ipynb": earning(9), "ann_1_14_report.pdf": "%PDF 2"},
        ),
    ],
    ids=["due date moved", "broken zip", "new report"],
)
def test_a_later_download_that_mends_something_needs_no_review(grade_daily, before, after):
    others = {"bo_2_13_p.ipynb": earning(4)}
    assert grade_daily(others | before, others | after) == [("9", "graded")]


def test_attempts_with_times_count_the_same_in_two_downloads_as_in_one(grade_daily):
    name = "HW_ann_attempt_2026-09-{}-21-26-05_p.ipynb".format
    assert grade_daily({name(24): earning(9)}, {name(25): earning(0)}) == [("9", "graded")]


def test_an_assignment_that_is_left_out_of_the_next_download_was_not_deleted(grade_daily):
    first = {f"{name}/1.ipynb": earning(5) for name in ("ann", "bo")}
    second = {f"{name}/2.ipynb": earning(6, SECOND) for name in ("ann", "bo")}
    assert grade_daily(first | second, second) == [("5", "graded"), ("6", "graded")]


def test_a_classmates_equal_file_in_the_older_download_is_no_move(no_kernel, tmp_path):
    newer = {"ann/p.ipynb": earning(0), "bo/p.ipynb": earning(4), "cy/p.ipynb": earning(8)}
    for files in newer, newer | {"ann/p.ipynb": earning(9), "cy/p.ipynb": earning(0)}:
        command("grade", saved(tmp_path / "in.zip", files), "--out", tmp_path / "out")
    statuses = [row["status"] for row in read_grades(tmp_path / "out")]
    assert statuses == ["needs review", "graded", "needs review"]


@pytest.mark.parametrize("second", [3, 9], ids=["another download", "the same download"])
def test_a_later_time_in_the_worksheet_may_be_another_files(grade_files, second):
    result = None
    for day, score in (1, 9), (2, second), (2, second):
        files = {"Ann_1_assignsubmission_file/p.ipynb": earning(score)}
        result = grade_files(files, roster=WORKSHEET.format(day), after=result)
    assert result.outcomes == {"Ann": (str(second), "needs review")}


def test_a_resubmission_does_not_take_its_time_from_the_earlier_worksheet(grade_files):
    marks, result = f"{HEADER},,deadline,2026-10-01\n,,late penalty,2\n", None
    for day, score in (1, 3), (1, 9):
        files = {"Ann_1_assignsubmission_file/p.ipynb": earning(score)}
        result = grade_files(files, roster=WORKSHEET.format(day), marks=marks, after=result)
    assert "was it on time?" in result.notes["Ann"]
    result = grade_files(
        files, roster=WORKSHEET.format(2), marks=f"{marks}Ann,,accept", after=result
    )
    assert result.outcomes == {"Ann": ("7", "graded")}


def test_an_older_notebook_does_not_replace_a_newer_file_that_cannot_be_read(grade_files):
    first = grade_files(ON_TIME | {"ann/p.ipynb": "{"}, roster=ROSTER)
    result = grade_files(ON_TIME, roster=ROSTER, after=first)
    assert result.uploaded[1] == ["ann", ""] and "which is cut short" in result.notes["ann"]
    result = grade_files(ON_TIME, roster=ROSTER, marks=f"{HEADER}ann,01,accept,,", after=first)
    assert result.uploaded[1] == ["ann", "3"]
    mended = grade_files({"ann_LATE_1_12_p.ipynb": earning(2)}, after=grade_files(CUT_ON_CANVAS))
    assert mended.outcomes["ann"] == ("2", "graded")


def test_accepting_a_notebook_does_not_accept_the_one_that_it_replaced(grade_files):
    first, blank = grade_files(ON_TIME), {"ann/p.ipynb": earning(0)}
    grade_files(blank, after=first)
    marks = f"{HEADER}ann,01,accept,,"
    assert grade_files(blank, marks=marks, after=first).outcomes["ann"] == ("0", "graded")
    assert grade_files(ON_TIME, marks=marks, after=first).outcomes["ann"] == ("3", "needs review")


def test_last_weeks_notebook_sent_again_by_mistake_still_counts_for_last_week(grade_files):
    week2 = {f"{name}/p.ipynb": earning(7, SECOND) for name in ("bo", "cy", "di")}
    result = grade_files(ON_TIME)
    for files in week2 | {"ann/p.ipynb": earning(3)}, ON_TIME:
        result = grade_files(files, after=result)
        assert (result.scores["ann", "01"], result.scores["ann", "02"]) == ("3", "")


def test_a_file_marked_late_is_newer_than_one_that_is_not(grade_files):
    early, late = {"ann_1_11_p.ipynb": earning(3)}, {"ann_LATE_1_12_p.ipynb": earning(2)}
    assert grade_files(late, after=grade_files(early)).outcomes["ann"] == ("2", "graded")
    assert grade_files(early, after=grade_files(late)).outcomes["ann"] == ("3", "needs review")
    same, marks = dict.fromkeys(late, earning(3)), f"{HEADER},,late penalty,1,"
    for first, second in (same, early), (early, same):  # its due date may have moved
        result = grade_files(second, marks=marks, after=grade_files(first))
        assert result.outcomes["ann"][1] == "needs review"


def test_a_run_that_stops_on_bad_input_sets_the_upload_aside(grade_files):
    first = grade_files(ON_TIME, roster=ROSTER)
    upload, old = first.out / "upload.csv", first.out / "upload.csv.old"
    content = upload.read_bytes()
    grade_files(ON_TIME, "--dry-run", after=first)
    assert upload.exists()
    for _ in range(2):
        with pytest.raises(ValueError, match="row 2"):
            grade_files(ON_TIME, roster=ROSTER, marks=f"{HEADER}ann,01,total,99,", after=first)
        assert not upload.exists() and old.read_bytes() == content
        assert read_grades(first.out) == first.rows
    assert grade_files(ON_TIME, roster=ROSTER, after=first).uploaded == first.uploaded
    assert not old.exists()

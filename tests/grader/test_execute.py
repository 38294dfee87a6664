import os
import signal
import subprocess
import sys
import time

import psutil
import pytest

from convlab.classroom.course import masters_in
from convlab_grader import execute
from convlab_grader.execute import Settings
from convlab_grader.own_work import grade_own
from tests.grader.submissions import (
    Notebook,
    code,
    command,
    read_grades,
    save_source,
    saved,
    solved,
    teachers_own,
)


@pytest.mark.skipif(psutil.WINDOWS, reason="it has no Ctrl-Z")
def test_time_spent_suspended_is_not_the_cells(tmp_path):
    test = """
import os, time
open("started", "w").close()
while not os.path.exists("awake"):
    time.sleep(0.01)
assert os.path.exists("awake")
"""
    notebook = Notebook([code(test, grade_id="a", grade=True, points=1)]).save(tmp_path / "p.ipynb")
    words = [sys.executable, "-m", "convlab", "check", notebook, "--timeout", "4"]
    with subprocess.Popen(words, stdout=subprocess.PIPE, text=True) as run:
        while run.poll() is None and not (tmp_path / "started").exists():
            time.sleep(0.01)
        run.send_signal(signal.SIGSTOP)
        time.sleep(4.5)
        run.send_signal(signal.SIGCONT)
        time.sleep(0.3)
        (tmp_path / "awake").touch()
        assert run.communicate()[0].startswith("p: 1 of 1 points")


@pytest.mark.skipif(not psutil.LINUX, reason="it shares one core between processes")
def test_waiting_for_a_core_is_not_the_cells_time_but_an_endless_loop_or_sleep_is(tmp_path):
    pin = f"import os, time\nos.sched_setaffinity(0, [{min(os.sched_getaffinity(0))}])\n"
    short = "end = time.process_time() + 0.5\nwhile time.process_time() < end: pass"
    tests = [
        code(f"{pin}{body}\nassert os", grade_id=f"t{n}", grade=True, points=1)
        for n, body in enumerate([short, "while True: pass", "while True: time.sleep(1)"])
    ]
    notebook = Notebook(tests).save(tmp_path / "p.ipynb")
    others = [subprocess.Popen([sys.executable, "-c", f"{pin}while True: pass"]) for _ in range(3)]
    try:
        _, grade = grade_own(notebook, masters_in(), Settings(1, 2000, confined=False))
    finally:
        for other in others:
            other.kill()
            other.wait()
    assert [mark.verdict for mark in grade.marks] == ["passed", *["was stopped after 1 s"] * 2]
    assert not grade.doubts


def test_a_cell_that_gets_no_core_needs_review_and_is_run_again(tmp_path, monkeypatch):
    pytest.importorskip("nbgrader")
    master = teachers_own()
    del master.cells[4]  # the model answer earns only a part of it
    source, held = save_source(tmp_path / "source", master), tmp_path / "held"
    slow = f"import os\nopen({str(held)!r}, 'w').close()\nwhile 'BUSY' in os.environ: pass"
    command("release", tmp_path / "in" / "ann", "--source", source)
    path = next((tmp_path / "in").rglob("*.ipynb"))
    notebook = Notebook.read(path)
    notebook.cells[2]["source"] = f"{slow}\ndef size(H, R):\n    return H - R + 1"
    notebook.save(path)
    words = "grade", tmp_path / "in", "--out", tmp_path / "out", "--source", source, "--unconfined"

    def after_a_long_wait(session, usage, passed_limit=execute.Session._passed_limit):
        if held.exists():
            held.unlink()
            session._seconds_held_up += 1000
        return passed_limit(session, usage)

    with monkeypatch.context() as patch:
        patch.setenv("BUSY", "1")
        patch.setattr(execute.Session, "_passed_limit", after_a_long_wait)
        command(*words, "--jobs", 1)
    (row,) = read_grades(tmp_path / "out")
    assert row["status"] == "needs review" and "busy machine" in row["note"]
    command(*words)
    (row,) = read_grades(tmp_path / "out")
    assert (row["score"], row["status"]) == ("2", "graded")


def test_a_number_at_the_end_of_a_test_is_its_score_and_nan_is_none(tmp_path, capsys):
    ends = ["np.float64(0.5)", "np.nan", "np.float32('nan')", "-1", "7", "'text'"]
    tests = [
        code(f"assert np\n{end}", grade_id=f"t{n}", grade=True, points=1)
        for n, end in enumerate(ends)
    ]
    command("check", Notebook([code("import numpy as np"), *tests]).save(tmp_path / "p.ipynb"))
    scores = [line.split()[1] for line in capsys.readouterr().out.splitlines()[1:7]]
    assert scores == ["0.5/1", "0/1", "0/1", "0/1", "1/1", "1/1"]


def test_the_judges_time_counts_for_less_than_the_cells(tmp_path, capsys):
    declaration = """
import time
from convlab.checks.function import Function
slow = lambda x: time.sleep(2.5) or x
EXERCISES = [Function(name="same", cases=lambda rng: [{"x": 1}], reference=slow, hints=[])]
"""
    saved(tmp_path, {"feedback/own.py": declaration})
    test = code("convlab.check('same', lambda x: x).require()", grade_id="a", grade=True, points=1)
    notebook = Notebook([code("import convlab"), test]).save(tmp_path / "p.ipynb")
    command("check", notebook, "--timeout", 2)
    assert "p: 1 of 1 points" in capsys.readouterr().out


@pytest.mark.parametrize("points", [float("nan"), float("inf"), -1, "two"])
def test_a_master_with_senseless_points_names_the_cell(tmp_path, points):
    master = teachers_own()
    master.cells[3]["metadata"]["nbgrader"]["points"] = points
    source = save_source(tmp_path / "source", master)
    with pytest.raises(ValueError, match="the points of 'size-test' must be a number"):
        command("release", tmp_path / "out", "--source", source)


def test_points_lost_for_what_only_the_students_machine_has_need_review(tmp_path):
    pytest.importorskip("nbgrader")
    answers = {
        "ann": "def separate_channels(f):\n    import absent_package",
        "bo": "mine = np.load('mine.npy')\ndef separate_channels(f):\n    return mine * f",
        "cy": "def separate_channels(f):\n    return 1 / 0",
    }
    for name, answer in answers.items():
        solved().write("separate_channels", answer).save(tmp_path / "in" / name / "p.ipynb")
    command("grade", tmp_path / "in", "--out", tmp_path / "out")
    outcomes = [(row["score"], row["status"]) for row in read_grades(tmp_path / "out")]
    assert outcomes == [("7", "needs review"), ("7", "needs review"), ("7", "graded")]


def test_points_lost_with_the_judge_or_with_a_cell_of_the_hand_out_need_review(tmp_path):
    declaration = """
import os
from convlab.checks.function import Function
EXERCISES = [Function(name="a", cases=lambda rng: [{}], reference=lambda: os._exit(1), hints=[])]
"""
    saved(tmp_path, {"feedback/own.py": declaration})
    test = code("convlab.check('a', lambda: 1).require()", grade_id="a", grade=True, points=1)
    cells = [code("import os; os._exit(1)"), code("import convlab"), test]
    settings = Settings(30, 2000, confined=False)
    _, grade = grade_own(Notebook(cells).save(tmp_path / "p.ipynb"), masters_in(), settings)
    assert grade.doubts == ["a: lost its judge", "a cell of the hand-out crashes Python"]

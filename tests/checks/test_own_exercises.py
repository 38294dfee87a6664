"""A teacher's own exercises, and a varied copy of the course's: from the master to the student."""

import json
import shutil
import subprocess
import sys
import zlib

import numpy as np
import pytest

import convlab
from convlab.checks import catalogue, grade_by, use, vary
from convlab.checks.compare import concealed, same
from convlab.checks.sealing import HEADER
from convlab.classroom.course import masters_in
from convlab.core.folders import folder
from convlab_grader.release import hand_out, release
from tests.checks.course import exercises_of

NAME = "02_loop_nest"
OWN = """
from functools import cache

import numpy as np

from convlab.checks.cases import values
from convlab.checks.exercise import Mistake, Value
from convlab.checks.function import Condition, Function


def secret_recipe(x):
    return x[::-1]


@cache
def limit():
    return 99


def cases(rng):
    yield {"x": values(rng, 8)[::-2]}
    yield {"x": values(rng, int(rng.integers(5, 50)))}


EXERCISES = [
    Value(name="parameter_count", right=271828, hints=[], mistakes=[Mistake("half", "", 135914)]),
    Function(
        name="backwards",
        cases=cases,
        reference=lambda x: secret_recipe(x),
        mistakes=[Mistake("as_it_was", "Turn it round.", lambda x: x)],
        conditions=[
            Condition("copied", "", lambda got, x, n=2: np.shares_memory(got, x)),
            Condition("long", "", (lambda: lambda got, x: len(got) < limit())()),
        ],
        hints=["Slice it."],
    ),
]
"""


@pytest.fixture
def master(tmp_path):
    return shutil.copytree(folder("solutions") / NAME, tmp_path / "source" / NAME)


def declare(master, text):
    (master / "feedback" / "loop_nest.py").write_text(text, encoding="utf-8")


def released(master):
    out = master.parents[1] / "out"
    release(masters_in(master.parent), out, [], force=False)
    return out / NAME


def run_setup(notebook):
    [setup] = [cell for cell in json.loads(notebook)["cells"] if cell["id"] == "setup"]
    exec("".join(setup["source"]), {})


def assert_the_own_exercises_count():
    assert convlab.check("parameter_count", 271828)
    assert not convlab.check("parameter_count", 5856)
    assert convlab.check("parameter_count", 135914).mistakes == ("half",)
    assert convlab.check("backwards", lambda x: x[::-1] if len(x) > 4 or x.strides == (-16,) else 0)
    assert convlab.check("backwards", lambda x: x[::-1].copy()).mistakes == ("copied",)
    result = convlab.check("backwards", lambda x: x)
    assert result.mistakes == ("as_it_was",) and "Slice it." in result._repr_html_()
    assert convlab.check("flip_filters", lambda w: w[..., ::-1, ::-1])  # one of the course's


def test_they_count_in_the_master_and_an_edit_needs_no_restart(master, monkeypatch):
    monkeypatch.chdir(master)
    assert convlab.check("parameter_count", 5856)
    declare(master, OWN)
    assert_the_own_exercises_count()


def test_the_hand_out_checks_without_the_source_and_holds_no_answer(master, monkeypatch):
    declare(master, OWN)
    out = released(master)
    assert released(master) == out  # the same bytes again, so no --force is needed
    shutil.rmtree(master.parent)
    for name in [name for name in sys.modules if name.startswith("convlab.declared")]:
        monkeypatch.delitem(sys.modules, name)
    assert sorted(path.name for path in out.iterdir()) == [f"{NAME}.checks", f"{NAME}.ipynb"]
    content = zlib.decompress((out / f"{NAME}.checks").read_bytes().removeprefix(HEADER))
    for secret in b"secret_recipe", b"::-1", b"integers", b"271828", (271828).to_bytes(3, "little"):
        assert secret not in content
    monkeypatch.chdir(out)
    run_setup((out / f"{NAME}.ipynb").read_bytes())
    assert_the_own_exercises_count()
    assert "271828" not in repr(catalogue.find("parameter_count"))
    with pytest.raises(ValueError, match="only the cases of seed 0"):
        convlab.check("backwards", lambda x: x[::-1], seed=4)


@pytest.mark.parametrize(("content", "words"), [(None, "beside the notebook"), (b"x", "damaged")])
def test_without_its_file_a_hand_out_is_not_checked_as_the_original(tmp_path, content, words):
    if content:
        (tmp_path / "a.checks").write_bytes(content)
    with pytest.raises(ValueError, match=words):
        use(str(tmp_path / "a.checks"))
    with pytest.raises(ValueError, match=words):
        convlab.check("parameter_count", 5856)


def test_grading_goes_by_the_master_whatever_the_notebook_says(master):
    declare(master, OWN)
    grade_by(master)
    use("absent.checks")
    assert_the_own_exercises_count()
    assert convlab.check("backwards", lambda x: x[::-1], seed=4)


def test_an_unchanged_copy_is_handed_out_as_the_courses_own(master):
    [path] = released(master).iterdir()
    assert path.read_bytes() == (folder("exercises") / NAME / path.name).read_bytes()


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("len(got) <", "len(secret_recipe(x)) <", "would hand out `secret_recipe`"),
        ("right=271828", "right=1 / 0", r"loop_nest.py, line 26: ZeroDivisionError"),
        ('"backwards"', '"parameter_count"', "declares 'parameter_count' twice"),
        ("values(rng, 8)", "valeus(rng, 8)", "'backwards' cannot be handed out: NameError"),
    ],
)
def test_a_faulty_declaration_stops_the_release(master, old, new, words):
    declare(master, OWN.replace(old, new))
    with pytest.raises(ValueError, match=words):
        released(master)
    assert not (master.parents[1] / "out").exists()


def test_nbgrader_hands_out_no_declarations_with_or_without_our_settings(master, tmp_path):
    declare(master, OWN)
    command = [sys.executable, "-m", "nbgrader", "generate_assignment", NAME, "--force"]
    out = tmp_path / "release" / NAME
    subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)
    assert [path.name for path in out.iterdir()] == [f"{NAME}.ipynb"]
    shutil.copy(folder("solutions") / "nbgrader_config.py", tmp_path)
    subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)
    assert sorted(path.name for path in out.iterdir()) == [f"{NAME}.checks", f"{NAME}.ipynb"]
    assert "convlab.checks.use(" in (out / f"{NAME}.ipynb").read_text(encoding="utf-8")


def test_the_hidden_cases_vary_and_the_visible_ones_do_not():
    def inputs(seed, hidden):
        seen = []
        vary(hidden=hidden)
        convlab.check(
            "flip_filters", lambda w: seen.append(w.tolist()) or w[..., ::-1, ::-1], seed=seed
        )
        return seen

    assert inputs(0, 0) == inputs(0, 2**63)
    assert inputs(7, 0) != inputs(7, 2**63) == inputs(7, 2**63) != inputs(8, 2**63)


def test_a_tasks_numbers_vary_with_its_check(master):
    notebook = hand_out(masters_in(master.parent)[0], values=123)[f"{NAME}.ipynb"]
    K1, K2, R1, R2 = exercises_of(NAME)[0].given(123).values()
    assert f"has {K1} filters of {R1} x {R1}, and the second has {K2} " in notebook.decode()
    run_setup(notebook)
    assert convlab.check("parameter_count", K1 * (3 * R1**2 + 1) + K2 * (K1 * R2**2 + 1))
    assert not convlab.check("parameter_count", 5856)


@pytest.mark.parametrize(
    ("right", "near", "far"),
    [
        (5856, 5856.0, 5856.4),
        (10**12, 1e12, 10**12 + 1),
        (0.1, np.float32(0.1), 0.100002),
        (0.0, -1e-9, 1e-4),
        ("NHWC", " nhwc", "NCHW"),
        ({"a": (1, None)}, {"a": [1, None]}, {"a": [1, 0]}),
        (np.array([[1.5, np.inf]]), [[1.500001, np.inf]], [1.5, np.inf]),
    ],
)
def test_a_concealed_value_is_still_compared_by_meaning(right, near, far):
    assert same(near, concealed(right, 1e-5)) and not same(far, concealed(right, 1e-5))

"""What must hold for every assignment. A new one needs only its module in answers/."""

import ast
import re
from collections import Counter
from functools import cache, partial
from importlib import import_module

import numpy as np
import pytest

import convlab
from convlab.checks import respond, use
from convlab.checks.answer import RemoteAnswer
from convlab.checks.catalogue import find
from convlab.checks.kernel import Kernel
from convlab.checks.sealing import seal
from convlab.classroom.course import masters_in
from convlab.core.folders import folder
from convlab_grader.notebook import Role, read_cells
from convlab_sim.timing import checked
from tests.checks.course import assignment_names, exercises_of

PROJECT = "24_project"  # it has no lesson and one exercise, which test_project.py tries
ASSIGNMENTS = [name for name in assignment_names() if name != PROJECT]
EXERCISES = [(name, exercise.name) for name in ASSIGNMENTS for exercise in exercises_of(name)]

each_assignment = pytest.mark.parametrize("assignment", ASSIGNMENTS)
each_exercise = pytest.mark.parametrize(("assignment", "name"), EXERCISES)


def path_of(kind, assignment):
    return folder(kind) / assignment / f"{assignment}.ipynb"


def cells_of(kind, assignment, *roles):
    return [cell for cell in read_cells(path_of(kind, assignment)) if cell.role in roles]


@cache
def answers_in(kind, assignment):
    """Run a notebook's answers, and return what each test cell hands to `check`."""
    names, answers = {"__name__": "__main__"}, {}
    for cell in cells_of(kind, assignment, Role.LOCKED, Role.FREE, Role.ANSWER, Role.TEST):
        if cell.role is Role.TEST:
            name, answer = ast.parse(cell.source).body[0].value.func.value.args
            answers[name.value] = eval(ast.unparse(answer), names)
        else:
            exec(cell.source, names)
    return answers


def graded(name, answer, seed=0):
    """The result as a grader gets it. It looks for a cause only when it is asked for one."""
    return find(name).check(RemoteAnswer(partial(respond, answer)), seed)


def samples(assignment):
    return import_module(f"tests.checks.answers.a{assignment}")


def test_every_notebook_has_a_module_and_every_name_is_used_once():
    for kind in "solutions", "exercises":
        assert [master.name for master in masters_in(folder(kind))] == [*ASSIGNMENTS, PROJECT]
    assert max(Counter(name for _, name in EXERCISES).values()) == 1


@pytest.mark.parametrize("assignment", [*ASSIGNMENTS, PROJECT])
def test_the_hand_out_is_fresh(assignment):
    from convlab_grader.release import hand_out  # only this test needs nbgrader

    [master] = [master for master in masters_in() if master.name == assignment]
    committed = path_of("exercises", assignment).read_text(encoding="utf-8")
    assert committed == hand_out(master)[master.path.name].decode(), (
        "run: convlab release exercises --force"
    )
    assert not re.search("seed=|BEGIN |END ", committed)


@each_assignment
def test_each_exercise_has_hints_a_practice_cell_and_a_hidden_seed(assignment):
    exercises, tests = exercises_of(assignment), cells_of("solutions", assignment, Role.TEST)
    practice = "\n".join(cell.source for cell in cells_of("solutions", assignment, Role.PRACTICE))
    assert len(exercises) >= 3
    for exercise, test in zip(exercises, tests, strict=True):
        call = rf'convlab\.check\("{exercise.name}", .+'
        assert re.search(rf"(?m)^{call}\)$", practice)
        assert re.match(rf"{call}\)\.require\(\)\n### BEGIN HIDDEN TESTS\n", test.source)
        assert re.search(rf"{call}, seed=[1-9]\d*\)\.require\(\)\n### END", test.source)
        assert test.points > 0
        assert len(exercise.hints) >= 2


@each_assignment
def test_it_links_to_its_lesson(assignment):
    title = cells_of("solutions", assignment, Role.TEXT)[0]
    lesson = {"09b_warm_up": "10_first_kernel"}.get(assignment, assignment)
    assert f"(../../notebooks/{lesson}.ipynb)" in title.source


@each_exercise
def test_the_solution_passes_whatever_the_seed(assignment, name):
    """The next test has seed 0, and the master's own test cells have one more."""
    answer = answers_in("solutions", assignment)[name]
    assert graded(name, answer, seed=5).verdict().share == 1
    for seed in () if isinstance(find(name), Kernel) else range(4):
        result = convlab.check(name, answer, seed=seed)
        assert result.passed, result


@each_assignment
def test_sealed_for_a_hand_out_it_says_the_same(assignment, tmp_path):
    (tmp_path / "a.checks").write_bytes(seal(exercises_of(assignment)))
    use(str(tmp_path / "a.checks"))
    for name, answer in answers_in("solutions", assignment).items():
        assert graded(name, answer).passed
        mistake, wrong = samples(assignment).WRONG[name][0]
        result = graded(name, wrong)
        assert not result.passed
        assert result.mistakes == ((mistake,) if mistake else ()), result


@each_exercise
def test_the_blank_is_not_attempted(assignment, name):
    result = convlab.check(name, answers_in("exercises", assignment)[name])
    assert result.summary == f"{name}: not attempted"


@each_exercise
def test_a_right_answer_in_another_style_passes(assignment, name):
    answers = samples(assignment).OTHER_STYLES[name]
    assert answers
    for answer in answers:
        result = convlab.check(name, answer)
        assert result.passed, result


@each_exercise
def test_plausible_wrong_answers_fail_and_their_mistakes_are_named(assignment, name):
    answers = samples(assignment).WRONG[name]
    assert len(answers) >= 2
    for mistake, answer in answers:
        result = graded(name, answer)
        assert result.attempted and not result.passed, (mistake, result)
        assert result.mistakes == ((mistake,) if mistake else ()), result


@pytest.mark.parametrize(
    ("assignment", "name"),
    [(a, e.name) for a in ASSIGNMENTS for e in exercises_of(a) if getattr(e, "full_size", None)],
)
def test_a_kernel_that_passes_shows_its_predicted_time(assignment, name):
    result = convlab.check(name, answers_in("solutions", assignment)[name])
    for shown in repr(result), result._repr_html_():
        assert re.search(r"predicted to take [1-9][\d,]* µs, bound by", shown)


def test_the_projects_check_gives_the_time_that_estimate_does(monkeypatch):
    """The check runs other blocks, and their producers and consumers take turns."""
    monkeypatch.setattr(checked, "BUDGET", 500_000)
    answer, layer = answers_in("solutions", PROJECT)["fastest_kernel"], find("fastest_kernel").layer
    shapes = layer.input_shape, layer.filter_shape, layer.output_shape
    quick = convlab.estimate(*answer(*(np.zeros(shape, np.float16) for shape in shapes)))
    said = graded("fastest_kernel", answer, seed=99).verdict()
    assert said.figure == pytest.approx(quick.microseconds, rel=0.02)

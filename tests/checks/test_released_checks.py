"""A `.checks` file that release a0ee01f sealed: each kind of exercise, rule and budget."""

from pathlib import Path
from pkgutil import resolve_name

import pytest

import convlab
from convlab.checks.sealing import unseal
from tests.checks.course import model_answer

SAMPLE = Path(__file__).parents[1] / "release" / "a0ee01f" / "sample.checks"


def test_all_that_the_released_exercises_pickle_by_name_is_still_there():
    names = SAMPLE.with_name("sealed_names.txt").read_text().split()
    assert names
    assert all(callable(resolve_name(name)) for name in names)


def test_every_model_answer_passes():
    exercises = unseal(SAMPLE)
    assert len(exercises) == 7
    convlab.checks.use(str(SAMPLE))
    for exercise in exercises:
        assert convlab.check(exercise.name, model_answer(exercise.name)), exercise.name


@pytest.mark.parametrize(
    ("name", "mistake", "changes"),
    [
        ("time_kernel", "slow_runs_counted", ("median", "mean")),
        ("conv_by_gemm", "python_loop", ("    return", "    for _ in x.flat: pass\n    return")),
        (
            "same_tile_kernel",
            "too_many_loads",
            ("x[row * W + column]", "(x[0] - x[0]) + x[row * W + column]"),
        ),
    ],
)
def test_a_wrong_answer_gets_its_id(name, mistake, changes):
    convlab.checks.use(str(SAMPLE))
    assert convlab.check(name, model_answer(name, *changes)).mistakes == (mistake,)

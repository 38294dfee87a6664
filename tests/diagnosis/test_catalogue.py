import json
import re
from pathlib import Path

import numpy as np
import pytest

import convlab
from convlab.diagnosis.catalogue import LESSONS, MISTAKES
from tests.diagnosis.injections import IDS, inject
from tests.diagnosis.slips import SLIPS
from tests.problems import FORUM_F, FORUM_X, arrange

LINES = Path(__file__).with_name("mistakes.jsonl").read_text(encoding="utf-8").splitlines()
EXAMPLES = [json.loads(line) for line in LINES]


def found(diagnosis):
    return [set(explanation.mistakes) for explanation in diagnosis.explanations]


def reproduced(explanation, x, w, bias=None):
    """The result of the call that an explanation gives, if it gives one."""
    call = re.search("To reproduce it: (.*)", explanation.text)
    return call and eval(call[1], {"convlab": convlab, "np": np, "x": x, "w": w, "bias": bias})


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda example: example["mistake"])
def test_each_example_is_explained(example):
    x, w, settings = example["x"], example["w"], example["settings"]
    assert {example["mistake"]} in found(convlab.diagnose(x, w, example["got"], **settings))
    assert convlab.diagnose(x, w, example["right"], **settings).verdict == "correct"


@pytest.mark.parametrize("words", SLIPS)
def test_each_slip_gets_its_own_words_first(words):
    mistake, x, w, got, settings = SLIPS[words]
    explanation = convlab.diagnose(x, w, got, **settings).explanations[0]
    assert (explanation.mistakes, words in explanation.text) == ((mistake,), True), explanation
    if (again := reproduced(explanation, x, w)) is not None:
        np.testing.assert_allclose(again, got)


def test_a_declared_border_leaves_room_for_two_mistakes():
    x = np.random.default_rng(0).integers(0, 256, (20, 24), np.uint8)
    w = np.outer([1, 4, 6, 4, 1], [1, 4, 6, 4, 1]) / 256
    copied = np.where(np.arange(25) < 25 // 4, w.ravel(), 0).reshape(5, 5)
    got = convlab.conv2d(np.pad(x, 2, "edge"), copied).astype(np.uint8)
    diagnosis = convlab.diagnose(x, w, got, padding=2, padding_mode="replicate")
    assert {"truncated", "partial_buffer"} in found(diagnosis)
    assert "count bytes" in diagnosis.explanations[0].text


def test_every_mistake_has_a_test_a_lesson_and_a_row_in_the_docs():
    docs = (Path(__file__).parents[2] / "docs" / "diagnose.md").read_text(encoding="utf-8")
    ids = {mistake.id for mistake in MISTAKES}
    assert set(IDS) == {example["mistake"] for example in EXAMPLES}
    assert ids == set(IDS) | {slip[0] for slip in SLIPS.values()}
    for mistake in MISTAKES:
        assert mistake.lesson in LESSONS
        assert re.search(rf"\| `{mistake.id}` \|.*\| {mistake.lesson:02} \|", docs), mistake.id


def test_the_forum_case_is_explained_with_its_channel_sum():
    w = np.broadcast_to(FORUM_F, (2, 2, 2, 2))
    diagnosis = convlab.diagnose(FORUM_X, w, [764, 860, 1052, 1148, 0, 0, 0, 0])
    assert diagnosis.verdict == "explained"
    assert diagnosis.explanations[0].mistakes == ("partial_buffer",)
    for words in ("first 8 of the filter's 16", "764 = 166 + 598", '01, "The missing channel"'):
        assert words in diagnosis.explanations[0].text


def test_what_the_forum_expected_is_explained_too():
    w = np.broadcast_to(FORUM_F, (2, 2, 2, 2))
    diagnosis = convlab.diagnose(FORUM_X, w, [166, 214, 310, 358, 598, 646, 742, 790])
    assert diagnosis.explanations[0].mistakes == ("channels_not_summed",)
    assert "groups=2" in diagnosis.text


@pytest.mark.parametrize("bug", IDS)
def test_an_injected_mistake_is_found_and_its_call_reproduces_it(bug):
    rng = np.random.default_rng(IDS.index(bug))
    for _ in range(5):
        problem, got = inject(rng, [bug])
        diagnosis = convlab.diagnose(problem.x, problem.w, got, **problem.settings)
        assert {bug} in found(diagnosis), diagnosis
        for explanation in diagnosis.explanations:
            again = reproduced(explanation, problem.x, problem.w, problem.settings["bias"])
            if again is not None:
                atol = 1e-5 * abs(again).max() + ("truncated" in explanation.mistakes)
                np.testing.assert_allclose(again.ravel(), got.ravel(), atol=atol)


@pytest.mark.parametrize(
    "bugs",
    [
        "flipped_filter padding_side",
        "input_layout filter_layout",
        "input_layout border_mode",
        "filter_layout output_layout",
        "im2col_order bias",
        "output_layout partial_buffer",
        "group_offset overwritten_sum",
        "swapped_h_w channels_not_summed",
        "output_size transposed_filter",
        "truncated integer_wrap",
        "flipped_filter saturated",
    ],
)
def test_an_injected_pair_is_found(bugs):
    problem, got = inject(np.random.default_rng(1), bugs.split(), most_extra=9)
    assert set(bugs.split()) in found(
        convlab.diagnose(problem.x, problem.w, got, **problem.settings)
    )


@pytest.mark.parametrize("order", ["KCRS", "RSCK", "CKSR"])
@pytest.mark.parametrize("count", [1, 17, 50, 119])
def test_the_end_of_a_half_filled_filter_is_found_exactly(order, count):
    rng = np.random.default_rng(count)
    x, w = rng.normal(size=(2, 5, 6, 7)), arrange(rng.normal(size=(4, 5, 2, 3)), "KCRS", order)
    cut = np.where(np.arange(w.size).reshape(w.shape) < count, w, 0)
    settings = {"filter_layout": order, "flip": count == 17, "bias": [1, 2, 3, 4]}
    diagnosis = convlab.diagnose(x, w, convlab.conv2d(x, cut, **settings), **settings)
    assert f"first {count} of the filter's 120" in diagnosis.explanations[0].text


@pytest.mark.parametrize("dtype", ["uint8", "int8", "uint16", "int16", "uint32", "int32", "uint64"])
def test_every_integer_width_wraps(dtype):
    rng = np.random.default_rng(0)
    x, w = rng.integers(-(2**20), 2**20, (6, 7)), rng.integers(-(2**14), 2**14, (2, 3))
    diagnosis = convlab.diagnose(x, w, convlab.conv2d(x, w).astype(dtype))
    assert found(diagnosis) == [{"integer_wrap"}]
    assert f" {dtype}," in diagnosis.text

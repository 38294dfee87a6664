import sys

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

import convlab
from convlab.checks import CheckFailed
from convlab.checks.catalogue import find
from convlab.checks.compare import same
from convlab.checks.display import as_text


def output_map(x, w):
    return np.einsum("cpqrs,crs", sliding_window_view(x, w.shape[1:], (1, 2)), w)


def flipped(x, w):
    return output_map(x, w[:, ::-1, ::-1])


class Hostile:
    def __array__(self, *arguments, **options):
        raise RuntimeError

    def __repr__(self):
        return "<script>"


@pytest.mark.parametrize(
    "returned",
    [
        None,
        "<script>",
        [[1], [1, 2]],
        {},
        Hostile(),
        np.ones((2, 3), complex),
        np.ones((0, 3)),
        np.full((2, 3), np.nan),
        np.full((2, 3), np.inf),
        np.ones((1,) * 6),
        10**30,
        True,
    ],
)
def test_a_wrong_answer_never_raises_whatever_it_returns(returned):
    result = convlab.check("output_map", lambda x, w: returned)
    assert result.attempted and not result
    assert repr(result).startswith("output_map: ")
    assert "<script>" not in result._repr_html_()


def test_a_case_may_hold_tuples_of_arrays():
    assert convlab.check("residual_block", lambda *_: "wrong").attempted


def writes_into_x(x, w):
    y = output_map(x, w)
    x *= 0
    return y


@pytest.mark.parametrize(
    ("answer", "words"),
    [
        (lambda x, w: x[9], "In `<lambda>`, line"),
        (lambda x, w: sys.exit(), "raises SystemExit"),
        (lambda x: x, "in this order: x, w"),
        (lambda x, w: None, "Is its `return` missing?"),
        (np.ones(3), "Pass the function itself"),
        (writes_into_x, "It writes into `x`"),
        (lambda x, w: output_map(x, w)[None], "shape (1, 2, 3), and should have shape (2, 3)"),
    ],
)
def test_a_failure_says_what_happened(answer, words):
    assert words in repr(convlab.check("output_map", answer))


def test_the_smallest_failing_case_is_shown_with_a_picture_and_folded_hints():
    result = convlab.check("output_map", lambda x, w: output_map(x, w) + (len(x) == 3))
    assert "x: shape (3, 2, 4)" in repr(result)
    html = result._repr_html_()
    assert html.count("<img") >= 4  # x, w, yours and right
    assert html.count("</details>" * html.count("<details>")) == 1 and "Hint 3 of" in html


def test_only_the_values_of_the_case_that_is_shown_are_drawn():
    result = convlab.check("output_map", lambda x, w: output_map(x, w)[:, :-1], seed=1)
    assert "Measured from its results" in repr(result)
    assert result._repr_html_().count("<img") == 4  # x, w, yours and right


def test_require_raises_and_tells_the_case_only_for_the_visible_seed():
    assert convlab.check("output_map", output_map).require() is None
    with pytest.raises(CheckFailed, match="The smallest case that fails"):
        convlab.check("output_map", flipped).require()
    with pytest.raises(AssertionError) as raised:
        convlab.check("output_map", flipped, seed=5).require()
    assert str(raised.value) == "output_map: wrong values [flipped_filter]"


def test_stored_answers_earn_nothing():
    cases = find("output_map").draw_cases(0)
    stored = {case["x"].tobytes(): output_map(**case) for case in cases}
    result = convlab.check("output_map", lambda x, w: stored.get(x.tobytes()), seed=5)
    assert result.mistakes == ("visible_cases_only",)
    result = convlab.check("output_map", lambda x, w: output_map(**cases[0]))
    assert result.mistakes == ("hard_coded",)


def test_a_wrong_value_does_not_give_the_right_one_away():
    result = convlab.check("parameter_count", 1)
    assert "5856" not in repr(result) + result._repr_html_()


def test_a_mistyped_name_or_order_is_an_error():
    with pytest.raises(ValueError, match="closest names are 'output_map'"):
        convlab.check("outputmap", output_map)
    with pytest.raises(TypeError, match="comes first"):
        convlab.check(output_map, "output_map")


@pytest.mark.parametrize(
    ("got", "right", "is_same"),
    [
        ([1, 2.0], (1, 2), True),
        (np.array([1, 2]), (1, 2), True),
        ((1, 2, 3), (1, 2), False),
        ("12", (1, 2), False),
        (10**12 + 1, 10**12, False),
        (np.float32(0.1), 0.1, True),
        (0.1001, 0.1, False),
        ([[1.0], [1.0]], np.ones((2, 2)), False),
        (" NHWC", "nhwc", True),
        ({"a": [1]}, {"a": (1,)}, True),
        ({"a": 1, "b": 2}, {"a": 1}, False),
        (0, None, False),
    ],
)
def test_values_are_compared_by_meaning(got, right, is_same):
    assert same(got, right) is is_same


def test_of_a_tuple_of_arrays_the_wrong_one_is_shown():
    result = convlab.check("port_network", lambda w, m, H, W: (w.transpose(3, 2, 0, 1), m.T))
    assert "item [1] of your result" in repr(result)
    assert "4 of 6 values are wrong" in repr(result)


def test_none_is_not_called_a_missing_return_where_it_can_be_right():
    assert "missing" not in repr(convlab.check("network_shape", lambda *_: None))
    assert "missing" in repr(convlab.check("output_map", lambda *_: None))


def test_printed_values_show_their_difference():
    shown = as_text({"yours": np.array([1.0, 2.00000004]), "right": np.array([1.0, 2.0])})
    assert "2.00000004" in shown

"""Slips in the model answers, model-labelled: each must get its cause."""

import inspect
import os
import re
from functools import partial
from html import escape

import numpy as np
import pytest

import convlab
from convlab.checks import judge, respond
from convlab.checks.catalogue import find
from convlab.checks.kernel import Kernel
from convlab.checks.search import rules
from convlab.checks.search.kernels import EditedKernel
from convlab.checks.search.ranking import likely_changes
from convlab.checks.search.report import reason
from convlab.checks.search.syntax import Code
from convlab.diagnosis.examination import examine_as
from convlab.diagnosis.ids import IN_A_LINE
from tests.checks.course import assignment_names, cell, exercises_of, model_answer

KERNELS = [e.name for name in assignment_names() for e in exercises_of(name) if type(e) is Kernel]


RESET = "        load_matrix_sync(a", "        fill_fragment(sums, 0);\n        load_matrix_sync(a"
BRACKETS = "(q - padding) * stride"
SCATTERED = "w_krsc[((k * R + r) * S + s) * C + c]"
SLIPS = [  # the exercise, the id, words of the cause, words of the last hint, and the changes
    ("output_value", "fixed_number", "`p + 2` has a fixed", "q + S]", "+ R", "+ 2", "+ S", "+ 2"),
    (
        "output_map",
        "wrong_variable",
        "`P` is 2 and should be 3",
        "range(Q)",
        "range(Q)",
        "range(P)",
    ),
    (
        "output_map",
        "wrong_variable",
        "axis 2 of `x` is needed",
        "W - S + 1",
        "W - S + 1",
        "H - S + 1",
    ),
    ("index_at", "early_return", "on its first trip", "return", "    return", "        return"),
    ("network_shape", "not_updated", "never updates `C`", "C = K", "C, H, W = K, ", "H, W = "),
    ("ridge_batch", "wrong_comparison", "surplus = 0", "<= 0", "surplus <= 0", "surplus < 0"),
    ("field_size", "wrong_operator", "adds two values", "*=", "*=", "+=", "1, 1", "0, 1"),
    (
        "winograd_layer",
        "wrong_order",
        "order",
        "(0, 1, 3, 2, 4)",
        "(0, 1, 3, 2, 4)",
        "(0, 3, 1, 2, 4)",
    ),
    ("bias_kernel", "out_of_bounds", "fails when its sides", "i >= N", "i >= N", "i > N"),
    ("pad_kernel", "missing_term", "a fixed number", "n + 4", "n + 4", "n"),
    ("slide_kernel", "missing_term", "comes from `s`", "x[i + s]", "x[i + s]", "x[i]"),
    ("sum_kernel", "missing_factor", "comes from `n`", "c * n", "c * n", "c"),
    (
        "same_tile_kernel",
        "out_of_bounds",
        "No guard keeps",
        "q < W",
        "if (p >= H || q >= W) return;",
        "",
    ),
    (
        "patch_loads",
        "missing_term",
        "a window reaches",
        "T + S - 1",
        "T + R - 1",
        "T",
        "T + S - 1",
        "T",
    ),
    ("same_tile_kernel", "race", "without waiting", "__sync", "__syncthreads();", ""),
    ("wmma_pointwise_kernel", "reset_in_loop", "total back", "fill_fragment", *RESET),
]


@pytest.mark.parametrize("slip", SLIPS, ids=lambda slip: "-".join(slip[:2]))
def test_a_slip_gets_its_line_and_only_the_last_hint_mends_it(slip):
    name, _, words, fix, *changes = slip
    result = convlab.check(name, model_answer(name, *changes))
    assert words in repr(result), result
    assert set(slip[1].split()) & set(result.mistakes) and "right with" not in repr(result)
    assert "right with" not in str(result.verdict())
    assert escape(fix) in result._repr_html_().rpartition("<summary")[2]


@pytest.mark.parametrize(
    ("name", "true", "false", "changes"),
    [
        ("conv_kernel", "starts at -2", "not subtracted", ("q * stride - padding", BRACKETS)),
        ("conv_by_fft", "first window starts at", "ignored", ("R // 2 : R // 2 + H", ":H")),
        ("grouped_conv", "", "loop over", ("k // (K // groups)", "k // groups")),
    ],
)
def test_no_cause_is_told_that_the_code_contradicts(name, true, false, changes):
    advice = judge(find(name), partial(respond, model_answer(name, *changes))).advice
    assert true in advice and false not in advice, advice


def test_a_result_that_has_passed_through_float16():
    source = model_answer("wmma_ragged_kernel")
    stored = re.sub(r"(y\[[^=]*\] =) (.*);", r"\1 __half2float(__float2half(\2));", source)
    assert stored != source
    advice = judge(find("wmma_ragged_kernel"), partial(respond, stored)).advice
    assert "only the 11 bits of a float16" in advice


def test_a_gradient_that_is_cropped_in_the_wrong_place_is_not_blamed_on_the_stride():
    def f(dy, w):
        return convlab.conv2d_backward_data(dy, w, (1, 2, 9, 11), 2)[..., :7, :9]

    found = examine_as("backward_data", f, (1, 2, 7, 9), (3, 2, 3, 3), stride=2, padding=1)
    assert "first window starts at 0, and should start at -1" in found.reason


def test_a_flip_beside_a_wrong_crop_is_still_called_a_flip():
    def f(dy, w):
        return convlab.conv2d_backward_data(dy, w, (2, 4, 11, 12), 3, flip=True)[..., :7, :8]

    found = examine_as("backward_data", f, (2, 4, 7, 8), (3, 4, 4, 2), stride=3, padding=2)
    assert "180 degrees" in found.reason and "-1 apart" not in found.reason


def test_a_budget_that_is_exceeded_names_the_array_and_the_line():
    source = model_answer("nhwc_kernel", "w_rsck[((r * S + s) * C + c) * K + k]", SCATTERED)
    assert re.search(
        r"for `w_krsc`, on line 14: `.*w_krsc\[", repr(convlab.check("nhwc_kernel", source))
    )


@pytest.mark.parametrize("place", ["row * 4 + (piece ^ (row % 4))", "piece", "row * 8", "row +"])
def test_every_line_that_is_named_is_in_the_answer(place):
    source = f"__device__ int place(int row, int piece) {{ return {place}; }}"
    result = convlab.check("narrow_swizzle", source, seed=1)
    assert not result.passed
    assert set(re.findall(r"(?i)lines? (\d+)", repr(result))) <= {"1"}, result


def test_every_slip_that_an_edit_undoes_has_a_reason_that_can_be_filled_in():
    codes = [Code("", model_answer(name), 1, {}) for name in ("pad_kernel", "async_patch_kernel")]
    for name in "pool_gradient", "quantize_filters":
        codes.append(Code("f", inspect.getsource(model_answer(name)), 1, {"x": "array"}))
    edits = {each[0].slip: each[0] for code in codes for each in likely_changes(code)}
    assert all(reason(edit).endswith(".") for edit in edits.values())
    for patterns, _, slip, _ in rules.RULES + rules.PYTHON_RULES:
        for blank in set(re.findall(r"{(\w)}", IN_A_LINE[slip])):
            assert all(re.search(rf"\b{blank}\b", each) for each in patterns.split(";")), slip
    assert {slip for _, _, slip, _ in rules.WORDS} <= IN_A_LINE.keys()


@pytest.mark.parametrize("name", ["slide_kernel", "wmma_conv_kernel"])
def test_the_edits_of_a_kernel_compile_together(name):
    """One that did not would make each edit of its line need a compilation of its own."""
    exercise = find(name)
    case = exercise.draw_cases(0)[0]
    kernel = EditedKernel(model_answer(name), exercise.launch, case)
    next(kernel.prepared(likely_changes(kernel.codes[0])[::40]))
    np.testing.assert_array_equal(
        exercise.launch(kernel.shared, **case)[0], exercise.reference(**case)
    )


@pytest.mark.parametrize("name", KERNELS)
def test_no_kernel_passes_with_whole_numbers_in_place_of_floats(name):
    source = model_answer(name)
    whole = re.sub(r"\bfloat (total|entry)\b", r"int \1", source)
    if whole == source:
        whole = re.sub(r"\b(y\[[^;=]*\] =)([^;]*);", r"\1 (int)(\2);", source)
    if whole == source:
        pytest.skip("it has no sum in a variable")
    assert not convlab.check(name, whole)


def test_a_numpy_habit_in_cuda_c_gets_the_simulators_sentence_first():
    result = convlab.check("bias_kernel", model_answer("bias_kernel", "i / (", "i // ("))
    assert re.search(r"(?s)comment.*The compiler says", repr(result))


def test_a_slip_is_found_in_a_helper_and_the_notebook_is_left_as_it_was(capsys):
    source = """
def span(R, dilation):
    print("called")
    return R * dilation + dilation + 1
def answer(P, R, stride, before, after, dilation):
    return (P - 1) * stride + span(R, dilation) - (before + after)
"""
    names = cell(source, {"__name__": "__main__"})
    before = dict(names)
    result = convlab.check("shortest_row", names["answer"])
    assert "In `span`, line 4" in repr(result)
    assert names == before
    assert capsys.readouterr().out.count("called") == 6  # once for each case


def test_edited_answers_change_none_of_the_notebooks_data():
    source = """
import numpy as np
mine = np.arange(5)
def answer(x, w, p, q):
    mine[0] = 0
    return (x[:, p : p + w.shape[1], q : q + w.shape[2]] * w).max()
"""
    names = cell(source, {"__name__": "__main__"})
    assert "line 6" in repr(convlab.check("output_value", names["answer"]))
    assert names["mine"].tolist() == [0, 1, 2, 3, 4]


def test_an_edit_that_fills_the_memory_harms_nothing():
    source = """
def answer(P, R, stride, before, after, dilation):
    hoard = []
    while P < 1:
        hoard.append(b"x" * 2**26)
    return (P - 1) * stride + (R - 1) * dilation + before - after + 1
"""
    result = convlab.check("shortest_row", cell(source, {"__name__": "__main__"})["answer"])
    assert result.mistakes == ("wrong_sign",)


def test_a_helper_that_has_passed_its_own_check_is_not_blamed():
    answer = model_answer("merge_filters", '"full"', '"valid"')
    assert convlab.check("convolve", answer.__globals__["convolve"])
    assert "In `convolve`" not in repr(convlab.check("merge_filters", answer))


def test_an_answer_that_writes_files_is_never_run_with_edits(tmp_path):
    source = f"""
import os
def answer(P, R, stride, before, after, dilation):
    open({str(tmp_path / "log")!r}, "a").write(f"{{os.getpid()}} ")
    return (P - 1) * stride + (R - 1) * dilation - before - after
"""
    result = convlab.check("shortest_row", cell(source, {"__name__": "__main__"})["answer"])
    assert "always 1 too small" in repr(result)
    assert set((tmp_path / "log").read_text().split()) == {str(os.getpid())}


@pytest.mark.parametrize(
    "name", [e.name for a in assignment_names() for e in exercises_of(a) if hasattr(e, "cases")]
)
def test_an_exercise_on_arrays_of_floats_has_fractions_in_them(name):
    cases = find(name).draw_cases(0)
    given = [v if isinstance(v, tuple) else (v,) for case in cases for v in case.values()]
    arrays = [v for each in given for v in each if getattr(v, "dtype", 0) == "float64"]
    assert not arrays or any((array % 1).any() for array in arrays)

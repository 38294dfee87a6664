"""A cause is told only with its proof, in the exercise's words, and without the answer."""

import importlib.util
import re
import sys

import numpy as np
import pytest

import convlab
from convlab.checks.search.syntax import Code
from convlab.checks.search.tokens import token_edits
from convlab.core.folders import folder
from convlab_grader.notebook import Role, read_cells
from tests.checks.course import assignment_names, cell, exercises_of, model_answer

COLUMN_SUMS = """
__global__ void kernel(const float* x, float* y, int C, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n) return;
    %s
}"""


def answers_of(assignment):
    cells = read_cells(folder("solutions") / assignment / f"{assignment}.ipynb")
    return [cell.source for cell in cells if cell.role is Role.ANSWER]


def test_a_reshape_must_be_even_on_every_line_and_not_only_on_the_first():
    def answer(shape, strides, new_shape):
        places = sum(i * step for i, step in zip(np.indices(shape), strides, strict=True))
        places, found = places.reshape(new_shape), ()
        for axis, size in enumerate(new_shape):
            line = np.moveaxis(places, axis, 0).reshape(size, -1)[:, 0]
            if np.ptp(np.diff(line)):
                return None
            found += (int(line[1] - line[0]),)
        return found

    assert not any(convlab.check("reshape_strides", answer, seed=seed) for seed in range(5))


def test_a_line_is_found_in_a_file_that_is_not_on_the_path(tmp_path, monkeypatch):
    (tmp_path / "mine.py").write_text(
        "def answer(P, R, stride, before, after, dilation):\n"
        "    return (P - 1) * stride + (R - 1) * dilation + before - after + 1\n"
    )
    spec = importlib.util.spec_from_file_location("mine", tmp_path / "mine.py")
    monkeypatch.setitem(sys.modules, "mine", mine := importlib.util.module_from_spec(spec))
    spec.loader.exec_module(mine)
    assert "In `answer`, line 2" in repr(convlab.check("shortest_row", mine.answer))


def test_a_type_is_blamed_only_for_a_variable_that_holds_data():
    body = "int last = C * 0.5; int sum = 0; for (int c = 0; c < last; c++) sum += x[c];"
    code = Code("", COLUMN_SUMS % body, 1, {})
    edits = (edit for node in code.nodes for edit in token_edits(node))
    blamed = [edit.node.parent.text for edit in edits if edit.id == "integer_sum"]
    assert [text for text in blamed if "Idx" not in text] == ["int sum = 0;"]


def test_an_edit_that_breaks_a_budget_is_no_cause():
    [text] = [text for text in answers_of("19_pipelines") if "double_buffer_kernel =" in text]
    source = text.split('"""')[1]
    # The last channel commits no group, so its wait lets the newest copies stay in flight.
    slip = source.replace("__pipeline_commit();", "if (c < C) __pipeline_commit();")
    result = convlab.check("double_buffer_kernel", slip)
    assert result.mistakes == ("race",) and "must always run" in repr(result)
    assert "wait_prior(0)" not in result._repr_html_() and "off by one" not in repr(result)


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("for (int c = 0; c < C; c++) y[i] = y[i] + x[c * n + i];", "they also read them"),
        ("", "no thread gave"),
        ("float zero = x[i] - x[i]; y[i] = zero / zero;", None),
    ],
)
def test_the_trace_says_why_a_cell_is_nan(body, words):
    result = convlab.check("sum_kernel", COLUMN_SUMS % body, seed=1)
    told = re.findall("they also read them|no thread gave", repr(result))
    assert not result and told == ([words] if words else [])


def test_a_measured_cause_has_the_names_of_the_exercise():
    def answer(f, g):
        merged = np.zeros((len(f) + len(g) - 1, f.shape[1] + g.shape[1] - 1))
        for r, s in np.ndindex(f.shape):
            merged[r : r + g.shape[0], s : s + g.shape[1]] = f[r, s] * g
        return merged

    text = repr(convlab.check("merge_filters", answer, seed=1))
    assert "only the terms of one filter row" in text and re.search(r"f\[.*\]\*g\[", text)
    assert not re.search(r"\b[xwy]\b", text)


def test_a_measured_formula_is_corrected_only_in_the_last_hint():
    def answer(x, w, groups):
        windows = np.lib.stride_tricks.sliding_window_view(x, w.shape[2:], (2, 3))
        return np.einsum("ncpqrs,kcrs->nkpq", windows[:, -w.shape[1] :], w)

    result = convlab.check("grouped_conv", answer, seed=1)
    assert "the same from one group to the next" in repr(result)
    assert "should be" not in repr(result)
    assert "it should be" in result._repr_html_().rpartition("<summary")[2]


@pytest.mark.parametrize("assignment", assignment_names())
def test_only_the_last_hint_prints_a_formula_of_the_model_answer(assignment):
    model, exercises = "".join(answers_of(assignment)), exercises_of(assignment)
    texts = [mistake.advice for each in exercises for mistake in each.mistakes]
    texts += [hint for each in exercises for hint in each.hints[:-1]]
    quoted = [code for text in texts for code in text.split("`")[1::2]]
    assert [code for code in quoted if re.search(r"\S [-+*/%@]+ \S", code) and code in model] == []


def told(name, source):
    return repr(convlab.check(name, cell(source, {"__name__": "__main__", "np": np})["answer"]))


def test_no_line_is_blamed_if_another_could_be_changed_as_well():
    text = told(
        "shortest_row",
        """
def answer(P, R, stride, before, after, dilation):
    reach = (R - 1) * dilation
    return (P - 1) * stride + reach - before - after
""",
    )
    assert "how `reach` is worked out or used" in text and "1 too small" in text
    assert "line" not in text


def test_the_variable_that_links_two_lines_is_one_that_the_later_line_uses():
    source = """
def answer(data, H, W, step):
    rows = [data[i * step : i * step + 3 * W] for i in range(H)]
    planes = np.array(rows).reshape(H, W, 3).transpose(2, 0, 1)
    mirrored = planes[..., ::-1]
    return mirrored[np.newaxis] / 255.0
"""
    text = told("from_frame", source)
    assert "how `planes` is worked out or used" in text and "`rows`" not in text


def test_an_edit_that_only_cancels_a_declared_mistake_is_not_told():
    text = told(
        "field_size",
        """
def answer(layers):
    taps, steps, gaps = np.array(layers).T
    jumps = np.cumprod(steps)
    return int(1 + np.sum((taps - 1) * gaps * jumps))
""",
    )
    assert "jump_too_early" in text and "line" not in text


def test_an_edit_that_only_makes_room_claims_no_right_value():
    answer = model_answer("conv_by_fft", "H + R - 1, W + S - 1", "H + S - 1, W + R - 1")
    text = repr(convlab.check("conv_by_fft", answer))
    assert "is too small" in text and "should be" not in text


def test_a_statement_that_must_go_is_not_called_misplaced():
    answer = model_answer("fold_norm", "    factor =", "    scale = abs(scale)\n    factor =")
    assert convlab.check("fold_norm", answer).mistakes == ("extra_line",)


def test_each_item_of_a_result_may_have_its_own_mistake():
    result = convlab.check("port_network", lambda w, matrix, H, W: (w.T, matrix.T), seed=1)
    assert set(result.mistakes) == {"transposed_filter", "flatten_order"}


def test_beside_a_declared_mistake_an_edit_adds_only_its_line():
    answer = model_answer("layer_costs", "2 * outputs * terms", "outputs * terms")
    text = repr(convlab.check("layer_costs", answer, seed=1))
    assert "one FLOP for each term" in text
    assert "constant factor" not in text


def test_a_relu_after_every_convolution_is_named_in_both_wrong_places():
    def answer(x, first, second, down, stride):
        def layer(x, pair, *settings):
            return convlab.conv2d(x, *pair, *settings).clip(0)

        shortcut = x if down is None else layer(x, down, stride)
        return (layer(layer(x, first, stride, 1), second, 1, 1) + shortcut).clip(0)

    text = repr(convlab.check("residual_block", answer, seed=1))
    assert "a ReLU before the addition" in text and "a ReLU after `down`" in text
    assert "needs a ReLU" not in text


def test_a_kibibyte_is_not_a_thousand_bytes():
    def answer(threads, registers, shared_bytes):
        by_shared = 228_000 // (shared_bytes + 1024)
        return min(65536 // (threads * registers), by_shared, 2048 // threads, 32)

    assert not convlab.check("blocks_per_sm", answer, seed=1).passed


def test_strides_that_fit_only_the_last_element_do_not_pass():
    def answer(shape, strides, new_shape):
        places = np.reshape([np.dot(i, strides) for i in np.ndindex(*shape)], new_shape)
        guess = tuple(int(places[tuple(one)]) for one in np.eye(len(new_shape), dtype=int))
        return guess if places.flat[-1] == np.dot(np.subtract(new_shape, 1), guess) else None

    assert not convlab.check("reshape_strides", answer, seed=1).passed


def test_two_declared_mistakes_are_both_told():
    answer = model_answer("layer_costs", "2 * outputs * terms", "outputs * C * R * S")
    text = repr(convlab.check("layer_costs", answer, seed=1))
    assert "one FLOP for each term" in text and "A depthwise filter reads only one" in text


def test_a_step_too_many_is_not_blamed_on_names_that_could_be_exchanged():
    source = """
def answer(tape, start, shape, strides):
    return tape[start + sum(abs(s) * i for s, i in zip(strides, np.indices(shape)))]
"""
    assert "`abs(s)` takes a step too many" in told("read_view", source)


def test_an_edit_that_breaks_a_condition_is_no_cause():
    answer = model_answer(
        "quantize_bytes",
        ".clip(0, 255).astype(np.uint8)",
        ".astype(int).astype(np.uint8).clip(0, 255)",
    )
    result = convlab.check("quantize_bytes", answer)
    assert result.mistakes == ("not_saturated",) and "int32" not in result._repr_html_()


def test_a_test_that_must_go_is_not_blamed_on_a_variable_that_would_make_it_always_hold():
    answer = model_answer("copy_counts", "counts[top :", "if left < top + 1: counts[top :")
    assert "must always run" in repr(convlab.check("copy_counts", answer))


def test_a_commit_that_must_always_run_is_blamed_on_its_own_guard():
    answer = model_answer(
        "async_patch_kernel", "__pipeline_commit();", "if (top > 0) __pipeline_commit();"
    )
    assert "When `top > 0` fails" in repr(convlab.check("async_patch_kernel", answer))


def test_a_loose_bound_is_blamed_before_a_second_guard_that_would_make_up_for_it():
    source = """
__global__ void enlarge(const float* x, const float* f, float* y,
                        int H, int W, int R, int S, int stride) {
    int P = R + stride * (H - 1), Q = S + stride * (W - 1);
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= P * Q) return;
    float sum = 0;
    for (int h = 0; h < H; h++) for (int w = 0; w < W; w++) {
        int r = i / Q - h * stride, s = i % Q - w * stride;
        if (r >= 0 && r < R && s >= 0 && s <= S)
            sum += f[r * S + s] * x[h * W + w];
    }
    y[i] = sum;
}"""
    assert "`s <= S` also holds" in repr(convlab.check("enlarge_kernel", source))


def test_a_view_that_leaves_its_array_gets_its_line():
    source = """
def answer(x, R, S, stride):
    N, H, W, C = x.shape
    n, h, w, c = x.strides
    P, Q = (H - R) // stride + 1, (W - S) // stride + 1
    steps = n, h * stride, w * stride, h * stride, w, c
    return np.lib.stride_tricks.as_strided(x, (N, P, Q, R, S, C), steps).reshape(N * P * Q, -1)
"""
    assert "`stride` has no part here" in told("im2row", source)


def test_an_edit_that_puts_a_list_into_itself_does_not_end_the_search():
    source = """
def answer(x, w):
    R, S = w.shape[1:]
    grid = [[0] * (x.shape[2] - S + 1)] * (x.shape[1] - R + 1)
    for i, row in enumerate(grid):
        for j in range(len(row)):
            value = (x[:, i : i + R, j : j + S] * w).sum()
            row[j] = value
    return np.array(grid)
"""
    assert "repeats one object" in told("output_map", source)

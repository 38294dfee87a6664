import re

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

import convlab
from convlab.diagnosis import examine
from convlab.diagnosis.examination import examine_as
from convlab.diagnosis.ids import all_ids
from tests.diagnosis.mutations import NESTS, build, running_mutants

SHAPES = (2, 3, 7, 9), (5, 3, 2, 4)
PLAIN = {"stride": (1, 1), "padding": (0, 0), "dilation": (1, 1)}
SPREAD = {"stride": (2, 3), "padding": (1, 2), "dilation": (1, 2)}
GUARD = "0 <= i < H and 0 <= j < W"


def slip(nest, *changes, settings=SPREAD):
    body = NESTS[nest]
    for old, new in zip(changes[::2], changes[1::2], strict=True):
        assert old in body
        body = body.replace(old, new)
    return build(body, settings), settings


def whole(f, **settings):
    return f, settings


def conv(x, w, **settings):
    return convlab.conv2d(x.astype(float), w.astype(float), **settings)


def padded(mode, **options):
    pads = (0, 0), (0, 0), (1, 1), (2, 2)
    return whole(lambda x, w: conv(np.pad(x, pads, mode, **options), w), padding=(1, 2))


def windows(x):
    return sliding_window_view(x, (2, 4), (2, 3))


def assert_reproduced(examination, f, shapes):
    rng = np.random.default_rng(7)
    x, w = (rng.integers(-99, 100, shape) / 8 + 1 / 16 for shape in shapes)
    np.testing.assert_allclose(examination.reproduce(x, w), f(x, w), 1e-5, 1e-6)


SLIPS = {
    "rows step by H = 7; they should step by W = 9": (
        "input_address",
        slip("flat", "i) * W", "i) * H"),
    ),
    "r is multiplied by 1; it should be multiplied by W = 9": (
        "input_address",
        slip("flat", "+ i) * W", "+ p) * W + r", settings=PLAIN),
    ),
    "The last channel is never read": ("loop_limit", slip("indexed", "range(C)", "range(C - 1)")),
    "never reads row 0": ("guard", slip("indexed", "0 <= i", "0 < i")),
    "never reads columns 7 and 8": ("guard", slip("flat", "j < W", "j < H", settings=PLAIN)),
    "counts only where r <= s": ("guard", slip("indexed", "range(S)", "range(r, S)")),
    "as a negative index does": ("border_mode", slip("indexed", GUARD, "i < H and j < W")),
    "runs on into the neighbouring row": (
        "border_mode",
        slip("flat", " and j >= 0 and j < W", " and 0 <= i * W + j < H * W"),
    ),
    "moved to the nearest edge": ("border_mode", padded("edge")),
    "mirrored at the edge": ("border_mode", padded("reflect")),
    "The padding holds 1;": ("padding_value", padded("constant", constant_values=1)),
    "first window starts at -2, and should start at -1": (
        "input_address",
        slip("indexed", "p * sh - top", "(p - top) * sh"),
    ),
    "windows are 2 apart, and the stride is 3": (
        "input_address",
        slip("indexed", "q * sw", "q * sh"),
    ),
    "starts at 2, and should start at -2": ("input_address", slip("indexed", "- left", "+ left")),
    "no sum of the loop variables; it should be p + r": (
        "input_address",
        slip("indexed", "p * sh - top + r * dh", "p * r", settings=PLAIN),
    ),
    "The channel index of w is 0": ("filter_address", slip("indexed", "w[k, c,", "w[k, 0,")),
    "w[k, c, 1 - r, 3 - s] stands where w[k, c, r, s] belongs": (
        "flipped_filter",
        whole(lambda x, w: conv(x, w, flip=True)),
    ),
    "is not flipped": ("flipped_filter", whole(conv, flip=True)),
    "x is addressed as NHWC": (
        "input_layout",
        slip("flat", "((n * C + c) * H + i) * W + j", "((n * H + i) * W + j) * C + c"),
    ),
    "w is addressed as RSCK": (
        "filter_layout input_address",
        slip("flat", "((k * C + c) * R + r) * S + s", "((r * S + s) * C + c) * K + k", "* dw", ""),
    ),
    "in the order NPQK": ("output_layout", whole(lambda x, w: conv(x, w).transpose(0, 2, 3, 1))),
    "rows step by": ("output_address", slip("flat", "p) * Q + q]", "p) * (Q - 1) + q]")),
    "The image index of y is 0": ("output_address", slip("indexed", "y[n,", "y[0,")),
    "it should have shape (2, 5, 6, 6)": (
        "output_size",
        whole(lambda x, w: conv(x, w)[:, :, :-1, :-1]),
    ),
    "k is taken to be i % (K = 5)": (
        "thread_index",
        slip("flat", "t // (P * Q) % K", "t % K", "((n * K + k) * P + p) * Q + q", "t"),
    ),
    "Only the first 100 of": (
        "unwritten_cells",
        slip("flat", "range(N * K * P * Q)", "range(100)"),
    ),
    "only the terms of the last": ("overwritten_sum", slip("indexed", "+=", "=")),
    "The last image is never computed": (
        "loop_limit",
        slip("indexed", "    return", "        return"),
    ),
    "carried on through the": (
        "carried_sum",
        slip("flat", "        total = 0\n", "", "    for t", "    total = 0\n    for t"),
    ),
    "Each sum should start at 0": ("start_value", slip("indexed", "zeros", "ones")),
    "running total is an integer": ("integer_sum", slip("indexed", "P, Q))", "P, Q), int)")),
    "each finished sum is cut off": ("truncated", slip("flat", "= total", "= int(total)")),
    "as in a ReLU": ("relu", whole(lambda x, w: conv(x, w).clip(0))),
    "clipped to 0..255": ("saturated", whole(lambda x, w: conv(x, w).clip(0, 255))),
    "Negative sums": ("flipped_filter relu", whole(lambda x, w: conv(x, w, flip=True).clip(0))),
    "divided by 24": ("scaled", whole(lambda x, w: conv(x, w) / 24)),
    "Each term is x + w": ("wrong_operator", slip("indexed", "] * w", "] + w")),
    "rounded to a multiple of 0.1": ("truncated", whole(lambda x, w: conv(x, w).round(1))),
    "y holds 0.01": ("start_value", whole(lambda x, w: conv(x, w) + 0.01)),
    "The largest product": (
        "wrong_operator",
        whole(lambda x, w: np.einsum("ncpqrs,kcrs->nkpqcrs", windows(x), w).max((4, 5, 6))),
    ),
    "meets 3 weights": (
        "wrong_operator",
        whole(lambda x, w: np.einsum("ncpqrs,kdrs->nkpq", windows(x), w)),
    ),
    "not added up along axis 2": (
        "channels_not_summed",
        whole(lambda x, w: np.einsum("ncpqrs,kcrs->nkcpq", windows(x), w)),
    ),
    "laid out as SRCK": ("filter_layout", whole(lambda x, w: conv(x, w.T.reshape(w.shape)))),
    "p is only 0 and 2": (
        "input_address loop_limit",
        slip("indexed", "range(P)", "range(0, P, sh)", "p * sh", "p"),
    ),
    "reversed along C, R and S": (
        "flipped_filter",
        whole(lambda x, w: conv(x, np.flip(w, (1, 2, 3)))),
    ),
    "channel index of w is no sum": (
        "filter_address",
        whole(lambda x, w: conv(x, w.reshape(5, -1)[:, np.arange(24) % 16].reshape(w.shape))),
    ),
    "180 degrees": (
        "flipped_filter border_mode",
        whole(lambda x, w: conv(x, w, padding=1, padding_mode="circular", flip=True), padding=1),
    ),
    "No product reaches y": ("unwritten_cells", slip("indexed", "0 <= i", "H <= i")),
    "w is addressed as KRSC": (
        "filter_layout",
        whole(
            lambda x, w: (
                windows(x).transpose(0, 2, 3, 4, 5, 1).reshape(2, 6, 6, -1) @ w.reshape(5, -1).T
            ).transpose(0, 3, 1, 2)
        ),
    ),
}


@pytest.mark.parametrize("words", SLIPS)
def test_a_slip_is_named_and_reproduced(words):
    kinds, (f, settings) = SLIPS[words]
    examination = examine(f, *SHAPES, **settings)
    assert (examination.verdict, bool(examination)) == ("explained", False)
    assert words in examination.reason
    assert examination.kinds == tuple(kinds.split())
    assert len(examination.text.splitlines()) <= 20
    assert_reproduced(examination, f, SHAPES)


def test_one_token_mutations_are_reproduced_and_right_ones_pass():
    rng = np.random.default_rng(0)
    for line, f, (*shapes, settings) in running_mutants(seed=0, count=30):
        examination = examine(f, *shapes, **settings)
        x, w = map(rng.standard_normal, shapes)
        got, right = f(x, w), conv(x, w, **settings)
        assert bool(examination) == (got.shape == right.shape and np.allclose(got, right)), line
        assert_reproduced(examination, f, shapes)


@pytest.mark.parametrize("algorithm", ["im2col", "winograd", "fft"])
@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_a_right_function_is_correct_in_any_arithmetic(algorithm, dtype):
    def f(x, w):
        y = convlab.conv2d(x, w, None, 1, "same", 1, 2, layout="NHWC", algorithm=algorithm)
        with np.errstate(over="ignore"):
            return y.astype(dtype)

    examination = examine(f, (2, 7, 9, 4), (6, 3, 3, 2), padding="same", groups=2, layout="NHWC")
    assert examination, examination
    assert ("16-bit" in examination.text) == (dtype == np.float16)


def test_a_slip_in_a_group_of_a_channels_last_layer():
    def f(x, w):
        return conv(np.tile(x[..., :2], 3), w, groups=3, layout="NHWC", filter_layout="HWIO")

    shapes = (2, 5, 7, 6), (3, 2, 2, 12)
    examination = examine(f, *shapes, groups=3, layout="NHWC", filter_layout="HWIO")
    assert "The channel index of x is c; it should be 2*(k//4) + c." in examination.reason


def test_a_plain_image_is_spoken_of_with_two_indices():
    examination = examine(lambda x, w: conv(x, w.T), (5, 7), (3, 3))
    assert "w[s, r] stands where w[r, s] belongs" in examination.reason
    assert "y[0,0] has" in examination.reason


def test_slips_that_need_a_square_filter_or_a_result_as_large_as_the_input():
    def matrices(x, w):
        return (sliding_window_view(x, (3, 3)) @ w).sum(axis=(2, 3))

    def in_place(x, w):
        for p, q in np.ndindex(3, 5):
            x[p + 1, q + 1] = np.sum(x[p : p + 3, q : q + 3] * w)
        return x

    assert "as in a matrix product" in examine(matrices, (5, 7), (3, 3)).reason
    assert "It writes into x" in examine(in_place, (5, 7), (3, 3), padding=1).reason
    copy = examine(lambda x, w: x + conv(x, w, padding=1), (5, 7), (3, 3), padding=1)
    assert "holds a copy of x" in copy.reason


def test_equal_sizes_come_with_a_warning():
    assert "H = W can hide a slip" in examine(conv, (7, 7), (2, 3)).text


def test_noise_is_unexplained():
    rng = np.random.default_rng(0)
    for f in (
        lambda x, w: conv(x, w) + rng.normal(size=(2, 5, 6, 6)),
        lambda x, w: np.sin(conv(x, w)),
        lambda x, w: np.sort(conv(x, w)),
    ):
        examination = examine(f, *SHAPES)
        assert (examination.verdict, examination.mistakes) == ("unexplained", ())
        with pytest.raises(ValueError, match="No rule"):
            examination.reproduce(*map(np.ones, SHAPES))


def test_an_error_shows_the_line_and_its_indices():
    def f(x, w):
        for row in range(9):
            x[0, 0, row]

    assert "x[0, 0, row]\nThere, row = 7." in examine(f, *SHAPES).text
    assert "`return` missing" in examine(lambda x, w: None, *SHAPES).text
    assert "must hold real numbers" in examine(lambda x, w: "done", *SHAPES).text


def test_bad_arguments():
    with pytest.raises(TypeError, match="the function itself"):
        examine(np.ones(3), *SHAPES)
    with pytest.raises(convlab.ShapeError, match="300,000 multiplications"):
        examine(conv, (1, 3, 1080, 1920), (8, 3, 3, 3))
    with pytest.raises(convlab.ShapeError, match="Wrap your function") as refusal:
        examine(np.correlate, (9,), (3,))
    assert eval(
        re.search(r"examine\(lambda.*3\)\)", str(refusal.value))[0],
        {"examine": examine, "f": np.correlate},
    )
    with pytest.raises(convlab.ShapeError, match="measured for"):
        examine(conv, *SHAPES).reproduce(np.ones((3, 3)), np.ones((2, 2)))


def test_a_kernel_takes_few_calls():
    source = """__global__ void conv(const float* x, const float* w, float* y) {
        int p = threadIdx.y, q = threadIdx.x;
        if (p >= 3 || q >= 5) return;
        float total = 0;
        for (int r = 0; r < 2; r++) for (int s = 0; s < 3; s++)
            total += x[(p + r) * 7 + q + s] * w[r * 3 + s];
        y[p * 5 + q] = total;
    }"""
    calls = []

    def f(x, w):
        calls.append(y := np.full((4, 5), np.nan, np.float32))
        convlab.simulate(source, "conv", 1, (8, 8), (x, w, y))
        return y

    examination = examine(f, (5, 7), (2, 3))
    assert "The last row of y is never computed" in examination.reason
    assert "5 of the 20 cells of y stay NaN" in examination.reason
    assert len(calls) <= 30


def stamp(dy, w, overwrite=False, step=2):
    dx = np.zeros((9, 10))
    for p, q in np.ndindex(dy.shape):
        window = dx[step * p : step * p + 3, 2 * q : 2 * q + 4]
        window[...] = dy[p, q] * w + (0 if overwrite else window)
    return dx


def gather_without_remainder(x, w):
    y = np.zeros((9, 10))
    for i, j, r, s in np.ndindex(9, 10, 3, 4):
        if 0 <= i - r < 8 and 0 <= j - s < 8:
            y[i, j] += x[(i - r) // 2, (j - s) // 2] * w[r, s]
    return y


@pytest.mark.parametrize(
    ("of", "f", "words"),
    [
        ("backward_data", stamp, ""),
        ("backward_data", lambda dy, w: stamp(dy, w, True), "only the terms of the last"),
        ("backward_data", lambda dy, w: stamp(dy, w, step=1), "row index of dx is p + r"),
        ("transposed", lambda x, w: stamp(x, w[::-1, ::-1]), "180 degrees"),
        ("transposed", gather_without_remainder, "falls between two cells"),
        ("backward_filter", lambda x, dy: conv(x, dy, dilation=2), ""),
        (
            "backward_filter",
            lambda x, dy: conv(x, dy)[:3, :4],
            "windows are 1 apart, and the stride is 2",
        ),
    ],
)
def test_the_gradients_are_the_same_nest(of, f, words):
    examination = examine_as(of, f, (4, 4) if of == "transposed" else (9, 10), (3, 4), stride=2)
    assert examination.verdict == ("explained" if words else "correct")
    assert words in examination.reason


def test_the_picture_is_of_a_wrong_sum():
    examination = examine(slip("indexed", "0 <= i", "0 < i", settings=PLAIN)[0], *SHAPES)
    assert "y[0,0,0,0] reads" in repr(examination.picture())


@pytest.mark.parametrize(
    ("id", "changes"),
    [
        ("ignored_setting", ("p * sh", "p", "q * sw", "q")),
        ("loop_limit", ("range(C)", "range(C - 1)")),
        ("flat_address", ("w[k, c,", "w[k, 0,")),
    ],
)
def test_a_slip_has_the_same_id_from_diagnose_and_examine(id, changes):
    f, settings = slip("indexed", *changes)
    x, w = map(np.random.default_rng(3).standard_normal, SHAPES)
    diagnosis = convlab.diagnose(x, w, f(x, w), **settings)
    assert examine(f, *SHAPES, **settings).mistakes == diagnosis.explanations[0].mistakes == (id,)


def test_every_id_is_in_the_registry():
    assert {kind for kinds, _ in SLIPS.values() for kind in kinds.split()} <= all_ids()


@pytest.mark.parametrize("result", [np.float32, np.float16])
def test_a_slip_is_found_through_float16(result):
    def f(x, w):
        with np.errstate(over="ignore"):
            return conv(x.astype(np.float16), w.astype(np.float16), flip=True).astype(result)

    assert examine(f, *SHAPES).mistakes == ("flipped_filter",)

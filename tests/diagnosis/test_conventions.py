"""Run the tables of conventions in docs/interface.md, and diagnose the libraries' own results."""

import re
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import pytest
from scipy import ndimage, signal

import convlab
from tests.problems import onnx_op

PAGE = (Path(__file__).parents[2] / "docs" / "interface.md").read_text(encoding="utf-8")
CALLS = re.findall(r"^\| `(.*)` \| `(conv2d.*)` \|$", PAGE.split("## TensorFlow")[0], re.M)
BORDERS = re.findall(r"^\| `([0a-d ]+)` \| (\w+) \| (\w+) \| (\w+) \| ?(\w*) \|$", PAGE, re.M)

RNG = np.random.default_rng(0)
PHOTO, TAPS = RNG.integers(0, 256, (9, 11), np.uint8), RNG.normal(size=(4, 4))


def test_the_tables_were_read():
    assert (len(CALLS), len(BORDERS)) == (22, 5)


@pytest.mark.filterwarnings("ignore:Using padding='same' with even kernel")
@pytest.mark.parametrize(("R", "S"), [(3, 5), (2, 4)])
@pytest.mark.parametrize(("theirs", "ours"), CALLS)
def test_both_calls_of_a_row_agree(theirs, ours, R, S):
    rng = np.random.default_rng(0)
    x, w = rng.normal(size=(2, 3, 7, 8)), rng.normal(size=(6, 3, R, S))
    first = (R // 2, (R - 1) // 2), (S // 2, (S - 1) // 2)
    names = {"np": np, "conv2d": convlab.conv2d, "Conv": partial(onnx_op, "Conv"), "C": 3}
    names |= {"signal": signal, "ndimage": ndimage, "cv2": cv2, "u": PHOTO, "x": x, "w": w}
    names |= {"first": first, "last": [sides[::-1] for sides in first]}
    if not theirs.startswith(("F.", "Conv")):
        names |= {"x": x[0, 0], "w": w[0, 0]}
    expected = eval(ours, names)
    if theirs.startswith("F."):
        torch = pytest.importorskip("torch")
        names |= {"F": torch.nn.functional, "x": torch.tensor(x), "w": torch.tensor(w)}
    np.testing.assert_allclose(eval(theirs, names), expected, atol=1e-12)


@pytest.mark.parametrize(("picture", "numpy", "scipy", "opencv", "_"), BORDERS)
def test_the_names_of_a_border_agree(picture, numpy, scipy, opencv, _):
    row, expected = np.arange(1.0, 5), ["0abcd".index(letter) for letter in picture.split()]
    assert np.pad(row, 2, numpy).tolist() == expected
    assert cv2.copyMakeBorder(row[None], 0, 0, 2, 2, getattr(cv2, opencv))[0].tolist() == expected
    assert ndimage.correlate(row, [1, 0, 0, 0, 0], mode=scipy).tolist() == expected[:4]


@pytest.mark.parametrize(("picture", "name"), [(row[0], row[4]) for row in BORDERS if row[4]])
def test_pytorchs_name_of_a_border(picture, name):
    torch = pytest.importorskip("torch")
    padded = torch.nn.functional.pad(torch.arange(1.0, 5)[None], (2, 2), name)
    assert padded[0].tolist() == ["0abcd".index(letter) for letter in picture.split()]


@pytest.mark.parametrize(
    ("call", "taps", "mistakes", "library"),
    [
        (partial(signal.convolve2d, mode="same"), 4, "flipped_filter padding_side", "convolve2d"),
        (signal.convolve2d, 3, "flipped_filter ignored_setting", "convolve2d"),
        (partial(ndimage.convolve, output=float), 4, "flipped_filter border_mode", "ndimage"),
        (ndimage.correlate, 3, "border_mode truncated integer_wrap", "ndimage"),
        (lambda x, w: cv2.filter2D(x, cv2.CV_32F, w), 4, "padding_side border_mode", "OpenCV"),
        (lambda x, w: cv2.filter2D(x, -1, w), 3, "border_mode truncated saturated", "OpenCV"),
    ],
)
def test_a_librarys_result_is_traced_to_it(call, taps, mistakes, library):
    w = TAPS[:taps, :taps]
    first = convlab.diagnose(PHOTO, w, call(PHOTO, w), padding="same").explanations[0]
    assert first.mistakes == tuple(mistakes.split())
    assert library in first.text
    assert "convlab.conv2d(" in first.text


def test_pytorch_tensors_are_taken_as_they_are():
    torch = pytest.importorskip("torch")
    torch.manual_seed(0)
    layer, x = torch.nn.Conv2d(16, 4, 3, padding=1), torch.randn(2, 16, 6, 7)
    assert convlab.diagnose(x, layer.weight, layer(x), layer.bias, padding=1).verdict == "correct"
    with torch.autocast("cpu", torch.bfloat16):
        got = layer(x)
    assert convlab.diagnose(x, layer.weight, got, layer.bias, padding=1).precision == "bfloat16"

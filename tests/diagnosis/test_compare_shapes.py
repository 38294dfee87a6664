"""`compare` on what a ResNet lacks: signals, pooled gates, changes of layout, spelt-out steps."""

import math

import numpy as np
import pytest

import convlab
from tests.diagnosis.test_compare import MODEL, X, conv, make_model, only, onnx, port, words

RNG = np.random.default_rng(1)
SIGNAL = RNG.normal(size=(1, 4, 40)).astype("f4")
TAPS = RNG.normal(size=(5, 4, 3)).astype("f4")


def node(op, inputs, output, **settings):
    return onnx.helper.make_node(op, inputs.split(), [output], **settings)


def flat(value, last=False):
    return (np.moveaxis(value, 1, -1) if last else value).ravel()


@pytest.mark.parametrize("last", [False, True])
@pytest.mark.parametrize("dtype", ["f4", "f2"])
def test_flat_outputs_of_one_signal(last, dtype):
    model = make_model([node("Conv", "x w", "c"), node("Tanh", "c", "y")], {"w": TAPS}, SIGNAL)
    for flip in False, True:
        c = convlab.conv1d(SIGNAL, TAPS, flip=flip).astype(dtype)
        comparison = convlab.compare(
            model, SIGNAL, {"c": flat(c, last), "y": flat(np.tanh(c), last)}
        )
        assert comparison.first == ("c" if flip else None)
        assert flip or comparison.layers[0].own_error < 1e-3


def test_a_pooled_tensor_says_nothing_of_the_layout():
    model = make_model([node("GlobalAveragePool", "x", "g"), node("Mul", "x g", "y")], {})
    gate = X.mean((2, 3), keepdims=True)
    comparison = convlab.compare(model, X, {"g": flat(gate), "y": flat(X * gate, last=True)})
    assert comparison
    assert not comparison.remarks


def test_a_port_may_change_its_layout_on_the_way():
    outputs = only("r", port())
    mixed = {name: flat(y, last=name in ("/r2", "/r3")) for name, y in outputs.items()}
    assert convlab.compare(MODEL, X, mixed)
    at_the_end = {name: flat(y, last=name != "/r5") for name, y in outputs.items()}
    comparison = convlab.compare(MODEL, X, at_the_end)
    assert comparison
    assert "/r5 is read as channels first" in comparison.text


def test_a_layout_that_the_next_layer_does_not_expect_is_a_mistake():
    outputs = port(r1=lambda y: flat(y.clip(0), last=True).reshape(y.shape))
    comparison = convlab.compare(MODEL, X, {n: flat(y) for n, y in only("r", outputs).items()})
    assert comparison.first == "/r1"
    assert "output_layout" in comparison.text


@pytest.mark.parametrize(
    ("mode", "pads", "wrong", "mistake"),
    [
        ("constant", (2, 0), {"padding": 1}, "padding_side"),
        ("reflect", (1, 1), {"padding": 1}, "border_mode"),
        ("edge", (1, 1), {"padding": 1, "padding_mode": "reflect"}, "border_mode"),
    ],
)
def test_a_pad_counts_as_the_padding_of_its_convolution(mode, pads, wrong, mistake):
    nodes = [node("Pad", "x pads", "p", mode=mode), node("Conv", "p w", "y")]
    model = make_model(nodes, {"w": TAPS, "pads": np.array([0, 0, pads[0], 0, 0, pads[1]])}, SIGNAL)
    right = convlab.conv1d(np.pad(SIGNAL, [(0, 0), (0, 0), pads], mode), TAPS)
    assert convlab.compare(model, SIGNAL, {"y": right})
    comparison = convlab.compare(model, SIGNAL, {"y": convlab.conv1d(SIGNAL, TAPS, **wrong)})
    assert comparison.diagnosis.explanations[0].mistakes == (mistake,)


GELU = [
    node("Div", "x root", "d"),
    node("Erf", "d", "e"),
    node("Add", "e one", "a"),
    node("Mul", "x a", "m"),
    node("Mul", "m half", "y"),
]
EXACT = SIGNAL * (1 + np.vectorize(math.erf)(SIGNAL / 2**0.5)) / 2
WITH_TANH = SIGNAL * (1 + np.tanh((2 / np.pi) ** 0.5 * (SIGNAL + 0.044715 * SIGNAL**3))) / 2
POOL = node("AveragePool", "x", "y", kernel_shape=[4], strides=[4])


@pytest.mark.parametrize(
    ("nodes", "got", "said"),
    [
        (GELU, EXACT, "No layer is wrong"),
        (GELU, SIGNAL.clip(0), "activation is a ReLU"),
        (GELU, WITH_TANH, "GELU in its tanh form"),
        ([node("Relu", "x", "y")], EXACT, "the exact GELU"),
        ([node("LeakyRelu", "x", "y", alpha=0.1)], np.maximum(SIGNAL, SIGNAL / 100), "of 0.01."),
        ([POOL], SIGNAL.reshape(1, 4, 10, 4).max(3), "gives the maximum, not the average"),
        ([node("GlobalAveragePool", "x", "y")], SIGNAL.max(2, keepdims=True), "its maximum"),
    ],
)
def test_activations_and_pooling_of_a_signal(nodes, got, said):
    constants = {"root": 2**0.5, "one": 1, "half": 0.5} if nodes is GELU else {}
    model = make_model(nodes, {name: np.array(c, "f4") for name, c in constants.items()}, SIGNAL)
    assert said in words(convlab.compare(model, SIGNAL, {"y": got.astype("f4")}))


@pytest.mark.parametrize(("pads", "shift"), [((0, 2), 1), ((2, 0), -1)])
@pytest.mark.parametrize("stride", [1, 2])
def test_padding_on_another_side_before_a_tanh(pads, shift, stride):
    nodes = [node("Conv", "x w", "c", pads=[1, 1], strides=[stride]), node("Tanh", "c", "y")]
    y = np.tanh(convlab.conv1d(np.pad(SIGNAL, [(0, 0), (0, 0), pads]), TAPS, stride=stride))
    comparison = convlab.compare(make_model(nodes, {"w": TAPS}, SIGNAL), SIGNAL, {"y": y})
    assert f"every window is shifted by {shift}." in words(comparison)


@pytest.mark.parametrize(
    ("mode", "corners", "said"),
    [
        ("linear", "half_pixel", "No layer is wrong"),
        ("linear", "align_corners", "with align_corners"),
        ("linear", "asymmetric", "no half-pixel offset"),
        ("nearest", "asymmetric", "the nearest pixel"),
    ],
)
def test_another_way_to_resize(mode, corners, said):
    def model(**settings):
        resize = onnx.helper.make_node("Resize", ["x", "", "by"], ["y"], **settings)
        return make_model([resize], {"by": np.array([1, 1, 2, 3], "f4")})

    second = model(mode=mode, coordinate_transformation_mode=corners, nearest_mode="floor")
    assert said in words(convlab.compare(model(mode="linear"), X, second))


def test_a_flatten_with_the_channels_last():
    w = RNG.normal(size=(SIGNAL.size, 30)).astype("f4")
    model = make_model([node("Flatten", "x", "f"), node("Gemm", "f w", "y")], {"w": w}, SIGNAL)
    comparison = convlab.compare(model, SIGNAL, {"y": flat(SIGNAL, last=True)[None] @ w})
    assert "flattened with its channels last" in words(comparison)


def test_a_step_that_another_output_shows_to_be_right_is_not_blamed():
    before = port()["/c2"]
    outputs = port(add=lambda branch, shortcut: branch + before)
    said = words(convlab.compare(MODEL, X, only("c", outputs)))
    assert "It reads /c2 in place of /r2" in said


@pytest.mark.parametrize("kept", [np.s_[..., ::2], np.s_[..., ::2, ::2], np.s_[..., 1:]])
def test_a_dump_that_is_too_small_is_not_taken_for_a_narrower_type(kept, tmp_path):
    outputs = port()
    outputs["/c0"].tofile(tmp_path / "c0.bin")
    outputs["/c1"][kept].tofile(tmp_path / "c1.bin")
    comparison = convlab.compare(MODEL, X, tmp_path)
    assert comparison.first == "/c1"
    assert "has another shape" in words(comparison)


def test_a_flat_output_of_the_wrong_size_has_the_layout_of_the_others():
    outputs = only("c", port(c5=lambda x, w, b: conv(x, w, b, pad=0)))
    comparison = convlab.compare(MODEL, X, {n: flat(y, last=True) for n, y in outputs.items()})
    assert comparison.diagnosis.explanations[0].mistakes == ("ignored_setting",)


def test_a_layer_without_a_filter_gets_no_advice_about_one():
    model = make_model([node("Neg", "x", "n"), node("Concat", "x n", "y", axis=1)], {}, SIGNAL)
    said = words(convlab.compare(model, SIGNAL, {"y": np.hstack([-SIGNAL, SIGNAL])}))
    assert "Explained" in said
    assert not any(word in said for word in ("filter", "conv1d", "batch norm"))


def test_a_misnamed_output_does_not_pass_unseen():
    outputs = only("r", port())
    outputs["result"] = outputs.pop("/r5") + 1
    with pytest.raises(ValueError, match="'result' is no name of the model's"):
        convlab.compare(MODEL, X, outputs)


def test_bad_input_is_named(tmp_path):
    with pytest.raises(ValueError, match=r"the model takes \(1, 3, 10, 12\)"):
        convlab.compare(MODEL, np.moveaxis(X, 1, -1), port())
    with pytest.raises(ValueError, match="is empty"):
        convlab.compare(MODEL, X, tmp_path)
    with pytest.raises(FileNotFoundError):
        convlab.compare(MODEL, X, tmp_path / "dumps")

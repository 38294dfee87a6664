"""`compare` on a small residual network, and a port of it that shares no code with the tool."""

import copy

import numpy as np
import pytest

import convlab
from convlab.commands.cli import main
from convlab.diagnosis.precision import BFLOAT16
from tests.diagnosis.slips import layer

onnx = pytest.importorskip("onnx")
pytest.importorskip("onnxruntime")

RNG = np.random.default_rng(0)
X = RNG.normal(size=(1, 3, 10, 12)).astype("f4")
CONVOLUTIONS = {f"/c{i}": f"/r{i - 1}" if i else "x" for i in range(6)}  # each with its input
WEIGHTS = {
    name + part: (RNG.normal(size=shape) / 6).astype("f4")
    for name, source in CONVOLUTIONS.items()
    for part, shape in (("w", (8, 3 if source == "x" else 8, 3, 3)), ("b", 8))
}


def make_model(nodes, weights, x=X):
    ends = [onnx.helper.make_tensor_value_info("x", 1, x.shape)]
    ends.append(onnx.helper.make_tensor_value_info(nodes[-1].output[0], 1, None))
    tensors = [onnx.numpy_helper.from_array(array, name) for name, array in weights.items()]
    graph = onnx.helper.make_graph(nodes, "net", ends[:1], ends[1:], tensors)
    opset = [onnx.helper.make_opsetid("", 17)]
    return onnx.helper.make_model(graph, opset_imports=opset, ir_version=8)


def network():
    for i, (name, source) in enumerate(CONVOLUTIONS.items()):
        yield onnx.helper.make_node("Conv", [source, f"{name}w", f"{name}b"], [name], pads=[1] * 4)
        if i == 4:
            yield onnx.helper.make_node("Add", [name, "/r2"], [name := "/sum"])
        yield onnx.helper.make_node("Relu", [name], [f"/r{i}"])


MODEL = make_model(list(network()), WEIGHTS)
GAMMA = np.linspace(0.5, 2, 8)[:, None, None]


def conv(x, w, b, pad=1):
    return layer(np.pad(x, [(0, 0), (0, 0), (pad, pad), (pad, pad)]), w) + b[:, None, None]


def port(store=lambda a: a, **wrong):
    """Every tensor. `store` rounds weights and results, and `wrong` replaces a step by its name."""
    t = {"x": store(X)}
    for i, (name, source) in enumerate(CONVOLUTIONS.items()):
        operands = t[source], store(WEIGHTS[f"{name}w"]), WEIGHTS[f"{name}b"]
        y = t[name] = store(wrong.get(f"c{i}", conv)(*operands).astype("f4"))
        if i == 4:
            y = t["/sum"] = store(wrong.get("add", np.add)(y, t["/r2"]))
        t[f"/r{i}"] = store(wrong.get(f"r{i}", lambda y: y.clip(0))(y))
    return t


def only(letter, outputs):
    return {name: value for name, value in outputs.items() if name.startswith(f"/{letter}")}


def in_int8(a):
    return convlab.quantize(a, abs(a).max() / 127, 0, np.int8).dequantize()


@pytest.mark.parametrize("store", [lambda a: a, lambda a: a.astype("f2").astype("f4"), in_int8])
@pytest.mark.parametrize("names", ["", "c", "r"])
def test_a_right_port_is_not_accused(store, names):
    comparison = convlab.compare(MODEL, X, only(names, port(store)))
    assert comparison.first is None, comparison
    assert comparison
    assert "No layer is wrong" in comparison.text


@pytest.mark.parametrize(
    ("wrong", "first", "mistake"),
    [
        ({"c2": lambda x, w, b: conv(x, w[..., ::-1, ::-1], b)}, "/c2", "flipped_filter"),
        ({"c0": lambda x, w, b: conv(x * 255, w, b)}, "/c0", "scaled"),
        ({"c5": lambda x, w, b: conv(x, w, b, pad=0)}, "/c5", "ignored_setting"),
        (
            {"c3": lambda x, w, b: conv(x, w, b) * np.linspace(1, 1.0001, 8)[:, None, None]},
            "/c3",
            "channel_scale",
        ),
        ({"c4": lambda x, w, b: conv(np.roll(x, 3, 1), w, b)}, "/c4", "channel_order"),
        ({"c3": lambda x, w, b: conv(x, WEIGHTS["/c2w"], b)}, "/c3", "wrong_tensor"),
        ({"c3": lambda x, w, b: conv(x, w, b) + x}, "/c3", "wrong_tensor"),
        ({"add": lambda y, shortcut: y.clip(0) + shortcut}, "/sum", "activation"),
        ({"r1": lambda y: y}, "/r1", "missing_step"),
        ({"add": lambda y, _: y}, "/sum", "missing_step"),
    ],
)
@pytest.mark.parametrize("activations_only", [False, True])
def test_the_first_wrong_layer_and_its_cause(wrong, first, mistake, activations_only):
    outputs = port(**wrong)
    if activations_only:
        outputs, first = only("r", outputs), "/r4" if first == "/sum" else f"/r{first[2]}"
    comparison = convlab.compare(MODEL, X, outputs)
    assert comparison.first == first, comparison
    assert comparison.diagnosis.explanations[0].mistakes == (mistake,), comparison


def in_place(x, w, b):
    y = x.copy()
    for k in range(len(w)):
        y[:, k : k + 1] = conv(y, w[k : k + 1], b[k : k + 1])
    return y


def after_a_header(w):
    return np.r_[np.full(32, 1e30, "f4"), w.ravel()[:-32]].reshape(w.shape)


def in_half_sums(x, w, b):
    total = b[:, None, None]
    for kept in np.eye(w[0].size).reshape(-1, *w.shape[1:]):
        total = BFLOAT16.round(total + conv(x, w * kept, 0 * b))
    return total


def words(comparison):
    return " ".join(comparison.text.split())


@pytest.mark.parametrize(
    ("wrong", "said"),
    [
        ({"r1": lambda y: y}, "At /r1: The activation is missing"),
        (
            {"r1": lambda y: np.maximum(y, y / 7)},
            "At /r1: The activation is a leaky ReLU, with a slope of 0.143",
        ),
        ({"r3": lambda y: y / (1 + np.exp(-y))}, "At /r3: The activation is a SiLU"),
        ({"add": lambda y, _: y}, "At /sum: The shortcut is not added"),
        ({"add": lambda y, s: y + 0.3 * s}, "1 * branch + 0.3 * shortcut"),
        ({"c3": lambda x, w, b: conv(x, w, b).cumsum(1)}, "on into the next output channel"),
        ({"c3": lambda x, w, b: conv(x, 0 * w, b)}, "its bias alone"),
        ({"c3": lambda x, w, b: conv(x, after_a_header(w), b)}, "address in w is off by -32"),
        ({"c3": lambda x, w, b: conv(x, w, b) * GAMMA + b[:, None, None]}, "applied again"),
        ({"c3": lambda x, w, b: conv(x, w, 0 * b) * GAMMA}, "folded in is left out"),
        ({"c4": lambda x, w, b: conv(x, w, b) * (np.arange(12) < 8)}, "olumns from 8 on"),
        (
            {"c3": lambda x, w, b: conv(x, w * (np.arange(72) < 68).reshape(8, 3, 3), b)},
            "last 4 are left",
        ),
        (
            {"c3": lambda x, w, b: np.dstack([conv(h, w, b) for h in np.dsplit(x, 2)])},
            "5 rows high",
        ),
        ({"c3": lambda x, w, b: conv(x, np.r_[w[:2], 0 * w[2:]], b)}, "144 of the filter's 576"),
        ({"c3": lambda x, w, b: conv(x, w.round(4), b)}, "only 4 decimals"),
        (
            {"c4": lambda x, w, b: conv(x, w, b) * (np.arange(120) < 112).reshape(10, 12)},
            "pixels from 112",
        ),
        ({"r1": lambda y: np.trunc(y.clip(0))}, "fractions"),
        ({"c0": lambda x, w, b: conv(x[:, :, ::-1], w, b)}, "upside down"),
    ],
)
@pytest.mark.parametrize("names", ["", "c", "r"])
def test_a_wrong_step_is_named_whichever_tensors_are_saved(wrong, said, names):
    outputs = port(**wrong)
    assert said in words(convlab.compare(MODEL, X, only(names, outputs)))


def test_a_mistake_some_convolutions_before_the_saved_tensor():
    outputs = port(c3=lambda x, w, b: conv(x, w[..., ::-1, ::-1], b))
    comparison = convlab.compare(MODEL, X, {name: outputs[name] for name in ("/r1", "/r5")})
    assert "At /c3: The filter is turned by 180 degrees" in words(comparison)


@pytest.mark.parametrize(
    ("wrong", "said"),
    [
        (lambda x, w, b: conv(x, w, 0.2 * b), "bias is multiplied by 0.2"),
        (
            lambda x, w, b: conv(x, w, b) / abs(w).max((1, 2, 3))[:, None, None] * abs(w[0]).max(),
            "first filter's",
        ),
    ],
)
def test_an_int8_port_of_a_model_in_floats(wrong, said):
    assert said in words(convlab.compare(MODEL, X, port(in_int8, c3=wrong)))


def test_a_value_that_saturates_unseen_in_int8_is_no_mistake():
    x = np.random.default_rng(0).normal(size=(1, 3, 40, 40)).astype("f4")
    x[0, :, 9, 9], x[0, :, 5, 5], w = 7, (28, -28, 0), np.ones((3, 3, 1, 1), "f4")
    nodes = [
        onnx.helper.make_node(*n) for n in (("Conv", ["x", "w"], ["c"]), ("Add", ["c", "x"], ["y"]))
    ]
    model = make_model(nodes, {"w": w})
    for dim in model.graph.input[0].type.tensor_type.shape.dim[2:]:
        dim.dim_value = 40
    y = convlab.quantize(layer(x, w).clip(-8, 8) + x, 28 / 127, 0, np.int8)
    comparison = convlab.compare(model, x, {"y": y})
    assert comparison.first is None, comparison.text
    assert "a few values saturate" in words(comparison)


@pytest.mark.parametrize("shape", [(), (12,), (3, 1, 1)])
def test_a_constant_that_is_added(shape):
    constant = onnx.numpy_helper.from_array(np.ones(shape, "f4"))
    nodes = [onnx.helper.make_node("Constant", [], ["one"], value=constant)]
    model = make_model([*nodes, onnx.helper.make_node("Add", ["one", "x"], ["y"])], {})
    assert "constant factor: 3" in words(convlab.compare(model, X, {"y": 3 * X + 1}))


def test_a_convolution_in_place():
    assert "written over the input" in words(convlab.compare(MODEL, X, port(c3=in_place)))


@pytest.mark.parametrize("seed", range(3))
def test_no_step_is_blamed_for_noise(seed):
    noise = np.random.default_rng(seed).normal(size=(1, 8, 10, 12)) / 4**seed
    comparison = convlab.compare(MODEL, X, only("c", port(r1=lambda y: y.clip(0) + noise)))
    assert (comparison.first, comparison.diagnosis.verdict) == ("/c2", "unexplained")


def test_a_total_in_16_bits_among_layers_in_float32():
    comparison = convlab.compare(MODEL, X, port(c3=in_half_sums))
    assert comparison.first == "/c3"
    assert "add its products in float32" in words(comparison)


def test_a_photo_that_is_prepared_in_another_way_and_a_softmax():
    mean, deviation = np.float32([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])[..., None, None]
    pixels = np.float32(np.random.default_rng(1).integers(0, 256, X.shape) / 255)
    x, w, b = (pixels - mean) / deviation, WEIGHTS["/c0w"], WEIGHTS["/c0b"]
    with_alpha = np.dstack([pixels[0].transpose(1, 2, 0), np.ones((10, 12))])
    sheared = with_alpha.ravel()[: X.size].reshape(1, 10, 12, 3).transpose(0, 3, 1, 2)
    photos = {"no mean subtracted": pixels, "from -1 to 1": 2 * pixels - 1}
    for said, seen in (photos | {"with alpha": (sheared - mean) / deviation}).items():
        assert said in words(convlab.compare(MODEL, x, {"/r0": conv(seen, w, b).clip(0)}))
    nodes = [("GlobalAveragePool", ["x"], ["p"]), ("Flatten", ["p"], ["f"])]
    nodes.append(("Gemm", ["f", "w"], ["y"]))
    w = w.reshape(3, -1)
    model = make_model([onnx.helper.make_node(*node) for node in nodes], {"w": w})
    scores = x.mean((2, 3)) @ w
    softmax = np.exp(scores) / np.exp(scores).sum()
    assert "through a softmax" in words(convlab.compare(model, x, {"y": softmax}))
    assert "divided by 128, not by 120" in words(
        convlab.compare(model, x, {"y": scores / 128 * 120})
    )


def test_a_folder_of_raw_dumps_with_their_channels_last(tmp_path, capsys):
    onnx.save(MODEL, tmp_path / "net.onnx")
    X.tofile(tmp_path / "x.bin")
    (folder := tmp_path / "dump").mkdir()
    command = ["compare", *(str(tmp_path / name) for name in ("net.onnx", "x.bin", "dump"))]
    for status, outputs in enumerate([port(), port(c3=lambda x, w, b: conv(x, w, 0 * b))]):
        for name, value in only("c", outputs).items():
            value.transpose(0, 2, 3, 1).astype("f2").tofile(folder / f"_{name[1:]}.bin")
        assert main([*command, "--picture", str(tmp_path / "errors.png")]) == status
    said = capsys.readouterr().out
    assert "first wrong layer is /c3" in said
    assert "The bias is left out" in said
    assert (tmp_path / "errors.png").read_bytes().startswith(b"\x89PNG")
    (tmp_path / "net.onnx").write_bytes(b"not a model")
    assert main(command) == 2


def test_pooling_of_another_kind_or_place():
    settings = {"kernel_shape": [2, 2], "strides": [2, 2]}
    model = make_model([onnx.helper.make_node("MaxPool", ["x"], ["y"], **settings)], {})
    mean = X.reshape(1, 3, 5, 2, 6, 2).mean((3, 5))
    assert "gives the average" in convlab.compare(model, X, {"y": mean}).text
    moved = np.pad(X, [(0, 0), (0, 0), (1, 0), (1, 0)], constant_values=-9)[:, :, :10, :12]
    late = moved.reshape(1, 3, 5, 2, 6, 2).max((3, 5))
    assert "before the image is 1, not 0" in convlab.compare(model, X, {"y": late}).text


def test_names_that_the_model_lacks_are_told():
    assert "other is not compared" in convlab.compare(MODEL, X, port() | {"other": X}).text
    with pytest.raises(ValueError, match="None of the port's 1 names"):
        convlab.compare(MODEL, X, {"conv": X})


@pytest.fixture(params=["QDQ", "QOperator"])
def quantizer(request, tmp_path):
    from onnxruntime import quantization

    class Samples(quantization.CalibrationDataReader):
        def get_next(self):
            return next(samples, None)

    samples = iter([{"x": X}])

    def quantized(model):
        onnx.save(model, tmp_path / "real.onnx")
        form, path = quantization.QuantFormat[request.param], tmp_path / "int8.onnx"
        types = {"activation_type": quantization.QuantType.QUInt8, "per_channel": True}
        quantization.quantize_static(tmp_path / "real.onnx", path, Samples(), form, **types)
        return path

    return quantized


def test_a_quantized_model_as_the_port_and_as_the_model(quantizer):
    path = quantizer(MODEL)
    comparison = convlab.compare(MODEL, X, path)
    assert comparison.first is None, comparison
    assert len(comparison.layers) >= 6
    assert convlab.compare(path, X, path).layers[-1].error == 0


def test_diagnose_takes_a_quantized_model_of_one_layer(quantizer):
    path = quantizer(make_model(list(network())[:1], {k: WEIGHTS[k] for k in ("/c0w", "/c0b")}))
    stored = {t.name: onnx.numpy_helper.to_array(t) for t in onnx.load(path).graph.initializer}
    x = convlab.quantize(X, stored["x_scale"], stored["x_zero_point"], np.uint8)
    out = {"scale": stored["/c0_scale"], "zero_point": stored["/c0_zero_point"], "padding": 1}
    for flip, verdicts in (1, ("correct", "rounding")), (-1, ("explained",)):
        w = convlab.Quantized(
            stored["/c0w_quantized"][..., ::flip, ::flip], stored["/c0w_scale"], 0, 0
        )
        y = convlab.conv2d_quantized(x, w, stored["/c0b_quantized"], **out)
        for got in y, y.values, y.dequantize():
            assert convlab.diagnose(X, path, got).verdict in verdicts


def test_a_pytorch_model_and_a_second_one():
    torch = pytest.importorskip("torch")
    torch.manual_seed(0)
    nn = torch.nn
    first = [nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8), nn.ReLU(inplace=True)]
    model = nn.Sequential(*first, nn.Conv2d(8, 4, 3, groups=2), nn.Flatten(), nn.Linear(192, 40))
    assert convlab.compare(model, X, copy.deepcopy(model).half())
    assert model.training
    assert not model[1].running_mean.any()

    second = copy.deepcopy(model).eval()
    second[1].eps = 0.001
    assert convlab.compare(model, X, second).first == "1"
    comparison = convlab.compare(model, X, {"2": second[:3](torch.tensor(X))})
    assert comparison.first == "2"
    assert "At 1: The batch norm has an epsilon of 0.001, not 1e-05" in comparison.text

    second = copy.deepcopy(model)
    second[5].weight.data = second[5].weight.data.T.reshape(40, 192)
    comparison = convlab.compare(model, X, second)
    assert (comparison.first, comparison.diagnosis.verdict) == ("5", "explained")


def branched(wrong=""):
    """Halves of a tensor go separate ways and are joined, and a gate scales each channel."""
    torch = pytest.importorskip("torch")
    nn, functional = torch.nn, torch.nn.functional

    class Branched(nn.Module):
        def __init__(self):
            super().__init__()
            self.first, self.side = nn.Conv2d(3, 16, 3), nn.Conv2d(8, 8, 3, padding=1)
            self.last = nn.Conv2d(16, 8, 3)

        def forward(self, x):
            y = self.first(x)
            kept, y = (y.relu() if wrong == "silu" else y * y.sigmoid()).chunk(2, 1)
            y = self.side(y)
            y = torch.cat([kept, y if wrong == "relu" else y.relu()], 1)
            means = 20 * y.mean((2, 3), keepdim=True)
            return self.last(
                y * (functional.hardsigmoid if wrong == "gate" else torch.sigmoid)(means)
            )

    torch.manual_seed(0)
    return Branched()


@pytest.mark.parametrize(
    ("wrong", "words"),
    [("silu", "activation is a ReLU"), ("relu", "activation is missing"), ("gate", "slope of 1/6")],
)
def test_a_cause_is_followed_through_a_split_and_a_concatenation(wrong, words):
    torch = pytest.importorskip("torch")
    assert convlab.compare(branched(), X, {"last": branched()(torch.tensor(X))})
    comparison = convlab.compare(branched(), X, {"last": branched(wrong)(torch.tensor(X))})
    assert words in comparison.text


def test_a_compiled_model_keeps_its_names_and_torchscript_is_refused():
    torch = pytest.importorskip("torch")
    got = {"last": branched("relu")(torch.tensor(X))}
    assert convlab.compare(torch.compile(branched(), backend="eager"), X, got).first == "last"
    with pytest.raises(TypeError, match="TorchScript hides"):
        convlab.compare(torch.jit.script(torch.nn.Conv2d(3, 8, 3)), X, got)

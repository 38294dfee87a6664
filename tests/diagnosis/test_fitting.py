"""Mistakes with numbers in them are found by fitting, in floats and in eight bits."""

import numpy as np
import pytest

import convlab
from convlab import Quantized, quantize
from tests.diagnosis.slips import layer

RNG = np.random.default_rng(0)
X, W, B = RNG.random((1, 3, 12, 14)), RNG.normal(size=(8, 3, 3, 3)), RNG.normal(size=8)
MEAN, DEVIATION = (np.reshape(a, (3, 1, 1)) for a in ([0.485, 0.456, 0.406], [0.229, 0.224, 0.225]))
EACH = np.linspace(0.5, 1.9, 8)[:, None, None]


def port(x=X, w=W, b=B, fill=0):
    padded = np.pad(x, [(0, 0), (0, 0), (1, 1), (1, 1)], constant_values=fill)
    return layer(padded, w) + b[:, None, None]


def words(diagnosis):
    return " ".join(diagnosis.text.split())


FLOATS = {
    "constant factor: 0.1111 (1/9)": ("scaled", port() / 9),
    "constant factor, 255. The bias is right": ("scaled", port(X * 255)),
    "constant offset: 2.5": ("offset", port() + 2.5),
    "x is multiplied by 2, and an offset of -1": ("scaled offset", port(X * 2 - 1)),
    "added to every weight": ("offset", port(w=W + 0.3)),
    "on other channels": ("channel_offset", port(b=np.roll(B, 1))),
    "bias is multiplied by -1": ("channel_offset", port(b=-B)),
    "from 0.5 to 1.9": ("channel_scale", port() * EACH),
    "another epsilon": ("channel_scale channel_offset", port() * (1 - EACH / 99) + EACH[::-1] ** 2),
    "0.229, 0.224 and 0.225": ("input_scale input_offset", port(X * DEVIATION + MEAN)),
    "colours are in reverse order": ("reversed_channels input_offset", port(X[:, ::-1] - MEAN)),
    "They are interleaved": ("channel_order", port()[:, [0, 2, 4, 6, 1, 3, 5, 7]]),
    "but not their biases": ("channel_order", port(w=W[[3, 1, 2, 0, 7, 5, 4, 6]])),
    "meet the wrong weights": ("channel_order", port(X[:, [1, 2, 0]])),
    "as in a ReLU": ("channel_scale saturated", (port(b=B) * EACH).clip(0)),
    "are left out: 1": ("loop_limit", port(X * np.reshape([1, 0, 1], (3, 1, 1)))),
    "place in memory": ("bias", (port(b=0 * B).reshape(-1, 8) + B).reshape(1, 8, 12, 14)),
    "(NCHW4)": ("blocked_layout", port().reshape(1, 2, 4, 12, 14).transpose(0, 1, 3, 4, 2)),
    "blue, green, red": (
        "reversed_channels input_layout",
        port(X[:, ::-1].transpose(0, 2, 3, 1).reshape(X.shape)),
    ),
}


@pytest.mark.parametrize("said", FLOATS)
def test_a_fitted_mistake_gets_its_numbers(said):
    mistakes, got = FLOATS[said]
    x, w, b, got = (a.astype(np.float32) for a in (X, W, B, got))
    diagnosis = convlab.diagnose(x, w, got, b, padding=1)
    assert diagnosis.explanations[0].mistakes == tuple(mistakes.split()), diagnosis
    assert said in words(diagnosis)


def test_many_input_channels_in_any_order():
    rng = np.random.default_rng(1)
    x, w = rng.normal(size=(1, 48, 7, 7)).clip(0), rng.normal(size=(48, 48, 3, 3))
    order = rng.permutation(48)
    diagnosis = convlab.diagnose(x, w, layer(x[:, order], w))
    assert f"0 holds {order[0]}, 1 holds {order[1]}" in words(diagnosis)


def test_a_scale_on_the_wrong_axis_of_the_filter():
    x, w = RNG.normal(size=(1, 8, 6, 7)), RNG.normal(size=(8, 8, 3, 3))
    diagnosis = convlab.diagnose(x, w * EACH[:, None], layer(x, w * EACH))
    assert "the filter's wrong axis" in words(diagnosis)


@pytest.mark.parametrize("seed", range(5))
def test_noise_is_not_fitted(seed):
    rng = np.random.default_rng(seed)
    x, w = rng.normal(size=(1, 3, 3 + seed, 4)), rng.normal(size=(4, 3, 3, 3))
    got = layer(x, w) * 1.5 + rng.normal(size=(1, 4, 1 + seed, 2)) / 10**seed
    assert convlab.diagnose(x, w, got).verdict == "unexplained"


def test_a_layers_weight_keeps_its_layout_when_x_is_channels_last():
    torch = pytest.importorskip("torch")
    torch.manual_seed(0)
    x, conv = torch.randn(1, 3, 9, 9), torch.nn.Conv2d(3, 5, 3)
    x, y = (each.permute(0, 2, 3, 1) for each in (x, conv(x)))
    assert convlab.diagnose(x, conv, y, layout="NHWC")


XQ = quantize(X, 1 / 200, -90, np.int8)
WQ = quantize(W * EACH[:, None], abs(W * EACH[:, None]).max((1, 2, 3)) / 127, 0, np.int8, axis=0)
BQ = np.rint(B / (XQ.scale * WQ.scale)).astype(np.int32)


def integer_port(x=None, w=WQ.values, w_scale=WQ.scale, zero=7, fill=0, total=int, last=None):
    x = XQ.values.astype(int) + 90 if x is None else x
    sums = port(x, w.astype(int), BQ, fill).astype(total)
    steps = sums * (XQ.scale * w_scale / 0.15).reshape(-1, 1, 1) + zero
    return Quantized(
        (last or (lambda y: np.rint(y).clip(-128, 127)))(steps).astype(np.int8), 0.15, 7
    )


INTEGERS = {
    "Correct": integer_port(),
    "off by one step": integer_port(last=lambda y: np.floor(y).clip(-128, 127)),
    "zero point of x, -90, is not subtracted": integer_port(XQ.values.astype(int)),
    "zero point of got, 7, is not added": integer_port(zero=0),
    "constant offset": integer_port(zero=8),
    "holds 0 instead of the zero point, -90": integer_port(fill=90),
    "one scale is used for all channels": integer_port(w_scale=WQ.scale[0]),
    "x is kept in int8": integer_port((XQ.values + np.int8(90)).astype(int)),
    "int16, which has too few bits": integer_port(total=np.int16),
    "turned by 180 degrees": integer_port(w=WQ.values[..., ::-1, ::-1]),
    "as in a ReLU": integer_port(last=lambda y: np.rint(y).clip(7, 127)),
}


@pytest.mark.parametrize("said", INTEGERS)
def test_a_quantized_layer(said):
    assert said in words(convlab.diagnose(XQ, WQ, INTEGERS[said], BQ, padding=1))


def test_pairs_of_products_that_saturate():
    x, w = Quantized(np.uint8(X * 255), 1, 0), Quantized(np.int8(np.sign(W) * 120), 1, 0)
    windows = np.lib.stride_tricks.sliding_window_view(x.values[0].astype(int), (3, 3), (1, 2))
    products = np.einsum("cpqrs,kcrs->kpqrsc", windows, w.values).reshape(8, 10, 12, 27)
    pairs = np.add.reduceat(products, range(0, 27, 2), -1).clip(-(2**15), 2**15 - 1)
    assert "pmaddubsw" in convlab.diagnose(x, w, np.int32(pairs.sum(-1)[None])).text


@pytest.mark.parametrize(
    ("where", "said"),
    [(np.s_[..., ::13], "bounds test of the columns"), (np.s_[..., 1::2], "each 2x2 tile")],
)
def test_where_an_unexplained_result_is_wrong(where, said):
    got = port()
    got[where] += np.random.default_rng(0).normal(size=got[where].shape)
    assert said in words(convlab.diagnose(X, W, got, B, padding=1))


def test_one_channels_huge_bias_excuses_no_error_in_the_others():
    bias, got = np.r_[2**31 - 10**6, BQ[1:]].astype(np.int32), integer_port(fill=90)
    got.values[:, 0] = 127
    assert "instead of the zero point" in words(convlab.diagnose(XQ, WQ, got, bias, padding=1))


def test_bare_integers_are_the_sums_or_need_a_scale():
    sums = port(XQ.centred(), WQ.centred(), BQ).astype(np.int32)
    assert convlab.diagnose(XQ, WQ, sums, BQ, padding=1)
    with pytest.raises(TypeError, match="Say what they mean"):
        convlab.diagnose(XQ, WQ, integer_port().values, BQ, padding=1)
    bare = convlab.diagnose(XQ.values, WQ.values, integer_port().values, padding=1)
    assert "If these 8-bit arrays are quantized" in words(bare)


@pytest.mark.filterwarnings("ignore::UserWarning", "ignore::DeprecationWarning")
@pytest.mark.parametrize("scale", [0.1, 0.001])
def test_a_quantized_layer_of_pytorchs(scale):
    torch = pytest.importorskip("torch")
    conv = torch.ao.nn.intrinsic.quantized.ConvReLU2d(3, 8, 3, stride=2)
    w = torch.quantize_per_tensor(torch.tensor(W).float(), 0.06, 0, torch.qint8)
    conv.set_weight_bias(w, torch.tensor(B).float())
    conv.scale, conv.zero_point = scale, 20
    x = torch.quantize_per_tensor(torch.tensor(X).float(), 0.01, 5, torch.quint8)
    diagnosis = convlab.diagnose(x, conv, conv(x))
    assert diagnosis.verdict in ("correct", "rounding")
    assert ("scale is too small" in diagnosis.text) == (scale < 0.01)

import numpy as np
import pytest

import convlab
from convlab import nets, viz
from convlab.nets.loading import _build
from tests.nets.test_resnet import batch, by_taps
from tests.nets.weights import random_resnet
from tests.viz.looks import grid, texts


def small_net(**kind):
    return _build("small", {}, random_resnet(**kind))


def assert_fields_are_what_nan_reaches(layers, maps_of, x):
    """`maps_of(x)` gives each layer's maps. Spoil each row and each column of the input in turn."""
    for axis in 0, 1:
        for i in range(x.shape[2 + axis]):
            spoilt = x.copy()
            np.moveaxis(spoilt, 2 + axis, 0)[i] = np.nan
            for layer, maps in zip(layers, maps_of(spoilt), strict=True):
                reached = np.isnan(maps).any((0, 2 - axis))
                claimed = np.broadcast_to(layer.seen[axis][:, i], reached.shape)
                assert np.array_equal(claimed, reached), layer.name


@pytest.mark.parametrize("deep", [False, True])
def test_receptive_fields(deep):
    net, x = small_net(deep=deep), batch(1, 3, 37, 22)

    def maps_of(x):
        found = []
        net(x, watch=lambda layer, x, residual, y: found.append(y[0]))
        return found

    assert_fields_are_what_nan_reaches(nets.explore(net, x).layers, maps_of, x)


def send(explorer, event):
    explorer._canvas._handle_custom_msg(event, [])


def test_a_click_opens_that_cells_sum():
    explorer = nets.explore(small_net(), batch(1, 3, 64, 96), algorithm=by_taps)
    send(explorer, {"key": "layer 3"})
    send(explorer, {"key": "channel 7"})
    send(explorer, {"key": "map", "down": 0.99, "across": 0.26})
    layer = explorer.layers[3]
    assert repr(explorer).endswith("layer1.0.conv2[7,15,6]")
    assert explorer._canvas.selected == "y0.7.15.6"
    assert f"17{viz.text.TIMES}27 pixels, from (47, 11)" in texts(explorer)
    for (_, *cell), shown in grid(explorer, "y").items():
        total = max(0, float(shown.text) + layer.sum.residual[*cell])
        assert total == pytest.approx(layer.maps[*cell], abs=0.01)
    send(explorer, {"step": [1, -1]})
    assert repr(explorer).endswith("[7,15,5]")
    explorer._canvas.selected = "y0.6.14.7"
    assert repr(explorer).endswith("[6,14,7]") and explorer._controls["channel"].value == 6


def test_the_chosen_cell_goes_with_a_window_that_a_slider_moves():
    explorer = nets.explore(small_net(), batch(1, 3, 64, 96), select=(0, 13, 14))
    assert repr(explorer).endswith("conv1[0,13,14]")
    for slider in explorer._slider_line.children:
        slider.value = slider.max
        cell = repr(explorer).rpartition("[")[2]
        assert any(line.startswith(f"y[0,{cell} = ") for line in texts(explorer))
    assert repr(explorer).endswith(",30,46]")


def test_every_layer_opens_and_the_still_is_saved(tmp_path):
    explorer = nets.explore(small_net(bottleneck=True, groups=4), viz.photo()[..., 0])
    explorer._controls["filters"].value = True
    for i, layer in enumerate(explorer.layers):
        explorer._controls["layer"].value = i
        assert f"open at {layer.name}[" in repr(explorer) and layer.name in explorer.table()
        assert bool(grid(explorer, "y")) == ("pool" not in layer.name)
    assert {"receptive field", "sum y"} <= set(texts(explorer.still()))
    for suffix in "png", "svg", "html":
        explorer.save(tmp_path / f"net.{suffix}")
    assert "receptive field" in (tmp_path / "net.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"layer": "conv9"}, "The layers are conv1, maxpool"),
        ({"select": (8, 0, 0)}, "not an index"),
        ({"model": "resnet18"}, "nets.load"),
    ],
)
def test_bad_arguments_are_explained(options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        nets.explore(**{"model": small_net(), "photo": batch(1, 3, 9, 9)} | options)


def test_a_pytorch_twin_has_the_same_costs_fields_and_maps():
    torch = pytest.importorskip("torch")
    from torch.utils.flop_counter import FlopCounterMode

    from tests.nets.reference import torch_resnet

    model, x = torch_resnet(random_resnet()), batch(1, 3, 70, 45)
    with FlopCounterMode(display=False) as counter:
        model(torch.tensor(x))
    ours = {layer.name: layer for layer in nets.explore(small_net(), x).layers}
    for twin in model, convlab.pytorch.swap(torch_resnet(random_resnet())):
        theirs = {layer.name: layer for layer in nets.explore(twin, torch.tensor(x[0])).layers}
        for layers in ours, theirs:
            assert sum(layer.flops for layer in layers.values()) == counter.get_total_flops()
        assert sum(one.weight_bytes for one in theirs.values()) == sum(
            p.nbytes for p in twin.parameters()
        )
        a, b = ours["layer2.0.conv2"], theirs["layer2.0.act"]
        np.testing.assert_allclose(a.maps, b.maps, atol=1e-4)
        assert a.seen.box(3, 2) == b.seen.box(3, 2) and b.sum.layer == "layer2.0.conv2"
        assert theirs["conv1"].maps.min() < 0 and theirs["bn1"].maps.min() < 0  # ReLU is in place


def test_receptive_fields_in_anyones_pytorch_model():
    torch = pytest.importorskip("torch")
    nn, F = torch.nn, torch.nn.functional

    class Model(nn.Module):
        def __init__(self):
            super().__init__()
            self.a = nn.Conv2d(1, 4, (3, 2), (1, 2), 1, (2, 1), padding_mode="reflect")
            self.pool, self.norm = nn.MaxPool2d(3, 2, ceil_mode=True), nn.LayerNorm(4)
            self.up = nn.ConvTranspose2d(4, 4, 3, 2, 1, 1, groups=2)
            self.b, self.whole = nn.Conv2d(8, 2, 1), nn.GroupNorm(1, 2)
            self.fc = nn.LazyLinear(3)

        def forward(self, x):
            x = self.pool(self.a(x))
            x = self.norm(x.permute(0, 2, 3, 1)).permute(0, 3, 1, 2)
            x = torch.cat([self.up(x), F.interpolate(x, scale_factor=2).flip(3)], 1)
            x = self.b(x[:, :, 1:])
            self.whole(x)
            return self.fc(x.flatten(1))

    model, x = Model(), batch(1, 1, 15, 18)
    explorer = nets.explore(model, x)
    assert [layer.name for layer in explorer.layers] == [
        "a",
        "pool",
        "norm",
        "up",
        "b",
        "whole",
        "fc",
    ]
    assert_fields_are_what_nan_reaches(
        explorer.layers, lambda x: [one.maps for one in nets.explore(model, x).layers], x
    )
    for i in 0, 3, 6:
        explorer._controls["layer"].value = i
        for (_, *cell), shown in grid(explorer, "y").items():
            if not shown.dashed:
                assert float(shown.text) == pytest.approx(explorer.layers[i].maps[*cell], abs=0.01)


def test_a_field_that_cannot_be_followed_is_said_to_be_unknown():
    nn = pytest.importorskip("torch").nn
    model = nn.Sequential(nn.Flatten(2), nn.Unflatten(2, (9, 4)), nn.Conv2d(3, 2, 3))
    explorer = nets.explore(model, batch(1, 3, 6, 6))
    assert "unknown after flatten" in texts(explorer)
    explorer._controls["layer"].value = 0
    assert "is not a stack of maps" in " ".join(texts(explorer))


@pytest.mark.parametrize("mode", ["zeros", "reflect", "circular", "transposed"])
def test_explore_reads_a_layers_settings(mode):
    torch = pytest.importorskip("torch")
    if mode == "transposed":
        layer = torch.nn.ConvTranspose2d(2, 2, (2, 3), (2, 1), (0, 1), (1, 0), groups=2)
    else:
        layer = torch.nn.Conv2d(2, 4, (2, 3), (2, 1), 1, (2, 1), 2, padding_mode=mode)
    x = torch.randn(2, 4, 5)
    y, cells = layer(x[None]).detach(), grid(convlab.explore(x, layer), "y")
    for index in np.ndindex(*y.shape):
        assert float(cells[index].text) == pytest.approx(y[index].item(), abs=0.01)

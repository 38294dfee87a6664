import re
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import convlab
from convlab import ShapeError, explore
from convlab.viz.style import LIT, PADDING, PAGE
from convlab.viz.text import TIMES, number
from tests.problems import problems
from tests.viz.looks import W, X, assert_tidy, cells, grid, lit, texts

PANELS = "memory", "im2col", "groups", "threads"
FEW = settings(max_examples=15)


def assert_shows(explorer, tensor, array):
    shown = {index: cell.text for index, cell in grid(explorer, tensor).items()}
    assert shown == {index: number(array[index]) for index in shown}
    return set(shown)


def call_shown(explorer, module):
    lines = texts(explorer)
    start = next(i for i, line in enumerate(lines) if line.startswith(f"{module}.conv"))
    for end in range(start + 1, len(lines) + 1):  # a long call is wrapped
        call = "\n".join(lines[start:end])
        if call.count("(") + call.count("[") == call.count(")") + call.count("]"):
            return call
    raise AssertionError(lines)


def run_call(explorer, module, **names):
    """The result of the call on show, as a NumPy array with the same memory strides."""
    if module == "F":
        torch = pytest.importorskip("torch")
        names |= {"torch": torch, "F": torch.nn.functional}
    y = eval(call_shown(explorer, module), {"convlab": convlab} | names)
    return y.detach().numpy() if hasattr(y, "detach") else y


def both_ways(problem, transposed, **more):
    """The explorer, the function that it pictures, and its x and w."""
    x = problem.image(problem.dy if transposed else problem.x)
    w = problem.filter(problem.w)
    options = problem.options | {"bias": problem.bias}
    if transposed:
        options["bias"] = None if problem.bias is None else np.arange(problem.x.shape[1])
        options["output_padding"] = tuple(step - 1 for step in options["stride"])
    function = convlab.conv_transpose2d if transposed else convlab.conv2d
    explorer = explore(x, w, **options, transposed=transposed, **more)
    return explorer, lambda x, w: function(x, w, **options), x, w, options["bias"]


def test_the_forum_sum_is_spelt_out():
    explorer = explore(X, W)
    assert "y[0,0,0,0] = 764 = 166 + 598" in texts(explorer)
    assert "c=1: 598 = 10*7 + 11*11 + 13*13 + 14*17".replace("*", TIMES) in texts(explorer)
    assert lit(explorer, "x") == set(np.ndindex(1, 2, 2, 2))
    assert repr(explorer) == (
        "Explorer of convlab.conv2d(x, w): x (1, 2, 3, 3), w (1, 2, 2, 2) -> y (1, 1, 2, 2)"
    )


@FEW
@given(problems(), st.booleans(), st.data())
def test_values_links_and_calls_match_the_convolution(problem, transposed, data):
    explorer, function, x, w, bias = both_ways(problem, transposed)
    y = function(x, w)
    outputs = assert_shows(explorer, "y", y)
    assert_shows(explorer, "x", x), assert_shows(explorer, "w", w)
    called = eval(
        call_shown(explorer, "convlab"), {"convlab": convlab, "x": x, "w": w, "bias": bias}
    )
    assert np.array_equal(called, y)
    for line, axis in zip([t for t in texts(explorer) if "dilation*" in t], "HW", strict=True):
        *_, filled, result = line.split(" = ")
        assert eval(filled) == int(result) == y.shape[problem.layout.index(axis)]

    # An input lights just the outputs that it can change. A window may leave some taps out.
    inputs = grid(explorer, "x")
    for index in data.draw(st.permutations(list(inputs)))[:3]:
        impulse = np.zeros(x.shape)
        impulse[index] = 1
        moved = function(impulse, np.ones(w.shape)) != function(0 * impulse, np.ones(w.shape))
        fed = {at for at in outputs if moved[at]}
        assert lit(explorer, "y", inputs[index].key) == fed
        for at in list(fed)[:1]:
            assert index in lit(explorer, "x", grid(explorer, "y")[at].key)


@FEW
@given(problems(), st.booleans())
def test_every_written_sum_is_true(problem, transposed):
    explorer, *_ = both_ways(problem, transposed)
    for cell in list(grid(explorer, "y").values())[::7]:
        headline, *lines = explorer._scene.selections[cell.key].notes["sum"]
        _, *sides = re.sub(r" \(.*?\)", "", headline).split(" = ")
        assert {eval(side) for side in sides} == {int(cell.text)}
        for share, products in re.findall(r"=\d+: (\S+) = ([^ck]+)", " ".join(lines)):
            assert eval(products.replace(TIMES, "*")) == int(share)


@FEW
@given(problems(), st.booleans())
def test_the_pytorch_call_gives_the_same_result(problem, transposed):
    explorer, function, x, w, bias = both_ways(problem, transposed)
    assert np.array_equal(run_call(explorer, "F", x=x, w=w, bias=bias), function(x, w))


@pytest.mark.parametrize("module", ["convlab", "F"])
@pytest.mark.parametrize("kind", ["reversed", "mixed", "integer tensors", "tensor and list"])
def test_the_calls_run_on_whatever_the_caller_gave(module, kind):
    tensor = pytest.importorskip("torch").tensor if "tensor" in kind else None
    x, w = {
        "reversed": lambda: (X[:, ::-1], W[..., ::-1]),
        "mixed": lambda: (X.astype(np.uint8), W.astype(np.float32)),
        "integer tensors": lambda: (tensor(X), tensor(W)),
        "tensor and list": lambda: (tensor(X).float().requires_grad_(), W.tolist()),
    }[kind]()
    explorer = explore(x, w, dilation=2, padding=1)
    for layout in "NCHW", "NHWC":
        explorer._controls["layout"].value = layout
        assert_shows(explorer, "y", run_call(explorer, module, x=x, w=w))


@pytest.mark.parametrize("mode", ["reflect", "replicate", "circular"])
@pytest.mark.parametrize("module", ["convlab", "F"])
def test_the_calls_of_a_layer_have_its_padding_mode(mode, module):
    torch = pytest.importorskip("torch")
    torch.manual_seed(0)
    layer = torch.nn.Conv2d(2, 3, (3, 2), padding=(2, 1), padding_mode=mode).double()
    x = torch.tensor(X[0]).double()
    explorer = explore(x, layer)
    assert "w, bias = layer.weight, layer.bias" in texts(explorer)
    y = run_call(explorer, module, x=x, w=layer.weight, bias=layer.bias)
    assert np.allclose(y[0], layer(x).detach())
    assert_shows(explorer, "y", y)


def test_a_border_shows_the_pixels_that_it_copies():
    explorer = explore(X[0, 0], [[1, 0]], padding=1, padding_mode="reflect")
    border = {index: int(cell.text) for index, cell in grid(explorer, "padding").items()}
    assert (border[-1, -1], border[3, 1]) == (5, 5) and border[0, 3] == 2
    assert_shows(explorer, "y", np.pad(X[0, 0], 1, "reflect")[:, :-1])
    explorer._controls["padding"].value = 3
    assert "at most 2" in explorer._canvas.error


CHANGES = {
    "layout": st.sampled_from(["NCHW", "NHWC"]),
    "groups": st.integers(1, 3),
    "flip": st.booleans(),
} | {letter: st.integers(1, 4) for letter in "NCKHWPQRS"}


@pytest.mark.parametrize("module", ["convlab", "F"])
@settings(max_examples=40)
@given(
    st.sampled_from([(X, W, [5]), (X[0, 0].tolist(), W[0, 0].tolist(), None)]),
    st.sampled_from(["NCHW", "NHWC"]),
    st.booleans(),
    st.fixed_dictionaries({}, optional=CHANGES),
)
def test_the_call_reproduces_the_picture_after_any_change(module, arrays, layout, back, changes):
    x, w, bias = arrays
    if bias:
        x, bias = (X[:, :1], [5, 6]) if back else (X, bias)
        x, w = (x, w) if layout == "NCHW" else (x.transpose(0, 2, 3, 1), w.transpose(0, 2, 3, 1))
    explorer = explore(x, w, bias, layout=layout, transposed=back)
    for name in sorted(changes.keys() & explorer._controls.keys()):
        explorer._controls[name].value = changes[name]
    assert_shows(explorer, "y", run_call(explorer, module, x=x, w=w, bias=bias))


@settings(max_examples=30)
@given(st.permutations(range(4)), st.fixed_dictionaries({}, optional=CHANGES))
def test_the_calls_arrays_have_the_memory_strides_on_show(order, changes):
    x, w = X.transpose(order).copy().transpose(np.argsort(order)), np.concatenate([W, W])
    explorer = explore(x, w, panels="memory")
    for name in sorted(changes.keys() & explorer._controls.keys()):
        explorer._controls[name].value = changes[name]
    spy = SimpleNamespace(
        viz=convlab.viz, conv2d=lambda *arrays, **more: (*arrays, convlab.conv2d(*arrays, **more))
    )
    for name, array in zip(
        "xwy", run_call(explorer, "convlab", convlab=spy, x=x, w=w), strict=True
    ):
        strides = tuple(step // array.itemsize for step in array.strides)
        assert f"{name}: memory strides {strides}, in elements" in texts(explorer)


@FEW
@given(st.sampled_from([0.5, 0.125, 1 / 3, 1e-4, 1000.5, 123456789]), st.integers(0, 99))
def test_a_drawn_sum_adds_up_or_is_marked_as_rounded(scale, seed):
    w = np.random.default_rng(seed).integers(-20, 20, W.shape) * scale
    explorer = explore(X, w)
    for line in texts(explorer):
        if re.match(r"y\[|c=\d:", line) and " + " in line and "\N{ALMOST EQUAL TO}" not in line:
            *_, total, terms = re.split(" = |: ", line.replace(TIMES, "*"))
            assert eval(terms) == pytest.approx(float(total), rel=1e-9)
    y = convlab.conv2d(X, w)
    exact = all(
        float(cell.text) == pytest.approx(array[index], rel=1e-12)
        for name, array in {"w": w, "y": y}.items()
        for index, cell in grid(explorer, name).items()
    )
    assert exact != any("rounded" in line for line in texts(explorer))


def test_halves_are_drawn_exactly_and_thirds_are_marked():
    halves, thirds = (convlab.viz.partial_maps(X, np.where(W == 7, n, W)) for n in (7.5, 22 / 3))
    assert repr(halves).endswith("769.5 = 166.5 + 603")
    for picture in thirds, convlab.viz.gather_scatter(X[0, 0], [[1 / 3]]):
        assert "Numbers are rounded, so a sum may not add up exactly." in texts(picture)


@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize("groups", [3, 5, 16])
def test_each_way_out_of_impossible_groups_works(groups, transposed):
    for way in r"Set (groups) to (\d+)", r"([CK]) to (\d+)":
        explorer = explore(X, np.ones((2, 2, 2, 2)), transposed=transposed)
        explorer._controls["groups"].value = groups
        for name, value in re.findall(way, explorer._canvas.error):
            assert explorer._canvas.error
            explorer._controls[name].value = int(value)
        assert explorer._canvas.error == ""


@settings(max_examples=6)
@given(problems(), st.booleans(), st.sampled_from([5, (3, 2), np.array([2, 4])]))
def test_nothing_overlaps_with_every_panel(problem, transposed, block):
    assert_tidy(both_ways(problem, transposed, panels=PANELS, block=block)[0])


def test_a_weight_lights_its_whole_map_and_plain_arrays_keep_two_indices():
    explorer = explore(np.ones((3, 4)), [[1, 2]], select=("w", (0, 1)))
    assert lit(explorer, "y") == set(np.ndindex(3, 3))
    assert lit(explorer, "x") == {(i, j + 1) for i, j in np.ndindex(3, 3)}


def test_unread_pixels_are_grey():
    pixels = grid(explore(np.ones((1, 6)), np.ones((1, 3)), stride=2), "x")
    assert [index for index, cell in pixels.items() if cell.colour == PADDING] == [(0, 5)]


def test_the_memory_panel_reads_real_strides():
    channels_last = X.transpose(0, 2, 3, 1).copy().transpose(0, 3, 1, 2)
    w = np.concatenate([W, W])
    assert "with x at 0, 1, 3, 4, 9, 10, 12, 13" in texts(explore(X, w, panels="memory"))
    shown = texts(explore(channels_last, w, panels="memory"))
    assert "with x at 0, 1, 2, 3, 6, 7, 8, 9" in shown
    y = convlab.conv2d(channels_last, w)
    assert f"y: memory strides {tuple(step // 8 for step in y.strides)}, in elements" in shown


def test_the_im2col_panel_is_the_matrix_that_im2col_returns():
    explorer = explore(
        X, W, padding=1, stride=2, panels="im2col", grids=False, select=("y", (0, 0, 1, 0))
    )
    entries = [cell for cell in cells(explorer) if cell.key.startswith("m")]
    cols = convlab.im2col(X, 2, 2, 1)[0]
    assert [int(cell.text) for cell in entries] == cols.ravel().tolist()
    assert [int(cell.text) for cell in entries if cell.shade == LIT] == cols[:, 2].tolist()
    assert not grid(explorer, "x")


def test_the_transposed_im2col_panel_folds_into_the_output():
    dy, w = np.arange(8).reshape(1, 2, 2, 2), np.arange(8).reshape(2, 1, 2, 2)
    explorer = explore(dy, w, transposed=True, panels="im2col")
    entries = [int(cell.text) for cell in cells(explorer) if cell.key.startswith("m")]
    folded = convlab.col2im(np.reshape(entries, (1, 4, 4)), (1, 1, 3, 3), 2)
    assert np.array_equal(folded, convlab.conv_transpose2d(dy, w))


def test_the_group_grid_lights_the_channels_of_the_selected_filter():
    x, w = np.ones((1, 4, 2, 2)), np.ones((6, 2, 1, 1))
    explorer = explore(x, w, groups=2, panels="groups", select=("y", (0, 4, 0, 0)))
    squares = [cell for cell in cells(explorer) if cell.key.startswith("g")]
    assert len(squares) == 12
    assert [cell.key for cell in squares if cell.shade == LIT] == ["g4.2", "g4.3"]


@pytest.mark.parametrize(
    ("block", "owner", "threads"),
    [
        (8, "blockIdx.x = 3, threadIdx.x = 4", 32),
        ((4, 2), "blockIdx = (0, 1, 1), threadIdx = (3, 0)", 64),
    ],
)
def test_each_thread_is_drawn_once_and_the_spare_ones_are_idle(block, owner, threads):
    x, w = np.ones((1, 1, 3, 5)), np.ones((2, 1, 1, 1))
    explorer = explore(x, w, panels="threads", block=block, select=("y", (0, 1, 2, 3)))
    drawn = [cell for cell in cells(explorer) if ":" in cell.text]
    assert len(drawn) == len({cell.text for cell in drawn}) == threads
    assert sum(cell.dashed for cell in drawn) == threads - 30
    assert f"y[0,1,2,3]: {owner}" in texts(explorer)


def test_a_real_layer_shows_a_window_that_moves_and_says_what_it_leaves_out():
    rng = np.random.default_rng(0)
    x = np.broadcast_to(rng.integers(-9, 9, (1, 64, 224, 224), np.int8), (8, 64, 224, 224))
    w = rng.integers(-9, 9, (16, 64, 3, 3))
    explorer = explore(x, w, padding=1, panels=PANELS)
    assert any("1 of N=8, 3 of C=64" in line for line in texts(explorer))
    assert any("(61 more channels)" in line for line in texts(explorer))
    for slider in explorer._slider_line.children:
        slider.value = slider.max
    corner = convlab.conv2d(x[7:, :, -3:, -3:], w, padding=1)[0, 15, -1, -1]
    assert grid(explorer, "y")[7, 15, 223, 223].text == str(corner)
    explorer._controls["stride"].value = 2
    (slider,) = (one for one in explorer._slider_line.children if one.description == "from p")
    assert (slider.max, slider.value) == (108, 108)
    assert (7, 15, 111, 111) in grid(explorer, "y")
    assert_tidy(explorer)


@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize(
    ("taps", "options"),
    [
        (7, {"stride": 2, "padding": 3}),
        (16, {"stride": 16, "flip": True}),
        (3, {"dilation": 12, "padding": 12}),
        (1, {"stride": 5, "padding": 30}),
    ],
)
def test_windows_on_wide_filters_hold_true_values(taps, options, transposed):
    rng = np.random.default_rng(0)
    x, w = rng.integers(-9, 9, (1, 4, 40, 33)), rng.integers(-9, 9, (4, 4, taps, taps))
    y = (convlab.conv_transpose2d if transposed else convlab.conv2d)(x, w, **options)
    explore(x, w, **options, transposed=transposed, panels=PANELS)  # may start in the padding
    for tensor, index in ("y", (0, 3, 0, 0)), ("x", (0, 2, 15, 10)), ("w", (3, 3, taps - 1, 0)):
        explorer = explore(x, w, **options, transposed=transposed, select=(tensor, index))
        assert_shows(explorer, "y", y)
        assert explorer._scene.drawing.width <= PAGE + 20
        assert lit(explorer, tensor) == {index}


def test_odd_numbers_stay_readable():
    x = np.array([[np.nan, -np.inf, 1e-9, -0.123456], [1e300, 123456789.0, -0.0, 2.5]])
    explorer = explore(x, [[1.0]])
    shown = [cell.text for cell in grid(explorer, "y").values()]
    assert shown == ["NaN", "-inf", "1e-9", "-0.123", "1e300", "1.2e8", "0", "2.5"]
    assert_tidy(explorer)
    assert "y[0,0] = 9007199254740993" in texts(explore([[2**53 + 1]], [[1]]))


@pytest.mark.parametrize("transposed", [False, True])
def test_a_nan_weight_spreads_as_in_the_convolution(transposed):
    x, w = np.ones((3, 3)), np.array([[np.nan, 1], [1, 1]])
    function = convlab.conv_transpose2d if transposed else convlab.conv2d
    explorer = explore(x, w, stride=2, padding=1, transposed=transposed)
    assert_shows(explorer, "y", function(x, w, stride=2, padding=1))


def test_controls_crop_and_repeat_but_bring_the_original_back():
    explorer = explore(X, W, bias=[5])
    for name, value in {"K": 2, "H": 4, "W": 2, "groups": 2}.items():
        explorer._controls[name].value = value
    x, w = X[:, :, [0, 1, 2, 0], :2], W[[0, 0], :1]
    assert len(assert_shows(explorer, "y", convlab.conv2d(x, w, [5, 5], groups=2))) == 6
    assert "Your arrays are cropped or repeated to these sizes." in texts(explorer)
    for name, value in {"groups": 1, "K": 1, "H": 3, "W": 3}.items():
        explorer._controls[name].value = value
    assert texts(explorer) == texts(explore(X, W, bias=[5]))


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"groups": 3}, ShapeError, "must divide"),
        ({"bias": [1, 2]}, ShapeError, "bias has shape"),
        ({"panels": "tape"}, ValueError, "'memory', 'im2col'"),
        ({"grids": False}, ValueError, "nothing to draw"),
        ({"labels": "abc"}, ValueError, "three titles"),
        ({"output_padding": 1}, ShapeError, "transposed=True"),
        ({"block": (64, 32)}, ShapeError, "1024 threads"),
        ({"select": (0, 0, 1, 1)}, ValueError, "select must be like"),
        ({"select": ("y", (0, 0, 2, 0))}, ShapeError, "not an index"),
        ({"x": X[:0]}, ShapeError, "empty"),
        ({"x": X * 2**58}, OverflowError, "int64"),
    ],
)
def test_bad_arguments_are_explained(options, error, message):
    with pytest.raises(error, match=message):
        explore(**{"x": X, "w": W} | options)


def test_groups_must_divide_the_channels_of_a_transposed_result():
    explorer = explore(np.ones((1, 2, 2, 2)), np.ones((2, 3, 1, 1)), transposed=True)
    explorer._controls["groups"].value = 2
    assert "must divide both C=3" in explorer._canvas.error


def test_a_pytorch_layer_can_be_explored_as_it_is():
    torch = pytest.importorskip("torch")
    layer, x = torch.nn.Conv2d(2, 3, 2, dtype=torch.float64), torch.rand(1, 2, 3, 3).double()
    assert_shows(explore(x, layer.weight, layer.bias), "y", layer(x).detach().numpy())

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

from convlab import ShapeError, explore_layout, viz
from convlab.viz.memory import memory_of
from convlab.viz.scene import Bitmap, Line
from convlab.viz.style import LIT, series
from convlab.viz.text import TIMES
from tests.viz.looks import assert_tidy, cells, grid, lit, marks, texts

# Each value is its own address, so a picture of any view can be checked against itself.
A = np.arange(24).reshape(1, 2, 3, 4)
VIEWS = {
    "whole": A,
    "sliced": A[:, 1:, ::2, 1:3],
    "reversed": A[:, ::-1, :, ::-1],
    "permuted": A.transpose(0, 2, 3, 1),
    "broadcast": np.broadcast_to(A[0, 1, 1], (3, 4)),
    "windows": sliding_window_view(A[0, 1], (2, 2)),
    "line": A.ravel()[3::5],
    "scalar": A[0, 1, 1, 2, ...],
    "large": np.arange(10**5).reshape(10, 100, 100)[2:, ::-3, 7:],
}


def assert_addresses_are_the_values(explorer, array, tensor="x"):
    for index, cell in grid(explorer, tensor).items():
        assert int(cell.text) == array[index]
        line = explorer._scene.selections[cell.key].notes["as given"][0]
        working, address = line.split(" is at ")[1].split(" = ")
        assert eval(working.replace(TIMES, "*")) == int(address) == array[index]
        slots = [c for c in cells(explorer, cell.key) if c.key.startswith("@") and c.shade == LIT]
        assert [slot.text for slot in slots] == [cell.text]


@pytest.mark.parametrize("view", VIEWS.values(), ids=VIEWS)
def test_any_view_is_wired_to_its_real_addresses(view):
    explorer = explore_layout(view)
    assert_addresses_are_the_values(explorer, view)
    assert len(marks(explorer, Line)) == len(grid(explorer, "x")) > 0
    assert f"memory strides {tuple(step // 8 for step in view.strides)}" in repr(explorer)
    assert_tidy(explorer)


def test_overlapping_windows_light_every_cell_on_one_address():
    explorer = explore_layout(sliding_window_view(np.arange(6), 3), select=(1, 1))
    assert lit(explorer, "x") == {(0, 2), (1, 1), (2, 0)}


def test_view_or_copy():
    assert "a view of a buffer of 24 elements" in repr(explore_layout(A[0, 1]))
    assert "owns its 12 elements" in repr(explore_layout(A[0, 1].copy()))
    assert "owns its 2 elements" in repr(explore_layout([1, 2]))


def test_a_field_of_a_record_is_counted_in_bytes():
    records = np.zeros(3, [("flag", "u1"), ("value", "f4")])
    explorer = explore_layout(records["value"], select=(2,))
    assert f"x[2] = 0 is at 1 + 2{TIMES}5 = 11" in texts(explorer)
    assert "memory strides (5,) bytes" in texts(explorer)


@pytest.mark.parametrize("name", ["whole", "sliced", "reversed", "permuted", "windows"])
def test_the_three_conversions_are_what_numpy_does(name):
    x = VIEWS[name]
    explorer = explore_layout(x, to="NHWC")
    lines = repr(explorer).splitlines()[1:]
    for step, line in zip(["permute", "re-layout", "reshape"], lines, strict=True):
        real = eval(line.split(":")[0])
        assert {at: int(cell.text) for at, cell in grid(explorer, step).items()} == dict(
            np.ndenumerate(real)
        )
        assert str(tuple(stride // 8 for stride in real.strides)) in line.split("strides")[1]
        assert ("a view" in line) == np.shares_memory(real, x)
    followed = grid(explorer, "x")[0, 0, 1, 1]
    assert {c.text for c in cells(explorer, followed.key) if c.shade == LIT} == {followed.text}
    assert_tidy(explorer)


def test_only_reshape_scrambles_the_photo():
    photo = viz.photo()
    explorer = explore_layout(photo, "hwc", to="chw")
    same = [np.array_equal(bitmap.pixels, photo) for bitmap in marks(explorer, Bitmap)]
    assert same == [True, True, True, False]
    assert_tidy(explorer)


def test_each_form_of_a_large_array_shows_the_selected_element_and_its_neighbours_channels():
    x = np.arange(3 * 20 * 30).reshape(1, 3, 20, 30)
    explorer = explore_layout(x, to="NHWC", select=(0, 2, 7, 11))
    for step in "permute", "re-layout", "reshape":
        shown = grid(explorer, step)
        assert [int(shown[at].text) for at in lit(explorer, step)] == [x[0, 2, 7, 11]]
        assert all(cell.colour == series(int(cell.text) // 600) for cell in shown.values())


def test_a_huge_array_opens_on_a_window():
    huge = np.broadcast_to(np.arange(224), (512, 64, 224, 224))
    explorer = explore_layout(huge, select=(7, 63, 223, 100))
    assert "A window on 1 of N=512, 3 of C=64, 4 of H=224, 4 of W=224." in texts(explorer)
    assert grid(explorer, "x")[7, 63, 223, 100].text == "100"
    explorer._controls["to"].value = "NHWC"
    assert "Slice it" in explorer._canvas.error


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"layout": "CHW"}, "4 different letters"),
        ({"layout": "NCHH"}, "4 different letters"),
        ({"layout": "N<HW"}, "from A to Z"),
        ({"to": "KCRS"}, "in another order"),
        ({"select": (0, 0)}, "not an index"),
        ({"array": np.ones((1,) * 9)}, "at most 8"),
        ({"array": []}, "empty"),
    ],
)
def test_bad_arguments_are_explained(options, message):
    with pytest.raises(ShapeError, match=message):
        explore_layout(**{"array": A} | options)


def test_pytorch_strides():
    torch = pytest.importorskip("torch")
    t = torch.arange(24.0, requires_grad=True).reshape(1, 2, 3, 4)
    for view in t[:, 1:, ::2], t.permute(0, 2, 3, 1), t[0, 1].unfold(1, 2, 1), t.bfloat16()[0, 1]:
        assert_addresses_are_the_values(explore_layout(view), view)
    channels_last = torch.zeros(1, 3, 12, 12).contiguous(memory_format=torch.channels_last)
    assert "(432, 1, 36, 3), owns its 432" in repr(explore_layout(channels_last))


@pytest.mark.gpu
def test_cupy_strides():
    import cupy

    on_gpu, part = cupy.asarray(A), np.s_[:, ::-1, 1:, ::2]
    assert memory_of(on_gpu[part]) == memory_of(A[part])
    assert_addresses_are_the_values(explore_layout(on_gpu[part]), A[part])


def status(array, **options):
    return repr(explore_layout(array, **options)).splitlines()[-1]


COPIES = {
    "reshape": lambda a: a.T.reshape(-1),
    "list": lambda a: a[:, :, :, [2, 0]],
    "roll": lambda a: np.roll(a, 1),
    "tile": lambda a: np.tile(a, 2),
    "chain": lambda a: a.transpose(0, 2, 3, 1).copy().transpose(0, 3, 1, 2),
}


@pytest.mark.parametrize("copy", COPIES.values(), ids=COPIES)
def test_a_copy_with_a_base_is_not_called_a_view(copy):
    made = copy(A)
    earlier = explore_layout(made)  # as a notebook keeps it when its cell is run again
    assert repr(earlier) == status(made)
    assert "view" not in status(made) and "a copy" in status(A, to=copy)
    assert "a view" in status(made[...])


def test_what_is_channels_last_already_is_not_copied():
    x = COPIES["chain"](A)
    line = status(x, to="channels_last")
    assert line.endswith("no copy: it is in that order already; channels_last")
    assert np.shares_memory(eval(line.split(":")[0]), x)
    assert "a copy" in status(x, to="contiguous_format")
    assert status(A[:, :1].copy()).endswith("both contiguous and channels_last")


def test_pytorchs_words_and_calls_are_what_pytorch_does():
    torch = pytest.importorskip("torch")
    last = torch.channels_last
    plain = torch.arange(24.0).reshape(1, 2, 3, 4)
    tensors = plain, plain.contiguous(memory_format=last), plain[:, :1], plain[..., ::2]
    words = {
        (True, False): "contiguous",
        (False, True): "channels_last",
        (True, True): "both contiguous and channels_last",
        (False, False): "neither contiguous nor channels_last",
    }
    for x in *tensors, plain[..., :1, :1].clone(), plain[:, :1].expand(2, 3, 3, 4):
        for to in "NHWC", "CHWN", last, torch.contiguous_format:
            given, *lines = repr(explore_layout(x, to=to)).splitlines()
            for line in given, *lines:
                real = eval(line.split(":")[0])
                assert f"memory strides {real.stride()}" in line
                assert line.endswith(
                    "; " + words[real.is_contiguous(), real.is_contiguous(memory_format=last)]
                )
                assert ("a copy" in line) == (real.data_ptr() != x.data_ptr())


def test_a_tensor_that_shares_memory_is_told_from_a_copy():
    torch = pytest.importorskip("torch")
    t = torch.zeros(2, 3)
    earlier = explore_layout(t)
    assert "owns" in status(t) == repr(earlier)
    assert "a view" in status(t.T) and "a view" in status(t.detach()[0])
    assert "owns" not in status(t.detach()) and "owns" not in status(torch.from_numpy(A))
    for copy in t.T.reshape(-1), t.T.contiguous().view(-1), t[:, [0, 2]], t.clone():
        assert "view" not in status(copy) and "with another" not in status(copy)


FUNCTIONS = {
    "there and back": lambda a: a.transpose(0, 2, 3, 1).reshape(1, -1, 2),
    "flat": lambda a: a.transpose(0, 2, 3, 1).reshape(-1),
    "slice": lambda a: a[0, ::-1, 1:],
    "twice": lambda a: np.concatenate([a, a], 1),
    "pad": lambda a: np.pad(a[0], 1, constant_values=-1),
}


@pytest.mark.parametrize("name", ["whole", "reversed", "sliced"])
@pytest.mark.parametrize("function", FUNCTIONS.values(), ids=FUNCTIONS)
def test_an_element_is_followed_through_a_function(function, name):
    x = VIEWS[name]
    explorer, real = explore_layout(x, to=function), function(x)
    shown = set(grid(explorer, "result"))
    for cell in grid(explorer, "x").values():
        places = set(map(tuple, np.argwhere(real == int(cell.text))))
        assert lit(explorer, "result", cell.key) == places & shown
        if places and np.shares_memory(real, x):  # where each value is its own address
            assert explorer._scene.selections[cell.key].notes["result"][0].endswith(cell.text)
    assert ("a view" in status(x, to=function)) == np.shares_memory(real, x)
    assert_tidy(explorer)


def test_a_function_may_compute_and_write_but_the_callers_array_stays():
    x = A / 4
    explorer = explore_layout(x, to=lambda a: np.negative(a, out=a).sum(1), select=(0, 1, 2, 3))
    assert (
        lit(explorer, "result") == {(0, 2, 3)} and grid(explorer, "result")[0, 2, 3].text == "-8.5"
    )
    assert np.array_equal(x, A / 4)


def test_a_function_of_a_large_tensor_and_a_layers_weight():
    torch = pytest.importorskip("torch")
    x = torch.randn(2, 64, 14, 14, requires_grad=True).bfloat16()

    def tokens(t):
        return t.permute(0, 2, 3, 1).view(2, -1, 64)

    assert lit(explore_layout(x, to=tokens, select=(1, 40, 3, 5)), "result") == {(1, 47, 40)}
    assert "a copy" in status(x, to=lambda t: tokens(t).reshape(-1))
    last = x.contiguous(memory_format=torch.channels_last)
    assert "a view" in status(last, to=lambda t: tokens(t).reshape(-1))
    layer = torch.nn.Conv2d(4, 6, 3, stride=2, groups=2).to(memory_format=torch.channels_last)
    assert "groups=2): (K=6, C=2, R=3, S=3), memory strides (18, 1, 6, 2)" in status(layer)
    assert "no copy" in status(layer, to="channels_last")


@pytest.mark.parametrize(("name", "block"), [("NCHW4", 4), ("nChw16c", 16), ("NC/2HW2", 2)])
def test_blocked_layouts(name, block):
    x = np.arange(1, 25).reshape(2, 6, 1, 2)
    padded = np.pad(x, ((0, 0), (0, -6 % block), (0, 0), (0, 0)))
    real = padded.reshape(2, -1, block, 1, 2).transpose(0, 1, 3, 4, 2).ravel().tolist()
    explorer = explore_layout(x, to=name)
    for cell in grid(explorer, "x").values():
        line = explorer._scene.selections[cell.key].notes[name][0]
        assert eval(line.split(" is at ")[1].split(" = ")[0].replace(TIMES, "*")) == real.index(
            int(cell.text)
        )
    assert sum(cell.dashed and cell.text == "0" for cell in cells(explorer)) == real.count(0)
    assert_tidy(explorer)


@pytest.mark.parametrize(
    ("to", "message"),
    [
        (lambda a: None, "returns a NoneType"),
        (lambda a: a[a > 3], "depends on the array's values"),
        (lambda a: a + np.random.default_rng().random(), "another result each time"),
        ("NCHW0", "at least 1"),
    ],
)
def test_what_cannot_be_followed_is_explained(to, message):
    with pytest.raises((TypeError, ValueError), match=message):
        explore_layout(A, to=to)

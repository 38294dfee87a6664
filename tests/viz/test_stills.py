import numpy as np
import pytest

from convlab import ShapeError, viz
from convlab.viz.scene import Bitmap
from convlab.viz.stills.matrices import COPY
from convlab.viz.style import INPUT, LIT, MEDIUM, OUTPUT, series
from convlab.viz.text import number
from tests.viz.looks import W, X, assert_tidy, cells, marks, texts

A = np.arange(1, 17).reshape(4, 4)
F = [[1, 2], [3, 4]]
STILLS = {
    "Grids: got (1, 2, 3, 3), scalar ()": lambda: viz.grids(
        {"got": X / 7, "scalar": 3}, axes="NCHW"
    ),
    "Images: photo (150, 128, 3), grey (4, 4)": lambda: viz.images(
        {"photo": viz.photo(), "grey": A}
    ),
    "Partial maps of filter 0: 764 = 166 + 598": lambda: viz.partial_maps(X, W),
    "= 3 outputs; never read: [7]": lambda: viz.window_ruler(8, 3, 2),
    "(8 + 1 + 0 - 1*(3-1) - 1) // 2 + 1 = 4": lambda: viz.window_ruler(8, 3, 2, "same_lower"),
    "(5 + 0 + 2 - 2*(2-1) - 1) // 1 + 1 = 5": lambda: viz.window_ruler(5, 2, 1, (0, 2), 2),
    "An input (7, 5) under a filter (5, 3)": viz.flip_stamps,
    "groups=1: 216, groups=2: 108": lambda: viz.group_grids((6, 4, 3, 3)),
    "16 values into 144; pixel (0, 1, 1), copied 9": lambda: viz.im2col_copies(A, 3, padding=1),
    "x and dx (4, 4), y and dy (3, 3)": lambda: viz.gather_scatter(A, F),
    "stride 2: 1 to 4": lambda: viz.checkerboard(4, 3),
    "18x16 columns is built, from 10 pixels": lambda: viz.ghost_matrix((1, 2, 6, 6), (4, 2, 3, 3)),
}


def lit_values(picture, colour):
    return [int(c.text) for c in cells(picture) if c.colour == colour and c.shade == LIT and c.text]


@pytest.mark.parametrize(("text", "still"), STILLS.items(), ids=range(len(STILLS)))
def test_each_still_is_tidy_small_and_the_same_every_time(text, still):
    picture = still()
    data, _ = picture._repr_mimebundle_()
    assert text in data["text/plain"]
    assert len(data["image/png"]) < 70_000
    assert data == still()._repr_mimebundle_()[0]
    assert_tidy(picture)


def test_layer_shapes_feed_each_k_to_the_next_c():
    picture = viz.layer_shapes((2, 3, 9, 8), [(8, 3, 3, 2), (8, 1, 3, 3)])
    assert repr(picture) == "Shapes: (2, 3, 9, 8) -> (2, 8, 7, 7) -> (2, 8, 5, 5)"
    assert "C=8 in, K=8 out, groups=8" in texts(picture)


def test_partial_maps_follow_groups():
    picture = viz.partial_maps(X, W.reshape(2, 1, 2, 2), 1, groups=2)
    assert lit_values(picture, OUTPUT) == [598, 646, 742, 790]


def test_an_impulse_stamps_the_filter_turned_and_then_upright():
    stamped = [int(c.text) for c in cells(viz.flip_stamps(w=F)) if c.colour == OUTPUT]
    assert [value for value in stamped if value] == [4, 3, 2, 1, 1, 2, 3, 4]


def test_gather_and_scatter_light_the_same_window():
    picture = viz.gather_scatter(A, F, [[0, 0], [10, 0]], stride=2, at=(1, 0))
    assert lit_values(picture, INPUT) == [9, 10, 13, 14, 10, 20, 30, 40]
    assert lit_values(picture, OUTPUT) == [124, 10]


def test_im2col_copies_share_one_colour():
    picture = viz.im2col_copies(A, 2, window=(2, 2), pixel=(0, 0, 1))
    assert lit_values(picture, COPY) == [2, 2, 2]  # the pixel and its two copies
    assert lit_values(picture, INPUT) == [11, 12, 15, 16] * 2


def test_a_large_grid_shows_the_part_around_its_highlight():
    big = np.arange(3 * 100 * 100).reshape(3, 100, 100)
    picture = viz.grids({"big": big}, highlight={"big": big == 25_070})
    assert lit_values(picture, INPUT) == [25_070]
    assert "512 of 30,000 values shown" in texts(picture)
    assert_tidy(picture)


def test_images_stretch_floats_and_survive_nan():
    picture = viz.images({"a": [[-1, 0, 3, np.nan, np.inf]], "flat": np.ones((2, 2))})
    first, flat = (bitmap.pixels[0, :, 0].tolist() for bitmap in marks(picture, Bitmap))
    assert (first, flat) == ([0, 64, 255, 0, 255], [0, 0])


def test_together_keeps_each_picture_and_its_selection():
    both = viz.together(viz.window_ruler(4, 2), viz.explore(X, W).still())
    assert "y[0,0,0,0] = 764 = 166 + 598" in texts(both)
    assert len(repr(both).splitlines()) == 2
    assert_tidy(both)


@pytest.mark.parametrize(
    ("value", "text"),
    [(True, "1"), (-999999, "-999999"), (1234567, "1.2e6"), (1234.5678, "1235"), (999.996, "1000"),
     (np.float32(0.1), "0.1"), (0.012345, "0.0123"), (-0.00123, "-1.2e-3"),
     (np.uint64(2**64 - 1), "1.8e19")],
)  # fmt: skip
def test_numbers_are_short(value, text):
    assert number(value) == text


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: viz.grids(A), TypeError, "a title"),
        (lambda: viz.grids({"a": A}, roles="blue"), ValueError, "roles must be"),
        (lambda: viz.grids({"a": A}, highlight={"b": A}), ValueError, "titles are"),
        (lambda: viz.grids({"a": A}, highlight={"a": X}), ShapeError, "cannot highlight"),
        (lambda: viz.images({"a": X}), ShapeError, "channels last"),
        (lambda: viz.partial_maps(X, W, 1), ShapeError, "1 filter"),
        (lambda: viz.window_ruler(224, 3), ShapeError, "room for 32"),
        (lambda: viz.flip_stamps(X), ShapeError, "plain arrays"),
        (lambda: viz.flip_stamps(padding=10**4), ShapeError, "room for"),
        (lambda: viz.gather_scatter(A, F, padding=10**4), ShapeError, "room for"),
        (lambda: viz.group_grids((4, 4, 3, 3), [3]), ShapeError, "must divide"),
        (lambda: viz.layer_shapes((1, 3, 8, 8), [(4, 2, 3, 3)]), ShapeError, "does not match"),
        (lambda: viz.ghost_matrix((8, 64, 224, 224), (8, 64, 3, 3)), ShapeError, "room for"),
        (lambda: viz.together(A), TypeError, "stills"),
    ],
)
def test_bad_arguments_are_explained(call, error, message):
    with pytest.raises(error, match=message):
        call()


@pytest.mark.parametrize(("grid", "block"), [(1, 1), (2, 64), (3, 40), (6, 256)])
def test_the_gpu_map_has_each_thread_once_and_its_last_warp_may_be_short(grid, block):
    picture = viz.gpu_map(grid, block)
    threads = [cell for cell in cells(picture) if (cell.colour, cell.shade) == (series(0), MEDIUM)]
    assert len(threads) - 1 == grid * block  # one is the key
    last = (block - 1) // 32
    assert texts(picture).count(f"warp {last}: threads {32 * last} to {block - 1}") == grid

import numpy as np
import pytest

from convlab import viz
from convlab.viz.filters import PRESETS
from convlab.viz.scene import Bitmap
from tests.viz.looks import assert_tidy, marks

PHOTO = np.random.default_rng(0).integers(0, 256, (20, 30, 3), np.uint8)


def output(editor):
    return marks(editor, Bitmap)[-1].pixels


@pytest.mark.parametrize("preset", PRESETS)
def test_each_preset_filters_each_colour_as_scipy_does(preset):
    ndimage = pytest.importorskip("scipy.ndimage")
    editor = viz.explore_filters(PHOTO, "unchanged")
    editor._controls["preset"].value = preset
    w = np.divide(*PRESETS[preset])
    expected = ndimage.correlate(PHOTO.astype(float), w[..., None], mode="nearest")
    assert np.allclose(
        output(editor), (expected + 128 * ("edges" in preset)).clip(0, 255), atol=0.51
    )
    assert editor._controls["preset"].value == preset
    assert_tidy(editor)


def test_the_first_lessons_weights_halve_the_photo_and_move_it_left():
    editor = viz.explore_filters(PHOTO, "unchanged")
    editor._controls["w[1,1]"].value, editor._controls["w[1,2]"].value = 0, 0.5
    assert np.allclose(output(editor)[:, :-1], PHOTO[:, 1:] / 2, atol=0.5)


def test_a_divisor_of_zero_is_explained_and_the_picture_kept():
    editor = viz.explore_filters(PHOTO, "unchanged")
    editor._controls["divide by"].value = 0
    assert "divided by 0" in editor._canvas.error
    assert np.array_equal(output(editor), PHOTO)


@pytest.mark.parametrize("shape", [(1, 1), (1, 4000), (3000, 20), (900, 1200)])
def test_a_photo_of_any_shape_fits(shape):
    assert_tidy(viz.explore_filters(np.zeros(shape, np.uint8)))

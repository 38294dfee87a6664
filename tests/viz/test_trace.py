import numpy as np
import pytest

from convlab import ShapeError, simulate, viz
from convlab.viz.scene import Box, Line
from convlab.viz.style import WRONG
from tests.viz.looks import marks

SOURCE = """__global__ void k(const float* x, float* y, int step) {
    __shared__ float s[1024];
    int t = threadIdx.x;
    s[t * step] = x[t * step] + x[0];
    if (t < 30) y[blockIdx.x * 32 + t] = s[t * step];
}"""


def traced(step, size=1024):
    return simulate(SOURCE, "k", 2, 32, (np.ones(size, "f4"), np.zeros((4, 16), "f4"), step))


@pytest.mark.parametrize(("step", "sectors"), [(1, 4), (3, 12), (32, 32)])
def test_each_lane_is_wired_to_its_element(step, sectors):
    explorer = viz.explore_warp(traced(step), "x")
    assert f"{sectors} sectors: {32 * sectors:,} bytes, 128 wanted" in repr(explorer)
    scene = explorer._scene
    boxes = scene.drawing.boxes()
    for lane, wire in enumerate(marks(explorer, Line)):
        assert scene.selections[f"l{lane}"].lit == [f"m{lane * step}"]
        box = boxes[f"m{lane * step}"]
        assert box.x < wire.x + wire.points[-1][0] < box.x + box.width
    assert lane == 31
    assert scene.selections["l9"].notes["lane"] == [
        f"lane 9 reads x[{9 * step}], in sector {9 * step // 8}"
    ]


def test_the_controls_redraw_it():
    explorer = viz.explore_warp(traced(2), "x")
    controls = explorer._controls
    controls["request"].value = 1
    assert "1 sector: 32 bytes, 4 wanted" in repr(explorer)
    controls["array"].value = "s"
    assert "load on line 5.\n1 bank conflict" in repr(explorer)
    assert sum(box.cell.colour == WRONG for box in marks(explorer, Box) if box.cell.key) == 14
    assert len(explorer._scene.walk) == 30
    controls["array"].value = "y"
    assert "no request 1" in explorer._canvas.error


def test_heat_maps_share_one_scale(tmp_path):
    picture = viz.read_counts({"near": traced(1, 64), "far": traced(2, 64)}, "x")
    assert repr(picture).split("\n")[1] == "near: 128 loads, at most 66 an element"
    cells = [box.cell for box in marks(picture, Box) if box.cell.text or box.cell.dashed]
    assert [cell.text for cell in cells[64:68]] == ["66", "", "2", ""]
    assert cells[1].shade == cells[66].shade < cells[0].shade
    picture.save(tmp_path / "reads.svg")


def test_a_block_map_shows_what_nobody_wrote():
    picture = viz.block_map(traced(1), "y")
    assert repr(picture) == "y: written by 60 of 64 threads; 4 elements never written"
    cells = [box.cell for box in marks(picture, Box)]
    assert [i for i, cell in enumerate(cells) if cell.dashed] == [30, 31, 62, 63]
    assert cells[1].text == cells[33].text == "1"
    assert cells[0].colour == cells[29].colour != cells[32].colour


@pytest.mark.parametrize("shape", [None, (300, 300), (9, 100, 100), (1, 90000), (90000, 1)])
def test_a_large_array_stays_on_the_page(shape, tmp_path):
    picture = viz.read_counts(traced(1, 90000), "x", shape=shape)
    assert picture._drawing.width < 1000 > picture._drawing.height
    picture.save(tmp_path / "reads.png")


def test_bad_input():
    with pytest.raises(TypeError, match="that simulate returns"):
        viz.explore_warp("simulator", "x")
    with pytest.raises(KeyError, match="It has: x, y, s"):
        viz.read_counts(traced(1), "z")
    with pytest.raises(IndexError, match="not of block 2"):
        viz.explore_warp(traced(1), "x", block=2)
    with pytest.raises(ShapeError, match="no request -1"):
        viz.explore_warp(traced(1), "x", request=-1)
    with pytest.raises(ShapeError, match="cannot hold"):
        viz.block_map(traced(1), "y", shape=(3, 3))

import numpy as np
import pytest

from convlab.viz.scene import Box
from convlab.viz.stills.gpu import fragment_map, pipeline_timeline, register_tile
from convlab.viz.style import LIT
from convlab.viz.trace.times import estimate, time_bars


def boxes(picture):
    return [mark for mark in picture._drawing.flatten() if isinstance(mark, Box)]


def test_an_estimate_has_a_bar_for_each_limit(tmp_path):
    source = "__global__ void k(float4* y) { y[blockIdx.x * 256 + threadIdx.x] = {1, 2, 3, 4}; }"
    result = estimate(source, "k", 2**14, 256, (np.zeros(2**24, np.float32),))
    widths = dict(zip(result.limits, (box.width for box in boxes(result)), strict=True))
    assert max(widths, key=widths.get) == result.bound == "DRAM"
    assert result._repr_mimebundle_()[0]["text/plain"].endswith("on the H100, bound by DRAM")
    result.save(tmp_path / "limits.svg")


SCALE = """__global__ void k(float* y) {
    int i = blockIdx.x * 256 + threadIdx.x;  // one each
    y[i * 8] *= 2;
}"""


def scale(blocks, source=SCALE, **options):
    return estimate(source, "k", blocks, 256, (np.zeros(2048 * blocks, np.float32),), **options)


def test_a_profile_draws_the_source_with_its_hottest_line():
    result = scale(1000)
    whole, hottest = result.profile(lines=None), result.profile(lines=1)
    assert "    int i = blockIdx.x" in repr(whole)
    assert "int i" not in repr(hottest)
    assert "y[i * 8] *= 2;" in hottest._alt()
    assert len(boxes(hottest)) == 1


def test_a_fingerprint_ignores_comments_and_spaces_alone():
    rewrapped = SCALE.replace("  // one each", "").replace(" + ", "\n+")
    assert scale(1).fingerprint == scale(1, rewrapped).fingerprint
    assert (
        scale(2).fingerprint
        != scale(1).fingerprint
        != scale(1, SCALE.replace("2;", "3;")).fingerprint
    )


def test_predicted_and_recorded_times_share_a_scale():
    estimates = {"a": scale(10, card="T4"), "b": scale(100, card="T4")}
    a, b = (each.microseconds for each in estimates.values())
    picture = time_bars(estimates, {"a": b / 2})
    assert [box.width for box in boxes(picture)] == pytest.approx([300 * a / b, 150, 300])
    assert f"(uncalibrated), bound by {estimates['a'].bound}; {b / 2:.1f} µs recorded" in repr(
        picture
    )
    with pytest.raises(ValueError, match="recorded names"):
        time_bars(estimates, {"c": 1})


def test_a_lanes_elements():
    assert "lane 5 has rows [1, 9] in columns [2, 3, 10, 11]" in repr(fragment_map(5))
    assert (
        sum(box.cell.shade == LIT and box.cell.text == "5" for box in boxes(fragment_map(5))) == 24
    )


@pytest.mark.parametrize(("buffers", "ticks"), [(1, 30), (2, 17), (3, 15)])
def test_more_buffers_hide_more_waiting(buffers, ticks):
    assert f"{ticks} ticks" in repr(pipeline_timeline(buffers, copy=3, product=2, steps=6))


def test_a_register_tile():
    assert sum(box.cell.shade == LIT for box in boxes(register_tile(3))) == 3 + 3 + 9 + 3  # the key

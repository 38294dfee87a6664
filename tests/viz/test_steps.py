import json

import numpy as np
import pytest

import convlab
from convlab import viz
from convlab.viz.trace import times


def copy_of(size):
    source = "__global__ void copy(const float* x, float* y) { y[threadIdx.x] = x[threadIdx.x]; }"
    return convlab.estimate(source, "copy", 1, size, tuple(np.zeros((2, size), np.float32)))


def test_only_the_launch_that_was_recorded_shows_a_recorded_share(tmp_path, monkeypatch):
    recorded, edited = copy_of(32), copy_of(64)
    run = {"card": "H100", "cudnn": 30, "times": {recorded.fingerprint: 40}}
    monkeypatch.setattr(times, "RECORDED_STEPS", tmp_path / "steps.json")
    times.RECORDED_STEPS.write_text(json.dumps(run))
    _, first, second = repr(viz.speed_steps({"a": recorded, "b": edited})).splitlines()
    assert first.endswith("75% recorded (40 µs)")
    assert second.startswith(f"b: {30 / edited.microseconds:.0%} predicted")
    assert "recorded" not in second
    assert (copy_of(32).recorded, copy_of(64).recorded) == (40, None)


@pytest.mark.parametrize("estimates", [{}, {"a": 3.0}])
def test_it_asks_for_estimates(estimates):
    with pytest.raises(TypeError, match="titled estimates"):
        viz.speed_steps(estimates)

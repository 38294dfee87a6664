"""Time each step of lessons 20 and 21 beside cuDNN: python -m benchmarks.lesson_steps

It needs an H100 or H200, and PyTorch. Run it after changing a step, or the lesson shows only the
prediction.
"""

import json
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

import numpy as np

import convlab
from convlab.bench import cudnn, timing
from convlab.bench.launches import launch_microseconds
from convlab.bench.layers import load_layers
from convlab.cuda.device import require_cupy
from convlab.viz.trace.times import RECORDED_STEPS, fingerprint

LESSONS = sorted(Path(__file__).parents[1].glob("notebooks/2[01]_*.ipynb"))
LAYER = replace(load_layers(64)["resnet_3x3_128"], layout="NHWC", filter_layout="KRSC")


def launches():
    """Run the lessons, and return the launches that they estimate."""
    with patch.object(convlab, "estimate", wraps=convlab.estimate) as estimate:
        for path in LESSONS:
            cells = json.loads(path.read_bytes())["cells"]
            exec("\n".join("".join(c["source"]) for c in cells if c["cell_type"] == "code"), {})
    return [call.args for call in estimate.call_args_list]


def checked_time(launch):
    """Fill the arrays with noise, check the last image against float64, and time the launch."""
    rng = np.random.default_rng(0)
    x, w, *bias, y = arrays = [getattr(each, "array", each) for each in launch[4]]
    for array in arrays:
        array[...] = rng.standard_normal(array.shape, np.float32)
    convlab.launch(*launch)
    filters = w.reshape(LAYER.filter_shape).astype(float)
    right = convlab.conv2d(x[-1:].astype(float), filters, padding=1, layout="NHWC")
    if "bias[" in launch[0]:
        right = np.maximum(right + bias[0], 0)
    assert timing.relative_error(y.reshape(LAYER.output_shape)[-1:], right) < 1e-3
    return round(launch_microseconds(*launch), 2)


def cudnn_time():
    inputs = timing.input_sets([LAYER.input_shape, LAYER.filter_shape], "float16")
    calls = [cudnn.convolution(LAYER, x, w, tf32=False) for x, w in inputs]
    return round(timing.microseconds(calls, cudnn.graph, rest=True), 2)


if __name__ == "__main__":
    run = {
        "card": require_cupy().cuda.runtime.getDeviceProperties(0)["name"].decode(),
        "times": {fingerprint(*launch): checked_time(launch) for launch in launches()},
        "cudnn": cudnn_time(),
    }
    RECORDED_STEPS.write_text(json.dumps(run, indent=1) + "\n", encoding="utf-8")

"""ResNet beside PyTorch, its memory, training, and a click: python -m benchmarks.nets

Name parts to run only those. It needs Linux, PyTorch, Chromium and the model hub.
"""

import statistics
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import torch
from PIL import Image

from benchmarks.explorer import REPEATS, report
from convlab import nets, viz
from convlab.nets import hub
from tests.nets.reference import torch_resnet
from tests.nets.test_resnet import by_taps
from tests.viz import lab

NAMES = "timm/resnet18.a1_in1k", "timm/resnet50.a1_in1k"
MEMORY = """
import sys
from convlab import nets
net = nets.load()
net.classify(sys.argv[1])
nets.explore(net, sys.argv[1])
peak = [line for line in open("/proc/self/status") if line.startswith("VmHWM")]
print(int(peak[0].split()[1]) * 1024)
"""
# From the click's own time stamp to the frame after both the overview and the sum have changed.
WATCH = """(area) => {
    const texts = () => [".convlab-picture", '[data-note="sum"]'].map(
        (part) => area.querySelector(part).textContent);
    const before = texts();
    window.painted = new Promise((resolve) => area.addEventListener("click", (event) => {
        const look = () => texts().every((text, i) => text !== before[i])
            ? setTimeout(() => resolve(performance.now() - event.timeStamp))
            : requestAnimationFrame(look);
        look();
    }, { once: true, capture: true }));
}"""


def milliseconds(call, x):
    time.sleep(0.3)  # the other library's threads spin for a while after their work
    times = []
    for _ in range(REPEATS):
        start = time.perf_counter()
        call(x)
        times.append(1000 * (time.perf_counter() - start))
    return statistics.median(times)


def pairs():
    for name in NAMES:
        net, twin = nets.load(name), torch_resnet(hub.read_weights(hub.download(name, hub.WEIGHTS)))
        yield net, twin.requires_grad_(False), net.prepare(viz.photo(1))


def speed(_):
    for net, twin, x in pairs():
        ours, theirs = milliseconds(net, x), milliseconds(twin, torch.from_numpy(x))
        print(f"{net.name}: {ours:.0f} ms, PyTorch {theirs:.0f} ms, {ours / theirs:.1f} times")


def logits(_):
    warnings.filterwarnings("ignore", "algorithm='winograd'")
    for net, twin, x in pairs():
        for algorithm in "im2col", "winograd", "fft", by_taps:
            errors = [
                np.abs(net(part, algorithm) - twin(torch.tensor(part)).numpy()).max()
                for part in (x, x[..., :97, :161], x[..., :5, :1])
            ]
            print(f"{net.name}, {getattr(algorithm, '__name__', algorithm)}: {max(errors):.0e}")


def memory(folder):
    path = folder / "photo.jpg"
    Image.fromarray(viz.photo(1)).resize((8000, 6000)).save(path)
    peak = int(subprocess.check_output([sys.executable, "-c", MEMORY, path]))
    print(f"Load ResNet-18, classify and explore a 48 megapixel JPEG: {peak / 1e6:.0f} MB")


def training(_):
    weights, start = nets.random_weights(), time.perf_counter()
    list(nets.training_steps(weights))
    print(f"Digits: {nets.accuracy(weights):.1%} after {time.perf_counter() - start:.1f} s")


def clicks(folder):
    cells = ["from convlab import nets\nnets.explore(nets.load())"]
    with lab.browser() as chromium, lab.notebook(chromium, folder, cells, height=1600) as tab:
        area = lab.run_cell(tab.page, 0)
        area.locator('[data-note="sum"]').first.wait_for()

        def click(key, **where):
            area.evaluate(WATCH)
            area.locator(f'[data-key="{key}"]').click(**where)
            return tab.page.evaluate("window.painted")

        for layer, name in (19, "layer4.1.conv1"), (3, "layer1.0.conv2"), (0, "conv1"):
            click(f"layer {layer}")
            places = [{"x": 10 + 37 * i % 180, "y": 10 + 71 * i % 180} for i in range(REPEATS)]
            report(f"click to paint, a cell of {name}", [click("map", position=p) for p in places])


if __name__ == "__main__":
    parts = {part.__name__: part for part in (speed, logits, training, memory, clicks)}
    with tempfile.TemporaryDirectory() as folder:
        for name in sys.argv[1:] or parts:
            parts[name](Path(folder))

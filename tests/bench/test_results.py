import json
from dataclasses import replace
from pathlib import Path

import pytest

from convlab import bench
from convlab.bench.layers import elements, flops, load_layers

# Written out in full: a file like this one must open in every later release.
FORMAT_1 = """{"format": 1, "card": "Some GPU", "date": "2026-01-02", "versions": {"CuPy": "14.0"},
"batch": 2, "bytes_per_second": 1e12, "flops_per_second": {"float16": 1e14, "float32": 1e13},
"layers": {"dense": {"flops": 1000000000, "elements": 1000000},
           "thin": {"flops": 1000000, "elements": 3000000}},
"timings": [
{"layer": "dense", "dtype": "float16", "layout": "NHWC", "algorithm": "cuda", "microseconds": 20,
 "error": 0.0002, "kernel": "tma", "host_microseconds": 30},
{"layer": "dense", "dtype": "float16", "layout": "NCHW", "algorithm": "cuda", "microseconds": 50,
 "error": 0.0002, "kernel": "wgmma", "host_microseconds": 40},
{"layer": "dense", "dtype": "float16", "layout": "NHWC", "algorithm": "cudnn", "microseconds": 200,
 "error": 0.0002, "kernel": null, "host_microseconds": null},
{"layer": "dense", "dtype": "float16", "layout": "NCHW", "algorithm": "cudnn", "microseconds": 160,
 "error": 0.0002, "kernel": null, "host_microseconds": null},
{"layer": "thin", "dtype": "float16", "layout": "NHWC", "algorithm": "cuda", "microseconds": 12,
 "error": 0.0002, "kernel": "depthwise", "host_microseconds": 35},
{"layer": "thin", "dtype": "float16", "layout": "NHWC", "algorithm": "cudnn", "microseconds": 6,
 "error": 0.0002, "kernel": null, "host_microseconds": null}]}"""


@pytest.fixture
def path(tmp_path):
    path = tmp_path / "run.json"
    path.write_text(FORMAT_1, encoding="utf-8")
    return path


def test_each_side_takes_its_better_layout(path):
    run = bench.load(path)
    assert run.find("dense").kernel == "tma"
    assert run.find("dense", layout="NCHW").kernel == "wgmma"
    assert run.find("dense", "float32") is None
    assert run.speeds() == {"dense": 8, "thin": 0.5}
    assert run.speeds(layout="NCHW") == {"dense": 3.2}
    assert run.mean_speed() == pytest.approx(2)
    with pytest.raises(KeyError, match="only dense, thin"):
        run.find("thick")


def test_the_floor_is_the_slower_of_arithmetic_and_memory(path):
    run = bench.load(path)
    assert [run.floor("dense"), run.floor("thin")] == pytest.approx([10, 6])
    assert [run.floor("dense", "float32"), run.floor("thin", "float32")] == pytest.approx([100, 12])


def test_the_table_shows_the_losses_too(path):
    lines = [" ".join(line.split()) for line in repr(bench.load(path)).splitlines()]
    assert lines[0] == "Recorded on Some GPU, 2026-01-02, batch 2"
    assert "dense tma 20.0 10.0 160.0 8.00x 3.20x 2e-04" in lines
    assert "thin depthwise 12.0 6.0 6.0 0.50x 2e-04" in lines
    assert "geometric mean 2.00x 3.20x" in lines


def test_a_run_without_cudnn_has_no_speeds(path):
    run = bench.load(path)
    run = replace(run, timings=[t for t in run.timings if t.algorithm == "cuda"], recorded=False)
    assert (run.speeds(), run.mean_speed()) == ({}, None)
    assert "cuDNN" not in repr(run)
    assert run.label.startswith("Measured here")


def test_saving_gives_the_same_file(path):
    bench.load(path).save(path)
    assert json.loads(path.read_bytes()) == json.loads(FORMAT_1)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_that_windows_saved_again(path, encoding):
    clean = bench.load(path)
    path.write_text(FORMAT_1, encoding=encoding, newline="\r\n")
    assert bench.load(path) == clean


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (FORMAT_1.replace('"format": 1', '"format": 2'), "format 2.*Upgrade"),
        (FORMAT_1[:200], "not a file from"),
        (FORMAT_1.replace('"card"', '"cart"'), "not a file from"),
        ("[]", "not a file from"),
        ("{}", "not a file from"),
    ],
)
def test_a_bad_file(path, text, message):
    path.write_text(text, encoding="utf-8")
    with pytest.raises(ValueError, match=message):
        bench.load(path)


def test_the_recorded_run_has_every_layer_on_both_sides():
    run = bench.recorded(2)
    assert run.label.startswith("Recorded on NVIDIA H100")
    layers = load_layers(run.batch)
    assert {name: (layer.flops, layer.elements) for name, layer in run.layers.items()} == {
        name: (flops(spec), elements(spec)) for name, spec in layers.items()
    }
    for dtype in "float16", "float32":
        for layout in "NCHW", "NHWC":
            assert list(run.speeds(dtype, layout)) == list(layers)
    assert all(run.find(name, "float32", "cudnn_tf32") for name in layers)


def test_the_recorded_run_has_both_gradients_and_the_network(tmp_path):
    run = bench.recorded(2)
    data, weights = run.of("backward_data"), run.of("backward_filter")
    assert list(data.speeds("float32")) == list(weights.speeds("float16")) == list(run.layers)
    assert [each.find("resnet_3x3_64").kernel for each in (data, weights)] == [
        "tma_halo",
        "split_tma",
    ]
    assert [each.by for each in run.networks] == ["convlab", "PyTorch", "torch.compile"]
    run.save(tmp_path / "run.json")
    assert bench.load(tmp_path / "run.json") == run
    with pytest.raises(KeyError, match="backward_data"):
        run.of("backward")


def test_a_file_that_the_first_release_saved():
    run = bench.load(Path(__file__).parents[1] / "release" / "727df95" / "bench.json")
    lines = [" ".join(line.split()) for line in repr(run).splitlines()]
    assert "mobilenet_dw_3x3 depthwise 42.5 38.9 52.6 1.24x 2e-04" in lines
    assert "mobilenet_dw_3x3 depthwise 81.1 77.9 90.9 1.12x 6e-08 90.7 6e-08" in lines
    assert run.find("mobilenet_dw_3x3", "float32", "cuda:direct").microseconds == 846.83


def test_a_recorded_run_keeps_the_figures_that_released_lessons_assert():
    means = [round(bench.recorded().mean_speed(dtype), 1) for dtype in ("float16", "float32")]
    assert means == [1.5, 1.4]
    with pytest.raises(ValueError, match=r"are \[1, 2, 3\], not 4"):
        bench.recorded(4)

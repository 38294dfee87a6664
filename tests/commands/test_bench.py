import argparse

import pytest
from PIL import Image

from convlab import bench
from convlab.bench import cpu, gpu
from convlab.bench.layers import load_layers
from convlab.commands import bench as command


def run(*words):
    parser = argparse.ArgumentParser()
    command.add_arguments(parser)
    command.run(parser.parse_args(map(str, words)))


@pytest.fixture
def no_gpu(monkeypatch):
    monkeypatch.setattr(command, "why_no_gpu", lambda: "CuPy is not installed.")
    monkeypatch.setattr(cpu, "print_speed", lambda batch: print("CPU table, batch", batch))


def test_the_recorded_run_with_its_files(tmp_path, capsys):
    run("--recorded", "--json", tmp_path / "run.json", "--roofline", tmp_path / "roof.png")
    output = capsys.readouterr().out
    assert repr(bench.recorded(3)) in output
    assert "tensor_cores" in output
    assert "resnet50 256 bfloat16 eager 53.6 50.4 1.06x 32% 1.28x" in " ".join(output.split())
    assert bench.load(tmp_path / "run.json") == bench.recorded(3)
    assert Image.open(tmp_path / "roof.png").width > 1000


def test_without_a_gpu_it_says_why_and_times_the_cpu(no_gpu, capsys):
    run()
    first, _, _, last = capsys.readouterr().out.splitlines()
    assert (first, last) == ("CuPy is not installed.", "CPU table, batch 8")
    run("--cpu", "--batch", 3)
    assert capsys.readouterr().out == "CPU table, batch 3\n"


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--json", "run.json"], "--json is for a run on a GPU. CuPy is not installed"),
        (["--cpu", "--no-ladder"], "--no-ladder is for a run on a GPU"),
        (["--recorded", "--batch", 1], "--batch is for a run on a GPU"),
        (["--train", "resnet50"], "--train needs a GPU. CuPy is not installed"),
        (["--train", "resnet50", "--no-ladder"], "takes only --batch"),
        (["--compile"], "go with --train"),
        (["--batch", 0], "above 0"),
        (["--json", "no/such/folder.json"], "a folder that exists"),
        (["--roofline", "roof.gif"], ".png or .svg"),
    ],
)
def test_options_that_cannot_be_met(no_gpu, words, message, capsys):
    with pytest.raises(SystemExit) as stop:
        run(*words)
    assert message in f"{stop.value} {capsys.readouterr().err}"


@pytest.mark.gpu
def test_a_quick_measurement_has_layers_and_a_ladder():
    quick = bench.measure()
    assert quick.label.startswith("Measured here")
    for layer in quick.layers:
        ours = quick.find(layer)
        assert 1e-5 < ours.error < 1e-3  # the rounding of float16, so it was really compared
        assert ours.microseconds > quick.floor(layer) / 2  # so the clock waited for the GPU
    direct, gemm = (
        quick.find("resnet_3x3_64", "float32", f"cuda:{name}")
        for name in ("direct", "implicit_gemm")
    )
    assert direct.microseconds > 2 * gemm.microseconds


@pytest.mark.gpu
def test_a_layer_is_measured_in_each_dtype_with_its_gradients():
    layer = "resnet_1x1_reduce"
    run = gpu.measure_all({layer: load_layers(2)[layer]}, ["cuda"], gradients=True)
    for each in run, run.of("backward_data"), run.of("backward_filter"):
        errors = [each.find(layer, dtype).error for dtype in ("float32", "float16", "bfloat16")]
        assert errors == sorted(errors)

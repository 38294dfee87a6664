"""The command line of `convlab bench`."""

import argparse
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

from convlab.cuda.device import why_no_gpu

LAYER_OPTIONS = ["other_layers", "no_ladder", "no_gradients", "no_network", "json", "roofline"]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--batch", type=_positive, help="images in a batch (GPU: 64, CPU: 8, --train: 256)")
    mode = parser.add_mutually_exclusive_group().add_argument
    mode("--cpu", action="store_true", help="time the CPU, even if there is a GPU")
    mode("--memory", action="store_true", help="measure the CPU's scratch memory, not speed")
    mode("--recorded", action="store_true", help="show the GPU runs that come with convlab")
    mode("--train", metavar="MODEL", help="time a training step of a timm model, such as resnet50")
    add = parser.add_argument_group("with --train").add_argument
    add("--dtype", choices=["bfloat16", "float16"], help="autocast's type (default: bfloat16)")
    add("--compile", action="store_true", help="run both sides under torch.compile")
    add = parser.add_argument_group("on a GPU").add_argument
    add("--other-layers", action="store_true", help="layers of VGG, EfficientNet, U-Net and others")
    add("--no-ladder", action="store_true", help='time only algorithm="cuda" and cuDNN')
    add("--no-gradients", action="store_true", help="time only the forward pass")
    add("--no-network", action="store_true", help="leave out ResNet-50")
    add("--json", type=_new_file, metavar="FILE", help="save every figure")
    add("--roofline", type=_picture_file, metavar="FILE", help="draw the roofline, as .png or .svg")


def run(arguments: argparse.Namespace) -> None:
    from convlab.bench import cpu, gpu, results, table
    from convlab.bench.layers import load_layers
    from convlab.cuda.gpu import NAMES

    if arguments.train:
        return _train(arguments)
    if arguments.dtype or arguments.compile:
        raise SystemExit("--dtype and --compile go with --train MODEL.")
    if arguments.recorded:
        _refuse(
            arguments,
            ["batch", "other_layers", "no_gradients", "no_network"],
            "--recorded measures nothing.",
        )
        figures = results.recorded(max(results.RECORDINGS))
    elif reason := "You asked for the CPU." if arguments.cpu or arguments.memory else why_no_gpu():
        _refuse(arguments, LAYER_OPTIONS, reason)
        if arguments.memory:
            return cpu.print_memory()
        if not arguments.cpu:
            print(f"{reason}\nTiming the CPU. `convlab bench --recorded` shows a run on an H100.\n")
        return cpu.print_speed(arguments.batch or 8)
    else:
        layers = load_layers(
            arguments.batch or 64, "other_layers" if arguments.other_layers else "layers"
        )
        try:
            figures = gpu.measure_all(
                layers,
                ["cuda"] if arguments.no_ladder else NAMES,
                gradients=not arguments.no_gradients,
                resnet=not (arguments.no_network or arguments.other_layers),
            )
        except MemoryError as error:
            raise SystemExit(f"The GPU is full: use a smaller --batch. ({error})") from error

    if not arguments.no_ladder:
        print(table.rungs(figures), end="\n\n")
    print(figures)
    if arguments.recorded:
        print(f"\nTraining steps, recorded on an H200\n{table.steps(results.recorded_steps())}")
    if "cuDNN" not in figures.versions:
        print("To compare with cuDNN, install a PyTorch that is built for CUDA.")
    if arguments.json:
        figures.save(arguments.json)
    if arguments.roofline:
        from convlab.bench.stills import roofline

        roofline(figures).save(arguments.roofline)


def _train(arguments: argparse.Namespace) -> None:
    if any(getattr(arguments, option) for option in LAYER_OPTIONS):
        raise SystemExit("--train takes only --batch, --dtype and --compile.")
    if reason := why_no_gpu():
        raise SystemExit(f"--train needs a GPU. {reason} --recorded shows figures from an H200.")
    if not (find_spec("timm") and import_module("torch").cuda.is_available()):
        raise SystemExit("--train needs timm, and a PyTorch that is built for CUDA.")
    from convlab.bench import table, training

    torch, dtype = import_module("torch"), arguments.dtype or "bfloat16"
    try:
        race = training.Race(arguments.train, arguments.batch or 256, dtype, arguments.compile)
        print(table.steps([race.run()]))
    except torch.cuda.OutOfMemoryError as error:
        raise SystemExit("The GPU is full: use a smaller --batch.") from error
    except ValueError as error:
        raise SystemExit(str(error)) from error


def _refuse(arguments: argparse.Namespace, options: list[str], reason: str) -> None:
    for option in options:
        if getattr(arguments, option):
            raise SystemExit(f"--{option.replace('_', '-')} is for a run on a GPU. {reason}")


def _positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number above 0")
    return int(text)


def _new_file(text: str) -> Path:
    """Checked now, so that a typing slip does not cost the minutes of a run."""
    path = Path(text).expanduser()
    if path.is_dir() or not path.parent.is_dir():
        raise argparse.ArgumentTypeError(f"{text!r} is not a file's name in a folder that exists")
    return path


def _picture_file(text: str) -> Path:
    if Path(text).suffix.lower() not in (".png", ".svg"):
        raise argparse.ArgumentTypeError(f"{text!r} does not end in .png or .svg")
    return _new_file(text)

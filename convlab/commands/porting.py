"""`convlab diagnose` and `convlab compare`. Exit status: 0 right, 1 wrong, 2 bad input."""

import argparse
import ast
import re
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import convlab

OPERANDS = "x", "w", "got", "bias", "dy"
SETTINGS = "stride", "padding", "dilation", "groups", "output_padding"
NAMES = {
    "layout": "of X and GOT, such as NCHW, NHWC or NCL",
    "filter_layout": "of W, such as KCRS or RSCK",
    "padding_mode": "zeros, reflect, replicate or circular",
    "of": "what GOT is: forward, transposed, backward_data or backward_filter",
}


def add_commands(commands: Any) -> None:
    parser = commands.add_parser(
        "diagnose",
        help="say why one layer's result is wrong, from files",
        description="Files are .npy, .npz, .safetensors, text or raw. FILE:NAME picks one array.",
    )
    parser.add_argument("x", metavar="X", type=Path, help="the input")
    parser.add_argument("w", metavar="W", type=Path, help="the filter, or an .onnx of one layer")
    parser.add_argument("got", metavar="GOT", type=Path, help="the result that you got")
    parser.add_argument("--bias", type=Path, metavar="FILE")
    parser.add_argument("--dy", type=Path, metavar="FILE", help="for a gradient")
    for name in SETTINGS:
        parser.add_argument(f"--{name.replace('_', '-')}", type=_setting, help="as in conv2d")
    for name, meaning in NAMES.items():
        parser.add_argument(f"--{name.replace('_', '-')}", help=meaning)
    parser.add_argument("--flip", action="store_true", help="you meant a true convolution")
    parser.add_argument("--dtype", help="of each raw file that has none of its own")
    for name in OPERANDS:
        _add_file(parser, name)
    for name in OPERANDS[:3]:
        parser.add_argument(f"--{name}-scale", metavar="S", help="if quantized: numbers, or a file")
        parser.add_argument(f"--{name}-zero-point", metavar="Z", type=int, default=0)
    parser.set_defaults(run=partial(_status, _diagnose))

    parser = commands.add_parser("compare", help="find the first wrong layer in a model's port")
    parser.add_argument("model", metavar="MODEL", type=Path, help="an .onnx file")
    parser.add_argument("x", metavar="X", type=Path, help="the input")
    parser.add_argument("got", metavar="GOT", type=Path, help="an .npz, a folder or an .onnx file")
    parser.add_argument(
        "--picture", type=Path, metavar="FILE", help="draw the errors: .png or .svg"
    )
    _add_file(parser, "x")
    parser.set_defaults(run=partial(_status, _compare), dtype=None)


def _add_file(parser: argparse.ArgumentParser, name: str) -> None:
    parser.add_argument(f"--{name}-shape", type=_shape, metavar="SHAPE", help="such as 1x3x8x8")
    parser.add_argument(f"--{name}-dtype", metavar="TYPE", help="such as float32")


def _shape(text: str) -> tuple[int, ...]:
    if not re.fullmatch(r"[(\[]?\d+([x, ]+\d+)*,?[)\]]?", text):
        raise argparse.ArgumentTypeError(f"{text!r} is not a shape such as 1x3x8x8 or 1,3,8,8")
    return tuple(map(int, re.findall(r"\d+", text)))


def _setting(text: str) -> Any:
    """2, or 2,1, or (1,0),(2,2), or a name such as same."""
    try:
        return ast.literal_eval(text.replace("x", ","))
    except (ValueError, SyntaxError):
        return text


def _status(command: Callable[[argparse.Namespace], bool], given: argparse.Namespace) -> int:
    try:
        return 0 if command(given) else 1
    except (ValueError, TypeError, OSError, OverflowError, MemoryError, ImportError) as error:
        print(f"convlab: {error}", file=sys.stderr)
        return 2


def _file(given: argparse.Namespace, name: str) -> Any:
    from convlab.diagnosis.files import File

    flags = vars(given)
    if flags[name].suffix.lower() == ".onnx":
        return flags[name]
    file = File(flags[name], flags[f"{name}_shape"], flags[f"{name}_dtype"] or given.dtype)
    if (scale := flags.get(f"{name}_scale")) is None:
        if flags.get(f"{name}_zero_point"):
            raise ValueError(f"--{name}-zero-point needs --{name}-scale.")
        return file
    return _quantized(file, _setting(scale), flags[f"{name}_zero_point"], given)


def _quantized(file: Any, scale: Any, zero_point: int, given: argparse.Namespace) -> Any:
    import numpy as np

    from convlab.core.settings import parse_layouts
    from convlab.diagnosis.files import Dump, File, read

    values = read(file)
    if isinstance(values, Dump):
        raise ValueError(f"{file.path} is raw and quantized, so give its shape and its type.")
    if values.itemsize == 8:  # text says nothing of the type
        if not file.dtype or not np.array_equal(values, values.astype(file.dtype)):
            raise ValueError(f"Give the type of the integers in {file.path}: int8 or uint8.")
        values = values.astype(file.dtype)
    scale = read(File(Path(scale), dtype="float32")) if isinstance(scale, str) else np.array(scale)
    scale = scale.read(len(scale.data) // 4) if isinstance(scale, Dump) else scale.ravel()
    axis = (
        parse_layouts(2, given.layout or "NCHW", given.filter_layout)[1].index("K")
        if scale.size > 1
        else None
    )
    return convlab.Quantized(values, scale, zero_point, axis)


def _diagnose(given: argparse.Namespace) -> bool:
    flags = {name: value for name, value in vars(given).items() if value is not None}
    arguments = {name: _file(given, name) for name in OPERANDS if name in flags}
    arguments |= {name: flags[name] for name in (*SETTINGS, *NAMES, "flip") if name in flags}
    diagnosis = convlab.diagnose(**arguments)
    print(diagnosis)
    return diagnosis.verdict in ("correct", "rounding")


def _compare(given: argparse.Namespace) -> bool:
    comparison = convlab.compare(given.model, _file(given, "x"), given.got)
    print(comparison)
    if given.picture:
        comparison.picture.save(given.picture)
    return bool(comparison)

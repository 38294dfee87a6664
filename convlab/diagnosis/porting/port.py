"""Read a port's outputs, and give each the name and the layout that the model's tensor has."""

import os
import re
from collections import Counter
from dataclasses import replace
from difflib import get_close_matches
from pathlib import Path
from typing import Any

import numpy as np

from convlab.core.layouts import Array, Shape
from convlab.diagnosis import files
from convlab.diagnosis.arguments import opened, real, stored
from convlab.diagnosis.files import Dump
from convlab.diagnosis.permutations import BLOCKS
from convlab.diagnosis.porting.graph import Tensor, Values
from convlab.quantized import Quantized


def outputs_in(got: Any) -> dict[str, Any]:
    """The arrays or paths in a dict, an archive or a folder, by name."""
    if hasattr(got, "keys"):
        return dict(got)
    if not isinstance(got, str | os.PathLike):
        raise TypeError(
            "got must be a dict of arrays by name, an .npz, a folder or a second model."
        )
    path = Path(got).expanduser()
    if not path.is_dir():
        if path.suffix.lower() not in files.ARCHIVES:
            raise ValueError(f"{path} is not a folder, an .npz, a .safetensors or an .onnx file.")
        return files.read_archive(path)
    known = {".npy", *files.TEXT, *files.RAW} - {""}
    found = {each.relative_to(path): each for each in sorted(path.rglob("*")) if each.is_file()}
    return {
        str(name.with_suffix("") if name.suffix.lower() in known else name): each
        for name, each in found.items()
        if not any(part.startswith(".") for part in name.parts)
    }


def matched(given: dict[str, Any], names: dict[str, str]) -> tuple[dict[str, Any], list[str]]:
    """The port's outputs under the model's names, and the port's other names.

    A file's name cannot hold every letter, so any run of punctuation matches any other.
    """

    def key(name: str) -> str:
        return re.sub(r"[\W_]+", "_", str(name)).strip("_")

    counts = Counter(map(key, names))
    by_key = {key(name): name for name in names if counts[key(name)] == 1}
    own = {name: name if name in names else by_key.get(key(name)) for name in given}
    if not any(own.values()):
        near = get_close_matches(str(next(iter(given), "")), names, 3, 0)
        raise ValueError(
            f"None of the port's {len(given)} names is a tensor or a module of the model, whose "
            f"names are like {', '.join(map(repr, near))}."
        )
    unknown = [str(name) for name, ours in own.items() if not ours]
    return {ours: given[name] for name, ours in own.items() if ours}, unknown


def aligned(port: dict[str, Any], expected: Values) -> Values:
    """Each of the port's tensors in the layout of the model's, if it has as many values.

    A shape may fit several layouts, as a flat buffer's does. The port then has one for all such
    tensors: whichever puts the first of them nearest to the model's.
    """
    found: Values = {}
    chosen: dict[tuple[str, ...], str] = {}
    for name, given in port.items():
        like = expected[name]
        value, right = opened(name, given), real(like)
        readings = {}
        for kind, each in _typed(name, value, like).items():
            for layout, array in _layouts(stored(each), right.shape).items():
                is_quantized = isinstance(each, Quantized)
                readings[f"{kind} {layout}"] = (
                    replace(each, values=array) if is_quantized else array
                )
        if len(readings) > 1 and (*readings,) not in chosen:
            distances = [np.linalg.norm(real(each) - right) for each in readings.values()]
            chosen[(*readings,)] = [*readings][np.nan_to_num(distances, nan=np.inf).argmin()]
        if readings:
            found[name] = readings[chosen.get((*readings,), next(iter(readings)))]
        else:
            found[name] = _channels_first(next(iter(_typed(name, value, like).values())), right)
    return found


def _channels_first(value: Tensor, right: Array) -> Tensor:
    """A tensor of the wrong size shows its layout only by where its channels are."""
    array = stored(value)
    if array.ndim == right.ndim > 2 and array.shape[1] != right.shape[1] == array.shape[-1]:
        array = np.moveaxis(array, -1, 1)
    return replace(value, values=array) if isinstance(value, Quantized) else array


def _typed(name: str, value: Any, like: Tensor) -> dict[str, Any]:
    """A dump in each type that fits. Bare integers have the scale that the model gives them."""
    arrays = {"": value}
    if isinstance(value, Dump):
        count = real(like).size
        arrays = value.readings(count) or {"": value.read(len(value.data) // 4, "float32")}
    elif isinstance(value, Quantized) and value.axis is not None:
        arrays = {"": value.dequantize()}
    typed = {}
    for kind, array in arrays.items():
        if isinstance(array, Quantized) or array.dtype.kind == "f":
            typed[kind] = array
        elif isinstance(like, Quantized) and np.array_equal(array, array.astype(like.values.dtype)):
            typed[kind] = replace(like, values=array.astype(like.values.dtype))
        elif array.itemsize == 8:  # text that happens to hold whole numbers
            typed[kind] = array.astype(float)
    if not typed:
        raise TypeError(
            f"The port's {name} holds integers, for which the model has no scale. Pass "
            "Quantized(values, scale, zero_point), or real numbers, or the quantized model."
        )
    return typed


def _layouts(array: Array, shape: Shape) -> dict[str, Array]:
    """The array with this shape, for each layout that it may be in."""
    if array.size != np.prod(shape):
        return {}
    if len(shape) < 3:
        return {"as it is": array.reshape(shape)}
    N, C, *size = shape
    stored = {"channels first": (N, C, *size, 1), "channels last": (N, 1, *size, C)}
    stored |= {f"blocks of {b}": (N, C // b, *size, b) for b in BLOCKS if C % b == 0 and b < C}

    def long(sizes: Shape) -> list[int]:
        return [length for length in sizes if length > 1]

    is_flat = len(long(array.shape)) <= 2 < len(long(shape))
    return {
        layout: np.moveaxis(array.reshape(sizes), -1, 2).reshape(shape)
        for layout, sizes in stored.items()
        if is_flat or long(sizes) == long(array.shape)
    }

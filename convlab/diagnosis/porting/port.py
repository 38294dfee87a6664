"""Read a port's outputs, and give each the name and the layout that the model's tensor has."""

import os
import re
from collections import Counter
from dataclasses import replace
from difflib import get_close_matches
from math import inf, prod
from pathlib import Path
from typing import Any

import numpy as np

from convlab.core.layouts import Array, Shape
from convlab.diagnosis import files
from convlab.diagnosis.arguments import opened, real, stored
from convlab.diagnosis.files import Dump
from convlab.diagnosis.permutations import BLOCKS
from convlab.diagnosis.porting.drift import MOST_DRIFT
from convlab.diagnosis.porting.graph import Tensor, Values
from convlab.quantized import Quantized

LAST = "channels last"
FAR_NEARER = 3
PLAUSIBLE = 1e10  # other types, read as float32, give larger values or only tiny ones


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
        if not path.exists():
            raise FileNotFoundError(f"There is no file or folder {path}.")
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


def matched(given: dict[str, Any], names: dict[str, str]) -> tuple[dict[str, Any], dict[str, Any]]:
    """The port's outputs under the model's names, and those whose names match none.

    A file's name cannot hold every letter, so any run of punctuation matches any other.
    """

    def key(name: str) -> str:
        return re.sub(r"[\W_]+", "_", str(name)).strip("_")

    counts = Counter(map(key, names))
    by_key = {key(name): name for name in names if counts[key(name)] == 1}
    own = {name: name if name in names else by_key.get(key(name)) for name in given}
    if not given:
        raise ValueError("The port has no outputs: its folder, file or dict is empty.")
    if not any(own.values()):
        near = get_close_matches(str(next(iter(given))), names, 3, 0)
        raise ValueError(
            f"None of the port's {len(given)} names is a tensor or a module of the model, whose "
            f"names are like {', '.join(map(repr, near))}."
        )
    unknown = {str(name): given[name] for name, ours in own.items() if not ours}
    return {ours: given[name] for name, ours in own.items() if ours}, unknown


def aligned(port: dict[str, Any], expected: Values) -> tuple[Values, dict[str, str]]:
    """Each of the port's tensors in the model's layout, and a remark on any that stands out.

    A shape may fit several layouts, as a flat buffer's does. The first tensor that tells them apart
    settles it for the others that fit the same ones. But a port may convert on the way. It has if
    another layout is far nearer, and the next tensor is right or the model ends there.
    """
    port = {name: opened(name, given) for name, given in port.items()}
    distances = {name: _distances(name, given, expected[name]) for name, given in port.items()}
    least = [min(each.values(), default=inf) for each in distances.values()]
    output = [*expected][-1]
    following = dict(zip(port, [*least[1:], inf], strict=False)) | {output: 0.0}
    found: Values = {}
    settled: dict[tuple[str, ...], str] = {}
    remarks = {}
    for name, distance in distances.items():
        if not distance:
            is_last = any(how.endswith(LAST) for how in settled.values())
            found[name] = _of_wrong_size(name, port[name], expected[name], is_last)
            continue
        chosen = min(distance, key=distance.__getitem__)
        usual = settled.get((*distance,), chosen)
        if FAR_NEARER * distance[chosen] >= distance[usual] or following[name] > MOST_DRIFT:
            chosen = usual
        elif name == output:
            remarks[name] = f"is read as {chosen}, and earlier outputs as {usual}"
        if [*distance.values()].count(distance[chosen]) == 1:
            settled[(*distance,)] = chosen
        found[name] = readings(name, port[name], expected[name])[chosen]
    return found, remarks


def readings(name: str, given: Any, like: Tensor) -> dict[str, Tensor]:
    """An opened tensor in the shape of `like`, for each type and layout that fits."""
    found = {}
    for kind, each in _typed(name, given, like).items():
        for layout, array in _layouts(stored(each), stored(like).shape).items():
            is_quantized = isinstance(each, Quantized)
            found[f"{kind} {layout}".strip()] = (
                replace(each, values=array) if is_quantized else array
            )
    return found


def _distances(name: str, given: Any, like: Tensor) -> dict[str, float]:
    """How far each reading is from the model's values, as a share of those."""
    right = real(like)
    shares = {
        how: np.linalg.norm(real(each) - right) / np.linalg.norm(right)
        for how, each in readings(name, given, like).items()
    }
    return {how: float(share) if np.isfinite(share) else inf for how, share in shares.items()}


def _of_wrong_size(name: str, given: Any, like: Tensor, is_last: bool) -> Tensor:
    """A tensor of the wrong size, with its channels first.

    Its shape may show where they are. If it is flat, `is_last` says where the port has had them.
    """
    value = next(iter(_typed(name, given, like).values()))
    array, right = stored(value), stored(like)
    if array.ndim == right.ndim > 2 and array.shape[1] != right.shape[1] == array.shape[-1]:
        array = np.moveaxis(array, -1, 1)
    elif is_last and array.ndim == 1 and right.ndim > 2 and not array.size % prod(right.shape[:2]):
        array = array.reshape(len(right), -1, right.shape[1]).swapaxes(1, 2).ravel()
    return replace(value, values=array) if isinstance(value, Quantized) else array


def _typed(name: str, value: Any, like: Tensor) -> dict[str, Any]:
    """A dump in each type that fits. Bare integers have the scale that the model gives them."""
    arrays = {"": value}
    if isinstance(value, Dump):
        arrays = _dump_types(value, like)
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


def _dump_types(dump: Dump, like: Tensor) -> dict[str, Array]:
    """A dump in each type that gives it the model's size, or else as float32 of another size.

    A half or a quarter of the values in float32 has the right size for a narrower type.
    """
    arrays = dump.readings(stored(like).size)
    if not arrays:
        return {"": dump.read(len(dump.data) // 4, "float32")}
    if isinstance(like, Quantized) or any(
        each.dtype.kind == "f" and np.isfinite(each).all() for each in arrays.values()
    ):
        return arrays
    floats = np.frombuffer(dump.data, "<f4", len(dump.data) // 4)
    is_float32 = floats.size and np.all(abs(floats) < PLAUSIBLE) and floats.std() > 1 / PLAUSIBLE
    return {"": floats} if is_float32 else arrays


def _layouts(array: Array, shape: Shape) -> dict[str, Array]:
    """The array with this shape, for each layout that it may be in."""
    if array.size != prod(shape):
        return {}
    if len(shape) < 3:
        return {"as it is": array.reshape(shape)}
    N, C, *size = shape
    stored = {"channels first": (N, C, *size, 1), LAST: (N, 1, *size, C)}
    stored |= {f"blocks of {b}": (N, C // b, *size, b) for b in BLOCKS if C % b == 0 and b < C}

    def long(sizes: Shape) -> list[int]:
        return [length for length in sizes if length > 1]

    shaped = {layout: sizes for layout, sizes in stored.items() if long(sizes) == long(array.shape)}
    is_flat = not shaped and len(long(array.shape)) <= 2  # a dump, or the lines of a text file
    return {
        layout: np.moveaxis(array.reshape(sizes), -1, 2).reshape(shape)
        for layout, sizes in (stored if is_flat else shaped).items()
    }

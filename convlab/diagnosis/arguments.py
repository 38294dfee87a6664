"""Turn what `diagnose` was given, arrays or files, real or quantized, into a `Case`."""

import os
from contextlib import suppress
from math import prod
from pathlib import Path
from typing import Any

import numpy as np

from convlab.core.arrays import as_array, to_numpy
from convlab.core.dtypes import result_dtype
from convlab.core.errors import ShapeError
from convlab.core.layouts import Array, Shape, reorder
from convlab.core.parsing import check_bias, check_dy
from convlab.core.settings import parse_layouts
from convlab.diagnosis import files
from convlab.diagnosis.advice import CodeWriter
from convlab.diagnosis.call import Call
from convlab.diagnosis.case import Case, Given
from convlab.diagnosis.epilogue import Epilogue
from convlab.diagnosis.files import Dump, File
from convlab.diagnosis.geometry import Geometry
from convlab.diagnosis.precision import BFLOAT16, format_of
from convlab.quantized import Quantized, check_scales


def opened(name: str, value: Any) -> Array | Quantized | Dump:
    """A file's contents, a quantized tensor as a `Quantized`, or else a NumPy array."""
    if isinstance(value, str | os.PathLike):
        value = File(Path(value))
    if isinstance(value, File):
        value = files.read(value)
    if isinstance(value, Quantized | Dump):
        return value
    if getattr(value, "is_quantized", False):
        integers = value.int_repr().cpu()
        if "per_tensor" in str(value.qscheme()):
            return Quantized(integers, value.q_scale(), value.q_zero_point())
        each = value.q_per_channel_scales(), value.q_per_channel_zero_points()
        return Quantized(integers, *each, value.q_per_channel_axis())
    array = as_array(name, value)
    order = np.argsort(array.strides, kind="stable")[::-1].tolist()  # the same order in memory
    return to_numpy(array.transpose(order)).transpose(np.argsort(order))


def real(value: Array | Quantized) -> Array:
    return value.dequantize() if isinstance(value, Quantized) else value


def stored(value: Array | Quantized) -> Array:
    return value.values if isinstance(value, Quantized) else value


def make_case(
    values: dict[str, Any],
    call: Call,
    has_channels: bool,
    epilogue: Epilogue | None = None,
    noise: float = 0.0,
) -> tuple[Case, list[str]]:
    """The case for x, w, got and perhaps bias and dy, and notes on how they were read."""
    given = {name: opened(name, value) for name, value in values.items()}
    quantized = {name: each for name, each in given.items() if isinstance(each, Quantized)}
    arrays: dict[str, Any] = given | {name: each.values for name, each in quantized.items()}
    from_files = [
        name for name, each in values.items() if isinstance(each, str | os.PathLike | File)
    ]
    for name in {"x", "w"} & {*from_files}:
        arrays[name] = _shaped(name, arrays, call)
    if has_channels and arrays["x"].ndim == arrays["w"].ndim - 1:  # a layer takes one bare sample
        arrays |= {name: arrays[name][None] for name in ("x", "dy") if name in arrays}
    call = call._replace(x=arrays["x"].shape, w=arrays["w"].shape)
    spec, note = call.geometry(getattr(arrays["got"], "shape", ()), has_channels)
    for name in {*from_files} - {"x", "w"}:
        arrays[name] = _sized(name, arrays, spec)
    notes = [note] + [
        f"{name} was read as {arrays[name].dtype}, with shape {arrays[name].shape}."
        for name in from_files
        if isinstance(given[name], Dump)
    ]

    if call.of.startswith("backward") != ("dy" in arrays):
        raise ShapeError(
            'dy goes with of="backward_data" or "backward_filter": pass both or neither.'
        )
    names = [held.name for held in spec.arrays[:2]]
    if "dy" in arrays:
        (held,) = (each for each in spec.arrays if each.name == "dy")
        check_dy(arrays["dy"].shape, held.shape((spec.N, spec.K, *spec.output)), held.letters())
    elif "bias" in arrays:
        check_bias(arrays["bias"], spec.arrays[2].axes[1], spec.planes[1])
        names.append("bias")
    zero_points: dict[str, Array] = {}
    if quantized:
        epilogue, zero_points = _in_integers(arrays, quantized, spec, epilogue or Epilogue())
        noise /= np.max(quantized["got"].scale) if "got" in zero_points else 1
    number = format_of(np.empty(0, result_dtype(*(arrays[name] for name in names))))
    if all(str(getattr(values[name], "dtype", "")) == "torch.bfloat16" for name in names):
        number = BFLOAT16
    writers = {name: CodeWriter.of(values[name]) for name in (*names[:2], "got")}
    first, second, bias, *_ = *(arrays[name] for name in names), None
    case = Given(first, second, bias, arrays["got"], epilogue, zero_points, noise)
    return Case(call, spec, case, writers, number), [note for note in notes if note]


def _in_integers(
    arrays: dict[str, Array], quantized: dict[str, Quantized], spec: Geometry, after: Epilogue
) -> tuple[Epilogue, dict[str, Array]]:
    """Change `arrays` to an integer port's, and return its epilogue and its zero points."""
    x, w, got = (quantized.get(name) for name in ("x", "w", "got"))
    for name, each in quantized.items():
        arrays[name] = each.dequantize().reshape(arrays[name].shape)
    zero_points, is_plain_integer = {}, arrays["got"].dtype.kind != "f"
    if x and w and spec.arrays[0].name == "x" and (spec.of == "forward" or w.axis is None):
        check_scales(x, w, spec.arrays[1].layout.index("K"))
        unit = np.float64(x.scale * w.scale)  # of a product, and of the bias
        arrays["x"], arrays["w"] = x.centred().reshape(arrays["x"].shape), w.centred()
        zero_points = {"x": int(x.zero_point), "w": np.median(w.zero_point)}
        if "bias" in arrays and arrays["bias"].dtype.kind == "f":
            arrays["bias"] = np.rint(arrays["bias"] / unit).astype(np.int64)
        if not is_plain_integer:  # or else got holds the sums themselves
            after = after._replace(gain=after.gain * np.reshape(unit, (-1, *[1] * spec.rank)))
    if is_plain_integer and (arrays["got"].itemsize < 4 or not zero_points):
        raise TypeError(
            "got holds integers. Say what they mean: Quantized(got, scale, zero_point)."
        )
    if got:
        if got.axis is not None:
            raise ShapeError("got must have one scale, as a quantized layer's result has.")
        arrays["got"], zero_points["got"] = got.values, int(got.zero_point)
        after = after.quantized(got)
    return after, zero_points


def _shaped(name: str, arrays: dict[str, Any], call: Call) -> Array:
    """x or w from a file. If that has no shape, the only one that gives the shape of `got`."""
    array, other, got = arrays[name], arrays["w" if name == "x" else "x"], arrays["got"]
    has_four_axes = [not isinstance(each, Dump) and each.ndim == 4 for each in (other, got)]
    if isinstance(array, Dump):
        sizes = {len(array.data) // size for size in (1, 2, 4, 8)}
        flat = [each for size in sizes for each in array.readings(size).values()]
    elif array.ndim <= 2 and has_four_axes[0]:
        flat = [array]
    else:
        return array
    found = []
    if all(has_four_axes) and call.of == "forward":
        for each in flat:
            found += [
                each.reshape(s) for s in _shapes(name, each.size, other.shape, got.shape, call)
            ]
    found = [each for each in found if each.dtype == other.dtype] or found
    if len(found) != 1:
        fits = "".join(f" {each.dtype} with shape {each.shape} would fit." for each in found[:4])
        raise ShapeError(
            f"The file of {name} does not record its shape, and the other arrays do not settle it. "
            f"Give --{name}-shape, or in Python pass an array.{fits}"
        )
    return found[0]


def _shapes(name: str, count: int, other: Shape, got: Shape, call: Call) -> list[Shape]:
    layout, filter_layout = parse_layouts(2, call.layout, call.filter_layout)
    N, K = reorder(got, layout, "NC")
    if name == "x":
        planes, orders = (N, other[filter_layout.index("C")] * call.groups), ("NCHW", layout)
    else:
        planes, orders = (K, other[layout.index("C")] // call.groups), ("KCRS", filter_layout)
    area, left_over = divmod(count, max(1, prod(planes)))
    shapes, heights = [], np.arange(1, min(area, 2**16) + 1)
    for rows in heights[area % heights == 0].tolist() if not left_over else ():
        shape = reorder((*planes, rows, area // rows), *orders)
        x, w = (shape, other) if name == "x" else (other, shape)
        with suppress(ShapeError):
            spec, _ = call._replace(x=x, w=w).geometry(got, True)
            if spec.arrays[2].shape((N, K, *spec.output)) == got:
                shapes.append(shape)
    return shapes


def _sized(name: str, arrays: dict[str, Any], spec: Geometry) -> Array:
    """got, the bias or dy from a file. The convolution says how many values each should have."""
    sizes = {"bias": spec.planes[1:], "dy": (spec.N, spec.K, *spec.output)}
    shape, array = sizes.get(name, (*spec.planes, *spec.size)), arrays[name]
    if isinstance(array, Dump):
        like = array.file.dtype or arrays["x"].dtype.name
        count, left_over = divmod(len(array.data), files.itemsize(like))
        fits_no_type = len(array.data) / max(1, prod(shape)) not in (1, 2, 4, 8)
        is_of_wrong_size = name == "got" and fits_no_type and not left_over  # which may be the bug
        array = array.read(count if is_of_wrong_size else prod(shape), like)
    if array.size != prod(shape) or array.ndim > 2:
        return array
    if name == "dy":
        return array.reshape(next(each for each in spec.arrays if each.name == name).shape(shape))
    return array.ravel()  # a text's lines need not be the rows

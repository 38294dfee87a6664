"""An array, and the forms that it is compared with: another layout, or a function's result."""

import math
import re
import sys
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from convlab.core.arrays import array_module
from convlab.core.errors import ShapeError
from convlab.core.layouts import Array, Shape, reorder
from convlab.core.tensors import is_tensor
from convlab.viz.inputs import on_host
from convlab.viz.memory import WHOLE_TAPE, Placement, memory_format, memory_of, packed
from convlab.viz.text import count

AXES = "ijklmnop"
VIEW, COPY = "a view: nothing moves", "a copy: the elements move"
TORCH_FORMATS = {"channels_last": "NHWC", "contiguous_format": "NCHW"}
# cuDNN and TensorRT write NCHW4 or NC/4HW4, and oneDNN nChw4c.
BLOCKED = re.compile(r"NCHW_?(\d+)C?|NC/?(\d+)HW\2", re.IGNORECASE)
MOST_CONVERTED = 2**27  # elements, since a conversion may have to copy them all
MOST_FOLLOWED = 2**24  # elements of the buffer: a function runs again for each cell on show
MOST_PLACES = 256  # of one element


@dataclass(frozen=True)
class Form:
    name: str
    call: str
    letters: str
    values: Array
    memory: Placement
    status: str  # view or copy
    places: Callable[[Shape], list[Shape]]  # the cells here that an element as given reaches
    origin: Callable[[Shape], Shape | None] = lambda _: None  # the way back, where it is known


def as_given(array: Array, letters: str, call: str) -> Form:
    is_shared = _is_shared(array)  # first, while no view of ours shares it
    memory = memory_of(array)
    if is_tensor(array):
        is_view = array._base is not None or not array.untyped_storage().resizable()  # from_numpy
        # NumPy's view of the tensor itself would count as sharing it, when its cell is run again.
        values = on_host("array", array.clone() if array.numel() <= MOST_FOLLOWED else array)
    else:
        is_view, values = array.base is not None, on_host("array", array)
    buffer = f"{memory.length:,} {memory.unit}s"
    if memory.length != values.size or (is_view and is_shared):
        status = f"a view of a buffer of {buffer}"
    elif is_shared:
        status = f"shares its {buffer} with another array"
    elif is_view:  # of a temporary, as many a copy is
        status = f"shares its {buffer} with no other {'tensor' if is_tensor(array) else 'array'}"
    else:
        status = f"owns its {buffer}"
    status += _format_note(array, letters)
    return Form("as given", call, letters, values, memory, status, lambda index: [index])


def _is_shared(array: Array) -> bool:
    """Whether another array holds the buffer. A copy too may have a base, a hidden temporary, and
    a tensor from `detach` has none. So count the holders, beside those of a lone array."""

    def holders(tensor: Any) -> tuple[int, int]:
        storage = tensor.untyped_storage()
        tensors = sys.modules["torch"]._C._storage_Use_Count(storage._cdata)
        return tensors, 0 if tensor._base is None else sys.getrefcount(tensor._base)

    if is_tensor(array):
        lone = array.new_empty(1) if array._base is None else array.new_empty(1)[:]
        return holders(array) > holders(lone)
    if not isinstance(array.base, type(array)) or array.base.base is not None:
        return array.base is not None
    lone = np.empty(1)[:]
    return sys.getrefcount(array.base) > sys.getrefcount(lone.base)


def _format_note(array: Array, letters: str) -> str:
    """The memory format in words: for any tensor of images, and a channels_last NCHW array."""
    last = "channels_last_3d" if array.ndim == 5 else "channels_last"
    notes = {"channels_last": f"; {last}", "both": f"; both contiguous and {last}"}
    if is_tensor(array) and array.ndim in (4, 5):
        notes |= {"contiguous": "; contiguous", "neither": f"; neither contiguous nor {last}"}
    elif letters != "NCHW":
        return ""
    return notes.get(memory_format(array), "")


def converted(array: Array, given: Form, step: str, letters: str) -> Form:
    """The array after a permute, a re-layout or a reshape, done by its own library."""
    if given.values.size > MOST_CONVERTED:
        raise ShapeError(
            f"Layouts are compared for up to {MOST_CONVERTED:,} elements, and this array "
            f"has {given.values.size:,}. Slice it."
        )
    axes = reorder(range(len(letters)), given.letters, letters)
    shape = reorder(given.values.shape, given.letters, letters)
    form, if_view, if_copy = given, VIEW, COPY
    if step == "re-layout":
        call, result = _relayout(array, axes)
        if_view = "no copy: it is in that order already"
    elif step == "permute":
        verb = "permute" if is_tensor(array) else "transpose"
        call, result = f"x.{verb}{axes}", getattr(array, verb)(axes)
        form = replace(given, letters=letters, values=given.values.transpose(axes))
        form = replace(form, places=lambda at: [reorder(at, given.letters, letters)])
    else:
        call, result = f"x.reshape{shape}", array.reshape(shape)
        form = replace(given, letters=letters, values=given.values.reshape(shape))
        form = replace(form, places=lambda at: [_recounted(at, given.values.shape, shape)])
        form = replace(form, origin=lambda at: _recounted(at, shape, given.values.shape))
        if_copy = "a copy: no memory strides would do"
    memory = memory_of(result)
    status = if_view if memory.buffer == given.memory.buffer else if_copy
    status += _format_note(result, form.letters)
    return replace(form, name=step, call=call, memory=memory, status=status)


def _recounted(index: Shape, source: Shape, target: Shape) -> Shape:
    """Where a reshape puts an index: at the same place in the count, last axis fastest."""
    return tuple(map(int, np.unravel_index(packed(source).address(index), target)))


def _relayout(x: Array, axes: Shape) -> tuple[str, Array]:
    """The call that stores x with its axes in this order and keeps its shape, and the result."""
    back = tuple(np.argsort(axes).tolist())
    if not is_tensor(x):
        if x.transpose(axes).flags.c_contiguous:  # so .copy() would be a waste
            return f"np.ascontiguousarray(x.transpose{axes}).transpose{back}", x
        return f"x.transpose{axes}.copy().transpose{back}", x.transpose(axes).copy().transpose(back)
    for name, order in TORCH_FORMATS.items():
        if axes == reorder(range(4), "NCHW", order):
            result = x.contiguous(memory_format=getattr(sys.modules["torch"], name))
            return f"x.contiguous(memory_format=torch.{name})", result
    return f"x.permute{axes}.contiguous().permute{back}", x.permute(axes).contiguous().permute(back)


def blocked(given: Form, name: str, block: int) -> Form:
    """A packed array of shape (N, C / block, H, W, block), with zeros to fill the last block."""
    if sorted(given.letters) != sorted("NCHW") or block < 1:
        raise ShapeError(f"{name} needs the axes N, C, H and W, and a block of at least 1 channel.")

    def split(index: Shape) -> Shape:
        n, c, h, w = reorder(index, given.letters, "NCHW")
        return n, c // block, h, w, c % block

    N, C, H, W = reorder(given.values.shape, given.letters, "NCHW")
    shape, status = (N, math.ceil(C / block), H, W, block), COPY
    memory = replace(packed(shape), split=split)
    if memory.length <= 2 * WHOLE_TAPE:
        contents = np.zeros(memory.length, given.values.dtype)
        contents[[*map(memory.address, np.ndindex(given.values.shape))]] = given.values.ravel()
        memory = replace(memory, contents=contents.tolist())
    if C % block:
        status += f", and {count(-C % block, 'channel')} of zeros fill the last block"
    call = f"stored as (N, C/{block}, H, W, {block}) = {shape}"
    return replace(given, name=name, call=call, memory=memory, status=status)


def followed(array: Array, given: Form, function: Callable[[Array], Array]) -> Form:
    """Any function's result. To follow an element, change it, and see what else changes."""
    elements = max(given.values.size, given.memory.length)
    if given.memory.unit != "element" or elements > MOST_FOLLOWED:
        raise ShapeError(
            f"A function is followed on up to {MOST_FOLLOWED:,} elements of a plain array. Pass a "
            "copy of a slice."
        )

    def run(changed: Shape | None) -> tuple[Array, Array]:
        stand_in = _stand_in(array, given.memory)
        if changed is not None:
            value = given.values[changed]
            other = ~value if value.dtype.kind != "f" else 1 if np.isnan(value) else np.nan
            stand_in[changed] = np.asarray(other).item()
        with np.errstate(all="ignore"):
            result = function(stand_in)
        if not hasattr(result, "shape") or len(result.shape) > len(AXES):
            raise TypeError(
                f"The function must return an array of at most {len(AXES)} axes, and this one "
                f"returns a {type(result).__name__}."
            )
        return stand_in, result

    def places(changed: Shape | None) -> list[Shape]:
        other = on_host("The function's result", run(changed)[1])
        if other.shape != values.shape:
            raise ShapeError("The shape of the function's result depends on the array's values.")
        differs = (other != values) & ~(np.isnan(other) & np.isnan(values))
        return list(map(tuple, np.argwhere(differs)[:MOST_PLACES].tolist()))

    stand_in, result = run(None)
    values, memory = on_host("The function's result", result), memory_of(result)
    if places(None):
        raise ValueError("The function gives another result each time, so it cannot be followed.")
    letters, is_view = AXES[: values.ndim], memory.buffer == memory_of(stand_in).buffer
    if is_view and result.itemsize == array.itemsize:
        memory = replace(memory, contents=given.memory.contents)
    status = (VIEW if is_view else COPY) + _format_note(result, letters)
    return Form("result", "f(x)", letters, values, memory, status, places)


def _stand_in(array: Array, memory: Placement) -> Array:
    """The same values in the same places of a new buffer, which a function is free to write to."""
    if is_tensor(array):
        used = 1 + memory.address(tuple(size - 1 for size in array.shape)) - memory.offset
        buffer = array.new_empty(memory.length)
        buffer[memory.offset :][:used] = array.detach().as_strided((used,), (1,))
        return buffer.as_strided(array.shape, memory.strides, memory.offset)
    xp = array_module(array)
    buffer = xp.zeros(memory.length, array.dtype)
    stand_in = xp.lib.stride_tricks.as_strided(buffer[memory.offset :], array.shape, array.strides)
    stand_in[...] = array
    return stand_in

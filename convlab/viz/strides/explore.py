"""`explore_layout`: the controls, and the scene that their values give."""

from collections.abc import Sequence
from itertools import permutations
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from convlab.core.arrays import array_module, as_array
from convlab.core.errors import ShapeError
from convlab.core.layouts import Shape, name_axes, reorder
from convlab.core.modules import is_module, read_module
from convlab.core.tensors import is_tensor
from convlab.viz.explorer import Explorer, Slide, choice, switch
from convlab.viz.inputs import parse_choices, parse_index
from convlab.viz.scene import Scene, cell_key
from convlab.viz.strides.draw import layout_scene
from convlab.viz.strides.forms import (
    AXES,
    BLOCKED,
    TORCH_FORMATS,
    as_given,
    blocked,
    converted,
    followed,
)

STEPS = "permute", "re-layout", "reshape"
NOTHING = "nothing"


def explore_layout(
    array: ArrayLike,
    layout: str | None = None,
    *,
    to: Any = None,
    steps: str | Sequence[str] = STEPS,
    controls: bool = True,
    select: Sequence[int] | None = None,
) -> Explorer:
    """The cells of a NumPy, CuPy or PyTorch array, wired to where they really lie in memory.

    array     or a PyTorch convolution layer, for its weight
    layout    a letter for each axis: by default "NCHW" for four axes, else "ijk..."
    to        what to compare it with: the same letters in another order; "channels_last" or
              "contiguous_format"; a blocked layout, such as "NCHW4" or "nChw16c"; or any function
              of the array, such as `lambda x: x.reshape(2, -1).T`
    steps     for other letters, which of "permute", "re-layout" and "reshape" to compare
    controls  False hides the choice of those two
    select    the index of the cell lit at first
    """
    source: Any = read_module(array).w if is_module(array) else array
    if not is_tensor(source) and array_module(source) is np:
        source = as_array("array", source)
    shape, call = tuple(source.shape), f"x, the weight of {array!r}" if is_module(array) else "x"
    if layout is None and is_module(array) and len(shape) == 4:
        layout = "KCRS"
    given = as_given(source, letters := _parse_letters(layout, shape), call)
    results = [followed(source, given, to)] if callable(to) else []
    first = NOTHING if to is None or results else _parse_target(to, letters, shape)
    chosen = parse_choices("steps", steps, STEPS)
    index = (0,) * len(shape) if select is None else parse_index("select", select, shape)

    def draw(values: dict[str, Any], slide: Slide) -> tuple[Scene, str]:
        forms, target = [given, *results], values["to"]
        if match := BLOCKED.fullmatch(target):
            forms.append(blocked(given, target, int(match[1] or match[2])))
        elif target in TORCH_FORMATS:  # these go by the position of an axis, whatever its letter
            order = "".join(reorder(letters, "NCHW", TORCH_FORMATS[target]))
            forms.append(converted(source, given, "re-layout", order))
        elif target != NOTHING:
            forms += [converted(source, given, step, target) for step in STEPS if values[step]]
        return layout_scene(forms, slide), "\n".join(
            f"{form.call}: {name_axes(form.values.shape, form.letters)}, "
            f"memory strides {form.memory.strides}, {form.status}"
            for form in forms
        )

    line = {"to": choice("compare with", first, [NOTHING, *_usual_targets(letters)])}
    line |= {step: switch(step, step in chosen) for step in STEPS}
    shown = controls and len(shape) > 1 and not results
    starts = dict(zip(letters, index, strict=True))
    return Explorer(draw, [line], shown, cell_key("x", index), starts)


def _parse_target(to: object, letters: str, shape: Shape) -> str:
    name = str(to).removeprefix("torch.")
    if name in TORCH_FORMATS and len(shape) != 4:
        raise ShapeError(f"{name} is a format for four axes, and the array has shape {shape}.")
    if name in TORCH_FORMATS or BLOCKED.fullmatch(name):
        return name
    order = _parse_letters(to, shape)
    if sorted(order) != sorted(letters):
        raise ShapeError(
            f"to={order!r} must be the letters of layout={letters!r} in another order."
        )
    return order


def _parse_letters(layout: object, shape: Shape) -> str:
    if len(shape) > len(AXES):
        raise ShapeError(f"The array has {len(shape)} axes, and at most {len(AXES)} can be drawn.")
    if layout is None:
        return "NCHW" if len(shape) == 4 else AXES[: len(shape)]
    if not isinstance(layout, str) or not len(set(layout.upper())) == len(layout) == len(shape):
        raise ShapeError(
            f"The array has shape {shape}, so a layout is {len(shape)} different letters, one for "
            f"each axis, not {layout!r}."
        )
    if layout and not (layout.isascii() and layout.isalpha()):
        raise ShapeError(f"A layout names each axis with a letter from A to Z, not {layout!r}.")
    return layout.upper() if {"H", "W"} <= set(layout.upper()) else layout


def _usual_targets(letters: str) -> list[str]:
    if sorted(letters) == sorted("NCHW"):
        names = ["NCHW", "NHWC", "CHWN", "NCHW4", "nChw16c"]
    else:
        names = list(map("".join, permutations(letters))) if len(letters) < 4 else [letters[::-1]]
    formats = TORCH_FORMATS if letters in ("NCHW", "KCRS") else ()
    return [*(name for name in names if name != letters), *formats]

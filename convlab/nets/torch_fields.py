"""Follow a receptive field through any function of PyTorch's, by trying the function out.

NaN spoils whatever it enters. So a NaN put into one pixel shows which outputs depend on it, and
there is no list of functions here to go out of date.
"""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import reduce
from typing import Any, NamedTuple

import torch
from torch.utils._pytree import tree_map_only

from convlab.core.arrays import as_numpy
from convlab.core.layouts import Array
from convlab.tracing import Tensor, function_name, tensors_in
from convlab.viz.network.record import ReceptiveField

IMAGE_AXES = 2, 3


class TracedField(NamedTuple):
    """The input's pixels that each cell of a tensor depends on."""

    pixels: ReceptiveField
    axes: tuple[int, int] | None  # of the rows and the columns; None if all cells see the same
    lost_at: str = ""  # if so, `pixels` is what all the cells see between them

    def lost(self, where: str) -> "TracedField":
        return TracedField(self.pixels.pooled(), None, self.lost_at or where)


def follow(
    function: Any,
    args: Any,
    kwargs: dict[str, Any],
    x: Tensor,
    fields: Mapping[Tensor, TracedField],
    outputs: list[Tensor],
) -> list[TracedField]:
    """The field that leads from the input `x` to each of the call's outputs."""
    pixels, axes, _ = field = fields[x]
    if axes is None:
        return [field] * len(outputs)

    def call(probe: Tensor) -> list[Tensor]:
        def stand_in(tensor: Tensor) -> Tensor:  # never the tensor itself: a call may write to it
            if tensor is x:
                return probe.clone()
            is_activation = tensor in fields and tensor.is_floating_point()
            return torch.ones_like(tensor) if is_activation else tensor.clone()

        own_args, own_kwargs = tree_map_only(torch.Tensor, stand_in, (args, kwargs))
        return tensors_in(function(*own_args, **own_kwargs))

    def on_one_channel(batch: Array) -> Array:
        y = call(torch.from_numpy(batch).to(x))[0]
        if y.shape != (len(batch), 1, *outputs[0].shape[2:]):
            raise ValueError("The function does not treat each map alone.")
        return as_numpy("probe", y)

    H, W = (x.shape[axis] for axis in axes)
    nan_masks = []
    with suppress(Exception):  # whatever a function raises for a probe, the field is then unknown
        probe = torch.ones_like(x)
        probe.movedim(axes, (0, 1))[0, W - 1] = torch.nan
        nan_masks = [y.isnan() for y in call(probe)]
        moved = [_axes_of_the_pixel(mask, axes, H, W) for mask in nan_masks]
        if moved and all(moved):
            return [field if new == axes else TracedField(pixels, new) for new in moved]
        if axes == IMAGE_AXES and [y.ndim for y in outputs] == [4]:
            return [TracedField(pixels.through_function(on_one_channel), axes)]
    if nan_masks and all(mask.all() for mask in nan_masks):
        return [TracedField(pixels.pooled(), None)] * len(outputs)
    return [field.lost(function_name(function))] * len(outputs)


def _axes_of_the_pixel(mask: Tensor, old: tuple[int, int], H: int, W: int) -> Any:
    """Where the rows and the columns now are, if NaN is still only in the top right pixel."""

    def holds(axis: int, size: int, index: int) -> bool:
        along = mask.movedim(axis, 0).reshape(mask.shape[axis], -1).any(1)
        return bool(len(along) == size and along[index] and along.sum() == 1)

    found = []
    for was, size, index in (old[0], H, 0), (old[1], W, W - 1):
        fitting = [axis for axis in range(mask.ndim) if holds(axis, size, index)]
        if was not in fitting and len(fitting) != 1:
            return None
        found.append(was if was in fitting else fitting[0])
    return tuple(found) if found[0] != found[1] else None


def merged(fields: Sequence[TracedField]) -> TracedField:
    """Of a result that has several inputs, such as a sum or a concatenation."""
    axes = {field.axes for field in fields} - {None}
    lost_at = max(field.lost_at for field in fields) or (
        "a change of axes" if len(axes) > 1 else ""
    )
    if lost_at:
        fields, axes = [field.lost(lost_at) for field in fields], set()
    pixels = reduce(ReceptiveField.joined, [field.pixels for field in fields])
    return TracedField(pixels, axes.pop() if axes else None, lost_at)

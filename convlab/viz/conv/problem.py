"""The convolution on show: the caller's arrays, under the controls' settings."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from convlab.core.borders import check_padding_mode, pad
from convlab.core.layouts import DEFAULT_FILTER_LAYOUT, Array, Shape, is_channels_last, reorder
from convlab.core.parsing import check_bias, conv_spec, transposed_spec
from convlab.core.running import as_kcrs, as_nchw
from convlab.core.spec import ConvSpec
from convlab.viz.inputs import on_host, resized
from convlab.viz.memory import Placement, memory_of, packed


@dataclass(frozen=True)
class ShownConvolution:
    """An explorer's convolution. If transposed it keeps the forward spec, whose output is x."""

    spec: ConvSpec
    settings: dict[str, Any]  # as the caller writes them
    padding_mode: str
    transposed: bool
    plain: bool  # the arrays have two axes
    x: Array  # NCHW
    w: Array  # KCRS, not flipped
    bias: Array
    given: dict[str, Any]  # the caller's own x, w and any bias
    given_layouts: dict[str, str]  # of x and w, with four axes

    @property
    def roles(self) -> str:
        """The tensors in the places of the spec's image, filter and output."""
        return "ywx" if self.transposed else "xwy"

    def letters(self, tensor: str) -> str:
        return ("NCHW", "KCRS", "NKPQ")[self.roles.index(tensor)]

    def sizes(self, tensor: str) -> Shape:
        """A tensor's shape in NCHW or KCRS order."""
        if tensor == "w":
            return tuple(self.w.shape)
        return tuple(getattr(self.spec, letter) for letter in self.letters(tensor))

    def own_order(self, tensor: str, items: Any) -> tuple[Any, ...]:
        """An index, a shape or the letters, in the order of the caller's axes."""
        if self.plain:
            return tuple(items[2:])
        return reorder(items, "KCRS" if tensor == "w" else "NCHW", self.layout(tensor))

    def shape(self, tensor: str) -> Shape:
        return self.own_order(tensor, self.sizes(tensor))

    def layout(self, tensor: str) -> str:
        return self.spec.filter_layout if tensor == "w" else self.spec.layout

    def is_as_given(self, tensor: str) -> bool:
        """Whether the x or w on show is the caller's own array. Any other is a packed copy."""
        same_layout = self.plain or self.given_layouts[tensor] == self.layout(tensor)
        return same_layout and np.shape(self.given[tensor]) == self.shape(tensor)

    def memory_of(self, tensor: str) -> Placement:
        if tensor != "y" and self.is_as_given(tensor):
            return memory_of(self.given[tensor])
        if tensor == "y" and self.is_as_given("x") and is_channels_last(self.x):  # as conv2d does
            fresh = packed(reorder(self.sizes("y"), "NCHW", "NHWC"))
            return replace(fresh, strides=reorder(fresh.strides, "NHWC", self.spec.layout))
        return packed(self.shape(tensor))

    def slices(self, channel: int) -> tuple[Array, Array]:
        """The channels of x that make one channel of y, and the slice of w for each."""
        C, K = self.spec.channels_per_group, self.spec.filters_per_group
        if not self.transposed:
            return self.spec.channel(channel, 0) + np.arange(C), self.w[channel]
        filters = channel // C * K + np.arange(K)
        return filters, self.w[filters, channel % C]

    def read(self, n: int, channels: Any, rows: Array, columns: Array) -> tuple[Array, Array]:
        """The values of x at places that may lie in its border, and which of them are pixels."""
        _, _, H, W = self.x.shape
        if self.padding_mode != "zeros":
            down, across = self.spec.padding
            rows = pad(np.arange(H), [down], self.padding_mode)[rows + down[0]]
            columns = pad(np.arange(W), [across], self.padding_mode)[columns + across[0]]
        inside = (rows >= 0) & (rows < H) & (columns >= 0) & (columns < W)
        values = self.x[n, np.reshape(channels, (-1,) + (1,) * inside.ndim), rows % H, columns % W]
        return np.where(inside, values, values.dtype.type(0)), inside

    def changed(self, sizes: dict[str, int], changes: dict[str, Any]) -> "ShownConvolution":
        """With other sizes and settings. The arrays are cropped or repeated to fit."""
        settings = self.settings | changes
        same_layout = settings["layout"] == self.spec.layout
        if not same_layout:
            settings["filter_layout"] = DEFAULT_FILTER_LAYOUT[settings["layout"]]
        x_sizes = [sizes[letter] for letter in self.letters("x")]
        w_sizes = sizes["K"], sizes["C"] // settings["groups"], sizes["R"], sizes["S"]
        x_shape = reorder(x_sizes, "NCHW", settings["layout"])
        w_shape = reorder(w_sizes, "KCRS", settings["filter_layout"])
        spec = (transposed_spec if self.transposed else conv_spec)(x_shape, w_shape, **settings)
        check_padding_mode(self.padding_mode, (spec.H, spec.W), spec.padding)
        x, w, bias = resized(self.x, x_sizes), resized(self.w, w_sizes), self.bias
        if bias is not None:
            bias = resized(bias, (spec.C if self.transposed else spec.K,))
        plain = self.plain and same_layout and spec.N == spec.C == spec.K == 1
        return replace(self, spec=spec, settings=settings, plain=plain, x=x, w=w, bias=bias)


def from_arrays(
    x: object,
    w: object,
    bias: object,
    transposed: bool,
    padding_mode: str = "zeros",
    **settings: Any,
) -> ShownConvolution:
    images, filters = on_host("x", x), on_host("w", w)
    spec = (transposed_spec if transposed else conv_spec)(images.shape, filters.shape, **settings)
    settings["filter_layout"] = spec.filter_layout
    biases, given = None, {"x": x, "w": w}
    if bias is not None:
        check_bias(on_host("bias", bias), *(("C", spec.C) if transposed else ("K", spec.K)))
        biases, given["bias"] = on_host("bias", bias).reshape(-1), bias
    arrays = as_nchw(spec, images), as_kcrs(replace(spec, flip=False), filters), biases
    plain = images.ndim == 2
    layouts = {"x": "NCHW", "w": "KCRS"} if plain else {"x": spec.layout, "w": spec.filter_layout}
    return ShownConvolution(
        spec, settings, padding_mode, transposed, plain, *arrays, given, layouts
    )

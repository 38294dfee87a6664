"""Parse a caller's shapes and settings, for signals, images and volumes, or say what is wrong."""

from typing import Any, NamedTuple

from convlab.core.errors import ShapeError
from convlab.core.layouts import AXES, Array, Shape, name_axes, reorder
from convlab.core.settings import (
    PaddingLike,
    Pair,
    PairLike,
    parse_flip,
    parse_integer,
    parse_layouts,
    parse_padding,
    parse_pair,
    parse_per_axis,
    parse_sides,
)
from convlab.core.shape_checks import check_channels, check_limit, check_ranks, check_window_fits
from convlab.core.spec import ConvSpec, output_size, span


class Convolution(NamedTuple):
    """A checked convolution of any rank. Its sizes and settings have one part for each axis."""

    N: int
    C: int
    K: int
    G: int
    image: Shape
    taps: Shape
    output: Shape
    stride: Shape
    padding: tuple[Pair, ...]
    dilation: Shape
    flip: bool
    layout: str
    filter_layout: str

    def as_2d(self) -> ConvSpec:
        sizes = self.N, self.C, *self.image, self.K, *self.taps, self.G
        settings = self.stride, self.padding, self.dilation, self.flip
        fields: Any = *sizes, *settings, self.layout, self.filter_layout
        return ConvSpec(*fields)


def parse_convolution(
    rank: int,
    input_shape: Shape,
    filter_shape: Shape,
    stride: PairLike = 1,
    padding: PaddingLike = 0,
    dilation: PairLike = 1,
    groups: int = 1,
    layout: str = "NCHW",
    filter_layout: str | None = None,
    flip: bool = False,
) -> Convolution:
    """The convolution of an input with a filter that slides along `rank` axes."""
    layouts = parse_layouts(rank, layout, filter_layout)
    (N, C, image), (K, channels, taps) = _sizes(rank, input_shape, filter_shape, *layouts)
    G = parse_integer("groups", groups, 1)
    strides = parse_per_axis("stride", stride, rank, 1)
    dilations = parse_per_axis("dilation", dilation, rank, 1)
    sides = parse_padding(padding, image, tuple(map(span, taps, dilations)), strides)
    check_channels((N, C, *image), (K, channels, *taps), G, *layouts)
    check_limit(image, sides)
    check_window_fits(image, taps, sides, dilations)
    output = tuple(map(output_size, image, taps, strides, sides, dilations))
    return Convolution(
        N, C, K, G, image, taps, output, strides, sides, dilations, parse_flip(flip), *layouts
    )


def parse_transposed(
    rank: int,
    input_shape: Shape,
    filter_shape: Shape,
    stride: PairLike = 1,
    padding: PaddingLike = 0,
    output_padding: PairLike = 0,
    groups: int = 1,
    dilation: PairLike = 1,
    layout: str = "NCHW",
    filter_layout: str | None = None,
    flip: bool = False,
) -> Convolution:
    """The convolution that a transposed convolution runs backwards: its output is our input."""
    layouts = parse_layouts(rank, layout, filter_layout)
    (N, given, output), (K, channels, taps) = _sizes(rank, input_shape, filter_shape, *layouts)
    if given != K:
        raise ShapeError(
            f"The input {name_axes(input_shape, layouts[0])} has {given} channels, but the filter "
            f"{name_axes(filter_shape, layouts[1])} has K={K}. A transposed convolution takes "
            "the forward filter unchanged, so K counts its input channels."
        )
    if isinstance(padding, str):
        raise ShapeError(
            f"A transposed convolution takes its padding in numbers, not {padding!r}. For a named "
            "padding, give conv2d_backward_data the shape that you want."
        )
    G = parse_integer("groups", groups, 1)
    strides = parse_per_axis("stride", stride, rank, 1)
    dilations = parse_per_axis("dilation", dilation, rank, 1)
    extra = parse_per_axis("output_padding", output_padding, rank, 0)
    if any(more >= max(steps) for more, *steps in zip(extra, strides, dilations, strict=True)):
        raise ShapeError(
            f"output_padding={extra} must be smaller than stride={strides} or "
            f"dilation={dilations}: it only chooses among the sizes that convolve to the same size."
        )
    # Rows added at the end are rows not cropped from it, so the padding after may be negative.
    cropped = zip(parse_sides(padding, rank), extra, strict=True)
    sides = tuple((before, after - more) for (before, after), more in cropped)
    axes = zip(output, strides, map(span, taps, dilations), sides, strict=True)
    image = tuple((count - 1) * step + wide - sum(crop) for count, step, wide, crop in axes)
    if min(image) < 1:
        raise ShapeError(
            f"padding={padding!r} leaves an output of {'x'.join(map(str, image))}. A transposed "
            "convolution crops its padding from the output: use less."
        )
    C = channels * G
    check_channels((N, C, *image), (K, channels, *taps), G, *layouts)
    check_limit(image, sides)
    return Convolution(
        N, C, K, G, image, taps, output, strides, sides, dilations, parse_flip(flip), *layouts
    )


def _sizes(
    rank: int, input_shape: Shape, filter_shape: Shape, layout: str, filter_layout: str
) -> tuple[tuple[int, int, Shape], tuple[int, int, Shape]]:
    """(N, C, (H, W)) and (K, C, (R, S)), also for a plain image and a plain filter."""
    check_ranks(rank, input_shape, filter_shape, layout, filter_layout)
    input_axes, filter_axes, _ = AXES[rank]
    x: Shape
    w: Shape
    if len(input_shape) == rank:
        x, w = (1, 1, *input_shape), (1, 1, *filter_shape)
    else:
        x = reorder(input_shape, layout, input_axes)
        w = reorder(filter_shape, filter_layout, filter_axes)
    if 0 in x[1:] or 0 in w:
        raise ShapeError(
            f"Only the batch may be empty, but the input is {name_axes(x, input_axes)} and the "
            f"filter is {name_axes(w, filter_axes)}."
        )
    return (x[0], x[1], x[2:]), (w[0], w[1], w[2:])


def conv_spec(*arguments: Any, **settings: Any) -> ConvSpec:
    """`parse_convolution` for images."""
    return parse_convolution(2, *arguments, **settings).as_2d()


def transposed_spec(*arguments: Any, **settings: Any) -> ConvSpec:
    """`parse_transposed` for images."""
    return parse_transposed(2, *arguments, **settings).as_2d()


_specs: dict[str, ConvSpec] = {}


def remembered_spec(*arguments: Any) -> ConvSpec:
    """`conv_spec`, which can take longer than a GPU does to convolve."""
    key = repr(arguments)  # unlike a hash, it takes lists, and tells True and 1.0 from 1
    if (spec := _specs.get(key)) is None:
        if len(_specs) >= 1024:
            _specs.clear()
        spec = _specs[key] = conv_spec(*arguments)
    return spec


def window_spec(
    input_shape: Shape,
    filter_size: PairLike,
    stride: PairLike,
    padding: PaddingLike,
    dilation: PairLike,
    layout: str,
) -> ConvSpec:
    """A convolution with one filter over all channels, whose windows im2col unrolls."""
    layout, _ = parse_layouts(2, layout, None)
    filter_shape: Shape = parse_pair("filter_size", filter_size, 1)
    if len(input_shape) == 4:
        filter_shape = (1, input_shape[layout.index("C")], *filter_shape)
    return conv_spec(input_shape, filter_shape, stride, padding, dilation, 1, layout, "KCRS")


def check_output_gradient(spec: ConvSpec, dy_shape: Shape, plain: bool) -> None:
    if plain:
        check_dy(dy_shape, (spec.P, spec.Q), "PQ")
    else:
        check_dy(dy_shape, spec.output_shape, spec.layout.replace("C", "K").replace("HW", "PQ"))


def check_dy(shape: Shape, expected: Shape, letters: str) -> None:
    if shape != expected:
        raise ShapeError(
            f"dy has shape {shape}, but with these settings the convolution's output is "
            f"{name_axes(expected, letters)}. dy holds one number for each output: pass the "
            "stride, padding, dilation and layout of the forward call."
        )


def check_bias(bias: Array, letter: str, channels: int) -> None:
    bias_shape = (channels,) if bias is None else bias.shape
    if bias_shape != (channels,) and (bias_shape, channels) != ((), 1):
        hint = " If you meant a stride, write stride=..." if bias_shape == () else ""
        raise ShapeError(
            f"bias has shape {bias_shape}, but the output has {letter}={channels} channels and "
            f"takes one bias for each: its shape must be ({channels},).{hint}"
        )

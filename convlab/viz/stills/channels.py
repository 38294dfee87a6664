"""Stills of what happens to channels: they are summed away, and K takes their place."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from convlab.core.errors import ShapeError
from convlab.core.layouts import Shape
from convlab.core.parsing import conv_spec
from convlab.core.running import as_kcrs, as_nchw
from convlab.core.settings import PaddingLike, PairLike, parse_integer, parse_shape
from convlab.ops import conv2d
from convlab.viz.conv.panels import group_grid
from convlab.viz.inputs import check_room, on_host
from convlab.viz.picture import Picture
from convlab.viz.scene import Box, Cell, Drawing, column, flow, remark, row, words
from convlab.viz.stills.general import values_of
from convlab.viz.style import FILTER, INPUT, LIT, OUTPUT
from convlab.viz.tables import captioned, heading, sign, with_rounding_note
from convlab.viz.text import ARROW, STAR, count, equals, number, sizes

MOST_MAPS = 8


def partial_maps(
    x: ArrayLike,
    w: ArrayLike,
    k: int = 0,
    *,
    stride: PairLike = 1,
    padding: PaddingLike = 0,
    dilation: PairLike = 1,
    groups: int = 1,
) -> Picture:
    """Each channel of the first NCHW image under its slice of filter `k`, and the maps' sum."""
    images, filters = on_host("x", x), on_host("w", w)
    spec = conv_spec(images.shape, filters.shape, stride, padding, dilation, groups)
    if parse_integer("k", k, 0) >= spec.K:
        raise ShapeError(f"k={k}, but w holds {count(spec.K, 'filter')}, counted from 0.")
    check_room("channels in a filter", spec.channels_per_group, MOST_MAPS)
    lines, maps = list[Drawing](), []
    for c in range(spec.channels_per_group):
        channel = spec.channel(k, c)
        plane, taps = as_nchw(spec, images)[0, channel], as_kcrs(spec, filters)[k, c]
        maps.append(conv2d(plane, taps, None, stride, padding, dilation))
        parts = [
            captioned(f"input, channel {channel}", values_of(plane, INPUT)),
            sign(STAR),
            captioned(f"filter {k}, slice {c}", values_of(taps, FILTER)),
            sign("="),
            captioned("partial map", values_of(maps[-1], OUTPUT)),
        ]
        if lines:
            lines.append(row([sign("+"), Drawing(parts[-1].width / 2 - 8, 0)], 0))
        lines.append(row(parts, 18, "middle"))
    total = np.sum(maps, axis=0)
    result = captioned(f"output, channel {k}", values_of(total, OUTPUT, lit=True))
    drawing = row([column(lines, 0, "end"), sign(ARROW), result], 18, "middle")
    first, terms = number(total[0, 0]), [number(one[0, 0]) for one in maps]
    text = f"{first} {equals(first, map(float, terms))} {' + '.join(terms)}"
    return Picture(with_rounding_note(drawing), f"Partial maps of filter {k}: {text}")


def layer_shapes(
    input_shape: Sequence[int],
    filter_shapes: Sequence[Sequence[int]],
    stride: PairLike = 1,
    padding: PaddingLike = 0,
    dilation: PairLike = 1,
) -> Picture:
    """NCHW shapes through a chain of layers, as stacks of planes. Each K becomes the next C.

    A filter with fewer channels than its input is taken to be grouped.
    """
    shapes = [parse_shape("input_shape", input_shape)]
    filters = [parse_shape("Each of filter_shapes", shape) for shape in filter_shapes]
    if {len(shape) for shape in (*shapes, *filters)} != {4}:
        raise ShapeError("The shapes must have four axes: (N, C, H, W) and each (K, C, R, S).")
    layers = []
    for shape in filters:
        groups, left_over = divmod(shapes[-1][1], shape[1] or 1)
        spec = conv_spec(shapes[-1], shape, stride, padding, dilation, 1 if left_over else groups)
        channels = f"C={spec.C} in, K={spec.K} out" + (f", groups={spec.G}" if spec.G > 1 else "")
        parts = [heading(sizes(shape), FILTER), sign(ARROW), remark(channels, 11)]
        layers.append(column(parts, 0, "middle"))
        shapes.append(spec.output_shape)
    scale = 84 / (max(max(shape[2:]) for shape in shapes) or 1)
    parts = [_stack(shapes[0], INPUT, scale)]
    for layer, shape in zip(layers, shapes[1:], strict=True):
        parts.append(row([layer, _stack(shape, OUTPUT, scale)], 12, "middle"))
    return Picture(flow(parts, 12, "middle"), "Shapes: " + " -> ".join(map(str, shapes)))


def _stack(shape: Shape, colour: str, scale: float) -> Drawing:
    """A plane for each of the first channels, in a pile for each of the first images."""
    N, C, H, W = shape
    width, height, shown = max(8, round(W * scale)), max(8, round(H * scale)), min(C, 16)
    reach, cell = 4 * (shown - 1), Cell(colour, shade=0.08)
    pile = Drawing(width + reach, height + reach)
    pile.marks += [Box(reach - 4 * i, 4 * i, width, height, cell) for i in range(shown)]
    labels = [words(sizes(shape), 13, "bold"), remark("N, C, H, W", 11)]
    return column([*[pile] * min(N, 3), column(labels, 0, "middle")], 8, "middle")


def group_grids(filter_shape: Sequence[int], groups: Sequence[int] | None = None) -> Picture:
    """The K x C grid of a dense (K, C, R, S) filter, thinned by each number of groups.

    By default, by every number that divides both K and C.
    """
    shape = parse_shape("filter_shape", filter_shape)
    if len(shape) != 4:
        raise ShapeError(f"filter_shape must be (K, C, R, S) as with one group, not {shape}.")
    K, C, R, S = shape
    check_room("filters or channels", max(K, C), 32)
    dense = conv_spec((1, C, R, S), shape)
    if groups is None:
        groups = [G for G in range(1, C + 1) if C % G == K % G == 0]
    specs = [
        conv_spec(dense.input_shape, (K, C // parse_integer("groups", G, 1) or 1, R, S), groups=G)
        for G in groups or [1]
    ]
    drawing = flow((group_grid(spec, range(K), range(C), {}, LIT) for spec in specs), 28)
    costs = ", ".join(f"groups={spec.G}: {K * spec.terms_per_output}" for spec in specs)
    return Picture(drawing, f"Weights of a {shape} filter with {costs}")

"""Stills of the im2col matrix: its duplicates, and the one tile of it that a GPU block holds."""

from collections import Counter
from collections.abc import Callable, Sequence
from itertools import product

import numpy as np
from numpy.typing import ArrayLike

from convlab.core.layouts import Shape
from convlab.core.parsing import conv_spec, window_spec
from convlab.core.running import as_nchw
from convlab.core.settings import PaddingLike, PairLike, parse_pair, parse_shape
from convlab.core.spec import ConvSpec
from convlab.viz.conv.window import padded
from convlab.viz.inputs import check_room, on_host, parse_index
from convlab.viz.picture import Picture
from convlab.viz.scene import Cell, Drawing, column, flow, row, words
from convlab.viz.style import CELL, FAINT, FILTER, INPUT, LIT, MEDIUM, OUTPUT, PADDING, TINT, WRONG
from convlab.viz.tables import ABSENT, captioned, legend, matrix, planes, sign, table
from convlab.viz.text import ARROW, count, number, sizes

COPY = WRONG  # the colour of the pixel that is followed


def im2col_copies(
    x: ArrayLike,
    filter_size: PairLike,
    stride: PairLike = 1,
    padding: PaddingLike = 0,
    dilation: PairLike = 1,
    *,
    window: Sequence[int] = (0, 0),
    pixel: Sequence[int] | None = None,
) -> Picture:
    """The first NCHW image beside its columns: one window unrolled, and every copy of one pixel.

    `window` is (p, q). `pixel` is (c, h, w), by default the one that is copied most.
    """
    images = on_host("x", x)
    spec = window_spec(images.shape, filter_size, stride, padding, dilation, "NCHW")
    image, sources = as_nchw(spec, images)[0], _sources(spec)
    p, q = parse_index("window", window, (spec.P, spec.Q))
    unrolled = p * spec.Q + q
    copies = Counter(at for line in sources for at in line)
    followed = max(np.ndindex(image.shape), key=lambda at: copies[at])
    if pixel is not None:
        followed = parse_index("pixel", pixel, image.shape)

    def cell(at: Shape, in_window: bool) -> Cell:
        if not spec.is_inside(*at[1:]):
            return Cell(PADDING, "0", MEDIUM if in_window else FAINT, dashed=True)
        if at == followed:
            return Cell(COPY, number(image[at]), LIT)
        return Cell(INPUT, number(image[at]), LIT if in_window else TINT)

    patch = {line[unrolled] for line in sources}
    cols = [[cell(at, j == unrolled) for j, at in enumerate(line)] for line in sources]
    entries = len(cols) * len(cols[0])
    parts = [
        _image(spec, lambda at: cell(at, at in patch), f"{image.size} values"),
        sign(ARROW),
        captioned(f"columns {sizes((len(cols), len(cols[0])))}: {entries} values", matrix(cols)),
    ]
    repeats = f"pixel {followed}, copied {count(copies[followed], 'time')}"
    key = legend({f"window {p, q}": Cell(INPUT, shade=LIT), repeats: Cell(COPY, shade=LIT)})
    text = f"im2col turns {image.size} values into {entries}; {repeats}"
    return Picture(column([flow(parts, 16, "middle"), key], 10), text)


def ghost_matrix(
    input_shape: Sequence[int],
    filter_shape: Sequence[int],
    stride: PairLike = 1,
    padding: PaddingLike = 0,
    dilation: PairLike = 1,
    *,
    tile: PairLike = 4,
    at: Sequence[int] = (1, 1),
) -> Picture:
    """Implicit GEMM on the first NCHW image: only tile number `at` of the columns is ever built.

    `tile` and `at` are (along C*R*S, along P*Q).
    """
    shapes = parse_shape("input_shape", input_shape), parse_shape("filter_shape", filter_shape)
    spec = conv_spec(*shapes, stride, padding, dilation)
    check_room("filters", spec.K, 32)
    sources = _sources(spec)
    depth, width = len(sources), len(sources[0])
    down, across = parse_pair("tile", tile, 1)
    a, b = parse_index("at", at, (-(-depth // down), -(-width // across)))
    ts, js = range(depth)[a * down : (a + 1) * down], range(width)[b * across : (b + 1) * across]
    loaded = {sources[t][j] for t in ts for j in js}
    side = max(4, min(24, 620 // (depth + width)))
    size = side, side

    def pixel(place: Shape, used: bool) -> Cell:
        return Cell(INPUT if spec.is_inside(*place[1:]) else PADDING, shade=LIT if used else TINT)

    def operand(name: str, colour: str, length: int, used: range) -> Drawing:
        line = [Cell(colour, shade=LIT if i in used else TINT) for i in range(length)]
        return captioned(f"{name} {sizes((spec.K, length))}", table([line] * spec.K, size=size))

    cells = [
        [pixel(place, True) if t in ts and j in js else ABSENT for j, place in enumerate(line)]
        for t, line in enumerate(sources)
    ]
    cols = captioned(f"columns {sizes((depth, width))}: never stored", table(cells, size=size))
    w, y = operand("w", FILTER, depth, ts), operand("y", OUTPUT, width, js)
    image = _image(spec, lambda place: pixel(place, place in loaded), "in memory", side)
    # The product's usual picture: each output lies level with its row of w, under its column.
    left = column([row([image, sign(ARROW)], 8, "middle"), w], 12, "end")
    pixels = count(sum(spec.is_inside(*place[1:]) for place in loaded), "pixel")
    text = f"One {len(ts)}x{len(js)} tile of the {depth}x{width} columns is built, from {pixels}"
    parts = row([left, column([cols, y], 12)], 14, "end")
    return Picture(column([parts, words(text, 12)], 10), text)


def _sources(spec: ConvSpec) -> list[list[Shape]]:
    """The pixel that each entry of the (C*R*S, P*Q) matrix is a copy of."""
    check_room("rows of the matrix, C*R*S", spec.terms_per_output, 80)
    check_room("columns of the matrix, P*Q", spec.P * spec.Q, 100)
    check_room("pixels along an axis, with the padding", max(map(len, padded(spec))), 16)
    return [
        [(c, spec.row(p, r), spec.column(q, s)) for p, q in np.ndindex(spec.P, spec.Q)]
        for c, r, s in np.ndindex(spec.C, spec.R, spec.S)
    ]


def _image(spec: ConvSpec, cell: Callable[[Shape], Cell], detail: str, side: int = CELL) -> Drawing:
    cells: dict[Shape, Cell] = {at: cell(at) for at in product(range(spec.C), *padded(spec))}
    return captioned(f"x: {detail}", flow(planes(cells, "c", side, ticks=0), 8, width=300))

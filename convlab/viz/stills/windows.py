"""Stills of where windows fall: the ruler, the flip, gather and scatter, the checkerboard."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from convlab.core.errors import ShapeError
from convlab.core.layouts import Array
from convlab.core.parsing import conv_spec, transposed_spec
from convlab.core.settings import PaddingLike, PairLike, parse_integer, parse_pair, parse_shape
from convlab.ops import conv2d, conv2d_backward_data, conv_transpose2d, output_shape
from convlab.viz.inputs import check_room, on_host, parse_index
from convlab.viz.picture import Picture
from convlab.viz.scene import Cell, Drawing, column, flow, remark, row, words
from convlab.viz.stills.general import values_of
from convlab.viz.style import FAINT, FILTER, INPUT, LIT, MEDIUM, OUTPUT, PADDING
from convlab.viz.tables import captioned, heading, legend, planes, sign, table, with_rounding_note
from convlab.viz.text import ARROW, TIMES, count, number

LETTER_F = ((1, 1, 1), (1, 0, 0), (1, 1, 0), (1, 0, 0), (1, 0, 0))


def window_ruler(
    size: int, taps: int, stride: int = 1, padding: int | str | Sequence[int] = 0, dilation: int = 1
) -> Picture:
    """One axis: a line for each position of the window. `padding` may be (before, after)."""
    shapes = parse_shape("(size, taps)", (size, taps))
    steps = (1, parse_integer("stride", stride, 1)), (1, parse_integer("dilation", dilation, 1))
    sides: PaddingLike = padding if isinstance(padding, str) else (0, padding)
    spec = conv_spec((1, shapes[0]), (1, shapes[1]), steps[0], sides, steps[1])
    before, after = spec.padding[1]
    check_room("pixels, with the padding", size + before + after, 32)
    pixels = range(-before, size + after)
    windows = [{spec.column(q, s): s for s in range(taps)} for q in range(spec.Q)]
    unread = [i for i in range(size) if not any(i in window for window in windows)]
    kinds = {
        "read": Cell(INPUT, shade=MEDIUM),
        "never read": Cell(PADDING, shade=MEDIUM),
        "padding": Cell(PADDING, shade=FAINT, dashed=True),
    }
    found = {i: "read" if 0 <= i < size else "padding" for i in pixels}
    found |= dict.fromkeys(unread, "never read")
    cells: list[list[Cell | None]] = [[kinds[found[i]]._replace(text=str(i)) for i in pixels]]
    for q, window in enumerate(windows):
        line = [Cell(FILTER, str(window[i]), MEDIUM) if i in window else None for i in pixels]
        cells.append([*line, None, Cell(OUTPUT, str(q), MEDIUM)])
    settings = f"stride={stride}, padding={padding!r}, dilation={dilation}"
    formula = f"({size} + {before} + {after} - {dilation}*({taps}-1) - 1) // {stride} + 1"
    formula += f" = {count(spec.Q, 'output')}"
    key = {kind: cell for kind, cell in kinds.items() if kind in found.values()}
    key |= {"tap": Cell(FILTER, shade=MEDIUM), "output": Cell(OUTPUT, shade=MEDIUM)}
    parts = [words(settings, 13, "bold"), table(cells), words(formula, 12, "code"), legend(key)]
    text = f"Ruler for {settings}: {formula}; never read: {unread or 'none'}"
    return Picture(column(parts, 6), text)


def flip_stamps(
    x: ArrayLike | None = None, w: ArrayLike = LETTER_F, padding: PaddingLike = "same"
) -> Picture:
    """A plain image under a plain filter, both ways. By default an impulse and a letter F."""
    taps = _plain("w", w)
    if x is None:
        x = np.pad([[1]], [((size + 2) // 2, (size + 1) // 2) for size in taps.shape])
    image = _plain("x", x)
    _check_output(image, taps, 1, padding)
    turned, upright = (conv2d(image, taps, padding=padding, flip=flip) for flip in (False, True))
    parts = [
        _titled("input", "", _heat(image, INPUT)),
        _titled("filter", "", _heat(taps, FILTER)),
        _titled("correlation", "flip=False", _heat(turned, OUTPUT)),
        _titled("convolution", "flip=True", _heat(upright, OUTPUT)),
    ]
    text = f"An input {image.shape} under a filter {taps.shape}, without and with the flip"
    return Picture(flow(parts, 30), text)


def gather_scatter(
    x: ArrayLike,
    w: ArrayLike,
    dy: ArrayLike | None = None,
    stride: PairLike = 1,
    padding: PaddingLike = 0,
    dilation: PairLike = 1,
    *,
    at: Sequence[int] = (0, 0),
) -> Picture:
    """Output `at` reading its window, beside its gradient going back there. Arrays are plain."""
    image, taps = _plain("x", x), _plain("w", w)
    settings = stride, padding, dilation
    _check_output(image, taps, *settings)
    y = conv2d(image, taps, None, *settings)
    gradient = np.ones(y.shape, int) if dy is None else _plain("dy", dy)
    dx = conv2d_backward_data(gradient, taps, image.shape, *settings)
    p, q = parse_index("at", at, y.shape)
    chosen = np.zeros(y.shape, int)
    chosen[p, q] = 1
    window = conv2d_backward_data(chosen, np.ones(taps.shape), image.shape, *settings)

    def half(title: str, rule: str, arrow: str, **arrays: Array) -> Drawing:
        (left, pixels), (right, outputs) = arrays.items()
        parts = [
            captioned(left, values_of(pixels, INPUT, window)),
            sign(arrow),
            captioned("w", values_of(taps, FILTER, True)),
            sign(arrow),
            captioned(right, values_of(outputs, OUTPUT, chosen)),
        ]
        return column([heading(title), row(parts, 10, "middle"), words(rule, 12, "code")], 6)

    gather, scatter = f"y[{p},{q}] = sum(window {TIMES} w)", f"window += dy[{p},{q}] {TIMES} w"
    halves = [
        half("Forward: gather", gather, ARROW, x=image, y=y),
        half("Backward: scatter", scatter, "\N{LEFTWARDS ARROW}", dx=dx, dy=gradient),
    ]
    text = f"Gather and scatter at {p, q}: x and dx {image.shape}, y and dy {y.shape}"
    return Picture(with_rounding_note(flow(halves, 48)), text)


def checkerboard(
    input_size: PairLike, filter_size: PairLike, stride: PairLike = 2, padding: PaddingLike = 0
) -> Picture:
    """How many stamps of a transposed convolution land on each output."""
    shapes = parse_pair("input_size", input_size, 1), parse_pair("filter_size", filter_size, 1)
    spec = transposed_spec(*shapes, stride, padding)
    check_room("cells along an axis", max(spec.H, spec.W, *shapes[0], *shapes[1]), 24)
    x, w = (np.ones(shape, int) for shape in shapes)
    stamps = conv_transpose2d(x, w, None, stride, padding)
    title = f"filter {spec.R}{TIMES}{spec.S}, stride {stride}"
    drawing = _titled(title, "stamps on each output", _heat(stamps, OUTPUT))
    return Picture(drawing, f"Stamps on each output, {title}: {stamps.min()} to {stamps.max()}")


def _plain(name: str, value: ArrayLike) -> Array:
    array = on_host(name, value)
    if array.ndim != 2:
        raise ShapeError(
            f"This picture takes plain arrays, with two axes: {name} is {array.shape}."
        )
    check_room(f"cells along an axis of {name}", max(array.shape), 16)
    return array


def _check_output(x: Array, w: Array, *settings: Any) -> None:
    longest = max(output_shape(x.shape, w.shape, *settings))
    check_room("cells along an axis of the output", longest, 32)


def _titled(title: str, detail: str, drawing: Drawing) -> Drawing:
    return column([words(title, 13, "bold"), remark(detail or " ", 11), drawing], 1)


def _heat(array: Array, colour: str) -> Drawing:
    """A grid of values, in which the further from zero, the stronger the colour."""
    size = np.abs(np.nan_to_num(array.astype(float)))
    shades = np.round(FAINT + (LIT - FAINT) * (size / (size.max() or 1)), 2)
    cells = {at: Cell(colour, number(array[at]), shades.item(at)) for at in np.ndindex(array.shape)}
    return planes(cells, ticks=0)[0]

"""The parts that pictures are made of: grids of cells, headings, bars, wires and photos."""

import math
from collections.abc import Iterable, Mapping, Sequence
from itertools import groupby

import numpy as np

from convlab.core.layouts import Array, Shape
from convlab.viz.fonts import text_width
from convlab.viz.scene import (
    Align,
    Bitmap,
    Box,
    Cell,
    Drawing,
    Line,
    Text,
    column,
    remark,
    row,
    widened,
    words,
)
from convlab.viz.style import CELL, DIGITS, LIT, MUTED, PADDING, PAGE
from convlab.viz.text import STAR, Rounded

GAP = 2  # between cells
TICKS = 9  # the font size of row and column numbers
ABSENT = Cell(PADDING, shade=0, dashed=True)


def box(cell: Cell, width: float, height: float) -> Drawing:
    return Drawing(width, height, [Box(0, 0, width, height, cell)])


def cell_width(texts: Iterable[str], least: int = CELL) -> int:
    widest = max((text_width(text, DIGITS) for text in set(texts)), default=0)
    return max(least, math.ceil(widest) + GAP + 4) if widest else least


def table(
    cells: Sequence[Sequence[Cell | None]],
    rows: Sequence[object] = (),
    columns: Sequence[object] = (),
    size: tuple[int, int] | None = None,
    below: bool = False,
) -> Drawing:
    """Cells, with labels for their rows and columns. `size` is one cell's (width, height)."""
    width, height = size or (cell_width(c.text for line in cells for c in line if c), CELL)
    left = math.ceil(max((text_width(str(label), TICKS) + 4 for label in rows), default=0))
    band = TICKS + 4 if columns else 0  # for the columns' labels, above the cells or below
    top, labels_y = (0, height * len(cells) + band / 2) if below else (band, TICKS / 2)
    drawing = Drawing(left + width * max(map(len, cells)), band + height * len(cells))
    gap = GAP if min(width, height) > 9 else 1
    drawing.marks += [
        Box(left + j * width, top + i * height, width - gap, height - gap, cell)
        for i, line in enumerate(cells)
        for j, cell in enumerate(line)
        if cell
    ]
    every = math.ceil((TICKS + 1) / height)
    for i, label in list(enumerate(rows))[::every]:
        y = top + (i + 0.5) * height - 1
        drawing.marks.append(Text(left - 4, y, str(label), TICKS, align="end", opacity=MUTED))
    every = math.ceil(max((text_width(str(c), TICKS) + 2 for c in columns), default=1) / width)
    for j, label in list(enumerate(columns))[::every]:
        x = left + (j + 0.5) * width - 1
        drawing.marks.append(Text(x, labels_y, str(label), TICKS, align="middle", opacity=MUTED))
    return drawing


def planes(
    cells: Mapping[Shape, Cell], letters: str | None = None, side: int = CELL, ticks: int = 2
) -> list[Drawing]:
    """An array's cells, given by index in order, as a table for each plane of the last two axes.

    A caption gives the plane's index, or with `letters` the parts whose letter is not a space.
    `ticks` is how many of the last two axes are numbered.
    """
    size = cell_width((cell.text for cell in cells.values()), side), side
    drawn = []
    for plane, indices in groupby(cells, lambda index: index[:-2]):
        caption = str(list(plane)) if plane else ""
        if letters is not None:
            named = zip(letters.lower(), plane, strict=False)
            caption = " ".join(f"{letter}={i}" for letter, i in named if letter != " ")
        lines = [list(line) for _, line in groupby(indices, lambda index: index[-2])]
        rows = [line[0][-2] for line in lines] if ticks == 2 else []
        columns = [index[-1] for index in lines[0]] if ticks else []
        grid = [[cells[index] for index in line] for line in lines]
        drawn.append(captioned(caption, table(grid, rows, columns, size)))
    return drawn


def matrix(cells: Sequence[Sequence[Cell]], rows: Sequence[object] = ()) -> Drawing:
    """A table that gives up its values, and then its size, to stay on the page."""
    room, across = PAGE - 80, len(cells[0])
    if cell_width(c.text for line in cells for c in line) * across <= room and len(cells) <= 27:
        return table(cells, rows)
    side = max(3, min(12, room // across, 480 // len(cells)))
    return table([[c._replace(text="") for c in line] for line in cells], rows, size=(side, side))


def aligned(lines: Sequence[Sequence[Drawing]], *aligns: Align, gap: float = 0) -> Drawing:
    """Lines of drawings, in columns that are each as wide as their widest."""
    widths = [max(part.width for part in parts) for parts in zip(*lines, strict=True)]
    return column((row(map(widened, line, widths, aligns), 8, "middle") for line in lines), gap)


def bars(lines: Sequence[tuple[str, float, Cell, str]], longest: int = 300) -> Drawing:
    """A bar chart. Each line is a label, an amount, the look of its bar, and a note."""
    most, drawn = max(amount for _, amount, _, _ in lines), []
    for label, amount, cell, text in lines:
        bar = box(cell, max(1, longest * amount / most), 16)
        drawn.append([words(label or " "), row([bar, words(text, 12)], 6, "middle")])
    return aligned(drawn, "end", "start", gap=2)


def around(middle: int, size: int, most: int) -> range:
    """At most `most` of the indices up to `size`, with `middle` among them."""
    start = max(0, min(middle - most // 2, size - most))
    return range(start, min(start + most, size))


def captioned(caption: str, drawing: Drawing) -> Drawing:
    return column([remark(caption, 11), drawing], 1)


def heading(title: str, colour: str = "", detail: str = "", width: float = PAGE) -> Drawing:
    """A title, after a swatch of the colour that it explains."""
    parts = [table([[Cell(colour, shade=LIT)]], size=(13, 13))] if colour else []
    parts.append(words(title, 14, "bold", width=width - 20))
    if detail:
        parts.append(words(detail, 12, opacity=MUTED, width=max(200, width - parts[-1].width - 30)))
    return row(parts, 6, "middle")


def legend(entries: dict[str, Cell]) -> Drawing:
    return row(
        row([table([[cell]], size=(14, 14)), remark(label)], 4, "middle")
        for label, cell in entries.items()
    )


def with_rounding_note(drawing: Drawing) -> Drawing:
    """A drawing of sums, with a footnote if any of its cells is rounded."""
    texts = (mark.cell.text for mark in drawing.flatten() if isinstance(mark, Box))
    if any(isinstance(text, Rounded) for text in texts):
        return column([drawing, remark("Numbers are rounded, so a sum may not add up exactly.")])
    return drawing


def sign(symbol: str) -> Drawing:
    return remark(symbol, 34 if symbol == STAR else 20)


def wire(start: Box, end: Box, band: tuple[float, float], opacity: float) -> Line:
    """From one box to a lower one. It curves in the empty `band`, and elsewhere keeps to the gaps
    between cells, so that it crosses no number."""
    (top, bottom), points = band, []
    x0, x1 = start.x + start.width / 2, end.x + end.width / 2
    if start.y + start.height + GAP < top:
        x0 = start.x + start.width + GAP / 2
        points.append((x0, start.y + start.height / 2))
    if end.y > bottom:
        x1 = end.x - GAP / 2
    for t in np.linspace(0, 1, 17).tolist():
        down = t * (1.5 - 1.5 * t + t * t)
        points.append((x0 + (x1 - x0) * t * t * (3 - 2 * t), top + (bottom - top) * down))
    if end.y > bottom:
        points.append((x1, end.y + end.height / 2))
    return Line(tuple(points), start.cell.colour, opacity, start.cell.key)


def bitmap(image: Array, side: int) -> Drawing:
    """An (H, W) or (H, W, 3) array as an image about `side` pixels long."""
    step = math.ceil(max(image.shape[:2]) / side)
    pixels = as_bytes(image[::step, ::step])
    zoom = 2 * side // max(pixels.shape[:2]) / 2  # a PNG has two pixels for each of the page's
    height, width = (zoom * length for length in pixels.shape[:2])
    return Drawing(width, height, [Bitmap(0, 0, width, height, pixels)])


def as_bytes(image: Array) -> Array:
    """(H, W, 3) of uint8. Any other type runs from black at its least to white at its most."""
    if image.dtype != np.uint8:
        image = image.astype(float) / 2  # so that the range of any finite floats is finite
        finite = image[np.isfinite(image)]
        low, high = (finite.min(), finite.max()) if finite.size else (0, 0)
        image = np.nan_to_num(np.clip(image, low, high) - low) / (high - low or 1) * 255
    grey_or_colour = np.atleast_3d(image.round().astype(np.uint8))
    return np.ascontiguousarray(np.broadcast_to(grey_or_colour, (*image.shape[:2], 3)))

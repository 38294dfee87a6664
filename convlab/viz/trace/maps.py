"""An array's elements, coloured by how often a kernel read them or by who wrote them."""

import math
from collections.abc import Callable, Mapping, Sequence
from itertools import islice

import numpy as np
from PIL import ImageColor

from convlab.core.errors import ShapeError
from convlab.core.layouts import Array
from convlab.core.settings import parse_shape
from convlab.viz.picture import Picture
from convlab.viz.scene import Cell, Drawing, column, flow, remark
from convlab.viz.style import CELL, INPUT, MEDIUM, TINT, series
from convlab.viz.tables import ABSENT, bitmap, captioned, cell_width, heading, legend, table
from convlab.viz.text import count
from convlab_sim import Trace

MOST_PLANES = 4
MOST_WITH_NUMBERS, MOST_CELLS = 20, 64  # along a plane's longer side
SIDE = 400  # pixels, for a plane without numbers
LINE = 16  # a flat array wraps after this many elements, or a multiple


def read_counts(
    traces: Trace | Mapping[str, Trace], array: str, *, shape: Sequence[int] | None = None
) -> Picture:
    """A heat map of how often each element was read. Titled traces share one scale.

    shape  how to arrange the elements, if not as the array that was passed
    """
    titled = traces if isinstance(traces, Mapping) else {array: traces}
    counts = {title: checked(trace).read_counts(array) for title, trace in titled.items()}
    most = max((int(each.max(initial=0)) for each in counts.values()), default=0)

    def cell(reads: int) -> Cell:
        return Cell(INPUT, str(reads), TINT / 2 + 0.75 * reads / most) if reads else ABSENT

    parts, texts = [], []
    for title, reads in counts.items():
        detail = f"{count(int(reads.sum()), 'load')}, at most {reads.max(initial=0):,} an element"
        drawn = _planes(reads, shape, cell)
        parts.append(column([heading(str(title), INPUT, detail), drawn], 4))
        texts.append(f"{title}: {detail}")
    if not parts:
        raise TypeError('Give a trace, or a dict of titled traces: {"direct": a, "tiled": b}.')
    levels = sorted({0, min(1, most), (most + 1) // 2, most})
    scale = legend({count(reads, "read"): cell(reads)._replace(text="") for reads in levels})
    return Picture(column([flow(parts, 32), scale]), "\n".join([f"Reads of {array}", *texts]))


def block_map(trace: Trace, array: str, *, shape: Sequence[int] | None = None) -> Picture:
    """Each element in the colour of the block that wrote it, with that thread's number in it.

    An element that no thread wrote is dashed. `shape` is as for `read_counts`.
    """
    writers, threads = checked(trace).writers(array), math.prod(trace.block)

    def cell(writer: int) -> Cell:
        block, thread = divmod(writer, threads)
        row, place = divmod(block, trace.grid[0])  # so that no two neighbours share a colour
        return Cell(series(place + 3 * row), str(thread), MEDIUM) if writer >= 0 else ABSENT

    launched = threads * math.prod(trace.grid)
    detail = (
        f"written by {len(np.unique(writers[writers >= 0])):,} of {count(launched, 'thread')}; "
        f"{count(int((writers < 0).sum()), 'element')} never written"
    )
    drawn = _planes(writers, shape, cell)
    key = remark("colour: the block; number: the thread in its block")
    return Picture(column([heading(array, "", detail), drawn, key], 4), f"{array}: {detail}")


def checked(trace: object) -> Trace:
    if not isinstance(trace, Trace):
        raise TypeError(f"This needs the trace that simulate returns, not {type(trace).__name__}.")
    return trace


def _planes(values: Array, shape: Sequence[int] | None, cell: Callable[[int], Cell]) -> Drawing:
    """The first few grids of the last two axes."""
    if shape is not None:
        if math.prod(sizes := parse_shape("shape", shape)) != values.size:
            raise ShapeError(f"shape={sizes} cannot hold the array's {values.size:,} elements.")
        values = values.reshape(sizes)
    if values.size == 0:
        raise ShapeError("The array is empty, so there is nothing to draw.")
    size = values.size
    if values.ndim < 2:  # wrapped, so its last line may be short
        across = min(size, LINE * math.ceil(math.sqrt(size) / LINE))
        values = np.resize(values, (math.ceil(size / across), across))
    total, parts = math.prod(values.shape[:-2]), []
    for index in islice(np.ndindex(values.shape[:-2]), MOST_PLANES):
        caption = str(list(index)) if total > 1 else ""
        parts.append(captioned(caption, _plane(values[index], cell, size // total)))
    left_out = f"{len(parts)} of {total:,} planes" if len(parts) < total else ""
    return column([flow(parts, 12), remark(left_out)])


def _plane(values: Array, cell: Callable[[int], Cell], size: int) -> Drawing:
    """`size` is the number of real elements: a wrapped array's last line may be short."""
    distinct, which = np.unique(values, return_inverse=True)
    cells, longest = [cell(value) for value in distinct.tolist()], max(values.shape)
    if longest > MOST_CELLS:
        tints = [255 - c.shade * (255 - np.array(ImageColor.getrgb(c.colour))) for c in cells]
        pixels = np.array(tints, np.uint8)[which.reshape(values.shape)]
        pixels.reshape(-1, 3)[size:] = 255
        return bitmap(pixels, SIDE)
    if longest > MOST_WITH_NUMBERS:
        cells, box = [c._replace(text="") for c in cells], (SIDE // longest,) * 2
    else:
        box = cell_width((c.text for c in cells), CELL - 4), CELL - 4
    flat, across = [cells[i] for i in which.ravel()[:size]], values.shape[1]
    return table([flat[i : i + across] for i in range(0, size, across)], size=(box[0], box[1]))

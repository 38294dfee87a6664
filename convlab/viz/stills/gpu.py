"""Stills of a GPU: a launch's threads and memories, and who holds what in a tiled product."""

import numpy as np

from convlab.core.layouts import Array
from convlab.core.settings import parse_integer
from convlab.viz.inputs import check_room
from convlab.viz.picture import Picture
from convlab.viz.scene import Box, Cell, Drawing, column, flow, framed, remark, row, widened, words
from convlab.viz.style import (
    FAINT,
    FILTER,
    INPUT,
    LIT,
    MEDIUM,
    OUTPUT,
    PADDING,
    TINT,
    WRONG,
    series,
)
from convlab.viz.tables import aligned, box, heading, legend, table
from convlab.viz.text import TIMES, count
from convlab_sim.tensor_cores import Fragment, fragment_layout
from convlab_sim.threads import WARP

LANE = 10  # pixels across one thread
THREAD, REGISTERS = Cell(series(0), shade=MEDIUM), Cell(INPUT, shade=MEDIUM)


def gpu_map(grid: int = 2, block: int = 64) -> Picture:
    """A grid's blocks and their warps, with the registers, shared memory and global memory."""
    check_room("blocks", parse_integer("grid", grid, 1), 6)
    check_room("threads in a block", parse_integer("block", block, 1), 256)
    inside = []
    for first in range(0, block, WARP):
        lanes = min(WARP, block - first)
        label = words(f"warp {first // WARP}: threads {first} to {first + lanes - 1}", 12)
        threads = table([[THREAD] * lanes], size=(LANE, 18))
        inside.append(column([label, threads, table([[REGISTERS] * lanes], size=(LANE, 8))], 1))
    inside.append(_memory("shared memory: this block; small and fast", WARP * LANE))
    blocks = (column([words(f"block {i}", 13, "bold"), *inside], 6) for i in range(grid))
    title = f"grid: {count(grid, 'block')} of {count(block, 'thread')}"
    boxed = flow((_boxed(one, THREAD.colour) for one in blocks), 12)
    launch = _boxed(column([words(title, 14, "bold"), boxed], 6), PADDING)
    parts = [
        legend({"a thread": THREAD, "its registers: its own; the fastest": REGISTERS}),
        launch,
        _memory("global memory: all threads; large and slow; holds x, w and y", launch.width),
        remark("\N{UP DOWN ARROW} a launch copies the arrays there and back"),
        _memory("the processor's memory: your NumPy arrays", launch.width, PADDING),
    ]
    text = "Each thread has registers, each block has shared memory, and all have global memory."
    return Picture(column(parts, 8, "middle"), f"A {title}, in warps of {WARP}. {text}")


def _memory(label: str, width: float, colour: str = INPUT) -> Drawing:
    return _boxed(widened(words(label, 12, width=width - 16), width - 16, "middle"), colour, TINT)


def _boxed(inside: Drawing, colour: str, shade: float = FAINT) -> Drawing:
    whole = framed(inside, 8)
    whole.parts.insert(0, (0, 0, box(Cell(colour, shade=shade), whole.width, whole.height)))
    return whole


def register_tile(own: int = 4, side: int = 12) -> Picture:
    """What one thread of a tiled product reads for one term, if it owns `own` x `own` outputs."""
    if parse_integer("own", own, 1) > parse_integer("side", side, 1) or side > 32:
        raise ValueError(f"own must be at most side, and side at most 32, not {own} and {side}.")
    start = (side // own - 1) // 2 * own
    mine, term = np.isin(range(side), range(start, start + own)), np.arange(4) == 1

    def grid(colour: str, rows: Array, columns: Array) -> Drawing:
        cells = [[Cell(colour, shade=LIT if i and j else TINT) for j in columns] for i in rows]
        return table(cells, size=(15, 15))

    below = row([grid(FILTER, mine, term), grid(OUTPUT, mine, mine)], 6)
    drawn = column([grid(INPUT, term, mine), below], 6, "end")
    held = {count(own, "weight"): FILTER, count(own, "pixel"): INPUT, count(own**2, "sum"): OUTPUT}
    key = legend({label: Cell(colour, shade=LIT) for label, colour in held.items()})
    text = f"{2 * own} reads for {count(own * own, 'multiplication')}"
    parts = [heading(f"{own} {TIMES} {own} outputs a thread"), drawn, key, remark(text)]
    return Picture(column(parts, 6), f"A thread that owns {own}x{own} outputs makes {text}")


def fragment_map(lane: int = 0) -> Picture:
    """Which lane of a warp holds each element of a, b and c in a 16 x 16 x 16 product c += a @ b.

    The elements of `lane` are filled in. CUDA does not promise this order: it is the H100's.
    """
    if parse_integer("lane", lane, 0) >= WARP:
        raise ValueError(f"A warp's lanes are 0 to 31, not {lane}.")
    parts = []
    for role, colour in ("a", INPUT), ("b", FILTER), ("c", OUTPUT):
        held = fragment_layout(Fragment(role, 16, 16, 16))
        lanes = (held.argsort(None) // held.shape[1]).reshape(16, 16).tolist()
        cells = [[Cell(colour, str(i), LIT if i == lane else TINT) for i in line] for line in lanes]
        parts.append(column([heading(role, colour), table(cells, size=(19, 17))], 4))
    key = remark(f"number: the lane that holds the element; filled in: lane {lane}")
    rows, columns = (sorted(set(each.tolist())) for each in np.divmod(held[lane], 16))
    return Picture(
        column([flow(parts, 12), key], 4),
        f"Each lane holds 8 elements of a, b and c. Of a and c, lane {lane} has rows {rows} in "
        f"columns {columns}; of b, the transpose",
    )


def pipeline_timeline(buffers: int, *, copy: int = 3, product: int = 2, steps: int = 6) -> Picture:
    """When each step's tile is copied and multiplied, given so many buffers to copy into.

    A copy takes `copy` ticks however many are in flight, and starts once its buffer is free.
    """
    sizes = {"buffers": buffers, "copy": copy, "product": product, "steps": steps}
    if max(parse_integer(name, size, 1) for name, size in sizes.items()) > 16:
        raise ValueError(f"This picture has room for numbers up to 16, not {sizes}.")
    tick, waiting = 640 / (steps * (copy + product)), Cell(WRONG, shade=0, dashed=True)
    lanes = {f"buffer {i}": Drawing(640, 24) for i in range(buffers)}
    lanes["multiply"] = Drawing(640, 24)

    def mark(lane: str, start: int, end: int, cell: Cell) -> None:
        if end > start:
            lanes[lane].marks.append(Box(tick * start, 0, tick * (end - start) - 2, 21, cell))

    free, end = [0] * buffers, 0  # when each buffer is free, and when the last product ends
    for step in range(steps):
        buffer = step % buffers
        start = max(free[buffer] + copy, end)
        mark(f"buffer {buffer}", free[buffer], free[buffer] + copy, Cell(INPUT, str(step), MEDIUM))
        mark("multiply", end, start, waiting)
        mark("multiply", start, start + product, Cell(OUTPUT, str(step), MEDIUM))
        free[buffer] = end = start + product
    drawing = aligned([[words(name, 12), lane] for name, lane in lanes.items()], "start", "start")
    title = count(buffers, "buffer")
    detail = f"{end} ticks, {end - steps * product} of them waiting"
    key = {"copy": Cell(INPUT, shade=MEDIUM), "product": Cell(OUTPUT, shade=MEDIUM)}
    parts = [heading(title, "", detail), drawing, legend(key | {"waiting": waiting})]
    return Picture(column(parts, 4), f"{steps} copies and products with {title}: {detail}")

"""The explorer's main grids and its four panels. A panel adds what it lights to the selections."""

import math
from collections.abc import Mapping, Sequence
from itertools import product

from convlab.core.layouts import Shape, name_axes
from convlab.core.spec import ConvSpec
from convlab.viz.conv.terms import COLOURS, LINE_LETTERS, Terms
from convlab.viz.memory import packed, tape
from convlab.viz.scene import Cell, Drawing, column, flow, note, remark, row, words
from convlab.viz.style import CELL, FILTER, PAGE, TINT, series
from convlab.viz.tables import ABSENT, around, captioned, heading, matrix, planes, sign, table
from convlab.viz.text import STAR, TIMES, count, number, sizes, wrapped

CROWD, SMALL_CELL = 250, 20  # so many cells are drawn smaller, to stay on one screen
MOST_IDLE = 32  # threads drawn after the last output, or 8 past each edge of it


def main_grids(terms: Terms, labels: Sequence[str]) -> Drawing:
    """x, w and y, in the least tall arrangement that fits the page, and the selected sum."""
    options = [_blocks(terms, tensor, label) for tensor, label in zip("xwy", labels, strict=True)]
    star, equals = sign(TIMES if terms.problem.transposed else STAR), sign("=")
    arrangements = []
    for x, w, y in product(*options):
        arrangements += [
            _line([x, star, w, equals, y]),
            column([x, _line([w, equals, y])], 16),
            column([_line([x, star, w]), y], 16),
            row([x, column([w, y], 16)], 28),
            column([x, w, y], 16),
        ]
    best = min(arrangements, key=lambda drawing: (max(drawing.width, PAGE), drawing.height))
    return column([best, note("sum", terms.selections.values(), headline=15)], 14)


def _line(parts: list[Drawing]) -> Drawing:
    """Tensors with their tops level, and the signs between them beside the shortest."""
    middle = min(part.height for part in parts[::2]) / 2 + 24
    parts[1::2] = [Drawing(s.width, 0, parts=[(0, middle - s.height / 2, s)]) for s in parts[1::2]]
    return row(parts, 14)


def _blocks(terms: Terms, tensor: str, label: str) -> list[Drawing]:
    """One tensor under its heading, once for each number of planes that a line might hold."""
    problem, keys, letters = terms.problem, terms.keys[tensor], terms.problem.letters(tensor)
    outer, inner, _, _ = terms.axes[tensor]
    named = letters if tensor == "w" or problem.spec.N > 1 else f" {letters[1]}"
    cells = {at: terms.cells[key] for at, key in keys.items()}
    side = CELL if len(terms.cells) < CROWD else SMALL_CELL
    drawn = planes(cells, "" if problem.plain else named, side)
    detail = name_axes(problem.shape(tensor), "".join(problem.own_order(tensor, letters)))
    detail = detail.strip("()").replace(",", "")
    if tensor == "w" and problem.spec.flip:
        detail += ", read flipped"
    title = column([heading(label, COLOURS[tensor], width=300), remark(detail, 11)], 0)
    return [
        column([title, *(row(drawn[i : i + each], 10) for i in range(0, len(drawn), each))], 6)
        for each in range(1, len(drawn) + 1)
        # If there are several images or filters, no line holds parts of two.
        if min(len(outer), len(inner)) == 1 or len(inner) % each == 0
        if each == 1 or each * drawn[0].width <= PAGE
    ]


def memory_panel(terms: Terms) -> Drawing:
    problem, tapes, addresses = terms.problem, [], {}
    for tensor, keys in terms.keys.items():
        memory, cells = problem.memory_of(tensor), dict[int, Cell]()
        for index, key in keys.items():
            own, line = problem.own_order(tensor, index), "Padding has no address."
            if not terms.is_padding(key):
                addresses[key] = address = memory.address(own)
                cells.setdefault(address, _copy(terms, key, f"{tensor}@{address}"))
                line = f"{terms.name(key)} is at {memory.address_sum(own)}"
            terms.selections[key].notes["memory"] = [line]
        if cells:  # a window may hold only padding
            caption = f"{tensor}: memory strides {memory.strides}, in {memory.unit}s"
            tapes.append(captioned(caption, tape(memory, cells)))
    for key, selection in terms.selections.items():
        if read := sorted({addresses[x] for x in selection.lit if x[0] == "x" and x in addresses}):
            selection.notes["memory"] += wrapped("with x at ", str(read)[1:-1], LINE_LETTERS)
        selection.lit += [f"{a[0]}@{addresses[a]}" for a in (key, *selection.lit) if a in addresses]
    title = heading("Memory", detail="addresses below")
    return column([title, flow(tapes, 24), note("memory", terms.selections.values())], 6)


def im2col_panel(terms: Terms) -> Drawing:
    """One column for each window, as `convlab.im2col` has it. Images follow one another."""
    problem, (axes, rows, columns) = terms.problem, terms.window
    (ns, channels, _, _), (ks, _, _, _), (_, _, ps, qs) = axes
    image, weights, maps = (terms.keys[tensor] for tensor in problem.roles)
    rs, ss = (dict.fromkeys(weight for _, weight in side) for side in (rows, columns))
    taps, places = list(product(channels, rs, ss)), list(product(ns, ps, qs))

    def entry(channel: int, r: int, s: int, n: int, p: int, q: int) -> Cell:
        pixel = image[n, channel, rows[p, r], columns[q, s]]
        cell = _copy(terms, pixel, f"m{pixel} {p, q}")  # a pixel appears at most once in a window
        if not problem.transposed:
            return cell
        filters, slices = problem.slices(channel)  # w.T @ x sums over all of a group's filters
        total = slices[:, r, s].astype(object) @ problem.x[n, filters, p, q]
        return cell._replace(text=number(total))

    def weight(k: int, channel: int, r: int, s: int) -> Cell:
        key = weights.get((k, channel - problem.spec.channel(k, 0), r, s))
        return _copy(terms, key) if key else ABSENT

    for x, w, y, _, _ in terms.all:
        pixel, place = (y, x) if problem.transposed else (x, y)
        for key in x, w, y:
            terms.selections[key].lit.append(f"m{pixel} {terms.index[place][2:]}")
    labels = [",".join(map(str, tap)) for tap in taps]
    across = "N*P*Q" if len(ns) > 1 else "P*Q"
    filters = [[weight(k, *tap) for tap in taps] for k in ks]
    unrolled = [[entry(*tap, *place) for place in places] for tap in taps]
    outputs = [[_copy(terms, maps[n, k, p, q]) for n, p, q in places] for k in ks]
    cols = captioned(f"columns (C*R*S, {across})", matrix(unrolled, labels))
    flat = captioned(f"{problem.roles[2]} (K, {across})", matrix(outputs, ks))
    if problem.transposed:
        turned = captioned("w.T (C*R*S, K)", matrix(list(zip(*filters, strict=True)), labels))
        left, right, result = turned, flat, cols
        title = heading("col2im", detail="each entry of the product is added onto one output")
    else:
        left, right, result = captioned("w (K, C*R*S)", matrix(filters, ks)), cols, flat
        title = heading("im2col", detail="each window is copied into a column")
    parts = left, row([sign("@"), right], 10, "middle"), row([sign("="), result], 10, "middle")
    return column([title, flow(parts, 10, "middle")], 6)


def _copy(terms: Terms, key: str, new_key: str = "") -> Cell:
    """A second showing of a cell, which selects the first. Only that one carries its index."""
    return terms.cells[key]._replace(key=new_key or key, picks=key, tensor="", position="")


def groups_panel(terms: Terms) -> Drawing:
    spec, (image, weights, _) = terms.problem.spec, terms.window.axes
    squares = {key: f"g{k}.{spec.channel(k, c)}" for (k, c, _, _), key in terms.keys["w"].items()}
    for key, selection in terms.selections.items():
        selection.lit += sorted({squares[w] for w in (key, *selection.lit) if w in squares})
    filters, channels = around(weights[0][0], spec.K, 16), around(image[1][0], spec.C, 32)
    first_weights = {square: key for key, square in reversed(squares.items())}
    grid = group_grid(spec, filters, channels, first_weights)
    return column([heading("Groups", detail="which channels each filter reads"), grid], 6)


def group_grid(
    spec: ConvSpec, filters: range, channels: range, picks: Mapping[str, str], shade: float = TINT
) -> Drawing:
    """A square for each filter and input channel, filled where the filter has a slice."""

    def square(k: int, channel: int) -> Cell:
        key = f"g{k}.{channel}"
        is_read = 0 <= channel - spec.channel(k, 0) < spec.channels_per_group
        return Cell(FILTER, "", shade, key=key, picks=picks.get(key, "")) if is_read else ABSENT

    squares = [[square(k, channel) for channel in channels] for k in filters]
    cost = f"groups={spec.G}: {count(spec.K * spec.terms_per_output, 'weight')}"
    grid = captioned("k down, c across", table(squares, filters, channels, (20, 20)))
    return column([grid, words(cost, 12), remark(f"w is {sizes(spec.filter_shape)}")], 2)


def threads_panel(terms: Terms, block: Shape) -> Drawing:
    """Each output in the colour of its block. `block` is (threads,) through all of y in NCHW
    order, or (x, y) on a tile of one plane."""
    N, K, P, Q = shape = terms.problem.sizes("y")
    outputs = math.prod(shape)
    width, height = block if len(block) == 2 else (1, 1)
    grid: Shape = math.ceil(Q / width), math.ceil(P / height), N * K
    if len(block) == 1:
        grid = (math.ceil(outputs / block[0]),)

    def cell(index: Shape) -> Cell:
        n, k, p, q = index
        if len(block) == 1:
            owner, thread = divmod(i := packed(shape).address(index), block[0])
            who = f"blockIdx.x = {owner}, threadIdx.x = {thread}"
            rule = f"i = {owner}{TIMES}{block[0]} + {thread} = {i}, which unravels to {index}"
        else:
            (bx, tx), (by, ty), bz = divmod(q, width), divmod(p, height), n * K + k
            owner, thread = (bz * grid[1] + by) * grid[0] + bx, ty * width + tx
            who = f"blockIdx = {bx, by, bz}, threadIdx = {tx, ty}"
            rule = f"column = {bx}{TIMES}{width} + {tx} = {q}, "
            rule += f"row = {by}{TIMES}{height} + {ty} = {p}"
        if p >= P or q >= Q:
            return _idle(owner, thread)
        key = terms.keys["y"][index]
        terms.selections[key].notes["threads"] = [f"{terms.name(key)}: {who}", rule]
        return Cell(series(owner), f"{owner}:{thread}", 0.26, key=key)

    images, channels, rows, columns = terms.axes["y"]
    drawn = product(images, channels, _covered(rows, P, height), _covered(columns, Q, width))
    parts = planes({at: cell(at) for at in drawn}, terms.problem.letters("y"))
    idle = math.prod(grid) * math.prod(block) - outputs
    if len(block) == 1 and idle:
        spare = [_idle(grid[0] - 1, thread) for thread in range(block[0] - idle, block[0])]
        lines = [spare[i : i + 8] for i in range(0, min(idle, MOST_IDLE), 8)]
        caption = "idle" if idle <= MOST_IDLE else f"the first {MOST_IDLE} of {idle} idle"
        parts.append(captioned(caption, table(lines)))
    detail = (
        f"block:thread. Grid {sizes(grid)}, block {sizes(block)}: {count(outputs, 'output')}, "
        f"{count(idle, 'idle thread')}"
    )
    title = heading("Threads", detail=detail)
    return column([title, flow(parts, 14, "end"), note("threads", terms.selections.values())], 6)


def _idle(block: int, thread: int) -> Cell:
    return Cell(series(block), f"{block}:{thread}", 0, dashed=True)


def _covered(shown: Sequence[int], size: int, tile: int) -> list[int]:
    """The outputs drawn along an axis, and the threads of the last tile that overhang it."""
    inside = [i for i in shown if 0 <= i < size]
    return inside + list(range(size, size + min(-size % tile, 8)) if size - 1 in inside else ())


PANELS = {"memory": memory_panel, "im2col": im2col_panel, "groups": groups_panel}

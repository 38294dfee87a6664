"""Draw which weight meets which pixel in one sum: the function's, beside the right one."""

from collections import defaultdict

import numpy as np

from convlab.core.layouts import Array
from convlab.diagnosis.examination.nest import Nest, NestArray, Products
from convlab.viz import Picture, grids, style
from convlab.viz.scene import Cell, Drawing, column, flow, words
from convlab.viz.tables import around, captioned, cell_width, heading, table
from convlab.viz.text import ELLIPSIS

MOST_PLANES, MOST_ROWS = 4, 12


def draw(nest: Nest, terms: Products | None, sample: tuple[Array, Array] | None) -> Picture | None:
    if terms is not None and (cell := nest.worst_cell(terms)) is not None:
        return _reads(nest, terms, cell)
    if sample is None or sample[0].size == 0:
        return None
    got, right = sample
    wrong = ~np.isclose(got, right, atol=1e-3) if got.shape == right.shape else False
    masks = {"yours": wrong, "right": wrong}
    return grids({"yours": got, "right": right}, roles="output", highlight=masks, digits=4)


def _reads(nest: Nest, terms: Products, cell: int) -> Picture:
    first, second, result = nest.called
    yours, right = (each.where(each.target == cell) for each in (terms, nest.terms))
    numbers = {weight: str(i) for i, weight in enumerate(np.union1d(yours.second, right.second), 1)}
    met: list[dict[int, list[str]]] = [defaultdict(list), defaultdict(list)]
    for meetings, each in zip(met, (yours, right), strict=True):
        for pixel, weight in sorted(zip(each.first, each.second, strict=True)):
            meetings[pixel].append(numbers[weight])

    def pixels(side: int) -> dict[int, Cell]:
        missed = dict.fromkeys(met[1], Cell(style.WRONG, shade=style.FAINT, dashed=True))
        return missed | {
            pixel: Cell(
                style.INPUT if side or weights == met[1].get(pixel) else style.WRONG,
                ",".join(weights[:3]) + (ELLIPSIS if len(weights) > 3 else ""),
                style.MEDIUM,
            )
            for pixel, weights in met[side].items()
        }

    read, name = np.union1d(yours.first, right.first), result.cell(cell)
    weights = {at: Cell(style.FILTER, number, style.MEDIUM) for at, number in numbers.items()}
    panels = [
        (f"Your {name} reads", style.WRONG, _planes(first, pixels(0), read, style.INPUT)),
        ("It should read", style.INPUT, _planes(first, pixels(1), read, style.INPUT)),
        (
            f"{second.name}, numbered",
            style.FILTER,
            _planes(second, weights, list(numbers), style.FILTER),
        ),
    ]
    key = (
        f"A number in {first.name} is the cell of {second.name} that multiplies it. "
        "Yours is blue where it is right, and dashed where it misses a cell."
    )
    drawn = flow([column([heading(title, colour), grid], 4) for title, colour, grid in panels], 28)
    text = f"The cells of {first.name} that {name} reads, beside those that it should read"
    return Picture(column([drawn, words(key, 12, opacity=style.MUTED)]), text)


def _planes(operand: NestArray, cells: dict[int, Cell], wanted: Array, colour: str) -> Drawing:
    """The planes of an array that hold the wanted addresses."""
    index, blank = operand.index(np.array(wanted)), Cell(colour, shade=style.FAINT)
    planes = np.unique(index[:2], axis=1).T
    rows, columns = (around(index[a].min() + 3, operand.sizes[a], MOST_ROWS) for a in (2, 3))
    size = cell_width((cell.text for cell in cells.values()), 22), 22
    parts = []
    for a, b in planes[:MOST_PLANES]:
        grid = [[cells.get(operand.steps() @ (a, b, i, j), blank) for j in columns] for i in rows]
        at = {operand.axes[0]: a, operand.axes[1]: b}
        caption = f"{operand.name}[{', '.join(str(at.get(axis, ':')) for axis in operand.layout)}]"
        parts.append(
            captioned(operand.name if operand.plain else caption, table(grid, rows, columns, size))
        )
    if len(planes) > MOST_PLANES:
        parts.append(words(f"and {len(planes) - MOST_PLANES} more", 12, opacity=style.MUTED))
    return column(parts, 6)

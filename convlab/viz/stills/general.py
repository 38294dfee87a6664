"""Stills of any arrays: grids of values, images, and several pictures as one."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import ArrayLike

from convlab.core.errors import ShapeError
from convlab.core.layouts import Array, Shape
from convlab.core.settings import parse_integer
from convlab.viz.inputs import on_host
from convlab.viz.picture import Picture
from convlab.viz.scene import Cell, Drawing, column, flow, remark, words
from convlab.viz.style import LIT, PAGE, ROLES, TINT
from convlab.viz.tables import around, bitmap, heading, planes
from convlab.viz.text import number, sizes

MOST_PLANES, MOST_ROWS, MOST_CELLS = 12, 16, 600


def grids(
    arrays: Mapping[str, ArrayLike],
    *,
    roles: str | Sequence[str] = "input",
    highlight: Mapping[str, ArrayLike] | None = None,
    axes: str = "",
    digits: int = 3,
    cells: int = MOST_CELLS,
) -> Picture:
    """Arrays side by side, each under its title, as grids of their last two axes.

    roles      the colour of all, or of each: "input", "filter", "output", "padding" or "wrong"
    highlight  for any of the titles, a boolean mask of the cells to light
    axes       letters for the axes, such as "NCHW", to caption the grids of arrays of that rank
    digits     significant digits of a float
    cells      how many values of each array there is room for. One grid is always drawn
    """
    _check_titles(arrays)
    roles = [roles] * len(arrays) if isinstance(roles, str) else roles
    if len(roles) != len(arrays) or not set(roles) <= set(ROLES):
        raise ValueError(f"roles must be one of {list(ROLES)}, or one for each array, not {roles}.")
    masks = highlight or {}
    if unknown := [title for title in masks if title not in arrays]:
        raise ValueError(f"highlight names {unknown}, but the titles are {list(arrays)}.")
    parse_integer("digits", digits, 1)
    parse_integer("cells", cells, 1)
    parts, texts = [], []
    for (title, value), role in zip(arrays.items(), roles, strict=True):
        array, colour = on_host(title, value), ROLES[role]
        drawn = values_of(array, colour, masks.get(title, False), axes, digits, cells)
        parts.append(column([heading(str(title), colour, sizes(array.shape)), drawn], 4))
        texts.append(f"{title} {array.shape}")
    return Picture(flow(parts, 32), "Grids: " + ", ".join(texts))


def values_of(
    array: Array,
    colour: str,
    lit: ArrayLike = False,
    axes: str = "",
    digits: int = 3,
    most_cells: int = MOST_CELLS,
) -> Drawing:
    """An array of any rank. Of a large one, the part around the first lit cell."""
    try:
        mask = np.atleast_2d(np.broadcast_to(np.asarray(lit, bool), array.shape))
    except ValueError:
        raise ShapeError(
            f"A mask of shape {np.shape(lit)} cannot highlight an array of shape {array.shape}."
        ) from None
    values = np.atleast_2d(array)
    *outer, height, width = values.shape
    first, i, j = map(int, np.unravel_index(mask.argmax(), (math.prod(outer), height, width)))
    rows, columns = around(i, height, MOST_ROWS), around(j, width, MOST_ROWS)
    room = max(1, min(MOST_PLANES, most_cells // (len(rows) * len(columns))))
    shown = around(first, math.prod(outer), room)
    indices = [tuple(map(int, np.unravel_index(flat, outer))) for flat in shown]
    cells = {
        at: Cell(colour, number(values[at], digits), LIT if mask[at] else TINT)
        for at in ((*index, i, j) for index in indices for i in rows for j in columns)
    }
    ticks = 2 if len(rows) < height or len(columns) < width else 0
    drawn = planes(cells, axes if len(axes) == array.ndim else None, ticks=ticks)
    lines: dict[Shape, list[Drawing]] = {}
    for index, plane in zip(indices, drawn, strict=True):
        lines.setdefault(index[:-1], []).append(plane)
    seen = len(cells)
    left_out = remark(f"{seen:,} of {array.size:,} values shown" if seen < array.size else "")
    return column([*(flow(line, 12) for line in lines.values()), left_out], 6)


def images(pictures: Mapping[str, ArrayLike], *, size: int = 240) -> Picture:
    """Images side by side, each under its title: (H, W) in grey, or (H, W, 3) in colour.

    uint8 is shown as it is; other types are stretched from black to white. An image is enlarged
    or thinned evenly, to at most `size` pixels.
    """
    _check_titles(pictures)
    side = min(parse_integer("size", size, 1), PAGE)
    parts, texts = [], []
    for title, value in pictures.items():
        image = on_host(title, value)
        if image.ndim != 2 and image.shape[2:] not in ((1,), (3,)):
            raise ShapeError(
                f"{title} has shape {image.shape}, but an image is (H, W) or (H, W, 3). Pick one "
                "from a batch with [n], and put channels last with .transpose(1, 2, 0)."
            )
        drawn = bitmap(image, side)
        label = words(str(title), 13, "bold", width=max(drawn.width, 160))
        parts.append(column([label, drawn, remark(sizes(image.shape), 11)], 3))
        texts.append(f"{title} {image.shape}")
    return Picture(flow(parts, 20), "Images: " + ", ".join(texts))


def together(*pictures: Picture) -> Picture:
    """Several stills as one: side by side where they fit, else one under another."""
    if not pictures or not all(isinstance(one, Picture) and not one._figure for one in pictures):
        raise TypeError("together takes one or more of convlab's stills, but no matplotlib chart.")
    return Picture(flow((one._drawing for one in pictures), 32), "\n".join(map(repr, pictures)))


def _check_titles(arrays: object) -> None:
    if not isinstance(arrays, Mapping) or not arrays:
        raise TypeError('Give each array a title, in a dict: {"input": x, "output": y}.')

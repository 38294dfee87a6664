"""The network explorer's overview: the layers, one layer's channels, and one cell on the photo.

A box's key says what a click on it chooses: "layer 3", "channel 12", or a place on the "map".
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.colors import to_rgb

from convlab.core.layouts import Array
from convlab.viz.fonts import text_width
from convlab.viz.network.record import LayerRecord
from convlab.viz.scene import (
    Bitmap,
    Box,
    Cell,
    Drawing,
    Line,
    Text,
    column,
    flow,
    remark,
    row,
    words,
)
from convlab.viz.style import FILTER, INPUT, MEDIUM, OUTPUT, PADDING, WRONG
from convlab.viz.tables import box, captioned, heading
from convlab.viz.text import ELLIPSIS, amount_of_bytes, number, precise, sizes

ROWS, ROW_HEIGHT, TEXT = 24, 15, 10  # of the table: layers on a page, and their size
COLUMNS = {"layer": 140, "kind": 116, "input": 82, "output": 82}
COLUMNS |= {"MFLOPs": 56, "weights": 58, "result": 58}
TILES, TILE, LARGE = 4, 72, 224  # channels along a side of the gallery; pixels across a picture
NEGATIVE = "#7B4FA3"


class Focus(NamedTuple):
    layer: int
    k: int
    p: int
    q: int


def overview(
    layers: Sequence[LayerRecord], photo: Array, at: Focus, filters: bool, total: str
) -> Drawing:
    """Every part of the overview. `total` is the headline of the chosen cell's sum."""
    layer, table = layers[at.layer], _table(layers, at.layer)
    if layer.maps is None:
        advice = f"The output of {layer.name}, {sizes(layer.output_shape)}, is not a stack of maps."
        return column([table, words(advice)], 20)
    details = [_on_photo(layer, photo, at), _map(layer, at)]
    if layer.sum:
        shape = layer.sum.problem.slices(at.k)[1].shape
        key = "as red, green and blue" if shape[0] == 3 else "orange is positive, purple negative"
        picture = captioned(f"{key}; {sizes(shape)}", _picture(_filter_pixels(layer, at.k), LARGE))
        details.append(column([heading(f"filter {at.k}", FILTER), picture], 2))
    gallery = _gallery(layer, at.k, filters and layer.sum is not None)
    said = column([words(_cell_text(layer, at), 13, "bold"), words(total, 12, "code")], 0)
    return column([row([table, gallery], 20), row(details, 28), said], 16)


def table_lines(layers: Sequence[LayerRecord]) -> list[list[str]]:
    """The headings, a line for each layer, and the totals."""

    def costs(part: Sequence[LayerRecord]) -> list[str]:
        flops, weights = sum(one.flops for one in part), sum(one.weight_bytes for one in part)
        return [
            number(flops / 1e6) if flops else "",
            amount_of_bytes(weights) if weights else "",
            amount_of_bytes(sum(one.output_bytes for one in part)),
        ]

    lines = [
        [one.name, one.kind, sizes(one.input_shape), sizes(one.output_shape), *costs([one])]
        for one in layers
    ]
    return [list(COLUMNS), *lines, [f"all {len(layers)} layers", "", "", "", *costs(layers)]]


def _cell_text(layer: LayerRecord, at: Focus) -> str:
    cell = at.k, at.p, at.q
    text = f"{layer.name}[{at.k},{at.p},{at.q}] = {precise(layer.maps[cell].item())}"
    if not layer.sum:
        return f"{text}. This layer has no filter, and so no sum to show."
    if layer.sum.layer != layer.name:
        return f"{text}. It comes from this sum, in {layer.sum.layer}."
    how = "this sum"
    if layer.sum.residual is not None:
        how += f", plus {precise(layer.sum.residual[cell].item())} from the shortcut"
    return f"{text} is {how}{', through ReLU' if layer.sum.relu else ''}."


def _table(layers: Sequence[LayerRecord], chosen: int) -> Drawing:
    titles, *lines, totals = table_lines(layers)
    page, title = _paged("Layers", "layer", chosen, len(layers), ROWS)
    rows = []
    most, width = max(layer.flops for layer in layers) or 1, sum(COLUMNS.values())
    for i in page:
        drawn = _line(lines[i])
        if length := round(layers[i].flops / most * (COLUMNS["MFLOPs"] - 6)):
            end = width - COLUMNS["weights"] - COLUMNS["result"] - 2
            drawn.marks.insert(0, Box(end - length, 2, length, 10, Cell(FILTER, shade=MEDIUM)))
        cell = Cell(OUTPUT, shade=MEDIUM) if i == chosen else Cell(PADDING, shade=0)
        drawn.marks.append(Box(0, 0, width, ROW_HEIGHT, cell._replace(key=f"layer {i}")))
        rows.append(drawn)
    rows = [_line(titles, bold=True), *rows, _line(totals, bold=True)]
    return column([title, column(rows, 0)], 4)


def _line(texts: list[str], bold: bool = False) -> Drawing:
    drawn = Drawing(0, ROW_HEIGHT)
    for i, (whole, width) in enumerate(zip(texts, COLUMNS.values(), strict=True)):
        text = whole
        while text_width(text, TEXT) > width - 6:  # the end of a long name says the most
            text = ELLIPSIS + text[2:] if i == 0 else text[:-2] + ELLIPSIS
        mark = Text(drawn.width + 4, ROW_HEIGHT / 2, text, TEXT, "bold" if bold else "plain")
        drawn.marks.append(mark._replace(x=mark.x + width - 8, align="end") if i > 3 else mark)
        drawn.width += width
    return drawn


def _paged(title: str, what: str, chosen: int, total: int, length: int) -> tuple[range, Drawing]:
    """The page of a list that holds the chosen item, and a heading with arrows to the others."""
    start = chosen - chosen % length
    page, parts = range(start, min(start + length, total)), [heading(title)]
    if len(page) < total:
        for arrow, to in ("<", page.start - 1), (">", page.stop):
            parts.append(box(Cell(PADDING, arrow, key=f"{what} {to % total}"), 22, 18))
        parts.append(remark(f"{page.start} to {page.stop - 1} of {total:,}", 11))
    return page, row(parts, 8, "middle")


def _gallery(layer: LayerRecord, chosen: int, filters: bool) -> Drawing:
    name, tiles = "Filters" if filters else "Maps", []
    page, title = _paged(name, "channel", chosen, len(layer.maps), TILES * TILES)
    for k in page:
        pixels = _filter_pixels(layer, k) if filters else _map_pixels(layer, k)
        tile = _picture(pixels, TILE, f"channel {k}")
        if k == chosen:
            tile.marks.append(_outline(0, 0, tile.width, tile.height))
        tiles.append(captioned(f"k={k}", Drawing(TILE, tile.height, tile.marks)))
    return column([title, flow(tiles, 6, width=TILES * (TILE + 6))], 4)


def _on_photo(layer: LayerRecord, photo: Array, at: Focus) -> Drawing:
    step = math.ceil(max(photo.shape[:2]) / (2 * LARGE))
    if isinstance(layer.seen, str):
        caption, picture = f"unknown after {layer.seen}", _picture(photo[::step, ::step], LARGE)
    else:
        rows, columns = layer.seen.box(at.p, at.q)
        lit, inside = photo // 2, np.s_[rows.start : rows.stop, columns.start : columns.stop]
        lit[inside] = photo[inside]
        caption, picture = "only padding", _picture(lit[::step, ::step], LARGE)
        if rows:
            zoom = LARGE / max(photo.shape[:2])
            place = columns.start, rows.start, len(columns), len(rows)
            picture.marks.append(_outline(*(zoom * length for length in place)))
            caption = f"{sizes((len(rows), len(columns)))} pixels, from ({rows[0]}, {columns[0]})"
    return column([heading("receptive field", INPUT), captioned(caption, picture)], 2)


def _map(layer: LayerRecord, at: Focus) -> Drawing:
    values, picture = layer.maps[at.k], _picture(_map_pixels(layer, at.k), LARGE, "map")
    zoom = LARGE / max(values.shape)
    side = max(zoom, 5)
    x, y = ((i + 0.5) * zoom - side / 2 for i in (at.q, at.p))
    picture.marks.append(_outline(x, y, side, side))
    caption = f"{number(values.min())} to {number(values.max())}; white is 0"
    return column([heading(f"map {at.k}", OUTPUT, "click a cell"), captioned(caption, picture)], 2)


def _map_pixels(layer: LayerRecord, k: int) -> Array:
    values = layer.maps[k]  # each has its own scale, but a lone cell needs the others for one
    return _signed(values, OUTPUT, layer.maps if values.size == 1 else values)


def _filter_pixels(layer: LayerRecord, k: int) -> Array:
    """Three slices as colours. Any other number side by side, with a gap unless they are 1 x 1."""
    assert layer.sum
    _, w = layer.sum.problem.slices(k)
    if len(w) == 3:
        return (127.5 + 127.5 * _scaled(w, w).transpose(1, 2, 0)).astype(np.uint8)
    side, gap = math.ceil(math.sqrt(len(w))), int(w[0].size > 1 and len(w) > 1)
    slices = np.pad(w, ((0, side * side - len(w)), (0, gap), (0, gap)))
    mosaic = slices.reshape(side, side, *slices.shape[1:]).swapaxes(1, 2)
    return _signed(mosaic.reshape(side * slices.shape[1], -1), FILTER, w)


def _scaled(values: Array, whole: Array) -> Array:
    """`values` over the largest size in `whole`, so from -1 to 1."""
    largest = np.abs(whole[np.isfinite(whole)].astype(float)).max(initial=0) or 1
    return np.nan_to_num(values / largest).clip(-1, 1)


def _signed(values: Array, colour: str, whole: Array) -> Array:
    """Pixels that are white at 0, strongest at the value furthest from 0, and red for NaN."""
    share = _scaled(values, whole)[..., None]
    ink = np.where(share < 0, to_rgb(NEGATIVE), np.multiply(to_rgb(colour), 0.8))
    pixels = np.where(np.isnan(values)[..., None], to_rgb(WRONG), 1 - np.abs(share) * (1 - ink))
    return (255 * pixels).astype(np.uint8)


def _picture(pixels: Array, side: int, key: str = "") -> Drawing:
    height, width = (max(1, round(side * n / max(pixels.shape[:2]))) for n in pixels.shape[:2])
    frame = Box(0, 0, width, height, Cell(PADDING, shade=0, key=key))
    return Drawing(width, height, [Bitmap(0, 0, width, height, pixels), frame])


def _outline(x: float, y: float, width: float, height: float) -> Line:
    corners = (x, y), (x + width, y), (x + width, y + height), (x, y + height)
    return Line((*corners, *corners[:2]), WRONG)

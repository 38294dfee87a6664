"""Write a drawing as SVG, for a file or for the browser.

Each mark is a group that has a place and a name, around a shape that has neither. So the browser
can move and rename the cells that it already has, instead of making them all again.
The look is all in attributes, which slide programs understand. canvas.css overrides some of them.
"""

import base64
import io
import math
from collections.abc import Iterator
from functools import lru_cache
from html import escape

from PIL import Image

from convlab.viz.scene import BASELINE, Bitmap, Box, Cell, Drawing, Line, Text, framed
from convlab.viz.style import WIRE, Theme

PLAIN = "'Helvetica Neue', Arial, 'Liberation Sans', sans-serif"
CODE = "Menlo, Consolas, 'DejaVu Sans Mono', monospace"
LEGIBLE = 0.75  # how far a page may shrink a picture: its numbers are then 9 pixels high

Attributes = dict[str, str]


def to_svg(drawing: Drawing, theme: Theme) -> str:
    root = root_attributes(drawing) | {"xmlns": "http://www.w3.org/2000/svg", "color": theme.ink}
    paper = f'<rect width="100%" height="100%" fill="{theme.paper}"/>'
    marks = (
        _element("g", attributes | {"transform": f"translate({x} {y})"}, shape)
        for attributes, x, y, shape in groups(drawing)
    )
    return _element("svg", root, "\n".join([paper, *marks]))


def root_attributes(drawing: Drawing) -> Attributes:
    width, height = math.ceil(framed(drawing).width), math.ceil(framed(drawing).height)
    size = {"width": f"{width}", "height": f"{height}", "viewBox": f"0 0 {width} {height}"}
    look = {"font-family": PLAIN, "fill": "currentColor"}
    return size | look | {"style": f"min-width: {width * LEGIBLE:.0f}px"}


def groups(drawing: Drawing) -> Iterator[tuple[Attributes, int, int, str]]:
    """Each mark's attributes, its place, and the markup of its shape."""
    for mark in framed(drawing).flatten():
        names, x, y = {}, round(mark.x), round(mark.y)
        if isinstance(mark, Box):
            cell = mark.cell
            names = {"key": cell.key, "picks": cell.picks}
            names |= {"tensor": cell.tensor, "index": cell.position}
            look = Cell(cell.colour, cell.text, cell.shade, cell.dashed)
            shape = _box(Box(0, 0, mark.width, mark.height, look, mark.chosen))
        elif isinstance(mark, Line):
            names, x, y, shape = {"key": mark.key}, 0, 0, _line(mark)
        else:
            shape = _text(mark._replace(x=0, y=0)) if isinstance(mark, Text) else _bitmap(mark)
        yield {f"data-{name}": value for name, value in names.items() if value}, x, y, shape


def _element(tag: str, attributes: Attributes, inside: str) -> str:
    listed = " ".join(f'{name}="{value}"' for name, value in attributes.items())
    return f"<{tag} {listed}>{inside}</{tag}>"


@lru_cache(maxsize=4096)
def _box(box: Box) -> str:
    cell, pen = box.cell, 'stroke="currentColor" stroke-width="2"'
    if not box.chosen:
        pen = f'stroke="{cell.colour}" stroke-opacity="{box.edge_opacity}"'
    if cell.dashed:
        pen += ' stroke-dasharray="3 2"'
    rectangle = (  # half a pixel in, where a thin line is sharp
        f'<rect x=".5" y=".5" width="{box.width:g}" height="{box.height:g}" rx="{box.corner:g}" '
        f'fill="{cell.colour}" fill-opacity="{cell.shade:g}" {pen}/>'
    )
    return rectangle + _text(box.label()) if cell.text else rectangle


def _text(text: Text) -> str:
    extras = f'fill-opacity="{text.opacity}"'
    if "code" in text.face:
        extras += f' font-family="{CODE}" xml:space="preserve"'
    if "bold" in text.face:
        extras += ' font-weight="bold"'
    if text.note:
        extras += f' data-note="{text.note[0]}" data-line="{text.note[1]}"'
    return (
        f'<text x="{text.x:g}" y="{text.y + BASELINE * text.size:g}" font-size="{text.size}" '
        f'text-anchor="{text.align}" {extras}>{escape(text.text)}</text>'
    )


def _line(line: Line) -> str:
    points = " ".join(f"{line.x + x:.1f},{line.y + y:.1f}" for x, y in line.points)
    return (
        f'<polyline points="{points}" fill="none" stroke="{line.colour}" '
        f'stroke-width="{WIRE}" stroke-opacity="{line.opacity}"/>'
    )


def _bitmap(bitmap: Bitmap) -> str:
    png = io.BytesIO()
    Image.fromarray(bitmap.pixels).save(png, "PNG")
    return (
        f'<image width="{bitmap.width:g}" height="{bitmap.height:g}" preserveAspectRatio="none" '
        'style="image-rendering:pixelated" '
        f'href="data:image/png;base64,{base64.b64encode(png.getvalue()).decode()}"/>'
    )

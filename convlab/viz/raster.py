"""Paint a drawing into pixels with matplotlib's renderer.

There is no Figure: one Text artist for each of a thousand cells would take a second, and the
user's rcParams would change the picture.
"""

import math
from typing import Any

import numpy as np
from matplotlib.backends.backend_agg import RendererAgg
from matplotlib.colors import to_rgba
from matplotlib.patches import BoxStyle
from matplotlib.path import Path
from matplotlib.transforms import Affine2D
from PIL import Image, ImageColor

from convlab.viz.fonts import glyph, text_width
from convlab.viz.scene import BASELINE, SHARE, Box, Drawing, Line, Text, framed
from convlab.viz.style import WIRE, Theme


def to_image(drawing: Drawing, theme: Theme, scale: float) -> Image.Image:
    page = framed(drawing)
    agg: Any = RendererAgg  # which has no type annotations
    renderer = agg(math.ceil(page.width * scale), math.ceil(page.height * scale), 72 * scale)
    canvas = np.asarray(renderer.buffer_rgba())
    canvas[...] = ImageColor.getcolor(theme.paper, "RGBA")

    def at(x: float, y: float, size: float = 1, up: bool = False) -> Affine2D:
        """From a mark's own lengths to the renderer's pixels, whose y grows upwards."""
        across, down = scale * size, scale * (size if up else -size)
        return Affine2D.from_values(across, 0, 0, down, scale * x, len(canvas) - scale * y)

    def pen(colour: Any, width: float) -> Any:
        context = renderer.new_gc()
        context.set_foreground(colour)
        context.set_linewidth(width)
        return context

    def write(text: Text, left: float = 0, top: float = 0) -> None:
        x = left + text.x - SHARE[text.align] * text_width(text.text, text.size, text.face)
        y, ink = round(top + text.y + BASELINE * text.size), to_rgba(theme.ink, text.opacity)
        for letter in text.text:
            outline, advance = glyph(letter, text.face)
            # On whole pixels a letter is the same bytes each time, which halves the PNG.
            place = at(round(x * scale) / scale, y, text.size, up=True)
            renderer.draw_path(no_pen, outline, place, ink)
            x += advance * text.size

    no_pen = pen(theme.ink, 0)
    no_pen.set_snap(False)
    for mark in page.flatten():
        if isinstance(mark, Text):
            write(mark)
        elif isinstance(mark, Line):
            stroke = pen(to_rgba(mark.colour, mark.opacity), WIRE)
            renderer.draw_path(stroke, Path(mark.points), at(mark.x, mark.y))
        elif isinstance(mark, Box):
            cell, x, y = mark.cell, round(mark.x), round(mark.y)
            colour = theme.ink if mark.chosen else to_rgba(cell.colour, mark.edge_opacity)
            edge = pen(colour, 2 if mark.chosen else 1)
            edge.set_dashes(0, [3, 2] if cell.dashed else None)
            outline = BoxStyle.Round(0, mark.corner)(0, 0, mark.width, mark.height, 1)
            renderer.draw_path(edge, outline, at(x, y), to_rgba(cell.colour, cell.shade))
            write(mark.label(), x, y)
        else:
            x, y, width, height = (round(length * scale) for length in mark[:4])
            image = Image.fromarray(mark.pixels).resize((width, height), Image.Resampling.NEAREST)
            canvas[y : y + height, x : x + width, :3] = np.asarray(image)
    return Image.fromarray(canvas).convert("RGB")


def with_palette(image: Image.Image, smooth: bool = False) -> Image.Image:
    """Reduce an image to at most 256 colours, which makes a PNG a third of the size."""
    if smooth:  # five times slower, but it puts no bands into a photo
        return image.quantize(256, Image.Quantize.MEDIANCUT)
    small = image.quantize(96, Image.Quantize.FASTOCTREE)
    # Merging near colours leaves the paper slightly grey, which shows on a page. Put it back.
    paper, palette = 3 * small.tobytes()[0], small.getpalette() or []
    palette[paper : paper + 3] = image.crop((0, 0, 1, 1)).tobytes()
    small.putpalette(palette)
    return small

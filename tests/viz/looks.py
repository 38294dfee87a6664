"""What a reader would see in a picture."""

import xml.etree.ElementTree as ET

import numpy as np

from convlab.viz.fonts import text_width
from convlab.viz.scene import SHARE, Box, Line, Text, framed
from convlab.viz.style import DIGITS, LIT

X = np.arange(1, 19).reshape(1, 2, 3, 3)
W = np.array([[[[7, 11], [13, 17]]] * 2])


def marks(picture, kind, selected=None):
    drawing = picture._drawing if selected is None else picture._scene.at(selected)
    return [mark for mark in drawing.flatten() if isinstance(mark, kind)]


def cells(picture, selected=None):
    return [box.cell for box in marks(picture, Box, selected)]


def texts(picture, selected=None):
    return [text.text for text in marks(picture, Text, selected)]


def index_of(cell):
    return tuple(int(i) for i in cell.position.split(",") if i)


def grid(picture, tensor):
    """The cells of one of the main grids, by their index."""
    return {index_of(cell): cell for cell in cells(picture) if cell.tensor == tensor}


def lit(picture, tensor, selected=None):
    found = cells(picture, selected)
    return {index_of(cell) for cell in found if cell.tensor == tensor and cell.shade == LIT}


def svg_texts(path):
    return [element.text for element in ET.parse(path).findall(".//{*}text")]


def assert_tidy(picture):
    """Nothing overlaps, nothing is clipped, and each number fits its cell."""
    whole, areas = framed(picture._drawing), []
    for mark in whole.flatten():
        if isinstance(mark, Text):
            width = text_width(mark.text, mark.size, mark.face)
            left, top = mark.x - SHARE[mark.align] * width, mark.y - mark.size / 2
            areas.append((left, top, left + width, top + mark.size, mark))
        elif not isinstance(mark, Line):
            areas.append((mark.x, mark.y, mark.x + mark.width, mark.y + mark.height, mark))
        if isinstance(mark, Box):
            assert text_width(mark.cell.text, DIGITS) <= mark.width, mark
    left, top, right, bottom = np.array([area[:4] for area in areas]).T
    assert min(left.min(), top.min()) >= 0
    assert right.max() <= whole.width and bottom.max() <= whole.height
    across = np.minimum.outer(right, right) - np.maximum.outer(left, left) > 0.5
    down = np.minimum.outer(bottom, bottom) - np.maximum.outer(top, top) > 0.5
    assert not [(areas[i][4], areas[j][4]) for i, j in np.argwhere(np.triu(across & down, 1))]

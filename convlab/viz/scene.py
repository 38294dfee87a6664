"""A picture as plain data: boxes, text, lines and bitmaps, and what each selection lights.

Lengths are CSS pixels, and y grows downwards. `raster` and `svg` paint a drawing; neither knows
anything about convolution.
"""

import textwrap
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, TypeAlias

from convlab.core.layouts import Array, Shape
from convlab.viz.fonts import Face, text_width
from convlab.viz.style import DIGITS, LIT, MUTED, PAGE, TINT

Align: TypeAlias = Literal["start", "middle", "end"]

SHARE = {"start": 0.0, "middle": 0.5, "end": 1.0}  # of the spare room that goes before a thing
LINE_HEIGHT = 1.5
BASELINE = 0.36  # font sizes from the middle of a digit down to its foot


class Cell(NamedTuple):
    """What a box shows."""

    colour: str
    text: str = ""
    shade: float = TINT
    dashed: bool = False  # for a cell that is not really there
    key: str = ""  # the name by which a selection lights it; "|" is kept to separate keys
    picks: str = ""  # the selection that pointing at it makes, if not its own key
    tensor: str = ""  # "x", "w" or "y" in the main grids, with the element's index
    position: str = ""


class Text(NamedTuple):
    x: float
    y: float  # of its middle
    text: str
    size: float = 13
    face: Face = "plain"
    align: Align = "start"
    opacity: float = 1
    note: tuple[str, int] | None = None  # shows this line of this note of the selection instead


class Box(NamedTuple):
    x: float
    y: float
    width: float
    height: float
    cell: Cell
    chosen: bool = False  # outlined in ink

    @property
    def corner(self) -> float:
        return min(3, self.width / 6, self.height / 6)

    @property
    def edge_opacity(self) -> float:
        return 1 if self.cell.shade >= LIT else 0.5

    def label(self) -> Text:
        """The cell's text, placed from the box's own corner."""
        middle, opacity = (self.width / 2, self.height / 2), MUTED if self.cell.dashed else 1
        return Text(*middle, self.cell.text, DIGITS, align="middle", opacity=opacity)


class Line(NamedTuple):
    points: tuple[tuple[float, float], ...]  # from (x, y)
    colour: str
    opacity: float = 1
    key: str = ""
    x: float = 0
    y: float = 0


class Bitmap(NamedTuple):
    x: float
    y: float
    width: float
    height: float
    pixels: Array  # (H, W, 3) of uint8


Mark: TypeAlias = Box | Text | Line | Bitmap


@dataclass
class Drawing:
    width: float
    height: float
    marks: list[Mark] = field(default_factory=list)
    parts: list[tuple[float, float, "Drawing"]] = field(default_factory=list)

    def flatten(self, x: float = 0, y: float = 0) -> Iterator[Mark]:
        """Every mark, lowest first, at its place in the whole."""
        for left, top, part in self.parts:
            yield from part.flatten(x + left, y + top)
        for mark in self.marks:
            yield mark._replace(x=x + mark.x, y=y + mark.y)

    def boxes(self) -> dict[str, Box]:
        """Where the box of each key has ended up."""
        return {mark.cell.key: mark for mark in self.flatten() if isinstance(mark, Box)}


@dataclass
class Selection:
    lit: list[str] = field(default_factory=list)  # keys
    notes: dict[str, list[str]] = field(default_factory=dict)  # lines, by where they are shown


class Scene(NamedTuple):
    """A drawing to point at."""

    drawing: Drawing
    selections: dict[str, Selection]
    walk: list[str]  # the selections that Play goes through

    def at(self, selected: str) -> Drawing:
        """The drawing as it looks while one selection is made."""
        selection, marks = self.selections[selected], []
        lit = {selected, *selection.lit} - {""}
        for mark in self.drawing.flatten():
            if isinstance(mark, Box) and mark.cell.key in lit:
                cell = mark.cell._replace(shade=LIT)
                mark = mark._replace(cell=cell, chosen=cell.key == selected)
            elif isinstance(mark, Line) and mark.key in lit:
                mark = mark._replace(opacity=1)
            elif isinstance(mark, Text) and mark.note:
                name, line = mark.note
                mark = mark._replace(text="".join(selection.notes.get(name, [])[line : line + 1]))
            marks.append(mark)
        return Drawing(self.drawing.width, self.drawing.height, marks)


def cell_key(tensor: str, index: Shape) -> str:
    """The key of a tensor's cell, such as y0.0.1.1. The browser goes by its first letter."""
    return tensor + ".".join(map(str, index))


def row(parts: Iterable[Drawing], gap: float = 16, align: Align = "start") -> Drawing:
    parts = list(parts)
    whole = Drawing(-gap, max(part.height for part in parts))
    for part in parts:
        whole.parts.append((whole.width + gap, (whole.height - part.height) * SHARE[align], part))
        whole.width += gap + part.width
    return whole


def column(parts: Iterable[Drawing], gap: float = 8, align: Align = "start") -> Drawing:
    """One under another. Those with no height, such as an empty caption, take no gap."""
    parts = list(parts)
    whole = Drawing(max((part.width for part in parts), default=0), 0)
    for part in parts:
        top = whole.height + (gap if whole.height and part.height else 0)
        whole.parts.append(((whole.width - part.width) * SHARE[align], top, part))
        whole.height = top + part.height
    return whole


def flow(
    parts: Iterable[Drawing], gap: float = 16, align: Align = "start", width: float = PAGE
) -> Drawing:
    """Side by side, starting a new line when one is full."""
    lines: list[list[Drawing]] = []
    for part in parts:
        if not lines or sum(other.width + gap for other in lines[-1]) + part.width > width:
            lines.append([])
        lines[-1].append(part)
    return column((row(line, gap, align) for line in lines), min(gap, 16))


def widened(drawing: Drawing, width: float, align: Align = "start") -> Drawing:
    return column([drawing, Drawing(width, 0)], 0, align)


def framed(drawing: Drawing, margin: float = 10) -> Drawing:
    size = drawing.width + 2 * margin, drawing.height + 2 * margin
    return Drawing(*size, parts=[(margin, margin, drawing)])


def words(
    text: str, size: float = 13, face: Face = "plain", opacity: float = 1, width: float = PAGE
) -> Drawing:
    """A label or a paragraph, wrapped at `width`."""
    drawing, step = Drawing(0, 0), round(size * LINE_HEIGHT)
    for paragraph in text.splitlines():
        whole = "".join(letter if letter.isprintable() else " " for letter in paragraph)
        needed = text_width(whole, size, face)
        fitting = int(0.94 * len(whole) * width / needed) if needed > width else 0
        for line in textwrap.wrap(whole, fitting) if fitting else [whole]:
            middle = drawing.height + step / 2
            drawing.marks.append(Text(0, middle, line, size, face, opacity=opacity))
            drawing.width = max(drawing.width, text_width(line, size, face))
            drawing.height += step
    return drawing


def remark(text: str, size: float = 12) -> Drawing:
    """Muted words, which label or explain something else."""
    return words(text, size, opacity=MUTED)


def note(name: str, selections: Iterable[Selection], headline: float = 13) -> Drawing:
    """Room for the longest note of this name, so that nothing moves when the selection does."""
    notes = [selection.notes.get(name, []) for selection in selections]
    room = Drawing(0, 0)
    for i in range(max(map(len, notes))):
        size = headline if i == 0 else 12
        face: Face = "bold code" if size > 13 else "code"
        longest = max((lines[i] for lines in notes if i < len(lines)), key=len)
        step = round(size * LINE_HEIGHT)
        room.marks.append(Text(0, room.height + step / 2, "", size, face, note=(name, i)))
        room.width = max(room.width, text_width(longest, size, face))
        room.height += step
    return room

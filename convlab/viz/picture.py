"""What every still returns: it shows itself in a notebook, and saves itself to a file."""

import base64
import io
import textwrap
from collections.abc import Callable
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from PIL import Image

from convlab.viz.raster import to_image, with_palette
from convlab.viz.scene import Bitmap, Box, Drawing, Text, framed
from convlab.viz.style import DARK, LIGHT, Theme
from convlab.viz.svg import to_svg

if TYPE_CHECKING:
    from matplotlib.figure import Figure

SCALE = 2  # pixels of a PNG for each pixel of the page, to stay sharp on a dense screen
LONGEST_ALT = 600  # letters
SMALL_PRINT = 10  # the largest font size that is not read aloud
FIGURE_DPI = 80  # page pixels for each inch of a matplotlib figure


class Picture:
    """A picture with a text form, which stands in for it wherever images cannot be shown."""

    def __init__(self, content: "Drawing | Figure", text: str) -> None:
        self._drawing = content if isinstance(content, Drawing) else Drawing(0, 0)
        self._figure = None if isinstance(content, Drawing) else content
        self._text = text

    def save(self, path: str | PathLike[str], *, dark: bool = False) -> None:
        """Write the format that the name ends in. `dark` suits a dark slide."""
        writers = self._writers()
        suffix = Path(path).suffix.lower()
        if suffix not in writers:
            raise ValueError(
                f"Cannot save this picture as {Path(path).name!r}: the name must end in "
                f"{' or '.join(writers)}."
            )
        if dark and self._figure:
            raise ValueError("This picture is a matplotlib chart, and has no dark form.")
        Path(path).expanduser().write_bytes(writers[suffix](DARK if dark else LIGHT))

    def __repr__(self) -> str:
        return self._text

    def _repr_mimebundle_(self, **_: object) -> tuple[dict[str, Any], dict[str, Any]]:
        page = framed(self._drawing)
        area = page.width * page.height
        scale = SCALE if area < 220_000 else 1.5 if area < 480_000 else 1  # a notebook stores it
        png = self._png(LIGHT, scale)
        data = {"image/png": base64.b64encode(png).decode(), "text/plain": self._text}
        width = round(Image.open(io.BytesIO(png)).width / scale)
        # web/lab and the book read these.
        about = {"width": width, "alt": self._alt(), "convlab": {"photos": _photo_outline(page)}}
        return data, {"image/png": about}

    def _alt(self) -> str:
        """For a screen reader: the text form, and then the picture's own words and numbers."""
        said = [f"{self._text.rstrip('.')}."]
        for mark in self._drawing.flatten():
            if isinstance(mark, Box):
                said.append(mark.cell.text)
            elif isinstance(mark, Text) and mark.size > SMALL_PRINT and mark.text:
                said.append(f"{mark.text}:" if "bold" in mark.face else mark.text)
        return textwrap.shorten(" ".join(said), LONGEST_ALT)

    def _writers(self) -> dict[str, Callable[[Theme], bytes]]:
        return {".png": self._png, ".svg": self._svg}

    def _png(self, theme: Theme, scale: float = SCALE) -> bytes:
        if self._figure:
            image = Image.open(io.BytesIO(_export(self._figure, "png"))).convert("RGB")
        else:
            image = to_image(self._drawing, theme, scale)
        has_photo = any(isinstance(mark, Bitmap) for mark in self._drawing.flatten())
        file = io.BytesIO()
        with_palette(image, smooth=has_photo or bool(self._figure)).save(file, "PNG")
        return file.getvalue()

    def _svg(self, theme: Theme) -> bytes:
        if self._figure:
            return _export(self._figure, "svg")
        return to_svg(self._drawing, theme).encode()


def _photo_outline(page: Drawing) -> str:
    """A CSS shape around the photos, which a dark theme must not invert with the rest."""
    corners = []
    for mark in page.flatten():
        if isinstance(mark, Bitmap):
            left, top, right, bottom = mark.x, mark.y, mark.x + mark.width, mark.y + mark.height
            corners += [(left, top), (right, top), (right, bottom), (left, bottom)]
            corners += [(left, top), (0, 0)]  # joined by lines that enclose nothing
    points = (f"{x / page.width:.2%} {y / page.height:.2%}" for x, y in corners)
    return f"polygon({', '.join(points)})" if corners else ""


def _export(figure: "Figure", kind: str) -> bytes:
    file = io.BytesIO()
    figure.savefig(file, format=kind, dpi=FIGURE_DPI * SCALE, bbox_inches="tight")
    return file.getvalue()

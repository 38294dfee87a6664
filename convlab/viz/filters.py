"""`explore_filters`: edit a 3x3 filter, and see what it does to a photo."""

import math
from typing import Any

import ipywidgets
import numpy as np

from convlab.core.layouts import Array
from convlab.ops import conv2d
from convlab.viz import photos
from convlab.viz.explorer import Explorer, Slide, choice
from convlab.viz.scene import Cell, Scene, Selection, cell_key, column, flow, note, words
from convlab.viz.style import FILTER, INPUT, MUTED, OUTPUT
from convlab.viz.tables import bitmap, heading, table, with_rounding_note
from convlab.viz.text import number

PRESETS = {  # the weights, and what they are divided by
    "blur": ([[1, 1, 1], [1, 1, 1], [1, 1, 1]], 9),
    "sharpen": ([[0, -1, 0], [-1, 5, -1], [0, -1, 0]], 1),
    "edges": ([[-1, -1, -1], [-1, 8, -1], [-1, -1, -1]], 1),
    "upright edges": ([[-1, 0, 1], [-2, 0, 2], [-1, 0, 1]], 2),
    "level edges": ([[-1, -2, -1], [0, 0, 0], [1, 2, 1]], 2),
    "unchanged": ([[0, 0, 0], [0, 1, 0], [0, 0, 0]], 1),
}
OWN = "my own"
WEIGHTS = [[f"w[{r},{s}]" for s in range(3)] for r in range(3)]  # the names of their boxes
PLACES = ["above left of", "above", "above right of", "left of", "at", "right of"]
PLACES += ["below left of", "below", "below right of"]
SIDE = 150  # pixels along a photo's longer side: few enough that a 3x3 filter shows


def explore_filters(photo: Any = None, preset: str = "sharpen") -> Explorer:
    """A filter to edit, live on a photo: anything that `read_photo` takes, or one uploaded."""
    if preset not in PRESETS:
        raise ValueError(f"preset must be one of {', '.join(map(repr, PRESETS))}, not {preset!r}.")
    return FilterEditor(photos.photo() if photo is None else photo, preset)


class FilterEditor(Explorer):
    def __init__(self, photo: Any, preset: str) -> None:
        self._photo, (weights, divisor) = _small(photo), PRESETS[preset]
        first = {
            "preset": choice("preset", preset, [*PRESETS, OWN]),
            "divide by": _box("divide by", divisor),
            "upload": ipywidgets.FileUpload(accept="image/*", description="Your photo"),
        }
        rows = [
            {name: _box(name, weights[r][s]) for s, name in enumerate(WEIGHTS[r])} for r in range(3)
        ]
        super().__init__(self._draw_filter, [first, *rows], selected=cell_key("w", (1, 1)))

    def _on_control(self, name: str, value: Any) -> None:
        if name == "upload":
            self._photo = _small(value)
        elif name != "preset":
            self._controls["preset"].value = OWN
        elif value != OWN:
            weights, self._controls["divide by"].value = PRESETS[value]
            for r, s in np.ndindex(3, 3):
                self._controls[WEIGHTS[r][s]].value = weights[r][s]

    def _draw_filter(self, values: dict[str, Any], _: Slide) -> tuple[Scene, str]:
        if values["divide by"] == 0:
            raise ValueError("The weights cannot be divided by 0. Put 1 there to leave them alone.")
        w = np.array([[values[name] for name in line] for line in WEIGHTS]) / values["divide by"]
        result, reading = filtered(self._photo, w)
        cells, selections = [], {}
        for tap, place in zip(np.ndindex(3, 3), PLACES, strict=True):
            cells.append(Cell(FILTER, number(w[tap]), key=cell_key("w", tap)))
            text = f"{number(w[tap])} times the pixel {place} the window's middle"
            selections[cell_key("w", tap)] = Selection(notes={"tap": [text]})
        parts = [
            column([heading("input", INPUT), bitmap(self._photo, 2 * SIDE)], 4),
            column([heading("filter", FILTER), table([cells[:3], cells[3:6], cells[6:]])], 4),
            column([heading("output", OUTPUT), bitmap(result, 2 * SIDE)], 4),
        ]
        below = note("tap", selections.values()), words(reading, 12, opacity=MUTED, width=640)
        drawing = column([with_rounding_note(flow(parts, 24)), *below])
        text = f"Filter editor: {values['preset']}, on a photo {result.shape}"
        return Scene(drawing, selections, list(selections)), text


def filtered(photo: Array, w: Array) -> tuple[Array, str]:
    """The photo with each colour filtered apart, as bytes, and how to read it."""
    colours = photo.transpose(2, 0, 1)[:, None].astype(float)  # as a batch of three
    y = conv2d(colours, w[None, None], padding=1, padding_mode="replicate")[:, 0].transpose(1, 2, 0)
    if math.isclose(w.sum(), 0, abs_tol=1e-9):
        y += 128
        reading = "The weights add up to 0, so flat areas give 0. That is drawn as mid grey."
    else:
        reading = f"The weights add up to {number(w.sum())}, so flat areas are multiplied by that."
    return y.clip(0, 255).round().astype(np.uint8), f"{reading} Values are cut off at 0 and 255."


def _box(name: str, value: float) -> Any:
    return ipywidgets.BoundedFloatText(value, min=-1e6, max=1e6, step=1, description=name)


def _small(photo: Any) -> Array:
    pixels = photos.read_photo(photo, SIDE)
    shorter, longer = sorted(pixels.shape[:2])
    return photos.read_photo(pixels, max(1, shorter * SIDE // longer))

"""What every explorer is: controls above a canvas, and a picture that follows them."""

import io
import json
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from importlib.resources import files
from typing import Any, TypeAlias, cast

import anywidget
import ipywidgets
import traitlets
from jinja2 import Template

from convlab.viz.picture import Picture
from convlab.viz.raster import to_image, with_palette
from convlab.viz.scene import Scene
from convlab.viz.style import LIT, Theme
from convlab.viz.svg import groups, root_attributes, to_svg

WEB = files("convlab.viz") / "web"
SCRIPT, STYLE = ((WEB / name).read_text("utf-8") for name in ("canvas.js", "canvas.css"))
WIDGET_VIEW = "application/vnd.jupyter.widget-view+json"
GIF_SCALE, GIF_FRAMES, FRAME_MS = 1.5, 128, 700

# slide(letter, size, most) gives the indices to draw of an axis. A longer axis gets a slider.
Slide: TypeAlias = Callable[[str, int, int], range]


class Canvas(anywidget.AnyWidget):
    _esm = SCRIPT
    _css = STYLE
    # JSON as bytes, which pass through ipywidgets and JupyterLab without being searched or parsed.
    scene = traitlets.Bytes().tag(sync=True)
    error = traitlets.Unicode().tag(sync=True)
    selected = traitlets.Unicode().tag(sync=True)
    steered = traitlets.Bool().tag(sync=True)  # whether clicks and arrow keys go to Python


class Explorer(Picture):
    """Controls above a picture that follows them. `widget` is its ipywidgets box.

    `draw(values, slide)` takes the controls' values by name, and returns a scene and its text form.
    The state is those values, `_starts` and `_selected`. Every change goes to that state, through
    `_change`, and every part is then drawn from it.
    """

    def __init__(
        self,
        draw: Callable[[dict[str, Any], Slide], tuple[Scene, str]],
        controls: list[dict[str, Any]],
        show_controls: bool = True,
        selected: str = "",
        starts: dict[str, int] | None = None,
    ) -> None:
        self._draw, self._starts, self._selected, self._figure = draw, starts or {}, selected, None
        self._controls = {name: control for line in controls for name, control in line.items()}
        self._sliders: dict[tuple[str, int], Any] = {}
        self._slider_line, self._canvas = _line([]), Canvas()
        self._is_changing = True
        self._redraw()
        self._is_changing = False
        lines = [_line(line.values()) for line in controls if show_controls]
        self.widget = ipywidgets.VBox([*lines, self._slider_line, self._canvas])
        self.widget.add_class("convlab-box")
        for name, control in self._controls.items():
            self._watch(control, partial(self._on_control, name))
        self._canvas.observe(lambda change: self._select(change.new), "selected")

    def still(self) -> Picture:
        """The picture as it stands, without its controls."""
        return Picture(self._drawing, self._text)

    def _on_control(self, name: str, value: Any) -> None:
        """For a subclass: change what else depends on a control, before the picture is drawn."""

    def _watch(self, control: Any, action: Callable[[Any], object]) -> None:
        control.observe(lambda change: self._change(action, change.new), "value")

    def _change(self, action: Callable[[Any], object], value: Any) -> None:
        """Apply a user's change and draw. The controls that this moves are no further changes."""
        if self._is_changing:
            return
        self._is_changing = True
        try:
            action(value)
            self._redraw()
        except (ValueError, OverflowError, MemoryError) as error:
            self._canvas.error = str(error)
        finally:
            self._is_changing = False

    def _redraw(self) -> None:
        sliders = []

        def slide(letter: str, size: int, most: int) -> range:
            if size <= most:
                return range(size)
            sliders.append(self._slider(letter, size - most))
            return range(self._starts[letter], self._starts[letter] + most)

        values = {name: control.value for name, control in self._controls.items()}
        self._scene, self._text = self._draw(values, slide)
        is_drawn = self._selected in self._scene.selections
        self._select(self._selected if is_drawn else self._scene.walk[0])
        with self._canvas.hold_sync():
            self._canvas.scene, self._canvas.error = self._json().encode(), ""
            self._canvas.selected = self._selected
        self._slider_line.children = sliders

    def _slider(self, letter: str, last: int) -> Any:
        """A slider at the window's start along one axis. Each range has a slider of its own: a
        browser answers a change of range by sending the old value back, clamped, as if moved."""
        if (letter, last) not in self._sliders:
            slider = ipywidgets.IntSlider(max=last, description=f"from {letter}")
            self._watch(slider, lambda start: self._starts.update({letter: start}))
            self._sliders[letter, last] = slider
        self._starts[letter] = max(0, min(self._starts.get(letter, 0), last))
        self._sliders[letter, last].value = self._starts[letter]
        return self._sliders[letter, last]

    def _select(self, key: str) -> None:
        if key in self._scene.selections:
            self._selected, self._drawing = key, self._scene.at(key)

    def _repr_mimebundle_(self, **_: object) -> tuple[dict[str, Any], dict[str, Any]]:
        data, metadata = super()._repr_mimebundle_()
        metadata["image/png"]["convlab"]["explorer"] = True
        # A box of ipywidgets 7 has no bundle of its own, and the canvas's has what Colab needs.
        canvas, for_colab = cast(Any, self._canvas._repr_mimebundle_())
        view = canvas[WIDGET_VIEW] | {"model_id": self.widget.model_id}
        return {WIDGET_VIEW: view} | data, for_colab | metadata

    def _writers(self) -> dict[str, Callable[[Theme], bytes]]:
        return super()._writers() | {".gif": self._gif, ".html": self._html}

    def _json(self) -> str:
        """The scene as JSON for canvas.js. Many cells look alike, so each shape is sent once."""
        (drawing, selections, walk), shapes = self._scene, dict[str, int]()
        data = {
            "root": root_attributes(drawing) | {"aria-label": self._text},
            "groups": [
                (*rest, shapes.setdefault(shape, len(shapes))) for *rest, shape in groups(drawing)
            ],
            "shapes": list(shapes),
            "lit": {key: "|".join(one.lit) for key, one in selections.items()},
            "notes": {key: one.notes for key, one in selections.items()},
            "walk": walk,
            "litOpacity": LIT,
            "pace": FRAME_MS,
        }
        return json.dumps(data, check_circular=False, separators=(",", ":"))

    def _gif(self, theme: Theme) -> bytes:
        drawings = map(self._scene.at, self._scene.walk[:GIF_FRAMES])
        frames = (with_palette(to_image(drawing, theme, GIF_SCALE)) for drawing in drawings)
        file = io.BytesIO()
        timing: dict[str, Any] = {"duration": FRAME_MS, "loop": 0}
        next(frames).save(file, "GIF", save_all=True, append_images=frames, **timing)
        return file.getvalue()

    def _html(self, theme: Theme) -> bytes:
        state = {"scene": self._json(), "error": "", "selected": self._selected}
        page: Template = Template((WEB / "page.html").read_text("utf-8"), autoescape=True)
        parts = {"still": to_svg(self._drawing, theme), "style": STYLE, "script": SCRIPT}
        return page.render(parts, state=state, theme=theme, title=self._text).encode("utf-8")


def window_caption(arrays: Iterable[tuple[str, Sequence[Sequence[int]], Sequence[int]]]) -> str:
    """Name each axis that is drawn only in part. An array is its letters, the indices that are
    drawn along each axis, and its shape."""
    cuts: dict[str, str] = {}
    for array in arrays:
        for letter, shown, size in zip(*array, strict=True):
            if (inside := sum(0 <= i < size for i in shown)) < size:
                cuts.setdefault(letter, f"{inside} of {letter}={size}")
    return f"A window on {', '.join(cuts.values())}." if cuts else ""


def choice(name: str, value: object, usual: Sequence[object]) -> Any:
    """A menu of the usual values, and the caller's own if it is not one of them."""
    options = [(str(option), option) for option in dict.fromkeys((*usual, value))]
    return ipywidgets.Dropdown(options=options, value=value, description=name)


def integer(name: str, value: int, least: int, most: int) -> Any:
    """A box for an integer, whose limits make room for the caller's own."""
    limits = {"min": min(value, least), "max": max(value, most)}
    return ipywidgets.BoundedIntText(value, description=name, **limits)


def switch(name: str, value: bool) -> Any:
    return ipywidgets.Checkbox(value, description=name, indent=False)


def _line(controls: Iterable[Any]) -> Any:
    return ipywidgets.HBox(list(controls)).add_class("convlab-controls")

"""The network explorer: an overview to click, above the sum of the chosen cell."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import ipywidgets

from convlab.core.layouts import Array
from convlab.viz.conv.panels import main_grids
from convlab.viz.conv.terms import Terms
from convlab.viz.conv.window import starts_around
from convlab.viz.explorer import Explorer, Slide, switch
from convlab.viz.inputs import parse_index
from convlab.viz.network.draw import Focus, overview, table_lines
from convlab.viz.network.record import LayerRecord
from convlab.viz.scene import Drawing, Scene, Selection, column, remark, widened
from convlab.viz.style import PAGE
from convlab.viz.tables import with_rounding_note


class NetworkExplorer(Explorer):
    """A network's layers to click. `layers` has each one's name, shapes, FLOPs, bytes and maps."""

    def __init__(
        self,
        name: str,
        layers: list[LayerRecord],
        photo: Array,
        layer: str | int | None,
        select: Sequence[int] | None,
    ) -> None:
        self.layers, self._name, self._photo, self._starts = layers, name, photo, {}
        names = [one.name for one in layers]
        if layer is None:
            layer = next((i for i, one in enumerate(layers) if one.sum), 0)
        if layer not in [*names, *range(len(names))]:
            raise ValueError(f"There is no layer {layer!r}. The layers are {', '.join(names)}.")
        index = names.index(layer) if isinstance(layer, str) else layer
        _, P, Q = shape = self._shape(index)
        cell = (0, P // 2, Q // 2) if select is None else parse_index("select", select, shape)
        self._focus(Focus(index, *cell))
        options = [(name, i) for i, name in enumerate(names)]
        controls = {
            "layer": ipywidgets.Dropdown(options=options, description="layer"),
            "channel": ipywidgets.IntText(description="channel"),
            "filters": switch("show filters", False),
        }
        super().__init__(self._draw_network, [controls], starts=self._starts)
        self.widget.children = self.widget.children[0], self._canvas, self._slider_line
        self._canvas.steered = True
        self._canvas.on_msg(lambda _, event, buffers: self._change(self._on_event, event))

    def table(self) -> str:
        """Every layer, as text."""
        lines = table_lines(self.layers)
        widths = [max(map(len, texts)) for texts in zip(*lines, strict=True)]
        pattern = "  ".join(f"{{:{'>' if i > 3 else '<'}{n}}}" for i, n in enumerate(widths))
        return "\n".join(pattern.format(*line) for line in lines)

    def _shape(self, layer: int) -> tuple[int, int, int]:
        maps = self.layers[layer].maps
        return (1, 1, 1) if maps is None else maps.shape

    def _on_event(self, event: dict[str, Any]) -> None:
        """Follow an arrow key's step, or a click: its box, and how far down and across it is."""
        at, (_, P, Q) = self._at, self._shape(self._at.layer)
        if "step" in event:
            self._focus(at._replace(p=at.p + event["step"][0], q=at.q + event["step"][1]))
        elif event["key"] == "map":
            self._focus(at._replace(p=int(event["down"] * P), q=int(event["across"] * Q)))
        else:
            what, index = event["key"].split()
            self._on_control(what, int(index))

    def _on_control(self, name: str, value: int) -> None:
        at = self._at
        if name == "channel":
            self._focus(at._replace(k=value))
        elif name == "layer":  # stay over the same part of the photo
            (_, P, Q), (_, new_P, new_Q) = self._shape(at.layer), self._shape(value)
            p, q = int((at.p + 0.5) / P * new_P), int((at.q + 0.5) / Q * new_Q)
            self._focus(Focus(value, at.k, p, q))

    def _focus(self, wanted: Focus) -> None:
        """Choose the nearest cell that exists, and put the window around it."""
        ends = zip(wanted[1:], self._shape(wanted.layer), strict=True)
        self._at = at = Focus(wanted.layer, *(max(0, min(i, size - 1)) for i, size in ends))
        if behind := self.layers[at.layer].sum:
            problem = behind.problem
            self._starts = starts_around(problem.spec, problem.letters("y"), (0, *at[1:]))

    def _select(self, key: str) -> None:
        """An output pinned in the sum becomes the chosen cell."""
        super()._select(key)
        if self._outputs.get(key, self._at) != self._at:
            self._change(partial(setattr, self, "_at"), self._outputs[key])

    def _draw_network(self, values: dict[str, Any], slide: Slide) -> tuple[Scene, str]:
        grids, selections, walk = self._draw_sum(slide)
        at, layer = self._at, self.layers[self._at.layer]
        self._controls["layer"].value, self._controls["channel"].value = at.layer, at.k
        total = selections[self._selected].notes["sum"][0] if layer.sum else ""
        above = overview(self.layers, self._photo, at, values["filters"], total)
        text = f"Network explorer of {self._name}: {len(self.layers)} layers, open at {layer.name}"
        if layer.maps is not None:
            text += f"[{at.k},{at.p},{at.q}]"
        return Scene(widened(column([above, grids], 20), PAGE), selections, walk), text

    def _draw_sum(self, slide: Slide) -> Scene:
        """The sum of the chosen cell. If a slider has moved the window off it, it goes along."""
        if not (behind := self.layers[self._at.layer].sum):
            self._outputs: dict[str, Focus] = {}  # the cells in the sum's window, by key
            return Scene(Drawing(0, 0), {"": Selection()}, [""])
        terms = Terms(behind.problem, slide)
        keys = (key for key in terms.keys["y"].values() if not terms.is_padding(key))
        if not (outputs := {key: Focus(self._at.layer, *terms.index[key][1:]) for key in keys}):
            raise ValueError("A window there holds only cropped outputs. Move it further in.")
        self._selected = min(outputs, key=lambda key: math.dist(outputs[key], self._at))
        self._at, self._outputs = outputs[self._selected], outputs
        grids = with_rounding_note(main_grids(terms, ["input x", "filter w", "sum y"]))
        return Scene(column([remark(terms.caption), grids], 10), terms.selections, terms.walk)

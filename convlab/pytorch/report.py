"""`layouts`: a model's memory formats, as text and as a picture."""

from typing import Any

from convlab.pytorch.formats import CHANNELS_LAST_3D, LAST, FormatTracer, ModuleFormats, format_of
from convlab.tracing import Tensor, check_model, tensors_in
from convlab.viz.memory import BOTH, CHANNELS_LAST, CONTIGUOUS, NEITHER
from convlab.viz.picture import Picture
from convlab.viz.scene import Box, Cell, Drawing, column, row, words
from convlab.viz.style import FILTER, INPUT, MEDIUM, MUTED, OUTPUT, PADDING
from convlab.viz.text import amount_of_bytes, count

COLOURS = {CHANNELS_LAST: OUTPUT, CONTIGUOUS: FILTER, BOTH: INPUT, NEITHER: PADDING}
COLOURS[CHANNELS_LAST_3D] = OUTPUT
MOST_ROWS, MOST_NAMED = 40, 6


def layouts(model: Any, x: Tensor) -> "LayoutReport":
    """Run `model(x)` once, and report each module's memory format, and what conversions copy.

    For a model with several inputs, pass a tuple of them.
    """
    check_model(model)
    if not (tensors := tensors_in(x)):
        raise TypeError(f"x must be the tensor that the model takes, not {type(x).__name__}.")
    tracer = FormatTracer()
    tracer.run(model, *(x if isinstance(x, tuple) else (x,)))
    weights = {format_of(w) for w in model.parameters() if w.ndim == tensors[0].ndim}
    last = CHANNELS_LAST_3D if tensors[0].ndim == 5 else CHANNELS_LAST
    return LayoutReport(tracer.modules, weights, last, tensors[0].device.type)


class LayoutReport(Picture):
    """`report["layer1.0"]` has that module's `.input` and `.output` formats."""

    def __init__(
        self, modules: list[ModuleFormats], weights: set[str], last: str, device: str
    ) -> None:
        self.modules = modules
        self.lost = list(dict.fromkeys(module.name for module in modules if module.lost_by))
        self.conversions = [one for module in modules for one in module.conversions]
        summary = self._summary(weights, last, device)
        width = max(2 * module.depth + len(_title(module)) for module in modules)
        lines = [f"{'module':<{width}}  {'in':<16}  out"]
        for module in modules:
            title = "  " * module.depth + _title(module)
            formats = f"{module.input or '-':<16}  {module.output or '-':<16}"
            lines.append(f"{title:<{width}}  {formats}  {'; '.join(_remarks(module))}".rstrip())
        super().__init__(_drawing(summary, modules), "\n".join([*summary, "", *lines]))

    def __getitem__(self, name: str) -> ModuleFormats:
        return {module.name: module for module in reversed(self.modules)}[name]

    def _summary(self, weights: set[str], last: str, device: str) -> list[str]:
        where = {"cpu": "On the CPU", "cuda": "On the GPU"}.get(device, f"On {device}")
        lines = [
            f"view() fails in {one.name} on a {one.failed_views[0]} tensor. Write reshape() there."
            for one in self.modules
            if one.failed_views
        ][:MOST_NAMED]
        losses = [
            f"{one.name} (by {', '.join(one.lost_by)})" for one in self.modules if one.lost_by
        ]
        if losses:
            more = f", and {len(losses) - MOST_NAMED} more" if len(losses) > MOST_NAMED else ""
            lines.append(f"{where}, {last} is lost in {', '.join(losses[:MOST_NAMED])}{more}.")
        elif any(module.input in LAST or module.output in LAST for module in self.modules):
            lines.append(f"{where}, no module loses {last}.")
        else:
            lines.append(f"No module takes or gives a tensor that is only {last}.")
        if self.conversions:
            total = amount_of_bytes(sum(one.bytes for one in self.conversions))
            lines.append(
                f"Each call copies {total} in {count(len(self.conversions), 'conversion')}."
            )
        if self.modules[0].input == CONTIGUOUS:
            lines.append(f"The input is contiguous. Pass x.to(memory_format=torch.{last}).")
        if CONTIGUOUS in weights:
            lines.append(f"Weights are contiguous. Call model.to(memory_format=torch.{last}).")
        if device == "cpu":
            lines.append("A GPU's operators differ. For its verdict, move the model and x there.")
        return lines


def _title(module: ModuleFormats) -> str:
    return module.name if module.name == module.kind else f"{module.name} ({module.kind})"


def _remarks(module: ModuleFormats) -> list[str]:
    lost = [f"LOST by {function}" for function in module.lost_by]
    lost += [f"view() FAILS on a {found} tensor" for found in module.failed_views]
    return lost + [f"{one.what}: {amount_of_bytes(one.bytes)}" for one in module.conversions]


def _drawing(summary: list[str], modules: list[ModuleFormats]) -> Drawing:
    """Of a long model, the modules where something happens."""
    shown = modules
    if len(modules) > MOST_ROWS:
        shown = [one for one in modules if _remarks(one) or one.depth <= 1]
        shown = sorted(shown, key=lambda one: not _remarks(one))[:MOST_ROWS]
        shown = [one for one in modules if any(one is other for other in shown)]
    titles = [
        words(_title(one), 12, "bold" if one.lost_by else "plain", width=320) for one in shown
    ]
    width = max(title.width + 12 * one.depth for one, title in zip(shown, titles, strict=True))

    def chip(found: str) -> Drawing:
        cell = Cell(COLOURS[found], found, MEDIUM) if found else Cell(PADDING, "no images", 0, True)
        return Drawing(116, 18, [Box(0, 0, 116, 18, cell)])

    labels = [Drawing(116, 16, words(text, 11, opacity=MUTED).marks) for text in ("in", "out")]
    rows = [row([Drawing(width, 0), *labels], 8)]
    for module, title in zip(shown, titles, strict=True):
        name = Drawing(width, title.height, parts=[(12 * module.depth, 0, title)])
        remarks = words("\n".join(_remarks(module)), 12, width=668 - width)
        rows.append(row([name, chip(module.input), chip(module.output), remarks], 8))
    if len(shown) < len(modules):
        left_out = f"{len(shown)} of {len(modules)} modules. print() the report to see them all."
        rows.append(words(left_out, 12, opacity=MUTED))
    head = [words(summary[0], 14, "bold"), words("\n".join(summary[1:]))]
    return column([*head, column(rows, 3)], 6)

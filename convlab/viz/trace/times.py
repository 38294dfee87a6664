"""Times as bars: the limits of one launch, its source lines, and several launches side by side."""

import inspect
import json
import re
import zlib
from collections.abc import Mapping, Sequence
from functools import wraps
from pathlib import Path
from typing import Any

import numpy as np

import convlab_sim
from convlab.viz.picture import Picture
from convlab.viz.scene import Cell, Drawing, column, remark, row, words
from convlab.viz.style import INPUT, LIT, MEDIUM, MUTED, OUTPUT, PADDING, TINT
from convlab.viz.tables import aligned, bars, box, heading, legend
from convlab.viz.text import ELLIPSIS
from convlab_sim import Estimate, TensorMap
from convlab_sim.limits import check_shape
from convlab_sim.source import Source, read
from convlab_sim.timing.estimate import NOTABLE

RECORDED = Path(__file__).with_name("lessons_h100.json")  # by benchmarks/estimate/lessons.py
RECORDED_STEPS = Path(__file__).parents[1] / "steps.json"  # by benchmarks/lesson_steps.py
CODE_LETTERS = 72  # of a line in a profile
PREDICTED, MEASURED = Cell(INPUT, shade=LIT), Cell(OUTPUT, shade=LIT)


def recorded_times() -> dict[str, float]:
    """The lessons' launches on an H100: microseconds, by each one's fingerprint."""
    return {**json.loads(RECORDED.read_bytes()), **json.loads(RECORDED_STEPS.read_bytes())["times"]}


class DrawnEstimate(Estimate, Picture):
    """An estimate that shows itself as a bar for each limit."""

    def __init__(self, plain: Estimate, fingerprint: str = "") -> None:
        vars(self).update(vars(plain))
        self.fingerprint = fingerprint
        self.recorded = recorded_times().get(fingerprint) if self.card == "H100" else None
        rows = [
            (name, time, Cell(INPUT, shade=LIT if name == self.bound else TINT), time_text(time))
            for name, time in self.limits.items()
        ]
        measured = f"; recorded in all: {time_text(self.recorded)}" if self.recorded else ""
        key = remark(f"each bar: the time if that were the only limit{measured}")
        Picture.__init__(self, column([heading(repr(self)), bars(rows), key], 4), repr(self))

    def profile(self, lines: int | None = 6) -> Picture:
        """Draw the figures, and the `lines` source lines that take longest, or with None all."""
        figures = [[remark(name), words(value, 12)] for name, value in self.metrics().items()]
        rows, code = self.hot_lines(lines), []
        most, blank = max(line.share for line in rows), Drawing(0, 0)
        for number, text, share, reason in rows:
            text = text if len(text) <= CODE_LETTERS else text[: CODE_LETTERS - 1] + ELLIPSIS
            percent = bar = blank
            if share >= 0.005:
                cell = Cell(INPUT, shade=LIT if share == most else MEDIUM)
                percent, bar = words(f"{share:.0%}", 12), box(cell, max(1, 70 * share / most), 12)
            source = words(str(number), 12, "code", MUTED), words(text, 12, "code")
            code.append([percent, bar, *source])
            if share >= NOTABLE:
                indent = words(" " * (2 + len(text) - len(text.lstrip())), 12, "code")
                code.append(
                    [blank, blank, blank, row([indent, words(reason, 12, "bold", MUTED)], 0)]
                )
        tables = aligned(figures, "start", "start"), aligned(code, "end", "start", "end", "start")
        return Picture(column([heading(repr(self)), *tables], 8), self.report(lines))


@wraps(convlab_sim.estimate)
def estimate(*args: Any, **keywords: Any) -> DrawnEstimate:
    given = inspect.signature(convlab_sim.estimate).bind(*args, **keywords).arguments
    return DrawnEstimate(convlab_sim.estimate(**given), fingerprint(**given))


def fingerprint(
    source: Source,
    name: str,
    grid: object,
    block: object,
    args: Sequence[Any],
    shared_mem: int = 0,
    options: Sequence[str] = (),
    **_: object,
) -> str:
    """Return a key that is equal for launches of the same code on arrays of the same sizes."""

    def size(value: object) -> object:
        if isinstance(value, TensorMap):
            settings: Any = value.box, value.swizzle, value.corners, value.stride
            return [
                np.ravel(each).tolist() for each in (value.array.shape, value.strides, *settings)
            ]
        return value.nbytes if isinstance(value, np.ndarray) else str(value)

    code = re.sub(r"//.*|/\*[\s\S]*?\*/|\\\n|\s", "", read(source))
    shape = vars(check_shape(grid, block, shared_mem)).values()
    launch = code, *shape, *map(size, args), *options
    return f"{name} {zlib.crc32(repr(launch).encode()):08x}"


def time_bars(
    estimates: Mapping[str, Estimate], recorded: Mapping[str, float] | None = None
) -> Picture:
    """Draw titled estimates on one scale.

    recorded  measured microseconds for any of the titles, beside those that estimates carry
    """
    cards, recorded = _cards(estimates), recorded or {}
    if unknown := [title for title in recorded if title not in estimates]:
        raise ValueError(f"recorded names {unknown}, but the titles are {list(estimates)}.")
    rows, texts = [], [f"Time on the {cards}"]
    for title, each in estimates.items():
        kind = "predicted" if each.calibrated else "predicted (uncalibrated)"
        note = f"{time_text(each.microseconds)} {kind}, bound by {each.bound}"
        rows.append((str(title), each.microseconds, PREDICTED, note))
        if measured := recorded.get(title, getattr(each, "recorded", None)):
            rows.append(("", measured, MEASURED, f"{time_text(measured)} recorded"))
            note += f"; {time_text(measured)} recorded"
        texts.append(f"{title}: {note}")
    return Picture(column([heading(texts[0]), bars(rows)], 4), "\n".join(texts))


def speed_steps(estimates: Mapping[str, DrawnEstimate]) -> Picture:
    """Draw titled estimates of the layer resnet_3x3_128, as shares of cuDNN's speed on it.

    A launch of lesson 20 or 21 also gets the time that was recorded in the same run as cuDNN's.
    """
    cards, run = _cards(estimates), json.loads(RECORDED_STEPS.read_bytes())
    title, cudnn, rows = "Speed, as a share of cuDNN's", run["cudnn"], []
    texts = [f"{title} {cudnn:.0f} µs on an {run['card']}"]
    for step, each in estimates.items():
        notes = [f"{cudnn / each.microseconds:.0%} predicted ({each.microseconds:,.0f} µs)"]
        rows.append((str(step), cudnn / each.microseconds, PREDICTED, notes[0]))
        if measured := run["times"].get(getattr(each, "fingerprint", "")):
            notes.append(f"{cudnn / measured:.0%} recorded ({measured:,.0f} µs)")
            rows.append(("", cudnn / measured, MEASURED, notes[1]))
        texts.append(f"{step}: {', '.join(notes)}")
    rows.append(("cuDNN", 1, Cell(PADDING, shade=LIT), f"100% recorded ({cudnn:.0f} µs)"))
    key = {f"predicted for the {cards}": PREDICTED, f"recorded on an {run['card']}": MEASURED}
    return Picture(column([heading(title), bars(rows), legend(key)], 4), "\n".join(texts))


def _cards(estimates: Mapping[str, Estimate]) -> str:
    """Check a dict of titled estimates, and name the cards that they are for."""
    if not estimates or not all(isinstance(each, Estimate) for each in estimates.values()):
        raise TypeError('Give a dict of titled estimates: {"direct": a, "tiled": b}.')
    return " and the ".join(dict.fromkeys(each.card for each in estimates.values()))


def time_text(microseconds: float) -> str:
    return f"{microseconds:,.{int(microseconds < 10)}f} µs"

"""Line charts of signals and timings, and a loss curve that grows while a network trains."""

import time
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from IPython.core.getipython import get_ipython
from IPython.display import display
from numpy.typing import ArrayLike

from convlab.core.errors import ShapeError
from convlab.viz.inputs import on_host
from convlab.viz.picture import Picture
from convlab.viz.style import FILTER, INPUT, OUTPUT, WRONG
from convlab.viz.text import number

COLOURS = (INPUT, FILTER, OUTPUT, WRONG)
DASHES = ("-", "--", "-.", ":")
REDRAW_SECONDS = 0.5  # or longer, so that drawing takes at most a quarter of the time
SMOOTHED = 20  # steps in the running mean


def curves(
    lines: Mapping[str, ArrayLike],
    *,
    x: ArrayLike | None = None,
    x_label: str = "",
    y_label: str = "",
    log: bool = False,
    stacked: bool = False,
) -> Picture:
    """Up to four vectors as lines, each under its title, against `x` or their indices.

    log      makes both axes logarithmic
    stacked  gives each line a row of its own, in the colours of input, filter, output and wrong
    """
    from matplotlib.figure import Figure

    if not isinstance(lines, Mapping) or not 0 < len(lines) <= len(COLOURS):
        raise TypeError('Give one to four vectors a title each, in a dict: {"input": x}.')
    figure = Figure((8.5, 0.5 + 1.2 * len(lines) if stacked else 3.4), layout="constrained")
    rows = figure.subplots(len(lines) if stacked else 1, sharex=True, squeeze=False)[:, 0]
    texts = []
    for i, (title, line) in enumerate(lines.items()):
        values = on_host(title, line)
        places = np.arange(values.size) if x is None else on_host("x", x)
        if values.ndim != 1 or values.shape != places.shape:
            raise ShapeError(f"{title} has shape {values.shape}, not {places.shape}.")
        axes, text = rows[i if stacked else 0], str(title).replace("$", r"\$")
        if stacked:
            axes.plot(places, values, color=COLOURS[i], linewidth=0.8)
            axes.set_title(text, loc="left", fontsize=10)
        else:
            axes.plot(places, values, DASHES[i], color=COLOURS[i], label=text)
            axes.legend(frameon=False)
        axes.set(xscale="log" if log else "linear", yscale="log" if log else "linear")
        axes.set_ylabel(y_label)
        axes.spines[["top", "right"]].set_visible(False)
        texts.append(f"{title}, {values.size:,} values up to {number(values.max(), 2)}")
    rows[-1].set_xlabel(x_label)
    return Picture(figure, "Curves: " + "; ".join(texts))


def loss_curve(runs: Mapping[str, Iterable[float]]) -> Picture:
    """Each run's losses under its title. A run that is a generator is drawn as it goes."""
    if not isinstance(runs, Mapping) or not 0 < len(runs) <= len(COLOURS):
        raise TypeError('Give one to four runs a title each, in a dict: {"my run": losses}.')
    nothing = {"text/plain": ""}
    show: Any = display  # which has no type annotations
    live = show(nothing, raw=True, display_id=True) if get_ipython() else None
    losses: dict[str, list[float]] = {}
    due = time.monotonic() + REDRAW_SECONDS
    for title, run in runs.items():
        for loss in run:
            losses.setdefault(title, []).append(float(loss))
            if live and (start := time.monotonic()) > due:
                live.update(_chart(losses))
                due = start + max(REDRAW_SECONDS, 4 * (time.monotonic() - start))
        if title not in losses:
            raise ValueError(f"{title!r} has no losses. A generator can be run only once.")
    if live:
        live.update(nothing, raw=True)
    return _chart(losses)


def _chart(losses: dict[str, list[float]]) -> Picture:
    """Chart each run's running mean, since one batch's loss is noisy."""
    longest, means, ends = max(map(len, losses.values())), {}, []
    for title, run in losses.items():
        mean = [np.mean(run[max(0, end - SMOOTHED) : end]) for end in range(1, len(run) + 1)]
        means[title] = np.array(mean + [np.nan] * (longest - len(run)))
        ends.append(f"{title}, from {run[0]:.2f} to {mean[-1]:.2f} in {len(run)} steps")
    chart = curves(means, x_label="step", y_label=f"loss, mean of {SMOOTHED} steps")
    chart._text = f"Loss curves: {'; '.join(ends)}"
    return chart

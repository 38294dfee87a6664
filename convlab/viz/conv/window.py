"""Which part of a convolution is drawn: all of a small one, a movable window on a large one."""

from collections.abc import Callable, Sequence
from itertools import product
from typing import NamedTuple

from convlab.core.layouts import Shape
from convlab.core.spec import ConvSpec
from convlab.viz.explorer import Slide

# Everything is drawn up to these limits.
MOST_CELLS, MOST_TERMS, LONGEST_AXIS = 1100, 20_000, 16
# Past them, a window holds this many channels, filters, outputs along an axis, taps and pixels.
PLANES, OUTPUTS, TAPS, PIXELS = 3, 4, 7, 9


class Window(NamedTuple):
    axes: list[list[Sequence[int]]]  # the indices drawn of the spec's image, filter and output
    rows: dict[tuple[int, int], int]  # the row that output p and stored weight r meet
    columns: dict[tuple[int, int], int]


def choose_window(spec: ConvSpec, slide: Slide) -> Window:
    whole = _fits(spec)

    def part(letter: str, size: int, most: int) -> range:
        return slide(letter, size, size if whole else most)

    def along(
        letters: str, pixels: range, P: int, R: int, rule: Callable[[int, int], int]
    ) -> tuple[Sequence[int], range, range, dict[tuple[int, int], int]]:
        """The pixels, weights and outputs drawn along one axis, and where the last two meet."""
        weights = part(letters[1], R, TAPS)
        taps = sorted((R - 1 - r if spec.flip else r, r) for r in weights)

        def meetings(outputs: range) -> dict[tuple[int, int], int]:
            return {(p, r): rule(p, tap) for p in outputs for tap, r in taps}

        if whole or len(pixels) <= PIXELS:
            return pixels, weights, range(P), meetings(range(P))
        most = max(n for n in range(OUTPUTS + 1) if len({*meetings(range(n)).values()}) <= PIXELS)
        outputs = part(letters[0], P, most)
        read = sorted({*meetings(outputs).values()})
        run = range(read[0], read[-1] + 1)
        return run if len(run) <= PIXELS else read, weights, outputs, meetings(outputs)

    n = part("n", spec.N, 1)
    k = part("k", spec.K, PLANES if spec.R * spec.S <= 16 else 1)
    c = part("c", spec.channels_per_group, PLANES)
    channels = sorted({spec.channel(*pair) for pair in product(k, c)})
    h, r, p, rows = along("pr", padded(spec)[0], spec.P, spec.R, spec.row)
    w, s, q, columns = along("qs", padded(spec)[1], spec.Q, spec.S, spec.column)
    return Window([[n, channels, h, w], [k, c, r, s], [n, k, p, q]], rows, columns)


def starts_around(spec: ConvSpec, letters: str, index: Shape) -> dict[str, int]:
    """Where to start a window so that it holds this element of the tensor with these letters."""
    if letters != "NCHW":
        return dict(zip(letters.lower(), index, strict=True))

    def nearest(pixel: int, P: int, R: int, rule: Callable[[int, int], int]) -> tuple[int, int]:
        p, tap = min(product(range(P), range(R)), key=lambda place: abs(rule(*place) - pixel))
        return p, R - 1 - tap if spec.flip else tap

    n, channel, row, column = index
    group, c = divmod(channel, spec.channels_per_group)
    p, r = nearest(row, spec.P, spec.R, spec.row)
    q, s = nearest(column, spec.Q, spec.S, spec.column)
    return {"n": n, "k": group * spec.filters_per_group, "c": c, "p": p, "q": q, "r": r, "s": s}


def padded(spec: ConvSpec) -> tuple[range, range]:
    """The rows and the columns of the image with its padding."""
    (top, bottom), (left, right) = spec.padding
    return range(-top, spec.H + max(bottom, 0)), range(-left, spec.W + max(right, 0))


def _fits(spec: ConvSpec) -> bool:
    rows, columns = map(len, padded(spec))
    outputs = spec.N * spec.K * spec.P * spec.Q
    cells = spec.N * spec.C * rows * columns + spec.K * spec.terms_per_output + outputs
    return (
        max(spec.N, spec.C, spec.K, rows, columns) <= LONGEST_AXIS
        and cells <= MOST_CELLS
        and outputs * spec.terms_per_output <= MOST_TERMS
    )

"""Numbers, cells and sums as a diagnosis writes them."""

from collections.abc import Sequence

import numpy as np

from convlab.core.layouts import Array
from convlab.diagnosis.attempt import Attempt, Cell
from convlab.diagnosis.case import Case

MOST_TERMS = 9


def number(value: float, digits: int = 4) -> str:
    """Few digits, so that the last bits of a sum, which vary by machine, do not show."""
    value = float(value) + 0.0  # -0.0 prints as 0
    return f"{value:.0f}" if 10**digits <= abs(value) < 2**64 else f"{value:.{digits}g}"


def digits_to_differ(a: float, b: float) -> int:
    return next((n for n in range(4, 17) if number(a, n) != number(b, n)), 4)


def cell_name(case: Case, cell: Cell) -> str:
    return f"{case.result.name}[{','.join(map(str, case.result.shape(cell)))}]"


def _signed(value: float) -> str:
    return f"({number(value)})" if value < 0 else number(value)


def _added(parts: list[str], count: int) -> str:
    return " + ".join(parts if count <= MOST_TERMS else [*parts[:4], f"{count - 4} more"])


def worked(case: Case, attempt: Attempt, cell: Cell, digits: int = 4) -> str:
    """One cell's sum written out, as pixel*weight: "1*7 + 2*11 = 29"."""
    pixels, weights, bias = case.operands.terms(attempt, cell)
    # A short sum is shown whole. A longer one drops unused weights, a long one all its zeros.
    is_long = len(weights) > MOST_TERMS or attempt.spec.of == "backward_data"  # most taps miss
    used = np.flatnonzero(pixels * weights if is_long else (weights != 0) | (len(weights) <= 4))
    parts = [f"{_signed(pixels[i])}*{_signed(weights[i])}" for i in used[:MOST_TERMS]]
    terms = _added(parts, len(used)) or "0"
    if weights.tolist() == [1]:
        terms = number(pixels[0], digits)
    if bias:
        terms += f" + bias {_signed(bias)}"
    total = number(pixels @ weights + bias, digits)
    if attempt.epilogue:
        finished = attempt.stored(case.operands.sums(attempt, cell)[0])
        if number(finished, digits) != total:
            total += f", which becomes {number(finished, digits)}"
    return total if terms == total else f"{terms} = {total}"


def channel_sum(case: Case) -> str:
    """The first output as a sum over channels."""
    first = case.intended.cell(0)
    pixels, weights, bias = case.operands.terms(case.intended, first)
    sums = (pixels * weights).reshape(case.spec.channels_per_group, -1).sum(axis=1)
    parts = _added([_signed(part) for part in sums], len(sums))
    return (
        f"A filter sums over all its channels: {cell_name(case, first)} is "
        f"{number(case.right[0])} = {parts}{f' + bias {_signed(bias)}' if bias else ''}."
    )


def listed(items: Sequence[str], last: str = "and") -> str:
    return f" {last} ".join(filter(None, [", ".join(items[:-1]), items[-1]]))


def runs(values: Array) -> str:
    """Rising whole numbers, in short: "0, 4 to 7 and 9"."""
    parts: list[str] = []
    for run in np.split(values, np.flatnonzero(np.diff(values) > 1) + 1):
        parts += [f"{run[0]} to {run[-1]}"] if len(run) > 2 else map(str, run)
    return listed([*parts[:6], "more"] if len(parts) > 6 else parts or ["none"])

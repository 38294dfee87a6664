"""The text of pictures: short numbers, counts, signs and wrapped lines."""

import math
from collections.abc import Iterable
from typing import Any

NOISE = 1e-12  # numbers this close differ only by binary arithmetic, as 0.1 + 0.2 and 0.3 do

TIMES, ELLIPSIS = "\N{MULTIPLICATION SIGN}", "\N{HORIZONTAL ELLIPSIS}"
STAR, ARROW = "\N{STAR OPERATOR}", "\N{RIGHTWARDS ARROW}"  # the star is cross-correlation


class Rounded(str):
    """The text of a number that has lost digits."""


def number(value: Any, digits: int = 3) -> str:
    """A short form of a number. One of up to two decimals and 2 * `digits` digits is exact."""
    real = float(value)
    if not math.isfinite(real):
        return "NaN" if math.isnan(real) else f"{real}"
    text = f"{round(real, 2) + 0:.{2 * digits}g}"
    if "e" not in text and math.isclose(float(text), real, rel_tol=NOISE):
        return text
    if 10**digits <= abs(real) < 100**digits:
        text = str(round(real))
    elif 0.01 <= abs(real) < 10**digits:
        text = f"{float(f'{real:.{digits}g}'):.{digits + 1}g}"
    else:
        mantissa, exponent = f"{real:.{max(digits - 2, 0)}e}".split("e")
        text = f"{float(mantissa):.{digits}g}e{int(exponent)}"
    return text if math.isclose(float(text), real, rel_tol=NOISE) else Rounded(text)


def equals(total: str, terms: Iterable[float]) -> str:
    """The sign between a written total and its written terms: "=" only if they do add up to it."""
    return "=" if math.isclose(float(total), sum(terms), rel_tol=NOISE) else "\N{ALMOST EQUAL TO}"


def precise(value: float) -> str:
    """A number for a line of text, which has more room than a cell. Integers are always exact."""
    return str(int(value)) if isinstance(value, int) else number(value, 4)


def sizes(shape: tuple[int, ...]) -> str:
    return TIMES.join(map(str, shape))


def count(amount: int, noun: str) -> str:
    return f"{amount:,} {noun}{'' if amount == 1 else 's'}"


def wrapped(start: str, text: str, letters: int, most: int = 1) -> list[str]:
    """`text` after `start`, in at most `most` lines of so many letters. An ellipsis ends a cut."""
    lines: list[str] = []
    line = start + text  # by hand, because textwrap is too slow for a thousand sums
    while len(line) > letters and (end := line.rfind(" ", len(start), letters - 1)) > 0:
        if len(lines) + 1 == most:
            return [*lines, f"{line[:end]} {ELLIPSIS}"]
        lines.append(line[:end])
        line = " " * len(start) + line[end + 1 :]
    return [*lines, line]


def amount_of_bytes(amount: int) -> str:
    size, unit = (1e6, "MB") if amount >= 1e6 else (1e3, "kB") if amount >= 1e3 else (1, "B")
    return f"{number(float(f'{amount / size:.3g}'))} {unit}"

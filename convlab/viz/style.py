"""The look that every picture shares: one colour for each role, and the usual lengths.

The colours are Okabe and Ito's, which colour-blind readers can tell apart. They are laid over the
page as a tint, and text is always in the page's ink, so one palette serves light and dark themes.
"""

from typing import NamedTuple

INPUT = "#3FA3E3"  # their sky blue, a little darker so that a thin line of it shows on white
FILTER = "#E69F00"
OUTPUT = "#009E73"
PADDING = "#8C939B"
WRONG = "#D55E00"
ROLES = {"input": INPUT, "filter": FILTER, "output": OUTPUT, "padding": PADDING, "wrong": WRONG}
# For channels and blocks. The roles' own colours come last, so that small pictures never use them.
SERIES = ("#CC79A7", "#D9CB2B", "#0072B2", WRONG, OUTPUT, FILTER, INPUT)

# How strongly a cell is filled with its colour.
FAINT, TINT, MEDIUM, LIT = 0.05, 0.14, 0.36, 0.62
MUTED = 0.68  # the opacity of text that labels other text

PAGE = 940  # pixels across: what a notebook has room for on a laptop
CELL = 26  # the side of a cell with a short number in it
DIGITS = 12  # the font size of that number
WIRE = 2  # the width of a line


class Theme(NamedTuple):
    paper: str
    ink: str


LIGHT, DARK = Theme("#FFFFFF", "#1B1F24"), Theme("#111111", "#F0F2F4")


def series(i: int) -> str:
    return SERIES[i % len(SERIES)]

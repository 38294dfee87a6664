"""Show a case and its outputs: as text, or as HTML with the wrong cells of each array lit."""

import re
from collections.abc import Mapping
from functools import cache
from types import FunctionType
from typing import Any

import numpy as np

from convlab.checks.compare import as_numbers, digits_that_differ, wrong_cells
from convlab.core.layouts import Array

MOST_CHARACTERS = 600
MOST_PRINTED, MOST_DRAWN = 120, 600  # values of an array. A larger one is shown by its shape
DIGITS = 6  # significant ones, unless a difference needs more
BACKTICKS = re.compile(r"`([^`\n]+)`")
ROLES = {"w": "filter", "f": "filter", "bias": "filter", "yours": "wrong", "right": "output"}


def render(**values: Any) -> str:
    """Fill result.html."""
    return str(_template().render(values)).strip()


@cache
def _template() -> Any:
    from jinja2 import Environment, PackageLoader  # only a notebook needs it

    loader = PackageLoader(__package__, ".")
    environment = Environment(loader=loader, autoescape=True, trim_blocks=True, lstrip_blocks=True)
    helpers = {"split_at_backticks": BACKTICKS.split, "text_and_grids": text_and_grids}
    return environment.get_template("result.html", globals=helpers)


def _compared(values: Mapping[str, Any]) -> tuple[Array, int]:
    """Where "yours" and "right" differ, if both are arrays, and the digits that it takes to see."""
    yours: Array = as_numbers(values.get("yours"))
    right: Array = values.get("right")
    if not _is_grid(right) or yours is None or yours.shape != right.shape:
        return None, DIGITS
    wrong = wrong_cells(yours, right)
    return wrong if wrong.any() else yours != right, digits_that_differ(yours, right, DIGITS)


def as_text(values: Mapping[str, Any]) -> str:
    """A line for each value, and under it a small array's numbers."""

    def line(name: str, value: object) -> str:
        if isinstance(value, np.ndarray) and value.ndim > 0:
            # Cases are made in float64, and a kernel's launch converts them.
            dtype = "" if value.dtype == np.float64 else f", {value.dtype}"
            title = f"{name}: shape {value.shape}{dtype}"
            return f"{title}\n{value}" if value.size <= MOST_PRINTED else title
        text = f"<function {value.__name__}>" if isinstance(value, FunctionType) else repr(value)
        return (
            f"{name} = {text if len(text) <= MOST_CHARACTERS else text[:MOST_CHARACTERS] + ' ...'}"
        )

    floats: Any = {"float_kind": f"{{:.{_compared(values)[1]}g}}".format}
    with np.printoptions(formatter=floats, threshold=MOST_PRINTED, edgeitems=2, legacy="1.25"):
        return "\n".join(line(name, value) for name, value in values.items())


def text_and_grids(values: Mapping[str, Any]) -> tuple[str, list[Any]]:
    """Arrays as pictures, and the rest as text. Where "yours" and "right" differ, both are lit.

    The pictures are separate, so that on a phone they stack and do not shrink.
    """
    wrong, digits = _compared(values)
    if wrong is not None:
        values = {"yours": as_numbers(values["yours"]), "right": values["right"]}
    pictures = []
    for name, array in values.items():
        if _is_grid(array):
            from convlab.viz import grids  # Matplotlib is slow to load, and a pass needs no picture

            lit, role = {} if wrong is None else {name: wrong}, ROLES.get(name, "input")
            pictures.append(grids({name: array}, roles=role, highlight=lit, digits=digits))
    return as_text({name: v for name, v in values.items() if not _is_grid(v)}), pictures


def _is_grid(value: object) -> bool:
    return (
        isinstance(value, np.ndarray)
        and value.ndim > 0
        and 0 < value.size <= MOST_DRAWN
        and value.dtype.kind in "biuf"
    )

"""Draw a case and its outputs: as text, and as grids with the wrong cells lit."""

import re
from collections.abc import Mapping
from html import escape
from types import FunctionType
from typing import Any

import numpy as np

from convlab.checks.compare import as_numbers, digits_that_differ, wrong_cells
from convlab.core.layouts import Array

MOST_CHARACTERS = 600
MOST_PRINTED, MOST_DRAWN = 120, 600  # values of an array. A larger one is shown by its shape
DIGITS = 6  # significant ones, unless a difference needs more
ROLES = {"w": "filter", "f": "filter", "bias": "filter", "yours": "wrong", "right": "output"}


def prose(text: str) -> str:
    """Text as HTML, with `backticks` as code."""
    return re.sub(r"`([^`\n]+)`", r"<code>\1</code>", escape(text))


def _compared(values: Mapping[str, Any]) -> tuple[Array, int]:
    """Where "yours" and "right" differ, if both are arrays, and the digits that it takes to see."""
    yours: Array = as_numbers(values.get("yours"))
    right: Array = values.get("right")
    if not _is_grid(right) or yours is None or yours.shape != right.shape:
        return None, DIGITS
    wrong = wrong_cells(yours, right)
    return wrong if wrong.any() else yours != right, digits_that_differ(yours, right, DIGITS)


def as_text(values: Mapping[str, Any]) -> str:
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


def as_html(values: Mapping[str, Any]) -> str:
    """Arrays as grids, and the rest as text. Where "yours" and "right" differ, both are lit.

    Each array is a picture of its own, so that on a phone they stack and do not shrink.
    """
    wrong, digits = _compared(values)
    if wrong is not None:
        values = {"yours": as_numbers(values["yours"]), "right": values["right"]}
    text = as_text({name: value for name, value in values.items() if not _is_grid(value)})
    parts = [f'<pre style="white-space:pre-wrap;margin:0">{escape(text)}</pre>'] if text else []
    for name, array in values.items():
        if _is_grid(array):
            from convlab.viz import grids  # Matplotlib is slow to load, and a pass needs no picture

            lit, role = {} if wrong is None else {name: wrong}, ROLES.get(name, "input")
            parts.append(
                picture_html(grids({name: array}, roles=role, highlight=lit, digits=digits))
            )
    return f'<div style="display:flex;flex-wrap:wrap;gap:1em;margin:.5em 0">{"".join(parts)}</div>'


def picture_html(picture: Any) -> str:
    """One of `convlab.viz`'s pictures, as an image inside the result."""
    data, metadata = picture._repr_mimebundle_()
    source, width = f"data:image/png;base64,{data['image/png']}", metadata["image/png"]["width"]
    alt = escape(data["text/plain"])
    image = f'<img alt="{alt}" width="{width}" style="max-width:none" src="{source}">'
    return f'<div style="max-width:100%;overflow-x:auto">{image}</div>'


def _is_grid(value: object) -> bool:
    return (
        isinstance(value, np.ndarray)
        and value.ndim > 0
        and 0 < value.size <= MOST_DRAWN
        and value.dtype.kind in "biuf"
    )

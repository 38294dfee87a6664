"""A diagnosis in a notebook: its text, and then a picture."""

import numpy as np
from IPython.display import display

from convlab.core.layouts import AXES, Array, permute
from convlab.viz import Picture, grids


def show(text: str, picture: Picture | None) -> None:
    """Two outputs, so that the text can be copied, and compared when a notebook is tested."""
    display({"text/plain": text}, raw=True)  # type: ignore[no-untyped-call]
    if picture:
        display(picture)  # type: ignore[no-untyped-call]


def compared(got: Array, right: Array, wrong: Array, layout: str) -> Picture | None:
    """Got, right and their difference as grids."""
    axes = next(each for rank in AXES.values() for each in rank if sorted(each) == sorted(layout))

    def planes(array: Array) -> Array:
        """One grid for each channel, in either layout."""
        return permute(array, layout, axes) if array.ndim == len(axes) else np.atleast_1d(array)

    arrays = {"got": got, "right": right}
    if wrong is not None:
        with np.errstate(all="ignore"):
            arrays["got - right"] = np.subtract(
                got, right, np.zeros(got.shape), where=got != right, dtype=float
            )
    arrays = {title: planes(array) for title, array in arrays.items() if array.size}
    if not arrays:
        return None
    masks = {title: planes(wrong) for title in arrays if wrong is not None}
    roles = ["wrong" if title == "got - right" else "output" for title in arrays]
    return grids(arrays, roles=roles, highlight=masks, axes=axes, digits=4, cells=200)

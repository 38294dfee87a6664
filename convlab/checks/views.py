"""Check the views that an answer makes with `as_strided`, which checks nothing itself."""

import numpy as np
from numpy.lib.array_utils import byte_bounds

from convlab.checks.result import Failure
from convlab.core.layouts import Array

IN_ELEMENTS = Failure(
    "makes a bad view",
    ("element_strides",),
    "`as_strided` takes memory strides in bytes, and these count elements. Take them from "
    "`.strides`, or multiply by `.itemsize`.",
)
OUTSIDE = Failure(
    "makes a bad view",
    ("view_out_of_bounds",),
    "The view from `as_strided` reaches outside the array's memory, so a size or a memory stride "
    "is too large, or they are not in the same order.",
)


def bad_view(array: Array, view: Array) -> Failure | None:
    """A failure if the view is misaligned, or reaches outside the memory of `array`."""
    if any(
        size > 1 and step % view.itemsize
        for size, step in zip(view.shape, view.strides, strict=True)
    ):
        return IN_ELEMENTS
    owner = array
    while (base := getattr(owner, "base", None)) is not None:
        owner = base
        array = base if isinstance(base, np.ndarray) else array
    (low, high), (first, last) = byte_bounds(array), byte_bounds(view)
    return OUTSIDE if view.size and (first < low or last > high) else None

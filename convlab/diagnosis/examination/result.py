"""What `examine` returns."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Literal

import numpy as np
from numpy.typing import ArrayLike

from convlab.core.arrays import as_numpy
from convlab.core.errors import ShapeError
from convlab.core.layouts import Array
from convlab.diagnosis.examination.nest import Nest, Products
from convlab.diagnosis.result import wrapped

if TYPE_CHECKING:
    from convlab.viz import Picture

MOST_LINES = 20


@dataclass(frozen=True, eq=False, repr=False)
class Examination:
    """What a function does. It is true only if the function is correct."""

    verdict: Literal["correct", "explained", "unexplained"]
    _: KW_ONLY
    kinds: tuple[str, ...] = ()  # of the differences that the text tells
    reason: str = ""  # the text without its headline, and not wrapped
    _headline: str
    _nest: Nest
    _rule: Callable[[Array, Array], Array] | None = None
    _terms: Products | None = None  # if they were found, and the result has the right rank
    _sample: tuple[Array, Array] | None = None  # the function's result and the right one
    _catalogue_ids: Callable[[], tuple[str, ...]] = tuple

    @cached_property
    def mistakes(self) -> tuple[str, ...]:
        """The ids, which are those of `diagnose` if it knows the slip. Empty unless "explained"."""
        return self._catalogue_ids() or self.kinds

    @property
    def text(self) -> str:
        lines = wrapped(f"{self._headline}\n{self.reason}".strip()).splitlines()
        return "\n".join(lines if len(lines) <= MOST_LINES else [*lines[: MOST_LINES - 1], "..."])

    def reproduce(self, x: ArrayLike, w: ArrayLike) -> Array:
        """What the function would return, in float64, from the rule found. It is not called."""
        if self._rule is None:
            raise ValueError("No rule was found for this function, so it cannot be reproduced.")
        arrays = []
        for operand, value in zip(self._nest.called, (x, w), strict=False):
            array = as_numpy(operand.name, value)
            if array.shape != operand.shape:
                raise ShapeError(
                    f"{operand.name} has shape {array.shape}, but the rule was measured for "
                    f"{operand.shape}. Call examine again with the new shapes."
                )
            arrays.append(array.astype(float).ravel())
        with np.errstate(all="ignore"):
            return self._rule(*arrays)

    def picture(self, *, or_values: bool = True) -> "Picture | None":
        """The cells that one sum reads, beside the right ones. Failing that, a result's values."""
        from convlab.diagnosis.examination.picture import draw  # only now load the drawing code

        return draw(self._nest, self._terms, self._sample if or_values else None)

    def __bool__(self) -> bool:
        return self.verdict == "correct"

    def __repr__(self) -> str:
        return self.text

    def _ipython_display_(self) -> None:
        from convlab.diagnosis.display import show

        show(self.text, self.picture())

"""Read a kernel's trace: its arrays, and which line uses most of a budget."""

from collections.abc import Callable
from typing import Any

COUNTS = "loads", "stores", "copies", "loads_during_copies", "requests", "sectors", "bank_conflicts"


def arrays_in(trace: Any, space: str) -> list[str]:
    """The names of the arrays in a memory space. Global ones are in the parameters' order."""
    return [name for name, array in trace.arrays.items() if array.space == space]


def output_of(trace: Any) -> str:
    return max(arrays_in(trace, "global"), key=trace.stores)


class _OneLine:
    """A trace that counts only what one line does to one array."""

    def __init__(self, trace: Any, array: str, line: int) -> None:
        self._trace, self._array, self._line = trace, array, line

    def __getattr__(self, name: str) -> Any:
        whole, space = getattr(self._trace, name), self._trace.arrays[self._array].space

        def count(array: str | None = None, **more: Any) -> Any:
            is_shared = name in ("bank_conflicts", "loads_during_copies")
            counts_all = array is None and space == ("shared" if is_shared else "global")
            is_counted = counts_all or array == self._array
            return whole(self._array, line=self._line, **more) if is_counted else 0

        return count if name in COUNTS else whole


def heaviest_line(trace: Any, used: Callable[[Any], int]) -> tuple[int, str, int] | None:
    """The largest share of a count, with its array and line. None if the shares do not add up."""
    shares = [
        (used(_OneLine(trace, array, line)), array, line)
        for array in trace.arrays
        for line in trace.lines(array)
    ]
    return max(shares) if sum(share for share, _, _ in shares) == used(trace) else None

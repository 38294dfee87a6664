"""Decide whether an attempt gives a result, without convolving thousands of attempts in full.

Each is first tried on a few witness cells. One that survives is tried on all cells, or on a large
sample of them, and if that refutes it, the cell that did becomes a witness.
"""

from functools import cached_property

import numpy as np

from convlab.core.layouts import Array, Shape
from convlab.diagnosis.attempt import Attempt, Cell
from convlab.diagnosis.case import Case
from convlab.diagnosis.precision import Tolerance


class Judge:
    def __init__(
        self, case: Case, target: Array, tolerance: Tolerance, telling: Array, most_cells: int = 0
    ) -> None:
        """`telling` holds positions in the target that no sample may miss."""
        self.case, self.target, self.tolerance = case, target, tolerance
        self._telling, self._most_cells = telling, most_cells
        self._witnesses: dict[Shape, list[Cell]] = {}

    def accepts(self, attempt: Attempt) -> bool:
        if not self.may_accept(attempt):
            return False
        for batch in self._batches(attempt):
            positions = attempt.position(batch[..., 0])
            got = self.target[positions].astype(float)
            wrong = ~self._fits(attempt, tuple(batch), got)
            if attempt.written:
                wrong &= attempt.written(positions)
            if wrong.any():  # a large value refutes more attempts than a zero does
                worst = np.where(wrong, abs(got), -1).argmax()
                self._cells(attempt.shape).insert(0, tuple(batch[:, worst, 0].tolist()))
                return False
        return not self.case.noise or self._is_nearer(attempt)

    def _batches(self, attempt: Attempt) -> list[Array]:
        cells = self.case.sample(attempt.shape, self._most_cells)
        if cells.shape[1] < self.target.size:
            cells = np.hstack([attempt.cell(self._telling), cells])
        return self.case.batches(cells)

    def _is_nearer(self, attempt: Attempt) -> bool:
        """Noise may excuse any small value. So a mistake must also beat the right answer."""
        case, misses = self.case, np.zeros(2)
        if attempt.running or attempt.written or attempt.shape != case.intended.shape:
            return True
        for batch in self._batches(attempt):
            at = attempt.position(batch[..., 0])
            y = attempt.stored(case.operands.sums(attempt, tuple(batch))[0])
            misses += [np.sum((each - self.target[at]) ** 2) for each in (y, case.right[at])]
        return not misses[0] > misses[1] / 2

    def may_accept(self, attempt: Attempt) -> bool:
        """Whether the witnesses agree. Readers may stack several attempts, of which one must do."""
        witnesses, alive = self._cells(attempt.shape), True
        for place, cell in enumerate(witnesses):
            position = attempt.position(cell)
            if not attempt.written or attempt.written(position):
                alive &= self._fits(attempt, cell, float(self.target.item(position)))
                if alive is False or not np.any(alive):
                    witnesses.insert(0, witnesses.pop(place))
                    return False
        return True

    def may_accept_reordered(self, attempt: Attempt) -> bool:
        """Whether the witnesses' values are anywhere in the target."""
        if attempt.running:
            return True
        for cell in self._cells(attempt.shape):
            y, scale = self.case.operands.sums(attempt, cell)
            near = self._values.searchsorted(np.asarray(attempt.stored(y), self._values.dtype))
            nearest = self._values[max(0, near - 2) : near + 2].astype(float)
            if not self.tolerance.fits(nearest, y, scale, attempt.all_casts).any():
                return False
        return True

    @cached_property
    def _values(self) -> Array:
        values = self.target.astype(np.result_type(self.target, np.float32))
        values.sort()
        return values

    def _fits(self, attempt: Attempt, cell: Cell, got: Array) -> Array:
        operands, tolerance = self.case.operands, self.tolerance
        y, scale = operands.sums(attempt, cell)
        if attempt.running:  # a step that is nearly whole may be cast to either side
            nudge = np.multiply.outer([-1, 1], tolerance.allowed(y, scale) / 4)
            low, high = np.sort(operands.running_total(attempt, cell, attempt.running, nudge), 0)
            y = np.fmin(np.fmax(got, low), high)
        return tolerance.fits(got, y, scale, attempt.all_casts)

    def _cells(self, shape: Shape) -> list[Cell]:
        """At first, a cell off the diagonals, where much coincides, and two far corners."""
        if shape not in self._witnesses:
            N, K, *size = shape
            middle = [length // (len(size) + 1 - axis) for axis, length in enumerate(size)]
            last = [length - 1 for length in size]
            cells = [
                (N - 1, K * 2 // 3, *middle),
                (0, 0, *[0] * (len(size) - 1), last[-1]),
                (0, K - 1, *last[:-1], 0),
            ]
            self._witnesses[shape] = list(dict.fromkeys(cells))
        return self._witnesses[shape]

"""Find which of a sum's terms are in a result: a run of them, in the order of a flat filter."""

from collections.abc import Iterator

import numpy as np

from convlab.diagnosis.fitting import Data, Fit

CELLS = 200


def run_of_terms(data: Data) -> Iterator[Fit]:
    """A loop over a flat filter that stops early or starts late, as one over blocks may."""
    case, spec = data.case, data.case.spec
    usable = np.argwhere(data.planes(data.unclipped))
    if spec.of != "forward" or spec.flip or len(usable) < CELLS:
        return
    cells = tuple(np.random.default_rng(0).permutation(usable)[:CELLS].T)
    pixels, weights, _ = case.operands.terms(case.intended, tuple(i[:, None] for i in cells))
    terms = pixels * weights * data.gain[cells[1]]
    wanted = data.planes(data.got - data.without_sums)[cells][:, None]
    count, places = terms.shape[1], np.arange(terms.shape[1]).reshape(spec.summed)
    for name, order in ("first", places.ravel()), ("last", np.moveaxis(places, 0, -1).ravel()):
        heads = terms[:, order].cumsum(1)  # of 1 term, of 2, and so on
        end = 1 + abs(heads - wanted).sum(0).argmin()
        start = 1 + abs(heads[:, -1:] - heads - wanted).sum(0).argmin()
        runs = {
            f"The last {count - end} are left out.": order[:end],
            f"Only the last {count - start} count, as if each block overwrote the one before.": (
                order[start:]
            ),
        }
        for how, kept in runs.items():
            if 0 < len(kept) < count:
                y = data.without_sums + data.convolve(data.x, data.w * np.isin(places, kept))
                what = f"Each sum has {count} terms. {how} (Counted with the channels {name}.)"
                fix = "Add up every block of terms, and those after the last whole block or vector."
                yield Fit(y, ("loop_limit",), what, fix, 1)

"""The cells in a window, the products that link them, and what selecting each one says."""

from itertools import groupby, product
from operator import itemgetter
from typing import Any

import numpy as np

from convlab.core.dtypes import check_no_overflow, result_dtype, sum_dtype
from convlab.core.layouts import Array, Shape
from convlab.viz.conv.problem import ShownConvolution
from convlab.viz.conv.window import choose_window
from convlab.viz.explorer import Slide, window_caption
from convlab.viz.scene import Cell, Selection, cell_key
from convlab.viz.style import FAINT, FILTER, INPUT, OUTPUT, PADDING
from convlab.viz.text import ELLIPSIS, TIMES, count, equals, number, precise, wrapped

COLOURS = {"x": INPUT, "w": FILTER, "y": OUTPUT}
HEADLINE_LETTERS, LINE_LETTERS = 100, 126  # what fits across the page
LISTED = 4  # of the outputs that a cell feeds

# One multiplication: the keys of its x, w and y, its channel of x, and how it is written. It is a
# bare tuple because thousands are made each time that a control moves.
Term = tuple[str, str, str, int, str]


class Terms:
    """The cells of x, w and y by key, the terms that link them, and a selection for each cell."""

    def __init__(self, problem: ShownConvolution, slide: Slide) -> None:
        self.problem, self.window = problem, choose_window(problem.spec, slide)
        self.axes = {tensor: self.window.axes[problem.roles.index(tensor)] for tensor in "xwy"}
        self.keys = {
            tensor: {at: cell_key(tensor, at) for at in product(*axes)}
            for tensor, axes in self.axes.items()
        }
        self.index = {key: at for keys in self.keys.values() for at, key in keys.items()}
        cuts = window_caption((problem.letters(t), self.axes[t], problem.sizes(t)) for t in "xwy")
        self.caption = f"{cuts} Each output is its whole sum." if cuts else ""
        self._shares: dict[Shape, tuple[dict[int, Any], int]] = {}  # of each output
        self.values = dict(zip(self.index, self._values(), strict=True))
        self.cells = {key: self._cell(key) for key in self.index}
        self._drawn = {key: float(cell.text) for key, cell in self.cells.items()}

        self.all = self._terms()
        self._of: dict[str, list[Term]] = {key: [] for key in self.index}
        for term in self.all:
            for key in term[:3]:
                self._of[key].append(term)
        if not self.caption and problem.padding_mode == "zeros":
            for key in self.keys["x"].values():
                if not self._of[key]:
                    self.cells[key] = self.cells[key]._replace(colour=PADDING)
        self.selections = {key: self._selection(key) for key in self.index}
        self.walk = list(self.keys[problem.roles[2]].values())

    def name(self, key: str) -> str:
        """A cell as the caller would index it: x[0,1,2,2]."""
        return f"{key[0]}[{self.cells[key].position}]"

    def is_padding(self, key: str) -> bool:
        _, _, row, column = self.index[key]
        return key[0] == self.problem.roles[0] and not self.problem.spec.is_inside(row, column)

    def _values(self) -> list[Any]:
        """The value of each cell of x, of w and of y."""
        images, channels, rows, columns = self.axes["x"]
        x = [self.problem.read(n, channels, *np.ix_(rows, columns))[0] for n in images]
        w = self.problem.w[np.ix_(*self.axes["w"])]
        y = [total for plane in product(*self.axes["y"][:2]) for total in self._outputs(*plane)]
        return [*np.ravel(x).tolist(), *w.ravel().tolist(), *y]

    def _outputs(self, n: int, channel: int) -> list[Any]:
        """Compute the cells on show of one plane of y, and note each source channel's share."""
        problem, spec, bias = self.problem, self.problem.spec.with_small_steps, self.problem.bias
        (rows, columns), (sources, weights) = self.axes["y"][2:], problem.slices(channel)
        grid: Any = np.ix_(rows, columns, range(spec.R), range(spec.S))
        i, j, r, s = grid
        if problem.transposed:
            down = _whole_steps(i - spec.row(0, r), spec.stride[0])
            across = _whole_steps(j - spec.column(0, s), spec.stride[1])
        else:
            down, across = spec.row(i, r), spec.column(j, s)
        if spec.flip:
            weights = weights[:, ::-1, ::-1]
        pixels, inside = problem.read(n, sources, down, across)  # (sources, rows, columns, R, S)
        dtype = result_dtype(pixels, weights, *([] if bias is None else [bias]))
        if dtype.kind == "i":
            check_no_overflow(weights.size, pixels, weights, bias=bias)
        wide = sum_dtype(dtype)
        # Padding is a real zero, which a NaN weight spoils. A transposed convolution has none.
        counted = inside if problem.transposed else np.ones_like(inside)
        with np.errstate(invalid="ignore", over="ignore"):
            products = pixels.astype(wide) * weights.astype(wide)[:, None, None]
            shares = products.sum((3, 4), where=counted)
            totals = shares.sum(0) + (0 if bias is None else bias[channel].astype(wide))
            values: list[Any] = totals.astype(dtype).ravel().tolist()
        for (a, b), terms in np.ndenumerate(counted.sum((2, 3))):
            each = dict(zip(sources.tolist(), shares[:, a, b].tolist(), strict=True))
            self._shares[n, channel, rows[a], columns[b]] = each, int(terms)
        return values

    def _cell(self, key: str) -> Cell:
        tensor, text = key[0], number(self.values[key])
        position = ",".join(map(str, self.problem.own_order(tensor, self.index[key])))
        if self.is_padding(key):
            return Cell(PADDING, text, FAINT, True, key, tensor="padding", position=position)
        return Cell(COLOURS[tensor], text, key=key, tensor=tensor, position=position)

    def _terms(self) -> list[Term]:
        problem, window, terms = self.problem, self.window, []
        image, weights, maps = (self.keys[tensor] for tensor in problem.roles)
        places = list(product(window.rows.items(), window.columns.items()))
        for n, k, c in product(self.axes["x"][0], *self.axes["w"][:2]):
            channel = problem.spec.channel(k, c)
            source = k if problem.transposed else channel
            for ((p, r), row), ((q, s), column) in places:
                x, w, y = image[n, channel, row, column], weights[k, c, r, s], maps[n, k, p, q]
                if problem.transposed:
                    x, y = y, x
                terms.append((x, w, y, source, f"{self.cells[x].text}{TIMES}{self.cells[w].text}"))
        return terms

    def _selection(self, key: str) -> Selection:
        others = [place for place, tensor in enumerate("xwy") if tensor != key[0]]
        lit: list[Any] = [term[place] for place in others for term in self._of[key]]
        return Selection(lit, {"sum": self._sum(key) if key[0] == "y" else self._feeds(key)})

    def _sum(self, key: str) -> list[str]:
        """y[0,0,0,0] = 764 = 166 + 598, and then a line for each of those channels."""
        shares, expected = self._shares[self.index[key]]  # products in each share
        letter = self.problem.letters("x")[1].lower()
        room = 2 if len(shares) > 1 else 4  # lines for each channel
        parts, lines = [], []
        for channel, group in groupby(self._of[key], itemgetter(3)):
            terms, share = list(group), precise(shares.pop(channel))
            products = " + ".join([term[4] for term in terms])
            if len(terms) < expected:
                relation, products = "=", f"{products} + {expected - len(terms)} more"
            else:
                relation = equals(share, (self._drawn[x] * self._drawn[w] for x, w, *_ in terms))
            parts.append(share)
            start = f"{letter}={channel}: {share} {relation} "
            lines += wrapped(start, products, LINE_LETTERS, room)
        if not expected:
            lines.append("No input reaches this output.")
        elif shares:
            parts.append(f"{precise(sum(shares.values()))} ({count(len(shares), 'more channel')})")
        if self.problem.bias is not None:
            parts.append(f"{precise(self.problem.bias.item(self.index[key][1]))} (bias)")
        total = precise(self.values[key])
        headline = f"{'cropped: ' if self.is_padding(key) else ''}{self.name(key)} = {total}"
        if len(parts) < 2:
            return [headline, *lines]
        relation = equals(total, (float(part.split()[0]) for part in parts))
        return wrapped(f"{headline} {relation} ", " + ".join(parts), HEADLINE_LETTERS) + lines

    def _feeds(self, key: str) -> list[str]:
        terms = self._of[key]
        if self.problem.transposed:
            terms = [term for term in terms if not self.is_padding(term[2])]
        name = "padding" if self.is_padding(key) else self.name(key)
        outputs = count(len(terms), "output") + (" in this window" if self.caption else "")
        additions = [f"{self.name(term[2])} += {term[4]}" for term in terms[:LISTED]]
        if len(terms) > LISTED:
            additions.append(ELLIPSIS)
        headline = f"{name} = {precise(self.values[key])} feeds {outputs}"
        return [headline, *wrapped("", ",  ".join(additions), LINE_LETTERS)]


def _whole_steps(distances: Array, stride: int) -> Array:
    """Which input stamps a tap on an output this far from where the first one does, or -1."""
    return np.where(distances % stride == 0, distances // stride, -1)

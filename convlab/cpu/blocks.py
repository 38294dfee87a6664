"""Cut a convolution into small ones, so that the im2col matrix never exists all at once."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product

from convlab.core.settings import Pair
from convlab.core.spec import ConvSpec

MEMORY_BYTES = 12 * 2**20  # the most that one block's arrays may take
CACHE_BYTES = 2**20  # a thin product is limited by memory, so it should stay in the cache
ENOUGH_COLUMNS = 3200  # BLAS gains nothing from a wider matrix


@dataclass(frozen=True)
class Block:
    """Some outputs and taps of `whole`. It is the convolution `spec`, of x[inputs] by w[taps]."""

    whole: ConvSpec
    images: range
    groups: range
    ps: range  # output rows
    qs: range  # output columns
    rs: range  # filter rows
    ss: range  # filter columns

    @cached_property
    def spec(self) -> ConvSpec:
        whole, G = self.whole, len(self.groups)
        (rows, above_and_below), (columns, left_and_right) = self._rows, self._columns
        return ConvSpec(
            *(len(self.images), G * whole.channels_per_group, len(rows), len(columns)),
            *(G * whole.filters_per_group, len(self.rs), len(self.ss), G),
            stride=_steps_taken(whole.stride, self.ps, self.qs),
            padding=(above_and_below, left_and_right),
            dilation=_steps_taken(whole.dilation, self.rs, self.ss),
        )

    @property
    def inputs(self) -> tuple[slice, ...]:
        channels = self._of_groups(self.whole.channels_per_group)
        return _slices(self.images, channels, self._rows[0], self._columns[0])

    @property
    def taps(self) -> tuple[slice, ...]:
        filters = self._of_groups(self.whole.filters_per_group)
        return _slices(filters, range(self.whole.channels_per_group), self.rs, self.ss)

    @property
    def outputs(self) -> tuple[slice, ...]:
        return _slices(self.images, self._of_groups(self.whole.filters_per_group), self.ps, self.qs)

    def parts(self) -> list["Block"]:
        """Itself, or a block for each tap if a large dilation spreads them over too many pixels."""
        spec = self.spec
        pixels, read = math.prod(spec.padded_size), spec.P * spec.Q * spec.R * spec.S
        if pixels <= read or 4 * spec.N * spec.C * pixels <= MEMORY_BYTES:
            return [self]
        taps = product(self.rs, self.ss)
        return [replace(self, rs=range(r, r + 1), ss=range(s, s + 1)) for r, s in taps]

    def _of_groups(self, share: int) -> range:
        return range(self.groups.start * share, self.groups.stop * share)

    @cached_property
    def _rows(self) -> tuple[range, Pair]:
        row = self.whole.row
        return _overlap(row(self.ps[0], self.rs[0]), row(self.ps[-1], self.rs[-1]), self.whole.H)

    @cached_property
    def _columns(self) -> tuple[range, Pair]:
        column = self.whole.column
        first, last = column(self.qs[0], self.ss[0]), column(self.qs[-1], self.ss[-1])
        return _overlap(first, last, self.whole.W)


def parts_of(blocks: Iterator[Block]) -> Iterator[Block]:
    return (part for block in blocks for part in block.parts())


def one_block(spec: ConvSpec, itemsize: int) -> Iterator[Block]:
    return cut_into(spec, spec.N, spec.G, spec.P, spec.Q)


def small_blocks(spec: ConvSpec, itemsize: int) -> Iterator[Block]:
    # One output position of one group takes its share of the padded input, a column of the matrix
    # and a column of the product.
    pixels = math.prod(spec.stride) + spec.R * spec.S
    column_bytes = (spec.channels_per_group * pixels + spec.filters_per_group) * itemsize
    wanted = max(ENOUGH_COLUMNS, CACHE_BYTES // column_bytes)
    columns = max(1, min(wanted, MEMORY_BYTES // column_bytes))

    width = min(spec.Q, columns)
    height = min(spec.P, columns // width)
    images = max(1, min(spec.N, columns // (height * width)))
    groups = max(1, CACHE_BYTES // (images * height * width * column_bytes))
    return cut_into(spec, images, groups, height, width)


def cut_into(spec: ConvSpec, images: int, groups: int, height: int, width: int) -> Iterator[Block]:
    """Blocks of at most these sizes, which cover the output."""
    cuts = _cut(spec.N, images), _cut(spec.G, groups), _cut(spec.P, height), _cut(spec.Q, width)
    for ns, gs, ps, qs in product(*cuts):
        yield Block(spec, ns, gs, ps, qs, range(spec.R), range(spec.S))


def _cut(size: int, longest: int) -> list[range]:
    """As few pieces as will do, all nearly the same length."""
    pieces = math.ceil(size / longest)
    return [range(size * i // pieces, size * (i + 1) // pieces) for i in range(pieces)]


def _overlap(first: int, last: int, size: int) -> tuple[range, Pair]:
    """Which of the pixels from first to last lie in the image, and how many before and after it."""
    inside = range(max(first, 0), min(last + 1, size))
    if not inside:
        return range(0), (last + 1 - first, 0)
    return inside, (inside.start - first, last + 1 - inside.stop)


def _steps_taken(steps: Pair, rows: range, columns: range) -> Pair:
    """A step that is never taken may be too large for a memory stride."""
    return steps[0] if len(rows) > 1 else 1, steps[1] if len(columns) > 1 else 1


def _slices(*ranges: range) -> tuple[slice, ...]:
    return tuple(slice(one.start, one.stop) for one in ranges)

"""What the network explorer knows of one layer, whoever ran it."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from convlab.core.layouts import Array, Shape
from convlab.core.spec import ConvSpec
from convlab.viz.conv.problem import ShownConvolution
from convlab.viz.text import sizes

PROBED_VALUES = 2**21  # at a time


class ReceptiveField(NamedTuple):
    """The rows and columns of the input that reach a map. An axis of length 1 stands for all."""

    rows: Array  # (P, H) of bool: whether row p of the map depends on row h of the input
    columns: Array  # (Q, W)

    @staticmethod
    def of_input(H: int, W: int) -> "ReceptiveField":
        return ReceptiveField(np.eye(H, dtype=bool), np.eye(W, dtype=bool))

    def box(self, p: int, q: int) -> tuple[range, range]:
        """The smallest rectangle that holds all that the cell sees. Empty for one of padding."""
        rows = np.flatnonzero(self.rows[min(p, len(self.rows) - 1)])
        columns = np.flatnonzero(self.columns[min(q, len(self.columns) - 1)])
        if rows.size == 0 or columns.size == 0:
            return range(0), range(0)
        return range(rows[0], rows[-1] + 1), range(columns[0], columns[-1] + 1)

    def joined(self, other: "ReceptiveField") -> "ReceptiveField":
        return ReceptiveField(self.rows | other.rows, self.columns | other.columns)

    def pooled(self) -> "ReceptiveField":
        return ReceptiveField(*(axis.any(0, keepdims=True) for axis in self))

    def through_convolution(self, spec: ConvSpec, transposed: bool = False) -> "ReceptiveField":
        rows: Array = np.fromfunction(spec.row, (spec.P, spec.R))
        columns: Array = np.fromfunction(spec.column, (spec.Q, spec.S))
        hits = rows[..., None] == np.arange(spec.H), columns[..., None] == np.arange(spec.W)
        return self._through([hit.any(1).T if transposed else hit.any(1) for hit in hits])

    def through_function(self, function: Callable[[Array], Array]) -> "ReceptiveField":
        """For a pool, a pad or a resize: put NaN in each row, then each column, and see where it
        goes. `function` takes an (N, 1, H, W) batch."""
        H, W = len(self.rows), len(self.columns)
        reads = []
        for lines, across in (np.eye(H)[:, None, :, None], 3), (np.eye(W)[:, None, None, :], 2):
            parts = np.array_split(lines, min(len(lines), 1 + len(lines) * H * W // PROBED_VALUES))
            probes = (np.where(part, np.float32("nan"), np.ones((H, W), "f4")) for part in parts)
            reads.append(np.vstack([np.isnan(function(one)).any((1, across)) for one in probes]).T)
        return self._through(reads)

    def _through(self, reads: list[Array]) -> "ReceptiveField":
        pairs = zip(reads, self, strict=True)
        return ReceptiveField(*(read.astype("f4") @ axis.astype("f4") > 0 for read, axis in pairs))


@dataclass(frozen=True)
class LayerSum:
    """The convolution behind a layer's cells."""

    layer: str  # the name of the layer that computes it
    problem: ShownConvolution = field(repr=False)
    relu: bool = False
    residual: Array = field(default=None, repr=False)


@dataclass(frozen=True)
class LayerRecord:
    name: str
    kind: str
    input_shape: Shape  # of one image, as is everything here
    output_shape: Shape
    flops: int  # two for each multiply-add of a convolution or a fully connected layer
    weight_bytes: int
    output_bytes: int
    maps: Array = field(repr=False)  # (K, P, Q), or None if the output is not of that kind
    seen: ReceptiveField | str = field(repr=False)  # or the function at which the trail was lost
    sum: LayerSum | None = field(repr=False)


def convolution_kind(spec: ConvSpec, transposed: bool = False) -> str:
    """A short label for a layer, such as "conv 3x3 /2" for a stride of 2."""
    parts = ["conv.T" if transposed else "conv", sizes((spec.R, spec.S))]
    if spec.stride != (1, 1):
        parts.append("/" + ",".join(map(str, dict.fromkeys(spec.stride))))
    return " ".join([*parts, f"G={spec.G}"] if spec.G > 1 else parts)

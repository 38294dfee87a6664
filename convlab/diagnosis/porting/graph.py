"""A model as `compare` sees it: named tensors, and the nodes that make them."""

from collections.abc import Container, Mapping
from typing import Any, NamedTuple, Protocol, TypeAlias

import numpy as np

from convlab.core.layouts import Array, Shape
from convlab.diagnosis.arguments import real
from convlab.quantized import Quantized, quantize

Tensor: TypeAlias = Any  # a NumPy array or a `Quantized`
Values: TypeAlias = dict[str, Tensor]

CONVOLUTIONS = "Conv", "Gemm"


class Node(NamedTuple):
    """One operation, under ONNX's name for it.

    Conv                (x, w, bias), with the settings of `diagnose`
    Gemm                (x, w, bias), where w is (outputs, inputs) unless it is "transposed"
    BatchNormalization  (x, gamma, beta, mean, variance), with "epsilon"
    Clip                (x,), with "low" and "high". A ReLU is one
    """

    op: str
    inputs: list[str]  # "" for one that is left out
    settings: dict[str, Any]


class Model(Protocol):
    nodes: dict[str, Node]  # by the name of the result, in the order that they run in
    names: dict[str, str]  # for each name that a port may use, the tensor that it stands for
    input_shape: Shape | None

    def run(self, x: Array, port: Mapping[str, Tensor]) -> Values:
        """Every tensor. Where the port has one too, the later nodes read the port's."""

    def replay(self, names: list[str], values: Values) -> Tensor:
        """Run these nodes alone, on these values, and return the last one's result."""


def in_type_of(value: Tensor, like: Tensor) -> Tensor:
    if isinstance(like, Quantized):
        finite = np.nan_to_num(real(value))
        return quantize(finite, like.scale, like.zero_point, like.values.dtype, like.axis)
    return np.ascontiguousarray(real(value), like.dtype)


def since_last(nodes: dict[str, Node], ported: Container[str], tensor: str) -> list[str]:
    """The nodes between a tensor of the port's and the ones before it, in their order."""
    found, waiting = set(), [tensor]
    while waiting:
        found.add(name := waiting.pop())
        inputs = nodes[name].inputs
        waiting += [i for i in inputs if i in nodes and i not in ported and i not in found]
    return [name for name in nodes if name in found]

"""The steps of a model between a port's tensor and the port's tensors before it.

A mistake in any of them is found by making it: one step gives a wrong value, the model's own
runtime does the steps after it, and the result is compared with the port's.
"""

from collections.abc import Sequence
from itertools import takewhile
from typing import NamedTuple

import numpy as np

from convlab.core.layouts import Array, Shape
from convlab.diagnosis.arguments import real
from convlab.diagnosis.porting.drift import precision
from convlab.diagnosis.porting.graph import Model, Tensor, Values, in_type_of, since_last

NEAREST = 6  # tensors of one shape that are tried in another's place
FITTING_STEPS = 0.25, 0.125, 0.125, 0.06, 0.06, 0.03  # large ones see past a rounded result


class WrongStep(NamedTuple):
    value: Array  # that the step gives
    id: str
    what: str
    fix: str


class Stretch:
    """`values` has every tensor, as the model computes it from the port's, and `port` the port's.

    `names` are the steps' results, in order. The last is the one that the port has as `got`.
    `proved` are those that an earlier tensor of the port's comes from too. That one is right.
    """

    def __init__(self, model: Model, values: Values, port: Values, last: str, got: Tensor) -> None:
        self.model, self.nodes, self.values, self.port = model, model.nodes, values, port
        self.names = since_last(model.nodes, port, last)
        before = takewhile(lambda name: name != last, port)
        self.proved = {step for name in before for step in since_last(model.nodes, port, name)}
        self.got, self.is_int8 = real(got).astype(np.float32), precision(got) == "int8"

    def __getitem__(self, name: str) -> Array:
        return real(self.values[name])

    def redo(self, name: str, operands: Values) -> Array:
        """What one step gives with other operands."""
        return self._replay([name], operands)

    def bias(self, name: str) -> Array:
        """What a convolution gives for an input of zeros."""
        source = self.nodes[name].inputs[0]
        return self.redo(name, {source: 0 * self[source]})

    def finish(self, name: str, value: Array) -> Array:
        """The last tensor, if one step gives this value."""
        reached = [name]
        for later in self.names:
            if later != name and any(each in reached for each in self.nodes[later].inputs):
                reached.append(later)
        y = self._replay(reached[1:], {name: value}) if len(reached) > 1 else value
        return y.clip(self.got.min(), self.got.max()) if self._may_clip(y) else y

    def _may_clip(self, y: Array) -> bool:
        """A port in int8 saturates a few large values."""
        outside = (y < self.got.min() - np.ptp(self.got) / 255) | (y > self.got.max() * 1.01)
        return bool(self.is_int8 and outside.mean() < 0.05)

    def _replay(self, names: list[str], changes: Values) -> Array:
        typed = {name: in_type_of(value, self.values[name]) for name, value in changes.items()}
        return real(self.model.replay(names, self.values | typed))

    def fit(self, name: str, directions: Sequence[Array]) -> tuple[Array, Array]:
        """How much of each direction the port's step has more than the model's, and its value."""
        amounts, value = np.zeros(len(directions)), self[name]
        for step in FITTING_STEPS:  # Gauss-Newton, since later steps may clip
            y = self.finish(name, value)
            if y.shape != self.got.shape or not np.isfinite(self.got - y).all():
                break
            slopes = [self.finish(name, value + step * each) - y for each in directions]
            table = np.reshape(slopes, (len(slopes), -1)).T.astype(float) / step
            amounts += np.linalg.lstsq(table.T @ table, table.T @ (self.got - y).ravel())[0]
            value = self[name] + np.tensordot(amounts, directions, 1)
        return amounts, value

    def earlier(self, name: str, shape: Shape) -> list[str]:
        """The nearest tensors of this shape that come before a step."""
        order, named = [*self.nodes], set(self.model.names.values())
        named |= {each for each, node in self.nodes.items() if node.op == "Add"}
        before = (each for each in order[: order.index(name)][::-1] if each in named)
        return [each for each in before if each in self.values and self[each].shape == shape][
            :NEAREST
        ]

    def label(self, name: str) -> str:
        """A step's name for the user. A PyTorch function's result goes by that of its module."""
        wrappers = (n for n, node in self.nodes.items() if node[:2] == ("Identity", [name]))
        return name if name in self.model.names else next(wrappers, name)

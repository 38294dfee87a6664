"""Foresee which kernels a model will need next, so that they compile side by side.

A layer's gradients are known as soon as it runs. The input of a later layer is not known until the
model gets there, so it is guessed. A wrong guess costs an idle core some work, and nothing else.
"""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

from convlab.core.dtypes import DType
from convlab.core.errors import ShapeError
from convlab.core.layouts import DEFAULT_FILTER_LAYOUT, Shape
from convlab.core.parsing import conv_spec
from convlab.core.spec import ConvSpec
from convlab.cuda.plans.planning import Problem, Task


class Layer(NamedTuple):
    filter_shape: Shape
    stride: Shape
    padding: Any
    dilation: Shape
    groups: int
    has_bias: bool


_following: dict[tuple[Shape, Shape], list[Layer]] = {}  # by a layer's filter shape and stride


def remember_order(modules: Sequence[Any]) -> None:
    """Note which of a model's Conv2d follow each one: as many as there are cores."""
    layers = [
        Layer(
            (conv.out_channels, conv.in_channels // conv.groups, *conv.kernel_size),
            *(conv.stride, conv.padding, conv.dilation, conv.groups, conv.bias is not None),
        )
        for conv in modules
    ]
    for i, layer in reversed(list(enumerate(layers))):  # of equal layers, the first one compiles
        _following[layer.filter_shape, layer.stride] = layers[i + 1 :][: os.cpu_count()]


def upcoming_calls(
    spec: ConvSpec, gradients: Sequence[Task], layout: str, autocast: bool, dtype: DType
) -> Iterator[tuple[Task, Problem]]:
    """The forward passes that should follow that of `spec`, and its own `gradients`."""

    def problem(spec: ConvSpec, has_bias: bool, float32_w: bool) -> Problem:
        spec = replace(spec, layout=layout, filter_layout=DEFAULT_FILTER_LAYOUT[layout])
        return replace(Problem.dense(spec, dtype, has_bias), float32_w=float32_w)

    # A layer most likely reads the latest image that has its number of channels.
    sizes = {spec.C: (spec.H, spec.W), spec.K: (spec.P, spec.Q)}
    is_pooled = spec.H * spec.W == 1  # then it says nothing of the images after it
    for layer in () if is_pooled else _following.get((spec.filter_shape, spec.stride), ()):
        C = layer.filter_shape[1] * layer.groups
        is_gate = layer.has_bias and layer.filter_shape[2:] == (1, 1)  # squeeze-and-excitation
        with suppress(KeyError, ShapeError):
            guess = conv_spec((spec.N, C, *((1, 1) if is_gate else sizes[C])), *layer[:-1])
            if not is_gate:
                sizes[guess.K] = guess.P, guess.Q
            yield "forward", problem(guess, layer.has_bias, autocast)
    for operation in gradients:
        yield operation, problem(spec, False, autocast and operation != "backward_data")

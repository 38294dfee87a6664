"""Diagnose one layer of a port: a convolution, and the steps between it and the port's tensor."""

import re
from collections.abc import Container, Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np

from convlab.core.borders import PADDING_MODES, pad
from convlab.core.errors import ShapeError
from convlab.core.layouts import Array, Shape
from convlab.diagnosis.arguments import real, stored
from convlab.diagnosis.call import Call
from convlab.diagnosis.epilogue import Epilogue
from convlab.diagnosis.porting.graph import CONVOLUTIONS, Model, Node, Tensor, Values
from convlab.diagnosis.porting.replay import replayed
from convlab.diagnosis.porting.stretch import Stretch
from convlab.diagnosis.precision import largest
from convlab.diagnosis.result import Diagnosis
from convlab.diagnosis.verdict import first_verdict, with_layer
from convlab.quantized import Quantized


def diagnose_layer(
    model: Model, values: Values, ported: Values, name: str, got: Tensor, noise: float = 0.0
) -> Diagnosis | None:
    """Diagnose the port's tensor `name`, unless it is past the limits of `diagnose`.

    `values` has the port's own tensors where there are any, and `noise` is the share of the values
    that a right layer of the port may be off by. If two convolutions are added, each is tried. Any
    other layer's result counts as a 1x1 convolution that should change nothing.
    """
    nodes = model.nodes
    shape = stored(values[name]).shape  # what is broadcast to it, as a bias is, starts no layer
    chains = {
        start: steps
        for start, steps in _chains(nodes, ported, name, [])
        if stored(values[start]).shape == shape
    }
    stretch = Stretch(model, values, ported, name, got)
    if (diagnosis := replayed(stretch, chains, noise)) is not None:
        return diagnosis
    noise *= max(largest(real(values[name])), largest(real(got)))
    found = []
    for start, steps in chains.items():
        node = nodes[start]
        is_convolution = node.op in CONVOLUTIONS and (start == name or start not in ported)
        with suppress(ShapeError):
            operands, call = (
                _operands(nodes, values, ported, node)
                if is_convolution
                else _unchanged(values[start])
            )
            operands["got"] = _with_axes(got) if stored(got).ndim == 2 else got
            epilogue = _epilogue(values, steps, shape)
            if "layer" in node.settings and is_convolution:
                operands["w"] = node.settings["layer"]
                operands, call, epilogue = with_layer(operands, call)
            diagnosis = first_verdict(operands, call, True, epilogue, noise, is_suspect=True)
            if not is_convolution:
                diagnosis = _without_advice(diagnosis, stretch.label(start))
            found.append(diagnosis)
            if diagnosis.verdict != "unexplained":
                return found[-1]
    return found[0] if found else None


def _without_advice(diagnosis: Diagnosis, label: str) -> Diagnosis:
    """Keep only what is wrong with the values. The rest is about a filter that is not there."""
    facts = (replace(each, text=each.text.splitlines()[0]) for each in diagnosis.explanations)
    diagnosis = replace(diagnosis, explanations=(*facts,), probe=None, _notes=())
    if re.search(r"\b[xw]\b", diagnosis.text):
        return replace(diagnosis, _notes=(f"Here x is the model's {label}, and w is 1.",))
    return diagnosis


def _chains(
    nodes: dict[str, Node], ported: Container[str], name: str, after: list[tuple[Node, str]]
) -> Iterator[tuple[str, list[tuple[Node, str]]]]:
    """Walk back to where a layer starts. Each step has its node, and any tensor that it adds."""
    node, passed = nodes[name], {step.op for step, _ in after} - {"Identity"}
    if (after and name in ported) or not any(each in nodes for each in node.inputs):
        yield name, after
    elif node.op == "Add" and passed <= {"Clip", "QuantizeLinear"} and all(node.inputs):
        for main, shortcut in node.inputs, node.inputs[::-1]:
            if main in nodes:
                yield from _chains(nodes, ported, main, [(node, shortcut), *after])
    elif (
        node.op == "Identity"
        or (node.op == "BatchNormalization" and node.inputs[3])
        or (node.op in ("Clip", "QuantizeLinear") and passed <= {"QuantizeLinear"})
    ):
        yield from _chains(nodes, ported, node.inputs[0], [(node, ""), *after])
    else:
        yield name, after


def _epilogue(values: Values, steps: list[tuple[Node, str]], shape: Shape) -> Epilogue | None:
    if all(node.op == "Identity" for node, _ in steps):
        return None
    axes = 4 if len(shape) == 2 else len(shape)  # see `_with_axes`
    epilogue, each_channel = Epilogue(), (-1, *[1] * (axes - 2))
    for node, added in steps:
        if node.op == "BatchNormalization":
            gamma, beta, mean, variance = (
                np.reshape(values.get(name, usual), each_channel).astype(float)
                for name, usual in zip(node.inputs[1:], (1, 0, 0, 1), strict=True)
            )
            scale = gamma / np.sqrt(variance + node.settings["epsilon"])
            epilogue = epilogue.scaled(scale, beta - mean * scale)
        elif node.op == "Add":
            addend = np.broadcast_to(real(values[added]), shape)
            addend = _with_axes(addend) if addend.ndim == 2 else addend
            epilogue = epilogue.scaled(1, addend)
        elif node.op == "Clip":
            epilogue = epilogue._replace(**node.settings)
    return epilogue


def _operands(
    nodes: dict[str, Node], values: Values, ported: Container[str], node: Node
) -> tuple[dict[str, Any], Call]:
    operands: dict[str, Any] = {}
    for role, name in zip(("x", "w", "bias"), node.inputs, strict=False):
        if name in nodes and nodes[name].op == "DequantizeLinear":
            name = nodes[name].inputs[0]
        if name:
            operands[role] = values[name]
    if node.op == "Conv":
        call = Call(**{key: value for key, value in node.settings.items() if key != "layer"})
        source = node.inputs[0]
        if source in nodes and source not in ported and nodes[source].op.lower() == "pad":
            return _with_padding(operands, call, real(values[nodes[source].inputs[0]]))
        return operands, call
    if stored(operands["x"]).ndim != 2:
        raise ShapeError("A matrix product of more axes is not a 1x1 convolution of pixels.")
    operands |= {name: _with_axes(operands[name]) for name in "xw"}
    return operands, Call(filter_layout="CKRS" if node.settings.get("transposed") else "KCRS")


def _with_padding(operands: dict[str, Any], call: Call, x: Array) -> tuple[dict[str, Any], Call]:
    """The same convolution on x as it was before a Pad, if its own padding can stand for that.

    A causal or mirrored padding is a step of its own in a model, and a setting in `diagnose`.
    """
    padded = real(operands["x"])
    extra = np.subtract(padded.shape, x.shape)[2:].tolist()
    if call.of != "forward" or np.any(call.padding != 0) or min(extra) < 0:
        return operands, call
    splits = ([(a, n - a) for a in sorted({0, n // 2, (n + 1) // 2, n})] for n in extra)
    for sides, mode in product(product(*splits), PADDING_MODES):
        if np.array_equal(pad(x, [(0, 0), (0, 0), *sides], mode), padded):
            return operands | {"x": x}, call._replace(padding=list(sides), padding_mode=mode)
    return operands, call


def _unchanged(value: Tensor) -> tuple[dict[str, Any], Call]:
    x = np.atleast_2d(real(value))
    x = _with_axes(x) if x.ndim == 2 else x
    w = np.ones((x.shape[1], *[1] * (x.ndim - 1)), x.dtype)
    return {"x": x, "w": w}, Call(groups=len(w))


def _with_axes(matrix: Tensor) -> Tensor:
    """(N, C) as (N, C, 1, 1)."""
    if isinstance(matrix, Quantized):
        return replace(matrix, values=matrix.values[:, :, None, None])
    return matrix[:, :, None, None]

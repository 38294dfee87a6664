"""`compare`: find the first layer of a port that is wrong, and say why.

Errors pile up along a network, so a large one does not show where the mistake is. The model is
therefore run a second time, with each layer reading the port's own input. What is left is the
error that the layer adds.
"""

import os
from collections.abc import Iterator
from pathlib import Path
from statistics import mode
from typing import Any

import numpy as np

from convlab.core.layouts import Array
from convlab.core.modules import is_module
from convlab.diagnosis.arguments import opened, real, stored
from convlab.diagnosis.files import Dump
from convlab.diagnosis.porting import drift
from convlab.diagnosis.porting.graph import Model, Node, Tensor, Values, in_type_of, since_last
from convlab.diagnosis.porting.layer import diagnose_layer
from convlab.diagnosis.porting.port import aligned, matched, outputs_in, readings
from convlab.diagnosis.porting.result import UNSEEN, Comparison, Layer
from convlab.diagnosis.result import Diagnosis
from convlab.quantized import Quantized

FEW_BITS = {"narrow_operands", "fixed_point", "truncated"}  # within the drift, these are the drift
MOST_SUSPECTS = 4  # layers within the allowed drift that are diagnosed all the same


def is_onnx(value: Any) -> bool:
    is_path = isinstance(value, str | os.PathLike)
    return Path(value).suffix.lower() == ".onnx" if is_path else hasattr(value, "opset_import")


def load(model: Any) -> Model:
    if is_module(model):
        from convlab.diagnosis.porting.torch_model import TorchModel

        return TorchModel(model)
    if is_onnx(model):
        from convlab.diagnosis.porting.onnx_model import OnnxModel

        return OnnxModel(model)
    raise TypeError("model must be the path of an .onnx file, or a PyTorch module.")


def compare(model: Any, x: Any, got: Any) -> Comparison:
    """Find the first layer at which a port of `model` goes wrong on the input `x`.

    model  an ONNX file or a PyTorch module
    got    the port's outputs for some or all layers, by ONNX tensor name or module name: a dict,
           an .npz or .safetensors file, a folder of files, or a second model
    """
    with np.errstate(all="ignore"):  # NaN and overflow are things to find
        reference = load(model)
        return _compared(reference, read_input(x, reference), got)


def diagnose_model(model: Any, x: Any, got: Any) -> Diagnosis:
    """`diagnose` for an ONNX model of one convolution, perhaps quantized, with its activation."""
    reference = load(model)
    ops = [node.op for node in reference.nodes.values()]
    if ops.count("Conv") != 1:
        raise ValueError(f"This model has {ops.count('Conv')} convolutions, not one. Use compare.")
    values = reference.run(read_input(x, reference), {})
    last = reference.names[[*reference.nodes][-1]]
    got = aligned({last: got}, values)[0][last]
    if isinstance(values[last], Quantized) and not isinstance(got, Quantized):
        got = in_type_of(got, values[last])
    if (found := diagnose_layer(reference, values, {}, last, got)) is not None:
        return found
    raise ValueError("This convolution is past the limits of diagnose. Run it on a crop.")


def read_input(x: Any, model: Model) -> Array:
    x, shape = opened("x", x), model.input_shape or ()
    if isinstance(x, Dump):
        if not shape:
            raise ValueError(f"{x.file.path} does not record its shape, and nor does the model.")
        x = x.read(int(np.prod(shape)))
    is_flat = not isinstance(x, Quantized) and x.ndim < len(shape)
    if is_flat and x.size == np.prod(shape) and (x.ndim <= 2 or x.shape == shape[1:]):
        return x.reshape(shape)
    return x


def _compared(model: Model, x: Tensor, got: Any) -> Comparison:
    plain = model.run(x, {})
    given, unknown = _outputs(got, x, model.names)
    names = {model.names[name]: name for name in reversed(given)}  # the port's, by tensor
    plain = {t: plain[t] for t in model.nodes if t in plain and _is_real(plain[t])}
    port, layouts = aligned({t: given[names[t]] for t in plain if t in names}, plain)
    port = _after_fused_activations(port, model.nodes, names)
    if not port:
        raise ValueError("None of the port's outputs holds real or quantized numbers.")
    errors = {tensor: drift.error(value, plain[tensor]) for tensor, value in port.items()}
    fed = {
        tensor: in_type_of(value, plain[tensor])
        for tensor, value in port.items()
        if stored(value).shape == stored(plain[tensor]).shape
    }
    last, output = [*plain.items()][-1]
    on_data = set(plain)  # the other nodes work out shapes
    del plain
    expected = model.run(x, fed)
    layers = {
        tensor: Layer(
            names[tensor],
            errors[tensor],
            drift.error(value, expected[tensor]),
            drift.precision(value),
            [model.nodes[t].op for t in since_last(model.nodes, port, tensor) if t in on_data],
        )
        for tensor, value in port.items()
    }
    remarks = dict.fromkeys(unknown, "is not compared: the model has no such name")
    remarks |= {names[tensor]: remark for tensor, remark in layouts.items()}
    for name in given.keys() - {layer.name for layer in layers.values()}:
        if model.names[name] not in port:
            remarks[name] = "is not compared: the model has no real numbers or scale for it"
    for tensor, is_too_far, noise in _suspects(layers, port):
        layer, right = layers[tensor], expected[tensor]
        value = fed.get(tensor, port[tensor]) if isinstance(right, Quantized) else port[tensor]
        found = diagnose_layer(model, expected | fed | {tensor: right}, port, tensor, value, noise)
        if _is_wrong(found, is_too_far and not drift.may_have_saturated(layer, value, right)):
            return Comparison((*layers.values(),), layer.name, found, remarks)
        if remark := _remark(layer, found, stored(value), stored(right), noise):
            remarks[layer.name] = remark
    _refuse_misnamed_output(model, port, unknown, last, output)
    return Comparison((*layers.values(),), None, None, remarks)


def _refuse_misnamed_output(
    model: Model, port: Values, unknown: dict[str, Any], last: str, output: Tensor
) -> None:
    """Raise if an unknown name may be meant for the model's output, which nothing covers."""
    if last in port or all(
        model.nodes[t].op in UNSEEN for t in since_last(model.nodes, port, last)
    ):
        return
    for name, value in unknown.items():
        try:
            fits = readings(name, opened(name, value), output)
        except (ValueError, TypeError):  # a file of another kind
            continue
        if fits:
            raise ValueError(
                f"{name!r} is no name of the model's, but has the size of its output, {last!r}, "
                "which the port lacks. Rename it, or leave it out. The other outputs are right."
            )


def _remark(layer: Layer, found: Diagnosis | None, got: Array, right: Array, noise: float) -> str:
    """Words for a layer that is not wrong, but is further off than rounding to the nearest."""
    is_right = found is not None and (bool(found) or found.precision == "one step")
    if layer.precision == "int8" and layer.own_error > noise + drift.USUAL_ERRORS["int8"]:
        if is_right and right.dtype.kind != "f":
            return "is right, and the model's own result is not: look for a bias near 2**31"
        return "is further off than the others, as it may be in int8 if a few values saturate"
    if is_right and right.dtype.kind != "f" and (share := np.mean(got != right)) > 0.1:
        return f"is one step off in {share:.0%} of its values: it rounds its sums in another way"
    return ""


def _suspects(layers: dict[str, Layer], port: Values) -> Iterator[tuple[str, bool, float]]:
    """The tensors to diagnose, whether each is past the allowed drift, and the port's noise."""
    precision = mode(layer.precision for layer in layers.values())
    usual, count = drift.usual_error([*layers.values()], precision), 0
    for tensor, layer in layers.items():
        is_too_far = layer.own_error > drift.allowed(layer, port[tensor], usual, precision)
        stands_out = layer.own_error > 3 * usual
        # A small mistake may hide within the drift: in one layer, or in all and so in the first.
        may_hide_one = (stands_out or count == 0) and layer.own_error > drift.LEAST_MISTAKE
        is_large = stands_out and layer.own_error > 3 * drift.USUAL_ERRORS[precision]
        if is_too_far or (may_hide_one and count < MOST_SUSPECTS * (2 if is_large else 1)):
            count += 1
            is_noisy = stands_out and usual > drift.LEAST_MISTAKE
            yield tensor, is_too_far, 3 * usual if is_noisy else 0.0


def _is_wrong(diagnosis: Diagnosis | None, is_too_far: bool) -> bool:
    if diagnosis is None:
        return is_too_far
    if diagnosis.verdict == "correct" or diagnosis.precision == "one step":
        return False
    return is_too_far or any(set(each.mistakes) - FEW_BITS for each in diagnosis.explanations)


def _after_fused_activations(port: Values, nodes: dict[str, Node], names: dict[str, str]) -> Values:
    """An int8 tensor whose range starts at 0 has had its ReLU, whatever it is called."""
    moved = dict(port)
    for name, node in nodes.items():
        before = node.inputs[0] if node.op == "Clip" else ""
        while before in nodes and before not in port and nodes[before].op == "Identity":
            before = nodes[before].inputs[0]
        value = port.get(before)
        if value is not None and drift.precision(value) == "int8" and real(value).min() >= 0:
            names.setdefault(name, names[before])
            moved.setdefault(name, moved.pop(before, value))
    return {name: moved[name] for name in nodes if name in moved}


def _outputs(got: Any, x: Array, names: dict[str, str]) -> tuple[dict[str, Any], dict[str, Any]]:
    if not is_module(got) and not is_onnx(got):
        return matched(outputs_in(got), names)
    second = load(got)
    values = second.run(x, {})
    outputs = {name: values[tensor] for name, tensor in second.names.items() if name in names}
    return matched({name: each for name, each in outputs.items() if _is_real(each)}, names)


def _is_real(value: Any) -> bool:
    return isinstance(value, Quantized) or (
        isinstance(value, np.ndarray) and value.dtype.kind == "f" and value.size > 0
    )

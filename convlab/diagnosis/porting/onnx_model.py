"""Run an ONNX model with ONNX Runtime, and keep every tensor."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from math import inf
from pathlib import Path
from typing import Any

import numpy as np

from convlab.core.installing import install_command
from convlab.core.layouts import Array
from convlab.diagnosis.arguments import real, stored
from convlab.diagnosis.porting.graph import Node, Tensor, Values
from convlab.quantized import Quantized

try:
    import onnx
    import onnxruntime
    from google.protobuf.message import DecodeError
except ImportError as error:
    command = f"{install_command('onnx')} onnxruntime"
    raise ImportError(f"An ONNX model needs two packages. In a terminal, run: {command}") from error

# For each operator on integers: where its inputs have a tensor (None for the result), whose scale
# and zero point are the two inputs from the second place on.
SCALES: dict[str, dict[int | None, int]] = {
    "QuantizeLinear": {None: 1},
    "DequantizeLinear": {0: 1},
    "QLinearConv": {0: 1, 3: 4, None: 6},
    "QLinearMatMul": {0: 1, 3: 4, None: 6},
    "QLinearAdd": {0: 1, 3: 4, None: 6},
    "QLinearGlobalAveragePool": {0: 1, None: 3},
    "QGemm": {0: 1, 3: 4, None: 7},
}


class OnnxModel:
    def __init__(self, source: Any) -> None:
        try:
            self.model = source if isinstance(source, onnx.ModelProto) else onnx.load(Path(source))
        except (DecodeError, onnx.checker.ValidationError) as error:
            raise ValueError(f"{source} cannot be read as an ONNX model: {error}") from error
        graph = self.model.graph
        constants = {each.name: onnx.numpy_helper.to_array(each) for each in graph.initializer}
        inputs = [each for each in graph.input if each.name not in constants]
        if len(inputs) != 1:
            raise ValueError(f"compare takes a model with one input, and this has {len(inputs)}.")
        self.input, self.input_type = inputs[0].name, inputs[0].type.tensor_type
        self.input_shape = tuple(dim.dim_value or 1 for dim in self.input_type.shape.dim) or None
        self.nodes = {self.input: Node("Input", [], {})}
        self.names = {self.input: self.input}
        self._scales: dict[str, tuple[Any, ...]] = {}  # the names of both, and the axis
        for node in graph.node:
            settings = {a.name: onnx.helper.get_attribute_value(a) for a in node.attribute}
            if node.op_type == "Constant" and "value" in settings:
                constants[node.output[0]] = onnx.numpy_helper.to_array(settings["value"])
            for tensor, at in SCALES.get(node.op_type, {}).items():
                name = node.output[0] if tensor is None else node.input[tensor]
                axis = settings.get("axis", 0 if node.op_type == "QLinearConv" else 1)
                axis -= settings.get("transB", 0)
                self._scales[name] = *[*node.input, "", ""][at : at + 2], axis
            self.nodes |= dict.fromkeys(
                filter(None, node.output), _plain(node, settings, constants)
            )
        self._constants: Values = constants
        self._name_tensors()

    def _name_tensors(self) -> None:
        """The tensors on both sides of a QuantizeLinear or its inverse are one: the integers."""
        reads = Counter(name for node in self.model.graph.node for name in node.input)
        for node in self.model.graph.node:
            if not any(name in self.names for name in node.input):
                continue  # it does not depend on the input
            self.names |= {name: name for name in node.output if name}
            if node.op_type == "DequantizeLinear":
                self.names[node.output[0]] = node.input[0]
            elif node.op_type == "QuantizeLinear" and reads[node.input[0]] == 1:
                self.names[node.input[0]] = node.output[0]
        for name, tensor in [*self.names.items()]:  # as ONNX Runtime's quantizer renames them
            self.names.setdefault(name.removesuffix("_quantized"), tensor)

    def run(self, x: Array, port: Mapping[str, Tensor]) -> Values:
        dtype = onnx.helper.tensor_dtype_to_np_dtype(self.input_type.elem_type)
        x = real(x) if dtype.kind == "f" else stored(x)
        if dtype.kind != "f" and not np.array_equal(x, x.astype(dtype)):
            raise ValueError(f"The model's input is {dtype}, which cannot hold the values of x.")
        sizes = [dim.dim_value or dim.dim_param or "?" for dim in self.input_type.shape.dim]
        fixed = [
            (size, own) for size, own in zip(sizes, x.shape, strict=False) if type(size) is int
        ]
        if sizes and (len(sizes) != x.ndim or any(size != own for size, own in fixed)):
            raise ValueError(f"x has shape {x.shape}, and the model takes {(*sizes,)}.")
        given, graph = {self.input: x.astype(dtype)}, self.model.graph
        values = (
            self._constants | given | self._run(graph.node, given | {**port}, graph.initializer)
        )
        for name, (scale, zero, axis) in self._scales.items():
            if values[name].dtype.kind in "iu" and values[scale].ndim <= 1:
                axis = axis if values[scale].size > 1 else None
                values[name] = Quantized(values[name], values[scale], values.get(zero, 0), axis)
        return values

    def replay(self, names: list[str], values: Values) -> Tensor:
        nodes = [node for node in self.model.graph.node if node.output[0] in names]
        read = {name for node in nodes for name in node.input if name} - {*names}
        y, like = (
            self._run(nodes, {name: values[name] for name in read})[names[-1]],
            values[names[-1]],
        )
        return replace(like, values=y) if isinstance(like, Quantized) else y

    def _run(self, nodes: Any, given: Values, initializers: Any = ()) -> Values:
        """The result of each node. Where that is given too, the later nodes read what is given."""
        feed = {name: stored(each) for name, each in given.items()}
        graph, names = onnx.helper.make_graph(nodes, "nodes", [], [], initializers), []
        for node in graph.node:
            for place, name in enumerate(node.output):
                if name:
                    node.output[place] = f"{name} as computed" if name in feed else name
                    graph.output.add().name = node.output[place]
                    names.append(name)
            if node.op_type == "QLinearConv":
                feed |= _unsigned_weights(node, self._constants | feed)
        for name, array in feed.items():
            kind = onnx.helper.np_dtype_to_tensor_dtype(array.dtype)
            graph.input.append(onnx.helper.make_tensor_value_info(name, kind, None))
        kept = {key: getattr(self.model, key) for key in ("ir_version", "functions")}
        model = onnx.helper.make_model(graph, opset_imports=self.model.opset_import, **kept)
        options = onnxruntime.SessionOptions()
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.enable_cpu_mem_arena, options.log_severity_level = False, 4
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        del graph
        try:
            session = onnxruntime.InferenceSession(model.SerializeToString(), options)
            del model
            return dict(zip(names, session.run(None, feed), strict=True))
        except Exception as error:  # its errors have no other base in common
            raise ValueError(f"ONNX Runtime cannot run the model on this input: {error}") from error


def _unsigned_weights(node: Any, arrays: Values) -> Values:
    """Make a QLinearConv read its int8 weights and their zero point as uint8, and return those.

    On x86 without VNNI, ONNX Runtime clips pairs of uint8 * int8 products to 16 bits.
    """
    types = [arrays.get(node.input[place], np.empty(0)).dtype for place in (2, 3, 5)]
    unsigned = {}
    for place in (3, 5) if types == ["uint8", "int8", "int8"] else ():
        signed = arrays[node.input[place]]
        node.input[place] += " as uint8"
        unsigned[node.input[place]] = np.array(signed.astype(int) + 128, np.uint8)
    return unsigned


def _plain(node: Any, settings: dict[str, Any], constants: Mapping[str, Array]) -> Node:
    """A node in the form that `Node` describes."""
    op, inputs = node.op_type, [*node.input, "", "", ""]
    if op in ("Conv", "ConvTranspose", "QLinearConv") and "output_shape" not in settings:
        pads, name = settings.get("pads", [0, 0]), settings.get("auto_pad", b"NOTSET").decode()
        sides = list(zip(pads[: len(pads) // 2], pads[len(pads) // 2 :], strict=True))
        call = {
            "of": "transposed" if op == "ConvTranspose" else "forward",
            "stride": settings.get("strides", 1),
            "padding": name if name != "NOTSET" else sides if any(pads) else 0,
            "dilation": settings.get("dilations", 1),
            "groups": settings.get("group", 1),
            "output_padding": settings.get("output_padding", 0),
        }
        operands = (0, 3, 8) if op == "QLinearConv" else (0, 1, 2)
        return Node("Conv", [inputs[place] for place in operands], call)
    if op == "QLinearAdd":
        return Node("Add", inputs[:4:3], {})
    if op == "QGemm":
        op, inputs = "Gemm", inputs[:7:3]
    if op == "Gemm":
        if settings.get("alpha", 1) == settings.get("beta", 1) == 1 and not settings.get("transA"):
            return Node(op, inputs[:3], {"transposed": not settings.get("transB")})
        op = "scaled Gemm"
    if op == "Relu":
        return Node("Clip", inputs[:1], {"low": 0, "high": inf})
    if op == "Clip":
        if all(name in constants for name in inputs[1:3] if name):
            low = np.min(constants.get(inputs[1], settings.get("min", -inf)))
            high = np.max(constants.get(inputs[2], settings.get("max", inf)))
            return Node(op, inputs[:1], {"low": float(low), "high": float(high)})
        op = "varying Clip"
    if op in ("QuantizeLinear", "DequantizeLinear"):
        return Node(op, inputs[:1], {})
    return Node(op, list(node.input), {"epsilon": 1e-5} | settings)

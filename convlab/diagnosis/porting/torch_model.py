"""Run a copy of a PyTorch model, and keep each function call and each module's result."""

import copy
from collections import Counter
from collections.abc import Callable, Mapping
from math import inf
from typing import Any, NamedTuple

import torch
from torch.utils._pytree import tree_map_only

from convlab.core.layouts import Array, Shape
from convlab.diagnosis.arguments import opened, real
from convlab.diagnosis.porting.graph import Node, Tensor, Values
from convlab.tracing import (
    CONV2D_ORDER,
    TRANSPOSED_ORDER,
    Tracer,
    check_model,
    function_name,
    tensors_in,
)

# For each function: the operation, its parameters' names, and how many of those are tensors.
FUNCTIONS = {
    **{f"conv{rank}d": ("Conv", CONV2D_ORDER, 3) for rank in (1, 2, 3)},
    **{f"conv_transpose{rank}d": ("Conv", TRANSPOSED_ORDER, 3) for rank in (1, 2, 3)},
    "linear": ("Gemm", ("input", "weight", "bias"), 3),
    "batch_norm": (
        "BatchNormalization",
        ("input", "running_mean", "running_var", "weight", "bias"),
        5,
    ),
    "relu": ("Clip", ("input",), 1),
    "hardtanh": ("Clip", ("input", "min_val", "max_val"), 1),
    "add": ("Add", ("input", "other"), 2),
}


class _Name(str):
    """Stands for a tensor among a call's arguments."""


class _Call(NamedTuple):
    function: Callable[..., Any]
    arguments: Any  # (args, kwargs), with a `_Name` for each tensor
    output: int = 0  # which of its results


class TorchModel:
    input_shape: Shape | None = None

    def __init__(self, module: Any) -> None:
        check_model(module)
        self.module = copy.deepcopy(module)  # a run may change its state, as that of an observer

    def run(self, x: Array, port: Mapping[str, Tensor]) -> Values:
        recorder = _Recorder(port)
        tensor = torch.tensor(real(x)).to(next(self.module.parameters(), torch.zeros(1)))
        recorder.add(tensor, "input", Node("Input", [], {}))
        try:
            recorder.run(self.module, tensor)
        except RuntimeError as error:
            raise ValueError(f"The model cannot run on {tensor.shape}: {error}") from error
        self.nodes, self.names, self._calls = recorder.nodes, recorder.names, recorder.calls
        return recorder.values

    def replay(self, names: list[str], values: Values) -> Tensor:
        results = dict(values)

        def tensor(name: str) -> Any:
            value = torch.tensor(real(results[name]))
            return value.float() if value.is_floating_point() else value

        try:
            for name in names:
                function, arguments, output = self._calls[name]
                args, kwargs = tree_map_only(_Name, tensor, arguments)
                results[name] = tensors_in(function(*args, **kwargs))[output].numpy()
        except (LookupError, RuntimeError, TypeError) as error:
            raise ValueError(f"{name} cannot run alone: {error}") from error
        return results[names[-1]]


class _Recorder(Tracer):
    """One run. Where the port has a module's result, the later steps read the port's."""

    def __init__(self, port: Mapping[str, Tensor]) -> None:
        super().__init__()
        self.port, self.values = port, Values()
        self.nodes: dict[str, Node] = {}
        self.names: dict[str, str] = {}
        self.calls: dict[str, _Call] = {}
        self._tensors: dict[int, tuple[Any, str]] = {}  # by id, which holding them keeps unique
        self._inputs: list[list[Any]] = []  # of each module that is running
        self._runs: Counter[str] = Counter()

    def add(self, tensor: Any, name: str, node: Node | None) -> str:
        self._tensors[id(tensor)] = tensor, name
        self.values[name] = opened(name, tensor.clone() if node else tensor)
        if node:
            self.nodes[name] = node
        return name

    def _name(self, tensor: Any) -> _Name:
        """That of the last node to write a tensor. Any other tensor is a weight."""
        if id(tensor) not in self._tensors:
            self.add(tensor, f"weight {len(self.values)}", None)
        return _Name(self._tensors[id(tensor)][1])

    def on_call(self, function: Any, args: Any, kwargs: dict[str, Any], result: Any) -> None:
        name = function_name(function).replace("iadd", "add")
        outputs = {
            place: y
            for place, y in enumerate(tensors_in(result))
            if y.is_floating_point() or y.is_quantized
        }
        if not outputs:
            return
        node = Node(name, [str(self._name(each)) for each in tensors_in([args, kwargs])], {})
        arguments = tree_map_only(torch.Tensor, self._name, (args, kwargs))
        if name in FUNCTIONS and "alpha" not in kwargs:
            node = _known_node(name, *arguments)
        for place, y in outputs.items():
            tensor = self.add(y, f"{name} (step {len(self.nodes)})", node)
            self.calls[tensor] = _Call(function, arguments, place)

    def on_enter(self, module: Any, inputs: list[Any]) -> None:
        self._inputs.append(inputs)

    def on_leave(self, module: Any, output: Any) -> Any:
        """A module that runs twice has the name of its last run, as a dict of outputs has."""
        inputs, name = self._inputs.pop(), self.inside[-1] if self._inputs else "output"
        if not torch.is_tensor(output):
            return None
        self._runs[name] += 1
        tensor = name if self._runs[name] == 1 else f"{name}, run {self._runs[name]}"
        self.names[name] = tensor
        if output.is_quantized and hasattr(module, "transposed"):
            node = Node("Conv", [str(self._name(inputs[0]))], {"layer": module})
        else:
            node = Node("Identity", [str(self._name(output))], {})
            self.calls[tensor] = _Call(torch.clone, ([self._name(output)], {}))
        self.add(output, tensor, node)
        if tensor in self.port:
            output = _like(output, real(self.port[tensor]))
            self._tensors[id(output)] = output, tensor
        return output


def _known_node(name: str, args: Any, kwargs: dict[str, Any]) -> Node:
    """A call of one of the FUNCTIONS, in the form that `Node` describes."""
    op, parameters, count = FUNCTIONS[name]
    settings = dict(zip(parameters, args, strict=False)) | kwargs
    operands = [settings.pop(each, None) for each in parameters[:count]]
    inputs = [str(each) if isinstance(each, _Name) else "" for each in operands]
    if op == "BatchNormalization":
        x, mean, variance, gamma, beta = inputs
        return Node(op, [x, gamma, beta, mean, variance], {"epsilon": settings.get("eps", 1e-5)})
    if op == "Clip":
        settings = {"low": settings.get("min_val", 0), "high": settings.get("max_val", inf)}
    elif "transpose" in name:
        settings["of"] = "transposed"
    return Node(op, inputs, settings)


def _like(output: Any, values: Array) -> Any:
    """A tensor with these values, and the type, device and memory format of a module's output."""
    tensor = torch.tensor(values, device=output.device)
    if output.is_quantized:
        scale, zero_point = output.q_scale(), output.q_zero_point()
        return torch.quantize_per_tensor(tensor, scale, zero_point, output.dtype)
    return torch.empty_like(output).copy_(tensor)

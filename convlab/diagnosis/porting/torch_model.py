"""Run a copy of a PyTorch model, and keep each function call and each module's result."""

import copy
from collections import Counter
from collections.abc import Callable, Mapping
from functools import partial
from math import inf
from typing import Any

import torch

from convlab.core.layouts import Array
from convlab.diagnosis.arguments import opened, real
from convlab.diagnosis.porting.graph import Node, Tensor, Values

# For each function: the operation, its parameters' names, and how many of those are tensors.
CONVOLUTION = "Conv", "input weight bias stride padding dilation groups", 3
TRANSPOSED = "Conv", "input weight bias stride padding output_padding groups dilation", 3
FUNCTIONS = {
    **dict.fromkeys(("conv1d", "conv2d", "conv3d"), CONVOLUTION),
    **dict.fromkeys(("conv_transpose1d", "conv_transpose2d", "conv_transpose3d"), TRANSPOSED),
    "linear": ("Gemm", "input weight bias", 3),
    "batch_norm": ("BatchNormalization", "input running_mean running_var weight bias", 5),
    "relu": ("Clip", "input", 1),
    "hardtanh": ("Clip", "input min_val max_val", 1),
    "add": ("Add", "input other", 2),
}


class _Name(str):
    """Stands for a tensor among a call's arguments."""


class TorchModel(torch.overrides.TorchFunctionMode):  # type: ignore[misc]
    input_shape = None

    def __init__(self, module: Any) -> None:
        self.module = copy.deepcopy(module).eval()
        self.nodes: dict[str, Node] = {}
        self.names: dict[str, str] = {}
        for name, part in self.module.named_modules():
            part.register_forward_hook(partial(self._after_module, name or "output"))

    def run(self, x: Array, port: Mapping[str, Tensor]) -> Values:
        self.nodes, self._values, self._port = {}, Values(), port
        self._tensors: dict[int, tuple[Any, str]] = {}  # by id, which holding them keeps unique
        self._tape: dict[str, tuple[Callable[..., Any], Any, Any]] = {}  # each node's call
        self._calls: Counter[str] = Counter()
        like = next(self.module.parameters(), torch.zeros(1))
        tensor = torch.tensor(real(x)).to(like)
        self._add(tensor, "input", Node("Input", [], {}))
        try:
            with torch.no_grad(), self:
                self.module(tensor)
        except RuntimeError as error:
            raise ValueError(f"The model cannot run on {tensor.shape}: {error}") from error
        self._tensors = {}
        return self._values

    def replay(self, names: list[str], values: Values) -> Tensor:
        results = dict(values)

        def argument(each: Any) -> Any:
            return torch.tensor(real(results[each])).float() if type(each) is _Name else each

        try:
            for name in names:
                function, args, kwargs = self._tape[name]
                named = {key: argument(each) for key, each in kwargs.items()}
                results[name] = function(*map(argument, args), **named).numpy()
        except (KeyError, RuntimeError, TypeError) as error:
            raise ValueError(f"{name} cannot run alone: {error}") from error
        return results[names[-1]]

    def _add(self, tensor: Any, name: str, node: Node | None) -> str:
        self._tensors[id(tensor)] = tensor, name
        self._values[name] = opened(name, tensor.clone() if node else tensor)
        if node:
            self.nodes[name] = node
        return name

    def _name(self, value: Any) -> str:
        """That of the last node to write a tensor. Any other tensor is a weight."""
        if not isinstance(value, torch.Tensor):
            return ""
        if id(value) in self._tensors:
            return self._tensors[id(value)][1]
        return self._add(value, f"weight {len(self._values)}", None)

    def _on_tape(self, argument: Any) -> Any:
        return _Name(self._name(argument)) if isinstance(argument, torch.Tensor) else argument

    def __torch_function__(
        self, function: Callable[..., Any], _: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        result = function(*args, **(kwargs := kwargs or {}))
        if not isinstance(result, torch.Tensor) or not (
            result.is_floating_point() or result.is_quantized
        ):
            return result
        name = function.__name__.strip("_").replace("iadd", "add")
        tensors = [self._name(each) for each in args if isinstance(each, torch.Tensor)]
        node = Node(name, tensors, {})
        if name in FUNCTIONS and "alpha" not in kwargs:
            op, parameters, count = FUNCTIONS[name]
            given = dict(zip(parameters.split(), args, strict=False)) | kwargs
            inputs = [self._name(given.pop(each, None)) for each in parameters.split()[:count]]
            if op == "BatchNormalization":
                inputs, given = (
                    [inputs[i] for i in (0, 3, 4, 1, 2)],
                    {"epsilon": given.get("eps", 1e-5)},
                )
            elif op == "Clip":
                given = {"low": given.get("min_val", 0), "high": given.get("max_val", inf)}
            elif "transpose" in name:
                given["of"] = "transposed"
            node = Node(op, inputs, given)
        named = {key: self._on_tape(each) for key, each in kwargs.items()}
        call = function, [*map(self._on_tape, args)], named
        self._tape[self._add(result, f"{name} {len(self._values)}", node)] = call
        return result

    def _after_module(self, name: str, module: Any, args: Any, result: Any) -> Any:
        """A module that runs twice has the name of its last run, as a dict of outputs has."""
        if not isinstance(result, torch.Tensor):
            return None
        self._calls[name] += 1
        tensor = self.names[name] = (
            name if self._calls[name] == 1 else f"{name}, run {self._calls[name]}"
        )
        with torch._C.DisableTorchFunction():
            node = Node("Identity", [self._name(result)], {})
            if result.is_quantized and hasattr(module, "transposed"):
                node = Node("Conv", [self._name(args[0])], {"layer": module})
            else:
                self._tape[tensor] = torch.clone, [self._on_tape(result)], {}
            self._add(result, tensor, node)
            if tensor in self._port:
                ported = torch.tensor(real(self._port[tensor]), device=result.device)
                if result.is_quantized:
                    ported = torch.quantize_per_tensor(
                        ported, result.q_scale(), result.q_zero_point(), result.dtype
                    )
                result = ported if result.is_quantized else torch.empty_like(result).copy_(ported)
                self._tensors[id(result)] = result, tensor
        return result

"""Run a PyTorch model once, and see every module and every function that it calls on the way."""

from contextlib import ExitStack
from functools import partial
from typing import Any, TypeAlias

import torch
from torch.overrides import TorchFunctionMode

Tensor: TypeAlias = Any

CONVOLUTIONS = "conv2d", "conv_transpose2d", "convolve"  # the last is that of a swapped layer
CONV2D_ORDER = "input", "weight", "bias", "stride", "padding", "dilation", "groups"
TRANSPOSED_ORDER = *CONV2D_ORDER[:5], "output_padding", "groups", "dilation"


def check_model(model: object) -> None:
    if not isinstance(model, torch.nn.Module):
        raise TypeError(f"model must be a torch.nn.Module, not {type(model).__name__}.")
    if isinstance(model, torch.jit.ScriptModule):
        raise TypeError("TorchScript hides a model's layers. Pass the model that it was made from.")


def tensors_in(value: Any) -> list[Tensor]:
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, tuple | list):
        return [tensor for part in value for tensor in tensors_in(part)]
    return [value] if torch.is_tensor(value) else []


def function_name(function: Any) -> str:
    return str(getattr(function, "__name__", function)).strip("_")


def convolution_arguments(function: Any, args: Any, kwargs: dict[str, Any]) -> tuple[Any, ...]:
    """The arguments of a call of one of the CONVOLUTIONS, in TRANSPOSED_ORDER."""
    if function_name(function) == "convolve":
        return tuple(args[:8])
    order = TRANSPOSED_ORDER if function is torch.conv_transpose2d else CONV2D_ORDER
    given = {"bias": None, "stride": 1, "padding": 0, "groups": 1, "dilation": 1}
    given["output_padding"] = 0 if function is torch.conv_transpose2d else None
    given.update(zip(order[: len(args)], args, strict=True))
    given.update(kwargs)
    return tuple([given[name] for name in TRANSPOSED_ORDER])


class Tracer(TorchFunctionMode):  # type: ignore[misc]
    """Subclasses fill in the three `on_` methods, whose own work on tensors is not traced."""

    def on_enter(self, module: Any, inputs: list[Tensor]) -> None:
        raise NotImplementedError

    def on_leave(self, module: Any, output: Any) -> Any:
        """May return another output for the module."""
        raise NotImplementedError

    def on_call(self, function: Any, args: Any, kwargs: dict[str, Any], result: Any) -> None:
        raise NotImplementedError

    def run(self, model: Any, *inputs: Any) -> None:
        """In eval mode, so that batch norm learns nothing. The model is left as it was found."""
        check_model(model)
        model = getattr(model, "_orig_mod", model)  # from under torch.compile
        self.inside: list[str] = []  # the names of the modules that are running, innermost last
        self.is_in_hook = False
        with ExitStack() as undo:
            for name, module in model.named_modules():
                enter = partial(self._enter, name or type(module).__name__)
                undo.enter_context(module.register_forward_pre_hook(enter, with_kwargs=True))
                undo.enter_context(module.register_forward_hook(self._leave))
                undo.callback(setattr, module, "training", module.training)
            model.eval()
            with torch.no_grad(), self:
                model(*inputs)

    def _enter(self, name: str, module: Any, args: Any, kwargs: Any) -> None:
        self.inside.append(name)
        self.is_in_hook = True
        self.on_enter(module, tensors_in([args, kwargs]))
        self.is_in_hook = False

    def _leave(self, module: Any, _: Any, output: Any) -> Any:
        self.is_in_hook = True
        output = self.on_leave(module, output)
        self.is_in_hook = False
        self.inside.pop()
        return output

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **kwargs or {})
        if self.inside and not self.is_in_hook:
            self.on_call(func, args, kwargs or {}, result)
        return result

"""Put convlab under a model's convolution layers.

A layer keeps its class, and gets a `forward` of its own. If the one before was PyTorch's, the new
one calls convlab directly. Any other still runs, and only the convolution that it calls is taken
over, so subclasses and wrappers that pad or scale in their own way work as before.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch.nn import Conv2d, ConvTranspose2d
from torch.overrides import TorchFunctionMode

from convlab.fallback import check_algorithm
from convlab.ops import AlgorithmLike
from convlab.pytorch.functional import convolve
from convlab.pytorch.upcoming import remember_order
from convlab.tracing import Tensor, check_model, convolution_arguments


def swap(model: Any, algorithm: AlgorithmLike | None = "auto") -> Any:
    """Run every Conv2d and ConvTranspose2d of `model` on `algorithm`, and return the same model.

    Its parameters and its `state_dict` stay as they are. `algorithm=None` gives PyTorch's back.
    """
    check_model(model)
    if algorithm is not None:
        check_algorithm(algorithm)
    layers = [layer for layer in model.modules() if isinstance(layer, Conv2d | ConvTranspose2d)]
    if not layers:
        raise ValueError(f"This {type(model).__name__} has no Conv2d or ConvTranspose2d to swap.")
    for layer in layers:
        _swap_layer(layer, algorithm)
    remember_order([layer for layer in layers if isinstance(layer, Conv2d)])
    return model


def _swap_layer(layer: Any, algorithm: AlgorithmLike | None) -> None:
    own = vars(layer)
    wrapper = own.pop("forward", None)  # one that was set on the layer itself
    if isinstance(wrapper, partial) and wrapper.func is _forward:
        _, wrapper = wrapper.args
    own.pop("_convlab_algorithm", None)
    own.pop("_replicate_for_data_parallel", None)
    if algorithm is not None:  # unlike a closure, a partial follows its layer into a deepcopy
        own["_convlab_algorithm"] = algorithm
        own["forward"] = partial(_forward, layer, wrapper)
        own["_replicate_for_data_parallel"] = partial(_replicate, layer)
    elif wrapper is not None:
        own["forward"] = wrapper


def _replicate(layer: Any) -> Any:
    """DataParallel copies a layer's attributes, so the copy's `forward` must be bound anew."""
    replica = type(layer)._replicate_for_data_parallel(layer)
    _swap_layer(replica, layer._convlab_algorithm)
    return replica


def _forward(layer: Any, wrapper: Callable[..., Any] | None, /, *args: Any, **kwargs: Any) -> Any:
    kind, algorithm = type(layer), getattr(layer, "_convlab_algorithm", None)
    if algorithm is not None and wrapper is None and layer.padding_mode == "zeros":
        if kind.forward is Conv2d.forward and kind._conv_forward is Conv2d._conv_forward:
            return _plain(layer, algorithm, *args, **kwargs)
        if kind.forward is ConvTranspose2d.forward:
            return _transposed(layer, algorithm, *args, **kwargs)
    forward = partial(kind.forward, layer) if wrapper is None else wrapper
    if algorithm is None:  # swapped back, but a wrapper that came later still calls this
        return forward(*args, **kwargs)
    with _OnConvlab(algorithm):
        return forward(*args, **kwargs)


def _plain(layer: Any, algorithm: AlgorithmLike, input: Tensor) -> Tensor:
    settings = layer.stride, layer.padding, None, layer.groups, layer.dilation
    return convolve(input, layer.weight, layer.bias, *settings, algorithm, True)


def _transposed(
    layer: Any, algorithm: AlgorithmLike, input: Tensor, output_size: Any = None
) -> Tensor:
    sizes = layer.stride, layer.padding, layer.kernel_size, 2, layer.dilation
    extra = layer._output_padding(input, output_size, *sizes)
    settings = layer.stride, layer.padding, extra, layer.groups, layer.dilation
    return convolve(input, layer.weight, layer.bias, *settings, algorithm, True)


class _OnConvlab(TorchFunctionMode):  # type: ignore[misc]
    def __init__(self, algorithm: AlgorithmLike) -> None:
        super().__init__()
        self.algorithm = algorithm

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is torch.conv2d or func is torch.conv_transpose2d:
            arguments: Any = *convolution_arguments(func, args, kwargs or {}), self.algorithm, True
            return convolve(*arguments)
        return func(*args, **kwargs or {})

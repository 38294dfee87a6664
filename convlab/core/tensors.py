"""PyTorch's tensors, without importing PyTorch: whoever holds a tensor has done that."""

import sys
from collections.abc import Callable
from functools import wraps
from types import ModuleType, SimpleNamespace
from typing import Any, ParamSpec

from convlab.core.layouts import Array

Arguments = ParamSpec("Arguments")


def is_tensor(value: object) -> bool:
    return hasattr(value, "detach") and hasattr(value, "storage_offset")


def bare(tensor: Any) -> Any:
    """Without its gradient, and in float32 if it is in a type that NumPy and CuPy lack."""
    lacking = str(tensor.dtype).startswith(("torch.bfloat16", "torch.float8"))
    return tensor.detach().float() if lacking else tensor.detach()


def keeps_cuda_tensors(function: Callable[Arguments, Array]) -> Callable[Arguments, Array]:
    """Let a function of CuPy arrays take CUDA tensors, and give one back."""

    def wrapper(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Array:
        if torch := sys.modules.get("torch"):
            given = (*args, *kwargs.values())
            tensors = [value for value in given if isinstance(value, torch.Tensor)]
            if any(tensor.is_cuda for tensor in tensors):
                return _through_cupy(torch, tensors, function, args, kwargs)
        return function(*args, **kwargs)

    # Tracebacks and `convlab.check` go by the code's name, which `wraps` leaves as it is.
    wrapper.__code__ = wrapper.__code__.replace(co_name=function.__name__)
    return wraps(function)(wrapper)


def cupy_stream(stream: Any) -> Any:
    """A stream of PyTorch's as CuPy's. CuPy 14 asks for a protocol that older PyTorch lacks."""
    cuda = sys.modules["cupy"].cuda
    if not hasattr(cuda.Stream, "from_external"):
        return cuda.ExternalStream(stream.cuda_stream)
    return cuda.Stream.from_external(
        SimpleNamespace(__cuda_stream__=lambda: (0, stream.cuda_stream))
    )


def _through_cupy(
    torch: ModuleType, tensors: list[Any], function: Callable[..., Array], args: Any, kwargs: Any
) -> Any:
    """On PyTorch's stream and in its memory, so that the work takes its turn among PyTorch's."""
    device = tensors[0].device
    if any(tensor.device != device for tensor in tensors):
        devices = " and ".join(dict.fromkeys(str(tensor.device) for tensor in tensors))
        raise TypeError(f"The tensors are on {devices}. Move them to one device with .to(device).")
    try:
        import cupy
    except ImportError as error:
        raise RuntimeError(
            "CUDA tensors need CuPy: `convlab doctor` says how to install it. Or pass tensor.cpu()."
        ) from error

    def from_pytorch(size: int) -> Any:
        owner = torch.empty(size, dtype=torch.uint8, device=device)
        memory = cupy.cuda.UnownedMemory(owner.data_ptr(), size, owner, device.index)
        return cupy.cuda.MemoryPointer(memory, 0)

    def view(value: Any) -> Any:
        return cupy.asarray(bare(value)) if isinstance(value, torch.Tensor) else value

    with (
        cupy.cuda.Device(device.index),
        cupy_stream(torch.cuda.current_stream(device)),
        cupy.cuda.using_allocator(from_pytorch),
    ):
        result = function(*map(view, args), **{name: view(one) for name, one in kwargs.items()})
        tensor = torch.from_dlpack(result)
    return tensor.bfloat16() if all(one.dtype == torch.bfloat16 for one in tensors) else tensor

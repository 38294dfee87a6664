"""cuDNN, reached through PyTorch because CuPy no longer wraps it."""

import importlib.util
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from convlab.bench.timing import Call
from convlab.core.layouts import Array, permute
from convlab.core.spec import ConvSpec, Operation


def versions() -> dict[str, str]:
    """Empty if there is no PyTorch that can use the GPU."""
    if importlib.util.find_spec("torch") is None:
        return {}
    import torch

    if not torch.cuda.is_available():
        return {}
    number = torch.backends.cudnn.version()  # 91900 is 9.19
    return {"PyTorch": str(torch.__version__), "cuDNN": f"{number // 10000}.{number // 100 % 100}"}


def every_engine(tf32: bool = False) -> Any:
    """In this context cuDNN times all its engines first. PyTorch's default is only ten."""
    import torch

    return torch.backends.cudnn.flags(True, benchmark=True, benchmark_limit=0, allow_tf32=tf32)


def convolution(spec: ConvSpec, x: Array, w: Array, tf32: bool) -> Call:
    """A call on the memory of these CuPy arrays."""
    import torch

    images, filters = _tensor(x, spec.layout), _tensor(w, spec.filter_layout)
    padding = spec.padding[0][0], spec.padding[1][0]

    def call() -> Any:
        with every_engine(tf32):  # F.conv2d takes PyTorch's own kernel for some depthwise layers
            settings = padding, spec.stride, spec.dilation, spec.G
            return torch.cudnn_convolution(images, filters, *settings, True, False, tf32)

    return call


def gradient(operation: Operation, spec: ConvSpec, x: Array, w: Array, dy: Array) -> Call:
    """PyTorch takes all three arrays, though it reads only two. Channels last, it uses cuDNN."""
    import torch

    arrays = _tensor(dy, spec.layout), _tensor(x, spec.layout), _tensor(w, spec.filter_layout)
    padding = spec.padding[0][0], spec.padding[1][0]
    settings = spec.stride, padding, spec.dilation, False, (0, 0), spec.G
    wanted = [operation == "backward_data", operation == "backward_filter", False]

    def call() -> Any:
        with every_engine():
            results = torch.ops.aten.convolution_backward(*arrays, None, *settings, wanted)
        return results[wanted.index(True)]

    return call


def _tensor(array: Array, axes: str) -> Any:
    """The same memory, with its axes in PyTorch's order."""
    import torch

    return torch.from_dlpack(permute(array, axes, "NCHW" if "N" in axes else "KCRS"))


@contextmanager
def graph(work: Call) -> Iterator[Call]:
    import torch

    recording = torch.cuda.CUDAGraph()
    with torch.cuda.graph(recording):
        work()
    yield recording.replay

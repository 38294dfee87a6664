"""Where a call's work goes and its memory comes from: CuPy's stream and pool, or PyTorch's."""

import math
import sys
from functools import cache
from operator import attrgetter, methodcaller
from typing import Any, TypeAlias

from convlab.core.dtypes import DType
from convlab.core.layouts import Array, Shape
from convlab.cuda.driver import relaxed_capture
from convlab.cuda.plans.planning import VECTOR_BYTES

Form: TypeAlias = tuple[int, Shape, Shape, Any, bool]  # device, shape, strides, dtype, aligned

# A CUDA graph keeps using the addresses that it captured. If a temporary array went back to CuPy's
# pool, each replay would overwrite whichever array got its memory next.
held_for_graphs: list[Any] = []


@cache
def _cupy_functions() -> tuple[Any, ...]:
    """Looked up once: a module that has a `__getattr__`, as CuPy's do, is slow to search."""
    cupy = sys.modules["cupy"]
    return cupy.cuda.runtime.getDevice, cupy.cuda.get_current_stream, cupy.cuda.alloc, cupy.ndarray


class CupyQueue:
    """The current stream, and the temporary arrays of one call."""

    address = attrgetter("data.ptr")

    def __init__(self) -> None:
        get_device, get_stream, self.allocate, self.ndarray = _cupy_functions()
        stream = get_stream()
        self.device, self.stream = get_device(), stream.ptr
        self.is_capturing = self.stream != 0 and stream.is_capturing()
        self.temporaries: list[Any] = []
        if self.is_capturing:
            self.temporaries, self.allocate = held_for_graphs, relaxed_capture()(self.allocate)

    def scratch(self, size: int, dtype: DType) -> int:
        return int(self.hold(self.allocate(size * dtype.itemsize)).ptr)

    def hold(self, memory: Any) -> Any:
        self.temporaries.append(memory)
        return memory

    def empty(self, shape: Shape, strides: Shape, dtype: DType) -> Array:
        return self.ndarray(shape, dtype, self.allocate(math.prod(shape) * dtype.itemsize), strides)

    @staticmethod
    def on_device(device: int) -> Any:
        return sys.modules["cupy"].cuda.Device(device)

    @staticmethod
    def describe(array: Array) -> tuple[int, Form]:
        """Its address, and all that a plan depends on."""
        data = array.data
        is_aligned = (address := data.ptr) % VECTOR_BYTES == 0
        return address, (data.device_id, array.shape, array.strides, array.dtype, is_aligned)


class TorchQueue:
    """The same for tensors. PyTorch's allocator looks after a graph's memory itself.

    These are the functions that torch.compile's own code calls. Their public forms are slow.
    """

    address = methodcaller("data_ptr")

    def __init__(self) -> None:
        torch = self.torch = sys.modules["torch"]
        self.device = torch._C._cuda_getDevice()
        self.stream = torch._C._cuda_getCurrentRawStream(self.device)
        self.empty = torch._C._dynamo.guards._empty_strided_cuda
        self.temporaries: list[Any] = []

    def scratch(self, size: int, dtype: DType) -> int:
        tensor = self.empty((size * dtype.itemsize,), (1,), self.torch.uint8)
        self.temporaries.append(tensor)
        return tensor.data_ptr()  # type: ignore[no-any-return]

    @staticmethod
    def on_device(device: int) -> Any:
        return sys.modules["torch"].cuda.device(device)

    @staticmethod
    def describe(tensor: Any) -> tuple[int, Form]:
        aligned = (address := tensor.data_ptr()) % VECTOR_BYTES == 0
        return address, (tensor.get_device(), tensor.shape, tensor.stride(), tensor.dtype, aligned)

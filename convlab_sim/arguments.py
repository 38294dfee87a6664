"""Check a launch's arguments against the kernel's parameters. Both routes of `launch` use this."""

import numbers
import sys
from collections.abc import Mapping
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
from ml_dtypes import bfloat16

from convlab_sim.buffers import Buffer, as_bytes, buffers_in, holds, live_arrays
from convlab_sim.debug import Parameter
from convlab_sim.errors import KernelError, unsupported
from convlab_sim.hopper.tensor_map import MAP_BYTES, TensorMap
from convlab_sim.ir import Value
from convlab_sim.program import Program


def bind(parameters: list[Parameter], args: object) -> list[Value]:
    """For each parameter a number in its C type, a Buffer, or None for a null pointer."""
    if not isinstance(args, tuple | list):
        raise _error("args must be a tuple, such as (x, y), or (x,) for one argument.")
    if len(args) != len(parameters):
        names = ", ".join(parameter.name for parameter in parameters)
        raise _error(f"The kernel takes {len(parameters)} ({names}), but args has {len(args)}.")
    binder = Binder([each for each in args if isinstance(each, np.ndarray)])
    checks = {"pointer": binder.pointer, "number": _number, "struct": binder.struct}
    values = [checks[each.form](each, arg) for each, arg in zip(parameters, args, strict=True)]
    buffers = sorted(buffers_in(values), key=lambda buffer: buffer.place)
    for a, b in pairwise(each for each in buffers if each.array.size):
        if a.place != b.place and sum(a.place) > b.place[0]:
            raise _error(f"{a.name} and {b.name} overlap in part. Pass a copy of one.")
    return values


class Binder:
    """Follows the pointers in arguments. One is given as an array, or as an array's address."""

    def __init__(self, given: list[Value]) -> None:
        self.given = given
        self.by_address: dict[int, Buffer] = {}  # by the id of the array that the address is in

    def pointer(self, parameter: Parameter, value: Any) -> Buffer | None:
        if value is None:
            return None
        item = parameter.target()
        if isinstance(value, TensorMap):  # a map in global memory
            value = [value]
        if isinstance(value, list | tuple) and item and item.form != "number":
            buffer = Buffer(parameter.name, np.zeros(len(value), f"V{item.size}"), parameter.const)
            for i, each in enumerate(value):
                self._fill(buffer, i * item.size, item._replace(name=f"{item.name}[{i}]"), each)
            return buffer
        buffer = Buffer(parameter.name, _array(parameter, value), parameter.const)
        self._follow_all(buffer, item)
        return buffer

    def struct(self, parameter: Parameter, value: Any) -> Buffer:
        buffer = Buffer(parameter.name, np.zeros(parameter.size, np.uint8), True, by_value=True)
        self._fill(buffer, 0, parameter, value)
        return buffer

    def _fill(self, buffer: Buffer, at: int, part: Parameter, value: Any) -> None:
        """Lay out a value as C does, `at` bytes into the buffer."""
        data, members = as_bytes(buffer.array)[at : at + part.size], part.members()
        if isinstance(value, Mapping) and sorted(value) == sorted(members):
            value = [value[name] for name in members]
        if isinstance(value, TensorMap):
            if part.form != "struct" or part.size != MAP_BYTES:
                raise _error(f"{part.name} is given a TensorMap, so it must be a CUtensorMap.")
            buffer.maps[at] = value
            buffer.links.append((at, Buffer(part.name, value.memory, False), 0))
        elif part.form == "number":
            data[:] = as_bytes(_number(part, value))
        elif part.form == "pointer" and isinstance(value, numbers.Integral):
            data[:] = as_bytes(np.uint64(int(value)))
            self._follow(buffer, at, part)
        elif part.form == "pointer":
            if target := self.pointer(part, value):
                buffer.links.append((at, target, 0))
        elif isinstance(value, list | tuple) and len(value) == len(members):
            for (offset, member), each in zip(members.values(), value, strict=True):
                self._fill(buffer, at + offset, member, each)
        elif isinstance(value, np.ndarray | np.void) and value.nbytes == part.size:
            data[:] = as_bytes(_array(part, np.array(value, order="C")))
            for offset, pointer in part.pointers():
                self._follow(buffer, at + offset, pointer)
        else:
            raise _error(
                f"{part.name} is a struct, so it needs a tuple of its {len(members)} members "
                f"({', '.join(list(members)[:12])}), or a NumPy record of {part.size} bytes."
            )

    def _follow_all(self, buffer: Buffer, item: Parameter | None) -> None:
        if item and item.pointers():
            for i in range(buffer.array.nbytes // item.size):
                for offset, pointer in item._replace(name=f"{buffer.name}[{i}]").pointers():
                    self._follow(buffer, i * item.size + offset, pointer)

    def _follow(self, buffer: Buffer, at: int, pointer: Parameter) -> None:
        """Find the array that an address such as a.ctypes.data lies in."""
        address = int.from_bytes(as_bytes(buffer.array)[at : at + 8].tobytes(), "little")
        if not address:
            return
        owners = [each for each in self.given if holds(each, address)]
        owners = owners or [each for each in self.live if holds(each, address)]
        if not owners:
            raise _error(
                f"{pointer.name} holds an address that is in no NumPy array. Give the array "
                "itself: a list of arrays for a pointer to pointers, and a tuple for a struct."
            )
        array = max(owners, key=lambda each: each.nbytes)
        if id(array) not in self.by_address:
            target = Buffer(pointer.name, _array(pointer, array), False)
            self.by_address[id(array)] = target
            self._follow_all(target, pointer.target())
        buffer.links.append((at, self.by_address[id(array)], address - array.ctypes.data))

    @cached_property
    def live(self) -> list[Value]:
        return list(live_arrays())


def as_given(args: Any) -> list[Parameter]:
    """Stand-in parameters, for a kernel that only NVIDIA's compiler can read."""
    parameters = []
    for i, value in enumerate(args):
        if isinstance(value, np.number | np.bool_):
            parameters.append(Parameter(f"args[{i}]", "number", value.dtype, 0, False))
        elif isinstance(value, TensorMap):
            parameters.append(Parameter(f"args[{i}]", "struct", None, MAP_BYTES, False))
        elif isinstance(value, numbers.Real):
            raise _error(f"Give args[{i}] its C type, as np.int32(n) or np.float32(a) does.")
        else:
            parameters.append(Parameter(f"args[{i}]", "pointer", None, 0, False))
    return parameters


def bind_constants(program: Program, constants: Mapping[str, Any] | None) -> dict[str, Value]:
    """The bytes that the host puts at the start of each __constant__ array."""
    types = {each.name: each.type for each in program.variables if each.space == "constant"}
    bound = {}
    for name, array in (constants or {}).items():
        if name not in types:
            raise _error(f"The kernel uses no __constant__ variable called {name!r}.")
        element = types[name]
        while element.dtype is None:
            element = element.parts()[0][1]
        array = _array(
            Parameter(name, "pointer", element.dtype, 8, True), np.array(array, order="C")
        )
        if array.nbytes > types[name].size:
            raise _error(f"{name} holds {types[name].size} bytes, but was given {array.nbytes}.")
        bound[name] = as_bytes(array)
    return bound


def _array(parameter: Parameter, value: Any) -> Value:
    name, dtype = parameter.name, parameter.dtype
    if dtype is not None and dtype.hasobject:  # pointers, given as addresses
        dtype = np.dtype(np.uint64)
    if not isinstance(value, np.ndarray):
        kind = type(value).__name__
        if (cupy := sys.modules.get("cupy")) and isinstance(value, cupy.ndarray):
            kind = "a CuPy array. Use cupy.asnumpy, or cupy.RawKernel"
        raise _error(f"{name} is a pointer, so it needs a NumPy array, not {kind}.")
    given = value.dtype
    whole = dtype is not None and {dtype.kind, given.kind} <= set("iub") and given.isnative
    fits = given.itemsize == dtype.itemsize if whole else dtype is None or given == dtype
    if parameter.dtype is not None and parameter.dtype.hasobject and given.kind not in "iuV":
        raise _error(f"{name} holds pointers, so it needs a list of NumPy arrays.")
    if given.hasobject or not (fits or given.names):
        wanted = "ml_dtypes.bfloat16" if dtype == bfloat16 else f"np.{dtype or 'float32'}"
        raise _error(
            f"{name} points to {dtype or 'numbers'}, but the array holds {given}. "
            f"A GPU would misread its bytes. Convert it with .astype({wanted})."
        )
    if not value.flags.c_contiguous:
        raise _error(
            f"{name} is not contiguous, and a kernel gets only a pointer, with no memory strides. "
            "Use np.ascontiguousarray."
        )
    return value


def _number(parameter: Parameter, value: Any) -> Value:
    name, dtype = parameter.name, parameter.dtype
    if dtype is None or dtype.kind == "O":
        raise KernelError("unsupported", unsupported(f"the type of {name}").message)
    if not isinstance(value, numbers.Real | np.bool_ | bfloat16):
        raise _error(f"{name} is one {dtype}, so it needs a number, not {type(value).__name__}.")
    if dtype.kind in "iub":
        low, high = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
        if not isinstance(value, numbers.Integral | np.bool_) or not low <= int(value) <= high:
            raise _error(f"{name} is one {dtype}, which cannot hold {value}.")
    return dtype.type(value)


def _error(message: str) -> KernelError:
    return KernelError("arguments", message)

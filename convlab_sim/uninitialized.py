"""Values that come from a variable or a cell that nothing has written.

Reading one is harmless if the result is thrown away. So the value goes on, marked with its origin,
and is a fault only when it reaches global memory, an address or a branch.

In a register such a value is an `Uninitialized`. Bytes are uint8 if all are sound, and else int64
with each one's origin above it, so that NumPy moves the origins wherever it moves the bytes.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce

import numpy as np

from convlab_sim.arithmetic import select
from convlab_sim.errors import Fault, SourceLine
from convlab_sim.ir import Value

# An origin is one number: the read's number | a byte offset | the thread that read.
THREAD_BITS, OFFSET_BITS = 16, 24

# Given a byte offset and a thread, what the thread did, and advice.
Explain = Callable[[int, int], tuple[str, str]]


@dataclass(slots=True)
class Uninitialized:
    value: Value
    origins: Value  # for each thread; 0 where the value is sound
    by_byte: Value = None  # of a register that is only moved, and so may hold one sound half


def unwrap(value: Value) -> Value:
    return value.value if type(value) is Uninitialized else value


def origins_of(value: Value) -> Value:
    return value.origins if type(value) is Uninitialized else 0


def wrap(value: Value, origins: Value) -> Value:
    return Uninitialized(value, origins) if np.any(origins) else value


def propagate(function: Callable[..., Value], *operands: Value) -> Value:
    """Apply arithmetic, whose result is uninitialized wherever an operand that it uses is."""
    values, origins = list(map(unwrap, operands)), list(map(origins_of, operands))
    if function is select:
        origins[:2] = [select(origins[0], origins[1], values[2])]
    return wrap(function(*values), reduce(np.maximum, origins))


def wrap_bytes(data: Value, origins: Value) -> Value:
    return origins << 8 | data if origins.any() else data


def unwrap_bytes(data: Value) -> Value:
    return data.astype(np.uint8, order="C", copy=False)


class BadReads:
    """The places in the source where a batch has read something uninitialized."""

    def __init__(self) -> None:
        self.places: dict[object, tuple[int, SourceLine | None, Explain]] = {}

    def origins(
        self, key: object, line: SourceLine | None, explain: Explain, offsets: Value, threads: Value
    ) -> Value:
        number, *_ = self.places.setdefault((key, line), (len(self.places) + 1, line, explain))
        return (number << OFFSET_BITS | offsets) << THREAD_BITS | threads

    def check(self, origins: Value, use: str, here: SourceLine | None) -> None:
        if not origins.any():
            return
        rest, thread = divmod(int(origins[origins > 0][0]), 2**THREAD_BITS)
        number, offset = divmod(rest, 2**OFFSET_BITS)
        _, line, explain = list(self.places.values())[number - 1]
        message, advice = explain(offset, thread)
        if here and here != line:
            advice = f"The value reaches {use} on line {here.number}. {advice}"
        raise Fault("uninitialized", message, thread, advice.strip(), line)

"""What an answer gives back, as plain data that can leave a student's process as JSON."""

import base64
import json
from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np

from convlab.checks.compare import as_numbers
from convlab.checks.display import MOST_CHARACTERS

MOST_VALUES = 5_000_000  # in anything that is copied
MOST_SPARE_VALUES = 20_000  # in a result, beyond ten times as many as are right
MOST_DEPTH = 40


class BadReply(Exception):
    """A student's process sent something other than the data that it was asked for."""


@dataclass(frozen=True, repr=False)
class Opaque:
    """Stands for an object that is not data, and so equals no right value."""

    text: str
    kind: str = "object"  # or "function", or "huge"
    shape: tuple[int, ...] = ()

    def __repr__(self) -> str:
        return self.text


def as_data(value: Any) -> Any:
    """A copy made of None, numbers, strings, lists, tuples, dicts and arrays of numbers."""
    if count_values(value, MOST_VALUES) > MOST_VALUES:
        return Opaque("<a huge value>", "huge", tuple(map(int, getattr(value, "shape", ()))))
    return _copied(value, MOST_DEPTH)


def _copied(value: Any, depth: int) -> Any:
    if value is None or type(value) in (bool, int, float, Opaque):
        return value
    if isinstance(value, str):
        return str(value)
    if isinstance(value, list | tuple) and depth:
        items = [_copied(item, depth - 1) for item in value]
        return items if isinstance(value, list) else tuple(items)
    if isinstance(value, Mapping) and depth:
        return {_key(key): _copied(item, depth - 1) for key, item in value.items()}
    if (numbers := as_numbers(value)) is not None:
        return numbers.copy() if numbers.ndim else numbers[()]
    return Opaque(repr(value)[:MOST_CHARACTERS], "function" if callable(value) else "object")


def _key(key: Any) -> Any:
    return _copied(key, 2) if isinstance(key, str | int | float | tuple | np.number) else repr(key)


def to_json(data: Any) -> str:
    """Encode what `as_data` gave."""
    return json.dumps(_tagged(data))


def _tagged(data: Any) -> Any:
    if isinstance(data, np.ndarray | np.generic):
        return {"array": [data.dtype.str, data.shape, base64.b64encode(data.tobytes()).decode()]}
    if isinstance(data, list):
        return [_tagged(item) for item in data]
    if isinstance(data, tuple):
        return {"tuple": [_tagged(item) for item in data]}
    if isinstance(data, dict):
        return {"dict": [_tagged(list(pair)) for pair in data.items()]}
    if isinstance(data, Opaque):
        return {"opaque": [data.text, data.kind, data.shape]}
    return data


def from_json(text: str) -> Any:
    """Decode `to_json`'s text. It builds only data, whoever wrote the text."""
    try:
        return json.loads(text, object_hook=_untagged)
    except (ValueError, TypeError, LookupError, RecursionError, OverflowError) as error:
        raise BadReply(repr(error)) from error


def _untagged(tagged: dict[str, Any]) -> Any:
    [(tag, parts)] = tagged.items()
    if tag == "array":
        dtype, shape, encoded = parts
        if np.dtype(dtype).kind not in "biuf":
            raise ValueError("an array must hold real numbers")
        array = np.frombuffer(base64.b64decode(encoded), dtype).reshape(shape).copy()
        return array if array.ndim else array[()]
    if tag == "opaque":
        return Opaque(str(parts[0]), str(parts[1]), tuple(map(int, parts[2])))
    return {"tuple": tuple, "dict": dict}[tag](parts)


def is_huge(got: object, right: object) -> bool:
    if isinstance(got, Opaque):
        return got.kind == "huge"
    most = MOST_SPARE_VALUES + 10 * count_values(right, 10**9)
    return count_values(got, most) > most


def count_values(value: Any, most: int) -> int:
    """How many values a result holds, without looking at more than `most` of them."""
    count, waiting = 0, deque([value])
    while waiting and count <= most:
        value = waiting.popleft()  # the outer lists first, whose lengths soon add up
        if isinstance(shape := getattr(value, "shape", None), tuple):
            count += prod(shape)
        elif isinstance(value, int) and value.bit_length() > 1000:  # too long for a float
            count += most + 1
        elif isinstance(value, range):
            count += len(value[: most + 1])
        elif isinstance(value, str | bytes):
            count += 1 + len(value)
        elif isinstance(value, list | tuple | set | Mapping):
            count += 1 + len(value)
            if count <= most:
                waiting += value.values() if isinstance(value, Mapping) else value
        else:
            count += 1
    return count

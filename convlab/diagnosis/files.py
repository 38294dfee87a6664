"""Read arrays from files: .npy, .npz, safetensors, numbers as text, and raw dumps.

Nothing is unpickled. A raw dump records neither its shape nor its type, so it is read only once
something else says how many values it holds.
"""

import json
import re
import zipfile
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from math import prod
from pathlib import Path
from tokenize import TokenError
from typing import TypeVar

import numpy as np
import safetensors

from convlab.core.layouts import Array, Shape
from convlab.diagnosis.words import listed

T = TypeVar("T")

DAMAGE = (
    ValueError,
    EOFError,
    MemoryError,
    RuntimeError,  # a zip file that seems encrypted, or of an unknown version
    TokenError,
    zipfile.BadZipFile,
    zlib.error,
    safetensors.SafetensorError,
)
MOST_BYTES, MOST_TEXT_BYTES = 2**30, 2**25
TYPES = ["float64", "float32", "float16", "bfloat16", "int64", "int32", "int16", "int8", "uint8"]
SAFETENSORS_TYPES = dict(
    zip(["F64", "F32", "F16", "BF16", "I64", "I32", "I16", "I8", "U8"], TYPES, strict=True)
)
ARCHIVES, TEXT = (".npz", ".safetensors"), (".txt", ".csv", ".tsv", ".json")
RAW = (".bin", ".raw", ".dat", ".data", ".dump", "")


@dataclass(frozen=True)
class File:
    """A path, which may end in `:name` for one array of several, and what the user says of it."""

    path: Path
    shape: Shape | None = None
    dtype: str | None = None

    def __post_init__(self) -> None:
        if self.dtype not in (None, *TYPES):
            raise ValueError(f"A type is {listed(TYPES, 'or')}, not {self.dtype!r}.")


@dataclass(frozen=True)
class Dump:
    """The bytes of a raw file. They are little-endian."""

    file: File
    data: bytes

    def readings(self, count: int) -> dict[str, Array]:
        """The flat array for each type of which the dump holds `count` values."""
        sized = [name for name in TYPES if itemsize(name) * count == len(self.data)]
        if self.file.dtype:
            sized = [name for name in sized if name == self.file.dtype]
        found = {name: from_bytes(self.data, name) for name in sized}
        if len(found) == 2 and itemsize(sized[0]) >= 4:  # integers read as floats are NaN or tiny
            floats = found[sized[0]]
            are_integers = floats.any() and not np.any(abs(floats) > 1e-30)
            del found[sized[0 if are_integers else 1]]
        return found

    def read(self, count: int, like: str = "") -> Array:
        """The one reading that fits. Of several, that is the one whose type is `like`."""
        found = self.readings(count)
        if like in found:
            return found[like]
        if len(found) == 1:
            return found.popitem()[1]
        problem = f"{self.file.path} has {len(self.data):,} bytes"
        if found:
            raise ValueError(f"{problem}: {count:,} values of {listed([*found], 'or')}. Say which.")
        if self.file.dtype:
            needed = count * itemsize(self.file.dtype)
            problem += f", but {count:,} values of {self.file.dtype} take {needed:,}"
        if fitting := [name for name in TYPES if itemsize(name) * count == len(self.data)]:
            raise ValueError(f"{problem}. The size would fit {listed(fitting, 'or')}.")
        raise ValueError(
            f"{problem}. No type makes that {count:,} values. Check the shape, and that the file "
            'has no header and was opened with "wb": on Windows, "w" adds bytes.'
        )


def itemsize(name: str) -> int:
    return 2 if name == "bfloat16" else np.dtype(name).itemsize


def from_bytes(data: bytes, name: str) -> Array:
    if name == "bfloat16":  # the upper half of a float32
        return (np.frombuffer(data, "<u2").astype(np.uint32) << 16).view(np.float32)
    return np.frombuffer(data, np.dtype(name).newbyteorder("<"))


def read(file: File) -> Array | Dump:
    """The file's array, or a `Dump` if it is raw and has no shape yet."""
    path = file.path.expanduser()
    member = re.fullmatch(r"(.*\.(?:npz|safetensors)):(.+)", str(path), re.IGNORECASE)
    if member or path.suffix.lower() in ARCHIVES:
        path = Path(member[1]) if member else path
        arrays = read_archive(path)
        name = member[2] if member else next(iter(arrays), "") if len(arrays) == 1 else None
        if name not in arrays:
            names = listed([*arrays][:8] or ["nothing"])
            raise ValueError(f"{path} holds {names}. Name one array: {path}:NAME.")
        array = arrays[name]
    elif _contents(path, 6) == np.lib.format.MAGIC_PREFIX or path.suffix.lower() == ".npy":
        array = _loaded(path, lambda: np.array(np.lib.format.open_memmap(path, "r")))
    elif path.suffix.lower() in TEXT or re.fullmatch(rb"[-+.,;\deE\s]{16,}", _contents(path, 256)):
        array = _from_text(path)
    elif path.suffix.lower() in RAW or file.dtype or path.suffix[1:].lower() in TYPES:
        dump = Dump(file, _contents(path))
        if file.shape is None:
            return dump
        array = dump.read(prod(file.shape))
    else:
        raise ValueError(
            f"{path} is not .npy, .npz, .safetensors, .txt, .csv or .bin. If it is a raw dump, "
            "give its type. A pickle, as torch.save writes, could run code: use numpy.save."
        )
    if file.shape is not None and array.size != prod(file.shape):
        raise ValueError(
            f"{path} holds {array.size:,} values, which is not the shape {file.shape}."
        )
    return array if file.shape is None else array.reshape(file.shape)


def read_archive(path: Path) -> dict[str, Array]:
    """The arrays of an .npz or a .safetensors file, by name."""

    def npz() -> dict[str, Array]:
        with zipfile.ZipFile(path) as archive:
            _check_size(path, sum(each.file_size for each in archive.infolist()), MOST_BYTES)
        with np.load(path, allow_pickle=False) as arrays:
            return dict(arrays)

    def tensors() -> dict[str, Array]:
        return {
            name: from_bytes(t["data"], SAFETENSORS_TYPES[t["dtype"]]).reshape(t["shape"])
            for name, t in sorted(safetensors.deserialize(_contents(path)))  # type: ignore[no-untyped-call]
            if t["dtype"] in SAFETENSORS_TYPES
        }

    _contents(path, 1)
    return _loaded(path, npz if path.suffix.lower() == ".npz" else tensors)


def _loaded(path: Path, load: Callable[[], T]) -> T:
    try:
        return load()
    except DAMAGE as error:
        raise ValueError(f"{path} cannot be read as arrays of numbers: {error}") from error


def _contents(path: Path, count: int = -1) -> bytes:
    if not path.is_file():
        raise FileNotFoundError(f"There is no file {path}.")
    _check_size(path, path.stat().st_size, MOST_BYTES)
    with path.open("rb") as stream:
        if data := stream.read(count):
            return data
    raise ValueError(f"{path} is empty.")


def _check_size(path: Path, size: int, most: int) -> None:
    if size > most:
        raise ValueError(f"{path} holds {size:,} bytes, past the limit of {most:,}. Save a part.")


def _from_text(path: Path) -> Array:
    """Numbers as `print`, `printf`, JSON or a spreadsheet leaves them. Brackets give the shape."""
    _check_size(path, path.stat().st_size, MOST_TEXT_BYTES)
    data = _contents(path)
    text = data.decode(json.detect_encoding(data), "replace")
    text = re.sub(
        r"(#(?![A-Z/]+[0!?]*[!?A])|//).*|^\s*(array|tensor)\(|(,\s*\w+=.*)?\)\s*$", "", text
    )
    rows = []
    for count, line in enumerate(text.splitlines(), 1):
        where = f"{path}, line {count}"
        if re.search(r"\d,\d", line) and re.search(r'\d[; \t]+[-\d]|"-?\d+,\d', line):
            raise ValueError(f"{where}: a comma may be a decimal mark here. Write 1.5, not 1,5.")
        if re.search(r"(^|[,;]) *[,;] *[-\d]", line):
            raise ValueError(f"{where}: a cell is empty.")
        rows.append([_number(word, where) for word in re.findall(r'[^\s,;"\[\]{}]+', line)])
    rows = [row for row in rows if row]
    if not rows:
        raise ValueError(f"{path} holds no numbers.")
    values = np.array([value for row in rows for value in row])
    if re.search("[.eEnN]", text) is None and abs(values).max() < 2**53:
        values = values.astype(np.int64)
    depths = np.cumsum([1 if each in "[{" else -1 for each in re.findall(r"[\[\]{}]", text)])
    if len(depths) > 2 and np.count_nonzero(depths == 0) == 1:  # lists at each depth
        lists = np.bincount(depths[np.diff(depths, prepend=0) > 0])[1:].tolist()
        shape = [inner // outer for outer, inner in pairwise([*lists, len(values)])]
        return values.reshape(shape) if prod(shape) == len(values) else values
    is_table = len(rows) > 1 and {len(row) for row in rows} == {len(rows[0])} != {1}
    return values.reshape(len(rows), -1) if is_table else values


def _number(word: str, where: str) -> float:
    try:
        return float(re.sub(r"(?<=[\d.])[fF]$", "", word))
    except ValueError:
        advice = "Print every value." if word == "..." else "Remove any header or labels."
        raise ValueError(f"{where}: {word[:40]!r} is not a number. {advice}") from None

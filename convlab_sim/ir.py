"""Read the part of LLVM's text format that Clang writes at -O0: types, values, instructions."""

import operator
import re
import struct
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from ml_dtypes import bfloat16

from convlab_sim.errors import Fault, unsupported

# A NumPy array with one entry a thread, or a NumPy scalar where all the threads agree.
# Integers are held signed, pointers as int64, and a struct as a tuple of its fields.
Value: TypeAlias = Any

OFFSET_BITS = 48  # a pointer is (the number of its array << OFFSET_BITS) + a byte offset

MAX_OFFSET = 2**42  # no index moves a pointer by more bytes, so that it never reaches another array

LOCAL = r'%(?:"[^"]*"|[-\w.$]+)'  # a register or a label
TOKEN = re.compile(r'[%@c]?"[^"]*"|[%@!#]?[-+\w.$]+|\S')
SCALARS: dict[str, Any] = {"i1": "?", "i8": "i1", "i16": "i2", "i32": "i4", "i64": "i8"}
SCALARS |= {"ptr": "i8", "half": "f2", "bfloat": bfloat16, "float": "f4", "double": "f8"}
TYPE_START = re.compile(r"[%\[{<].*|i\d+|ptr|float|double|void|half|bfloat")
VALUE_START = re.compile(
    r'[-%@\d\[{<].*|c".*|true|false|null|undef|poison|zeroinitializer'
    r"|getelementptr|addrspacecast|ptrtoint|inttoptr|asm|add|sub|xor"
)


def unescape(text: str) -> bytes:
    """Decode LLVM's strings, where a backslash and two hexadecimal digits stand for a byte."""
    return re.sub(
        rb"\\(\w\w|\\)", lambda m: b"\\" if m[1] == b"\\" else bytes([int(m[1], 16)]), text.encode()
    )


@dataclass(frozen=True)
class Type:
    size: int = 0
    align: int = 1
    dtype: Any = None  # of a scalar
    element: "Type | None" = None  # of an array
    count: int = 0
    fields: tuple[tuple[int, "Type"], ...] = ()  # of a struct, each with its offset

    def parts(self) -> tuple[tuple[int, "Type"], ...]:
        if self.element:
            return tuple((i * self.element.size, self.element) for i in range(self.count))
        return self.fields

    def shape_and_itemsize(self) -> tuple[tuple[int, ...], int]:
        if self.element is None:
            return (), self.size
        shape, itemsize = self.element.shape_and_itemsize()
        return (self.count, *shape), itemsize

    @cached_property
    def padding(self) -> Value:
        """For each byte, whether it lies between or after a struct's fields. None if none does."""
        flags = self._gaps()
        return flags if flags.any() else None

    def _gaps(self) -> Value:
        if self.element:
            return np.tile(self.element._gaps(), self.count)
        flags = np.full(self.size, self.dtype is None)
        for offset, part in self.fields:
            flags[offset : offset + part.size] = part._gaps()
        if len(self.fields) > 1 and part.element and part.element.size == 1:
            flags[offset:] = True  # how Clang pads a struct to its __align__
        return flags


class Operand(NamedTuple):
    type: Type
    register: str | None = None  # None for a constant
    constant: Value = None
    subscripts: "Subscripts" = ()  # of a constant address


Subscripts: TypeAlias = tuple[tuple[Operand, int], ...]  # tile[i][j]: each index and its bound


@dataclass
class Names:
    """What a module's names stand for. A global gets its array's number at its first mention."""

    structs: dict[str, str]
    globals: list[str] = field(default_factory=list)

    def address(self, symbol: str) -> Value:
        if symbol not in self.globals:
            self.globals.append(symbol)
        return np.int64(self.globals.index(symbol) + 1 << OFFSET_BITS)


class Reader:
    """A cursor over the tokens of one line."""

    def __init__(self, text: str, names: Names) -> None:
        self.tokens = ["", *reversed(TOKEN.findall(text))]
        self.names = names

    def peek(self) -> str:
        return self.tokens[-1]

    def take(self) -> str:
        if not self.peek():
            raise unsupported("this construct")
        return self.tokens.pop()

    def accept(self, token: str) -> bool:
        return self.peek() == token and bool(self.take())

    def skip_to(self, start: re.Pattern[str]) -> None:
        """Pass over flags and attributes, such as nsw, align 4 and dereferenceable(16)."""
        while not start.fullmatch(self.peek()):
            if self.take() == "align":
                self.take()
            elif self.accept("("):
                self.skip_past(")")

    def skip_past(self, token: str) -> None:
        while self.take() != token:
            pass

    def type(self) -> Type:
        self.skip_to(TYPE_START)
        token = self.take()
        if token in SCALARS:
            dtype = np.dtype(SCALARS[token])
            return Type(dtype.itemsize, dtype.itemsize, dtype)
        if token in self.names.structs:
            return Reader(self.names.structs[token], self.names).type()
        if token == "[":
            count = int(self.take())
            element = self.type()
            self.take()
            return Type(count * element.size, element.align, element=element, count=count)
        if token == "{" or (token == "<" and self.accept("{")):
            return self._struct(packed=token == "<")
        if token == "void":
            return Type()
        raise unsupported("Clang's vector types" if token == "<" else f"the type {token}")

    def _struct(self, packed: bool) -> Type:
        fields, size, align = [], 0, 1
        while not self.accept("}"):
            part = self.type()
            if not packed:
                size, align = size + -size % part.align, max(align, part.align)
            fields.append((size, part))
            size += part.size
        self.accept(">")
        return Type(size + -size % align, align, fields=tuple(fields))

    def operand(self, type: Type | None = None) -> Operand:
        """The next value, with its type before it unless that is given."""
        type = type or self.type()
        self.skip_to(VALUE_START)
        token = self.take()
        if token[0] == "%":
            return Operand(type, token)
        if token[0] == "@":
            return Operand(type, constant=self.names.address(token))
        if token in ("addrspacecast", "ptrtoint", "inttoptr"):
            self.take()
            inner = self.operand()
            self.type()
            if self.accept("addrspace"):
                self.skip_past(")")
            self.take()
            return inner._replace(type=type, constant=inner.constant.astype(type.dtype))
        if token in ("add", "sub", "xor"):  # on an address that is known only now
            self.skip_past("(")
            left, right, _ = self.operand(), self.operand(), self.take()
            return Operand(type, constant=getattr(operator, token)(left.constant, right.constant))
        if token == "getelementptr":
            self.skip_past("(")
            (base, offset, _, subscripts), _ = self.element_address({}), self.take()
            return Operand(type, None, base.constant + offset, subscripts)
        return Operand(type, constant=self._constant(token, type))

    def _constant(self, token: str, type: Type) -> Value:
        if type.dtype is None:  # an initialiser, as bytes
            data = bytearray(type.size)
            if token.startswith('c"'):
                data[:] = unescape(token[2:-1])
            elif token in "[{<":
                self.accept("{" if token == "<" else "?")
                for offset, part in type.parts():
                    data[offset : offset + part.size] = self.operand().constant.tobytes()
                self.take()
                self.accept(">")
            return np.frombuffer(data, np.uint8)
        if token in ("undef", "poison"):
            raise Fault("unsupported", "The result is undefined, as that of 1 / 0 or 1 << 40 is.")
        token = {"true": "1", "false": "0", "null": "0", "zeroinitializer": "0"}.get(token, token)
        if token.startswith(("0xH", "0xR")):  # the bits of a half, or of a bfloat16
            return np.uint16(int(token[3:], 16)).view(type.dtype)
        if type.dtype.kind == "f":
            in_hex = token.startswith("0x")
            number = struct.unpack(">d", int(token, 16).to_bytes(8))[0] if in_hex else token
            return type.dtype.type(float(number))
        return type.dtype.type(int(token))

    def element_address(
        self, known: dict[str | None, Subscripts]
    ) -> tuple[Operand, int, list[tuple[Operand, int]], Subscripts]:
        """Read a getelementptr, which is a base + an offset + terms of index * bytes.

        Return those three and its subscripts, after its base's in `known`. Pointer arithmetic has
        none, since it knows no bound.
        """
        type, base = self.type(), self.operand()
        indices = []
        while self.accept(",") and TYPE_START.fullmatch(self.peek()):
            indices.append(self.operand())
        terms, offset, subscripts = [(indices[0], type.size)], 0, []
        for index in indices[1:]:
            if type.element:
                subscripts.append((index, type.count))
                type = type.element
                terms.append((index, type.size))
            else:
                start, type = type.fields[index.constant]
                offset += start
        offset += sum(int(index.constant) * size for index, size in terms if not index.register)
        offset = max(-MAX_OFFSET, min(offset, MAX_OFFSET))
        variable = [(index, size) for index, size in terms if index.register]
        earlier = known.get(base.register, base.subscripts)
        return base, offset, variable, (*earlier, *subscripts) if indices[1:] else ()

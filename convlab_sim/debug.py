"""Clang's debug records: source lines, variables' names, and the C types that the IR forgets."""

import re
from functools import cache, cached_property
from typing import Any, NamedTuple

import numpy as np
from ml_dtypes import bfloat16

from convlab_sim.errors import SourceLine
from convlab_sim.ir import unescape
from convlab_sim.source import Lines

DTYPE_KINDS = {"float": "f", "boolean": "b", "signed": "i", "unsigned": "u"}
QUALIFIERS = ("typedef", "const_type", "volatile_type", "restrict_type", "enumeration_type")


class Parameter(NamedTuple):
    """A parameter of the kernel, or a part of one."""

    name: str
    form: str  # "pointer", "number" or "struct"
    dtype: Any  # of the number, or of all the numbers pointed to; None if they differ
    size: int  # in bytes
    const: bool  # whether it points to const
    debug: "DebugInfo | None" = None
    type: str = ""  # the record of the struct, or of what is pointed to

    def target(self) -> "Parameter | None":
        """What a pointer points to, if that is known."""
        known = self.debug and self.debug.field(self.type, "size")
        return self.debug.parameter(self.name, self.type) if self.debug and known else None

    def members(self) -> dict[str, tuple[int, "Parameter"]]:
        """A struct's members or an array's elements by name, each with its offset."""
        return self.debug.members(self) if self.debug and self.form == "struct" else {}

    def part_at(self, offset: int) -> "Parameter":
        """The member that holds a byte, such as `tile.rows[3][0]`."""
        part = self
        while inside := [each for each in part.members().values() if each[0] <= offset]:
            start, part = max(inside, key=lambda each: each[0])
            offset -= start
        return part

    def pointers(self) -> list[tuple[int, "Parameter"]]:
        """Every pointer in a value of this type, with its offset."""
        if self.form == "pointer":
            return [(0, self)]
        if self.dtype is not None and not self.dtype.hasobject:
            return []
        parts = self.members().values()
        return [(start + at, each) for start, part in parts for at, each in part.pointers()]


class DebugInfo:
    def __init__(self, ir: str, lines: Lines) -> None:
        self.records = dict(re.findall(r"^(!\d+) = (.*)", ir, re.MULTILINE))
        self.lines = lines
        self.field = cache(self._field)

    def _field(self, record: str | None, key: str) -> str:
        found = re.search(rf'[( ]{key}: (?:"([^"]*)"|([^,)]+))', self.records.get(record or "", ""))
        return unescape(found[1] or found[2] or "").decode(errors="replace") if found else ""

    def line(self, location: str | None) -> SourceLine | None:
        """Find a location's source line. In the prelude it is None, so the caller is blamed."""
        file = self.field(self.field(self.field(location, "scope"), "file"), "filename")
        return self.lines.get((file, int(self.field(location, "line") or 0)))

    def loop_line(self, loop: str | None) -> SourceLine | None:
        return self.line("".join(self._items(loop)[1:2]))

    def is_return(self, location: str | None) -> bool:
        line, column = self.line(location), int(self.field(location, "column") or 1)
        return bool(line and re.match(rb"return\b", line.text.encode()[column - 1 :]))

    @cached_property
    def cast_alignments(self) -> dict[int, int]:
        """The alignment, by size, of each aligned struct that the source casts memory to.

        `*(float4*)&tile[i]` moves 16 bytes at once, but Clang marks it with a float's alignment.
        """
        unit = next(key for key, text in self.records.items() if "!DICompileUnit(" in text)
        alignments = {}
        for cast in self._items(self.field(unit, "retainedTypes")):
            type, _ = self._unqualified(cast)
            if self._tag(type) == "pointer_type":
                type, _ = self._unqualified(self.field(type, "baseType"))
            if align := self.field(type, "align"):
                alignments[int(self.field(type, "size")) // 8] = int(align) // 8
        return alignments

    def parameters(self, function: str) -> list[Parameter]:
        own = [key for key, text in self.records.items() if f"scope: {function}," in text]
        names = {self.field(key, "arg"): self.field(key, "name") for key in own}
        types = self._items(self.field(self.field(function, "type"), "types"))
        return [
            self.parameter(names.get(str(i + 1)) or f"args[{i}]", type)
            for i, type in enumerate(types)
        ]

    def parameter(self, name: str, type: str) -> Parameter:
        type, _ = self._unqualified(type)
        size, tag = int(self.field(type, "size") or 0) // 8, self._tag(type)
        form, const = "struct" if tag else "number", False
        if tag in ("pointer_type", "reference_type"):
            form, (type, const) = "pointer", self._unqualified(self.field(type, "baseType"))
        dtypes = self._dtypes(type)
        dtype = dtypes.pop() if len(dtypes) == 1 else None
        return Parameter(name, form, dtype, 8 if form == "pointer" else size, const, self, type)

    def struct(self, name: str, size: int) -> Parameter | None:
        """Find a struct by its name and size. An extern __shared__ array has no record to ask."""
        for key, text in self.records.items():
            matches = re.search(rf'name: "{name}[<"].* size: {8 * size},', text)
            if matches and "DICompositeType" in text:
                return self.parameter("", key)
        return None

    def members(self, whole: Parameter) -> dict[str, tuple[int, Parameter]]:
        if self._tag(whole.type) == "array_type":
            item = self.parameter(whole.name, self.field(whole.type, "baseType"))
            ranges = self._items(self.field(whole.type, "elements"))
            shape = [int(self.field(each, "count") or 0) for each in ranges]
            names = ["".join(f"[{i}]" for i in index) for index in np.ndindex(*shape)]
            return {
                str(i): (i * item.size, item._replace(name=whole.name + name))
                for i, name in enumerate(names)
            }
        members = {}
        for each in self._items(self.field(whole.type, "elements")):
            name, flags = self.field(each, "name"), self.field(each, "flags")
            if self._tag(each) in ("member", "inheritance") and not re.search("Static|Bit", flags):
                member = self.parameter(f"{whole.name}.{name}", self.field(each, "baseType"))
                members[name or each] = int(self.field(each, "offset") or 0) // 8, member
        return members

    def _dtypes(self, type: str) -> set[Any]:
        """The types of the numbers inside a type. A pointer counts as object."""
        type, _ = self._unqualified(type)
        if encoding := self.field(type, "encoding"):
            if self.field(type, "name") == "__bf16":
                return {np.dtype(bfloat16)}
            kind = DTYPE_KINDS.get(encoding.split("_")[2], "u")
            size = int(self.field(type, "size")) // 8
            return {np.dtype(f"{kind}{size}" if size <= 8 else object)}
        if self._tag(type) == "pointer_type":
            return {np.dtype(object)}
        if self._tag(type) in ("array_type", "member", "inheritance"):
            return self._dtypes(self.field(type, "baseType"))
        members = self._items(self.field(type, "elements"))
        return {dtype for member in members for dtype in self._dtypes(member)}

    def _unqualified(self, type: str) -> tuple[str, bool]:
        const = False
        while self._tag(type) in QUALIFIERS:
            const |= self._tag(type) == "const_type"
            type = self.field(type, "baseType")
        return type, const

    def _tag(self, type: str) -> str:
        return self.field(type, "tag").removeprefix("DW_TAG_")

    def _items(self, record: str | None) -> list[str]:
        return re.findall(r"!\d+", self.records.get(record or "", ""))

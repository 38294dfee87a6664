"""Pickle objects for a machine that lacks the file which defined them.

A function that cannot be imported there travels as its own source, with only the names that it
uses. Unlike bytecode, source runs on any version of Python.
"""

import ast
import inspect
import io
import pickle
import sys
from collections.abc import Collection
from copy import deepcopy
from importlib import import_module
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import cloudpickle  # type: ignore[import-untyped]
import numpy as np

from convlab.checks.watch import names_in
from convlab.core.layouts import Array

DECLARED = "convlab.declared."


class _ByValue(cloudpickle.Pickler):  # type: ignore[misc]
    def reducer_override(self, value: Any) -> Any:
        if type(value) is np.ndarray and value.size and not value.flags.c_contiguous:
            return _with_strides, (value.copy(), value.strides)
        return super().reducer_override(value)


def by_value(value: object) -> bytes:
    """Pickle for another process of this Python, with the functions of cells and declarations."""
    file = io.BytesIO()
    _ByValue(file).dump(value)
    return file.getvalue()


class Packer(pickle.Pickler):
    """`secrets` are the functions' code and the classes that must not travel."""

    def __init__(self, secrets: Collection[object] = ()) -> None:
        self._file = io.BytesIO()
        super().__init__(self._file, protocol=5)
        self._secrets = secrets
        self.packed: set[object] = set()

    def pack(self, value: object) -> bytes:
        self.dump(value)
        return self._file.getvalue()

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, ModuleType):
            return import_module, (value.__name__,)
        if type(value) is np.ndarray and value.size and not value.flags.c_contiguous:
            return _with_strides, (value.copy(), value.strides)
        is_declared = str(getattr(value, "__module__", "")).startswith(DECLARED)
        if isinstance(value, FunctionType) and (is_declared or "<" in value.__qualname__):
            self._allow(value.__code__, value.__name__)
            node = _function_node(value.__code__)
            used = _names(node) & names_in(value.__code__) & value.__globals__.keys()
            names = {name: value.__globals__[name] for name in sorted(used)}
            names |= inspect.getclosurevars(value).nonlocals
            state = names, value.__defaults__, value.__kwdefaults__, vars(value)
            return _define, (_bare(node), {}), state, None, None, _fill
        if isinstance(value, type) and is_declared:
            self._allow(value, value.__name__)
            module = vars(sys.modules[value.__module__])
            classes = (n for n in _nodes(module["__file__"]) if isinstance(n, ast.ClassDef))
            definition = next(each for each in classes if each.name == value.__name__)
            used = _names(definition) & module.keys() - {value.__name__}
            return _define, (ast.unparse(definition), {name: module[name] for name in sorted(used)})
        if is_declared and hasattr(value, "__wrapped__"):  # such as by `functools.cache`
            return deepcopy, (value.__wrapped__,)
        return NotImplemented

    def _allow(self, definition: object, name: str) -> None:
        if definition in self._secrets:
            raise pickle.PicklingError(
                f"it would hand out `{name}`, which is part of a reference. Only `cases`, "
                "`mistakes` and a budget's `limit` may use that"
            )
        self.packed.add(definition)


def _nodes(file: str) -> list[ast.AST]:
    return list(ast.walk(ast.parse(Path(file).read_bytes())))


def _names(node: ast.AST) -> set[str]:
    return {each.id for each in ast.walk(node) if isinstance(each, ast.Name)}


def _function_node(code: CodeType) -> ast.FunctionDef | ast.Lambda:
    """The syntax tree of a function. Of several lambdas, the innermost that holds its code."""
    spans = [
        ((line, column), (end_line, end_column))
        for line, end_line, column, end_column in code.co_positions()
        if line and end_column
    ]

    def is_it(node: Any) -> bool:
        if isinstance(node, ast.FunctionDef):
            first_line = min([node.lineno, *(each.lineno for each in node.decorator_list)])
            return (node.name, first_line) == (code.co_name, code.co_firstlineno)
        if not isinstance(node, ast.Lambda) or code.co_name != "<lambda>":
            return False
        body: Any = node.body
        first, last = (body.lineno, body.col_offset), (body.end_lineno, body.end_col_offset)
        starts_here = node.lineno == code.co_firstlineno
        return starts_here and all(first <= start and end <= last for start, end in spans)

    found: list[Any] = list(filter(is_it, _nodes(code.co_filename)))
    node: ast.FunctionDef | ast.Lambda = found[-1]
    return node


def _bare(node: ast.FunctionDef | ast.Lambda) -> str:
    """The source, without what runs once at the definition. Defaults travel as values."""
    node.args.defaults, node.args.kw_defaults = [], [None] * len(node.args.kwonlyargs)
    if isinstance(node, ast.FunctionDef):
        node.decorator_list = []
    return ast.unparse(node)


# Sealed files name the three functions below, so their names and arguments are a stored format.


def _define(source: str, names: dict[str, Any]) -> Any:
    names = names | {"__name__": __name__}
    source = f"defined = {source}" if source.startswith("lambda") else source
    exec(f"from __future__ import annotations\n{source}", names)
    return names[getattr(ast.parse(source).body[0], "name", "defined")]


def _fill(function: FunctionType, state: tuple[Any, ...]) -> None:
    names, function.__defaults__, function.__kwdefaults__, attributes = state
    function.__globals__.update(names)
    vars(function).update(attributes)


def _with_strides(values: Array, strides: tuple[int, ...]) -> Array:
    """A copy of `values` with these memory strides, which pickle would not keep."""
    reaches = np.multiply(np.subtract(values.shape, 1), strides)
    memory = bytearray(int(abs(reaches).sum()) + values.itemsize)
    view = np.ndarray(values.shape, values.dtype, memory, -reaches.clip(max=0).sum(), strides)
    view[...] = values
    return view

"""Run a kernel with edited text.

Compiling takes far longer than running, so many edits share one program. In it, each formula or
statement that has edits is a choice between them, which a `__constant__` array makes at run time.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext, suppress
from copy import deepcopy
from functools import cache, partial
from typing import Any

import numpy as np

from convlab.checks.cases import Case
from convlab.checks.kernel import run_by
from convlab.checks.limits import captured_output
from convlab.checks.search.syntax import (
    Change,
    Code,
    Edit,
    Node,
    Splice,
    edited_part,
    edited_text,
    precedence,
    spliced,
)
from convlab_sim import KernelError, simulate

BATCH = 150  # changes in one program


class EditedKernel:
    """Simulates a kernel with a change made to its source."""

    # In lines of Python: the search's work, a compilation's, and an edit's in a shared program.
    work, compiling, editing = 45_000_000, 250_000, 4_000
    was_refused = False  # the simulator lets a kernel do nothing outside its arrays
    interrupted_after = nullcontext  # the watchdog can always stop the simulator

    def __init__(self, source: str, launch: Callable[..., Any], case: Case) -> None:
        self.source, self.launch = source, launch
        self.compiling *= 3 if "<mma.h>" in source else 1
        texts: list[str] = []  # as launched: with the constants that the launch puts before it
        with suppress(Exception), run_by(lambda text, *_: texts.append(text)):
            launch(source, **deepcopy(case))
        added = "".join(text.partition(source)[0] for text in texts).replace("#line", "")
        names = re.findall(r"(\w+) +=? *\d+[;,\n]", added)
        names += ["threadIdx.x", "blockIdx.x", "blockDim.x"]
        names += re.findall(r"\b(?:thread|block)(?:Idx|Dim)\.[xyz]", source)
        self.codes = [Code("", source, 1, dict.fromkeys(names, "number"))]
        self.can_share = bool(texts)  # not if the launch calls `simulate` itself
        self.constants: dict[str, Any] = {}
        self.unshared: set[int] = set()  # lines whose choices did not compile
        self.batch: list[Change] = []
        self.options: dict[Node, list[Edit]] = {}
        self.shared = ""

    def price(self, change: Change) -> int:
        return self.editing if self._shares(change) else self.compiling

    def _shares(self, change: Change) -> bool:
        slots = [_slot(edit) for edit in change]
        fit = all(slot and slot.line not in self.unshared for slot in slots)
        return self.can_share and fit and len(set(slots)) == len(slots)

    def prepared(self, changes: Sequence[Change]) -> Iterator[Change]:
        """The changes, each when its shared program is ready."""
        for start in range(0, len(changes), BATCH):
            self.batch = list(changes[start : start + BATCH])
            self._share()
            yield from self.batch

    def _share(self) -> None:
        self.options = defaultdict(list)
        for edit in dict.fromkeys(e for c in self.batch if self._shares(c) for e in c):
            self.options[_slot(edit)].append(edit)
        self.shared = _with_choices(self.codes[0], self.options)

    def edit(self, change: Change) -> None:
        self.change, self.constants = change, {}
        self.source = edited_text(self.codes[0], change)
        if change and self._shares(change) and all(e in self.options[_slot(e)] for e in change):
            picks = {_slot(edit): self.options[_slot(edit)].index(edit) + 1 for edit in change}
            self.constants = {"picks": np.array([picks.get(s, 0) for s in self.options], np.int32)}

    def run(self, case: Case) -> Any:
        source = self.shared if self.constants else self.source
        try:
            with run_by(partial(simulate, constants=self.constants, counts=False)):
                return self.launch(source, **case)[0]
        except KernelError as fault:
            if fault.kind != "compile" or not self.constants:
                raise
            lines = set(map(int, re.findall(r"\bline (\d+)", str(fault)))) - self.unshared
            self.unshared |= lines or {slot.line for slot in self.options}
        self._share()
        self.edit(self.change)
        return self.run(case)

    def meets(self, budgets: Sequence[tuple[Callable[[Any], int], float]], case: Case) -> bool:
        trace = self.launch(self.source, **deepcopy(case))[1]
        return all(used(trace) <= limit for used, limit in budgets)

    def logging_expression(self, new: str, others: Sequence[str]) -> str:
        values = ", ".join(f"int({value})" for value in (new, *others))
        printing = f'printf("<{" %d" * (1 + len(others))} >", {values})'
        return f"(({new}) != ({others[0]}) ? {printing} : 0, {new})"

    def logged_values(self, change: Change, case: Case) -> list[Any]:
        with captured_output() as printed:
            self.launch(edited_text(self.codes[0], change), **deepcopy(case))
        found = re.search(r"<([-\d ]+)>", printed.getvalue())
        return found[1].split() if found else []


@cache
def _slot(edit: Edit) -> Any:
    """The formula or statement that holds an edit, if it can be chosen at run time. Else None."""
    formula = edit.node.formula
    if not formula.ancestors("function_definition"):
        return None
    declared = "".join(node.text for node in formula.ancestors("declaration")[:1])
    is_fixed = formula.ancestors("array_declarator") or re.match(r"constexpr", declared)
    is_test = formula.type == "binary" and not precedence(formula.text)
    is_pointer = formula.kind == "array" and formula.parent.type != "subscript"
    is_formula = (
        (formula.kind == "number" or is_pointer or is_test) and formula.is_value and not is_fixed
    )
    statements = [edit.node] if edit.node.type.endswith(("_statement", "loop")) else []
    if not re.search(r"fragment|_sync\(", edit.node.parent.text):  # their types must fit
        statements += edit.node.ancestors("expression_statement")[:1]
    slots = [formula, *statements] if is_formula else statements
    return next((slot for slot in slots if edited_part(slot, edit) is not None), None)


def _with_choices(code: Code, options: dict[Node, list[Edit]]) -> str:
    """The source, in which a slot is `pick3 ? one of its edits : as it was`."""
    added: dict[int, str] = defaultdict(str)
    numbers = {slot: number for number, slot in enumerate(options)}
    for slot in sorted(options, key=lambda slot: slot.start - slot.end):  # the outer ones first
        pick, body = f"pick{numbers[slot]}", slot.ancestors("function_definition")[-1].child("body")
        added[body.start + 1] = f"int {pick} = picks[{numbers[slot]}];" + added[body.start + 1]
        texts = [
            re.sub(r"//.*|#pragma.*|\n", " ", edited_part(slot, e) or "") for e in options[slot]
        ]
        if slot.type.endswith(("_statement", "loop")):
            chosen = _choice("if ({} < {}) {{ {} }} else {{ {} }}", pick, texts, 1)
            added[slot.start] += f"if ({pick}) {{ {chosen} }} else "
        else:
            # An edit that has `threadIdx` in it must not make the whole choice unsigned.
            texts = [f"int({text})" for text in texts] if slot.kind == "number" else texts
            added[slot.start] += (
                f"({pick} ? ({_choice('{} < {} ? ({}) : ({})', pick, texts, 1)}) : "
            )
            added[slot.end] += ")"
    text = spliced(code.text, [Splice(at, at, text) for at, text in added.items()])
    text = re.sub("#pragma unroll.*", "", text)
    return f"__constant__ int picks[{len(options)}];\n#line 1\n{text}"


def _choice(form: str, pick: str, texts: list[str], first: int) -> str:
    """Nested tests that choose the text number `pick`: a binary search, for speed."""
    if len(texts) == 1:
        return texts[0]
    half = len(texts) // 2
    low, high = _choice(form, pick, texts[:half], first), first + half
    return form.format(pick, high, low, _choice(form, pick, texts[half:], high))

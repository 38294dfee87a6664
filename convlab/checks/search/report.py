"""Say where a slip is and why it is wrong. Only the last hint says how to mend it.

Each reason states how the written code differs from the edit that works, so it is true of that
edit whatever the learner had in mind. The values that follow it are measured.
"""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from difflib import unified_diff
from functools import partial
from textwrap import dedent
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from convlab.checks.cases import Case
from convlab.checks.limits import limited
from convlab.checks.raising import CAUGHT
from convlab.checks.search.syntax import (
    WORD,
    Change,
    Edit,
    Node,
    Splice,
    edited_part,
    edited_text,
    precedence,
)
from convlab.diagnosis.ids import IN_A_LINE

Tests: TypeAlias = Sequence[tuple[Case, Any]]  # with their right results. The first is shown

LOGGED_TESTS = 8
HAS_NO_EFFECT = re.compile(r"len|min|max|int|abs|sum|(np|math)\..*|.*\.(reshape|transpose)")
PARTICULAR = {"rounded_down", "rounded_up", "wrong_comparison", "wrong_sign", "wrong_function"}
IDLE = re.compile(r"|pass|(\w+) = \1")  # lines that an edit leaves behind


class Repair(NamedTuple):
    change: Change
    rival: Change  # of another line, if that works too


def report(program: Any, found: Sequence[Repair], tests: Tests) -> tuple[list[str], str, str]:
    """The ids, the words and the corrected lines, for one change or two that are both needed."""
    ids, lines = [], []
    for change, rival in sorted(found, key=lambda each: each.change[0].node.line):
        others = sum((each.change for each in found if each.change != change), ())
        if not rival:
            ids.append(change[0].id)
            words = [reason(change[0]), *_values(program, change, others, tests)]
            lines += [*_places(change), " ".join(words)]
            continue
        # No line is blamed. But whichever has the slip, the later one meets a wrong value.
        earlier, later = sorted((change, rival), key=lambda each: each[0].node.line)
        if link := _shared_variable(earlier[0].node, later[0].node):
            words = [f"The slip is in how `{link}` is worked out or used."]
            # A rounding or a comparison has a reason that the other line's would contradict.
            if len(kinds := {earlier[0].id, later[0].id}) == 1 or not kinds & PARTICULAR:
                ids.append(later[0].id)
                words.append(reason(later[0]))
            lines.append(" ".join([*words, *_values(program, later, others, tests)]))
    return (
        ids,
        "\n".join(dict.fromkeys(lines)),
        _corrected(sum((each.change for each in found), ())),
    )


def _shared_variable(earlier: Node, later: Node) -> str:
    """The variable of the later place that the earlier one has a part in, if there is one."""
    stores = [node for node in (earlier, *earlier.path) if node.type in ("assignment", "loop")]
    targets = (stores[0].child("left") or stores[0].parts[0]).names if stores else []
    used = later.names or later.formula.names
    linked = (name for name in used if later.code.sources(name) & {*targets})
    return next((name for name in used if name in targets), next(linked, ""))


def _values(program: Any, change: Change, others: Change, tests: Tests) -> list[str]:
    with suppress(*CAUGHT):  # they cannot always be had
        sentences = _logged_sentences(program, change[0], change + others, tests[:LOGGED_TESTS])
        return limited(partial(list, sentences), 5)
    return []


def _flat(text: str) -> str:
    return " ".join(text.split())


def _places(change: Change) -> list[str]:
    code = change[0].node.code
    starts = [edit.node.start for edit in change]
    if change[0].slip == "swapped_axes":
        starts = [splice.start for splice in change[0].splices]
    place, lines = f"In `{code.name}`, line" if code.name else "Line", code.text.splitlines()
    indices = sorted({code.text.count("\n", 0, start) for start in starts})
    return [f"{place} {code.first_line + i}: `{lines[i].strip()}`" for i in indices]


def reason(edit: Edit) -> str:
    """Why what was written is wrong, in words that hold for any code that this edit mends."""
    node, words = edit.node, {name: _flat(text) for name, text in edit.words}
    part = node.parent if node.type in ("token", "argument_list", "string_content") else node
    whole = node.formula
    whole = node if edit.slip == "wrong_order/reversed" else whole
    while whole.type in ("number", "argument_list", "string_content", "slice"):
        whole = whole.parent
    # A formula that is missing is named only by its variables, and a bound by its index.
    new, joined = words.get("new", ""), " and "
    names = [name for name in WORD.findall(new) if name != "len"]
    if edit.id == "guard":
        bounds = [re.split(" [<>]=? ", bound) for bound in re.split(r" (?:and|or|&&|\|\|) ", new)]
        names, joined = list(dict.fromkeys(index for index, *_ in bounds)), " or "
        ends = ("negative" if bound[-1] == "0" else "too large" for bound in bounds)
        words["ends"] = joined.join(dict.fromkeys(ends))
    words["needed"] = joined.join(f"`{name}`" for name in names) or "a constant"
    if edit.id == "brackets":
        words |= {"left": node.children[0].bare.text, "right": node.children[-1].bare.text}
    text = IN_A_LINE[edit.slip].format(part=_flat(part.text), whole=_flat(whole.text), **words)
    used = {n.text for n in node.code.nodes if not n.children and n not in node.code.definitions}
    unused = [name for name in names if name in node.code.kinds.keys() - used and "." not in name]
    return text + "".join(f" `{name}` is never used." for name in unused[:1])


def _logged_sentences(program: Any, edit: Edit, everything: Change, tests: Tests) -> Iterator[str]:
    """Sentences on the first time that the written formula differs from the one that works."""
    formula = _enclosing_formula(edit.node)
    edited = edited_part(formula, edit)
    if edit.id == "wrong_size" or not edited or not formula.is_value or formula.type == "number":
        return
    calls = [n.children[0].text for n in formula.walk() if n.type == "call"]
    if not all(map(HAS_NO_EFFECT.fullmatch, calls)):
        return
    names = [name for name in formula.names if formula.code.kinds[name] == "number"]
    if formula.code.is_cuda and (names != formula.names or formula.type == "subscript"):
        return
    names = [name for name in names if name != formula.text]
    node = edit.node
    is_size = node.kind == "number" and len(edit.splices) == 1 and not node.code.varies(node.text)
    parts = [node.text, edit.splices[0].text] if is_size else ["0", "0"]
    logging = program.logging_expression(edited, [formula.text, *parts, *names])
    splices = (Splice(formula.start, formula.end, logging),)
    logged = tuple(e._replace(splices=splices) if e is edit else e for e in everything)
    logs = [program.logged_values(logged, case) for case, _ in tests[: None if is_size else 1]]
    written, needed = (_size_name(tests, [log[i] if log else "" for log in logs]) for i in (2, 3))
    if written and needed:
        yield f"`{_flat(node.text)}` is {written}, but here {needed} is needed."
    if not logs[0]:
        return
    new, old, _, _, *values = logs[0]
    if not precedence(formula.text) and {old, new} <= {"0", "1", "True", "False"}:
        old, new = ("true", "false") if old in ("1", "True") else ("false", "true")
    given = ", ".join(f"{name} = {value}" for name, value in zip(names, values, strict=True))
    where = f", with {given}" if given else ""
    yield f"In the case below{where}, `{_flat(formula.text)}` is {old} and should be {new}."


def _size_name(tests: Tests, logged: Sequence[str]) -> str:
    """The words for a size of the task that equals the logged value in every case, or ""."""
    pairs = [(_sizes(*test), value) for test, value in zip(tests, logged, strict=False) if value]
    if len({value for _, value in pairs}) < 3:  # fewer could agree by chance
        return ""
    return next((name for name in pairs[0][0] if all(s.get(name) == v for s, v in pairs)), "")


def _sizes(case: Case, right: Any) -> dict[str, str]:
    """Each axis of a case's arrays and each item of its tuples: its words, and its value."""
    sizes: dict[str, Any] = {}
    for name, value in [*((f"`{key}`", each) for key, each in case.items()), ("the result", right)]:
        if isinstance(value, np.ndarray):
            sizes |= {f"the length of axis {i} of {name}": n for i, n in enumerate(value.shape)}
        elif isinstance(value, tuple) and value is not right:
            sizes |= {f"item {i} of {name}": item for i, item in enumerate(value)}
    return {words: str(size) for words, size in sizes.items()}


def _enclosing_formula(node: Node) -> Node:
    """The formula around a node, or the most of it that is a plain number."""

    def is_plain(part: Node) -> bool:
        has_pointer = part.code.is_cuda and any(part.code.kinds[n] != "number" for n in part.names)
        return part.kind == "number" and not has_pointer

    if node.type == "token" and is_plain(node.parent):
        node = node.parent
    while is_plain(node) and node is not node.formula and is_plain(node.parent):
        node = node.parent
    return node if is_plain(node) else node.formula


def _corrected(change: Change) -> str:
    """The lines that differ, as a diff. One that is moved or added has its neighbours."""
    lines = []
    for code in dict.fromkeys(edit.node.code for edit in change):
        old, new = (
            [line for line in text.splitlines() if not IDLE.fullmatch(line.strip())]
            for text in (code.text, edited_text(code, change).replace("if (true) ", ""))
        )
        diff = unified_diff(old, new, n=0 if all(edit.is_in_place for edit in change) else 1)
        lines += [f"{line[0]} {line[1:]}" for line in list(diff)[2:] if line[0] != "@"]
    texts = dedent("\n".join(line[2:] for line in lines)).splitlines()
    shown = (f"`{line[:2]}{text}`" for line, text in zip(lines, texts, strict=True))
    return "\n".join(["Every case is right with this change:", *shown])

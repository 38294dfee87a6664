"""List the changes that might undo a slip, the likeliest first."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from itertools import chain, combinations
from math import log2
from typing import Any, NamedTuple

from convlab.checks.search.expressions import MOST_COST, expression_edits
from convlab.checks.search.statements import statement_edits
from convlab.checks.search.syntax import WORD, Change, Code, Edit, Node

MOST_REPEATED = 6000  # edits that are also tried in several places at once
FAR = 1.5  # the cost of an edit that has no bearing on what a fault names
# The slips that most often lie behind a fault of the simulator.
BEHIND = {
    "race": "missing_barrier missing_wait early_return",
    "uninitialized": "missing_barrier missing_wait early_return no_zeros one_trip",
    "barrier": "early_return",
}


class Clues(NamedTuple):
    fault: str = ""  # what was raised, or what the simulator or `examine` found
    given: str = ""  # code that the learner was handed
    failing: Mapping[str, Any] = {}  # the numbers that variables hold in a case that fails
    passing: Sequence[Mapping[str, Any]] = ()  # and in some that pass


def cost(change: Change) -> float:
    return max(edit.cost for edit in change) + 0.4 * (len(change) > 1)


def varied(changes: list[Change]) -> list[Change]:
    """Where few can be tried, the likeliest of each slip come before the hundredth of another."""
    seen: Counter[tuple[str, int]] = Counter()

    def turn(change: Change) -> float:
        kind = change[0].slip, len(change)
        seen[kind] += 1
        return cost(change) + 0.4 * log2(8 + seen[kind])

    return sorted(changes, key=turn)


def likely_changes(code: Code, clues: Clues) -> list[Change]:
    """Each is one edit, or the same edit in several places that are written alike."""
    given = [n for n in code.nodes[0].children if len(n.text) > 60 and n.text in clues.given]

    def is_own(node: Node) -> bool:
        return not any(each.start <= node.start < each.end for each in given)

    edits = chain(*map(expression_edits, filter(is_own, code.nodes)), statement_edits(code))
    best: dict[object, Edit] = {}
    for edit in map(_Rating(code, clues), edits):
        known, is_new = best.get(edit.splices), edit.splices[0].text != edit.node.text
        if edit.cost < (known.cost if known else MOST_COST) and is_new and is_own(edit.node):
            best[edit.splices] = edit
    likeliest = sorted(best.values(), key=lambda edit: edit.cost)[:MOST_REPEATED]
    likeliest.sort(key=lambda edit: edit.node.start)
    return [*((edit,) for edit in best.values()), *_in_several_places(code, likeliest)]


class _Rating:
    """Adjusts an edit's cost by the clues, and by the habit of using each variable."""

    def __init__(self, code: Code, clues: Clues) -> None:
        self.code, self.distances = code, _distances(code, clues.fault)
        self.likely = next((BEHIND[kind] for kind in BEHIND if clues.fault.startswith(kind)), "")
        self.lines = set(map(int, re.findall(r"\bline (\d+)", clues.fault)))
        self.uses = Counter(n.text for n in code.nodes if n.type in ("identifier", "attribute"))
        self.uses.subtract(node.text for node in code.definitions)
        # A slip can hide behind a variable that has one value in all the cases that pass.
        self.steady = {
            name: str(values.pop())
            for name, value in clues.failing.items()
            if len(values := {each.get(name) for each in clues.passing}) == 1
            and value not in values
        }
        idle = {name for name, value in self.steady.items() if value in ("0", "1")}
        self.telling = {name for name in code.kinds if idle & {name, *code.bounds(name)}}
        self.places = {name: place for place, name in enumerate(code.kinds)}

    def __call__(self, edit: Edit) -> Edit:
        price = edit.cost + self.distances.get(edit.node, FAR if self.distances else 0)
        if edit.slip == "guard/missing":
            return edit._replace(cost=edit.cost + (-3 if edit.node.line in self.lines else 3))
        if edit.id in self.likely.split():
            price -= 4
        if len(edit.splices) > 1 or edit.id in ("swapped_names", "wrong_order"):
            return edit._replace(cost=price)
        [(start, end, new)] = edit.splices
        before, after = _words(self.code.text[start:end]), _words(new)
        added, dropped = (self.places.keys() & names for names in (after - before, before - after))
        if self.telling & {*added, *dropped, edit.node.text}:
            price -= 1
        if edit.id == "fixed_number" and self.steady.get(new) == edit.node.text:
            price -= 2
        if any(self.uses[name] == 0 for name in added):
            price -= 1.5
        if any(self.uses[name] == 1 for name in dropped):
            price += 1
        if any(abs(self.places[a] - self.places[b]) == 1 for a in added for b in dropped):
            price -= 0.7  # such as H for W
        return edit._replace(cost=price)


def _distances(code: Code, fault: str) -> dict[Node, float]:
    """What each node costs more, by its distance from the array or lines that a fault names."""
    found = re.search(r"(?:\) reads|\) writes|address of|In effect, the \w+ of) (\w+)", fault)
    lines = set(map(int, re.findall(r"\bline (\d+)", fault))) if not found else set()
    uses = [n for n in code.nodes if n.type == "identifier" and n not in code.definitions]
    arrays = {
        n.text for n in uses if n.kind == "array" and found and found[1] in code.sources(n.text)
    }
    accesses = [n.parent.formula for n in uses if n.text in arrays or n.line in lines]
    accesses += [n.parent for n in accesses if n.parent.type == "subscript"]
    accesses += [n.parent for n in accesses if n.parent.type == "argument_list"]
    if not accesses:
        return {}
    tests = [n for n in code.nodes if n.field == "condition" or "memcpy_async" in n.text[:30]]
    around = {outer for node in accesses for outer in node.path}
    names = code.sources(" ".join(node.text for node in accesses))
    targets = (n for n in code.nodes if n.field in ("left", "declarator") and names & {*n.names})
    parts = [n.parent for n in targets if n.parent.type not in ("binary", "function_definition")]
    parts = [part for part in parts if part.parts[0].type != "subscript"]
    distances = {n: 0.0 for n in code.nodes if n.type.endswith(("_statement", "loop"))}
    distances |= {node: 0 for part in parts + tests for node in part.walk()}
    if fault.startswith("uninitialized"):  # too little is stored
        accesses = [test for test in tests if test.parent in around or test.type == "call"]
    return distances | {node: 0 if lines else -1 for part in accesses for node in part.walk()}


@cache
def _words(text: str) -> frozenset[str]:
    return frozenset(WORD.findall(text))


@cache
def _outline(text: str) -> str:
    return re.sub(r"[\w.]+", "_", text.replace("%", "/"))


def _in_several_places(code: Code, edits: list[Edit]) -> Iterator[Change]:
    """A slip that is made for the rows is often made for the columns too."""
    alike: dict[object, dict[Node, list[Edit]]] = defaultdict(lambda: defaultdict(list))
    same: dict[object, list[Edit]] = defaultdict(list)
    for edit in edits:
        if len(edit.splices) == 1:
            node, new = edit.node, edit.splices[0].text
            around = node.formula.text[: node.start - node.formula.start], node.formula.text
            place = node.formula.parent.type, node.formula.parent.operator
            alike[edit.slip, place, *map(_outline, (*around, new))][node].append(edit)
            alike[edit.slip, node.formula, node.field, _outline(node.parent.text + new)][
                node
            ].append(edit)
            same[node.text, new, node.type == "token" and node.parent.text].append(edit)
            if edit.slip == "no_zeros":
                same[edit.slip].append(edit)

    for group in alike.values():
        for node, other in ((a, b) for i, a in enumerate(group) for b in [*group][i + 1 : i + 3]):
            is_inside = node.formula is other.formula
            wholes = (each.parent if is_inside else each.formula for each in (node, other))
            words = (re.findall(r"\w+", whole.text) for whole in wholes)
            twins = dict(zip(*words, strict=False))
            later = {edit.splices[0].text: edit for edit in group[other]}
            for edit in group[node] if other.start >= node.end else ():
                for new, price in _for_the_other_axis(edit.splices[0].text, twins, code).items():
                    if new in later:
                        yield edit._replace(cost=edit.cost + price), later[new]
    for equals in same.values():
        if len(equals) > 1 and all(a.node.end <= b.node.start for a, b in combinations(equals, 2)):
            yield tuple(equals)


def _for_the_other_axis(new: str, twins: dict[str, str], code: Code) -> dict[str, float]:
    """An edit's text with the names that `twins` gives. Its other names stay, or move on.

    Names for the two axes are usually defined side by side, as in `H, W = x.shape`.
    """
    names, found = list(code.kinds), dict[str, float]()
    for step, price in (2, 1), (1, 0.2), (0, 0):
        later = dict(zip(names, names[step:], strict=False)) | twins
        text = "".join(later.get(part, part) for part in re.split(r"(\w+)", new))
        found |= dict.fromkeys((text.replace("[0]", "[1]"), text), price)
    return found

"""List the changes that might undo a slip, the likeliest first."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Set
from functools import cache
from itertools import chain, combinations
from math import log2
from typing import NamedTuple

from convlab.checks.search.expressions import MOST_COST, expression_edits
from convlab.checks.search.statements import statement_edits
from convlab.checks.search.syntax import WORD, Change, Code, Edit, Node

MOST_REPEATED = 6000  # edits that are also tried in several places at once
TOKEN = re.compile(r"[\w.]+|[^\w\s()]+")
# The slips that most often lie behind a fault of the simulator.
BEHIND = {
    "race": "missing_barrier missing_wait early_return",
    "uninitialized": "missing_barrier missing_wait early_return no_zeros one_trip",
    "barrier": "early_return",
    "out_of_bounds": "guard",
}


class Clues(NamedTuple):
    hints: str = ""  # the exercise's
    fault: str = ""  # what was raised, or what the simulator or `examine` found
    given: str = ""  # code that the learner was handed
    telling: Set[str] = frozenset()  # variables that do nothing in the cases that pass


def cost(change: Change) -> float:
    return max(edit.cost for edit in change) + 0.4 * (len(change) > 1)


def varied(changes: list[Change]) -> list[Change]:
    """Where few can be tried, the likeliest of each slip come before the hundredth of another."""
    seen: Counter[str] = Counter()

    def turn(change: Change) -> float:
        seen[change[0].slip] += 1
        return cost(change) + 0.4 * log2(8 + seen[change[0].slip])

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
    """Adjusts an edit's cost by what programmers do: they use their variables, and repeat forms."""

    def __init__(self, code: Code, clues: Clues) -> None:
        self.code, self.suspects = code, _suspects(code, clues.fault)
        self.likely = next((BEHIND[kind] for kind in BEHIND if clues.fault.startswith(kind)), "")
        self.uses = Counter(n.text for n in code.nodes if n.type in ("identifier", "attribute"))
        self.uses.subtract(node.text for node in code.definitions)
        self.telling = {
            name
            for name in code.kinds
            if clues.telling & {name, *code.bounds(name)}
            or (clues.telling & code.sources(name) and len(code.sources(name)) <= 3)
        }
        self.phrases = _phrases(code.text) | _phrases(clues.hints)
        self.places = {name: place for place, name in enumerate(code.kinds)}

    def __call__(self, edit: Edit) -> Edit:
        price = edit.cost + 1.5 * bool(self.suspects and edit.node not in self.suspects)
        if edit.id in self.likely.split():
            price -= 1 if self.likely == "guard" else 4
        elif self.suspects and edit.node in self.suspects:
            price -= 0.5
        if len(edit.splices) > 1 or edit.slip.startswith(("swapped_names", "wrong_order")):
            return edit._replace(cost=price)
        [(start, end, new)], text = edit.splices, self.code.text
        before, after = _words(text[start:end]), _words(new)
        added, dropped = (self.places.keys() & names for names in (after - before, before - after))
        if self.telling & (added | dropped):
            price -= 1.8
        elif self.telling & _words(edit.node.formula.text):
            price -= 0.7
        if any(self.uses[name] == 0 for name in added):
            price -= 1.5
        if any(self.uses[name] == 1 for name in dropped):
            price += 1
        if any(abs(self.places[a] - self.places[b]) == 1 for a in added for b in dropped):
            price -= 0.7  # such as H for W
        if price < MOST_COST - 1 and new not in text:  # a copied formula is no surprise
            left, right = text[max(0, start - 20) : start], text[end : end + 20]
            fresh = _phrases(left + new + right) - _phrases(left + text[start:end] + right)
            price -= 0.4 * min(2, len(fresh & self.phrases))
        return edit._replace(cost=price)


def _suspects(code: Code, fault: str) -> set[Node]:
    """What bears on the array or the lines that a fault names. Empty if none is known."""
    found = re.search(r"(?:\) reads|\) writes|address of|In effect, the \w+ of) (\w+)", fault)
    lines = set(map(int, re.findall(r"\bline (\d+)", fault))) if not found else set()
    uses = [n for n in code.nodes if n.type == "identifier" and n not in code.definitions]
    arrays = {
        n.text for n in uses if n.kind == "array" and found and found[1] in code.sources(n.text)
    }
    uses = [n for n in uses if n.text in arrays or n.line in lines]
    if found and not fault.startswith("out_of_bounds"):  # a copy may fill it through a pointer
        uses += [n for n in code.nodes if re.fullmatch(r"\w*(async|copy|expect|wait\w*)", n.text)]
    accesses = [n.parent.formula for n in uses]
    accesses += [n.parent for n in accesses if n.parent.type == "subscript"]
    accesses += [n.parent for n in accesses if n.parent.type == "argument_list"]
    if not accesses:
        return set()
    names = code.sources(" ".join(node.text for node in accesses))
    parts = [n.parent for n in code.nodes if n.field in ("left", "declarator") and n.text in names]
    parts += [n for n in code.nodes if n.field == "condition"]
    statements = {node for node in code.nodes if node.type.endswith(("_statement", "loop"))}
    return statements | {node for part in accesses + parts for node in part.walk()}


@cache
def _words(text: str) -> frozenset[str]:
    return frozenset(WORD.findall(text))


@cache
def _phrases(text: str) -> frozenset[tuple[str, ...]]:
    tokens = TOKEN.findall(text)
    return frozenset(zip(tokens, tokens[1:], tokens[2:], strict=False))


@cache
def _outline(text: str) -> str:
    return re.sub(r"[\w.]+", "_", text)


def _in_several_places(code: Code, edits: list[Edit]) -> Iterator[Change]:
    """A slip that is made for the rows is often made for the columns too."""
    alike: dict[object, dict[Node, list[Edit]]] = defaultdict(lambda: defaultdict(list))
    same: dict[object, list[Edit]] = defaultdict(list)
    for edit in edits:
        if len(edit.splices) == 1:
            node, new = edit.node, edit.splices[0].text
            around = node.formula.text[: node.start - node.formula.start], node.formula.text
            alike[edit.slip, *map(_outline, (*around, new))][node].append(edit)
            same[node.text, new, node.type == "token" and node.parent.text].append(edit)
            if edit.slip == "no_zeros":
                same[edit.slip].append(edit)

    for group in alike.values():
        for node, other in ((a, b) for i, a in enumerate(group) for b in [*group][i + 1 : i + 3]):
            words = (re.findall(r"\w+", each.formula.text) for each in (node, other))
            twins = dict(zip(*words, strict=False))
            later = {edit.splices[0].text: edit for edit in group[other]}
            for edit in group[node] if other.start >= node.end else ():
                for new, price in _for_the_other_axis(edit.splices[0].text, twins, code):
                    if new in later:
                        yield edit._replace(cost=edit.cost + price), later.pop(new)
    for equals in same.values():
        if len(equals) > 1 and all(a.node.end <= b.node.start for a, b in combinations(equals, 2)):
            yield tuple(equals)


def _for_the_other_axis(new: str, twins: dict[str, str], code: Code) -> Iterator[tuple[str, float]]:
    """An edit's text with the names that `twins` gives. Its other names stay, or move on.

    Names for the two axes are usually defined side by side, as in `H, W = x.shape`.
    """
    names = list(code.kinds)
    for step, price in (0, 0), (1, 0.3), (2, 1):
        later = dict(zip(names, names[step:], strict=False)) | twins
        text = "".join(later.get(part, part) for part in re.split(r"(\w+)", new))
        yield from ((each, price) for each in (text.replace("[0]", "[1]"), text))

"""List the changes that might undo a slip, the likeliest first."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Set
from functools import cache
from itertools import chain, combinations
from typing import NamedTuple

from convlab.checks.search.expressions import MOST_COST, expression_edits
from convlab.checks.search.statements import statement_edits
from convlab.checks.search.syntax import WORD, Change, Code, Edit, Node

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
    settings: Set[str] = frozenset()  # it is right where these do nothing. In lower case
    given: str = ""  # code that the learner was handed


def cost(change: Change) -> float:
    return max(edit.cost for edit in change) + 0.4 * (len(change) > 1)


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
    return [*((edit,) for edit in best.values()), *_in_several_places(code, [*best.values()])]


class _Rating:
    """Adjusts an edit's cost by what programmers do: they use their variables, and repeat forms."""

    def __init__(self, code: Code, clues: Clues) -> None:
        self.code, self.suspects = code, _suspects(code, clues.fault)
        self.likely = next((BEHIND[kind] for kind in BEHIND if clues.fault.startswith(kind)), "")
        self.uses = Counter(n.text for n in code.nodes if n.type in ("identifier", "attribute"))
        self.uses.subtract(node.text for node in code.definitions)
        direct = {name for name in code.kinds if name.lower() in clues.settings}
        near = {name for name in code.kinds if len(code.sources(name)) <= 2}
        self.telling = direct | {name for name in near if code.sources(name) & direct}
        self.phrases = _phrases(code.text) | _phrases(clues.hints)
        self.places = {name: place for place, name in enumerate(code.kinds)}

    def __call__(self, edit: Edit) -> Edit:
        price = edit.cost + 1.5 * bool(self.suspects and edit.node not in self.suspects)
        if edit.slip.partition("/")[0] in self.likely.split():
            price -= 1 if self.likely == "guard" else 4
        if len(edit.splices) > 1 or edit.slip.startswith(("swapped_names", "wrong_order")):
            return edit._replace(cost=price)
        [(start, end, new)], text = edit.splices, self.code.text
        before, after = _words(text[start:end]), _words(new)
        added, dropped = (self.places.keys() & names for names in (after - before, before - after))
        if self.telling & (added | dropped):
            price -= 1.3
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
    """What computes and guards the index of a kernel's stray access. Empty if none is known."""
    found = re.search(r"^out_of_bounds.*? (?:reads|writes) (\w+)|(?:index|address) of (\w+)", fault)
    if not found or not code.is_cuda:
        return set()
    array = found[1] or found[2]
    uses = (node for node in code.nodes if node.type == "identifier" and node.text == array)
    accesses = [n.parent.formula for n in uses if n not in code.definitions]
    accesses += [n.parent for n in accesses if n.parent.type == "subscript"]
    accesses += [n.parent for n in accesses if n.parent.type == "argument_list"]
    names = code.sources(" ".join(node.text for node in accesses))
    parts = [n.parent for n in code.nodes if n.field in ("left", "declarator") and n.text in names]
    parts += [n for n in code.nodes if n.field == "condition"]
    statements = {outer for node in accesses for outer in node.ancestors()}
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
        if len(edit.splices) == 1 and edit.cost < MOST_COST - 1:
            node, new = edit.node, edit.splices[0].text
            around = node.formula.text[: node.start - node.formula.start], node.formula.text
            alike[edit.slip, *map(_outline, (*around, new))][node].append(edit)
            same[node.text, new, node.type == "token" and node.parent.text].append(edit)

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

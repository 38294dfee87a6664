"""List the changes that might undo a slip, the likeliest first."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from functools import cache
from itertools import chain, combinations
from math import log2

from convlab.checks.search.patterns import MOST_COST, pattern_edits
from convlab.checks.search.statements import statement_edits
from convlab.checks.search.syntax import WORD, Change, Code, Edit, Node
from convlab.checks.search.tokens import token_edits

MOST_REPEATED = 6000  # edits that are also tried in several places at once
FAR = 1.5  # the cost of an edit that has no bearing on what a clue names
# The slips that most often lie behind a fault of the simulator.
LIKELY_CAUSES = {
    "race": "missing_barrier missing_wait early_return",
    "uninitialized": "missing_barrier missing_wait early_return no_zeros one_trip",
    "barrier": "early_return",
}


def cost(change: Change) -> float:
    return max(edit.cost for edit in change) + 0.4 * (len(change) > 1)


def interleaved(changes: list[Change]) -> list[Change]:
    """Reorder the changes so that the likeliest of each kind precede the hundredth of another."""
    seen: Counter[tuple[str, int]] = Counter()

    def turn(change: Change) -> float:
        kind = change[0].slip, len(change)
        seen[kind] += 1
        return cost(change) + 0.4 * log2(8 + seen[kind])

    return sorted(changes, key=turn)


def likely_changes(code: Code, clue: str = "", given: str = "") -> list[Change]:
    """Each is one edit, or the same edit in several places that are written alike.

    `clue` is what was raised, or what the simulator found. `given` is code that the learner was
    handed, which is not to blame.
    """
    handed = [n for n in code.nodes[0].children if len(n.text) > 60 and n.text in given]

    def is_own(node: Node) -> bool:
        return not any(each.start <= node.start < each.end for each in handed)

    nodes = list(filter(is_own, code.nodes))
    edits = chain(*map(token_edits, nodes), *map(pattern_edits, nodes), statement_edits(code))
    best: dict[object, Edit] = {}
    for edit in _reweighted(edits, code, clue):
        known, is_new = best.get(edit.splices), edit.splices[0].text != edit.node.text
        if edit.cost < (known.cost if known else MOST_COST) and is_new and is_own(edit.node):
            best[edit.splices] = edit
    likeliest = sorted(best.values(), key=lambda edit: edit.cost)[:MOST_REPEATED]
    likeliest.sort(key=lambda edit: edit.node.start)
    return [*((edit,) for edit in best.values()), *_in_several_places(code, likeliest)]


def _reweighted(edits: Iterable[Edit], code: Code, clue: str) -> Iterator[Edit]:
    """The edits with their costs adjusted by the clue, and by the habit of using each variable."""
    likely = next(
        (LIKELY_CAUSES[kind].split() for kind in LIKELY_CAUSES if clue.startswith(kind)), []
    )
    lines = set(map(int, re.findall(r"\bline (\d+)", clue)))
    uses = Counter(n.text for n in code.nodes if n.type in ("identifier", "attribute"))
    uses.subtract(node.text for node in code.definitions)
    places = {name: place for place, name in enumerate(code.kinds)}
    distances = _distances(code, clue, lines)
    for edit in edits:
        cost = edit.cost + distances.get(edit.node, FAR if distances else 0)
        if edit.slip == "guard/missing":
            # Even at the fault's line, a wrong comparison in an existing guard is likelier.
            cost = edit.cost + (-2 if edit.node.line in lines else 3)
        elif edit.id in likely:
            cost -= 4
        elif len(edit.splices) == 1:
            [(start, end, new)] = edit.splices
            before, after = _words(code.text[start:end]), _words(new)
            added, dropped = places.keys() & (after - before), places.keys() & (before - after)
            if any(uses[name] == 0 for name in added):
                cost -= 1.5
            if any(uses[name] == 1 for name in dropped):
                cost += 1
            if any(abs(places[a] - places[b]) == 1 for a in added for b in dropped):
                cost -= 0.7  # such as H for W
        yield edit._replace(cost=cost)


def _distances(code: Code, clue: str, lines: set[int]) -> dict[Node, float]:
    """What the nodes cost more that bear on the array which the clue names, or else its lines."""
    named = re.search(r"(?:\) reads|\) writes|address of|In effect, the \w+ of) (\w+)", clue)
    uses = [n for n in code.nodes if n.type == "identifier" and n not in code.definitions]
    if named:
        uses = [n for n in uses if n.kind == "array" and named[1] in code.sources(n.text)]
    accesses = [n.parent.formula for n in uses if named or n.line in lines]
    if not accesses:
        return {}
    accesses += [n.parent for n in accesses if n.parent.type in ("subscript", "argument_list")]
    names = code.sources(" ".join(node.text for node in accesses))
    inputs = [a for n in code.definitions if n.text in names for a in n.ancestors("assignment")]
    tests = [node for node in code.nodes if node.field == "condition"]
    distances = {n: 0.0 for n in code.nodes if n.type.endswith(("_statement", "loop"))}
    distances |= {node: 0 for part in inputs + tests for node in part.walk()}
    return distances | {node: -1 if named else 0 for part in accesses for node in part.walk()}


@cache
def _words(text: str) -> frozenset[str]:
    return frozenset(WORD.findall(text))


@cache
def _outline(text: str) -> str:
    return re.sub(r"[\w.]+", "_", text.replace("%", "/"))


def _in_several_places(code: Code, edits: list[Edit]) -> Iterator[Change]:
    """Changes that make one edit in lines that are alike, as for the rows and the columns."""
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

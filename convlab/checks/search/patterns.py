"""The edits that the patterns of `rules` give for an expression."""

from collections.abc import Iterator
from functools import cache
from itertools import pairwise, permutations, product
from typing import NamedTuple

from convlab.checks.search import rules
from convlab.checks.search.syntax import Code, Edit, Node, operand, precedence, replacing

MOST_COST = 7
# What each letter of a pattern matches. "" is anything.
KINDS = {"n": "number", "m": "number", "size": "number", "SIZE": "number", "v": "number array"}
KINDS |= {"x": "array", "s": "sequence", "a": "", "b": "", "c": "", "f": ""}
IN_C = {"//": "/", "and": "&&", "or": "||"}


class Rule(NamedTuple):
    pattern: Node
    new: Node
    slip: str
    cost: float


@cache
def _rules(is_cuda: bool) -> list[Rule]:
    @cache
    def parsed(text: str) -> Node:
        return Code("pattern", text, 1, {}).nodes[1].children[0]

    return [
        Rule(parsed(pattern), parsed(new), slip, cost)
        for patterns, news, slip, cost in rules.RULES + ([] if is_cuda else rules.PYTHON_RULES)
        for pattern, new in product(patterns.split("; "), news.split("; "))
    ]


def pattern_edits(node: Node) -> Iterator[Edit]:
    if node.type in ("token", "parenthesized_expression", "number") or not node.is_value:
        return
    if node.is_in_reversal:
        return
    for rule in _rules(node.code.is_cuda):
        holes: dict[str, str] = {}
        if _matches(rule.pattern, node, holes) and _is_worth_trying(rule, node, holes):
            yield from _applied(rule, node, holes)


def _matches(pattern: Node, node: Node, holes: dict[str, str]) -> bool:
    """Whether the node has the pattern's form. `holes` gets what each letter stands for."""
    pattern, node, is_cuda = pattern.bare, node.bare, node.code.is_cuda
    if pattern.text == "test":
        holes["test"] = node.text
        return node.type == "binary" and not precedence(node.text) and node.parent.type != "binary"
    if pattern.text in KINDS:
        fits = not KINDS[pattern.text] or node.kind in KINDS[pattern.text].split()
        fits = fits and not (pattern.text == "size" and node.code.varies(node.text))
        return fits and holes.setdefault(pattern.text, node.text) == node.text
    if not pattern.parts:
        return node.text == (IN_C.get(pattern.text, pattern.text) if is_cuda else pattern.text)
    return (pattern.type, len(pattern.parts)) == (node.type, len(node.parts)) and all(
        _matches(*pair, holes) for pair in zip(pattern.parts, node.parts, strict=True)
    )


def _is_worth_trying(rule: Rule, node: Node, holes: dict[str, str]) -> bool:
    """False for an edit that repeats another: in a + b, a term is added to the whole sum only."""
    if node.code.is_cuda and node.kind == "array":  # a pointer takes only an offset
        if node.type == "identifier" and rule.slip == "wrong_variable":
            return True
        is_offset = rule.slip.startswith(("missing_term", "off_by_one")) or rule.new.text == "a"
        drops_pointer = "b" in holes and holes["b"] != node.children[-1].text
        if not is_offset or node.parent.type == "subscript" or drops_pointer:
            return False
    if rule.pattern.parts or rule.slip == "span/missing":
        return True
    if node.parent.type == "attribute" and node.parent.text.endswith((".shape", ".strides")):
        return rule.slip == "wrong_variable"
    outer = node.parent.parent if node.parent.bare is node else node.parent
    signs = {outer.operator if outer.type == "binary" else "", rule.new.operator}
    return not (signs <= {"+", "-"} or signs == {"*"})


def _applied(rule: Rule, node: Node, holes: dict[str, str]) -> Iterator[Edit]:
    """The rule's new text, once for each way to fill its words in capitals."""
    code, leaves = node.code, [leaf for leaf in rule.new.walk() if not leaf.parts]
    blanks = sorted(
        {leaf.text for leaf in leaves if leaf.text[0].isupper()} - {*holes, "T", "None"}
    )
    form, end = "", 0
    for leaf in leaves:
        text = IN_C.get(leaf.text, leaf.text) if code.is_cuda else leaf.text
        form += rule.new.text[end : leaf.start] + ("{}" if text in (*holes, *blanks) else text)
        end = leaf.end
    places = [leaf for leaf in leaves if leaf.text in (*holes, *blanks)]
    known = replacements(node.formula) if blanks else {}
    base, present = rule.cost + _extra_cost(rule, node), _names_behind(node.formula)
    for choice in product(*(known[blank.removesuffix("_2")].items() for blank in blanks)):
        texts = [text for text, _ in choice]
        cost = base + sum(price for _, price in choice)
        if blanks == ["ARRAY"] and code.declared(texts[0]) != code.declared(node.text):
            continue
        if rule.slip == "wrong_variable":  # an index is seldom taken for a size
            cost += 1.5 * (code.varies(texts[0]) != code.varies(node.text))
        elif rule.slip.startswith("guard"):  # a bound is for what is tested already
            cost += 0 if texts[0].split()[0] in node.names else 1
        elif rule.slip.startswith("missing") and texts and texts[0] in present:
            cost += 1.5  # this may only cancel a step that should not have been taken
        if rule.slip == "missing_term" and texts[0] in _unused_loop_variables(node.formula):
            cost -= 1.5
        if cost < MOST_COST - code.is_cuda:  # far fewer edits of a kernel can be tried
            filled = holes | dict(zip(blanks, texts, strict=True))
            new = form.format(
                *(operand(filled[leaf.text], leaf.needed_precedence) for leaf in places)
            )
            yield replacing(node, new, rule.slip, cost, **filled, new=texts[0] if texts else "")


@cache
def _names_behind(node: Node) -> set[str]:
    """The names in a node, and in the assignments that give those their values."""
    stores = (n.parts for n in node.code.nodes if n.type == "assignment")
    stores = (parts for parts in stores if parts[0].type != "subscript")
    used = [parts[-1].names for parts in stores if {*parts[0].names} & {*node.names}]
    return set(node.names).union(*used)


@cache
def _unused_loop_variables(address: Node) -> set[str]:
    """The variables of the loops around an address, in so far as it does not follow them."""
    if address.kind != "array" and "subscript" not in address.parent.type:
        return set()
    loops = {name for loop in address.ancestors("loop") for name in loop.names[:1]}
    return loops - address.code.sources(address.text)


def _extra_cost(rule: Rule, node: Node) -> float:
    """What a rule costs more in this place."""
    if rule.slip == "no_remainder/quotient":
        return 0 if node.code.varies(node.text) else 3
    if rule.pattern.parts:
        return 0
    if rule.slip == "wrong_variable":
        return {"identifier": 0, "attribute": 0, "binary": 2}.get(node.type, 1)
    if rule.slip == "missing_factor":  # most often an index is scaled
        return 0 if node.code.varies(node.text) else 0.7
    is_factor = node.parent.type == "binary" and node.parent.operator in ("*", "/", "//", "%")
    return 0.7 * (rule.pattern.text == "v" and node.kind == "array") + 0.7 * is_factor


@cache
def replacements(node: Node) -> dict[str, dict[str, float]]:
    """For each word in capitals, the texts that could stand in the node's place, with costs."""
    code = node.code
    numbers, arrays, sequences = (code.names_at(node, k) for k in ("number", "array", "sequence"))
    found = {name: 0.7 if "." in name else 0 for name in numbers}  # such as blockDim.x
    for other in code.nodes:
        is_short = other.type in ("binary", "subscript", "call") and len(other.text) < 26
        if is_short and other.kind == "number" and {*other.names} <= {*found, *arrays, *sequences}:
            found.setdefault(other.text, 1.8 if other.type == "binary" else 0.3)
    if not code.is_cuda:
        found = {f"{name}[{i}]": 0.6 for name in sequences for i in (0, 1)} | found
        found = {new: 1.0 for name in arrays for new in (f"{name}.size", f"len({name})")} | found
    sizes = {text: cost for text, cost in found.items() if not code.varies(text)}
    for a, b in pairwise(name for name in numbers if name in sizes):
        sizes.setdefault(f"{a} * {b}", 1.5)
    for other in code.nodes:
        if other.type == "number" and other.text.isdigit() and int(other.text) > 2:
            sizes.setdefault(other.text, 0.5)
    indices = [name for name in numbers if code.varies(name) and "." not in name]
    inside = _ranges(code, indices, [size for size in sizes if sizes[size] < 1])
    negated = {">=": "<", "<": ">=", "and": "or", "&&": "||"}
    orders = (order for rank in (3, 4) for order in permutations("0123"[:rank]))
    return {
        "NUMBER": sizes | found,
        "SIZE": sizes,
        "INDEX": {name: found[name] for name in numbers if code.varies(name)},
        "INSIDE": inside,
        "OUTSIDE": {" ".join(negated.get(w, w) for w in t.split()): c for t, c in inside.items()},
        "ARRAY": dict.fromkeys(arrays, 0),
        "SEQUENCE": dict.fromkeys(sequences, 0),
        "AXIS": {"0": 0, "1": 0, "-1": 0, "2": 0.5, "3": 0.5},
        "ORDER": {", ".join(order): 0 for order in orders},
    }


def _ranges(code: Code, indices: list[str], sizes: list[str]) -> dict[str, float]:
    """Tests that an index, or a row and a column, are in their range."""
    both = " && " if code.is_cuda else " and "
    found = {f"{i} >= 0": 0.0 for i in indices}
    found |= {f"{i} >= 0{both}{j} >= 0": 0.3 for i, j in pairwise(indices)}
    for i, size in product(indices, sizes):
        found[f"{i} < {size}"] = 0 if size in code.bounds(i) else 1.5
        found[f"{i} >= 0{both}{i} < {size}"] = found[f"{i} < {size}"] + 0.5
    for (i, j), (height, width) in product(pairwise(indices), pairwise(sizes)):
        ends, cost = f"{i} < {height}{both}{j} < {width}", found[f"{j} < {width}"] * 1.5
        found |= {ends: cost + 0.3, f"{i} >= 0{both}{j} >= 0{both}{ends}": cost + 0.6}
    return found

"""The edits of one expression: those of `rules`, and those of numbers and lists of items."""

import re
from collections.abc import Iterator
from functools import cache
from itertools import combinations, pairwise, permutations, product
from typing import NamedTuple, TypeAlias

from convlab.checks.search import rules
from convlab.checks.search.syntax import PRODUCT, Code, Edit, Node, operand, replacing, tightness

Fillings: TypeAlias = dict[str, dict[str, float]]  # for each word in capitals: texts, with costs

MOST_COST = 7
KINDS = {"n": ["number"], "m": ["number"], "x": ["array"], "s": ["sequence"]}
KINDS |= {
    "v": ["number", "array"],
    "SIZE": ["number"],
    "size": ["number"],
    "a": [],
    "b": [],
    "c": [],
    "f": [],
}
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


def expression_edits(node: Node) -> Iterator[Edit]:
    if node.ancestors("slice") and node.ancestors("slice")[0].text.endswith("::-1"):
        return  # such a slice is edited whole
    yield from _other_words(node)
    yield from _other_items(node)
    if node.type == "call" and re.match(r"(__pipeline_memcpy_async|expect)\(", node.text):
        last = node.children[1].parts[-2]
        stores = [n.parent for n in node.code.definitions if n.text == last.text]
        size = stores[0].parts[-1] if stores and stores[0].type == "assignment" else last
        for factor in "24":
            yield replacing(size, f"{factor} * {operand(size.text, PRODUCT)}", "size_in_bytes", -1)
    if node.type == "string_content" and re.fullmatch(r"[\w,. ]+->[\w. ]*", node.text):
        yield from _other_subscripts(node)
    elif node.parent.type == "update_expression" and node.type == "identifier":
        for loop in node.ancestors("loop")[:1]:  # a loop that counts up another loop's variable
            yield from (replacing(node, n, "wrong_variable", 1, new=n) for n in loop.names[:1])
    elif node.type == "number" and node.is_value:
        yield from _other_numbers(node)
    elif node.type not in ("token", "parenthesized_expression") and node.is_value:
        for rule in _rules(node.code.is_cuda):
            holes: dict[str, str] = {}
            if _matches(rule.pattern, node, holes) and _belongs(rule, node, holes):
                yield from _applied(rule, node, holes)


def _matches(pattern: Node, node: Node, holes: dict[str, str]) -> bool:
    """Whether the node has the pattern's form. `holes` gets what each letter stands for."""
    pattern, node, is_cuda = pattern.bare, node.bare, node.code.is_cuda
    if pattern.text == "test":
        holes["test"] = node.text
        return node.type == "binary" and not tightness(node.text) and node.parent.type != "binary"
    if pattern.text in KINDS:
        fits = not KINDS[pattern.text] or node.kind in KINDS[pattern.text]
        fits = fits and not (pattern.text == "size" and node.code.varies(node.text))
        return fits and holes.setdefault(pattern.text, node.text) == node.text
    if not pattern.parts:
        return node.text == (IN_C.get(pattern.text, pattern.text) if is_cuda else pattern.text)
    return (pattern.type, len(pattern.parts)) == (node.type, len(node.parts)) and all(
        _matches(*pair, holes) for pair in zip(pattern.parts, node.parts, strict=True)
    )


def _belongs(rule: Rule, node: Node, holes: dict[str, str]) -> bool:
    """In a + b, a term more is tried on the whole sum only, and likewise a factor in a * b."""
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
    known = fillings(node.formula) if blanks else {}
    base, present = rule.cost + _surprise(rule, node), _ingredients(node.formula)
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
        if rule.slip == "missing_term" and texts[0] in _idle_loops(node.formula):
            cost -= 1.5
        if rule.slip == "missing_term/halo":  # a filter's size ends a loop over its taps
            cost += 0 if re.search(rf"(?:< |range\(){re.escape(texts[0])}[;)]", code.text) else 1
        if blanks == ["INDEX", "SIZE"]:  # a bound, or a factor, that the code pairs with it
            cost -= 1.5 * any(texts[1] in code.bounds(name) for name in node.names)
        if cost < MOST_COST - code.is_cuda:  # far fewer edits of a kernel can be tried
            filled = holes | dict(zip(blanks, texts, strict=True))
            new = form.format(*(operand(filled[leaf.text], leaf.needs) for leaf in places))
            yield replacing(node, new, rule.slip, cost, **filled, new=texts[0] if texts else "")


@cache
def _ingredients(node: Node) -> set[str]:
    """The names in a node, and in the assignments that give those their values."""
    stores = (n.parts for n in node.code.nodes if n.type == "assignment")
    stores = (parts for parts in stores if parts[0].type != "subscript")
    used = [parts[-1].names for parts in stores if {*parts[0].names} & {*node.names}]
    return set(node.names).union(*used)


@cache
def _idle_loops(address: Node) -> set[str]:
    """The variables of the loops around an address, in so far as it does not follow them."""
    if address.kind != "array" and "subscript" not in address.parent.type:
        return set()
    loops = {name for loop in address.ancestors("loop") for name in loop.names[:1]}
    return loops - address.code.sources(address.text)


def _surprise(rule: Rule, node: Node) -> float:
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
def fillings(node: Node) -> Fillings:
    """What could be written in the node's place: variables, and formulas that the code has."""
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


def _other_words(node: Node) -> Iterator[Edit]:
    """Another operator, function or keyword."""
    is_operator = node.parent.type in ("binary", "assignment") or node.text.isalpha()
    if node.parts or (node.type == "token" and not is_operator) or node.text in node.code.kinds:
        return
    if node.code.is_cuda and node.ancestors("parameter_declaration"):
        return  # the task gives the parameters, and a float size could hide a slip in a division
    if node.text == "int" and node.parent.type == "declaration" and _only_counts(node.parent):
        return  # as a float, a count can pass by accident
    foreign = r"&&|\|\|"
    if node.code.is_cuda:
        operands = {child.kind for child in node.parent.children}
        foreign = r"//.*|@|\*\*|and|or|any|all|multiply|sum|\w*imum|arg\w+"
        foreign += r"|[*/].*" if "array" in operands else ""
        foreign += r"|[%^&|]=?|<<|>>" if operands != {"number"} else ""
    for olds, news, slip, cost in rules.WORDS:
        for new in news.split() if node.text in olds.split() else ():
            assigns = "comparison" not in slip and new.endswith("=")
            is_alike = assigns == (node.parent.type == "assignment" and node.type == "token")
            if is_alike and not re.fullmatch(foreign, new):
                yield replacing(node, new, slip, cost)


def _only_counts(declaration: Node) -> bool:
    """Whether its variables are computed from indices and sizes alone, and hold no data."""
    code = declaration.code
    names = {node.text for node in code.definitions if declaration in node.ancestors()}
    stores = (node.children for node in code.nodes if node.type == "assignment")
    return all(sides[-1].kind == "number" for sides in stores if sides[0].text in names)


def _other_numbers(node: Node) -> Iterator[Edit]:
    others = {"0": 3.0, "1": 3.0}
    if node.text.isdigit():
        number = int(node.text)
        others = dict.fromkeys(map(str, (number * 2, number // 2, 4, 8, 16, 32)), 3.5) | others
        others |= {str(number + step): 1 + abs(step) for step in (-2, 2, -1, 1)}
    if not node.code.is_cuda:
        others |= {"1e6": 3, "-1": 3, "-np.inf": 3, "np.inf": 3}
    outer = node.parent.parent if node.parent.type in ("unary", "items") else node.parent
    outer = outer.parent if outer.type == "argument_list" else outer
    owner = (
        outer.children[0].text if outer.type in ("call", "subscript", "keyword_argument") else ""
    )
    is_axis = re.fullmatch(
        rf"ax\w+|.+\.(shape|strides|swapaxes|moveaxis|{rules.ALONG_AXES})", owner
    )
    for new, cost in others.items():
        cost += 1.5 * node.parent.text.startswith("[")  # data that the learner may choose freely
        direction = "small" if float(new.replace("np.", "")) > _value(node) else "large"
        yield replacing(node, new, "wrong_axis" if is_axis else f"wrong_number/{direction}", cost)
    for new, cost in fillings(node.formula)["NUMBER"].items():
        if not new.isdigit() and not node.ancestors("array_declarator"):
            yield replacing(node, new, "fixed_number", 3 + cost, new=new)


def _value(number: Node) -> float:
    found = re.match(r"[\d.]+(e-?\d+)?", number.text)
    return float(found[0]) if found else 0


def _turns(order: tuple[int, ...]) -> int:
    """At how many places an order leaves the original one."""
    return sum(b != a + 1 for a, b in pairwise(order))


def _other_subscripts(node: Node) -> Iterator[Edit]:
    """The letters of an einsum: in another order, or another one."""
    for group in re.finditer(r"\w{2,7}", node.text):
        for order in permutations(range(len(group[0]))):
            letters = "".join(group[0][i] for i in order)
            new = node.text[: group.start()] + letters + node.text[group.end() :]
            if _turns(order) <= 4:
                yield replacing(node, new, "einsum/order", 1 + 0.5 * _turns(order), a=group[0])
    for old in re.finditer(r"\w", node.text):
        for letter in "", *sorted(set(re.findall(r"\w", node.text))):
            new = node.text[: old.start()] + letter + node.text[old.end() :]
            yield replacing(node, new, "einsum", 3, a=old[0])


def _other_items(node: Node) -> Iterator[Edit]:
    """A tuple, an index, a slice or a call's arguments: reordered, shorter or longer."""
    is_index = node.type == "subscript" and not node.code.is_cuda
    items = node.children[is_index:]
    if node.type == "slice":
        yield from _other_slices(node)
    elif node.type == "subscript" and node.code.is_cuda and items[0].type == "subscript":
        array, row, column = (part.text for part in (*items[0].children, items[1]))
        yield replacing(node, array + column + row, "swapped_names", 2, a=row, b=column)
    if not (is_index or node.type in ("items", "argument_list")):
        return
    texts = [item.text for item in items]
    first, last = (items[0].start, items[-1].end) if items else (node.end - 1, node.end - 1)

    def listed(new: list[str], slip: str, cost: float, /, **words: str) -> Edit:
        before, after = node.text[: first - node.start], node.text[last - node.start :]
        return replacing(node, before + ", ".join(new) + after, slip, cost, **words)

    are_axes = len(texts) > 2 and sorted(texts) == list(map(str, range(len(texts))))
    if node.text.startswith("[") and not node.names and not are_axes:
        return  # data that the learner chose, whose order is no slip
    is_choice = node.type == "argument_list" and node.parent.children[0].text.endswith("where")
    for a, b in combinations(range(is_choice, len(texts)), 2):  # its test is not one of its values
        if node.code.is_cuda and not items[a].kind == items[b].kind == "number":
            continue
        swapped = texts.copy()
        swapped[a], swapped[b] = texts[b], texts[a]
        slip = "wrong_order/axes" if are_axes else "swapped_names"
        yield listed(swapped, slip, 2, a=texts[a], b=texts[b])
    if node.code.is_cuda or is_choice:
        return
    call = node.parent if node.type == "argument_list" else node.parent.parent
    is_reshape = call.type == "call" and call.children[0].text.endswith("reshape")
    for order in permutations(range(len(texts))) if 1 < len(texts) < 7 else ():
        turns = _turns(order)
        edit = listed([texts[i] for i in order], "wrong_order/axes", 2.2 + 0.6 * turns)
        yield edit if are_axes else edit._replace(slip="wrong_order")
        if is_reshape and turns:
            back = ", ".join(str(order.index(axis)) for axis in range(len(order)))
            text = call.text.replace(node.text, edit.splices[0].text) + f".transpose({back})"
            yield replacing(call, text, "reshaped", edit.cost)
    for place, text in enumerate(texts):
        yield listed(texts[:place] + texts[place + 1 :], "extra_term", 3.5, b=text)
        if is_index:
            yield listed([*texts[:place], ":", *texts[place:]], "missing_axis", 3.2)
            if text == ":" and any(item.kind == "array" for item in items):
                each = f"np.arange({node.children[0].text}.shape[{place}])"
                yield listed([*texts[:place], each, *texts[place + 1 :]], "missing_axis/pairs", 2.5)
            yield listed(
                [*texts[:place], ":", *texts[place + 1 :]], "missing_axis/whole", 4, b=text
            )
    if is_index:
        slip, cost = (
            ("wrong_order/reversed", 1.8) if "::-1" in node.text else ("extra_term/step", 3)
        )
        yield replacing(node, node.children[0].text, slip, cost)
        yield from (listed(new, "missing_axis", 3) for new in (["...", *texts], texts + texts[-1:]))
    elif node.type == "argument_list":
        called = node.parent.children[0].text.rpartition(".")[2]
        for functions, name, values in rules.KEYWORDS:
            for value in values.split() if re.fullmatch(functions, called) else ():
                yield listed([*texts, f"{name}={value}"], f"missing_argument/{name}", 1.8)
        for name in node.code.kinds:
            for new in name, f"{name}={name}":
                yield listed([*texts, new], "missing_argument", 4.5, new=name)


def _other_slices(node: Node) -> Iterator[Edit]:
    low, high, step = [*node.text.split(":"), "", ""][:3]
    if step.strip() == "-1":
        yield replacing(node, f"{low}:{high}", "wrong_order/reversed", 2.6)
    yield replacing(node, f"{low}:{high}:-1", "wrong_order/turn", 2.5)
    for new, cost in fillings(node)["NUMBER"].items():
        ends = ":".join(f"{end} + {new}" if end.strip() else new for end in (low, high))
        yield replacing(node, f"{ends}:{step}".rstrip(":"), "shifted_slice", 3.5 + cost, new=new)
        if not step.strip():
            yield replacing(node, f"{low}:{high}:{new}", "loop_limit/step", 3.5 + cost, new=new)
        if not high.strip():
            yield replacing(node, f"{low}:{new}:{step}".rstrip(":"), "missing_step/crop", 4 + cost)

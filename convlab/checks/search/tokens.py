"""Edits of a word, a number or a list of items: another one, another order, more or fewer."""

import re
from collections.abc import Iterator
from itertools import combinations, pairwise, permutations

from convlab.checks.search import rules
from convlab.checks.search.patterns import replacements
from convlab.checks.search.syntax import PRODUCT, Edit, Node, operand, replacing


def token_edits(node: Node) -> Iterator[Edit]:
    if node.is_in_reversal:
        return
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
    for new, cost in replacements(node.formula)["NUMBER"].items():
        if not new.isdigit() and not node.ancestors("array_declarator"):
            yield replacing(node, new, "fixed_number", 3 + cost, new=new)


def _value(number: Node) -> float:
    found = re.match(r"[\d.]+(e-?\d+)?", number.text)
    return float(found[0]) if found else 0


def _breaks(order: tuple[int, ...]) -> int:
    """At how many places an order leaves the original one."""
    return sum(b != a + 1 for a, b in pairwise(order))


def _other_subscripts(node: Node) -> Iterator[Edit]:
    """The letters of an einsum: in another order, or another one."""
    for group in re.finditer(r"\w{2,7}", node.text):
        for order in permutations(range(len(group[0]))):
            letters = "".join(group[0][i] for i in order)
            new = node.text[: group.start()] + letters + node.text[group.end() :]
            if _breaks(order) <= 4:
                yield replacing(node, new, "einsum/order", 1 + 0.5 * _breaks(order), a=group[0])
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
        breaks = _breaks(order)
        edit = listed([texts[i] for i in order], "wrong_order/axes", 2.2 + 0.6 * breaks)
        yield edit if are_axes else edit._replace(slip="wrong_order")
        if is_reshape and breaks:
            back = ", ".join(str(order.index(axis)) for axis in range(len(order)))
            text = call.text.replace(node.text, edit.splices[0].text) + f".transpose({back})"
            yield replacing(call, text, "reshaped", edit.cost)
    for place, text in enumerate(texts):
        yield listed(texts[:place] + texts[place + 1 :], "extra_term", 3.5, b=text)
        if is_index:
            yield listed([*texts[:place], ":", *texts[place:]], "missing_axis", 3.2)
    if is_index:
        if "::-1" in node.text:
            yield replacing(node, node.children[0].text, "wrong_order/reversed", 1.8)
        else:
            yield replacing(node, node.children[0].text, "extra_term/step", 3)
        yield from (listed(new, "missing_axis", 3) for new in (["...", *texts], texts + texts[-1:]))
    elif node.type == "argument_list":
        called = node.parent.children[0].text.rpartition(".")[2]
        for functions, name, values in rules.KEYWORDS:
            for value in values.split() if re.fullmatch(functions, called) else ():
                yield listed([*texts, f"{name}={value}"], f"missing_argument/{name}", 1.8)


def _other_slices(node: Node) -> Iterator[Edit]:
    low, high, step = [*node.text.split(":"), "", ""][:3]
    if step.strip() == "-1":
        yield replacing(node, f"{low}:{high}", "wrong_order/reversed", 2.6)
    yield replacing(node, f"{low}:{high}:-1", "wrong_order/turn", 2.5)
    for new, cost in replacements(node)["NUMBER"].items():
        ends = ":".join(f"{end} + {new}" if end.strip() else new for end in (low, high))
        yield replacing(node, f"{ends}:{step}".rstrip(":"), "shifted_slice", 3.5 + cost, new=new)
        if not step.strip():
            yield replacing(node, f"{low}:{high}:{new}", "loop_limit/step", 3.5 + cost, new=new)

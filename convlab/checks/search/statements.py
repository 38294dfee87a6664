"""Changes to whole statements: moved, left out, added, or with their names exchanged."""

import re
from collections.abc import Iterator
from itertools import combinations, product

from convlab.checks.search.patterns import replacements
from convlab.checks.search.syntax import Code, Edit, Node, Splice, replacing

INDEX = r"([\w.]+(?: *\+ *[\w.]+)?)"
ROW_AND_COLUMN = re.compile(rf"{INDEX}\)? *\* *(\w+|\([\w -]+\)) *\+ *\(?{INDEX}\)?\]")
RESET = re.compile(r"[^\n]*([^-+*/<>=!]= *(0\b|\[\]|\{|set\(\)|np\.zeros)|fill_fragment)[^\n]*")


def statement_edits(code: Code) -> Iterator[Edit]:
    for node in code.nodes:
        if node.type == "assignment" and node.parts[0].field == "left":
            yield from _other_assignments(node)
        if node.type == "if_statement" and not node.child("alternative"):
            test = node.child("condition")
            test = test.children[-1] if code.is_cuda else test  # without its brackets
            yield replacing(test, "true" if code.is_cuda else "True", "extra_term/guard", 3)
        if node.parent.type == "block" and node.type != "token":
            yield from _moved(node)
            yield from _added_in_cuda(node) if code.is_cuda else _added_in_python(node)
        if code.is_cuda and node.type.endswith(("_statement", "loop")):
            yield from _other_control(node)
    yield from _renamed(code)


def _other_assignments(node: Node) -> Iterator[Edit]:
    target, sign, value = node.parts[0], node.parts[1], node.parts[-1]
    if sign.text == "=":
        slip = "overwritten_sum" if node.ancestors("loop") else "overwritten_sum/once"
        for new, cost in ("+=", 0.8), ("*=", 2.5), ("-=", 2.5):
            yield replacing(sign, new, slip, cost, a=target.text)
    else:
        yield replacing(sign, "=", "added_to_old_value", 0.8, a=target.text)
        for loop in node.ancestors("loop") if target.type == "subscript" else ():
            end = ";" if node.code.is_cuda else ""
            splices = (_inserted(f"{target.text} = 0{end}", loop, after=False),)
            yield Edit("start_value", 2, node, splices, (("a", target.text),))
    if node.code.is_cuda or sign.text == "=":
        return
    if target.type == "subscript":
        array = target.children[0].text
        new = f"np.add.at({array}, np.s_{target.text[len(array) :]}, {value.text})"
        yield replacing(node, new, "overwritten_sum/indices", 1)
    else:
        new = f"{target.text} = {target.text} {sign.text[:-1]} ({value.text})"
        yield replacing(node, new, "no_copy/in_place", 1.5, a=target.text)


def _indent(node: Node) -> str:
    line = node.code.text[: node.start].rpartition("\n")[2]
    return "\n" + line[: len(line) - len(line.lstrip())]


def _inserted(text: str, beside: Node, after: bool) -> Splice:
    """A statement before or after another, with the same indentation."""
    if after:
        return Splice(beside.end, beside.end, _indent(beside) + text)
    return Splice(beside.start, beside.start, text + _indent(beside))


def _after(node: Node, text: str, slip: str, cost: float, **words: str) -> Edit:
    return Edit(slip, cost, node, (_inserted(text, node, after=True),), tuple(words.items()))


def _written(statement: Node) -> set[str]:
    """The variables that a statement gives a new value, in whole or in part."""
    targets = (n.parts[0] for n in statement.walk() if n.type == "assignment")
    return {name for n in targets for name in n.names[: 1 if "[" in n.text else None]}


def _moved(node: Node) -> Iterator[Edit]:
    """Out of a loop, into one, past its neighbours, or away."""
    gone = Splice(node.start, node.end, "" if node.code.is_cuda else "pass")
    is_reset, is_return = RESET.fullmatch(node.text), re.search(r"\breturn\b", node.text)

    def to(beside: Node, after: bool, slip: str, cost: float, **words: str) -> Edit:
        text = node.text.replace(_indent(node), _indent(beside))
        splices = gone, _inserted(text, beside, after)
        return Edit(slip, cost, node, splices, tuple({"line": str(beside.line), **words}.items()))

    for outer in node.ancestors("loop"):
        slip, cost = ("reset_in_loop", 0) if is_reset else ("misplaced_line/inside", 3.5)
        yield to(outer, False, slip, cost)
        slip, cost = ("early_return/loop", 1) if is_return else ("misplaced_line/inside", 2.5)
        yield to(outer, True, slip, cost)
    for outer, after in product(node.ancestors("if_statement"), (True, False)):
        is_likely = re.match("__sync|__pipeline_commit", node.text)
        yield to(outer, after, "misplaced_line/guarded", -1 if is_likely else 3.5)
    if is_reset and (loops := node.ancestors("loop")):
        yield Edit("reset_in_loop", -0.1, node, (gone,), (("line", str(loops[0].line)),))
    elif node.type != "declaration":
        yield Edit("extra_line", 2.2, node, (gone,))
    for other in (other for other in node.parent.children if other is not node):
        is_later, changed = other.start > node.start, sorted(_written(node) & {*other.names})
        if is_later and is_return and "__sync" in other.text:
            yield to(other, True, "early_return", 1)
        elif changed and node.type == "declaration":
            continue  # it would not compile
        elif changed:
            slip = "misplaced_line/early" if is_later else "misplaced_line/late"
            yield to(other, is_later, slip, 2.3, a=changed[0])
        else:
            yield to(other, is_later, "misplaced_line", 3.5)
        for loop in (n for n in other.walk() if n.type == "loop" and n.child("body").children):
            is_start = is_later and (is_reset or _written(node) & _written(loop))
            slip, cost = ("carried_sum", 0.5) if is_start else ("misplaced_line/outside", 3)
            if is_later and not is_start and _written(loop) & {*node.names}:
                slip, cost = "misplaced_line/stale", 1.5
            if loop.child("body").type == "block":
                beside = loop.child("body").children[0 if is_later else -1]
                yield to(beside, not is_later, slip, cost, line=str(loop.line))


def _added_in_python(node: Node) -> Iterator[Edit]:
    code, outer = node.code, node.parent.parent
    if node is node.parent.children[-1] and outer.type == "loop":
        inside = dict.fromkeys(n.text for n in code.definitions if outer in n.ancestors())
        for kind, signs in ("number", ("=", "*=", "+=", "//=")), ("array", ("=",)):
            news = [*(name for name in inside if code.kinds[name] == kind), "1"]
            for old, sign, new in product(code.names_at(outer, kind), signs, news):
                edit = _after(node, f"{old} {sign} {new}", "not_updated", 3.3, a=old, new=old)
                yield edit._replace(node=outer)


def _added_in_cuda(node: Node) -> Iterator[Edit]:
    text = node.code.text
    if "__shared__" in text and node.type != "declaration":
        yield _after(node, "__syncthreads();", "missing_barrier", 3.2)
    if "__pipeline" in text and node.type != "declaration":
        yield _after(node, "__pipeline_commit();", "missing_wait/commit", 3.3)
        if "__pipeline_wait" not in text:
            yield _after(node, "__pipeline_wait_prior(0);", "missing_wait", 3.4)
    if found := re.search(r"accumulator[^;]*> *(\w+);", node.text):
        yield _after(node, f"fill_fragment({found[1]}, 0);", "start_value", 0, a=found[1])
    if found := re.fullmatch(r"float (\w+)(\[.*\])?;", node.text):
        yield replacing(node, f"{node.text[:-1]} = {{}};", "start_value", 0, a=found[1])


def _other_control(node: Node) -> Iterator[Edit]:
    """In CUDA C: a guard or an `else` that is missing, and a jump that goes too far."""
    if node.type == "return_statement" and node.ancestors("loop"):
        yield replacing(node, "continue;", "loop_exit/return", 0.5)
    if node.type == "if_statement" and not node.child("alternative"):
        for store in (n for n in node.walk() if n.type in ("assignment", "argument_list")):
            cell = store.children[0].text if store.children else ""
            if store.type == "argument_list" and "memcpy_async" in store.parent.text:
                yield _after(node, f"else *({cell}) = 0;", "no_zeros", 3)
            elif store.type == "assignment" and "[" in cell:
                yield _after(node, f"else {cell} = 0;", "no_zeros", 3)
        if "__pipeline" in node.code.text:
            yield _after(node, "else __pipeline_commit();", "missing_wait/group", 3.2)
        if found := re.match(r"if \((\w+) < [^;{]*?\) ", node.text):
            i, test = found[1], node.child("condition").text[1:-1]
            loop = f"for (int first = {i}, {i} = first; {test}; {i} += blockDim.x * blockDim.y)"
            yield replacing(node, f"{loop} {node.child('consequence').text}", "one_trip", 3.5)
    body = node.child("consequence", "body")
    if body and body.type != "block" and node.parent.type == "block":
        for last in (n for n in node.parent.children if n.start > node.start):
            braces = Splice(body.start, body.start, "{ "), Splice(last.end, last.end, " }")
            is_indented = _indent(last) > _indent(node)
            yield Edit(
                "missing_braces",
                -1 if is_indented else 5,
                node,
                braces,
                (("line", str(last.line)),),
            )
    if node.type == "expression_statement" and "[" in node.text:
        for test, cost in _guards(node).items():
            new = f"{{ if ({test}) {node.text} }}"
            yield replacing(node, new, "guard/missing", 4.3 + cost, new=test)


def _guards(statement: Node) -> dict[str, float]:
    """Tests of the statement's variables, and of the row and the column in its address."""
    known = replacements(statement)
    tests = {t: cost for t, cost in known["INSIDE"].items() if t.split()[0] in statement.names}
    for row, width, column in ROW_AND_COLUMN.findall(statement.text):
        for height in width.replace("W", "H"), *known["SIZE"]:
            ends = f"{row} < {height} && {column} < {width}"
            tests |= {ends: -0.5, f"{row} >= 0 && {column} >= 0 && {ends}": 0}
    return tests


def _renamed(code: Code) -> Iterator[Edit]:
    """All through one line: two names exchanged, one name for another, or .x for .y."""
    uses = [n for n in code.nodes if n.type == "identifier" and n not in code.definitions]
    for line in dict.fromkeys(node.line for node in uses):
        here = [node for node in uses if node.line == line and node.text in code.kinds]
        names = list(dict.fromkeys(node.text for node in here))
        for a, b in combinations(names, 2):
            if code.kinds[a] == code.kinds[b] != "other" and code.declared(a) == code.declared(b):
                yield _renaming(here, {a: b, b: a}, "swapped_names", 3, a=a, b=b)
        for old in names:
            if len(places := [node for node in here if node.text == old]) > 1:
                for new in code.names_at(places[0], code.kinds[old]):
                    if code.declared(new) == code.declared(old) and code.kinds[old] != "other":
                        yield _renaming(places, {old: new}, "wrong_variable", 3.2, new=new)
    for one, other in combinations([] if code.is_cuda else code.definitions, 2):
        if one.ancestors("pattern")[-1:] == other.ancestors("pattern")[-1:] != []:
            a, b = one.text, other.text
            yield _renaming([one, other], {a: b, b: a}, "swapped_names", 2, a=a, b=b)
    axes = [node for node in code.nodes if node.type == "field_identifier" and node.text in "xy"]
    groups = [[node for node in axes if node.line == line] for line in {n.line for n in axes}]
    groups += [[n for n in axes if name in n.parent.text] for name in ("blockIdx", "threadIdx")]
    for group in filter(None, [*groups, axes]):
        yield _renaming(group, {"x": "y", "y": "x"}, "swapped_axes", 1)


def _renaming(nodes: list[Node], to: dict[str, str], slip: str, cost: float, **words: str) -> Edit:
    places = [node for node in nodes if node.text in to]
    splices = tuple(Splice(node.start, node.end, to[node.text]) for node in places)
    return Edit(slip, cost, places[0], splices, tuple(words.items()))

"""One kind of syntax tree for Python and CUDA C, and edits of its text."""

import re
from collections.abc import Iterator, Mapping, Sequence
from functools import cache, cached_property
from typing import Any, NamedTuple, TypeAlias

import tree_sitter
import tree_sitter_cuda
import tree_sitter_python

# Where the two grammars have different words for one thing, or several.
SYNONYMS = {
    "binary": "binary_operator binary_expression boolean_operator comparison_operator",
    "unary": "unary_operator unary_expression not_operator cast_expression pointer_expression",
    "number": "integer float number_literal",
    "call": "call call_expression",
    "subscript": "subscript subscript_expression",
    "attribute": "attribute field_expression",
    "assignment": "assignment augmented_assignment assignment_expression init_declarator",
    "block": "block compound_statement",
    "loop": "for_statement while_statement",
    "items": "tuple list expression_list",
    "pattern": "pattern_list tuple_pattern list_pattern",
    "comprehension": "list_comprehension set_comprehension generator_expression "
    "dictionary_comprehension",
}
TYPES = {word: name for name, words in SYNONYMS.items() for word in words.split()}
RETURNS = {
    "sequence": "tuple list sorted reversed range set zip enumerate",
    "number": "len int min max sum prod ceil floor round",
}
# These add to what was written, but only to a form that is itself the sign of the slip.
SURE_SIGNS = "no_remainder/whole", "minus_zero"
WORD = re.compile(r"[^\W\d][\w.]*")
TEST, SUM, PRODUCT, ATOM = range(4)  # how tightly an expression holds together


@cache
def precedence(text: str) -> int:
    while (bare := re.sub(r"\([^][()]*\)|\[[^][()]*\]", "_", text)) != text:
        text = bare
    patterns = r"[<>=&|?^]|\b(and|or|not|if|in|is)\b", r"[\w.]\s*[+-]", r"[*/%@-]"
    return next((level for level, each in enumerate(patterns) if re.search(each, text)), ATOM)


def operand(text: str, level: int) -> str:
    """The text, in brackets if it holds together less tightly than `level`."""
    return text if level == TEST or precedence(text) >= level else f"({text})"


class Node:
    """A node of the syntax tree, with its place in the text."""

    def __init__(self, parsed: Any, code: "Code", parent: Any = None, field: str | None = None):
        self.type: str = TYPES.get(parsed.type, parsed.type) if parsed.is_named else "token"
        self.code, self.field = code, field
        self.parent: Node = parent or self
        self.path: list[Node] = [parent, *parent.path] if parent else []
        self.start, self.end = parsed.start_byte, parsed.end_byte
        self.text = code.text[self.start : self.end]
        self.parts = [
            Node(child, code, self, parsed.field_name_for_child(place))
            for place, child in enumerate(parsed.children)
            if child.type != "comment"
        ]
        self.children = [part for part in self.parts if part.type != "token"]

    def walk(self) -> Iterator["Node"]:
        yield self
        for part in self.parts:
            yield from part.walk()

    def ancestors(self, *types: str) -> list["Node"]:
        """The nodes around this one, from the inside out. Only those of `types`, if any."""
        return [each for each in self.path if each.type in types or not types]

    @property
    def is_in_reversal(self) -> bool:
        """Whether it is a part of a slice that ends in ::-1, which is edited only as a whole."""
        return any(each.text.endswith("::-1") for each in self.ancestors("slice")[:1])

    def child(self, *fields: str) -> Any:
        return next((part for part in self.parts if part.field in fields), None)

    @property
    def operator(self) -> str:
        return next((part.text for part in self.parts if part.type == "token"), "")

    @cached_property
    def line(self) -> int:
        return self.code.first_line + self.code.text.count("\n", 0, self.start)

    @property
    def bare(self) -> "Node":
        """The expression without the brackets around it."""
        return self.children[0].bare if self.type == "parenthesized_expression" else self

    @cached_property
    def names(self) -> list[str]:
        """The variables in it."""
        return list(dict.fromkeys(n.text for n in self.walk() if n.text in self.code.kinds))

    @cached_property
    def kind(self) -> str:
        """Whether it is a "number", an "array" or a "sequence", as far as its form tells."""
        kinds, is_cuda = [child.kind for child in self.children], self.code.is_cuda
        if self.type == "identifier":
            return self.code.kinds.get(self.text, "other")
        if self.type in ("items", "comprehension") or self.text.endswith((".shape", ".strides")):
            return "sequence"
        if self.type in ("number", "attribute"):
            return "array" if self.text.endswith((".T", ".real")) else "number"
        if self.type == "subscript" and not is_cuda:
            return "number" if kinds[0] == "sequence" and ":" not in self.text else kinds[0]
        if self.type == "call" and not is_cuda:
            called = self.children[0].text.rpartition(".")[2]
            return next((kind for kind in RETURNS if called in RETURNS[kind].split()), "array")
        if self.type in ("binary", "unary", "parenthesized_expression") and precedence(self.text):
            if is_cuda and self.type == "unary" and self.operator in "*&":
                return "other"
            mixed = ("other", "array") if is_cuda else ("array", "sequence")
            return next((kind for kind in mixed if kind in kinds), "number")
        return "other"

    @cached_property
    def is_value(self) -> bool:
        """Whether it is read as a value, and is no target, type, or name of a function."""
        return not (
            (self.field in ("left", "declarator") and self.parent.type != "binary")
            or self.field in ("function", "attribute", "name", "type")
            or self.parent.type in ("expression_statement", "pattern", "update_expression")
            or (self.parent.type == "attribute" and self.code.is_cuda)
            or self in self.code.definitions
            or self.ancestors("template_argument_list", "type", "decorator")
        )

    @cached_property
    def formula(self) -> "Node":
        """The whole arithmetic expression that this node is a part of."""
        is_test = self.parent.type == "binary" and precedence(f"a {self.parent.operator} a") == TEST
        is_part = self.parent.type in ("binary", "unary", "parenthesized_expression")
        return self.parent.formula if is_part and (not is_test or self.type == "token") else self

    @cached_property
    def needed_precedence(self) -> int:
        """How tightly an expression must hold together to stand here without brackets."""
        if self.parent.type == "binary" and self.parent.operator != "**":
            level = precedence(f"a {self.parent.operator} a")
            is_free = self.parent.operator in ("+", "and", "&&", "or", "||")
            return level + (self.field != "left" and not is_free)
        is_owner = self.parent.type in ("attribute", "subscript") and self is self.parent.parts[0]
        return ATOM if is_owner or self.parent.type in ("unary", "binary") else TEST


class Variable(NamedTuple):
    kind: str  # "number", "array", "sequence" or "other"
    start: int  # where it can be used
    end: int


class Code:
    """One Python function, or a whole CUDA source.

    `kinds` tells what some variables hold. Those that the text does not define exist everywhere.
    """

    def __init__(self, name: str, text: str, first_line: int, kinds: Mapping[str, str]) -> None:
        self.name, self.text, self.first_line, self.is_cuda = name, text, first_line, not name
        grammar = tree_sitter_cuda if self.is_cuda else tree_sitter_python
        # One byte for each character, and without a word that the grammar lacks.
        plain = re.sub(r"[^\0-\x7f]", "_", text)
        plain = re.sub(r"__align__\(\w+\)", lambda found: " " * len(found[0]), plain)
        parser = tree_sitter.Parser(tree_sitter.Language(grammar.language()))
        self.nodes = list(Node(parser.parse(plain.encode()).root_node, self).walk())
        self.definitions = [node for node in self.nodes if _is_definition(node)]
        self.variables = [(n.text, self._variable(n, kinds)) for n in self.definitions]
        outer = sorted(kinds.keys() - dict(self.variables).keys())
        self.variables += [(name, Variable(kinds[name], 0, len(text))) for name in outer]
        self.varies, self.bounds = cache(self._varies), cache(self._bounds)
        self.kinds = {name: variable.kind for name, variable in self.variables}

    def _variable(self, node: Node, kinds: Mapping[str, str]) -> Variable:
        scopes = ["function_definition", "comprehension", "lambda", "lambda_expression"]
        statement = next(iter(node.ancestors("assignment", "loop", "block")), node)
        if self.is_cuda or statement.type == "loop":
            scopes += ["loop", "block"]
        scope = next(iter(node.ancestors(*scopes)), self.nodes[0])
        start = statement.end if statement.type == "assignment" else node.end
        kind = kinds.get(node.text, "array" if "np." in statement.text[:40] else "number")
        if self.is_cuda:
            declared = node.ancestors("declaration", "parameter_declaration", "preproc_def")[0]
            is_whole = re.match(r"[^=]*\b(int|unsigned|size_t|long|define)\b", declared.text)
            kind = "number" if is_whole else "other"
            if node.parent.type in ("pointer_declarator", "array_declarator"):
                kind = "array"
        return Variable(kind, scope.start if scope.type == "comprehension" else start, scope.end)

    @cached_property
    def inputs(self) -> dict[str, set[str]]:
        """The names that each variable is computed from, however indirectly.

        A loop's variable is computed from "loop".
        """
        found: dict[str, set[str]] = {}
        for node in self.definitions:
            given = next(iter(node.ancestors("assignment", "loop", "for_in_clause", "block")), node)
            value = given.child("right", "value")
            names = set(WORD.findall(value.text)) if value else set()
            if given.type in ("loop", "for_in_clause") or given.parent.field == "initializer":
                names.add("loop")
            found[node.text] = names.union(*(found.get(name, ()) for name in (*names, node.text)))
        return found

    def _varies(self, text: str) -> bool:
        """Whether a formula is an index, which differs by trip or by thread, and not a size."""
        return any(name == "loop" or "Idx." in name for name in self.sources(text))

    def _bounds(self, name: str) -> set[str]:
        """The sizes at which an index ends, as loops, tests, remainders and addresses tell."""
        ends = rf"\b{name} (?:<|>=|in range\() ?([\w *]+)|\b{name} = [^,;]*% ?(\w+)"
        ends += rf"|\* ?(\w+) ?\+ ?{name}\b"
        found = re.findall(ends, self.text) if self.varies(name) else []
        return {"".join(end).strip() for end in found}

    def declared(self, name: str) -> str:
        """In CUDA C, the type of an array's elements, and its number of axes."""
        for node in self.definitions if self.is_cuda else ():
            if node.text == name and self.kinds[name] == "array":
                whole = node.ancestors("declaration", "parameter_declaration", "preproc_def")[0]
                words = re.findall(r"const|half|float\d?", whole.text.partition("=")[0])
                return f"{words}{max(1, len(node.ancestors('array_declarator')))}"
        return ""

    def sources(self, text: str) -> set[str]:
        """The names in a formula, and all that they are computed from."""
        names = set(WORD.findall(text))
        return names.union(*(self.inputs.get(name, ()) for name in names))

    def names_at(self, node: Node, kind: str) -> list[str]:
        """The variables of one kind that can be used in the node's place."""
        usable = (
            name
            for name, variable in self.variables
            if variable.kind == kind and variable.start <= node.start < variable.end and name != "_"
        )
        return list(dict.fromkeys(usable))


def _is_definition(node: Node) -> bool:
    if node.type != "identifier":
        return False
    if node.code.is_cuda:
        is_variable = node.field == "declarator" and node.parent.type != "function_declarator"
        is_declared = is_variable and node.ancestors("declaration", "parameter_declaration")
        return bool(is_declared) or (node.parent.type, node.field) == ("preproc_def", "name")
    if node.parent.type in ("assignment", "loop", "for_in_clause"):
        return node.field == "left" and node.parent.operator in ("=", "for", ":")
    if node.parent.type in ("default_parameter", "typed_default_parameter"):
        return node.field == "name"
    return node.parent.type in ("pattern", "parameters", "typed_parameter", "lambda_parameters")


class Splice(NamedTuple):
    start: int
    end: int
    text: str


class Edit(NamedTuple):
    """One small change, which would undo a slip at `node`."""

    slip: str  # a key of `ids.IN_A_LINE`
    cost: float  # the less likely the slip, the higher
    node: Node
    splices: tuple[Splice, ...]
    words: tuple[tuple[str, str], ...] = ()  # for the blanks in the slip's reason

    @property
    def id(self) -> str:
        return self.slip.partition("/")[0]

    @property
    def is_in_place(self) -> bool:
        """Whether it neither adds nor moves a statement."""
        return all(splice.start < splice.end for splice in self.splices)

    @property
    def only_adds(self) -> bool:
        """Whether it keeps what was written. Such an edit can cancel a slip that lies elsewhere."""
        return (
            len(self.splices) == 1
            and self.node.type != "token"
            and self.node.text in self.splices[0].text
            and self.slip not in SURE_SIGNS
        )


def replacing(node: Node, new: str, slip: str, cost: float, /, **words: str) -> Edit:
    new = new if node.type == "token" else operand(new, node.needed_precedence)
    return Edit(slip, cost, node, (Splice(node.start, node.end, new),), tuple(words.items()))


def spliced(text: str, splices: Sequence[Splice]) -> str:
    for start, end, new in sorted(splices, reverse=True):
        text = text[:start] + new + text[end:]
    return text


Change: TypeAlias = tuple[Edit, ...]  # edits that are made together


def edited_text(code: Code, change: Change) -> str:
    return spliced(
        code.text, [s for edit in change if edit.node.code is code for s in edit.splices]
    )


def edited_part(part: Node, edit: Edit) -> str | None:
    """The text of a node once the edit is made. None if the edit reaches outside it."""
    if not all(part.start <= splice.start and splice.end <= part.end for splice in edit.splices):
        return None
    moved = [Splice(a - part.start, b - part.start, text) for a, b, text in edit.splices]
    return spliced(part.text, moved)

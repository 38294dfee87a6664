"""Python's and NumPy's habits in CUDA C, which the compiler's own messages do not name."""

import re
from itertools import pairwise
from typing import NamedTuple

from convlab_sim.source import CLOSING, TOKEN, Token, line_at, pair_brackets, tokens

COMMA = (
    "C takes one index between [ and ], and would use only the last of these. Work out the flat "
    "index, as in x[row * W + column], or write tile[row][column] for an array declared so."
)
FLOOR_DIVISION = "In C, // starts a comment. To divide integers, write /, which rounds to zero."
BROKEN_STRING = (
    "This string is cut by a line break. Python turns \\n into one, so write the source in a raw "
    'string, r"""...""", or write \\\\n.'
)
ON_THE_LINE = {  # patterns for the line of the error, with its strings and comments taken out
    r"\S.*#|^\s*#(\s|$|(?!define|include|if|el|endif|pragma|undef|error|line))": (
        "In C, a comment starts with //, not with #."
    ),
    r"\bfor\b.*\bin\b": "C writes a loop as for (int i = 0; i < n; i++) { ... }.",
    r"\belif\b": "C writes elif as else if.",
    r"\b(True|False)\b": "C writes true and false in small letters.",
    r"\.shape\b|\blen\(": "A pointer does not know its array's shape. Pass the sizes as arguments.",
    r"\[[^][?]*(?<!:):(?!:)[^][]*\]": "C has no slices. Write a loop over the elements.",
    r"[\w)\]]\s*\*\*\s*[\d(]": "C has no ** for powers. Write a * a, or powf(a, b).",
}
NOT_SHARED = (
    "An array that a block's threads share needs __shared__ in front, as in "
    "__shared__ float tile[16]. Without it, this one is the host's."
)


class Mistake(NamedTuple):
    sentence: str
    offset: int  # where it is in the text


def comma_in_subscript(text: str) -> Mistake | None:
    """Find a subscript such as x[n, c], which compiles and means x[c]."""
    code = tokens(text)
    closes, _ = pair_brackets(code)
    for start, end in closes.items():
        if code[start][0] == "[" and re.fullmatch(r"(?!(auto|return)$)\w+|\]", code[start - 1][0]):
            i = start + 1
            while i < end and code[i][0] not in ",<":
                i = closes.get(i, i) + 1
            if code[i][0] == ",":
                return Mistake(COMMA, code[start].start())
    return None


def explain(text: str, offset: int, message: str) -> Mistake | None:
    """Return the mistake that caused the compiler's error at this offset, if there is one."""
    offset = min(offset, len(text))
    start, end = text.rfind("\n", 0, offset) + 1, (text + "\n").index("\n", offset)
    line = re.sub(r'"(\\.|[^"\\])*"|//.*|/\*.*?\*/', " ", text[start:end])
    code = tokens(text)
    for before, token in pairwise(code):
        gap = text[before.end() : token.start()]
        is_near = before.end() - 1 <= offset <= token.end() + 1 or "expected" in message
        if is_near and re.fullmatch(r"\w+|[])]", before[0]) and _is_divisor(gap):
            return Mistake(FLOOR_DIVISION, before.start())
        if token[0] == '"' and token.start() <= end and "#" not in line:
            return Mistake(BROKEN_STRING, token.start())
    for pattern, sentence in ON_THE_LINE.items():
        if re.search(pattern, line):
            return Mistake(sentence, offset)
    if comma := comma_in_subscript(text):
        return comma
    if (host := re.search(r"__host__ variable '(\w+)'", message)) and f"{host[1]}[" in line:
        return Mistake(NOT_SHARED, offset)
    return _unbalanced(text, code)


def _is_divisor(gap: str) -> bool:
    """Whether the comment that follows an operand holds the rest of its statement."""
    comment = re.match(r" *//(.*)", gap)
    if comment is None:
        return False
    rest = [token[0] for token in TOKEN.finditer(comment[1]) if not token["skipped"]] or [""]
    closed = sum(map(rest.count, ")]")) - sum(map(rest.count, "(["))
    return closed > 0 or rest[-1] == ";"


def _unbalanced(text: str, code: list[Token]) -> Mistake | None:
    closes, stray = pair_brackets(code)
    if stray is None:
        return None

    def indent(i: int) -> int:
        line = text[text.rfind("\n", 0, code[i].start()) + 1 : code[i].end()]
        return len(line) - len(line.lstrip())

    bracket = code[stray][0]
    if bracket == "{":  # an inner one has probably taken its }, and the indentation shows which
        inner = (i for i, end in closes.items() if i > stray and indent(end) < indent(i))
        stray = next((i for i in inner if code[i][0] == "{"), stray)
    line = line_at(text, code[stray].start())
    where = f"The {bracket} on line {line.number if line else 1}"
    fault = "closes nothing: it is one too many, or its partner is missing"
    if bracket in CLOSING:
        fault = f"is never closed: a {CLOSING[bracket]} is missing"
    return Mistake(f"{where} {fault}.", code[stray].end())

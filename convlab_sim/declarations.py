"""Cut a .cu file into its declarations, so that those of the host can be left out."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from convlab_sim.source import TOKEN, Token, pair_brackets, tokens

MARKS = "__global__|__device__|__constant__|__shared__"
ATTRIBUTE = re.compile(r"__\w+__|__declspec|alignas|decltype")  # their ( ) make no function


class Declaration(NamedTuple):
    """A function, a method, a type or a variable, outside any function."""

    start: int  # in the text
    end: int
    name: str
    is_function: bool
    on_device: bool


def declarations(text: str) -> list[Declaration]:
    """List the declarations, a method before its class, or none if a bracket has no partner."""
    code = tokens(text)
    closes, stray = pair_brackets(code)
    macros = re.findall(rf"#\s*define\s+(\w+)(?:\\\n|.)*?(?:{MARKS})", text)
    marks = {*MARKS.split("|"), *macros}

    def scope(start: int, end: int) -> Iterator[Declaration]:
        i = start
        while i < end:
            word, last = code[i][0], closes.get(i, i)
            if word in (";", "{") or (word == ":" and code[i - 1][0] in ("public", "private")):
                head = [token[0] for token in code[start:i]]
                name, is_function = _name(code, closes, start, i)
                is_scope = "namespace" in head[:2] or head == ["extern", '"C"']
                if word == "{" and is_scope:
                    yield from scope(i + 1, last)
                elif word == "{" and not is_function and {"struct", "class"} & set(head):
                    yield from (each for each in scope(i + 1, last) if each.is_function)
                has_body = is_function and code[min(last + 1, end - 1)][0] not in ",{"
                if word == ";" or (word == "{" and has_body):
                    words = (token[0] for token in code[start:last])
                    on_device = not marks.isdisjoint(head if is_function else words)
                    span = code[start].start(), code[last].end()
                    yield Declaration(*span, name, is_function, on_device)
                if word != "{" or is_scope or has_body:
                    start = last + 1
            i = last + 1

    return list(scope(0, len(code))) if stray is None else []


def _name(code: list[Token], closes: dict[int, int], i: int, end: int) -> tuple[str, bool]:
    """What these tokens declare, and whether it is a function."""
    name, angles = "", 0
    while i < end:
        word = code[i][0]
        angles += (word == "<") - (word == ">")
        if word == "operator":
            return word, True
        if not angles:
            if word == "(" and not ATTRIBUTE.fullmatch(code[i - 1][0]):
                return name, True
            if word in ("=", ":"):
                break
            name = word if word.isidentifier() else name
        i = closes.get(i, i) + 1
    return name, False


def blank_out(text: str, unwanted: list[Declaration]) -> str:
    """Replace declarations by spaces, so that no line moves. A #define or an #if in one stays."""

    def blank(token: Token) -> str:
        stays = token["directive"] and "pragma" not in token[0]
        return token[0] if stays else re.sub(r".", " ", token[0])

    for start, end, *_ in unwanted:
        text = text[:start] + TOKEN.sub(blank, text[start:end]) + text[end:]
    return text

"""A source as text: its headers, its numbered lines and its tokens."""

import re
import zlib
from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import TypeAlias

from convlab_sim.errors import KernelError, SourceLine

Source: TypeAlias = str | PathLike[str]  # CUDA C, or the path of a file of it
Options: TypeAlias = Sequence[str | PathLike[str]]  # as nvcc takes them
Lines: TypeAlias = dict[tuple[str, int], SourceLine]  # by file name and line number
Token: TypeAlias = re.Match[str]

HEADERS = Path(__file__).with_name("include")  # the simulator's own versions of CUDA's
INCLUDE = re.compile(r'^[ \t]*#[ \t]*include[ \t]*([<"])(.+?)[>"]', re.MULTILINE)
IF = re.compile(r"#\s*if(?!ndef\s+(\w+)\s+#\s*define\s+\1\s*\n)")  # but not an include guard
ENDIF = re.compile(r"#\s*endif")
FOR_KERNELS = re.compile(  # any other header is the host's, or is stood in for by standard.cuh
    r"(mma|cooperative_groups|curand_kernel|cuComplex|math_constants|thrust/complex)\.h"
    r"|cuda_(fp\d+|bf16|pipeline\w*)\.h|(cuda|cub|cupy|cooperative_groups)/.*"
)
NO_EFFECT = re.compile(r"--?std=c\+\+1[147]|-O[0-3]|-lineinfo|-w|-arch=\w+")  # of nvcc's options
TOKEN = re.compile(
    r"""(?P<skipped> //(?:\\\n|.)* | /\*[\s\S]*?\*/ )
    | (?P<directive> ^[ \t]*\#(?:\\\n|/\*[\s\S]*?\*/|"(?:\\.|[^"\\\n])*"|.)* )
    | R"(?P<fence>\w*)\([\s\S]*?\)(?P=fence)" | "(?:\\[\s\S]|[^"\\\n])*" | '(?:\\.\w*|[^'\\\n])'
    | \d[\w.']* | \w+ | :: | -> | \S""",
    re.MULTILINE | re.VERBOSE,
)
CLOSING = {"(": ")", "[": "]", "{": "}"}


def read(source: Source, options: Options = ()) -> str:
    """Return the text with its own headers pasted in, and with the macros that `options` define.

    Headers are looked for beside the file that includes them, and then in each -I folder.
    """
    folders, macros = _parse_options(options)
    if isinstance(source, str) and not re.fullmatch(r"[^\n;{}]+\.(cuh?|cpp|h)", source):
        text, own = re.sub(r"\r\n?", "\n", source.removeprefix("\ufeff")), None
    elif isinstance(source, str | PathLike):
        own = Path(source).expanduser().resolve()
        text = _read_file(own)
    else:
        raise TypeError(
            f"source must be the text of the kernel or a file's path, not {type(source).__name__}."
        )
    text = _with_headers(text, own, "kernel.cu", folders, set())
    return f'{macros}#line 1 "kernel.cu"\n{text}' if macros else text


def _parse_options(options: Options) -> tuple[list[Path], str]:
    """Return the folders of -I, and the directives that -D and -U stand for."""
    folders, macros = [], ""
    words = iter(map(str, options))
    if isinstance(options, str):
        raise KernelError("arguments", 'options must be a list, such as ["-Iinclude", "-DN=8"].')
    for word in words:
        if found := re.fullmatch(r"(-[IDU]|--include-path|--define-macro)[= ]?(.*)", word):
            flag, value = found[1], found[2] or next(words, "")
            if flag in ("-I", "--include-path"):
                folders.append(Path(value).expanduser())
            elif not re.fullmatch(r"[A-Za-z_]\w*(\(.*\))?(=.*)?", value):
                raise KernelError("arguments", f"{flag} needs NAME or NAME=value, not {value!r}.")
            elif flag == "-U":
                macros += f"#undef {value}\n"
            else:
                name, equals, meaning = value.partition("=")
                macros += f"#define {name} {meaning if equals else 1}\n"
        elif not NO_EFFECT.fullmatch(word):
            raise KernelError("arguments", f"options takes -I, -D and -U, not {word!r}.")
    return [each for each in folders if not (each / "cuda_runtime.h").exists()], macros


def _read_file(path: Path) -> str:
    return path.read_text(encoding="utf-8-sig", errors="replace")


def _with_headers(
    text: str, own: Path | None, label: str, folders: list[Path], pasted: set[Path | None]
) -> str:
    """Paste each header once. One inside an #if may not be compiled, so it is pasted again."""

    def paste(found: re.Match[str]) -> str:
        places = [folder / found[2] for folder in ([own.parent] if own else []) + folders]
        header = next((place.resolve() for place in places if place.is_file()), None)
        if header is None:
            return found[0]
        if header in pasted:
            return ""
        before, name = text[: found.start()], f"HEADER_{zlib.crc32(bytes(header))}"
        in_if = len(IF.findall(before)) > len(ENDIF.findall(before))
        seen, line = pasted.copy() if in_if else pasted, before.count("\n") + 1
        inner = _with_headers(_read_file(header), header, name, folders, seen)
        start = f'#ifndef {name}\n#define {name}\n#line 1 "{name}"'
        return f'{start}\n{inner}\n#endif\n#line {line} "{label}"\n'

    pasted.add(own)
    return INCLUDE.sub(paste, text)


def with_standard_headers(source: str) -> str:
    """The source as both compilers get it, with standard.cuh in place of the host's headers."""

    def keep(found: re.Match[str]) -> str:
        if found[2].startswith("cublas"):  # which brings half precision with it
            return "#include <cuda_fp16.h>"
        return found[0] if FOR_KERNELS.fullmatch(found[2]) else ""

    names = ["standard.cuh"]
    if re.search(r"\b(std|cmath|math\.h)\b", source):
        names.append("std.cuh")
    standard = "".join((HEADERS / name).read_text(encoding="utf-8") for name in names)
    return f'{standard}#line 1 "kernel.cu"\n{INCLUDE.sub(keep, source)}\n'


def number_lines(text: str) -> list[tuple[str, SourceLine]]:
    """Each line with its file, as #line directives say. The standard headers' file is ""."""
    lines, file, number = [], "", 1
    for line in text.split("\n"):
        lines.append((file, SourceLine(number, line)))
        number += 1
        if directive := re.match(r'\s*#\s*line\s+(\d+)(?:\s+"(.*)")?', line):
            number, file = int(directive[1]), directive[2] or file
    return lines


def line_at(text: str, offset: int) -> SourceLine | None:
    file, line = number_lines(text)[text.count("\n", 0, offset)]
    return line if file else None


def tokens(text: str) -> list[Token]:
    """The code, without comments, directives, and the arms of an #if that would upset its brackets.

    Those are `#if 0`, and an #else that opens the same bracket as the arm before it.
    """
    code: list[Token] = []
    arms: list[tuple[int, bool]] = []  # for each open #if: where it starts, and whether to skip
    for token in TOKEN.finditer(text):
        directive = re.sub(r"^\s*#\s*", "", token["directive"] or "")
        if directive.startswith("if"):
            arms.append((len(code), bool(re.match(r"if\s+0\b", directive))))
        elif arms and directive.startswith("el"):
            start, _ = arms.pop()
            arms.append((start, pair_brackets(code[start:])[1] is not None))
        elif arms and directive.startswith("endif"):
            arms.pop()
        elif not (token["skipped"] or token["directive"] or any(skip for _, skip in arms)):
            code.append(token)
    return code


def pair_brackets(code: list[Token]) -> tuple[dict[int, int], int | None]:
    """Where each bracket closes, and the first one that has no partner."""
    closes: dict[int, int] = {}
    opened: list[int] = []
    for i, token in enumerate(code):
        if token[0] in CLOSING:
            opened.append(i)
        elif token[0] in CLOSING.values():
            last = code[opened[-1]][0] if opened else "{"
            if not opened or CLOSING[last] != token[0]:
                return closes, i if last == "{" else opened[-1]
            closes[opened.pop()] = i
    return closes, opened[-1] if opened else None

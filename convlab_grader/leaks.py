"""Tell whether a file beside a master would give its answers away."""

import html
import re
import zipfile
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path

from convlab_grader.notebook import REGION, Role
from convlab_grader.source import Master

TELLING_NAME = re.compile(
    r"(?i)(?<![a-z])(solutions?|solns?|sol|solved|answers?|key|master|hidden|secret|rubric|marks"
    r"|marking|grades|instructor|teacher)(?![a-z])"
)
MARKER = re.compile("BEGIN(SOLUTION|HIDDENTESTS|MARKSCHEME)")
EXPORTS = ".pdf", ".docx", ".odt", ".html", ".tex", ".pyc"
NUMBER = re.compile(r"(?m)^\w+ = (\d{4,})\s*(?:#.*)?$")  # an answer that is one long number
SHORTEST_LINE = 10  # characters. Anybody's code has a shorter one, such as `return y`
MOST_READ = 20 * 2**20


def _normalise(text: str) -> str:
    """Remove what differs between code, its JSON and its HTML."""
    untagged = re.sub(r"</?[a-z][\w:]*( [\w:-]+=[^<>]*)?>", "", text)
    return re.sub(r"\\n|[\s\\\"'\0]", "", html.unescape(untagged))


def _expression(line: str) -> str:
    """Return a line's expression, which a note may quote without its `return` or its name."""
    expression = _normalise(re.sub(r"^\s*(return |assert |[\w, ]+ = )", "", line))
    return expression if len(expression) >= SHORTEST_LINE else _normalise(line)


class Leaks:
    def __init__(self, masters: Sequence[Master]) -> None:
        self._stems = {master.path.stem for master in masters}
        self._secrets: list[set[str]] = []
        self._functions: set[str] = set()
        self._numbers: set[str] = set()
        for master in masters:
            shown = _normalise("".join(REGION.sub("", cell.source) for cell in master.cells))
            for cell in master.with_role(Role.ANSWER, Role.BY_HAND, Role.TEST):
                regions = [found[0] for found in REGION.finditer(cell.source)]
                unmarked = [] if cell.role is Role.TEST else [cell.source]
                for region in regions or unmarked:
                    lines = {_expression(line.partition("#")[0]) for line in region.splitlines()}
                    self._numbers |= {n for n in re.findall(NUMBER, region) if n not in shown}
                    long = {line for line in lines if len(line) >= SHORTEST_LINE}
                    self._secrets.append({s for s in long if not regions or s not in shown})
                if cell.role is Role.ANSWER:
                    self._functions.update(re.findall(r"(?m)^def (\w+)", cell.source))

    def in_file(self, path: Path) -> str:
        """Return why the file must not be handed out, or nothing."""
        text = _text_of(path)
        plain = _normalise(text)
        if MARKER.search(plain):
            return "marks a solution or a hidden test"
        if any(
            2 * sum(line in plain for line in lines) >= len(lines) > 0 for lines in self._secrets
        ):
            return "holds lines of a model answer or a hidden test"
        if path.suffix in (".md", ".txt") and self._numbers & set(re.findall(r"\d+", text)):
            return "holds a number that is a model answer"
        if defined := self._functions.intersection(re.findall(r"\bdef (\w+)\(", text)):
            return f"defines {min(defined)}, which the students are to write"
        if TELLING_NAME.search(path.name):
            return "is named like a file of answers"
        if ".ipynb" in path.stem or (path.stem in self._stems and path.suffix in EXPORTS):
            return "is named like a copy of the master"
        return ""


@lru_cache
def files_to_run_with(master: Master) -> list[Path]:
    """List its data files, without those that give answers away and that its code does not name."""
    leaks = Leaks([master])
    words = set(re.findall(r"\w+", " ".join(c.source for c in master.cells if c.is_code)))
    return [
        path
        for path in master.data_files()
        if words.issuperset(re.findall(r"\w+", path.stem)) or not leaks.in_file(path)
    ]


def _text_of(path: Path) -> str:
    """Read the start of a file, or of each file in it: a .docx is a zip too."""
    try:
        with zipfile.ZipFile(path) as archive:
            share = MOST_READ // max(1, len(archive.namelist()))
            content = b"\n".join(archive.open(each).read(share) for each in archive.infolist())
    except Exception:  # it is no zip, or one that is damaged or locked
        with path.open("rb") as file:
            content = file.read(MOST_READ)
    return content.decode(errors="ignore")

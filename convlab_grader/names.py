"""Compare the names of people and of assignments, however they are written."""

import re
import unicodedata
import zlib
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import lru_cache

from anyascii import anyascii
from pathvalidate import sanitize_filename

from convlab_grader.source import Master

ENDINGS = r"(?i:(?:\.(?:ipynb|zip|txt|json|py|pdf|html?|docx?|md|png|jpe?g|tar|gz|rar|7z))+)"
LATIN_AND_ACCENTS = re.compile("[\u00c0-\u036f\u2019]")  # spelt in ASCII, 李 and 黎 would be alike
NUMBERED_TASK = r"(?:hw|homework|lab|assignment|ps|week)[\W_]?\d\d?"


def words(name: str) -> list[str]:
    """Split a name, without case, accents and punctuation: Łucja O'Neil gives lucja and oneil."""
    letters = unicodedata.normalize("NFKD", name.casefold())
    plain = LATIN_AND_ACCENTS.sub(lambda letter: anyascii(letter[0]), letters)
    return re.findall(r"[^\W_]+", plain.replace("'", ""))


@lru_cache(maxsize=10_000)
def key(name: str) -> str:
    """Return a form of a name that is the same for Jane Doe, jane_doe and "Doe, Jane"."""
    first_name_first = " ".join(reversed(name.split(",", 1)))
    return "".join(words(first_name_first)) or name


def group_key(name: str) -> str:
    """Return a form of a group's name that is the same for Team 3, group_03 and 3."""
    return re.sub(r"^(group|team)?0*(?=.)", "", key(name))


def stem(name: str) -> str:
    return re.sub(f"{ENDINGS}$", "", name) or name


def without_assignment(name: str, masters: Sequence[Master]) -> str:
    """Remove an assignment's title from a name: hw1-ann and ann_02_loop_nest both give ann."""
    titles = {title for master in masters for title in (master.path.parent.name, master.path.stem)}
    spellings = [r"[\W_]*".join(words(title)) for title in sorted(titles, key=len, reverse=True)]
    title = rf"(?i)(?<![^\W_])({'|'.join([*spellings, NUMBERED_TASK])})(?![^\W_])"
    return re.sub(title, "", name).strip(" _-")


def assignments_called(name: str, masters: Sequence[Master]) -> list[Master]:
    """Find an assignment by its name or its number: 02_loop_nest, 02, or 2 in a spreadsheet."""
    name = name.rstrip("/")
    found = [m for m in masters if name in (m.name, m.path.parent.name)] or [
        m
        for m in masters
        if re.match(rf"0*{re.escape(name.lstrip('0') or name)}($|[_/])", m.name, re.IGNORECASE)
    ]
    if not found:
        known = ", ".join(master.name for master in masters)
        raise ValueError(f"There is no assignment called {name!r}. Choose from {known}.")
    return found


def chosen(masters: Sequence[Master], names: Sequence[str]) -> list[Master]:
    """Return the named assignments, or all of them."""
    named = [master for name in names for master in assignments_called(name, masters)]
    return list(dict.fromkeys(named or masters))


def safe_name(name: str) -> str:
    """Return a file name that every system takes."""
    return sanitize_filename(name.lstrip("."), "_", max_len=120) or "_"


def file_names(names: Iterable[str]) -> dict[str, str]:
    """Give each name a safe file name that no other has in any letter case."""
    safe = {name: safe_name(name) for name in names}
    uses = Counter(file_name.casefold() for file_name in safe.values())
    return {
        name: file_name
        if uses[file_name.casefold()] == 1
        else f"{file_name}-{zlib.crc32(ascii(name).encode()):08x}"
        for name, file_name in safe.items()
    }

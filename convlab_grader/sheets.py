"""Read and write tables as spreadsheets save them."""

import csv
import io
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import islice
from pathlib import Path
from typing import Any

from bs4.dammit import UnicodeDammit

from convlab_grader.download import BAD_ZIP

LARGEST_SHEET_MB = 20
MOST_ROWS, MOST_COLUMNS = 100_000, 1000  # of a workbook
FORMULA = re.compile(r"(?!-[\d.,]*$)(\s*[=+\-@]|[\t\r])")
SAVE_AS = "Save it from the spreadsheet as .xlsx or as CSV UTF-8."


@dataclass
class Sheet:
    path: Path
    rows: dict[int, list[str]]  # by their number in a spreadsheet. None is blank; all are as wide
    separator: str  # a workbook has none
    encoding: str  # to write it back in

    def error(self, row: int, message: str) -> ValueError:
        return ValueError(f"{self.path}, row {row}: {message.rstrip('.')}.")


def read_sheet(path: Path) -> Sheet:
    """Read a CSV file, or the first sheet of an .xlsx workbook."""
    if path.stat().st_size > LARGEST_SHEET_MB * 2**20:
        raise ValueError(f"{path} is larger than {LARGEST_SHEET_MB} MB.")
    content, encoding = path.read_bytes(), "utf-8-sig"
    if content.startswith(b"PK\3\4"):
        separator, table = "", _workbook_rows(path, content)
    else:
        text = _decoded(path, content)
        separator, table = _csv_rows(path, text)
        if text.encode() == content:
            encoding = "utf-8"
    rows = {n: list(map(_unescape, row)) for n, row in enumerate(table, 1) if "".join(row).strip()}
    width = max(map(len, rows.values()), default=0)
    padded = {number: row + [""] * (width - len(row)) for number, row in rows.items()}
    return Sheet(path, padded, separator, encoding)


def _decoded(path: Path, content: bytes) -> str:
    """Decode Unicode, or Windows-1252 where no other code page gives a likely reading."""
    decoded = UnicodeDammit(content or b"\n", user_encodings=["utf-8", "cp1252"])
    text = decoded.unicode_markup or ""
    if "\0" in text:
        raise ValueError(f"{path} is not a text file. {SAVE_AS}")
    if not (decoded.original_encoding or "").startswith("utf"):
        for word in re.findall(rb"[A-Za-z\x80-\xff]+", content):
            western, central = word.decode("cp1252", "replace"), word.decode("cp1250", "replace")
            if western != central or re.search(rb"[\x80-\xff]{3}|[a-z][\x81-\x91]", word):
                raise ValueError(
                    f"{path} is in an old Windows or Mac encoding, and does not say which, so "
                    f"words such as {western!r} may be garbled. {SAVE_AS}"
                )
    return text


def _csv_rows(path: Path, text: str) -> tuple[str, list[list[str]]]:
    """Split at the separator that cuts the most rows into one and the same number of cells."""
    text = re.sub(r'\A"?sep=.*', "", text)  # a hint for Excel
    tables, evenness = {}, {}
    for separator in "\t;,":
        lines = io.StringIO(text, newline="")
        try:
            tables[separator] = list(csv.reader(lines, delimiter=separator, skipinitialspace=True))
        except csv.Error as error:
            raise ValueError(f"{path} is not a table: {error}.") from None
        widths = Counter(len(row) for row in tables[separator] if len(row) > 1)
        evenness[separator] = max(widths.values(), default=0)
    best = max(tables, key=evenness.__getitem__) if any(evenness.values()) else ","
    return best, tables[best]


def _workbook_rows(path: Path, content: bytes) -> list[list[str]]:
    from openpyxl import load_workbook

    try:
        sheet = load_workbook(io.BytesIO(content), read_only=True, data_only=True).worksheets[0]
        sheet.reset_dimensions()  # some programs state a wrong size
        rows = [list(map(_cell_text, row)) for row in islice(sheet.iter_rows(), MOST_ROWS + 1)]
    except (*BAD_ZIP, KeyError, ValueError, OSError, SyntaxError):
        raise ValueError(f"{path} is not a readable workbook. {SAVE_AS}") from None
    if len(rows) > MOST_ROWS or any(len(row) > MOST_COLUMNS for row in rows):
        raise ValueError(f"{path} has more than {MOST_ROWS} rows or {MOST_COLUMNS} columns.")
    return rows


def _cell_text(cell: Any) -> str:
    """Write a workbook's cell as its user sees it: 10% is stored as 0.1, and a day as midnight."""
    value, style = cell.value, cell.number_format or ""
    if isinstance(value, datetime):
        return value.isoformat() if value.hour or "h" in style.lower() else str(value.date())
    if type(value) in (int, float):
        digits = len(style) if set(style) == {"0"} else 0  # an id with leading zeros
        return f"{value * 100:.12g}%" if "%" in style else f"{value:.15g}".zfill(digits)
    return "" if value is None else str(value)


def _escape_formula(cell: str) -> str:
    """Put an apostrophe before what a spreadsheet would run as a formula."""
    return f"'{cell}" if FORMULA.match(cell) else cell


def _unescape(cell: str) -> str:
    text = cell[1:] if cell.startswith("'") and FORMULA.match(cell, 1) else cell
    return unicodedata.normalize("NFC", text).strip()


def as_csv(rows: Iterable[Sequence[str]], separator: str = ",", verbatim: int | None = None) -> str:
    """Write a table, guarded against formulas except in the column `verbatim`."""
    text = io.StringIO()
    csv.writer(text, delimiter=separator).writerows(
        [cell if index == verbatim else _escape_formula(cell) for index, cell in enumerate(row)]
        for row in rows
    )
    return text.getvalue()


def read_number(text: str) -> float | None:
    """Parse a number, 0 or more, with a decimal point or a decimal comma."""
    if re.fullmatch(r"(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d\d?)?", text):
        return float(text.replace(",", "."))
    return None

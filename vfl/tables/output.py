"""Writing CSV that a spreadsheet will not run as formulas, and reading such cells back."""

import re
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from vfl.storage import PathLike, open_atomic
from vfl.tables.cells import as_text
from vfl.tables.table import Table

_BLOCK_CELLS = 1 << 14
# Apostrophes that are already there get one more, so that reading back is exact.
_FORMULA = re.compile(r"'*\s*[-+=@＝＋－＠]")
# Signed numbers and phone numbers can call nothing, and must stay as they are.
_HARMLESS = re.compile(
    r"\s*(?:[-+][$€£¥]?[\d.,' \xa0\u202f]*+(?:[eE][-+]?\d+)?[%€]?|\+\d[\d ().-]{6,}+|-+)\s*"
)
_SUSPECT = re.compile(r"\0(?:['\s=@＝＋－＠]|[-+](?![\d.]*\0))")
_NEEDS_QUOTES = frozenset(',";\t\r\n')  # a spreadsheet may split at a semicolon or a tab
_EXCEL_TEXT = re.compile(r'="(\d+[xX]?)"')


def write_csv(path: PathLike, header: Sequence[str], columns: Sequence[Any]) -> None:
    """Write columns of text or numbers as UTF-8, atomically. None and NaN become empty cells."""
    step = _BLOCK_CELLS // len(header) + 1
    starts = range(0, max(map(len, columns)), step)
    _write(path, header, ([column[at : at + step] for column in columns] for at in starts))


def write_table(path: PathLike, table: Table) -> None:
    """Write a table's header and rows as they were read."""
    source = table.source
    rows = table.select(np.arange(len(source.lines)))
    step = _BLOCK_CELLS // len(table.columns) + 1
    blocks = (
        [source.cells[column][rows[at : at + step]] for column in table.columns]
        for at in range(0, len(rows), step)
    )
    _write(path, [source.header[column] for column in table.columns], blocks)


def unescape(cells: list[str]) -> list[str]:
    """Undo the apostrophe that we write, and the ="007" by which exports keep digits as text."""
    joined = "\0" + "\0".join(cells)
    if "\0'" not in joined and '\0="' not in joined:
        return cells
    return [
        cell[1:]
        if cell.startswith("'") and _FORMULA.match(cell)
        else (digits[1] if (digits := _EXCEL_TEXT.fullmatch(cell)) else cell)
        for cell in cells
    ]


def _write(path: PathLike, header: Sequence[str], blocks: Iterable[list[Any]]) -> None:
    with open_atomic(path) as file:
        file.write(_encode([[name] for name in header]))
        for block in blocks:
            file.write(_encode(block))


def _encode(columns: list[Any]) -> bytes:
    fields = list(map(_fields, columns))
    if len(fields) == 1:  # an empty line would be no row at all
        lines: Iterable[str] = [field or '""' for field in fields[0]]
    else:
        lines = map(",".join, zip(*fields, strict=True))
    return ("\n".join(lines) + "\n").encode()


def _fields(column: Any) -> list[str]:
    if isinstance(column, np.ndarray) and column.dtype.kind in "TU":
        cells = column.tolist()
    else:
        cells = list(map(as_text, column))
    if _SUSPECT.search("\0".join(["", *cells, ""])):
        cells = [
            "'" + cell if _FORMULA.match(cell) and not _HARMLESS.fullmatch(cell) else cell
            for cell in cells
        ]
    joined = "".join(cells)
    if any(mark in joined for mark in _NEEDS_QUOTES):
        cells = [
            cell if _NEEDS_QUOTES.isdisjoint(cell) else '"' + cell.replace('"', '""') + '"'
            for cell in cells
        ]
    return cells

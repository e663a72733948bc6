"""CSV and its relatives."""

import codecs
import csv
import io
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import chain, islice
from typing import Any

import numpy as np

from protocols.errors import InputError
from vfl.tables.cells import TEXT, counted, quoted
from vfl.tables.layout import HEAD_ROWS, filled, find_header, names_all, note_titles, trim
from vfl.tables.limits import check_size
from vfl.tables.output import unescape
from vfl.tables.table import Source

# Left to choose among all that it knows, charset-normalizer often picks a wrong one.
_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "gb18030", "cp1252"]
_SEPARATORS = ",\t;|，"
_BLOCK_CELLS = 1 << 13
_LINE_END = re.compile(r"\r\n|\r|\n")


def read_delimited(name: str, data: bytes, wanted: Sequence[str], encoding: str | None) -> Source:
    check_size(name, data.count(b"\n") - 1, 1)
    encoding = encoding or _guess_encoding(name, data)
    try:
        source = _parse(name, data, wanted, encoding)
    except LookupError:
        raise InputError(
            f"{quoted(encoding)} is not a text encoding. Try --encoding utf-8, gb18030 or cp1252."
        ) from None
    except UnicodeError:
        raise InputError(
            f"{name} is not {encoding} text. Name its encoding with --encoding, "
            "or save it again as CSV UTF-8."
        ) from None
    if not data.isascii() or b"\0" in data:
        source.notices.insert(
            0, f"Read {name} as {codecs.lookup(encoding).name} text (--encoding overrides this)."
        )
    return source


def _guess_encoding(name: str, data: bytes) -> str:
    from charset_normalizer import from_bytes

    best = from_bytes(data, cp_isolation=_ENCODINGS, preemptive_behaviour=False).best()
    if best is None:
        raise InputError(
            f"{name} is not CSV text in UTF-8, UTF-16, GB18030 or Windows-1252, nor an xlsx or "
            "Parquet file. If it is text, name its encoding with --encoding."
        )
    return best.encoding


def _lines(data: bytes, encoding: str) -> Iterator[str]:
    text = io.TextIOWrapper(io.BytesIO(data), encoding, newline="")
    return chain([text.readline().removeprefix("\ufeff")], text)


def _parse(name: str, data: bytes, wanted: Sequence[str], encoding: str) -> Source:
    top = list(islice(_lines(data, encoding), HEAD_ROWS))
    heads = {separator: _head(top, separator) for separator in _SEPARATORS}
    separator = max(heads, key=lambda separator: _fit(heads[separator], wanted))
    head = heads[separator]
    at = find_header(head, wanted)
    if at is None:
        raise InputError(f"{name} is empty. Check the export.")
    header = _padded(head[at], head[at + 1 :])
    check_size(name, data.count(b"\n") - 1, len(header))

    lines = _lines(data, encoding)
    # Titles are free text, in which a quote need not be closed.
    titles = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    list(islice(titles, at + 1))
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    blocks: list[list[np.ndarray]] = [[np.empty(0, TEXT)] for _ in header]
    starts = [np.empty(0, np.int32)]
    escaped = b"'" in data or b"=" in data
    for cells, block_starts in _blocks(name, reader, titles.line_num, len(header)):
        cells = unescape(cells) if escaped else cells
        for column, parts in enumerate(blocks):
            parts.append(np.array(cells[column :: len(header)], dtype=TEXT))
        starts.append(block_starts)
    columns = [np.concatenate(blocks.pop(0)) for _ in header]
    source = Source(name, unescape(header), columns, np.concatenate(starts), separator=separator)
    note_titles(source, head[:at], titles.line_num)
    return trim(source)


def _head(lines: list[str], separator: str) -> list[list[str]]:
    rows = []
    with suppress(csv.Error):  # the full reading reports it, with its line
        for row in csv.reader(lines, delimiter=separator, skipinitialspace=True):
            rows.append(row)
    return rows


def _fit(rows: list[list[str]], wanted: Sequence[str]) -> tuple[bool, bool, int, int]:
    """How well a separator explains the first rows."""
    at = find_header(rows, wanted)
    if at is None:
        return False, False, 0, 0
    width = len(rows[at])
    alike = sum(len(row) == width for row in rows[at:])
    return names_all(rows[at], wanted), width > 1 and alike > 1, alike, width


def _padded(header: list[str], rows: list[list[str]]) -> list[str]:
    """The header at the width of the data, where only one of them ends in spare separators."""
    widths = Counter(len(row) for row in rows if filled(row))
    width = widths.most_common(1)[0][0] if widths else len(header)
    spare = [header[width:], *(row[len(header) :] for row in rows if len(row) == width)]
    return header if any(map(filled, spare)) else (header + [""] * width)[:width]


def _blocks(
    name: str, reader: Any, above: int, width: int
) -> Iterator[tuple[list[str], np.ndarray]]:
    """The cells of some rows at a time, with the line on which each row starts."""
    total = 0
    while True:
        first = above + reader.line_num + 1
        rows: list[list[str]] = []
        try:
            rows.extend(islice(reader, max(_BLOCK_CELLS // width, 256)))
        except csv.Error as error:
            raise InputError(
                f'{name}, line {first + sum(map(_height, rows))}: a quote (") is not closed or '
                f"has text after it, or a cell is over {csv.field_size_limit():,} characters "
                f"({error}). Inside a quoted cell, write a quote twice."
            ) from None
        if not rows:
            return
        starts = np.arange(first, first + len(rows), dtype=np.int32)
        if above + reader.line_num != starts[-1]:
            starts[1:] = first + np.cumsum([_height(row) for row in rows[:-1]])
        if set(map(len, rows)) != {width}:
            for row, line in zip(rows, starts, strict=True):
                if len(row) != width and any(cell.strip(" \t\x00\x1a\xa0") for cell in row):
                    raise _ragged(name, line, row, width, reader.dialect.delimiter)
            starts = starts[[len(row) == width for row in rows]]
            rows = [row for row in rows if len(row) == width]
        total += len(rows)
        check_size(name, total, width)
        yield list(chain.from_iterable(rows)), starts


def _height(row: list[str]) -> int:
    return 1 + sum(len(_LINE_END.findall(cell)) for cell in row)


def _ragged(name: str, line: int, row: list[str], width: int, separator: str) -> InputError:
    if len(row) > width:
        fix = f"If a value holds {quoted(separator)}, put it in double quotes."
    else:
        fix = "Complete the row, or delete it if it is not data."
    return InputError(
        f"{name}, line {line}, column {min(len(row), width) + 1}: the row starting "
        f"{quoted(row[0])} has {counted(len(row), 'cell')}, but the table has "
        f"{counted(width, 'column')}. {fix}"
    )

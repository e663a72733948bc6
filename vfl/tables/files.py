"""Reading a table from a file, whose kind is told by its first bytes."""

import glob
import io
import os
from collections.abc import Sequence
from typing import Any

import numpy as np

from protocols.errors import InputError
from vfl.storage import PathLike, read_bytes
from vfl.tables.cells import TEXT, as_text, listed, quoted
from vfl.tables.dates import ORDERS
from vfl.tables.delimited import read_delimited
from vfl.tables.frames import column_cells
from vfl.tables.layout import HEAD_ROWS, find_header, names_all, note_titles, trim
from vfl.tables.limits import MAX_FILE_BYTES, check_size
from vfl.tables.table import Source, Table

_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_PARQUET = b"PAR1"
_PARQUET_CELLS = 1 << 21  # fetched at once
_ARCHIVES = (b"\x1f\x8b", b"\xfd7zXZ", b"\x28\xb5\x2f\xfd", b"7z\xbc\xaf", b"Rar!\x1a")


def read_table(
    path: PathLike,
    id_columns: Sequence[str] = (),
    *,
    encoding: str | None = None,
    sheet: str | None = None,
    decimal: str | None = None,
    date_order: str | None = None,
    categorical: Sequence[str] = (),
) -> Table:
    """Read a CSV, TSV, Excel or Parquet file. The header is the row that names `id_columns`.

    `decimal` ("point" or "comma") and `date_order` ("dmy", "mdy" or "ymd") are needed only where
    the file leaves them open. Columns in `categorical` are categories even if they hold numbers.
    """
    for flag, value, choices in (
        ("--decimal", decimal, ("point", "comma")),
        ("--date-order", date_order, ORDERS),
    ):
        if value is not None and value not in choices:
            raise InputError(f"{flag} is one of {listed(choices)}, not {quoted(value)}.")
    wanted = [id_columns] if isinstance(id_columns, str) else list(id_columns)
    name, data = os.fspath(path), read_bytes(path, MAX_FILE_BYTES)
    if data.startswith(_WORKBOOKS):
        source = _read_workbook(name, data, wanted, sheet)
    elif data.startswith(_PARQUET) and b"\0" in data:
        source = _read_parquet(name)
    elif data.startswith(_ARCHIVES):
        raise InputError(f"{name} is compressed. Unpack it, and name the table inside.")
    else:
        source = read_delimited(name, data, wanted, encoding)
    table = Table.of(source)
    for column in wanted:
        table.find(column)
    source.decimal, source.date_order = decimal, date_order
    source.categorical = frozenset(map(table.position, categorical))
    return table


def _read_workbook(name: str, data: bytes, wanted: Sequence[str], sheet: str | None) -> Source:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(data))
        titles = [
            title for title in book.sheet_names if sheet is None or names_all([title], [sheet])
        ]
        sheets = {title: book.get_sheet_by_name(title, load_merged_cells=False) for title in titles}
    except CalamineError as error:
        raise InputError(
            f"{name} cannot be read as a workbook ({error}). If it is an archive, unpack it; "
            "otherwise save it again as xlsx or CSV, with no password."
        ) from error
    if not sheets:
        raise InputError(
            f"{name} has no such sheet. Give --sheet one of {listed(book.sheet_names)}."
        )
    heads = {
        title: [list(map(as_text, row)) for row in cells.to_python(False, nrows=HEAD_ROWS)]
        for title, cells in sheets.items()
    }
    used = {title: at for title in heads if (at := find_header(heads[title], wanted)) is not None}
    if not used:
        raise InputError(f"{name} is empty. Check the export.")
    naming = [title for title, at in used.items() if names_all(heads[title][at], wanted)]
    if len(naming) > 1 or (len(used) > 1 and not wanted):
        raise InputError(
            f"{name} has a table on each of the sheets {listed(naming or used)}. "
            "Choose one with --sheet."
        )
    title = (naming or list(used))[0]
    at = used[title]
    check_size(name, sheets[title].height, sheets[title].width)
    rows = sheets[title].to_python(skip_empty_area=False)[at + 1 :]
    header = heads[title][at]
    cells = [
        np.array([as_text(row[column]).lstrip(" ") for row in rows], dtype=TEXT)
        for column in range(len(header))
    ]
    source = Source(name, header, cells, np.arange(len(rows)) + at + 2, unit="row")
    if len(used) > 1:
        source.note(f"Read the sheet {quoted(title)} (--sheet chooses another).")
    note_titles(source, heads[title][:at], at + 1)
    return trim(source)


def _read_parquet(name: str) -> Source:
    import duckdb

    offline: dict[str, Any] = {
        "autoinstall_known_extensions": False,
        "autoload_known_extensions": False,
    }
    try:
        with duckdb.connect(config=offline) as database:
            # duckdb would take a name for a pattern or an address.
            relation = database.read_parquet(
                glob.escape(os.path.abspath(name)), hive_partitioning=False
            )
            header, count = relation.columns, len(relation)
            check_size(name, count, len(header))
            # Whole numbers come as text, since an ID may be too long for a float.
            casts = [
                f"coalesce(#{at}, 'nan') as c{at}"
                if kind == "DOUBLE"
                else f"coalesce(#{at}::varchar, '') as c{at}"
                for at, kind in enumerate(map(str, relation.types), 1)
            ]
            cells: list[np.ndarray] = []
            step = _PARQUET_CELLS // max(count, 1) + 1
            for start in range(0, len(casts), step):
                fetched = relation.project(", ".join(casts[start : start + step])).fetchnumpy()
                cells += map(column_cells, fetched.values())
    except (duckdb.Error, UnicodeError, RuntimeError) as error:
        raise InputError(f"{name} is a damaged Parquet file. Export it again.") from error
    if not count:
        raise InputError(f"{name} has a header but no rows. Check the export.")
    return Source(name, header, cells, np.arange(count) + 1, unit="row")

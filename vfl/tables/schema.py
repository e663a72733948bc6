"""Which columns can feed a model, in a form that is stored with it."""

from typing import Literal

import msgspec
import numpy as np

from vfl.tables.cells import listed
from vfl.tables.columns import Categories, Numbers, read_categories, read_column, read_numbers
from vfl.tables.table import Table

CONSTANT = "left out as constant"
_EMPTY = "left out as empty"
_FEW_VALUES = 10


class ColumnType(msgspec.Struct, frozen=True):
    """How a column was read in training, so that later tables are read in the same way."""

    name: str
    kind: Literal["number", "date", "category"]
    style: str | None = None  # as in `Numbers`

    def read(self, table: Table) -> Numbers | Categories:
        if self.kind == "category":
            return read_categories(table, self.name)
        return read_numbers(table, self.name, self.kind == "date", self.style)


def column_types(table: Table) -> tuple[list[ColumnType], list[str]]:
    """The usable columns of a table, and a notice for each of the others."""
    reasons = dict.fromkeys(table.names, "left out for having no name")
    types = []
    for name in table.features:
        column = read_column(table, name)
        reasons[name] = _useless(column)
        if reasons[name]:
            continue
        if isinstance(column, Numbers):
            types.append(ColumnType(name, "date" if column.dates else "number", column.style))
        else:
            types.append(ColumnType(name, "category"))
    return types, column_notices(reasons)


def column_notices(changes: dict[str, str]) -> list[str]:
    """One notice for each change that was made, naming the columns that had it."""
    columns: dict[str, list[str]] = {}
    for name, change in changes.items():
        if change:
            columns.setdefault(change, []).append(name)
    return [
        f"Column{'s' * (len(names) > 1)} {listed(names, 40)}: {change}."
        for change, names in columns.items()
    ]


def left_out(name: str, reason: str) -> str:
    return column_notices({name: f"left out, as {reason}"})[0]


def _useless(column: Numbers | Categories) -> str:
    if isinstance(column, Numbers):
        if np.isnan(column.values).all():
            return _EMPTY
        return CONSTANT if column.values.min() == column.values.max() else ""
    counts = column.counts()
    filled = counts[1:] if column.levels[:1] == [""] else counts
    if not filled.any():
        return _EMPTY
    if np.count_nonzero(counts) == 1:
        return CONSTANT
    if np.count_nonzero(filled) > max(_FEW_VALUES, filled.sum() / 2):
        return "left out, as nearly every row has its own text, like a name"
    return ""

"""Which columns can feed a model, in a form that is stored with it."""

from typing import Literal

import msgspec
import numpy as np

from vfl.tables.cells import quoted
from vfl.tables.columns import Categories, Numbers, read_categories, read_column, read_numbers
from vfl.tables.table import Table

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
    features = table.features
    notices = [left_out(name, "it has no name") for name in table.names if name not in features]
    types = []
    for name in features:
        column = read_column(table, name)
        if reason := _useless(column):
            notices.append(left_out(name, reason))
        elif isinstance(column, Numbers):
            types.append(ColumnType(name, "date" if column.dates else "number", column.style))
        else:
            types.append(ColumnType(name, "category"))
    return types, notices


def left_out(name: str, reason: str) -> str:
    return f"Column {quoted(name)}: left out, as {reason}."


def _useless(column: Numbers | Categories) -> str | None:
    if isinstance(column, Numbers):
        if np.isnan(column.values).all():
            return "it is empty"
        return "it is constant" if column.values.min() == column.values.max() else None
    counts = column.counts()
    filled = counts[1:] if column.levels[:1] == [""] else counts
    if not filled.any():
        return "it is empty"
    if np.count_nonzero(counts) == 1:
        return "it is constant"
    if np.count_nonzero(filled) > max(_FEW_VALUES, filled.sum() / 2):
        return "nearly every row has its own text, like a name"
    return None

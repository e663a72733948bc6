"""What a column holds: numbers or dates with gaps, or categories.

A column is read once, over every row of its source, so all views of a table agree on it.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from vfl.tables.cells import MISSING, CellError, factorise, fold, is_gap, quoted, text_array
from vfl.tables.dates import Date, fitting_orders
from vfl.tables.numbers import Number, plain_numbers, shown_marks, values_of
from vfl.tables.table import Source, Table

_LARGEST = 1e100  # beyond this, squares and sums overflow
_SAMPLE = 500


@dataclass(frozen=True)
class Numbers:
    """A column of numbers, with NaN for a gap. Dates are days since 1970."""

    values: np.ndarray
    dates: bool = False
    # The decimal mark or the date order, where the spelling depended on one.
    style: str | None = None


@dataclass(frozen=True)
class Categories:
    """A column of categories. `levels` are folded and sorted; the level "" is a gap.

    Levels come from the whole source, so a view may have no row of some.
    """

    levels: list[str]
    codes: np.ndarray

    def counts(self) -> np.ndarray:
        return np.bincount(self.codes, minlength=len(self.levels))


def read_column(table: Table, name: str) -> Numbers | Categories:
    """A column as whatever its cells show it to be."""
    column = _parsed(table.source, table.position(name))
    if isinstance(column, Numbers):
        return replace(column, values=table.select(column.values))
    return replace(column, codes=table.select(column.codes))


def read_numbers(table: Table, name: str, dates: bool = False, style: str | None = None) -> Numbers:
    """A column that must hold numbers, or dates. `style` settles what the table leaves open."""
    source, at = table.source, table.position(name)
    column = source.parsed.get(at)
    if not isinstance(column, Numbers) or column.dates != dates:
        try:
            column = (None if dates else _plain(source, at)) or _spelled(source, at, dates, style)
        except CellError as error:
            raise source.locate(error, at) from None
    return replace(column, values=table.select(column.values))


def read_categories(table: Table, name: str) -> Categories:
    """A column as categories, whatever it holds."""
    source, at = table.source, table.position(name)
    column = source.parsed.get(at)
    if not isinstance(column, Categories):
        column = _categories(*_spellings(source, at))
    return replace(column, codes=table.select(column.codes))


def check_columns(table: Table) -> None:
    """Read every feature now, so that a bad cell is found before a partner is kept waiting."""
    for name in table.features:
        _parsed(table.source, table.position(name))


def _parsed(source: Source, at: int) -> Numbers | Categories:
    if at not in source.parsed:
        try:
            source.parsed[at] = _infer(source, at)
        except CellError as error:
            raise source.locate(error, at) from None
    return source.parsed[at]


def _infer(source: Source, at: int) -> Numbers | Categories:
    if at in source.categorical:
        return _categories(*_spellings(source, at))
    if plain := _plain(source, at):
        return plain
    texts, codes = _spellings(source, at)
    counts = np.bincount(codes, minlength=len(texts))
    # A sample of the rows spares a column of names from being tried as numbers throughout.
    sample = [texts[code] for code in codes[:: len(codes) // _SAMPLE + 1]]
    for kind in (Number, Date):
        filled = [text for text in set(sample) if not is_gap(text)]
        if filled and not any(kind(text).readings for text in filled):
            continue
        cells = [kind(text) for text in texts]
        fits = np.array([bool(cell.readings) for cell in cells])
        words = np.array([not cell.readings and not is_gap(cell.text) for cell in cells])
        if _words_are_strays(counts[fits], counts[words]):
            return _settle(source, at, cells, codes, kind is Date, None)
        if counts[fits].sum() > counts[words].sum():
            source.note(
                f"Column {quoted(source.names[at])} mixes {kind.__name__.lower()}s with text such "
                f"as {quoted(texts[np.argmax(words)])}, and was read as categories."
            )
    return _categories(texts, codes)


def _words_are_strays(numbers: np.ndarray, words: np.ndarray) -> bool:
    """Whether a column is one of numbers, given the rows of each distinct number and word."""
    if not len(numbers) or not len(words):
        return bool(len(numbers))
    if len(numbers) > 20:  # a measurement, unless it is a column of codes such as 1138 and A/521
        return bool(len(words) <= 5 or words.sum() <= 0.1 * numbers.sum())
    # Few values: a scale such as 0, 1, 2, 3+ if the words are regular answers.
    return bool(words.max() < 10 and words.sum() < numbers.sum())


def _spellings(source: Source, at: int) -> tuple[list[str], np.ndarray]:
    return factorise(text_array(source.cells[at]).tolist())


def _categories(texts: list[str], codes: np.ndarray) -> Categories:
    folded = ["" if level in MISSING else level for level in map(fold, texts)]
    positions = {level: at for at, level in enumerate(sorted(set(folded)))}
    return Categories(list(positions), np.array([positions[f] for f in folded], np.int64)[codes])


def _plain(source: Source, at: int) -> Numbers | None:
    cells = source.cells[at]
    if cells.dtype.kind != "T":
        return Numbers(_finite(cells.astype(np.float64), cells))
    values = None if source.decimal == "comma" else plain_numbers(cells)
    return None if values is None else Numbers(_finite(values, cells))


def _finite(values: np.ndarray, cells: np.ndarray) -> np.ndarray:
    huge = np.abs(values) > _LARGEST
    if huge.any():
        raise CellError(
            text_array(cells[huge])[0],
            "is infinite, or too large to compute with. Correct the cell or leave it empty.",
        )
    return values


def _spelled(source: Source, at: int, dates: bool, style: str | None) -> Numbers:
    texts, codes = _spellings(source, at)
    return _settle(source, at, list(map(Date if dates else Number, texts)), codes, dates, style)


def _settle(
    source: Source, at: int, cells: list, codes: np.ndarray, dates: bool, style: str | None
) -> Numbers:
    """Choose one reading for a column's distinct spellings, and spread it over the rows."""
    for cell in cells:
        if not cell.readings and not is_gap(cell.text):
            what = "date" if dates else "number"
            raise CellError(
                cell.text,
                f"is not a {what}, in a column of {what}s. Correct the cell or leave it empty. To "
                f"train on the column as categories, add --categorical {quoted(source.names[at])}.",
            )
    filled = [cell for cell in cells if cell.readings]
    values = np.full(len(cells), np.nan)
    read = _read_dates if dates else _read_numbers
    values[[bool(cell.readings) for cell in cells]], style = read(source, at, filled, style)
    return Numbers(_finite(values[codes], source.cells[at]), dates, style)


def _read_numbers(
    source: Source, at: int, numbers: list[Number], known: str | None
) -> tuple[list[float], str | None]:
    mark = source.decimal or next(iter(shown_marks(numbers)), None)
    doubt = next((number for number in numbers if number.ambiguous), None)
    if mark is None and doubt:
        beside = shown_marks(Number(text) for texts in _samples(source) for text in texts)
        mark = next(iter(beside)) if len(beside) == 1 else known
        # Semicolons separate the fields where the comma is the decimal mark.
        european = source.separator == ";"
        if mark is None and "." in doubt.text:
            whole = not all(number.ambiguous for number in numbers)
            mark = None if european and whole else "point"
        elif mark is None and source.separator == ",":
            mark = "point"
        if mark is None:
            raise CellError(
                doubt.text,
                f"may be {doubt.readings['point']:g} or {doubt.readings['comma']:g}. Say which "
                "mark is the decimal one with --decimal point or --decimal comma.",
            )
    return values_of(numbers, mark or "point"), mark


def _read_dates(
    source: Source, at: int, dates: list[Date], known: str | None
) -> tuple[list[float], str | None]:
    orders = [source.date_order] if source.date_order else fitting_orders(dates)
    doubt = next((d for d in dates if len({d.readings.get(order) for order in orders}) > 1), None)
    if doubt:
        beside = (fitting_orders(map(Date, texts)) for texts in _samples(source))
        shown = {fitting[0] for fitting in beside if len(fitting) == 1}
        choice = shown.pop() if len(shown) == 1 else known
        if choice is None or choice not in orders:
            raise CellError(
                doubt.text,
                "may have the day or the month first. "
                "Say which with --date-order dmy or --date-order mdy.",
            )
        orders = [choice]
    for date in dates:
        if orders[0] not in date.readings:
            raise CellError(
                date.text,
                f"does not fit the order {orders[0]} that this column's dates are read in. "
                "Write them all in one way, or check --date-order.",
            )
    if any(date.short_year for date in dates):
        source.note(f"Column {quoted(source.names[at])} has two-digit years, read as 1950 to 2049.")
    return [date.readings[orders[0]] for date in dates], orders[0] if len(orders) == 1 else None


def _samples(source: Source) -> Iterator[set[str]]:
    """Some spellings from each text column."""
    for cells in source.cells:
        if cells.dtype.kind == "T":
            yield set(cells[:: len(cells) // _SAMPLE + 1].tolist())

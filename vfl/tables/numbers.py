"""Numbers as people write them: 1,234.5 and 1.234,5, $12, 15%, (300).

Whether a point or a comma is the decimal mark is settled for a whole column, never cell by cell.
"""

import re
from collections.abc import Iterable

import numpy as np

from vfl.tables.cells import CellError, quoted, tidy

_CURRENCY = "[$€£¥₹₩₽元]|R\\$|USD|EUR|GBP|CNY|RMB|CHF"
_DRESSED = re.compile(
    rf"(?P<open>\()?(?P<sign>[-+])? ?(?P<before>{_CURRENCY})? ?(?(sign)|(?P<late>-)?)"
    rf"(?P<digits>[\d.,](?:[\d.,' ]*[\d.])?(?:[eE][-+]?\d+)?) ?(?P<after>%|{_CURRENCY})?(?(open)\))"
)


def _grammar(decimal: str, group: str) -> re.Pattern[str]:
    # The groups of two are India's: 12,34,567.
    grouped = rf"[1-9]\d{{0,2}}(?:[{group}' ]\d{{3}})+|[1-9]\d?(?:,\d\d)+[{group}]\d{{3}}"
    return re.compile(rf"(?:(?:\d+|{grouped})(?:[{decimal}]\d*)?|[{decimal}]\d+)(?:[eE][-+]?\d+)?")


_GRAMMAR = {"point": _grammar(".", ","), "comma": _grammar(",", ".")}
_TO_PLAIN = {"point": str.maketrans("", "", ",' "), "comma": str.maketrans(",", ".", ".' ")}
_SIGNS = str.maketrans("−–’", "--'")
_EITHER = re.compile(r"\s*[-+]?[1-9]\d{0,2}[.,]\d{3}\s*")
_INFINITE = re.compile(r"[-+]?(inf|infinity|∞)", re.IGNORECASE)


class Number:
    """One spelling, and what it would be under each decimal mark that fits it."""

    __slots__ = ("currency", "readings", "text")

    def __init__(self, text: str) -> None:
        self.text = text
        self.readings: dict[str, float] = {}
        self.currency: str | None = None
        plain = tidy(text).translate(_SIGNS)
        if _INFINITE.fullmatch(plain):
            self.readings = dict.fromkeys(_GRAMMAR, np.inf)
        elif parts := _DRESSED.fullmatch(plain):
            percent = parts["after"] == "%"
            self.currency = parts["before"] or (None if percent else parts["after"])
            negative = parts["open"] or parts["late"] or parts["sign"] == "-"
            for mark, grammar in _GRAMMAR.items():
                if grammar.fullmatch(parts["digits"]):
                    value = float(parts["digits"].translate(_TO_PLAIN[mark]))
                    self.readings[mark] = (-value if negative else value) / (100 if percent else 1)

    @property
    def ambiguous(self) -> bool:
        return len(set(self.readings.values())) == 2


def plain_numbers(cells: np.ndarray) -> np.ndarray | None:
    """The quick way for a column of bare numbers and empty cells; None for any other."""
    texts = cells.tolist()
    joined = "".join(texts)
    if "_" in joined:  # Python would read 2024_01 as a number
        return None
    if "." in joined and all(_EITHER.fullmatch(text) for text in texts if "." in text):
        return None
    try:
        return np.array([text or "nan" for text in texts], dtype=np.float64)
    except ValueError:
        return None


def shown_marks(numbers: Iterable[Number]) -> dict[str, Number]:
    """The decimal marks that some number proves, each with the first such number."""
    shown: dict[str, Number] = {}
    for number in numbers:
        if len(number.readings) == 1:
            shown.setdefault(next(iter(number.readings)), number)
    return shown


def values_of(numbers: list[Number], mark: str) -> list[float]:
    """The numbers under one decimal mark, which must fit them all."""
    currency = next((number.currency for number in numbers if number.currency), None)
    for number in numbers:
        if mark not in number.readings:
            raise CellError(
                number.text,
                f"does not fit the decimal {mark} that this column is read with. "
                "Write all its numbers in one way, or check --decimal.",
            )
        if currency and number.currency not in (None, currency):
            raise CellError(
                number.text,
                f"is in another currency than the {quoted(currency)} above it. "
                "Convert the column to one currency.",
            )
    return [number.readings[mark] for number in numbers]

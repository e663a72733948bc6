"""IDs that have passed through a spreadsheet or a column of floats."""

import re

import numpy as np

from vfl.tables.cells import TEXT, CellError

_BLOCK = 1 << 13
_ROUNDED = re.compile(r"\s*(\d[eE]\+\d{2,3}|\d[.,]\d+[eE]\+?\d{1,3}|\d{16,}[.,]0+)\s*")
_FLOAT = re.compile(r"\s*(?:(-?\d+)[.,]0{1,2}|(-?[1-9]\d{0,2}(?:,\d{3})*)|)\s*")
_TELLING_ZEROS = 9
_LOST = (
    "is a long ID that a spreadsheet or a float has rounded, so digits are lost. "
    "Export the table again from its source, with this column as text."
)


def restore_ids(ids: np.ndarray) -> tuple[np.ndarray, str | None]:
    """Refuse IDs that have lost digits, and undo a number format that has lost none.

    Returns the IDs, and what was changed if anything was.
    """
    # A spreadsheet keeps 15 digits, and in its number format shows zeros for the rest.
    long = [text for text in ids[:_BLOCK].tolist() if len(text) > 15 and text.isdigit()]
    tails = "".join(text[15:] for text in long)
    if len(tails) >= _TELLING_ZEROS and not tails.strip("0"):
        raise CellError(long[0], _LOST)
    marked = False
    for start in range(0, len(ids), _BLOCK):
        block = ids[start : start + _BLOCK].tolist()
        joined = "".join(block)
        if not any(mark in joined for mark in ".,+"):
            continue
        marked = True
        for text in filter(_ROUNDED.fullmatch, block):
            raise CellError(text, _LOST)
    # Only a whole column is evidence of a format: among other IDs, "1.0" is just an ID.
    if marked and all(map(_FLOAT.fullmatch, ids)):
        plain = [_FLOAT.sub(r"\1\2", text).replace(",", "") for text in ids.tolist()]
        return np.array(plain, dtype=TEXT), (
            "every ID is formatted as a number (like 12.0 or 1,200), and was read as its digits."
        )
    return ids, None

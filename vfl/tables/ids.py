"""IDs that have passed through a spreadsheet or a column of floats."""

import re

import numpy as np

from vfl.tables.cells import TEXT, CellError

_BLOCK = 1 << 16
_ROUNDED = re.compile(r"\s*(\d([.,]\d+)?[eE]\+\d{2,3}|\d{16,}[.,]0+)\s*")
_FLOAT = re.compile(r"\s*(?:(-?\d+)[.,]0{1,2}|(-?[1-9]\d{0,2}(?:,\d{3})+)|)\s*")


def restore_ids(ids: np.ndarray) -> tuple[np.ndarray, str | None]:
    """Refuse IDs that have lost digits, and undo a number format that has lost none.

    Returns the IDs, and what was changed if anything was.
    """
    for start in range(0, len(ids), _BLOCK):
        block = ids[start : start + _BLOCK].tolist()
        joined = "".join(block)
        if any(mark in joined for mark in ("E+", "e+", ".0", ",0")):
            for text in filter(_ROUNDED.fullmatch, block):
                raise CellError(
                    text,
                    "is a long ID that a spreadsheet or a float has rounded, so digits are lost. "
                    "Export the table again from its source, with this column as text.",
                )
    # Only a whole column is evidence of a format: among other IDs, "1.0" is just an ID.
    if all(map(_FLOAT.fullmatch, ids)) and any(map(str.strip, ids)):
        plain = [_FLOAT.sub(r"\1\2", text).replace(",", "") for text in ids.tolist()]
        return np.array(plain, dtype=TEXT), (
            "every ID is formatted as a number (like 12.0 or 1,200), and was read as its digits."
        )
    return ids, None

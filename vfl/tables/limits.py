"""How large a table may be."""

from protocols.errors import InputError

MAX_FILE_BYTES = 4 << 30
MAX_ROWS = 50_000_000
MAX_COLUMNS = 10_000
MAX_CELLS = 500_000_000


def check_size(source: str, rows: int, columns: int) -> None:
    """Refuse a table that is past a limit."""
    for what, count, limit in (
        ("rows", rows, MAX_ROWS),
        ("columns", columns, MAX_COLUMNS),
        ("cells", rows * columns, MAX_CELLS),
    ):
        if count > limit:
            raise InputError(
                f"{source} has more than {limit:,} {what}, which is the limit. "
                "Keep only the rows and columns that the job needs."
            )

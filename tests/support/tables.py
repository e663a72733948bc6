"""Small tables for tests of the reader."""

from vfl.tables import as_table, read_table


def read(folder, content, ids=("id",), name="table.csv", **options):
    """Save text or bytes as a file, and read it back."""
    path = folder / name
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return read_table(path, ids, **options)


def cells(table):
    """The table's text, row by row."""
    return [list(row) for row in zip(*(table.text(name) for name in table.names), strict=True)]


def column(*values):
    """A table of one column, named x."""
    return as_table({"x": list(values)})

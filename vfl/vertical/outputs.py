"""The files that a finished run leaves in a party's folder."""

from pathlib import Path

from vfl import message_log
from vfl.scorecard import points_table
from vfl.tables import write_csv
from vfl.vertical.half import Half
from vfl.vertical.record import Record


def write_outputs(folder: Path, half: Half, record: Record | None) -> None:
    """The model comes last, so that it never stands beside another run's files."""
    if record:
        from vfl.report.vertical import write_report

        write_report(folder / "report.html", half, record)
        message_log.write_log(folder / message_log.FILE, record.log)
    if half.points:
        table = points_table(half)
        write_csv(folder / "points.csv", table.header, table.columns)
    else:
        (folder / "points.csv").unlink(missing_ok=True)
    half.save(folder)

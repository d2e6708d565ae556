"""Results as CSV, in which users' text stays text when a spreadsheet opens it."""

import csv
import io
import re
from collections.abc import Iterable, Iterator

from edge_clad.storage.log import Record

COLUMNS = (
    *("id", "time", "station", "camera", "task", "model", "serial", "lot", "verdict", "reason", "score", "threshold"),
    *("image", "error", "flag", "corrected", "has_image"),
)
# A formula starts with one of the first four, perhaps after blanks. Where the locale parts cells by semicolons
# or tabs, a spreadsheet may also take what follows one of those, or a line's end, for the start of a cell.
_FORMULA = re.compile(r"""(?:^|(?<=[;\t\r\n]))(?=[\s"]*[=+\-@])""")


def csv_lines(results: Iterable[Record]) -> Iterator[bytes]:
    """UTF-8."""
    yield _line(COLUMNS)
    for result in results:
        yield _line(result.get(column) for column in COLUMNS)


def _line(cells: Iterable[object]) -> bytes:
    csv.writer(line := io.StringIO()).writerow(
        _FORMULA.sub("'", cell) if isinstance(cell, str) else cell for cell in cells
    )
    return line.getvalue().encode(errors="backslashreplace")

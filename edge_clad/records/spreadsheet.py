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
    """UTF-8. Text is quoted, so that a spreadsheet can be told to keep a serial number's leading zeros."""
    yield f"{','.join(COLUMNS)}\r\n".encode()
    for result in results:
        cells = (_cell(str(result[column]) if column == "id" else result.get(column)) for column in COLUMNS)
        csv.writer(line := io.StringIO(), quoting=csv.QUOTE_NONNUMERIC).writerow(cells)
        yield line.getvalue().encode(errors="backslashreplace")


def _cell(value: object) -> object:
    return _FORMULA.sub("'", value) if isinstance(value, str) else value

"""Take into the history the results that only the log has."""

from collections.abc import Callable
from contextlib import suppress
from itertools import islice
from pathlib import Path

from edge_clad.errors import EdgeCladError, ImageError
from edge_clad.imaging.files import read_image
from edge_clad.records.pictures import keep_picture, known_products, screen_pictures
from edge_clad.records.rows import add_rows, to_row
from edge_clad.storage import log
from edge_clad.storage.history import HistoryFile, reading

_LINES_AT_ONCE = 200
_WHOLE = 2**40  # Past the end of any segment, yet a place that every file system can seek to.


def take_in_logs(file: HistoryFile, is_cancelled: Callable[[], bool] = bool) -> None:
    """It goes on from where it stopped, takes nothing in twice, and leaves the log as it is."""
    with reading(file.home) as connection:
        taken = dict(connection.execute("SELECT name, taken_bytes FROM logs"))
    for segment in log.segments(file.home):
        lines = log.read_segment(segment, taken.get(segment.name, 0))
        while not is_cancelled() and (batch := list(islice(lines, _LINES_AT_ONCE))):
            _take_in(file, segment, batch)


def pass_over(file: HistoryFile, segment: Path) -> None:
    """Note a segment whose results reach the history by themselves."""
    present = {path.name for path in log.segments(file.home)}
    with file.writing() as connection:
        gone = [row for row in connection.execute("SELECT name FROM logs") if row[0] not in present]
        connection.executemany("DELETE FROM logs WHERE name = ?", gone)
        connection.execute("REPLACE INTO logs VALUES (?, ?)", (segment.name, _WHOLE))


def _take_in(file: HistoryFile, segment: Path, batch: list[tuple[log.Record, int]]) -> None:
    rows, known = [], known_products(file)
    for record, _ in batch:
        with suppress(EdgeCladError):  # A flash card can garble a time and leave the line valid JSON.
            rows.append(to_row(record))
        products = log.products_in(record)
        if record.get("picture") and products <= known:
            with suppress(ImageError):
                image = read_image(log.logged_picture(file.home, record["id"], record["task"]) or b"")
                keep_picture(file, record["id"], products, *screen_pictures(None, image))
    with file.writing() as connection:
        add_rows(connection, rows)
        or_further = "ON CONFLICT (name) DO UPDATE SET taken_bytes = max(taken_bytes, excluded.taken_bytes)"
        connection.execute(f"INSERT INTO logs VALUES (?, ?) {or_further}", (segment.name, batch[-1][1]))

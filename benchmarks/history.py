"""Searches among ten million results. Filling the history takes about two minutes, and 7 GB of disk."""

import argparse
import itertools
import random
import tempfile
import time
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from statistics import median

from benchmarks.measure import run_command, save
from edge_clad.line.result import Result
from edge_clad.records.history import History
from edge_clad.records.rows import Search, to_row
from edge_clad.records.times import iso_time
from edge_clad.results import InspectedPart, Inspection
from edge_clad.storage.history import FILE_NAME, HistoryFile

_START_MS = 1_740_000_000_000
_LOT_ROWS = 5000
_TURNS, _PAGE = 200, 50
_SHIFT_MS = 8 * 3_600_000

# A part each second, 2% of them defects, and five products in turn by the lot.
_FILL = f"""
WITH RECURSIVE numbers (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < :rows)
INSERT INTO results (id, time_ms, station, camera, task, model, serial, lot, verdict, reason, score, threshold, details)
SELECT n, {_START_MS} + 1000 * n, 'line-1', 'camera', 'product-' || (n / {_LOT_ROWS} % 5), '0123456789ab',
    printf('SN%09d', n), 'lot-' || (n / {_LOT_ROWS}), iif(n % 50, 'good', 'defect'), iif(n % 50, NULL, 'surface'),
    1.01, 1.52, :details
FROM numbers
"""


def fill(home: Path, rows: int) -> None:
    """By SQL, with the details of a real row."""
    score, threshold = 1.0123456789012345, 1.5234567890123456
    part = InspectedPart("good", None, "product-1", score, threshold, (), 0, 0, 1920, 1080)
    inspection = Inspection("good", "camera", recognised="product-1", parts=(part,), width=1920, height=1080)
    result = Result(0, iso_time(_START_MS), inspection, None, exposed=iso_time(_START_MS))
    with closing(HistoryFile(home)) as file, file.writing() as connection:
        connection.execute("COMMIT")  # Through the write-ahead log, everything would be written twice.
        connection.executescript("PRAGMA journal_mode = MEMORY; PRAGMA synchronous = OFF")
        connection.execute(_FILL, {"rows": rows, "details": to_row(result.as_dict())[-1]})
        connection.execute("PRAGMA journal_mode = WAL")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("--folder", type=Path, help="where the history is made for the run")
    arguments = parser.parse_args()
    rows, rng = arguments.rows, random.Random(0)

    with tempfile.TemporaryDirectory(dir=arguments.folder) as folder:
        fill(home := Path(folder), rows)
        history = History(home, 10**12)

        def page(search: Search) -> int:
            return len(list(itertools.islice(history.results(search, at_once=_PAGE), _PAGE)))

        def shift(row: int) -> Search:
            return Search().between(_START_MS + 1000 * row, _START_MS + 1000 * row + _SHIFT_MS)

        questions: dict[str, Callable[[int], int]] = {
            "serial": lambda row: page(Search(serial=f"SN{row:09}")),
            "time": lambda row: page(shift(row)),
            "lot": lambda row: page(Search(lot=f"lot-{row // _LOT_ROWS}")),
            "rejects_of_a_product": lambda row: page(Search(task=f"product-{row // _LOT_ROWS % 5}", verdict="reject")),
            "counts_of_a_shift": lambda row: history.counts(shift(row)).total,
        }
        searches = {}
        for name, ask in questions.items():
            times_ms = []
            for _ in range(_TURNS):
                started = time.perf_counter()
                if not ask(rng.randint(1, rows)):
                    raise SystemExit(f"the search by {name} found nothing")
                times_ms.append(1000 * (time.perf_counter() - started))
            searches[name] = {"median_ms": median(times_ms), "worst_ms": max(times_ms)}
        command = run_command("history", "--home", home, "--serial", f"SN{rows // 2:09}", "--json")
        file_bytes = (home / FILE_NAME).stat().st_size
    result = {"rows": rows, "file_bytes": file_bytes, "searches": searches, "command_s": command["seconds"]}
    if rows == parser.get_default("rows"):
        save("history", result)
    print(result)


if __name__ == "__main__":
    main()

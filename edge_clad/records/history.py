"""Questions to a station's history. Each is answered in short transactions, so none holds the line's writing up."""

import json
from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from edge_clad.records.changes import Change
from edge_clad.records.downtime import Stop, stops_between
from edge_clad.records.intake import take_in_logs
from edge_clad.records.rows import SELECTED, Search, from_row, storable
from edge_clad.records.times import iso_time, now_ms
from edge_clad.records.usage import Usage, read_usage
from edge_clad.records.wording import Difference
from edge_clad.storage.history import HistoryFile, reading
from edge_clad.storage.limit import allowed

MAX_ID = 2**63 - 1
_ROWS_AT_ONCE = 1000


@dataclass(frozen=True)
class Counts:
    verdicts: Counter[str] = field(default_factory=Counter)
    reasons: Counter[str] = field(default_factory=Counter)
    """Of the rejects. One that has no reason counts under its verdict."""

    @property
    def total(self) -> int:
        return self.verdicts.total()

    @property
    def rejected(self) -> int:
        return self.total - self.verdicts["good"]

    @property
    def good_share(self) -> float | None:
        """The yield."""
        return self.verdicts["good"] / self.total if self.total else None

    def __add__(self, other: "Counts") -> "Counts":
        return Counts(self.verdicts + other.verdicts, self.reasons + other.reasons)


class History:
    """It holds no open file, and threads may share it."""

    def __init__(self, home: Path, budget_bytes: int) -> None:
        self.home, self.budget_bytes = home, budget_bytes

    def take_in_logs(self) -> None:
        """Add the results that only the log has, such as those of an earlier release."""
        with closing(HistoryFile(self.home, self.budget_bytes)) as file:
            take_in_logs(file)

    def results(
        self, search: Search, before: int | None = None, at_once: int = _ROWS_AT_ONCE
    ) -> Iterator[dict[str, Any]]:
        """Newest first. With `before`, those that follow the result of that id."""
        since_ms, until_ms = search.period_ms()
        last = (until_ms, 0)
        if before is not None:
            found = self._ask("SELECT time_ms, id FROM results WHERE id = ?", before)
            last = min(last, found[0]) if found else (since_ms, 0)
        while True:
            source, values = search.source((since_ms, last[0] + 1))
            order = "AND (time_ms < ? OR id < ?) ORDER BY time_ms DESC, id DESC LIMIT ?"
            rows = self._ask(f"SELECT {SELECTED} {source} {order}", *values, *last, at_once)
            yield from map(from_row, rows)
            if len(rows) < at_once:
                return
            last = rows[-1][1], rows[-1][0]

    def result(self, id: int) -> dict[str, Any] | None:
        found = self._ask(f"SELECT {SELECTED} FROM results WHERE id = ?", id) if 0 <= id <= MAX_ID else []
        return from_row(found[0]) if found else None

    def pictured(self, search: Search) -> dict[str, Any] | None:
        """The newest match that has a picture."""
        source, values = search.source(index="NOT INDEXED")
        question = f"SELECT id {source} AND id IN (SELECT id FROM pictures) ORDER BY id DESC LIMIT 1"
        return next((self.result(id) for (id,) in self._ask(question, *values)), None)

    def picture(self, id: int, kind: Literal["image", "overlay", "original"]) -> bytes | None:
        """A JPEG for a screen or, as `original`, a flagged result's image in its full size."""
        column = {"image": "image", "overlay": "overlay", "original": "original"}[kind]
        found = self._ask(f"SELECT {column} FROM pictures WHERE id = ?", id) if 0 <= id <= MAX_ID else []
        return found[0][0] if found else None

    def span_ms(self, search: Search) -> tuple[int, int] | None:
        """From the first result that is found to just after the last."""
        source, values = search.source()
        ends = [self._ask(f"SELECT time_ms {source} ORDER BY time_ms {way} LIMIT 1", *values) for way in ("", "DESC")]
        return (ends[0][0][0], ends[1][0][0] + 1) if all(ends) else None

    def counts(self, search: Search) -> Counts:
        """Of the parts that the line made."""
        source, values = search.counted_source()
        counts = Counts()
        # Nearly all are good, and counting those needs no sorting.
        with reading(self.home) as connection:
            good = f"SELECT count(*) {source} AND verdict = 'good'"
            counts.verdicts["good"] = connection.execute(good, values).fetchone()[0]
            rejects = f"SELECT verdict, reason, count(*) {source} AND verdict != 'good' GROUP BY 1, 2"
            for verdict, reason, count in connection.execute(rejects, values):
                counts.verdicts[verdict] += count
                counts.reasons[reason or verdict] += count
        return counts

    def by_task(self, search: Search) -> dict[str | None, Counts]:
        source, values = search.counted_source()
        tasks: dict[str | None, Counts] = {}
        for task, verdict, count in self._ask(f"SELECT task, verdict, count(*) {source} GROUP BY 1, 2", *values):
            tasks.setdefault(task, Counts()).verdicts[verdict] = count
        return tasks

    def changes(self, search: Search) -> list[Change]:
        """Those of the search's period, and of its product if it names one. Newest first."""
        question = "SELECT time_ms, action, task, differences FROM changes WHERE time_ms >= ? AND time_ms < ?"
        changes = (
            Change(iso_time(time_ms), action, task, tuple(Difference(**each) for each in json.loads(differences)))
            for time_ms, action, task, differences in self._ask(f"{question} ORDER BY id DESC", *search.period_ms())
        )
        sought = storable(search.task)
        return [each for each in changes if sought in (None, each.task, *(part.task for part in each.differences))]

    def stops(self, since_ms: int, until_ms: int) -> tuple[int | None, list[Stop]]:
        """The moment of the period from which downtime is on record, if any, and the stops since, oldest first."""
        first_ms = self._ask("SELECT min(start_ms) FROM spells")[0][0]
        if first_ms is None or first_ms >= until_ms:
            return None, []
        since_ms = max(since_ms, first_ms)
        question = "SELECT start_ms, end_ms, problem FROM spells WHERE end_ms > ? AND start_ms < ? ORDER BY start_ms"
        return since_ms, stops_between(self._ask(question, since_ms, until_ms), since_ms, until_ms)

    def newest_id(self) -> int:
        return self._ask("SELECT max(id) FROM results")[0][0] or 0

    def usage(self) -> Usage:
        with reading(self.home) as connection:
            return read_usage(connection, allowed(self.home, "history", self.budget_bytes), now_ms())

    def _ask(self, question: str, *values: Any) -> list[Any]:
        with reading(self.home) as connection:
            return connection.execute(question, values).fetchall()

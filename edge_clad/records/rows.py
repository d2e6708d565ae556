"""A result as a row of the history, and the conditions by which rows are found."""

import json
import sqlite3
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

from edge_clad.errors import EdgeCladError
from edge_clad.records.times import Moment, iso_time, parse_time
from edge_clad.storage.log import Record

Judgement = Literal["good", "defect"]
Sought = Literal["good", "defect", "unknown", "error", "reject"]

_TEXTS = ("station", "camera", "task", "model", "serial", "lot", "verdict", "reason")
_COLUMNS = (*_TEXTS, "score", "threshold")
_LEFT_OUT = {"id", "time", "map", "picture", *_COLUMNS}
_INSERT = (
    f"INSERT OR IGNORE INTO results (id, time_ms, {', '.join(_COLUMNS)}, details) "
    f"VALUES (?, ?, {'?, ' * len(_COLUMNS)}?)"
)
SELECTED = (
    f"id, time_ms, details, (SELECT typeof(overlay) FROM pictures WHERE id = results.id), flag, corrected, "
    f"{', '.join(_COLUMNS)}"
)
"""What `from_row` takes."""
# Word for word the condition of the index `aside`, or SQLite would not use it.
_ASIDE = "json_extract(details, '$.counts') = 0"
_CORNERS = 12
END_OF_TIME_MS = 2**62


@dataclass(frozen=True)
class Search:
    """Which results. Every condition that is given must hold, and text must match exactly."""

    serial: str | None = None
    lot: str | None = None
    task: str | None = None
    verdict: Sought | None = None
    """`reject` is every verdict but `good`."""
    camera: str | None = None
    flagged: bool = False
    since: Moment | None = None
    until: Moment | None = None
    """The first moment that is left out."""

    def period_ms(self) -> tuple[int, int]:
        since_ms = -END_OF_TIME_MS if self.since is None else parse_time(self.since)
        until_ms = END_OF_TIME_MS if self.until is None else parse_time(self.until)
        if since_ms > until_ms:
            raise EdgeCladError(f"since ({self.since}) is later than until ({self.until}): swap them")
        return since_ms, until_ms

    def between(self, since_ms: int, until_ms: int) -> "Search":
        return replace(self, since=iso_time(since_ms), until=iso_time(until_ms))

    def source(self, period_ms: tuple[int, int] | None = None, index: str | None = None) -> tuple[str, list[Any]]:
        """SQL from FROM to the end of WHERE, and its values. `period_ms` stands in for the search's own."""
        conditions: list[str] = ["time_ms >= ?", "time_ms < ?"]
        values: list[Any] = [*(period_ms or self.period_ms())]
        for column in ("serial", "lot", "task", "verdict", "camera"):
            if (value := getattr(self, column)) is not None and (column, value) != ("verdict", "reject"):
                conditions.append(f"{column} = ?")
                values.append(storable(value))
        is_reject = self.verdict not in (None, "good")
        conditions += ["verdict != 'good'"] * is_reject + ["flag IS NOT NULL"] * self.flagged
        # The narrowest first. SQLite has no statistics here, and might walk a product's rows to find one serial.
        indexes = {
            "by_serial": self.serial is not None,
            "flagged": self.flagged,
            "by_lot": self.lot is not None,
            "rejects": is_reject,
            "by_task": self.task is not None,
        }
        index = index or f"INDEXED BY {next((name for name, applies in indexes.items() if applies), 'by_time')}"
        return f"FROM results {index} WHERE {' AND '.join(conditions)}", values

    def counted_source(self) -> tuple[str, list[Any]]:
        """As `source`, less the results that are in no yield. They are few, and have an index of their own."""
        source, values = self.source()
        aside = f"SELECT id FROM results WHERE {_ASIDE} AND time_ms >= ? AND time_ms < ?"
        return f"{source} AND id NOT IN ({aside})", [*values, *values[:2]]


def to_row(result: Record) -> tuple[Any, ...]:
    details = _details({key: value for key, value in result.items() if key not in _LEFT_OUT}, result["verdict"])
    return (
        result["id"],
        parse_time(result["time"]),
        *(storable(result.get(column)) for column in _TEXTS),
        result.get("score"),
        result.get("threshold"),
        json.dumps(details, separators=(",", ":")),
    )


def add_rows(connection: sqlite3.Connection, rows: Iterable[tuple[Any, ...]]) -> None:
    connection.executemany(_INSERT, rows)


def from_row(row: tuple[Any, ...]) -> dict[str, Any]:
    id, time_ms, details, overlay_type, flag, corrected, *columns = row
    return {
        "id": id,
        "time": iso_time(time_ms),
        **dict(zip(_COLUMNS, columns, strict=True)),
        **{"parts": [], "regions": [], "views": []} | json.loads(details),
        "flag": flag,
        "corrected": corrected,
        "has_image": overlay_type is not None,
        "has_overlay": overlay_type == "blob",
    }


def storable(text: object) -> str | None:
    """A name that was not UTF-8 on the command line holds surrogates, which SQLite refuses."""
    return None if text is None else str(text).encode(errors="backslashreplace").decode()


def _details(result: Record, verdict: str) -> Record:
    """The outlines of good parts would take most of the budget, so only a few corners of each are kept."""
    if verdict != "good":
        return result
    parts = [part | {"outline": _few(part.get("outline", ()))} for part in result.get("parts", ())]
    return {**result, "parts": parts, "views": [_details(view, verdict) for view in result.get("views", ())]}


def _few(corners: Sequence[Any]) -> Sequence[Any]:
    return corners[:: max(1, -(-len(corners) // _CORNERS))]

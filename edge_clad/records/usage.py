"""How much of its budget the history uses, and how many days that budget holds."""

import sqlite3
from dataclasses import dataclass
from typing import Any

from edge_clad.records.times import DAY_MS, iso_time
from edge_clad.storage.history import PICTURE_SHARE, file_bytes, journal_room, picture_bytes

_SHORTEST_RATE_MS = 60_000


@dataclass(frozen=True)
class Usage:
    budget_bytes: int
    used_bytes: int
    oldest: str | None = None
    """The time of the oldest result."""
    result_days: float | None = None
    """The days of results that the budget holds at the rate of the last 24 hours. None while there is no rate."""
    picture_days: float | None = None


def read_usage(connection: sqlite3.Connection, budget_bytes: int, now_ms: int) -> Usage:
    def one(question: str, *values: int) -> Any:
        return connection.execute(f"SELECT ({question})", values).fetchone()[0]

    used_bytes = file_bytes(connection)
    if (oldest_ms := one("SELECT min(time_ms) FROM results")) is None:
        return Usage(budget_bytes, used_bytes)
    since_ms = max(oldest_ms, now_ms - DAY_MS)
    recent = one("SELECT count(*) FROM results WHERE time_ms >= ?", since_ms)
    if not recent or now_ms - since_ms < _SHORTEST_RATE_MS:
        return Usage(budget_bytes, used_bytes, iso_time(oldest_ms))
    row_bytes = (used_bytes - picture_bytes(connection)) / one("SELECT count(*) FROM results")
    rows_a_day = recent * row_bytes * DAY_MS / (now_ms - since_ms)

    # The pictures that are left may reach back less than a day.
    pictured_ms = one("SELECT time_ms FROM results WHERE id >= (SELECT min(id) FROM pictures) ORDER BY id")
    pictured_ms = min(max(since_ms, pictured_ms or since_ms), now_ms - _SHORTEST_RATE_MS)
    first = one("SELECT id FROM results WHERE time_ms >= ? ORDER BY time_ms", since_ms)
    recent_bytes = one("SELECT total(bytes) FROM pictures INDEXED BY by_products WHERE id >= ?", first)
    pictures_a_day = recent_bytes * DAY_MS / (now_ms - pictured_ms)

    room_bytes, share_bytes = budget_bytes - journal_room(budget_bytes), PICTURE_SHARE * budget_bytes
    days = max(room_bytes / (rows_a_day + pictures_a_day), (room_bytes - share_bytes) / rows_a_day)
    picture_days = min(days, share_bytes / pictures_a_day) if pictures_a_day else None
    return Usage(budget_bytes, used_bytes, iso_time(oldest_ms), days, picture_days)

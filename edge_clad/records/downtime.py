"""When the station ran, and whether it could inspect. The time between two spells is time in which it did not run."""

import sqlite3
from collections.abc import Iterable
from dataclasses import dataclass

from edge_clad.records.rows import storable

NOTED_EVERY_MS = 10_000
NOT_RUNNING = "the station was not running"
_SHORTEST_FAULT_MS = 1000
_LONGEST_SILENCE_MS = 6 * NOTED_EVERY_MS


@dataclass(frozen=True)
class Stop:
    """A time in which the station could not inspect."""

    start_ms: int
    end_ms: int
    cause: str


class Spells:
    """A running station lengthens its present spell, so that a power cut ends the spell without a last word."""

    def __init__(self) -> None:
        self._id: int | None = None
        self._noted_ms, self._problem = 0, ""

    def is_due(self, now_ms: int, problem: str) -> bool:
        return problem != self._problem or not 0 <= now_ms - self._noted_ms < NOTED_EVERY_MS

    def note(self, connection: sqlite3.Connection, now_ms: int, problem: str) -> None:
        """`problem` is empty while the station can inspect."""
        # A board without a clock jumps ahead when it learns the time.
        goes_on = 0 <= now_ms - self._noted_ms < _LONGEST_SILENCE_MS
        lengthen = "UPDATE spells SET end_ms = ? WHERE id = ?"
        if not (goes_on and connection.execute(lengthen, (now_ms, self._id)).rowcount) or problem != self._problem:
            row = (now_ms, now_ms, storable(problem or None))
            self._id = connection.execute("INSERT INTO spells VALUES (NULL, ?, ?, ?)", row).lastrowid
        self._noted_ms, self._problem = now_ms, problem


def stops_between(spells: Iterable[tuple[int, int, str | None]], since_ms: int, until_ms: int) -> list[Stop]:
    """`spells` are start, end and problem, oldest first."""
    reached_ms, stops = since_ms, []
    for start_ms, end_ms, problem in spells:
        start_ms, end_ms = max(start_ms, reached_ms), min(end_ms, until_ms)
        if start_ms > reached_ms:
            stops.append(Stop(reached_ms, start_ms, NOT_RUNNING))
        if problem and end_ms - start_ms >= _SHORTEST_FAULT_MS:
            stops.append(Stop(start_ms, end_ms, problem))
        reached_ms = max(start_ms, end_ms)
    if until_ms - reached_ms > 2 * NOTED_EVERY_MS:  # A shorter time may only be waiting for its note.
        stops.append(Stop(reached_ms, until_ms, NOT_RUNNING))
    return stops

"""Write results to the history and the log on threads of their own, so that a slow card never holds a verdict up."""

import threading
from collections import deque
from typing import TYPE_CHECKING, Literal

from edge_clad.line.outputs import OutputHealth
from edge_clad.line.outputs.archive import MAX_WAITING, Archive
from edge_clad.line.outputs.losses import Losses
from edge_clad.line.result import Result
from edge_clad.records.downtime import Spells
from edge_clad.records.history import History
from edge_clad.records.intake import take_in_logs
from edge_clad.records.pictures import keep_pictures_of, known_products
from edge_clad.records.rows import Judgement, add_rows, to_row
from edge_clad.records.times import now_ms
from edge_clad.station import Station
from edge_clad.storage.history import HistoryFile
from edge_clad.storage.log import logged_picture

if TYPE_CHECKING:
    from edge_clad.line.line import Line

_WRITE_EVERY_S = 0.5


class Recorder:
    """Rows have a thread to themselves, so that no picture's encoding keeps one off the card."""

    def __init__(self, station: Station) -> None:
        self.history = History(station.home, station.device.history_budget)
        self._file, self._losses = HistoryFile(station.home, station.device.history_budget), Losses()
        self._archive = Archive(station, self._file, self._losses)
        self._waiting, self._spells = deque[Result](), Spells()
        self._flushing, self._stopping = threading.Lock(), threading.Event()
        works = (self._write_rows, self._archive.write_all, self._catch_up)
        self._threads = [threading.Thread(target=work, daemon=True) for work in works]
        self.newest_id = self._archive.log.newest_id
        with self._losses.counting(0):
            self.newest_id = max(self.newest_id, self.history.newest_id())

    def start(self, line: "Line") -> None:
        self._line = line
        for thread in self._threads:
            thread.start()

    def publish(self, result: Result) -> None:
        if len(self._waiting) < MAX_WAITING:
            self._waiting.append(result.without_pictures())
        else:
            self._losses.add("the card is too slow for the history")
        self._archive.put(result)

    def stop(self) -> None:
        self._stopping.set()
        self._archive.end()
        for thread in self._threads:
            thread.join()
        self._file.close()

    def health(self) -> OutputHealth:
        return OutputHealth(warnings=self._losses.warnings, lost=self._losses.count)

    def flush(self) -> None:
        """Write the rows that wait. When it returns, a search finds every result that was published before."""
        with self._flushing:
            results = [self._waiting.popleft() for _ in range(len(self._waiting))]
            problem = "; ".join(self._line.supervisor.faults())
            if results or self._stopping.is_set() or self._spells.is_due(now_ms(), problem):
                with self._losses.counting(len(results)), self._file.writing() as connection:
                    add_rows(connection, (to_row(self._archive.record(result)) for result in results))
                    self._spells.note(connection, now_ms(), problem)

    def flag(self, id: int, judgement: Judgement | None) -> bool:
        """Note what an operator says that a part really was, and keep its picture. False if the result is unknown."""
        is_found = self._mark(id, "flag", judgement)
        if is_found and judgement and (result := self._line.recent.find(id)):
            self._archive.keep_original(result)
        return is_found

    def mark_corrected(self, id: int, judgement: Judgement) -> None:
        with self._losses.counting():
            self._mark(id, "corrected", judgement)

    def original(self, id: int) -> bytes | None:
        """A result's image in its full size, as a file. The history has a flagged one's, and the log a reject's."""
        result = self.history.result(id)
        logged = result and logged_picture(self.history.home, id, result["task"])
        return self.history.picture(id, "original") or logged or None

    def _mark(self, id: int, column: Literal["flag", "corrected"], judgement: Judgement | None) -> bool:
        self.flush()
        if not self.history.result(id):
            return False
        with self._file.writing() as connection:
            connection.execute(f"UPDATE results SET {column} = ? WHERE id = ?", (judgement, id))
        return True

    def _write_rows(self) -> None:
        self.flush()
        while not self._stopping.wait(_WRITE_EVERY_S):
            self.flush()
        self.flush()

    def _catch_up(self) -> None:
        with self._losses.counting(0):
            if known := known_products(self._file):  # A `forget` may have been cut short.
                keep_pictures_of(self._file, known)
            take_in_logs(self._file, self._stopping.is_set)

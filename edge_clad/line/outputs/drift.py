"""Follow the line's good parts, and warn when they drift."""

import json
import queue
import threading
import time
from contextlib import suppress
from typing import TYPE_CHECKING

from edge_clad.errors import EdgeCladError
from edge_clad.imaging.files import read_image
from edge_clad.line.outputs import OutputHealth
from edge_clad.line.result import Result
from edge_clad.records.drift import Baseline, Drift, Measure, Series, measure_picture
from edge_clad.station import Station
from edge_clad.storage.history import HistoryFile, reading

if TYPE_CHECKING:
    from edge_clad.line.line import Line

_MAX_WAITING = 1000
_CORE_SHARE = 0.05
"""What measuring pictures may take. On a fast line only some are measured."""

_Key = tuple[str, str | None, str | None, Measure]
"""Product, camera, model id and measure. A changed model begins anew."""


class DriftWatch:
    def __init__(self, station: Station) -> None:
        self._file = HistoryFile(station.home)
        self._series: dict[_Key, Series] = {}
        self._queue = queue.Queue[Result | None]()
        self._next_picture_at: dict[str | None, float] = {}
        self._thread = threading.Thread(target=self._follow, daemon=True)

    def start(self, line: "Line") -> None:
        self._line = line
        self._thread.start()

    def publish(self, result: Result) -> None:
        for view in (result.views or (result,)) if result.counts else ():
            if view.inspection.verdict == "good" and self._queue.qsize() < _MAX_WAITING:
                if is_due := time.monotonic() >= self._next_picture_at.get(view.camera, 0):
                    self._next_picture_at[view.camera] = float("inf")  # So each camera holds one picture at most.
                self._queue.put(view if is_due else view.without_pictures())

    def stop(self) -> None:
        self._queue.put(None)
        self._thread.join()
        self._file.close()

    def health(self) -> OutputHealth:
        return OutputHealth(warnings=tuple(each.message for each in self.report() if each.drifting))

    def report(self) -> list[Drift]:
        """Of the products as they now are: one that has been taught again, or forgotten, is no longer listed."""
        status = self._line.supervisor.status
        current = {(task.name, task.model) for task in status.tasks} if status else set()
        series = self._series.copy().items()
        return [each.drift for (task, _, model, _), each in series if each.drift and (task, model) in current]

    def _follow(self) -> None:
        for view in iter(self._queue.get, None):
            inspection = view.inspection
            if inspection.task is None or inspection.score is None or inspection.threshold is None:
                continue
            values = self._measured(view)
            values["score"] = inspection.score
            for measure, value in values.items():
                self._add((inspection.task, view.camera, inspection.model, measure), value, inspection.threshold)

    def _measured(self, view: Result) -> dict[Measure, float]:
        if view.image is None:
            return {}
        started = time.thread_time()
        try:
            return measure_picture(read_image(view.image), view.inspection)
        finally:
            self._next_picture_at[view.camera] = time.monotonic() + (time.thread_time() - started) / _CORE_SHARE

    def _add(self, key: _Key, value: float, threshold: float) -> None:
        """The baseline is stored, since a restart each morning would otherwise hide a creep over weeks."""
        task, camera, _, measure = key
        if key not in self._series:
            stored = None
            with suppress(EdgeCladError), reading(self._file.home) as connection:
                question = "SELECT centre, spread FROM baselines WHERE series = ?"
                stored = connection.execute(question, (json.dumps(key),)).fetchone()
            others = {old: each for old, each in self._series.items() if (*old[:2], old[3]) != (task, camera, measure)}
            self._series = others | {key: Series(task, camera, measure, stored and Baseline(*stored))}
        series = self._series[key]
        had_baseline = series.baseline is not None
        series.add(value, threshold)
        if series.baseline and not had_baseline:
            with suppress(EdgeCladError), self._file.writing() as connection:  # The recorder warns of a bad card.
                row = (json.dumps(key), series.baseline.centre, series.baseline.spread)
                connection.execute("REPLACE INTO baselines VALUES (NULL, ?, ?, ?)", row)

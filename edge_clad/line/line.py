"""Inspect frames one at a time, from wherever they come, and tell everyone who listens."""

import itertools
import logging
import threading
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, replace
from datetime import datetime, timezone
from typing import Any

from edge_clad.errors import BusyError, CameraError, EdgeCladError
from edge_clad.imaging.files import Pixels
from edge_clad.line.sources.camera import Camera
from edge_clad.line.sources.frames import Frame, FrameSource
from edge_clad.results import Inspection
from edge_clad.station import Station

MAX_WAITING = 16
_RECENT_RESULTS = 50
_RECENT_BYTES = 48 * 2**20


@dataclass(frozen=True)
class Result:
    id: int
    time: str
    inspection: Inspection
    image: Pixels | bytes | None
    trigger: str | int | None

    def as_dict(self) -> dict[str, Any]:
        return self.inspection.as_dict() | {"map": None, "id": self.id, "time": self.time, "trigger": self.trigger}

    @property
    def image_bytes(self) -> int:
        return 0 if self.image is None else memoryview(self.image).nbytes  # type: ignore[arg-type]


class Line:
    def __init__(self, station: Station, source: FrameSource | None, task: str | None, after_id: int = 0) -> None:
        """`task` is the product expected wherever a request names none."""
        self.station, self.source, self.task = station, source, task
        self.listeners: list[Callable[[Result], None]] = []
        """Called in the order of the results. They must not block."""
        self._worker, self._room = ThreadPoolExecutor(1), threading.Semaphore(MAX_WAITING)
        self._recent: deque[Result] = deque(maxlen=_RECENT_RESULTS)
        # A board without a clock may wake up in the past.
        self._ids = itertools.count(max(time.time_ns() // 1000, after_id + 1))
        self._lock, self._closed = threading.Lock(), threading.Event()

    @property
    def camera(self) -> Camera:
        if not isinstance(self.source, Camera):
            raise CameraError("this station has no camera: start it with --source")
        return self.source

    def submit(self, frame: Frame, task: str | None = None, trigger: str | int | None = None) -> Future[Result]:
        """Whatever goes wrong becomes a result with the verdict `error`. Only a full queue raises."""
        if not self._room.acquire(blocking=False):
            raise BusyError(f"{MAX_WAITING} frames are waiting already: send fewer at a time")
        return self._worker.submit(self._inspect, frame, self.task if task is None else task, trigger)

    def trigger(self, task: str | None = None, trigger: str | int | None = None) -> Result:
        """Inspect a frame taken after this call."""
        try:
            camera = self.camera
            return self.submit(Frame(camera.name, camera.grab()), task, trigger).result()
        except EdgeCladError as error:
            return self.refuse(str(error), task, trigger)

    def refuse(self, cause: str, task: str | None = None, trigger: str | int | None = None) -> Result:
        """A part went by uninspected, which the line has to hear of."""
        return self._record(Inspection("error", task=task or self.task, error=cause), None, trigger)

    def follow_source(self, interval_s: float) -> None:
        """Inspect the source's frames until the line is closed."""
        for frame in self.source.frames() if self.source else ():
            if self._closed.is_set():
                return
            started = time.monotonic()
            try:
                self.submit(frame).result()
            except BusyError as error:
                self.refuse(f"{frame.name}: {error}")
            self._closed.wait(started + interval_s - time.monotonic())

    def responds(self) -> Future[None]:
        """Done once the frames that now wait have been inspected."""
        return self._worker.submit(lambda: None)

    def recent(self) -> list[Result]:
        """Newest first. The older ones have lost their images."""
        with self._lock:
            return list(self._recent)

    def drop_recent(self, task: str) -> None:
        with self._lock:
            self._recent = deque((each for each in self._recent if each.inspection.task != task), _RECENT_RESULTS)

    def close(self) -> None:
        self._closed.set()
        if self.source:
            self.source.close()
        self._worker.shutdown()

    def _inspect(self, frame: Frame, task: str | None, trigger: str | int | None) -> Result:
        try:
            if frame.image is None:
                raise CameraError(frame.error)
            inspection = replace(self.station.inspect(frame.image, task), image=frame.name)
        except Exception as error:
            if not isinstance(error, EdgeCladError):
                logging.getLogger(__name__).exception("an inspection failed")
            inspection = Inspection("error", image=frame.name, task=task, error=str(error) or type(error).__name__)
        finally:
            self._room.release()
        return self._record(inspection, None if inspection.error else frame.image, trigger)

    def _record(self, inspection: Inspection, image: Pixels | bytes | None, trigger: str | int | None) -> Result:
        with self._lock:
            now = datetime.now(timezone.utc).isoformat(timespec="milliseconds")
            self._recent.appendleft(result := Result(next(self._ids), now, inspection, image, trigger))
            held = itertools.accumulate([each.image_bytes for each in self._recent])
            for index, size_bytes in enumerate(held):
                if index and size_bytes > _RECENT_BYTES and (old := self._recent[index]).image is not None:
                    self._recent[index] = replace(old, image=None, inspection=replace(old.inspection, coarse_map=None))
            for listener in self.listeners:
                listener(result)
        return result

"""The one way from a frame to a result, whoever asked for it, and on to every output."""

import itertools
import logging
import math
import threading
import time
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace

from edge_clad.errors import BusyError, CameraError, EdgeCladError
from edge_clad.line.config import LineConfig
from edge_clad.line.outputs import Output
from edge_clad.line.result import UPLOADS, Origin, RecentResults, Request, Result, exposure_time, timestamp
from edge_clad.line.shots import Shot
from edge_clad.line.sources.camera import Camera
from edge_clad.line.sources.frames import Frame, FrameSource
from edge_clad.line.state import Counts, Expected, LineState
from edge_clad.line.supervision import Supervisor
from edge_clad.station import Station

MAX_WAITING = 16
"""Of each origin, so that a flood of uploads cannot take a trigger's place."""
_NO_CAMERA = "this station has no camera: start it with --source"
_log = logging.getLogger(__name__)


class Line:
    def __init__(self, station: Station, sources: Mapping[str, FrameSource], config: LineConfig, after_id: int) -> None:
        self.station, self.sources, self.config = station, sources, config
        self.state = LineState(station.home, config.expectations())
        self.cameras = {name: source for name, source in sources.items() if isinstance(source, Camera)}
        self.tracked = next(iter(self.cameras), None) if config.track else None
        """The camera through whose frames parts are followed."""
        self.outputs: list[Output] = []
        self.recent, self.counts, self.started = RecentResults(), Counts(), timestamp(time.time())
        self.on_request: list[Callable[[Request, Future[Result]], None]] = []
        """For outputs that must know of a part before its verdict. They must not block."""
        self.waiting = Counter[Origin]()
        self.closed, self._lock, self._worker = threading.Event(), threading.Lock(), ThreadPoolExecutor(1)
        # A board without a clock may wake up in the past.
        self._ids = itertools.count(max(time.time_ns() // 1000, after_id + 1))
        self.supervisor = Supervisor(self)

    def camera(self, name: str | None = None) -> Camera:
        """The first, unless one is named."""
        if not self.cameras:
            raise CameraError(_NO_CAMERA)
        if name is not None and name not in self.cameras:
            raise EdgeCladError(f"there is no camera {name!r}: this line has {', '.join(self.cameras)}")
        return self.cameras[name or next(iter(self.cameras))]

    def upload(self, frame: Frame, request: Request) -> Future[Result]:
        """Whatever goes wrong becomes a result with the verdict `error`. Only a full queue raises."""
        self._require_room(request)
        return self.submit([Shot.of(frame)], request)

    def trigger(self, request: Request) -> Future[Result]:
        """Inspect frames that the cameras expose after this call, which returns at once and always gives a result."""
        try:
            self.camera()
            self._require_room(request)
        except EdgeCladError as error:
            return self.refuse(str(error), request)
        max_lag_s = self.config.gpio.max_trigger_lag_ms / 1000 if self.config.gpio else math.inf
        shots = [Shot.triggered(name, camera, request.at, max_lag_s) for name, camera in self.cameras.items()]
        return self.submit(shots, request)

    def refuse(self, cause: str, request: Request) -> Future[Result]:
        """A part went by uninspected. It waits its turn, since a machine matches results to parts by their order."""
        return self.submit([Shot.of(Frame(None, None, cause))], request)

    def submit(self, shots: Sequence[Shot], request: Request) -> Future[Result]:
        """The part is judged as the line is set now, even if it has to wait."""
        expected = Expected() if request.origin == "trial" else self.state.expected
        tasks = [expected.task_at(shot.camera) if request.task is None else request.task for shot in shots]
        request = replace(request, lot=expected.lot if request.lot is None else request.lot)
        result: Future[Result] = Future()
        result.set_running_or_notify_cancel()  # A client that leaves must not take its part out of the order.
        with self._lock:
            if self.closed.is_set():
                raise BusyError("the station is stopping")
            self.waiting[request.origin] += 1
            for announce in self.on_request:
                announce(request, result)
            self._worker.submit(self._answer, shots, tasks, request, result)
        return result

    def close(self) -> None:
        """The parts that wait still get their results."""
        with self._lock:
            self.closed.set()
        self._worker.shutdown()

    def _require_room(self, request: Request) -> None:
        if self.waiting[request.origin] >= MAX_WAITING:
            raise BusyError(f"{MAX_WAITING} frames are waiting already: send fewer at a time")

    def _answer(
        self, shots: Sequence[Shot], tasks: Sequence[str | None], request: Request, answer: Future[Result]
    ) -> None:
        if shots[0].found and time.monotonic() > request.begin_by:
            # Judging it would make the parts behind it late as well.
            shots, tasks = [shots[0].skipped("the station is too slow: this part waited too long")], tasks[:1]
        with self.supervisor.timing():
            views = [self._view(shot, task, request) for shot, task in zip(shots, tasks, strict=True)]
            result = views[0]
            if len(views) > 1:
                result = self._joined(views)
            if request.origin != "trial":
                self._publish(result)
        with self._lock:
            self.waiting[request.origin] -= 1
        answer.set_result(result)

    def _view(self, shot: Shot, task: str | None, request: Request) -> Result:
        inspection, frame = shot.inspect(self.station, task)
        return Result(
            id=next(self._ids),
            time=timestamp(time.time()),
            inspection=replace(inspection, serial=request.serial, lot=request.lot),
            image=None if inspection.error else frame.image,
            trigger=request.trigger,
            origin=request.origin,
            camera=shot.camera,
            passage=shot.passage,
            exposed_at=frame.exposed_at,
            exposed=exposure_time(frame.exposed_at),
            is_aside=request.origin in UPLOADS and bool(self.sources),
        )

    def _joined(self, views: Sequence[Result]) -> Result:
        """The worst view decides. A tracked part's place is only known, with its time, from the first."""
        first, result = views[0], replace(max(views, key=_severity), id=next(self._ids), time=views[-1].time)
        if first.passage:
            result = replace(result, passage=first.passage, exposed_at=first.exposed_at, exposed=first.exposed)
        return replace(result, views=tuple(views))

    def _publish(self, result: Result) -> None:
        self.recent.add(result)
        if result.is_vacant:
            return
        if result.counts:
            self.counts.add(result.inspection.verdict)
        for output in self.outputs:
            try:
                output.publish(result)
            except Exception:  # The other outputs must still hear of this part.
                _log.exception("%s failed", type(output).__name__)


def _severity(view: Result) -> tuple[int, float]:
    """A view that holds no part fails the part, but says less about it than any other that fails."""
    inspection = view.inspection
    rank = ("good", "empty", "unknown", "defect", "error").index(
        "empty" if inspection.reason == "empty" else inspection.verdict
    )
    return rank, (inspection.score or 0) / (inspection.threshold or 1)

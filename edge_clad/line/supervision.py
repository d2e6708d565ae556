"""Whether the line can inspect, and all else that is wrong with it. Heartbeats and `/health` ask here."""

import math
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING

from edge_clad.errors import EdgeCladError
from edge_clad.line.tracking import untrackable
from edge_clad.results import Status
from edge_clad.storage.database import FILE_NAME

if TYPE_CHECKING:
    from edge_clad.line.line import Line

_CHECK_EVERY_S = 0.5
_LONGEST_COVER_S = 0.5


@dataclass(frozen=True)
class Health:
    status: str
    """`ok`, or `failing` if there are problems."""
    problems: list[str]
    warnings: list[str]
    can_inspect: bool
    """A problem of an output, such as a lost broker, leaves this true."""
    products: int
    models: dict[str, str]
    """Each product's model id."""
    provider: str | None
    source: str | None
    has_camera: bool
    task: str | None
    """The product that is expected by default."""


class Supervisor:
    def __init__(self, line: "Line") -> None:
        self.broken: str | None = None
        """A fault that only a restart mends."""
        self.finding_since = math.inf
        """Since when the tracker has been searching one frame."""
        self.covered_since = math.inf
        """Since when the tracked camera has shown something other than the belt."""
        self.hang_s = line.config.hang_s
        self.status: Status | None = None
        """The station's, as it was last checked. None if it could not be read."""
        self._line, self._lock = line, threading.Lock()
        self._station_fault: str | None = "the station is starting"
        self._busy_since: dict[int, float] = {}

    def watch(self) -> None:
        """Check the station until the line is closed, since another process may change it at any time."""
        checked = None
        while not self._line.closed.wait(_CHECK_EVERY_S):
            # Reading the status holds Python's lock for milliseconds, which a verdict would wait for.
            if (version := self._file_version()) == checked and self.status:
                continue
            before, checked = self.status, version
            self.check()
            if self.status != before:
                self.drop_forgotten()

    def check(self) -> None:
        station = self._line.station
        with self._lock:
            try:
                status = station.status()
                if status.tasks and (not self.status or status.tasks != self.status.tasks):
                    station.prove()  # Else the first part of a new product would wait for its models.
                self.status, self._station_fault = status, None
            except Exception as error:
                self._station_fault = str(error) if isinstance(error, EdgeCladError) else f"the models fail: {error!r}"
                self.status = None

    def _file_version(self) -> tuple[int, ...]:
        with suppress(OSError):
            file = (self._line.station.home / FILE_NAME).stat()
            return file.st_ino, file.st_mtime_ns, file.st_size
        return ()

    def drop_forgotten(self) -> None:
        """A product's pictures must not outlive it, whichever process removed it."""
        # Taken first, so that no result of a product that is learned meanwhile is among them.
        results = self._line.recent.newest_first()
        with suppress(EdgeCladError):
            known = [task.name for task in self._line.station.status(prove=False).tasks]
            self._line.recent.drop(each.id for each in results if not each.products.issubset(known))

    @contextmanager
    def timing(self) -> Iterator[None]:
        """Work that stays in here for longer than `hang_s` is a fault."""
        self._busy_since[thread := threading.get_ident()] = time.monotonic()
        try:
            yield
        finally:
            del self._busy_since[thread]

    @property
    def hangs(self) -> bool:
        return any(time.monotonic() - since > self.hang_s for since in self._busy_since.copy().values())

    def faults(self) -> list[str]:
        """Why the line cannot inspect. This never waits."""
        line, status, expected = self._line, self.status, self._line.state.expected
        problems = {name: source.problem for name, source in line.sources.items()}
        faults = [each and (f"{name}: {each}" if len(problems) > 1 else each) for name, each in problems.items()]
        faults += [self._station_fault, self.broken, "the station is stopping" if line.closed.is_set() else None]
        if self.hangs:
            faults.append(f"an inspection has taken over {self.hang_s:g} s")
        # A part that nobody has found gets no reject pulse, so this cannot wait until it counts as a hang.
        if (gpio := line.config.gpio) and time.monotonic() - self.finding_since > (gpio.delay_ms or math.inf) / 1000:
            faults.append("finding parts has stalled for longer than they take to reach the ejector")
        if time.monotonic() - self.covered_since > _LONGEST_COVER_S:
            faults.append("the camera does not show the belt that was learned: check its lens and the light")
        if status and not status.tasks:
            faults.append("the station knows no product yet: teach it one")
        elif status:
            wanted = {expected.task, *map(expected.task_at, line.sources)} - {task.name for task in status.tasks}
            faults += [f"the expected product {task!r} is gone: choose another" for task in wanted - {None}]
            faults.append(line.tracked and untrackable(status, expected.task_at(line.tracked)))
        return [fault for fault in faults if fault]

    def health(self) -> Health:
        line, status, faults = self._line, self.status, self.faults()
        outputs = [output.health() for output in line.outputs]
        problems = faults + [problem for output in outputs for problem in output.problems]
        tasks = status.tasks if status else ()
        return Health(
            status="failing" if problems else "ok",
            problems=problems,
            warnings=[warning for output in outputs for warning in output.warnings],
            can_inspect=not faults,
            products=len(tasks),
            models={task.name: task.model for task in tasks},
            provider=status.provider if status else None,
            source=", ".join(source.name for source in line.sources.values()) or None,
            has_camera=bool(line.cameras),
            task=line.state.expected.task,
        )

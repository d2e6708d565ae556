"""What the line is asked for and what it answers, and the answers that it still holds."""

import itertools
import math
import threading
import time
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field, replace
from datetime import datetime, timezone
from typing import Any, Literal

from edge_clad.imaging.files import Pixels
from edge_clad.results import Inspection

MAX_RECENT = 50
MAX_LABEL_LENGTH = 200
"""Of a serial number, a lot or a trigger's id."""
_RECENT_BYTES = 48 * 2**20

Origin = Literal["upload", "trial", "trigger", "unasked"]
"""A `trial` is an upload whose result goes to its sender alone."""
UPLOADS = ("upload", "trial")
"""These must never move a machine."""


@dataclass(frozen=True)
class Request:
    """Who asks for an inspection. Without a `task` or a `lot`, the line's own applies."""

    origin: Origin
    task: str | None = None
    trigger: str | int | None = None
    """The asker's own id, which comes back in the result."""
    serial: str | None = None
    lot: str | None = None
    at: float = field(default_factory=time.monotonic)
    """When the part stood at a known place: the trigger, the middle of the picture, or else the exposure."""
    begin_by: float = math.inf
    """A tracked part whose turn comes later than this is rejected unjudged."""
    unseen_s: float = 0
    """For a gap in a tracked camera's frames, which ends at `at`: how long parts may have passed unseen."""


@dataclass(frozen=True)
class Passage:
    """Where a tracked part's centre was when it was exposed, in source pixels, and its speed in pixels a second."""

    x: float
    y: float
    speed_x: float
    speed_y: float


@dataclass(frozen=True)
class Result:
    id: int
    time: str
    inspection: Inspection
    image: Pixels | bytes | None
    trigger: str | int | None = None
    origin: Origin = "upload"
    camera: str | None = None
    exposed_at: float | None = None
    """On the clock of `time.monotonic`."""
    exposed: str | None = None
    """The same moment, written as `time` is."""
    passage: Passage | None = None
    views: tuple["Result", ...] = ()
    """With several cameras, each one's result. The part's inspection and image are those of the view that decided."""
    is_aside: bool = False
    """An upload to a line that has a source of its own. It is recorded, but it is no part that the line made."""

    @property
    def is_vacant(self) -> bool:
        """An empty belt that nobody asked about. A part that only some cameras miss is a reject."""
        is_empty = all(view.inspection.reason == "empty" for view in self.views or (self,))
        return self.origin == "unasked" and is_empty and not self.passage

    @property
    def counts(self) -> bool:
        """Whether it belongs in the yield."""
        return not (self.is_vacant or self.is_aside)

    @property
    def products(self) -> set[str]:
        """Every product that its pictures may show."""
        names = {self.inspection.task, self.inspection.recognised, *(part.task for part in self.inspection.parts)}
        own = set() if self.inspection.error else {name for name in names if name is not None}
        return own.union(*(view.products for view in self.views))

    @property
    def image_bytes(self) -> int:
        if self.views:
            return sum(view.image_bytes for view in self.views)
        return 0 if self.image is None else memoryview(self.image).nbytes  # type: ignore[arg-type]

    def without_pictures(self) -> "Result":
        views = tuple(view.without_pictures() for view in self.views)
        return replace(self, image=None, inspection=replace(self.inspection, coarse_map=None), views=views)

    def as_dict(self) -> dict[str, Any]:
        return self.inspection.as_dict() | {
            **{key: getattr(self, key) for key in ("id", "time", "trigger", "origin", "camera", "exposed", "counts")},
            "uploaded": self.origin in UPLOADS,
            "width": self.inspection.width,
            "height": self.inspection.height,
            "map": None,
            "passage": self.passage and asdict(self.passage),
            "views": [view.as_dict() for view in self.views],
        }


def timestamp(seconds: float) -> str:
    """Of a moment on the clock of `time.time`."""
    return datetime.fromtimestamp(seconds, timezone.utc).isoformat(timespec="milliseconds")


def exposure_time(exposed_at: float | None) -> str | None:
    """Of a moment on the clock of `time.monotonic`."""
    return None if exposed_at is None else timestamp(time.time() - time.monotonic() + exposed_at)


class RecentResults:
    """The newest results, with as many of their pictures as fit in a fixed number of bytes."""

    def __init__(self) -> None:
        self._results: list[Result] = []
        self._lock = threading.Lock()

    def add(self, result: Result) -> None:
        with self._lock:
            # Else a few seconds of empty belt would push out every part.
            kept = [result, *(each for each in self._results if not each.is_vacant)][:MAX_RECENT]
            held = itertools.accumulate(each.image_bytes for each in kept)
            for index, size_bytes in enumerate(list(held)):
                if index and size_bytes > _RECENT_BYTES and kept[index].image_bytes:
                    kept[index] = kept[index].without_pictures()
            self._results = kept

    def newest_first(self) -> list[Result]:
        with self._lock:
            return list(self._results)

    def find(self, id: int) -> Result | None:
        """A part's result, or that of one of its views."""
        return next((each for part in self.newest_first() for each in (part, *part.views) if each.id == id), None)

    def drop(self, ids: Iterable[int]) -> None:
        gone = set(ids)
        with self._lock:
            self._results = [each for each in self._results if each.id not in gone]

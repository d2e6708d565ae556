"""One view of a part, and its inspection. Whatever goes wrong becomes the verdict `error`."""

import logging
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from edge_clad.errors import CameraError, EdgeCladError
from edge_clad.line.result import Passage
from edge_clad.line.sources.camera import Camera
from edge_clad.line.sources.frames import Frame
from edge_clad.results import Inspection
from edge_clad.station import Station

if TYPE_CHECKING:
    from edge_clad.parts import Found


@dataclass(frozen=True)
class Shot:
    camera: str | None
    frame: Callable[[], Frame]
    """Waits for the frame, if that is still on its way."""
    found: "Found | None" = None
    """The one part to judge, if it was tracked. Otherwise the whole frame is inspected."""
    passage: Passage | None = None

    @classmethod
    def of(
        cls, frame: Frame, camera: str | None = None, found: "Found | None" = None, passage: Passage | None = None
    ) -> "Shot":
        return cls(camera, lambda: frame, found, passage)

    @classmethod
    def triggered(cls, name: str, camera: Camera, at: float, max_lag_s: float) -> "Shot":
        """On a moving belt, a picture that is taken long after its trigger shows the next part."""
        wait = camera.trigger()

        def in_time() -> Frame:
            frame = wait()
            if frame.exposed_at is None or (lag_s := frame.exposed_at - camera.margin_s - at) <= max_lag_s:
                return frame
            cause = f"the picture was taken {1000 * lag_s:.0f} ms after the trigger, which is over max_trigger_lag_ms"
            return frame._replace(image=None, error=cause)

        return cls(name, in_time)

    def skipped(self, cause: str) -> "Shot":
        """The same part, which is not to be judged. Its picture is let go."""
        return Shot.of(self.frame()._replace(image=None, error=cause), self.camera, None, self.passage)

    def inspect(self, station: Station, task: str | None) -> tuple[Inspection, Frame]:
        frame = self.frame()
        try:
            if frame.image is None:
                raise CameraError(frame.error)
            if self.found:
                inspection = station.inspect_part(frame.image, self.found, task)
            else:
                inspection = station.inspect(frame.image, task)
        except Exception as error:
            if not isinstance(error, EdgeCladError):
                logging.getLogger(__name__).exception("an inspection failed")
            reason = "skipped" if self.passage else None
            inspection = Inspection("error", task=task, reason=reason, error=str(error) or type(error).__name__)
        return replace(inspection, image=frame.name), frame

"""From a stream of frames to one shot of each part that passes."""

import math
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

from edge_clad.errors import EdgeCladError
from edge_clad.imaging.files import Pixels, read_image
from edge_clad.line.result import Passage
from edge_clad.line.sources.frames import Frame
from edge_clad.parts import Found
from edge_clad.parts.tracking import Passed, Tracker
from edge_clad.results import Status

BACKLOG = 16
"""How many of a camera's frames may wait for the tracker."""
# How long, and how far as a share of the frame, a part may be past the middle when the tracker hands it out.
_GRACE_S = 0.1
_GRACE = 0.2


@dataclass(frozen=True)
class Sighting:
    """A part in the frame that showed it best, or a frame with an error where parts may have passed unseen."""

    frame: Frame
    at: float
    """When the part passed the middle of the picture, which is what an ejector's delay counts from."""
    found: Found | None = None
    passage: Passage | None = None


def untrackable(status: Status, task: str | None) -> str | None:
    """Why parts cannot be followed while this product, or any, is expected."""
    candidates = [each for each in status.tasks if task in (None, each.name)]
    if not candidates or any(each.located for each in candidates):
        return None
    return (
        f"--track needs a product whose parts are located, and {candidates[0].name!r} is judged as a whole frame: "
        "forget it and learn it again with --locate on, from photos with some belt around the part"
    )


def sightings(frames: Iterable[Frame], find: Callable[[Pixels], Sequence[Found]]) -> Iterator[Sighting]:
    """In the order in which the parts pass. A fault that lasts is told once."""
    tracker, is_failing, now = Tracker[Frame](), False, time.monotonic()
    for frame in frames:
        now, blind_spells = frame.exposed_at or time.monotonic(), tracker.blind_spells
        try:
            if frame.image is None:
                raise EdgeCladError(frame.error)
            found = find(picture := read_image(frame.image))
        except EdgeCladError as error:
            if not is_failing:
                yield Sighting(Frame(frame.name, None, str(error)), now)
            is_failing = True
            continue
        is_failing = False
        yield from (_sighting(each, now) for each in tracker.update(now, picture, found, frame))
        if tracker.blind_spells > blind_spells:
            cause = "the belt moved by more than a picture between two frames, so parts may have passed unseen"
            yield Sighting(Frame(frame.name, None, cause), now)
    yield from (_sighting(each, now) for each in tracker.flush())


def _sighting(passed: Passed[Frame], now: float) -> Sighting:
    (x, y), (speed_x, speed_y), at = passed.position, passed.velocity, now
    height, width = passed.picture.shape[:2]
    if passed.speed > 0.02 * max(height, width):
        middle_at = passed.time_s + ((width / 2 - x) * speed_x + (height / 2 - y) * speed_y) / passed.speed**2
        # If the belt has stopped or backed up since that view, its speed says nothing of when the part arrived.
        if math.isclose(middle_at, now, abs_tol=_GRACE_S + _GRACE * max(height, width) / passed.speed):
            at = middle_at
    return Sighting(passed.payload, at, passed.found, Passage(*(round(each, 1) for each in (x, y, speed_x, speed_y))))

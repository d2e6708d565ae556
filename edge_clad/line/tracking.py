"""From a stream of frames to one shot of each part that passes."""

import math
import statistics
import time
from collections import deque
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
# In pictures a second.
_STILL = 0.02
# As a share of the picture: how far the belt may move while frames are missing.
_LONGEST_GAP = 1 / 3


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
    tracker, gaps, is_failing, now = Tracker[Frame](), _Gaps(), False, time.monotonic()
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
        is_blind = gaps.may_hide_a_part(now, frame.skipped)
        for passed in tracker.update(now, picture, found, frame):
            # A part that was judged as it stood says nothing of how fast the belt will go on.
            if passed.speed > _STILL * max(picture.shape):
                gaps.pictures_a_second = passed.speed / max(picture.shape)
            yield _sighting(passed, now)
        if (is_blind or tracker.blind_spells > blind_spells) and not is_failing:
            cause = "the belt moved too far between two frames, so parts may have passed unseen"
            yield Sighting(Frame(frame.name, None, cause), now)
        is_failing = False
    yield from (_sighting(each, now) for each in tracker.flush())


class _Gaps:
    """Across missing frames, the tracker can take a part for the one before it, and would not know."""

    def __init__(self) -> None:
        self.pictures_a_second = 1.0
        """The belt's speed at the last part. Until there is one, it is a guess."""
        self._before: float | None = None
        self._intervals_s = deque[float](maxlen=15)

    def may_hide_a_part(self, now: float, skipped: int) -> bool:
        interval_s, self._before = 0 if self._before is None else now - self._before, now
        self._intervals_s.append(interval_s)
        are_missing = skipped > 0 or interval_s > 2.5 * statistics.median_high(self._intervals_s)
        return are_missing and interval_s * self.pictures_a_second > _LONGEST_GAP


def _sighting(passed: Passed[Frame], now: float) -> Sighting:
    (x, y), (speed_x, speed_y), at = passed.position, passed.velocity, now
    height, width = passed.picture.shape[:2]
    if passed.speed > _STILL * max(height, width):
        middle_at = passed.time_s + ((width / 2 - x) * speed_x + (height / 2 - y) * speed_y) / passed.speed**2
        # If the belt has stopped or backed up since that view, its speed says nothing of when the part arrived.
        if math.isclose(middle_at, now, abs_tol=_GRACE_S + _GRACE * max(height, width) / passed.speed):
            at = middle_at
    return Sighting(passed.payload, at, passed.found, Passage(*(round(each, 1) for each in (x, y, speed_x, speed_y))))

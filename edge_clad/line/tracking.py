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
# As a share of the picture: how far the belt may move while frames are missing.
_LONGEST_GAP = 1 / 3
# The tracker hands a part out once it has stood for so long.
_STOOD_S = 0.5


@dataclass(frozen=True)
class Sighting:
    """A part in the frame that showed it best, or a frame with an error where parts may have passed unseen."""

    frame: Frame
    at: float
    """When the part passed the middle of the picture, which is what an ejector's delay counts from."""
    found: Found | None = None
    passage: Passage | None = None
    unseen_s: float = 0
    """For a gap in the frames: how long it was."""

    @property
    def stays_s(self) -> float:
        """For so long before and after `at`, the middle of the picture holds this part and not its neighbour."""
        speed = math.hypot(self.passage.speed_x, self.passage.speed_y) if self.passage else 0
        return min(_STOOD_S, min(self.found.box[2:]) / 2 / speed) if self.found and speed else _STOOD_S


def untrackable(status: Status, task: str | None) -> str | None:
    """Why parts cannot be followed while this product, or any, is expected."""
    candidates = [each for each in status.tasks if task in (None, each.name)]
    if not candidates or any(each.located for each in candidates):
        return None
    return (
        f"--track needs a product whose parts are located, and {candidates[0].name!r} is judged as a whole frame: "
        "forget it and learn it again with --locate on, from photos with some belt around the part"
    )


def is_covered(found: Sequence[Found]) -> bool:
    """Whether a frame shows another scene than the belt, as when a hand is over the lens or the lamp has failed."""
    return any(math.isinf(each.misfit) for each in found)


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
        # Behind a covered lens the belt runs on, as it does while frames are missing.
        is_blind = not is_covered(found) and gaps.may_hide_a_part(now, frame.skipped)
        for passed in (tracker.coast(now) if is_blind else []) + tracker.update(now, picture, found, frame):
            # A part that was judged as it stood says nothing of how fast the belt will go on.
            if passed.middle_s is not None:
                gaps.pictures_a_second = passed.speed / max(picture.shape)
            yield _sighting(passed, now)
        if (is_blind or tracker.blind_spells > blind_spells) and not is_failing:
            cause = f"the belt was not seen for {gaps.last_s:.2f} s, so parts may have passed uninspected"
            yield Sighting(Frame(frame.name, None, cause), now, unseen_s=gaps.last_s)
        is_failing = False
    yield from (_sighting(each, now) for each in tracker.flush())


class _Gaps:
    """Across missing frames, the tracker can take a part for the one before it, and would not know."""

    def __init__(self) -> None:
        self.pictures_a_second = 1.0
        """The belt's speed at the last part. Until there is one, it is a guess."""
        self.last_s = 0.0
        """The time between the last two frames."""
        self._before: float | None = None
        self._intervals_s = deque[float](maxlen=15)

    def may_hide_a_part(self, now: float, skipped: int) -> bool:
        self.last_s, self._before = 0 if self._before is None else now - self._before, now
        self._intervals_s.append(self.last_s)
        are_missing = skipped > 0 or self.last_s > 2.5 * statistics.median_high(self._intervals_s)
        return are_missing and self.last_s * self.pictures_a_second > _LONGEST_GAP


def _sighting(passed: Passed[Frame], now: float) -> Sighting:
    passage = Passage(*(round(each, 1) for each in (*passed.position, *passed.velocity)))
    return Sighting(passed.payload, now if passed.middle_s is None else passed.middle_s, passed.found, passage)

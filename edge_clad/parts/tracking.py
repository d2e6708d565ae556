"""Following parts through the frames, so that each is handed out once, in order, with its best view."""

import math
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Generic, TypeVar

import cv2
import numpy as np

from edge_clad.imaging.files import Pixels
from edge_clad.parts.found import Found
from edge_clad.parts.frame import Array
from edge_clad.parts.matching import Boxes, match, overlaps
from edge_clad.parts.motion import Motion

Payload = TypeVar("Payload")

# A part that has stood still for so long is handed out where it is. One that is out of sight for so long is gone.
_STILL_S = 0.5
_LOST_S = 0.5
_LOST_FRAMES = 3
# How far past the middle, as a share of the frame, a part may yet come into whole view.
_GRACE = 0.15
# In frames' lengths a second.
_STILL_SPEED = 0.02
# So many parts can be backed into view again and be recognised.
_REMEMBERED = 256
_RANKS = {"cut_off": 0, "stranger": 1, "part": 2}
_WHOLE = _RANKS["part"]


@dataclass(frozen=True, eq=False)
class Passed(Generic[Payload]):
    """One physical thing, in the frame that showed it best."""

    number: int
    """From 0, in the order of passing."""
    found: Found
    picture: Pixels
    payload: Payload
    """What was given with that frame."""
    time_s: float
    velocity: tuple[float, float]
    """The belt's, along x and y, in source pixels a second."""
    middle_s: float | None = None
    """When it passes the middle of the frame, going by where it is now. None if the belt stands still."""

    @property
    def missed(self) -> bool:
        """It was never seen as one whole part, so it cannot be judged. `found.kind` says why."""
        return self.found.kind != "part"

    @property
    def position(self) -> tuple[float, float]:
        return self.found.centre

    @property
    def speed(self) -> float:
        return math.hypot(*self.velocity)


@dataclass(eq=False)
class _Track(Generic[Payload]):
    edges: Array
    """Its box, where it is now thought to be."""
    real: Array
    origin: Array
    """Where it was first seen."""
    rest: Array
    """Where it has been since `rest_s`."""
    rest_s: float
    seen_s: float = 0.0
    sightings: int = 0
    unseen_frames: int = 0
    held: bool = False
    handed: bool = False
    best: Passed[Payload] | None = None
    rank: int = -1
    merit: float = 0.0

    @property
    def centre(self) -> Array:
        return self.edges.mean(axis=0)

    def lies_under(self, edges: Array) -> bool:
        return bool(overlaps(self.edges, edges).prod() > 0.5)


class Tracker(Generic[Payload]):
    """Feed it every frame in order. It has no clock or thread, and keeps one picture for each part in view."""

    def __init__(self) -> None:
        self.blind_spells = 0
        """How often the belt moved more than a frame's length between two frames, so parts may have gone unseen."""
        self._tracks: list[_Track[Payload]] = []
        self._gone: deque[_Track[Payload]] = deque(maxlen=_REMEMBERED)
        self._motion = Motion(np.ones(2))
        self._time_s = math.inf
        self._count = 0
        self._hidden_s = math.inf

    def update(self, time_s: float, picture: Pixels, found: Sequence[Found], payload: Payload) -> list[Passed[Payload]]:
        """The parts that this frame settles: each is due as it passes the middle. `picture` must not change later."""
        if any(math.isinf(each.misfit) for each in found):
            return self._hidden(Passed(0, found[0], picture, payload, time_s, (0.0, 0.0)))
        size, passed = np.array(picture.shape[1::-1], float), []
        if (size != self._motion.size).any():
            passed, self._motion = self.flush(), Motion(size)
        elapsed_s, self._time_s, self._hidden_s = max(0.0, time_s - self._time_s), time_s, math.inf
        for track, each in self._follow(found, elapsed_s):
            if not track.handed and (merit := (_RANKS[each.kind], _merit(each, picture))) > (track.rank, track.merit):
                (track.rank, track.merit), track.best = merit, Passed(0, each, picture, payload, time_s, (0.0, 0.0))
        return passed + self._due()

    def coast(self, time_s: float) -> list[Passed[Payload]]:
        """Call it before the frame that ends a long gap, across which a part could be taken for its neighbour.

        The belt is taken to have kept its speed. What was seen whole is handed out, so that no view crosses the gap.
        """
        passed = [self._hand_out(each) for each in self._waiting() if each.rank == _WHOLE]
        shift, self._time_s = self._motion.velocity * max(0.0, time_s - self._time_s), time_s
        for track in self._tracks:
            track.edges = track.edges + shift * (not track.held)
        return passed

    def flush(self) -> list[Passed[Payload]]:
        """At the end of a stream: all that was seen whole, or has passed the middle, and was not handed out yet."""
        waiting = [
            each for each in self._waiting() if each.rank > 0 or (self._came_by(each) and self._progress(each) > 0)
        ]
        self._tracks = []
        self._gone.clear()
        return [self._hand_out(each) for each in waiting]

    def _hidden(self, view: Passed[Payload]) -> list[Passed[Payload]]:
        """A covered lens says nothing of the parts. If it lasts, it is handed out once, as a stranger."""
        self._hidden_s = min(self._hidden_s, view.time_s)
        if not _LOST_S <= view.time_s - self._hidden_s < math.inf:
            return []
        self._hidden_s, self._count = -math.inf, self._count + 1
        return [replace(view, number=self._count - 1)]

    def _follow(self, found: Sequence[Found], elapsed_s: float) -> list[tuple[_Track[Payload], Found]]:
        """Move the tracks on, and give each thing its own."""
        motion, tracks = self._motion, list(self._tracks)
        old = Boxes(np.array([each.edges for each in tracks]), np.array([each.real for each in tracks]))
        new = Boxes.in_frame([each.box for each in found], motion.size)
        held, seen = np.array([(each.held, not each.unseen_frames) for each in tracks], bool).reshape(-1, 2).T
        matches = match(old, new, motion.size, *motion.expect(elapsed_s), held, seen)
        if matches.measured and elapsed_s > 0:
            motion.add(matches.shift, elapsed_s)
        self.blind_spells += bool((np.abs(matches.shift) > motion.size).any())
        for index, track in enumerate(tracks):
            track.held = index in matches.held or (track.held and index not in matches.pairs)
            track.edges = track.edges + matches.shift * (not track.held)
            track.unseen_frames += 1

        owners = {other: tracks[one] for one, other in matches.pairs.items()}
        for index in sorted(set(range(len(found))) - set(owners)):
            under = [each for each in tracks if each not in owners.values() and each.lies_under(new.edges[index])]
            if found[index].kind != "part" and sum(each.rank == _WHOLE for each in under) > 1:
                # Parts that were apart have run together in this frame. Each keeps its own box.
                for track in under:
                    track.seen_s, track.unseen_frames = self._time_s, 0
            else:
                owners[index] = under[0] if under else self._new_track(new.edges[index], matches.shift)
        for index, track in owners.items():
            track.edges, track.real = new.edges[index], new.real[index]
            track.seen_s, track.unseen_frames, track.sightings = self._time_s, 0, track.sightings + 1
            if math.dist(track.centre, track.rest) > 0.005 * motion.size.max():
                track.rest, track.rest_s = track.centre, self._time_s
        # What was never whole, and now lies under something else, was only a piece of that.
        self._tracks = [
            each
            for each in self._tracks
            if not each.unseen_frames or each.rank == _WHOLE or not any(map(each.lies_under, new.edges))
        ]
        return [(track, found[index]) for index, track in owners.items()]

    def _new_track(self, edges: Array, shift: Array) -> _Track[Payload]:
        motion, centre = self._motion, edges.mean(axis=0)
        track: _Track[Payload] = _Track(edges, np.ones((2, 2), bool), centre, centre, self._time_s)
        self._tracks.append(track)
        # What comes in where a part went out, in that part's lane, is that part: the belt has backed up.
        side = np.sign(self._progress(track))
        came_in = max(0.0, -side * float(shift / motion.size @ motion.forward))
        if max(side * motion.progress(corner) for corner in edges) > 0.4 - came_in:
            left_there = [each for each in reversed(self._gone) if np.sign(self._progress(each)) == side]
            across = np.abs(motion.forward).argmin()
            for earlier in [each for each in left_there[:4] if overlaps(each.edges, edges)[across] > 0.7][:1]:
                self._gone.remove(earlier)
                track.handed, track.rank = True, earlier.rank
        return track

    def _progress(self, track: _Track[Payload]) -> float:
        return self._motion.progress(track.centre)

    def _waiting(self) -> list[_Track[Payload]]:
        return sorted((each for each in self._tracks if not each.handed), key=lambda each: -self._progress(each))

    def _due(self) -> list[Passed[Payload]]:
        size, unseen = self._motion.size, [each for each in self._tracks if each.unseen_frames]
        outside = [each for each in unseen if ((each.edges[1] < 0) | (each.edges[0] > size)).any()]
        lost = [each for each in unseen if each.unseen_frames >= _LOST_FRAMES and self._time_s - each.seen_s > _LOST_S]
        passed, blocked = [], False
        for track in self._waiting():
            progress, ended = self._progress(track), track in outside or track in lost
            # A flicker is seen once. So is a real thing on a fast belt, but by the next frame that has left.
            real = track.rank == _WHOLE or track.sightings > 1 or (track in outside and track.unseen_frames == 1)
            backed_out = ended and progress < -0.4
            if not real or backed_out or not (track.rank > 0 or self._came_by(track)):
                continue
            still = not track.unseen_frames and self._time_s - track.rest_s >= _STILL_S
            due = progress > (0 if track.rank == _WHOLE else _GRACE) or (track.rank > 0 and (still or ended))
            if due and (ended or not blocked):
                passed.append(self._hand_out(track))
            elif not (ended or track.held) and (track.rank > 0 or (progress > 0 and not still)):
                blocked = True
        self._gone.extend(
            each for each in self._tracks if each.handed and each in outside + lost and abs(self._progress(each)) > 0.4
        )
        self._tracks = [each for each in self._tracks if each not in outside + lost]
        return passed

    def _came_by(self, track: _Track[Payload]) -> bool:
        """False for what is stuck at the frame's edge, or was already leaving when it was first seen."""
        start = self._motion.progress(track.origin)
        return start < 0.3 and self._progress(track) - start > 0.05

    def _hand_out(self, track: _Track[Payload]) -> Passed[Payload]:
        assert track.best is not None
        velocity, size, middle_s = self._motion.velocity, self._motion.size, None
        if math.hypot(*velocity) > _STILL_SPEED * size.max():
            middle_s = self._time_s + float((size / 2 - track.centre) @ velocity / (velocity @ velocity))
        along_x, along_y = velocity.tolist()
        passed = replace(track.best, number=self._count, velocity=(along_x, along_y), middle_s=middle_s)
        track.handed, track.best, self._count = True, None, self._count + 1
        return passed


def _merit(found: Found, picture: Pixels) -> float:
    """Higher for a view that is sharp and central."""
    (x, y), (height, width) = map(int, found.centre), picture.shape[:2]
    half_x, half_y = (min(each // 2 + 1, 96) for each in found.box[2:])
    middle = picture[max(0, y - half_y) : y + half_y, max(0, x - half_x) : x + half_x, 1]
    sharpness = float(cv2.meanStdDev(cv2.Laplacian(middle, cv2.CV_16S))[1][0, 0])
    return math.log(sharpness + 1) - 2 * math.dist(found.centre, (width / 2, height / 2)) / max(height, width)

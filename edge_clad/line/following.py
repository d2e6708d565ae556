"""Inspecting unasked: a folder's files, a camera's frames at intervals, or each part that passes a camera."""

import logging
import math
import time
from collections.abc import Sequence
from contextlib import suppress

from edge_clad.errors import BusyError
from edge_clad.imaging.files import Pixels
from edge_clad.line.line import Line
from edge_clad.line.result import Request
from edge_clad.line.shots import Shot
from edge_clad.line.tracking import BACKLOG, is_covered, sightings
from edge_clad.parts import Found

# Parts that lie side by side share a frame, so this holds less memory than it seems to.
MAX_WAITING_PARTS = 32


def follow_frames(line: Line, names: Sequence[str], interval_s: float = 0) -> None:
    """Inspect these sources' frames, as views of one part, until the line is closed."""
    with suppress(BusyError):
        for frames in zip(*(line.sources[name].frames() for name in names), strict=False):
            started = time.monotonic()
            request = Request("unasked", at=frames[0].exposed_at or started)
            line.submit(list(map(Shot.of, frames, names)), request).result()
            if line.closed.wait(started + interval_s - time.monotonic()):
                return


def follow_parts(line: Line, max_wait_s: float) -> None:
    """Track parts through the first camera's frames, and add what the others saw as each one passed."""
    (name, camera), *rest = line.cameras.items()
    # A trigger would come as late as the tracker is, and its picture could show the next part.
    others = {other: source.keep_newest(BACKLOG) for other, source in rest}

    def find(picture: Pixels) -> list[Found]:
        (supervisor := line.supervisor).finding_since = time.monotonic()
        try:
            with supervisor.timing():
                found = line.station.find_parts(picture, line.state.expected.task_at(name))
        finally:
            supervisor.finding_since = math.inf
        supervisor.covered_since = min(supervisor.covered_since, time.monotonic()) if is_covered(found) else math.inf
        return found

    try:
        for sighting in sightings(camera.frames(BACKLOG), find):
            shot = Shot.of(sighting.frame, name, sighting.found, sighting.passage)
            if not shot.found:
                shots = [shot]
            elif line.waiting["unasked"] >= MAX_WAITING_PARTS:
                shots = [shot.skipped(f"the station is too slow: {MAX_WAITING_PARTS} parts were waiting")]
            else:
                shots = [shot, *(Shot.of(view(sighting.at, sighting.stays_s), other) for other, view in others.items())]
            begin_by = time.monotonic() + max_wait_s
            line.submit(shots, Request("unasked", at=sighting.at, begin_by=begin_by, unseen_s=sighting.unseen_s))
    except Exception as error:
        if not line.closed.is_set():
            logging.getLogger(__name__).exception("tracking failed")
            line.supervisor.broken = f"tracking failed with {type(error).__name__}"

"""Photos to learn from, one of each part that passes on a belt, before anything is known of the product."""

import itertools
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2
import numpy as np

from edge_clad.errors import CameraError, EdgeCladError
from edge_clad.imaging.files import Pixels, encode_image, read_image
from edge_clad.line.sources.frames import Frame, FrameSource
from edge_clad.line.sources.video import VideoFile
from edge_clad.line.tracking import BACKLOG, sightings
from edge_clad.parts import Found, Locator, fit_locator
from edge_clad.work import Progress

_SAMPLES = 16
_SAMPLE_EVERY_S = 0.2
# In grey levels, of a picture so small that noise and the belt's weave are averaged away.
_MOVED_BY = 12
_THUMBNAIL_PX = (48, 32)
# As a share of a part's size: how far its shadow may reach.
_SHADOW = 0.15


@contextmanager
def collected(source: FrameSource, count: int, progress: Progress) -> Iterator[list[Path]]:
    """Up to `count` temporary files, each with one whole part. The other parts in its frame are replaced by belt."""
    locator, belt = _first_look(source, progress)

    def find(picture: Pixels) -> list[Found]:
        progress("Collecting parts", len(paths), count)  # Which is also where a job is cancelled.
        found = locator.find(picture)
        if belt.shape == picture.shape:
            cv2.copyTo(picture, 255 - _cover(picture, found, _SHADOW), belt)
        return found

    with TemporaryDirectory(prefix="edge-clad-") as scratch:
        paths: list[Path] = []
        for sighting in sightings(map(_checked, source.frames(BACKLOG)), find):
            if sighting.found and sighting.found.kind == "part":
                paths.append(Path(scratch, f"part-{len(paths) + 1}.png"))
                paths[-1].write_bytes(encode_image(_alone(_picture(sighting.frame), sighting.found, belt), ".png"))
            if len(paths) == count:
                break
        progress("Collecting parts", len(paths), len(paths))
        yield paths


def _first_look(source: FrameSource, progress: Progress) -> tuple[Locator, Pixels]:
    """A rough locator, and the belt without parts. A live source is watched until parts come."""
    is_recording = isinstance(source, VideoFile)
    frames = source.frames(every=max(1, source.length // 100)) if isinstance(source, VideoFile) else source.frames()
    samples, moving = deque[Pixels](), _moving(frames, 0 if is_recording else _SAMPLE_EVERY_S, progress)
    while True:
        if is_recording:
            spread = list(moving)
            samples = deque(spread[:: max(1, len(spread) // _SAMPLES)])
        else:
            samples = deque(itertools.islice(moving, _SAMPLES))
        if len(samples) < 2:
            raise EdgeCladError(f"no part moves through {source.name}: without a belt, leave out --track")
        try:
            locator = fit_locator(samples, force=True)[0]
        except EdgeCladError:
            if is_recording:
                raise
        else:
            if locator:
                return locator, _median([each for each in samples if each.shape == samples[-1].shape])


def _moving(frames: Iterable[Frame], interval_s: float, progress: Progress) -> Iterator[Pixels]:
    """The pictures that differ from the last one given."""
    before, due = None, -np.inf
    for frame in frames:
        progress("Waiting for parts", 0, 1)
        picture = _picture(frame)
        thumbnail = cv2.resize(picture[::4, ::4], _THUMBNAIL_PX, interpolation=cv2.INTER_AREA)
        if before is None or ((frame.exposed_at or 0) >= due and cv2.absdiff(thumbnail, before).max() > _MOVED_BY):
            before, due = thumbnail, (frame.exposed_at or 0) + interval_s
            yield picture


def _alone(picture: Pixels, found: Found, belt: Pixels) -> Pixels:
    """Else a part would be learned from several photos, and set the threshold as if it had never been seen."""
    if belt.shape != picture.shape:
        raise CameraError("the pictures changed their size while parts were collected")
    others = _outlines(picture, found.neighbours, _SHADOW * max(found.box[2:]))
    return cv2.copyTo(belt, cv2.subtract(others, _cover(picture, [found], _SHADOW / 5)), picture.copy())


def _cover(picture: Pixels, found: list[Found], margin: float) -> Pixels:
    size_px = max((max(each.box[2:]) for each in found), default=0)
    return _outlines(picture, [each.outline for each in found], margin * size_px)


def _outlines(picture: Pixels, outlines: Iterable[Pixels], margin_px: float) -> Pixels:
    mask = np.zeros(picture.shape[:2], np.uint8)
    for hull in (cv2.convexHull(each.round().astype(np.int32)) for each in outlines):
        cv2.fillPoly(mask, [hull], (255,))
        cv2.polylines(mask, [hull], True, (255,), 1 + 2 * round(margin_px))
    return mask


def _median(pictures: list[Pixels]) -> Pixels:
    bands = range(0, len(pictures[0]), 64)  # So that the pictures are not copied whole.
    return np.vstack([np.median([each[top : top + 64] for each in pictures], axis=0).astype(np.uint8) for top in bands])


def _checked(frame: Frame) -> Frame:
    return frame._replace(image=_picture(frame))


def _picture(frame: Frame) -> Pixels:
    if frame.image is None:
        raise CameraError(frame.error)
    return read_image(frame.image)

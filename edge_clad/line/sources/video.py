"""A video file, frame by frame."""

import os
from collections.abc import Iterator
from contextlib import closing

import cv2

from edge_clad.errors import CameraError
from edge_clad.line.sources.devices import Capture
from edge_clad.line.sources.frames import Frame

# Some containers only estimate their number of frames.
_LEAST_SHARE_READ = 0.95


class VideoFile:
    def __init__(self, path: str) -> None:
        self.name, self._path, self._closed = path, os.path.abspath(path), False
        try:
            with closing(Capture(self._path, cv2.CAP_FFMPEG)) as video:
                self.length = int(video.capture.get(cv2.CAP_PROP_FRAME_COUNT))
        except CameraError:
            raise CameraError(f"{path} is truncated, damaged or not a video") from None

    def frames(self, every: int = 1) -> Iterator[Frame]:
        count = 0
        with closing(Capture(self._path, cv2.CAP_FFMPEG)) as video:
            while not self._closed and video.capture.grab():
                if (count := count + 1) % every == 0:
                    yield Frame(f"{self.name}#{count}", video.picture())
        if not self._closed and count < max(1, _LEAST_SHARE_READ * self.length):
            yield Frame(f"{self.name}#{count + 1}", None, f"{self.name} is truncated after {count} frames")

    def close(self) -> None:
        self._closed = True

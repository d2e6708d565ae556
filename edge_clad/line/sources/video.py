"""A video file: frame by frame, or played as if it were a camera."""

import os
import time
from collections.abc import Iterator
from contextlib import closing
from functools import partial
from typing import BinaryIO

import cv2

from edge_clad.devices.profiles import Profile
from edge_clad.errors import CameraError
from edge_clad.line.sources.camera import Arrival, Camera
from edge_clad.line.sources.capture import Capture
from edge_clad.line.sources.frames import Frame

# Some containers only estimate their number of frames.
_LEAST_SHARE_READ = 0.95
# OpenCV answers a frame that does not decode as it answers the end, but goes on when asked again.
_MAX_DAMAGED_IN_A_ROW = 100
_MAX_LAG_S = 1.0


def open_video(address: str, profile: Profile) -> "VideoFile | None":
    return VideoFile(address) if os.path.isfile(address) else None


class VideoFile:
    problem = None
    is_ready = True

    def __init__(self, path: str) -> None:
        self.name, self._path, self._closed = path, os.path.abspath(path), False
        try:
            with closing(Capture(self._path, cv2.CAP_FFMPEG)) as video:
                self.length = int(video.capture.get(cv2.CAP_PROP_FRAME_COUNT))
        except CameraError:
            raise CameraError(f"{path} is truncated, damaged or not a video") from None

    def frames(self, backlog: int = 1, *, every: int = 1) -> Iterator[Frame]:
        """As fast as they are read. Their times lie as far apart as in the recording."""
        count, started_at = 0, time.monotonic()
        with closing(Capture(self._path, cv2.CAP_FFMPEG)) as video:
            for damaged in _grab_all(video):
                if self._closed:
                    return
                for number in range(count + 1, count + damaged + 1):
                    yield self._damaged(number)
                if (count := count + damaged + 1) % every == 0:
                    frame = Frame(f"{self.name}#{count}", video.picture(), exposed_at=started_at + video.timestamp_s)
                    yield self._damaged(count) if frame.image is None else frame
        if count < max(1, _LEAST_SHARE_READ * self.length) or _is_cut(self._path):
            yield Frame(f"{self.name}#{count + 1}", None, f"{self.name} is truncated after {count} frames")

    def as_camera(self) -> Camera:
        return Camera(self.name, partial(Playback, self._path))

    def close(self) -> None:
        self._closed = True

    def _damaged(self, number: int) -> Frame:
        return Frame(f"{self.name}#{number}", None, f"frame {number} of {self.name} is damaged")


class Playback(Capture):
    """It plays at its own speed, over and over."""

    def __init__(self, path: str) -> None:
        super().__init__(path, cv2.CAP_FFMPEG)
        self._path, self._due = path, time.monotonic()
        self._interval_s = 1 / min(max(self.capture.get(cv2.CAP_PROP_FPS), 1), 120)

    def advance(self) -> Arrival:
        if not self.capture.grab():
            self.capture.open(self._path, cv2.CAP_FFMPEG)
            super().advance()
        self._due = max(self._due + self._interval_s, time.monotonic() - _MAX_LAG_S)
        time.sleep(max(0, self._due - time.monotonic()))
        return Arrival(self._due, is_new=True)


def _grab_all(video: Capture) -> Iterator[int]:
    """For each frame that decodes, how many just before it did not."""
    while (damaged := next((n for n in range(_MAX_DAMAGED_IN_A_ROW) if video.capture.grab()), None)) is not None:
        yield damaged


def _is_cut(path: str) -> bool:
    """Whether the file is shorter than its container says. FFmpeg takes such an end for the real one."""
    with open(path, "rb") as file:
        size_bytes, head = os.fstat(file.fileno()).st_size, file.read(189)
        if head[::188] == b"GG":  # MPEG-TS has no length, but its packets are all alike.
            return size_bytes % 188 != 0
        at = 0
        while at < size_bytes and (length := _length_of_chunk(file, at)):
            at += length
        return at > size_bytes


def _length_of_chunk(file: BinaryIO, at: int) -> int:
    """Of an outermost chunk of AVI, MP4 or Matroska. 0 if it is of another kind, or does not say."""
    file.seek(at)
    head = file.read(16)
    if head[:4] == b"RIFF":
        return 0 if head[4:8] == b"\xff" * 4 else 8 + int.from_bytes(head[4:8], "little")
    if head[4:8] in (b"ftyp", b"moov", b"moof", b"mdat", b"free", b"wide", b"sidx", b"uuid"):
        length = int.from_bytes(head[:4], "big")
        return int.from_bytes(head[8:], "big") if length == 1 else length
    if head[:4] in (b"\x1a\x45\xdf\xa3", b"\x18\x53\x80\x67") and len(head) > 4:
        width = 9 - head[4].bit_length()  # The size's leading zeros count its bytes. All ones mean "unknown".
        unknown = (1 << 7 * width) - 1
        length = int.from_bytes(head[4 : 4 + width], "big") & unknown
        return 0 if length == unknown else 4 + width + length
    return 0

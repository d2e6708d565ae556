"""Network cameras through FFmpeg, and GStreamer pipelines. An address may hold a password, so none is quoted."""

import math
import re
from collections.abc import Callable
from functools import partial

import cv2

from edge_clad.devices.profiles import Profile
from edge_clad.errors import CameraError
from edge_clad.line.sources.camera import Arrival, Camera, Device
from edge_clad.line.sources.capture import Capture

_UNKNOWN_DELAY_S = 0.5
_TIMEOUTS = (cv2.CAP_PROP_OPEN_TIMEOUT_MSEC, 5000, cv2.CAP_PROP_READ_TIMEOUT_MSEC, 5000)
# Each further thread of FFmpeg's decoder holds one frame back, so that a trigger would get the part before.
_ONE_THREAD = (cv2.CAP_PROP_N_THREADS, 1)

# These code a frame as its change from the one before, and drop the sensor's noise: a still scene repeats exactly.
_PREDICTIVE = re.compile(r"[HX]26[45]|AVC|HEV|HVC|VP[89]|AV0?1|MPE?G[124]|MP4|FMP4|XVID|RTSPSRC|DECODEBIN")

_MAX_LAG_S = 2.0
_MAX_DRIFT = 0.001
"""How much more slowly than ours a camera's clock may run."""


def open_network(address: str, profile: Profile) -> Camera | None:
    if not (match := re.match(r"(rtsps?|https?)://", address, re.IGNORECASE)):
        return None
    scheme = match[1].upper()
    return _camera(f"the {scheme} camera", partial(NetworkStream, address, scheme.startswith("RTSP")), profile)


def open_gstreamer(address: str, profile: Profile) -> Camera | None:
    if not address.startswith("gstreamer:"):
        return None
    if not cv2.videoio_registry.hasBackend(cv2.CAP_GSTREAMER):
        raise CameraError("this OpenCV has no GStreamer: use the system's, as tools/provision.sh does on a Jetson")
    return _camera("the GStreamer camera", partial(Pipeline, address.removeprefix("gstreamer:")), profile)


def _camera(name: str, connect: Callable[[], Device], profile: Profile) -> Camera:
    if profile.camera_delay_ms is None:
        return Camera(name, connect, margin_s=_UNKNOWN_DELAY_S)
    return Camera(name, connect, delay_s=profile.camera_delay_ms / 1000)


class _Stream(Capture):
    """Where pictures may rightly repeat, a frame is new if its timestamp is."""

    _may_repeat = False
    _newest_s: float | None = None

    def advance(self) -> Arrival:
        arrival, timestamp_s = super().advance(), self.timestamp_s
        is_later = self._newest_s is not None and timestamp_s > self._newest_s
        self._newest_s = timestamp_s
        return arrival._replace(is_new=self._may_repeat and is_later)


class Pipeline(_Stream):
    def __init__(self, pipeline: str) -> None:
        super().__init__(pipeline, cv2.CAP_GSTREAMER)
        self._may_repeat = bool(_PREDICTIVE.search(pipeline.upper()))


class NetworkStream(_Stream):
    def __init__(self, address: str, has_clock: bool) -> None:
        """RTSP carries the camera's own clock. Over HTTP, FFmpeg may make the timestamps up."""
        super().__init__(address, cv2.CAP_FFMPEG, (*_TIMEOUTS, *_ONE_THREAD))
        self._may_repeat = bool(_PREDICTIVE.match(self.codec))
        self._clock = StreamClock() if has_clock else None

    def advance(self) -> Arrival:
        arrival = super().advance()
        if self._clock is None:
            return arrival
        taken_at = self._clock.time_of(self.timestamp_s, arrival.taken_at)
        if arrival.taken_at - taken_at > _MAX_LAG_S:
            raise CameraError(f"is over {_MAX_LAG_S:.0f} s behind: lower its resolution, frame rate or bit rate")
        return arrival._replace(taken_at=taken_at)


class StreamClock:
    """Turns a camera's timestamps into our time, going by the frame that was least delayed.

    So a frame that was held up, by the network or by a decoder that cannot keep pace, is not taken for a fresh one.
    """

    def __init__(self) -> None:
        self._offset_s, self._timestamp_s = math.inf, -math.inf

    def time_of(self, timestamp_s: float, arrived_at: float) -> float:
        elapsed_s, self._timestamp_s = timestamp_s - self._timestamp_s, timestamp_s
        # A clock that stands still or steps back says nothing about the frames before.
        allowed_s = self._offset_s + _MAX_DRIFT * elapsed_s if elapsed_s > 0 else math.inf
        self._offset_s = min(allowed_s, arrived_at - timestamp_s)
        return timestamp_s + self._offset_s

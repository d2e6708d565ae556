"""USB and other V4L2 cameras."""

import math
import re
from collections.abc import Mapping
from functools import partial

import cv2

from edge_clad.devices.profiles import Profile
from edge_clad.errors import CameraError, EdgeCladError, ImageError
from edge_clad.imaging.files import Pixels, read_image
from edge_clad.line.sources.camera import Arrival, Camera
from edge_clad.line.sources.capture import Capture

# A driver refuses each of these while its automatic mode is on. In V4L2's menu, 1 is manual exposure.
_MANUAL_MODES = {
    "EXPOSURE": ("AUTO_EXPOSURE", 1),
    "FOCUS": ("AUTOFOCUS", 0),
    "WB_TEMPERATURE": ("AUTO_WB", 0),
    "TEMPERATURE": ("AUTO_WB", 0),
}
# The format decides which sizes there are, and the size which rates.
_FIRST = ("FOURCC", "FRAME_WIDTH", "FRAME_HEIGHT", "FPS", "AUTO_EXPOSURE", "AUTOFOCUS", "AUTO_WB")
_ROUNDING = 0.02
"""A driver may round a value to a step of its own, as from 30 frames a second to 29.97."""
_MAX_AGE_S = 5.0


def open_v4l2(address: str, profile: Profile) -> Camera | None:
    if not re.fullmatch(r"\d{1,3}|/dev/[\w/.:-]+", address):
        return None
    path = f"/dev/video{address}" if address.isdigit() else address
    return Camera(path, partial(V4l2Camera, path, _controls(profile)), (profile.camera_delay_ms or 0) / 1000)


def _controls(profile: Profile) -> dict[str, float]:
    """By OpenCV's names, in the order in which to set them."""
    wanted = dict(zip(("FRAME_WIDTH", "FRAME_HEIGHT"), profile.camera_size or (), strict=False))
    wanted |= profile.camera_controls
    if isinstance(code := wanted.get("FOURCC"), str) and len(code) == 4:
        wanted["FOURCC"] = cv2.VideoWriter.fourcc(*code)
    for name, value in wanted.items():
        if not hasattr(cv2, f"CAP_PROP_{name}") or not isinstance(value, int | float):
            raise EdgeCladError(f"camera_controls: {name} must be one of OpenCV's CAP_PROP_ names, with a number")
    wanted = {"BUFFERSIZE": 2} | dict(_MANUAL_MODES[name] for name in wanted if name in _MANUAL_MODES) | wanted
    return {name: wanted[name] for name in (*_FIRST, *wanted) if name in wanted}


class V4l2Camera(Capture):
    def __init__(self, path: str, controls: Mapping[str, float]) -> None:
        super().__init__(path, cv2.CAP_V4L2)
        try:
            self._apply(controls)
        except CameraError:
            self.close()
            raise
        # Given a damaged JPEG, OpenCV hands back the picture before it, so we decode these frames ourselves.
        self._gives_jpeg = self.codec in ("MJPG", "JPEG") and self.capture.set(cv2.CAP_PROP_CONVERT_RGB, 0)

    def advance(self) -> Arrival:
        arrival, timestamp_s = super().advance(), self.timestamp_s
        # Most drivers stamp a frame on the monotonic clock, but some use another.
        return Arrival(timestamp_s) if 0 <= arrival.taken_at - timestamp_s < _MAX_AGE_S else arrival

    def picture(self) -> Pixels | None:
        if not self._gives_jpeg:
            return super().picture()
        retrieved, data = self.capture.retrieve()
        try:
            return read_image(data.tobytes()) if retrieved else None
        except ImageError:
            return None

    def _apply(self, controls: Mapping[str, float]) -> None:
        """A driver may also accept a value and use another, so each is read back."""
        keys = {name: getattr(cv2, f"CAP_PROP_{name}") for name in controls}
        for name, value in controls.items():
            if not self.capture.set(keys[name], value):
                raise CameraError(f"refuses {name} = {value}: `v4l2-ctl --all` lists what it offers")
        for name, value in controls.items():
            tolerance = 0 if name in ("FOURCC", "FRAME_WIDTH", "FRAME_HEIGHT") else _ROUNDING
            if not math.isclose(actual := self.capture.get(keys[name]), value, rel_tol=tolerance):
                raise CameraError(f"uses {name} = {actual:.10g} in place of {value}: set a value that it offers")

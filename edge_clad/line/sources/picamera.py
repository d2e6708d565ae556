"""A Raspberry Pi's own cameras, through picamera2."""

import os
import re
import time
from collections.abc import Mapping
from concurrent import futures
from functools import partial
from importlib.util import find_spec
from typing import Any

import cv2

from edge_clad.devices.profiles import Profile
from edge_clad.errors import CameraError
from edge_clad.imaging.files import Pixels
from edge_clad.line.sources.camera import Arrival, Camera

_SETTLE_S = 1.0
_TIMEOUT_S = 3.0
_HELD = ("ExposureTime", "AnalogueGain", "ColourGains")


def open_picamera(address: str, profile: Profile) -> Camera | None:
    if not (match := re.fullmatch(r"picamera2(?::(\d))?", address)):
        return None
    if not find_spec("picamera2"):
        raise CameraError("picamera2 is missing: apt install python3-picamera2, then use tools/provision.sh")
    connect = partial(PiCamera, int(match[1] or 0), profile.camera_size, profile.camera_controls)
    return Camera(address, connect, (profile.camera_delay_ms or 0) / 1000)


class PiCamera:
    def __init__(self, number: int, size: tuple[int, int] | None, controls: Mapping[str, Any]) -> None:
        self._camera = _acquire(number)
        self._request: Any = None
        try:
            main = {"format": "RGB888", **({"size": size} if size else {})}
            self._camera.configure(self._camera.create_still_configuration(main, buffer_count=3))
            self._camera.start()
            # A change of exposure or colour looks like a defect, so both are held where they have settled.
            time.sleep(_SETTLE_S)
            settled = self._next_request().get_metadata()
            held = {key: settled[key] for key in _HELD if key in settled}
            self._camera.set_controls({"AeEnable": False, **held, **controls})
        except BaseException:
            self.close()
            raise

    def advance(self) -> Arrival:
        metadata = self._next_request().get_metadata()
        # The timestamp, in nanoseconds, is that of the readout, which follows the exposure, in microseconds.
        return Arrival(min(metadata["SensorTimestamp"] / 1e9 - metadata["ExposureTime"] / 1e6, time.monotonic()))

    def picture(self) -> Pixels | None:
        return self._request and cv2.cvtColor(self._request.make_array("main"), cv2.COLOR_BGR2RGB)  # RGB888 is BGR.

    def close(self) -> None:
        # Closing would queue for ever behind a capture that has timed out.
        self._camera.cancel_all_and_flush()
        self._release()
        self._camera.close()

    def _next_request(self) -> Any:
        self._release()
        try:
            self._request = self._camera.capture_request(wait=_TIMEOUT_S)
        except futures.TimeoutError:
            raise CameraError("has stalled: check its cable") from None
        return self._request

    def _release(self) -> None:
        request, self._request = self._request, None
        if request:
            request.release()


def _acquire(number: int) -> Any:
    """Picamera2 opens a pipe before it looks for its camera, and leaks it if the camera is missing or in use."""
    from picamera2 import Picamera2

    if number >= len(Picamera2.global_camera_info()):
        raise CameraError("is not connected: `rpicam-hello --list-cameras` shows those that are")
    camera = Picamera2.__new__(Picamera2)
    try:
        camera.__init__(number)
    except RuntimeError:
        if not camera.is_open:
            camera.notifymeread.close()
            os.close(camera.notifyme_w)
        raise CameraError("does not open: another program may be using it") from None
    return camera

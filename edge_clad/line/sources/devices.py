"""Connections to cameras, through OpenCV and picamera2."""

import time
from collections.abc import Mapping
from typing import Any

import cv2

from edge_clad.errors import CameraError
from edge_clad.imaging.files import Pixels

_NETWORK_TIMEOUTS = (cv2.CAP_PROP_OPEN_TIMEOUT_MSEC, 5000, cv2.CAP_PROP_READ_TIMEOUT_MSEC, 5000)
_SETTLE_S = 1.0

Size = tuple[int, int] | None


class Capture:
    def __init__(self, address: str | int, backend: int, properties: Mapping[int, float] | None = None) -> None:
        self.capture = cv2.VideoCapture(address, backend, _NETWORK_TIMEOUTS if backend == cv2.CAP_FFMPEG else ())
        if not self.capture.isOpened():
            raise CameraError("does not open")
        for key, value in (properties or {}).items():
            self.capture.set(key, value)

    def advance(self) -> None:
        if not self.capture.grab():
            raise CameraError("is lost")

    def picture(self) -> Pixels:
        retrieved, image = self.capture.retrieve()
        if not retrieved:
            raise CameraError("gave a damaged frame")
        return cv2.cvtColor(image, cv2.COLOR_BGR2RGB)

    def close(self) -> None:
        self.capture.release()


class Playback(Capture):
    """A video file that stands in for a camera: it plays at its own speed, over and over."""

    def __init__(self, path: str) -> None:
        super().__init__(path, cv2.CAP_FFMPEG)
        self._path = path

    def advance(self) -> None:
        time.sleep(1 / min(max(self.capture.get(cv2.CAP_PROP_FPS), 1), 120))
        if not self.capture.grab():
            self.capture.open(self._path, cv2.CAP_FFMPEG)
            super().advance()


class PiCamera:
    def __init__(self, number: int, size: Size, controls: Mapping[str, Any]) -> None:
        from picamera2 import Picamera2

        self._camera = camera = Picamera2(number)
        try:
            main = {"format": "RGB888", **({"size": size} if size else {})}
            camera.configure(camera.create_still_configuration(main, buffer_count=2))
            camera.start()
            # A change of exposure or colour looks like a defect, so both are held where they have settled.
            time.sleep(_SETTLE_S)
            settled = camera.capture_metadata()
            held = {key: settled[key] for key in ("ExposureTime", "AnalogueGain", "ColourGains") if key in settled}
            camera.set_controls({"AeEnable": False, **held, **controls})
        except BaseException:
            camera.close()
            raise

    def advance(self) -> None:
        self._camera.capture_metadata()

    def picture(self) -> Pixels:
        request = self._camera.capture_request(flush=True)
        try:
            return cv2.cvtColor(request.make_array("main"), cv2.COLOR_BGR2RGB)  # Its RGB888 is BGR.
        finally:
            request.release()

    def close(self) -> None:
        self._camera.close()

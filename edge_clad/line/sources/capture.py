"""OpenCV's `VideoCapture` as a camera's device. Network cameras, V4L2 and video files build on it."""

import time
from collections.abc import Sequence

import cv2

from edge_clad.errors import CameraError
from edge_clad.imaging.files import Pixels
from edge_clad.line.sources.camera import Arrival


class Capture:
    def __init__(self, address: str, backend: int, parameters: Sequence[int] = ()) -> None:
        self.capture = cv2.VideoCapture(address, backend, parameters)
        if not self.capture.isOpened():
            raise CameraError("does not open")

    @property
    def timestamp_s(self) -> float:
        """Of the present frame, on the device's or the file's own clock."""
        return self.capture.get(cv2.CAP_PROP_POS_MSEC) / 1000

    @property
    def codec(self) -> str:
        """Its four-character code, in capitals."""
        code = int(self.capture.get(cv2.CAP_PROP_FOURCC)) & 0xFFFFFFFF
        return code.to_bytes(4, "little").decode("latin-1").upper()

    def advance(self) -> Arrival:
        if not self.capture.grab():
            raise CameraError("is lost")
        return Arrival(time.monotonic())

    def picture(self) -> Pixels | None:
        retrieved, image = self.capture.retrieve()
        return cv2.cvtColor(image, cv2.COLOR_BGR2RGB) if retrieved else None

    def close(self) -> None:
        self.capture.release()

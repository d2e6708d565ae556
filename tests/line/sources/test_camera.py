"""No camera is attached. V4L2's buffering and picamera2 are played by stand-ins, and a network camera by a server."""

import queue
import sys
import threading
import time
from contextlib import closing, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from importlib.machinery import ModuleSpec
from unittest import mock

import numpy as np
import pytest

from edge_clad.devices.profiles import Profile
from edge_clad.errors import CameraError, EdgeCladError
from edge_clad.imaging.files import encode_image
from edge_clad.line.sources import camera, devices
from edge_clad.line.sources.camera import Camera
from edge_clad.line.sources.opening import open_source
from tests.serving import eventually, free_port


class Buffered:
    """A sensor that stamps each frame with the start of its exposure, behind a driver that keeps the oldest four."""

    def __init__(self):
        self._buffers, self._closed = queue.Queue(4), threading.Event()
        threading.Thread(target=self._expose, daemon=True).start()

    def _expose(self):
        while (began := time.monotonic()) and not self._closed.wait(0.03):
            with suppress(queue.Full):
                self._buffers.put_nowait(began)

    def advance(self):
        self._frame = self._buffers.get()

    def picture(self):
        return self._frame

    def close(self):
        self._closed.set()


def test_a_frame_is_never_older_than_its_trigger():
    with closing(Camera("camera", Buffered, 0)) as source:
        for pause_s in (0, 0.2, 0, 0.01, 0.2):
            time.sleep(pause_s)
            assert time.monotonic() <= source.grab()


def test_a_camera_that_hangs_gives_an_error(monkeypatch):
    monkeypatch.setattr(camera, "_TIMEOUT_S", 0.1)
    source = Camera("camera", lambda: mock.Mock(advance=lambda: time.sleep(1)), 0)
    with closing(source), pytest.raises(CameraError, match="no frame"):
        source.grab()


class NetworkCamera(ThreadingHTTPServer):
    """Motion JPEG over HTTP, on loopback."""

    def __init__(self, port, level):
        frame = encode_image(np.full((48, 64, 3), (level, 0, 0), np.uint8), ".jpg")
        stopped = self.stopped = threading.Event()

        class Stream(BaseHTTPRequestHandler):
            def do_GET(self):
                self.wfile.write(b"HTTP/1.0 200 OK\r\nContent-Type: multipart/x-mixed-replace; boundary=f\r\n\r\n")
                with suppress(OSError):
                    while not stopped.wait(0.005):
                        head = b"--f\r\nContent-Type: image/jpeg\r\nContent-Length: %d\r\n\r\n" % len(frame)
                        self.wfile.write(head + frame + b"\r\n")

        super().__init__(("127.0.0.1", port), Stream)
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def close(self):
        self.stopped.set()
        self.shutdown()
        self.server_close()


def test_a_lost_network_camera_gives_errors_and_comes_back_and_its_password_never_shows(capfd):
    port = free_port()
    address = f"http://admin:hunter2@127.0.0.1:{port}/live?pwd=hunter2"
    with closing(source := open_source(address, Profile(camera_delay_ms=20))):
        frames = source.frames()
        for level in (100, 50):
            lost = eventually(lambda: (frame := next(frames)).error and frame)
            with closing(NetworkCamera(port, level)):
                found = eventually(lambda: not (frame := next(frames)).error and frame)
            assert lost.image is None and found.image[0, 0, 0] == pytest.approx(level, abs=4)
    assert "hunter2" not in f"{source.name} {lost} {found.name} {capfd.readouterr()}"


def test_picamera2_is_locked_flushed_and_turned_into_rgb(monkeypatch):
    module = mock.Mock(__spec__=ModuleSpec("picamera2", None))
    played = module.Picamera2.return_value
    played.capture_metadata = lambda: time.sleep(0.01) or {"ExposureTime": 8, "AnalogueGain": 2, "ColourGains": (1, 2)}
    played.capture_request.return_value.make_array.return_value = np.full((8, 8, 3), (1, 2, 3), np.uint8)
    monkeypatch.setitem(sys.modules, "picamera2", module)
    monkeypatch.setattr(devices, "_SETTLE_S", 0)
    with closing(open_source("camera", Profile(camera="picamera2:1", camera_controls={"ExposureTime": 5}))) as source:
        assert source.grab()[0, 0].tolist() == [3, 2, 1]
    module.Picamera2.assert_called_once_with(1)
    played.capture_request.assert_called_once_with(flush=True)
    played.set_controls.assert_called_once_with(
        {"AeEnable": False, "ExposureTime": 5, "AnalogueGain": 2, "ColourGains": (1, 2)}
    )


@pytest.mark.parametrize(
    "source", ["admin:hunter2@cam/live", "rtps://a:hunter2@cam", "gstreamer:fakesrc name=hunter2", "camera"]
)
def test_a_source_that_cannot_be_is_refused_without_quoting_it(source):
    with pytest.raises(EdgeCladError) as refusal:
        open_source(source, Profile())
    assert "hunter2" not in str(refusal.value)

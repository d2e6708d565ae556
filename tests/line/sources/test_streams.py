"""Network cameras, played by real servers on loopback."""

import itertools
import subprocess
import threading
import time
from contextlib import closing, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from unittest import mock

import cv2
import numpy as np
import pytest

from edge_clad.devices.profiles import Profile
from edge_clad.errors import CameraError
from edge_clad.imaging.files import encode_image
from edge_clad.line.sources import camera, capture
from edge_clad.line.sources.opening import open_source
from edge_clad.line.sources.streams import NetworkStream, StreamClock
from tests.serving import eventually, free_port

# For the system's Python, which has GStreamer's bindings. It serves H.264 of a scene with no noise at all.
RTSP_SERVER = """
import gi
gi.require_versions({"Gst": "1.0", "GstRtspServer": "1.0"})
from gi.repository import GLib, Gst, GstRtspServer
Gst.init(None)
if not all(map(Gst.ElementFactory.find, ("videotestsrc", "x264enc", "rtph264pay"))):
    raise SystemExit
server, stream = GstRtspServer.RTSPServer(address="127.0.0.1", service="0"), GstRtspServer.RTSPMediaFactory()
stream.set_launch(
    "( videotestsrc is-live=true pattern=red ! video/x-raw,format=I420,width=160,height=120,framerate=25/1"
    " ! x264enc tune=zerolatency ! rtph264pay name=pay0 pt=96 )"
)
server.get_mount_points().add_factory("/belt", stream)
server.attach(None)
print(server.get_bound_port(), flush=True)
GLib.MainLoop().run()
"""


class MotionJpeg(ThreadingHTTPServer):
    def __init__(self, port, level):
        self.stopped, self.is_frozen = threading.Event(), False
        frames = [encode_image(np.full((48, 64, 3), (level, 0, blue), np.uint8), ".jpg") for blue in range(0, 140, 20)]

        class Stream(BaseHTTPRequestHandler):
            def do_GET(handler):
                write = handler.wfile.write
                write(b"HTTP/1.0 200 OK\r\nContent-Type: multipart/x-mixed-replace; boundary=f\r\n\r\n")
                with suppress(OSError):
                    for frame in itertools.takewhile(lambda _: not self.stopped.wait(0.005), itertools.cycle(frames)):
                        sent = frames[0] if self.is_frozen else frame
                        write(
                            b"--f\r\nContent-Type: image/jpeg\r\nContent-Length: %d\r\n\r\n%s\r\n" % (len(sent), sent)
                        )

        super().__init__(("127.0.0.1", port), Stream)
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def close(self):
        self.stopped.set()
        self.shutdown()
        self.server_close()


@pytest.fixture(autouse=True)
def impatient(monkeypatch):
    for name, seconds in {"_STALL_S": 0.5, "_CHECK_S": 0.05, "_RETRY_S": 0.05}.items():
        monkeypatch.setattr(camera, name, seconds)


def test_a_lost_network_camera_gives_errors_and_comes_back_and_its_password_never_shows(capfd):
    port = free_port()
    address = f"http://admin:hunter2@127.0.0.1:{port}/live?pwd=hunter2"
    with closing(source := open_source(address, Profile(camera_delay_ms=20))):
        frames = source.frames()
        for level in (100, 50):
            lost = eventually(lambda: (frame := next(frames)).error and frame)
            with closing(MotionJpeg(port, level)):
                found = eventually(lambda: not (frame := next(frames)).error and frame)
            assert lost.image is None and found.image[0, 0, 0] == pytest.approx(level, abs=4)
    assert "hunter2" not in f"{source.name} {lost} {found.name} {capfd.readouterr()}"


def test_motion_jpeg_that_repeats_one_frame_is_frozen_though_its_timestamps_go_on():
    with (
        closing(server := MotionJpeg(0, 100)),
        closing(source := open_source(f"http://127.0.0.1:{server.server_port}", Profile(camera_delay_ms=0))),
    ):
        eventually(lambda: source.trigger()().image is not None)
        server.is_frozen = True
        eventually(lambda: "is frozen" in (source.problem or ""))
        assert source.trigger()().image is None
        server.is_frozen = False
        eventually(lambda: source.is_ready)


def test_h264_of_a_still_belt_is_no_fault_and_its_decoder_holds_no_frame_back():
    with subprocess.Popen(["env", "/usr/bin/python3", "-Ic", RTSP_SERVER], stdout=subprocess.PIPE, text=True) as server:
        try:
            if not (port := server.stdout.readline().strip()):
                pytest.skip("needs gir1.2-gst-rtsp-server-1.0, python3-gi and GStreamer's base, good and ugly plugins")
            address = f"rtsp://127.0.0.1:{port}/belt"
            with closing(source := open_source(address, Profile(camera_delay_ms=0))):
                stream = source.frames()
                # More frames than come in the time after which a repeating picture would be a fault.
                frames = [eventually(lambda: (each := next(stream)).exposed_at and each) for _ in range(20)]
                asked_at = time.monotonic()
                triggered = eventually(lambda: (each := source.trigger()()).exposed_at and each)
            with closing(NetworkStream(address, True)) as stream:
                assert stream.capture.get(cv2.CAP_PROP_N_THREADS) == 1
        finally:
            server.kill()
    assert np.array_equal(frames[-1].image, frames[-2].image) and frames[-1].image[0, 0, 0] > 200
    assert triggered.exposed_at > asked_at


def test_a_frame_that_was_held_up_keeps_the_time_at_which_it_was_taken():
    clock = StreamClock()
    arrivals = {0.0: 100.0, 0.1: 100.1, 0.2: 101.0, 0.3: 101.0, 1.1: 101.1, 0.05: 101.2}
    times = [clock.time_of(timestamp_s, arrived_at) for timestamp_s, arrived_at in arrivals.items()]
    assert times == pytest.approx([100.0, 100.1, 100.2, 100.3, 101.1, 101.2], abs=0.002)


def test_h264_whose_timestamps_stand_still_is_not_vouched_for_and_one_that_falls_behind_is_lost(monkeypatch):
    values = {cv2.CAP_PROP_FOURCC: cv2.VideoWriter.fourcc(*"h264"), cv2.CAP_PROP_POS_MSEC: 0}
    monkeypatch.setattr(cv2, "VideoCapture", lambda *_: mock.Mock(get=values.get))
    stream = NetworkStream("rtsp://camera", has_clock=True)

    def is_new(timestamp_ms, arrived_at):
        values[cv2.CAP_PROP_POS_MSEC] = timestamp_ms
        monkeypatch.setattr(capture, "time", mock.Mock(monotonic=lambda: arrived_at))
        return stream.advance().is_new

    assert [is_new(0, 5), is_new(40, 5.04), is_new(40, 5.08), is_new(80, 5.12)] == [False, True, False, True]
    with pytest.raises(CameraError, match="behind"):
        is_new(120, 8)

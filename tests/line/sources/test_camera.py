"""What every camera does, whatever its device. A sensor and its driver are played by a stand-in."""

import itertools
import queue
import threading
import time
from contextlib import closing, suppress

import numpy as np
import pytest

from edge_clad.devices.profiles import Profile
from edge_clad.errors import CameraError, EdgeCladError
from edge_clad.line.sources import camera
from edge_clad.line.sources.camera import Arrival, Camera
from edge_clad.line.sources.opening import open_source
from tests.serving import eventually


class Buffered:
    """A sensor whose picture is the time at which its exposure began, behind a driver that keeps the oldest four."""

    def __init__(self):
        self._buffers, self._closed = queue.Queue(4), threading.Event()
        threading.Thread(target=self._expose, daemon=True).start()

    def _expose(self):
        while (began := time.monotonic()) and not self._closed.wait(0.03):
            with suppress(queue.Full):
                self._buffers.put_nowait(began)

    def advance(self):
        self._frame = self._buffers.get()
        return Arrival(time.monotonic())

    def picture(self):
        return np.array(self._frame)

    def close(self):
        self._closed.set()


class Stepped:
    """It gives the levels that a test feeds it, and None as a damaged frame."""

    def __init__(self):
        self.levels = queue.Queue()

    def feed(self, *levels):
        for level in levels:
            self.levels.put(level)

    def advance(self):
        self._level = self.levels.get()
        return Arrival(time.monotonic())

    def picture(self):
        return None if self._level is None else np.full((8, 8, 3), self._level, np.uint8)

    def close(self):
        pass


class Scene(Stepped):
    """It runs by itself, and repeats its picture while `step` is 0."""

    step, _level = 1, 0

    def advance(self):
        time.sleep(0.005)
        self._level = None if self.step is None else ((self._level or 0) + self.step) % 256
        return Arrival(time.monotonic())


def test_a_frame_is_never_older_than_its_trigger():
    with closing(Camera("camera", Buffered)) as source:
        for pause_s in (0, 0.2, 0, 0.01, 0.2):
            time.sleep(pause_s)
            assert time.monotonic() <= source.trigger()().image


def test_free_running_frames_do_not_wait_as_a_trigger_does_and_carry_their_time():
    with closing(Camera("camera", Scene, delay_s=1000)) as source:
        frames = list(itertools.islice(source.frames(), 3))
        assert source.snapshot().shape == (8, 8, 3) and source.is_ready
    assert [(frame.name, frame.error) for frame in frames] == [(f"camera#{n}", None) for n in (1, 2, 3)]
    assert frames[0].exposed_at < frames[1].exposed_at < frames[2].exposed_at < time.monotonic() - 1000


def test_a_backlog_keeps_frames_in_order_skips_repeats_and_counts_what_it_drops(monkeypatch):
    monkeypatch.setattr(camera, "_STALL_S", 1000)
    device = Stepped()
    with closing(Camera("camera", lambda: device)) as source:
        frames = source.frames(backlog=3)
        threading.Thread(target=lambda: eventually(lambda: source._readers) and device.feed(0, 1)).start()
        assert next(frames).image[0, 0, 0] == 1
        device.feed(2, 3, 4, 4, None, 5, 5, 6, 6)
        eventually(device.levels.empty)
        assert [(each.image[0, 0, 0], each.skipped) for each in itertools.islice(frames, 3)] == [(4, 2), (5, 0), (6, 0)]
        threading.Timer(0.1, device.feed, [7]).start()


def test_the_kept_frame_that_is_nearest_to_a_moment_is_given_unless_it_is_too_far_from_it():
    with closing(Camera("camera", Scene)) as source:
        nearest, (frame, *_) = source.keep_newest(10_000), itertools.islice(source.frames(), 3)
        assert nearest(frame.exposed_at, 0).image is frame.image
        assert "no picture of the moment" in nearest(frame.exposed_at - 100, 1).error


@pytest.mark.parametrize(("step", "words"), [(0, "is frozen"), (None, "only damaged frames")])
def test_a_camera_with_no_new_picture_gives_none_and_is_unhealthy_until_it_recovers(monkeypatch, step, words):
    monkeypatch.setattr(camera, "_STALL_S", 0.3)
    monkeypatch.setattr(camera, "_CHECK_S", 0.02)
    monkeypatch.setattr(camera, "_RETRY_S", 0.02)
    scene = Scene()
    with closing(Camera("camera", lambda: scene)) as source:
        eventually(lambda: source.is_ready)
        scene.step = step
        assert source.trigger()().image is None
        eventually(lambda: words in (source.problem or ""))
        for frame in itertools.islice(source.frames(), 3):
            assert words in frame.error and not source.is_ready
        scene.step = 1
        eventually(lambda: source.trigger()().image is not None)


def test_a_camera_that_hangs_is_unhealthy_without_being_asked(monkeypatch):
    monkeypatch.setattr(camera, "_TIMEOUT_S", 0.1)
    with closing(Camera("camera", Stepped)) as source:
        assert not source.is_ready
        eventually(lambda: source.problem)
        assert "no frame" in source.trigger()().error
        with pytest.raises(CameraError, match="no frame"):
            source.snapshot()


@pytest.mark.parametrize(
    "source", ["admin:hunter2@cam/live", "rtps://a:hunter2@cam", "gstreamer:fakesrc name=hunter2", "camera"]
)
def test_a_source_that_cannot_be_is_refused_without_quoting_it(source):
    with pytest.raises(EdgeCladError) as refusal:
        open_source(source, Profile())
    assert "hunter2" not in str(refusal.value)

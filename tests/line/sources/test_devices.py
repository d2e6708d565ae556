"""No camera is attached. The stand-ins behave as the source code of OpenCV's V4L2 backend and of picamera2 does."""

import os
import sys
import time
from concurrent import futures
from contextlib import closing
from importlib.machinery import ModuleSpec
from types import SimpleNamespace

import cv2
import numpy as np
import psutil
import pytest

from edge_clad.devices.profiles import Profile
from edge_clad.errors import CameraError
from edge_clad.imaging.files import encode_image
from edge_clad.line.sources import camera, picamera
from edge_clad.line.sources.opening import open_source
from edge_clad.line.sources.v4l2 import V4l2Camera
from tests.serving import eventually

MJPG = cv2.VideoWriter.fourcc(*"MJPG")


def noise(seed=None):
    return np.random.default_rng(seed).integers(0, 255, (48, 64, 3), np.uint8)


class Uvc:
    """`cv2.VideoCapture` on a USB camera."""

    def __init__(self):
        self.values = {"AUTO_EXPOSURE": 3, "EXPOSURE": 150, "FRAME_WIDTH": 640, "FRAME_HEIGHT": 480, "BUFFERSIZE": 4}
        self.values |= {"FOURCC": MJPG, "CONVERT_RGB": 1, "POS_MSEC": 0}
        self._names = {getattr(cv2, f"CAP_PROP_{name}"): name for name in self.values}
        self.script, self._decoded = [], None

    def isOpened(self):
        return True

    def get(self, key):
        return self.values.get(self._names.get(key), -1)

    def set(self, key, value):
        name = self._names.get(key)
        if not name or (name == "EXPOSURE" and self.values["AUTO_EXPOSURE"] != 1):
            return False
        self.values[name] = min(value, {"FRAME_WIDTH": 1280, "FRAME_HEIGHT": 720, "EXPOSURE": 5000}.get(name, value))
        return True

    def grab(self):
        self.values["POS_MSEC"] = 1000 * time.monotonic()
        time.sleep(0.005)
        self._jpeg = np.frombuffer(self.script.pop(0) if self.script else encode_image(noise(), ".jpg"), np.uint8)
        return True

    def retrieve(self):
        if not self.values["CONVERT_RGB"]:
            return True, self._jpeg[None]
        decoded = cv2.imdecode(self._jpeg, cv2.IMREAD_COLOR)
        self._decoded = self._decoded if decoded is None else decoded
        return True, self._decoded

    def release(self):
        pass


@pytest.fixture
def uvc(monkeypatch):
    device = Uvc()
    monkeypatch.setattr(cv2, "VideoCapture", lambda *_: device)
    return device


def test_v4l2_turns_automatic_exposure_off_before_it_sets_one(uvc):
    profile = Profile(camera_size=(1280, 720), camera_controls={"EXPOSURE": 80, "FOURCC": "MJPG"})
    with closing(open_source("0", profile)) as source:
        assert source.trigger()().image.shape == (48, 64, 3)
    assert (uvc.values["AUTO_EXPOSURE"], uvc.values["EXPOSURE"], uvc.values["FRAME_WIDTH"]) == (1, 80, 1280)


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"camera_size": (1920, 1080)}, "uses FRAME_WIDTH = 1280 in place of 1920"),
        ({"camera_controls": {"EXPOSURE": 9000}}, "uses EXPOSURE = 5000"),
        ({"camera_controls": {"EXPOSURE": 80, "AUTO_EXPOSURE": 3}}, "refuses EXPOSURE = 80"),
        ({"camera_controls": {"GAIN": 2}}, "refuses GAIN"),
    ],
)
def test_a_setting_that_the_driver_refuses_or_alters_is_a_fault(uvc, keys, words):
    with closing(open_source("/dev/video0", Profile(**keys))) as source:
        assert words in source.trigger()().error


def test_a_damaged_motion_jpeg_frame_gives_no_picture_and_a_whole_one_has_the_drivers_time(uvc):
    whole = encode_image(noise(0), ".jpg")
    uvc.script = [whole, b"\0" * 500, whole[: len(whole) // 2], whole]
    device, pictures = V4l2Camera("/dev/video0", {}), []
    for _ in range(4):
        assert device.advance().taken_at == uvc.values["POS_MSEC"] / 1000
        pictures.append(device.picture())
    assert [each is None for each in pictures] == [False, True, True, False]


@pytest.fixture
def pi(monkeypatch):
    state = SimpleNamespace(cameras=2, is_busy=False, is_stalled=False, opened=[], closed=0, held=0, controls=None)

    class Request:
        def __init__(self):
            state.held += 1
            self._metadata = {"SensorTimestamp": time.monotonic_ns(), "ExposureTime": 8, "AnalogueGain": 2}

        def get_metadata(self):
            return self._metadata | {"ColourGains": (1, 2)}

        def make_array(self, name):
            return np.concatenate([np.full((1, 64, 3), (1, 2, 3), np.uint8), noise()])

        def release(self):
            state.held -= 1

    class Picamera2:
        global_camera_info = staticmethod(lambda: [{}] * state.cameras)

        def __init__(self, number):
            self.notifyme_r, self.notifyme_w = os.pipe()
            self.notifymeread, self.is_open, self._jobs = os.fdopen(self.notifyme_r, "rb"), False, 0
            if number >= state.cameras or state.is_busy:
                raise RuntimeError("Camera __init__ sequence did not complete.")
            self.is_open = True
            state.opened.append(number)

        def create_still_configuration(self, main, buffer_count):
            return main

        configure = start = lambda *_: None

        def set_controls(self, controls):
            state.controls = controls

        def capture_request(self, wait=None):
            time.sleep(0.005)
            if state.is_stalled:
                self._jobs += 1  # It stays in the queue after its time is up.
                futures.Future().result(wait)
            return Request()

        def cancel_all_and_flush(self):
            self._jobs = 0

        def close(self):
            if self._jobs:
                futures.Future().result()
            self.notifymeread.close()
            os.close(self.notifyme_w)
            state.closed += 1

    module = SimpleNamespace(__spec__=ModuleSpec("picamera2", None), Picamera2=Picamera2)
    monkeypatch.setitem(sys.modules, "picamera2", module)
    monkeypatch.setattr(picamera, "_SETTLE_S", 0)
    monkeypatch.setattr(picamera, "_TIMEOUT_S", 0.01)
    monkeypatch.setattr(camera, "_RETRY_S", 0.01)
    return state


def test_picamera2_is_locked_and_turned_into_rgb(pi):
    with closing(open_source("camera", Profile(camera="picamera2:1", camera_controls={"ExposureTime": 5}))) as source:
        asked_at, frame = time.monotonic(), source.trigger()()
    assert frame.image[0, 0].tolist() == [3, 2, 1] and frame.exposed_at > asked_at
    assert (pi.opened, pi.closed, pi.held) == ([1], 1, 0)
    assert pi.controls == {"AeEnable": False, "ExposureTime": 5, "AnalogueGain": 2, "ColourGains": (1, 2)}


def test_a_stalled_pi_camera_is_closed_and_opened_again(pi):
    with closing(open_source("picamera2", Profile())) as source:
        eventually(lambda: source.is_ready)
        pi.is_stalled = True
        eventually(lambda: "stalled" in (source.problem or ""))
        pi.is_stalled = False
        eventually(lambda: source.is_ready)
    assert len(pi.opened) == pi.closed > 1


@pytest.mark.parametrize(("change", "words"), [({"cameras": 0}, "not connected"), ({"is_busy": True}, "another")])
def test_a_pi_camera_that_is_missing_or_in_use_leaks_no_descriptor(pi, change, words):
    vars(pi).update(change)
    before = psutil.Process().num_fds()
    for _ in range(50):
        with pytest.raises(CameraError, match=words):
            picamera.PiCamera(0, None, {})
    assert psutil.Process().num_fds() < before + 10

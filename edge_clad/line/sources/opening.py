"""From what a user types as a source, to that source. An address may hold a password, so none is ever quoted."""

import os
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from importlib.util import find_spec
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2

from edge_clad.devices.profiles import Profile
from edge_clad.errors import CameraError, EdgeCladError
from edge_clad.imaging.files import encode_image, read_image
from edge_clad.line.sources.camera import Camera
from edge_clad.line.sources.devices import Capture, PiCamera, Playback
from edge_clad.line.sources.folder import WatchedFolder
from edge_clad.line.sources.frames import FrameSource
from edge_clad.line.sources.video import VideoFile
from edge_clad.work import Progress

_STREAM_DELAY_MS = 500


def open_source(source: str, profile: Profile, as_camera: bool = False) -> FrameSource:
    """`camera` is the profile's. With `as_camera`, a video file plays in real time."""
    if source == "camera":
        if not profile.camera:
            raise EdgeCladError(f"the profile {profile.name} names no camera: give its address as --source")
        source = profile.camera

    def delay_s(default_ms: float) -> float:
        return (default_ms if profile.camera_delay_ms is None else profile.camera_delay_ms) / 1000

    if source.startswith("gstreamer:"):
        if not cv2.videoio_registry.hasBackend(cv2.CAP_GSTREAMER):
            raise CameraError("this OpenCV has no GStreamer: use the system's, as tools/provision.sh does on a Jetson")
        pipeline = partial(Capture, source.removeprefix("gstreamer:"), cv2.CAP_GSTREAMER)
        return Camera("the GStreamer camera", pipeline, delay_s(_STREAM_DELAY_MS))
    if match := re.match(r"(rtsps?|https?)://", source, re.IGNORECASE):
        return Camera(
            f"the {match[1].upper()} camera", partial(Capture, source, cv2.CAP_FFMPEG), delay_s(_STREAM_DELAY_MS)
        )
    if match := re.fullmatch(r"picamera2(?::(\d))?", source):
        if not find_spec("picamera2"):
            raise CameraError("picamera2 is missing: apt install python3-picamera2, then use tools/provision.sh")
        return Camera(
            source, partial(PiCamera, int(match[1] or 0), profile.camera_size, profile.camera_controls), delay_s(0)
        )
    if os.path.isdir(source):
        return WatchedFolder(source)
    if os.path.isfile(source):
        video = VideoFile(source)
        return Camera(source, partial(Playback, os.path.abspath(source)), 0) if as_camera else video
    if re.fullmatch(r"\d{1,3}|/dev/[\w/.:-]+", source):
        path = f"/dev/video{source}" if source.isdigit() else source
        return Camera(path, partial(Capture, path, cv2.CAP_V4L2, _v4l2_properties(profile)), delay_s(0))
    raise EdgeCladError(
        "the source is no folder or video file, and none of camera, /dev/videoN, rtsp://..., http://..., "
        "gstreamer:PIPELINE and picamera2"
    )


@contextmanager
def captured(source: FrameSource, count: int, interval_s: float, progress: Progress) -> Iterator[list[Path]]:
    """Frames to learn from, as temporary files: spread over a video, or taken from a camera at intervals."""
    frames = source.frames(max(1, source.length // count)) if isinstance(source, VideoFile) else source.frames()
    with TemporaryDirectory(prefix="edge-clad-") as folder:
        paths: list[Path] = []
        for frame in islice(frames, count):
            if frame.image is None:
                raise CameraError(frame.error)
            paths.append(Path(folder, f"frame-{len(paths) + 1}.png"))
            paths[-1].write_bytes(encode_image(read_image(frame.image), ".png"))
            due = time.monotonic() + interval_s * (isinstance(source, Camera) and len(paths) < count)
            progress("Taking photos", len(paths), count)
            while (left_s := due - time.monotonic()) > 0:
                time.sleep(min(left_s, 0.2))
                progress("Taking photos", len(paths), count)  # Which is where a job is cancelled.
        yield paths


def _v4l2_properties(profile: Profile) -> dict[int, float]:
    controls = {"BUFFERSIZE": 2, **dict(zip(("FRAME_WIDTH", "FRAME_HEIGHT"), profile.camera_size or (), strict=False))}
    controls |= profile.camera_controls
    for name, value in controls.items():
        if not hasattr(cv2, f"CAP_PROP_{name}") or not isinstance(value, int | float):
            raise EdgeCladError(f"camera_controls: {name} must be one of OpenCV's CAP_PROP_ names, with a number")
    return {getattr(cv2, f"CAP_PROP_{name}"): value for name, value in controls.items()}

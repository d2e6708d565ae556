"""From what a user types as a source, to that source. An address may hold a password, so none is ever quoted."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory

from edge_clad.devices.profiles import Profile
from edge_clad.errors import CameraError, EdgeCladError
from edge_clad.imaging.files import encode_image
from edge_clad.line.sources import folder, picamera, simulated, streams, v4l2, video
from edge_clad.line.sources.camera import Camera
from edge_clad.line.sources.frames import FrameSource
from edge_clad.work import Progress

KINDS: dict[str, Callable[[str, Profile], FrameSource | None]] = {
    "rtsp://... or http://...": streams.open_network,
    "gstreamer:PIPELINE": streams.open_gstreamer,
    "picamera2": picamera.open_picamera,
    "a folder": folder.open_folder,
    "a video file": video.open_video,
    "/dev/videoN": v4l2.open_v4l2,
    "simulated": simulated.open_simulated,
}
"""Each opens an address of its own kind, and answers None to any other. They are tried in this order."""


def open_source(address: str, profile: Profile, as_camera: bool = False) -> FrameSource:
    """The address `camera` means the profile's. With `as_camera`, a video file plays in real time."""
    if address == "camera":
        if not profile.camera:
            raise EdgeCladError(f"the profile {profile.name} names no camera: give its address as --source")
        address = profile.camera
    for open_kind in KINDS.values():
        if source := open_kind(address, profile):
            return source.as_camera() if as_camera and isinstance(source, video.VideoFile) else source
    raise EdgeCladError(f"the source is no folder or video file that exists: give camera, {', '.join(KINDS)}")


@contextmanager
def captured(source: FrameSource, count: int, interval_s: float, progress: Progress) -> Iterator[list[Path]]:
    """Frames to learn from, as temporary files: spread over a video, or taken from a camera at intervals."""
    if isinstance(source, video.VideoFile):
        frames = source.frames(every=max(1, source.length // count))
    else:
        frames = source.frames()
    with TemporaryDirectory(prefix="edge-clad-") as scratch:
        paths: list[Path] = []
        for frame in islice(frames, count):
            if frame.image is None:
                raise CameraError(frame.error)
            paths.append(Path(scratch, f"frame-{len(paths) + 1}.png"))
            # A file's bytes stay as they are, with their depth. Files are decoded by content, whatever their name.
            paths[-1].write_bytes(frame.image if isinstance(frame.image, bytes) else encode_image(frame.image, ".png"))
            due = time.monotonic() + interval_s * (isinstance(source, Camera) and len(paths) < count)
            progress("Taking photos", len(paths), count)
            while (left_s := due - time.monotonic()) > 0:
                time.sleep(min(left_s, 0.2))
                progress("Taking photos", len(paths), count)  # Which is where a job is cancelled.
        yield paths

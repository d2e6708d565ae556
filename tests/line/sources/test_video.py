import itertools
import json
from contextlib import closing

import cv2
import numpy as np
import pytest

from edge_clad.devices.profiles import Profile
from edge_clad.errors import CameraError
from edge_clad.line.sources.opening import open_source
from edge_clad.line.sources.video import VideoFile
from tests.drawn import photos, save_video, unseen


def record(path, codec, count=100):
    video = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*codec), 25, (64, 48))
    for image in np.random.default_rng(0).integers(0, 255, (count, 48, 64, 3), np.uint8):
        video.write(image)
    video.release()
    return path


def test_each_frame_of_a_video_gets_a_verdict_and_an_overlay(station, run_here, tmp_path):
    save_video(tmp_path / "clip.avi", [unseen(1), unseen(1, "stain"), 0 * unseen(1)])
    done = run_here("inspect", "--source", "clip.avi", "--json", "--out", ".")
    lines = [json.loads(line) for line in done.stdout.splitlines()]
    assert [(line["image"], line["task"]) for line in lines] == [
        ("clip.avi#1", "board"),
        ("clip.avi#2", "board"),
        ("clip.avi#3", None),
    ]
    assert (done.returncode, lines[1]["verdict"], lines[1]["overlay"]) == (1, "defect", "./clip.avi#2.overlay.png")


@pytest.mark.parametrize(("name", "codec"), [("a.avi", "MJPG"), ("a.mkv", "MJPG"), ("a.mp4", "mp4v"), ("a.ts", "mp4v")])
@pytest.mark.parametrize("kept", [0.995, 0.97, 0.5])
def test_a_video_that_is_cut_off_by_however_little_ends_in_an_error(tmp_path, name, codec, kept):
    video = record(tmp_path / name, codec)
    frames = list(VideoFile(str(video)).frames())
    assert [frame.error for frame in frames] == [None] * 100
    assert frames[-1].exposed_at - frames[0].exposed_at == pytest.approx(99 / 25, abs=0.01)
    video.write_bytes(video.read_bytes()[: int(kept * video.stat().st_size) | 1])
    try:
        error = list(VideoFile(str(video)).frames())[-1].error
    except CameraError as refusal:  # An MP4 keeps its index at the end.
        error = str(refusal)
    assert "truncated" in error


def test_a_damaged_frame_is_an_error_and_those_after_it_are_still_given(tmp_path):
    data = bytearray((video := record(tmp_path / "a.avi", "MJPG")).read_bytes())
    last, before = (at := data.rfind(b"\xff\xd8\xff")), data.rfind(b"\xff\xd8\xff", 0, at)
    data[before : last - 8] = bytes(last - 8 - before)
    video.write_bytes(data)
    assert [frame.name[-3:] for frame in VideoFile(str(video)).frames() if frame.image is None] == ["#99"]


def test_a_video_of_a_still_scene_is_no_frozen_camera(tmp_path):
    video = save_video(tmp_path / "still.avi", [np.zeros((48, 64, 3), np.uint8)] * 2, fps=100)
    with closing(open_source(str(video), Profile(), as_camera=True)) as source:
        assert [frame.error for frame in itertools.islice(source.frames(), 5)] == [None] * 5


def test_learn_with_no_photos_takes_the_profiles_camera_and_says_so(tiny, run_here, device, tmp_path):
    save_video(tmp_path / "belt.avi", photos(1, 12))
    done = run_here("learn", "--task", "new_product", "--frames", "6", "--device", device(camera="belt.avi"))
    assert done.stdout.startswith("Learning new_product from belt.avi\nLearned new_product from 6 photos")

import json
import queue
import subprocess
import sys
import threading
import time
from contextlib import closing

import numpy as np

from edge_clad.line.sources import folder
from edge_clad.line.sources.folder import WatchedFolder
from tests.drawn import photos, png, save, save_video, unseen


def test_each_frame_of_a_video_gets_a_verdict_and_an_overlay(station, run, tmp_path):
    save_video(tmp_path / "clip.avi", [unseen(1), unseen(1, "stain"), 0 * unseen(1)])
    done = run("inspect", "--source", "clip.avi", "--json", "--out", ".")
    lines = [json.loads(line) for line in done.stdout.splitlines()]
    assert [(line["image"], line["task"]) for line in lines] == [
        ("clip.avi#1", "board"),
        ("clip.avi#2", "board"),
        ("clip.avi#3", None),
    ]
    assert (done.returncode, lines[1]["verdict"], lines[1]["overlay"]) == (1, "defect", "./clip.avi#2.overlay.png")


def test_a_truncated_video_ends_in_an_error(toy, run, tmp_path):
    video = save_video(tmp_path / "clip.avi", photos(0, 10))
    video.write_bytes(video.read_bytes()[: video.stat().st_size // 2])
    done = run("inspect", "--source", "clip.avi")
    assert done.returncode == 2 and "truncated after" in done.stdout.splitlines()[-1]


def test_learn_with_no_photos_takes_the_profiles_camera_and_says_so(tiny, run, device, tmp_path):
    save_video(tmp_path / "belt.avi", photos(1, 12))
    done = run("learn", "--task", "new_product", "--frames", "6", "--device", device(camera="belt.avi"))
    assert done.stdout.startswith("Learning new_product from belt.avi\nLearned new_product from 6 photos")


def test_a_watched_folder_waits_for_a_half_written_file_and_sees_one_written_again(tmp_path, monkeypatch):
    monkeypatch.setattr(folder, "_GIVE_UP_S", 2)
    save(tmp_path / "before.png", unseen(0))
    frames, data = queue.Queue(), png(unseen(1))
    with closing(WatchedFolder(str(tmp_path))) as source:
        threading.Thread(target=lambda: [frames.put(frame) for frame in source.frames()], daemon=True).start()
        for clutter in ("._new.png", "Thumbs.db"):
            (tmp_path / clutter).write_bytes(b"clutter")
        with (tmp_path / "new.png").open("wb", buffering=0) as file:
            file.write(data[:9000])
            time.sleep(0.6)
            file.write(data[9000:])
        assert np.array_equal(frames.get(timeout=30).image, unseen(1))
        (tmp_path / "new.png").write_bytes(data[:9000])
        assert "new.png is truncated" in frames.get(timeout=30).error
    assert frames.empty()


def test_a_verdict_from_a_watched_folder_is_printed_at_once(toy, tmp_path):
    (inbox := tmp_path / "inbox").mkdir()
    command = [sys.executable, "-m", "edge_clad", "inspect", "--source", inbox, "--frames", "1", "--maps", tmp_path]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        for _ in range(60):
            if process.poll() is None:
                save(inbox / "latest.png", unseen(0))
                time.sleep(0.5)
        process.kill()
        assert process.stdout.read().startswith(f"{inbox}/latest.png: GOOD  gear")

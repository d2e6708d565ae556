"""A watched folder. Most tests run twice: with the kernel's events, and without, as on a share that others write."""

import os
import queue
import shutil
import subprocess
import sys
import threading
import time
from contextlib import closing

import cv2
import numpy as np
import pytest

from edge_clad.imaging.files import encode_image, read_image
from edge_clad.line.sources import folder, inbox, inotify
from edge_clad.line.sources.folder import WatchedFolder
from tests.drawn import save, unseen
from tests.serving import eventually


def picture(number):
    return np.random.default_rng(number).integers(0, 255, (64, 64, 3), np.uint8)


class Watching:
    def __init__(self, path):
        self.path, self.source, self._frames = path, WatchedFolder(str(path)), queue.Queue()
        threading.Thread(target=lambda: [*map(self._frames.put, self.source.frames())], daemon=True).start()

    def next(self):
        return self._frames.get(timeout=60)

    def until_now(self):
        """All that comes before a further file, which is written last."""
        time.sleep(0.02)
        last = str(save(self.path / f"last-{time.time_ns()}.png", picture(999)))
        return list(iter(lambda: (frame := self.next()).name != last and frame, False))


@pytest.fixture(params=["events", "polling"])
def watched(request, tmp_path, monkeypatch):
    if request.param == "polling":
        monkeypatch.setattr(inotify.Notifier, "watch", lambda *_: None)
    monkeypatch.setattr(folder, "_REMIND_S", 0.05)
    for name in ("old.png", "part.bmp"):
        save(tmp_path / "inbox" / name, picture(0))
    with closing((watching := Watching(tmp_path / "inbox")).source):
        yield watching


def test_a_half_written_file_is_waited_for_and_clutter_is_passed_over(watched):
    data = encode_image(picture(1), ".png")
    for clutter in ("._new.png", "Thumbs.db", "old.overlay.png"):
        (watched.path / clutter).write_bytes(data)
    with (watched.path / "new.png").open("wb", buffering=0) as file:
        file.write(data[:9000])
        time.sleep(0.3)
        file.write(data[9000:])
    assert [frame.image for frame in watched.until_now()] == [data]


@pytest.mark.parametrize(("name", "words"), [("cut.png", "cut.png is truncated"), ("phone.heic", "format")])
def test_a_file_that_never_decodes_is_an_error(watched, monkeypatch, name, words):
    monkeypatch.setattr(inbox, "_GIVE_UP_S", 0.05)
    (watched.path / name).write_bytes(encode_image(picture(1), ".png")[:9000])
    assert words in watched.next().error


def test_a_bitmap_that_is_written_over_in_place_gives_one_frame_and_that_is_whole(watched, monkeypatch):
    monkeypatch.setattr(inbox, "_DOUBT_S", 60)
    data = encode_image(picture(1), ".bmp")
    with (watched.path / "part.bmp").open("r+b", buffering=0) as file:
        file.write(data[:6000])
        time.sleep(0.4)
        file.write(data[6000:])
    assert [frame.image for frame in watched.until_now()] == [data]


@pytest.mark.parametrize("watched", ["events"], indirect=True)
@pytest.mark.parametrize("pause_s", [0.01, 0])
def test_each_version_of_one_name_is_given_or_is_an_error_however_fast_they_come(watched, pause_s):
    versions = [encode_image(picture(number), ".jpg") for number in range(30)]
    for data in versions:
        (watched.path / "latest.jpg").write_bytes(data)
        time.sleep(pause_s)
    frames = watched.until_now()
    assert len(frames) == 30 and frames[-1].image == versions[-1]
    assert all(each.image == data or "written over" in each.error for each, data in zip(frames, versions, strict=True))


@pytest.mark.parametrize("watched", ["polling"], indirect=True)
def test_without_events_a_file_that_never_rests_gives_errors(watched, monkeypatch):
    monkeypatch.setattr(inbox, "_QUIET_S", 1000)
    numbers = iter(range(10**6))
    eventually(lambda: save(watched.path / "latest.jpg", picture(next(numbers))) and not watched._frames.empty())
    assert "written over" in watched.next().error


def test_subfolders_are_watched_and_what_is_moved_or_copied_is_inspected_once(watched, tmp_path, monkeypatch):
    monkeypatch.setattr("edge_clad.line.sources.inbox._DOUBT_S", 0.01)
    inbox = watched.path
    (inbox / "done").mkdir()
    first = save(inbox / "monday/shift-1/a.png", picture(1))
    assert watched.next().name == str(first)
    shutil.copy2(save(tmp_path / "b.png", picture(2)), inbox)
    assert watched.next().name == str(inbox / "b.png")
    os.utime(inbox / "b.png", (1, 1))
    first.rename(inbox / "done/a.png")
    (inbox / "old.png").rename(inbox / "done/renamed.png")
    time.sleep(0.1)
    assert watched.until_now() == []


def test_a_stations_own_pictures_are_not_inspected_again(watched):
    (watched.path / "home").mkdir()
    (watched.path / "home/station.db").touch()
    save(watched.path / "home/log/reject.jpg", picture(3))
    assert watched.until_now() == []


def test_each_page_of_a_tiff_is_a_frame(watched):
    (watched.path / "a.tif").write_bytes(cv2.imencodemulti(".tif", [picture(1), picture(2)])[1].tobytes())
    frames = watched.until_now()
    assert [frame.name[-7:] for frame in frames] == ["a.tif#1", "a.tif#2"]
    assert np.array_equal(read_image(frames[1].image), picture(2)[..., ::-1])


def test_a_folder_that_is_gone_is_a_problem_and_its_old_files_are_not_inspected_when_it_is_back(watched, tmp_path):
    save(watched.path / "new.png", picture(1))
    assert watched.next().image and watched.source.is_ready
    watched.path.rename(tmp_path / "away")
    assert "cannot read the watched folder" in watched.next().error and not watched.source.is_ready
    watched.path.mkdir()
    eventually(lambda: watched.source.is_ready)
    # A copy has other inodes, as a share may have when it is mounted again.
    shutil.copytree(tmp_path / "away", tmp_path / "back").replace(watched.path)
    assert [frame for frame in watched.until_now() if frame.image] == []


def test_a_share_that_is_unmounted_is_a_problem_though_its_mount_point_remains(tmp_path, monkeypatch):
    mounts = {"/", str(tmp_path)}
    monkeypatch.setattr(os.path, "ismount", lambda path: str(path) in mounts)
    with closing(WatchedFolder(str(tmp_path))) as source:
        mounts.remove(str(tmp_path))
        assert "no longer mounted" in eventually(lambda: source.problem)
        mounts.add(str(tmp_path))
        eventually(lambda: source.is_ready)


def test_a_verdict_from_a_watched_folder_is_printed_at_once(toy, tmp_path):
    (path := tmp_path / "inbox").mkdir()
    command = [sys.executable, "-m", "edge_clad", "inspect", "--source", path, "--frames", "1", "--maps", tmp_path]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        for number in range(600):
            if process.poll() is None:
                save(path / f"{number}.png", unseen(0))
                time.sleep(0.1)
        process.kill()
        assert ".png: GOOD  gear" in process.stdout.read()

import json
import sqlite3
import subprocess
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest

from edge_clad import Station
from edge_clad.imaging.files import encode_image, read_image
from edge_clad.line.outputs.history import Recorder
from edge_clad.records.history import History
from edge_clad.records.rows import Search
from edge_clad.storage.history import FILE_NAME
from tests.recorded import noise, quiet_line, result, unpack_released_log
from tests.serving import eventually
from tests.storage.crashing import before_each_write


@pytest.fixture
def line(toy):
    return quiet_line(toy)


@pytest.fixture
def recorder(line):
    (recorder := Recorder(line.station)).start(line)
    yield recorder
    recorder.stop()


def logged(home):
    return [json.loads(text) for path in sorted(home.glob("log/*.jsonl")) for text in path.read_text().splitlines()]


def test_rejects_and_a_sample_of_good_parts_keep_their_pictures(toy, device):
    station = Station.open(toy.home, device=device(station_name="press 4"))
    (recorder := Recorder(station)).start(quiet_line(station))
    grey = np.full((64, 64, 3), 100, np.uint8)
    views = (result(4, image=grey, camera="top"), result(5, "defect", image=grey + 50, camera="side"))
    for each in (result(1, image=grey), result(2, image=grey), result(3, "defect", image=grey, serial="S3")):
        recorder.publish(each)
    recorder.publish(replace(views[1], id=6, views=views))
    recorder.stop()

    history = recorder.history
    rows = [(each["id"], each["station"], each["has_overlay"]) for each in history.results(Search())]
    assert rows == [(6, "press 4", True), (3, "press 4", True), (2, "press 4", False), (1, "press 4", True)]
    assert [read_image(history.picture(id, "image")).mean() for id in (3, 4, 5, 6)] == [100, 100, 150, 150]
    overlay = read_image(history.picture(3, "overlay")).astype(int)
    assert overlay[16, 48, 0] > overlay[16, 48, 2] + 50 and abs(overlay[50, 10] - 100).max() < 3
    assert [(each["id"], bool(each["picture"])) for each in logged(toy.home)] == [(1, 0), (2, 0), (3, 1), (6, 1)]
    assert (recorder.health().lost, Recorder(station).newest_id) == (0, 6)


def test_a_large_jpeg_is_logged_as_it_came_and_shown_in_its_own_colours(recorder, toy):
    jpeg, given = encode_image(np.full((300, 2600, 3), (200, 100, 20), np.uint8), ".jpg"), result(1, "defect")
    recorder.publish(replace(given, image=jpeg, inspection=replace(given.inspection, height=300, width=2600)))
    shown = read_image(eventually(lambda: recorder.history.picture(1, "image")))
    assert shown.shape == (148, 1280, 3) and shown[70, 600].tolist() == pytest.approx((200, 100, 20), abs=3)
    assert (toy.home / "log" / logged(toy.home)[0]["picture"]).read_bytes() == jpeg


def test_a_card_that_does_not_answer_holds_no_verdict_up_and_loses_nothing(recorder, toy):
    recorder.flush()
    with closing(sqlite3.connect(toy.home / FILE_NAME)) as other:
        other.execute("BEGIN IMMEDIATE")
        for id in range(1, 201):
            recorder.publish(result(id, "defect" if id < 4 else "good", image=noise(id)))
        assert recorder.history.newest_id() == 0
    eventually(lambda: recorder.history.counts(Search()).total == 200 and recorder.history.picture(3, "image"))
    assert recorder.health().lost == 0


def test_a_row_is_on_the_card_without_a_clean_stop(recorder, toy, tmp_path):
    recorder.publish(result(1))
    eventually(recorder.history.newest_id)
    (tmp_path / "cut").mkdir()
    # By another process: closing a file here would drop this one's locks on it.
    subprocess.run(["cp", toy.home / FILE_NAME, toy.home / f"{FILE_NAME}-wal", tmp_path / "cut"], check=True)
    assert History(tmp_path / "cut", 10**6).newest_id() == 1


def test_a_full_disk_is_counted_and_warned_of_and_writing_goes_on_after_it(line):
    recorder = Recorder(line.station)
    recorder._line = line  # With no threads, since the hook below is the whole process's.
    for id in (1, 2, 3):
        recorder.publish(result(id))
        with before_each_write(lambda id=id: id == 2):
            recorder.flush()
    assert [each["id"] for each in recorder.history.results(Search())] == [3, 1]
    assert recorder.health().lost == 1 and "disk is full" in recorder.health().warnings[0]


def test_a_damaged_history_is_begun_anew_from_the_log(line):
    home = line.station.home
    unpack_released_log(home)
    (home / FILE_NAME).write_bytes(b"x" * 5000)
    (recorder := Recorder(line.station)).start(line)
    recorder.publish(result(recorder.newest_id + 1, at_ms=0))
    recorder.stop()
    assert recorder.health().lost == 1 and "move it away" in recorder.health().warnings[0]
    (home / FILE_NAME).unlink()
    (recorder := Recorder(line.station)).start(line)
    eventually(lambda: recorder.history.counts(Search()).total == 6)
    recorder.stop()


def test_a_flagged_result_keeps_its_whole_picture(recorder, line):
    for each in (result(1, image=noise(1)), result(2, image=noise(2)), result(3, "defect", image=noise(3))):
        line.recent.add(each)
        recorder.publish(each)
    assert recorder.flag(2, "defect") and not recorder.flag(9, "good")
    recorder.mark_corrected(2, "defect")
    (row,) = recorder.history.results(Search(flagged=True))
    assert (row["id"], row["flag"], row["corrected"], row["has_overlay"]) == (2, "defect", "defect", True)
    assert (read_image(recorder.original(2)) == noise(2)).all() and recorder.original(1) is None
    assert eventually(lambda: recorder.original(3)).startswith(b"\xff\xd8")
    assert recorder.flag(2, None) and not list(recorder.history.results(Search(flagged=True)))


def test_a_fault_of_the_line_is_noted(recorder, line, toy):
    line.supervisor.faults = lambda: ["the camera gives no frame"]
    recorder.flush()
    with closing(sqlite3.connect(toy.home / FILE_NAME)) as other:
        assert other.execute("SELECT problem FROM spells ORDER BY id DESC").fetchone() == ("the camera gives no frame",)

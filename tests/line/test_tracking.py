"""From a belt's frames to results. The tracker itself is tested with the parts."""

import json
import threading
from functools import partial

import numpy as np
import pytest

from edge_clad import EdgeCladError, Station
from edge_clad.imaging.files import read_image
from edge_clad.line import following
from edge_clad.line.collecting import collected
from edge_clad.line.config import LineConfig
from edge_clad.line.running import running
from edge_clad.line.sources import opening
from edge_clad.line.sources.camera import Camera
from edge_clad.line.sources.frames import Frame
from edge_clad.line.sources.video import VideoFile
from edge_clad.line.tracking import sightings
from edge_clad.parts import fit_locator
from edge_clad.parts.drawn_belt import Belt, Conveyor, drawn_cutout
from edge_clad.work import silent
from tests.drawn import TINY, save_video
from tests.line.test_line import Listener
from tests.serving import Served, eventually

BELT, PITCH_PX, STEP_PX, RATE = Belt("green", 300, 640), 240, 32, 25


def belt_with(count, boards=(), seed=0):
    rng = np.random.default_rng(seed)
    cutouts = [drawn_cutout(int(index in boards), rng, None, 170) for index in range(count)]
    conveyor = Conveyor(BELT, cutouts.__getitem__, PITCH_PX, count, seed)
    return conveyor, [conveyor.frame(travel) for travel in range(0, count * PITCH_PX + 900, STEP_PX)]


def timed(pictures):
    return [Frame(f"#{index}", each, exposed_at=1 + index / RATE) for index, each in enumerate(pictures)]


@pytest.fixture(scope="module")
def taught(tmp_path_factory):
    """A station that was taught by letting twelve good parts run past, and the photos that it took of them."""
    folder = tmp_path_factory.mktemp("belt")
    with collected(VideoFile(str(save_video(folder / "good.avi", belt_with(12)[1]))), 30, silent) as paths:
        photos = list(map(read_image, paths))
    (station := Station.open(folder / "home")).learn("gear", photos, preset="fast", locate="on", settings=TINY)
    return station, photos


def test_teaching_takes_one_photo_of_each_part_with_no_other_in_it(taught):
    station, photos = taught
    assert [[found.kind for found in station.find_parts(photo)] for photo in photos] == [["part"]] * 12


def test_the_ejectors_time_is_when_the_part_passes_the_middle_and_a_fault_is_told_once(taught):
    conveyor, pictures = belt_with(4, seed=1)
    frames = [*timed(pictures), *[Frame("lost", None, "the camera is lost")] * 3]
    *parts, fault = sightings(frames, fit_locator(taught[1], force=True)[0].find)
    truth = [1 + conveyor.travel_to_middle(index) / STEP_PX / RATE for index in range(4)]
    assert [each.at for each in parts] == pytest.approx(truth, abs=0.01)
    assert [each.passage.speed_x for each in parts] == pytest.approx([STEP_PX * RATE] * 4, rel=0.05)
    assert (fault.found, fault.frame.error) == (None, "the camera is lost")


def test_parts_that_pass_while_frames_are_missing_do_not_go_untold(taught):
    frames, find = timed(belt_with(6, seed=1)[1]), partial(taught[0].find_parts, task="gear")
    assert [bool(each.found) for each in sightings(frames[:20] + frames[22:], find)] == [True] * 6
    errors = [each.frame.error for each in sightings(frames[:20] + frames[35:], find) if not each.found]
    assert errors == ["the belt moved too far between two frames, so parts may have passed unseen"]


def test_inspect_gives_one_line_for_each_part(taught, run, tmp_path):
    conveyor, pictures = belt_with(5, boards={2}, seed=2)
    save_video(tmp_path / "belt.avi", pictures)
    done = run("inspect", "--home", str(taught[0].home), "--source", "belt.avi", "--track", "--json", "--lot", "L7")
    results = [json.loads(line) for line in done.stdout.splitlines()]
    assert [each["verdict"] == "good" for each in results] == [True, True, False, True, True] and done.returncode == 1
    lanes = [conveyor.placed(index).y for index in range(5)]
    assert [each["passage"]["y"] for each in results] == pytest.approx(lanes, abs=6)
    assert all(each["exposed"] and each["lot"] == "L7" and len(each["parts"]) == 1 for each in results)


class Recording(Camera):
    """It drops no frame, however loaded the machine is."""

    problem, is_ready = None, True

    def __init__(self, pictures):
        self.name, self.pictures, self.ended = "recording", pictures, threading.Event()

    def frames(self, backlog=1):
        yield from timed(self.pictures)
        self.ended.set()

    def close(self):
        self.ended.set()


@pytest.mark.parametrize(
    ("keys", "most_waiting", "judged"), [({}, 32, 5), ({}, 2, 2), ({"max_wait_ms": 0.001}, 32, 0)], ids=str
)
def test_a_part_that_the_station_has_no_time_for_is_rejected_in_its_turn(
    taught, monkeypatch, keys, most_waiting, judged
):
    station, (conveyor, pictures) = taught[0], belt_with(5, seed=2)
    camera = Recording(pictures)

    def slowly(inspect, *given):
        camera.ended.wait(60)
        return inspect(*given)

    monkeypatch.setitem(opening.KINDS, "recording", lambda *_: camera)
    monkeypatch.setattr(station, "inspect_part", partial(slowly, station.inspect_part))
    monkeypatch.setattr(following, "MAX_WAITING_PARTS", most_waiting)
    with running(station, LineConfig(track=True, **keys).with_options(["recording"], []), [heard := Listener()]):
        eventually(lambda: len(heard) == 5)
    assert [each.inspection.recognised for each in heard[:judged]] == ["gear"] * judged
    verdicts = [(each.inspection.verdict, each.inspection.reason) for each in heard[judged:-1]]
    assert verdicts == [("error", "skipped")] * (5 - judged)
    lanes = [conveyor.placed(index).y for index in range(5)]
    assert [each.passage.y for each in heard[:-1]] == pytest.approx(lanes, abs=6)


def test_a_product_that_is_judged_whole_is_refused_with_the_remedy(toy):
    config = LineConfig(track=True).with_options(["simulated"], [])
    with pytest.raises(EdgeCladError, match="learn it again with --locate on"), running(toy, config):
        pass


def test_the_simulated_conveyor_sorts_its_gears(device, tmp_path):
    with Served(tmp_path, ["--device", device(preset="fast")], {}, "conveyor") as server:
        eventually(lambda: (counts := server.get("/line").json()["counts"])["good"] and counts["defect"], 120)
        assert all(each["passage"] or each["error"] for each in server.get("/results").json())
    assert not (tmp_path / "home").exists()

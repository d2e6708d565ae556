"""From a belt's frames to results. The tracker itself is tested with the parts."""

import json
import shutil
import threading
from contextlib import ExitStack
from functools import cache, partial
from unittest import mock

import numpy as np
import pytest
from starlette.testclient import TestClient
from typer.testing import CliRunner

from edge_clad import EdgeCladError, Station
from edge_clad.cli.app import app
from edge_clad.imaging.files import read_image
from edge_clad.line import following
from edge_clad.line.config import GpioConfig, LineConfig
from edge_clad.line.jobs import Job
from edge_clad.line.running import running
from edge_clad.line.sources import opening, simulated
from edge_clad.line.sources.camera import Camera
from edge_clad.line.sources.frames import Frame
from edge_clad.line.tracking import sightings
from edge_clad.parts import fit_locator
from edge_clad.parts.drawn_belt import Belt, Conveyor, drawn_cutout
from edge_clad.server import serve as serving
from edge_clad.server.access import Tokens
from edge_clad.server.app import build_app
from edge_clad.server.teaching import teaching_routes
from edge_clad.work import silent
from tests.drawn import save_video
from tests.line.test_line import Listener
from tests.serving import eventually, rename_product

BELT, PITCH_PX, STEP_PX, RATE = Belt("green", 300, 640), 240, 32, 25


@cache
def belt_with(count, boards=(), seed=0):
    rng = np.random.default_rng(seed)
    cutouts = [drawn_cutout(int(index in boards), rng, None, 170) for index in range(count)]
    conveyor = Conveyor(BELT, cutouts.__getitem__, PITCH_PX, count, seed)
    return conveyor, [conveyor.frame(travel) for travel in range(0, count * PITCH_PX + 900, STEP_PX)]


def timed(pictures):
    return [Frame(f"#{index}", each, exposed_at=1 + index / RATE) for index, each in enumerate(pictures)]


def command(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


@pytest.fixture(scope="module")
def taught(tiny_home, tmp_path_factory):
    """A station that was taught by letting twelve good parts run past, and the photos that it took of them."""
    folder, photos, learn = tmp_path_factory.mktemp("belt"), [], Station.learn

    def look_and_learn(station, task, paths, **options):
        photos.extend(map(read_image, paths))
        return learn(station, task, paths, **options)

    station = Station.open(shutil.copytree(tiny_home, folder / "home"), device="pc")  # For its backbone and settings.
    rename_product(station, "gear", "other")
    video = save_video(folder / "good.avi", belt_with(12)[1])
    with mock.patch.object(Station, "learn", look_and_learn):
        command("learn", "--home", folder / "home", "--device", "pc", "--task", "gear", "--source", video, "--track")
    station.forget("other")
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
    (gap,) = (each for each in sightings(frames[:20] + frames[35:], find) if not each.found)
    assert gap.frame.error == "the belt was not seen for 0.64 s, so parts may have passed uninspected"
    assert [gap.at - gap.unseen_s, gap.at] == pytest.approx([frames[19].exposed_at, frames[35].exposed_at])


@pytest.mark.parametrize(
    ("missing", "is_covered"), [(range(19, 41), False), (range(26, 34), False), (range(27, 57), True)], ids=str
)
def test_after_a_gap_no_part_gets_the_ejectors_time_of_another(taught, missing, is_covered):
    (conveyor, pictures), find = belt_with(6, seed=1), partial(taught[0].find_parts, task="gear")
    covered = [np.full_like(each, 255) if index in missing else each for index, each in enumerate(pictures)]
    frames = [each for index, each in enumerate(timed(covered)) if is_covered or index not in missing]
    seen, told = list(sightings(frames, find)), []
    parts = [each for each in seen if each.found and each.found.kind == "part"]
    for each in parts:
        travel_px = (each.frame.exposed_at - 1) * RATE * STEP_PX
        index = min(range(6), key=lambda index: abs(conveyor.placed(index).x + travel_px - each.passage.x))
        assert each.at == pytest.approx(1 + conveyor.travel_to_middle(index) / STEP_PX / RATE, abs=0.03)
        told.append(index)
    # Each part has a result of its own, or lay on the stretch that is rejected whole.
    (gap,) = (each for each in seen if each.unseen_s)
    for index in set(range(6)) - set(told):
        assert gap.at - gap.unseen_s < 1 + conveyor.travel_to_middle(index) / STEP_PX / RATE < gap.at
    assert told == sorted(set(told)) and gap.unseen_s == pytest.approx((len(missing) + 1) / RATE)


def test_inspect_gives_one_line_for_each_part(taught, tmp_path):
    conveyor, pictures = belt_with(5, boards=(2,), seed=2)
    video = save_video(tmp_path / "belt.avi", pictures)
    done = command("inspect", "--home", taught[0].home, "--source", video, "--track", "--json", "--lot", "L7")
    results = [json.loads(line) for line in done.stdout.splitlines()]
    assert [each["task"] for each in results] == ["gear", "gear", None, "gear", "gear"] and done.exit_code == 1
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

    def keep_newest(self, count):
        frames = timed(self.pictures)
        return lambda moment, _: min(frames, key=lambda each: abs(each.exposed_at - moment))

    def close(self):
        self.ended.set()


def recorded_line(station, monkeypatch, cameras, heard, **keys):
    monkeypatch.setitem(opening.KINDS, "recording", lambda address, _: cameras.get(address))
    config = LineConfig(track=True, **keys).with_options([f"{name}={name}" for name in cameras], [])
    return running(station, config, [heard])


def test_a_second_camera_shows_the_part_that_passes_however_late_the_tracker_is(taught, monkeypatch):
    conveyor, pictures = belt_with(4, seed=1)
    # It sees only what lies in the middle. One part looks wrong from there, and one is not there at all.
    rng, gear, empty = np.random.default_rng(0), taught[1][0], BELT.still([], np.random.default_rng(0))
    looks = [gear, BELT.still([drawn_cutout(1, rng, None, 170)], rng), empty, gear]
    nearest = (
        min(range(4), key=lambda index: abs(conveyor.travel_to_middle(index) - number * STEP_PX))
        for number in range(len(pictures))
    )
    cameras = {"top": Recording(pictures), "side": Recording([looks[index] for index in nearest])}
    with recorded_line(taught[0], monkeypatch, cameras, heard := Listener()):
        eventually(lambda: len(heard) == 4)
    assert [each.inspection.verdict == "good" for each in heard[:-1]] == [True, False, False, True]
    assert (heard[2].camera, heard[2].inspection.reason) == ("side", "empty")
    lanes = [conveyor.placed(index).y for index in range(4)]
    assert [each.passage.y for each in heard[:-1]] == pytest.approx(lanes, abs=6)


def test_a_tracker_that_stalls_is_a_fault_as_soon_as_an_unfound_part_could_reach_the_ejector(taught, monkeypatch):
    released, cameras = threading.Event(), {"top": Recording(belt_with(4, seed=1)[1][:1])}
    monkeypatch.setattr(taught[0], "find_parts", lambda *_: released.wait(60) and [])
    monkeypatch.setattr("edge_clad.line.running.configured_outputs", lambda *_: ())
    with recorded_line(taught[0], monkeypatch, cameras, Listener(), gpio=GpioConfig(reject_pin=4, delay_ms=50)) as line:
        faults = eventually(line.supervisor.faults)
        released.set()
        assert faults == ["finding parts has stalled for longer than they take to reach the ejector"]
        eventually(lambda: not line.supervisor.faults())


def test_a_covered_lens_is_a_fault(taught, monkeypatch):
    pictures = belt_with(4, seed=1)[1][:3]
    cameras = {"top": Recording([*pictures, np.full_like(pictures[0], 255)])}
    with recorded_line(taught[0], monkeypatch, cameras, Listener()) as line:
        assert "does not show the belt" in eventually(line.supervisor.faults)[0]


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

    monkeypatch.setattr(station, "inspect_part", partial(slowly, station.inspect_part))
    monkeypatch.setattr(following, "MAX_WAITING_PARTS", most_waiting)
    with recorded_line(station, monkeypatch, {"top": camera}, heard := Listener(), **keys):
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


def test_a_request_to_learn_collects_the_parts_that_pass_a_live_camera(taught):
    def start(kind, task, gather, **options):
        with ExitStack() as stack:
            found.extend(taught[0].find_parts(path) for path in gather(stack, silent)[0])
        assert options["locate"] == "on"
        return Job(1, kind, task)

    found, line = [], mock.Mock(station=taught[0], camera=lambda _: Recording(belt_with(12)[1]))
    client = TestClient(build_app([teaching_routes(line, mock.Mock(start=start), None)], Tokens()), "http://localhost")
    assert client.post("/learn?task=cog&frames=4&track=true").status_code == 202
    assert [[each.kind for each in photo] for photo in found] == [["part"]] * 4


def test_the_simulated_conveyor_sorts_its_gears_in_a_station_of_its_own(taught, monkeypatch, tmp_path):
    learn, heard = Station.learn, Listener()

    def learn_quickly(station, task, photos, **options):
        shutil.copy(taught[0].home / "station.db", station.home)  # Its backbone is ready, and its settings are tiny.
        learn(station, task, photos[:10], **options)
        station.forget("gear")

    def sort(station, config, *_):
        with running(station, config, [heard]):
            eventually(lambda: {"good", "defect"} <= {each.inspection.verdict for each in heard})

    monkeypatch.setattr(Station, "learn", learn_quickly)
    monkeypatch.setattr(serving, "serve", sort)
    monkeypatch.setattr(simulated, "_SPEED_PX_S", 1200)
    assert command("conveyor").exit_code == 0 and not (tmp_path / "home").exists()
    assert all(each.passage or each.inspection.error for each in heard[:-1])

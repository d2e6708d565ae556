import cv2
import numpy as np
import pytest

from edge_clad import BudgetError, EdgeCladError, ImageError, Station
from edge_clad.storage.database import reading
from tests.drawn import TINY, photos, unseen

QUICK = {"drawn_defects": 8, "outliner_steps": 20, "blocks": [[3, 4]], "side_px": 140, "steps": 120}


def scores(station, images):
    return np.array([result.score for result in station.inspect_many(images)])


@pytest.mark.parametrize(("preset", "replay"), [("balanced", "raw"), ("balanced", "scale"), ("paper", "webp")])
def test_a_detector_works_with_another_codec_than_its_own(preset, replay):
    station, budget = Station.open(), {"raw": 600_000, "webp": 80_000, "scale": 20_000}[replay]
    for design, name in enumerate(("gear", "board")):
        station.learn(
            name, photos(design, 6), preset=preset, replay=replay, budget=budget, settings=TINY | {"guard": False}
        )
        assert 0 < station.status().replay.used_bytes <= budget
    results = list(Station.open().inspect_many([unseen(0), unseen(1)]))
    assert [(result.task, result.parts[0].width < 512) for result in results] == [("gear", True), ("board", True)]
    assert [result.score for result in results] == pytest.approx([1, 1], abs=0.5)


def test_replay_keeps_an_old_product_and_its_threshold_without_the_guard(tmp_path):
    good, bad = photos(0, 10, start=500), [unseen(0, "scratch"), unseen(0, "stain")]
    drift = {}
    for replay_images in (96, 0):
        station = Station.open(tmp_path / str(replay_images))
        station.learn(
            "gear", photos(0, 12), preset="fast", settings=QUICK | {"guard": False, "replay_images": replay_images}
        )
        before = scores(station, good + bad)
        station.learn("board", photos(1, 12))
        assert all(task.on_newest_network for task in station.status().tasks)
        drift[replay_images] = np.abs(np.log(scores(station, good + bad) / before)).mean()
    assert drift[96] < 0.07 < drift[0] / 2


def test_the_guard_keeps_a_product_off_a_network_that_got_worse():
    station = Station.open()
    station.learn("gear", photos(0, 12), settings=TINY | {"steps": 200, "replay_images": 0})
    before = station.inspect(unseen(0))
    station.learn("board", photos(1, 12))
    after = station.inspect(unseen(0))
    assert not station.status().task("gear").on_newest_network
    assert (after.score, after.threshold) == (before.score, before.threshold)


def test_a_known_name_gains_a_new_look_and_keeps_the_old(station):
    def tinted(images):
        return [(image * (0.45, 0.6, 1.0)).astype(np.uint8) for image in images]

    old, new = photos(0, 10, start=500), tinted(photos(0, 10, start=600))
    assert not any(result.verdict == "good" for result in station.inspect_many(new))
    before = station.status().task("gear").photos
    lesson = station.learn("gear", tinted(photos(0, 12, start=100)))
    assert (lesson.task.photos, len(station.status().tasks)) == (before + 12, 2)
    for batch in (old, new):
        assert sum(result.verdict == "good" for result in station.inspect_many(batch, "gear")) >= 7
    assert station.inspect(unseen(0, "stain")).verdict == "defect"


def test_a_few_more_photos_do_not_spoil_a_product(station):
    station.learn("gear", photos(0, 2, start=100))
    assert sum(result.verdict == "good" for result in station.inspect_many(photos(0, 20, start=500))) >= 17
    assert {station.inspect(unseen(0, defect)).verdict for defect in ("scratch", "stain", "missing")} == {"defect"}


def test_the_scores_of_photos_that_were_set_aside_are_those_that_inspection_gives():
    tiny = Station.open()
    tiny.learn("gear", photos(0, 6), preset="paper", locate="off", settings=TINY | {"detector": "pixels"})
    with reading(tiny.home) as stored:
        calibrated = list(stored.manifest().product("gear").good_scores.values())
    assert len(calibrated) == 2
    assert all(np.abs(scores(tiny, photos(0, 6)) - score).min() < 1e-5 for score in calibrated)


def test_photos_given_again_do_not_count_twice_towards_trust(tiny):
    assert tiny.learn("gear", photos(0, 6)).task.calibration_photos == 6


def test_five_wide_photos_are_enough_and_a_corner_is_inspected():
    def wide(seed):
        return np.hstack(photos(1, 2, start=2 * seed))

    station = Station.open()
    lesson = station.learn("panel", [wide(seed) for seed in range(5)], locate="off", preset="fast", settings=QUICK)
    assert lesson.task.calibration_photos == 5 and lesson.task.false_rejects_at_most > 0.4
    image = wide(9)
    assert station.inspect(image).verdict == "good"
    cv2.circle(image, (1010, 498), 14, (90, 20, 20), cv2.FILLED)
    result = station.inspect(image)
    assert result.verdict == "defect"
    assert np.unravel_index(result.anomaly_map.argmax(), (512, 1024)) == pytest.approx((498, 1010), abs=25)


def test_tiles_find_a_speck_that_the_whole_view_is_too_coarse_for(tmp_path):
    def tray(seed):
        return np.vstack([np.hstack(photos(0, 3, start=9 * seed + 3 * row)) for row in range(3)])

    image, results = tray(9), {}
    cv2.circle(image, (1280 + 145, 256), 11, (40, 20, 10), cv2.FILLED)
    for tiles in (1, 6):
        station = Station.open(tmp_path / str(tiles))
        trays = [tray(seed) for seed in range(5)]
        settings = QUICK | {"side_px": 168, "max_photos": 60}
        lesson = station.learn("tray", trays, locate="off", preset="fast", tiles=tiles, settings=settings)
        assert lesson.patch_px == pytest.approx({1: 1536, 6: 308}[tiles] / 12)
        good = station.inspect(tray(9))
        assert good.verdict == "good"
        station.set(task="tray", threshold=1.2 * good.score)  # One from five photos is too rough to test by.
        results[tiles] = station.inspect(image)
    assert (results[1].verdict, results[6].verdict) == ("good", "defect")
    box = results[6].regions[0]
    assert box.x <= 1425 <= box.x + box.width and box.y <= 256 <= box.y + box.height


def test_a_budget_too_small_is_refused_before_training_with_one_that_does(tiny):
    stages = set()
    with pytest.raises(BudgetError) as refusal:
        tiny.learn("board", photos(1, 6), budget=100, progress=lambda stage, *_: stages.add(stage))
    assert stages == {"Finding the part", "Reading photos", "Comparing photos", "Features"}
    smallest = int(str(refusal.value).split()[-1])
    tiny.learn("board", photos(1, 6), budget=smallest)
    assert tiny.status().replay.used_bytes == smallest


@pytest.mark.parametrize(
    ("images", "error", "words"),
    [
        (photos(1, 4) * 2, EdgeCladError, "at least 5 different"),
        ([*photos(1, 5), "missing.png"], ImageError, "missing.png"),
        ([*photos(1, 5), np.zeros((64, 64, 3), np.uint8)], ImageError, "blank"),
    ],
)
def test_bad_photos_are_refused_and_change_nothing(tiny, images, error, words):
    before = tiny.status()
    with pytest.raises(error, match=words):
        tiny.learn("board", images)
    assert tiny.status() == before

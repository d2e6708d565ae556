import cv2
import numpy as np
import pytest

from edge_clad import EdgeCladError, Station
from edge_clad.learning.calibrate import _Calibrator
from edge_clad.storage.database import reading
from tests.drawn import TINY, corner_mask, labelled, photos, save, unseen


def stamped(seed):
    """With a faint ring that the photos of good parts did not have."""
    image = photos(0, 1, start=seed)[0]
    return cv2.addWeighted(image, 0.88, cv2.circle(image.copy(), (256, 420), 12, (40, 60, 160), 4), 0.12, 0)


def gear(station):
    with reading(station.home) as stored:
        return stored.manifest().product("gear")


def roles(station):
    with reading(station.home) as stored:
        return [sample.role for sample in stored.samples("gear")]


def test_a_false_alarm_is_learned_and_stays_learned(station):
    alarm = max(map(stamped, range(600, 606)), key=lambda image: station.inspect(image).score)
    assert (station.inspect(alarm).verdict, station.correct("gear", alarm, "good")[0].verdict) == ("defect", "good")
    station.learn("gear", photos(0, 4, start=300))
    assert station.inspect(alarm).verdict == "good"
    assert sum(result.verdict == "good" for result in station.inspect_many(photos(0, 10, start=500))) >= 9
    assert {station.inspect(unseen(0, defect)).verdict for defect in ("scratch", "stain", "missing")} == {"defect"}


def test_a_confirmed_defect_lowers_the_threshold_and_is_scored_again_after_an_update(station):
    station.set(task="gear", false_rejects=1e-6)
    good, bad = unseen(0).astype(float), unseen(0, "stain")
    faint = next(
        image
        for share in np.arange(0.05, 1, 0.03)
        if station.inspect(image := (good + share * (bad - good)).astype(np.uint8)).score > 1.3
    )
    before, used_bytes = station.inspect(faint), station.status().replay.used_bytes
    (after,) = station.correct("gear", faint, "defect")
    assert (before.verdict, after.verdict, after.score) == ("good", "defect", before.score)
    assert station.status().replay.used_bytes > used_bytes

    lesson = station.learn("gear", [*photos(0, 4, start=300), faint])
    assert (lesson.left_out, lesson.task.confirmed_defects) == (("photo 5",), 1)
    again = station.inspect(faint)
    assert again.threshold != after.threshold
    assert (again.verdict, lesson.task.missed_defects) == ("defect", 0)


def test_a_defect_that_scores_like_a_good_part_is_reported_and_does_not_stop_the_line(station):
    results = list(station.inspect_many(images := photos(0, 6, start=500)))
    station.correct("gear", images[np.argmin([result.score for result in results])], "defect")
    task = station.status().task("gear")
    assert (task.missed_defects, task.threshold) == (1, results[0].threshold)


def test_a_photo_is_never_held_as_both_good_and_defective(tiny):
    assert sorted(roles(tiny)) == ["check"] * 2 + ["replay"] * 4
    tiny.correct("gear", photos(0, 2), "defect")
    assert len(roles(tiny)) == 6 and roles(tiny).count("defect") == 2
    tiny.correct("gear", photos(0, 1), "good")
    assert (len(roles(tiny)), roles(tiny).count("correction"), tiny.status().task("gear").confirmed_defects) == (
        6,
        1,
        1,
    )


def test_another_known_product_cannot_be_made_good(station):
    with pytest.raises(EdgeCladError, match="shows 'board'"):
        station.correct("gear", unseen(1), "good")


def test_corrections_are_exempt_from_the_outlier_test_and_not_from_the_budget(tiny):
    tiny.set(budget=(budget := tiny.status().replay.used_bytes))
    tiny.correct("gear", [unseen(0) // 4, *photos(0, 5, start=500)], "good")
    assert tiny.inspect(unseen(0) // 4).recognised == "gear"
    assert "correction" in roles(tiny) and tiny.status().replay.used_bytes <= budget


@pytest.mark.parametrize(
    ("task", "images", "verdict", "words"),
    [
        ("nut", [unseen(0)], "good", "no task 'nut'"),
        ("gear", [unseen(0)], "fine", "good or defect"),
        ("gear", [0 * unseen(0)], "good", "blank"),
        ("gear", photos(0, 6), "defect", "only photos behind the threshold"),
    ],
)
def test_what_cannot_be_corrected_changes_nothing(tiny, task, images, verdict, words):
    before = tiny.status()
    with pytest.raises(EdgeCladError, match=words):
        tiny.correct(task, images, verdict)
    assert tiny.status() == before


def test_a_folders_good_photos_are_never_taken_for_its_defects(tiny, tmp_path):
    save(tmp_path / "shift/good/0.png", unseen(0))
    save(tmp_path / "shift/rejects/0.png", unseen(0, "stain"))
    with pytest.raises(EdgeCladError, match="shows defective parts"):
        tiny.correct("gear", tmp_path / "shift", "defect")


def test_a_confirmed_defect_lowers_a_threshold_set_by_hand_and_keeps_it_from_rising(station, tmp_path):
    station.set(task="gear", threshold=50)
    (result,) = station.correct("gear", save(tmp_path / "rejects/7.png", unseen(0, "stain")), "defect")
    assert (result.verdict, result.threshold) == ("defect", pytest.approx(0.97 * result.score))
    with pytest.raises(EdgeCladError, match=r"would pass .*: rejects/7\.png"):
        station.set(task="gear", threshold=50)
    station.set(task="gear", threshold="auto")
    assert station.status().task("gear").expected_false_rejects == pytest.approx(0.01, rel=0.01)


def test_a_mask_cannot_hide_a_confirmed_defect_and_its_score_follows_the_mask(station):
    serial = labelled(0, 700, "S-4711")
    station.correct("gear", serial, "defect")
    before = station.status()
    with pytest.raises(EdgeCladError, match="confirmed defect of 'gear' would pass"):
        station.set(task="gear", ignore=corner_mask())
    assert station.status() == before

    station.set(task="gear", ignore=np.pad(np.ones((512, 420), np.uint8), ((0, 0), (92, 0))))
    assert [*gear(station).defect_scores.values()] == [pytest.approx(station.inspect(serial).score, rel=1e-3)]


def test_the_good_parts_scores_follow_a_mask_over_what_raised_them():
    station, images = Station.open(), [labelled(0, seed, f"S-{seed * 1237}") for seed in range(10)]
    station.learn("gear", images, replay="raw", settings=TINY | {"steps": 60})
    unmasked = gear(station).good_scores
    station.set(task="gear", roi=np.rot90(corner_mask(), 2))
    masked, real = gear(station).good_scores, [result.score for result in station.inspect_many(images)]
    assert np.mean([*masked.values()]) == pytest.approx(np.mean(real), rel=0.05) != 1
    station.set(task="gear", ignore=False)
    assert gear(station).good_scores == pytest.approx(unmasked)


def test_a_mask_cannot_hide_a_confirmed_defect_of_a_tiled_product(tiny):
    tiny.learn("tray", photos(1, 5), tiles=2)
    tiny.set(task="tray", threshold=0.5)
    tiny.correct("tray", unseen(1, "stain"), "defect")
    corners, refused = [np.rot90(corner_mask(), turns) for turns in range(4)], 0
    for watched in corners:
        try:
            tiny.set(task="tray", roi=watched)
        except EdgeCladError as error:
            refused += "would pass" in str(error)
    assert refused == 3  # The defect's tile lies in one corner.


def test_training_that_would_lose_a_confirmed_defect_is_refused_unless_it_retracts_it(tiny, monkeypatch):
    tiny.set(task="gear", threshold=0.5)
    tiny.correct("gear", unseen(0, "stain"), "defect")
    before, rescaled = tiny.status(), _Calibrator._rescaled
    monkeypatch.setattr(_Calibrator, "_rescaled", lambda self, old, new, rise: rescaled(self, old, new, 9 * rise))
    with pytest.raises(EdgeCladError, match="photo 1, confirmed on"):
        tiny.correct("gear", unseen(0), "good")
    assert tiny.status() == before
    tiny.correct("gear", unseen(0, "stain"), "good")
    assert tiny.status().task("gear").confirmed_defects == 0

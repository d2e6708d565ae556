from contextlib import suppress

import cv2
import numpy as np
import pytest

from edge_clad import EdgeCladError, Station
from edge_clad.imaging.drawn import DEFECTS
from edge_clad.learning.calibrate import _Calibrator
from edge_clad.storage.database import reading
from tests.belts import BOARD, FIXED, GEAR, cutout, frame
from tests.drawn import TINY, corner_mask, labelled, part, photos, save, unseen


def stamped(seed, share):
    """With a faint ring that the photos of good parts did not have."""
    image = part(0, seed)[0]
    return cv2.addWeighted(image, 1 - share, cv2.circle(image.copy(), (256, 400), 12, (40, 60, 160), 4), share, 0)


def gear(station, name="gear"):
    with reading(station.home) as stored:
        return stored.manifest().product(name)


def roles(station):
    with reading(station.home) as stored:
        return [sample.role for sample in stored.samples("gear")]


def fainter(station, make, over):
    """The first of `make`'s pictures, as its strength rises, that scores over this."""
    return next(image for share in np.arange(0.04, 1, 0.04) if station.inspect(image := make(share)).score > over)


def stained(share, seed=1000):
    good = part(0, seed)[0].astype(float)
    return (good + share * (part(0, seed, "stain")[0] - good)).astype(np.uint8)


def false_alarm(station):
    """And the strength of its ring."""
    threshold = station.inspect(unseen(0)).threshold
    share = next(
        each for each in np.arange(0.04, 1, 0.04) if station.inspect(stamped(600, each)).score > 1.2 * threshold
    )
    return stamped(600, share), share


def is_keen(station):
    good = sum(result.verdict == "good" for result in station.inspect_many(photos(0, 10, start=500)))
    return good >= 9 and {station.inspect(unseen(0, defect)).verdict for defect in DEFECTS} == {"defect"}


def test_corrections_of_both_kinds_take_effect_and_survive_an_update(station):
    alarm, share = false_alarm(station)
    network, like = gear(station).network, (np.roll(alarm, (7, -5), (0, 1)) * 0.96).astype(np.uint8)
    others = [stamped(seed, share) for seed in range(601, 606)]  # Their rings lie a little elsewhere on the part.
    was = [result.score for result in station.inspect_many(others)]
    assert station.inspect(like).verdict == "defect"
    assert station.correct("gear", alarm, "good")[0].verdict == "good" and gear(station).network == network
    assert station.inspect(like).verdict == "good"
    assert np.mean([result.score for result in station.inspect_many(others)]) < 0.97 * np.mean(was)

    station.set(task="gear", false_rejects=1e-6)
    faint = fainter(station, stained, 1.25)
    before, used_bytes = station.inspect(faint), station.status().replay.used_bytes
    (after,) = station.correct("gear", faint, "defect")
    assert (before.verdict, after.verdict) == ("good", "defect") and after.score > before.score
    assert [*gear(station).defect_scores.values()] == [pytest.approx(after.score, rel=1e-3)]
    assert station.status().replay.used_bytes > used_bytes
    station.set(task="gear", false_rejects=0.01)
    assert is_keen(station)

    lesson = station.learn("gear", [*photos(0, 4, start=300), faint])
    assert (lesson.left_out, lesson.task.confirmed_defects, lesson.task.missed_defects) == (("photo 5",), 1, 0)
    again = station.inspect(faint)
    assert [*gear(station).defect_scores.values()] == [pytest.approx(again.score, rel=0.02)]
    assert (again.verdict, station.inspect(alarm).verdict) == ("defect", "good") and is_keen(station)


def test_a_station_from_a_bundle_without_replay_is_corrected_without_torch_and_forgets_nothing(station, run, tmp_path):
    (alarm, _), faint = false_alarm(station), fainter(station, stained, 1.25)
    station.correct("gear", alarm, "good")
    (caught,) = station.correct("gear", faint, "defect")
    station.export(tmp_path / "bundle")
    (other := Station.open(tmp_path / "other")).import_bundle(tmp_path / "bundle")
    save(tmp_path / "good.png", unseen(0, "scratch"))
    save(tmp_path / "defect.png", unseen(0, "missing"))
    for verdict in ("good", "defect"):
        command = "correct", f"{verdict}.png", "--task", "gear", "--as", verdict, "--home", "other"
        done = run(*command, python=("-X", "importtime"))
        assert done.stdout.startswith(f"{verdict}.png: {verdict.upper()}") and "torch" not in done.stderr
        assert other.inspect(alarm).verdict == "good"
        assert other.inspect(faint).score == pytest.approx(caught.score, rel=0.05)


def test_a_false_alarm_of_the_papers_detector_is_trained_on():
    station = Station.open()
    station.learn("gear", photos(0, 6), preset="paper", settings=TINY)
    station.set(task="gear", threshold=0.01)
    network = gear(station).network
    station.correct("gear", unseen(0), "good")
    assert gear(station).network != network and roles(station).count("correction") == 1


def test_a_good_outline_is_excused_but_never_so_that_a_confirmed_one_passes(belt_station):
    small, smaller = (frame((cutout(BOARD, side_px=side_px), 480, 270)) for side_px in (200, 196))
    belt_station.set(task="board", threshold=0.9 * belt_station.inspect(small).score)
    assert belt_station.correct("board", small, "defect")[0].reason == "shape"
    with suppress(EdgeCladError):
        belt_station.correct("board", smaller, "good")
    assert belt_station.inspect(small).verdict == "defect"
    assert belt_station.correct("board", small, "good")[0].verdict == "good"


def test_what_lies_beside_a_part_is_never_blamed_on_it_nor_excused_with_it(belt_station):
    before = belt_station.status()
    with_piece = frame((cutout(GEAR), 300, 270), (cutout(GEAR)[:90, :90].copy(), 700, 300))
    results = belt_station.correct("gear", [with_piece, frame()], "defect")
    assert [each.reason for each in results] == ["stranger", "empty"]
    with pytest.raises(EdgeCladError, match="no whole part"):
        belt_station.correct("gear", frame(), "good")
    with pytest.raises(EdgeCladError, match="cannot be a good 'gear'"):
        belt_station.correct("gear", frame((cutout(GEAR)[:, :150], 300, 270), (cutout(BOARD), 700, 270)), "good")
    assert belt_station.status() == before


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


def test_corrections_are_exempt_from_the_outlier_test_and_not_from_the_budget(tiny_frames):
    tiny = tiny_frames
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


def test_a_mask_cannot_hide_a_confirmed_defect_and_its_score_follows_the_mask(belt_station):
    station, serial = belt_station, labelled(FIXED, 700, "S-4711")
    station.correct("fixed", serial, "defect")
    before = station.status()
    with pytest.raises(EdgeCladError, match="confirmed defect of 'fixed' would pass"):
        station.set(task="fixed", ignore=corner_mask())
    assert station.status() == before

    station.set(task="fixed", ignore=np.pad(np.ones((512, 420), np.uint8), ((0, 0), (92, 0))))
    assert [*gear(station, "fixed").defect_scores.values()] == [pytest.approx(station.inspect(serial).score, rel=1e-3)]


def test_the_good_parts_scores_follow_a_mask_over_what_raised_them():
    station, images = Station.open(), [labelled(0, seed, f"S-{seed * 1237}") for seed in range(10)]
    station.learn("gear", images, replay="raw", locate="off", settings=TINY | {"steps": 60})
    unmasked, before = gear(station).good_scores, [result.score for result in station.inspect_many(images)]
    station.set(task="gear", roi=np.rot90(corner_mask(), 2))
    masked, real = gear(station).good_scores, [result.score for result in station.inspect_many(images)]
    assert np.mean(real) < np.mean([*masked.values()]) < 0.95 * np.mean([*unmasked.values()])
    assert np.mean(real) < 0.95 * np.mean(before)
    station.set(task="gear", ignore=False)
    assert gear(station).good_scores == pytest.approx(unmasked)


def test_a_mask_cannot_hide_a_confirmed_defect_of_a_tiled_product(tiny):
    tiny.learn("tray", photos(1, 5), tiles=2, locate="off")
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
    before, rescaled = tiny.status(), _Calibrator.rescaled
    monkeypatch.setattr(_Calibrator, "rescaled", lambda self, old, new, rise: rescaled(self, old, new, 99 * rise))
    with pytest.raises(EdgeCladError, match="photo 1, confirmed on"):
        tiny.learn("gear", photos(0, 2, start=50))
    assert tiny.status() == before
    tiny.correct("gear", unseen(0, "stain"), "good")
    assert tiny.status().task("gear").confirmed_defects == 0

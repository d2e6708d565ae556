"""Which photos stand behind a threshold, and what `learn` says of the result."""

import cv2
import numpy as np

from edge_clad.learning.sensitivity import Sensitivity
from edge_clad.storage.database import reading
from tests.drawn import part, photos, save, unseen


def test_every_photo_counts_for_the_threshold_and_scores_as_a_new_one_would(station):
    with reading(station.home) as stored:
        gear = stored.manifest().product("gear")
    new = [result.score for result in station.inspect_many(photos(0, 12, start=500))]
    assert len(gear.good_scores) >= 0.9 * gear.photos
    assert 0.9 < np.median(new) / np.median(list(gear.good_scores.values())) < 1.1


def test_copies_and_video_frames_of_a_part_count_as_one(tiny):
    def frames(image):
        noise = (np.random.default_rng(seed).normal(0, 1, image.shape) for seed in range(2))
        return [image, image, *((image + each).clip(0, 255).astype(np.uint8) for each in noise)]

    lesson = tiny.learn("board", [each for image in photos(1, 6) for each in frames(image)], locate="off")
    assert (lesson.photos_used, lesson.task.calibration_photos) == (18, 6)


def test_a_bad_photo_among_the_good_is_named_and_its_like_are_still_caught(station):
    station.forget("board")
    lesson = station.learn("board", [part(1, 77, "stain")[0], *photos(1, 15)])
    assert "photo 1" in lesson.left_out and 14 <= lesson.task.calibration_photos <= 15
    assert [station.inspect(each).verdict for each in (unseen(1), unseen(1, "stain"))] == ["good", "defect"]
    smallest, *_, largest = lesson.caught.values()
    assert smallest <= largest > 0.5 and not lesson.is_blind


def test_a_product_that_catches_next_to_nothing_says_so_first(tiny, run, tmp_path):
    tiny.set(task="gear", threshold=1000)
    save(tmp_path / "more.png", unseen(0))
    assert run("learn", "--task", "gear", "more.png").stdout.startswith("It catches next to nothing")
    assert str(Sensitivity({8: 0.2, 16: 1})) == "Of drawn defects it catches 20% at 8 px, 100% at 16 px across."


def test_a_mark_that_is_right_on_one_variant_is_wrong_on_another(station):
    def carton(colour, mark, seed):
        rng, image = np.random.default_rng(seed), np.full((256, 256, 3), 200, np.uint8)
        cv2.rectangle(image, (0, 170), (255, 255), colour, cv2.FILLED)
        cv2.putText(image, mark, (108, 80), cv2.FONT_HERSHEY_SIMPLEX, 1.6, (30, 30, 30), 5, cv2.LINE_AA)
        return (image + rng.normal(0, 2, image.shape)).clip(0, 255).astype(np.uint8)

    red, blue = (190, 60, 50), (50, 70, 190)
    station.learn("carton", [carton(*((red, "X"), (blue, "O"))[seed % 2], seed) for seed in range(16)], locate="off")
    tried = [carton(colour, mark, 99) for colour in (red, blue) for mark in "XO"]
    assert [each.verdict for each in station.inspect_many(tried, "carton")] == ["good", "defect", "defect", "good"]

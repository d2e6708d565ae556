"""What a station makes of new photos is tested without the training that would follow."""

from itertools import islice

import numpy as np
import pytest

from edge_clad import EdgeCladError, Station
from edge_clad.learning.draft import Draft
from edge_clad.learning.prepare import Request, prepare
from edge_clad.learning.requests import with_product
from edge_clad.storage.database import reading, writing
from edge_clad.work import Workers, silent
from tests.belts import BOARD, GEAR, cutout, frame, scattered
from tests.drawn import TINY, photos, save, save_all, unseen

GOOD = photos(0, 17, start=100)


def prepared(station, task, images):
    with writing(station.home) as stored:
        draft = Draft(stored, with_product(stored.manifest(), task, None))
        return prepare(draft, Request(task, images), Workers(1, silent))


def left_out(station, images, task="gear"):
    """By their place among the images, from 1."""
    return {int(name.split()[1]): reason for name, reason in prepared(station, task, images).left_out.items()}


def empty(seed):
    return (unseen(0)[:20, :20].mean((0, 1)) + np.random.default_rng(seed).normal(0, 3, (512, 512, 3))).astype("u1")


def half_visible():
    return np.hstack([unseen(0)[:, 256:], empty(0)[:, 256:]])


def in_new_light(images):
    return [(image * (0.45, 0.6, 1.0)).astype(np.uint8) for image in images]


@pytest.mark.parametrize("preset", ["fast", "paper"])
def test_photos_that_stand_out_of_a_first_batch_are_named_and_left_out(tmp_path, preset):
    save_all(tmp_path / "gear", photos(0, 20))
    strays = [save(tmp_path / "gear/dark.png", unseen(0) // 8), save(tmp_path / "gear/other.png", unseen(1))]
    settings = TINY | {"blocks": [[3, 4], [5, 6]]}
    lesson = Station.open().learn("gear", tmp_path / "gear", preset=preset, settings=settings)
    assert (lesson.left_out, lesson.photos_used) == (tuple(map(str, strays)), 20)


def test_a_second_variant_in_a_first_batch_stays_and_a_known_product_does_not(station):
    assert left_out(station, photos(2, 14) + photos(4, 4), "new") == {}
    assert left_out(station, photos(2, 14) + photos(1, 4), "new") == dict.fromkeys(range(15, 19), "it shows 'board'")


@pytest.mark.parametrize("odd", [half_visible(), unseen(0, "stain"), unseen(1), unseen(0) // 8])
def test_one_odd_photo_is_left_out_of_the_smallest_update(station, odd):
    assert left_out(station, [*GOOD[:3], odd]).keys() == {4}


@pytest.mark.parametrize("task", ["gear", "new"])
def test_empty_scenes_do_not_vouch_for_each_other(station, task):
    assert left_out(station, [*GOOD, *map(empty, range(3))], task).keys() == {18, 19, 20}


@pytest.mark.parametrize(
    ("images", "words"),
    [
        (photos(1, 6, start=100), "show 'board'"),
        ([half_visible()], "cannot find this product's part"),
        ([*map(empty, range(6))], "cannot find this product's part"),
        ([unseen(0, "stain")], "leaving out 1: photo 1"),
    ],
)
def test_an_update_with_nothing_of_the_product_is_refused(station, images, words):
    before = station.status(prove=False)
    with pytest.raises(EdgeCladError, match=words):
        station.learn("gear", images)
    assert station.status(prove=False) == before


def test_a_whole_frame_is_screened_too(belt_station):
    good, odd = photos(2, 17, start=100), [np.hstack([unseen(2)[:, 256:], empty(0)[:, 256:]]), empty(1), empty(2)]
    assert left_out(belt_station, [*good[:3], odd[0]], "fixed").keys() == {4}
    assert left_out(belt_station, [*good, *odd], "fixed").keys() == {18, 19, 20}
    assert left_out(belt_station, [*good[:2], *in_new_light(good[2:])], "fixed") == {}
    with pytest.raises(EdgeCladError, match="no part like those learned"):
        belt_station.learn("fixed", [*map(empty, range(6))])


def test_another_products_part_is_left_out_and_the_good_one_beside_it_is_not(belt_station):
    both = frame((cutout(GEAR), 250, 270), (cutout(BOARD), 650, 270))
    batch = prepared(belt_station, "gear", [both, *scattered(GEAR, 5, start=100)])
    assert len(batch.photos) == 6 and batch.left_out == {"photo 1": "it shows 'board'"}


@pytest.mark.parametrize(("old", "new", "spared"), [(0, 1, 0), (0, 3, 1), (0, 10, 0), (8, 8, 0)])
def test_a_batch_in_new_light_is_learned(station, old, new, spared):
    """In a very small batch each photo weighs much, so one that scores high even when relit is left out."""
    assert station.inspect(in_new_light(GOOD[:1])[0], "gear").verdict != "good"
    assert len(left_out(station, GOOD[:old] + in_new_light(GOOD[old : old + new]))) <= spared


@pytest.mark.parametrize("name", ["Gear", " gear ", "\N{FULLWIDTH LATIN SMALL LETTER G}ear"])
def test_a_name_cannot_have_a_twin(tiny, name):
    with pytest.raises(EdgeCladError, match="knows 'gear'"):
        tiny.learn(name, photos(0, 5))


def learned_photos(station):
    """The fingerprints of those that it was trained on, and the scores behind its threshold."""
    with reading(station.home) as stored:
        product = stored.manifest().product("gear")
        return set(stored.blob(product.trained).decode().split()), product.good_scores


def test_a_grown_folder_never_sets_the_threshold_on_photos_that_were_trained_on(tiny):
    trained, scores = learned_photos(tiny)
    lesson = tiny.learn("gear", photos(0, 14))
    more_trained, more_scores = learned_photos(tiny)
    assert trained < more_trained and scores.items() < more_scores.items()
    assert not (more_scores.keys() - scores.keys()) & trained
    assert lesson.task.photos == len(more_trained) > 12 and lesson.threshold_before not in (None, lesson.task.threshold)


def test_nor_for_a_detector_that_sets_photos_aside_even_with_no_record_of_them():
    station = Station.open()
    station.learn(
        "gear", photos(0, 6), preset="paper", replay="webp", locate="off", settings=TINY | {"detector": "pixels"}
    )
    trained, scores = learned_photos(station)
    for has_record in (True, False):
        with writing(station.home) as stored:
            product = stored.manifest().product("gear").model_copy(update={} if has_record else {"trained": None})
            stored.save(stored.manifest().with_products([product]))
        check = {photo.fingerprint for photo in prepared(station, "gear", photos(0, 30)).check}
        assert check > scores.keys() and not check & trained


def test_a_photo_a_little_over_the_threshold_is_learned_but_never_sets_it(station):
    good, bad, threshold = unseen(0).astype(float), unseen(0, "stain"), station.inspect(unseen(0)).threshold
    blends = ((good + share * (bad - good)).astype(np.uint8) for share in np.arange(0.05, 1, 0.01))
    faint = list(islice((image for image in blends if station.inspect(image).score > threshold), 3))
    batch = prepared(station, "gear", faint + GOOD)
    assert not batch.left_out and {"photo 1", "photo 2", "photo 3"} <= {photo.name for photo in batch.training}
    assert {photo.name for photo in batch.photos if photo.fingerprint in batch.doubtful} >= {"photo 3"}
    assert left_out(station, faint[2:] + GOOD[:1]).keys() == {1}

import cv2
import numpy as np
import pytest

from edge_clad import ImageError
from edge_clad.imaging.drawn import DEFECTS
from edge_clad.runtime.graphs import Network, Reading
from edge_clad.storage.database import writing
from tests.drawn import part, photos, unseen

PRODUCTS = [(0, "gear"), (1, "board")]


@pytest.mark.parametrize(("design", "name"), PRODUCTS)
def test_good_parts_are_recognised_and_pass(station, design, name):
    results = list(station.inspect_many(photos(design, 20, start=500)))
    assert {result.task for result in results} == {name}
    assert sum(result.verdict == "good" and not result.regions for result in results) >= 17


@pytest.mark.parametrize("defect", DEFECTS)
@pytest.mark.parametrize(("design", "name"), PRODUCTS)
def test_defects_are_found_where_they_are_in_source_pixels(station, design, name, defect):
    image, mask = part(design, 1000, defect)
    result = station.inspect(cv2.resize(image, (1024, 1024), interpolation=cv2.INTER_CUBIC))
    assert (result.verdict, result.task) == ("defect", name)
    assert (result.anomaly_map.shape, result.anomaly_map.dtype) == ((1024, 1024), np.float32)
    y, x = 2 * np.argwhere(mask).mean(axis=0)
    box = result.regions[0]
    assert box.x <= x <= box.x + box.width and box.y <= y <= box.y + box.height
    assert box.width * box.height < 0.11 * 1024**2
    assert np.unravel_index(result.anomaly_map.argmax(), (1024, 1024)) == pytest.approx((y, x), abs=60)


@pytest.mark.parametrize("task", [None, "gear"])
def test_strangers_and_blank_frames_are_never_good(station, task):
    noise = np.random.default_rng(0).integers(0, 6, (480, 640, 3), np.uint8)
    for image in (unseen(2), unseen(3), noise, noise + 200):
        result = station.inspect(image, task)
        assert result.verdict != "good" and result.regions
    station.set(task="gear", threshold=1000)
    assert station.inspect(np.zeros((512, 512, 3), np.uint8), task).verdict == "unknown"


def test_a_good_part_of_another_product_is_rejected_whatever_the_threshold(station):
    station.set(task="gear", threshold=1000)
    result = station.inspect(unseen(1), task="gear")
    assert (result.verdict, result.task, result.recognised) == ("defect", "gear", "board")
    assert result.regions


def test_a_reject_that_only_just_passes_the_threshold_has_a_region_at_its_peak(station):
    station.set(task="gear", threshold=0.9999 * station.inspect(unseen(0)).score)
    result = station.inspect(unseen(0))
    (y, x), box = np.unravel_index(result.anomaly_map.argmax(), (512, 512)), result.regions[0]
    assert result.verdict == "defect" and box.width < 256
    assert box.x - 12 <= x <= box.x + box.width + 12 and box.y - 12 <= y <= box.y + box.height + 12


def test_a_score_is_the_same_alone_or_among_others(station):
    images = [unseen(0), unseen(1, "stain"), unseen(0, "scratch")]
    together = [result.score for result in station.inspect_many(images)]
    assert together == pytest.approx([station.inspect(image).score for image in images], rel=1e-4)


@pytest.mark.parametrize("fixture", ["tiny", "tiny_frames"])
def test_a_score_that_is_not_a_number_never_passes(fixture, request, monkeypatch):
    tiny, broken = request.getfixturevalue(fixture), np.ones((24, 24), np.float32)
    broken[3, 3] = np.nan
    tiny.prove()
    monkeypatch.setattr(Network, "read", lambda *_: Reading(broken, broken[None], None))
    with pytest.raises(ImageError, match="not a number"):
        tiny.inspect(unseen(0))


@pytest.mark.parametrize("shape", [(8, 8), (9, 4000), (3000, 17), (333, 777)])
def test_any_shape_gets_a_map_of_that_shape(station, shape):
    assert station.inspect(cv2.resize(unseen(0), shape[::-1])).anomaly_map.shape == shape


def test_a_result_names_its_reason_its_one_part_and_its_model(station):
    images = {
        None: unseen(0),
        "surface": unseen(0, "scratch"),
        "wrong_product": unseen(1),
        "stranger": np.random.default_rng(0).integers(0, 256, (512, 512, 3), np.uint8),
        "empty": np.zeros((512, 512, 3), np.uint8),
    }
    model = station.status().task("gear").model
    for reason, result in zip(images, station.inspect_many(images.values(), "gear", lot="7"), strict=True):
        assert (result.reason, result.model, result.lot) == (reason, model, "7")
        parts = [(each.reason, each.score, each.regions) for each in result.parts]
        assert parts == [(reason, result.score, result.regions)] * (reason != "empty")
    station.set(task="gear", threshold=3)
    result = station.inspect(unseen(0), serial="S-1")
    assert result.serial == "S-1" and model != result.model == station.status().task("gear").model


def test_no_look_alike_variant_is_left_unread(station):
    """Four variants that the descriptor ranks first, and that all score the part far higher."""
    with writing(station.home) as stored:
        gear = stored.manifest().product("gear")
        variants = [gear.model_copy(update={"name": name, "typical_score": gear.typical_score / 3}) for name in "abcd"]
        stored.save(stored.manifest().model_copy(update={"products": (*variants, gear)}))
    for task in (None, "gear"):
        result = station.inspect(unseen(0), task)
        assert (result.verdict, result.recognised) == ("good", "gear")

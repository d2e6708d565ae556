import math

import cv2
import numpy as np
import pytest

from edge_clad.errors import StorageError
from edge_clad.parts import Frame, Locator, fit_locator
from edge_clad.parts.drawn_belt import BELT_KINDS
from edge_clad.parts.frame import moved
from tests.parts.scenes import HEIGHT, SIDE, WIDTH, cutout, kinds, locator, scene


def pose_in_crop(found, x, y, angle):
    """Where the cutout's middle lies in the crop, and how it is turned there."""
    return moved(np.array([x, y]), cv2.invertAffineTransform(found.to_source)), angle - found.angle


def assert_same_pose(one, other, size_px):
    assert math.dist(one[0], other[0]) < 0.012 * max(size_px)
    assert abs((one[1] - other[1] + 180) % 360 - 180) < 1.5


@pytest.mark.parametrize(
    ("name", "kind"), [*(("gear", kind) for kind in BELT_KINDS), ("bracket", "green"), ("board", "white")]
)
def test_the_pose_is_the_same_wherever_the_part_lies_and_an_empty_belt_is_empty(name, kind):
    finder, poses = locator(name, kind), []
    for place in ((100.3, 100.6, 0), (320, 180, 77), (540.5, 250, -160), (200, 240.2, 139)):
        [found] = finder.find(scene((cutout(name), *place), kind=kind))
        assert found.kind == "part"
        assert found.misfit < 1.5
        poses.append(pose_in_crop(found, *place))
        assert_same_pose(poses[0], poses[-1], finder.size_px)
    assert finder.find(scene(kind=kind)) == []


def test_the_box_is_in_source_pixels():
    [found] = locator("biscuit").find(scene((cutout("biscuit"), 400, 150)))
    assert found.box == pytest.approx((358, 108, 85, 85), abs=3)


def test_a_missing_limb_does_not_move_the_pose():
    finder, broken = locator("bracket"), cutout("bracket").copy()
    broken[70:, 52:, 3] = 0
    for angle in (10, 130, -100):
        whole, part = (finder.find(scene((each, 300, 170, angle)))[0] for each in (cutout("bracket"), broken))
        assert part.kind == "part"
        assert_same_pose(*(pose_in_crop(each, 300, 170, angle) for each in (whole, part)), finder.size_px)


def test_aligning_hides_neither_a_mirrored_part_nor_a_small_one():
    finder = locator("bracket")
    for wrong in (cutout("bracket")[:, ::-1].copy(), cv2.resize(cutout("bracket"), None, fx=0.85, fy=0.85)):
        [found] = finder.find(scene((wrong, 300, 170, 40)))
        assert np.linalg.det(found.to_source[:, :2]) == pytest.approx(1)
        assert np.abs(found.silhouette - finder.usual).sum() > 0.2 * finder.usual.sum()


def test_several_parts_come_nearest_first_and_one_at_the_edge_is_cut_off():
    gear = cutout("gear")
    found = locator("gear").find(scene((gear, 520, 110, 5), (gear, 300, 200, 50), (gear, 10, 180)))
    assert [each.kind for each in found] == ["part", "part", "cut_off"]
    assert [each.centre for each in found[:2]] == [pytest.approx(at, abs=3) for at in ((300, 200), (520, 110))]


def test_parts_that_touch_are_separated_and_parts_that_overlap_are_not_parts():
    finder, biscuit = locator("biscuit"), cutout("biscuit")
    assert kinds(finder.find(scene((biscuit, 280, 180), (biscuit, 364, 180)))) == ["part", "part"]
    assert kinds(finder.find(scene((biscuit, 20, 180), (biscuit, 104, 180)))) == ["cut_off", "part"]
    board = cutout("board")
    pair = scene((board, 280, 180), (board, 365, 184), kind="white")
    assert kinds(locator("board", "white").find(pair)) == ["stranger"]


def test_a_fragment_is_a_stranger_and_dust_is_nothing():
    finder, gear = locator("gear"), cutout("gear")
    assert kinds(finder.find(scene((gear[:35, 35:70], 450, 150)))) == ["stranger"]
    assert kinds(finder.find(scene((gear, 300, 180), (gear[:35, 35:70], 378, 180)))) == ["part", "stranger"]
    assert kinds(finder.find(scene((gear, 300, 180), (gear[20:26, 50:56], 365, 180)))) == ["part"]


def test_a_thing_no_darker_than_a_shadow_is_not_an_empty_belt():
    faint = cutout("biscuit").copy()
    faint[..., :3] = 0.7 * np.array([212, 212, 205])
    assert len(locator("gear", "white").find(scene((faint, 300, 180), kind="white"))) == 1


def test_another_product_fits_worse():
    frame = Frame(scene((cutout("gear"), 200, 180), (cutout("biscuit"), 450, 180)))
    gear, biscuit = (sorted(locator(name).find(frame), key=lambda each: each.misfit) for name in ("gear", "biscuit"))
    assert gear[0].centre[0] < 320 < biscuit[0].centre[0]
    assert min(gear[1].misfit, biscuit[1].misfit) > 1.5


@pytest.mark.parametrize("other", ["black", "white", "noise", "another belt"])
def test_another_scene_is_neither_empty_nor_a_part(other):
    image = {
        "black": np.zeros((HEIGHT, WIDTH, 3), np.uint8),
        "white": np.full((8, 8, 3), 255, np.uint8),
        "noise": np.random.default_rng(0).integers(0, 256, (9, 2000, 3), np.uint8),
        "another belt": scene((cutout("gear"), 300, 180), kind="woven"),
    }[other]
    [found] = locator("gear").find(image)
    assert (found.kind, found.misfit, found.box) == ("stranger", math.inf, (0, 0, *image.shape[1::-1]))


def test_the_same_aspect_ratio_is_another_resolution_and_any_other_keeps_the_scale():
    finder, image = locator("gear"), scene((cutout("gear"), 300, 180, 30))
    wider = cv2.copyMakeBorder(image, 0, 0, 150, 150, cv2.BORDER_REFLECT)
    for other, scale in ((cv2.resize(image, None, fx=2.5, fy=2.5), 2.5), (wider, 1), (image[:, 140:500], 1)):
        [found] = finder.find(other)
        assert found.kind == "part"
        assert np.hypot(*found.to_source[0, :2]) == pytest.approx(scale)


@pytest.mark.parametrize("gain", [(0.8, 0.8, 0.8), (1.2, 1.2, 1.2), (1.07, 1, 0.93)])
def test_the_light_is_measured_on_the_belt(gain):
    finder, image = locator("gear", "steel"), scene((cutout("gear"), 300, 180), kind="steel")
    [before], [after] = finder.find(image), finder.find(cv2.transform(image, np.diag(gain)))
    assert after.kind == "part"
    assert after.light / before.light == pytest.approx(gain, abs=0.02)


def test_the_black_half_of_a_part_on_a_dark_belt_is_not_cropped_away():
    finder = locator("pill", "rubber")
    assert max(finder.size_px) > 0.9 * SIDE
    assert kinds(finder.find(scene((cutout("pill"), 300, 180, 20), kind="rubber"))) == ["part"]
    assert kinds(finder.find(scene((cutout("pill"), WIDTH - 25, 180), kind="rubber"))) == ["cut_off"]


def test_a_crop_shows_the_same_part_at_any_angle_without_its_neighbour():
    finder, bracket = locator("bracket"), cutout("bracket")
    alone, crowded = scene((bracket, 300, 180, 100)), scene((bracket, 320, 180), (cutout("gear")[:24, 43:67], 352, 148))
    one, other = (finder.cut(each, finder.find(each)[0], 64, 64).astype(int) for each in (alone, crowded))
    assert kinds(finder.find(crowded)) == ["part", "stranger"]
    assert np.quantile(np.abs(one - other).max(axis=2), 0.995) < 50


def test_dust_close_to_a_part_is_neither_in_its_crop_nor_in_its_outline():
    finder, clean = locator("biscuit"), scene((cutout("biscuit"), 300, 180))
    dusty = cv2.circle(clean.copy(), (252, 180), 2, (255, 255, 255), cv2.FILLED)
    [before], [after] = finder.find(clean), finder.find(dusty)
    assert after.box == pytest.approx(before.box, abs=2)
    assert after.cut(dusty, 100, 100)[..., 2].max() < 130


def test_a_handle_that_leaves_the_frame_as_it_did_in_training_goes_on_unbroken():
    rng, bracket = np.random.default_rng(0), cutout("bracket")
    images = [scene((bracket, 320 + x, 63 + y), kind="white")[25:] for x, y in rng.uniform(-2, 2, (6, 2))]
    images = [cv2.resize(each, None, fx=2.3, fy=2.3)[::-1].copy() for each in images]
    finder, _ = fit_locator(images)
    for image in images:
        [found] = finder.find(image)
        handle = cv2.erode((finder.usual > 0.9).view(np.uint8), np.ones((5, 5), np.uint8))
        handle = cv2.resize(handle, finder.size_px[::-1], interpolation=cv2.INTER_NEAREST) > 0
        assert found.kind == "part"
        assert found.cut(image, *finder.size_px)[handle][:, 2].max() < 100


def test_a_hairline_fades_in_a_small_crop_but_is_never_skipped():
    finder = locator("biscuit")
    image = cv2.resize(scene((cutout("biscuit"), 300, 180)), None, fx=4, fy=4)
    [found] = finder.find(image)
    clean, losses = found.cut(image, 70, 70).astype(int), []
    for column in range(1200, 1206):
        scratched = image.copy()
        scratched[650:800, column] = 0
        losses.append((clean - found.cut(scratched, 70, 70))[35, :, 0].sum())
    assert min(losses) > 0.7 * max(losses) > 20


def test_bytes_give_the_same_locator_and_damage_is_named():
    finder, image = locator("gear"), scene((cutout("gear"), 300, 180, 30))
    data = finder.to_bytes()
    [before], [after] = finder.find(image), Locator.from_bytes(data).find(image)
    assert len(data) < 100_000
    assert np.array_equal(before.to_source, after.to_source)
    assert np.array_equal(before.silhouette, after.silhouette)
    with pytest.raises(StorageError, match="part finder is damaged"):
        Locator.from_bytes(data[:-100])

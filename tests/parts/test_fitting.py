import cv2
import numpy as np
import pytest

from edge_clad.errors import EdgeCladError
from edge_clad.imaging.damage import smooth_noise
from edge_clad.imaging.files import read_image
from edge_clad.parts import fit_locator, update_locator
from edge_clad.parts.drawn_belt import Placed
from tests.drawn import photos, unseen
from tests.parts.scenes import HEIGHT, WIDTH, belt, cutout, kinds, locator, scene, stills


def in_place(*parts, kind="green", count=8):
    rng = np.random.default_rng(0)
    return [
        belt(kind).picture([Placed(part, *rng.normal((x, y), 1.5)) for part, x, y in parts], rng) for _ in range(count)
    ]


def test_a_round_part_has_no_pose_and_a_square_crop():
    finder = locator("biscuit")
    assert not finder.has_pose
    assert finder.size_px[0] == finder.size_px[1] == pytest.approx(98, abs=6)
    assert finder.find(scene((cutout("biscuit"), 300, 180, 50)))[0].angle == 0


@pytest.mark.parametrize("design", [0, 1])
def test_a_part_that_fills_the_frame_is_found_upright_from_five_photos(design):
    finder, sentence = fit_locator(iter(photos(design, 5)))
    [found] = finder.find(unseen(design, "missing"))
    assert "turned to one pose" in sentence
    assert found.kind == "part"
    assert abs(found.angle) < 7


def test_a_part_that_always_lay_in_one_place_is_found_elsewhere_and_leaves_no_ghost():
    finder, _ = fit_locator(in_place((cutout("bracket"), 320, 180)))
    assert kinds(finder.find(scene((cutout("bracket"), 120, 150, 160)))) == ["part"]
    assert finder.find(scene()) == []


def test_odd_photos_and_several_parts_in_a_photo_do_not_change_the_crop():
    gear = cutout("gear")
    odd = [scene(), scene((gear, 5, 180)), scene((gear[:50], 300, 180)), np.zeros((HEIGHT, WIDTH, 3), np.uint8)]
    finder, _ = fit_locator([*odd, *stills(gear, count=12, each=3)])
    assert finder.size_px == pytest.approx(locator("gear").size_px, abs=4)


def test_a_part_with_a_band_of_the_belts_colour_is_one_part():
    banded = cutout("bracket").copy()
    banded[66:74, :, 3] = 0
    finder, _ = fit_locator(stills(banded))
    assert kinds(finder.find(scene((banded, 300, 180, 70)))) == ["part"]
    assert max(finder.size_px) > 90


def surfaces():
    rng = np.random.default_rng(0)
    return [cv2.merge([(120 + 25 * smooth_noise(rng, 200, 200, 25)).astype(np.uint8)] * 3) for _ in range(8)]


def on_a_pattern(images):
    y, x = np.indices((HEIGHT, WIDTH))
    holes = (np.hypot(y % 40 - 20, x % 40 - 20) < 9) & (np.hypot(y - 180, x - 320) > 75)
    return [np.where(holes[..., None], 0, each) for each in images]


WHOLE = {
    "a surface": surfaces,
    "a strip": lambda: in_place((np.full((60, 900, 4), 255, np.uint8), 320, 180), count=5),
    "an arrangement": lambda: in_place(*((cutout("gear"), x, 180) for x in (170, 320, 470))),
    "a kit": lambda: in_place((cutout("gear"), 250, 180), (cutout("bracket"), 420, 180)),
    "a fixed component": lambda: on_a_pattern(in_place((cutout("gear"), 320, 180), kind="white")),
    "blank photos": lambda: [np.zeros((64, 64, 3), np.uint8)] * 5,
    "tiny photos": lambda: [each[:8, :8] for each in surfaces()],
    "many shapes": lambda: [each[: 100 + 10 * index] for index, each in enumerate(surfaces())],
}


@pytest.mark.parametrize("name", WHOLE)
def test_what_is_not_one_part_on_a_background_is_judged_whole(name):
    finder, sentence = fit_locator(WHOLE[name]())
    assert finder is None
    assert sentence.startswith("Whole frames are judged, because")


def test_force_sets_doubts_aside_but_cannot_invent_a_part():
    images = WHOLE["an arrangement"]()
    assert kinds(fit_locator(images, force=True)[0].find(images[0])) == ["part"] * 3
    with pytest.raises(EdgeCladError, match=r"cannot find the part: nothing stands out.*--locate off"):
        fit_locator([scene()] * 5, force=True)


def test_empty_photos_make_structured_surroundings_a_background():
    images, empty = WHOLE["a fixed component"](), on_a_pattern(in_place(kind="white", count=2))
    finder, _ = fit_locator(images, empty)
    assert (kinds(finder.find(images[0])), finder.find(empty[0])) == (["part"], [])
    with pytest.raises(EdgeCladError, match="an empty photo is 640x200 and the good ones are 640x360"):
        fit_locator(images, [empty[0][:200]])


def test_an_update_adds_a_belt_and_keeps_the_old_one_and_the_crop():
    old, bracket = locator("bracket"), cutout("bracket")
    new = update_locator(old, stills(bracket, "white", count=6))
    [before] = old.find(scene((bracket, 300, 180, 60)))
    for kind in ("green", "white"):
        [after] = new.find(scene((bracket, 300, 180, 60), kind=kind))
        assert after.to_source[:, :2] == pytest.approx(before.to_source[:, :2], abs=0.02)
        assert after.to_source[:, 2] == pytest.approx(before.to_source[:, 2], abs=1.5)
    assert update_locator(old, stills(bracket, count=5)).to_bytes() == old.to_bytes()
    with pytest.raises(EdgeCladError, match="cannot find this product's part"):
        update_locator(old, surfaces())


def test_one_photo_can_teach_a_new_belt_but_not_that_a_fragment_is_background():
    old, gear = locator("gear"), cutout("gear")
    new = update_locator(old, [scene((gear, 300, 180), kind="white")])
    assert kinds(new.find(scene((gear, 450, 150, 40), kind="white"))) == ["part"]
    assert update_locator(old, [scene((gear, 300, 180), (gear[:35, 35:70], 580, 60))]) is old


@pytest.mark.parametrize(
    ("product", "has_pose"),
    [
        *((f"mvtec/{name}", True) for name in ("capsule", "screw", "toothbrush")),
        *((f"parts/{name}", True) for name in ("figurine", "juice_bottle")),
        *((f"mvtec/{name}", False) for name in ("bottle", "hazelnut")),
        *((name, None) for name in ("mvtec/transistor", "mvtec/zipper", "surfaces/magnetic_tile")),
    ],
)
def test_real_products_get_the_right_mode(real_photos, product, has_pose):
    images = [read_image(path) for path in sorted((real_photos / product / "train/good").iterdir())[:12]]
    finder, _ = fit_locator(images[:9])
    assert (finder and finder.has_pose) == has_pose
    assert not finder or [kinds(finder.find(each)) for each in images[9:]] == [["part"]] * 3

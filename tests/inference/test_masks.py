import cv2
import numpy as np
import pytest
from PIL import Image

from edge_clad import EdgeCladError, ImageError
from edge_clad.detectors.features.trainer import FeatureTrainer
from edge_clad.detectors.interface import Curriculum
from edge_clad.imaging.masks import decode_watched, encode_ignored, read_marks
from edge_clad.runtime.graphs import Encoded, load_adapter, patch_colours
from edge_clad.settings import Settings
from edge_clad.training.run import Run
from tests.belts import BOARD, FIXED, GEAR, HEIGHT, WIDTH, cutout, frame
from tests.drawn import TINY, corner_mask, labelled, photos, unseen

MASK = corner_mask()


def test_every_kind_of_mask_file_reads_the_same(tmp_path):
    palette = Image.fromarray(MASK)
    palette.putpalette([0, 0, 0, 128, 0, 0])
    black_on_clear = np.dstack([0 * MASK] * 3 + [255 * MASK])
    forms = [*map(Image.fromarray, (MASK, 255 * MASK, MASK > 0, MASK.astype(np.uint16), black_on_clear)), palette]
    for index, form in enumerate(forms):
        form.save(tmp_path / f"{index}.png")
    forms[1].save(tmp_path / "lossy.jpg", quality=90)
    for path in tmp_path.iterdir():
        assert np.array_equal(read_marks(path), MASK > 0), path.name


@pytest.mark.parametrize("option", [{"ignore": MASK}, {"roi": 1 - MASK}], ids=["ignore", "roi"])
@pytest.mark.parametrize(("design", "task", "alarm"), [(FIXED, "fixed", "defect"), (GEAR, "gear", "unknown")])
def test_a_serial_number_in_the_frame_stops_alarming_and_defects_do_not(request, option, design, task, alarm):
    station, serial = request.getfixturevalue("belt_station" if design else "station"), labelled(design, 700, "S-4711")
    assert station.inspect(serial).verdict == alarm
    station.set(task=task, **option)
    result = station.inspect(serial)
    assert result.verdict == "good" and not result.anomaly_map[:75, :125].any()
    assert station.inspect(unseen(design, "stain")).verdict == "defect"
    station.set(task=task, ignore=False)
    assert station.inspect(serial).verdict == alarm


def marked(x, y, angle):
    """A board with a white label near one corner."""
    return frame((cv2.rectangle(cutout(BOARD).copy(), (50, 62), (66, 72), (255,) * 4, cv2.FILLED), x, y, angle))


def mask_over_what_alarms(station, image):
    """As a user would draw it on the aligned part."""
    clean, shown = (station.aligned(each, "board") for each in (frame((cutout(BOARD), 480, 270)), image))
    y, x = np.unravel_index(cv2.blur(cv2.absdiff(shown, clean).sum(2, float), (9, 9)).argmax(), shown.shape[:2])
    return cv2.circle(np.zeros(shown.shape[:2], np.uint8), (int(x), int(y)), 40, 255, cv2.FILLED)


def test_a_mask_on_the_part_moves_and_turns_with_it(belt_station):
    images = marked(480, 270, 0), marked(200, 300, 100), marked(760, 220, -150)
    assert {result.verdict for result in belt_station.inspect_many(images)} == {"defect"}
    belt_station.set(task="board", ignore=mask_over_what_alarms(belt_station, images[0]), on_part=True)
    assert {result.verdict for result in belt_station.inspect_many(images)} == {"good"}
    assert belt_station.inspect(frame((cutout(BOARD)[:, :190], 480, 270))).verdict == "defect"
    belt_station.set(task="board", ignore=False, on_part=True)
    assert belt_station.inspect(images[1]).verdict == "defect"


def test_a_mask_on_the_frame_stays_where_it_is_whatever_passes_under_it(belt_station):
    belt_station.set(task="board", ignore=np.pad(np.ones((HEIGHT, 470), np.uint8), ((0, 0), (0, WIDTH - 470))))
    images = marked(480, 270, 0), marked(480, 270, 180), marked(750, 270, 0), marked(200, 270, 0)
    results = list(belt_station.inspect_many(images, "board"))
    assert [each.verdict for each in results] == ["good", "defect", "defect", "unknown"]
    assert results[3].reason == "empty"


@pytest.mark.parametrize("on_part", [False, True])
@pytest.mark.parametrize("flaw", ["label", "chip"])
def test_neither_kind_of_mask_can_hide_a_confirmed_defect(belt_station, on_part, flaw):
    chipped = cv2.circle(cutout(BOARD).copy(), (16, 66), 20, (0,) * 4, cv2.FILLED)
    image = marked(480, 270, 0) if flaw == "label" else frame((chipped, 480, 270))
    belt_station.correct("board", image, "defect")
    left = np.pad(np.ones((HEIGHT, 470), np.uint8), ((0, 0), (0, WIDTH - 470)))
    mask = mask_over_what_alarms(belt_station, image) if on_part else left
    with pytest.raises(EdgeCladError, match="confirmed defect of 'board' would pass"):
        belt_station.set(task="board", ignore=mask, on_part=on_part)
    belt_station.set(task="board", ignore=mask[::-1, ::-1], on_part=on_part)
    assert belt_station.inspect(image).verdict == "defect"


def test_a_small_region_of_interest_does_not_make_another_scene_an_empty_belt(belt_station):
    belt_station.set(task="gear", roi=np.pad(np.ones((4, 4)), 3))
    assert belt_station.inspect(frame(kind="white"), "gear").reason == "stranger"


def test_only_a_located_product_takes_a_mask_on_the_part(tiny_frames):
    with pytest.raises(EdgeCladError, match="whose parts are located"):
        tiny_frames.set(task="gear", ignore=MASK, on_part=True)


def test_a_products_directions_owe_nothing_to_what_is_ignored():
    def encoder(view, footprint=None):
        """Unlike the backbone, it lets no patch see another."""
        patches = view.reshape(6, 14, 6, 14, 3).swapaxes(1, 2).reshape(1, 6, 6, -1)[..., :32]
        return Encoded(patches.astype(np.float32) / 255, None, patch_colours(view, patches))

    def learned_mean(level, masks):
        views = np.random.default_rng(0).integers(0, 256, (64, 84, 84, 3), np.uint8)
        views[:, :10, :10] = level  # Its copies are shifted by up to 3 pixels.
        detector = FeatureTrainer(encoder, None, {}, Run.seeded(Settings().changed(TINY), 0, 1))
        detector.learn(Curriculum("gear", list(views), range(64), freedom="aligned", masks=masks))
        return load_adapter(detector.export("gear", views[0])[1])["adapter.mean"]

    masks = {"gear": decode_watched(encode_ignored(MASK, is_region_of_interest=False))}
    assert np.array_equal(learned_mean(0, masks), learned_mean(255, masks))
    assert not np.array_equal(learned_mean(0, {}), learned_mean(0, masks))


def test_each_tile_takes_its_own_part_of_the_mask(tiny):
    tiny.learn("tray", photos(1, 5), tiles=2, ignore=MASK, locate="off")
    anomaly_map = tiny.inspect(unseen(1), "tray").anomaly_map
    assert not anomaly_map[:80, :130].any() and anomaly_map[120:].all() and anomaly_map[:, 170:].all()


@pytest.mark.parametrize("mask", [0 * MASK, 0 * MASK + 255])
def test_a_mask_of_nothing_or_of_everything_is_refused(tiny, mask):
    with pytest.raises(ImageError, match="white marks on a black picture"):
        tiny.set(task="gear", ignore=mask)

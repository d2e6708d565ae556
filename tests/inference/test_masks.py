import cv2
import numpy as np
import pytest
from PIL import Image

from edge_clad import ImageError, Station
from edge_clad.imaging.masks import read_marks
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
def test_a_serial_number_stops_alarming_and_defects_do_not(station, option):
    serial = labelled(0, 700, "S-4711")
    assert station.inspect(serial).verdict == "defect"
    station.set(task="gear", **option)
    result = station.inspect(serial)
    assert result.verdict == "good" and not result.anomaly_map[:85, :135].any()
    assert station.inspect(unseen(0, "stain")).verdict == "defect"
    station.set(task="gear", ignore=False)
    assert station.inspect(serial).verdict == "defect"


def test_learning_spends_nothing_on_what_is_ignored(tmp_path):
    def noisy(seed):
        image = photos(0, 1, start=seed)[0].copy()
        blocks = np.random.default_rng(seed).integers(0, 256, (3, 4, 3), np.uint8)
        image[:80, :120] = cv2.resize(blocks, (120, 80), interpolation=cv2.INTER_NEAREST)
        return image

    margins = []
    for mask in (None, MASK):
        station = Station.open(tmp_path / str(len(margins)))
        station.learn("gear", [noisy(seed) for seed in range(20)], ignore=mask, settings=TINY | {"steps": 200})
        result = station.inspect(unseen(0, "stain"))
        margins.append(result.score / result.threshold)
    assert margins[1] > 1.2 * margins[0]


def test_each_tile_takes_its_own_part_of_the_mask(tiny):
    tiny.learn("tray", photos(1, 5), tiles=2, ignore=MASK)
    anomaly_map = tiny.inspect(unseen(1), "tray").anomaly_map
    assert not anomaly_map[:80, :130].any() and anomaly_map[120:].all() and anomaly_map[:, 170:].all()


@pytest.mark.parametrize("mask", [0 * MASK, 0 * MASK + 255])
def test_a_mask_of_nothing_or_of_everything_is_refused(tiny, mask):
    with pytest.raises(ImageError, match="white marks on a black picture"):
        tiny.set(task="gear", ignore=mask)

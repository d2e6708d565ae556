import numpy as np
import pytest
from PIL import Image

from edge_clad import ImageError
from edge_clad.detectors.features.trainer import FeatureTrainer
from edge_clad.detectors.interface import Curriculum
from edge_clad.imaging.masks import encode_ignored, read_marks
from edge_clad.runtime.graphs import Encoded, load_adapter
from edge_clad.settings import Settings
from edge_clad.training.run import Run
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


def test_a_products_directions_owe_nothing_to_what_is_ignored():
    def encoder(view):
        """Unlike the backbone, it lets no patch see another."""
        patches = view.reshape(6, 14, 6, 14, 3).swapaxes(1, 2).reshape(1, 6, 6, -1)[..., :32]
        return Encoded(patches.astype(np.float32) / 255, None)

    def learned_mean(level, masks):
        views = np.random.default_rng(0).integers(0, 256, (64, 84, 84, 3), np.uint8)
        views[:, :14, :14] = level
        detector = FeatureTrainer(encoder, None, {}, Run.seeded(Settings().changed(TINY), 0, 1))
        detector.learn(Curriculum("gear", list(views), masks=masks))
        return load_adapter(detector.export("gear", views[0])[1])["adapter.mean"]

    masks = {"gear": encode_ignored(MASK, is_region_of_interest=False)}
    assert np.array_equal(learned_mean(0, masks), learned_mean(255, masks))
    assert not np.array_equal(learned_mean(0, {}), learned_mean(0, masks))


def test_each_tile_takes_its_own_part_of_the_mask(tiny):
    tiny.learn("tray", photos(1, 5), tiles=2, ignore=MASK)
    anomaly_map = tiny.inspect(unseen(1), "tray").anomaly_map
    assert not anomaly_map[:80, :130].any() and anomaly_map[120:].all() and anomaly_map[:, 170:].all()


@pytest.mark.parametrize("mask", [0 * MASK, 0 * MASK + 255])
def test_a_mask_of_nothing_or_of_everything_is_refused(tiny, mask):
    with pytest.raises(ImageError, match="white marks on a black picture"):
        tiny.set(task="gear", ignore=mask)

import cv2
import numpy as np
import pytest

from edge_clad import EdgeCladError
from tests.drawn import part, photos, save, save_all


def write_product(folder, design, mask_value=255):
    save_all(folder / "test/good", photos(design, 3, start=500))
    (folder / "ground_truth/stain").mkdir(parents=True)
    for seed in range(2):
        image, mask = part(design, 1000 + seed, "stain")
        save(folder / f"test/stain/{seed}.png", image)
        cv2.imwrite(str(folder / f"ground_truth/stain/{seed}_mask.png"), mask.astype(np.uint8) * mask_value)
    return folder


def test_a_folder_of_products(station, tmp_path):
    for design, name in enumerate(("gear", "board", "nut")):
        write_product(tmp_path / "data" / name, design)
    evaluation = station.evaluate(tmp_path / "data")
    assert ([scores.task for scores in evaluation.tasks], evaluation.not_learned) == (["board", "gear"], ("nut",))
    overall = evaluation.overall
    assert (overall.good, overall.defective, overall.missed_defects, overall.recognised) == (6, 4, 0, 10)
    assert overall.image_auroc == 1 and overall.pixel_f1 > 0.6


def test_one_product_under_any_folder_name_with_masks_of_0_and_1(station, tmp_path):
    plain, ones = (station.evaluate(write_product(tmp_path / str(value), 0, value)).tasks[0] for value in (255, 1))
    assert (ones.task, ones.pixel_f1) == ("gear", plain.pixel_f1)


def test_a_missing_mask_is_named(station, tmp_path):
    (write_product(tmp_path / "gear", 0) / "ground_truth/stain/1_mask.png").unlink()
    with pytest.raises(EdgeCladError, match=r"1_mask\.png"):
        station.evaluate(tmp_path / "gear")

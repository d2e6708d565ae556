import cv2
import numpy as np
import pytest

from edge_clad import EdgeCladError, Inspection
from edge_clad.evaluation.datasets import labelled_photos, product_folders
from edge_clad.evaluation.evaluate import evaluate
from edge_clad.work import silent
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


def touch(folder, names):
    for name in names.split():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()
    return folder


def test_a_defect_that_passes_as_another_product_is_missed_and_a_good_part_that_does_is_rejected(tmp_path):
    def inspect_many(paths):
        return [Inspection("good", task=path.stem, score=1, threshold=2) for path in paths]

    touch(tmp_path, "good/gear.png good/nut.png bad/nut.png")
    scores = evaluate(inspect_many, tmp_path, ["gear", "nut"], "gear", silent).overall
    assert (scores.false_rejects, scores.good, scores.missed_defects, scores.defective) == (1, 2, 1, 1)


@pytest.mark.parametrize(
    ("names", "kinds"),
    [
        ("OK/a.png NG/b.JPG NG/Thumbs.db", ["NG", None]),
        ("ok/monday/a.png ng/crack/b.png ng/dent/c.png", ["crack", "dent", None]),
        ("good/a.png scratch/b.png", [None, "scratch"]),
        ("train/good/a.png test/ok/b.png test/hole/c.png", ["hole", None]),
        ("gear/good/a.png gear/bad/b.png gear/ground_truth/bad/b_mask.png", ["bad", None]),
    ],
)
def test_a_photos_folder_is_its_label(tmp_path, names, kinds):
    (folder,) = product_folders(touch(tmp_path, names))
    assert [(each.kind, each.defective) for each in labelled_photos(folder)] == [(kind, bool(kind)) for kind in kinds]


@pytest.mark.parametrize("stray", ["c.png", "unsorted/c.png", "ng/c.heic"])
def test_a_photo_with_no_clear_label_or_that_cannot_be_read_is_named(tmp_path, stray):
    with pytest.raises(EdgeCladError, match=stray):
        labelled_photos(touch(tmp_path, f"ok/a.png ng/b.png {stray}"))

import numpy as np
import pytest
from sklearn import metrics as reference

from edge_clad.evaluation.metrics import forgetting, image_auroc, pixel_metrics


@pytest.mark.parametrize("seed", range(3))
def test_measures_agree_with_scikit_learn_also_on_ties(seed):
    rng = np.random.default_rng(seed)
    masks = rng.random((3, 16, 16)) < 0.1
    maps = (masks + rng.normal(0, 0.7, masks.shape)).round(1)
    precision, recall, _ = reference.precision_recall_curve(masks.ravel(), maps.ravel())
    ours = pixel_metrics(maps, masks)
    assert ours.f1 == pytest.approx((2 * precision * recall / (precision + recall + 1e-12)).max())
    assert ours.average_precision == pytest.approx(reference.average_precision_score(masks.ravel(), maps.ravel()))
    assert image_auroc(maps.ravel(), masks.ravel()) == pytest.approx(
        reference.roc_auc_score(masks.ravel(), maps.ravel())
    )


def test_aupro_counts_a_small_defect_as_much_as_a_large_one():
    masks = np.zeros((2, 20, 20), bool)
    masks[0, :10, :10] = masks[1, 5, 5] = True
    maps = np.random.default_rng(0).random(masks.shape)
    maps[0, :10, :10], maps[1, 5, 5] = 2, -1
    assert pixel_metrics(maps, masks).aupro == 0.5


def test_forgetting_is_the_relative_drop_from_each_products_best():
    assert forgetting([[0.4], [0.5, 0.8], [0.25, 0.88, 0.1]]) == pytest.approx((0.5 - 0.1) / 2)

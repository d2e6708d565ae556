import numpy as np
import pytest

from edge_clad.inference.thresholds import false_reject_bound, predicted_quantile
from edge_clad.storage.manifest import Product


@pytest.mark.parametrize(("photos", "rate"), [(2, 0.02), (8, 0.02), (32, 0.02), (32, 0.1)])
def test_new_good_parts_are_rejected_at_about_the_wanted_rate(photos, rate):
    rng = np.random.default_rng(0)
    thresholds = [predicted_quantile(tuple(rng.gumbel(1, 0.08, photos)), 1 - rate) for _ in range(400)]
    rejected = (rng.gumbel(1, 0.08, (500, 400)) > thresholds).mean()
    assert rate / 4 < rejected < rate * 1.3


@pytest.mark.parametrize(("scores", "bound"), [([1] * 2, 0.777), ([1] * 59, 0.05), ([1] * 19 + [3], 0.217), ([3], 1)])
def test_the_bound_is_clopper_and_pearsons(scores, bound):
    by_photo = {str(index): score for index, score in enumerate(scores)}
    product = Product(name="", tiles=1, good_scores=by_photo, fixed_threshold=2)
    assert false_reject_bound(product) == pytest.approx(bound, abs=0.001)

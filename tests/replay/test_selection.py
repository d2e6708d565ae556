import numpy as np
import pytest

from edge_clad.replay.augmentation import augment
from edge_clad.replay.selection import gss_order, herding_order
from tests.drawn import unseen


def test_each_herded_sample_is_the_one_that_brings_the_mean_closest():
    rows = np.random.default_rng(0).normal(3, 1, (30, 4))
    order = herding_order(rows)
    assert sorted(order) == list(range(30))
    for count in range(1, 20):
        gaps = {i: np.linalg.norm(rows[[*order[:count], i]].mean(0) - rows.mean(0)) for i in order[count:]}
        assert order[count] == min(gaps, key=gaps.get)


def test_gss_puts_gradients_that_repeat_another_last():
    gradients = np.array([[1, 0], [5, 0.1], [0, 1], [-1, 0], [0, 0.2]])
    assert gss_order(gradients) == [0, 3, 2, 1, 4]


def test_flips_go_the_way_they_are_named():
    view, rng = unseen(1)[:140, :280], np.random.default_rng(0)
    assert np.array_equal(augment(view, "vertical_flip", rng), view[::-1])
    assert np.array_equal(augment(view, "horizontal_flip", rng), view[:, ::-1])


@pytest.mark.parametrize("kind", ["resized_crop", "rotation"])
def test_crops_and_turns_keep_the_shape_and_differ_each_time(kind):
    view, rng = unseen(1)[:140, :280], np.random.default_rng(0)
    first, second = (augment(view, kind, rng) for _ in range(2))
    assert first.shape == view.shape
    assert not np.array_equal(first, view) and not np.array_equal(first, second)

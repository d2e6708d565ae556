from functools import cache

import cv2
import numpy as np
import pytest

from edge_clad.errors import StorageError
from edge_clad.parts.shape import ShapeModel
from tests.parts.scenes import cutout, locator, scene, stills


def silhouette(name, part):
    return locator(name).find(scene((part, 300, 180, 25)))[0].silhouette


@cache
def good(name):
    return [locator(name).find(each)[0].silhouette for each in stills(cutout(name), count=24)]


def model(name, *odd):
    return ShapeModel.fit([*good(name)[:12], *odd], locator(name).has_pose)


def broken(name):
    part = cutout(name).copy()
    part[:, {"bracket": 72, "biscuit": 86}[name] :, 3] = 0
    return silhouette(name, part)


@pytest.mark.parametrize("name", ["bracket", "biscuit"])
def test_a_broken_or_small_part_stands_well_apart_from_good_ones_with_their_shadows(name):
    shape = model(name)
    assert max(map(shape.score, good(name)[12:])) < 3
    assert shape.score(broken(name)) > 6
    assert shape.score(silhouette(name, cv2.resize(cutout(name), None, fx=0.92, fy=0.92))) > 5


def test_the_map_peaks_where_the_limb_is_missing():
    deviation = model("bracket").deviation(broken("bracket"))
    peak = np.unravel_index(deviation.argmax(), deviation.shape)
    assert (locator("bracket").usual[peak], broken("bracket")[peak]) == (1, 0)


def test_a_glint_of_the_belts_colour_that_just_reaches_the_edge_is_not_a_missing_piece():
    glinting = cutout("bracket").copy()
    glinting[20:70, 29:42, 3] = glinting[42:47, 20:30, 3] = 0
    assert model("bracket").score(silhouette("bracket", glinting)) < 4


def test_a_bad_part_among_the_good_does_not_blind_it():
    assert model("bracket", broken("bracket")).score(broken("bracket")) > 6


@pytest.mark.parametrize("name", ["bracket", "biscuit"])
def test_bytes_give_the_same_map(name):
    shape = model(name)
    assert np.array_equal(
        ShapeModel.from_bytes(shape.to_bytes()).deviation(broken(name)), shape.deviation(broken(name))
    )
    with pytest.raises(StorageError, match="shape model is damaged"):
        ShapeModel.from_bytes(b"")

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from edge_clad.imaging.overlay import draw_overlay
from edge_clad.imaging.regions import Region, find_regions
from edge_clad.imaging.views import resize, tile_windows, view_shape

sides = st.integers(8, 3000)


@pytest.mark.parametrize(
    ("photo", "view"), [((900, 900), (336, 336)), ((3000, 4000), (294, 392)), ((1920, 1080), (448, 252))]
)
def test_a_view_keeps_the_aspect_ratio(photo, view):
    assert view_shape(*photo, 336, 14) == view


@given(sides, sides)
def test_a_view_of_any_photo_costs_about_the_same(height, width):
    rows, columns = view_shape(height, width, 336, 14)
    assert rows % 14 == columns % 14 == 0
    assert 0.4 <= rows * columns / 336**2 <= 2


@pytest.mark.parametrize("column", range(1000, 1008))
def test_a_one_pixel_scratch_survives_shrinking(column):
    image = np.zeros((2048, 2047, 3), np.uint8)
    image[:, column] = 255
    assert resize(image, 256, 256)[0, :, 0].sum() >= 30


@given(sides, sides, st.integers(1, 8))
def test_tiles_are_equal_and_cover_the_photo(height, width, tiles):
    covered, windows = np.zeros((height, width), bool), tile_windows(height, width, tiles)
    for window in windows:
        covered[window] = True
    assert covered.all()
    assert len({covered[window].shape for window in windows}) == 1
    assert len(windows) <= tiles**2


def test_regions_are_in_source_pixels_worst_first():
    anomaly_map = np.zeros((10, 20), np.float32)
    anomaly_map[1:3, 2:5], anomaly_map[9, 19] = 2, 3
    assert find_regions(anomaly_map, 1, 100, 400) == (Region(380, 90, 20, 10, 3), Region(40, 10, 60, 20, 2))


def test_the_colour_scale_is_tied_to_the_threshold():
    grey, anomaly_map = np.full((20, 20, 3), 100, np.uint8), np.full((20, 20), 1.0, np.float32)
    assert np.array_equal(draw_overlay(grey, anomaly_map, 1.3, outline=False), grey)
    assert draw_overlay(grey, anomaly_map, 0.5, outline=False)[10, 10].tolist() == pytest.approx(
        [177.5, 50, 50], abs=0.5
    )


@pytest.mark.parametrize("hot", [np.s_[5, 7], np.s_[3:200, 9], np.s_[199, :], np.s_[30:150, 2:5]])
def test_exactly_what_is_hot_is_tinted(hot):
    grey, anomaly_map = np.full((200, 20, 3), 100, np.uint8), np.zeros((200, 20), np.float32)
    anomaly_map[hot] = 2
    assert np.array_equal((draw_overlay(grey, anomaly_map, 1, outline=False) != grey).any(axis=2), anomaly_map > 0)

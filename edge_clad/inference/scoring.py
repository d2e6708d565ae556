"""One photo's map and score under one product. Calibration and inspection share this code."""

from collections.abc import Callable, Sequence

import cv2
import numpy as np

from edge_clad.imaging.files import Pixels
from edge_clad.imaging.regions import AnomalyMap
from edge_clad.imaging.views import tile_windows
from edge_clad.inference.graphs import Encoder, Floats, make_view
from edge_clad.settings import Settings

_TOP_SHARE = 0.001


def map_score(anomaly_map: AnomalyMap) -> float:
    """The mean of the map's highest values. NaN if any value is."""
    count = max(1, round(anomaly_map.size * _TOP_SHARE))
    return float(np.partition(anomaly_map.ravel(), -count)[-count:].mean())


def encode_tiles(image: Pixels, tiles: int, encoder: Encoder, settings: Settings) -> list[Floats]:
    windows = tile_windows(image.shape[0], image.shape[1], tiles)
    return [encoder(make_view(image[window], settings)).features for window in windows]


def score_tiles(
    features: Sequence[Floats], network: Callable[[Floats], AnomalyMap], height: int, width: int, tiles: int
) -> tuple[AnomalyMap, float]:
    """One coarse map over the whole photo, and the score of its worst tile."""
    maps = [network(tile) for tile in features]
    score = float(np.max([map_score(tile) for tile in maps]))
    if len(maps) == 1:
        return maps[0], score
    windows = tile_windows(height, width, tiles)
    zoom = maps[0].shape[0] / (windows[0][0].stop - windows[0][0].start)
    joined = np.zeros((round(height * zoom), round(width * zoom)), np.float32)
    for window, tile in zip(windows, maps, strict=True):
        rows, columns = (slice(round(span.start * zoom), round(span.stop * zoom)) for span in window)
        part = joined[rows, columns]
        np.maximum(part, cv2.resize(tile, (part.shape[1], part.shape[0])), out=part)
    return joined, score

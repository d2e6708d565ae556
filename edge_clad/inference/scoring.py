"""One photo's map and score under one product. Calibration and inspection share this code."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from edge_clad.detectors.interface import Detector
from edge_clad.imaging.files import Pixels
from edge_clad.imaging.masks import Watched, decode_watched
from edge_clad.imaging.regions import AnomalyMap
from edge_clad.imaging.views import Window, tile_windows
from edge_clad.runtime.graphs import Adapter, Encoder, Floats, Network, load_adapter
from edge_clad.storage.manifest import Product, ReadBlob, Tile

TOP_SHARE = 0.001


def map_score(anomaly_map: AnomalyMap) -> float:
    """The mean of the map's highest values. NaN if any value is."""
    count = max(1, round(anomaly_map.size * TOP_SHARE))
    return float(np.partition(anomaly_map.ravel(), -count)[-count:].mean())


def encode_tiles(image: Pixels, tiles: int, encoder: Encoder, detector: Detector) -> list[Floats]:
    windows = tile_windows(image.shape[0], image.shape[1], tiles)
    return [encoder(detector.view(image[window])).features for window in windows]


@dataclass(frozen=True)
class Scorer:
    """One product's models, loaded. Its scores are raw: not yet divided by the product's typical score."""

    network: Network
    adapter: Adapter
    watched: Watched | None
    tiles: int

    @classmethod
    def load(cls, product: Product, network: Network, read: ReadBlob) -> "Scorer":
        watched = decode_watched(read(product.ignore)) if product.ignore else None
        return cls(network, load_adapter(read(product.adapter)), watched, product.tiles)

    def of_reference(self, features: Floats) -> float:
        """Without the mask, which may change at any time."""
        return map_score(self.network(features, self.adapter))

    def of_view(self, features: Floats, tile: Tile | None = None) -> float:
        """The mask holds for a tiled product only where it is known which tile the view shows."""
        watched = self.watched if self.tiles == 1 else None
        if tile and self.watched is not None:
            height, width, index = tile
            watched = _part(self.watched, tile_windows(height, width, self.tiles)[index], height, width)
        return map_score(self.network(features, self.adapter, watched))

    def of_photo(self, features: Sequence[Floats], height: int, width: int) -> tuple[AnomalyMap, float]:
        """From each tile's features: one coarse map over the whole photo, and the score of its worst tile."""
        windows = tile_windows(height, width, self.tiles)
        maps = []
        for tile, window in zip(features, windows, strict=True):
            watched = None if self.watched is None else _part(self.watched, window, height, width)
            maps.append(self.network(tile, self.adapter, watched))
        score = float(np.max([map_score(tile) for tile in maps]))
        if len(maps) == 1:
            return maps[0], score
        zoom = maps[0].shape[0] / (windows[0][0].stop - windows[0][0].start)
        joined = np.zeros((round(height * zoom), round(width * zoom)), np.float32)
        for window, tile in zip(windows, maps, strict=True):
            part = _part(joined, window, height, width)
            np.maximum(part, cv2.resize(tile, (part.shape[1], part.shape[0])), out=part)
        return joined, score


def _part(layer: AnomalyMap, window: Window, height: int, width: int) -> AnomalyMap:
    """What lies under a window of the photo, in a layer of another size that covers the photo."""
    rows, columns = (
        slice(start := min(round(span.start * zoom), cells - 1), max(start + 1, round(span.stop * zoom)))
        for span, cells, zoom in zip(window, layer.shape, np.divide(layer.shape, (height, width)), strict=True)
    )
    return layer[rows, columns]

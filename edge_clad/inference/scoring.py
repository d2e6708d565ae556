"""One part's map and score under one product, from all the evidence. Calibration and inspection share this code."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from edge_clad.detectors.interface import Case
from edge_clad.imaging.files import Pixels
from edge_clad.imaging.masks import Watched, fitted
from edge_clad.imaging.regions import AnomalyMap, map_score
from edge_clad.imaging.views import Window, tile_windows
from edge_clad.inference.framing import Framing, placement_of
from edge_clad.parts import Found, Frame
from edge_clad.parts.frame import Array
from edge_clad.parts.shape import ShapeModel
from edge_clad.runtime.graphs import EVIDENCE, Adapter, Encoded, Encoder, Network, load_adapter
from edge_clad.storage.manifest import Origin, Placement, ReadBlob

_PLAIN_SHARE = 0.7


class Scored(NamedTuple):
    anomaly_map: AnomalyMap
    """Over the picture: the frame, or the part's crop."""
    score: float
    by_evidence: dict[str, float]
    """What each kind of evidence would score alone."""

    def reason(self, threshold: float) -> str:
        """The plainest evidence that rejects the part by itself. Any flaw upsets the surface and the layout too."""
        surface, colour = (self.by_evidence.get(kind, 0) for kind in ("surface", "colour"))
        for kind in ("shape", "colour"):
            if self.by_evidence.get(kind, 0) > max(threshold, _PLAIN_SHARE * surface):
                return kind
        highest = max(self.by_evidence, key=self.by_evidence.__getitem__)
        return "colour" if highest == "layout" and colour > surface else highest


@dataclass(frozen=True)
class Scorer:
    """One product's models, loaded. Its scores are raw: not yet divided by the product's typical score."""

    framing: Framing
    network: Network
    adapter: Adapter
    shape: ShapeModel | None

    @classmethod
    def load(cls, framing: Framing, network: Network, read: ReadBlob) -> "Scorer":
        located = framing.product.located
        shape = ShapeModel.from_bytes(read(located.shape)) if located and located.shape else None
        return cls(framing, network, load_adapter(read(framing.product.adapter)), shape)

    def of_part(self, frame: Frame, found: Found | None, whole: Encoded, encoder: Encoder) -> Scored:
        """`whole` is the encoded view. A tiled product's tiles are encoded here."""
        framing = self.framing
        watched = framing.watched(placement_of(found, frame))
        if framing.product.tiles == 1:
            scored = self.of_view(Case(whole, watched))
        else:
            scored = self.of_tiles(framing.picture(frame, found), watched, encoder)
        if not found or not self.shape:
            return scored
        outline = self.of_outline(frame, found)
        joined = np.maximum(scored.anomaly_map, cv2.resize(outline.anomaly_map, scored.anomaly_map.shape[::-1]))
        return Scored(joined, max(scored.score, outline.score), scored.by_evidence | outline.by_evidence)

    def of_view(self, case: Case) -> Scored:
        reading = self.network.read(case.encoded, self.adapter, case.watched)
        share = self.framing.product.top_share
        alone = {kind: map_score(own, share) for kind, own in zip(EVIDENCE, reading.evidence, strict=False)}
        return Scored(reading.anomaly_map, map_score(reading.anomaly_map, share), alone)

    def of_tiles(self, picture: Pixels, watched: Watched | None, encoder: Encoder) -> Scored:
        """One coarse map over the whole picture, and the score of its worst tile."""
        height, width = picture.shape[:2]
        windows = tile_windows(height, width, self.framing.product.tiles)
        tiles = [
            self.of_view(Case(encoder(self.framing.detector.view(picture[each])), _under(watched, each, height, width)))
            for each in windows
        ]
        worst = tiles[int(np.argmax([tile.score for tile in tiles]))]
        return worst._replace(anomaly_map=_joined([tile.anomaly_map for tile in tiles], windows, height, width))

    def of_outline(self, frame: Frame, found: Found | None) -> Scored:
        """By the shape alone, which needs no network. With nothing found, as if all of the part were missing."""
        return self.of_silhouette(found.silhouette if found else None, placement_of(found, frame))

    def of_silhouette(self, silhouette: Array | None, placement: Placement | None) -> Scored:
        located = self.framing.product.located
        if not (self.shape and located):
            raise ValueError("only a located product has an outline")
        deviation = self.shape.deviation(np.zeros_like(self.shape.mean) if silhouette is None else silhouette)
        deviation = deviation * fitted(self.framing.unmasked(placement), *deviation.shape)
        score = float(deviation.max()) * located.shape_gain
        return Scored(deviation * located.shape_gain, score, {"shape": score})

    def case(self, view: Pixels, origin: Origin | None, encoder: Encoder) -> Case:
        """Of a stored sample."""
        footprint = self.framing.footprint if self.framing.product.tiles == 1 else None
        return Case(encoder(view, footprint), self.watched_of(origin))

    def watched_of(self, origin: Origin | None) -> Watched | None:
        """A mask holds for a stored tile, or for a part that may lie anywhere, only if its origin is known."""
        product = self.framing.product
        watched = self.framing.watched((origin and origin.placement) or self.framing.usual_placement)
        if product.tiles == 1:
            return watched
        if not (origin and origin.tile):
            return None
        height, width, index = origin.tile
        return _under(watched, tile_windows(height, width, product.tiles)[index], height, width)


def _joined(maps: Sequence[AnomalyMap], windows: Sequence[Window], height: int, width: int) -> AnomalyMap:
    zoom = maps[0].shape[0] / (windows[0][0].stop - windows[0][0].start)
    joined = np.zeros((round(height * zoom), round(width * zoom)), np.float32)
    for window, tile in zip(windows, maps, strict=True):
        part = joined[_cells(joined, window, height, width)]
        np.maximum(part, cv2.resize(tile, (part.shape[1], part.shape[0])), out=part)
    return joined


def _under(watched: Watched | None, window: Window, height: int, width: int) -> Watched | None:
    return None if watched is None else watched[_cells(watched, window, height, width)]


def _cells(layer: AnomalyMap, window: Window, height: int, width: int) -> Window:
    """What lies under a window of the picture, in a layer of another size that covers the picture."""
    rows, columns = (
        slice(start := min(round(span.start * zoom), cells - 1), max(start + 1, round(span.stop * zoom)))
        for span, cells, zoom in zip(window, layer.shape, np.divide(layer.shape, (height, width)), strict=True)
    )
    return rows, columns

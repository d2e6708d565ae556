"""Recognise the product, score the part and give the verdict."""

import math
import os
import time
from functools import cache
from typing import NamedTuple

from edge_clad.errors import EdgeCladError, ImageError
from edge_clad.imaging.files import Pixels, Source, read_image
from edge_clad.imaging.regions import AnomalyMap, Region, find_regions
from edge_clad.imaging.views import is_blank
from edge_clad.inference.graphs import Encoder, Floats, Network, load_adapter, make_view
from edge_clad.inference.inspection import Inspection, Verdict
from edge_clad.inference.recognition import Recogniser
from edge_clad.inference.scoring import encode_tiles, score_tiles
from edge_clad.inference.thresholds import threshold_of
from edge_clad.storage.database import Reader
from edge_clad.storage.manifest import Product

# Another product has to explain the part this much better than the expected one to be preferred,
# or two names for one part would reject each other at random.
_BENEFIT_OF_DOUBT = 1.1


class _Reading(NamedTuple):
    product: Product
    anomaly_map: AnomalyMap
    score: float


class Inspector:
    """One state of a station, held in memory. Several threads may use it at once."""

    def __init__(self, stored: Reader, threads: int) -> None:
        self.manifest = manifest = stored.manifest()
        if not manifest.models:
            raise EdgeCladError("this station knows no product yet: run `edge-clad learn --task NAME FOLDER`")
        self._settings = manifest.models.settings
        blobs = {digest: stored.blob(digest) for digest in manifest.inspection_blobs()}
        self._encoder = Encoder(blobs.pop(manifest.models.encoder), threads)
        self._network = cache(lambda digest: Network(blobs[digest], threads))
        self._adapter = cache(lambda digest: load_adapter(blobs[digest]))
        self._recogniser = Recogniser(manifest.products)
        self._thresholds = {product.name: threshold_of(product) for product in manifest.products}

    def inspect(self, source: Source, task: str | None = None) -> Inspection:
        started = time.perf_counter()
        expected = None if task is None else self.manifest.product(task)
        image = read_image(source)
        height, width = image.shape[:2]
        reading, recognised = self._read(image, expected)
        if not math.isfinite(reading.score):
            raise ImageError("the network's score for this image is not a number")

        threshold = self._thresholds[reading.product.name]
        verdict: Verdict = "unknown" if recognised is None else "defect"
        regions: tuple[Region, ...] = ()
        if recognised == reading.product.name and reading.score <= threshold:
            verdict = "good"
        else:
            whole_frame = Region(0, 0, width, height, reading.score)
            regions = find_regions(reading.anomaly_map, threshold, height, width) or (whole_frame,)
        return Inspection(
            verdict=verdict,
            image=path_of(source),
            task=task or recognised,
            recognised=recognised,
            score=reading.score,
            threshold=threshold,
            regions=regions,
            latency_ms=round((time.perf_counter() - started) * 1e3, 2),
            height=height,
            width=width,
            coarse_map=reading.anomaly_map,
        )

    def _read(self, image: Pixels, expected: Product | None) -> tuple[_Reading, str | None]:
        """The reading to report, and the name of the product that the photo really shows."""
        view = make_view(image, self._settings)
        whole = self._encoder(view)
        candidates, known = self._recogniser.candidates(whole.descriptor)
        features: dict[int, list[Floats]] = {1: [whole.features]}

        def read_as(product: Product) -> _Reading:
            if product.tiles not in features:
                features[product.tiles] = encode_tiles(image, product.tiles, self._encoder, self._settings)
            network, adapter = self._network(product.network), self._adapter(product.adapter)
            anomaly_map, score = score_tiles(
                features[product.tiles],
                lambda tile: network(tile, adapter),
                image.shape[0],
                image.shape[1],
                product.tiles,
            )
            return _Reading(product, anomaly_map / product.unit, score / product.unit)

        readings = [read_as(product) for product in candidates]
        best = min(readings, key=lambda each: each.score / (_BENEFIT_OF_DOUBT if each.product is expected else 1))
        recognised = best.product.name if known and not is_blank(view) else None
        if expected is None:
            return best, recognised
        return next((each for each in readings if each.product is expected), None) or read_as(expected), recognised


def path_of(source: Source) -> str | None:
    return os.fspath(source) if isinstance(source, str | os.PathLike) else None

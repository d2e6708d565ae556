"""Recognise the product, score the part and give the verdict."""

import math
import time
from collections.abc import Callable
from typing import NamedTuple

from edge_clad.detectors.registry import detector_for
from edge_clad.errors import ImageError
from edge_clad.imaging.files import Decoded, Pixels, Source, decode, path_of
from edge_clad.imaging.regions import AnomalyMap, Region, find_regions
from edge_clad.imaging.views import is_blank
from edge_clad.inference.engine import Engine
from edge_clad.inference.recognition import Recogniser
from edge_clad.inference.scoring import encode_tiles
from edge_clad.inference.status import model_id
from edge_clad.inference.thresholds import threshold_of
from edge_clad.results import InspectedPart, Inspection, Verdict
from edge_clad.runtime.graphs import Floats
from edge_clad.storage.manifest import Manifest, Product, ReadBlob

# Another product has to explain the part this much better than the expected one to be preferred,
# or two names for one part would reject each other at random.
_BENEFIT_OF_DOUBT = 1.25


class _Reading(NamedTuple):
    product: Product
    anomaly_map: AnomalyMap
    score: float
    recognised: str | None = None
    """The product that the picture really shows."""
    is_blank: bool = False


class _Stopwatch:
    def __init__(self) -> None:
        self.stages_ms: dict[str, float] = {}
        self._last = time.perf_counter()

    def lap(self, stage: str) -> None:
        last, self._last = self._last, time.perf_counter()
        self.stages_ms[stage] = self.stages_ms.get(stage, 0) + (self._last - last) * 1e3


class Inspector:
    """One state of a station, held in memory. Several threads may use it at once."""

    def __init__(self, manifest: Manifest, engine: Engine, read_blob: ReadBlob) -> None:
        self.manifest, self.engine, self._read_blob = manifest, engine, read_blob
        self._detector = detector_for(manifest.settings)
        self._recogniser = Recogniser(manifest.products)
        self._thresholds = {product.name: threshold_of(product) for product in manifest.products}
        self._model_ids = {product.name: model_id(manifest, product) for product in manifest.products}

    def prove(self) -> None:
        self.engine.prove(self.manifest, self._read_blob)

    def inspect(self, source: Source, task: str | None, read: Callable[[Source], Decoded] = decode) -> Inspection:
        watch = _Stopwatch()
        expected = None if task is None else self.manifest.product(task)
        decoded = read(source)
        watch.lap("decode")
        height, width = decoded.values.shape[:2]
        reading = self._read_at_its_depth(decoded, expected, watch)
        part = self._judge(reading, task, height, width)
        watch.lap("verdict")
        return Inspection(
            verdict=part.verdict,
            reason=part.reason,
            parts=(part,),
            image=path_of(source),
            task=part.task,
            recognised=reading.recognised,
            model=self._model_ids[reading.product.name],
            score=part.score,
            threshold=part.threshold,
            regions=part.regions,
            latency_ms=round(sum(watch.stages_ms.values()), 2),
            height=height,
            width=width,
            coarse_map=reading.anomaly_map,
            stages_ms=watch.stages_ms,
        )

    def _read_at_its_depth(self, decoded: Decoded, expected: Product | None, watch: _Stopwatch) -> _Reading:
        """How bright a 16-bit file is depends on its product, so it is tried at each depth that products have."""
        if not decoded.is_deep:
            return self._read(decoded.values, expected, watch)
        products, likely = [expected] if expected else self.manifest.products, decoded.likely_depth_bits()
        depths = sorted({product.depth_bits or likely for product in products})
        readings = {depth: self._read(decoded.pixels(depth), expected, watch) for depth in depths}
        fitting = [each for depth, each in readings.items() if depth == (each.product.depth_bits or likely)]
        if not fitting:
            return readings[depths[0]]._replace(recognised=None)
        return min(fitting, key=lambda each: (each.recognised is None, each.score))

    def _read(self, picture: Pixels, expected: Product | None, watch: _Stopwatch) -> _Reading:
        """Of one part's picture: as the expected product if there is one, else as the one that fits it best."""
        encoder, view = self.engine.encoder, self._detector.view(picture)
        watch.lap("resize")
        whole = encoder(view)
        candidates, known = self._recogniser.candidates(whole.descriptor)
        features: dict[int, list[Floats]] = {1: [whole.features]}

        def read_as(product: Product) -> _Reading:
            if product.tiles not in features:
                features[product.tiles] = encode_tiles(picture, product.tiles, encoder, self._detector)
            watch.lap("encoder")
            scorer = self.engine.scorer(product, self._read_blob)
            anomaly_map, score = scorer.of_photo(features[product.tiles], *picture.shape[:2])
            watch.lap("network")
            return _Reading(product, anomaly_map / product.typical_score, score / product.typical_score)

        readings = [read_as(product) for product in candidates]
        best = min(readings, key=lambda each: each.score / (_BENEFIT_OF_DOUBT if each.product is expected else 1))
        reading = next((each for each in readings if each.product is expected), None)
        reading = reading or (read_as(expected) if expected else best)
        blank = is_blank(view)
        return reading._replace(recognised=best.product.name if known and not blank else None, is_blank=blank)

    def _judge(self, reading: _Reading, task: str | None, height: int, width: int) -> InspectedPart:
        if not math.isfinite(score := reading.score):
            raise ImageError("the network's score for this image is not a number")
        threshold, recognised = self._thresholds[reading.product.name], reading.recognised
        verdict: Verdict
        reason: str | None
        if recognised is None:
            verdict, reason = "unknown", "empty" if reading.is_blank else "stranger"
        elif recognised != reading.product.name:
            verdict, reason = "defect", "wrong_product"
        else:
            verdict, reason = ("good", None) if score <= threshold else ("defect", "surface")
        regions: tuple[Region, ...] = ()
        if reason:
            found = () if reading.is_blank else find_regions(reading.anomaly_map, threshold, height, width)
            regions = found or (Region(0, 0, width, height, score),)
        return InspectedPart(verdict, reason, task or recognised, score, threshold, regions, 0, 0, width, height)

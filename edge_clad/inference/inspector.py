"""Recognise the product, score the part and give the verdict."""

import math
import time
from collections.abc import Callable
from typing import NamedTuple

from edge_clad.errors import ImageError
from edge_clad.imaging.files import Pixels, Source, path_of, read_image
from edge_clad.imaging.regions import AnomalyMap, Region, find_regions
from edge_clad.imaging.views import is_blank
from edge_clad.inference.engine import Engine
from edge_clad.inference.graphs import Floats, make_view
from edge_clad.inference.recognition import Recogniser
from edge_clad.inference.scoring import encode_tiles
from edge_clad.inference.thresholds import threshold_of
from edge_clad.results import Inspection, Verdict
from edge_clad.storage.manifest import Manifest, Product

# Another product has to explain the part this much better than the expected one to be preferred,
# or two names for one part would reject each other at random.
_BENEFIT_OF_DOUBT = 1.25


class _Reading(NamedTuple):
    product: Product
    anomaly_map: AnomalyMap
    score: float


class _Stopwatch:
    def __init__(self) -> None:
        self.stages_ms: dict[str, float] = {}
        self._last = time.perf_counter()

    def lap(self, stage: str) -> None:
        last, self._last = self._last, time.perf_counter()
        self.stages_ms[stage] = self.stages_ms.get(stage, 0) + (self._last - last) * 1e3


class Inspector:
    """One state of a station, held in memory. Several threads may use it at once."""

    def __init__(self, manifest: Manifest, engine: Engine) -> None:
        self.manifest, self.engine = manifest, engine
        self._settings = manifest.require_models().settings
        self._recogniser = Recogniser(manifest.products)
        self._thresholds = {product.name: threshold_of(product) for product in manifest.products}

    def inspect(self, source: Source, task: str | None, read: Callable[[Source], Pixels] = read_image) -> Inspection:
        watch = _Stopwatch()
        expected = None if task is None else self.manifest.product(task)
        image = read(source)
        watch.lap("decode")
        height, width = image.shape[:2]
        reading, recognised = self._read(image, expected, watch)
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
        watch.lap("verdict")
        return Inspection(
            verdict=verdict,
            image=path_of(source),
            task=task or recognised,
            recognised=recognised,
            score=reading.score,
            threshold=threshold,
            regions=regions,
            latency_ms=round(sum(watch.stages_ms.values()), 2),
            height=height,
            width=width,
            coarse_map=reading.anomaly_map,
            stages_ms=watch.stages_ms,
        )

    def _read(self, image: Pixels, expected: Product | None, watch: _Stopwatch) -> tuple[_Reading, str | None]:
        """The reading to report, and the name of the product that the photo really shows."""
        encoder, view = self.engine.backend.encoder, make_view(image, self._settings)
        watch.lap("resize")
        whole = encoder(view)
        candidates, known = self._recogniser.candidates(whole.descriptor)
        features: dict[int, list[Floats]] = {1: [whole.features]}

        def read_as(product: Product) -> _Reading:
            if product.tiles not in features:
                features[product.tiles] = encode_tiles(image, product.tiles, encoder, self._settings)
            watch.lap("encoder")
            anomaly_map, score = self.engine.scorer(product).of_photo(features[product.tiles], *image.shape[:2])
            watch.lap("network")
            return _Reading(product, anomaly_map / product.unit, score / product.unit)

        readings = [read_as(product) for product in candidates]
        best = min(readings, key=lambda each: each.score / (_BENEFIT_OF_DOUBT if each.product is expected else 1))
        recognised = best.product.name if known and not is_blank(view) else None
        if expected is None:
            return best, recognised
        return next((each for each in readings if each.product is expected), None) or read_as(expected), recognised

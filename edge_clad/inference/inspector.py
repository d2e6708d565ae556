"""One state of a station, ready to give verdicts."""

import math
from collections.abc import Callable
from dataclasses import replace

from edge_clad.detectors.registry import detector_for
from edge_clad.errors import EdgeCladError
from edge_clad.imaging.files import Decoded, Pixels, Source, decode, path_of
from edge_clad.inference.engine import Engine
from edge_clad.inference.findings import Finding, FrameReader, Stopwatch
from edge_clad.inference.framing import Framing
from edge_clad.inference.recognition import Recogniser
from edge_clad.inference.scene import Scene
from edge_clad.inference.scoring import Scorer
from edge_clad.inference.status import model_id
from edge_clad.inference.thresholds import threshold_of
from edge_clad.inference.verdicts import judge
from edge_clad.parts import Found, Frame, Locator
from edge_clad.results import Inspection
from edge_clad.storage.manifest import Manifest, Product, ReadBlob


class Inspector:
    """It is held in memory, and several threads may use it at once."""

    def __init__(self, manifest: Manifest, engine: Engine, read_blob: ReadBlob) -> None:
        self.manifest, self.engine, self.encoder, self._read_blob = manifest, engine, engine.encoder, read_blob
        self.located = [product for product in manifest.products if product.located]
        self.whole = [product for product in manifest.products if not product.located]
        self._detector = detector_for(manifest.settings)
        self._recognisers = {True: Recogniser(self.located), False: Recogniser(self.whole)}
        self._thresholds = {product.name: threshold_of(product) for product in manifest.products}
        self._model_ids = {product.name: model_id(manifest, product) for product in manifest.products}
        self._framings: dict[str, Framing] = {}
        self._likely: Product | None = None

    def prove(self) -> None:
        for product in self.manifest.products:
            self.scorer(product)

    def inspect(
        self, source: Source, task: str | None, read: Callable[[Source], Decoded] = decode, only: Found | None = None
    ) -> Inspection:
        """With `only`, one of `find_parts`' things, the rest of the frame is passed over."""
        watch = Stopwatch()
        expected = None if task is None else self.manifest.product(task)
        decoded = read(source)
        watch.lap("decode")
        result, speaker = judge(self._findings(decoded, expected, watch, only), task, *decoded.values.shape[:2])
        if not task and speaker.recognised and speaker.product.located and speaker.product is not self._likely:
            self._likely = speaker.product if self._overlooks_no_product(speaker.product) else None
        watch.lap("verdict")
        latency_ms, model = round(sum(watch.stages_ms.values()), 2), self._model_ids[speaker.product.name]
        return replace(result, image=path_of(source), model=model, latency_ms=latency_ms, stages_ms=watch.stages_ms)

    def find_parts(self, source: Source, task: str | None) -> list[Found]:
        expected = None if task is None else self.manifest.product(task)
        if not (expected.located if expected else self.located):
            raise EdgeCladError(
                f"{repr(task) if task else 'every product'} is judged as a whole frame, so it has no parts to find: "
                "learn it with --locate on and new photos"
            )
        decoded = decode(source)
        pixels = (
            decoded.pixels((expected or self.located[0]).depth_bits or decoded.likely_depth_bits())
            if decoded.is_deep
            else decoded.values
        )
        return Scene(FrameReader(Frame(pixels), self, Stopwatch()), expected).things()

    def recogniser(self, product: Product) -> Recogniser:
        return self._recognisers[bool(product.located)]

    def framing(self, product: Product) -> Framing:
        if product.name not in self._framings:
            self._framings[product.name] = Framing.load(product, self._detector, self._read_blob)
        return self._framings[product.name]

    def scorer(self, product: Product) -> Scorer:
        return self.engine.scorer(self.framing(product), self._read_blob)

    def threshold(self, product: Product) -> float:
        return self._thresholds[product.name]

    def _overlooks_no_product(self, product: Product) -> bool:
        """Only then may it be tried first and alone: a much smaller product's part would be dust to it."""
        own, *others = (self.framing(each).locator for each in (product, *self.located))
        return all(_shares(own)[0] < 0.3 * _shares(other)[1] for other in others if own and other)

    def _findings(
        self, decoded: Decoded, expected: Product | None, watch: Stopwatch, only: Found | None
    ) -> list[Finding]:
        """How bright a 16-bit file is depends on its product, so it is tried at each depth that products have."""

        def findings(pixels: Pixels, likely: Product | None = None) -> list[Finding]:
            return Scene(FrameReader(Frame(pixels), self, watch, only), expected).findings(likely)

        if not decoded.is_deep:
            return findings(decoded.values, self._likely)
        products, likely = [expected] if expected else self.manifest.products, decoded.likely_depth_bits()
        depths = sorted({product.depth_bits or likely for product in products})
        tried = {depth: findings(decoded.pixels(depth)) for depth in depths}
        fitting = [
            own for depth, own in tried.items() if all(depth == (each.product.depth_bits or likely) for each in own)
        ]
        if not fitting:
            return [each._replace(recognised=None) for each in tried[depths[0]]]
        return min(fitting, key=lambda own: min((each.recognised is None, each.score) for each in own))


def _shares(locator: Locator) -> tuple[float, float]:
    """Of the frame: the area up to which a thing is dust, and that of the smallest good part."""
    unit = locator.step**2 / math.prod(locator.backgrounds[0].frame_px)
    return unit * locator.dust, unit * locator.appearance.areas[0]

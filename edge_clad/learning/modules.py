"""The paper's two modules, detector and codec, as the settings choose them. A benchmark may bring its own."""

from collections.abc import Mapping

from edge_clad.detectors.features.detector import FeatureDetector
from edge_clad.detectors.pixels.detector import PixelDetector
from edge_clad.detectors.pixels.scale import ScaleCodec
from edge_clad.inference.graphs import Encoder
from edge_clad.learning.detector import Detector
from edge_clad.learning.workbench import Workbench
from edge_clad.replay.codecs import Codec, plain_codec


class Modules:
    def codec(self, weights: bytes | None, bench: Workbench) -> Codec:
        return ScaleCodec(weights, bench) if bench.settings.replay == "scale" else plain_codec(bench.settings)

    def detector(
        self, encoder: Encoder, checkpoint: bytes | None, adapters: Mapping[str, bytes], bench: Workbench
    ) -> Detector:
        if bench.settings.detector == "pixels":
            return PixelDetector(encoder, checkpoint, bench)
        return FeatureDetector(encoder, checkpoint, adapters, bench)

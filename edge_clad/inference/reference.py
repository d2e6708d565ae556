"""What the models make of one drawn picture. A provider has to agree with that before it gives a verdict."""

from functools import cache
from typing import NamedTuple

import numpy as np
import safetensors.numpy

from edge_clad.detectors.interface import Case
from edge_clad.detectors.registry import detector_for
from edge_clad.devices.profiles import Precision
from edge_clad.errors import ProviderError
from edge_clad.imaging.drawn import Part
from edge_clad.imaging.files import Pixels
from edge_clad.inference.framing import Framing
from edge_clad.inference.scoring import Scorer
from edge_clad.runtime.graphs import MAX_FEATURE_ERROR, Encoded, Encoder, Floats, Network, feature_error, patch_colours
from edge_clad.storage.database import Writer
from edge_clad.storage.manifest import Manifest, Product

_MAX_SCORE_ERROR = 0.02


class Reference(NamedTuple):
    view: Pixels
    features: Floats
    """From the float encoder, on the CPU of the machine that learned."""

    @classmethod
    def load(cls, data: bytes) -> "Reference":
        arrays = safetensors.numpy.load(data)
        return cls(arrays["view"], arrays["features"].astype(np.float32))

    def check_encoder(self, encoder: Encoder, precision: Precision) -> None:
        if not (error := feature_error(encoder(self.view).features, self.features)) <= MAX_FEATURE_ERROR[precision]:
            raise ProviderError(f"its features differ from the stored reference by {error:.0%}")

    def score(self, scorer: Scorer) -> float:
        """Without the masks, which may change at any time."""
        encoded = Encoded(self.features, self.features.mean(axis=(0, 1, 2)), patch_colours(self.view, self.features))
        return scorer.of_view(Case(encoded, None)).score

    def check_score(self, scorer: Scorer) -> None:
        score, product = self.score(scorer), scorer.framing.product
        if product.reference_score and not (error := abs(score / product.reference_score - 1)) <= _MAX_SCORE_ERROR:
            raise ProviderError(f"its score for {product.name!r} differs from the stored reference by {error:.0%}")


def with_reference(stored: Writer, manifest: Manifest, threads: int) -> Manifest:
    """Work out whatever is missing: the reference itself, and the scores of products whose models changed."""
    models = manifest.require_models()
    if not (digest := models.reference):
        view = detector_for(models.settings).small_view(Part(1).photo(np.random.default_rng(0))[0])
        exact = Encoder(stored.blob(models.float_encoder), threads)(view).features
        digest = stored.add_blob(safetensors.numpy.save({"view": view, "features": exact.astype(np.float16)}))
    reference, detector = Reference.load(stored.blob(digest)), detector_for(models.settings)
    network = cache(lambda network: Network(stored.blob(network), threads))

    def scored(product: Product) -> Product:
        score = reference.score(
            Scorer.load(Framing.load(product, detector, stored.blob), network(product.network), stored.blob)
        )
        return product.model_copy(update={"reference_score": score})

    missing = [product for product in manifest.products if product.network and product.reference_score is None]
    manifest = manifest.model_copy(update={"models": models.model_copy(update={"reference": digest})})
    return manifest.with_products(map(scored, missing))

"""What the models make of one drawn picture. A provider has to agree with that before it gives a verdict."""

from typing import NamedTuple

import numpy as np
import safetensors.numpy

from edge_clad.devices.profiles import Precision
from edge_clad.errors import ProviderError
from edge_clad.imaging.files import Pixels
from edge_clad.inference.graphs import Encoder, Floats
from edge_clad.storage.manifest import Product

# As a share of the features' variance over the view. Sound int8 stays under a third of its limit,
# and the other limit leaves room for a GPU's half precision.
MAX_FEATURE_ERROR: dict[Precision, float] = {"int8": 0.35, "fp32": 0.01}
_MAX_SCORE_ERROR = 0.02


def feature_error(features: Floats, exact: Floats) -> float:
    return float(np.square(features - exact).mean() / exact.var((1, 2)).mean())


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

    def check_score(self, score: float, product: Product) -> None:
        if product.reference_score and not (error := abs(score / product.reference_score - 1)) <= _MAX_SCORE_ERROR:
            raise ProviderError(f"its score for {product.name!r} differs from the stored reference by {error:.0%}")

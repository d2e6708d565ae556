"""The two graphs that every detector exports, running in ONNX Runtime."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray

from edge_clad.devices.profiles import Precision, Provider
from edge_clad.imaging.files import Pixels
from edge_clad.imaging.masks import Watched, fitted
from edge_clad.imaging.regions import AnomalyMap
from edge_clad.runtime.providers import Session

Floats = NDArray[np.float32]
Adapter = Mapping[str, Floats]
"""A product's own inputs to the shared network."""

# As a share of the features' variance over the view. Sound int8 stays under a third of its limit,
# and the other limit leaves room for a GPU's half precision.
MAX_FEATURE_ERROR: dict[Precision, float] = {"int8": 0.35, "fp32": 0.01}


class Encoded(NamedTuple):
    features: Floats
    """(1, rows, columns, channels)."""
    descriptor: Floats
    """Sums the whole view up, to recognise the product."""


class Encoder:
    """The frozen first half, which is the same for all products."""

    def __init__(self, graph: bytes, threads: int, provider: Provider = "cpu") -> None:
        self._session = Session(graph, threads, provider)

    def __call__(self, view: Pixels) -> Encoded:
        return Encoded(*self._session.run(["features", "descriptor"], {"view": view}))


class Network:
    """The learned second half, from features to a coarse anomaly map."""

    def __init__(self, graph: bytes, threads: int, provider: Provider = "cpu") -> None:
        self._session = Session(graph, threads, provider)

    def __call__(self, features: Floats, adapter: Adapter, watched: Watched | None = None) -> AnomalyMap:
        """The map is zero where the view is not watched."""
        inputs = {"features": features, **adapter}
        if "watched" in self._session.inputs:
            # Given to the graph, which would else spread an ignored patch's error over its surroundings.
            inputs["watched"] = fitted(watched, *features.shape[1:3])[None, ..., None]
        (anomaly_map,) = self._session.run(["anomaly_map"], inputs)
        return anomaly_map if watched is None else anomaly_map * (fitted(watched, *anomaly_map.shape) > 0.5)


def load_adapter(data: bytes) -> Adapter:
    return {name: array.astype(np.float32) for name, array in safetensors.numpy.load(data).items()}


def feature_error(features: Floats, exact: Floats) -> float:
    return float(np.square(features - exact).mean() / exact.var((1, 2)).mean())

"""The two graphs that every detector exports, running in ONNX Runtime."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import cv2
import numpy as np
import safetensors.numpy
import zstandard
from numpy.typing import NDArray

from edge_clad.devices.profiles import Precision, Provider
from edge_clad.imaging.files import Pixels
from edge_clad.imaging.masks import Watched, fitted
from edge_clad.imaging.regions import AnomalyMap
from edge_clad.runtime.providers import Session
from edge_clad.settings import PATCH_PX

EVIDENCE = ("surface", "colour", "layout")

Floats = NDArray[np.float32]
Adapter = Mapping[str, Floats]
"""A product's own inputs to the shared network."""

# As a share of the features' variance over the view. Sound int8 stays under a third of its limit,
# and the other limit leaves room for a GPU's half precision.
MAX_FEATURE_ERROR: dict[Precision, float] = {"int8": 0.35, "fp32": 0.01}

_LEAST_PACKED = 4096
_STEP = ".step"


class Encoded(NamedTuple):
    features: Floats
    """(1, rows, columns, channels)."""
    descriptor: Floats
    """Sums the whole view up, to recognise the product."""
    colours: Floats
    """(1, rows, columns, 3): each patch's mean, from 0 to 255."""


class Reading(NamedTuple):
    anomaly_map: AnomalyMap
    evidence: Floats
    """(kinds, rows, columns): a map for each of the first so many of `EVIDENCE`."""
    residuals: Floats
    """(rows, columns, channels), on the grid of patches. Empty unless asked for."""


class Encoder:
    """The frozen first half, which is the same for all products."""

    def __init__(self, graph: bytes, threads: int, provider: Provider = "cpu") -> None:
        self._session = Session(graph, threads, provider)

    def __call__(self, view: Pixels, footprint: Watched | None = None) -> Encoded:
        """`footprint` has a cell for each patch. Where it is 0 the features are 0, and cost nothing."""
        inputs = {"view": view}
        if "kept" in self._session.inputs:
            patches = view.shape[0] * view.shape[1] // PATCH_PX**2
            inputs["kept"] = np.arange(patches) if footprint is None else np.flatnonzero(footprint)
        features, descriptor = self._session.run(["features", "descriptor"], inputs)
        if footprint is not None and "kept" not in inputs:
            features *= footprint[..., None]
        return Encoded(features, descriptor, patch_colours(view, features))


class Network:
    """The learned second half, from features to a coarse anomaly map."""

    def __init__(self, graph: bytes, threads: int, provider: Provider = "cpu") -> None:
        self._session = Session(graph, threads, provider)

    def __call__(self, encoded: Encoded, adapter: Adapter, watched: Watched | None = None) -> AnomalyMap:
        return self.read(encoded, adapter, watched).anomaly_map

    def read(
        self, encoded: Encoded, adapter: Adapter, watched: Watched | None = None, with_residuals: bool = False
    ) -> Reading:
        """The maps are zero where the view is not watched."""
        # The graph gets the mask too, or it would spread an ignored patch's error over its surroundings.
        cells = fitted(watched, *encoded.features.shape[1:3])[None, ..., None]
        offered = {
            "features": encoded.features.astype(np.float32, copy=False),
            "colours": encoded.colours,
            "watched": cells,
            **adapter,
        }
        inputs = {name: offered[name] for name in self._session.inputs}
        names = ["anomaly_map", *["evidence"] * ("evidence" in self._session.outputs), *["residuals"] * with_residuals]
        outputs = dict(zip(names, self._session.run(names, inputs), strict=True))
        anomaly_map = outputs["anomaly_map"]
        counts = np.float32(1) if watched is None else fitted(watched, *anomaly_map.shape) > 0.5
        evidence = outputs.get("evidence", anomaly_map[None])
        return Reading(anomaly_map * counts, evidence * counts, outputs.get("residuals", np.zeros(0, np.float32)))


def patch_colours(view: Pixels, features: Floats) -> Floats:
    return cv2.resize(view, features.shape[2:0:-1], interpolation=cv2.INTER_AREA)[None].astype(np.float32)


def save_adapter(adapter: Adapter, steps: Mapping[str, Floats]) -> bytes:
    """Large matrices are rounded and compressed. A column gets 8 bits, or fewer if it has a larger step in `steps`."""
    stored: dict[str, NDArray[Any]] = {}
    for name, array in adapter.items():
        if array.ndim != 2 or array.size < _LEAST_PACKED:
            stored[name] = np.ascontiguousarray(array, np.float32 if array.ndim <= 2 else np.float16)
            continue
        step = np.maximum(steps.get(name, 0), np.abs(array).max(0) / 126 + 1e-6).astype(np.float16)
        levels = np.rint(array / step.astype(np.float32)).clip(-127, 127).astype(np.int8)
        stored |= {name: np.frombuffer(zstandard.compress(levels.tobytes(), 1), np.uint8), name + _STEP: step}
    return safetensors.numpy.save(stored)


def load_adapter(data: bytes) -> Adapter:
    arrays = safetensors.numpy.load(data)
    for name in [name.removesuffix(_STEP) for name in arrays if name.endswith(_STEP)]:
        step = arrays.pop(name + _STEP).astype(np.float32)
        arrays[name] = np.frombuffer(zstandard.decompress(arrays[name].data), np.int8).reshape(-1, len(step)) * step
    return {name: array.astype(np.float32, copy=False) for name, array in arrays.items()}


def feature_error(features: Floats, exact: Floats) -> float:
    return float(np.square(features - exact).mean() / exact.var((1, 2)).mean())

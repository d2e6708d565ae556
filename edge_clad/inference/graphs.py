"""The two graphs that every detector exports, running in ONNX Runtime."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import onnxruntime
import safetensors.numpy
from numpy.typing import NDArray

from edge_clad.imaging.files import Pixels
from edge_clad.imaging.regions import AnomalyMap
from edge_clad.imaging.views import resize, view_shape
from edge_clad.settings import PATCH_PX, PIX2PIX_SIDE_PX, Settings

Floats = NDArray[np.float32]
Adapter = Mapping[str, Floats]
"""A product's own inputs to the shared network."""


class Encoded(NamedTuple):
    features: Floats
    """(1, rows, columns, channels)."""
    descriptor: Floats
    """Sums the whole view up, to recognise the product."""


def make_view(image: Pixels, settings: Settings) -> Pixels:
    if settings.detector == "pixels":
        return resize(image, PIX2PIX_SIDE_PX, PIX2PIX_SIDE_PX)
    return resize(image, *view_shape(image.shape[0], image.shape[1], settings.side_px, PATCH_PX))


def open_session(graph: bytes, threads: int) -> Any:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    # Two sessions take turns: one's idle threads must not spin on the cores that the other needs.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    session = onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])
    session.disable_fallback()
    return session


class Encoder:
    """The frozen first half, which is the same for all products."""

    def __init__(self, graph: bytes, threads: int) -> None:
        self._session = open_session(graph, threads)

    def __call__(self, view: Pixels) -> Encoded:
        return Encoded(*self._session.run(["features", "descriptor"], {"view": view}))


class Network:
    """The learned second half, from features to a coarse anomaly map."""

    def __init__(self, graph: bytes, threads: int) -> None:
        self._session = open_session(graph, threads)

    def __call__(self, features: Floats, adapter: Adapter) -> AnomalyMap:
        return self._session.run(["anomaly_map"], {"features": features, **adapter})[0]


def load_adapter(data: bytes) -> Adapter:
    return {name: array.astype(np.float32) for name, array in safetensors.numpy.load(data).items()}

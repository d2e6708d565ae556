"""Work that a small life would repeat hundreds of times is done once. Results stay the same; timings mean nothing."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from functools import lru_cache
from pathlib import Path
from typing import Any
from unittest import mock

from benchmarks.feature_cache import cached_features
from edge_clad.detectors.features import inspecting, trainer
from edge_clad.runtime import graphs, providers
from edge_clad.training.export import save_weights


@contextmanager
def shortcuts(features: Path | None) -> Iterator[None]:
    """A graph is loaded once, and the same weights are exported once. `features` is a folder that keeps those."""
    exported: dict[bytes, bytes] = {}

    def export_once(model: inspecting.Inspecting, *rest: Any) -> bytes:
        if (weights := save_weights(model.inpainter)) not in exported:
            exported[weights] = inspecting.export_network(model, *rest)
        return exported[weights]

    with (
        mock.patch.object(graphs, "Session", lru_cache(8)(providers.Session)),
        mock.patch.object(trainer, "export_network", export_once),
        cached_features(features) if features else nullcontext(),
    ):
        yield

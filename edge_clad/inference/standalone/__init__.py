"""One product as one ONNX graph, from an RGB photo of any size to its map and score. It needs onnx, not torch."""

from pathlib import Path

from edge_clad.detectors.registry import detector_for
from edge_clad.errors import EdgeCladError
from edge_clad.inference.framing import Framing
from edge_clad.inference.standalone.assembly import Assembly
from edge_clad.inference.standalone.constants import constants_of
from edge_clad.inference.thresholds import threshold_of
from edge_clad.runtime.graphs import load_adapter
from edge_clad.storage.files import replacing
from edge_clad.storage.manifest import Manifest, ReadBlob


def write_standalone(manifest: Manifest, read: ReadBlob, path: Path, task: str | None) -> None:
    models = manifest.require_models()
    if task is None and len(manifest.products) > 1:
        names = ", ".join(repr(product.name) for product in manifest.products)
        raise EdgeCladError(f"a graph holds one product: choose with --task from {names}")
    product = manifest.products[0] if task is None else manifest.product(task)
    if product.tiles > 1:
        raise EdgeCladError(f"{product.name!r} is inspected in tiles, which one graph cannot do: export a bundle")

    graph, adapter = Assembly("OnePart" if product.located else "WholeFrame"), load_adapter(read(product.adapter))
    graph.add_stored("Encoder", read(models.encoder), ("view", "kept"), "features", {})
    graph.add_stored("Network", read(product.network), ("features", "colours", "watched"), "anomaly_map", adapter)
    constants = constants_of(Framing.load(product, detector_for(models.settings), read), read)
    with replacing(path) as file:
        file.write(graph.finished(constants, {"task": product.name, "threshold": repr(threshold_of(product))}))

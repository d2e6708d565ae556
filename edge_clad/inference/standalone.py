"""One product as one ONNX graph, from an RGB photo of any size to its map and score. It needs onnx, not torch."""

from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import compose, helper, inliner, numpy_helper, parser

from edge_clad.detectors.registry import detector_for
from edge_clad.errors import EdgeCladError
from edge_clad.imaging.masks import decode_watched
from edge_clad.inference.thresholds import threshold_of
from edge_clad.runtime.graphs import load_adapter
from edge_clad.storage.files import replacing
from edge_clad.storage.manifest import Manifest, ReadBlob

# ONNX has no resize that averages as OpenCV's does, so standalone.onnxtxt spells out `imaging.views`.
_AROUND = Path(__file__).with_suffix(".onnxtxt")


def write_standalone(manifest: Manifest, read: ReadBlob, path: Path, task: str | None) -> None:
    models = manifest.require_models()
    if task is None and len(manifest.products) > 1:
        names = ", ".join(repr(product.name) for product in manifest.products)
        raise EdgeCladError(f"a graph holds one product: choose with --task from {names}")
    product = manifest.products[0] if task is None else manifest.product(task)
    if product.tiles > 1:
        raise EdgeCladError(f"{product.name!r} is inspected in tiles, which one graph cannot do: export a bundle")

    model = parser.parse_model(_AROUND.read_text())
    grid = detector_for(models.settings).view_grid
    constants: dict[str, Any] = {
        **dict(zip(("patch_px", "patches", "most_patches"), map(np.float64, grid), strict=True)),
        "mask": decode_watched(read(product.ignore)) if product.ignore else np.ones((1, 1), np.float32),
        "typical_score": np.float32(product.typical_score),
        "top_share": np.float64(product.top_share),
    }
    for name, digest in (("Encoder", models.encoder), ("Network", product.network)):
        _splice(model, name, onnx.load_from_string(read(digest)))
    constants |= {f"Network/{name}": array for name, array in load_adapter(read(product.adapter)).items()}
    model.graph.initializer.extend(numpy_helper.from_array(np.asarray(each), name) for name, each in constants.items())
    helper.set_model_props(model, {"task": product.name, "threshold": repr(threshold_of(product))})
    with replacing(path) as file:
        file.write(inliner.inline_local_functions(model).SerializeToString())


def _splice(model: onnx.ModelProto, name: str, part: onnx.ModelProto) -> None:
    """Put a stored graph in place of the node of that name."""
    graph, nodes = compose.add_prefix_graph(part.graph, f"{name}/"), list(model.graph.node)
    at = next(index for index, node in enumerate(nodes) if node.op_type == name)
    joints = [
        [helper.make_node("Identity", pair[:1], pair[1:]) for pair in pairs]
        for pairs in (
            [(each, f"{name}/{each}") for each in nodes[at].input],
            [(f"{name}/{each.removeprefix('raw_')}", each) for each in nodes[at].output],
        )
    ]
    del model.graph.node[:]
    model.graph.node.extend([*nodes[:at], *joints[0], *graph.node, *joints[1], *nodes[at + 1 :]])
    model.graph.initializer.extend(graph.initializer)
    model.opset_import.extend(each for each in part.opset_import if each.domain)

"""What TensorRT needs beyond other providers. Building an engine takes minutes, so it must happen once, at start."""

import hashlib
import os
import shutil
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import onnxruntime
import platformdirs

from edge_clad.errors import ProviderError

MAX_SIDE_PX = 896
"""One engine serves every view whose sides are no longer than this."""
_MIN_SIDE_PX, _USUAL_SIDE_PX = 14, 336
_KEPT_ENGINES = 3

FLOAT_VIEW = "view_as_float"
"""The name of the first tensor in a backbone that TensorRT accepts."""


def is_backbone(graph: bytes) -> bool:
    """Only the backbone is worth an engine. It does most of the work and never changes.

    A product's network changes with each `learn`, so its engine would be built while parts are waiting.
    """
    is_encoder = b"descriptor" in graph
    if is_encoder and b"LayerNormalization" not in graph:
        raise ProviderError("runs only a backbone, and this station's detector has none")
    return is_encoder


def with_float_view(graph: bytes) -> bytes:
    """TensorRT takes uint8 only as an input that is cast at once. Earlier releases' graphs reshape it first."""
    if FLOAT_VIEW.encode() in graph:
        return graph
    if not find_spec("onnx"):
        raise ProviderError("this station's backbone must be rewritten for it, which needs onnx: pip install onnx")
    import onnx

    model = onnx.load_from_string(graph)
    for node in model.graph.node:
        node.input[:] = [FLOAT_VIEW if name == "view" else name for name in node.input]
    model.graph.node.insert(0, onnx.helper.make_node("Cast", ["view"], [FLOAT_VIEW], to=onnx.TensorProto.FLOAT))
    return model.SerializeToString()


def provider_options(graph: bytes) -> dict[str, Any]:
    # Without a range of shapes, the engine would be built again for each shape that it has not seen.
    sides = {"min": _MIN_SIDE_PX, "opt": _USUAL_SIDE_PX, "max": MAX_SIDE_PX}
    return {
        "trt_fp16_enable": True,
        "trt_layer_norm_fp32_fallback": True,
        "trt_engine_cache_enable": True,
        "trt_engine_cache_path": str(_cache_for(graph)),
        **{f"trt_profile_{end}_shapes": f"view:{side}x{side}x3" for end, side in sides.items()},
    }


def _cache_for(graph: bytes) -> Path:
    """A folder for this very graph and release. Only the few that were used last are kept."""
    root = platformdirs.user_cache_path("edge-clad") / "tensorrt"
    cache = root / f"{onnxruntime.__version__}-{hashlib.sha256(graph).hexdigest()[:16]}"
    try:
        cache.mkdir(parents=True, exist_ok=True)
        os.utime(cache)
        for old in sorted(root.iterdir(), key=os.path.getmtime)[:-_KEPT_ENGINES]:
            if old != cache:  # A board without a clock may wake up in the past.
                shutil.rmtree(old, ignore_errors=True)
    except OSError as error:
        raise ProviderError(f"cannot keep its engine in {root}: {error.strerror}") from error
    return cache

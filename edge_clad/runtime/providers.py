"""ONNX Runtime sessions on exactly the provider that was asked for. Left alone, it would fall back in silence."""

import hashlib
import sys
from contextlib import nullcontext, redirect_stdout
from typing import Any

import onnxruntime
import platformdirs

from edge_clad.devices.profiles import Provider
from edge_clad.errors import ProviderError

_NAMES = {"tensorrt": "TensorrtExecutionProvider", "cuda": "CUDAExecutionProvider", "cpu": "CPUExecutionProvider"}


def require_installed(provider: Provider) -> None:
    if _NAMES[provider] not in onnxruntime.get_available_providers():
        raise ProviderError("not in this build of onnxruntime")


class Session:
    def __init__(self, graph: bytes, threads: int, provider: Provider) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        options.log_severity_level = 4  # Its errors reach the user as exceptions.
        # Two sessions take turns: one's idle threads must not spin on the cores that the other needs.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        # The providers after it take the operators that it lacks.
        chain: list[Any] = list(_NAMES.values())[list(_NAMES).index(provider) :]
        if provider == "tensorrt":
            chain[0] = (chain[0], _tensorrt_options(graph))
        try:
            # Older releases print a failure on stdout, which is for results alone.
            with nullcontext() if provider == "cpu" else redirect_stdout(sys.stderr):
                self._session = onnxruntime.InferenceSession(graph, options, chain, enable_fallback=0)
        except Exception as error:  # Its errors have no common base.
            raise ProviderError(f"cannot load a model: {error}") from error
        self._session.disable_fallback()
        self._session._model_bytes = None  # It would keep a second copy of the model, for falling back.
        if self._session.get_providers()[0] != _NAMES[provider]:
            raise ProviderError("is listed, but does not start: check its driver and libraries")
        self.inputs = {each.name for each in self._session.get_inputs()}

    def run(self, outputs: list[str], inputs: dict[str, Any]) -> list[Any]:
        try:
            return self._session.run(outputs, inputs)
        except Exception as error:
            raise ProviderError(f"cannot run a model: {error}") from error


def _tensorrt_options(graph: bytes) -> dict[str, Any]:
    """Building an engine takes minutes, so it is kept, for this very model and release."""
    cache = platformdirs.user_cache_path("edge-clad") / "tensorrt" / onnxruntime.__version__
    cache /= hashlib.sha256(graph).hexdigest()[:16]
    cache.mkdir(parents=True, exist_ok=True)
    return {
        "trt_fp16_enable": True,
        "trt_layer_norm_fp32_fallback": True,
        "trt_engine_cache_enable": True,
        "trt_engine_cache_path": str(cache),
    }

"""ONNX Runtime sessions on exactly the provider that was asked for. Left alone, it would fall back in silence."""

import sys
from contextlib import nullcontext, redirect_stdout
from functools import cache, partial
from typing import Any

import onnxruntime

from edge_clad.devices.profiles import Provider
from edge_clad.errors import ProviderError
from edge_clad.runtime import tensorrt

_NAMES = {"tensorrt": "TensorrtExecutionProvider", "cuda": "CUDAExecutionProvider", "cpu": "CPUExecutionProvider"}


def require_installed(provider: Provider) -> None:
    if _NAMES[provider] not in onnxruntime.get_available_providers():
        raise ProviderError("not in this build of onnxruntime")


class Session:
    def __init__(self, graph: bytes, threads: int, provider: Provider) -> None:
        self._for_large_views: Any = None
        if provider == "tensorrt" and tensorrt.is_backbone(graph):
            self._session = _open(tensorrt.with_float_view(graph), threads, provider)
            self._for_large_views = cache(partial(_open, graph, threads, "cuda"))
        else:
            self._session = _open(graph, threads, "cuda" if provider == "tensorrt" else provider)
        self.inputs = {each.name for each in self._session.get_inputs()}
        self.outputs = {each.name for each in self._session.get_outputs()}

    def run(self, outputs: list[str], inputs: dict[str, Any]) -> list[Any]:
        is_large = self._for_large_views and max(inputs["view"].shape) > tensorrt.MAX_SIDE_PX
        session = self._for_large_views() if is_large else self._session
        try:
            return session.run(outputs, inputs)
        except Exception as error:
            raise ProviderError(f"cannot run a model: {error}") from error


def _open(graph: bytes, threads: int, provider: Provider) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 4  # Its errors reach the user as exceptions.
    # Two sessions take turns: one's idle threads must not spin on the cores that the other needs.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    # The providers after it take the operators that it lacks.
    chain: list[Any] = list(_NAMES.values())[list(_NAMES).index(provider) :]
    if provider == "tensorrt":
        chain[0] = (chain[0], tensorrt.provider_options(graph))
    try:
        # Older releases print a failure on stdout, which is for results alone.
        with nullcontext() if provider == "cpu" else redirect_stdout(sys.stderr):
            session = onnxruntime.InferenceSession(graph, options, chain, enable_fallback=0)
    except Exception as error:  # Its errors have no common base.
        raise ProviderError(f"cannot load a model: {error}") from error
    session.disable_fallback()
    session._model_bytes = None  # It would keep a second copy of the model, for falling back.
    if session.get_providers()[0] != _NAMES[provider]:
        raise ProviderError("is listed, but does not start: check its driver and libraries")
    return session

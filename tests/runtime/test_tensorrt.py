"""There is no GPU to test on. The CPU plays TensorRT, with the rules of its parser and of its provider's source."""

import os

import numpy as np
import onnx
import onnxruntime
import pytest

from edge_clad import ProviderError, Station
from edge_clad.runtime import tensorrt
from edge_clad.runtime.graphs import Encoder
from edge_clad.storage.database import reading
from tests.drawn import unseen
from tests.stored import unpacked

NAMES = ["TensorrtExecutionProvider", "CUDAExecutionProvider", "CPUExecutionProvider"]


@pytest.fixture
def builds(monkeypatch, tmp_path):
    """The folder of each engine that is built."""
    builds, real = [], onnxruntime.InferenceSession
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))

    class Played(real):
        def __init__(self, graph, options, providers, **keywords):
            self.name, self.options = (providers[0], None) if isinstance(providers[0], str) else providers[0]
            if self.options:
                readers = {node.op_type for node in onnx.load_from_string(graph).graph.node if "view" in node.input}
                if readers != {"Cast"}:
                    raise RuntimeError("TensorRT does not support UINT8 types for intermediate tensors")
                builds.append(self.options["trt_engine_cache_path"])
            super().__init__(graph, options, NAMES[2:], **keywords)

        def get_providers(self):
            return [self.name]

        def run(self, outputs, inputs):
            if self.options:
                low, high = (self.options[f"trt_profile_{end}_shapes"].removeprefix("view:") for end in ("min", "max"))
                for least, size, most in zip(low.split("x"), inputs["view"].shape, high.split("x"), strict=True):
                    if not int(least) <= size <= int(most):
                        raise RuntimeError("the shape is outside the engine's profile")
            return super().run(outputs, inputs)

    monkeypatch.setattr(onnxruntime, "InferenceSession", Played)
    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: NAMES)
    return builds


def float_encoder(station):
    with reading(station.home) as stored:
        return stored.blob(stored.manifest().models.float_encoder)


def test_one_engine_is_built_at_the_start_and_none_at_a_part_of_any_shape(tiny, builds, monkeypatch):
    monkeypatch.setattr(tensorrt, "find_spec", lambda name: None)  # A new station needs no onnx.
    monkeypatch.setattr(tensorrt, "MAX_SIDE_PX", 140)
    jetson = Station.open(provider="tensorrt")
    jetson.prove()
    assert len(builds) == 1
    for image in (unseen(0), unseen(0)[:300], unseen(0)[220:280]):
        assert jetson.inspect(image).score == pytest.approx(tiny.inspect(image).score, rel=0.2)
    assert len(builds) == 1


def test_a_released_stations_backbone_is_rewritten_and_gives_the_same_features(builds, tmp_path):
    graph = float_encoder(unpacked("station-2-features", tmp_path / "home"))
    view = np.ascontiguousarray(unseen(0)[:112, :154])
    assert tensorrt.with_float_view(graph) != graph
    assert np.array_equal(Encoder(graph, 1, "tensorrt")(view).features, Encoder(graph, 1)(view).features)


def test_without_onnx_a_released_station_runs_on_cuda_and_says_why(builds, tmp_path, monkeypatch):
    monkeypatch.setattr(tensorrt, "find_spec", lambda name: None)
    status = Station.open(unpacked("station-2-features", tmp_path / "home").home, device="jetson-orin-nano").status()
    assert status.provider == "cuda" and "pip install onnx" in status.passed_over[0]


def test_a_detector_with_no_backbone_is_not_said_to_run_on_tensorrt(builds, tmp_path):
    with pytest.raises(ProviderError, match="has none"):
        Encoder(float_encoder(unpacked("station-1-pixels", tmp_path / "home")), 1, "tensorrt")


def test_only_the_engines_that_were_used_last_are_kept(builds, tmp_path):
    used = [tensorrt.provider_options(b"%d" % number)["trt_engine_cache_path"] for number in range(3)]
    for age, folder in enumerate(used):
        os.utime(folder, (age, age))
    used += [tensorrt.provider_options(graph)["trt_engine_cache_path"] for graph in (b"0", b"new")]
    assert set(map(str, (tmp_path / "edge-clad/tensorrt").iterdir())) == set(used) - {used[1]}

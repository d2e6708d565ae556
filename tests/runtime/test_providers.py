"""There is no GPU to test on, so a GPU provider is played by the CPU, with the faults that real ones have."""

import onnxruntime
import pytest

from edge_clad import ProviderError, Station
from tests.drawn import unseen

GPUS = ["TensorrtExecutionProvider", "CUDAExecutionProvider"]


@pytest.fixture
def faults(monkeypatch, tmp_path):
    """By provider: 'falls back', 'fails to run', or a factor on its features or on its maps."""
    faults, real = {}, onnxruntime.InferenceSession
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))

    class Played(real):
        def __init__(self, graph, options, providers, **keywords):
            self.name = providers[0] if isinstance(providers[0], str) else providers[0][0]
            is_int8 = b"DynamicQuantizeMatMul" in graph
            self.fault = faults.get("int8" if is_int8 else self.name)
            super().__init__(graph, options, ["CPUExecutionProvider"], **keywords)

        def get_providers(self):
            return ["CPUExecutionProvider" if self.fault == "falls back" else self.name]

        def run(self, outputs, inputs):
            if self.fault == "fails to run":
                raise RuntimeError("no kernel image is available")
            gains = self.fault if isinstance(self.fault, dict) else {}
            return [each * gains.get(name, 1) for name, each in zip(outputs, super().run(outputs, inputs), strict=True)]

    monkeypatch.setattr(onnxruntime, "InferenceSession", Played)
    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: [*GPUS, "CPUExecutionProvider"])
    return faults


def test_the_first_provider_that_works_is_used_with_the_float_backbone(station, faults):
    jetson = Station.open(device="jetson-orin-nano")
    assert (jetson.status().provider, jetson.status().precision) == ("tensorrt", "fp32")
    assert [jetson.inspect(unseen(0, defect)).verdict for defect in (None, "stain")] == ["good", "defect"]


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        ("falls back", "does not start"),
        ("fails to run", "no kernel image"),
        ({"features": 1.2}, "features differ"),
        ({"features": float("nan")}, "features differ"),
    ],
)
def test_a_faulty_provider_is_passed_over_unless_it_was_asked_for_by_name(tiny, faults, fault, words):
    faults[GPUS[0]] = fault
    status = Station.open(device="jetson-orin-nano").status()
    assert status.provider == "cuda" and words in status.passed_over[0]
    with pytest.raises(ProviderError, match=words):
        Station.open(provider="tensorrt").inspect(unseen(0))


def test_a_gpu_whose_maps_are_wrong_is_passed_over(tiny, faults):
    faults[GPUS[1]] = {"anomaly_map": 0.9}
    status = Station.open(device="jetson-orin-nano").status()
    assert status.provider == "cpu" and all("score for 'gear' differs" in each for each in status.passed_over)


def test_int8_that_is_wrong_on_this_cpu_gives_way_to_float(tiny, faults):
    assert Station.open(provider="cpu").status().precision == "int8"
    faults["int8"] = {"features": 0.2}
    assert Station.open(provider="cpu").status().precision == "fp32"


def test_a_station_with_no_reference_stays_on_the_cpu(toy, faults):
    status = toy.status()
    assert status.provider == "cpu" and "no reference scores" in status.passed_over[0]


def test_a_provider_that_is_not_installed_is_an_error(tiny, run):
    done = run("status", "--provider", "tensorrt")
    assert done.returncode == 2 and "tensorrt: not in this build" in done.stderr

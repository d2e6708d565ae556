import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from edge_clad import Station
from edge_clad.diagnosis import timing
from edge_clad.diagnosis.profiling import profile_station
from edge_clad.imaging.files import read_image
from tests.drawn import save, unseen

STAGES = ["decode", "find", "resize", "encoder", "network", "verdict", "full-size map"]


@pytest.fixture
def timed_briefly_here(monkeypatch):
    monkeypatch.setattr(timing, "_RUNS", 2)
    monkeypatch.setattr(timing, "ProcessPoolExecutor", lambda *_: ThreadPoolExecutor(1))


def test_the_figures_add_up(tiny, run, tmp_path):
    save(tmp_path / "part.png", unseen(0))
    done = run("profile", "part.png", "--json", "--budget", "1 MB", "--plot", "costs.png")
    costs, status = json.loads(done.stdout), tiny.status()
    assert (done.returncode, costs["fits"], costs["model_bytes"]) == (0, True, status.model_bytes)
    stored_bytes = costs["replay_bytes"] + costs["model_bytes"] + costs["spare_model_bytes"]
    assert stored_bytes < costs["file_bytes"] < 1.02 * stored_bytes
    *stages, total = costs["inspecting"]["stages"]
    assert [each["stage"] for each in stages] == STAGES
    assert all(each["p50_ms"] <= min(each["p99_ms"], total["p50_ms"]) for each in stages)
    assert 60e6 < costs["inspecting"]["peak_bytes"] < 250e6 < costs["learning_bytes"]
    webp, raw, scale = (each["samples"] for each in costs["capacity"])
    assert webp == pytest.approx(1e6 / (status.replay.used_bytes / 6), rel=0.1) and raw < webp < scale
    assert read_image(tmp_path / "costs.png").shape[1] == 1200


@pytest.mark.parametrize("with_replay", [True, False])
def test_a_located_products_stand_in_goes_the_whole_way(tiny, timed_briefly_here, tmp_path, with_replay):
    tiny.export(tmp_path / "bundle", with_replay=with_replay)
    (station := Station.open(tmp_path / "other")).import_bundle(tmp_path / "bundle")
    assert [each.stage for each in profile_station(station, [], None).inspecting.stages] == [*STAGES, "total"]


def test_each_budget_that_is_exceeded_fails_it(toy, run_here, timed_briefly_here, device):
    done = run_here("profile", "--device", device(ram_budget="50 MB", replay_budget="1 MB", latency_budget_ms=0.001))
    assert (done.returncode, done.stdout.count("OVER")) == (1, 4)

"""The commands. Those that a line depends on run in a process of their own."""

import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from edge_clad.cli.terminal import progress_bars
from edge_clad.imaging.files import encode_image, read_image
from tests.drawn import photos, save, save_all, unseen


def objects(done):
    return [json.loads(line) for line in done.stdout.splitlines()]


def test_learn_and_inspect_just_as_typed(tiny, run, tmp_path):
    save_all(tmp_path / "new_product", photos(1, 6))
    save(tmp_path / "image.png", unseen(1))
    learned = run("learn", "--task", "new_product")
    assert learned.returncode == 0
    assert "from new_product" in learned.stdout and "rough guess" in learned.stdout
    assert run("inspect", "image.png").stdout.startswith("image.png: GOOD  new_product  score")


def test_learn_looks_in_the_data_folder_next(tiny, run_here, tmp_path):
    save_all(tmp_path / "data/nut", photos(1, 2))
    done = run_here("learn", "--task", "nut")
    assert "from data/nut" in done.stdout and "and got 2" in done.stderr


def test_a_terminal_is_shown_each_stage_with_its_time_left(monkeypatch, capsys):
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    clock = [0.0]
    monkeypatch.setattr("rich.console.monotonic", lambda: clock[0])
    with progress_bars() as progress:
        for done in range(1, 11):
            clock[0] += 2
            progress("Training", done, 100)
    assert re.search(r"Training.* 10/100.*0:0[23]:\d\d", capsys.readouterr().err)


def test_json_has_a_line_for_each_input_in_order(station, run, run_here, tmp_path):
    save(tmp_path / "good.png", unseen(0))
    save(tmp_path / "folder/bad.png", unseen(1, "stain"))
    (tmp_path / "empty.png").touch()
    done = run("inspect", "good.png", "empty.png", "folder", "nowhere.png", "--json")
    lines = objects(done)
    assert [(line["image"], line["task"], line["verdict"]) for line in lines] == [
        ("good.png", "gear", "good"),
        ("empty.png", None, "error"),
        ("folder/bad.png", "board", "defect"),
        ("nowhere.png", None, "error"),
    ]
    assert all(line.keys() >= {"score", "threshold", "regions", "latency_ms", "map", "error"} for line in lines)
    assert lines[1]["error"] == "empty.png is empty"
    assert lines[2]["regions"][0].keys() >= {"x", "y", "width", "height"}
    assert (done.returncode, done.stderr) == (2, "")
    assert [run_here("inspect", each).returncode for each in ("good.png", "folder")] == [0, 1]


def test_outputs_never_overwrite_each_other_or_an_input(station, run_here, tmp_path):
    inputs = {"a/x.png": unseen(0), "b/x.png": unseen(1)[:400], "a/x.overlay.png": unseen(1)}
    for name, image in inputs.items():
        save(tmp_path / name, image)
    lines = objects(run_here("inspect", *inputs, "--json", "--out", "a", "--maps", "a"))
    assert len({*inputs, *(line[key] for line in lines for key in ("map", "overlay"))}) == 9
    for line, (name, image) in zip(lines, inputs.items(), strict=True):
        anomaly_map = np.load(tmp_path / line["map"])
        assert (anomaly_map.shape, anomaly_map.dtype) == (image.shape[:2], np.float32)
        assert read_image(tmp_path / line["overlay"]).shape == image.shape
        assert np.array_equal(read_image(tmp_path / name), image)


def test_inspecting_never_imports_torch(tiny, run, tmp_path):
    save(tmp_path / "image.png", unseen(0))
    log = run("inspect", "image.png", python=("-X", "importtime")).stderr
    imported = {line.split("|")[-1].strip() for line in log.splitlines()}
    assert "onnxruntime" in imported and not imported & {"torch", "onnx", "huggingface_hub"}


def test_telemetry_is_off_before_onnxruntime_is_imported():
    code = """
import os, sys
os.environ["ORT_DISABLE_TELEMETRY"] = "0"
def watch(event, arguments):
    if event == "import" and arguments[0] == "onnxruntime":
        print(os.environ["ORT_DISABLE_TELEMETRY"])
sys.addaudithook(watch)
from edge_clad import Station
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "1\n"


def test_set_and_status(station, run_here):
    assert (
        run_here("set", "--budget", "200 kb", "--limit", "1 GB", "--task", "gear", "--false-rejects", "0.5%").returncode
        == 0
    )
    (status,) = objects(run_here("--home", station.home, "status", "--json"))
    assert [(task["name"], task["false_rejects"]) for task in status["tasks"]] == [("gear", 0.005), ("board", 0.01)]
    assert 0 < status["replay"]["used_bytes"] <= status["replay"]["budget_bytes"] == 200_000
    assert 10e6 < status["model_bytes"] < 20e6
    assert status["storage"]["limit_bytes"] == 1e9
    assert re.search(r"Stored \S+ MB of 1000.0 MB: models \S+ MB, replay .*, history", run_here("status").stdout)


def test_a_name_with_markup_stays_text(toy, run_here):
    toy.learn("[red]a/b[/]", photos(1, 5), locate="off")
    assert "[red]a/b[/]" in run_here("status").stdout


def test_forget_asks_first(tiny, run_here):
    assert [run_here("forget", "--task", "gear", answer=answer).returncode for answer in ("", "n\n")] == [2, 2]
    assert len(tiny.status().tasks) == 1
    assert run_here("forget", "--task", "gear", answer="y\n").returncode == 0
    assert tiny.status().tasks == ()


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("learn --task nut", "./nut or ./data/nut"),
        ("learn --task nut empty", "empty holds no images"),
        ("learn --task nut cut.png", "cut.png is truncated"),
        ("learn --task nut cut.png --preset quick --home other", "no preset 'quick'"),
        ("learn --task nut cut.png --config none.toml", "none.toml"),
        ("inspect cut.png --task nut", "no task 'nut': this station knows 'gear'"),
        ("inspect cut.png --home other", "knows no product yet"),
        ("evaluate empty", "MVTec's layout"),
        ("forget --task nut --yes", "no task 'nut'"),
        ("set --budget lots", "'lots' is not a size"),
        ("set --limit 0", "`edge-clad set --limit "),
        ("set --budget 1MB --home cut.png", "cannot use"),
    ],
)
def test_a_mistake_gets_one_clear_line(tiny, run_here, tmp_path, command, words):
    (tmp_path / "empty").mkdir()
    (tmp_path / "cut.png").write_bytes(encode_image(unseen(0), ".png")[:5000])
    done = run_here(*command.split())
    assert (done.returncode, done.stdout) == (2, "")
    assert done.stderr.startswith("error: ") and done.stderr.count("\n") == 1 and words in done.stderr


def test_the_demo_is_right_and_leaves_the_users_station_alone(run_here, brief_presets, tmp_path):
    assert "10 of 10 verdicts are right" in run_here("demo").stdout
    assert len(list(Path(tmp_path, "edge-clad-demo").glob("*.overlay.png"))) == 10
    assert not (tmp_path / "home").exists()

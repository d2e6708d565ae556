import json

import pytest

from tests.drawn import save_video, unseen
from tests.serving import free_port
from tests.storage.test_database import sql


@pytest.fixture
def doctor(run, tmp_path):
    (tmp_path / "torch.py").write_text("raise SystemExit(print('2.0'))")  # The real one takes seconds.

    def doctor(*options):
        done = run("doctor", "--json", *options)
        return done.returncode, {each["check"]: each for each in map(json.loads, done.stdout.splitlines())}

    return doctor


def test_a_sound_station_has_no_fault(toy, doctor, device, tmp_path):
    status, findings = doctor("--device", device(camera=str(save_video(tmp_path / "clip.avi", [unseen(0)[:480]] * 3))))
    assert status == 0 and {finding["level"] for finding in findings.values()} == {"ok"}
    assert findings["camera"]["detail"].endswith("512x480") and findings["provider"]["detail"].startswith("cpu in int8")


def test_each_camera_and_output_of_a_line_is_checked(toy, doctor, tmp_path, monkeypatch):
    (tmp_path / "line.toml").write_text(
        f"mqtt = 'mqtt://127.0.0.1:{free_port()}'\n[cameras.top]\nsource = '.'\n"
        f"[modbus]\nport = {free_port()}\n[gpio]\nchip = 'no-such-chip'\ntrigger_pin = 4\n"
    )
    monkeypatch.setenv("EDGE_CLAD_LINE", "line.toml")
    status, findings = doctor()
    assert [findings[check]["level"] for check in ("camera", "mqtt", "modbus", "gpio")] == ["ok", "fault"] * 2
    assert status == 1 and "cannot be reached" in findings["mqtt"]["detail"]


@pytest.mark.parametrize("module", ["cv2", "onnxruntime", "torch"])
def test_a_library_that_kills_its_importer_is_named(toy, doctor, tmp_path, module):
    (tmp_path / f"{module}.py").write_text("import os, signal; os.kill(os.getpid(), signal.SIGILL)")
    status, findings = doctor()
    assert (status, findings[module]["detail"], findings["station"]["level"]) == (1, "dies of SIGILL", "ok")
    assert "another release" in findings[module]["remedy"]


def test_damage_is_named(toy, doctor):
    sql(toy, "UPDATE samples SET data = zeroblob(99) WHERE rank = 0")
    assert doctor()[1]["samples"]["detail"].startswith("1 sample(s) of 'gear'")
    adapter = json.loads(sql(toy, "SELECT json FROM manifest")[0][0])["products"][0]["adapter"]
    sql(toy, f"UPDATE blobs SET data = zeroblob(99) WHERE sha256 = '{adapter}'")
    status, findings = doctor()
    assert status == 1 and "the adapter of 'gear'" in findings["station"]["detail"]


def test_a_board_whose_gpu_or_camera_is_unused_has_faults(toy, doctor, device, run):
    done = run("doctor", "--device", device(base="jetson-orin-nano", camera="/dev/no-such-camera"))
    faults = [line.split()[1:3] for line in done.stdout.splitlines() if line.startswith("FAULT")]
    assert faults == [["provider", "tensorrt:"], ["provider", "cuda:"], ["camera", "/dev/no-such-camera"]]

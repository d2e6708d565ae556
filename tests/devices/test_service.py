import os
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from tests.drawn import png, unseen

ROOT = Path(__file__).parents[2]


@pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="needs systemd")
def test_the_unit_passes_systemds_own_check(tmp_path):
    unit = (ROOT / "firmware_configs/edge-clad.service").read_text()
    (tmp_path / "edge-clad.service").write_text(unit.replace("/opt/edge-clad/bin", os.path.dirname(sys.executable)))
    done = subprocess.run(["systemd-analyze", "verify", tmp_path / "edge-clad.service"], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")


def test_systemd_hears_of_readiness_and_then_of_life(tiny, serve, tmp_path_factory):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind(address := str(tmp_path_factory.mktemp("s") / "notify"))
        systemd.settimeout(30)
        server = serve(NOTIFY_SOCKET=address, WATCHDOG_USEC="300000")
        assert [systemd.recv(99) for _ in range(3)] == [b"READY=1", b"WATCHDOG=1", b"WATCHDOG=1"]
        assert server.inspect(png(unseen(0)))["task"] == "gear"
        assert server.stop() == 0


def test_provisioning_leaves_a_vendors_builds_and_their_numpy_alone(tmp_path):
    def wanted():
        command = [sys.executable, ROOT / "tools/requirements.py", "serve", "learn"]
        return subprocess.check_output(command, env=os.environ | {"PYTHONPATH": str(tmp_path)}, text=True)

    builds = ("onnxruntime", "opencv-python-headless", "torch")
    assert all(name in wanted() for name in (*builds, "fastapi")) and "pytest" not in wanted()
    for module in ("onnxruntime", "cv2", "torch"):
        (tmp_path / f"{module}.py").touch()
    assert [name for name in builds if name in wanted()] == ["opencv-python-headless"]  # The system's is too old.
    (tmp_path / "cv2.py").write_text("CAP_PROP_N_THREADS = 70")
    (tmp_path / "numpy-1.24.2.dist-info").mkdir()
    (tmp_path / "numpy-1.24.2.dist-info/METADATA").write_text("Name: numpy\nVersion: 1.24.2\n")
    assert not any(name in wanted() for name in builds) and "numpy<2" in wanted()

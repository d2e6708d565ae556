"""The provisioning script and the service's sandbox, with stand-ins for a Jetson and for pip."""

import os
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


def script(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)
    return str(path)


@pytest.mark.parametrize(
    ("has_torch", "options", "status"), [(False, [], 2), (True, [], 0), (False, ["--inspect-only"], 0)]
)
def test_a_jetson_never_gets_torch_from_pip(tmp_path, has_torch, options, status):
    script(tmp_path / "etc/nv_tegra_release", "")
    log = tmp_path / "pip.log"
    script(tmp_path / "opt/edge-clad/bin/pip", f'echo "$@" >> "{log}"')
    script(tmp_path / "opt/edge-clad/bin/python", "echo numpy")
    environment = {"ROOT": str(tmp_path), "PYTHON": script(tmp_path / "python3", f"exit {int(not has_torch)}")}
    done = subprocess.run([ROOT / "tools/provision.sh", *options], env=os.environ | environment, capture_output=True)
    assert (done.returncode, b"NVIDIA's torch" in done.stderr, log.exists()) == (status, status == 2, status == 0)


def test_a_pi_gets_only_the_cpu_build_of_torch(tmp_path):
    script(tmp_path / "uname", "echo aarch64")
    script(tmp_path / "nvidia-smi", "exit 1")
    command = [ROOT / "tools/install_cpu_torch.sh", script(tmp_path / "pip", 'echo "$@"')]
    assert b"+cpu " in subprocess.check_output(command, env={"PATH": f"{tmp_path}:{os.environ['PATH']}"})


def test_the_service_sees_the_argus_socket_and_has_a_temporary_folder_that_it_may_write():
    unit = (ROOT / "firmware_configs/edge-clad.service").read_text()
    keys = dict(line.split("=", 1) for line in unit.splitlines() if "=" in line and line[0] != "#")
    assert "PrivateTmp" not in keys and keys["ProtectSystem"] == "strict"
    assert any(
        f"TMPDIR=/var/cache/{folder}" in keys["Environment"].split() for folder in keys["CacheDirectory"].split()
    )

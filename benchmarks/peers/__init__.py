"""anomalib's models, run in a venv of their own and scored by edge-clad's metrics."""

import subprocess
from pathlib import Path

RUNNER = Path(__file__).with_name("anomalib_runner.py")


def run_peer(python: Path, *arguments: str | Path) -> str:
    return subprocess.run([python, RUNNER, *arguments], check=True, stdout=subprocess.PIPE, text=True).stdout

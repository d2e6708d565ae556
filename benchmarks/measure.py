"""What every benchmark needs: a command's time and peak memory, and a place for raw results."""

import json
import os
import platform
import subprocess
import sys
from collections.abc import Iterable
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from edge_clad.evaluation.metrics import image_auroc
from edge_clad.work import default_threads

ROOT = Path(__file__).parent.parent
RESULTS = ROOT / "benchmarks/results"
DATA = ROOT.parent / "shared/data"

# Linux hands a process's peak memory down to the programs it starts, so a small process starts them.
_WATCHER = """
import resource, subprocess, sys, time
started = time.perf_counter()
status = subprocess.call(sys.argv[1:], stdout=subprocess.DEVNULL)
print(time.perf_counter() - started, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024)
sys.exit(status)
"""


def run_command(*arguments: str | os.PathLike[str], module: str = "edge_clad", **options: Any) -> dict[str, float]:
    """Run `edge-clad` in a process of its own. Start-up counts towards both figures."""
    return run_python("-m", module, *arguments, **options)


def run_python(
    *arguments: str | os.PathLike[str], cwd: Path | None = None, statuses: tuple[int, ...] = (0, 1)
) -> dict[str, float]:
    command = [sys.executable, "-c", _WATCHER, sys.executable, *arguments]
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True)
    if done.returncode not in statuses or "Traceback" in done.stderr:
        raise SystemExit(done.stderr)
    seconds, peak_bytes = done.stdout.split()
    return {"seconds": float(seconds), "peak_bytes": int(peak_bytes)}


def save(name: str, result: dict[str, Any], folder: Path = RESULTS) -> None:
    names = [
        line.partition(":")[2].strip()
        for line in Path("/proc/cpuinfo").read_text().splitlines()
        if "model name" in line
    ]
    folder.mkdir(parents=True, exist_ok=True)
    machine = {
        "cpu": names[0] if names else platform.machine(),
        "threads": default_threads(),
        **{package: version(package) for package in ("onnxruntime", "torch", "opencv-python-headless")},
    }
    rounded = json.loads(json.dumps({"machine": machine, **result}), parse_float=lambda text: round(float(text), 4))
    lines = ",\n".join(f" {json.dumps(key)}: {json.dumps(value)}" for key, value in rounded.items())
    (folder / f"{name}.json").write_text(f"{{\n{lines}\n}}\n")


def load(name: str) -> Any:
    return json.loads((RESULTS / f"{name}.json").read_text())


def verdict_counts(products: Iterable[tuple[Any, Any, float]]) -> dict[str, Any]:
    """Each product gives its test photos' scores, which of them are defective, and its threshold."""
    aurocs, counts = [], np.zeros(4, int)
    for scores, bad, threshold in products:
        passes = scores <= threshold
        aurocs.append(image_auroc(scores, bad))
        counts += (~passes & ~bad).sum(), (~bad).sum(), (passes & bad).sum(), bad.sum()
    keys = ("false_rejects", "good", "missed_defects", "defective")
    return {"image_auroc": float(np.mean(aurocs)), **dict(zip(keys, counts.tolist(), strict=True))}

"""Check a station and its machine. Libraries are tried in a subprocess, since a wrong build kills its importer."""

import os
import shutil
import signal
import subprocess
import sys
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Literal

from edge_clad.devices.profiles import Profile
from edge_clad.errors import EdgeCladError
from edge_clad.line.config import CameraConfig, load_line_config
from edge_clad.sizes import format_size
from edge_clad.storage.database import FILE_NAME, reading
from edge_clad.storage.limit import allowed
from edge_clad.work import default_threads

# Each is used a little, since an illegal instruction may lie beyond the import.
_PROBES = {
    "numpy": "numpy.ones((64, 64)) @ numpy.ones((64, 64))",
    "cv2": "import numpy; cv2.imencode('.webp', cv2.resize(numpy.ones((64, 64, 3), 'u1'), (32, 32)))",
    "onnxruntime": "onnxruntime.get_available_providers()",
    "torch": "(torch.ones(64, 64, requires_grad=True) @ torch.ones(64, 64)).sum().backward()",
}
_PROBE_TIMEOUT_S = 120
_PROVIDER_REMEDY = "a GPU needs the onnxruntime-gpu build that is made for it, and no plain onnxruntime beside it"
_LEAST_FREE_BYTES = 200_000_000


@dataclass(frozen=True)
class Finding:
    check: str
    level: Literal["ok", "note", "fault"]
    detail: str
    remedy: str | None = None


def examine(home: Path, profile: Profile, line_file: Path | None = None) -> Iterator[Finding]:
    """The cameras, ports and pins of a station that is running are busy, so stop it first."""
    libraries = []
    for module in _PROBES:
        libraries.append(finding := _library(module))
        yield finding
    yield _disk(home, profile)
    yield from (station := _checksums(home))
    if all(finding.level == "ok" for finding in libraries[:-1]):
        if all(finding.level != "fault" for finding in station):
            yield from _providers(home, profile)
        yield from _line(home, profile, line_file)


def _library(module: str) -> Finding:
    if module == "torch" and not find_spec(module):
        return Finding(module, "note", "not installed, so this station only inspects", "pip install 'edge-clad[learn]'")
    code = f"import {module}; {_PROBES[module]}; print({module}.__version__)"
    try:
        done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, timeout=_PROBE_TIMEOUT_S)
    except subprocess.TimeoutExpired:
        return Finding(module, "fault", f"hangs for {_PROBE_TIMEOUT_S} s", "reinstall it")
    if done.returncode < 0:
        remedy = "this build does not suit this CPU: install another release (docs/boards.md lists known bad ones)"
        return Finding(module, "fault", f"dies of {signal.Signals(-done.returncode).name}", remedy)
    if done.returncode:
        return Finding(module, "fault", done.stderr.strip().rpartition("\n")[2], "reinstall it")
    return Finding(module, "ok", done.stdout.strip().rpartition("\n")[2])


def _disk(home: Path, profile: Profile) -> Finding:
    folder = next(path for path in (home, *home.parents) if path.exists())
    if not os.access(folder, os.W_OK):
        return Finding("disk", "note", f"{folder} is read-only: the station inspects, but cannot change or log")
    # A change may write all of the station anew, beside a journal of the old.
    file_bytes = (home / FILE_NAME).stat().st_size if (home / FILE_NAME).exists() else 0
    logged_bytes = sum(path.stat().st_size for path in home.glob("log/*"))
    history_bytes = sum(path.stat().st_size for path in home.glob("history.db*"))
    needed = max(_LEAST_FREE_BYTES, 2 * file_bytes)
    needed += max(0, allowed(home, "log", profile.log_budget) - logged_bytes)
    needed += max(0, allowed(home, "history", profile.history_budget) - history_bytes)
    detail = f"{format_size(free := shutil.disk_usage(folder).free)} free, of which {format_size(needed)} may be needed"
    return (
        Finding("disk", "ok", detail)
        if free >= needed
        else Finding("disk", "fault", detail, "free space, or lower log_budget or history_budget")
    )


def _checksums(home: Path) -> list[Finding]:
    try:
        with reading(home) as stored:
            manifest, sizes, findings = stored.manifest(), stored.sample_sizes(), []
            if not manifest.models:
                return [Finding("station", "note", "no product yet", "edge-clad learn --task NAME FOLDER")]
            stored.check_structure()
            for digest in sorted(manifest.blobs()):
                stored.blob(digest)
            for name, samples in stored.all_samples().items():
                if damaged := len(sizes.get(name, ())) - len(samples):
                    detail = f"{damaged} sample(s) of {name!r} fail their checksum, and are passed over"
                    findings.append(Finding("samples", "note", detail, "the card may be failing: export a bundle"))
    except EdgeCladError as error:
        remedy = f"edge-clad import BUNDLE --replace; if that fails too, move {home / FILE_NAME} away first"
        return [Finding("station", "fault", str(error), remedy)]
    return [
        Finding("station", "ok", f"{len(manifest.products)} product(s); every model matches its checksum"),
        *findings,
    ]


def _providers(home: Path, profile: Profile) -> Iterator[Finding]:
    from edge_clad.station import Station

    station = Station(home, profile, default_threads(profile.threads))
    try:
        status = station.status()
        if status.tasks:
            station.prove()
    except EdgeCladError as error:
        yield Finding("provider", "fault", str(error), _PROVIDER_REMEDY)
        return
    for failure in status.passed_over:
        # A generic PC need not have a GPU. A board that has one should be using it.
        is_expected = profile.model is None and "not in this build" in failure
        yield Finding("provider", "note" if is_expected else "fault", failure, _PROVIDER_REMEDY)
    if status.provider:
        yield Finding("provider", "ok", f"{status.provider} in {status.precision} runs every product's models")


def _line(home: Path, profile: Profile, line_file: Path | None) -> Iterator[Finding]:
    from edge_clad.line.running import check_products, configured_outputs
    from edge_clad.station import Station

    try:
        (config := load_line_config(line_file)).check()
        if config.expectations() or config.modbus or config.track:
            check_products(Station(home, profile, 1), config)
        outputs = list(configured_outputs(config, profile))
    except EdgeCladError as error:
        yield Finding("line", "fault", str(error), "docs/line.md describes the line's file")
        return
    if not (config.cameras or profile.camera):
        yield Finding("camera", "note", f"the profile {profile.name} names none")
    for camera in config.cameras.values() or [CameraConfig()] * bool(profile.camera):
        yield _camera(camera, profile)
    for output in outputs:
        name = type(output).__name__.lower()
        try:
            yield Finding(name, "ok", output.probe())
        except EdgeCladError as error:
            yield Finding(name, "fault", str(error), "check its settings, and that the station is not running")


def _camera(camera: CameraConfig, profile: Profile) -> Finding:
    from edge_clad.line.sources.camera import Camera
    from edge_clad.line.sources.opening import open_source

    try:
        with closing(open_source(camera.source, camera.profile(profile), as_camera=True)) as source:
            size = "{1}x{0}".format(*source.snapshot().shape) if isinstance(source, Camera) else "a watched folder"
            return Finding("camera", "ok", f"{source.name}: {size}")
    except EdgeCladError as error:
        remedy = 'check its cable and address, that no other program has it, and the `video` group; or set camera = ""'
        return Finding("camera", "fault", str(error), remedy)

"""Time inspections by stage, in a fresh process, so that its peak memory is that of inspecting alone."""

import multiprocessing
import re
import time
from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from itertools import cycle, islice
from pathlib import Path

import numpy as np

from edge_clad.devices.profiles import Profile
from edge_clad.station import Station

_RUNS = 100
_ENOUGH_S = 10


@dataclass(frozen=True)
class Latency:
    stage: str
    p50_ms: float
    p99_ms: float


@dataclass(frozen=True)
class Timing:
    runs: int
    stages: tuple[Latency, ...]
    """The last is the total."""
    idle_bytes: int
    """Of the process before it loaded the models."""
    peak_bytes: int


def time_inspections(station: Station, photos: Sequence[tuple[Path | bytes, str | None]]) -> Timing:
    """Each photo comes with the product to expect."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_measure, station.home, station.device, station.threads, photos).result()


def _measure(home: Path, device: Profile, threads: int, photos: Sequence[tuple[Path | bytes, str | None]]) -> Timing:
    station, idle_bytes, stages = Station(home, device, threads), _peak_bytes(), defaultdict(list)
    station.prove()
    station.inspect(*photos[0])
    deadline = time.monotonic() + _ENOUGH_S
    for photo in islice(cycle(photos), _RUNS):
        result, started = station.inspect(*photo), time.perf_counter()
        _ = result.anomaly_map
        laps = result.stages_ms | {"full-size map": (time.perf_counter() - started) * 1e3}
        for stage, milliseconds in (laps | {"total": sum(laps.values())}).items():
            stages[stage].append(milliseconds)
        if time.monotonic() > deadline:
            break
    stages["total"] = stages.pop("total")  # A stage may have first run after it was listed.
    latencies = tuple(
        Latency(stage, *np.percentile(times, (50, 99)).round(2).tolist()) for stage, times in stages.items()
    )
    return Timing(len(stages["total"]), latencies, idle_bytes, _peak_bytes())


def _peak_bytes() -> int:
    """Not getrusage's, which a process inherits from its parent."""
    return 1024 * int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0])

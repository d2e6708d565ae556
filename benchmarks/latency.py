"""Time stations and peers in one run, on the same photos and threads, taking turns."""

import argparse
import json
import time
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.measure import DATA, save
from benchmarks.peers import run_peer
from edge_clad import Station
from edge_clad.imaging.files import read_image
from edge_clad.imaging.folders import list_images

TURNS, ROUNDS = 3, 5


def time_station(station: Station, paths: list[Path]) -> dict[str, list[float]]:
    """As `anomalib_runner.time_graph` does it: one round to warm up, and the full-size map included."""
    timings: dict[str, list[float]] = {"decoded_ms": [], "file_ms": []}
    for path in paths * (ROUNDS + 1):
        opened = time.perf_counter()
        image = read_image(path)
        decoded = time.perf_counter()
        _ = station.inspect(image).anomaly_map
        done = time.perf_counter()
        timings["decoded_ms"].append((done - decoded) * 1e3)
        timings["file_ms"].append((done - opened) * 1e3)
    return {key: values[len(paths) :] for key, values in timings.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("homes", type=Path, nargs="+", help="stations that benchmarks.stream has left")
    parser.add_argument("--python", type=Path, required=True, help="of the peers' venv")
    parser.add_argument("--work", type=Path, required=True, help="as given to benchmarks.peers")
    parser.add_argument("--photos", type=Path, default=DATA / "full_size")
    arguments = parser.parse_args()

    paths = list_images(arguments.photos)
    stations = {str(station.status().preset): station for station in map(Station.open, arguments.homes)}
    turns = defaultdict(list)
    for _ in range(TURNS):
        for preset, station in stations.items():
            turns[preset].append(time_station(station, paths))
        for model in ("padim", "patchcore"):
            for runtime in ("onnxruntime", "openvino"):
                graph = arguments.work / f"{model}-bottle.onnx"
                printed = run_peer(arguments.python, "time", graph, runtime, arguments.photos, str(ROUNDS))
                turns[f"{model}/{runtime}"].append(json.loads(printed))

    result: dict[str, Any] = {}
    for name, runs in turns.items():
        decoded, from_file = (np.concatenate([run[key] for run in runs]) for key in ("decoded_ms", "file_ms"))
        result[name] = {
            "median_ms": np.median(decoded),
            "p99_ms": np.quantile(decoded, 0.99),
            "file_ms": np.median(from_file),
        }
        print(name, result[name])
    save("latency", result)


if __name__ == "__main__":
    main()

"""What grows with the job, on drawn parts: ten times the photos, and 12 MP in tiles."""

import argparse
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from benchmarks.measure import run_command
from edge_clad import Station
from edge_clad.imaging.drawn import SIDE_PX, Part
from edge_clad.imaging.files import Pixels, encode_image
from edge_clad.work import default_threads, ordered_map

PHOTOS = 200
TRAY_ROWS, TRAY_COLUMNS = 6, 8
SPECK_PX = 20


def drawn(design: int, count: int) -> Iterable[Pixels]:
    return ordered_map(lambda seed: Part(design).photo(np.random.default_rng(seed))[0], range(count), default_threads())


def learn(home: Path, task: str, photos: Iterable[Pixels], *options: str) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as folder:
        for index, photo in enumerate(photos):
            Path(folder, f"{index}.jpg").write_bytes(encode_image(photo, ".jpg"))
        cost = run_command("learn", "--home", home, "--task", task, *options, folder)
    print(task, cost, flush=True)
    return cost


def photos(scratch: Path, preset: str) -> dict[str, Any]:
    return {
        str(count): learn(scratch / str(count), "gear", drawn(0, count), "--preset", preset)
        for count in (PHOTOS, 10 * PHOTOS)
    }


def tiles(scratch: Path, preset: str) -> dict[str, Any]:
    """A 4096x3072 tray of 48 gears. Ten are good, and ten have one dark speck on one gear's rim."""
    rng, gears = np.random.default_rng(0), list(drawn(0, 400))

    def tray(pool: list[Pixels]) -> Pixels:
        return np.vstack(
            [np.hstack([pool[i] for i in row]) for row in rng.integers(len(pool), size=(TRAY_ROWS, TRAY_COLUMNS))]
        )

    result = {}
    for count in (1, 8):
        station = Station.open(scratch / str(count))
        cost = learn(
            station.home, "tray", (tray(gears[:300]) for _ in range(25)), "--preset", preset, "--tiles", str(count)
        )
        passed, caught, latencies = 0, 0, []
        for _ in range(10):
            image, angle = tray(gears[300:]), rng.uniform(0, 2 * np.pi)
            passed += station.inspect(image).verdict == "good"
            gear = (rng.integers((TRAY_COLUMNS, TRAY_ROWS)) + 0.5) * SIDE_PX
            x, y = (gear + 150 * np.array([np.cos(angle), np.sin(angle)])).astype(int).tolist()
            cv2.circle(image, (x, y), SPECK_PX // 2, (84, 40, 18), cv2.FILLED)
            found = station.inspect(image)
            caught += any(0 <= x - box.x < box.width and 0 <= y - box.y < box.height for box in found.regions)
            latencies.append(found.latency_ms)
        result[str(count)] = {**cost, "good_passed": passed, "specks_caught": caught, "median_ms": np.median(latencies)}
    return result


def main() -> None:
    experiments = {experiment.__name__: experiment for experiment in (photos, tiles)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("experiment", choices=experiments)
    parser.add_argument("--preset", default="balanced")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        result = experiments[arguments.experiment](Path(scratch), arguments.preset)
    print(result)


if __name__ == "__main__":
    main()

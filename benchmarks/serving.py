"""What `edge-clad serve` adds to an inspection, and its memory over 10,000 requests."""

import argparse
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from http.client import HTTPConnection
from itertools import cycle, islice
from pathlib import Path
from typing import Any

import httpx
import numpy as np
import psutil

from benchmarks.growth import drawn
from benchmarks.measure import DATA, save
from edge_clad import Station
from edge_clad.imaging.files import encode_image, read_image
from edge_clad.imaging.folders import list_images
from edge_clad.imaging.views import resize

_TIMED = 200
_REQUESTS = (100, 1000, 2500, 5000, 10_000)


def milliseconds(work: Callable[..., Any], *arguments: Any) -> float:
    started = time.perf_counter()
    work(*arguments)
    return (time.perf_counter() - started) * 1e3


@contextmanager
def served(home: Path) -> Iterator[tuple[str, psutil.Process]]:
    """The address and process of a server on a copy of the station."""
    with tempfile.TemporaryDirectory() as scratch:
        shutil.copy(home / "station.db", scratch)
        command = [sys.executable, "-m", "edge_clad", "serve", "--port", "0", "--home", scratch]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
            try:
                yield next(iter(server.stdout or ())).split()[-1], psutil.Process(server.pid)
            finally:
                server.terminate()


def inspector(url: str) -> Callable[[bytes], None]:
    """Through the standard library's client, which adds the least of its own."""
    connection = HTTPConnection(url.removeprefix("http://"))

    def inspect(body: bytes) -> None:
        connection.request("POST", "/inspect", body)
        if (answer := connection.getresponse()).read() and answer.status != 200:
            raise SystemExit(f"the server answered {answer.status}")

    return inspect


def latency(home: Path, bodies: list[bytes]) -> dict[str, Any]:
    timings: dict[str, list[float]] = {"direct": [], "http": [], "learning": []}
    (station := Station.open(home)).prove()
    with served(home) as (url, _), httpx.Client(base_url=url, trust_env=False) as client:
        inspect = inspector(url)
        for body in islice(cycle(bodies), _TIMED):
            timings["direct"].append(milliseconds(station.inspect, body))
            timings["http"].append(milliseconds(inspect, body))
            time.sleep(0.02)  # A reject's picture is being logged, which must not count against the next turn.
        uploads = [("photos", ("gear.png", encode_image(photo, ".png"))) for photo in drawn(0, 20)]
        client.post("/learn?task=gear", files=uploads).raise_for_status()
        inspect = inspector(url)
        for body in islice(cycle(bodies), _TIMED):
            if client.get("/job").json()["state"] == "running":
                timings["learning"].append(milliseconds(inspect, body))
                time.sleep(0.1)
    figures = {name: np.percentile(times, (50, 99)).tolist() for name, times in timings.items()}
    return {"preset": station.status().preset, **figures}


def memory(home: Path, bodies: list[bytes]) -> dict[str, Any]:
    small, resident = [encode_image(resize(read_image(body), 336, 336), ".jpg") for body in bodies], {}
    with served(home) as (url, process):
        inspect = inspector(url)
        for count, body in enumerate(islice(cycle(small), _REQUESTS[-1]), start=1):
            inspect(body)
            if count in _REQUESTS:
                resident[count] = process.memory_info().rss
    return {"resident_bytes": resident}


def main() -> None:
    experiments = {experiment.__name__: experiment for experiment in (latency, memory)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("experiment", choices=experiments)
    parser.add_argument("home", type=Path, help="a station that benchmarks.stream has left")
    parser.add_argument("--photos", type=Path, default=DATA / "full_size")
    arguments = parser.parse_args()
    bodies = [path.read_bytes() for path in list_images(arguments.photos)]
    save(f"serving-{arguments.experiment}", result := experiments[arguments.experiment](arguments.home, bodies))
    print(result)


if __name__ == "__main__":
    main()

"""The command, Python and HTTP, from a JPEG file to its verdict: one part and eight in a frame, from VGA to 20 MP."""

import argparse
import compileall
import json
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import psutil

from benchmarks.measure import ROOT, run_command, save
from edge_clad import Station
from edge_clad.imaging.files import Pixels, encode_image
from edge_clad.parts.drawn_belt import Belt, Placed, drawn_cutout

SIZES = {"VGA": (640, 480), "2 MP": (1632, 1224), "20 MP": (5184, 3888)}
PARTS = (1, 8)
_TASK, _PART_PX, _PHOTOS = "gear", 140, 20
_WARM_S, _COMMAND_S = 6.0, 3.0
# The server records a result after it has answered, which must not count against the next turn.
_REST_S = 0.02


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


def scene(belt: Belt, count: int, rng: np.random.Generator) -> Pixels:
    """Good gears, on some of eight places."""
    places = rng.permutation([(x, y) for x in (88, 243, 397, 552) for y in (140, 340)])[:count]
    gears = [Placed(drawn_cutout(0, rng, None, _PART_PX), x, y, rng.uniform(-180, 180)) for x, y in places.tolist()]
    return belt.picture(gears, rng)


def as_jpeg(picture: Pixels, size: tuple[int, int], rng: np.random.Generator) -> bytes:
    """Enlarged, with a sensor's noise, without which the file would be too small and too quick to decode."""
    enlarged = cv2.resize(picture, size, interpolation=cv2.INTER_CUBIC)
    return encode_image(cv2.add(enlarged, rng.integers(0, 6, enlarged.shape, np.uint8)), ".jpg")


def in_turns(ways: Mapping[str, Callable[[], Any]], seconds: float) -> dict[str, dict[str, float]]:
    times: dict[str, list[float]] = {name: [] for name in ways}
    until = time.monotonic() + seconds
    while time.monotonic() < until:
        for name, work in ways.items():
            times[name].append(milliseconds(work))
            time.sleep(_REST_S)
    return {
        name: {"turns": len(each), "median_ms": float(np.median(each)), "p99_ms": float(np.percentile(each, 99))}
        for name, each in times.items()
    }


def timed(station: Station, url: str, path: Path, scale: float) -> dict[str, Any]:
    def post() -> Any:
        connection.request("POST", f"/inspect?task={_TASK}", path.read_bytes())
        return json.loads(connection.getresponse().read())

    options = ["--home", str(station.home), "--task", _TASK, "--json"]
    command = [sys.executable, "-m", "edge_clad", "inspect", *options, str(path)]
    # The standard library's client adds the least of its own.
    with closing(HTTPConnection(url.removeprefix("http://"))) as connection:
        own, answer = station.inspect(path, _TASK), post()
        if answer["verdict"] != own.verdict:
            raise SystemExit(f"HTTP and Python disagree: {answer}")
        time.sleep(0.5)  # The history keeps the first good part's picture.
        ways = in_turns({"python": lambda: station.inspect(path, _TASK), "http": post}, scale * _WARM_S)
    ways |= in_turns({"command": lambda: subprocess.run(command, stdout=subprocess.DEVNULL)}, scale * _COMMAND_S)
    return {"file_bytes": path.stat().st_size, "verdict": own.verdict, "parts": len(own.parts), **ways}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--preset", default="balanced")
    parser.add_argument("--scale", type=float, default=1.0, help="of the time spent; a trial run saves nothing")
    arguments = parser.parse_args()

    compileall.compile_dir(ROOT / "edge_clad", quiet=1)  # As pip does when it installs.
    rng, belt, frames = np.random.default_rng(0), Belt("green", *SIZES["VGA"][::-1]), []
    with tempfile.TemporaryDirectory() as scratch:
        home, photos, path = Path(scratch, "home"), Path(scratch, "photos"), Path(scratch, "frame.jpg")
        photos.mkdir()
        for number in range(_PHOTOS):
            (photos / f"{number}.jpg").write_bytes(as_jpeg(scene(belt, 1, rng), SIZES["2 MP"], rng))
        run_command("learn", "--home", home, "--task", _TASK, "--preset", arguments.preset, "--locate", "on", photos)
        station = Station.open(home)
        with served(home) as (url, _):
            for count in PARTS:
                picture = scene(belt, count, rng)
                for name, size in SIZES.items():
                    path.write_bytes(as_jpeg(picture, size, rng))
                    frames.append({"size": name, **timed(station, url, path, arguments.scale)})
                    print(frames[-1], flush=True)
    if arguments.scale == 1:
        save("serving", {"preset": arguments.preset, "frames": frames})


if __name__ == "__main__":
    main()

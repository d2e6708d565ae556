"""Each command, call and endpoint on a small job and on a large one, to find what grows faster than its job."""

import json
import shutil
import struct
import tempfile
import time
import zlib
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import httpx
import numpy as np

from benchmarks.growth import drawn
from benchmarks.measure import run_command
from benchmarks.serving import milliseconds, served
from edge_clad import Station
from edge_clad.imaging.files import encode_image
from edge_clad.imaging.views import resize

_SHORT = {"steps": 100, "outliner_steps": 50, "drawn_defects": 40}
_SMALL, _LARGE = (316, 316), (3648, 5472)
_MOST_UPLOADS = 1000

Timings = dict[str, float]
"""In milliseconds. What is listed twice is timed warm."""


def commands(home: Path, *lines: str, statuses: tuple[int, ...] = (0, 1)) -> Timings:
    run = partial(run_command, "--home", home, cwd=home.parent, statuses=statuses)
    return {f"edge-clad {line}": 1e3 * run(*line.split())["seconds"] for line in lines}


def calls(*named: tuple[str, Callable[[], Any]]) -> Timings:
    return {f"station.{name}": milliseconds(work) for name, work in named}


def requests(home: Path, *lines: str | tuple[str, dict[str, Any]]) -> Timings:
    """A line may come with its body, as httpx takes it."""
    timings = {}
    with served(home) as (url, _), httpx.Client(base_url=url, trust_env=False, timeout=60) as client:
        for line, body in ((each, {}) if isinstance(each, str) else each for each in lines):
            method, path = line.split()
            path = path.format(id=client.get("/results").json()[0]["id"]) if "{id}" in path else path
            started = time.perf_counter()
            client.request(method, path, **body).raise_for_status()
            timings[line] = (time.perf_counter() - started) * 1e3
    return timings


def draw_part(folder: Path, shape: tuple[int, int]) -> tuple[Path, Path]:
    """A photo and a mask."""
    photo, mask, marks = folder / "part.jpg", folder / "mask.png", np.zeros(shape, np.uint8)
    photo.write_bytes(encode_image(resize(next(iter(drawn(0, 1))), *shape), ".jpg"))
    marks[: shape[0] // 5, : shape[1] // 5] = 255
    mask.write_bytes(encode_image(marks, ".png"))
    return photo, mask


def by_images(home: Path, count: int) -> Timings:
    (photo, _), station = draw_part(home.parent, _SMALL), Station.open(home)
    (folder := home.parent / "gear/test/good").mkdir(parents=True, exist_ok=True)
    paths = [shutil.copy(photo, folder / f"{index}.jpg") for index in range(count)]
    uploads = {"files": [("photos", ("part.jpg", photo.read_bytes()))] * min(count, _MOST_UPLOADS)}
    return (
        commands(home, "inspect gear", "inspect gear --out out --maps out", "evaluate gear")
        | calls(*[("inspect_many", lambda: list(station.inspect_many(paths)))] * 2)
        | requests(home, ("POST /learn?task=gear", uploads), "GET /job", "DELETE /job")
    )


def by_pixels(home: Path, shape: tuple[int, int]) -> Timings:
    (photo, mask), station = draw_part(home.parent, shape), Station.open(home)
    body = {"content": photo.read_bytes()}
    return (
        commands(
            home,
            *("inspect part.jpg", "inspect part.jpg --out out --maps out", "correct part.jpg --task gear --as defect"),
            *("set --task gear --ignore mask.png", "set --task gear --no-mask"),
        )
        | calls(
            *[("inspect", lambda: station.inspect(photo))] * 2,
            ("inspect(...).overlay", lambda: station.inspect(photo).overlay(photo)),
        )
        | requests(
            home,
            *[("POST /inspect", body)] * 2,
            ("POST /inspect?map=true&overlay=true", body),
            "GET /results/{id}/overlay",
            ("PUT /products/ignore?task=gear", {"content": mask.read_bytes()}),
            *("GET /products/ignore?task=gear", "DELETE /products/ignore?task=gear"),
            "POST /correct?task=gear&as=defect&result={id}",
        )
    )


def write_oversized(too_wide: Path, too_long: Path) -> None:
    """A PNG whose header claims 900 megapixels, and a sparse file of 8 GiB."""
    png = bytearray(encode_image(np.zeros((8, 8, 3), np.uint8), ".png"))
    png[16:24] = struct.pack(">II", 30_000, 30_000)
    png[29:33] = struct.pack(">I", zlib.crc32(png[12:29]))
    too_wide.write_bytes(png)
    with too_long.open("wb") as file:
        file.truncate(2**33)


def refusals(home: Path) -> Timings:
    write_oversized(home.parent / "900-megapixels.png", home.parent / "8-GiB")
    lines = ("inspect {}", "learn --task gear {}", "correct {} --task gear --as defect", "set --task gear --ignore {}")
    every = [line.format(name) for line in lines for name in ("900-megapixels.png", "8-GiB")]
    return commands(home, *every, "import 8-GiB --replace", statuses=(2,))


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        home = Path(scratch, "one")
        Station.open(home).learn("gear", list(drawn(0, 13))[1:], preset="fast", settings=_SHORT)
        result = {
            "images": [by_images(home, count) for count in (1, 2000)],
            "pixels": [by_pixels(home, shape) for shape in (_SMALL, _LARGE)],
            "refusals": refusals(home),
        }
    print(json.dumps(result, indent=1))


if __name__ == "__main__":
    main()

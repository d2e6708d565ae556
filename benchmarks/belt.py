"""Parts on drawn belts: how many are found, how steady their pose is, how long it takes, and the station's verdicts.

The parts are drawn, or cut from the shared photos along the outline that a locator gives them there. Where each lies
on the belt is known independently of any locator.
"""

import argparse
import math
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from benchmarks.measure import DATA, save
from edge_clad import Station
from edge_clad.imaging.damage import Rng
from edge_clad.imaging.drawn import DEFECTS
from edge_clad.imaging.files import Pixels, read_image
from edge_clad.imaging.folders import list_images
from edge_clad.parts import Found, Locator, fit_locator
from edge_clad.parts.drawn_belt import BELT_KINDS, Belt, Cutout, Placed, drawn_cutout
from edge_clad.parts.frame import moved

DRAWN = ("gear", "board")
REAL = ("mvtec/bottle", "mvtec/capsule", "mvtec/hazelnut", "mvtec/screw", "parts/circuit_board", "parts/figurine")
PHOTOS = 30
_LENGTH_PX = 320
_MOST_TESTED = 60


@dataclass(frozen=True)
class Product:
    train: list[Cutout]
    good: list[Cutout]
    bad: list[Cutout]


def drawn_product(design: int, rng: Rng) -> Product:
    def some(count: int, bad: bool) -> list[Cutout]:
        return [drawn_cutout(design, rng, DEFECTS[index % 3] if bad else None, _LENGTH_PX) for index in range(count)]

    return Product(some(PHOTOS, False), some(_MOST_TESTED // 2, False), some(_MOST_TESTED // 2, True))


def real_product(folder: Path, rng: Rng) -> Product:
    def some(paths: Sequence[Path], most: int) -> list[Pixels]:
        return [read_image(paths[index]) for index in rng.permutation(len(paths))[:most]]

    train = some(list_images(folder / "train/good"), PHOTOS)
    bad = [path for kind in sorted((folder / "test").iterdir()) if kind.name != "good" for path in list_images(kind)]
    locator, sentence = fit_locator(train)
    if locator is None:
        raise SystemExit(f"{folder}: {sentence}")
    groups = (train, some(list_images(folder / "test/good"), _MOST_TESTED), some(bad, _MOST_TESTED))
    return Product(*([cut_out(locator, each) for each in group] for group in groups))


def cut_out(locator: Locator, photo: Pixels) -> Cutout:
    found = locator.find(photo)[0]
    height, width = (round(each * _LENGTH_PX / max(locator.size_px)) for each in locator.size_px)
    # The edge is drawn a little inside the outline, to leave the photo's own background behind.
    opacity = (3 * (cv2.resize(found.silhouette, (width, height), interpolation=cv2.INTER_CUBIC) - 0.6)).clip(0, 1)
    return np.dstack([found.cut(photo, height, width), (255 * opacity).astype(np.uint8)])


def finding(product: Product, belt: Belt, frames: int, rng: Rng) -> dict[str, Any]:
    """Each round is an empty belt, one part, and the same part among two others, of which one is bad."""
    locator, sentence = fit_locator(belt.still([each], rng) for each in product.train)
    if locator is None:
        return {"parts": 4 * frames, "found": 0, "invented": 0, "declined": sentence}
    found_count, invented, errors, seconds = 0, 0, [], []
    for index in range(frames):
        part, other, bad = (group[index % len(group)] for group in (product.good, product.good[::-1], product.bad))
        sightings = []
        for cutouts in ([], [part], [part, other, bad]):
            placed = belt.scatter(cutouts, rng)
            frame, started = belt.picture(placed, rng), time.perf_counter()
            found = locator.find(frame)
            seconds += [time.perf_counter() - started] * (len(placed) == 1)
            pairs = [(each, own) for each in placed if (own := _found_at(each, found))]
            found_count, invented = found_count + len(pairs), invented + len(found) - len(pairs)
            sightings += [pair for pair in pairs[:1] if pair[0] is placed[0]]
        if len(sightings) == 2:
            errors.append(_pose_error(locator, sightings))
    return {
        "parts": 4 * frames,
        "found": found_count,
        "invented": invented,
        "has_pose": locator.has_pose,
        "pose_error": np.quantile(errors or [math.nan], (0.5, 0.95)).tolist(),
        "find_ms": 1e3 * float(np.median(seconds)),
    }


def _found_at(placed: Placed, found: Sequence[Found]) -> Found | None:
    near = [each for each in found if math.dist(each.centre, (placed.x, placed.y)) < placed.radius]
    return next((each for each in near if each.kind == "part"), None)


def _pose_error(locator: Locator, sightings: Sequence[tuple[Placed, Found]]) -> float:
    """How far apart a point of the part's rim (or, with no pose, its middle) lies in two crops, as a share of them."""
    places = []
    for placed, found in sightings:
        turn, reach = math.radians(placed.angle), placed.radius * locator.has_pose
        point = np.array([placed.x + reach * math.cos(turn), placed.y + reach * math.sin(turn)])
        places.append(moved(point, cv2.invertAffineTransform(found.to_source)))
    return math.dist(*places) / max(locator.size_px)


def verdicts(product: Product, belt: Belt, preset: str, rng: Rng) -> dict[str, int]:
    with tempfile.TemporaryDirectory() as home:
        station = Station.open(home)
        station.learn("part", [belt.still([each], rng) for each in product.train], preset=preset)

        def passed(scenes: Sequence[Sequence[Cutout]]) -> int:
            return sum(station.inspect(belt.still(each, rng)).verdict == "good" for each in scenes)

        return {
            "good": len(product.good),
            "false_rejects": len(product.good) - passed([[each] for each in product.good]),
            "bad": len(product.bad),
            "missed": passed([[each] for each in product.bad]),
            "empty_passed": passed([[]] * 5),
        }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--products", nargs="+", default=[*DRAWN, *(REAL if DATA.is_dir() else ())])
    parser.add_argument("--belts", nargs="+", choices=BELT_KINDS, default=BELT_KINDS)
    parser.add_argument("--frames", type=int, default=20, help="rounds of three frames for each product and belt")
    parser.add_argument("--preset", help="also learn each product, on one belt after another, and count the verdicts")
    parser.add_argument("--name", default="belt", help="of the file of results")
    arguments = parser.parse_args()

    belts = {kind: Belt(kind) for kind in arguments.belts}
    result: dict[str, Any] = {"preset": arguments.preset, "finding": {}, "verdicts": {}}
    for index, name in enumerate(arguments.products):
        rng = np.random.default_rng(index)
        product = drawn_product(DRAWN.index(name), rng) if name in DRAWN else real_product(DATA / name, rng)
        for kind, belt in belts.items():
            row = result["finding"][f"{name} on {kind}"] = finding(product, belt, arguments.frames, rng)
            print(name, kind, row, flush=True)
        if arguments.preset:
            kind = arguments.belts[index % len(belts)]
            row = result["verdicts"][f"{name} on {kind}"] = verdicts(product, belts[kind], arguments.preset, rng)
            print(name, kind, row, flush=True)
    save(arguments.name, result)


if __name__ == "__main__":
    main()

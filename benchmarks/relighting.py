"""Teach a known product a new light from 30 photos, without the old ones, and judge it in both lights."""

import argparse
import shutil
import tempfile
from pathlib import Path

import cv2

from benchmarks.measure import DATA, save
from edge_clad import Station
from edge_clad.evaluation.datasets import labelled_photos
from edge_clad.imaging.files import Pixels, read_image
from edge_clad.imaging.folders import list_images

_NEW_PHOTOS = 30
_GAINS = {"as learned": (1.0, 1.0, 1.0), "dimmed and tinted": (0.35, 0.22, 0.1)}


def lit(path: Path, light: str) -> Pixels:
    return cv2.multiply(read_image(path), (*_GAINS[light], 1.0))


def judge(station: Station, folder: Path, light: str) -> dict[str, int]:
    photos = labelled_photos(folder)
    results = station.inspect_many((lit(photo.path, light) for photo in photos), folder.name)
    pairs = [(photo.defective, result.verdict == "good") for photo, result in zip(photos, results, strict=True)]
    defective = sum(photo.defective for photo in photos)
    wrong = {"false_rejects": pairs.count((False, False)), "missed_defects": pairs.count((True, True))}
    return {"good": len(photos) - defective, "defective": defective, **wrong}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("home", type=Path, help="a station that benchmarks.stream has left")
    parser.add_argument("--product", type=Path, default=DATA / "mvtec/bottle")
    arguments = parser.parse_args()

    with tempfile.TemporaryDirectory() as scratch:
        station, folder = Station.open(shutil.copytree(arguments.home, scratch, dirs_exist_ok=True)), arguments.product
        result = {"before": {light: judge(station, folder, light) for light in _GAINS}}
        station.learn(
            folder.name, [lit(path, "dimmed and tinted") for path in list_images(folder / "train/good")[:_NEW_PHOTOS]]
        )
        result["after"] = {light: judge(station, folder, light) for light in _GAINS}
    save("relighting", result)
    print(result)


if __name__ == "__main__":
    main()

"""Good test photos, altered in ways that must pass and in ways that must not."""

import argparse
from collections import Counter
from collections.abc import Callable
from pathlib import Path

import cv2
import numpy as np

from benchmarks.measure import DATA, save
from edge_clad import Station
from edge_clad.imaging.files import Pixels, read_image
from edge_clad.imaging.folders import list_images

_PHOTOS = 20


def _warped(image: Pixels, shift: float = 0, degrees: float = 0, scale: float = 1) -> Pixels:
    height, width = image.shape[:2]
    move = cv2.getRotationMatrix2D((width / 2, height / 2), degrees, scale)
    move[1, 2] += shift * height
    return cv2.warpAffine(image, move, (width, height), flags=cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE)


def _dusty(image: Pixels) -> Pixels:
    dusty = image.copy()
    for x, y in ((0.05, 0.06), (0.93, 0.95)):
        colour = (255 - image[4, 4].astype(int)).tolist()
        cv2.circle(dusty, (round(x * image.shape[1]), round(y * image.shape[0])), 3, colour, cv2.FILLED)
    return dusty


def _banded(image: Pixels) -> Pixels:
    bands = 1 + 0.04 * np.sin(np.arange(len(image)) * 8 * np.pi / len(image))
    return (image * bands[:, None, None]).clip(0, 255).astype(np.uint8)


def _hue_turned(image: Pixels) -> Pixels:
    hsv = cv2.cvtColor(image, cv2.COLOR_RGB2HSV)
    hsv[..., 0] = (hsv[..., 0].astype(int) + 15) % 180
    return cv2.cvtColor(hsv, cv2.COLOR_HSV2RGB)


def _without_a_digit(image: Pixels) -> Pixels:
    """For the capsule: its print is what is pale within the orange half."""
    red, green = image[..., 0].astype(int), image[..., 1].astype(int)
    orange = cv2.morphologyEx((red - green > 45).astype(np.uint8), cv2.MORPH_CLOSE, np.ones((25, 25), np.uint8))
    pale = cv2.erode(orange, np.ones((21, 21), np.uint8)) * (green > np.median(green[orange > 0]) + 22)
    columns = np.flatnonzero(pale.sum(axis=0) > 3)
    pale[:, : columns[0] + 2 * (columns[-1] - columns[0]) // 3] = 0
    return cv2.inpaint(image, cv2.dilate(pale, np.ones((9, 9), np.uint8)), 5, cv2.INPAINT_TELEA)


HARMLESS: dict[str, Callable[[Pixels], Pixels]] = {
    "untouched": lambda image: image,
    "moved by 2%": lambda image: _warped(image, shift=0.02),
    "moved by 5%": lambda image: _warped(image, shift=0.05),
    "turned by 10°": lambda image: _warped(image, degrees=10),
    "dust beside it": _dusty,
    "in a wider frame": lambda image: cv2.copyMakeBorder(image, 0, 0, 200, 200, cv2.BORDER_REPLICATE),
    "at twice the resolution": lambda image: cv2.resize(image, None, fx=2, fy=2, interpolation=cv2.INTER_CUBIC),
    "20% darker": lambda image: cv2.convertScaleAbs(image, alpha=0.8),
    "20% brighter": lambda image: cv2.convertScaleAbs(image, alpha=1.2),
    "white balance off by 7%": lambda image: cv2.transform(image, np.diag([1.07, 1, 0.93])),
    "flicker bands of 4%": _banded,
}
HARMFUL: dict[str, Callable[[Pixels], Pixels]] = {
    "hue turned by 30°": _hue_turned,
    "8% too small": lambda image: _warped(image, scale=0.92),
    "mirrored": lambda image: cv2.flip(image, 0),
    "a digit painted out": _without_a_digit,
    "blurred by 4 px": lambda image: cv2.GaussianBlur(image, (0, 0), 4),
}


def verdicts(station: Station, folder: Path, alter: Callable[[Pixels], Pixels]) -> dict[str, int]:
    """How many get each reason. `good` stands for none."""
    photos = [alter(read_image(path)) for path in list_images(folder / "test/good")[:_PHOTOS]]
    return dict(Counter(result.reason or "good" for result in station.inspect_many(photos, folder.name)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("home", type=Path, help="a station that knows the capsule")
    parser.add_argument("--data", type=Path, default=DATA / "mvtec")
    arguments = parser.parse_args()
    station, folder = Station.open(arguments.home), arguments.data / "capsule"
    kinds = {"harmless": HARMLESS, "harmful": HARMFUL}
    result = {
        kind: {name: verdicts(station, folder, each) for name, each in own.items()} for kind, own in kinds.items()
    }
    save("alterations", result)
    print(result)


if __name__ == "__main__":
    main()

"""A frame at every size, and the transforms between its coordinates and a part's.

A transform is a 3x3 matrix on (x, y, 1), where whole numbers are the centres of pixels.
"""

import math
from typing import Any

import cv2
import numpy as np
from numpy.typing import ArrayLike, NDArray

from edge_clad.imaging.files import Pixels

Array = NDArray[Any]


def zoom(x: float, y: float | None = None) -> Array:
    """From a picture to the same picture `x` times as wide and `y` times as high."""
    y = x if y is None else y
    return np.array([[x, 0, (x - 1) / 2], [0, y, (y - 1) / 2], [0, 0, 1]])


def rigid(x: float, y: float, radians: float = 0.0) -> Array:
    """Turn about the origin, clockwise as seen on a screen, and then move."""
    cos, sin = math.cos(radians), math.sin(radians)
    return np.array([[cos, -sin, x], [sin, cos, y], [0, 0, 1]])


def posed(centre: Array, radians: float) -> Array:
    return rigid(centre[0], centre[1], radians)


def turn_of(transform: Array) -> float:
    return math.atan2(transform[1, 0], transform[0, 0])


def moved(points: Array, transform: Array) -> Array:
    return points @ transform[:2, :2].T + transform[:2, 2]


def sample(
    image: Array,
    to_image: Array,
    shape: tuple[int, ...],
    border: int = cv2.BORDER_CONSTANT,
    interpolation: int = cv2.INTER_LINEAR,
) -> Array:
    """A picture of `shape`, each pixel of which is read where `to_image` puts it."""
    flags = interpolation | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(image, to_image[:2], (shape[1], shape[0]), flags=flags, borderMode=border)


def inside(first: ArrayLike, last: ArrayLike, to_image: Array, shape: tuple[int, ...]) -> Array:
    """float32 of `shape`: 1 where `to_image` puts a pixel between a first and a last (x, y), and 0 elsewhere."""
    to_unit = np.diag([*(1 / (np.subtract(last, first) + 1)), 1]) @ rigid(*np.subtract(0.5, first)) @ to_image
    to_square = rigid(-0.5, -0.5) @ np.diag([64, 64, 1]) @ to_unit
    return sample(np.ones((64, 64), np.float32), to_square, shape, interpolation=cv2.INTER_NEAREST)


def spun(picture: Array) -> Array:
    """The mean over all turns about the middle of a square picture."""
    radii = np.hypot(*(np.indices(picture.shape) - len(picture) // 2))
    rings = radii.round().astype(int).ravel()
    means = np.bincount(rings, picture.ravel()) / np.maximum(np.bincount(rings), 1)
    return np.asarray(np.interp(radii, np.arange(len(means)), means), np.float32)


class Frame:
    """A picture and its halvings, each made when it is first needed. Give one to several locators to shrink it once."""

    def __init__(self, image: Pixels) -> None:
        self.height, self.width = image.shape[:2]
        self._levels = {0: image}

    @classmethod
    def of(cls, image: "Pixels | Frame") -> "Frame":
        return image if isinstance(image, Frame) else cls(image)

    def level(self, halvings: int) -> Pixels:
        if halvings not in self._levels:
            larger = self.level(halvings - 1)
            even = larger[: larger.shape[0] & ~1, : larger.shape[1] & ~1]
            self._levels[halvings] = cv2.resize(even, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
        return self._levels[halvings]

    def halvings(self, step: float) -> int:
        """The smallest level whose pixels are no larger than `step` source pixels."""
        return max(0, int(math.log2(min(step * 1.02, self.height, self.width))))

    def halvings_to(self, pixels: int) -> int:
        """The largest level that has at most so many pixels."""
        return self.halvings(2 ** math.ceil(math.log(self.height * self.width / pixels, 4)))

    def keep_only(self, pixels: int) -> int:
        """Free the levels that have more pixels than this, for good. Returns the first level that is left."""
        first = self.halvings_to(pixels)
        self._levels = {first: self.level(first)}
        return first

    def view(self, to_source: Array, shape: tuple[int, ...]) -> Pixels:
        """A quick, shrunken view. Past the frame's edge, the edge is repeated."""
        halvings = max(self.halvings(math.hypot(*to_source[:2, 0])), min(self._levels))
        return sample(self.level(halvings), zoom(0.5**halvings) @ to_source, shape, cv2.BORDER_REPLICATE)

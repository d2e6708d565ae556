"""From a photo to what the network sees. Learning and inspection both come through here."""

import hashlib
import math
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from edge_clad.imaging.files import Pixels

Window = tuple[slice, slice]
"""Rows and columns of a photo."""

TILE_OVERLAP = 0.2
FINGERPRINT_LENGTH = 12


def view_shape(height: int, width: int, side_px: float, patch_px: int) -> tuple[int, int]:
    """Whole patches, about `side_px` squared pixels in all, as near to the photo's aspect ratio as can be."""
    patches = round((side_px / patch_px) ** 2)
    short = max(1, round(math.sqrt(patches * min(height, width) / max(height, width))))
    long = min(round(short * max(height, width) / min(height, width)), 2 * patches // short)
    rows, columns = (short, long) if height <= width else (long, short)
    return rows * patch_px, columns * patch_px


def resize(image: NDArray[Any], height: int, width: int) -> NDArray[Any]:
    """Resize so that every source pixel counts: a thin scratch fades, but is never skipped."""
    # An exact halving is several times faster than INTER_AREA at an odd ratio.
    while image.shape[0] >= 2 * height and image.shape[1] >= 2 * width:
        if image.shape[0] % 2 or image.shape[1] % 2:
            image = cv2.copyMakeBorder(image, 0, image.shape[0] % 2, 0, image.shape[1] % 2, cv2.BORDER_REPLICATE)
        image = cv2.resize(image, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    shrinks = image.shape[0] * image.shape[1] >= height * width
    return cv2.resize(image, (width, height), interpolation=cv2.INTER_AREA if shrinks else cv2.INTER_CUBIC)


def tile_windows(height: int, width: int, tiles: int) -> list[Window]:
    """Equal, overlapping squares that cover a photo, `tiles` of them along its longer side."""
    if tiles == 1:
        return [(slice(0, height), slice(0, width))]
    side = math.ceil(max(height, width) / (tiles - (tiles - 1) * TILE_OVERLAP))

    def spans(length: int) -> list[slice]:
        size = min(side, length)
        count = math.ceil((length - size) / (size * (1 - TILE_OVERLAP))) + 1
        return [slice(start, start + size) for start in np.linspace(0, length - size, count).round().astype(int)]

    return [(rows, columns) for rows in spans(height) for columns in spans(width)]


def fingerprint(view: Pixels, seed: int) -> str:
    """The same for every copy of a photo, whatever its name."""
    return hashlib.sha256(b"%d:" % seed + view.tobytes()).hexdigest()[:FINGERPRINT_LENGTH]


def is_blank(view: Pixels) -> bool:
    """True for a frame of one flat colour, as from a covered lens or a dead lamp."""
    return bool(cv2.meanStdDev(view)[1].max() < 0.25)


def sharpness(view: Pixels, blurred_by_px: float = 0.0) -> float:
    """Fine detail as a share of coarse detail, in the direction that has least: motion blurs only one."""
    grey = cv2.cvtColor(view, cv2.COLOR_RGB2GRAY).astype(np.float32)
    fine = cv2.pyrDown(cv2.GaussianBlur(grey, (0, 0), blurred_by_px) if blurred_by_px else grey)
    coarse = cv2.pyrDown(cv2.pyrDown(fine))

    def detail(picture: NDArray[Any], across: int, down: int) -> float:
        return float(cv2.norm(cv2.Sobel(picture, -1, across, down, ksize=1))) / math.sqrt(picture.size)

    return min(detail(fine, *order) / (detail(coarse, *order) + 1e-3) for order in ((2, 0), (0, 2)))

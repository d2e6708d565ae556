"""Find, read and write image files. Everything inside the package is RGB uint8."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from edge_clad.errors import EdgeCladError, ImageError

Pixels = NDArray[Any]
"""(height, width, 3) uint8, RGB."""

Source = str | os.PathLike[str] | Pixels
"""A path or a picture."""

SUFFIXES = {".png", ".jpg", ".jpeg", ".jpe", ".jfif", ".bmp", ".tif", ".tiff", ".webp", ".pgm", ".ppm"}
MAX_FILE_BYTES = 512 * 2**20
MIN_SIDE_PX = 8

# A decoder's complaint reaches the user as an ImageError, not as a second line on stderr.
cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)


def list_images(folder: Path) -> list[Path]:
    """The images in and below a folder, sorted, without hidden files such as `._photo.png`."""
    return sorted(
        path
        for path in folder.rglob("*")
        if path.suffix.lower() in SUFFIXES
        and not path.is_dir()
        and not any(part.startswith(".") for part in path.relative_to(folder).parts)
    )


def good_photos(sources: Source | Iterable[Source]) -> list[Source]:
    """Replace each folder by its photos of good parts."""
    if isinstance(sources, str | os.PathLike) or (isinstance(sources, np.ndarray) and sources.ndim < 4):
        sources = [sources]
    found: list[Source] = []
    for source in sources:
        if isinstance(source, str | os.PathLike) and os.path.isdir(source):
            found += _good_photos_in(Path(source))
        else:
            found.append(source)
    return found


def _good_photos_in(folder: Path) -> list[Path]:
    folder = next((good for good in (folder / "train/good", folder / "good") if good.is_dir()), folder)
    photos = list_images(folder)
    if not photos:
        raise EdgeCladError(f"{folder} holds no images")
    # A subfolder may be a batch of good parts, or rejects, masks or another product: never guess.
    own = [photo for photo in photos if photo.parent == folder]
    if len(own) < len(photos):
        subfolder = next(photo.parent for photo in photos if photo.parent != folder)
        raise EdgeCladError(
            f"{folder} has images in subfolders, such as {subfolder}: "
            "name each folder or file that shows good parts of this product"
        )
    return photos


def read_image(source: Source) -> Pixels:
    """Decode a file, or check an array. Grey, alpha, 12 and 16 bits and EXIF rotation are all handled."""
    if isinstance(source, np.ndarray):
        return _as_rgb(source, "the array", swap=False)
    if not isinstance(source, str | os.PathLike):
        raise ImageError(f"expected a path or an RGB uint8 array, got {type(source).__name__}")
    decoded = decode_file(source)
    if decoded.dtype == np.uint16:
        white = 4095 if decoded.max() <= 4095 else 65535
        decoded = cv2.convertScaleAbs(decoded, alpha=255 / white)
    return _as_rgb(decoded, os.fspath(source), swap=True)


def decode_file(path: str | os.PathLike[str]) -> NDArray[Any]:
    """A file's own depth and channels, in OpenCV's BGR order."""
    name = os.fspath(path)
    if os.path.isdir(path):
        raise ImageError(f"{name} is a folder" + ("" if list_images(Path(path)) else " that holds no images"))
    try:
        size_bytes = os.path.getsize(path)
        if size_bytes > MAX_FILE_BYTES:
            raise ImageError(f"{name} is larger than the limit of {MAX_FILE_BYTES >> 20} MiB")
        data = np.frombuffer(Path(path).read_bytes(), np.uint8)
    except OSError as error:
        raise ImageError(f"cannot read {name}: {error.strerror}") from error
    if not data.size:
        raise ImageError(f"{name} is empty")
    try:
        # Not imread, which fills a truncated JPEG with grey.
        decoded = cv2.imdecode(data, cv2.IMREAD_ANYDEPTH | cv2.IMREAD_ANYCOLOR)
    except cv2.error as error:
        raise ImageError(f"{name} is damaged or has too many pixels") from error
    if decoded is None:
        raise ImageError(f"{name} is truncated, damaged or not an image")
    return decoded


def _as_rgb(image: NDArray[Any], name: str, swap: bool) -> Pixels:
    channels = 1 if image.ndim == 2 else image.shape[2] if image.ndim == 3 else 0
    if image.dtype != np.uint8 or channels not in (1, 3, 4):
        raise ImageError(f"{name} is {image.dtype} of shape {image.shape}: expected uint8 (height, width, 3)")
    if min(image.shape[:2]) < MIN_SIDE_PX:
        raise ImageError(f"{name} is {image.shape[1]}x{image.shape[0]}: a side needs {MIN_SIDE_PX} pixels")
    if channels == 1:
        return cv2.cvtColor(image, cv2.COLOR_GRAY2RGB)
    if swap:
        return cv2.cvtColor(image, cv2.COLOR_BGR2RGB)
    return np.ascontiguousarray(image[..., :3])


def encode_image(image: Pixels, suffix: str, *options: int) -> bytes:
    written, data = cv2.imencode(suffix, cv2.cvtColor(image, cv2.COLOR_RGB2BGR), options)
    if not written:
        raise ImageError(f"cannot encode a {image.shape[1]}x{image.shape[0]} image as {suffix}")
    return data.tobytes()

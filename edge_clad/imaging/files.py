"""Read and write image files. Everything inside the package is RGB uint8."""

import os
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from edge_clad.errors import ImageError
from edge_clad.sizes import MAX_FILE_BYTES, MAX_PIXELS

Pixels = NDArray[Any]
"""(height, width, 3) uint8, RGB."""

Source = str | os.PathLike[str] | bytes | Pixels
"""A path, the bytes of a file, or a picture."""

MIN_SIDE_PX = 8


def path_of(source: Source) -> str | None:
    return os.fspath(source) if isinstance(source, str | os.PathLike) else None


def name_of(source: Source, otherwise: str) -> str:
    return path_of(source) or otherwise


def read_image(source: Source) -> Pixels:
    """Decode a file, or check an array. Grey, alpha, 12 and 16 bits and EXIF rotation are all handled."""
    if isinstance(source, np.ndarray):
        return _as_rgb(source, "the array", swap=False)
    decoded = decode_file(source)
    if decoded.dtype == np.uint16:
        white = 4095 if decoded.max() <= 4095 else 65535
        decoded = cv2.convertScaleAbs(decoded, alpha=255 / white)
    return _as_rgb(decoded, name_of(source, "the image"), swap=True)


def decode_file(source: str | os.PathLike[str] | bytes, keep_alpha: bool = False) -> NDArray[Any]:
    """A file's own depth and channels, in OpenCV's BGR order. With its alpha, it is not turned by EXIF."""
    if not isinstance(source, str | os.PathLike | bytes):
        raise ImageError(f"expected a path, a file's bytes or an RGB uint8 array, got {type(source).__name__}")
    name, data = name_of(source, "the image"), source if isinstance(source, bytes) else _file_bytes(os.fspath(source))
    if not data:
        raise ImageError(f"{name} is empty")
    too_large = f"{name} is over the limit of {MAX_PIXELS // 10**6} megapixels, or its header is damaged"
    try:
        flags = cv2.IMREAD_UNCHANGED if keep_alpha else cv2.IMREAD_ANYDEPTH | cv2.IMREAD_ANYCOLOR
        decoded = None if _is_cut(data) else cv2.imdecode(np.frombuffer(data, np.uint8), flags)
    except cv2.error as error:
        raise ImageError(too_large) from error
    if decoded is None:
        raise ImageError(f"{name} is truncated, damaged or not an image")
    if decoded.shape[0] * decoded.shape[1] > MAX_PIXELS:  # OpenCV's own limit holds only if we imported it first.
        raise ImageError(too_large)
    return decoded


def _is_cut(data: bytes) -> bool:
    """OpenCV 4 would fill the rest of such a JPEG in, and complain of such a PNG on stderr."""
    if not data.startswith(b"\xff\xd8"):
        return data.startswith(b"\x89PNG") and data.rfind(b"IEND") < 0
    at = 2  # An end marker in the header is only a thumbnail's.
    while data[at : at + 1] == b"\xff" and (marker := data[at + 1 : at + 2]) != b"\xda":
        at += 1 if marker == b"\xff" else 2 + int.from_bytes(data[at + 2 : at + 4], "big")
    return data.rfind(b"\xff\xd9", at) < 0


def _file_bytes(path: str) -> bytes:
    if os.path.isdir(path):
        raise ImageError(f"{path} is a folder that holds no images, or a folder where one image is wanted")
    try:
        with open(path, "rb") as file:
            # A pipe or a device has no size to go by.
            size_bytes = os.fstat(file.fileno()).st_size
            data = b"" if size_bytes > MAX_FILE_BYTES else file.read(size_bytes or MAX_FILE_BYTES + 1)
    except OSError as error:
        raise ImageError(f"cannot read {path}: {error.strerror}") from error
    if max(size_bytes, len(data)) > MAX_FILE_BYTES:
        raise ImageError(f"{path} is over the limit of {MAX_FILE_BYTES >> 20} MiB")
    return data


def _as_rgb(image: NDArray[Any], name: str, swap: bool) -> Pixels:
    channels = 1 if image.ndim == 2 else image.shape[2] if image.ndim == 3 else 0
    if image.dtype != np.uint8 or channels not in (1, 3, 4):
        raise ImageError(f"{name} is {image.dtype} of shape {image.shape}: expected uint8 (height, width, 3)")
    if min(image.shape[:2]) < MIN_SIDE_PX:
        raise ImageError(f"{name} is {image.shape[1]}x{image.shape[0]}: a side needs {MIN_SIDE_PX} pixels")
    if channels == 1:
        return cv2.cvtColor(image, cv2.COLOR_GRAY2RGB)
    if swap:
        return cv2.cvtColor(image, cv2.COLOR_BGR2RGB, dst=image if channels == 3 else None)
    return np.ascontiguousarray(image[..., :3])


def encode_image(image: Pixels, suffix: str, *options: int) -> bytes:
    written, data = cv2.imencode(suffix, cv2.cvtColor(image, cv2.COLOR_RGB2BGR), options)
    if not written:
        raise ImageError(f"cannot encode a {image.shape[1]}x{image.shape[0]} image as {suffix}")
    return data.tobytes()

"""Read and write image files. Everything inside the package is RGB uint8."""

import os
import re
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from edge_clad.errors import ImageError
from edge_clad.imaging.pages import require_one_page
from edge_clad.sizes import MAX_FILE_BYTES, MAX_PIXELS

Pixels = NDArray[Any]
"""(height, width, 3) uint8, RGB."""

Source = str | os.PathLike[str] | bytes | Pixels
"""A path, the bytes of a file, or a picture."""

MIN_SIDE_PX = 8

_STRAY_VALUES, _STRAY_SHARE = 3, 1e-4
# Its kind, then width, height and the value of white, with comments anywhere between them.
_PNM_HEADER = re.compile(rb"P([2356])(?:(?:\s|#[^\r\n]*[\r\n])+(\d+)){3}")


def path_of(source: Source) -> str | None:
    return os.fspath(source) if isinstance(source, str | os.PathLike) else None


def name_of(source: Source, otherwise: str) -> str:
    return path_of(source) or otherwise


class Decoded(NamedTuple):
    """A picture that may still have 16 bits, of which only its product knows how many are in use."""

    values: NDArray[Any]
    """RGB if it is uint8. If it is uint16, as OpenCV gave it."""
    name: str

    @property
    def is_deep(self) -> bool:
        return bool(self.values.dtype == np.uint16)

    def likely_depth_bits(self) -> int:
        """A few stray values, as from hot pixels, do not make it 16."""
        beyond = np.count_nonzero(self.values >= 2**12)
        return 16 if beyond > max(_STRAY_VALUES, _STRAY_SHARE * self.values.size) else 12

    def pixels(self, depth_bits: int | None) -> Pixels:
        if not self.is_deep:
            return self.values
        white = 2 ** (depth_bits or self.likely_depth_bits()) - 1
        return _as_rgb(cv2.convertScaleAbs(self.values, alpha=255 / white), self.name, swap=True)


def decode(source: Source) -> Decoded:
    """Decode a file, or check an array. Grey, alpha and EXIF rotation are all handled."""
    if isinstance(source, np.ndarray):
        return Decoded(_as_rgb(source, "the array", swap=False), "the array")
    values, name = decode_file(source), name_of(source, "the image")
    return Decoded(values if values.dtype == np.uint16 else _as_rgb(values, name, swap=True), name)


def read_image(source: Source, depth_bits: int | None = None) -> Pixels:
    """`depth_bits` is for a 16-bit file. Without it, the picture's own values decide between 12 and 16."""
    return decode(source).pixels(depth_bits)


def decode_file(source: str | os.PathLike[str] | bytes, keep_alpha: bool = False) -> NDArray[Any]:
    """A file's own depth and channels, in OpenCV's BGR order. With its alpha, it is not turned by EXIF."""
    if not isinstance(source, str | os.PathLike | bytes):
        raise ImageError(f"expected a path, a file's bytes or an RGB uint8 array, got {type(source).__name__}")
    name, data = name_of(source, "the image"), source if isinstance(source, bytes) else file_bytes(os.fspath(source))
    if not data:
        raise ImageError(f"{name} is empty")
    require_one_page(name, data)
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
    return _with_stated_white(decoded, data)


def _with_stated_white(decoded: NDArray[Any], data: bytes) -> NDArray[Any]:
    """OpenCV heeds a PGM's or PPM's maxval only in 8-bit text files.

    The highest that a depth allows says nothing: writers put it on 12-bit data too.
    """
    if not (header := _PNM_HEADER.match(data)) or (white := int(header[2])) in (0, 255, 65535):
        return decoded
    return decoded if white < 255 and header[1] in b"23" else cv2.convertScaleAbs(decoded, alpha=255 / white)


def _is_cut(data: bytes) -> bool:
    """OpenCV 4 would fill the rest of such a JPEG in, and complain of such a PNG on stderr."""
    if not data.startswith(b"\xff\xd8"):
        return data.startswith(b"\x89PNG") and data.rfind(b"IEND") < 0
    at = 2  # An end marker in the header is only a thumbnail's.
    while data[at : at + 1] == b"\xff" and (marker := data[at + 1 : at + 2]) != b"\xda":
        at += 1 if marker == b"\xff" else 2 + int.from_bytes(data[at + 2 : at + 4], "big")
    return data.rfind(b"\xff\xd9", at) < 0


def file_bytes(path: str) -> bytes:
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

"""The part of a product's frame that inspection leaves out. A mask is stretched over the frame, whatever its size."""

from functools import reduce
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from edge_clad.errors import ImageError
from edge_clad.imaging.files import Source, decode_file, encode_image
from edge_clad.imaging.views import resize

Watched = NDArray[Any]
"""(height, width) float32: 1 where the frame is inspected, 0 where it is ignored."""

_MAX_SIDE_PX = 1024
_LEAST_WATCHED = 0.01


def read_marks(source: Source) -> NDArray[np.bool_]:
    """Where a mask is marked, whether it holds 0 and 1, 0 and 255, or colours on black."""
    picture = np.atleast_3d(source if isinstance(source, np.ndarray) else decode_file(source, keep_alpha=True))
    colours, alpha = reduce(np.maximum, np.moveaxis(picture[..., :3], 2, 0)), picture[..., 3:]
    if alpha.size and not alpha.all():
        return alpha[..., 0] > 0  # Strokes on a clear layer count whatever their colour.
    # Beside bright marks, a run of faint values is a lossy file's ripples. Any other value is a label.
    flat = colours.ravel()
    values = np.union1d(flat[:1], flat[1:][flat[1:] != flat[:-1]])  # One of each run: a mask has few.
    is_lossy = values[-1] >= 128 and (values < values[-1] / 8).sum() > 3
    return np.asarray(colours > (values[-1] / 2 if is_lossy else 0))


def encode_ignored(source: Source, is_region_of_interest: bool) -> bytes:
    """A PNG that is white where the frame is ignored."""
    ignored = read_marks(source) != is_region_of_interest
    if not 0 < (share := np.count_nonzero(ignored) / ignored.size) <= 1 - _LEAST_WATCHED:
        raise ImageError(f"this mask would ignore {share:.0%} of the frame: it needs white marks on a black picture")
    shape = np.ceil(np.array(ignored.shape) * min(1, _MAX_SIDE_PX / max(ignored.shape))).astype(int)
    return encode_image(resize(ignored.astype(np.uint8) * 255, *shape), ".png")


def decode_watched(png: bytes) -> Watched:
    return 1 - np.atleast_3d(decode_file(png))[..., 0].astype(np.float32) / 255


def encode_watched(watched: Watched) -> bytes:
    """As `decode_watched` reads it."""
    return encode_image(cv2.convertScaleAbs(1 - watched, alpha=255), ".png")


def fitted(watched: Watched | None, rows: int, columns: int) -> Watched:
    """The share of each cell of a grid that is watched."""
    if watched is None:
        return np.ones((rows, columns), np.float32)
    return cv2.resize(watched, (columns, rows), interpolation=cv2.INTER_AREA)

"""The pictures that the history keeps, and their erasure when a product goes."""

import json
from collections.abc import Collection
from dataclasses import replace
from typing import TypeGuard

import cv2
import numpy as np

from edge_clad.imaging.files import Pixels, encode_image, read_image
from edge_clad.imaging.views import resize
from edge_clad.results import Inspection
from edge_clad.storage import database
from edge_clad.storage.history import HistoryFile

SCREEN_PX = 1280
_JPEG_QUALITY = 85
_ERASED_AT_ONCE = 20
_REDUCED = {8: cv2.IMREAD_REDUCED_COLOR_8, 4: cv2.IMREAD_REDUCED_COLOR_4, 2: cv2.IMREAD_REDUCED_COLOR_2}


def for_screen(image: Pixels, side_px: int = SCREEN_PX) -> Pixels:
    zoom = side_px / max(image.shape)
    return image if zoom >= 1 else resize(image, *(max(8, round(side * zoom)) for side in image.shape[:2]))


def is_jpeg(image: Pixels | bytes | None) -> TypeGuard[bytes]:
    return isinstance(image, bytes) and image.startswith(b"\xff\xd8")


def read_for_screen(inspection: Inspection, image: Pixels | bytes, side_px: int = SCREEN_PX) -> Pixels:
    """The image that was inspected. A large JPEG is decoded at a smaller size, which takes a fraction of the time."""
    flag = next((flag for by, flag in _REDUCED.items() if max(inspection.height, inspection.width) >= by * side_px), 0)
    if flag and is_jpeg(image) and (reduced := cv2.imdecode(np.frombuffer(image, np.uint8), flag)) is not None:
        return cv2.cvtColor(for_screen(reduced, side_px), cv2.COLOR_BGR2RGB)
    return for_screen(read_image(image), side_px)


def screen_pictures(inspection: Inspection | None, image: Pixels) -> tuple[bytes, bytes | None]:
    """The image as a JPEG for a screen and, if the inspection still has its map, the overlay."""
    shown, overlay = for_screen(image), None
    if inspection and inspection.coarse_map is not None and inspection.threshold is not None:
        overlay = _jpeg(replace(inspection, height=shown.shape[0], width=shown.shape[1]).overlay(shown))
    return _jpeg(shown), overlay


def keep_picture(
    file: HistoryFile, id: int, products: set[str], image: bytes, overlay: bytes | None, original: bytes | None = None
) -> None:
    """It replaces a smaller one: a picture from the log has no overlay, and only a flagged one has its original."""
    size_bytes = sum(len(each or b"") for each in (image, overlay, original))
    with file.writing() as connection:
        connection.execute("DELETE FROM pictures WHERE id = ? AND bytes < ?", (id, size_bytes))
        row = (id, json.dumps(sorted(products)), size_bytes, image, overlay, original)
        connection.execute("INSERT OR IGNORE INTO pictures VALUES (?, ?, ?, ?, ?, ?)", row)
    # A `forget` commits and then erases. This writes and then looks, so one of the two always sees the other.
    if not products <= (known := known_products(file)):
        keep_pictures_of(file, known)


def known_products(file: HistoryFile) -> set[str]:
    with database.reading(file.home) as stored:
        return {product.name for product in stored.manifest().products}


def keep_pictures_of(file: HistoryFile, known: Collection[str]) -> None:
    """Overwrite every picture that may show a product which is not `known`."""
    with file.writing() as connection:
        listed = connection.execute("SELECT id, products FROM pictures INDEXED BY by_products").fetchall()
    doomed = [(id,) for id, products in listed if not set(json.loads(products)).issubset(known)]
    for start in range(0, len(doomed), _ERASED_AT_ONCE):  # A running line writes in between.
        with file.writing() as connection:
            connection.executemany("DELETE FROM pictures WHERE id = ?", doomed[start : start + _ERASED_AT_ONCE])
    if doomed:
        file.scrub()


def _jpeg(image: Pixels) -> bytes:
    return encode_image(image, ".jpg", cv2.IMWRITE_JPEG_QUALITY, _JPEG_QUALITY)

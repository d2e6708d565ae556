"""Picking the whole parts out of good photos, to learn from, or saying why the photos hold none."""

import itertools
import math
from collections.abc import Sequence

import cv2
import numpy as np

from edge_clad.parts.blobs import Blob, union
from edge_clad.parts.frame import Array, moved


class Doubt(Exception):
    """Why these photos are better judged whole."""


def joined(photos: Sequence[Sequence[list[Blob]]]) -> list[list[Blob]]:
    """Each photo's blobs, from those of its windows. A part that nearly always shows in pieces is made one."""
    groups = [blobs for photo in photos for blobs in photo if blobs and not any(each.contact.any() for each in blobs)]
    pairs = [len(blobs) == 2 for blobs in groups]
    unequal = [len(blobs) > 1 and blobs[1].area < 0.8 * blobs[0].area for blobs in groups]
    join = len(groups) > len(photos) / 2 and (np.mean(unequal) >= 0.6 or np.mean(pairs) >= 0.85)
    return [[each for blobs in photo if blobs for each in ([union(blobs)] if join else blobs)] for photo in photos]


def whole_parts(photos: Sequence[Sequence[Blob]], strict: bool) -> tuple[list[Blob], bool]:
    """The blobs that are one whole part each, and whether the part always lies in one place."""
    if len(photos) < 2:
        raise Doubt("nothing stands out from a background in most photos")
    largest = [max(blobs, key=lambda blob: blob.area) for blobs in photos]
    places = np.array([_place(blob) for blob in largest])
    length = np.median([max(cv2.minAreaRect(blob.contour)[1]) * _pixel(blob) for blob in largest])
    in_place = bool(np.quantile(np.hypot(*(places - np.median(places, axis=0)).T), 0.75) < 0.2 * length)

    def is_whole(blob: Blob) -> bool:
        top, bottom, left, right = blob.contact > 0.2 * math.sqrt(blob.area)
        crosses = (top and bottom) or (left and right) or blob.contact.sum() > math.sqrt(blob.area)
        return not (crosses if in_place else blob.contact.any())

    whole = [kept for blobs in photos if (kept := [blob for blob in blobs if is_whole(blob)])]
    if len(whole) < max(2, (0.6 if strict else 0.2) * len(photos)):
        raise Doubt("what stands out runs past the edges of the frame")
    area = np.quantile([max(blob.area for blob in blobs) for blobs in whole], 0.4, method="nearest")
    parts = [kept for blobs in whole if (kept := [blob for blob in blobs if 0.65 < blob.area / area < 1.5])]
    if len(parts) < max(2, 0.75 * len(whole) * strict):
        raise Doubt("what stands out differs too much in size from photo to photo")
    if strict and _is_arrangement(parts, length):
        raise Doubt("several things lie in fixed places, and one that is missing must be noticed")
    return [blob for blobs in parts for blob in blobs], in_place


def are_distinct(parts: Sequence[Blob]) -> bool:
    """False for the strongest spots of a texture, which can be alike in size by chance."""

    def measures(blob: Blob) -> tuple[float, float, float]:
        contrast = blob.window.contrast[blob.mask > 0]
        return blob.area, blob.window.sharpness(blob.mask), float(np.quantile(contrast, 0.75))

    return bool((np.median([measures(blob) for blob in parts], axis=0) > (150, 0.42, 1.25)).all())


def _pixel(blob: Blob) -> float:
    """The size of the blob's pixels, as a share of the frame's width."""
    return blob.window.to_source[0, 0] / blob.window.backdrop.frame.width


def _place(blob: Blob) -> Array:
    return moved(blob.centre, blob.window.to_source) / blob.window.backdrop.frame.width


def _is_arrangement(photos: Sequence[Sequence[Blob]], length: float) -> bool:
    count = int(np.median([len(blobs) for blobs in photos]))
    places = [np.array([_place(blob) for blob in blobs]) for blobs in photos if len(blobs) == count]
    if count < 2 or len(places) < 0.75 * len(photos):
        return False
    moves = [
        np.linalg.norm(one[:, None] - other, axis=2).min(axis=1).max() for one, other in itertools.pairwise(places)
    ]
    return bool(np.median(moves) < 0.5 * length)

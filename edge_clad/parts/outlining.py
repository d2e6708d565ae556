"""Choosing the limits that outline a product on its belt: with all of the part, and without its shadow."""

import itertools
import math
from collections.abc import Sequence

import cv2
import numpy as np

from edge_clad.parts import pose
from edge_clad.parts.background import Backdrop, Limits
from edge_clad.parts.blobs import Blob, Window, notice
from edge_clad.parts.frame import sample, zoom
from edge_clad.parts.scenery import noise_limits

_SHADOWS = (0.15, 0.25, 0.35, 0.45, 0.6)
_GLOWS = (1.6, 2.5)
_STRONGEST_BLEMISH = 2.5


def fine_limits(backdrops: Sequence[Backdrop], windows: Sequence[Window], step: float, area: float) -> Limits:
    """`windows` show parts of about `area`, with `step` pixels of the first photos to a pixel."""
    noise, grain = _texture(backdrops, step, area)

    def merit(limits: Limits) -> float:
        largest = [blobs[0] for window in windows if (blobs := window.blobs(limits, 0.1 * area))]
        if len(largest) <= len(windows) / 2:
            return -math.inf
        # Between near equals the narrower limits win: under the widest, a slightly paler part would fall to pieces.
        width = 0.02 * limits.shadow + 0.15 * max(0.0, limits.shadow - 0.35) + 0.004 * limits.glow
        return _quality(largest, area) - width

    choices = itertools.product(_SHADOWS, (grain, math.inf))
    best = max((noise._replace(shadow=shadow, rim=rim) for shadow, rim in choices), key=merit)
    return max((best._replace(glow=glow) for glow in (1.0, *_GLOWS)), key=merit)


def blemish(photos: Sequence[Sequence[Window]], limits: Limits, area: float) -> float:
    """The strength of the belt's own marks: what lies alone in several photos, and is much fainter than the parts."""

    def strength(window: Window) -> float:
        blobs = window.blobs(limits, 0.02 * area) or window.blobs(window.backdrop.background.coarse, 0.02 * area)
        return blobs[0].strength if blobs else 0.0

    strengths = [np.array([0, *map(strength, windows)]) for windows in photos]
    most = min(_STRONGEST_BLEMISH, 0.8 * float(np.quantile([each.max() for each in strengths], 0.25)))
    marks = [each[each < most].max(initial=0) for each in strengths]
    return min(most, 1.3 * max(marks)) if np.count_nonzero(marks) >= 2 else 0.0


def _texture(backdrops: Sequence[Backdrop], step: float, area: float) -> tuple[Limits, float]:
    """The belt's noise in a close view, and how much of it is fine grain that could pass for a part's rim."""
    differences, clear = [], []
    for each in backdrops:
        pixel = step * each.scale
        shape = min(200, math.ceil(each.frame.height / pixel)), min(300, math.ceil(each.frame.width / pixel))
        to_source = zoom(pixel)
        to_source[:2, 2] += (np.array([each.frame.width, each.frame.height]) - pixel * np.array(shape[::-1])) / 2
        things = cv2.dilate(notice(each, 0.1 * area * pixel**2)[0], np.ones((5, 5), np.uint8))
        differences.append(each.within(each.frame.view(to_source, shape), to_source))
        clear.append(sample(things, zoom(1 / each.step) @ to_source, shape, cv2.BORDER_REPLICATE) == 0)
    grains = [each._replace(lighter=each.dip()) for each in differences]
    return noise_limits(differences, clear, 0.99, 1.4), noise_limits(grains, clear, 0.99, 1.4).lightness


def _quality(blobs: Sequence[Blob], rough_area: float) -> float:
    """A good outline follows a sharp edge, is the same from photo to photo, and leaves nothing out."""
    sharpness = np.mean([blob.window.sharpness(blob.mask) for blob in blobs])
    log_areas = np.log([blob.area for blob in blobs])
    unsteadiness = np.abs(log_areas - np.median(log_areas)).clip(0, 0.7).mean()
    radius = float(np.median([blob.radius for blob in blobs]))
    spectra = [pose.ring_spectra(pose.features(blob), blob.centre, radius) for blob in blobs]
    agreement = np.mean([pose.correlation(spectra[index - 1], each).max() for index, each in enumerate(spectra)])
    # Round parts have nothing to agree on, and must not be helped to it by their shadows.
    disagreement = (1 - agreement) * min(1.0, np.mean([pose.energy(each) for each in spectra]) / 0.08)
    # A shadow can be a third of what was first noticed. To lose more than that is to lose some of the part.
    kept = float(np.median(log_areas)) - math.log(0.65 * rough_area)
    return float(sharpness - 0.5 * disagreement - unsteadiness + min(0.3 * kept, 0.03 * kept))

"""Working out the empty scene from photos that have parts in them.

Their median is the empty scene wherever parts come and go. A part that always lies in one place stays in the median,
as an island among the smooth regions that reach the frame's edge, and is painted out. Rails cross the frame, and stay.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import cv2
import numpy as np

from edge_clad.parts.background import GRID_PIXELS, Background, Difference, Limits, fit_surface
from edge_clad.parts.frame import Array, Frame, zoom

_NEIGHBOURS = np.ones((3, 3), np.uint8)
# A belt with slats or a print has a few strong lines that its usual noise says nothing of. The limits are widened in
# these steps until the lines are gone.
_WIDENING = 1.2
_MOST_LIGHTNESS = 110
_MOST_CLUTTER = 5


def guess_backgrounds(frames: Sequence[Frame], empty: Sequence[Frame]) -> Iterator[Background]:
    """One scene with ever wider limits. The frames must share an aspect ratio."""
    first = frames[0]
    step = 2.0 ** first.halvings_to(GRID_PIXELS)
    shape = max(1, int(first.height / step / 2)), max(1, int(first.width / step / 2))

    def halves(some: Sequence[Frame]) -> Array:
        return np.stack([each.view(zoom(2 * step * each.width / first.width), shape) for each in some])

    photos = halves(frames)
    median = np.median(photos, axis=0).astype(np.float32)
    picture, seen = _with_empty(median, halves(empty)) if empty else _without_parts(median, photos)
    if seen.mean() < 0.03:
        return
    unsure = Limits(12.0, 6.0)
    scene = Background(
        picture.round().clip(0, 255).astype(np.uint8), seen.astype(np.uint8), (first.height, first.width), step,
        unsure, unsure,
    )  # fmt: skip
    backdrops = [each for frame in frames[:: max(1, len(frames) // 12)] if (each := scene.behind(frame))]
    if not backdrops:
        return
    differences = [each.on_grid() for each in backdrops]
    in_view = cv2.resize(scene.seen, None, fx=2, fy=2, interpolation=cv2.INTER_NEAREST) > 0
    # Parts may cover much of the belt, so the noise is taken from the quieter half of it.
    noise = noise_limits(differences, [in_view] * len(differences), 0.6, 5.0)
    ladder = [noise]
    while (lightness := _WIDENING * max(ladder[-1].lightness, 12)) < _MOST_LIGHTNESS:
        ladder.append(Limits(lightness, math.sqrt(_WIDENING) * max(ladder[-1].colour, 2)))
    for index, limits in enumerate(ladder):
        if np.median([_clutter(each, limits) for each in differences]) <= _MOST_CLUTTER:
            # Limits that only just hide the lines would let one through now and then.
            for wider in ladder[min(index + bool(index), len(ladder) - 1) :: 2][:3]:
                yield replace(scene, coarse=wider, fine=wider)
            return


def _clutter(difference: Difference, limits: Limits) -> int:
    """How many things stand out that are too long to be parts, or small and away from the largest."""
    standing_out = difference.contrast(limits) > 1
    count, _, stats, centres = cv2.connectedComponentsWithStats(standing_out.view(np.uint8))
    if count < 2:
        return 0
    sizes, areas = stats[1:, 2:4], stats[1:, cv2.CC_STAT_AREA]
    long = (sizes > 0.7 * np.array(standing_out.shape[::-1])).any(axis=1)
    away = (np.abs(centres[1:] - centres[1 + areas.argmax()]) > 0.8 * sizes[areas.argmax()]).any(axis=1)
    return int(((areas >= 8) & (long | (away & (areas < 0.2 * areas.max())))).sum())


def noise_limits(differences: Sequence[Difference], where: Sequence[Array], quantile: float, times: float) -> Limits:
    """The limits of the usual photo, so that a few odd ones do not count."""
    noise = [
        np.quantile(np.stack([np.abs(each.lighter[at]), each.colour[at]])[:, ::3] - each.slack[at][::3], quantile, 1)
        for each, at in zip(differences, where, strict=True)
        if at.any()
    ]
    lightness, colour = times * np.median(noise or [np.zeros(2)], axis=0).clip(0)
    return Limits(float(lightness), float(colour))


def structure(background: Background) -> float:
    """The share of the scene that is edges, other than the long, straight ones of rails."""
    picture = background.picture
    ranges = cv2.morphologyEx(picture, cv2.MORPH_GRADIENT, _NEIGHBOURS).max(axis=2)
    edges = (ranges > 14 + 0.05 * picture.mean(axis=2)).view(np.uint8)
    rails = [cv2.morphologyEx(edges, cv2.MORPH_OPEN, np.ones(line, np.uint8)) for line in ((1, 25), (25, 1))]
    # Where rails run both ways, they are a pattern.
    return float((edges > max(rails, key=np.count_nonzero))[background.seen > 0].mean())


def _with_empty(median: Array, empty: Array) -> tuple[Array, Array]:
    """The photos' median is the smoother of the two on a belt that moves, so it is kept where no part shows in it."""
    bare = np.median(empty, axis=0).astype(np.float32)
    apart = np.abs(median - bare).max(axis=2)
    hidden = cv2.dilate((apart > 4 + 5 * np.quantile(apart, 0.2)).astype(np.uint8), _NEIGHBOURS) > 0
    return np.where(hidden[..., None], bare, median), ~hidden if hidden.mean() < 0.9 else np.ones_like(hidden)


def _without_parts(median: Array, photos: Array) -> tuple[Array, Array]:
    edges = cv2.morphologyEx(median, cv2.MORPH_GRADIENT, _NEIGHBOURS).max(axis=2)
    rim = np.concatenate([edges[0], edges[-1], edges[:, 0], edges[:, -1]])
    smooth = edges < 5 + 0.03 * median.mean(axis=2) + 2.5 * np.median(rim)
    count, regions = cv2.connectedComponents(smooth.astype(np.uint8), connectivity=4)
    outer = (_sides_touched(regions, count).sum(axis=0) >= 2)[regions] & smooth
    islands = _islands(outer, median, photos)
    if not islands.any():
        return median, ~islands
    # The part's shadow and glow go with it, but no rail does.
    belt = outer & np.isin(regions, regions[cv2.dilate(islands.astype(np.uint8), _NEIGHBOURS) > 0])
    if not belt.any():
        return median, belt
    distance = cv2.distanceTransform((~islands).astype(np.uint8), cv2.DIST_L2, 3)
    reach = min(0.4 * np.sqrt(islands.sum()), np.quantile(distance[belt], 0.5))
    clear = belt & (distance >= reach)
    hidden = islands | (belt & ~clear)
    return np.where(hidden[..., None], _continued(median, clear), median), ~hidden


def _sides_touched(labels: Array, count: int) -> Array:
    """(4, count): whether each label reaches the top, the bottom, the left and the right."""
    return np.array([np.bincount(side, minlength=count) > 0 for side in (labels[0], labels[-1], *labels.T[[0, -1]])])


def _islands(outer: Array, median: Array, photos: Array) -> Array:
    """What the median holds of parts: all that neither crosses the frame nor stands still near its edge."""
    count, labels, stats, centres = cv2.connectedComponentsWithStats((~outer).astype(np.uint8))
    top, bottom, left, right = _sides_touched(labels, count)
    size = np.array(labels.shape[::-1])
    # A round part that fills the frame reaches opposite sides too, but unlike a rail it is thick in the middle.
    fills = (stats[:, cv2.CC_STAT_AREA] > 0.5 * labels.size) & top & bottom & left & right
    crosses = ((top & bottom) | (left & right)) & ~fills
    change = np.abs(photos - median).max(axis=3)
    restless = (change > 15 + 3 * np.median(change)).mean(axis=0)
    unrest = np.bincount(labels.ravel(), restless.ravel(), count) / np.maximum(stats[:, cv2.CC_STAT_AREA], 1)
    aside = np.abs(centres / size - 0.5).max(axis=1) > 0.33
    is_part = ~crosses & ~(aside & (unrest < 0.15))
    is_part[0] = False
    return is_part[labels]


def _continued(picture: Array, known: Array) -> Array:
    """The known pixels, carried smoothly over the rest."""
    level = np.median(picture[known], axis=0)
    values = (picture - level).reshape(-1, 3)
    surface, _ = fit_surface(values, np.full(len(values), 10 + 0.2 * level.mean()), known.ravel(), *known.shape)
    smooth = level + surface.reshape(picture.shape)
    weight = known.astype(np.float32)
    rest = cv2.GaussianBlur((picture - smooth) * weight[..., None], (0, 0), 3)
    return smooth + rest / (cv2.GaussianBlur(weight, (0, 0), 3)[..., None] + 0.05)

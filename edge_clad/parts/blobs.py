"""What stands out from the background: noticed on the grid, and then outlined in a closer view."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from edge_clad.imaging.files import Pixels
from edge_clad.parts.background import Backdrop, Difference, Limits
from edge_clad.parts.frame import Array, inside, moved, rigid, sample, zoom

_ROUND = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (5, 5))
_SEAL = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (9, 9))
_NEIGHBOURS = np.ones((3, 3), np.uint8)
# In one window. Each takes memory, and a frame full of litter is rejected as well by its largest pieces.
_MOST_BLOBS = 200


@dataclass(frozen=True, eq=False)
class Window:
    """An upright view of one place in a frame, at the scale of the part's template."""

    backdrop: Backdrop
    to_source: Array
    image: Pixels
    difference: Difference
    noticed: Array
    """uint8: what the grid noticed here, widened. Whatever else is in view belongs to another window."""

    @cached_property
    def frame_box(self) -> Array:
        """The frame's first and last pixel, as (x, y) in this window."""
        frame = self.backdrop.frame
        return moved(np.array([[0, 0], [frame.width - 1, frame.height - 1]]), np.linalg.inv(self.to_source))

    @cached_property
    def contrast(self) -> Array:
        return self.difference.contrast(self.backdrop.background.coarse)

    def in_frame(self, to_window: Array, shape: tuple[int, ...], inset: float = 0) -> Array:
        """float32 over a crop: 1 where it lies inside the frame."""
        return inside(self.frame_box[0] + inset, self.frame_box[1] - inset, to_window, shape)

    def standing_out(self, limits: Limits) -> Array:
        return (self.difference.contrast(limits) > 1).view(np.uint8) & self.noticed

    def blobs(self, limits: Limits, least_area: float) -> list["Blob"]:
        """Largest first."""
        raw = self.standing_out(limits)
        # Closing must not join a part to the frame's edge, as it would with OpenCV's own border.
        closed = cv2.morphologyEx(np.pad(raw, 2), cv2.MORPH_CLOSE, _ROUND, borderValue=(0,))[2:-2, 2:-2]
        contours, _ = cv2.findContours(closed, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
        areas = np.array([cv2.contourArea(each) + cv2.arcLength(each, True) / 2 + 1 for each in contours])
        return [
            Blob(self, cv2.drawContours(np.zeros_like(raw), [contours[index]], 0, (1,), cv2.FILLED), raw)
            for index in np.argsort(-areas)[:_MOST_BLOBS]
            if areas[index] >= least_area
        ]

    @cached_property
    def edges(self) -> Array:
        """float32: the range of each pixel's neighbours, summed over the channels."""
        return self._range(3)

    def _range(self, side: int) -> Array:
        ranges = cv2.morphologyEx(self.image, cv2.MORPH_GRADIENT, np.ones((side, side), np.uint8))
        return cv2.transform(ranges.astype(np.float32), np.ones((1, 3)))

    @cached_property
    def _abruptness(self) -> Array:
        return cv2.dilate(self.edges / (self._range(9) + 10), _NEIGHBOURS)

    def sharpness(self, mask: Array) -> float:
        """Near 1 for an outline that follows a real edge, and under a half for one that runs through a soft shadow."""
        return cv2.mean(self._abruptness, mask - cv2.erode(mask, _NEIGHBOURS))[0]


@dataclass(frozen=True, eq=False)
class Blob:
    window: Window
    mask: Array
    """uint8 over the window, with its holes filled."""
    raw: Array
    """The window's pixels that stand out, which leaves holes open."""

    @cached_property
    def area(self) -> int:
        return cv2.countNonZero(self.mask)

    @cached_property
    def solid(self) -> Array:
        """The mask with its holes open."""
        return cv2.bitwise_and(self.mask, self.raw)

    @cached_property
    def strength(self) -> float:
        """How many times the grid's limits it stands out."""
        return cv2.mean(self.window.contrast, self.solid)[0]

    @cached_property
    def moments(self) -> dict[str, float]:
        return cv2.moments(self.mask, binaryImage=True)

    @property
    def centre(self) -> Array:
        return np.array([self.moments["m10"], self.moments["m01"]]) / self.moments["m00"]

    @cached_property
    def contour(self) -> Array:
        """(points, 2) round the blob, or round all of its pieces."""
        contours, _ = cv2.findContours(self.mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
        return (contours[0] if len(contours) == 1 else cv2.convexHull(np.concatenate(contours)))[:, 0]

    @property
    def radius(self) -> float:
        return float(np.hypot(*(self.contour - self.centre).T).max(initial=1))

    @cached_property
    def contact(self) -> Array:
        """How many pixels lie on the frame's top, bottom, left and right edge."""
        (left, top), (right, bottom) = self.window.frame_box
        height, width = self.mask.shape
        sides = (self.mask[0], self.mask[-1], self.mask[:, 0], self.mask[:, -1])
        on_edge = (top > -1, bottom < height + 0.5, left > -1, right < width + 0.5)
        return np.array([np.count_nonzero(side) * at for side, at in zip(sides, on_edge, strict=True)])

    @cached_property
    def colours(self) -> tuple[Array, float]:
        """The mean colour, and the spread about it."""
        mean, spread = cv2.meanStdDev(self.window.image, mask=self.solid)
        return mean.ravel(), float(np.sqrt(np.square(spread).mean()))

    def with_mask(self, mask: Array) -> "Blob":
        return Blob(self.window, mask, self.raw)

    def close_up(self) -> tuple["Blob", Array]:
        """The blob in a window of its own, so that a crowded belt costs no more for each part, and the way back."""
        x, y, width, height = cv2.boundingRect(self.mask)
        left, top, window = max(0, x - 10), max(0, y - 10), self.window
        near, to_window = (slice(top, y + height + 10), slice(left, x + width + 10)), rigid(left, top)
        difference = Difference(*(each[near] for each in window.difference))
        small = Window(
            window.backdrop, window.to_source @ to_window, window.image[near], difference, window.noticed[near]
        )
        return Blob(small, self.mask[near], self.raw[near]), to_window

    def sealed(self, place: Array) -> "Blob":
        """With the narrow-mouthed bays inside the part's `place` filled: a glint of the belt's colour opens them."""
        pad = len(_SEAL)
        wide = cv2.dilate(np.pad(self.mask, pad), _SEAL)
        cv2.drawContours(
            wide, cv2.findContours(wide, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0], -1, (1,), cv2.FILLED
        )
        bays = cv2.bitwise_and(cv2.erode(wide, _SEAL)[pad:-pad, pad:-pad], place)
        return self.with_mask(cv2.bitwise_or(self.mask, bays))

    def without_specks(self, place: Array, most_area: float) -> tuple["Blob", list[Array]]:
        """The blob without the loose specks that lie outside the part's `place`, and their outlines."""
        count, labels, stats, _ = cv2.connectedComponentsWithStats(np.ascontiguousarray(self.raw))
        is_speck = stats[:, cv2.CC_STAT_AREA] <= most_area
        is_speck[0] = is_speck[np.asarray(labels[place > 0], np.intp)] = False
        if count < 3 or not is_speck.any():
            return self, []
        specks = is_speck.view(np.uint8).take(labels.astype(np.intp))
        # Closing may have bridged a speck to the part, and the bridge goes with it.
        loose = cv2.dilate(specks, np.ones((7, 7), np.uint8)) > cv2.bitwise_or(place, self.raw - specks)
        contours, _ = cv2.findContours(specks, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
        rest = self.mask * ~loose
        return self.with_mask(rest) if rest.any() else self, [each[:, 0] for each in contours]

    def splits(self, part_area: float) -> Iterator[list["Blob"]]:
        """Ways to part the blob at its necks, the narrowest first."""
        depth = cv2.distanceTransform(np.pad(self.mask, 1), cv2.DIST_L2, 5)[1:-1, 1:-1]
        for share in (0.15, 0.3, 0.45, 0.6, 0.75, 0.9):
            _, cores, stats, _ = cv2.connectedComponentsWithStats((depth > share * depth.max()).view(np.uint8))
            areas = stats[1:, cv2.CC_STAT_AREA]
            large = 1 + np.flatnonzero(areas >= 0.15 * areas.max())
            if 2 <= len(large) <= self.area / part_area + 2:
                away = [cv2.distanceTransform((cores != core).view(np.uint8), cv2.DIST_L2, 5) for core in large]
                nearest = np.argmin(away, axis=0)
                yield [self.with_mask(self.mask & (nearest == index)) for index in range(len(large))]


def union(blobs: Sequence[Blob]) -> Blob:
    """Of blobs in one window."""
    return blobs[0].with_mask(np.bitwise_or.reduce([each.mask for each in blobs]))


def notice(backdrop: Backdrop, least_area_px: float) -> tuple[Array, Array]:
    """On the grid: uint8 that is 1 on everything large enough that may not be background, and the areas of those."""
    standing_out = backdrop.on_grid().contrast(backdrop.background.coarse) > 1
    count, labels, stats, _ = cv2.connectedComponentsWithStats(standing_out.view(np.uint8))
    areas_px = stats[:, cv2.CC_STAT_AREA] * backdrop.step**2
    large = (areas_px >= least_area_px) & (np.arange(count) > 0)
    return large.view(np.uint8).take(labels.astype(np.intp)), areas_px[large]


def windows(backdrop: Backdrop, step: float, least_area_px: float, margin_px: float) -> Iterator[Window]:
    """A window, with `step` source pixels to a pixel, on each group of things that lie within the margin."""
    noticed, areas = notice(backdrop, least_area_px)
    if not len(areas):
        return
    reach = 2 * max(2, math.ceil(margin_px / backdrop.step)) + 1
    widened = cv2.dilate(noticed, np.ones((reach, reach), np.uint8))
    frame, ratio = backdrop.frame, backdrop.step / step
    last = np.array([frame.width, frame.height]) // step
    for contour in cv2.findContours(widened, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]:
        box = np.reshape(cv2.boundingRect(contour), (2, 2))
        # The grid leaves out the frame's last few pixels, which a window must not.
        end = np.where(box.sum(axis=0) == widened.shape[::-1], last, np.minimum(np.ceil(box.sum(axis=0) * ratio), last))
        start = np.floor(box[0] * ratio)
        shape = max(1, int(end[1] - start[1])), max(1, int(end[0] - start[0]))
        to_source = zoom(step) @ rigid(*start)
        group = cv2.drawContours(np.zeros_like(widened), [contour], 0, (1,), cv2.FILLED)
        own = sample(group, zoom(1 / backdrop.step) @ to_source, shape, cv2.BORDER_REPLICATE, cv2.INTER_NEAREST)
        image = frame.view(to_source, shape)
        yield Window(backdrop, to_source, image, backdrop.within(image, to_source), own)

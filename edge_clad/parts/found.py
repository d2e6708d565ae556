"""One thing that was found in a frame, and its aligned crop."""

import math
from dataclasses import dataclass, field
from typing import Literal

import cv2
import numpy as np

from edge_clad.imaging.files import Pixels
from edge_clad.parts.frame import Array, Frame, inside, moved, posed, rigid, sample, turn_of, zoom

Kind = Literal["part", "cut_off", "stranger"]


@dataclass(frozen=True, eq=False)
class Found:
    kind: Kind
    """A `stranger` cannot be one such part, by its size: a fragment, touching parts, or a frame of another scene."""
    to_source: Array
    """2x3, from the crop's pixels (`size_px`) to source pixels. It turns and moves, and scales only with the frame's
    resolution. Only a `part` is aligned; for the others the crop is merely centred."""
    size_px: tuple[int, int]
    """The crop's height and width."""
    silhouette: Array
    """float32 from 0 to 1 over the crop, shaped like `Locator.usual`, with holes filled."""
    outline: Array
    """(points, 2) float32: x and y in source pixels."""
    box: tuple[int, int, int, int]
    """x, y, width and height of the upright box round the outline, inside the frame."""
    misfit: float
    """How unlike the learned part it is in size and colours: about 1 or less if typical, infinite for another scene."""
    light: Array
    """The gain of red, green and blue in the background here, against the learned light. 1 where it cannot be told."""
    background: Array
    """The background's RGB here."""
    neighbours: tuple[Array, ...] = field(default=(), repr=False)
    """The outlines of all else that was found in the frame, and of the dust beside this part."""

    @property
    def angle(self) -> float:
        """Degrees from the crop to the frame, clockwise on a screen, from -180 to 180. 0 for a part with no pose."""
        return math.degrees(turn_of(self.to_source))

    @property
    def centre(self) -> tuple[float, float]:
        """x and y of the middle of `box`."""
        x, y, width, height = self.box
        return x + width / 2, y + height / 2

    def view_to_source(self, height: int, width: int) -> Array:
        """2x3, from a picture of the crop at this size, such as an anomaly map, to source pixels."""
        return self.to_source @ zoom(self.size_px[1] / width, self.size_px[0] / height)

    def cut(self, image: Pixels | Frame, height: int, width: int, turn_degrees: float = 0.0) -> Pixels:
        """The aligned crop, with the neighbours painted out, and turned about its middle if asked."""
        middle = (np.array(self.size_px[::-1]) - 1) / 2
        turn = posed(middle, math.radians(turn_degrees)) @ rigid(*-middle)
        to_crop = turn @ zoom(self.size_px[1] / width, self.size_px[0] / height)
        to_source = np.vstack([self.to_source, (0, 0, 1)]) @ to_crop
        frame = Frame.of(image)
        crop = _resampled(frame, to_source, height, width)
        if self.neighbours:
            self._paint_out_neighbours(crop, np.linalg.inv(to_source))
        x, y, box_width, box_height = self.box
        if min(x, y, frame.width - x - box_width, frame.height - y - box_height) > 0.02 * max(box_width, box_height):
            return crop
        # Repeating the frame's edge carries a handle on, but would draw a streak from a part that only touches it.
        outside = 1 - inside((0, 0), (frame.width - 1, frame.height - 1), to_source, crop.shape)
        to_silhouette = zoom(*np.divide(self.silhouette.shape, self.size_px)[::-1]) @ to_crop
        share = outside * (1 - sample(self.silhouette, to_silhouette, crop.shape, cv2.BORDER_REPLICATE))
        return cv2.blendLinear(np.full_like(crop, self.background.round()), crop, share, 1 - share)

    def _paint_out_neighbours(self, crop: Pixels, to_view: Array) -> None:
        """With the belt around them, which may lie in this part's shadow."""
        own, *others = (moved(each, to_view).round().astype(np.int32) for each in (self.outline, *self.neighbours))
        cover, rim = np.zeros(crop.shape[:2], np.uint8), max(2, round(0.02 * math.sqrt(crop.size / 3)))
        for outline in others:
            cv2.fillPoly(cover, [outline], (255,))
        cv2.polylines(cover, others, True, (255,), 2 * rim)
        cv2.fillPoly(cv2.blur(cover, (rim // 2 | 1,) * 2, dst=cover), [own], (0,))
        x, y, width, height = cv2.boundingRect(cover)
        if not width:
            return
        belt = cv2.polylines(cv2.fillPoly((cover == 0).view(np.uint8), [own], (0,)), [own], True, (0,), rim)
        near = slice(max(0, y - 2 * rim), y + height + 2 * rim), slice(max(0, x - 2 * rim), x + width + 2 * rim)
        sums, counts = (
            cv2.boxFilter(each, cv2.CV_32F, (4 * rim + 1,) * 2, normalize=False)
            for each in (cv2.copyTo(crop[near], belt[near]), belt[near])
        )
        # Deep inside a large neighbour there is no belt to go by.
        paint = cv2.convertScaleAbs(np.asarray((sums + self.background) / (counts[..., None] + 1), np.float32))
        share = cover[near] / np.float32(255)
        crop[near] = cv2.blendLinear(paint, crop[near], share, 1 - share)


def _resampled(frame: Frame, to_source: Array, height: int, width: int) -> Pixels:
    """A round blur before a cubic warp, so that no scratch is skipped and no angle is sharper than another."""
    step = math.sqrt(abs(np.linalg.det(to_source)))
    halvings = frame.halvings(step / 1.3)
    level, to_level, step = frame.level(halvings), zoom(0.5**halvings) @ to_source, step / 2**halvings
    corners = moved(np.array([(0, 0), (width, 0), (0, height), (width, height)]), to_level)
    size = np.array(level.shape[1::-1])
    left, top = np.clip(corners.min(axis=0) - 8, 0, size - 1).astype(int)
    right, bottom = np.clip(corners.max(axis=0) + 8, 1, size).astype(int)
    near = level[top:bottom, left:right]
    if step > 1.2:
        near = cv2.GaussianBlur(near, (5, 5), 0.42 * math.sqrt(step**2 - 1))
    return sample(near, rigid(-left, -top) @ to_level, (height, width), cv2.BORDER_REPLICATE, cv2.INTER_CUBIC)

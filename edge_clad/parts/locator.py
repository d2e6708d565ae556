"""Finding one product's parts in a frame."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import cv2
import numpy as np

from edge_clad.imaging.files import Pixels
from edge_clad.parts import stored
from edge_clad.parts.appearance import Appearance
from edge_clad.parts.background import Backdrop, Background
from edge_clad.parts.blobs import Blob, Window, union, windows
from edge_clad.parts.found import Found, Kind
from edge_clad.parts.frame import Array, Frame, moved, sample, zoom

# As shares of a good part's area. Between them a thing is a part, however badly made.
_LEAST_AREA = 0.3
_MOST_AREA = 1.55
# Things that lie within this share of a part's size are looked at together, as they may be pieces of one.
MARGIN = 0.12


class _Thing(NamedTuple):
    kind: Kind
    blob: Blob
    to_window: Array | None = None
    """From the crop, if it was aligned."""


@dataclass(frozen=True, eq=False)
class Locator:
    """Made by `fit_locator`. It never changes, so threads may share it."""

    backgrounds: tuple[Background, ...]
    appearance: Appearance
    step: float
    """Pixels of the first photos for each pixel of the template."""
    dust: float
    """The area, in the template's pixels, up to which a loose thing is ignored."""

    @property
    def has_pose(self) -> bool:
        """False for a part that is round or never twice the same. Its crop is upright and square."""
        return self.appearance.has_pose

    @property
    def usual(self) -> Array:
        """float32 over the crop, about 100 pixels across: how often each place is covered by a good part."""
        return self.appearance.usual

    @property
    def size_px(self) -> tuple[int, int]:
        """The crop's height and width, in pixels of the first photos."""
        return round(self.usual.shape[0] * self.step), round(self.usual.shape[1] * self.step)

    def to_bytes(self) -> bytes:
        return stored.pack(self.backgrounds, self.appearance, self.step, self.dust)

    @classmethod
    def from_bytes(cls, data: bytes) -> "Locator":
        return cls(*stored.unpack(data))

    def find(self, image: Pixels | Frame) -> list[Found]:
        """All that is not background, nearest to the frame's centre first. An empty belt gives an empty list.

        A frame of another scene gives one stranger, the whole frame, with an infinite misfit.
        """
        frame = Frame.of(image)
        backdrops = [each for background in self.backgrounds if (each := background.behind(frame))]
        if not backdrops:
            return [self._another_scene(frame)]
        found = self.find_on(min(backdrops, key=lambda each: each.unlikeness))
        found.sort(key=lambda each: math.dist(each.centre, (frame.width / 2, frame.height / 2)))
        return [
            replace(each, neighbours=(*each.neighbours, *(other.outline for other in found if other is not each)))
            for each in found
        ]

    def cut(self, image: Pixels | Frame, found: Found, height: int, width: int, turn_degrees: float = 0.0) -> Pixels:
        """The aligned crop at this size: see `Found.cut`."""
        return found.cut(image, height, width, turn_degrees)

    def find_on(self, backdrop: Backdrop) -> list[Found]:
        step = self.step * backdrop.scale
        margin = max(MARGIN * math.sqrt(self.appearance.areas[1]), 0.6 * self._faint_length)
        places = windows(backdrop, step, 0.5 * self.dust * step**2, margin * step)
        things = (thing for window in places for thing in self._things_in(window))
        blemish = backdrop.background.blemish

        def is_blemish(thing: _Thing) -> bool:
            could_be_a_part = thing.kind != "cut_off" and thing.blob.area > _LEAST_AREA * self.appearance.areas[0]
            return thing.blob.strength < blemish and not could_be_a_part

        return [self._found(*thing) for thing in things if not (blemish and is_blemish(thing))]

    def _things_in(self, window: Window) -> Iterator[_Thing]:
        background, (least, usual, most) = window.backdrop.background, self.appearance.areas
        blobs = window.blobs(background.fine, min(self.dust, 0.004 * usual))
        if not blobs or blobs[0].area <= self.dust:
            # What is no darker than a shadow, but has a sharp edge and no part to cast it, is a thing too.
            for blob in window.blobs(
                background.fine._replace(shadow=background.coarse.shadow, glow=1.0), 3 * self.dust
            ):
                if window.sharpness(blob.mask) > 0.6 or blob.area > least:
                    yield self._no_part(blob)
        blobs = [piece for blob in blobs for piece in self._separated(blob)]
        while blobs:
            blob, *blobs = blobs
            if blob.area <= self.dust:
                continue
            if blob.contact.sum() > self.appearance.contact and not self._lies_inside(blob):
                yield _Thing("cut_off", blob)
            elif blob.area > _MOST_AREA * most:
                yield _Thing("stranger", blob)
            elif blob.area + sum(each.area for each in blobs) < _LEAST_AREA * least:
                yield self._no_part(blob)
            else:
                thing, blobs = self._with_its_pieces(blob, blobs)
                yield thing

    def _lies_inside(self, blob: Blob) -> bool:
        """Whether it is a whole part, of which only a shadow or a reflection reaches the frame's edge."""
        least, _, most = self.appearance.areas
        if not (self.has_pose and least < blob.area < 1.3 * most):
            return False
        return bool(blob.window.in_frame(self.appearance.place(blob)[0], self.usual.shape)[self.usual > 0.5].all())

    def _separated(self, blob: Blob) -> list[Blob]:
        """Parts that touch, if the blob can be split into whole ones and ones that the frame cuts off."""
        least, usual, most = self.appearance.areas

        def whole(piece: Blob) -> bool:
            if not 0.85 * least < piece.area < 1.15 * most:
                return False
            return self.appearance.place(piece)[1] <= 3 * self.appearance.template.usual_cost + 0.03

        if blob.area > 1.2 * most:
            for pieces in blob.splits(usual):
                inside = [piece for piece in pieces if piece.contact.sum() <= self.appearance.contact]
                if inside and all(map(whole, inside)):
                    return pieces
        return [blob]

    def _with_its_pieces(self, blob: Blob, others: list[Blob]) -> tuple[_Thing, list[Blob]]:
        """A part that is clear or background-coloured in places comes in pieces. Also gives the other blobs."""
        least, _, most = self.appearance.areas
        in_pieces = blob.area < 0.85 * least and blob.area + sum(each.area for each in others) < 1.2 * most
        to_window, _ = self.appearance.place(union([blob, *others]) if in_pieces else blob)
        if others:
            reach = sample(self._reach, np.linalg.inv(to_window), blob.mask.shape)
            own = [each for each in others if cv2.countNonZero(cv2.bitwise_and(each.mask, reach)) > 0.5 * each.area]
            added = sum(each.area for each in own)
            if own:
                others = [each for each in others if each not in own]
                blob = union([blob, *own])
                to_window = self.appearance.place(blob)[0] if added > 0.03 * blob.area else to_window
        if self._share_outside(blob, to_window) > (0.06 if self.appearance.contact else 0.02):
            return _Thing("cut_off", blob), others
        return _Thing("part", blob, to_window) if blob.area >= _LEAST_AREA * least else self._no_part(blob), others

    @cached_property
    def _faint_length(self) -> float:
        """How far the part goes on beyond what is usually outlined of it."""
        away = cv2.distanceTransform((self.appearance.template.mean[..., 0] < 0.3).view(np.uint8), cv2.DIST_L2, 3)
        return float(away[self.usual > 0.9].max(initial=0))

    def _no_part(self, blob: Blob) -> _Thing:
        """Near the frame's edge it may be all that shows of the faint end of a part that lies beyond."""
        first, last = blob.window.frame_box
        to_edge = min((blob.contour - first).min(), (last - blob.contour).min())
        return _Thing("cut_off" if blob.contact.any() or to_edge < self._faint_length else "stranger", blob)

    @cached_property
    def _reach(self) -> Array:
        return cv2.dilate((self.usual > 0.05).view(np.uint8), np.ones((5, 5), np.uint8))

    def _share_outside(self, blob: Blob, to_window: Array) -> float:
        if not self.has_pose:
            return (0.9 - blob.area / self.appearance.areas[0]) * blob.contact.any()
        return 1 - float((self.usual * blob.window.in_frame(to_window, self.usual.shape)).sum() / self.usual.sum())

    def _found(self, kind: Kind, blob: Blob, to_window: Array | None) -> Found:
        to_window, specks = self.appearance.centred_on(blob) if to_window is None else to_window, list[Array]()
        if kind == "part":
            blob, from_near = blob.close_up()
            to_window = np.linalg.inv(from_near) @ to_window
            usual = sample(self.usual, np.linalg.inv(to_window), blob.mask.shape)
            blob, specks = blob.without_specks((usual > 0.3).view(np.uint8), self.dust / 2)
            blob = blob.sealed((usual > 0.6).view(np.uint8))
        window, frame = blob.window, blob.window.backdrop.frame
        silhouette = sample(blob.mask.astype(np.float32), to_window, self.usual.shape)
        if kind == "part" and blob.contact.any():
            # What the frame's edge hides, as it did of the training parts, is not missing.
            silhouette = np.maximum(silhouette, self.usual * (1 - window.in_frame(to_window, self.usual.shape, 1.5)))
        outline = moved(blob.contour, window.to_source).astype(np.float32)
        half_step = window.to_source[0, 0] / 2
        left, top = np.maximum(outline.min(axis=0) - half_step + 0.5, 0).astype(int).tolist()
        right, bottom = np.minimum(np.ceil(outline.max(axis=0) + half_step), (frame.width, frame.height)).tolist()
        colour, light = window.backdrop.at(*moved(blob.centre, window.to_source))
        return Found(
            kind=kind,
            to_source=(window.to_source @ to_window @ zoom(1 / self.step))[:2],
            size_px=self.size_px,
            silhouette=silhouette,
            outline=outline,
            box=(left, top, max(1, int(right) - left), max(1, int(bottom) - top)),
            misfit=self.appearance.misfit(blob),
            light=light,
            background=colour,
            neighbours=tuple(moved(each, window.to_source) for each in specks),
        )

    def _another_scene(self, frame: Frame) -> Found:
        height, width = self.size_px
        right, bottom = frame.width - 1, frame.height - 1
        corners = np.array([(0, 0), (right, 0), (right, bottom), (0, bottom)], np.float32)
        centred = np.array([[1, 0, (frame.width - width) / 2], [0, 1, (frame.height - height) / 2]])
        box, ones = (0, 0, frame.width, frame.height), np.ones(3, np.float32)
        return Found(
            "stranger", centred, self.size_px, np.ones_like(self.usual), corners, box, math.inf, ones, 0 * ones
        )

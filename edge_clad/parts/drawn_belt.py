"""Drawn belts with parts on them, as stills and in motion, for the demo, the simulated conveyor and the benchmarks."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Literal, get_args

import cv2
import numpy as np

from edge_clad.imaging.damage import Rng, smooth_noise
from edge_clad.imaging.drawn import Defect, Part
from edge_clad.imaging.files import Pixels
from edge_clad.imaging.views import resize
from edge_clad.parts.frame import Array, rigid, sample

BeltKind = Literal["rubber", "green", "white", "woven", "slats", "steel"]
BELT_KINDS: tuple[BeltKind, ...] = get_args(BeltKind)
_COLOURS: dict[BeltKind, tuple[int, int, int]] = {
    "rubber": (40, 42, 46),
    "green": (36, 112, 66),
    "white": (212, 212, 205),
    "woven": (150, 140, 122),
    "slats": (60, 92, 160),
    "steel": (140, 144, 150),
}
# The share of the frame's height that each rail takes.
_RAIL = 0.06

Cutout = Array
"""(height, width, 4) uint8: a part's RGB and its opacity."""


def drawn_cutout(design: int, rng: Rng, defect: Defect | None = None, side_px: int = 260) -> Cutout:
    """One of `imaging.drawn`'s parts: a gear for an even design, a circuit board for an odd one."""
    return resize(Part(design).cutout(rng, defect), side_px, side_px)


@dataclass(frozen=True, eq=False)
class Placed:
    """A cutout with its middle at x and y, turned clockwise by `angle` degrees."""

    cutout: Cutout
    x: float
    y: float
    angle: float = 0.0

    @cached_property
    def radius(self) -> float:
        return reach_of(self.cutout)

    @cached_property
    def sprite(self) -> tuple[Pixels, Pixels]:
        """Squares about the whole pixel at x and y: the light that the part adds, and what it and its shadow let by."""
        half, (height, width) = math.ceil(1.2 * self.radius) + 4, self.cutout.shape[:2]
        to_cutout = rigid((width - 1) / 2, (height - 1) / 2, -math.radians(self.angle))
        to_cutout = to_cutout @ rigid(-half - self.x % 1, -half - self.y % 1)
        turned = sample(self.cutout, to_cutout, (2 * half + 1,) * 2, interpolation=cv2.INTER_CUBIC)
        opacity, blur = turned[..., 3] / np.float32(255), 2 * round(0.04 * self.radius) + 1
        shadow = sample(opacity, rigid(-0.05 * self.radius, -0.07 * self.radius), opacity.shape)
        shadow = cv2.blur(cv2.blur(shadow, (blur, blur)), (blur, blur))
        through = (255 * (1 - opacity) * (1 - 0.4 * shadow)).round().astype(np.uint8)
        return (turned[..., :3] * opacity[..., None]).round().astype(np.uint8), cv2.merge([through] * 3)


def reach_of(cutout: Cutout) -> float:
    """From the cutout's middle to its farthest opaque pixel."""
    middle = (np.array(cutout.shape[:2]) - 1) / 2
    return float(np.hypot(*(np.argwhere(cutout[..., 3] > 64) - middle).T).max())


class Belt:
    """A belt that runs from left to right between two rails, with dust on it, under an uneven lamp."""

    def __init__(
        self, kind: BeltKind = "rubber", height: int = 1080, width: int = 1920, seed: int = 0, rails: bool = True
    ) -> None:
        rng = np.random.default_rng(seed)
        self.height, self.width, self.rail_px = height, width, round(_RAIL * height) * rails
        loop = _surface(kind, rng, height, 2 * width)
        self._loop = np.hstack([loop, loop[:, :width]])
        y, x = np.linspace(-1, 1, height)[:, None], np.linspace(-1, 1, width)
        lamp = (
            1 - 0.1 * x * x - 0.08 * y * y + rng.uniform(-0.06, 0.06) * x + 0.015 * smooth_noise(rng, height, width, 4)
        )
        self._lamp = cv2.merge([(200 * lamp).astype(np.uint8)] * 3)
        self._noise = rng.integers(0, 6, (height + 64, width, 3), np.uint8)
        self._rail = np.full((max(1, self.rail_px), width, 3), (176, 178, 182), np.uint8)
        for bolt in range(width // 10, width, width // 5):
            cv2.circle(self._rail, (bolt, self.rail_px // 2), self.rail_px // 4, (70, 70, 74), cv2.FILLED, cv2.LINE_AA)

    def picture(self, parts: Sequence[Placed], rng: Rng, travel_px: int | None = None) -> Pixels:
        """The parts on the belt. Both have moved on by `travel_px`; without it, any stretch of the belt is in view."""
        start = int(rng.integers(2 * self.width)) if travel_px is None else -travel_px % (2 * self.width)
        frame = self._loop[:, start : start + self.width].copy()
        if self.rail_px:
            frame[: self.rail_px] = frame[-self.rail_px :] = self._rail
        for part in parts:
            _paste(frame, *part.sprite, math.floor(part.x) + (travel_px or 0), math.floor(part.y))
        cv2.multiply(frame, self._lamp, dst=frame, scale=rng.uniform(0.97, 1.03) / 200)
        row = int(rng.integers(64))
        return cv2.add(frame, self._noise[row : row + self.height], dst=frame)

    def scatter(self, cutouts: Sequence[Cutout], rng: Rng) -> list[Placed]:
        """Each anywhere between the rails and at any angle, whole and clear of the others."""
        placed: list[Placed] = []
        for cutout in cutouts:
            room = reach_of(cutout) + 6
            low, high = (room, room + self.rail_px), (self.width - room, self.height - room - self.rail_px)
            spots = rng.uniform(low, high, (200, 2)).tolist() if low[0] < high[0] and low[1] < high[1] else []
            free = [at for at in spots if all(math.dist(at, (each.x, each.y)) > room + each.radius for each in placed)]
            if not free:
                raise ValueError(f"no room for {len(cutouts)} such parts on a {self.width}x{self.height} belt")
            placed.append(Placed(cutout, free[0][0], free[0][1], rng.uniform(-180, 180)))
        return placed

    def still(self, cutouts: Sequence[Cutout], rng: Rng) -> Pixels:
        return self.picture(self.scatter(cutouts, rng), rng)


class Conveyor:
    """Parts that come in from the left, about `pitch_px` apart. Part `index` is `cutout(index)`, from 0 to `count`.

    A frame depends only on how far the belt has moved, so the belt may change speed, stand still or back up.
    """

    def __init__(
        self, belt: Belt, cutout: Callable[[int], Cutout], pitch_px: float, count: int | None = None, seed: int = 0
    ) -> None:
        self.belt, self.pitch_px, self.count = belt, pitch_px, count
        self._cutout, self._seed, self._rng = cutout, seed, np.random.default_rng(seed)
        self._radius = reach_of(cutout(0))
        self.placed = lru_cache(math.ceil(belt.width / pitch_px) + 8)(self._placed)

    def _placed(self, index: int) -> Placed:
        """Where the part lies before the belt has moved."""
        rng, room = np.random.default_rng([self._seed, index]), self._radius + self.belt.rail_px + 6
        play = min(max(0.0, self.pitch_px / 2 - self._radius - 4), self.pitch_px / 4)
        x = -1.3 * self._radius - play - index * self.pitch_px + rng.uniform(-play, play)
        return Placed(self._cutout(index), x, rng.uniform(room, self.belt.height - room), rng.uniform(-180, 180))

    def travel_to_middle(self, index: int) -> float:
        """How far the belt has moved when this part is in the middle of the frame."""
        return self.belt.width / 2 - self.placed(index).x

    def frame(self, travel_px: float) -> Pixels:
        first = max(0, math.floor((travel_px - self.belt.width - 3 * self._radius) / self.pitch_px))
        end = math.floor(travel_px / self.pitch_px) + 1
        parts = [self.placed(index) for index in range(first, end if self.count is None else min(end, self.count))]
        return self.belt.picture(parts, self._rng, round(travel_px))


def _surface(kind: BeltKind, rng: Rng, height: int, length: int) -> Pixels:
    def noise(cell_height: float, cell_length: float) -> Array:
        cells = rng.standard_normal((math.ceil(height / cell_height), math.ceil(length / cell_length)), np.float32)
        return cv2.resize(cells, (length, height), interpolation=cv2.INTER_CUBIC)

    y, x = np.arange(height, dtype=np.float32)[:, None], np.arange(length, dtype=np.float32)
    shade = 1 + 0.015 * noise(90, 200) + (0.09 if kind == "rubber" else 0.025) * noise(3, 3)
    if kind == "woven":
        shade += 0.2 * np.sin(0.45 * x) * np.sin(0.45 * y) + 0.03 * noise(7, 60)
    elif kind == "slats":
        shade *= 1 - 0.45 * (x % (length / 40) < length / 500)
    elif kind == "steel":
        shade += 0.05 * noise(2, 300)
    surface = cv2.merge([cv2.convertScaleAbs(shade, alpha=level) for level in _COLOURS[kind]])
    for column, row in rng.integers(0, (length, height), (30, 2)).tolist():
        radius, grey = max(1, round(rng.uniform(0.001, 0.004) * height)), int(rng.choice([20, 200]))
        cv2.circle(surface, (column, row), radius, (grey, grey, grey), cv2.FILLED, cv2.LINE_AA)
    return surface


def _paste(frame: Pixels, light: Pixels, through: Pixels, x: int, y: int) -> None:
    half = len(light) // 2
    top, left = max(y - half, 0), max(x - half, 0)
    bottom, right = min(y + half + 1, frame.shape[0]), min(x + half + 1, frame.shape[1])
    if top < bottom and left < right:
        own = slice(top - y + half, bottom - y + half), slice(left - x + half, right - x + half)
        under = frame[top:bottom, left:right]
        under[:] = cv2.add(cv2.multiply(under, through[own], scale=1 / 255), light[own])

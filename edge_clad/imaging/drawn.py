"""Drawn parts under a drawn lamp, for the demo and wherever real photos are not to be had."""

import colorsys
from dataclasses import dataclass
from typing import Any, Literal

import cv2
import numpy as np
from numpy.typing import NDArray

from edge_clad.imaging.damage import Rng, smooth_noise
from edge_clad.imaging.files import Pixels

Defect = Literal["scratch", "stain", "missing"]
DEFECTS: tuple[Defect, ...] = ("scratch", "stain", "missing")
SIDE_PX = 512
_MIDDLE = SIDE_PX // 2


class _Canvas:
    """Colour and height, painted together and lit afterwards."""

    def __init__(self, backdrop: tuple[float, ...]) -> None:
        self.colour = np.full((SIDE_PX, SIDE_PX, 3), backdrop, np.float32)
        self.height = np.zeros((SIDE_PX, SIDE_PX), np.float32)

    def disc(self, x: float, y: float, radius: int, colour: tuple[float, ...], height: float) -> None:
        for layer, value in ((self.colour, colour), (self.height, (height,))):
            cv2.circle(layer, (round(x), round(y)), radius, value, cv2.FILLED)

    def shape(self, points: Any, colour: tuple[float, ...], height: float) -> None:
        for layer, value in ((self.colour, colour), (self.height, (height,))):
            cv2.fillPoly(layer, [np.round(points).astype(np.int32)], value)

    def box(self, x: float, y: float, half_x: int, half_y: int, colour: tuple[float, ...], height: float) -> None:
        self.shape(np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)]) * (half_x, half_y) + (x, y), colour, height)

    def lit(self) -> NDArray[Any]:
        slope_y, slope_x = np.gradient(cv2.GaussianBlur(self.height, (0, 0), 1.6))
        shadow = (np.roll(cv2.GaussianBlur(self.height, (0, 0), 5), (7, 5), (0, 1)) - self.height).clip(0, 8)
        return self.colour * ((1 + 0.55 * np.tanh(0.7 * slope_x + slope_y)) * (1 - 0.07 * shadow))[..., None]


@dataclass(frozen=True)
class Part:
    """A product. Even designs are gears and odd ones circuit boards, each with a shape and colour of its own."""

    design: int

    def photo(self, rng: Rng, defect: Defect | None = None) -> tuple[Pixels, NDArray[np.bool_]]:
        """A new photo, placed and lit a little differently each time, and the mask of its defect."""
        draw = _board if self.design % 2 else _gear
        victim = int(rng.integers(1000))
        good = picture = draw(self.design, None).lit()
        if defect == "missing":
            picture = draw(self.design, victim).lit()
        elif defect:
            picture = _mark(good, defect, rng)
        changed = (np.abs(picture - good).max(axis=2) > 12).astype(np.uint8)

        pose = cv2.getRotationMatrix2D((_MIDDLE, _MIDDLE), rng.uniform(-3, 3), 1.0)
        pose[:, 2] = pose[:, 2] + rng.uniform(-6, 6, 2)
        picture, changed = (
            cv2.warpAffine(each, pose, (SIDE_PX, SIDE_PX), borderMode=cv2.BORDER_REPLICATE)
            for each in (picture, changed)
        )
        lamp = rng.uniform(0.95, 1.05) + sum(
            strength * smooth_noise(rng, SIDE_PX, SIDE_PX, cells) for cells, strength in ((3, 0.02), (200, 0.015))
        )
        photo = cv2.GaussianBlur(picture, (0, 0), 0.7) * np.atleast_3d(lamp) + 1.5 * rng.standard_normal(
            picture.shape, np.float32
        )
        return photo.clip(0, 255).astype(np.uint8), changed > 0

    def cutout(self, rng: Rng, defect: Defect | None = None) -> NDArray[Any]:
        """(height, width, 4) uint8: the part alone, as RGB and opacity."""
        draw, victim = _board if self.design % 2 else _gear, int(rng.integers(1000))
        canvas = draw(self.design, victim if defect == "missing" else None)
        picture = _mark(canvas.lit(), defect, rng) if defect in ("scratch", "stain") else canvas.lit()
        return np.dstack([picture * rng.uniform(0.97, 1.03), 255 * (canvas.height > 0)]).clip(0, 255).astype(np.uint8)


def _colour(hue: float, saturation: float, value: float) -> tuple[float, ...]:
    return colorsys.hsv_to_rgb(hue % 1, saturation, value)


def _gear(design: int, missing: int | None) -> _Canvas:
    belt, metal = (44.0, 47.0, 54.0), _colour(0.11 + 0.19 * design, 0.42, 190)
    canvas, teeth, holes = _Canvas(belt), 18 + design * 5 % 17, 4 + design // 2 % 4
    radii = np.tile([186.0, 216.0, 216.0, 186.0], (teeth, 1))
    if missing is not None:
        radii[missing % teeth] = 180, 184, 174, 182
    angles = (np.arange(teeth)[:, None] + (0, 0.16, 0.46, 0.62)).ravel() * 2 * np.pi / teeth
    canvas.shape(np.column_stack([np.cos(angles), np.sin(angles)]) * radii.reshape(-1, 1) + _MIDDLE, metal, 9)
    for radius, height in ((165, 5), (62, 12)):
        canvas.disc(_MIDDLE, _MIDDLE, radius, metal, height)
    lathe_marks = np.random.default_rng(design).normal(1, 0.035, SIDE_PX)
    y, x = np.indices((SIDE_PX, SIDE_PX)) - _MIDDLE
    sheen = lathe_marks[np.hypot(x, y).astype(int)] + 0.1 * np.cos(2 * np.arctan2(y, x) - 1.5)
    canvas.colour *= np.where(canvas.height > 0, sheen, 1).astype(np.float32)[..., None]
    for angle in np.arange(holes) * 2 * np.pi / holes:
        canvas.disc(_MIDDLE + 114 * np.cos(angle), _MIDDLE + 114 * np.sin(angle), 22, belt, 0)
    canvas.disc(_MIDDLE, _MIDDLE, 32, belt, 0)
    canvas.box(_MIDDLE, _MIDDLE - 34, 8, 10, belt, 0)
    return canvas


def _board(design: int, missing: int | None) -> _Canvas:
    layout, hue = np.random.default_rng(design), 0.39 + 0.135 * (design - 1)
    mat, tin, chip = (205.0, 205.0, 200.0), (196.0, 198.0, 204.0), (38.0, 38.0, 42.0)
    canvas = _Canvas(mat)
    canvas.box(_MIDDLE, _MIDDLE, 220, 190, _colour(hue, 0.8, 100), 5)
    places = [(_MIDDLE + 80 * i, _MIDDLE + 70 * j) for i in range(-2, 3) for j in range(-2, 3) if 2 in (abs(i), abs(j))]
    for index, (x, y) in enumerate(places):
        start = (_MIDDLE + (x - _MIDDLE) // 4, _MIDDLE + (y - _MIDDLE) // 4)
        bend = (x, (y + start[1]) // 2) if layout.random() < 0.5 else ((x + start[0]) // 2, y)
        cv2.polylines(canvas.colour, [np.array([start, bend, (x, y)], np.int32)], False, _colour(hue, 0.7, 150), 4)
        half_x, half_y = (13, 8) if layout.random() < 0.6 else (8, 13)
        body = (chip, (176.0, 132.0, 84.0), (226.0, 178.0, 60.0))[layout.integers(3)]
        if missing is None or index != missing % len(places):
            for end in (-3, 3):
                canvas.box(x + end * (half_x - 8), y + end * (half_y - 8), 8, 8, tin, 7)
            canvas.box(x, y, half_x, half_y, body, 10)
    for offset in range(-42, 43, 12):
        canvas.box(_MIDDLE + offset, _MIDDLE, 3, 68, tin, 7)
        canvas.box(_MIDDLE, _MIDDLE + offset, 68, 3, tin, 7)
    canvas.box(_MIDDLE, _MIDDLE, 54, 54, chip, 12)
    for x, y in ((56, 86), (456, 86), (56, 426), (456, 426)):
        canvas.disc(x, y, 12, (214.0, 176.0, 84.0), 6)
        canvas.disc(x, y, 6, mat, 0)
    return canvas


def _mark(picture: NDArray[Any], defect: Defect, rng: Rng) -> NDArray[Any]:
    angle = rng.uniform(0, 2 * np.pi)
    centre = _MIDDLE + 152 * np.array([np.cos(angle), np.sin(angle)])
    opacity = np.zeros((SIDE_PX, SIDE_PX), np.float32)
    if defect == "scratch":
        path = (rng.choice([-12, 12], 2) + rng.normal(0, 3, (5, 2))).cumsum(axis=0)
        cv2.polylines(opacity, [(path - path.mean(axis=0) + centre).astype(np.int32)], False, (0.9,), 3)
        colour = (245, 242, 235)
    else:
        for x, y in centre + rng.normal(0, 6, (5, 2)):
            cv2.circle(opacity, (int(x), int(y)), int(rng.integers(5, 12)), (0.85,), cv2.FILLED)
        colour = (84, 40, 18)
    return picture + cv2.GaussianBlur(opacity, (0, 0), 1)[..., None] * (np.array(colour, np.float32) - picture)

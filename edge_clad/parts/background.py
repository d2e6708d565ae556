"""The scene with no part in it, and how far a pixel must differ from it to be something else."""

import math
from dataclasses import dataclass
from functools import cache, cached_property
from typing import NamedTuple

import cv2
import numpy as np

from edge_clad.imaging.files import Pixels
from edge_clad.parts.frame import Array, Frame, inside, sample, zoom

# A frame is searched on a grid of at most this many pixels. The background is kept at half of the grid's size,
# and the light is measured in cells of an eighth.
GRID_PIXELS = 48_000
_CELL = 8
_MOST_GAIN = 1.5
_MOST_TINT = 1.3
# Under this many grey levels a camera's black level counts for more than the light.
_DARK = 20.0


class Limits(NamedTuple):
    """The largest differences that are still background."""

    lightness: float
    """The belt's own texture and noise, in grey levels."""
    colour: float
    """The same for differences of colour."""
    shadow: float = 0.15
    """The share of the light that a shadow may take."""
    glow: float = 1.0
    """How many times the least visible difference a part may cast on the belt, as light or as colour."""
    rim: float = math.inf
    """How far the belt's grain dips below its surroundings. A deeper dip is the edge of a part, however faint."""


@dataclass(frozen=True, eq=False)
class Background:
    picture: Pixels
    """The empty scene, at half the size of the grid."""
    seen: Array
    """Over `picture`, uint8: 1 where the background was in view, 0 where a part always hid it."""
    frame_px: tuple[int, int]
    """Height and width of the photos."""
    step: float
    """Their pixels for each pixel of the grid."""
    coarse: Limits
    """For the grid, where anything that might be a part is noticed."""
    fine: Limits
    """For the closer look that gives the outline."""
    scale: float = 1.0
    """Their pixels for each pixel of the product's first photos."""
    blemish: float = 0.0
    """The strength up to which a thing is a stain or a seam, such as good photos showed on this belt."""

    @cached_property
    def _colour(self) -> Array:
        return np.median(self.picture[self.seen > 0], axis=0)

    @cached_property
    def _axes(self) -> Array:
        """From RGB to lightness, along which light and shadow move the belt's colour, and two axes across it."""
        along = self._colour + _DARK / 2
        axes = np.linalg.svd(along[None])[2]
        return (axes * np.sign(axes[0].sum()) / math.sqrt(3)).astype(np.float32)

    @cached_property
    def _layers(self) -> Array:
        """The picture and its slack: a rail's edge is never quite where it was, so it may differ by its contrast."""
        slack = cv2.morphologyEx(self.picture, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8)).max(axis=2)
        return np.dstack([self.picture, 0.8 * (slack - np.float32(4)).clip(0)]).astype(np.float32)

    @cached_property
    def _own_cells(self) -> tuple[Array, Array]:
        return _cells(self._layers), _cells(self.seen.astype(np.float32))[:, 0] > 0.9

    def resolution_of(self, frame: Frame) -> float:
        """The photos' aspect ratio means the same scene at another resolution. Any other keeps their scale."""
        return frame.width / self.frame_px[1] if same_aspect((frame.height, frame.width), self.frame_px) else 1.0

    def behind(self, frame: Frame) -> "Backdrop | None":
        """This background in the frame's light, or None if the frame shows another scene."""
        resolution = self.resolution_of(frame)
        step, layers, (known, seen) = self.step * resolution, self._layers, self._own_cells
        if not same_aspect((frame.height, frame.width), self.frame_px):
            shape = max(1, int(frame.height / step / 2)), max(1, int(frame.width / step / 2))
            centred = np.eye(3)
            centred[:2, 2] = (np.array(layers.shape[1::-1]) - shape[::-1]) / 2
            beyond = 1 - inside((0, 0), np.array(layers.shape[1::-1]) - 1, centred, shape)
            layers = sample(layers, centred, shape, cv2.BORDER_REPLICATE)
            # What lies beyond the learned frame is a guess.
            layers[..., 3] += beyond * (8 + 0.06 * layers[..., 1])
            known = _cells(layers)
            seen = np.ones(len(known), bool)
        half = frame.view(zoom(2 * step), layers.shape)
        cells = _cells(half).astype(np.float32)
        gain = self._gain(cells, known[:, :3], seen if seen.any() else ~seen)
        if gain is None:
            return None
        lit = np.minimum(known[:, :3] * gain, 255)
        allowed = 5 + 0.06 * lit.mean(axis=1) + 0.5 * self.coarse.lightness + 0.5 * known[:, 3]
        rows, columns = _cell_shape(layers.shape)
        uneven, agrees = fit_surface(cells - lit, allowed, seen, rows, columns)
        share = float(agrees[seen].mean() if seen.any() else agrees.mean())
        if share < 0.35:
            return None
        field = cv2.resize(uneven.reshape(rows, columns, 3), layers.shape[1::-1])
        expected = cv2.transform(layers, np.diag([*gain, gain.mean()]))
        expected = np.clip(expected + cv2.transform(field, np.eye(4, 3)), 0, 255)
        unlikeness = 1 - share + float(np.abs(np.log(gain)).mean())
        return Backdrop(self, frame, resolution * self.scale, step, expected, layers, unlikeness)

    def _gain(self, cells: Array, known: Array, seen: Array) -> Array | None:
        """The change of light that most cells agree on, which a part that fills half of the frame does not sway."""
        ratios = np.log((cells[seen] + _DARK / 2) / (known[seen] + _DARK / 2))
        lightness = ratios.mean(axis=1)
        tint = np.abs(ratios - lightness[:, None]).max(axis=1)
        possible = (np.abs(lightness) < math.log(_MOST_GAIN)) & (tint < math.log(_MOST_TINT))
        if possible.mean() < 0.3:
            return None
        ordered = np.sort(lightness[possible])
        half = len(ordered) // 2
        start = int((ordered[half:] - ordered[: len(ordered) - half]).argmin())
        agreed = possible & (lightness >= ordered[start]) & (lightness <= ordered[start + half])
        return ((cells[seen][agreed].mean(axis=0) + 1) / (known[seen][agreed].mean(axis=0) + 1)).clip(0.5, 2)

    def difference(self, image: Pixels, expected: Array) -> "Difference":
        lighter, *across = cv2.split(cv2.transform(image - expected[..., :3], self._axes))
        level, slack = cv2.split(cv2.transform(expected, np.array([[*self._axes[0], 0], [0, 0, 0, 1]])))
        return Difference(lighter, cv2.magnitude(*across), level, slack)


class Difference(NamedTuple):
    """Between a picture and its background, in grey levels."""

    lighter: Array
    colour: Array
    level: Array
    """The background's own lightness."""
    slack: Array

    def contrast(self, limits: Limits) -> Array:
        """float32, above 1 where the picture is not background."""
        visible = (5 + 0.08 * self.level) * limits.glow
        up = np.maximum(visible, limits.lightness * limits.glow) + self.slack
        # A shadow darkens the texture too, so the two add up only in part.
        down = np.maximum(4 + limits.shadow * self.level + 0.3 * limits.lightness, limits.lightness) + self.slack
        aside = np.maximum(0.4 * visible, limits.colour) + 0.5 * self.slack + 0.08 * np.abs(self.lighter)
        contrast = np.maximum(np.maximum(self.lighter / up, -self.lighter / down), self.colour / aside)
        if math.isinf(limits.rim):
            return contrast
        rim = self.dip() / (np.maximum(1 + 0.03 * self.level, limits.rim) + self.slack)
        return np.maximum(contrast, np.minimum(rim, -self.lighter / (up + 1)))

    def dip(self) -> Array:
        """How much darker each pixel is than its surroundings. Light is left out, or it would dig a moat."""
        darker = np.minimum(self.lighter, 0)
        return cv2.blur(darker, (5, 5)) - darker


@dataclass(frozen=True, eq=False)
class Backdrop:
    """A background as it is in one frame."""

    background: Background
    frame: Frame
    scale: float
    """Source pixels for each pixel of the product's first photos."""
    step: float
    """Source pixels for each pixel of the grid."""
    expected: Array
    """RGB and slack, float32, at half the size of the grid."""
    learned: Array
    """The same in the light that it was learned in."""
    unlikeness: float

    def on_grid(self) -> Difference:
        shape = 2 * self.expected.shape[0], 2 * self.expected.shape[1]
        return self.background.difference(
            self.frame.view(zoom(self.step), shape), cv2.resize(self.expected, shape[::-1])
        )

    def within(self, image: Pixels, to_source: Array) -> Difference:
        """The difference in a view of the frame."""
        to_half = zoom(0.5 / self.step) @ to_source
        return self.background.difference(image, sample(self.expected, to_half, image.shape, cv2.BORDER_REPLICATE))

    def at(self, x: float, y: float) -> tuple[Array, Array]:
        """The colour at a source pixel, and the gain of each channel against the learned light."""
        row, column = np.clip(np.array([y, x]) / (2 * self.step), 0, np.array(self.expected.shape[:2]) - 1).astype(int)
        now, then = self.expected[row, column, :3], self.learned[row, column, :3]
        gain, telling = (now / np.maximum(then, 1)).clip(0.5, 2), then >= _DARK
        return now, np.where(telling, gain, gain[telling].mean() if telling.any() else 1).astype(np.float32)


def same_aspect(one: tuple[int, int], other: tuple[int, int]) -> bool:
    return abs(math.log(one[0] * other[1] / (one[1] * other[0]))) < 0.01


def fit_surface(values: Array, allowed: Array, trusted: Array, rows: int, columns: int) -> tuple[Array, Array]:
    """The quadratic surface through the values that lie within `allowed` of it, and which those are."""
    terms = _quadratic_terms(rows, columns)
    agrees = trusted & (np.abs(values).max(axis=1) < 1.5 * allowed)
    for _ in range(3):
        chosen = terms[agrees]
        # The ridge keeps the surface flat under a part that leaves only the corners in view.
        normal = chosen.T @ chosen + np.eye(6, dtype=np.float32) * (0.002 * len(terms))
        surface = terms @ np.linalg.solve(normal, chosen.T @ values[agrees])
        agrees = trusted & (np.abs(values - surface).max(axis=1) < allowed)
    return surface.astype(np.float32), agrees


@cache
def _quadratic_terms(rows: int, columns: int) -> Array:
    y, x = (axis.ravel() for axis in np.meshgrid(np.linspace(-1, 1, rows), np.linspace(-1, 1, columns), indexing="ij"))
    return np.column_stack([np.full_like(x, 3), x, y, x * x, x * y, y * y]).astype(np.float32)


def _cell_shape(half_shape: tuple[int, ...]) -> tuple[int, int]:
    return max(1, half_shape[0] * 2 // _CELL), max(1, half_shape[1] * 2 // _CELL)


def _cells(half: Array) -> Array:
    rows, columns = _cell_shape(half.shape)
    whole = half[: rows * _CELL // 2, : columns * _CELL // 2]
    return cv2.resize(whole, (columns, rows), interpolation=cv2.INTER_AREA).reshape(rows * columns, -1)

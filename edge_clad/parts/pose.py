"""Where a part lies and how it is turned: the rigid transform that lays a template on it.

The angle comes from a correlation of rings about the centre, which tries every angle at once. The likeliest few are
refined by robust Gauss-Newton steps, in which a defect counts for little.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from edge_clad.parts.blobs import Blob
from edge_clad.parts.frame import Array, moved, posed, rigid, sample, turn_of

ANGLES = 180
_RINGS = 20
_EDGE_WEIGHT = 1.5
# Parts that always lay one way are taken to lie so again, unless another way fits clearly better.
HABIT_RADIANS = math.radians(20)
_HABIT_DISCOUNT = 0.75
# Keeps a step finite along a direction of which the template says nothing.
_DAMPING = np.diag([0.01, 0.01, 10.0])
_COS, _SIN = (wave(np.arange(ANGLES)[:, None] * 2 * np.pi / ANGLES).astype(np.float32) for wave in (np.cos, np.sin))


def features(blob: Blob) -> Array:
    """(height, width, 4) float32: the blob's shape, its edges, and its pattern of lightness and of colour.

    Light and belt change them little. A shadow that got into the shape has no edges, so it does not pull the pose.
    """
    mean, spread = blob.colours
    gain = 0.25 / max(spread, 16)
    axes = gain * np.array([[0, 0, 0], [0, 0, 0], [0.58, 0.58, 0.58], [0.8, -0.25, -0.55]])
    layers = cv2.transform(blob.window.image.astype(np.float32), np.column_stack([axes, [0.4, 0, *-axes[2:] @ mean]]))
    layers = cv2.copyTo(layers, blob.solid)
    layers[..., 0] = layers[..., 0] + np.float32(0.6) * blob.mask
    near = cv2.dilate(blob.mask, np.ones((3, 3), np.uint8))
    squares = np.square(blob.window.edges * near)
    layers[..., 1] = _EDGE_WEIGHT * squares / (squares + max(cv2.mean(squares, near)[0], 400) * 2)
    return cv2.GaussianBlur(layers, (5, 5), 0.9, borderType=cv2.BORDER_REPLICATE)


def ring_spectra(layers: Array, centre: Array, radius: float) -> Array:
    """(frequencies, rings x channels): how the layers vary round rings about a centre, each weighed by its length."""
    radii = (np.arange(_RINGS, dtype=np.float32) + 0.5) * np.float32(radius / _RINGS)
    x, y = float(centre[0]) + _COS * radii, float(centre[1]) + _SIN * radii
    rings = cv2.remap(layers, x, y, cv2.INTER_LINEAR) * np.sqrt(radii / radii.sum())[:, None]
    return np.fft.rfft(rings.reshape(ANGLES, -1), axis=0)[1:]


def energy(spectra: Array) -> float:
    """The mean square of what changes round the rings."""
    return 2 * float(np.vdot(spectra, spectra).real) / ANGLES**2


def correlation(spectra: Array, reference: Array) -> Array:
    """From -1 to 1 for each of `ANGLES` turns of the reference."""
    product = np.fft.irfft(np.r_[0, np.einsum("fr,fr->f", spectra, reference.conj())], ANGLES) / ANGLES
    return product / (math.sqrt(energy(spectra) * energy(reference)) + 1e-9)


def near(radians: Array | float, other: float, within: float) -> Array:
    return np.abs((np.asarray(radians) - other + np.pi) % (2 * np.pi) - np.pi) <= within


@dataclass(frozen=True, eq=False)
class _Points:
    """The places in a template that say most about a pose."""

    at: Array
    values: Array
    weights: Array
    channels: Array
    """How much each feature counts."""
    slopes: Array
    """(3, points x channels): how the values change with x, y and the angle."""


@dataclass(frozen=True, eq=False)
class Template:
    mean: Array
    """The good parts' mean `features`, over the crop."""
    weight: Array
    """From 0 to 1, and low where good parts differ from each other."""
    centre: tuple[float, float]
    """Where their centre of area lies."""
    habit: float | None = None
    """The angle at which they all lay, if they did."""
    usual_cost: float = math.inf

    @cached_property
    def radius(self) -> float:
        return float(np.hypot(*(np.argwhere(self.mean[..., 0] > 0.1)[:, ::-1] - self.centre).T).max(initial=1)) + 1

    @cached_property
    def spectra(self) -> Array:
        return ring_spectra(self.mean, np.array(self.centre), self.radius)

    @cached_property
    def _stages(self) -> tuple[_Points, _Points]:
        return self._points(_blurred(self.mean), 3, 300, 0.5), self._points(self.mean, 1, 900, 0.3)

    def _points(self, mean: Array, stride: int, count: int, shape_counts: float) -> _Points:
        along_x, along_y = (cv2.Sobel(mean, -1, dx, 1 - dx, scale=1 / 8) for dx in (1, 0))
        channels = np.array([shape_counts, 1, 1, 1], np.float32)
        telling = (np.square(np.hypot(along_x, along_y) * channels).sum(axis=2) * self.weight)[::stride, ::stride]
        order = np.argsort(-telling, axis=None)[: 2 * count : 2]
        rows, columns = (stride * each for each in np.unravel_index(order, telling.shape))
        at = (np.column_stack([columns, rows]) - self.centre).astype(np.float32)
        dx, dy = along_x[rows, columns] * channels, along_y[rows, columns] * channels
        slopes = np.stack([dx, dy, at[:, :1] * dy - at[:, 1:] * dx]).reshape(3, -1)
        return _Points(at, mean[rows, columns], self.weight[rows, columns], channels, slopes)

    def align(self, blob: Blob) -> tuple[Array, float]:
        """The transform from the template to the blob's window, and the cost of what still differs."""
        layers = features(blob)
        stages = (_blurred(layers), layers)
        box = blob.window.frame_box if blob.contact.any() else None

        def tried(start: Array) -> tuple[float, float, Array]:
            pose = start
            for points, picture, scale in zip(self._stages, stages, (0.4, 0.3), strict=True):
                pose = _refined(points, picture, pose, scale, box)
            cost = self._cost(layers, pose)
            usual = self.habit is not None and near(turn_of(pose), self.habit, HABIT_RADIANS)
            return cost * (_HABIT_DISCOUNT if usual else 1), cost, pose

        fits = [tried(posed(blob.centre, angle)) for angle in self._angles(layers, blob.centre)]
        _, cost, pose = min(fits, key=lambda fit: fit[0])
        if math.dist(pose[:2, 2], blob.centre) > 0.7:
            # A shadow or a defect had moved the centre, which misleads the rings of a part that is nearly symmetric.
            done = np.array([turn_of(fit[2]) for fit in fits])
            fresh = [angle for angle in self._angles(layers, pose[:2, 2]) if not near(done, angle, 0.1).any()]
            fits += [tried(posed(pose[:2, 2], angle)) for angle in fresh]
        if min(fit[1] for fit in fits) > 3 * self.usual_cost + 0.02:
            fits += [tried(start) for start in self._searched(stages[0])]
        _, cost, pose = min(fits, key=lambda fit: fit[0])
        return pose @ rigid(-self.centre[0], -self.centre[1]), cost

    def _angles(self, layers: Array, centre: Array) -> list[float]:
        scores = correlation(ring_spectra(layers, centre, self.radius), self.spectra)
        peaks = np.flatnonzero((scores >= np.roll(scores, 1)) & (scores >= np.roll(scores, -1)))
        peaks = peaks[np.argsort(-scores[peaks])]
        close = peaks[1 - scores[peaks] <= 1.6 * (1 - scores.max()) + 0.03]
        angles = list(close[:3] * 2 * np.pi / ANGLES)
        if self.habit is not None and not near(np.array(angles), self.habit, HABIT_RADIANS).any():
            usual = close[near(close * 2 * np.pi / ANGLES, self.habit, HABIT_RADIANS)]
            angles += list(usual[:1] * 2 * np.pi / ANGLES)
        return angles

    def _searched(self, blurred: Array) -> list[Array]:
        """The best of all places and angles, for a part so damaged that its centre says little."""
        step, reach = self.radius / 10, 11
        side = 2 * reach + 1
        to_window = np.diag([step, step, 1]) @ rigid(-reach, -reach)
        small = sample(blurred, to_window, tuple(int(each / step) + side for each in blurred.shape[:2]))
        mean, found = _blurred(self.mean), []
        for angle in np.arange(24) * np.pi / 12 + (self.habit or 0):
            turned = sample(mean, rigid(*self.centre, -angle) @ to_window, (side, side))
            _, score, _, (x, y) = cv2.minMaxLoc(cv2.matchTemplate(small, turned, cv2.TM_CCORR))
            found.append((score, rigid(x * step, y * step, angle)))
        best = sorted(found, key=lambda each: -each[0])[:3] + found[: self.habit is not None]
        return [start for _, start in best]

    def _cost(self, layers: Array, pose: Array) -> float:
        laid = sample(layers, pose @ rigid(-self.centre[0], -self.centre[1]), self.mean.shape)
        squares = cv2.transform(np.square(laid - self.mean), np.ones((1, 4)))
        return float((self.weight * squares / (squares + 0.25)).sum() / self._area)

    @cached_property
    def _area(self) -> float:
        return float((self.weight * self.mean[..., 0]).sum()) + 1e-6


def _blurred(layers: Array) -> Array:
    return cv2.blur(layers, (7, 7), borderType=cv2.BORDER_REPLICATE)


def _refined(points: _Points, layers: Array, pose: Array, scale: float, frame_box: Array | None) -> Array:
    """Inverse compositional steps. A difference well over `scale` is taken for a defect."""
    for _ in range(8):
        at = moved(points.at, pose.astype(np.float32))
        residual = cv2.remap(layers, at[None], None, cv2.INTER_LINEAR)[0] - points.values
        residual *= points.channels
        weights = points.weights / (1 + np.einsum("pc,pc->p", residual, residual) / scale**2) ** 2
        if frame_box is not None:
            weights = weights * ((at >= frame_box[0] + 1) & (at <= frame_box[1] - 1)).all(axis=1)
        weighted = points.slopes * np.repeat(weights, 4)
        x, y, angle = np.linalg.solve(weighted @ points.slopes.T + _DAMPING, weighted @ residual.ravel())
        pose = pose @ rigid(-x, -y, -angle)
        if abs(x) + abs(y) + 40 * abs(angle) < 0.15:
            break
    return pose

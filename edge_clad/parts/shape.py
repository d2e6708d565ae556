"""Evidence from the outline, which patches hardly notice: a missing limb, a broken edge, a part of the wrong size.

Silhouettes are blurred before they are compared, so a difference counts by its area and a ragged pixel does not.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load, save

from edge_clad.errors import StorageError
from edge_clad.parts.frame import Array, spun

_BLUR_PX = 2.0
# However alike the good parts were, so much is always allowed: of coverage, and of the logarithm of the area.
_LEAST_SPREAD = 0.05
_LEAST_AREA_SPREAD = 0.02
# A shadow or a speck can add to an outline. Nothing but a defect takes from it.
_EXTRA_COUNTS = 0.6
_LEVELS = 255


@dataclass(frozen=True, eq=False)
class ShapeModel:
    mean: Array
    """The good parts' mean blurred silhouette."""
    spread: Array
    log_area: tuple[float, float]
    """Its mean and spread."""
    dent_spread: float | None
    """For parts with no pose, which differ too much for a mean to show a chip: how deep their dents are."""

    @classmethod
    def fit(cls, silhouettes: Sequence[Array], has_pose: bool) -> "ShapeModel":
        """From `Found.silhouette`s of good parts. Up to a fifth may be bad, and are left out."""
        stack = np.asarray(silhouettes, np.float32)
        blurred = np.array([_blurred(each) for each in stack])
        apart = np.square(blurred - np.median(blurred[:: 1 + len(stack) // 40], axis=0)).sum(axis=(1, 2))
        kept = apart <= max(6 * np.median(apart) + 1, np.quantile(apart, 0.8, method="lower"))
        stack, blurred = stack[kept], blurred[kept]
        # A spread from few parts is too small as often as not.
        widening = 1 + 2 / len(stack)

        mean = blurred.mean(axis=0) if has_pose else spun(blurred.mean(axis=0))
        variance = np.square(blurred - mean).mean(axis=0)
        variance = cv2.dilate(_blurred(variance if has_pose else spun(variance)), np.ones((3, 3), np.uint8))
        at_outline = np.average(variance, weights=mean * (1 - mean) + 1e-6)
        spread = widening * np.sqrt(variance + 0.5 * at_outline + _LEAST_SPREAD**2)
        log_areas = np.log(stack.sum(axis=(1, 2)) + 1)
        area_spread = float(np.hypot(widening * log_areas.std(), _LEAST_AREA_SPREAD))
        dents = None if has_pose else float(np.quantile([_dents(each).max() for each in stack], 0.8))
        dent_spread = None if dents is None else float(np.hypot(0.6 * dents, _LEAST_SPREAD))
        return cls(_rounded(mean), _rounded(spread), (float(log_areas.mean()), area_spread), dent_spread)

    def deviation(self, silhouette: Array) -> Array:
        """float32 over the crop, in spreads of the good parts. They seldom pass 3."""
        missing, extra = self.mean - _blurred(silhouette), _blurred(_without_specks(silhouette)) - self.mean
        deviation = np.maximum(missing, _EXTRA_COUNTS * extra).clip(0) / self.spread
        if self.dent_spread is not None:
            deviation = np.maximum(deviation, _dents(silhouette) / self.dent_spread)
        # The wrong size is shown where the outline is most out of place.
        size = abs(float(np.log(silhouette.sum() + 1)) - self.log_area[0]) / self.log_area[1]
        return deviation * np.float32(max(1.0, size / (float(deviation.max()) + 1e-6)))

    def score(self, silhouette: Array) -> float:
        """The peak of `deviation`."""
        return float(self.deviation(silhouette).max())

    def to_bytes(self) -> bytes:
        maps = (np.stack([self.mean, self.spread]) * _LEVELS).round().astype(np.uint8)
        dents = [] if self.dent_spread is None else [self.dent_spread]
        return save({"maps": maps, "log_area": np.array(self.log_area), "dent_spread": np.array(dents)})

    @classmethod
    def from_bytes(cls, data: bytes) -> "ShapeModel":
        try:
            tensors = load(data)
            (mean, spread), dents = tensors["maps"] / np.float32(_LEVELS), tensors["dent_spread"]
            return cls(mean, spread, tuple(tensors["log_area"].tolist()), dents.item() if dents.size else None)
        except (SafetensorError, KeyError, ValueError) as error:
            raise StorageError(f"a product's shape model is damaged ({error}): learn or import it again") from error


def _blurred(picture: Array) -> Array:
    return cv2.GaussianBlur(picture, (0, 0), _BLUR_PX, borderType=cv2.BORDER_REPLICATE)


def _without_specks(silhouette: Array) -> Array:
    """Dust that lies against a part is not its shape."""
    return cv2.morphologyEx(silhouette, cv2.MORPH_OPEN, cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (7, 7)))


def _dents(silhouette: Array) -> Array:
    """What the convex hull covers and the part does not."""
    solid = (_without_specks(silhouette) > 0.5).view(np.uint8)
    if not solid.any():
        return np.zeros_like(silhouette)
    hull = cv2.fillConvexPoly(np.zeros_like(solid), cv2.convexHull(cv2.findNonZero(solid)), (1,))
    return _blurred((hull > solid).astype(np.float32))


def _rounded(shares: Array) -> Array:
    """As it will be stored, so that a score is the same after a restart."""
    return (shares.clip(0, 1) * _LEVELS).round().astype(np.uint8) / np.float32(_LEVELS)

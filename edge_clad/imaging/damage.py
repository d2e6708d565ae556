"""Drawn defects: a picture of a good part, damaged at random, with the mask of the damage."""

from typing import Any, Literal

import cv2
import numpy as np
from numpy.typing import NDArray

from edge_clad.imaging.files import Pixels

Rng = np.random.Generator
Freedom = Literal["aligned", "turning", "frame", "tile"]
"""How a product may lie in its view: in its pose, at any angle, as a whole frame, or in tiles."""

# Damage that changes the picture by fewer grey levels than this is not worth calling a defect.
_MIN_CONTRAST = 12


def smooth_noise(rng: Rng, height: int, width: int, cells: int) -> NDArray[Any]:
    """float32 of about unit spread, with features 1/`cells` of the picture across."""
    return cv2.resize(rng.standard_normal((cells, cells), np.float32), (width, height), interpolation=cv2.INTER_CUBIC)


def jitter(view: Pixels, rng: Rng) -> Pixels:
    """Move the view by up to half a patch, as the next part in the fixture might lie."""
    shift = np.column_stack([np.eye(2), rng.integers(-7, 8, 2)])
    return cv2.warpAffine(view, shift, (view.shape[1], view.shape[0]), borderMode=cv2.BORDER_REFLECT_101)


def varied(view: Pixels, freedom: Freedom, rng: Rng) -> Pixels:
    """The view as the next good part might give it: a little aside, and half of the time in other light."""
    height, width = view.shape[:2]
    reach_px = round(0.04 * np.sqrt(height * width)) if freedom in ("frame", "tile") else 3
    degrees = {"turning": 180, "frame": 2 * int(rng.integers(2))}.get(freedom, 0) * rng.uniform(-1, 1)
    move = cv2.getRotationMatrix2D(((width - 1) / 2, (height - 1) / 2), float(degrees), 1)
    move[:, 2] = move[:, 2] + rng.integers(-reach_px, reach_px + 1, 2)
    border = (cv2.BORDER_REFLECT_101, cv2.BORDER_REPLICATE)[rng.integers(2)]
    view = cv2.warpAffine(view, move, (width, height), flags=cv2.INTER_CUBIC, borderMode=border)
    light = np.exp(rng.integers(2) * (rng.uniform(-0.22, 0.2) + rng.uniform(-0.06, 0.06, 3)))
    return cv2.transform(view, np.diag(light))


def damage(view: Pixels, donor: Pixels, rng: Rng, size: float | None = None) -> tuple[Pixels, NDArray[Any]]:
    """One to four defects, mostly where the view has detail, as its backdrop has little. The mask is float32.

    With `size` there is one, a blob that is about this share of the view's side across.
    """
    height, width = view.shape[:2]
    edges = cv2.morphologyEx(
        cv2.resize(view, (96, 96), interpolation=cv2.INTER_AREA), cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8)
    )
    detail = cv2.GaussianBlur(edges.mean(axis=2), (0, 0), 3).ravel() + 1e-3
    damaged, marked = view.astype(np.float32), np.zeros((height, width), np.float32)
    for cell in rng.choice(detail.size, 1 if size else rng.integers(1, 5), p=detail / detail.sum()):
        centre = (np.array([cell % 96, cell // 96]) + rng.random(2)) / 96 * (width, height)
        mask = _shape(centre, height, width, size, rng)
        change = _filling(damaged, donor, centre, rng) - damaged
        if mask.any() and np.abs(change[mask > 0]).max(axis=1).mean() >= _MIN_CONTRAST:
            damaged += cv2.GaussianBlur(mask, (0, 0), rng.uniform(0.5, 2))[..., None] * change
            marked = np.maximum(marked, mask)
    return damaged.clip(0, 255).astype(np.uint8), marked


def _shape(centre: NDArray[Any], height: int, width: int, size: float | None, rng: Rng) -> NDArray[Any]:
    """A scratch or a blob."""
    mask = np.zeros((height, width), np.float32)
    radius = np.sqrt(height * width) * (size / 2 if size else np.exp(rng.uniform(np.log(0.008), np.log(0.11))))
    if not size and rng.random() < 0.25:
        heading = rng.uniform(0, 2 * np.pi)
        strides = rng.normal((np.cos(heading), np.sin(heading)), 0.35, (6, 2))
        path = strides.cumsum(axis=0) * (radius + 8) / 2.5
        cv2.polylines(
            mask, [(path - path.mean(axis=0) + centre).astype(np.int32)], False, (1,), int(rng.integers(2, 7))
        )
    else:
        angles = np.linspace(0, 2 * np.pi, 24, endpoint=False)
        wobble = sum(rng.normal(0, 0.3 / k) * np.cos(k * angles + rng.uniform(0, 2 * np.pi)) for k in range(2, 7))
        rim = np.column_stack([np.cos(angles), np.sin(angles)]) * (radius * np.exp(wobble))[:, None]
        cv2.fillPoly(mask, [(rim + centre).astype(np.int32)], (1,))
    return mask


def _filling(view: NDArray[Any], donor: Pixels, centre: NDArray[Any], rng: Rng) -> NDArray[Any]:
    """Material out of place, the part's own surface bent, or a foreign substance."""
    height, width = view.shape[:2]
    kind = rng.random()
    if kind < 0.4:
        pivot = centre + rng.normal(0, 0.1, 2) * (width, height)
        turn = cv2.getRotationMatrix2D(pivot.tolist(), rng.uniform(0, 360), rng.uniform(0.7, 1.5))
        return cv2.warpAffine(donor, turn, (width, height), borderMode=cv2.BORDER_REFLECT).astype(np.float32)
    if kind < 0.55:
        cells = int(rng.integers(15, 50))
        y, x = (axis + 8 * smooth_noise(rng, height, width, cells) for axis in np.indices((height, width), np.float32))
        return cv2.remap(view, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT)
    texture = sum(smooth_noise(rng, height, width, cells) * rng.uniform(0, 25) for cells in (20, 60, 150))
    substance = np.atleast_3d(texture) + rng.normal(rng.uniform(0, 255), 20, 3).astype(np.float32)
    return view + rng.uniform(0.3, 1) * (substance - view)

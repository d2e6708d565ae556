"""The field's measures. Maps and masks are (images, 256, 256), and a product's pixels are pooled."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

SIDE_PX = 256
_PRO_FALSE_POSITIVE_LIMIT = 0.3


class PixelMetrics(NamedTuple):
    f1: float
    """At the best threshold, which is chosen with the labels: the paper's measure."""
    average_precision: float
    aupro: float
    """Mean overlap with each defect, over false-positive rates up to 0.3."""


def image_auroc(scores: NDArray[Any], defective: NDArray[np.bool_]) -> float:
    good = np.sort(scores[~defective])
    below = np.searchsorted(good, scores[defective], "left") + np.searchsorted(good, scores[defective], "right")
    return float(below.mean() / 2 / len(good))


def pixel_metrics(maps: NDArray[Any], masks: NDArray[np.bool_]) -> PixelMetrics:
    normal, flawed = np.sort(maps[~masks]), maps[masks]
    # Precision and recall peak only where a defective pixel's own value is the threshold.
    thresholds, counts = np.unique(flawed, return_counts=True)
    found = counts[::-1].cumsum()[::-1]
    flagged = found + len(normal) - np.searchsorted(normal, thresholds, "left")

    # A pixel counts as found over all false-positive rates above its own.
    rates = 1 - (np.searchsorted(normal, flawed, "left") + np.searchsorted(normal, flawed, "right")) / 2 / len(normal)
    areas = np.clip(1 - rates / _PRO_FALSE_POSITIVE_LIMIT, 0, 1)
    defects, seen = [], 0
    for mask in masks:
        count, labels = cv2.connectedComponents(mask.astype(np.uint8))
        defects.append(labels[mask] - 1 + seen)
        seen += count - 1
    defect_of_pixel = np.concatenate(defects)
    return PixelMetrics(
        f1=float((2 * found / (flagged + len(flawed))).max()),
        average_precision=float((counts * found / flagged).sum() / len(flawed)),
        aupro=float((np.bincount(defect_of_pixel, areas) / np.bincount(defect_of_pixel)).mean()),
    )


def forgetting(matrix: Sequence[Sequence[float]], best: Callable[[Iterable[float]], float] = max) -> float:
    """The paper's equation 3. `matrix[i][j]` is product j's figure after learning product i, for j up to i."""
    *earlier, last = matrix
    return float(np.mean([1 - last[j] / best(row[j] for row in earlier[j:]) for j in range(len(earlier))]))

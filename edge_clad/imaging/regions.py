"""Boxes around the parts of an anomaly map that pass the threshold."""

import math
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

AnomalyMap = NDArray[Any]
"""(height, width) float32."""


@dataclass(frozen=True)
class Region:
    """A box in source pixels, and the highest map value inside it."""

    x: int
    y: int
    width: int
    height: int
    peak: float


def map_score(anomaly_map: AnomalyMap, top_share: float) -> float:
    """The mean of the map's highest values. NaN if any value is."""
    count = max(1, round(anomaly_map.size * top_share))
    return float(np.partition(anomaly_map.ravel(), -count)[-count:].mean())


def find_regions(anomaly_map: AnomalyMap, threshold: float, height: int, width: int) -> tuple[Region, ...]:
    """The worst region first. The map may be coarser than the `height` x `width` photo that it covers."""
    contours, _ = cv2.findContours((anomaly_map > threshold).view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    rows, columns = anomaly_map.shape
    regions = []
    for x, y, w, h in map(cv2.boundingRect, contours):
        left, top = x * width // columns, y * height // rows
        right, bottom = math.ceil((x + w) * width / columns), math.ceil((y + h) * height / rows)
        peak = float(anomaly_map[y : y + h, x : x + w].max())
        regions.append(Region(left, top, right - left, bottom - top, peak))
    return tuple(sorted(regions, key=lambda region: -region.peak))

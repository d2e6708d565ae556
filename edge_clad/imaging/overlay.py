"""A photo with its heat map and outlines on top."""

import cv2
import numpy as np

from edge_clad.imaging.files import Pixels
from edge_clad.imaging.regions import AnomalyMap

# As multiples of the threshold. One scale for every image, so that a good part never glows.
_CLEAR, _HOTTEST = 0.85, 1.5
_YELLOW_TO_RED = np.array([[(255, 255 - level, 0) for level in range(256)]], np.uint8)

# So few that their intermediate arrays stay in the cache.
_BAND_ROWS = 64


def draw_overlay(image: Pixels, anomaly_map: AnomalyMap, threshold: float, outline: bool) -> Pixels:
    """Yellow as the map nears the threshold and red beyond it, with a white line where it crosses."""
    overlay = image.copy()
    # Most of a large photo is clear, so only the box around what is warm is worked on.
    x, y, width, height = cv2.boundingRect((anomaly_map > _CLEAR * threshold).view(np.uint8))
    for top in range(y, y + height, _BAND_ROWS):
        band = slice(top, min(top + _BAND_ROWS, y + height)), slice(x, x + width)
        overlay[band] = _tinted(image[band], anomaly_map[band] / threshold)
    if outline:
        edges, _ = cv2.findContours((anomaly_map > threshold).view(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
        cv2.drawContours(overlay, edges, -1, (255, 255, 255), max(1, max(image.shape) // 400), cv2.LINE_AA)
    return overlay


def _tinted(image: Pixels, ratios: AnomalyMap) -> Pixels:
    heat = np.clip((ratios - _CLEAR) / (_HOTTEST - _CLEAR), 0, 1, dtype=np.float32)
    colours = cv2.LUT(cv2.cvtColor(cv2.convertScaleAbs(heat, alpha=255), cv2.COLOR_GRAY2RGB), _YELLOW_TO_RED)
    opacity = np.minimum(heat * 1.5, 0.5)
    return cv2.blendLinear(image, colours, 1 - opacity, opacity)

"""A photo with its heat map and outlines on top."""

import cv2
import numpy as np

from edge_clad.imaging.files import Pixels
from edge_clad.imaging.regions import AnomalyMap

# As multiples of the threshold. One scale for every image, so that a good part never glows.
_CLEAR, _HOTTEST = 0.85, 1.5


def draw_overlay(image: Pixels, anomaly_map: AnomalyMap, threshold: float, outline: bool) -> Pixels:
    """Yellow as the map nears the threshold and red beyond it, with a white line where it crosses."""
    heat = np.clip((anomaly_map / threshold - _CLEAR) / (_HOTTEST - _CLEAR), 0, 1).astype(np.float32)
    colours = cv2.applyColorMap(cv2.convertScaleAbs(1 - heat, alpha=255), cv2.COLORMAP_AUTUMN)
    opacity = np.minimum(heat * 1.5, 0.5)
    overlay = cv2.blendLinear(image, cv2.cvtColor(colours, cv2.COLOR_BGR2RGB), 1 - opacity, opacity)
    if outline:
        edges, _ = cv2.findContours((anomaly_map > threshold).view(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
        cv2.drawContours(overlay, edges, -1, (255, 255, 255), max(1, max(image.shape) // 400), cv2.LINE_AA)
    return overlay

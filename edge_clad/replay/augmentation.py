"""Altered copies of replayed views. Off by default: a flipped or turned part can itself be the defect."""

import cv2
import numpy as np

from edge_clad.imaging.files import Pixels
from edge_clad.imaging.views import resize
from edge_clad.settings import Augmentation

_LEAST_CROP_SIDE = 0.8
_MOST_DEGREES = 15


def augment(view: Pixels, kind: Augmentation, rng: np.random.Generator) -> Pixels:
    height, width = view.shape[:2]
    match kind:
        case "vertical_flip" | "horizontal_flip":
            return cv2.flip(view, int(kind == "horizontal_flip"))
        case "resized_crop":
            size = (rng.uniform(_LEAST_CROP_SIDE, 1) * np.array([height, width])).astype(int)
            top, left = rng.integers([height, width] - size + 1)
            return resize(view[top : top + size[0], left : left + size[1]], height, width)
        case "rotation":
            turn = cv2.getRotationMatrix2D((width / 2, height / 2), rng.uniform(-_MOST_DEGREES, _MOST_DEGREES), 1)
            return cv2.warpAffine(view, turn, (width, height), borderMode=cv2.BORDER_REFLECT_101)

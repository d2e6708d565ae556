"""Where on a product its defects lie, wherever each part lay in its frame."""

import cv2
import numpy as np
from numpy.typing import NDArray

from edge_clad.imaging.files import Pixels
from edge_clad.storage.log import Record

_CELLS = 96
_SIDE_PX = 480
_YELLOW, _RED = np.array([255, 220, 0]), np.array([220, 0, 0])


class DefectMap:
    def __init__(self) -> None:
        self._hits = np.zeros((_CELLS, _CELLS), np.int32)
        self.count = 0
        """Of defective parts."""
        self.example: Record | None = None
        """A result that has a picture."""

    @property
    def most(self) -> int:
        return int(self._hits.max())

    def add(self, result: Record) -> None:
        """The first release's log has no size of the frame, so its results have no place."""
        for part in _parts(result, "defect"):
            covered, to_cells = np.zeros_like(self._hits, np.uint8), _upright(part, _CELLS)
            for region in part["regions"]:
                left, top = region["x"], region["y"]
                right, bottom = left + region["width"], top + region["height"]
                corners = np.array([(left, top, 1), (right, top, 1), (right, bottom, 1), (left, bottom, 1)])
                cv2.fillConvexPoly(covered, (corners @ to_cells.T).astype(np.int32), 1)
            self._hits += covered
            self.count += 1
            self.example = self.example or (result if result["has_image"] else None)

    def drawn(self, image: Pixels | None, shown: Record | None) -> Pixels:
        """On a part in `image`, which is the picture of the result `shown` at any size, or else on grey."""
        part = next(iter(_parts(shown, shown["verdict"])), None) if shown else None
        backdrop: Pixels = np.full((_SIDE_PX, _SIDE_PX, 3), 215, np.uint8)
        if image is not None and shown and part:
            to_picture = _upright(part, _SIDE_PX)
            to_picture[:, :2] *= shown["width"] / image.shape[1]
            grey = cv2.cvtColor(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY), cv2.COLOR_GRAY2RGB)
            backdrop = cv2.warpAffine(grey, to_picture, (_SIDE_PX, _SIDE_PX), borderValue=(255, 255, 255))
        heat = cv2.resize(self._hits.astype(np.float32) / max(1, self.most), (_SIDE_PX, _SIDE_PX))[..., None]
        opacity = 0.75 * np.sqrt(heat)
        return (backdrop * (1 - opacity) + (_YELLOW + heat * (_RED - _YELLOW)) * opacity).astype(np.uint8)


def _parts(result: Record, verdict: str) -> list[Record]:
    if not result.get("width"):
        return []
    frame = {**result, "x": 0, "y": 0, "angle": 0}
    return [part for part in result["parts"] or [frame] if (part["verdict"], part["task"]) == (verdict, result["task"])]


def _upright(part: Record, side: int) -> NDArray[np.float64]:
    """The affine map from the frame to a square of this side, in which the part lies as it was learned."""
    left, top, right, bottom = part["x"], part["y"], part["x"] + part["width"], part["y"] + part["height"]
    outline = np.array(part.get("outline") or [(left, top), (right, top), (right, bottom), (left, bottom)], float)
    turn = cv2.getRotationMatrix2D((0, 0), part["angle"], 1)  # Counter-clockwise, which undoes the part's angle.
    turned = outline @ turn[:, :2].T
    low, high = turned.min(axis=0), turned.max(axis=0)
    zoom = side / max(1, (high - low).max())
    return np.column_stack([zoom * turn[:, :2], side / 2 - zoom * (low + high) / 2])

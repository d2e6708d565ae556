"""What a product's detector is shown of a frame: all of it, or one part, aligned and without its background."""

import math
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from edge_clad.detectors.interface import Detector
from edge_clad.imaging.damage import Freedom
from edge_clad.imaging.files import Pixels
from edge_clad.imaging.masks import Watched, decode_watched, fitted
from edge_clad.parts import Found, Frame, Locator
from edge_clad.parts.frame import Array, sample, zoom
from edge_clad.storage.manifest import Placement, Product, ReadBlob

# Around a part, as shares of its side. An outline is never exact, so the nearest ring stays as it is. The next
# keeps its shadows, but no dust and no rail. Beyond that is only the background's colour.
_KEPT, _SMOOTHED = 0.012, 0.04
_REACH = 0.03
_SPECK = 0.022
_DEEPEST_SHADOW = 0.55


@dataclass(frozen=True, eq=False)
class Framing:
    product: Product
    detector: Detector
    locator: Locator | None
    frame_mask: Watched | None
    part_mask: Watched | None

    @classmethod
    def load(cls, product: Product, detector: Detector, read: ReadBlob) -> "Framing":
        locator = Locator.from_bytes(read(product.located.locator)) if product.located else None
        masks = (decode_watched(read(digest)) if digest else None for digest in (product.ignore, product.part_ignore))
        return cls(product, detector, locator, *masks)

    @property
    def freedom(self) -> Freedom:
        if self.product.tiles > 1:
            return "tile"
        return "frame" if not self.locator else "aligned" if self.locator.has_pose else "turning"

    @property
    def usual_placement(self) -> Placement | None:
        return self.product.located.placement if self.product.located else None

    @cached_property
    def footprint(self) -> Watched | None:
        """Of a located product: 1 for each patch of the view that a part can reach, and 0 for the background."""
        if not (self.locator and self.product.located):
            return None
        rows, columns = (side // self.detector.patch_px for side in self.product.located.view_shape)
        return (fitted(reach_of(self.locator), rows, columns) > 0.05).astype(np.float32)

    def find(self, frame: Frame) -> list[Found]:
        """Without what lies where the frame is ignored."""
        found = self.locator.find(frame) if self.locator else []
        return found if self.frame_mask is None else [each for each in found if self._is_watched(each, frame)]

    def picture(self, frame: Frame, found: Found | None) -> Pixels:
        """At full size, for tiles to be cut from."""
        return self._cut(frame, found, *found.size_px) if found else frame.level(0)

    def view(self, frame: Frame, found: Found | None) -> Pixels:
        if found and self.product.located:
            return self._cut(frame, found, *self.product.located.view_shape)
        return self.detector.view(frame.level(0))

    def unmasked(self, placement: Placement | None) -> Watched | None:
        """What the user's masks leave of the picture. A frame's mask holds for a part whose place is known."""
        if not self.product.located:
            return self.frame_mask
        shape = self.product.located.view_shape[0] // 2, self.product.located.view_shape[1] // 2
        masks = [] if self.part_mask is None else [fitted(self.part_mask, *shape)]
        if self.frame_mask is not None and placement:
            to_mask = _from_unit(self.frame_mask.shape) @ np.reshape((*placement, 0, 0, 1), (3, 3))
            masks.append(
                sample(self.frame_mask, to_mask @ np.linalg.inv(_from_unit(shape)), shape, cv2.BORDER_REPLICATE)
            )
        return np.prod(masks, axis=0) if masks else None

    def watched(self, placement: Placement | None) -> Watched | None:
        """What counts of the picture: the part's place, less the masks."""
        unmasked, footprint = self.unmasked(placement), self.footprint
        if unmasked is None or footprint is None:
            return footprint if unmasked is None else unmasked
        return unmasked * cv2.resize(footprint, unmasked.shape[::-1], interpolation=cv2.INTER_NEAREST)

    def _cut(self, frame: Frame, found: Found, height: int, width: int) -> Pixels:
        """The part and the place where it ought to be, on a plain background: no belt or dust reaches the detector."""
        crop, place = found.cut(frame, height, width), _without_specks(found.silhouette > 0.5)
        place |= self.locator.usual > 0.5 if self.locator else False
        size = max(1, width // 3), max(1, height // 3)
        around = cv2.medianBlur(cv2.resize(crop, size, interpolation=cv2.INTER_AREA), 5)
        plain = cv2.add(np.zeros_like(around), tuple(found.background.tolist()))
        shadows = np.clip(around, cv2.convertScaleAbs(plain, alpha=_DEEPEST_SHADOW), plain)
        around = _blended(shadows, plain, _widened(place, _SMOOTHED))
        return _blended(crop, cv2.resize(around, (width, height)), _widened(place, _KEPT))

    def _is_watched(self, found: Found, frame: Frame) -> bool:
        if math.isinf(found.misfit):  # Another scene altogether.
            return True
        mask = np.asarray(self.frame_mask)
        covered = np.zeros(mask.shape, np.uint8)
        corners = found.outline * (mask.shape[1] / frame.width, mask.shape[0] / frame.height)
        cv2.fillPoly(covered, [corners.astype(np.int32)], (1,))
        return cv2.mean(mask, covered)[0] > (0.01 if found.kind == "part" else 0.25)


def reach_of(locator: Locator) -> Watched:
    """Over the crop: 1 wherever a good part has been, and a little further."""
    return _widened(locator.usual > 0.02, _REACH)


def placement_of(found: Found | None, frame: Frame) -> Placement | None:
    if not found:
        return None
    to_unit = np.linalg.inv(_from_unit((frame.height, frame.width)))
    return tuple(
        (to_unit[:2, :2] @ found.to_source @ _from_unit(found.size_px) + np.outer(to_unit[:2, 2], (0, 0, 1)))
        .ravel()
        .tolist()
    )


def _from_unit(shape: tuple[int, ...]) -> Array:
    """From a picture that is one pixel large to one of this shape."""
    return zoom(shape[1], shape[0])


def _blended(inside: Pixels, outside: Pixels, place: Watched) -> Pixels:
    share = cv2.resize(cv2.GaussianBlur(place, (3, 3), 0), inside.shape[1::-1])
    return cv2.blendLinear(inside, outside, share, 1 - share)


def _widened(place: Array, share: float) -> Watched:
    return cv2.dilate(place.astype(np.float32), _disc(place, share))


def _without_specks(place: Array) -> Array:
    """Dust that touches a part is taken into its silhouette."""
    return cv2.morphologyEx(place.view(np.uint8), cv2.MORPH_OPEN, _disc(place, _SPECK)) > 0


def _disc(place: Array, share: float) -> Array:
    side = 2 * round(share * math.sqrt(place.size)) + 1
    return cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (side, side))

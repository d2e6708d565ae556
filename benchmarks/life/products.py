"""The products of a life, and their photos: the shared ones, a variant of each, and drawn ones for the rest."""

from dataclasses import dataclass
from functools import cache
from itertools import chain, zip_longest
from pathlib import Path
from typing import Literal

import cv2
import numpy as np

from edge_clad.evaluation.datasets import labelled_photos
from edge_clad.imaging.drawn import DEFECTS, Part
from edge_clad.imaging.files import Pixels, encode_image, read_image
from edge_clad.imaging.folders import list_images
from edge_clad.imaging.views import resize

Kind = Literal["train", "good", "bad"]
"""The last two are test photos."""

_VARIANT_TINT = (1.0, 0.8, 0.55)
_MOST_GAIN, _MOST_CAST, _MOST_GAMMA = 0.2, 0.08, 0.15


@dataclass(frozen=True)
class Product:
    name: str
    source: Path | int
    """A folder in MVTec's layout, or the number of a drawn design."""
    is_variant: bool = False
    """If so, it is mirrored and has another colour."""

    def photo(self, kind: Kind, number: int) -> Pixels:
        if isinstance(self.source, int):
            rng = np.random.default_rng([self.source, ("train", "good", "bad").index(kind), number])
            return Part(self.source).photo(rng, DEFECTS[number % len(DEFECTS)] if kind == "bad" else None)[0]
        paths = _shuffled(self.source, kind)
        photo = read_image(paths[number % len(paths)])
        return (photo[:, ::-1] * _VARIANT_TINT).astype(np.uint8) if self.is_variant else photo


def catalogue(data: Path, count: int) -> list[Product]:
    """Shared and drawn ones take turns, and the variants follow all of their originals."""
    folders = sorted(path.parent for path in data.glob("*/*/train"))
    shared = [Product(each.name, each) for each in folders]
    shared += [Product(f"{each.name} variant", each, is_variant=True) for each in folders]
    drawn = (Product(f"drawn {design}", design) for design in range(count))
    return list(filter(None, chain(*zip_longest(shared, drawn))))[:count]


@dataclass(frozen=True)
class Camera:
    """Takes each photo once, as a JPEG file in `folder`."""

    folder: Path
    most_px: int

    def photos(self, product: Product, kind: Kind, numbers: range, batch: int) -> list[Path]:
        """Each batch after the first is lit in a way of its own."""
        paths = [self.folder / f"{product.name} {self.most_px} {kind} {number} {batch}.jpg" for number in numbers]
        for number, path in zip(numbers, paths, strict=True):
            if not path.exists():
                photo = product.photo(kind, number)
                zoom = min(1, self.most_px / max(photo.shape))
                photo = resize(photo, *(round(zoom * side) for side in photo.shape[:2]))
                path.write_bytes(encode_image(_relit(photo, product, batch) if batch else photo, ".jpg"))
        return paths


def _relit(photo: Pixels, product: Product, batch: int) -> Pixels:
    rng = np.random.default_rng([batch, *product.name.encode()])
    gain, gamma = 1 + rng.uniform(-1, 1, 2) * (_MOST_GAIN, _MOST_GAMMA)
    levels = 255 * np.linspace(0, 1, 256)[None, :, None] ** gamma * gain * (1 + rng.uniform(-1, 1, 3) * _MOST_CAST)
    return cv2.LUT(photo, levels.clip(0, 255).round().astype(np.uint8))


@cache
def _shuffled(folder: Path, kind: Kind) -> list[Path]:
    tests = [photo.path for photo in labelled_photos(folder) if photo.defective == (kind == "bad")]
    paths = list_images(folder / "train/good") if kind == "train" else tests
    return [paths[index] for index in np.random.default_rng(0).permutation(len(paths))]

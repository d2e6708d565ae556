"""Test photos and masks in MVTec's layout."""

from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray

from edge_clad.errors import EdgeCladError
from edge_clad.evaluation.metrics import SIDE_PX
from edge_clad.imaging.folders import list_images
from edge_clad.imaging.masks import read_marks


@dataclass(frozen=True)
class LabelledPhoto:
    path: Path
    defective: bool
    mask_path: Path | None

    def mask(self) -> NDArray[np.bool_]:
        """At the metrics' size."""
        if self.mask_path is None:
            return np.zeros((SIDE_PX, SIDE_PX), bool)
        marked = read_marks(self.mask_path).astype(np.float32)
        return cv2.resize(marked, (SIDE_PX, SIDE_PX), interpolation=cv2.INTER_AREA) >= 0.5


def product_folders(dataset: Path) -> list[Path]:
    folders = [dataset] if (dataset / "test").is_dir() else sorted(path.parent for path in dataset.glob("*/test"))
    if not folders:
        raise EdgeCladError(f"{dataset} is not in MVTec's layout: it needs test/good and test/<kind of defect>")
    return folders


def labelled_photos(folder: Path) -> list[LabelledPhoto]:
    """A product with no `ground_truth` folder has no masks. One that has it needs them all."""
    truth = folder / "ground_truth"
    masks = {path.relative_to(truth).with_name(path.stem.removesuffix("_mask")): path for path in list_images(truth)}
    photos = []
    for path in list_images(folder / "test"):
        relative = path.relative_to(folder / "test")
        if len(relative.parts) == 1:
            raise EdgeCladError(f"{path} has no label: move it into test/good or test/<kind of defect>")
        defective = relative.parts[0].lower() != "good"
        mask_path = masks.get(relative.with_suffix("")) if defective else None
        if defective and masks and not mask_path:
            raise EdgeCladError(f"{path} has no mask: expected {truth / relative.parent / path.stem}_mask.png")
        photos.append(LabelledPhoto(path, defective, mask_path))
    if not photos:
        raise EdgeCladError(f"{folder / 'test'} holds no images")
    return photos

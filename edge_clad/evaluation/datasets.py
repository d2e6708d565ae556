"""Labelled test photos: plain folders of good and bad parts, or MVTec's layout. A photo's folder is its label."""

from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray

from edge_clad.errors import EdgeCladError
from edge_clad.evaluation.metrics import SIDE_PX
from edge_clad.imaging.folders import list_images, survey
from edge_clad.imaging.masks import read_marks

_GOOD_NAMES = {"good", "ok", "pass", "normal"}
_BAD_NAMES = {"bad", "ng", "nok", "fail", "defect", "defects", "defective", "reject", "rejects", "anomaly", "abnormal"}
_MASKS = "ground_truth"


@dataclass(frozen=True)
class LabelledPhoto:
    path: Path
    defective: bool
    mask_path: Path | None
    kind: str | None = None
    """The kind of defect, which is the name of its folder."""

    def mask(self) -> NDArray[np.bool_]:
        """At the metrics' size."""
        if self.mask_path is None:
            return np.zeros((SIDE_PX, SIDE_PX), bool)
        marked = read_marks(self.mask_path).astype(np.float32)
        return cv2.resize(marked, (SIDE_PX, SIDE_PX), interpolation=cv2.INTER_AREA) >= 0.5


def product_folders(dataset: Path) -> list[Path]:
    """The dataset itself if it shows one product, else those of its subfolders that do."""
    folders = [dataset] if _is_product(dataset) else sorted(filter(_is_product, dataset.glob("*")))
    if not folders:
        raise EdgeCladError(
            f"{dataset} has no labelled photos: put them into subfolders named good and bad (or ok and ng), "
            "or into MVTec's layout, test/good and test/<kind of defect>"
        )
    return folders


def labelled_photos(folder: Path) -> list[LabelledPhoto]:
    """A product with no `ground_truth` folder has no masks. One that has it needs them all."""
    root, truth = folder / "test" if (folder / "test").is_dir() else folder, folder / _MASKS
    masks = {path.relative_to(truth).with_name(path.stem.removesuffix("_mask")): path for path in list_images(truth)}
    # In test/, or beside a good folder alone, any other name is a kind of defect. Elsewhere it could mean anything.
    has_free_names = root != folder or not _BAD_NAMES & _subfolder_names(root)
    photos = []
    for path, problem in survey(root).items():
        relative = path.relative_to(root)
        if relative.parts[:1] == (_MASKS,):
            continue
        if problem:
            raise EdgeCladError(problem)
        label = relative.parts[0].lower()
        if len(relative.parts) == 1 or label == "train" or not (has_free_names or label in _GOOD_NAMES | _BAD_NAMES):
            raise EdgeCladError(f"{path} has no label: move it into the folder of good parts or one of bad parts")
        if label in _GOOD_NAMES:
            photos.append(LabelledPhoto(path, False, None))
            continue
        if masks and relative.with_suffix("") not in masks:
            raise EdgeCladError(f"{path} has no mask: expected {truth / relative.parent / path.stem}_mask.png")
        kind = relative.parts[1 if label in _BAD_NAMES and len(relative.parts) > 2 else 0]
        photos.append(LabelledPhoto(path, True, masks.get(relative.with_suffix("")), kind))
    if not photos:
        raise EdgeCladError(f"{root} holds no images")
    return photos


def _is_product(folder: Path) -> bool:
    return (folder / "test").is_dir() or bool((_GOOD_NAMES | _BAD_NAMES) & _subfolder_names(folder))


def _subfolder_names(folder: Path) -> set[str]:
    return {each.name.lower() for each in folder.glob("*") if each.is_dir()}

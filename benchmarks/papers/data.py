"""The products of a stream, with each photo decoded once for all the cells of a process."""

from functools import cache
from pathlib import Path

import numpy as np

from edge_clad.detectors.registry import detector_for
from edge_clad.evaluation.datasets import product_folders
from edge_clad.imaging.drawn import Part
from edge_clad.imaging.files import Pixels, encode_image, read_image
from edge_clad.imaging.views import resize
from edge_clad.settings import Settings

PAPER_ORDER = "bottle cable capsule hazelnut metal_nut pill screw toothbrush transistor zipper"


def stream_folders(dataset: Path) -> list[Path]:
    """The paper's objects that are there, in its order, which leaves MVTec's textures out. Else all products."""
    folders = product_folders(dataset)
    return [dataset / name for name in PAPER_ORDER.split() if dataset / name in folders] or folders


def view_of(path: Path, settings: Settings) -> Pixels:
    """Square, as in the paper. For a square photo it is the view that the station would make of the file."""
    return _square(path, detector_for(settings).view_px)


@cache
def _square(path: Path, side_px: int) -> Pixels:
    return resize(read_image(path), side_px, side_px)


def draw_dataset(folder: Path) -> Path:
    """Two tiny products in MVTec's layout."""
    rng = np.random.default_rng(0)
    for name, part in (("board", Part(1)), ("gear", Part(0))):
        files = {f"train/good/{index}.png": part.photo(rng)[0] for index in range(5)}
        files["test/good/0.png"] = part.photo(rng)[0]
        files["test/stain/0.png"], mask = part.photo(rng, "stain")
        files["ground_truth/stain/0_mask.png"] = read_image(mask.astype(np.uint8) * 255)
        for relative, image in files.items():
            (folder / name / relative).parent.mkdir(parents=True, exist_ok=True)
            (folder / name / relative).write_bytes(encode_image(image, ".png"))
    return folder

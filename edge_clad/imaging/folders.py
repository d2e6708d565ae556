"""Find the images in folders."""

import os
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from edge_clad.errors import EdgeCladError
from edge_clad.imaging.files import Source

SUFFIXES = {".png", ".jpg", ".jpeg", ".jpe", ".jfif", ".bmp", ".tif", ".tiff", ".webp", ".pgm", ".ppm"}


def is_image_name(name: str) -> bool:
    return os.path.splitext(name)[1].lower() in SUFFIXES and not name.startswith(".")


def list_images(folder: Path) -> list[Path]:
    """The images in and below a folder, sorted, without hidden files such as `._photo.png`."""
    return sorted(
        path
        for path in folder.rglob("*")
        if is_image_name(path.name)
        and not path.is_dir()
        and not any(part.startswith(".") for part in path.relative_to(folder).parts)
    )


def photos_of(sources: Source | Iterable[Source], are_good: bool = True) -> list[Source]:
    """Replace each folder by its photos. Good ones are looked for in MVTec's layout too."""
    if isinstance(sources, str | os.PathLike | bytes) or (isinstance(sources, np.ndarray) and sources.ndim < 4):
        sources = [sources]
    found: list[Source] = []
    for source in sources:
        if isinstance(source, str | os.PathLike) and os.path.isdir(source):
            found += _photos_in(Path(source), are_good)
        else:
            found.append(source)
    return found


def _photos_in(folder: Path, are_good: bool) -> list[Path]:
    if are_good:
        folder = next((good for good in (folder / "train/good", folder / "good") if good.is_dir()), folder)
    photos = list_images(folder)
    if not photos:
        raise EdgeCladError(f"{folder} holds no images")
    # A subfolder may be a batch of good parts, or rejects, masks or another product: never guess.
    if subfolder := next((photo.parent for photo in photos if photo.parent != folder), None):
        raise EdgeCladError(
            f"{folder} has images in subfolders, such as {subfolder}: "
            f"name each folder or file that shows {'good' if are_good else 'defective'} parts of this product"
        )
    return photos

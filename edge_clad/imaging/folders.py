"""Find the images in folders."""

import os
from collections.abc import Callable, Container, Iterable, Iterator
from pathlib import Path

import numpy as np

from edge_clad.errors import EdgeCladError
from edge_clad.imaging.files import Source

_READABLE = "png apng jpg jpeg jpe jfif bmp dib tif tiff webp pgm ppm pbm pnm pam jp2"
_FOREIGN = "heic heif avif jxl gif tga psd exr hdr pfm raw dng cr2 cr3 nef arw orf raf rw2 mp4 m4v mov avi mkv webm"
_SUFFIXES, _FOREIGN_SUFFIXES = ({f".{each}" for each in names.split()} for names in (_READABLE, _FOREIGN))
_SYSTEM_FOLDERS = {"lost+found", "System Volume Information", "$RECYCLE.BIN", "@eaDir", "#recycle"}


def is_image_name(name: str) -> bool:
    return os.path.splitext(name)[1].lower() in _SUFFIXES and not name.startswith(".")


def is_foreign_name(name: str) -> bool:
    """True for a video, or a picture in a format that is not read. It may show a part, so it is no mere clutter."""
    return os.path.splitext(name)[1].lower() in _FOREIGN_SUFFIXES and not name.startswith(".")


def has_twin(path: str, others: Container[str]) -> bool:
    """True for a file that cannot be read, if the camera saved the same photo as one that can, as raw and JPEG."""
    twins = (os.path.splitext(path)[0] + suffix for each in _SUFFIXES for suffix in (each, each.upper()))
    return is_foreign_name(os.path.basename(path)) and any(twin in others for twin in twins)


def foreign_format(path: str) -> str:
    return f"{path} is a video, or a picture in a format that is not read: save it as PNG or JPEG, or see --source"


def walk(folder: str, on_error: Callable[[OSError], None]) -> Iterator[tuple[str, set[str]]]:
    """Each folder in and below this one, with its files' names. Links are followed, and nothing hidden is given."""
    visited = set()
    for parent, folders, names in os.walk(folder, onerror=on_error, followlinks=True):
        is_new = (real := os.path.realpath(parent)) not in visited
        visited.add(real)
        folders[:] = sorted(each for each in folders if is_new and each[0] != "." and each not in _SYSTEM_FOLDERS)
        if is_new:
            yield parent, {name for name in names if name[0] != "."}


def survey(folder: Path) -> dict[Path, str | None]:
    """All that may show a part, in and below a folder, sorted. What cannot be read comes with the reason."""
    found: dict[Path, str | None] = {}

    def unreadable(error: OSError) -> None:
        found[Path(error.filename)] = f"cannot read {error.filename}: {error.strerror}"

    for parent, names in walk(os.fspath(folder), unreadable):
        for path in (Path(parent, name) for name in names):
            if is_image_name(path.name):
                found[path] = None
            elif is_foreign_name(path.name) and not has_twin(path.name, names):
                found[path] = foreign_format(str(path))
            elif path.is_symlink() and not path.exists():
                found[path] = f"{path} is a link to something that is not there"
    return dict(sorted(found.items()))


def list_images(folder: Path) -> list[Path]:
    """The images in and below a folder, sorted, without hidden files such as `._photo.png`."""
    return [path for path, problem in survey(folder).items() if not problem]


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
    found = survey(folder)
    photos, problem = [path for path in found if not found[path]], next(filter(None, found.values()), None)
    # One good photo fewer does no harm, but each defect that is confirmed must be caught from then on.
    if not photos or (problem and not are_good):
        raise EdgeCladError(problem or f"{folder} holds no images")
    # A subfolder may be a batch of good parts, or rejects, masks or another product: never guess.
    if subfolder := next((photo.parent for photo in photos if photo.parent != folder), None):
        raise EdgeCladError(
            f"{folder} has images in subfolders, such as {subfolder}: "
            f"name each folder or file that shows {'good' if are_good else 'defective'} parts of this product"
        )
    return photos

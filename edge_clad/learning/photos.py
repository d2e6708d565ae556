"""Read a product's photos, and set some aside that training never sees."""

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from edge_clad.errors import EdgeCladError, ImageError
from edge_clad.imaging.files import Pixels, Source, read_image
from edge_clad.imaging.views import is_blank, tile_windows
from edge_clad.inference.graphs import make_view
from edge_clad.inference.inspector import path_of
from edge_clad.learning.workbench import Workbench

MIN_PHOTOS = 5
_MAX_CHECK_PHOTOS = 32


class Photo(NamedTuple):
    source: Source
    view: Pixels


@dataclass(frozen=True)
class Batch:
    training: list[Photo]
    check: list[Photo]
    training_views: list[Pixels]
    """One for each photo or, for a tiled product, a sample of their tiles. So are `check_views`."""
    check_views: list[Pixels]


def read_batch(sources: Sequence[Source], tiles: int, is_new: bool, bench: Workbench) -> Batch:
    """Every file is read, so a bad one is found before any training."""
    settings = bench.settings

    def read(source: Source) -> Photo:
        view = make_view(read_image(source), settings)
        if is_blank(view):
            raise ImageError(f"{path_of(source) or 'one of the arrays'} is blank: leave it out")
        return Photo(source, view)

    def cut(photo: Photo) -> list[Photo]:
        image = read_image(photo.source)
        return [
            Photo(photo.source, make_view(image[each], settings))
            for each in tile_windows(image.shape[0], image.shape[1], tiles)
        ]

    def views(photos: list[Photo], limit: int) -> list[Pixels]:
        if tiles > 1:
            pieces = bench.stream("Cutting tiles", cut, photos)
            photos = _sample((tile for piece in pieces for tile in piece), limit, settings.seed)
        return [photo.view for photo in photos]

    photos = _sample(bench.stream("Reading photos", read, sources), settings.max_photos, settings.seed)
    if len(photos) < (needed := MIN_PHOTOS if is_new else 1):
        raise EdgeCladError(
            f"learning needs at least {needed} different photos of good parts, and got {len(photos)}"
        )
    held_out = min(max(2, len(photos) // 5), _MAX_CHECK_PHOTOS, len(photos) // 2)
    check, training = photos[:held_out], photos[held_out:]
    return Batch(training, check, views(training, settings.max_photos), views(check, _MAX_CHECK_PHOTOS))


def _sample(photos: Iterable[Photo], limit: int, seed: int) -> list[Photo]:
    """The photos whose pixels hash lowest, in that order.

    It is a fair random sample that never holds more than `limit`. It drops copies, which would leak
    from training into calibration, and does not depend on the files' names or order.
    """
    kept: dict[bytes, Photo] = {}
    for photo in photos:
        kept[hashlib.sha256(b"%d:" % seed + photo.view.tobytes()).digest()] = photo
        if len(kept) > limit:
            del kept[max(kept)]
    return [kept[key] for key in sorted(kept)]

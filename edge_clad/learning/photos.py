"""A product's photos, read once and cut down to the detector's view."""

from collections.abc import Iterable, Sequence
from statistics import median_high
from typing import NamedTuple

from edge_clad.errors import ImageError
from edge_clad.imaging.files import Pixels, Source, decode, name_of, read_image
from edge_clad.imaging.views import fingerprint, is_blank, tile_windows
from edge_clad.learning.draft import Draft
from edge_clad.storage.manifest import Product
from edge_clad.work import Workers

MIN_PHOTOS = 5
_DEPTH_PHOTOS = 7


class Photo(NamedTuple):
    source: Source
    name: str
    view: Pixels
    fingerprint: str


def picture_of(source: Source, product: Product) -> Pixels:
    """What is learned of a photo, at full size. Every stage that needs a photo's pixels comes through here."""
    return read_image(source, product.depth_bits)


def depth_of(sources: Sequence[Source]) -> int | None:
    """What most of the 16-bit files among a few of the photos suggest. None if there is no such file."""
    few = map(decode, sources[:: 1 + len(sources) // _DEPTH_PHOTOS])
    depths = [each.likely_depth_bits() for each in few if each.is_deep]
    return median_high(depths) if depths else None


def read_photo(draft: Draft, product: Product, source: Source, otherwise_named: str) -> Photo:
    photo = _photo(draft, source, name_of(source, otherwise_named), picture_of(source, product))
    if is_blank(photo.view):
        raise ImageError(f"{photo.name} is blank: leave it out")
    return photo


def read_photos(draft: Draft, product: Product, sources: Sequence[Source], workers: Workers) -> list[Photo]:
    """Every file is read, so a bad one is found before any training."""

    def read(index: int) -> Photo:
        return read_photo(draft, product, sources[index], f"photo {index + 1}")

    return fair_sample(workers.stream("Reading photos", read, range(len(sources))), draft.settings.max_photos)


def tiles_of(draft: Draft, product: Product, photo: Photo) -> list[Photo]:
    picture = picture_of(photo.source, product)
    windows = tile_windows(picture.shape[0], picture.shape[1], product.tiles)
    return [_photo(draft, photo.source, photo.name, picture[window]) for window in windows]


def fair_sample(photos: Iterable[Photo], limit: int) -> list[Photo]:
    """The photos with the lowest fingerprints, in that order.

    It is a fair random sample that never holds more than `limit`. It drops copies, which would leak
    from training into calibration, and does not depend on the files' names or order.
    """
    kept: dict[str, Photo] = {}
    for photo in photos:
        kept[photo.fingerprint] = photo
        if len(kept) > limit:
            del kept[max(kept)]
    return [kept[key] for key in sorted(kept)]


def _photo(draft: Draft, source: Source, name: str, picture: Pixels) -> Photo:
    view = draft.detector.view(picture)
    return Photo(source, name, view, fingerprint(view, draft.settings.seed))

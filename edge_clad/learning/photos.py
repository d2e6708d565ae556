"""Read a product's photos, leave out those that do not belong, and set some aside that training never sees."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple

from edge_clad.errors import EdgeCladError, ImageError
from edge_clad.imaging.files import Pixels, Source, name_of, read_image
from edge_clad.imaging.views import fingerprint, is_blank, tile_windows
from edge_clad.inference.graphs import make_view
from edge_clad.learning.workbench import Workbench
from edge_clad.storage.manifest import Product

MIN_PHOTOS = 5
_MAX_CHECK_PHOTOS = 32


class Photo(NamedTuple):
    source: Source
    name: str
    view: Pixels
    fingerprint: str


@dataclass(frozen=True)
class Batch:
    training: list[Photo]
    check: list[Photo]
    training_views: list[Pixels]
    """One for each photo or, for a tiled product, a sample of their tiles. So are `check_views`."""
    check_views: list[Pixels]
    corrections: Sequence[Pixels] = ()


def read_photos(sources: Sequence[Source], known: Product | None, bench: Workbench) -> list[Photo]:
    """Every file is read, so a bad one is found before any training."""

    def read(index: int) -> Photo:
        photo = _photo(sources[index], name_of(sources[index], f"photo {index + 1}"), read_image(sources[index]), bench)
        if is_blank(photo.view):
            raise ImageError(f"{photo.name} is blank: leave it out")
        return photo

    photos = _sample(bench.stream("Reading photos", read, range(len(sources))), bench.settings.max_photos)
    _require_enough(photos, known)
    return photos


def split(photos: list[Photo], tiles: int, known: Product | None, bench: Workbench) -> Batch:
    def cut(photo: Photo) -> list[Photo]:
        image = read_image(photo.source)
        windows = tile_windows(image.shape[0], image.shape[1], tiles)
        return [_photo(photo.source, photo.name, image[window], bench) for window in windows]

    def views(photos: list[Photo], limit: int) -> list[Pixels]:
        if tiles > 1:
            photos = _sample(chain.from_iterable(bench.stream("Cutting tiles", cut, photos)), limit)
        return [photo.view for photo in photos]

    _require_enough(photos, known)
    count = min(max(2, len(photos) // 5), _MAX_CHECK_PHOTOS, len(photos) // 2)
    # A folder is often given again with more photos in it. What was set aside before stays aside.
    aside = {photo.fingerprint for photo in photos[:count]}.union(known.good_scores if known else ())
    check = [photo for photo in photos if photo.fingerprint in aside]
    training = [photo for photo in photos if photo.fingerprint not in aside]
    if not training:
        raise EdgeCladError("these photos already serve to set this product's threshold: give other photos too")
    return Batch(training, check, views(training, bench.settings.max_photos), views(check, _MAX_CHECK_PHOTOS))


def _photo(source: Source, name: str, image: Pixels, bench: Workbench) -> Photo:
    view = make_view(image, bench.settings)
    return Photo(source, name, view, fingerprint(view, bench.settings.seed))


def _require_enough(photos: Sequence[Photo], known: Product | None) -> None:
    if len(photos) < (needed := 1 if known else MIN_PHOTOS):
        raise EdgeCladError(f"learning needs at least {needed} different photos of good parts, and got {len(photos)}")


def _sample(photos: Iterable[Photo], limit: int) -> list[Photo]:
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

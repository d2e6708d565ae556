"""A product's photos, read once and cut down to the detector's view."""

from collections.abc import Iterable, Sequence
from itertools import chain
from statistics import median_high
from typing import NamedTuple

from edge_clad.errors import ImageError
from edge_clad.imaging.files import Pixels, Source, decode, name_of, read_image
from edge_clad.imaging.views import fingerprint, is_blank, tile_windows
from edge_clad.inference.framing import Framing, placement_of
from edge_clad.learning.draft import Draft
from edge_clad.parts import Found, Frame
from edge_clad.storage.manifest import Placement, Product
from edge_clad.work import Workers

MIN_PHOTOS = 5
_DEPTH_PHOTOS = 7


class Photo(NamedTuple):
    """Of one part, or of a whole frame."""

    source: Source | None
    """None if only a stored copy of its view is left."""
    name: str
    view: Pixels
    fingerprint: str
    found: Found | None = None
    placement: Placement | None = None
    group: int | None = None
    """Photos of one physical part share it."""


def depth_of(sources: Sequence[Source]) -> int | None:
    """What most of the 16-bit files among a few of the photos suggest. None if there is no such file."""
    few = map(decode, sources[:: 1 + len(sources) // _DEPTH_PHOTOS])
    depths = [each.likely_depth_bits() for each in few if each.is_deep]
    return median_high(depths) if depths else None


def read_parts(framing: Framing, source: Source, otherwise_named: str, frame: Frame | None = None) -> list[Photo]:
    """The whole parts in a photo, which may be none."""
    frame = frame or Frame(read_image(source, framing.product.depth_bits))
    name, whole = name_of(source, otherwise_named), framing.view(frame, None)
    if is_blank(whole):
        raise ImageError(f"{name} is blank: leave it out")
    seed = framing.detector.settings.seed
    if not framing.locator:
        return [Photo(source, name, whole, fingerprint(whole, seed))]
    parts = [found for found in framing.find(frame) if found.kind == "part"]
    # By the frame, since a part's crop may shift a little when an update teaches the locator.
    return [
        Photo(
            source,
            name,
            framing.view(frame, found),
            fingerprint(whole, seed + index),
            found,
            placement_of(found, frame),
        )
        for index, found in enumerate(parts)
    ]


def read_photos(draft: Draft, task: str, sources: Sequence[Source], workers: Workers) -> tuple[list[Photo], list[str]]:
    """With the names of those that hold no whole part. Every file is read, so a bad one is found before training."""
    framing, without_part = draft.framing(task), []

    def read(index: int) -> list[Photo]:
        if not (parts := read_parts(framing, sources[index], f"photo {index + 1}")):
            without_part.append(name_of(sources[index], f"photo {index + 1}"))
        return parts

    parts = chain.from_iterable(workers.stream("Reading photos", read, range(len(sources))))
    return fair_sample(parts, draft.settings.max_photos), without_part


def tiles_of(framing: Framing, photo: Photo) -> list[Photo]:
    picture = framing.picture(frame_of(photo, framing.product), photo.found)
    views = [
        framing.detector.view(picture[each])
        for each in tile_windows(picture.shape[0], picture.shape[1], framing.product.tiles)
    ]
    return [photo._replace(view=view, fingerprint=fingerprint(view, framing.detector.settings.seed)) for view in views]


def frame_of(photo: Photo, product: Product) -> Frame:
    return Frame(photo.view if photo.source is None else read_image(photo.source, product.depth_bits))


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

"""The first stage: read the photos, leave out those that do not belong, and set some aside from training."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain

from edge_clad.errors import EdgeCladError
from edge_clad.imaging.files import Pixels, Source
from edge_clad.imaging.views import tile_windows
from edge_clad.inference.reference import with_reference
from edge_clad.learning.draft import Draft
from edge_clad.learning.photos import MIN_PHOTOS, Photo, depth_of, fair_sample, picture_of, read_photos, tiles_of
from edge_clad.learning.screening import Screening, screen
from edge_clad.storage.manifest import Product
from edge_clad.work import Workers

_MAX_CHECK_PHOTOS = 32
_NAMED_IN_ERRORS = 5


@dataclass(frozen=True)
class Batch:
    """The photos of one `learn` or correction."""

    task: str
    training: Sequence[Photo]
    check: Sequence[Photo] = ()
    """Training never sees these. They set the threshold."""
    training_views: Sequence[Pixels] = ()
    """One for each photo or, for a tiled product, a sample of their tiles. So are `check_views`."""
    check_views: Sequence[Pixels] = ()
    corrections: Sequence[Pixels] = ()
    """If the photos were false alarms: of each, the view that raised it."""
    left_out: Mapping[str, str] = field(default_factory=dict)
    """By name, the photos that were given and are not in the batch, each with the reason."""
    patch_px: float = 0.0
    """How many source pixels, across, one of the detector's patches covers."""

    @property
    def photos(self) -> list[Photo]:
        return [*self.training, *self.check]


def prepare(draft: Draft, task: str, sources: Sequence[Source], backbone: str, workers: Workers) -> Batch:
    if not draft.manifest.product(task).depth_bits:
        draft.change_product(task, depth_bits=depth_of(sources))
    product = draft.manifest.product(task)
    photos = read_photos(draft, product, sources, workers)
    _require_enough(photos, product, {})
    if not draft.models.encoder:
        _build_encoder(draft, backbone, [photo.view for photo in photos[:3]], workers)
    # Now, since the float encoder is large and little else is in memory yet.
    draft.manifest = with_reference(draft.stored, draft.manifest, workers.threads)

    reasons = dict.fromkeys(product.defect_scores, "it is a confirmed defect")
    judged = draft.trained_on(task).union(product.good_scores, reasons)
    new = [photo for photo in photos if photo.fingerprint not in judged]
    screening = screen(draft, product, new, workers) if new else Screening({})
    reasons |= screening.left_out
    left_out = dict(
        sorted((photo.name, reasons[photo.fingerprint]) for photo in photos if photo.fingerprint in reasons)
    )
    photos = [photo for photo in photos if photo.fingerprint not in reasons]
    _require_enough(photos, product, left_out)
    batch = split(draft, product, photos, workers, screening.doubtful)
    return replace(batch, left_out=left_out, patch_px=_patch_px(draft, product, batch.training[0]))


def split(
    draft: Draft, product: Product, photos: list[Photo], workers: Workers, doubtful: Collection[str] = ()
) -> Batch:
    def views(photos: list[Photo], limit: int) -> list[Pixels]:
        if product.tiles > 1:
            tiles = workers.stream("Cutting tiles", partial(tiles_of, draft, product), photos)
            photos = fair_sample(chain.from_iterable(tiles), limit)
        return [photo.view for photo in photos]

    aside = _set_aside(draft, product, [photo.fingerprint for photo in photos if photo.fingerprint not in doubtful])
    check = [photo for photo in photos if photo.fingerprint in aside]
    training = [photo for photo in photos if photo.fingerprint not in aside]
    if not training:
        raise EdgeCladError("these photos already serve to set this product's threshold: give other photos too")
    training_views = views(training, draft.settings.max_photos)
    return Batch(product.name, training, check, training_views, views(check, _MAX_CHECK_PHOTOS))


def _set_aside(draft: Draft, product: Product, fingerprints: Sequence[str]) -> set[str]:
    """A folder is often given again with more photos in it. What was aside stays aside, and what was not never is."""
    again = product.good_scores.keys() & fingerprints
    seen = again | (draft.trained_on(product.name) if product.trained else set())
    new = [key for key in fingerprints if key not in seen]
    if again and not product.trained:
        # With no record of the training photos, only this is known: those set aside had the lowest fingerprints.
        return again | {key for key in new[:_MAX_CHECK_PHOTOS] if key < max(again)}
    return again.union(new[: min(max(2, len(new) // 5), _MAX_CHECK_PHOTOS, len(new) // 2)])


def _require_enough(photos: Sequence[Photo], product: Product, left_out: Mapping[str, str]) -> None:
    if len(photos) >= (needed := 1 if product.network else MIN_PHOTOS):
        return
    message = (
        f"learning needs at least {needed} different photo{'s' * (needed > 1)} of good parts, and got {len(photos)}"
    )
    if left_out:
        named = [f"{name} ({reason})" for name, reason in left_out.items()][:_NAMED_IN_ERRORS]
        message += f", after leaving out {len(left_out)}: {', '.join(named)}"
    if left_out and product.network:
        message += (
            f". If they are good parts of {product.name!r}, give {MIN_PHOTOS} or more alike, or correct them --as good"
        )
    raise EdgeCladError(message)


def _build_encoder(draft: Draft, backbone: str, views: Sequence[Pixels], workers: Workers) -> None:
    from edge_clad.training.run import Run

    run = Run.seeded(draft.settings, 0, workers.threads, workers.progress)
    in_use, exact = map(draft.stored.add_blob, draft.detector.build_encoders(backbone, views, run))
    draft.change_models(encoder=in_use, float_encoder=exact)


def _patch_px(draft: Draft, product: Product, photo: Photo) -> float:
    picture = picture_of(photo.source, product)
    area = picture[tile_windows(picture.shape[0], picture.shape[1], product.tiles)[0]].size / 3
    return area**0.5 * draft.detector.patch_px / draft.detector.view_px

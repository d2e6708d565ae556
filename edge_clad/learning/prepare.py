"""The first stage: read the photos, leave out those that do not belong, and tell the parts apart."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain
from typing import Any

import numpy as np

from edge_clad.errors import EdgeCladError
from edge_clad.imaging.files import Pixels, Source
from edge_clad.imaging.views import tile_windows
from edge_clad.inference.reference import with_reference
from edge_clad.learning.draft import Draft
from edge_clad.learning.grouping import group_photos
from edge_clad.learning.locating import Locate, locate
from edge_clad.learning.photos import (
    MIN_PHOTOS,
    Photo,
    depth_of,
    fair_sample,
    frame_of,
    read_parts,
    read_photos,
    tiles_of,
)
from edge_clad.learning.screening import Screening, screen
from edge_clad.replay.samples import MAX_CORRECTED
from edge_clad.settings import DEFAULT_BACKBONE
from edge_clad.storage.manifest import Placement, Product
from edge_clad.work import Workers

_MAX_CHECK_PHOTOS = 32
_NAMED_IN_ERRORS = 5
_STAYS_WITHIN = 0.1
"""Of a part's size."""


@dataclass(frozen=True)
class Request:
    """What a `learn` was given."""

    task: str
    photos: Sequence[Source]
    backbone: str = DEFAULT_BACKBONE
    locate: Locate = "auto"
    empty: Sequence[Source] = ()
    defects: Sequence[Source] = ()


@dataclass(frozen=True)
class Batch:
    """The photos of one `learn` or correction."""

    task: str
    training: Sequence[Photo]
    check: Sequence[Photo] = ()
    """These are never replayed. A detector that cannot cross-fit does not see them, and they set its threshold."""
    training_views: Sequence[Photo] = ()
    """The same or, for a tiled product, a sample of their tiles. So are `check_views`."""
    check_views: Sequence[Photo] = ()
    corrections: Sequence[Pixels] = ()
    """If the photos were false alarms: of each, the view that raised it."""
    doubtful: Collection[str] = ()
    """The fingerprints of photos that may be trained on, but must not set the threshold."""
    left_out: Mapping[str, str] = field(default_factory=dict)
    """By name, the photos that were given and are not in the batch, each with the reason."""
    patch_px: float = 0.0
    """How many source pixels, across, one of the detector's patches covers."""
    finding: str = ""

    @property
    def photos(self) -> list[Photo]:
        return [*self.training, *self.check]

    @property
    def views(self) -> list[Photo]:
        return [*self.training_views, *self.check_views]

    def without(self, groups: Collection[int], reason: str) -> "Batch":
        names = ("training", "check", "training_views", "check_views")
        kept: dict[str, Any] = {
            name: [each for each in getattr(self, name) if each.group not in groups] for name in names
        }
        left_out = {**self.left_out, **{photo.name: reason for photo in self.photos if photo.group in groups}}
        return replace(self, left_out=dict(sorted(left_out.items())), **kept)


def prepare(draft: Draft, request: Request, workers: Workers) -> Batch:
    task = request.task
    if not draft.manifest.product(task).depth_bits:
        draft.change_product(task, depth_bits=depth_of(request.photos))
    if not draft.manifest.product(task).network:
        _require_enough(len(request.photos), draft.manifest.product(task), {})
    finding = locate(draft, task, request.photos, request.empty, request.locate, workers)
    photos, without_part = read_photos(draft, task, request.photos, workers)
    left_out = dict.fromkeys(without_part, "no whole part is found in it")
    _require_enough(len(photos), product := draft.manifest.product(task), left_out)
    if not draft.models.encoder:
        _build_encoder(draft, request.backbone, [photo.view for photo in photos[:3]], workers)
    # Now, since the float encoder is large and little else is in memory yet.
    draft.manifest = with_reference(draft.stored, draft.manifest, workers.threads)

    reasons = dict.fromkeys((*product.defect_scores, *_fingerprints(draft, request)), "it is a confirmed defect")
    judged = draft.trained_on(task).union(product.good_scores, reasons)
    new = [photo for photo in photos if photo.fingerprint not in judged]
    screening = screen(draft, product, new, workers) if new else Screening({})
    reasons |= screening.left_out
    left_out |= {photo.name: reasons[photo.fingerprint] for photo in photos if photo.fingerprint in reasons}
    photos, left_out = [photo for photo in photos if photo.fingerprint not in reasons], dict(sorted(left_out.items()))
    _require_enough(len(photos), product, left_out)
    if not product.network:
        draft.change_located(task, placement=_usual_placement(photos))
    batch = split(draft, task, photos, workers, screening.doubtful)
    return replace(batch, left_out=left_out, patch_px=_patch_px(draft, task, batch.training[0]), finding=finding)


def split(draft: Draft, task: str, photos: list[Photo], workers: Workers, doubtful: Collection[str] = ()) -> Batch:
    product, framing = draft.manifest.product(task), draft.framing(task)

    def views(photos: list[Photo], limit: int) -> list[Photo]:
        if product.tiles == 1:
            return photos
        return fair_sample(
            chain.from_iterable(workers.stream("Cutting tiles", partial(tiles_of, framing), photos)), limit
        )

    if draft.detector.cross_fits:
        photos = _grouped(draft, product, photos, workers)
        new = [photo.fingerprint for photo in photos if photo.group is not None and photo.fingerprint not in doubtful]
        aside = set(new[: min(_share_aside(len(new)), draft.settings.check_samples)])
    else:
        aside = _set_aside(draft, product, [photo.fingerprint for photo in photos if photo.fingerprint not in doubtful])
    check = [photo for photo in photos if photo.fingerprint in aside]
    training = [photo for photo in photos if photo.fingerprint not in aside]
    if not training:
        raise EdgeCladError("these photos already serve to set this product's threshold: give other photos too")
    training_views = views(training, draft.settings.max_photos)
    return Batch(task, training, check, training_views, views(check, _MAX_CHECK_PHOTOS), doubtful=doubtful)


def _grouped(draft: Draft, product: Product, photos: list[Photo], workers: Workers) -> list[Photo]:
    """Each gets the number of its part, unless the product's models have learned it before."""
    footprint = draft.framing(product.name).footprint
    encoded = workers.each("Features", lambda photo: draft.encoder.remember(photo.view, footprint), photos)
    learned = draft.trained_on(product.name) if draft.can_resume(product) else set()
    groups = group_photos([each.features for each in encoded], draft.detector.same_part_distance)
    known = {group for photo, group in zip(photos, groups, strict=True) if photo.fingerprint in learned}
    numbers = {group: number for number, group in enumerate(sorted(set(groups) - known))}
    return [photo._replace(group=numbers.get(group)) for photo, group in zip(photos, groups, strict=True)]


def _share_aside(count: int) -> int:
    return min(max(2, count // 5), _MAX_CHECK_PHOTOS, count // 2)


def _fingerprints(draft: Draft, request: Request) -> list[str]:
    """Of the bad parts that came with the request. They are read now, so that a bad file is found before training."""
    if len(request.defects) > MAX_CORRECTED:
        raise EdgeCladError(
            f"--defects takes up to {MAX_CORRECTED} photos, not {len(request.defects)}: choose some of each kind"
        )
    framing = draft.framing(request.task)
    parts = (read_parts(framing, source, f"bad photo {number}") for number, source in enumerate(request.defects, 1))
    return [photo.fingerprint for photo in chain.from_iterable(parts)]


def _usual_placement(photos: Sequence[Photo]) -> Placement | None:
    """None if the parts lie all over the frame, or are not located."""
    placements = np.array([photo.placement for photo in photos if photo.placement]).reshape(-1, 6)
    if not len(placements):
        return None
    usual = np.median(placements, axis=0)
    strays_by, size = np.median(np.abs(placements - usual).max(axis=1)), np.abs(usual[[0, 1, 3, 4]]).max()
    return tuple(usual.tolist()) if strays_by < _STAYS_WITHIN * size else None


def _set_aside(draft: Draft, product: Product, fingerprints: Sequence[str]) -> set[str]:
    """A folder is often given again with more photos in it. What was aside stays aside, and what was not never is."""
    again = product.good_scores.keys() & fingerprints
    seen = again | (draft.trained_on(product.name) if product.trained else set())
    new = [key for key in fingerprints if key not in seen]
    if again and not product.trained:
        # With no record of the training photos, only this is known: those set aside had the lowest fingerprints.
        return again | {key for key in new[:_MAX_CHECK_PHOTOS] if key < max(again)}
    return again.union(new[: _share_aside(len(new))])


def _require_enough(count: int, product: Product, left_out: Mapping[str, str]) -> None:
    if count >= (needed := 1 if product.network else MIN_PHOTOS):
        return
    message = f"learning needs at least {needed} different photo{'s' * (needed > 1)} of good parts, and got {count}"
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


def _patch_px(draft: Draft, task: str, photo: Photo) -> float:
    framing = draft.framing(task)
    picture = framing.picture(frame_of(photo, framing.product), photo.found)
    tile = picture[tile_windows(picture.shape[0], picture.shape[1], framing.product.tiles)[0]]
    view = photo.view if framing.product.tiles == 1 else draft.detector.view(tile)
    return (tile.size / view.size) ** 0.5 * draft.detector.patch_px

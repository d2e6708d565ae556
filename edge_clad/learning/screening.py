"""Judge new photos against their own batch, the product as it stands, and the other products.

One photo that does not belong can spoil a product: it raises the threshold, or makes its like pass.
"""

from collections.abc import Callable, Collection, Sequence
from functools import partial
from typing import NamedTuple

import cv2
import numpy as np

from edge_clad.detectors.interface import Case
from edge_clad.imaging.files import Pixels
from edge_clad.imaging.views import resize
from edge_clad.inference.inspector import Inspector
from edge_clad.inference.thresholds import quantile_of
from edge_clad.learning.draft import Draft
from edge_clad.learning.locating import refuse_other_product
from edge_clad.learning.photos import MIN_PHOTOS, Photo, frame_of
from edge_clad.replay.codecs import plain_codec
from edge_clad.results import Inspection
from edge_clad.runtime.graphs import Floats
from edge_clad.storage.manifest import DEFAULT_FALSE_REJECTS, Product
from edge_clad.work import Workers

Reasons = dict[str, str]
"""Why photos are left out, by fingerprint."""

# Within a batch, a group of a tenth vouches for itself: it is more likely another pose or lighting than a mistake.
_GROUP_SHARE = 0.1
# To overrule the product as it stands, a group needs a fifth of the batch, and at least `MIN_PHOTOS`.
_OVERRULING_SHARE = 0.2
# A group with less than this share of the batch's usual contrast is the scene without its part.
_LEAST_CONTRAST = 1 / 3
_LIGHT_SAMPLES = 8
# Matching the light is never exact, and leaves a good part scoring up to this much higher.
_RELIGHTING_COST = 1.15
# A threshold can be too tight, and an update is how the product learns better. So a photo may score somewhat
# over it, the more so the less one photo weighs in its batch.
_MOST_EXCESS = 0.6
_PHOTOS_FOR_MOST_EXCESS = 20


class Screening(NamedTuple):
    left_out: Reasons
    doubtful: Collection[str] = ()
    """The fingerprints of photos that may be trained on, but must not set the threshold."""


class _Opinion(NamedTuple):
    """The station's, of one photo."""

    shows: str | None
    score: float
    relit_score: float
    """With the photo's light made that of the product's samples."""


def screen(draft: Draft, product: Product, photos: Sequence[Photo], workers: Workers) -> Screening:
    """Raises if most of the photos show another known product."""
    distances = _distances(draft, product, photos, workers)
    reasons = _against_batch(draft, product, photos, distances, workers) if len(photos) >= MIN_PHOTOS else {}
    if not product.network:
        return Screening(reasons)
    rejected, doubtful = _against_product(draft, product, photos, distances, workers)
    return Screening(reasons | rejected, doubtful)


def _distances(draft: Draft, product: Product, photos: Sequence[Photo], workers: Workers) -> Floats:
    """Between each two photos' descriptors."""
    detector, encoder = draft.detector, draft.encoder
    watched = (framing := draft.framing(product.name)).watched(framing.usual_placement)
    described = workers.each("Comparing photos", lambda photo: detector.describe(photo.view, encoder, watched), photos)
    descriptors = np.array(described)
    return np.array([np.linalg.norm(descriptors - each, axis=1) for each in descriptors])


def _against_batch(
    draft: Draft, product: Product, photos: Sequence[Photo], distances: Floats, workers: Workers
) -> Reasons:
    nearest = np.sort(distances)
    to_group, to_most = nearest[:, max(2, round(_GROUP_SHARE * len(photos)))], nearest[:, len(photos) // 2]
    times_usual, least = draft.detector.outlier_limits
    limit = max(least, times_usual * float(np.median(to_group)))
    usual_contrast = np.median([_contrast(photo.view) for photo in photos])
    apart = [photo for photo, distance in zip(photos, to_most, strict=True) if distance > limit]

    reasons: Reasons = {}
    if any(each.network for each in draft.manifest.products) and 0 < len(apart) < len(photos) / 2:
        results = workers.each("Comparing with known products", partial(_inspected, draft.inspector(), product), apart)
        for photo, result in zip(apart, results, strict=True):
            if result.verdict == "good" and result.task != product.name:
                reasons[photo.fingerprint] = f"it shows {result.task!r}"
    for photo in apart:
        if _contrast(photo.view) < _LEAST_CONTRAST * usual_contrast:
            reasons[photo.fingerprint] = "it seems to show no part"
    for photo, distance in zip(photos, to_group, strict=True):
        if distance > limit:
            reasons.setdefault(photo.fingerprint, "it stands far out from the rest")
    return reasons


def _inspected(inspector: Inspector, product: Product, photo: Photo) -> Inspection:
    """With no product expected, and without the part's neighbours."""
    only = photo.found if photo.found and photo.found.neighbours else None
    return inspector.inspect(frame_of(photo, product).level(0), None, only=only)


def _contrast(view: Pixels) -> float:
    """Of the large shapes, whatever the brightness."""
    coarse = resize(view, 16, 16).astype(np.float32)
    return float(coarse.std((0, 1)).max() / (coarse.mean() + 1))


def _against_product(
    draft: Draft, product: Product, photos: Sequence[Photo], distances: Floats, workers: Workers
) -> Screening:
    # Not the threshold in use, which a user or a confirmed defect may have moved.
    limit = quantile_of(product, 1 - DEFAULT_FALSE_REJECTS)
    opinions = _opinions(draft, product, photos, limit, workers)
    refuse_other_product(product.name, [each.shows for each in opinions])
    # The light may have changed for a whole batch. One photo in other light than the rest is a fault.
    in_new_light = np.mean([each.score <= limit for each in opinions]) < 0.5
    scores = np.array([min(each.score, each.relit_score) if in_new_light else each.score for each in opinions])
    group = max(MIN_PHOTOS, round(_OVERRULING_SHARE * len(photos)))
    tolerance = 1 + _MOST_EXCESS * min(1, (len(photos) - 1) / _PHOTOS_FOR_MOST_EXCESS)

    reasons, doubtful = {}, set()
    for photo, opinion, score, to_others in zip(photos, opinions, scores, distances, strict=True):
        # What the photos most like it score. A typical good part of the product scores 1.
        alike = scores[np.argsort(to_others)[1:group]] if len(photos) >= group else [1]
        allowed = limit * max(1, np.quantile(alike, 0.25, method="lower"))
        if opinion.shows != product.name:
            shown = repr(opinion.shows) if opinion.shows else "no part like those learned"
            reasons[photo.fingerprint] = f"it shows {shown}"
        elif score > tolerance * allowed:
            reasons[photo.fingerprint] = f"it scores {opinion.score:.2f}, and good parts score up to {limit:.2f}"
        elif score > allowed:
            doubtful.add(photo.fingerprint)
    return Screening(reasons, doubtful)


def _opinions(
    draft: Draft, product: Product, photos: Sequence[Photo], limit: float, workers: Workers
) -> list[_Opinion]:
    inspector, task, codec = draft.inspector(), product.name, plain_codec(draft.settings)
    samples = draft.store.of_role(task, "replay") or draft.store.of_role(task, "check")
    light = [_levels(codec.decode(sample.data)) for sample in samples[:_LIGHT_SAMPLES]]

    scorer, recogniser = inspector.scorer(product := inspector.manifest.product(task)), inspector.recogniser(product)
    framing = scorer.framing

    def read(photo: Photo, relight: Callable[[Pixels], Pixels] | None) -> tuple[bool, float]:
        """Whether it is recognised as the product, and its score."""
        view = relight(photo.view) if relight else photo.view
        encoded = draft.encoder(view, framing.footprint)
        if product.tiles == 1:
            score = scorer.of_view(Case(encoded, framing.watched(photo.placement))).score
        else:
            picture = framing.picture(frame_of(photo, product), photo.found)
            score = scorer.of_tiles(
                relight(picture) if relight else picture, framing.watched(photo.placement), draft.encoder
            ).score
        if photo.found:
            score = max(score, scorer.of_silhouette(photo.found.silhouette, photo.placement).score)
        return recogniser.knows(product, encoded.descriptor), score / product.typical_score

    def opinion(photo: Photo) -> _Opinion:
        is_known, score = read(photo, None)
        if is_known and score <= limit:
            return _Opinion(task, score, score)
        other = _inspected(inspector, product, photo) if len(inspector.manifest.products) > 1 else None
        if other and other.verdict == "good" and other.task != task:
            return _Opinion(other.task, score, score)
        is_known_relit, relit = (
            read(photo, partial(_relit, levels=np.median(light, axis=0))) if light else (False, score)
        )
        return _Opinion(
            task if is_known or is_known_relit else other.recognised if other else None, score, relit / _RELIGHTING_COST
        )

    return workers.each("Checking photos", opinion, photos)


def _levels(picture: Pixels) -> Floats:
    """(3, 256): for each colour, the share of the pixels that are darker than each value."""
    counts = np.array([cv2.calcHist([picture], [colour], None, [256], [0, 256]).ravel() for colour in range(3)])
    return (counts.cumsum(1) - counts / 2) / counts.sum(1, keepdims=True)


def _relit(picture: Pixels, levels: Floats) -> Pixels:
    """Histogram matching, which undoes a change of gain, gamma or white balance."""
    tables = [np.interp(own, wanted, np.arange(256)) for own, wanted in zip(_levels(picture), levels, strict=True)]
    return cv2.LUT(picture, np.dstack(tables).round().astype(np.uint8))

"""Score a batch's good photos as if they were new, and fit what else is measured on them: outline and sharpness."""

from collections.abc import Sequence
from statistics import geometric_mean, median_high

import numpy as np

from edge_clad.detectors.interface import Case
from edge_clad.imaging.views import sharpness
from edge_clad.inference.recognition import fit_cluster, glance, with_cluster
from edge_clad.inference.scoring import Scorer
from edge_clad.inference.thresholds import predicted_quantile
from edge_clad.learning.draft import Draft
from edge_clad.learning.photos import MIN_PHOTOS, Photo, frame_of
from edge_clad.learning.train import Trained
from edge_clad.parts.shape import ShapeModel
from edge_clad.storage.manifest import DEFAULT_FALSE_REJECTS
from edge_clad.work import Workers, ordered_map

_CLUSTER_PHOTOS = 24
_MAX_GOOD_SCORES = 256
_MOST_TILED_PHOTOS = 32

# An outline alone rejects a part only so many spreads from the good ones, and further if they vary more.
_LEAST_SHAPE_LIMIT = 5.0
_SHAPE_FOLDS = 5
# A picture is too blurred if it is less sharp than a good one that has been blurred by this much.
_TOLERATED_BLUR_PX = 1.8


def add_batch(draft: Draft, trained: Trained, workers: Workers) -> None:
    """A known product keeps its earlier scores and clusters beside the new, so that its old batches stay good."""
    task, photos = trained.batch.task, trained.batch.photos
    product, footprint = draft.manifest.product(task), draft.framing(task).footprint
    views = [photo.view for photo in photos[:_CLUSTER_PHOTOS]]
    descriptors = list(ordered_map(lambda view: draft.encoder(view, footprint).descriptor, views, workers.threads))
    least = min(min(sharpness(view, _TOLERATED_BLUR_PX), 0.9 * sharpness(view)) for view in views)
    draft.change_product(
        task,
        clusters=with_cluster(product.clusters, fit_cluster(descriptors)),
        least_sharpness=min(least, product.least_sharpness) if product.good_scores else least,
    )
    if not product.located and (product.glances or not product.clusters):
        draft.change_product(task, glances=with_cluster(product.glances, fit_cluster([*map(glance, views)])))
    if not (judged := trained.judged[: _MOST_TILED_PHOTOS if product.tiles > 1 else None]):
        return
    scorer = draft.scorer(draft.manifest.product(task))
    raw = np.array(
        workers.each("Calibrating", lambda photo: _score(draft, trained.scorer(scorer, photo), photo), judged)
    )
    typical = product.typical_score if product.good_scores else geometric_mean(raw.clip(1e-6).tolist())
    if product.located:
        usual = [*product.good_scores.values(), *(raw / typical).tolist()]
        raw = np.maximum(
            raw, _fit_shape(draft, task, photos, judged, typical * predicted_quantile(usual, 1 - DEFAULT_FALSE_REJECTS))
        )

    parts: dict[object, list[tuple[float, str]]] = {}
    for photo, score in zip(judged, (raw / typical).tolist(), strict=True):
        parts.setdefault(photo.fingerprint if photo.group is None else photo.group, []).append(
            (score, photo.fingerprint)
        )
    scores = product.good_scores | {key: score for score, key in map(median_high, parts.values())}
    draft.change_product(
        task,
        typical_score=typical,
        is_cross_fitted=bool(trained.held_out),
        good_scores=dict(list(scores.items())[-_MAX_GOOD_SCORES:]),
    )


def _score(draft: Draft, scorer: Scorer, photo: Photo) -> float:
    """Of the original wherever there is one, since a stored copy scores differently from a camera's frame."""
    framing = scorer.framing
    watched = framing.watched(photo.placement)
    if framing.product.tiles == 1:
        return scorer.of_view(Case(draft.encoder(photo.view, framing.footprint), watched)).score
    if photo.source is None:
        return scorer.of_view(Case(draft.encoder(photo.view), None)).score
    picture = framing.picture(frame_of(photo, framing.product), photo.found)
    return scorer.of_tiles(picture, watched, draft.encoder).score


def _fit_shape(
    draft: Draft, task: str, photos: Sequence[Photo], judged: Sequence[Photo], threshold: float
) -> list[float]:
    """Returns the judged photos' raw scores by their outlines. An update may only loosen the model's limit."""
    product, framing = draft.manifest.product(task), draft.framing(task)
    outlines = [
        (each.found.silhouette, at if each.group is None else each.group)
        for at, each in enumerate(photos)
        if each.found
    ]
    if not (product.located and framing.locator and outlines):
        return [0.0] * len(judged)

    def fitted(without: int | None) -> ShapeModel:
        rest = [outline for outline, group in outlines if group % _SHAPE_FOLDS != without]
        return ShapeModel.fit(rest or [outline for outline, _ in outlines], has_pose)

    has_pose = framing.locator.has_pose
    known = draft.scorer(product).shape
    models = [known or fitted(fold) for fold in range(_SHAPE_FOLDS)]
    deviations = np.array([models[group % _SHAPE_FOLDS].score(outline) for outline, group in outlines])
    middle, high = np.quantile(deviations, (0.5, 0.85))
    gain = threshold / max(_LEAST_SHAPE_LIMIT, middle + 4 * (high - middle))
    if known:
        gain = min(gain, product.located.shape_gain) if len(outlines) >= MIN_PHOTOS else product.located.shape_gain
    draft.change_located(task, shape=draft.stored.add_blob((known or fitted(None)).to_bytes()), shape_gain=float(gain))
    scores = dict(zip((photo.fingerprint for photo in photos), (gain * deviations).tolist(), strict=True))
    return [scores.get(photo.fingerprint, 0.0) for photo in judged]

"""The third stage: set and keep each product's scale of scores, always through the graphs that will inspect."""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from itertools import zip_longest
from statistics import geometric_mean

import numpy as np

from edge_clad.imaging.files import Pixels
from edge_clad.inference.recognition import fit_cluster, with_cluster
from edge_clad.inference.scoring import Scorer, encode_tiles
from edge_clad.inference.thresholds import missed_defects
from edge_clad.learning.draft import Draft
from edge_clad.learning.photos import Photo, picture_of
from edge_clad.learning.prepare import Batch
from edge_clad.replay.codecs import plain_codec
from edge_clad.runtime.graphs import Floats, Network
from edge_clad.storage.manifest import Digest, Product, Tile
from edge_clad.work import Workers, ordered_map, tracked

_CLUSTER_PHOTOS = 24
_MAX_GOOD_SCORES = 256
_LEAST_SCORE = 1e-6
"""A tile that is wholly masked scores 0, which no ratio could bring back."""

# The guard moves a product to a new network only if its check samples score no higher on average,
# and none moves far from the rest: either would change verdicts on a running line.
_MAX_RISE = 1.01
_MAX_SCATTER = 0.01


def calibrate(
    draft: Draft, workers: Workers, batch: Batch | None = None, checks: Mapping[str, Sequence[Pixels]] | None = None
) -> None:
    """Bring the stored scores in line with the draft's models. `batch` and `checks` come from training, if any."""
    calibrator, checks = _Calibrator(draft, workers), checks or {}
    for old in draft.before.products:
        if (ignore := draft.manifest.product(old.name).ignore) != old.ignore:
            views = checks[old.name] if batch else _check_views(draft, old.name)
            draft.change_product(old.name, **calibrator.remasked(old, ignore, views))
    if batch:
        others = [product for product in draft.manifest.products if product.name != batch.task]
        products = [
            calibrator.carried_over(product, checks[product.name])
            for product in tracked(others, "Checking known products", len(others), workers.progress)
        ]
        product = draft.manifest.product(batch.task)
        if product.good_scores:
            product = calibrator.relearned(product, checks[product.name])
        draft.manifest = draft.manifest.with_products([*products, calibrator.with_batch(product, batch)])


def _check_views(draft: Draft, task: str) -> list[Pixels]:
    """None under SCALE, whose samples are too blurred to score without its network, which needs torch."""
    samples = [] if draft.settings.replay == "scale" else draft.store.of_role(task, "check")
    return [plain_codec(draft.settings).decode(sample.data) for sample in samples]


class _Calibrator:
    def __init__(self, draft: Draft, workers: Workers) -> None:
        self._draft, self._workers = draft, workers
        self._network = lru_cache(2)(lambda digest: Network(draft.stored.blob(digest), 1))

    def carried_over(self, product: Product, checks: Sequence[Pixels]) -> Product:
        """Another product on the new network, or as it was if the guard objects."""
        settings, moved = self._draft.settings, product.on_models(self._draft.models.network, product.adapter)
        ratios = self._log_ratios(product, moved, checks)
        if not len(ratios):
            return product if settings.guard or settings.check_samples else moved
        rise = float(np.exp(ratios.mean()))
        if settings.guard and not (len(ratios) > 1 and rise <= _MAX_RISE and ratios.std() <= _MAX_SCATTER):
            return product
        moved = self._rescaled(product, moved, rise)
        return product if settings.guard and missed_defects(moved) - missed_defects(product) else moved

    def relearned(self, moved: Product, checks: Sequence[Pixels]) -> Product:
        """A known product on its new models.

        It has just been trained on stored copies, so copies now score lower where originals do not.
        A fall in their scores is therefore not believed.
        """
        old = self._draft.before.product(moved.name)
        ratios = self._log_ratios(product := moved.on_models(old.network, old.adapter), moved, checks)
        return self._rescaled(product, moved, max(1.0, float(np.exp(ratios.mean()))) if len(ratios) else 1.0)

    def remasked(self, product: Product, ignore: Digest | None, checks: Sequence[Pixels]) -> dict[str, object]:
        """The product's stored scores under another mask. The scale stays, so a threshold set by hand holds."""
        masked = product.model_copy(update={"ignore": ignore})
        # Compression only raises a copy's score, and a mask may hide just that. So the copies are believed only
        # as far as they fall below a typical good part.
        copies = self._view_scores((product, masked), checks) or [[product.typical_score] * 2]
        old, new = (min(product.typical_score, geometric_mean(scores)) for scores in zip(*copies, strict=True))
        good_scores = {key: score * new / old for key, score in product.good_scores.items()}
        return {"good_scores": good_scores, "defect_scores": self._rescaled(product, masked, 1.0).defect_scores}

    def with_batch(self, product: Product, batch: Batch) -> Product:
        """A known product keeps its earlier scores and clusters beside the new, so that its old batches stay good."""
        scores = self._scores(batch.check, product)
        typical = product.typical_score if product.good_scores else geometric_mean(scores.values())
        good_scores = product.good_scores | {key: score / typical for key, score in scores.items()}
        views = [photo.view for photo in batch.photos[:_CLUSTER_PHOTOS]]
        descriptors = [each.descriptor for each in ordered_map(self._draft.encoder, views, self._workers.threads)]
        changes = {
            "clusters": with_cluster(product.clusters, fit_cluster(descriptors)),
            "typical_score": typical,
            "good_scores": dict(list(good_scores.items())[-_MAX_GOOD_SCORES:]),
        }
        return product.model_copy(update=changes)

    def _scorer(self, product: Product) -> Scorer:
        return Scorer.load(product, self._network(product.network), self._draft.stored.blob)

    def _scores(self, photos: Sequence[Photo], product: Product) -> dict[str, float]:
        """Of originals, since a stored copy scores differently from a camera's frame."""
        scorer, encoder = self._scorer(product), self._draft.encoder

        def score(photo: Photo) -> tuple[str, float]:
            picture = picture_of(photo.source, product)
            features = encode_tiles(picture, product.tiles, encoder, self._draft.detector)
            return photo.fingerprint, scorer.of_photo(features, picture.shape[0], picture.shape[1])[1]

        return dict(self._workers.stream("Calibrating", score, photos))

    def _rescaled(self, product: Product, moved: Product, rise: float) -> Product:
        """`moved` with a typical score `rise` times as large, and its stored defects scored again."""
        defects = self._draft.store.defects(product.name)
        tiles = [product.defects[key].tile if key in product.defects else None for key in defects]
        changes = np.exp(self._log_ratios(product, moved, list(defects.values()), tiles))
        ratios = dict(zip(defects, changes / rise, strict=True))
        scores = {key: score * float(ratios.get(key, 1)) for key, score in product.defect_scores.items()}
        return moved.model_copy(update={"typical_score": product.typical_score * rise, "defect_scores": scores})

    def _log_ratios(
        self, product: Product, moved: Product, views: Sequence[Pixels], tiles: Sequence[Tile | None] = ()
    ) -> Floats:
        """How each view's score changes from the product's present models to those of `moved`."""
        return np.log([after / before for before, after in self._view_scores((product, moved), views, tiles)])

    def _view_scores(
        self, products: Sequence[Product], views: Sequence[Pixels], tiles: Sequence[Tile | None] = ()
    ) -> list[list[float]]:
        """For each view, its raw score under each version of a product."""
        if not views:
            return []
        scorers, encoder = [self._scorer(product) for product in products], self._draft.encoder

        def scores(item: tuple[Pixels, Tile | None]) -> list[float]:
            features = encoder(item[0]).features
            return [max(scorer.of_view(features, item[1]), _LEAST_SCORE) for scorer in scorers]

        return list(ordered_map(scores, zip_longest(views, tiles), self._workers.threads))

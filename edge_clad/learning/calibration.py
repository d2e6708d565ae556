"""Set and keep each product's scale of scores, always through the graphs that will inspect."""

from collections.abc import Iterable, Sequence
from functools import lru_cache
from statistics import geometric_mean

import numpy as np

from edge_clad.imaging.files import Pixels, read_image
from edge_clad.inference.graphs import Encoder, Floats, Network
from edge_clad.inference.recognition import fit_look, with_look
from edge_clad.inference.scoring import Scorer, encode_tiles
from edge_clad.inference.thresholds import missed_defects
from edge_clad.learning.memory import Recalled
from edge_clad.learning.photos import Batch, Photo
from edge_clad.learning.workbench import Workbench
from edge_clad.replay.defects import decode_defect
from edge_clad.replay.samples import Sample
from edge_clad.storage.database import Reader
from edge_clad.storage.manifest import Digest, Product
from edge_clad.work import ordered_map

_LOOK_PHOTOS = 24
_MAX_GOOD_SCORES = 256

# The guard moves a product to a new network only if its check samples score no higher on average,
# and none moves far from the rest: either would change verdicts on a running line.
_MAX_RISE = 1.01
_MAX_SCATTER = 0.01


class Calibrator:
    def __init__(self, stored: Reader, encoder: Encoder, bench: Workbench) -> None:
        self._stored, self._encoder, self._bench = stored, encoder, bench
        self._network = lru_cache(2)(lambda digest: Network(stored.blob(digest), 1))

    def carried_over(
        self, product: Product, checks: Sequence[Recalled], samples: Sequence[Sample], network: Digest
    ) -> Product:
        """Another product on the new network, or as it was if the guard objects."""
        settings, moved = self._bench.settings, product.on_models(network, product.adapter)
        ratios = self._log_ratios(product, moved, (check.view for check in checks))
        if not len(ratios):
            return product if settings.guard or settings.check_samples else moved
        rise = float(np.exp(ratios.mean()))
        if settings.guard and not (len(ratios) > 1 and rise <= _MAX_RISE and ratios.std() <= _MAX_SCATTER):
            return product
        moved = self._rescaled(product, moved, rise, samples)
        return product if settings.guard and missed_defects(moved) - missed_defects(product) else moved

    def relearned(
        self, known: Product, moved: Product, checks: Sequence[Recalled], samples: Sequence[Sample]
    ) -> Product:
        """A known product on its new models.

        It has just been trained on stored copies, so copies now score lower where originals do not.
        A fall in their scores is therefore not believed.
        """
        ratios = self._log_ratios(known, moved, (check.view for check in checks))
        return self._rescaled(known, moved, max(1.0, float(np.exp(ratios.mean()))) if len(ratios) else 1.0, samples)

    def with_batch(self, product: Product, batch: Batch) -> Product:
        """A known product keeps its earlier scores and looks beside the new, so that its old batches stay good."""
        scores = self._scores(batch.check, product)
        unit = product.unit if product.photos else geometric_mean(scores.values())
        good_scores = product.good_scores | {key: score / unit for key, score in scores.items()}
        views = [photo.view for photo in (batch.training + batch.check)[:_LOOK_PHOTOS]]
        look = fit_look([each.descriptor for each in ordered_map(self._encoder, views, self._bench.threads)])
        changes = {
            "photos": product.photos + len(batch.training) + len(batch.check),
            "looks": with_look(product.looks, look),
            "unit": unit,
            "good_scores": dict(list(good_scores.items())[-_MAX_GOOD_SCORES:]),
        }
        return product.model_copy(update=changes)

    def _scorer(self, product: Product) -> Scorer:
        return Scorer.load(product, self._network(product.network), self._stored.blob)

    def _scores(self, photos: Sequence[Photo], product: Product) -> dict[str, float]:
        """Of originals, since a stored copy scores differently from a camera's frame."""
        scorer = self._scorer(product)

        def score(photo: Photo) -> tuple[str, float]:
            image = read_image(photo.source)
            features = encode_tiles(image, product.tiles, self._encoder, self._bench.settings)
            return photo.fingerprint, scorer.of_photo(features, image.shape[0], image.shape[1])[1]

        return dict(self._bench.stream("Calibrating", score, photos))

    def _rescaled(self, product: Product, moved: Product, rise: float, samples: Sequence[Sample]) -> Product:
        """`moved` with a unit `rise` times as large, and its stored defects scored again."""
        defects = dict(decode_defect(sample) for sample in samples if sample.role == "defect")
        ratios = dict(zip(defects, np.exp(self._log_ratios(product, moved, defects.values())) / rise, strict=True))
        scores = {key: score * float(ratios.get(key, 1)) for key, score in product.defect_scores.items()}
        return moved.model_copy(update={"unit": product.unit * rise, "defect_scores": scores})

    def _log_ratios(self, product: Product, moved: Product, views: Iterable[Pixels]) -> Floats:
        """How each view's score changes from the product's present models to those of `moved`."""
        if not (views := list(views)):
            return np.zeros(0, np.float32)
        before, after = self._scorer(product), self._scorer(moved)

        def ratio(view: Pixels) -> float:
            features = self._encoder(view).features
            return after.of_view(features) / before.of_view(features)

        return np.log(list(ordered_map(ratio, views, self._bench.threads)))

"""The third stage: set and keep each product's scale of scores, always through the graphs that will inspect."""

from collections.abc import Iterable, Sequence
from itertools import zip_longest
from statistics import geometric_mean

import cv2
import numpy as np
import safetensors.numpy

from edge_clad.detectors.interface import Case
from edge_clad.imaging.files import Pixels
from edge_clad.imaging.masks import decode_watched
from edge_clad.inference.thresholds import missed_defects, threshold_of
from edge_clad.learning.draft import Draft
from edge_clad.learning.scores import add_batch
from edge_clad.learning.train import Trained
from edge_clad.replay.codecs import plain_codec
from edge_clad.replay.samples import Role
from edge_clad.runtime.graphs import Floats
from edge_clad.storage.manifest import Defect, Origin, Product
from edge_clad.work import Workers, ordered_map, tracked

_LEAST_SCORE = 1e-6
"""A tile that is wholly masked scores 0, which no ratio could bring back."""

# The guard moves a product to a new network only if its check samples score no higher on average,
# and none moves far from the rest: either would change verdicts on a running line.
_MAX_RISE = 1.01
_MAX_SCATTER = 0.01

_GOOD_SAMPLES = 16
# A false alarm is excused down to this share of the way from a typical score to the threshold, so its like pass too.
_EXCUSED_TO = 0.5
_SHIFTS_PX = (5, 5), (-5, -5), (5, -5), (-5, 5)
_MOST_SHIFTED = 12


def calibrate(draft: Draft, workers: Workers, trained: Trained | None = None) -> None:
    """Bring the stored scores in line with the draft's masks and, after training, with its models."""
    calibrator = _Calibrator(draft, workers)
    for old in draft.before.products:
        if (new := draft.manifest.product(old.name)).masks != old.masks and new.good_scores:
            views = trained.checks[old.name] if trained else _stored_views(draft, old.name, "check")
            masked = old.model_copy(update={"ignore": new.ignore, "part_ignore": new.part_ignore})
            draft.change_product(old.name, **calibrator.remasked(old, masked, views))
    if not trained:
        return
    task = trained.batch.task
    others = [
        each for each in map(draft.manifest.product, trained.checks) if each.name != task and draft.can_resume(each)
    ]
    draft.manifest = draft.manifest.with_products(
        calibrator.carried_over(product, trained.checks[product.name])
        for product in tracked(others, "Checking known products", len(others), workers.progress)
    )
    if draft.manifest.product(task).good_scores:
        draft.manifest = draft.manifest.with_products([calibrator.relearned(task, trained.checks[task])])
    without_batch = draft.manifest.product(task)
    add_batch(draft, trained, workers)
    if not without_batch.good_scores:
        draft.change_product(task, defect_scores=calibrator.defects_afresh(task))
    elif without_batch.located != draft.manifest.product(task).located:
        rescore_defects(draft, without_batch, workers)
    apply_corrections(draft, task, workers)


def rescore_defects(draft: Draft, old: Product, workers: Workers) -> None:
    """After a change to a product's models, from those of `old`, that leaves its scale of scores as it was."""
    product = draft.manifest.product(old.name)
    draft.change_product(old.name, defect_scores=_Calibrator(draft, workers).rescaled(old, product, 1.0).defect_scores)


def apply_corrections(draft: Draft, task: str, workers: Workers) -> None:
    """Make the product's adapter know the confirmed defects and false alarms that its store holds, and no others."""
    product, store = draft.manifest.product(task), draft.store
    if not (store.of_role(task, "defect") or store.of_role(task, "correction") or task in draft.before.names):
        return
    # A bundle without replay brings an adapter whose corrections cannot be worked out again. It is only added to.
    only_adds = not store.of_role(task, "replay") and any(
        (each.name, each.adapter) == (task, product.adapter) for each in draft.before.products
    )
    false_alarms = store.corrections(task, since=draft.store_before if only_adds else None)
    good = _good_views(draft, task) if store.of_role(task, "defect") else []
    # Without good parts to set it against, what a defect looks like could raise their scores unnoticed.
    defects = store.defects(task) if good else {}
    if only_adds and not false_alarms:
        return

    scorer = draft.scorer(product)

    def cases(views: Iterable[Pixels], origins: Iterable[Origin | None] = ()) -> list[Case]:
        wanted = zip_longest(views, origins)
        return list(ordered_map(lambda each: scorer.case(each[0], each[1], draft.encoder), wanted, workers.threads))

    limit = product.typical_score * (1 + _EXCUSED_TO * (max(1.1, threshold_of(product)) - 1))
    bad = cases(defects.values(), map(product.defects.get, defects))
    tables = draft.detector.corrected_tables(
        scorer.network, scorer.adapter, bad, cases(_with_shifts(false_alarms)), cases(good), limit
    )
    stored = safetensors.numpy.load(draft.stored.blob(product.adapter))
    changed = {
        name: (np.concatenate([stored[name], table]) if only_adds else table).astype(np.float16)
        for name, table in tables.items()
    }
    if any(not np.array_equal(stored[name], table) for name, table in changed.items()):
        adapter = draft.stored.add_blob(safetensors.numpy.save(stored | changed))
        draft.manifest = draft.manifest.with_products([product.on_models(product.network, adapter)])
        rescore_defects(draft, product, workers)


def _with_shifts(views: Sequence[Pixels]) -> list[Pixels]:
    """On the next part, what alarmed will lie otherwise among the patches. A few views get copies that are moved."""

    def moved(view: Pixels, x: int, y: int) -> Pixels:
        shift = np.array([(1, 0, x), (0, 1, y)], float)
        return cv2.warpAffine(view, shift, view.shape[1::-1], borderMode=cv2.BORDER_REPLICATE)

    shifts = _SHIFTS_PX[: _MOST_SHIFTED // max(1, len(views))]
    return [*views, *(moved(view, x, y) for view in views for x, y in shifts)]


def _good_views(draft: Draft, task: str) -> list[Pixels]:
    return [*_stored_views(draft, task, "check"), *_stored_views(draft, task, "replay")][:_GOOD_SAMPLES]


def _stored_views(draft: Draft, task: str, role: Role) -> list[Pixels]:
    """None under SCALE, whose samples are too blurred to score without its network, which needs torch."""
    samples = [] if draft.settings.replay == "scale" else draft.store.of_role(task, role)[:_GOOD_SAMPLES]
    return [plain_codec(draft.settings).decode(sample.data) for sample in samples]


class _Calibrator:
    def __init__(self, draft: Draft, workers: Workers) -> None:
        self._draft, self._workers = draft, workers

    def carried_over(self, product: Product, checks: Sequence[Pixels]) -> Product:
        """Another product on the new network, or as it was if the guard objects."""
        settings, moved = self._draft.settings, product.on_models(self._draft.models.network, product.adapter)
        ratios = self._log_ratios(product, moved, checks)
        if not len(ratios):
            return product if settings.guard or settings.check_samples else moved
        rise = float(np.exp(ratios.mean()))
        if settings.guard and not (len(ratios) > 1 and rise <= _MAX_RISE and ratios.std() <= _MAX_SCATTER):
            return product
        moved = self.rescaled(product, moved, rise)
        return product if settings.guard and missed_defects(moved) - missed_defects(product) else moved

    def relearned(self, task: str, checks: Sequence[Pixels]) -> Product:
        """A known product on its new models.

        It has just been trained on stored copies, so copies now score lower where originals do not.
        A fall in their scores is therefore not believed.
        """
        old, moved = self._draft.before.product(task), self._draft.manifest.product(task)
        ratios = self._log_ratios(product := moved.on_models(old.network, old.adapter), moved, checks)
        return self.rescaled(product, moved, max(1.0, float(np.exp(ratios.mean()))) if len(ratios) else 1.0)

    def remasked(self, product: Product, masked: Product, checks: Sequence[Pixels]) -> dict[str, object]:
        """The product's stored scores under other masks. The scale stays, so a threshold set by hand holds."""
        # Compression changes a copy's score, and a mask may hide just that. So the copies are believed only
        # as far as they fall below a typical good part.
        copies = self._view_scores((product, masked), checks) or [[product.typical_score] * 2]
        old, new = (min(product.typical_score, geometric_mean(scores)) for scores in zip(*copies, strict=True))
        good_scores = {key: score * new / old for key, score in product.good_scores.items()}
        return {"good_scores": good_scores, "defect_scores": self.rescaled(product, masked, 1.0).defect_scores}

    def rescaled(self, product: Product, moved: Product, rise: float) -> Product:
        """`moved` with a typical score `rise` times as large, and its stored defects scored again."""
        if (located := moved.located) and rise != 1:  # So that an outline scores what it did.
            moved = moved.model_copy(update={"located": located.changed({"shape_gain": rise * located.shape_gain})})
        ratios = {key: after / before / rise for key, (before, after) in self._defect_scores(product, moved).items()}
        scores = {key: score * ratios.get(key, 1) for key, score in product.defect_scores.items()}
        return moved.model_copy(update={"typical_score": product.typical_score * rise, "defect_scores": scores})

    def defects_afresh(self, task: str) -> dict[str, float]:
        """By their stored copies alone, for a product whose scale of scores is new."""
        product = self._draft.manifest.product(task)
        return product.defect_scores | {
            key: score / product.typical_score for key, (score,) in self._defect_scores(product).items()
        }

    def _defect_scores(self, *products: Product) -> dict[str, list[float]]:
        views, known = self._draft.store.defects(products[0].name), products[0].defects
        scores = self._view_scores(products, list(views.values()), [known.get(key) for key in views])
        return {
            key: [
                max(score, self._shape_score(each, known.get(key))) for score, each in zip(own, products, strict=True)
            ]
            for key, own in zip(views, scores, strict=True)
        }

    def _shape_score(self, product: Product, defect: Defect | None) -> float:
        if not (defect and defect.silhouette):
            return 0.0
        silhouette = decode_watched(self._draft.stored.blob(defect.silhouette))
        return self._draft.scorer(product).of_silhouette(silhouette, defect.placement).score

    def _log_ratios(self, product: Product, moved: Product, views: Sequence[Pixels]) -> Floats:
        """How each view's score changes from the product's present models to those of `moved`."""
        return np.log([after / before for before, after in self._view_scores((product, moved), views)])

    def _view_scores(
        self, products: Sequence[Product], views: Sequence[Pixels], origins: Sequence[Origin | None] = ()
    ) -> list[list[float]]:
        """For each view, its raw score under each version of a product."""
        if not views:
            return []
        scorers, encoder = [self._draft.scorer(product) for product in products], self._draft.encoder

        def scores(item: tuple[Pixels, Origin | None]) -> list[float]:
            encoded = scorers[0].case(*item, encoder).encoded
            return [max(each.of_view(Case(encoded, each.watched_of(item[1]))).score, _LEAST_SCORE) for each in scorers]

        return list(ordered_map(scores, zip_longest(views, origins), self._workers.threads))

"""How small a defect a product's detector catches, shown on defects that are drawn onto its good photos."""

from typing import NamedTuple

import numpy as np

from edge_clad.imaging.damage import damage
from edge_clad.imaging.masks import fitted
from edge_clad.inference.thresholds import threshold_of
from edge_clad.learning.draft import Draft
from edge_clad.learning.train import Trained
from edge_clad.work import Workers

# Across, as shares of the view's side.
_SIZES = (0.025, 0.05, 0.1, 0.2)
_TRIALS = 5
_DRAWS = 8
_LEAST_CAUGHT = 0.2


class Sensitivity(NamedTuple):
    caught: dict[int, float]
    """The share that was caught, by size across in source pixels."""

    @property
    def is_blind(self) -> bool:
        return bool(self.caught) and float(np.mean(list(self.caught.values()))) < _LEAST_CAUGHT

    def __str__(self) -> str:
        if not self.caught:
            return "Its sensitivity was not measured, since no photo was new to it."
        shares = ", ".join(f"{share:.0%} at {size_px} px" for size_px, share in self.caught.items())
        if self.is_blind:
            return (
                f"It catches next to nothing, even of large drawn defects ({shares}). The good photos may differ too "
                "much from each other: check them, the light and the threshold."
            )
        return f"Of drawn defects it catches {shares} across."


def measure_sensitivity(draft: Draft, trained: Trained, workers: Workers) -> Sensitivity:
    batch, product = trained.batch, draft.manifest.product(trained.batch.task)
    photos = [
        each for each in (batch.check_views if trained.held_out is None else batch.views) if trained.can_judge(each)
    ]
    trials = min(_TRIALS, -(-draft.settings.drawn_defects // len(_SIZES)))
    scorer, limit = draft.scorer(product), threshold_of(product) * product.typical_score
    watched = scorer.watched_of(None)

    def is_caught(number: int) -> bool:
        rng, photo = np.random.default_rng(number), photos[number % len(photos)]
        for _ in range(_DRAWS):  # Some come out too faint to count, or where nothing is inspected.
            damaged, marks = damage(photo.view, photo.view, rng, _SIZES[number // trials])
            if (marks * fitted(watched, *marks.shape)).sum() > 0.7 * marks.sum():
                break
        return trained.scorer(scorer, photo).of_view(scorer.case(damaged, None, draft.encoder)).score > limit

    caught = workers.each("Testing on drawn defects", is_caught, range(trials * len(_SIZES))) if photos else []
    side_px = batch.patch_px / draft.detector.patch_px * (photos[0].view.size / 3) ** 0.5 if photos else 0
    shares = np.reshape(caught, (-1, trials)).mean(axis=1).tolist()
    return Sensitivity({max(1, round(size * side_px)): share for size, share in zip(_SIZES, shares, strict=False)})

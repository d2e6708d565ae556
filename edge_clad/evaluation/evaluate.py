"""Run labelled photos through an inspector, and measure what comes back."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import Any

import cv2
import numpy as np

from edge_clad.errors import EdgeCladError, ImageError
from edge_clad.evaluation.datasets import LabelledPhoto, labelled_photos, product_folders
from edge_clad.evaluation.metrics import SIDE_PX, image_auroc, pixel_metrics
from edge_clad.imaging.regions import AnomalyMap
from edge_clad.inference.confidence import rate_at_most
from edge_clad.results import Inspection, Verdict
from edge_clad.work import Progress, tracked


@dataclass(frozen=True)
class Scores:
    """A measure is None where the photos cannot give it: no masks, or only one kind of part."""

    task: str
    pixel_f1: float | None
    pixel_ap: float | None
    aupro: float | None
    image_auroc: float | None
    good: int
    defective: int
    false_rejects: int
    missed_defects: int
    false_rejects_at_most: float
    """With `missed_at_most`: the highest rate that these counts leave possible, with 95% confidence."""
    missed_at_most: float
    recognised: int
    wrong: tuple[str, ...]
    """The photos that got the wrong verdict."""


@dataclass(frozen=True)
class JudgedPhoto:
    path: str
    task: str
    """The product that it shows."""
    kind: str | None
    """Its kind of defect. None for a good part."""
    taken_for: str | None
    verdict: Verdict
    reason: str | None
    score: float
    threshold: float
    model: str | None

    def passes(self, threshold: float | None = None) -> bool:
        """As it did, or as it would with another threshold for its own product.

        A bad part gets through whichever product it passes as. A good one counts only if it passes as its own.
        """
        if self.taken_for != self.task:
            return self.kind is not None and self.verdict == "good"
        if threshold is None or self.verdict == "unknown":
            return self.verdict == "good"
        return self.score <= threshold

    @property
    def is_wrong(self) -> bool:
        return self.passes() == (self.kind is not None)


@dataclass(frozen=True)
class Evaluation:
    tasks: tuple[Scores, ...]
    overall: Scores
    """Measures averaged over the products, and counts added up."""
    not_learned: tuple[str, ...]
    photos: tuple[JudgedPhoto, ...]


def evaluate(
    inspect_many: Callable[[Iterable[Path]], Iterable[Inspection]],
    dataset: Path,
    known: Sequence[str],
    task: str | None,
    progress: Progress,
) -> Evaluation:
    """No product is named to the inspector, so a part that it takes for another counts against it."""
    folders = product_folders(dataset)
    if task is not None and len(folders) > 1:
        raise EdgeCladError(f"--task is for one product, and {dataset} holds {len(folders)}")
    skipped = [folder for folder in folders if folders != [dataset] and (task or folder.name) not in known]
    if skipped == folders:
        raise EdgeCladError(f"no folder in {dataset} is named after a known task: {', '.join(known)}")
    tasks, judged = [], []
    for folder in (folder for folder in folders if folder not in skipped):
        photos, name = labelled_photos(folder), task or folder.absolute().name
        results = []
        for result in tracked(inspect_many([photo.path for photo in photos]), name, len(photos), progress):
            if result.error:
                raise ImageError(result.error)
            results.append(result)
        if name not in known:
            name = Counter(result.task for result in results).most_common(1)[0][0] or ""
            if not name:
                raise EdgeCladError(f"{folder} shows no product that this station knows")
        own = [_judged(name, photo, result) for photo, result in zip(photos, results, strict=True)]
        maps = [result.coarse_map for result in results if result.coarse_map is not None]
        scores, passed = [each.score for each in own], [each.passes() for each in own]
        tasks.append(score_product(name, photos, maps, scores, passed, sum(each.taken_for == name for each in own)))
        judged += own
    return Evaluation(tuple(tasks), combine(tasks), tuple(folder.name for folder in skipped), tuple(judged))


def _judged(task: str, photo: LabelledPhoto, result: Inspection) -> JudgedPhoto:
    return JudgedPhoto(
        path=str(photo.path),
        task=task,
        kind=photo.kind,
        taken_for=result.task,
        verdict=result.verdict,
        reason=result.reason,
        score=result.score or 0.0,
        threshold=result.threshold or 0.0,
        model=result.model,
    )


def score_product(
    task: str,
    photos: Sequence[LabelledPhoto],
    maps: Sequence[AnomalyMap],
    scores: Sequence[float],
    passed: Sequence[bool],
    recognised: int,
) -> Scores:
    defective = np.array([photo.defective for photo in photos])
    f1 = average_precision = aupro = None
    if any(photo.mask_path for photo in photos) and (masks := np.array([photo.mask() for photo in photos])).any():
        f1, average_precision, aupro = pixel_metrics(np.array([_resized(each) for each in maps]), masks)
    wrong = np.array(passed) == defective
    return Scores(
        task=task,
        pixel_f1=f1,
        pixel_ap=average_precision,
        aupro=aupro,
        image_auroc=image_auroc(np.array(scores), defective) if 0 < defective.sum() < len(photos) else None,
        good=(good := int((~defective).sum())),
        defective=len(photos) - good,
        false_rejects=(false_rejects := int((wrong & ~defective).sum())),
        missed_defects=(missed := int((wrong & defective).sum())),
        false_rejects_at_most=rate_at_most(false_rejects, good),
        missed_at_most=rate_at_most(missed, len(photos) - good),
        recognised=recognised,
        wrong=tuple(str(photo.path) for photo, is_wrong in zip(photos, wrong, strict=True) if is_wrong),
    )


def combine(tasks: Sequence[Scores]) -> Scores:
    fields: dict[str, Any] = {"task": "all", "wrong": ()}
    for measure in ("pixel_f1", "pixel_ap", "aupro", "image_auroc"):
        values = [value for scores in tasks if (value := getattr(scores, measure)) is not None]
        fields[measure] = fmean(values) if values else None
    for count in ("good", "defective", "false_rejects", "missed_defects", "recognised"):
        fields[count] = sum(getattr(scores, count) for scores in tasks)
    fields["false_rejects_at_most"] = rate_at_most(fields["false_rejects"], fields["good"])
    fields["missed_at_most"] = rate_at_most(fields["missed_defects"], fields["defective"])
    return Scores(**fields)


def _resized(anomaly_map: AnomalyMap) -> AnomalyMap:
    interpolation = cv2.INTER_AREA if min(anomaly_map.shape) > SIDE_PX else cv2.INTER_LINEAR
    return cv2.resize(anomaly_map, (SIDE_PX, SIDE_PX), interpolation=interpolation)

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
from edge_clad.results import Inspection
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
    recognised: int
    wrong: tuple[str, ...]
    """The photos that got the wrong verdict."""


@dataclass(frozen=True)
class Evaluation:
    tasks: tuple[Scores, ...]
    overall: Scores
    """Measures averaged over the products, and counts added up."""
    not_learned: tuple[str, ...]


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
    tasks = []
    for folder in (folder for folder in folders if folder not in skipped):
        photos, name = labelled_photos(folder), task or folder.absolute().name
        results = list(tracked(inspect_many([photo.path for photo in photos]), name, len(photos), progress))
        for result in results:
            if result.error:
                raise ImageError(result.error)
        if name not in known:
            name = Counter(result.task for result in results).most_common(1)[0][0] or ""
            if not name:
                raise EdgeCladError(f"{folder} shows no product that this station knows")
        tasks.append(
            score_product(
                name,
                photos,
                [result.coarse_map for result in results if result.coarse_map is not None],
                [result.score for result in results if result.score is not None],
                passed=[result.verdict == "good" and result.task == name for result in results],
                recognised=sum(result.task == name for result in results),
            )
        )
    return Evaluation(tuple(tasks), combine(tasks), tuple(folder.name for folder in skipped))


def score_product(
    task: str,
    photos: Sequence[LabelledPhoto],
    maps: Sequence[AnomalyMap],
    scores: Sequence[float],
    passed: Sequence[bool],
    recognised: int,
) -> Scores:
    defective = np.array([photo.defective for photo in photos])
    masks = np.array([photo.mask() for photo in photos])
    resized = np.array(
        [
            cv2.resize(
                each,
                (SIDE_PX, SIDE_PX),
                interpolation=cv2.INTER_AREA if min(each.shape) > SIDE_PX else cv2.INTER_LINEAR,
            )
            for each in maps
        ]
    )
    f1, average_precision, aupro = pixel_metrics(resized, masks) if masks.any() else (None, None, None)
    wrong = np.array(passed) == defective
    return Scores(
        task=task,
        pixel_f1=f1,
        pixel_ap=average_precision,
        aupro=aupro,
        image_auroc=image_auroc(np.array(scores), defective) if 0 < defective.sum() < len(photos) else None,
        good=int((~defective).sum()),
        defective=int(defective.sum()),
        false_rejects=int((wrong & ~defective).sum()),
        missed_defects=int((wrong & defective).sum()),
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
    return Scores(**fields)

"""What an operator's "this was good" or "this was a defect" changes in a product and its samples."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from edge_clad.devices.profiles import Profile
from edge_clad.errors import EdgeCladError
from edge_clad.imaging.files import Pixels, Source
from edge_clad.imaging.views import Window, tile_windows
from edge_clad.inference.inspector import Inspector
from edge_clad.learning.calibrate import calibrate
from edge_clad.learning.commit import commit
from edge_clad.learning.draft import Draft
from edge_clad.learning.photos import Photo, fair_sample, picture_of, read_photo
from edge_clad.learning.plan import fit_to_machine
from edge_clad.learning.prepare import Batch
from edge_clad.learning.train import train
from edge_clad.replay.samples import MAX_CORRECTED
from edge_clad.results import Inspection
from edge_clad.storage.manifest import Product
from edge_clad.work import Workers


class _Case(NamedTuple):
    photo: Photo
    result: Inspection
    view: Pixels
    """Of a tiled product, the tile that scored worst."""


def confirm_defects(draft: Draft, inspector: Inspector, task: str, sources: Sequence[Source], workers: Workers) -> None:
    """They are never trained on: they move the threshold."""
    cases = _examine(draft, inspector, task, sources)
    _retract(draft, task, cases)
    scores = draft.manifest.product(task).defect_scores | {c.photo.fingerprint: c.result.score for c in cases}
    draft.change_product(task, defect_scores=dict(list(scores.items())[-MAX_CORRECTED:]))
    draft.store = draft.store.with_defects(task, {case.photo.fingerprint: case.view for case in cases})
    calibrate(draft, workers)
    commit(draft, workers.threads)


def learn_false_alarms(
    draft: Draft, inspector: Inspector, task: str, sources: Sequence[Source], profile: Profile, workers: Workers
) -> None:
    cases = _examine(draft, inspector, task, sources)
    for photo, result, _ in cases:
        if result.recognised not in (task, None):
            # Else a good part that strayed onto the wrong line would pass there for ever.
            raise EdgeCladError(f"{photo.name} shows {result.recognised!r}, so it cannot be a good {task!r}")
    _retract(draft, task, cases)
    _, workers = fit_to_machine(draft, task, sources, profile, workers)
    photos = fair_sample((case.photo for case in cases), draft.settings.max_photos)
    batch = Batch(task, photos, corrections=[case.view for case in cases])
    checks = train(draft, batch, workers)
    calibrate(draft, workers, batch, checks)
    commit(draft, workers.threads)


def _examine(draft: Draft, inspector: Inspector, task: str, sources: Sequence[Source]) -> list[_Case]:
    if not 1 <= len(sources) <= MAX_CORRECTED:
        raise EdgeCladError(f"correct takes 1 to {MAX_CORRECTED} photos, not {len(sources)}: for a batch, use learn")
    product, cases = draft.manifest.product(task), []
    for number, source in enumerate(sources, start=1):
        photo, result = read_photo(draft, product, source, f"photo {number}"), inspector.inspect(source, task)
        view = photo.view
        if product.tiles > 1:
            view = draft.detector.view(picture_of(source, product)[_worst_tile(result, product)])
        cases.append(_Case(photo, result, view))
    return cases


def _worst_tile(result: Inspection, product: Product) -> Window:
    anomaly_map = replace(result).anomaly_map  # Of a copy, which does not outlive this with its full-size map.
    peak = np.unravel_index(anomaly_map.argmax(), anomaly_map.shape)

    def off_centre(window: Window) -> float:
        return max(abs((span.start + span.stop) / 2 - int(at)) for span, at in zip(window, peak, strict=True))

    return min(tile_windows(result.height, result.width, product.tiles), key=off_centre)


def _retract(draft: Draft, task: str, cases: Sequence[_Case]) -> None:
    """Drop whatever these photos were taken for before."""
    product, keys = draft.manifest.product(task), {case.photo.fingerprint for case in cases}
    good, defects = (
        {key: score for key, score in scores.items() if key not in keys}
        for scores in (product.good_scores, product.defect_scores)
    )
    if not good:
        raise EdgeCladError(f"these are the only photos behind the threshold of {task!r}: learn from more first")
    draft.change_product(task, good_scores=good, defect_scores=defects)
    draft.store = draft.store.without(task, keys, [case.view for case in cases])

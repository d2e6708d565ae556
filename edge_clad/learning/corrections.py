"""What an operator's "this was good" or "this was a defect" changes in a product and its samples."""

from collections.abc import Sequence
from datetime import datetime
from pathlib import PurePath
from typing import NamedTuple

import numpy as np

from edge_clad.devices.profiles import Profile
from edge_clad.errors import EdgeCladError
from edge_clad.imaging.files import Pixels, Source
from edge_clad.imaging.views import Window, tile_windows
from edge_clad.inference.inspector import Inspector
from edge_clad.inference.thresholds import catching, missed_defects
from edge_clad.learning.calibrate import calibrate
from edge_clad.learning.commit import commit
from edge_clad.learning.draft import Draft
from edge_clad.learning.photos import Photo, fair_sample, picture_of, read_photo
from edge_clad.learning.plan import fit_to_machine
from edge_clad.learning.prepare import Batch
from edge_clad.learning.train import train
from edge_clad.replay.samples import MAX_CORRECTED
from edge_clad.results import Inspection
from edge_clad.storage.manifest import Defect, Tile
from edge_clad.work import Workers


class _Case(NamedTuple):
    photo: Photo
    score: float
    recognised: str | None
    view: Pixels
    """Of a tiled product, the tile that scored worst."""
    tile: Tile | None


def confirm_defects(draft: Draft, inspector: Inspector, task: str, sources: Sequence[Source], workers: Workers) -> None:
    """They are never trained on: they move the threshold, even one that was set by hand."""
    cases = _examine(draft, inspector, task, sources)
    _retract(draft, task, cases)
    product, by_key = draft.manifest.product(task), {case.photo.fingerprint: case for case in cases}
    scores = product.defect_scores | {key: case.score for key, case in by_key.items()}
    defects = product.defects | {key: Defect(name=_label(case.photo), tile=case.tile) for key, case in by_key.items()}
    draft.change_product(task, defect_scores=scores, defects=defects)
    if product.fixed_threshold is not None and missed_defects(draft.manifest.product(task)):
        draft.change_product(task, fixed_threshold=catching(draft.manifest.product(task), product.fixed_threshold))
    draft.store = draft.store.with_defects(task, {key: case.view for key, case in by_key.items()}, scores)
    calibrate(draft, workers)
    commit(draft, f"Confirmed {len(by_key)} defect{'s' * (len(by_key) > 1)} of {task}", workers.threads, by_key)


def learn_false_alarms(
    draft: Draft, inspector: Inspector, task: str, sources: Sequence[Source], profile: Profile, workers: Workers
) -> None:
    cases = _examine(draft, inspector, task, sources)
    for case in cases:
        if case.recognised not in (task, None):
            # Else a good part that strayed onto the wrong line would pass there for ever.
            raise EdgeCladError(f"{case.photo.name} shows {case.recognised!r}, so it cannot be a good {task!r}")
    _retract(draft, task, cases)
    _, workers = fit_to_machine(draft, task, sources, profile, workers)
    photos = fair_sample((case.photo for case in cases), draft.settings.max_photos)
    batch = Batch(task, photos, corrections=[case.view for case in cases])
    checks = train(draft, batch, workers)
    calibrate(draft, workers, batch, checks)
    commit(draft, f"Corrected {len(photos)} part{'s' * (len(photos) > 1)} of {task} as good", workers.threads)


def _examine(draft: Draft, inspector: Inspector, task: str, sources: Sequence[Source]) -> list[_Case]:
    if not 1 <= len(sources) <= MAX_CORRECTED:
        raise EdgeCladError(f"correct takes 1 to {MAX_CORRECTED} photos, not {len(sources)}: for a batch, use learn")
    product, cases = draft.manifest.product(task), []
    for number, source in enumerate(sources, start=1):
        photo, result = read_photo(draft, product, source, f"photo {number}"), inspector.inspect(source, task)
        view, tile = photo.view, None
        if product.tiles > 1:
            windows = tile_windows(result.height, result.width, product.tiles)
            tile = (result.height, result.width, _worst_tile(result, windows))
            view = draft.detector.view(picture_of(source, product)[windows[tile[2]]])
        cases.append(_Case(photo, result.parts[0].score, result.recognised, view, tile))
    return cases


def _worst_tile(result: Inspection, windows: Sequence[Window]) -> int:
    peak = np.unravel_index(result.anomaly_map.argmax(), result.anomaly_map.shape)

    def off_centre(window: Window) -> float:
        return max(abs((span.start + span.stop) / 2 - int(at)) for span, at in zip(window, peak, strict=True))

    return windows.index(min(windows, key=off_centre))


def _label(photo: Photo) -> str:
    """The file with its folder, but not the whole path, since bundles carry it to other machines."""
    name = "/".join(PurePath(photo.name).parts[-2:]).encode(errors="replace").decode()
    return f"{name}, confirmed on {datetime.now():%Y-%m-%d at %H:%M}"


def _retract(draft: Draft, task: str, cases: Sequence[_Case]) -> None:
    """Drop whatever these photos were taken for before."""
    product, keys = draft.manifest.product(task), {case.photo.fingerprint for case in cases}
    good, bad = (
        {key: score for key, score in scores.items() if key not in keys}
        for scores in (product.good_scores, product.defect_scores)
    )
    if not good:
        raise EdgeCladError(f"these are the only photos behind the threshold of {task!r}: learn from more first")
    defects = {key: defect for key, defect in product.defects.items() if key in bad}
    draft.change_product(task, good_scores=good, defect_scores=bad, defects=defects)
    draft.store = draft.store.without(task, keys, [case.view for case in cases])

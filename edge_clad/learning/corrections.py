"""What "this was good" or "this was a defect" changes in a product and its samples."""

from collections.abc import Collection, Sequence
from datetime import datetime
from pathlib import PurePath
from typing import NamedTuple

import numpy as np

from edge_clad.devices.profiles import Profile
from edge_clad.errors import EdgeCladError
from edge_clad.imaging.files import Pixels, Source, name_of, read_image
from edge_clad.imaging.masks import encode_watched
from edge_clad.imaging.views import Window, sharpness, tile_windows
from edge_clad.inference.recognition import Recogniser, fit_cluster, with_cluster
from edge_clad.inference.scoring import Scored
from edge_clad.inference.thresholds import catching, missed_defects, threshold_of
from edge_clad.learning.calibrate import apply_corrections, calibrate, rescore_defects
from edge_clad.learning.commit import commit
from edge_clad.learning.draft import Draft
from edge_clad.learning.photos import Photo, fair_sample, read_parts
from edge_clad.learning.plan import fit_to_machine
from edge_clad.learning.prepare import Batch
from edge_clad.learning.requests import require_learning
from edge_clad.learning.train import train
from edge_clad.parts import Frame
from edge_clad.replay.samples import MAX_CORRECTED
from edge_clad.storage.manifest import Defect, Tile
from edge_clad.work import Workers

_SHAPE_MARGIN = 0.92


class _Case(NamedTuple):
    photo: Photo
    score: float
    shape_score: float
    """Raw."""
    view: Pixels
    """Of a tiled product, the tile that scored worst."""
    tile: Tile | None


def confirm_defects(draft: Draft, task: str, sources: Sequence[Source], workers: Workers) -> None:
    check_count(sources)
    confirmed = add_defects(draft, task, sources, workers)
    summary = f"Confirmed {len(confirmed)} defect{'s' * (len(confirmed) > 1)} of {task}"
    commit(draft, summary, workers.threads, confirmed)


def add_defects(draft: Draft, task: str, sources: Sequence[Source], workers: Workers) -> Collection[str]:
    """The detector learns what they look like, and the threshold falls if it must, even one that was set by hand.

    Returns their fingerprints. A photo in which no whole part is found never passes, and needs no record.
    """
    worst = [max(own, key=lambda case: case.score) for own in _examine(draft, task, sources, workers) if own]
    cases = {case.photo.fingerprint: case for case in worst if not _is_bystander(draft, task, case)}
    if not cases:
        return ()
    _retract(draft, task, list(cases.values()))
    product, scores = draft.manifest.product(task), {key: case.score for key, case in cases.items()}
    defects = {key: _record(draft, case) for key, case in cases.items()}
    draft.change_product(task, defect_scores=product.defect_scores | scores, defects=product.defects | defects)
    draft.store = draft.store.with_defects(
        task, {key: case.view for key, case in cases.items()}, product.defect_scores | scores
    )
    apply_corrections(draft, task, workers)
    if (product := draft.manifest.product(task)).fixed_threshold is not None and missed_defects(product):
        draft.change_product(task, fixed_threshold=catching(product, product.fixed_threshold))
    return cases


def excuse_false_alarms(draft: Draft, task: str, sources: Sequence[Source], profile: Profile, workers: Workers) -> None:
    """The detector is told to excuse what alarmed. Only where that is not enough are the photos trained on."""
    check_count(sources)
    cases = _false_alarms(draft, task, sources, workers)
    _retract(draft, task, cases)
    without_them = draft.store
    draft.store = draft.store.with_corrections(task, [case.view for case in cases])
    _widen_limits(draft, task, cases, workers)
    apply_corrections(draft, task, workers)

    threshold = threshold_of(draft.manifest.product(task))
    still_rejected = any(case.score > threshold for own in _examine(draft, task, sources, workers) for case in own)
    if still_rejected:
        require_learning(profile)
        draft.store = without_them
        _, workers = fit_to_machine(draft, task, sources, profile, workers)
        photos = fair_sample((case.photo for case in cases), draft.settings.max_photos)
        calibrate(draft, workers, train(draft, Batch(task, photos, corrections=[case.view for case in cases]), workers))
    commit(draft, f"Corrected {len(cases)} part{'s' * (len(cases) > 1)} of {task} as good", workers.threads)


def check_count(sources: Sequence[Source]) -> None:
    if not 1 <= len(sources) <= MAX_CORRECTED:
        raise EdgeCladError(f"correct takes 1 to {MAX_CORRECTED} photos, not {len(sources)}: for a batch, use learn")


def _is_bystander(draft: Draft, task: str, case: _Case) -> bool:
    """Whether it passes, in a photo that is rejected for something else in it. The threshold must not chase it."""
    photo = case.photo
    if photo.source is None or not (photo.found and photo.found.neighbours):
        return False
    result = draft.inspector().inspect(photo.source, task)
    return case.score <= threshold_of(draft.manifest.product(task)) and result.reason in ("stranger", "wrong_product")


def _false_alarms(draft: Draft, task: str, sources: Sequence[Source], workers: Workers) -> list[_Case]:
    """Of each photo, the parts that were rejected, or else its worst."""
    inspector, threshold, cases = draft.inspector(), threshold_of(draft.manifest.product(task)), []
    for number, (source, own) in enumerate(zip(sources, _examine(draft, task, sources, workers), strict=True), 1):
        name, result = name_of(source, f"photo {number}"), inspector.inspect(source, task)
        if any(part.reason == "wrong_product" for part in result.parts):
            # Else a good part that strayed onto the wrong line would pass there for ever.
            shown = "another product too" if result.recognised == task else repr(result.recognised)
            raise EdgeCladError(f"{name} shows {shown}, so it cannot be a good {task!r}")
        if not own:
            raise EdgeCladError(
                f"no whole part of {task!r} is found in {name} (it is {result.reason}), so it cannot pass: "
                "if the light or the belt has changed, learn five or more such photos"
            )
        cases += [case for case in own if case.score > threshold] or [max(own, key=lambda case: case.score)]
    return cases


def _widen_limits(draft: Draft, task: str, cases: Sequence[_Case], workers: Workers) -> None:
    """For what the network does not judge: whether it is this product, whether it is sharp, and its outline."""
    product, footprint = draft.manifest.product(task), draft.framing(task).footprint
    descriptors = [draft.encoder(case.photo.view, footprint).descriptor for case in cases]
    if strange := [each for each in descriptors if not Recogniser([product]).knows(product, each)]:
        draft.change_product(task, clusters=with_cluster(product.clusters, fit_cluster(strange)))
    draft.change_product(
        task, least_sharpness=min(product.least_sharpness, *(0.9 * sharpness(case.photo.view) for case in cases))
    )
    allowed = _SHAPE_MARGIN * threshold_of(product) * product.typical_score
    if product.located and (share := allowed / max(allowed, *(case.shape_score for case in cases))) < 1:
        draft.change_located(task, shape_gain=share * product.located.shape_gain)
        rescore_defects(draft, product, workers)  # One that only its outline gave away may now pass.


def _examine(draft: Draft, task: str, sources: Sequence[Source], workers: Workers) -> list[list[_Case]]:
    """For each photo, its whole parts as the draft scores them."""
    if not sources:
        return []
    scorer = draft.scorer(product := draft.manifest.product(task))
    framing = scorer.framing

    def examine(number: int) -> list[_Case]:
        frame, cases = Frame(read_image(sources[number], product.depth_bits)), []
        for photo in read_parts(framing, sources[number], f"photo {number + 1}", frame):
            scored = scorer.of_part(frame, photo.found, draft.encoder(photo.view, framing.footprint), draft.encoder)
            by_shape = scorer.of_outline(frame, photo.found).score if photo.found else 0.0
            view, tile = photo.view, None
            if product.tiles > 1:
                picture = framing.picture(frame, photo.found)
                windows = tile_windows(picture.shape[0], picture.shape[1], product.tiles)
                tile = (picture.shape[0], picture.shape[1], _worst_tile(scored, picture, windows))
                view = draft.detector.view(picture[windows[tile[2]]])
            cases.append(_Case(photo, scored.score / product.typical_score, by_shape, view, tile))
        return cases

    return workers.each("Looking at the photos", examine, range(len(sources)))


def _worst_tile(scored: Scored, picture: Pixels, windows: Sequence[Window]) -> int:
    cells = scored.anomaly_map.shape
    peak = (np.array(np.unravel_index(scored.anomaly_map.argmax(), cells)) + 0.5) * picture.shape[:2] / cells

    def off_centre(window: Window) -> float:
        return max(abs((span.start + span.stop) / 2 - float(at)) for span, at in zip(window, peak, strict=True))

    return windows.index(min(windows, key=off_centre))


def _record(draft: Draft, case: _Case) -> Defect:
    """It is named by its file and folder, but not the whole path, since bundles carry it to other machines."""
    photo = case.photo
    name = "/".join(PurePath(photo.name).parts[-2:]).encode(errors="replace").decode()
    return Defect(
        name=f"{name}, confirmed on {datetime.now():%Y-%m-%d at %H:%M}",
        tile=case.tile,
        placement=photo.placement,
        silhouette=draft.stored.add_blob(encode_watched(photo.found.silhouette)) if photo.found else None,
    )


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

"""What an operator's "this was good" or "this was a defect" changes in a product and its samples."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from edge_clad.devices.profiles import Profile
from edge_clad.errors import EdgeCladError, ImageError
from edge_clad.imaging.files import Pixels, Source, name_of, read_image
from edge_clad.imaging.views import Window, fingerprint, is_blank, tile_windows
from edge_clad.inference.graphs import make_view
from edge_clad.inference.inspector import Inspector
from edge_clad.learning.order import Order
from edge_clad.replay.codecs import RawCodec, plain_codec
from edge_clad.replay.defects import defect_fingerprint, encode_defect
from edge_clad.replay.samples import MAX_CORRECTED, Sample, rank
from edge_clad.results import Inspection
from edge_clad.settings import Settings
from edge_clad.storage.database import Writer
from edge_clad.storage.manifest import Product
from edge_clad.teaching import require_learning, teach
from edge_clad.work import Progress


class _Case(NamedTuple):
    fingerprint: str
    score: float
    view: Pixels
    """Of a tiled product, the tile that scored worst."""


def correct(
    stored: Writer,
    inspector: Inspector,
    task: str,
    photos: Sequence[Source],
    verdict: str,
    profile: Profile,
    progress: Progress,
) -> None:
    if verdict not in ("good", "defect"):
        raise EdgeCladError(f"a part cannot be {verdict!r}: say good or defect")
    if not 1 <= len(photos) <= MAX_CORRECTED:
        raise EdgeCladError(f"correct takes 1 to {MAX_CORRECTED} photos, not {len(photos)}: for a new batch, use learn")
    manifest, samples = stored.manifest(), stored.all_samples()
    models, cases = manifest.require_models(), [_examine(inspector, task, photo, verdict) for photo in photos]
    product, samples[task] = _retracted(manifest.product(task), samples[task], cases, models.settings)
    if verdict == "defect":
        product, kept = _with_defects(product, samples[task], cases, models.settings)
        stored.save(manifest.with_products([product]), {task: kept})
    else:
        require_learning(profile)
        views = [case.view for case in cases]
        order = Order(task, photos, models.preset, models.settings, "", product.tiles, corrections=views)
        threads = inspector.engine.backend.threads
        teach(stored, manifest.with_products([product]), samples, order, profile, threads, progress)


def _examine(inspector: Inspector, task: str, source: Source, verdict: str) -> _Case:
    settings, image = inspector.manifest.require_models().settings, read_image(source)
    whole = make_view(image, settings)
    if is_blank(whole):
        raise ImageError(f"{name_of(source, 'the image')} is blank, and shows no part to correct")
    result = inspector.inspect(image, task)
    if verdict == "good" and result.recognised not in (task, None):
        # Else a good part that strayed onto the wrong line would pass there for ever.
        raise EdgeCladError(
            f"{name_of(source, 'the image')} shows {result.recognised!r}, so it cannot be a good {task!r}"
        )
    tiles = inspector.manifest.product(task).tiles
    view = whole if tiles == 1 else make_view(image[_worst_tile(result, tiles)], settings)
    return _Case(fingerprint(whole, settings.seed), result.score or 0.0, view)


def _worst_tile(result: Inspection, tiles: int) -> Window:
    peak = np.unravel_index(result.anomaly_map.argmax(), result.anomaly_map.shape)

    def off_centre(window: Window) -> float:
        return max(abs((span.start + span.stop) / 2 - int(at)) for span, at in zip(window, peak, strict=True))

    return min(tile_windows(result.height, result.width, tiles), key=off_centre)


def _retracted(
    product: Product, samples: Sequence[Sample], cases: Sequence[_Case], settings: Settings
) -> tuple[Product, list[Sample]]:
    """Without whatever these photos were taken for before."""
    keys = {case.fingerprint for case in cases}
    copies = {codec.encode(case.view) for case in cases for codec in (plain_codec(settings), RawCodec())}
    scores = {
        field: {key: score for key, score in getattr(product, field).items() if key not in keys}
        for field in ("good_scores", "defect_scores")
    }
    if not scores["good_scores"]:
        raise EdgeCladError(
            f"these are the only photos behind the threshold of {product.name!r}: learn from more first"
        )
    kept = [sample for sample in samples if sample.data not in copies and defect_fingerprint(sample) not in keys]
    return product.model_copy(update=scores), rank(kept, checks=settings.check_samples)


def _with_defects(
    product: Product, samples: Sequence[Sample], cases: Sequence[_Case], settings: Settings
) -> tuple[Product, list[Sample]]:
    scores = product.defect_scores | {case.fingerprint: case.score for case in cases}
    new = [encode_defect(case.fingerprint, case.view) for case in cases]
    product = product.model_copy(update={"defect_scores": dict(list(scores.items())[-MAX_CORRECTED:])})
    return product, rank([*new[::-1], *samples], checks=settings.check_samples)

"""One `learn`, from photos to the saved station."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from statistics import geometric_mean

from edge_clad.errors import EdgeCladError
from edge_clad.imaging.files import Pixels, Source, read_image
from edge_clad.imaging.views import tile_windows
from edge_clad.inference.graphs import Encoder
from edge_clad.learning.calibration import Calibrator
from edge_clad.learning.features.encoder_graph import build_encoders
from edge_clad.learning.memory import LearningCodec, Memory
from edge_clad.learning.modules import Modules
from edge_clad.learning.photos import Batch, read_batch
from edge_clad.learning.pixels.detector import build_pixel_encoder
from edge_clad.learning.strategies import by_merit, curriculum
from edge_clad.learning.workbench import Workbench
from edge_clad.progress import Progress, tracked
from edge_clad.settings import PATCH_PX, PIX2PIX_SIDE_PX, Settings
from edge_clad.storage.database import Writer
from edge_clad.storage.manifest import Digest, Manifest, Models, Product

_CHECK_VIEWS = 48
_MAX_GOOD_SCORES = 256
_MAX_LOOKS = 16


@dataclass(frozen=True)
class Order:
    task: str
    photos: Sequence[Source]
    tiles: int | None
    preset: str
    settings: Settings
    backbone: str
    modules: Modules = field(default_factory=Modules)


def learn_product(
    stored: Writer, manifest: Manifest, order: Order, threads: int, progress: Progress
) -> tuple[int, float]:
    """Returns the number of photos used, and the source pixels across one patch."""
    task, settings, before = order.task, order.settings, manifest.models
    known = next((product for product in manifest.products if product.name == task), None)
    tiles = order.tiles or (known.tiles if known else 1)
    if known and tiles != known.tiles:
        raise EdgeCladError(f"{task!r} was learned with --tiles {known.tiles}: to change that, forget it first")
    bench = Workbench.seeded(settings, sum(product.photos for product in manifest.products), threads, progress)

    batch = read_batch(order.photos, tiles, known, bench)
    codec = order.modules.codec(stored.blob(before.restorer) if before and before.restorer else None, bench)
    samples = {product.name: stored.samples(product.name) for product in manifest.products}
    memory = Memory(task, samples, codec, manifest.budget_bytes, bench)
    memory.admit(batch.training_views[:1], batch.check_views[:1])  # Refuses too small a budget before any training.
    replay, checks = memory.recall("replay", settings.replay_images), memory.recall("check", _CHECK_VIEWS)
    bench = replace(bench, turns=memory.turns())
    if isinstance(codec, LearningCodec):
        codec.learn(batch.training_views, replay)

    encoder_id, float_id = _encoders(stored, before, order, batch, bench)
    encoder = Encoder(stored.blob(encoder_id), threads=1)
    adapters = {product.name: stored.blob(product.adapter) for product in manifest.products}
    resumed = stored.blob(before.checkpoint) if before and settings.strategy != "gdumb" else None
    detector = order.modules.detector(encoder, resumed, adapters, bench)
    detector.learn(task, *curriculum(task, batch, replay, memory, codec, bench))
    admitted = memory.admit(by_merit(task, batch.training_views, encoder, detector, bench), batch.check_views)
    network, adapter = map(stored.add_blob, detector.export(task, batch.training_views[0]))
    checkpoint = stored.add_blob(detector.checkpoint())
    del detector, replay

    calibrator = Calibrator(stored, encoder, bench)
    others = [product for product in manifest.products if product is not known]
    products = [
        calibrator.carried_over(product, checks[product.name], network)
        for product in tracked(others, "Checking known products", len(others), progress)
    ]
    if known:
        known = calibrator.relearned(known, checks[task], network, adapter)
    products.append(_calibrated(task, known, batch, tiles, network, adapter, calibrator))

    models = Models(
        preset=order.preset,
        settings=settings,
        encoder=encoder_id,
        float_encoder=float_id,
        network=network,
        checkpoint=checkpoint,
        restorer=stored.add_blob(codec.weights()) if isinstance(codec, LearningCodec) else None,
    )
    stored.save(manifest.model_copy(update={"models": models}).with_products(products), {task: admitted})
    return len(batch.training) + len(batch.check), _patch_px(read_image(batch.training[0].source), tiles, settings)


def _encoders(
    stored: Writer, before: Models | None, order: Order, batch: Batch, bench: Workbench
) -> tuple[Digest, Digest]:
    """The one in use and the float one. The first `learn` builds them."""
    if before:
        return before.encoder, before.float_encoder
    if order.settings.detector == "pixels":
        digest = stored.add_blob(build_pixel_encoder(batch.training_views[0]))
        return digest, digest
    bench.progress("Preparing the backbone", 0, 1)
    in_use, exact = build_encoders(order.backbone, [photo.view for photo in batch.training[:3]], bench)
    bench.progress("Preparing the backbone", 1, 1)
    return stored.add_blob(in_use), stored.add_blob(exact)


def _calibrated(
    task: str, known: Product | None, batch: Batch, tiles: int, network: Digest, adapter: Digest, calibrator: Calibrator
) -> Product:
    """A known product keeps its earlier scores and looks beside the new, so that its old batches stay good."""
    scores = calibrator.scores(batch.check, network, adapter, tiles)
    product = known or Product(
        name=task,
        photos=0,
        tiles=tiles,
        looks=(),
        network=network,
        adapter=adapter,
        unit=geometric_mean(scores.values()),
        good_scores={},
    )
    good_scores = product.good_scores | {key: score / product.unit for key, score in scores.items()}
    changes = {
        "photos": product.photos + len(batch.training) + len(batch.check),
        "looks": (*product.looks, calibrator.look(batch))[-_MAX_LOOKS:],
        "good_scores": dict(list(good_scores.items())[-_MAX_GOOD_SCORES:]),
    }
    return product.model_copy(update=changes)


def _patch_px(image: Pixels, tiles: int, settings: Settings) -> float:
    area = image[tile_windows(image.shape[0], image.shape[1], tiles)[0]].size / 3
    return area**0.5 * (1 / PIX2PIX_SIDE_PX if settings.detector == "pixels" else PATCH_PX / settings.side_px)

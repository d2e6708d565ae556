"""One `learn`, from photos to the saved station."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from edge_clad.detectors.features.encoder_graph import build_encoders
from edge_clad.detectors.pixels.detector import build_pixel_encoder
from edge_clad.errors import EdgeCladError
from edge_clad.imaging.files import Pixels, read_image
from edge_clad.imaging.masks import decode_watched
from edge_clad.imaging.views import tile_windows
from edge_clad.inference.graphs import Encoder
from edge_clad.inference.referencing import add_reference, with_reference_scores
from edge_clad.learning.calibration import Calibrator
from edge_clad.learning.memory import LearningCodec, Memory
from edge_clad.learning.modules import Modules
from edge_clad.learning.order import Order
from edge_clad.learning.outliers import find_outliers
from edge_clad.learning.photos import Batch, Photo, read_photos, split
from edge_clad.learning.strategies import by_merit, curriculum
from edge_clad.learning.workbench import Workbench
from edge_clad.settings import PATCH_PX, Settings
from edge_clad.storage.database import Samples, Writer
from edge_clad.storage.manifest import Digest, Manifest, Models, Product
from edge_clad.work import tracked

_CHECK_VIEWS = 48


class Outcome(NamedTuple):
    photos_used: int
    left_out: tuple[str, ...]
    patch_px: float


def learn_product(
    stored: Writer, manifest: Manifest, samples: Samples, order: Order, modules: Modules, bench: Workbench
) -> Outcome:
    """`samples` are each known product's. `bench.settings` may ask for less than the order's, to fit the RAM."""
    task, before = order.task, manifest.models
    known = next((product for product in manifest.products if product.name == task), None)
    masks = {each.name: stored.blob(each.ignore) for each in manifest.products if each.ignore}
    masks |= {task: order.ignore} if order.ignore else {}
    photos = read_photos(order.photos, known, bench)
    codec = modules.codec(stored.blob(before.restorer) if before and before.restorer else None, bench)
    memory = Memory(task, samples, codec, manifest.budget_bytes, bench)

    encoder_id, float_id = (before.encoder, before.float_encoder) if before else _encoders(stored, order, photos, bench)
    # Now, since the float encoder is large and little else is in memory yet.
    reference = (before.reference if before else None) or add_reference(stored, float_id, order.settings, bench.threads)
    encoder = Encoder(stored.blob(encoder_id), threads=1)
    batch, left_out = _sifted(photos, order, known, encoder, masks.get(task), bench)
    del photos
    memory.admit(batch.training_views[:1], batch.check_views[:1])  # Refuses too small a budget before any training.
    replay, checks = memory.recall("replay", bench.settings.replay_images), memory.recall("check", _CHECK_VIEWS)
    # Where a tile lay is not stored, so a tiled product is trained on all of its tiles.
    tiled = {each.name for each in manifest.products if each.tiles > 1} | ({task} if order.tiles > 1 else set())
    bench = replace(bench, turns=memory.turns(), masks={name: png for name, png in masks.items() if name not in tiled})
    if isinstance(codec, LearningCodec):
        codec.learn([*batch.training_views, *batch.corrections], replay)

    adapters = {product.name: stored.blob(product.adapter) for product in manifest.products}
    resumed = stored.blob(before.checkpoint) if before and order.settings.strategy != "gdumb" else None
    detector = modules.detector(encoder, resumed, adapters, bench)
    detector.learn(task, *curriculum(task, batch, replay, memory, codec, bench))
    ranked = by_merit(task, batch.training_views, encoder, detector, bench)
    admitted = memory.admit(ranked, batch.check_views, batch.corrections)
    network, adapter = map(stored.add_blob, detector.export(task, (ranked or batch.corrections)[0]))
    models = Models(
        preset=order.preset,
        settings=order.settings,
        encoder=encoder_id,
        float_encoder=float_id,
        network=network,
        checkpoint=stored.add_blob(detector.checkpoint()),
        restorer=stored.add_blob(codec.weights()) if isinstance(codec, LearningCodec) else None,
        reference=reference,
    )
    del detector, replay

    calibrator = Calibrator(stored, encoder, bench)
    others = [product for product in manifest.products if product is not known]
    products = [
        calibrator.carried_over(product, checks[product.name], samples[product.name], network)
        for product in tracked(others, "Checking known products", len(others), bench.progress)
    ]
    ignore = stored.add_blob(masks[task]) if task in masks else None
    product = Product(name=task, tiles=order.tiles, network=network, adapter=adapter, ignore=ignore)
    if known:
        known = known.model_copy(update={"ignore": ignore})
        product = calibrator.relearned(known, known.on_models(network, adapter), checks[task], samples[task])
    manifest = manifest.model_copy(update={"models": models})
    manifest = manifest.with_products([*products, calibrator.with_batch(product, batch)])
    stored.save(with_reference_scores(stored, manifest, bench.threads), {task: admitted})
    patch_px = _patch_px(read_image(batch.training[0].source), order.tiles, order.settings)
    return Outcome(len(batch.training) + len(batch.check), left_out, patch_px)


def _sifted(
    photos: list[Photo], order: Order, known: Product | None, encoder: Encoder, mask: bytes | None, bench: Workbench
) -> tuple[Batch, tuple[str, ...]]:
    """The batch, and the names of the photos that were left out of it: outliers and confirmed defects."""
    if order.corrections:
        return Batch(photos, [], [], [], order.corrections), ()
    unfit = find_outliers(photos, encoder, decode_watched(mask) if mask else None, bench)
    unfit |= set(known.defect_scores if known else ())
    left_out = tuple(sorted(photo.name for photo in photos if photo.fingerprint in unfit))
    try:
        return split([photo for photo in photos if photo.fingerprint not in unfit], order.tiles, known, bench), left_out
    except EdgeCladError as error:
        note = f", after leaving out as outliers or confirmed defects: {', '.join(left_out)}"
        raise type(error)(f"{error}{note * bool(left_out)}") from None


def _encoders(stored: Writer, order: Order, photos: Sequence[Photo], bench: Workbench) -> tuple[Digest, Digest]:
    """The one in use and the float one."""
    if order.settings.detector == "pixels":
        digest = stored.add_blob(build_pixel_encoder(photos[0].view))
        return digest, digest
    bench.progress("Preparing the backbone", 0, 1)
    in_use, exact = build_encoders(order.backbone, [photo.view for photo in photos[:3]], bench)
    bench.progress("Preparing the backbone", 1, 1)
    return stored.add_blob(in_use), stored.add_blob(exact)


def _patch_px(image: Pixels, tiles: int, settings: Settings) -> float:
    area = image[tile_windows(image.shape[0], image.shape[1], tiles)[0]].size / 3
    return area**0.5 * (1 if settings.detector == "pixels" else PATCH_PX) / settings.view_px

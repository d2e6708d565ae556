"""The second stage: train on the batch while replaying the store, and put the batch's samples in the store."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from itertools import cycle, islice
from typing import TYPE_CHECKING

import numpy as np

from edge_clad.detectors.interface import Curriculum, Trainer
from edge_clad.detectors.registry import detector_for
from edge_clad.imaging.damage import jitter
from edge_clad.imaging.files import Pixels
from edge_clad.learning.draft import Draft
from edge_clad.learning.prepare import Batch
from edge_clad.replay.augmentation import augment
from edge_clad.replay.codecs import Codec, LearningCodec, Recalled, plain_codec
from edge_clad.replay.selection import gss_order, herding_order
from edge_clad.runtime.graphs import Encoder
from edge_clad.work import Workers, tracked

if TYPE_CHECKING:
    from edge_clad.training.run import Run

_CHECK_VIEWS = 48
_MAX_REPEATS = 6
_COPIES_PER_CORRECTION = 8


class Modules:
    """The paper's two modules, memory and detector, as the settings choose them. A benchmark may bring its own."""

    def codec(self, weights: bytes | None, run: Run) -> Codec:
        from edge_clad.detectors.pixels.scale import ScaleCodec

        return ScaleCodec(weights, run) if run.settings.replay == "scale" else plain_codec(run.settings)

    def trainer(self, encoder: Encoder, checkpoint: bytes | None, adapters: Mapping[str, bytes], run: Run) -> Trainer:
        return detector_for(run.settings).trainer(encoder, checkpoint, adapters, run)


def train(draft: Draft, batch: Batch, workers: Workers, modules: Modules | None = None) -> dict[str, list[Pixels]]:
    """Puts the batch's product on a new network. Returns each known product's check views, for calibration."""
    from edge_clad.training.run import Run

    task, models, stored, store = batch.task, draft.models, draft.stored, draft.store
    modules, photos_so_far = modules or Modules(), sum(product.photos for product in draft.before.products)
    run = Run.seeded(draft.settings, photos_so_far, workers.threads, workers.progress)
    codec = modules.codec(stored.blob(models.restorer) if models.restorer else None, run)
    # Refuses too small a budget before any training.
    store.with_batch(task, batch.training_views[:1], batch.check_views[:1], (), codec).within_budget()
    replay = store.recall(task, "replay", run.settings.replay_images, codec, run.rng)
    checks = store.recall(task, "check", _CHECK_VIEWS, codec, run.rng)
    if isinstance(codec, LearningCodec):
        codec.learn([*batch.training_views, *batch.corrections], replay, store.turns())
        draft.change_models(restorer=stored.add_blob(codec.weights()))

    adapters = {product.name: stored.blob(product.adapter) for product in draft.before.products}
    resumed = stored.blob(models.checkpoint) if models.checkpoint and run.settings.strategy != "gdumb" else None
    trainer = modules.trainer(draft.encoder, resumed, adapters, run)
    trainer.learn(plan_curriculum(draft, batch, replay, codec, run))

    ranked = _by_merit(batch, draft.encoder, trainer, run)
    draft.store = store.with_batch(task, ranked, batch.check_views, batch.corrections, codec, run.threads)
    network, adapter = map(stored.add_blob, trainer.export(task, (ranked or batch.corrections)[0]))
    draft.change_models(network=network, checkpoint=stored.add_blob(trainer.checkpoint()))
    seen = (trained := draft.trained_on(task)).union(draft.manifest.product(task).good_scores)
    photos = draft.manifest.product(task).photos + sum(photo.fingerprint not in seen for photo in batch.photos)
    trained.update(photo.fingerprint for photo in batch.training)
    record = stored.add_blob("\n".join(sorted(trained)).encode())
    draft.change_product(task, network=network, adapter=adapter, reference_score=None, trained=record, photos=photos)
    return {name: [each.view for each in recalled] for name, recalled in checks.items()}


def plan_curriculum(
    draft: Draft, batch: Batch, replay: Mapping[str, Sequence[Recalled]], codec: Codec, run: Run
) -> Curriculum:
    task, settings, store = batch.task, run.settings, draft.store
    others = {name: [each.view for each in recalled] for name, recalled in replay.items()}
    views, old = list(batch.training_views), others.pop(task, [])
    if settings.strategy == "gdumb":
        kept = store.with_batch(task, views, batch.check_views, (), codec, run.threads).within_budget()[task]
        views = [codec.decode(sample.data) for sample in kept if sample.role == "replay"][: settings.max_photos]
    elif old:
        # A handful of new views are repeated, lest the product's replayed ones drown them.
        views = views * min(max(1, len(old) // max(1, len(views))), _MAX_REPEATS) + old
    if corrections := [*batch.corrections, *store.corrections(task)]:
        # Each is one odd photo among many. Exact copies see that it passes, and shifted ones that its like do.
        count = max(len(corrections), min(_COPIES_PER_CORRECTION * len(corrections), len(views) // 2))
        copies = list(islice(cycle(corrections), count))
        views = [*views, *copies, *(jitter(view, run.rng) for view in copies)]
    if old or corrections:
        views = [views[index] for index in run.rng.permutation(len(views))]
    if kind := settings.augmentation:
        others = {name: own + [augment(view, kind, run.rng) for view in own] for name, own in others.items()}
    # Where a tile lay is not stored, so a tiled product is trained on all of its tiles.
    products = draft.manifest.products
    masks = {each.name: draft.stored.blob(each.ignore) for each in products if each.ignore and each.tiles == 1}
    return Curriculum(task, views, others, store.turns(), masks)


def _by_merit(batch: Batch, encoder: Encoder, trainer: Trainer, run: Run) -> Sequence[Pixels]:
    """The batch's views, those first that the store should keep longest. They come in random order."""
    if not (views := batch.training_views):
        return views
    if run.settings.selection == "herding" or run.settings.strategy == "icarl":
        order = herding_order(np.array(run.each("Selecting", lambda view: encoder(view).descriptor, views)))
    elif run.settings.selection == "gss":
        gradients = (trainer.gradient(batch.task, view).ravel() for view in views)
        order = gss_order(np.array(list(tracked(gradients, "Selecting", len(views), run.progress))))
    else:
        return views
    return [views[index] for index in order]

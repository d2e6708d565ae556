"""The second stage: train on the batch while replaying the store, and put the batch's samples in the store."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from edge_clad.detectors.interface import Curriculum, Trainer
from edge_clad.detectors.registry import detector_for
from edge_clad.errors import EdgeCladError
from edge_clad.imaging.files import Pixels
from edge_clad.imaging.masks import Watched, fitted
from edge_clad.imaging.views import fingerprint
from edge_clad.inference.scoring import Scorer
from edge_clad.learning.draft import Draft
from edge_clad.learning.photos import MIN_PHOTOS, Photo
from edge_clad.learning.prepare import Batch
from edge_clad.replay.augmentation import augment
from edge_clad.replay.codecs import Codec, LearningCodec, Recalled, plain_codec
from edge_clad.replay.selection import gss_order, herding_order
from edge_clad.replay.store import ReplayStore
from edge_clad.runtime.graphs import Adapter, Encoder
from edge_clad.storage.limit import require_room_to_train
from edge_clad.work import Workers, tracked

if TYPE_CHECKING:
    from edge_clad.training.run import Run

_CHECK_VIEWS = 48
_MOST_MASK_PX = 256


class Modules:
    """The paper's two modules, memory and detector, as the settings choose them. A benchmark may bring its own."""

    def codec(self, weights: bytes | None, run: Run) -> Codec:
        from edge_clad.detectors.pixels.scale import ScaleCodec

        return ScaleCodec(weights, run) if run.settings.replay == "scale" else plain_codec(run.settings)

    def trainer(self, encoder: Encoder, checkpoint: bytes | None, adapters: Mapping[str, bytes], run: Run) -> Trainer:
        return detector_for(run.settings).trainer(encoder, checkpoint, adapters, run)


@dataclass(frozen=True)
class Trained:
    """What calibration needs of training."""

    batch: Batch
    """Without the photos that proved odd."""
    checks: Mapping[str, Sequence[Pixels]]
    """The check views of the batch's product and, if the shared network has changed, of the others."""
    held_out: Callable[[int], Adapter] | None
    stand_ins: Sequence[Photo] = ()
    """If the product was started afresh from its samples: those."""

    @property
    def judged(self) -> list[Photo]:
        """The photos that set the threshold. Stored copies serve only where there are too few."""
        photos = [each for each in (self.batch.photos if self.held_out else self.batch.check) if self.can_judge(each)]
        return photos if len(photos) >= MIN_PHOTOS else [*photos, *self.stand_ins]

    def can_judge(self, photo: Photo) -> bool:
        return photo.fingerprint not in self.batch.doubtful and (photo.group is not None or not self.held_out)

    def scorer(self, scorer: Scorer, photo: Photo) -> Scorer:
        """As it would be had it never seen this part."""
        return (
            replace(scorer, adapter=self.held_out(photo.group)) if self.held_out and photo.group is not None else scorer
        )


def train(draft: Draft, batch: Batch, workers: Workers, modules: Modules | None = None) -> Trained:
    """Puts the batch's product on the newest network, which is a new one unless it has settled."""
    from edge_clad.training.run import Run

    task, models, stored, store = batch.task, draft.models, draft.stored, draft.store
    modules, photos_so_far = modules or Modules(), sum(product.photos for product in draft.before.products)
    run = Run.seeded(draft.settings, photos_so_far, workers.threads, workers.progress)
    codec = modules.codec(stored.blob(models.restorer) if models.restorer else None, run)
    _require_room(draft, batch, codec)
    is_settled = draft.is_settled(task)
    concerned = store.of_task(task) if is_settled else store
    rehearsed = store if isinstance(codec, LearningCodec) else concerned  # A codec's network never settles.
    replay = rehearsed.recall(task, "replay", run.settings.replay_images, codec, run.rng)
    checks = _check_views(concerned, task, codec, run)
    if isinstance(codec, LearningCodec):
        codec.learn([*_views(batch.training_views), *batch.corrections], replay, store.turns())
        draft.change_models(restorer=stored.add_blob(codec.weights()))

    products = [draft.manifest.product(task)] if is_settled else draft.manifest.products
    adapters = {each.name: stored.blob(each.adapter) for each in products if draft.can_resume(each)}
    own = {name: _views(recalled) for name, recalled in replay.items()}
    is_afresh = task not in adapters and bool(draft.manifest.product(task).network)
    stand_ins = _stand_ins(batch, [*own.pop(task), *checks[task]]) if is_afresh else []
    resumed = stored.blob(models.checkpoint) if models.checkpoint and run.settings.strategy != "gdumb" else None
    trainer = modules.trainer(draft.encoder, resumed, adapters, run)
    replayed = {name: views for name, views in own.items() if name in adapters}
    taught = trainer.learn(plan_curriculum(draft, batch, stand_ins, replayed, codec, run))
    batch = batch.without(taught.odd, "it scores far above the other photos, so it may show a defect")

    ranked = _by_merit(batch, draft.encoder, trainer, run)
    draft.store = store.with_batch(task, ranked, _views(batch.check_views), batch.corrections, codec, run.threads)
    network, adapter = map(
        stored.add_blob, trainer.export(task, [*ranked, *_views(batch.check_views), *batch.corrections][0])
    )
    if is_settled and network != models.network:  # Another release may export the same weights differently.
        checks = _check_views(store, task, codec, run)
    draft.change_models(network=network, checkpoint=stored.add_blob(trainer.checkpoint()))
    _note_photos(draft, batch)
    draft.change_product(
        task, network=network, adapter=adapter, reference_score=None, top_share=draft.detector.top_share
    )
    if is_afresh:
        draft.change_product(task, good_scores={})
    return Trained(batch, checks, taught.held_out, [each for each in stand_ins if each.group not in taught.odd])


def plan_curriculum(
    draft: Draft,
    batch: Batch,
    stand_ins: Sequence[Photo],
    replay: Mapping[str, Sequence[Pixels]],
    codec: Codec,
    run: Run,
) -> Curriculum:
    task, settings, store, others = batch.task, run.settings, draft.store, dict(replay)
    photos, earlier = (
        [*(batch.views if draft.detector.cross_fits else batch.training_views), *stand_ins],
        others.pop(task, []),
    )
    if settings.strategy == "gdumb":
        kept = store.with_batch(
            task, _views(batch.training_views), _views(batch.check_views), (), codec, run.threads
        ).within_budget()[task]
        earlier = [codec.decode(sample.data) for sample in kept if sample.role == "replay"][: settings.max_photos]
    if kind := settings.augmentation:
        others = {name: [*own, *(augment(view, kind, run.rng) for view in own)] for name, own in others.items()}
    # Where a tile lay is not stored, so a tiled product is trained on all of its tiles.
    framings = [draft.framing(name) for name in (task, *others) if draft.manifest.product(name).tiles == 1]
    masks = {each.product.name: each.watched(each.usual_placement) for each in framings}
    return Curriculum(
        task=task,
        views=_views(photos),
        groups=[photo.group for photo in photos],
        earlier=earlier,
        earlier_parts=len(draft.manifest.product(task).good_scores),
        corrections=[*batch.corrections, *store.corrections(task)],
        freedom=draft.framing(task).freedom,
        replay=others,
        turns=store.turns(),
        is_settled=draft.is_settled(task),
        masks={name: _small(mask) for name, mask in masks.items() if mask is not None},
        footprints={each.product.name: each.footprint for each in framings if each.footprint is not None},
    )


def _require_room(draft: Draft, batch: Batch, codec: Codec) -> None:
    """Refuse too small a budget or limit before any training."""
    store, views = draft.store, _views(batch.views)
    store.with_batch(
        batch.task, _views(batch.training_views[:1]), _views(batch.check_views[:1]), (), codec
    ).within_budget()
    if draft.manifest.limit_bytes is not None:
        sizes = [len(codec.encode(view)) for view in views[:1]] * len(views) + [each.size for each in batch.corrections]
        require_room_to_train(draft.stored, draft.manifest, sizes)


def _check_views(store: ReplayStore, task: str, codec: Codec, run: Run) -> dict[str, list[Pixels]]:
    return {name: _views(own) for name, own in store.recall(task, "check", _CHECK_VIEWS, codec, run.rng).items()}


def _stand_ins(batch: Batch, views: Sequence[Pixels]) -> list[Photo]:
    """A product whose adapter fits no network of today is learned again, from its samples and the batch."""
    first = 1 + max((photo.group for photo in batch.photos if photo.group is not None), default=-1)
    if first + len(views) < MIN_PHOTOS:
        raise EdgeCladError(f"{batch.task!r} has few samples here: update it with {MIN_PHOTOS} or more photos")
    return [Photo(None, "a sample", view, fingerprint(view, 0), group=first + at) for at, view in enumerate(views)]


def _note_photos(draft: Draft, batch: Batch) -> None:
    product, trained = draft.manifest.product(batch.task), draft.trained_on(batch.task)
    new = {photo.fingerprint for photo in batch.photos} - trained - product.good_scores.keys()
    trained.update(photo.fingerprint for photo in (batch.photos if draft.detector.cross_fits else batch.training))
    record = draft.stored.add_blob("\n".join(sorted(trained)).encode())
    draft.change_product(batch.task, trained=record, photos=product.photos + len(new))


def _views(photos: Sequence[Photo] | Sequence[Recalled]) -> list[Pixels]:
    return [each.view for each in photos]


def _small(mask: Watched) -> Watched:
    """Training fits it to a grid at every step."""
    return mask if max(mask.shape) <= _MOST_MASK_PX else fitted(mask, _MOST_MASK_PX, _MOST_MASK_PX)


def _by_merit(batch: Batch, encoder: Encoder, trainer: Trainer, run: Run) -> Sequence[Pixels]:
    """The batch's views, those first that the store should keep longest. They come in random order."""
    if not (views := _views(batch.training_views)):
        return views
    if run.settings.selection == "herding" or run.settings.strategy == "icarl":
        order = herding_order(np.array(run.each("Selecting", lambda view: encoder(view).descriptor, views)))
    elif run.settings.selection == "gss":
        gradients = (trainer.gradient(batch.task, view).ravel() for view in views)
        order = gss_order(np.array(list(tracked(gradients, "Selecting", len(views), run.progress))))
    else:
        return views
    return [views[index] for index in order]

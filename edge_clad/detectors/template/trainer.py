"""Train the shared Pix2Pix with replay, then fit the product's template, once more for each fold of its parts."""

import copy
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from edge_clad.detectors.interface import Curriculum, Taught
from edge_clad.detectors.pixels.pix2pix import Pix2Pix
from edge_clad.detectors.pixels.trainer import grid_masks
from edge_clad.detectors.template.inspecting import export_network
from edge_clad.detectors.template.painting import (
    HOLES_PX,
    PAINTED_PX,
    Painter,
    counted_cells,
    departure,
    halved,
    to_image,
)
from edge_clad.detectors.template.template import Template, fit_template, mean_of
from edge_clad.imaging.damage import varied
from edge_clad.imaging.files import Pixels
from edge_clad.imaging.masks import Watched
from edge_clad.runtime.graphs import Encoder, Floats, load_adapter
from edge_clad.settings import PIX2PIX_SIDE_PX
from edge_clad.training.export import load_weights, save_weights
from edge_clad.training.loop import train
from edge_clad.training.run import Run, watched_cells

_FOLDS = 5
_LEAST_VIEWS = 60
"""Fewer photos are stretched to so many with copies that lie and are lit a little differently."""
_DEPARTURE_RMS = 0.15
_LEAST_DEPARTURE_RMS = 0.005

# Every template was fitted to the network of its day, and thumbnails are too coarse to fit it again.
# So after the first product the network moves slowly, and the more slowly the more products rest on it.
_LATER_RATE = 0.1
_LATER_STEPS = 0.5


class _View(NamedTuple):
    pixels: Pixels
    fold: int | None


class _Example(NamedTuple):
    departure: Tensor
    is_replayed: bool


class TemplateTrainer:
    def __init__(self, encoder: Encoder, checkpoint: bytes | None, adapters: Mapping[str, bytes], run: Run) -> None:
        self._encoder, self._run, self._adapters = encoder, run, dict(adapters)
        self._is_resumed = bool(checkpoint and adapters)
        self.network = Pix2Pix(run, refines=True, side_px=PAINTED_PX, keeps_norms=self._is_resumed)
        if checkpoint:
            load_weights(self.network, checkpoint)
        self._previous = copy.deepcopy(self.network.generator).eval() if run.settings.distils else None
        self._rate = _LATER_RATE / len(adapters) if self._is_resumed else 1.0

    def learn(self, curriculum: Curriculum) -> Taught:
        run, task, self._curriculum = self._run, curriculum.task, curriculum
        views, known, cells = self._views(), self._to_widen(), self._cells(curriculum.masks.get(task))
        small = run.each("Features", lambda view: halved(self._image(task, view.pixels)).half(), views)
        folds = sorted({view.fold for view in views if view.fold is not None})

        def without(fold: int | None, items: Sequence[Tensor]) -> list[Tensor]:
            return [item for item, view in zip(items, views, strict=True) if fold is None or view.fold != fold]

        pictures = {fold: known.picture if known else mean_of(without(fold, small)) for fold in (None, *folds)}
        departures = [departure(each.float(), pictures[None], cells)[0].half() for each in small]
        rms = torch.stack([each.float().square().mean() for each in departures]).mean().sqrt()
        contrast = known.contrast if known else _DEPARTURE_RMS / rms.clamp(min=_LEAST_DEPARTURE_RMS).view(1)
        self._train([each.mul_(contrast.item()) for each in departures], contrast)
        del small, departures

        painter = Painter(self.network.generator).cpu().eval()

        @torch.no_grad()
        def paint(view: _View) -> Tensor:
            return painter(self._image(task, view.pixels), cells, pictures[view.fold], contrast)

        def fit(job: tuple[int | None, np.random.Generator]) -> bytes:
            fold, rng = job
            if not known:
                return fit_template(pictures[fold], contrast, without(fold, residuals), cells, rng).to_bytes()
            return (known.widened(own, cells, rng) if (own := without(fold, residuals)) else known).to_bytes()

        # In one block: as many small ones among the painter's passing ones, they would tear the heap apart.
        residuals = torch.empty(len(views), *paint(views[0]).shape, dtype=torch.float16).unbind()
        run.each("Painting", lambda at: residuals[at].copy_(paint(views[at])), range(len(views)))
        jobs = list(zip(pictures, run.generators(len(pictures)), strict=True))
        fitted = dict(zip(pictures, run.each("Fitting the template", fit, jobs), strict=True))
        self._adapters[task] = fitted[None]
        held_out = [load_adapter(fitted.get(fold, fitted[None])) for fold in range(_FOLDS)]
        return Taught(held_out=lambda group: held_out[group % _FOLDS])

    def step(self, batch: Sequence[_Example], rate: float) -> None:
        run = self._run
        targets = torch.cat([each.departure for each in batch]).to(run.device, torch.float32)
        targets = targets.contiguous(memory_format=torch.channels_last)
        holes = [grid_masks(run.rng.choice(HOLES_PX), run.rng, PAINTED_PX)[0] for _ in batch]
        hidden = torch.stack(holes).to(run.device)
        inputs, replayed = targets * ~hidden, [index for index, each in enumerate(batch) if each.is_replayed]
        if self._previous and replayed:
            with torch.no_grad():
                targets[replayed] = self._previous(inputs[replayed])
        self.network.step(inputs, targets, rate * self._rate, wanted=hidden)

    def gradient(self, task: str, view: Pixels) -> Floats:
        generator, template = self.network.generator.eval(), Template.from_bytes(self._adapters[task])
        cells = self._cells(self._curriculum.masks.get(task))
        target = departure(halved(self._image(task, view)), template.picture, cells)[0] * template.contrast
        hidden = grid_masks(HOLES_PX[-1], np.random.default_rng(0), PAINTED_PX)[0]
        loss = F.l1_loss(generator(target * ~hidden), target)
        return torch.autograd.grad(loss, next(generator.up[-1].parameters()))[0].numpy()

    def export(self, task: str, view: Pixels) -> tuple[bytes, bytes]:
        encoded, adapter = self._encoder(view, self._curriculum.footprints.get(task)), self._adapters[task]
        return export_network(Painter(self.network.generator), encoded, adapter, self._run.threads), adapter

    def checkpoint(self) -> bytes:
        return save_weights(self.network)

    def _views(self) -> list[_View]:
        """A copy is in its original's fold. False alarms are learned only if they are all that this `learn` is for."""
        curriculum, run = self._curriculum, self._run
        folds = (None if group is None else group % _FOLDS for group in curriculum.groups)
        views = list(map(_View, curriculum.views, folds)) or [_View(each, None) for each in curriculum.corrections]
        # A short run has no time to learn from many.
        copied = (views[at % len(views)] for at in range(min(_LEAST_VIEWS - len(views), run.settings.steps)))
        return views + [_View(varied(each.pixels, curriculum.freedom, run.rng), each.fold) for each in copied]

    def _to_widen(self) -> Template | None:
        """A known product's template. It is fitted anew only if all the parts that it rests on are given again."""
        curriculum = self._curriculum
        are_all_here = curriculum.freedom != "tile" and 0 < curriculum.earlier_parts <= curriculum.groups.count(None)
        stored = self._adapters.get(curriculum.task)
        return Template.from_bytes(stored) if stored and not are_all_here else None

    def _train(self, departures: Sequence[Tensor], contrast: Tensor) -> None:
        curriculum, run, task = self._curriculum, self._run, self._curriculum.task
        replay = {
            name: self._replayed(name, views, Template.from_bytes(self._adapters[name]).contrast)
            for name, views in curriculum.replay.items()
            if views
        }
        new = [_Example(each, False) for each in departures]
        if own := curriculum.earlier and self._replayed(task, curriculum.earlier, contrast):
            if run.settings.strategy == "gdumb":
                new = own
            else:
                replay[task] = own
        steps = max(1, round(run.settings.steps * (_LATER_STEPS if self._is_resumed else 1)))
        train(self, new, replay, steps, "Training", run, curriculum.turns)

    def _replayed(self, product: str, views: Sequence[Pixels], contrast: Tensor) -> list[_Example]:
        """As they depart from their own mean. Against the template's, all that the codec has lost would count."""
        small = [halved(self._image(product, view)) for view in views]
        picture, cells = mean_of(small), self._cells(self._curriculum.masks.get(product))
        return [_Example((departure(each, picture, cells)[0] * contrast).half(), True) for each in small]

    def _image(self, product: str, view: Pixels) -> Tensor:
        features = self._encoder(view, self._curriculum.footprints.get(product)).features
        return to_image(torch.from_numpy(features).float())

    def _cells(self, mask: Watched | None) -> Tensor:
        return counted_cells(watched_cells(mask, (PIX2PIX_SIDE_PX,) * 2, torch.device("cpu")))

"""Train the feature detector. Its features come from the very encoder that will inspect."""

import math
from collections.abc import Mapping, Sequence
from functools import cache, partial

import numpy as np
import torch
from torch import Tensor

from edge_clad.detectors.features.adapter import FITTED, Adapter
from edge_clad.detectors.features.fitting import CrossFit, View, fit_directions
from edge_clad.detectors.features.inpainting import Example, train_inpainter
from edge_clad.detectors.features.inspecting import Inspecting, export_network
from edge_clad.detectors.features.networks import MAP_CELLS, Inpainter, length
from edge_clad.detectors.features.outlining import Drawn, train_outliner
from edge_clad.detectors.features.weighing import weigh_evidence
from edge_clad.detectors.interface import ADAPTER_PREFIX, Curriculum, Taught
from edge_clad.imaging.damage import Rng, damage, varied
from edge_clad.imaging.files import Pixels
from edge_clad.imaging.views import resize
from edge_clad.runtime.graphs import Encoder, Floats, load_adapter, save_adapter
from edge_clad.training.export import load_weights, save_weights
from edge_clad.training.run import Run, watched_cells

# Few photos are stretched to so many views with copies that lie and are lit a little differently.
_LEAST_VIEWS = {"aligned": 40, "turning": 80, "frame": 48, "tile": 40}
_LEAST_COPIES = 12
_COPIES_PER_CORRECTION = 6

_LEAST_PARTS = 5
# The folds share the inpainter. Shown a photo more often, it learns it by heart, and the threshold comes out too low.
_MOST_SHOWINGS = 56

# Three tables are most of an adapter, and need few levels. Two are rounded to these shares of a good part's residual.
_EXEMPLAR_STEP, _TEMPLATE_STEP = 1.0, 0.4
_KEY_STEP = 0.12


class FeatureTrainer:
    def __init__(self, encoder: Encoder, checkpoint: bytes | None, adapters: Mapping[str, bytes], run: Run) -> None:
        self._encoder, self._run = encoder, run
        self._inpainter = Inpainter(run.settings.width)
        if checkpoint:
            load_weights(self._inpainter, checkpoint)
        self._adapters = {product: self._load(stored) for product, stored in adapters.items()}

    def learn(self, curriculum: Curriculum) -> Taught:
        run, task, self._curriculum = self._run, curriculum.task, curriculum
        pictures = self._with_copies()
        views = run.each("Features", lambda each: self._view(task, *each), pictures)
        parts = len(set(curriculum.groups) - {None})
        share = parts / (parts + curriculum.earlier_parts) if task in self._adapters else 1.0
        if task not in self._adapters:
            self._adapters[task] = Adapter(views[0].features.shape[-1], run.settings)
            fit_directions(self._adapters[task], views)
        self._adapters[task].forget_corrections()
        fit = CrossFit(self._adapters[task], views, share, run)

        # Few views have less to teach: the effort rises from three fifths to all of it at 120.
        effort = min(1, 0.6 + (len(curriculum.views) + len(curriculum.earlier)) / 300)
        self._train_inpainter(fit, math.ceil(effort * run.settings.steps))
        fit.fit_scales(self._inpainter)
        if parts >= _LEAST_PARTS:
            # Shifted copies count for whole frames, whose layout moves with every shift of the scene.
            judged = [at for at in fit.judged if at < len(curriculum.views) or curriculum.freedom == "frame"]
            weigh_evidence(fit, self._inpainter, judged, len(curriculum.views), run)

        draw = partial(self._draw_defects, fit, [pictures[at] for at in fit.judged])
        drawn = run.each("Drawing defects", draw, run.generators(math.ceil(effort * run.settings.drawn_defects)))
        train_outliner(fit.adapter.outliner, drawn, math.ceil(effort * run.settings.outliner_steps), run)
        folds, load = run.each("Packing", _packed, fit.folds()), cache(load_adapter)
        return Taught(frozenset(fit.left_out), lambda group: load(folds[group % len(folds)]))

    def gradient(self, task: str, view: Pixels) -> Floats:
        features, colours, watched, _ = self._view(task, view)
        residual, _ = self._inspecting(self._adapters[task]).read(features.float(), colours, watched)
        weight = self._inpainter.get_parameter("up.channels.3.weight")
        return torch.autograd.grad(residual.square().mean(), weight)[0].numpy()

    def export(self, task: str, view: Pixels) -> tuple[bytes, bytes]:
        stored = _packed(self._adapters[task])
        encoded = self._encoder(view, self._curriculum.footprints.get(task))
        return export_network(self._inspecting(self._load(stored)), encoded, stored, self._run.threads), stored

    def checkpoint(self) -> bytes:
        return save_weights(self._inpainter)

    def _with_copies(self) -> list[tuple[Pixels, int | None]]:
        """The new views first, each with its group. A copy is of its original's group."""
        curriculum, rng = self._curriculum, self._run.rng
        originals = list(zip(curriculum.views, curriculum.groups, strict=True))
        count = max(_LEAST_COPIES, _LEAST_VIEWS[curriculum.freedom] - len(originals)) if originals else 0
        # A short run has no time to learn from many.
        copied = [originals[index % len(originals)] for index in range(min(count, self._run.settings.steps))]
        # Exact copies see that a correction passes, and varied ones that its like do.
        corrections = [(view, None) for view in curriculum.corrections] * (_COPIES_PER_CORRECTION // 2)
        copies = [(varied(view, curriculum.freedom, rng), group) for view, group in (*copied, *corrections)]
        return [*originals, *corrections, *copies]

    def _view(self, product: str, picture: Pixels, group: int | None = None) -> View:
        encoded = self._encoder(picture, self._curriculum.footprints.get(product))
        features = torch.from_numpy(encoded.features)
        watched = watched_cells(self._curriculum.masks.get(product), features.shape[1:3], features.device)
        return View(features.half(), torch.from_numpy(encoded.colours), watched, group)

    def _train_inpainter(self, fit: CrossFit, steps: int) -> None:
        curriculum, run, task = self._curriculum, self._run, self._curriculum.task

        @torch.no_grad()
        def replayed(item: tuple[str, Pixels]) -> Example:
            adapter, view = self._adapters[item[0]], self._view(*item)
            patches = adapter.patches(view.features.float(), view.colours)
            draft = adapter.coordinates(adapter.draft(patches, adapter.nearest(patches)))
            return Example(item[0], draft.half(), patches.coordinates.half())

        owned = [(name, view) for name, own in {**curriculum.replay, task: curriculum.earlier}.items() for view in own]
        replay: dict[str, list[Example]] = {}
        for example in run.each("Replay", replayed, owned):
            replay.setdefault(example.product, []).append(example)
        own = replay.pop(task, [])
        if run.settings.strategy != "gdumb" or not own:
            own += [Example(task, *each) for each in run.each("Drafts", fit.draft_and_target, range(len(fit.views)))]
        if not curriculum.earlier and curriculum.views:
            steps = min(steps, math.ceil(_MOST_SHOWINGS * len(curriculum.views) / (run.settings.batch_size / 2)))
        train_inpainter(self._inpainter, self._adapters, curriculum, own, replay, steps, run)

    @torch.no_grad()
    def _draw_defects(self, fit: CrossFit, pictures: Sequence[tuple[Pixels, int | None]], rng: Rng) -> Drawn:
        (picture, group), (donor, _) = (pictures[index] for index in rng.integers(len(pictures), size=2))
        damaged, marks = damage(picture, donor, rng)
        features, colours, watched, _ = self._view(self._curriculum.task, damaged)
        model = self._inspecting(fit.adapter_for(group))
        raw, residuals = model.read(features.float(), colours, watched)
        cells = MAP_CELLS * raw.shape[1], MAP_CELLS * raw.shape[2]
        marked = resize(marks, *cells) * np.kron(
            watched[0, ..., 0].numpy(), np.ones((MAP_CELLS, MAP_CELLS), np.float32)
        )
        return Drawn(model.for_outliner(raw, length(residuals.surface)).half(), torch.from_numpy(marked)[None, None])

    def _inspecting(self, adapter: Adapter) -> Inspecting:
        return Inspecting(self._inpainter, adapter, self._run.settings.side_px)

    def _load(self, stored: bytes) -> Adapter:
        weights = {
            key.removeprefix(ADAPTER_PREFIX): torch.from_numpy(each) for key, each in load_adapter(stored).items()
        }
        adapter = Adapter(len(weights["mean"]), self._run.settings)
        for name in FITTED:
            setattr(adapter, name, weights[name])
        adapter.load_state_dict(weights)
        return adapter


def _packed(adapter: Adapter) -> bytes:
    def usual_residual(whitening: Tensor) -> Tensor:
        return 1 / (whitening.norm(dim=1) * len(whitening) ** 0.5)

    steps = {
        "keys": torch.tensor(_KEY_STEP),
        "exemplars": _EXEMPLAR_STEP * usual_residual(adapter.whitening),
        "templates": _TEMPLATE_STEP * (usual_residual(adapter.layout_whitening) * adapter.layout_scale).flatten(),
    }
    arrays, steps_by_name = (
        {ADAPTER_PREFIX + name: each.numpy() for name, each in own.items()} for own in (adapter.state_dict(), steps)
    )
    return save_adapter(arrays, steps_by_name)

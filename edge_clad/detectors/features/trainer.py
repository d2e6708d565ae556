"""Train the feature detector. Its features come from the very encoder that will inspect."""

import math
from collections.abc import Iterator, Mapping, Sequence
from functools import partial

import safetensors.torch
import torch
from torch import Tensor

from edge_clad.detectors.features.inpainting import train_inpainter
from edge_clad.detectors.features.networks import MAP_CELLS, Adapter, Inpainter, Inspecting
from edge_clad.detectors.features.outlining import Drawn, train_outliner
from edge_clad.detectors.interface import Curriculum
from edge_clad.imaging.damage import Rng, damage, jitter
from edge_clad.imaging.files import Pixels
from edge_clad.imaging.views import resize
from edge_clad.runtime.graphs import Encoder, Floats, Network, load_adapter
from edge_clad.training.export import export_graph, load_weights, require_parity, save_weights
from edge_clad.training.run import Run, watched_cells

_PREFIX = "adapter."

# The directions are fitted on this many views, which are the only full features ever held at once.
_FITTED_VIEWS = 64


class FeatureTrainer:
    def __init__(self, encoder: Encoder, checkpoint: bytes | None, adapters: Mapping[str, bytes], run: Run) -> None:
        self._encoder, self._run = encoder, run
        self._inpainter = Inpainter(run.settings.width).to(run.device)
        if checkpoint:
            load_weights(self._inpainter, checkpoint)
        self._stored = adapters
        self._adapters: dict[str, Adapter] = {}

    def learn(self, curriculum: Curriculum) -> None:
        run, task, views, mask = self._run, curriculum.task, curriculum.views, curriculum.masks.get(curriculum.task)
        # Few views have less to teach: the effort rises from two fifths to all of it at 120.
        effort, settings = min(1, 0.4 + len(views) / 200), run.settings
        steps, drawn_defects, outliner_steps = (
            math.ceil(effort * most) for most in (settings.steps, settings.drawn_defects, settings.outliner_steps)
        )
        self._adapters = {product: self._load(stored) for product, stored in self._stored.items()}
        # Few photos are stretched with shifted copies, or the network would learn them by heart.
        views = [*views, *(jitter(views[i % len(views)], run.rng) for i in range(len(views), _FITTED_VIEWS))]

        grids = run.each("Fitting directions", lambda view: self._features(view).half(), views[:_FITTED_VIEWS])
        adapter = self._fit_directions(task, mask, grids)
        grids = [_coordinates(adapter, grid) for grid in grids]

        def coordinates(item: tuple[str, Pixels]) -> Tensor:
            return _coordinates(self._adapters[item[0]], self._features(item[1]))

        grids += run.each("Features", coordinates, [(task, view) for view in views[_FITTED_VIEWS:]])
        owned = [(product, view) for product, its_views in curriculum.replay.items() for view in its_views]
        replayed: dict[str, list[Tensor]] = {}
        for (product, _), grid in zip(owned, run.each("Replay", coordinates, owned), strict=True):
            replayed.setdefault(product, []).append(grid)
        train_inpainter(self._inpainter, self._adapters, curriculum, grids, replayed, steps, run)
        del grids, replayed

        draw = partial(self._draw_defects, task, mask, views)
        drawn = run.each("Drawing defects", draw, run.generators(drawn_defects))
        train_outliner(adapter, drawn, outliner_steps, run)

    def gradient(self, task: str, view: Pixels) -> Floats:
        adapter = self._adapters[task]
        residual = adapter.residual(adapter.project(self._features(view).to(adapter.mean)), self._inpainter)
        weight = self._inpainter.get_parameter("up.channels.3.weight")
        return torch.autograd.grad(residual.square().mean(), weight)[0].cpu().numpy()

    def export(self, task: str, view: Pixels) -> tuple[bytes, bytes]:
        weights = self._adapters[task].state_dict(prefix=_PREFIX)
        stored = safetensors.torch.save({name: weight.cpu().half().contiguous() for name, weight in weights.items()})
        model = Inspecting(self._inpainter, self._load(stored), self._run.settings.side_px).cpu()
        features = self._features(view)
        inputs = {"features": features, "watched": torch.ones_like(features[..., :1])}
        graph = export_graph(model, inputs, ["anomaly_map"], free_axes=(1, 2), open_prefix=_PREFIX)
        exported = Network(graph, self._run.threads)(features.numpy(), load_adapter(stored))
        require_parity("inpainter", exported, model(**inputs))
        return graph, stored

    def checkpoint(self) -> bytes:
        return save_weights(self._inpainter)

    def _features(self, view: Pixels) -> Tensor:
        return torch.from_numpy(self._encoder(view).features)

    def _load(self, stored: bytes) -> Adapter:
        weights = {name.removeprefix(_PREFIX): weight for name, weight in safetensors.torch.load(stored).items()}
        adapter = Adapter(len(weights["mean"]), self._run.settings)
        adapter.load_state_dict(weights)
        return adapter.to(self._run.device)

    def _fit_directions(self, task: str, mask: bytes | None, grids: Sequence[Tensor]) -> Adapter:
        def patches() -> Iterator[Tensor]:
            return (grid[watched_cells(mask, *grid.shape[1:3], grid.device)[..., 0] > 0] for grid in grids)

        channels, count = grids[0].shape[-1], sum(map(len, patches()))
        mean = torch.stack([each.float().sum(0) for each in patches()]).sum(0) / count
        covariance = torch.zeros(channels, channels)
        for each in patches():
            centred = each - mean
            covariance.addmm_(centred.T, centred, alpha=1 / count)
        known = self._adapters.get(task)
        adapter = self._adapters[task] = known or Adapter(channels, self._run.settings).to(self._run.device)
        variances, directions = (each[..., -adapter.directions.shape[1] :] for each in torch.linalg.eigh(covariance))
        if known:
            # Orthogonal Procrustes: turn the new directions onto the old, so that the trained layers still fit.
            left, _, right = torch.linalg.svd(directions.T @ known.directions.cpu())
            directions = directions @ left @ right
        adapter.mean.copy_(mean)
        adapter.directions.copy_(directions)
        adapter.spread.copy_(variances.mean().sqrt())
        adapter.whitening.copy_(torch.eye(len(variances)))
        adapter.outside_gain.fill_(1)
        return adapter

    def _draw_defects(self, task: str, mask: bytes | None, views: Sequence[Pixels], rng: Rng) -> Drawn:
        adapter = self._adapters[task]
        view, donor = (views[index] for index in rng.integers(len(views), size=2))
        damaged, marks = damage(jitter(view, rng), donor, rng)
        with torch.no_grad():
            residual = adapter.residual(adapter.project(self._features(damaged).to(adapter.mean)), self._inpainter)
        rows, columns = residual.shape[1:3]
        cells = MAP_CELLS * rows, MAP_CELLS * columns
        marked = torch.from_numpy(resize(marks, *cells)) * watched_cells(mask, *cells, residual.device)[0, ..., 0].cpu()
        return Drawn((residual * watched_cells(mask, rows, columns, residual.device)).half().cpu(), marked[None, None])


def _coordinates(adapter: Adapter, features: Tensor) -> Tensor:
    return adapter.project(features.to(adapter.mean))[..., :-1].half().cpu()

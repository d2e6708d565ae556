"""The feature detector. Its features come from the very encoder that will inspect."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import chain, islice

import safetensors.torch
import torch
from torch import Tensor

from edge_clad.imaging.damage import damage, jitter
from edge_clad.imaging.files import Pixels
from edge_clad.imaging.views import resize
from edge_clad.inference.graphs import Encoder, Network, load_adapter
from edge_clad.learning.export import export_graph, load_weights, require_parity, save_weights
from edge_clad.learning.features.inpainting import train_inpainter
from edge_clad.learning.features.networks import MAP_CELLS, Adapter, Inpainter, Inspecting
from edge_clad.learning.features.outlining import Drawn, train_outliner
from edge_clad.learning.loop import Workbench
from edge_clad.parallel import ordered_map
from edge_clad.progress import tracked

_PREFIX = "adapter."

# The directions are fitted on this many views, which are the only full features ever held at once.
_FITTED_VIEWS = 64


class FeatureDetector:
    def __init__(
        self, encoder: Encoder, checkpoint: bytes | None, adapters: Mapping[str, bytes], bench: Workbench
    ) -> None:
        self._encoder, self._bench = encoder, bench
        self._inpainter = Inpainter(bench.settings.width).to(bench.device)
        if checkpoint:
            load_weights(self._inpainter, checkpoint)
        self._stored = adapters
        self._adapters: dict[str, Adapter] = {}

    def learn(self, task: str, views: Sequence[Pixels], replay: Mapping[str, Sequence[Pixels]]) -> None:
        bench = self._bench
        self._adapters = {product: self._load(self._stored[product]) for product in replay}
        # Few photos are stretched with shifted copies, or the network would learn them by heart.
        views = [
            *views,
            *(jitter(views[index % len(views)], bench.rng) for index in range(len(views), _FITTED_VIEWS)),
        ]
        everything = [*views, *chain(*replay.values())]
        features = self._run("Features", lambda index: self._features(everything[index]), len(everything))

        fitted = [grid.half() for grid in islice(features, _FITTED_VIEWS)]
        earlier = [self._features(view).half() for view in replay.get(task, ())[:_FITTED_VIEWS]]
        adapter = self._fit_directions(task, fitted + earlier)
        new = [
            _coordinates(adapter, grid) for grid in chain(fitted, islice(features, len(views) - len(fitted)))
        ]
        del fitted, earlier
        replayed = {
            product: [
                _coordinates(self._adapters[product], grid) for grid in islice(features, len(its_views))
            ]
            for product, its_views in replay.items()
        }
        next(features, None)
        train_inpainter(self._inpainter, self._adapters, task, new, replayed, bench)
        del new, replayed
        train_outliner(adapter, self._drawn_defects(adapter, [*views, *replay.get(task, ())]), bench)

    def export(self, task: str, view: Pixels) -> tuple[bytes, bytes]:
        stored = safetensors.torch.save(
            {
                name: weight.cpu().half().contiguous()
                for name, weight in self._adapters[task].state_dict(prefix=_PREFIX).items()
            }
        )
        model, features = Inspecting(self._inpainter, self._load(stored)).cpu(), self._features(view)
        graph = export_graph(
            model, {"features": features}, ["anomaly_map"], free_axes=(1, 2), open_prefix=_PREFIX
        )
        exported = Network(graph, self._bench.threads)(features.numpy(), load_adapter(stored))
        require_parity("inpainter", exported, model(features))
        return graph, stored

    def checkpoint(self) -> bytes:
        return save_weights(self._inpainter)

    def _features(self, view: Pixels) -> Tensor:
        return torch.from_numpy(self._encoder(view).features)

    def _run(self, stage: str, work: Callable[[int], Tensor], count: int) -> Iterator[Tensor]:
        return tracked(
            ordered_map(work, range(count), self._bench.threads), stage, count, self._bench.progress
        )

    def _load(self, stored: bytes) -> Adapter:
        weights = {
            name.removeprefix(_PREFIX): weight for name, weight in safetensors.torch.load(stored).items()
        }
        adapter = Adapter(len(weights["mean"]), self._bench.settings)
        adapter.load_state_dict(weights)
        return adapter.to(self._bench.device)

    def _fit_directions(self, task: str, grids: Sequence[Tensor]) -> Adapter:
        channels, count = grids[0].shape[-1], sum(grid[..., 0].numel() for grid in grids)
        mean = torch.stack([grid.float().sum((0, 1, 2)) for grid in grids]).sum(0) / count
        covariance = torch.zeros(channels, channels)
        for grid in grids:
            centred = grid.view(-1, channels) - mean
            covariance.addmm_(centred.T, centred, alpha=1 / count)
        known = self._adapters.get(task)
        adapter = self._adapters[task] = known or Adapter(channels, self._bench.settings).to(
            self._bench.device
        )
        variances, directions = (
            each[..., -adapter.directions.shape[1] :] for each in torch.linalg.eigh(covariance)
        )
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

    def _drawn_defects(self, adapter: Adapter, views: Sequence[Pixels]) -> list[Drawn]:
        bench, count = self._bench, self._bench.settings.drawn_defects
        rngs, masks = bench.rng.spawn(count), {}

        def damaged_features(index: int) -> Tensor:
            view, donor = (views[each] for each in rngs[index].integers(len(views), size=2))
            damaged, masks[index] = damage(jitter(view, rngs[index]), donor, rngs[index])
            return self._features(damaged)

        drawn = []
        for index, features in enumerate(self._run("Drawing defects", damaged_features, count)):
            with torch.no_grad():
                residual = adapter.residual(adapter.project(features.to(bench.device)), self._inpainter)
            mask = resize(masks.pop(index), MAP_CELLS * features.shape[1], MAP_CELLS * features.shape[2])
            drawn.append(Drawn(residual.half().cpu(), torch.from_numpy(mask)[None, None]))
        return drawn


def _coordinates(adapter: Adapter, features: Tensor) -> Tensor:
    return adapter.project(features.to(adapter.mean))[..., :-1].half().cpu()

"""Work out all that an adapter holds in closed form, and the same again without each fold of the photos.

A photo is always judged by the adapter of its fold, which has never seen it, nor any copy of it. So every photo
shows how a new good part would fare, and still counts for the model.
"""

import copy
from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from edge_clad.detectors.features.adapter import EXEMPLAR_LEVELS, EXEMPLAR_TABLES, Adapter, Patches, Residuals
from edge_clad.detectors.features.clustering import Means, cluster
from edge_clad.detectors.features.networks import Inpainter, length, pooled
from edge_clad.training.run import Run
from edge_clad.work import Out

_FOLDS = 10
_TEMPLATES = 24
_TEMPLATE_RIDGE = 0.3
# So many views are enough for a covariance.
_COVARIANCE_VIEWS = 64
# Added to each direction's variance, in units of the mean, so that quiet directions are not blown up.
_SHRINKAGE = 0.5
# An update adds exemplars of its own. The earlier ones are merged once there are so many times the usual number.
_MOST_GROWTH = 1.5


class View(NamedTuple):
    features: Tensor
    """float16."""
    colours: Tensor
    watched: Tensor
    group: int | None
    """Views of one part share it. A view that has none is in every fold's adapter, and is never judged."""


def fit_directions(adapter: Adapter, views: Sequence[View]) -> None:
    rows = [view.features[view.watched[..., 0] > 0] for view in views[:_COVARIANCE_VIEWS]]
    count = sum(map(len, rows))
    adapter.mean = torch.stack([each.float().sum(0) for each in rows]).sum(0) / count
    covariance = sum((centred := each - adapter.mean).T @ centred for each in rows) / count
    variances, directions = (
        each.flip(-1)[..., : adapter.directions.shape[1]] for each in torch.linalg.eigh(covariance)
    )
    adapter.directions, adapter.spread = directions.contiguous(), variances.mean().sqrt()[None]


class CrossFit:
    def __init__(self, adapter: Adapter, views: Sequence[View], share: float, run: Run) -> None:
        """`share` is how much these views weigh against what the adapter holds already: 1 for a new product."""
        self.adapter, self.views, self._share, self._run = adapter, views, share, run
        self._earlier = _twin(adapter) if share < 1 else None
        if self._earlier:
            _merge_exemplars(self._earlier, round(_MOST_GROWTH * run.settings.exemplars))
        self.left_out: set[int] = set()
        """Groups that count for nothing."""
        self._folds = {self._fold(view): _twin(adapter) for view in views}
        self._folds[None] = adapter
        self._variability = [torch.ones(int((view.watched > 0).sum()), 1) for view in views]
        self._layouts: dict[int, Tensor] = {}

        keys = self._each("Choosing exemplars", lambda at: self._rows(at)[:, : -len(adapter.mean) - 4].clone(), True)
        count = round(run.settings.exemplars * (1 if share == 1 else min(max(share, 0.2), 0.75)))
        self._members = cluster(torch.cat(keys), count).split([len(each) for each in keys])
        del keys
        self._place_exemplars()
        self._match()

    @property
    def judged(self) -> list[int]:
        """The views that count, and that a fold's adapter has not seen, if there are any."""
        counted = self._counted()
        return [at for at in counted if self.views[at].group is not None] or counted

    def folds(self) -> list[Adapter]:
        """A group's adapter is at its number, modulo their count."""
        return [self._folds.get(fold, self.adapter) for fold in range(_FOLDS)]

    def adapter_for(self, group: int | None) -> Adapter:
        return self._folds[None if group is None else group % _FOLDS]

    @torch.no_grad()
    def draft_and_target(self, at: int) -> tuple[Tensor, Tensor]:
        adapter, patches = self.adapter_for(self.views[at].group), self._patches(at)
        return adapter.coordinates(adapter.draft(patches, self._nearest[at])).half(), patches.coordinates.half()

    def leave_out(self, groups: Collection[int]) -> None:
        self.left_out |= set(groups)
        self._place_exemplars()
        self._match()

    def fit_scales(self, inpainter: Inpainter) -> None:
        """Whiten the residuals that the trained inpainter leaves, and note where good parts vary."""
        sample = self.judged[:: 1 + len(self.judged) // _COVARIANCE_VIEWS]

        def moments(at: int) -> tuple[Tensor, Tensor]:
            surface, _, layout = self._residuals(at, inpainter)
            rows = surface[self.views[at].watched[..., 0] > 0]
            return rows.T @ rows / len(rows), layout

        found = dict(zip(sample, self._run.each("Fitting scales", torch.no_grad()(moments), sample), strict=True))
        for fold, adapter in self._folds.items():
            seen = [each for at, each in found.items() if fold is None or self._fold(self.views[at]) != fold]
            self._whiten(adapter, *zip(*seen or found.values(), strict=True))
        del found

        def lengths(at: int) -> Tensor:
            view = self.views[at]
            residual = self._residuals(at, inpainter).surface @ self.adapter_for(view.group).whitening
            return (length(residual) / view.watched)[view.watched[..., 0] > 0].clamp(0.5, 2)

        for at, each in zip(self.judged, self._each("Measuring good parts", lengths), strict=True):
            self._variability[at] = each
        usual = torch.cat([self._variability[at] for at in sample]).quantile(0.9)[None]
        for adapter in self._folds.values():
            adapter.usual = self._mixed("usual", usual)
        self._place_exemplars()

    def _whiten(self, adapter: Adapter, covariances: Sequence[Tensor], layouts: Sequence[Tensor]) -> None:
        adapter.whitening = self._whitening("whitening", sum(covariances[1:], covariances[0]) / len(covariances))
        layout = torch.cat(list(layouts))
        rows = layout.flatten(0, 2)
        adapter.layout_whitening = self._whitening("layout_whitening", rows.T @ rows / len(rows))
        energy = pooled(length(layout @ adapter.layout_whitening).square().mean(0, keepdim=True))
        adapter.layout_scale = self._mixed("layout_scale", (energy + 0.1).sqrt())

    def _whitening(self, name: str, covariance: Tensor) -> Tensor:
        identity = torch.eye(len(covariance))
        shrunk = covariance + (_SHRINKAGE * covariance.diagonal().mean() + 1e-9) * identity
        shrunk *= torch.linalg.solve(shrunk, covariance).trace().clamp(min=1e-3)  # To a mean squared length of 1.
        if self._earlier:
            root = torch.linalg.inv(self._earlier.get_buffer(name))
            shrunk = torch.lerp(root.T @ root, shrunk, self._share)
        return torch.linalg.solve_triangular(torch.linalg.cholesky(shrunk), identity, upper=False).T.contiguous()

    def _mixed(self, name: str, new: Tensor) -> Tensor:
        return torch.lerp(self._earlier.get_buffer(name), new, self._share) if self._earlier else new

    def _place_exemplars(self) -> None:
        means = Means(self._members, map(self._rows, range(len(self.views))))
        channels = len(self.adapter.mean)
        for fold, adapter in self._folds.items():
            rows = means.without((at, self._rows(at)) for at in self._unseen_by(fold))
            keys, centred, colours, variability = rows.split([rows.shape[1] - channels - 4, channels, 3, 1], 1)
            exemplars = (centred * EXEMPLAR_LEVELS).round().clamp(-127, 127)
            for name, table in zip(EXEMPLAR_TABLES, (keys, exemplars, colours, variability), strict=True):
                earlier = [self._earlier.get_buffer(name)] if self._earlier else []
                setattr(adapter, name, torch.cat([*earlier, table]))

    def _match(self) -> None:
        """Find each view's exemplars, and with their help the templates."""

        def match(at: int) -> Tensor:
            adapter, patches = self.adapter_for(self.views[at].group), self._patches(at)
            nearest = adapter.nearest(patches)
            colours = adapter.relit(patches, adapter.exemplar_colours[nearest].mean(3), self.views[at].watched)
            self._layouts[at] = adapter.layout_of(patches, colours)
            return nearest

        self._nearest = self._each("Matching patches", match, True)
        layouts = [self._layouts[at].view(1, -1) for at in range(len(self.views))]
        count = _TEMPLATES // 2 if self._earlier else _TEMPLATES
        means = Means(cluster(torch.cat(layouts), count).split(1), layouts)
        earlier = [_earlier_templates(self._earlier)] if self._earlier else []
        for fold, adapter in self._folds.items():
            templates = torch.cat([*earlier, means.without((at, layouts[at]) for at in self._unseen_by(fold))])
            adapter.layout_mean = templates.mean(0).view_as(self._layouts[0])
            adapter.templates = templates - templates.mean(0)
            products = adapter.templates @ adapter.templates.T
            ridge = _TEMPLATE_RIDGE * products.diagonal().mean() + 1
            adapter.layout_solver = torch.linalg.inv(products + ridge * torch.eye(len(products)))

    def _residuals(self, at: int, inpainter: Inpainter) -> Residuals:
        view = self.views[at]
        return self.adapter_for(view.group).residuals(self._patches(at), self._nearest[at], view.watched, inpainter)

    def _patches(self, at: int) -> Patches:
        return self.adapter.patches(self.views[at].features.float(), self.views[at].colours)

    def _rows(self, at: int) -> Tensor:
        """For each patch that counts: its key, its features, its colour and its variability."""
        patches = self._patches(at)
        grid = torch.cat([self.adapter.keys_of(patches), patches.centred, patches.colours], -1)
        return torch.cat([grid[self.views[at].watched[..., 0] > 0], self._variability[at]], 1)

    def _each(self, stage: str, work: Callable[[int], Out], of_all: bool = False) -> list[Out]:
        return self._run.each(stage, torch.no_grad()(work), range(len(self.views)) if of_all else self.judged)

    def _counted(self) -> list[int]:
        return [at for at, view in enumerate(self.views) if view.group not in self.left_out]

    def _unseen_by(self, fold: int | None) -> list[int]:
        held_out = [at for at, view in enumerate(self.views) if fold is not None and self._fold(view) == fold]
        return np.union1d(held_out, np.setdiff1d(range(len(self.views)), self._counted())).astype(int).tolist()

    @staticmethod
    def _fold(view: View) -> int | None:
        return None if view.group is None else view.group % _FOLDS


def _twin(adapter: Adapter) -> Adapter:
    """It shares the trained weights, and may be given tables of its own."""
    twin = copy.copy(adapter)
    twin._buffers = dict(adapter._buffers)
    return twin


def _merge_exemplars(adapter: Adapter, count: int) -> None:
    members = cluster(adapter.keys, count)
    for name in EXEMPLAR_TABLES:
        setattr(adapter, name, Means([members], [adapter.get_buffer(name)]).without(()))
    adapter.exemplars = adapter.exemplars.round()


def _earlier_templates(adapter: Adapter) -> Tensor:
    templates = adapter.templates + adapter.layout_mean.view(1, -1)
    return Means([cluster(templates, round(_MOST_GROWTH * _TEMPLATES))], [templates]).without(())

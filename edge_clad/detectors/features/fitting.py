"""Work out all that an adapter holds in closed form, and the same again without each fold of the photos.

A photo is always judged by the adapter of its fold, which has never seen it, nor any copy of it. So every photo
shows how a new good part would fare, and still counts for the model.
"""

import copy
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from functools import reduce
from typing import NamedTuple

import torch
from torch import Tensor

from edge_clad.detectors.features.adapter import EXEMPLAR_TABLES, Adapter, Patches, Residuals
from edge_clad.detectors.features.clustering import cluster, means, merged, summed
from edge_clad.detectors.features.networks import Inpainter, length, pooled
from edge_clad.training.run import Run
from edge_clad.work import In, Out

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
        self.residuals: dict[int, Residuals] = {}
        """Of the judged views, once the scales are fitted. The surface's is whitened, and given by its length."""
        self._folds = {self._fold(view): _twin(adapter) for view in views} | {None: adapter}
        self._sample: dict[int, Residuals] = {}
        self._variability = [torch.ones(int((view.watched > 0).sum()), 1) for view in views]

        everything = range(len(views))
        keys = self._each("Choosing exemplars", lambda at: self._counting(at, self._keys(at)), everything)
        self._clusters = round(run.settings.exemplars * (1 if share == 1 else min(max(share, 0.2), 0.75)))
        self._members = cluster(torch.cat(keys), self._clusters).split([len(each) for each in keys])
        del keys
        self._place_exemplars()
        self._nearest, self._layouts = zip(*self._each("Matching patches", self._match, everything), strict=True)
        self._place_templates()

    @property
    def judged(self) -> list[int]:
        """The views that count, and that a fold's adapter has not seen, if there are any."""
        counted = [at for at, view in enumerate(self.views) if view.group not in self.left_out]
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

    def fit_scales(self, inpainter: Inpainter) -> None:
        """Whiten the residuals that the trained inpainter leaves, and note where good parts vary."""
        judged = self.judged
        sample = judged[:: 1 + len(judged) // _COVARIANCE_VIEWS]

        def unwhitened(at: int) -> Residuals:
            view = self.views[at]
            own = self.adapter_for(view.group).residuals(self._patches(at), self._nearest[at], view.watched, inpainter)
            return own._replace(surface=own.surface.half())

        def measured(at: int) -> Residuals:
            own = self._sample.get(at) or unwhitened(at)
            return own._replace(surface=length(own.surface.float() @ self.adapter_for(self.views[at].group).whitening))

        self._sample = dict(zip(sample, self._each("Fitting scales", unwhitened, sample), strict=True))
        self._whiten()
        residuals = dict(zip(judged, self._each("Measuring good parts", measured, judged), strict=True))
        for at, own in residuals.items():
            self._variability[at] = self._counting(at, own.surface / self.views[at].watched).clamp(0.5, 2)
        usual = torch.cat([self._variability[at] for at in sample]).quantile(0.9)[None]
        for adapter in self._folds.values():
            adapter.usual = self._mixed("usual", usual)
        self._place_variability()
        for at, own in residuals.items():
            allowance = self.adapter_for(self.views[at].group).allowance(self._nearest[at])
            self.residuals[at] = own._replace(surface=own.surface / allowance)

    def leave_out(self, groups: Collection[int]) -> None:
        """Once the scales are fitted."""
        self.left_out |= set(groups)
        self._place_exemplars()
        self._place_templates()
        self._whiten()

    def _whiten(self) -> None:
        sample = {at: own for at, own in self._sample.items() if self.views[at].group not in self.left_out}

        def moments(fold: int | None) -> Tensor:
            rows = (self._counting(at, sample[at].surface).float() for at in self._in_fold(fold) if at in sample)
            return sum((each.T @ each / len(each) for each in rows), torch.zeros_like(self.adapter.whitening))

        def whiten(fold: int | None) -> None:
            adapter = self._folds[fold]
            seen = [at for at in sample if fold is None or self._fold(self.views[at]) != fold]
            adapter.whitening = self._whitening(
                "whitening", (totals[fold] if seen else totals[None]) / len(seen or sample)
            )
            layout = torch.cat([sample[at].layout for at in seen or sample])
            rows = layout.flatten(0, 2)
            adapter.layout_whitening = self._whitening("layout_whitening", rows.T @ rows / len(rows))
            energy = pooled(length(layout @ adapter.layout_whitening).square().mean(0, keepdim=True))
            adapter.layout_scale = self._mixed("layout_scale", (energy + 0.1).sqrt())

        totals = dict(_without_each(self._of_folds("Fitting scales", moments)))
        self._of_folds("Fitting scales", whiten)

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

    def _sum_up(self, fold: int | None) -> Tensor:
        """The keys, features and colours of the fold's own patches, by cluster."""

        def rows(at: int) -> Tensor:
            patches = self._patches(at)
            return self._counting(at, torch.cat([self.adapter.keys_of(patches), patches.centred, patches.colours], -1))

        width = self.adapter.key_width + len(self.adapter.mean) + 3
        return summed(self._clusters, width, ((self._members[at], rows(at)) for at in self._in_fold(fold)))

    def _place_exemplars(self) -> None:
        for fold, sums in _without_each(self._of_folds("Choosing exemplars", self._sum_up)):
            tables = means(sums).split([self.adapter.key_width, len(self.adapter.mean), 3], 1)
            for name, table in zip(EXEMPLAR_TABLES, tables, strict=False):
                self._place(fold, name, table)
        self._place_variability()

    def _place_variability(self) -> None:
        for fold, sums in self._by_fold(self._clusters, self._members, self._variability):
            self._place(fold, "exemplar_variability", means(sums))

    def _place(self, fold: int | None, name: str, table: Tensor) -> None:
        earlier = [self._earlier.get_buffer(name)] if self._earlier else []
        setattr(self._folds[fold], name, torch.cat([*earlier, table]))

    def _match(self, at: int) -> tuple[Tensor, Tensor]:
        """The view's exemplars and, with their help, its layout."""
        adapter, patches = self.adapter_for(self.views[at].group), self._patches(at)
        nearest = adapter.nearest(patches)
        colours = adapter.relit(patches, adapter.exemplar_colours[nearest].mean(3), self.views[at].watched)
        return nearest, adapter.layout_of(patches, colours)

    def _place_templates(self) -> None:
        layouts, count = [each.view(1, -1) for each in self._layouts], _TEMPLATES // 2 if self._earlier else _TEMPLATES
        earlier = [_earlier_templates(self._earlier)] if self._earlier else []
        for fold, sums in self._by_fold(count, cluster(torch.cat(layouts), count).split(1), layouts):
            adapter, templates = self._folds[fold], torch.cat([*earlier, means(sums)])
            adapter.layout_mean = templates.mean(0).view_as(self._layouts[0])
            adapter.templates = templates - templates.mean(0)
            products = adapter.templates @ adapter.templates.T
            ridge = _TEMPLATE_RIDGE * products.diagonal().mean() + 1
            adapter.layout_solver = torch.linalg.inv(products + ridge * torch.eye(len(products)))

    def _by_fold(
        self, clusters: int, members: Sequence[Tensor], rows: Sequence[Tensor]
    ) -> Iterator[tuple[int | None, Tensor]]:
        """For each fold, the sums by cluster of the other folds' rows."""
        width = rows[0].shape[1]
        return _without_each(
            {
                fold: summed(clusters, width, ((members[at], rows[at]) for at in self._in_fold(fold)))
                for fold in self._folds
            }
        )

    def _patches(self, at: int) -> Patches:
        return self.adapter.patches(self.views[at].features.float(), self.views[at].colours)

    def _keys(self, at: int) -> Tensor:
        return self.adapter.keys_of(self._patches(at))

    def _counting(self, at: int, grid: Tensor) -> Tensor:
        """A row for each patch that is watched."""
        return grid[self.views[at].watched[..., 0] > 0]

    def _each(self, stage: str, work: Callable[[In], Out], items: Sequence[In]) -> list[Out]:
        return self._run.each(stage, torch.no_grad()(work), items)

    def _of_folds(self, stage: str, work: Callable[[int | None], Out]) -> dict[int | None, Out]:
        return dict(zip(self._folds, self._each(stage, work, [*self._folds]), strict=True))

    def _in_fold(self, fold: int | None) -> list[int]:
        return [
            at for at, view in enumerate(self.views) if self._fold(view) == fold and view.group not in self.left_out
        ]

    @staticmethod
    def _fold(view: View) -> int | None:
        return None if view.group is None else view.group % _FOLDS


def _without_each(sums: Mapping[int | None, Tensor]) -> Iterator[tuple[int | None, Tensor]]:
    """For each fold the total of the others, and for None that of all."""
    total = reduce(torch.add, sums.values())
    return ((fold, total if fold is None else total - own) for fold, own in sums.items())


def _twin(adapter: Adapter) -> Adapter:
    """It shares the trained weights, and may be given tables of its own."""
    twin = copy.copy(adapter)
    twin._buffers = dict(adapter._buffers)
    return twin


def _merge_exemplars(adapter: Adapter, count: int) -> None:
    members = cluster(adapter.keys, count)
    for name in EXEMPLAR_TABLES:
        setattr(adapter, name, merged(adapter.get_buffer(name), members))


def _earlier_templates(adapter: Adapter) -> Tensor:
    templates = adapter.templates + adapter.layout_mean.view(1, -1)
    return merged(templates, cluster(templates, round(_MOST_GROWTH * _TEMPLATES)))

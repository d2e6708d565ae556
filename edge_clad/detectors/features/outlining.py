"""Fit what turns a product's residuals into a sharp map. It sees drawn defects only, never real ones."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from edge_clad.detectors.features.networks import MAP_CELLS, Adapter, Outliner
from edge_clad.training.loop import train
from edge_clad.training.optimiser import Optimiser, fast_precision
from edge_clad.training.run import Run

_RATE = 0.01

# Added to each direction's variance, in units of the mean, so that quiet directions are not blown up.
_SHRINKAGE = 0.5


class Drawn(NamedTuple):
    residual: Tensor
    """(1, rows, columns, directions + 1), float16."""
    mask: Tensor
    """(1, 1, map rows, map columns)."""


def train_outliner(adapter: Adapter, drawn: Sequence[Drawn], steps: int, run: Run) -> None:
    """Takes residuals as the inpainter gives them, and whitens them in place."""
    _fit_whitening(adapter, drawn)
    train(_Outlining(adapter.outliner, run.device), drawn, {}, steps, "Outlining", run)


def _undamaged(drawn: Sequence[Drawn]) -> Tensor:
    """The residuals of patches that neither hold nor touch drawn damage, from enough views for a covariance."""
    touched = [F.max_pool2d(each.mask, 3 * MAP_CELLS, MAP_CELLS, MAP_CELLS)[:, 0] > 0 for each in drawn[:32]]
    residuals = torch.cat([each.residual[~near] for each, near in zip(drawn, touched, strict=False)])
    return residuals[residuals.any(1)].float()  # Ignored patches have none.


def _fit_whitening(adapter: Adapter, drawn: Sequence[Drawn]) -> None:
    good = _undamaged(drawn)
    inside = good[:, :-1]
    variances, axes = torch.linalg.eigh(inside.T @ inside / len(inside))
    whitening = axes * (variances / variances.mean() + _SHRINKAGE).rsqrt()
    whitening *= inside.norm() / (inside @ whitening).norm()
    transform = torch.block_diag(whitening, torch.ones(1, 1))
    transform /= (good @ transform).norm(dim=1).mean()
    adapter.whitening.copy_(transform[:-1, :-1])
    adapter.outside_gain.copy_(transform[-1, -1])
    adapter.usual.copy_((good @ transform).norm(dim=1).quantile(0.9))
    for each in drawn:
        each.residual.copy_(each.residual.float() @ transform)


class _Outlining:
    def __init__(self, outliner: Outliner, device: torch.device) -> None:
        self._outliner, self._device = outliner, device
        self._optimiser = Optimiser(outliner.parameters(), _RATE)

    def step(self, batch: Sequence[Drawn], rate: float) -> None:
        if len({each.mask.shape for each in batch}) == 1:
            batch = [Drawn(*map(torch.cat, zip(*batch, strict=True)))]
        with fast_precision(self._device):
            logits = [self._outliner(each.residual.to(self._device, torch.float32)) for each in batch]
        losses = [
            F.binary_cross_entropy_with_logits(found.float(), each.mask.to(self._device))
            for found, each in zip(logits, batch, strict=True)
        ]
        self._optimiser.step(torch.stack(losses).mean(), rate)

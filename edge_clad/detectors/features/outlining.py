"""Fit what turns a product's residuals into a sharp map. It sees drawn defects only, never real ones."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from edge_clad.detectors.features.networks import Outliner
from edge_clad.training.loop import train
from edge_clad.training.optimiser import Optimiser, fast_precision
from edge_clad.training.run import Run

_RATE = 0.01


class Drawn(NamedTuple):
    residual: Tensor
    """(1, rows, columns, directions + 1), float16."""
    mask: Tensor
    """(1, 1, map rows, map columns)."""


def train_outliner(outliner: Outliner, drawn: Sequence[Drawn], steps: int, run: Run) -> None:
    train(_Outlining(outliner.to(run.device), run.device), drawn, {}, steps, "Outlining", run)
    outliner.cpu()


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

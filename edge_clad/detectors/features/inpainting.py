"""Teach the shared inpainter to restore patches that were swapped for others."""

import copy
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from edge_clad.detectors.features.networks import Adapter, Inpainter, restore
from edge_clad.detectors.interface import Curriculum
from edge_clad.training.loop import train
from edge_clad.training.optimiser import Optimiser, fast_precision
from edge_clad.training.run import Run, watched_cells

_SWAPPED_SHARE = 0.3
_NOISE = 0.4
_RATE = 0.05

# Distillation holds a known product to what the previous network made of its sample, not to the sample. A
# stored copy is not quite a camera's frame, and thresholds need the network to stay as it was, not to improve.
_HOLD_WEIGHT = 5.0


class _Example(NamedTuple):
    product: str
    coordinates: Tensor


def train_inpainter(
    inpainter: Inpainter,
    adapters: Mapping[str, Adapter],
    curriculum: Curriculum,
    new: Sequence[Tensor],
    replay: Mapping[str, Sequence[Tensor]],
    steps: int,
    run: Run,
) -> None:
    """Of the adapters only the task's is trained, so the others fit old and new versions of the network alike."""
    task = curriculum.task
    donors = {**replay, task: new}
    replayed = {product: [_Example(product, grid) for grid in grids] for product, grids in replay.items()}
    learner = _Inpainting(inpainter, adapters, curriculum, donors, run)
    train(learner, [_Example(task, grid) for grid in new], replayed, steps, "Training", run, curriculum.turns)


class _Inpainting:
    def __init__(
        self,
        inpainter: Inpainter,
        adapters: Mapping[str, Adapter],
        curriculum: Curriculum,
        donors: Mapping[str, Sequence[Tensor]],
        run: Run,
    ) -> None:
        self._inpainter, self._adapters, self._donors, self._run = inpainter, adapters, donors, run
        self._task, self._masks = curriculum.task, curriculum.masks
        self._previous = copy.deepcopy(inpainter)
        for product, adapter in adapters.items():
            adapter.requires_grad_(product == self._task)
        own = [weight for name, weight in adapters[self._task].named_parameters() if not name.startswith("outliner.")]
        self._optimiser = Optimiser([*inpainter.parameters(), *own], _RATE)
        # Drawing noise afresh would take a tenth of each step.
        self._noise = _NOISE * torch.randn(
            4 * max(grid.numel() for grids in donors.values() for grid in grids), device=run.device
        )

    def step(self, batch: Sequence[_Example], rate: float) -> None:
        device, distils = self._run.device, self._run.settings.distils
        batch = sorted(batch, key=lambda example: example.product != self._task)
        own = sum(example.product == self._task for example in batch)
        adapters = [self._adapters[example.product] for example in batch]
        targets = [example.coordinates.to(device, torch.float32) for example in batch]
        corrupted = [self._corrupt(grid, example.product) for grid, example in zip(targets, batch, strict=True)]
        with fast_precision(device):
            if distils:
                with torch.no_grad():
                    targets[own:] = restore(self._previous, adapters[own:], corrupted[own:])
            restored = restore(self._inpainter, adapters, corrupted)
        losses = torch.stack([self._loss(*each) for each in zip(batch, restored, targets, strict=True)])
        self._optimiser.step(losses[:own].sum() + (_HOLD_WEIGHT if distils else 1) * losses[own:].sum(), rate)

    def _loss(self, example: _Example, output: Tensor, target: Tensor) -> Tensor:
        if mask := self._masks.get(example.product):
            output = torch.lerp(target.float(), output.float(), watched_cells(mask, *target.shape[1:3], target.device))
        return F.mse_loss(output.float(), target.float())

    def _corrupt(self, grid: Tensor, product: str) -> Tensor:
        """Swap square cells for patches from elsewhere on the same product, and add noise all over.

        The network is not told which, so on a real part it restores whatever does not fit, in one pass.
        """
        rng, (rows, columns) = self._run.rng, grid.shape[1:3]
        y, x = np.indices((rows, columns))
        cell = rng.integers(1, int((rows * columns) ** 0.5 / 3) + 2)
        cells = rng.random((rows + 1, columns + 1)) < _SWAPPED_SHARE
        swapped = cells[(y + rng.integers(cell)) // cell, (x + rng.integers(cell)) // cell]
        donor = self._donors[product][int(rng.integers(len(self._donors[product])))][0]
        source = tuple(
            (axis[swapped] + rng.integers(size)) % size for axis, size in zip((y, x), donor.shape, strict=False)
        )
        corrupted = grid.clone()
        corrupted[0, y[swapped], x[swapped]] = donor[source].to(grid)
        start = rng.integers(len(self._noise) - grid.numel())
        return corrupted.add_(self._noise[start : start + grid.numel()].view_as(grid))

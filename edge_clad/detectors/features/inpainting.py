"""Teach the shared inpainter to turn a draft into the real part, though some of its patches were swapped."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import groupby
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from edge_clad.detectors.features.adapter import Adapter
from edge_clad.detectors.features.networks import Inpainter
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


class Example(NamedTuple):
    product: str
    draft: Tensor
    """(1, rows, columns, directions), as is `target`."""
    target: Tensor


def train_inpainter(
    inpainter: Inpainter,
    adapters: Mapping[str, Adapter],
    curriculum: Curriculum,
    new: Sequence[Example],
    replay: Mapping[str, Sequence[Example]],
    steps: int,
    run: Run,
) -> None:
    """Of the adapters only the task's is trained, so the others fit old and new versions of the network alike."""
    learner = _Inpainting(inpainter, adapters, curriculum, {**replay, curriculum.task: new}, run)
    if not replay:
        # A product gets its half of each batch, so that it is learned alike whether it is the first or not.
        run = replace(run, settings=run.settings.model_copy(update={"batch_size": run.settings.batch_size // 2}))
    train(learner, new, replay, steps, "Training", run, curriculum.turns)
    inpainter.requires_grad_(True)
    for module in (inpainter, *adapters.values()):
        module.cpu()


def _restore(inpainter: Inpainter, adapters: Sequence[Adapter], grids: Sequence[Tensor]) -> list[Tensor]:
    """Inpaint grids of different products. Neighbours of one product and shape share a pass."""
    runs = groupby(zip(adapters, grids, strict=True), lambda pair: (pair[0], pair[1].shape))
    batches = (adapter.restore(torch.cat([grid for _, grid in pairs]), inpainter) for (adapter, _), pairs in runs)
    return [grid for batch in batches for grid in batch.split(1)]


class _Inpainting:
    def __init__(
        self,
        inpainter: Inpainter,
        adapters: Mapping[str, Adapter],
        curriculum: Curriculum,
        donors: Mapping[str, Sequence[Example]],
        run: Run,
    ) -> None:
        self._inpainter, self._adapters, self._donors, self._run = inpainter, adapters, donors, run
        self._task, self._masks = curriculum.task, curriculum.masks
        self._previous = copy.deepcopy(inpainter.to(run.device))
        for product, adapter in adapters.items():
            adapter.to(run.device).requires_grad_(product == self._task)
        own = [weight for name, weight in adapters[self._task].named_parameters() if not name.startswith("outliner.")]
        inpainter.requires_grad_(not curriculum.is_settled)
        self._optimiser = Optimiser([*(each for each in inpainter.parameters() if each.requires_grad), *own], _RATE)
        # Drawing noise afresh would take a tenth of each step.
        self._noise = _NOISE * torch.randn(
            4 * max(each.draft.numel() for examples in donors.values() for each in examples), device=run.device
        )

    def step(self, batch: Sequence[Example], rate: float) -> None:
        device, distils = self._run.device, self._run.settings.distils
        batch = sorted(batch, key=lambda example: example.product != self._task)
        own = sum(example.product == self._task for example in batch)
        adapters = [self._adapters[example.product] for example in batch]
        targets = [example.target.to(device, torch.float32) for example in batch]
        corrupted = [self._corrupt(example.draft.to(device, torch.float32), example.product) for example in batch]
        with fast_precision(device):
            if distils:
                with torch.no_grad():
                    targets[own:] = _restore(self._previous, adapters[own:], corrupted[own:])
            restored = _restore(self._inpainter, adapters, corrupted)
        losses = torch.stack([self._loss(*each) for each in zip(batch, restored, targets, strict=True)])
        self._optimiser.step(losses[:own].sum() + (_HOLD_WEIGHT if distils else 1) * losses[own:].sum(), rate)

    def _loss(self, example: Example, output: Tensor, target: Tensor) -> Tensor:
        if (mask := self._masks.get(example.product)) is not None:
            output = torch.lerp(target.float(), output.float(), watched_cells(mask, target.shape[1:3], target.device))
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
        donor = self._donors[product][int(rng.integers(len(self._donors[product])))].draft[0]
        source = tuple(
            (axis[swapped] + rng.integers(size)) % size for axis, size in zip((y, x), donor.shape, strict=False)
        )
        corrupted = grid.clone()
        corrupted[0, y[swapped], x[swapped]] = donor[source].to(grid)
        start = rng.integers(len(self._noise) - grid.numel())
        return corrupted.add_(self._noise[start : start + grid.numel()].view_as(grid))

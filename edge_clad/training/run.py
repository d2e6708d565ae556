"""One seeded run of training: its settings, random numbers, device and cores."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import torch

from edge_clad.imaging.masks import Watched, fitted
from edge_clad.settings import Settings
from edge_clad.work import In, Out, Progress, Workers, silent


@dataclass(frozen=True)
class Run(Workers):
    settings: Settings
    seeds: np.random.SeedSequence
    rng: np.random.Generator
    device: torch.device

    @classmethod
    def seeded(cls, settings: Settings, stream: int, threads: int, progress: Progress = silent) -> "Run":
        """Seeds torch too. Each `stream` gives other random numbers from the same settings."""
        rng = np.random.default_rng(seeds := np.random.SeedSequence([settings.seed, stream]))
        torch.manual_seed(int(rng.integers(2**31)))
        torch.set_num_threads(threads)
        device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
        return cls(threads, progress, settings, seeds, rng, device)

    def generators(self, count: int) -> list[np.random.Generator]:
        """One for each piece of parallel work, so that the order of the threads does not matter."""
        return [np.random.default_rng(seed) for seed in self.seeds.spawn(count)]

    def each(self, stage: str, work: Callable[[In], Out], items: Sequence[In]) -> list[Out]:
        """Meanwhile torch keeps to one thread, or its others would spin."""
        torch.set_num_threads(1)
        try:
            return super().each(stage, work, items)
        finally:
            torch.set_num_threads(self.threads)


def watched_cells(mask: Watched | None, grid: Sequence[int], device: torch.device) -> torch.Tensor:
    """(1, rows, columns, 1): the share of each cell of a view that counts, under a product's mask."""
    return torch.tensor(fitted(mask, grid[0], grid[1]), device=device)[None, ..., None]

"""What every part of one `learn` shares: settings, randomness, the cores and the progress report."""

import ctypes
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache

import numpy as np
import torch

from edge_clad.imaging.masks import decode_watched, fitted
from edge_clad.settings import Settings
from edge_clad.work import In, Out, Progress, ordered_map, silent, tracked


@dataclass(frozen=True)
class Workbench:
    settings: Settings
    seeds: np.random.SeedSequence
    rng: np.random.Generator
    device: torch.device
    threads: int
    progress: Progress
    turns: Mapping[str, int] = field(default_factory=dict)
    """How often each known product is replayed, beside the others. The default is once."""
    masks: Mapping[str, bytes] = field(default_factory=dict)
    """Of the products that have one."""

    @classmethod
    def seeded(cls, settings: Settings, stream: int, threads: int, progress: Progress = silent) -> "Workbench":
        """Seeds torch too. Each `stream` gives other random numbers from the same settings."""
        rng = np.random.default_rng(seeds := np.random.SeedSequence([settings.seed, stream]))
        torch.manual_seed(int(rng.integers(2**31)))
        torch.set_num_threads(threads)
        device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
        return cls(settings, seeds, rng, device, threads, progress)

    def generators(self, count: int) -> list[np.random.Generator]:
        """One for each piece of parallel work, so that the order of the threads does not matter."""
        return [np.random.default_rng(seed) for seed in self.seeds.spawn(count)]

    def watched(self, product: str, rows: int, columns: int) -> torch.Tensor:
        """(1, rows, columns, 1): the share of each cell of a product's view that counts."""
        return _watched(self.masks.get(product), rows, columns, self.device)

    def stream(self, stage: str, work: Callable[[In], Out], items: Sequence[In]) -> Iterator[Out]:
        """Work through the items, one to a core. Meanwhile torch keeps to one thread, or its others would spin."""
        release_memory()
        torch.set_num_threads(1)
        try:
            yield from tracked(ordered_map(work, items, self.threads), stage, len(items), self.progress)
        finally:
            torch.set_num_threads(self.threads)
            release_memory()

    def each(self, stage: str, work: Callable[[In], Out], items: Sequence[In]) -> list[Out]:
        return list(self.stream(stage, work, items))


@lru_cache(maxsize=256)
def _watched(mask: bytes | None, rows: int, columns: int, device: torch.device) -> torch.Tensor:
    return torch.tensor(fitted(decode_watched(mask) if mask else None, rows, columns), device=device)[None, ..., None]


def release_memory() -> None:
    """glibc keeps what a stage has freed, in arenas that the next stage's threads do not use."""
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)

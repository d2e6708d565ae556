"""What every part of one `learn` shares: settings, randomness, the cores and the progress report."""

import ctypes
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch

from edge_clad.parallel import In, Out, ordered_map
from edge_clad.progress import Progress, tracked
from edge_clad.settings import Settings


@dataclass(frozen=True)
class Workbench:
    settings: Settings
    rng: np.random.Generator
    device: torch.device
    threads: int
    progress: Progress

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


def release_memory() -> None:
    """glibc keeps what a stage has freed, in arenas that the next stage's threads do not use."""
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)

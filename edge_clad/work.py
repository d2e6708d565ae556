"""Long work: spread over the cores, with its progress reported. OpenCV and ONNX Runtime release the GIL."""

import ctypes
import os
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from typing import TypeVar

In = TypeVar("In")
Out = TypeVar("Out")

# Each worker may hold a decoded photo, so more cores than this would cost memory for little gain.
MAX_THREADS = 8


def default_threads(most: int | None = None) -> int:
    affinity = getattr(os, "sched_getaffinity", None)
    return min(len(affinity(0)) if affinity else os.cpu_count() or 1, most or MAX_THREADS)


def ordered_map(work: Callable[[In], Out], items: Iterable[In], threads: int) -> Iterator[Out]:
    """Like `map`, in order. Unlike `Executor.map` it runs only a few items ahead of its reader."""
    pool = ThreadPoolExecutor(threads)
    pending: deque[Future[Out]] = deque()
    try:
        for item in items:
            pending.append(pool.submit(work, item))
            if len(pending) > 2 * threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


Progress = Callable[[str, int, int], None]
"""Called with a stage's name, the steps done and the steps in all."""


def silent(stage: str, done: int, total: int) -> None:
    """The `Progress` that shows nothing."""


def tracked(items: Iterable[In], stage: str, total: int, progress: Progress) -> Iterator[In]:
    for done, item in enumerate(items, start=1):
        yield item
        progress(stage, done, total)


@dataclass(frozen=True)
class Workers:
    """The cores that a change may use, and where its progress goes."""

    threads: int
    progress: Progress

    def stream(self, stage: str, work: Callable[[In], Out], items: Sequence[In]) -> Iterator[Out]:
        """Work through the items, one to a core."""
        release_memory()
        yield from tracked(ordered_map(work, items, self.threads), stage, len(items), self.progress)
        release_memory()

    def each(self, stage: str, work: Callable[[In], Out], items: Sequence[In]) -> list[Out]:
        return list(self.stream(stage, work, items))


def release_memory() -> None:
    """glibc keeps what a stage has freed, in arenas that the next stage's threads do not use."""
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)

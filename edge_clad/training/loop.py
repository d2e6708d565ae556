"""The one loop that trains every network: each batch is half new and half replayed."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from typing import Protocol, TypeVar

import numpy as np

from edge_clad.training.run import Run
from edge_clad.work import tracked

Example = TypeVar("Example")
Taught = TypeVar("Taught", contravariant=True)

_WARM_UP_STEPS = 20


class Learner(Protocol[Taught]):
    def step(self, batch: Sequence[Taught], rate: float) -> None:
        """One optimiser step, at `rate` times the peak learning rate."""
        ...


def train(
    learner: Learner[Example],
    new: Sequence[Example],
    replay: Mapping[str, Sequence[Example]],
    steps: int,
    stage: str,
    run: Run,
    turns: Mapping[str, int] | None = None,
) -> None:
    """`replay` holds each known product's examples. The products take turns, as often as `turns` says, or once."""
    turns = turns or {}
    fresh = _shuffled_forever(new, run.rng)
    products = [
        turn
        for name, examples in replay.items()
        if examples
        for turn in [_shuffled_forever(examples, run.rng)] * turns.get(name, 1)
    ]
    replay_count = run.settings.batch_size // 2 if products else 0
    if run.settings.strategy == "gdumb":
        # It learns from the memory alone, in which the new product is one among equals.
        products += [fresh] * max(turns.values(), default=1)
        replay_count = run.settings.batch_size
    replayed = map(next, _shuffled_forever(products, run.rng))
    for step in tracked(range(steps), stage, steps, run.progress):
        batch = [*islice(fresh, run.settings.batch_size - replay_count), *islice(replayed, replay_count)]
        learner.step(batch, rate=min((step + 1) / _WARM_UP_STEPS, 1, 2 * (1 - step / steps)))


def _shuffled_forever(items: Sequence[Example], rng: np.random.Generator) -> Iterator[Example]:
    while items:
        yield from (items[index] for index in rng.permutation(len(items)))

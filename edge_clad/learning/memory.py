"""The replay store during one update: what comes out of it, and what goes back in."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, Protocol, runtime_checkable

from edge_clad.imaging.files import Pixels
from edge_clad.learning.workbench import Workbench
from edge_clad.replay.budget import allot
from edge_clad.replay.codecs import Codec, RawCodec
from edge_clad.replay.samples import Role, Sample, rank
from edge_clad.replay.shares import replay_turns
from edge_clad.work import ordered_map

# However many products share a fixed number of views, each gets these.
_MIN_RECALLED = 3


class Recalled(NamedTuple):
    data: bytes
    view: Pixels


@runtime_checkable
class LearningCodec(Codec, Protocol):
    """A codec with a network of its own, which must learn each product without forgetting the others."""

    def learn(self, views: Sequence[Pixels], replay: Mapping[str, Sequence[Recalled]]) -> None:
        """The originals of old samples are gone: their views are what this codec made of them before."""
        ...

    def weights(self) -> bytes: ...


class Memory:
    def __init__(
        self, task: str, stored: Mapping[str, Sequence[Sample]], codec: Codec, budget_bytes: int, bench: Workbench
    ) -> None:
        """`stored` has each known product's samples, oldest product first."""
        self._task, self._stored, self._codec = task, stored, codec
        self._budget_bytes, self._bench = budget_bytes, bench

    def turns(self) -> dict[str, int]:
        held = {name: sum(sample.role == "replay" for sample in samples) for name, samples in self._stored.items()}
        return replay_turns(held, self._bench.settings)

    def recall(self, role: Role, total: int) -> dict[str, list[Recalled]]:
        """At random: `total` of the task, and about `total` of the others together.

        So more products do not make a `learn` dearer.
        """
        others = self._stored.keys() - {self._task}
        turns = self.turns() if role == "replay" else dict.fromkeys(others, 1)
        all_turns = max(1, sum(turns[name] for name in others))
        recalled = {}
        for name, samples in self._stored.items():
            count = min(total, max(_MIN_RECALLED, total * turns[name] // all_turns)) if name in others else total
            of_role = [sample.data for sample in samples if sample.role == role]
            chosen = [of_role[index] for index in self._bench.rng.permutation(len(of_role))[:count]]
            recalled[name] = [Recalled(data, self._codec.decode(data)) for data in chosen]
        return recalled

    def corrections(self) -> list[Pixels]:
        """All of the task's, so that no update forgets one. They are lossless: what alarmed may be a few pixels."""
        return [RawCodec().decode(each.data) for each in self._stored.get(self._task, ()) if each.role == "correction"]

    def admit(
        self, views: Sequence[Pixels], check_views: Sequence[Pixels], corrections: Sequence[Pixels] = ()
    ) -> list[Sample]:
        """Those of the task's samples, old and new, that the budget has room for, in rank order.

        `views` come best first. Raises `BudgetError` if the products cannot all have their minimum.
        """
        settings = self._bench.settings
        new = [Sample("check", self._codec.encode(view)) for view in check_views[: settings.check_samples]]
        new += [Sample("correction", RawCodec().encode(view)) for view in corrections]
        size_bytes = 0
        for data in ordered_map(self._codec.encode, views if settings.replay_images else (), self._bench.threads):
            new.append(Sample("replay", data))
            if (size_bytes := size_bytes + len(data)) > self._budget_bytes:
                break
        ranked = rank(new, self._stored.get(self._task, ()), checks=settings.check_samples)
        samples = {**self._stored, self._task: ranked}
        sizes = {name: [len(sample.data) for sample in each] for name, each in samples.items()}
        return ranked[: allot(sizes, self._budget_bytes, settings)[self._task]]

"""The replay store during one update: what comes out of it, and what goes back in."""

from collections.abc import Mapping, Sequence

from edge_clad.imaging.files import Pixels
from edge_clad.learning.photos import Batch
from edge_clad.learning.pixels.scale import Pair, Restorer
from edge_clad.learning.workbench import Workbench
from edge_clad.parallel import ordered_map
from edge_clad.replay.codecs import Codec, RawCodec, ScaleCodec, WebpCodec
from edge_clad.replay.samples import MAX_CHECK_SAMPLES, Role, Sample, rank

Recalled = dict[str, dict[Sample, Pixels]]
"""For each product, some of its samples and the views that they decode to."""

# However many products share a fixed number of views, each gets these.
_MIN_RECALLED = 3


class Memory:
    def __init__(
        self, stored: Mapping[str, Sequence[Sample]], restorer_weights: bytes | None, bench: Workbench
    ) -> None:
        self._stored, self._bench = stored, bench
        self._restorer = Restorer(restorer_weights, bench) if bench.settings.replay == "scale" else None
        self._codec: Codec = RawCodec() if bench.settings.replay == "raw" else WebpCodec()
        if self._restorer:
            self._codec = ScaleCodec(bench.settings.thumbnail_px, self._restorer.restore)

    def recall(self, role: Role, total: int, task: str) -> Recalled:
        """At random: `total` of `task`, and about `total` of the others together.

        So more products do not make a `learn` dearer.
        """
        share = max(_MIN_RECALLED, total // max(1, len(self._stored.keys() - {task})))
        recalled = {}
        for product, samples in self._stored.items():
            of_role = [sample for sample in samples if sample.role == role]
            order = self._bench.rng.permutation(len(of_role))[: total if product == task else min(share, total)]
            recalled[product] = {of_role[index]: self._codec.decode(of_role[index].data) for index in order}
        return recalled

    def admit(self, task: str, batch: Batch, budget_bytes: int) -> list[Sample]:
        """The product's samples, old and new, in rank order. The store evicts from the end."""
        checks = [Sample("check", self._codec.encode(view)) for view in batch.check_views[:MAX_CHECK_SAMPLES]]
        replay, size_bytes = [], 0
        for data in ordered_map(self._codec.encode, batch.training_views, self._bench.threads):
            replay.append(Sample("replay", data))
            if (size_bytes := size_bytes + len(data)) > budget_bytes:
                break
        return rank(replay + checks, self._stored.get(task, ()))

    def train_restorer(self, views: Sequence[Pixels], replay: Recalled) -> bytes | None:
        """Bring SCALE's network up to date and return its weights. The other codecs have none."""
        if not (self._restorer and isinstance(codec := self._codec, ScaleCodec)):
            return None
        old = {
            product: [Pair(codec.thumbnail(sample.data), view) for sample, view in recalled.items()]
            for product, recalled in replay.items()
        }
        self._restorer.learn([Pair(codec.thumbnail(codec.encode(view)), view) for view in views], old)
        return self._restorer.weights()

"""The replay store: each product's samples in rank order, under one byte budget."""

from collections.abc import Collection, Mapping, Sequence

import numpy as np

from edge_clad.imaging.files import Pixels
from edge_clad.imaging.views import FINGERPRINT_LENGTH
from edge_clad.replay.budget import allot, replay_turns
from edge_clad.replay.codecs import LOSSLESS_QUALITY, Codec, RawCodec, Recalled, WebpCodec, plain_codec
from edge_clad.replay.samples import Role, Sample, defects_first, rank
from edge_clad.settings import Settings
from edge_clad.work import ordered_map

Samples = Mapping[str, Sequence[Sample]]

# However many products share a fixed number of views, each gets these.
_MIN_RECALLED = 3

# Only a lossless copy of a defect scores as its photo does. It is six times as large and is evicted last,
# so past this share of the budget, defects are stored lossily, and leave room for replay.
_LOSSLESS_DEFECTS_SHARE = 0.25


class ReplayStore:
    """In memory. It may hold more than the budget until it is saved, which keeps only `within_budget`."""

    def __init__(self, samples: Samples, budget_bytes: int, settings: Settings) -> None:
        """`samples` are each product's, oldest product first."""
        self.samples, self._budget_bytes, self._settings = dict(samples), budget_bytes, settings

    def of_role(self, task: str, role: Role) -> list[Sample]:
        return [sample for sample in self.samples.get(task, ()) if sample.role == role]

    def turns(self) -> dict[str, int]:
        """How often each product is replayed, beside the others."""
        return replay_turns({name: len(self.of_role(name, "replay")) for name in self.samples}, self._settings)

    def of_task(self, task: str) -> "ReplayStore":
        """Without the other products."""
        return ReplayStore({task: self.samples.get(task, ())}, self._budget_bytes, self._settings)

    def recall(
        self, task: str, role: Role, total: int, codec: Codec, rng: np.random.Generator
    ) -> dict[str, list[Recalled]]:
        """At random: `total` of the task, and about `total` of the others together.

        So more products do not make a `learn` dearer.
        """
        others = self.samples.keys() - {task}
        turns = self.turns() if role == "replay" else dict.fromkeys(others, 1)
        all_turns = max(1, sum(turns[name] for name in others))
        recalled = {}
        for name in self.samples:
            count = min(total, max(_MIN_RECALLED, total * turns[name] // all_turns)) if name in others else total
            held = self.of_role(name, role)
            chosen = [held[index].data for index in rng.permutation(len(held))[:count]]
            recalled[name] = [Recalled(data, codec.decode(data)) for data in chosen]
        return recalled

    def corrections(self, task: str, since: "ReplayStore | None" = None) -> list[Pixels]:
        """All of the task's, or those that are new `since`. They are lossless: what alarmed may be a few pixels."""
        old = since.of_role(task, "correction") if since else ()
        return [RawCodec().decode(sample.data) for sample in self.of_role(task, "correction") if sample not in old]

    def defects(self, task: str) -> dict[str, Pixels]:
        """By fingerprint."""
        return dict(map(decode_defect, self.of_role(task, "defect")))

    def with_batch(
        self,
        task: str,
        views: Sequence[Pixels],
        check_views: Sequence[Pixels],
        corrections: Sequence[Pixels],
        codec: Codec,
        threads: int = 1,
    ) -> "ReplayStore":
        """`views` come best first."""
        held = self.samples.get(task, ())
        batch = 1 + max((sample.batch for sample in held), default=0)
        new = [Sample("check", codec.encode(view), batch) for view in check_views[: self._settings.check_samples]]
        new += [Sample("correction", RawCodec().encode(view), batch) for view in corrections]
        size_bytes = 0
        for data in ordered_map(codec.encode, views if self._settings.replay_images else (), threads):
            new.append(Sample("replay", data, batch))
            if (size_bytes := size_bytes + len(data)) > self._budget_bytes:
                break
        return self._with(task, [*held, *new])

    def with_corrections(self, task: str, views: Sequence[Pixels]) -> "ReplayStore":
        return self.with_batch(task, (), (), views, RawCodec())

    def emptied(self, task: str) -> "ReplayStore":
        return self._with(task, ())

    def with_defects(self, task: str, views: Mapping[str, Pixels], scores: Mapping[str, float]) -> "ReplayStore":
        """Both are by fingerprint. The faintest defects are kept longest, since a change is likeliest to lose them."""
        held = list(self.samples.get(task, ()))
        defect_bytes = sum(len(sample.data) for name in self.samples for sample in self.of_role(name, "defect"))
        for fingerprint in sorted(views, key=scores.__getitem__):
            lossless = defect_bytes < _LOSSLESS_DEFECTS_SHARE * self._budget_bytes
            held.append(encode_defect(fingerprint, views[fingerprint], lossless))
            defect_bytes += len(held[-1].data)
        return self._with(task, sorted(held, key=lambda sample: scores.get(defect_fingerprint(sample) or "", 0)))

    def without(self, task: str, fingerprints: Collection[str], views: Collection[Pixels]) -> "ReplayStore":
        """Without these photos, in whatever role the task holds them."""
        copies = {codec.encode(view) for view in views for codec in (plain_codec(self._settings), RawCodec())}
        held = self.samples[task]
        return self._with(task, [s for s in held if s.data not in copies and defect_fingerprint(s) not in fingerprints])

    def within_budget(self) -> dict[str, list[Sample]]:
        """Raises `BudgetError` if the products cannot all have their minimum."""
        ranked = {name: defects_first(held) for name, held in self.samples.items()}
        sizes = {name: [len(sample.data) for sample in held] for name, held in ranked.items()}
        urgent = {name: 2 + count for name in ranked if (count := len(self.of_role(name, "defect")))}
        kept = allot(sizes, self._budget_bytes, self._settings, urgent)
        return {name: held[: kept[name]] for name, held in ranked.items()}

    def displaced(self, before: Samples) -> dict[str, list[Sample]]:
        """Those of `before` that this store has replaced, as far as they fit in what it leaves of the budget."""
        room_bytes = self._budget_bytes - sum(len(each.data) for held in self.within_budget().values() for each in held)
        gone = []
        for name, held in before.items():
            still_held = set(self.samples.get(name, ()))
            gone += [(place, name, sample) for place, sample in enumerate(held) if sample not in still_held]
        kept: dict[str, list[Sample]] = {name: [] for name in before}
        for _, name, sample in sorted(gone, key=lambda each: each[0]):
            if len(sample.data) <= room_bytes:
                kept[name].append(sample)
                room_bytes -= len(sample.data)
        return kept

    def _with(self, task: str, samples: Sequence[Sample]) -> "ReplayStore":
        ranked = rank(samples, self._settings.check_samples)
        return ReplayStore({**self.samples, task: ranked}, self._budget_bytes, self._settings)


def encode_defect(fingerprint: str, view: Pixels, lossless: bool) -> Sample:
    """Always as WebP, since a thumbnail would lose the defect."""
    return Sample(
        "defect", fingerprint.encode() + (WebpCodec(LOSSLESS_QUALITY) if lossless else WebpCodec()).encode(view)
    )


def defect_fingerprint(sample: Sample) -> str | None:
    return sample.data[:FINGERPRINT_LENGTH].decode() if sample.role == "defect" else None


def decode_defect(sample: Sample) -> tuple[str, Pixels]:
    return defect_fingerprint(sample) or "", WebpCodec().decode(sample.data[FINGERPRINT_LENGTH:])

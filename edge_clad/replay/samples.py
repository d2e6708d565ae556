"""What the store holds, and the order in which it lets go. `doctor` reads a station through this without OpenCV."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import chain, zip_longest
from typing import Literal

Role = Literal["replay", "correction", "check", "defect"]
"""Replay samples are trained on, and so are corrections, which were false alarms. The others never are:
check samples show how an update moves good parts' scores, and confirmed defects whether they are still found."""

MAX_CORRECTED = 32
"""For one product: of corrections, of which the newest stay, and of confirmed defects, of which the faintest do."""

_REPLAY_PER_CHECK = 4
# Corrections are several times as large as the others, and must not crowd them out.
_CORRECTION_SPACING = 6


@dataclass(frozen=True)
class Sample:
    role: Role
    data: bytes
    batch: int = field(default=0, compare=False)
    """Counts the product's learns. A photo that is given again is the same sample, and stays in its first batch."""


def rank(samples: Iterable[Sample], checks: int) -> list[Sample]:
    """Order a product's samples so that eviction from the end leaves some of each role, and as many of each batch."""
    samples = list(dict.fromkeys(samples))
    *older, newest = sorted({sample.batch for sample in samples}) or [0]

    def of_role(role: Role) -> list[Sample]:
        return [sample for sample in samples if sample.role == role]

    def in_turn(held: Sequence[Sample]) -> list[Sample]:
        # The first batch comes second: it is usually the largest, and many small updates must not push it out.
        batches = ([sample for sample in held if sample.batch == batch] for batch in (newest, *older))
        return list(filter(None, chain(*zip_longest(*batches))))

    ranked = in_turn(of_role("replay"))
    for index, check in enumerate(in_turn(of_role("check"))[:checks]):
        ranked.insert(1 + index * (_REPLAY_PER_CHECK + 1), check)
    for index, correction in enumerate(sorted(of_role("correction"), key=lambda each: -each.batch)[:MAX_CORRECTED]):
        ranked.insert(2 + index * _CORRECTION_SPACING, correction)
    return defects_first([*ranked, *of_role("defect")[:MAX_CORRECTED]])


def defects_first(ranked: Sequence[Sample]) -> list[Sample]:
    """Only the two samples that every product needs come before its confirmed defects."""
    others = [sample for sample in ranked if sample.role != "defect"]
    return [*others[:2], *(sample for sample in ranked if sample.role == "defect"), *others[2:]]

"""What the store holds, and the order in which it lets go."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain, zip_longest
from typing import Literal

Role = Literal["replay", "check"]
"""Replay samples are trained on. Check samples never are: they show how an update moves the scores."""

_REPLAY_PER_CHECK = 4


@dataclass(frozen=True)
class Sample:
    role: Role
    data: bytes


def rank(*batches: Sequence[Sample], checks: int) -> list[Sample]:
    """Order a product's samples so that eviction from the end leaves some of each role and batch."""
    batches_by_role = [
        [[sample for sample in batch if sample.role == role] for batch in batches] for role in ("replay", "check")
    ]
    ranked, aside = (list(dict.fromkeys(filter(None, chain(*zip_longest(*lists))))) for lists in batches_by_role)
    for index, check in enumerate(aside[:checks]):
        ranked.insert(1 + index * (_REPLAY_PER_CHECK + 1), check)
    return ranked

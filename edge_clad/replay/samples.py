"""What the store holds, and the order in which it lets go."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain, zip_longest
from typing import Literal

from edge_clad.imaging.files import Pixels
from edge_clad.imaging.views import FINGERPRINT_LENGTH
from edge_clad.replay.codecs import WebpCodec

Role = Literal["replay", "correction", "check", "defect"]
"""Replay samples are trained on, and so are corrections, which were false alarms. The others never are:
check samples show how an update moves good parts' scores, and confirmed defects whether they are still found."""

MAX_CORRECTED = 32
"""Of corrections, and of confirmed defects, for one product. The newest stay."""

_REPLAY_PER_CHECK = 4
# Corrections are several times as large as the others, and must not crowd them out.
_SPACING: dict[Role, int] = {"correction": 6, "defect": 3}


@dataclass(frozen=True)
class Sample:
    role: Role
    data: bytes


def rank(*batches: Sequence[Sample], checks: int) -> list[Sample]:
    """Order a product's samples so that eviction from the end leaves some of each role and batch."""

    def in_turn(*lists: Sequence[Sample]) -> list[Sample]:
        return list(dict.fromkeys(filter(None, chain(*zip_longest(*lists)))))

    def of_role(role: Role) -> list[Sample]:
        return in_turn(*([sample for sample in batch if sample.role == role] for batch in batches))

    ranked = of_role("replay")
    for index, check in enumerate(of_role("check")[:checks]):
        ranked.insert(1 + index * (_REPLAY_PER_CHECK + 1), check)
    for role, spacing in _SPACING.items():
        for index, sample in enumerate(of_role(role)[:MAX_CORRECTED]):
            ranked.insert(2 + index * spacing, sample)
    return ranked


def encode_defect(fingerprint: str, view: Pixels) -> Sample:
    """Always as WebP, since a thumbnail would lose the defect."""
    return Sample("defect", fingerprint.encode() + WebpCodec().encode(view))


def defect_fingerprint(sample: Sample) -> str | None:
    return sample.data[:FINGERPRINT_LENGTH].decode() if sample.role == "defect" else None


def decode_defect(sample: Sample) -> tuple[str, Pixels]:
    return defect_fingerprint(sample) or "", WebpCodec().decode(sample.data[FINGERPRINT_LENGTH:])

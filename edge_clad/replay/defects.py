"""Confirmed defects as samples. They are always WebP, since a thumbnail would lose the defect."""

from edge_clad.imaging.files import Pixels
from edge_clad.imaging.views import FINGERPRINT_LENGTH
from edge_clad.replay.codecs import WebpCodec
from edge_clad.replay.samples import Sample


def encode_defect(fingerprint: str, view: Pixels) -> Sample:
    return Sample("defect", fingerprint.encode() + WebpCodec().encode(view))


def defect_fingerprint(sample: Sample) -> str | None:
    return sample.data[:FINGERPRINT_LENGTH].decode() if sample.role == "defect" else None


def decode_defect(sample: Sample) -> tuple[str, Pixels]:
    return defect_fingerprint(sample) or "", WebpCodec().decode(sample.data[FINGERPRINT_LENGTH:])

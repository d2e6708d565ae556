"""The three ways to store a sample. A sample is a view: a photo at the detector's resolution."""

import struct
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol, runtime_checkable

import cv2
import numpy as np
import zstandard

from edge_clad.imaging.files import Pixels, encode_image
from edge_clad.imaging.views import resize
from edge_clad.settings import Settings

_SHAPE = struct.Struct("<HH")
LOSSLESS_QUALITY = 101


class Codec(Protocol):
    def encode(self, view: Pixels) -> bytes: ...

    def decode(self, data: bytes) -> Pixels:
        """A view of the shape that was encoded."""
        ...


class Recalled(NamedTuple):
    data: bytes
    view: Pixels


@runtime_checkable
class LearningCodec(Codec, Protocol):
    """A codec with a network of its own, which must learn each product without forgetting the others."""

    def learn(
        self, views: Sequence[Pixels], replay: Mapping[str, Sequence[Recalled]], turns: Mapping[str, int]
    ) -> None:
        """The originals of old samples are gone: their views are what this codec made of them before."""
        ...

    def weights(self) -> bytes: ...


class RawCodec:
    """Lossless. Zstandard sees each pixel's difference from its neighbours, which packs far better."""

    def encode(self, view: Pixels) -> bytes:
        planes = view.transpose(2, 0, 1)
        for axis in (0, 1):
            planes = np.diff(planes, axis=axis, prepend=np.uint8(0))
        return _SHAPE.pack(*view.shape[:2]) + zstandard.compress(planes.tobytes())

    def decode(self, data: bytes) -> Pixels:
        planes = np.frombuffer(zstandard.decompress(data[_SHAPE.size :]), np.uint8)
        planes = planes.reshape(3, *_SHAPE.unpack_from(data))
        for axis in (0, 1):
            planes = planes.cumsum(axis=axis, dtype=np.uint8)
        return np.ascontiguousarray(planes.transpose(1, 2, 0))


@dataclass(frozen=True)
class WebpCodec:
    quality: int = 95

    def encode(self, view: Pixels) -> bytes:
        return encode_image(view, ".webp", cv2.IMWRITE_WEBP_QUALITY, self.quality)

    def decode(self, data: bytes) -> Pixels:
        return cv2.cvtColor(
            np.asarray(cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_COLOR)), cv2.COLOR_BGR2RGB
        )


class ThumbnailCodec:
    """The half of SCALE that needs no network. `detectors.pixels.scale` adds the other."""

    def __init__(self, thumbnail_px: int) -> None:
        self._side_px = thumbnail_px

    def encode(self, view: Pixels) -> bytes:
        return _SHAPE.pack(*view.shape[:2]) + RawCodec().encode(resize(view, self._side_px, self._side_px))

    def thumbnail(self, data: bytes) -> Pixels:
        return RawCodec().decode(data[_SHAPE.size :])

    def restore(self, thumbnail: Pixels) -> Pixels:
        return thumbnail

    def decode(self, data: bytes) -> Pixels:
        return resize(self.restore(self.thumbnail(data)), *_SHAPE.unpack_from(data))


def plain_codec(settings: Settings) -> Codec:
    """The station's codec, but for SCALE's network. It encodes alike, and needs no torch."""
    if settings.replay == "scale":
        return ThumbnailCodec(settings.thumbnail_px)
    return RawCodec() if settings.replay == "raw" else WebpCodec()

import numpy as np
from hypothesis import given
from hypothesis.extra.numpy import arrays

from edge_clad.replay.codecs import RawCodec, ThumbnailCodec, WebpCodec
from tests.drawn import unseen

VIEW = unseen(1)[:294, :392]


@given(arrays(np.uint8, (7, 9, 3)))
def test_raw_is_lossless(view):
    assert np.array_equal(RawCodec().decode(RawCodec().encode(view)), view)


def test_webp_is_close_and_far_smaller():
    data = WebpCodec().encode(VIEW)
    assert np.abs(WebpCodec().decode(data) - VIEW.astype(int)).mean() < 3
    assert len(data) < len(RawCodec().encode(VIEW)) / 4 < VIEW.size / 6


def test_scale_stores_only_a_thumbnail():
    codec = ThumbnailCodec(32)
    data = codec.encode(VIEW)
    assert len(data) <= 32 * 32 * 3
    assert (codec.thumbnail(data).shape, codec.decode(data).shape) == ((32, 32, 3), VIEW.shape)

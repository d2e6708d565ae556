import pytest

from edge_clad import EdgeCladError
from edge_clad.sizes import parse_size


@pytest.mark.parametrize(
    ("text", "size"),
    [
        ("8MiB", 8 * 2**20),
        ("8 mb", 8_000_000),
        ("7864320", 7864320),
        ("7,864,320 B", 7864320),
        ("1.5k", 1500),
        (12, 12),
    ],
)
def test_sizes_parse(text, size):
    assert parse_size(text) == size


@pytest.mark.parametrize("text", ["", "-1", "8,5 MB", "8 parsecs", "1e400", "nan"])
def test_what_is_not_a_size_is_refused(text):
    with pytest.raises(EdgeCladError, match="is not a size"):
        parse_size(text)

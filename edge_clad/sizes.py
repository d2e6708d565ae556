"""Byte counts as people type and read them, and the limits on an image's size."""

import re

from edge_clad.errors import EdgeCladError

MAX_PIXELS = 160_000_000
MAX_FILE_BYTES = 512 * 2**20

_SIZE = re.compile(r"(\d{1,3}(?:,\d{3}){1,5}|\d{1,18})(\.\d+)?\s*(?:([kmg])(i?))?b?")


def parse_size(size: int | str) -> int:
    """Bytes in `7864320`, `7,864,320 B`, `8MiB` or `8 mb`. `8,5 MB` is refused, not guessed at."""
    match = _SIZE.fullmatch(str(size).strip().lower())
    if not match:
        raise EdgeCladError(f"{size!r} is not a size: write it like 7864320, 8MiB or 8.5 MB")
    whole, fraction, prefix, binary = match.groups(default="")
    unit = (1024 if binary else 1000) ** ["", "k", "m", "g"].index(prefix)
    return round(float(whole.replace(",", "") + fraction) * unit)


def format_size(size_bytes: int) -> str:
    if size_bytes >= 1e10:
        return f"{size_bytes / 1e9:.0f} GB"
    return f"{size_bytes / 1e6:.1f} MB" if size_bytes >= 1e6 else f"{size_bytes / 1e3:.1f} kB"

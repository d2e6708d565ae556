"""Files that hold several pictures. A decoder gives only the first, and would let a defect in the others pass."""

import mmap
import os
import struct
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from edge_clad.errors import ImageError

_SUBFILE_TYPE_TAG = 254
_THUMBNAIL_OR_MASK = 0b101


class _Layout(NamedTuple):
    """A TIFF is a chain of directories, one for each page: a count, so many entries, and a link to the next."""

    first_link_at: int
    link: str
    length: str
    entry: str


_LAYOUTS = {
    b"II*\0": _Layout(4, "<I", "<H", "<HHII"),
    b"MM\0*": _Layout(4, ">I", ">H", ">HHII"),
    b"II+\0": _Layout(8, "<Q", "<Q", "<HHQI4x"),
    b"MM\0+": _Layout(8, ">Q", ">Q", ">HHQI4x"),
}


def has_pages(path: str) -> bool:
    """True for a TIFF of several pages. Only its directories are read, and nothing of a pipe."""
    if not os.path.isfile(path):
        return False
    with suppress(OSError, ValueError), open(path, "rb") as file:
        if file.read(4) in _LAYOUTS:
            with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
                return len(_pages(data)) > 1
    return False


def split_pages(name: str, data: bytes) -> Iterator[tuple[str, bytes]]:
    """Each page of a TIFF as a file of its own, named `name#1`, `name#2` and so on. Any other file stays as it is."""
    if len(pages := _pages(data)) < 2:
        yield name, data
        return
    layout = _LAYOUTS[data[:4]]
    for number, (start, link_at) in enumerate(pages, start=1):
        # With only its links changed, a page keeps its depth and compression. One that is cut off will not decode.
        page = bytearray(data)
        struct.pack_into(layout.link, page, layout.first_link_at, start)
        if link_at:
            struct.pack_into(layout.link, page, link_at, 0)
        yield f"{name}#{number}", bytes(page)


def require_one_page(name: str, data: bytes) -> None:
    if (count := len(_pages(data))) > 1:
        raise ImageError(f"{name} has {count} pages: save each as a file of its own, or use `edge-clad inspect`")
    is_animated_png = data.startswith(b"\x89PNG") and b"acTL" in data[: max(0, data.find(b"IDAT"))]
    is_animated_webp = data[8:16] == b"WEBPVP8X" and int.from_bytes(data[20:21], "big") & 2
    if is_animated_png or is_animated_webp:
        raise ImageError(f"{name} is an animation: save each of its frames as a file of its own")


def _pages(data: bytes | mmap.mmap) -> list[tuple[int, int | None]]:
    """Where each page's directory starts, and where its link is. That is None if the file ends before it."""
    pages: dict[int, int | None] = {}
    if layout := _LAYOUTS.get(data[:4]):
        visited = set()
        with suppress(struct.error, OverflowError):
            (start,) = struct.unpack_from(layout.link, data, layout.first_link_at)
            while start and start not in visited:
                visited.add(start)
                pages[start] = None
                (count,) = struct.unpack_from(layout.length, data, start)
                entries_at = start + struct.calcsize(layout.length)
                link_at = entries_at + count * struct.calcsize(layout.entry)
                (following,) = struct.unpack_from(layout.link, data, link_at)
                pages[start] = link_at
                # Entries are sorted by tag, and this one is the lowest.
                tag, _, _, value = struct.unpack_from(layout.entry, data, entries_at)
                if tag == _SUBFILE_TYPE_TAG and value & _THUMBNAIL_OR_MASK and len(pages) > 1:
                    del pages[start]
                start = following
    return list(pages.items())

"""Linux's word of each write to a file. Polling cannot tell that a writer has finished, or that it wrote twice.

Libraries for watching folders merge such events, which is why this calls the kernel itself. No events come from other
systems, nor for what another machine writes to a share.
"""

import ctypes
import os
import select
import struct
import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

_MODIFY, _CLOSE_WRITE, _MOVED_FROM, _MOVED_TO, _IGNORED, _IS_FOLDER = 0x2, 0x8, 0x40, 0x80, 0x8000, 0x40000000
_HEADER = struct.Struct("iIII")


class Write(NamedTuple):
    path: str
    has_changed: bool
    has_finished: bool
    """A file that is moved into place has both changed and finished."""
    moved_from: str | None = None


class Notifier:
    def __init__(self) -> None:
        self._libc = ctypes.CDLL(None) if sys.platform == "linux" else None
        self._descriptor = self._libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC) if self._libc else -1
        self._folders: dict[int, str] = {}
        self._last_moved: dict[int, str] = {}

    def watch(self, folder: str) -> None:
        """One folder, without those below it. Saying so again does no harm."""
        if self._libc and self._descriptor >= 0:
            events = _MODIFY | _CLOSE_WRITE | _MOVED_FROM | _MOVED_TO
            self._folders[self._libc.inotify_add_watch(self._descriptor, os.fsencode(folder), events)] = folder

    def wait(self, timeout_s: float) -> list[Write]:
        """All that has happened, in order, as soon as there is anything."""
        if self._descriptor < 0:
            time.sleep(timeout_s)
            return []
        poll = select.poll()
        poll.register(self._descriptor, select.POLLIN)
        poll.poll(1000 * timeout_s)
        writes: list[Write] = []
        with suppress(BlockingIOError):
            while True:
                writes += self._parse(os.read(self._descriptor, 65536))
        return writes

    def close(self) -> None:
        if self._descriptor >= 0:
            os.close(self._descriptor)

    def _parse(self, data: bytes) -> Iterator[Write]:
        at = 0
        while at < len(data):
            watch, mask, cookie, length = _HEADER.unpack_from(data, at)
            at += _HEADER.size + length
            name = os.fsdecode(data[at - length : at].rstrip(b"\0"))
            if mask & _IGNORED:
                self._folders.pop(watch, None)
            if not name or mask & _IS_FOLDER or watch not in self._folders:
                continue
            path = os.path.join(self._folders[watch], name)
            if mask & _MOVED_FROM:
                self._last_moved = {cookie: path}
            elif mask & _MOVED_TO:
                yield Write(path, True, True, self._last_moved.get(cookie))
            else:
                yield Write(path, bool(mask & _MODIFY), bool(mask & _CLOSE_WRITE))

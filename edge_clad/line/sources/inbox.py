"""Which files of a watched folder are new, and when each has been written to its end."""

import os
import time
import zlib
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple

from edge_clad.errors import ImageError
from edge_clad.imaging.files import decode_file, file_bytes
from edge_clad.imaging.folders import foreign_format, has_twin, is_foreign_name, is_image_name
from edge_clad.imaging.pages import split_pages
from edge_clad.line.sources.frames import Frame
from edge_clad.line.sources.inotify import Notifier

# How long a file must have been left alone, where no event says that its writer has finished.
_QUIET_S = 0.2
_DOUBT_S = 3.0
"""If it ends in zeros or as it did before. It may be half way through being written over, and would still decode."""
_GIVE_UP_S = 10.0
"""If it is still open, or does not decode."""

_TAIL_BYTES = 4096
_TAILS_AT_START = 100
_REMEMBERED = 20_000


class Stamp(NamedTuple):
    modified_ns: int
    size_bytes: int
    inode: int

    @classmethod
    def of(cls, path: str) -> "Stamp":
        status = os.stat(path)
        return cls(status.st_mtime_ns, status.st_size, status.st_ino)


class _Done(NamedTuple):
    stamp: Stamp
    tail: int | None
    """The checksum of the file's last bytes."""
    checksum: int | None


@dataclass
class _Arriving:
    began_at: float = field(default_factory=time.monotonic)
    changed_at: float = field(default_factory=time.monotonic)
    stamp: Stamp | None = None
    is_open: bool = False
    is_closed: bool = False
    """With `is_open`: what events have said of its writer. Neither holds if there were none."""
    wait_s: float | None = None
    """How long it has to rest. None until it has been looked at."""
    is_partial: bool = False
    """It held the beginning of a picture, so a writer that opens it again is taken to be going on."""
    whole: int | None = None
    """Its checksum when it last looked whole."""


def may_show_part(name: str) -> bool:
    """Our own overlays do not, or each would get an overlay in turn."""
    return (is_image_name(name) or is_foreign_name(name)) and not name.endswith(".overlay.png")


class Inbox:
    """Gives each version of each file once: as a frame, or as an error if it could not be read."""

    def __init__(self, notifier: Notifier, give: Callable[[Frame], None]) -> None:
        self._notifier, self._give = notifier, give
        self._done: dict[str, _Done] = {}
        self._arriving: dict[str, _Arriving] = {}
        self._seen: dict[int, int | None] = {}
        """Files' checksums by their keys, to know a file again when it has been moved, or its share comes back."""

    def ignore(self, stamps: Mapping[str, Stamp]) -> None:
        """Take these files to be old. The newest are the ones that a camera might write over."""
        for rank, path in enumerate(sorted(stamps, key=stamps.__getitem__, reverse=True)):
            self._finish(path, stamps[path], _read_tail(path) if rank < _TAILS_AT_START else None, None)

    def compare(self, stamps: Mapping[str, Stamp]) -> None:
        """Take in a listing of the whole folder."""
        self._done = {path: done for path, done in self._done.items() if path in stamps}
        for path, stamp in stamps.items():
            # Inodes may change when a share is mounted again.
            if path not in self._arriving and (path not in self._done or self._done[path].stamp[:2] != stamp[:2]):
                self._arriving[path] = _Arriving(stamp=stamp)
        if len(self._seen) > 4 * (len(self._done) + _REMEMBERED):
            present = {key for path, done in self._done.items() for key in _keys(path, done.stamp)}
            recent = len(self._seen) - 2 * _REMEMBERED
            self._seen = dict(each for at, each in enumerate(self._seen.items()) if at >= recent or each[0] in present)

    def listen(self, timeout_s: float) -> None:
        """Take in the kernel's events, waiting for the first."""
        for write in self._notifier.wait(timeout_s):
            if not may_show_part(os.path.basename(write.path)):
                continue
            self._arriving.pop(write.moved_from or "", None)
            file = self._arriving.get(write.path)
            if write.has_changed and not (file and file.is_open):
                if file and file.is_closed and not file.is_partial:
                    self._lose(write.path, file, "was written over")
                file = self._arriving[write.path] = _Arriving(is_open=True)
            if file and file.is_open:
                file.changed_at, file.wait_s = time.monotonic(), None
                file.is_open, file.is_closed = not write.has_finished, write.has_finished

    def settle(self, has_room: Callable[[], bool]) -> None:
        """Give the files that are ready, oldest first."""
        stamps = {}
        for path, file in list(self._arriving.items()):
            try:
                stamps[path] = Stamp.of(path)
            except OSError:
                self.listen(0)  # It may only have been renamed.
                if self._arriving.get(path) is file and self._arriving.pop(path).is_closed:
                    self._lose(path, file, "was removed")
        for path in sorted(stamps, key=lambda path: (stamps[path].modified_ns, path)):
            if path in self._arriving and has_room():
                self._settle(path, self._arriving[path], stamps[path])

    def _settle(self, path: str, file: _Arriving, stamp: Stamp) -> None:
        if stamp != file.stamp:
            file.stamp, file.changed_at, file.wait_s = stamp, time.monotonic(), None
        if file.is_open:
            file.wait_s = _GIVE_UP_S
        if time.monotonic() - file.changed_at < (file.wait_s or 0):
            return
        if self._was_moved(path, stamp, None):
            self._finish(path, stamp, None, None)
            return

        data, error = _read(path)
        self.listen(0)
        if self._arriving.get(path) is not file or _stamp_or_none(path) != stamp:
            return  # It changed while it was read.
        checksum, tail = zlib.crc32(data), zlib.crc32(data[-_TAIL_BYTES:])
        if file.wait_s is None:
            # An empty file may be the next version's beginning, whose event is still on its way.
            file.is_partial = bool(error and data)
            file.wait_s = _GIVE_UP_S if error else 0 if file.is_closed else self._rest_s(path, data, tail)
            if file.wait_s == _QUIET_S:
                if file.whole not in (None, checksum):
                    self._lose(path, file, "was written over")
                file.whole = checksum
            if file.wait_s:
                return
        # A copy may get its original's time after it has been closed.
        is_touched = not file.is_closed and path in self._done and self._done[path].checksum == checksum
        if not (is_touched or self._was_moved(path, stamp, checksum) or has_twin(path, self._done)):
            self._give(Frame(path, None if error else data, error, file.began_at))
        self._finish(path, stamp, tail, checksum)

    def _was_moved(self, path: str, stamp: Stamp, checksum: int | None) -> bool:
        """A checksum of None asks for a file that was there at the start, and so was never read."""
        is_in_place = path in self._done and self._done[path].stamp[:2] == stamp[:2]
        return not is_in_place and any(self._seen.get(key, -1) == checksum for key in _keys(path, stamp))

    def _rest_s(self, path: str, data: bytes, tail: int) -> float:
        is_doubtful = not any(data[-_TAIL_BYTES:]) or (path in self._done and self._done[path].tail == tail)
        return _DOUBT_S if is_doubtful else _QUIET_S

    def _finish(self, path: str, stamp: Stamp, tail: int | None, checksum: int | None) -> None:
        self._arriving.pop(path, None)
        self._done[path] = _Done(stamp, tail, checksum)
        self._seen |= dict.fromkeys(_keys(path, stamp), checksum)

    def _lose(self, path: str, file: _Arriving, how: str) -> None:
        cause = f"{path} {how} before it could be read: have the camera write each photo under a new name, and keep it"
        self._give(Frame(path, None, cause, file.began_at))


def _keys(path: str, stamp: Stamp) -> tuple[int, int]:
    """A file that is moved keeps its time and size, and its name or its inode."""
    return hash(stamp), hash((stamp.modified_ns, stamp.size_bytes, os.path.basename(path)))


def _read(path: str) -> tuple[bytes, str | None]:
    """A file's bytes, and why they are no whole picture, if they are not."""
    if is_foreign_name(os.path.basename(path)):
        return b"", foreign_format(path)
    data = b""
    try:
        data = file_bytes(path)
        for _, page in split_pages(path, data):
            decode_file(page)
    except ImageError as error:
        return data, str(error).replace("the image", path, 1)
    return data, None


def _read_tail(path: str) -> int | None:
    with suppress(OSError), open(path, "rb") as file:
        file.seek(max(0, os.fstat(file.fileno()).st_size - _TAIL_BYTES))
        return zlib.crc32(file.read(_TAIL_BYTES))
    return None


def _stamp_or_none(path: str) -> Stamp | None:
    with suppress(OSError):
        return Stamp.of(path)
    return None

"""A folder that a camera's own software writes into. It is polled, since a network share sends no events."""

import os
import threading
import time
from collections.abc import Iterator
from contextlib import suppress

from edge_clad.errors import ImageError
from edge_clad.imaging.files import read_image
from edge_clad.imaging.folders import is_image_name
from edge_clad.line.sources.frames import Frame

_POLL_S = 0.05
_QUIET_S = 0.2
"""A file is read once it has been left alone for so long."""
_GIVE_UP_S = 10.0
"""One that then does not decode is half written. After so long, it is taken to be damaged."""

_Stamp = tuple[int, int]


def open_folder(address: str, profile: object) -> "WatchedFolder | None":
    return WatchedFolder(address) if os.path.isdir(address) else None


class WatchedFolder:
    """Gives each image that appears or changes after it was opened, in the order of writing."""

    problem = None
    is_ready = True

    def __init__(self, path: str) -> None:
        self.name, self._closed = path, threading.Event()
        self._done = self._stamps()

    def frames(self, backlog: int = 1) -> Iterator[Frame]:
        first_seen: dict[tuple[str, _Stamp], float] = {}
        while not self._closed.is_set():
            started = time.monotonic()
            try:
                stamps = self._stamps()
            except OSError as error:
                yield Frame(self.name, None, f"cannot read {self.name}: {error.strerror}")
                self._closed.wait(1)
                continue
            scan_s = time.monotonic() - started
            self._done = {path: stamp for path, stamp in self._done.items() if stamps.get(path) == stamp}
            new = sorted((each for each in stamps.items() if each[0] not in self._done), key=lambda each: each[::-1])
            first_seen = {each: first_seen.get(each, started) for each in new}
            for (path, stamp), seen in first_seen.items():
                if started - seen >= _QUIET_S and (frame := _read(path, started - seen >= _GIVE_UP_S)):
                    self._done[path] = stamp
                    yield frame
            self._closed.wait(max(_POLL_S, 5 * scan_s))

    def close(self) -> None:
        self._closed.set()

    def _stamps(self) -> dict[str, _Stamp]:
        stamps = {}
        for entry in os.scandir(self.name):
            with suppress(FileNotFoundError):
                if is_image_name(entry.name) and entry.is_file():
                    stamps[entry.path] = entry.stat().st_mtime_ns, entry.stat().st_size
        return stamps


def _read(path: str, is_final: bool) -> Frame | None:
    try:
        return Frame(path, read_image(path))
    except ImageError as error:
        return Frame(path, None, str(error)) if is_final else None

"""A folder that a camera's own software writes into. A thread watches it, so a slow inspection misses no file."""

import os
import queue
import threading
import time
from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path

from edge_clad.devices.profiles import Profile
from edge_clad.imaging.folders import walk
from edge_clad.imaging.pages import split_pages
from edge_clad.line.sources.frames import Frame
from edge_clad.line.sources.inbox import Inbox, Stamp, may_show_part
from edge_clad.line.sources.inotify import Notifier
from edge_clad.storage.database import FILE_NAME

_POLL_S = 0.05
_REMIND_S = 1.0
_HUNG_S = 30.0
_MAX_WAITING_BYTES = 32 * 2**20
"""Past this, files wait on the disk."""


def open_folder(address: str, profile: Profile) -> "WatchedFolder | None":
    return WatchedFolder(address) if os.path.isdir(address) else None


class WatchedFolder:
    """Gives each image that appears or changes in it or below it, after it was opened, in the order of writing."""

    def __init__(self, path: str) -> None:
        self.name, self._closed = path, threading.Event()
        self._waiting: queue.SimpleQueue[Frame] = queue.SimpleQueue()
        self._given_bytes = self._taken_bytes = 0
        self._fault: str | None = None
        self._mount, self._looked_at = _mount_of(path), time.monotonic()
        self._notifier = Notifier()
        self._inbox = Inbox(self._notifier, self._give)
        self._inbox.ignore(self._list())
        threading.Thread(target=self._watch, name="watched folder", daemon=True).start()

    @property
    def problem(self) -> str | None:
        is_hung = time.monotonic() - self._looked_at > _HUNG_S
        return self._fault or (f"the watched folder {self.name} does not answer" if is_hung else None)

    @property
    def is_ready(self) -> bool:
        return not self.problem

    def frames(self, backlog: int = 1) -> Iterator[Frame]:
        """They hold the files' bytes, since only the product knows at which depth to read them."""
        while not self._closed.is_set():
            try:
                frame = self._waiting.get(timeout=_REMIND_S)
            except queue.Empty:
                frame = Frame(self.name, None, self.problem)
            if isinstance(frame.image, bytes):
                self._taken_bytes += len(frame.image)
                for name, page in split_pages(str(frame.name), frame.image):
                    yield frame._replace(name=name, image=page)
            elif frame.error:
                yield frame

    def close(self) -> None:
        self._closed.set()
        self._waiting.put(Frame(None, None))  # Wakes the reader.

    def _give(self, frame: Frame) -> None:
        self._given_bytes += len(frame.image) if isinstance(frame.image, bytes) else 0
        self._waiting.put(frame)

    def _watch(self) -> None:
        list_at = 0.0
        with closing(self._notifier):
            while not self._closed.is_set():
                self._inbox.listen(_POLL_S)
                if (started := time.monotonic()) >= list_at:
                    self._compare()
                    # A large folder is listed less often. Where events come, they do not wait for that.
                    list_at = time.monotonic() + max(_POLL_S, 5 * (time.monotonic() - started))
                self._inbox.settle(lambda: self._given_bytes - self._taken_bytes < _MAX_WAITING_BYTES)
                self._looked_at = time.monotonic()

    def _compare(self) -> None:
        # Without its share, a mount point is just an empty folder.
        if not os.path.ismount(self._mount):
            self._fault = f"the watched folder {self.name} is gone: {self._mount} is no longer mounted"
            return
        stamps, mount = self._list(), _mount_of(self.name)
        if len(mount.parts) > len(self._mount.parts):  # Its share has only now been mounted.
            self._mount = mount
            self._inbox.ignore(stamps)
        self._inbox.compare(stamps)

    def _list(self) -> dict[str, Stamp]:
        stamps, errors, stations = {}, list[OSError](), list[str]()
        for folder, names in walk(self.name, errors.append):
            if folder.startswith(tuple(stations)):
                continue
            if FILE_NAME in names:  # The folders below a station's own hold the pictures that it has logged.
                stations.append(os.path.join(folder, ""))
            self._notifier.watch(folder)
            for path in (os.path.join(folder, name) for name in names if may_show_part(name)):
                with suppress(OSError):
                    stamps[path] = Stamp.of(path)
        # A subfolder may be removed at any moment.
        errors = [each for each in errors if each.filename == self.name or not isinstance(each, FileNotFoundError)]
        self._fault = f"cannot read the watched folder {errors[0].filename}: {errors[0].strerror}" if errors else None
        return stamps


def _mount_of(path: str) -> Path:
    real = Path(os.path.realpath(path))
    return next(each for each in (real, *real.parents) if os.path.ismount(each))

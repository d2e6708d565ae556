"""A live camera. Its frames are drained all the time, so that the one handed out was taken after it was asked for."""

import math
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from concurrent import futures
from contextlib import closing
from typing import Protocol

from edge_clad.errors import CameraError
from edge_clad.imaging.files import Pixels
from edge_clad.line.sources.frames import Frame

_TIMEOUT_S = 8.0
_RETRY_S = 1.0


class Device(Protocol):
    """An open connection. Each call may raise `CameraError`."""

    def advance(self) -> None:
        """Wait for the next frame."""
        ...

    def picture(self) -> Pixels: ...

    def close(self) -> None: ...


class Camera:
    def __init__(self, name: str, connect: Callable[[], Device], delay_s: float) -> None:
        """`delay_s` is how long a frame may be on its way here."""
        self.name, self._connect, self._delay_s = name, connect, delay_s
        self.problem: str | None = None
        self._waiting: dict[futures.Future[Pixels], float] = {}
        self._lock, self._closed = threading.Lock(), threading.Event()
        self._reader = threading.Thread(target=self._stay_connected, daemon=True)
        self._reader.start()

    def grab(self) -> Pixels:
        """A frame whose exposure began after this call."""
        frame: futures.Future[Pixels] = futures.Future()
        with self._lock:
            if self.problem:
                raise CameraError(self.problem)
            self._waiting[frame] = time.monotonic() + self._delay_s
        if not futures.wait([frame], self._delay_s + _TIMEOUT_S).done:
            self._fail(f"gave no frame in {_TIMEOUT_S:.0f} s")
        return frame.result()

    def frames(self) -> Iterator[Frame]:
        count = 0
        while not self._closed.is_set():
            name = f"{self.name}#{(count := count + 1)}"
            try:
                yield Frame(name, self.grab())
            except CameraError as error:
                yield Frame(name, None, str(error))
                self._closed.wait(_RETRY_S)

    def close(self) -> None:
        self._closed.set()
        self._fail("is closed")
        self._reader.join(_TIMEOUT_S)

    def _stay_connected(self) -> None:
        while not self._closed.is_set():
            try:
                with closing(self._connect()) as device:
                    self._drain(device)
            except CameraError as error:
                self._fail(str(error))
            except Exception as error:  # A driver's own words may quote the address, password and all.
                self._fail(f"failed with {type(error).__name__}")
            self._closed.wait(_RETRY_S)

    def _drain(self, device: Device) -> None:
        # A sensor exposes one frame while it sends the one before, so a frame is as new as the arrival two back.
        arrivals = deque([-math.inf] * 3, maxlen=3)
        while not self._closed.is_set():
            device.advance()
            arrivals.append(time.monotonic())
            with self._lock:
                self.problem = self.problem if self._closed.is_set() else None
                due = [frame for frame, after in self._waiting.items() if after <= arrivals[0]]
            if due:
                picture = device.picture()
                with self._lock:
                    for frame in due:
                        if self._waiting.pop(frame, None):
                            frame.set_result(picture)

    def _fail(self, cause: str) -> None:
        with self._lock:
            self.problem = f"{self.name} {cause}"
            while self._waiting:
                self._waiting.popitem()[0].set_exception(CameraError(self.problem))

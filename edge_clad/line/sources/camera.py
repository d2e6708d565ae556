"""A live camera. A thread drains it all the time, so that no frame grows old in a driver's buffer."""

import itertools
import math
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from edge_clad.errors import CameraError
from edge_clad.imaging.files import Pixels, read_image
from edge_clad.line.sources.frames import Frame

_TIMEOUT_S = 8.0
"""How long a trigger waits, which must allow for a camera that is still connecting."""
_STALL_S = 3.0
"""A camera that gives no new picture for so long has a fault."""
_RETRY_S = 1.0
_CHECK_S = 0.5
"""Pictures cost time to decode. While nobody wants them, two in a row are compared only this often."""


class Arrival(NamedTuple):
    taken_at: float
    """On the clock of `time.monotonic`: the device's own timestamp if it has one, else the time of arrival."""
    is_new: bool = False
    """True if the device vouches that this is no repeat. Otherwise the picture must differ from the one before,
    as a live sensor's noise makes it do."""


class Device(Protocol):
    """An open connection. Each call may raise `CameraError`, after which it is closed and opened again."""

    def advance(self) -> Arrival:
        """Wait for the next frame, for a limited time."""
        ...

    def picture(self) -> Pixels | None:
        """That frame's picture, or None if it is damaged."""
        ...

    def close(self) -> None: ...


@dataclass(eq=False)
class _Reader:
    waiting: deque[Frame]
    after: float = -math.inf
    """For a trigger: it takes the first frame whose exposure began after this time, and no other."""
    until: float = math.inf
    """Past this time, the reader is taken to be busy with something else, and gets no frames."""
    skipped: int = 0


class Camera:
    def __init__(self, name: str, connect: Callable[[], Device], delay_s: float = 0, margin_s: float = 0) -> None:
        """`delay_s` is how late frames are known to be. A trigger allows `margin_s` more, for what is not known."""
        self.name, self._connect, self._delay_s, self.margin_s = name, connect, delay_s, margin_s
        self._fault: str | None = None
        self._live_at, self._has_been_live = time.monotonic(), False
        self._readers: set[_Reader] = set()
        self._changed, self._closed = threading.Condition(), threading.Event()
        self._thread = threading.Thread(target=self._stay_connected, name="camera", daemon=True)
        self._thread.start()

    @property
    def problem(self) -> str | None:
        # A driver that hangs reports nothing, so silence counts as well.
        limit_s = _STALL_S if self._has_been_live else _TIMEOUT_S
        is_silent = time.monotonic() - self._live_at > limit_s
        return self._fault or (f"{self.name} gave no frame in {limit_s:.0f} s" if is_silent else None)

    @property
    def is_ready(self) -> bool:
        return self._has_been_live and not self.problem

    def trigger(self) -> Callable[[], Frame]:
        """Ask for a frame whose exposure begins after this call. Calling the answer waits for it."""
        return self._ask(time.monotonic() + self._delay_s + self.margin_s)

    def snapshot(self) -> Pixels:
        """The next picture to arrive, for a person to look at. Raises `CameraError`."""
        frame = self._ask(-math.inf)()
        if frame.image is None:
            raise CameraError(frame.error)
        return read_image(frame.image)

    def frames(self, backlog: int = 1) -> Iterator[Frame]:
        reader = _Reader(deque(maxlen=backlog))
        try:
            for number in itertools.count(1):
                frame = self._next(reader)
                if frame is None:
                    return
                if backlog == 1:
                    reader.until = time.monotonic() + _CHECK_S
                yield frame._replace(name=f"{self.name}#{number}")
        finally:
            with self._changed:
                self._readers.discard(reader)

    def keep_newest(self, count: int) -> Callable[[float, float], Frame]:
        """Keep so many frames from now on. The answer gives the one nearest to a moment, within so many seconds."""
        with self._changed:
            self._readers.add(reader := _Reader(deque(maxlen=count)))

        def nearest(moment: float, within_s: float) -> Frame:
            def offsets_s() -> list[tuple[float, Frame]]:
                return [(each.exposed_at - moment, each) for each in reader.waiting if each.exposed_at is not None]

            with self._changed:
                wait_s = min(0, moment - time.monotonic()) + self._delay_s + _CHECK_S
                self._changed.wait_for(lambda: self.problem or any(each >= 0 for each, _ in offsets_s()), wait_s)
                offset_s, frame = min(offsets_s(), key=lambda each: abs(each[0]), default=(math.inf, None))
            missing = self.problem or f"{self.name} has no picture of the moment at which this part passed"
            return frame if frame and abs(offset_s) <= within_s else Frame(self.name, None, missing)

        return nearest

    def close(self) -> None:
        self._closed.set()
        self._fail("is closed")
        self._thread.join(_TIMEOUT_S)

    def _ask(self, after: float) -> Callable[[], Frame]:
        deadline = max(after, time.monotonic()) + _TIMEOUT_S
        reader = _Reader(deque(maxlen=1), after, until=deadline)
        with self._changed:
            if problem := self.problem:
                return lambda: Frame(self.name, None, problem)
            self._readers.add(reader)

        def wait() -> Frame:
            with self._changed:
                self._changed.wait_for(lambda: reader.waiting, deadline - time.monotonic())
                self._readers.discard(reader)
            late = Frame(self.name, None, f"{self.name} gave no frame in {_TIMEOUT_S:.0f} s")
            return reader.waiting[0] if reader.waiting else late

        return wait

    def _next(self, reader: _Reader) -> Frame | None:
        with self._changed:
            if time.monotonic() > reader.until:
                reader.waiting.clear()
            reader.until = math.inf
            self._readers.add(reader)
            while not self._changed.wait_for(lambda: reader.waiting or self._closed.is_set(), 1.5 * _RETRY_S):
                if problem := self.problem:
                    return Frame(self.name, None, problem)
            if self._closed.is_set():
                return None
            frame, reader.skipped = reader.waiting.popleft()._replace(skipped=reader.skipped), 0
            return frame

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
        taken = deque([-math.inf] * 3, maxlen=3)
        previous: Pixels | None = None
        connected_at = time.monotonic()
        while not self._closed.is_set():
            arrival, now = device.advance(), time.monotonic()
            with self._changed:
                readers = [each for each in self._readers if each.after <= now <= each.until]
            is_due = now - self._live_at > _CHECK_S or not self.is_ready
            if not (readers or is_due):
                previous = None
                continue
            picture = device.picture()
            is_new = arrival.is_new or not (picture is None or previous is None or np.array_equal(picture, previous))
            is_first = picture is not None and previous is None
            if is_new or is_first:
                taken.append(arrival.taken_at)
            if picture is not None and is_new:
                frame = Frame(self.name, picture, exposed_at=arrival.taken_at - self._delay_s)
                self._hand_out(frame, [each for each in readers if each.after <= taken[0]])
            elif not is_first and now - max(self._live_at, connected_at) > _STALL_S:
                raise CameraError("gives only damaged frames" if picture is None else "is frozen: its picture repeats")
            previous = previous if picture is None else picture

    def _fail(self, cause: str) -> None:
        with self._changed:
            self._hand_out(Frame(self.name, None, f"{self.name} {cause}"), list(self._readers))

    def _hand_out(self, frame: Frame, readers: list[_Reader]) -> None:
        with self._changed:
            self._fault = f"{self.name} is closed" if self._closed.is_set() else frame.error
            if not frame.error:
                self._live_at, self._has_been_live = time.monotonic(), True
            for reader in self._readers.intersection(readers):
                reader.skipped += len(reader.waiting) == reader.waiting.maxlen
                reader.waiting.append(frame)
                if reader.after > -math.inf:
                    self._readers.remove(reader)
            self._changed.notify_all()

"""A trigger input, and pass, reject and heartbeat outputs. `devices/pins.py` holds the pins, in its own process."""

import itertools
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import closing, suppress
from multiprocessing import Pipe

from edge_clad.devices import pins
from edge_clad.errors import BusyError, EdgeCladError, require_extra
from edge_clad.line.config import GpioConfig
from edge_clad.line.line import Line
from edge_clad.line.outputs import OutputHealth
from edge_clad.line.result import UPLOADS, Request, Result

_ALIVE_EVERY_S = pins.LEASE_S / 10
_WARN_FOR_S = 60


class Gpio:
    def __init__(self, config: GpioConfig) -> None:
        require_extra("gpio", "GPIO", "gpiod")
        self._config, self._lock, self._stopping = config, threading.Lock(), threading.Event()
        self._keys = itertools.count()
        self._edges: dict[float, int] = {}
        """The keys of the parts that the pins' process has seen for itself, by their time."""
        self._problem: str | None = None
        self._late, self._warn_until = 0, 0.0

    def start(self, line: Line) -> None:
        self._line, (self._pins, theirs) = line, Pipe()
        with theirs:
            command = [sys.executable, "-m", pins.__name__, str(theirs.fileno())]
            self._process = subprocess.Popen(command, pass_fds=[theirs.fileno()], stdout=subprocess.DEVNULL)
        self._pins.send(dict(self._config))
        if self._receive() != ("ready",):
            self._process.wait()
            raise EdgeCladError(self._problem)
        line.on_request.append(self._announce)
        self._thread = threading.Thread(target=self._attend, name="gpio", daemon=True)
        self._thread.start()

    def publish(self, result: Result) -> None:
        """Each verdict goes to the part that was announced for it, so nothing is left to do here."""

    def stop(self) -> None:
        """The parts that are still on their way to the ejector are rejected."""
        self._stopping.set()
        self._thread.join()
        with self._lock:
            self._pins.close()
        self._process.wait()

    def health(self) -> OutputHealth:
        warning = f"{self._late} parts were rejected because their verdict came too late for the ejector"
        warnings = (warning,) if time.monotonic() < self._warn_until else ()
        return OutputHealth((self._problem,) if self._problem else (), warnings, self._late)

    def probe(self) -> str:
        with closing(pins.Pins(dict(self._config))) as held:
            return f"the pins of {self._config.chip} are free{_trigger_state(held)}"

    def _announce(self, request: Request, result: Future[Result]) -> None:
        if request.origin in UPLOADS:
            return
        if (key := self._edges.pop(request.at, None)) is None:
            self._send("part", key := next(self._keys), request.at)
        if request.unseen_s:
            self._send("unseen", request.at - request.unseen_s, request.at)

        def tell_verdict(_: object) -> None:
            judged = result.result()
            self._send("verdict", key, None if judged.is_vacant else judged.inspection.verdict == "good")

        result.add_done_callback(tell_verdict)

    def _attend(self) -> None:
        while not (self._stopping.is_set() or self._problem):
            self._send("alive", not self._line.supervisor.faults())
            match self._receive() if self._pins.poll(_ALIVE_EVERY_S) else None:
                case ("trigger", int(key), float(at)):
                    self._trigger(key, at)
                case ("late",):
                    self._late, self._warn_until = self._late + 1, time.monotonic() + _WARN_FOR_S

    def _trigger(self, key: int, at: float) -> None:
        self._edges[at] = key
        with suppress(BusyError):  # The line is closing.
            self._line.trigger(Request("trigger", at=at))

    def _send(self, *message: object) -> None:
        with self._lock, suppress(OSError):  # `_receive` notices that the process has gone.
            self._pins.send(message)

    def _receive(self) -> tuple[object, ...]:
        try:
            message = self._pins.recv()
        except (EOFError, OSError):
            message = ("failed", "the process that drives the GPIO pins has died: restart the station")
        if message[0] == "failed":
            self._problem = message[1]
        return message


def commission(config: GpioConfig | None, output: str, count: int) -> Iterator[str]:
    """Pulse an output once a second, and say what was done."""
    if not config:
        raise EdgeCladError("give --line with a file that has a [gpio] table")
    require_extra("gpio", "GPIO", "gpiod")
    config.check()
    with closing(pins.Pins(dict(config))) as held:
        if output not in held.outputs:
            raise EdgeCladError(f"there is no output {output!r}: this line has {', '.join(held.outputs) or 'none'}")
        for number in range(count):
            time.sleep(bool(number))
            held.set({output: True})
            time.sleep(config.pulse_ms / 1000)
            held.set({output: False})
            yield f"pulsed {output} on pin {held.outputs[output]} for {config.pulse_ms:g} ms{_trigger_state(held)}"


def _trigger_state(held: pins.Pins) -> str:
    return {None: "", True: ", and the trigger is on", False: ", and the trigger is off"}[held.trigger_is_on()]

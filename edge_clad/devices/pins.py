"""The process that holds the GPIO pins and times the ejector.

It is apart from the station so that no work there can delay a pulse, and so that it can still reject the parts on
their way, and switch every output off, when the station hangs or dies. It imports little, to stay small.

The station sends `("part", key, at)`, `("verdict", key, passes)`, `("unseen", since, until)` and
`("alive", can_inspect)`, where `passes` is None if there was no part after all. It hears `("ready",)`,
`("failed", cause)`, `("trigger", key, at)` and `("late",)`.
"""

import itertools
import math
import os
import select
import signal
import sys
import time
from collections.abc import Mapping
from contextlib import closing, suppress
from datetime import timedelta
from multiprocessing.connection import Connection
from typing import Any

from edge_clad.errors import EdgeCladError

OUTPUTS = ("pass", "reject", "heartbeat")
LEASE_S = 1.0
"""The station counts as alive for so long after it last said so."""
_HALF_BEAT_S = 0.25


class Pins:
    """`settings` are the keys of the line's `[gpio]` table. Every output starts, and ends, switched off."""

    def __init__(self, settings: Mapping[str, Any]) -> None:
        import gpiod
        from gpiod.line import Bias, Direction, Edge, Value

        self._values = {False: Value.INACTIVE, True: Value.ACTIVE}
        self.outputs = {name: pin for name in OUTPUTS if (pin := settings[f"{name}_pin"]) is not None}
        self._trigger = settings["trigger_pin"]
        output = gpiod.LineSettings(direction=Direction.OUTPUT, active_low=settings["outputs_active_low"])
        config: dict[Any, Any] = dict.fromkeys(self.outputs.values(), output)
        if self._trigger is not None:
            is_low = settings["trigger_active_low"]
            config[self._trigger] = gpiod.LineSettings(
                direction=Direction.INPUT,
                edge_detection=Edge.RISING,  # The kernel means by this: from inactive to active.
                active_low=is_low,
                bias=Bias.PULL_UP if is_low else Bias.PULL_DOWN,  # So that a loose wire does not trigger.
                debounce_period=timedelta(milliseconds=settings["debounce_ms"]),
            )
        try:
            self._request = gpiod.request_lines(settings["chip"], config, consumer="edge-clad")
        except (OSError, ValueError) as error:
            raise EdgeCladError(
                f"cannot take the pins {', '.join(map(str, config))} of {settings['chip']}: "
                f"{getattr(error, 'strerror', None) or error}. `gpioinfo` lists the chips, their pins and who has them"
            ) from error

    def fileno(self) -> int:
        return self._request.fd

    def set(self, levels: Mapping[str, bool]) -> None:
        if values := {
            self.outputs[name]: self._values[is_on] for name, is_on in levels.items() if name in self.outputs
        }:
            self._request.set_values(values)

    def trigger_is_on(self) -> bool | None:
        return None if self._trigger is None else self._request.get_value(self._trigger) == self._values[True]

    def edges(self) -> list[float]:
        """When the trigger came on, by the kernel's monotonic clock. This waits if it has not."""
        return [event.timestamp_ns / 1e9 for event in self._request.read_edge_events()]

    def close(self) -> None:
        self.set(dict.fromkeys(OUTPUTS, False))  # A released pin may keep its level.
        self._request.release()


class Ejector:
    """Which outputs are on at each moment. A part is a reject unless it is known to be good when its time comes."""

    def __init__(self, delay_s: float, pulse_s: float) -> None:
        self._delay_s, self._pulse_s = delay_s, pulse_s
        self._due: dict[int, float] = {}
        self._passes: dict[int, bool] = {}
        self._unseen: list[tuple[float, float]] = []
        self._until = dict.fromkeys(("pass", "reject"), -math.inf)
        self.alive_until = -math.inf
        self.late = 0
        """The parts whose time came before their verdict, or had passed when they were announced."""

    def add(self, key: int, at: float) -> None:
        if self._delay_s:  # A line with only a trigger or a heartbeat has none.
            self._due[key] = at + self._delay_s

    def add_unseen(self, since: float, until: float) -> None:
        """A stretch of belt on which nobody knows where the parts lie. All of it is rejected."""
        if self._delay_s:
            self._unseen.append((since + self._delay_s, until + self._delay_s))

    def judge(self, key: int, passes: bool | None, now: float) -> None:
        if passes is None:
            self._due.pop(key, None)
        elif now <= self._due.get(key, -math.inf):
            self._passes[key] = passes

    def levels(self, now: float) -> dict[str, bool]:
        is_alive = now < self.alive_until
        self._reject_until(max((end for start, end in self._unseen if start <= now), default=-math.inf))
        self._unseen = [(start, end) for start, end in self._unseen if start > now]
        for key in [key for key, due in self._due.items() if due <= now]:
            due, passes = self._due.pop(key), self._passes.pop(key, None)
            self.late += passes is None
            # One gate cannot sort two parts that reach it together, so a pass never overlaps another part's reject.
            is_crowded = now < self._until["reject"] or any(
                not self._passes.get(other) for other, at in self._due.items() if at < now + self._pulse_s
            )
            # A pulse that begins after it should have ended would let the next part through.
            if not (passes and is_alive and now < due + self._pulse_s):
                self._reject_until(now + self._pulse_s)
            elif not is_crowded:
                self._until["pass"] = now + self._pulse_s
        if now < self._until["reject"] or not is_alive:
            self._until["pass"] = -math.inf
        pulses = {name: now < until for name, until in self._until.items()}
        return pulses | {"heartbeat": is_alive and now // _HALF_BEAT_S % 2 == 0}

    def next_change(self, now: float) -> float:
        moments = [until for until in (*self._until.values(), self.alive_until) if until > now]
        starts = [start for start, _ in self._unseen]
        return min([(now // _HALF_BEAT_S + 1) * _HALF_BEAT_S, *moments, *self._due.values(), *starts])

    def is_idle(self, now: float) -> bool:
        return not (self._due or self._unseen) and now >= max(self._until.values())

    def _reject_until(self, end: float) -> None:
        self._until["reject"] = max(self._until["reject"], end)


def _drive(pins: Pins, ejector: Ejector, station: Connection) -> None:
    keys, shown, late = itertools.count(-1, -1), dict[str, bool](), 0
    watched: list[Any] = [station, pins]

    def tell(*message: object) -> None:
        # A station that hangs reads nothing, and must not stop the pulses.
        with suppress(OSError):
            if select.select([], [station], [], 0)[1]:
                station.send(message)

    while True:
        now = time.monotonic()
        if (levels := ejector.levels(now)) != shown:
            pins.set(shown := levels)
        for _ in range(late, late := ejector.late):
            tell("late")
        if not watched and ejector.is_idle(now):
            return
        ready = select.select(watched, [], [], max(0, ejector.next_change(now) - time.monotonic()))[0]
        for at in pins.edges() if pins in ready else ():
            ejector.add(key := next(keys), at)
            tell("trigger", key, at)
        try:
            while watched and station.poll():
                match station.recv():
                    case ("part", key, at):
                        ejector.add(key, at)
                    case ("verdict", key, passes):
                        ejector.judge(key, passes, time.monotonic())
                    case ("unseen", since, until):
                        ejector.add_unseen(since, until)
                    case ("alive", can_inspect):
                        ejector.alive_until = time.monotonic() + LEASE_S * can_inspect
        except (EOFError, OSError):
            watched, ejector.alive_until = [], -math.inf


def main(station: Connection) -> None:
    """It ends by itself once the station has gone and the last part has reached the ejector."""
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.SIG_IGN)
    with suppress(OSError):  # Only where the user may have real-time priority.
        os.sched_setscheduler(0, os.SCHED_FIFO, os.sched_param(1))
    settings = station.recv()
    try:
        with closing(Pins(settings)) as pins:
            station.send(("ready",))
            _drive(pins, Ejector((settings["delay_ms"] or 0) / 1000, settings["pulse_ms"] / 1000), station)
    except (EdgeCladError, OSError) as error:
        with suppress(OSError):
            station.send(("failed", str(error)))


if __name__ == "__main__":
    main(Connection(int(sys.argv[1])))

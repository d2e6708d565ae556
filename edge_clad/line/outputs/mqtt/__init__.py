"""Results and a heartbeat out, and triggers in, over MQTT."""

import json
import logging
import math
import queue
import threading
import time
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any
from urllib.parse import quote

from paho.mqtt.client import Client, MQTTMessage

from edge_clad.errors import BusyError, EdgeCladError
from edge_clad.line.line import Line
from edge_clad.line.outputs import OutputHealth
from edge_clad.line.outputs.mqtt.broker import parse_broker
from edge_clad.line.outputs.mqtt.outbox import Message, Outbox
from edge_clad.line.result import MAX_LABEL_LENGTH, Request, Result, timestamp
from edge_clad.storage.limit import OUTBOX_NAME

_PROBE_S = 10
_HEARTBEAT_S = 2.0
_TICK_S = 0.1
_FLUSH_S = 2.0
_MAX_UNCONFIRMED = 16
_MAX_TRIGGER_BYTES = 4096
_NOT_YET = "is not connected yet"
_BAD_TRIGGER = 'a trigger is empty, or JSON such as {"task": "bottle", "id": 17, "serial": "A1", "lot": "L7"}'
_log = logging.getLogger(__name__)


class Mqtt:
    """Only a few results are with the client library at a time, so `state` never waits behind a full queue."""

    def __init__(self, address: str, ca_file: Path | None) -> None:
        self._broker, self._ca_file = parse_broker(address), ca_file
        self.topic = self._broker.topic
        self._problem: str | None = _NOT_YET
        self._state: str | None = None
        self._confirmed = queue.SimpleQueue[int | None]()
        """The ids of the messages that the broker has confirmed. None only wakes the sender."""
        self._unconfirmed: dict[int, Message] = {}
        self._stop_by = math.inf

    def start(self, line: Line) -> None:
        self._line, self._outbox = line, Outbox(line.station.home / OUTBOX_NAME)
        self._client = client = self._new_client(self.topic)
        client.will_set(f"{self.topic}/state", "offline", qos=1, retain=True)
        client.on_message, client.on_publish = self._triggered, lambda _, __, id, *___: self._confirmed.put(id)
        client.loop_start()
        self._sender = threading.Thread(target=self._send_all, name="mqtt", daemon=True)
        self._sender.start()

    def publish(self, result: Result) -> None:
        task = result.inspection.task
        product = "" if task is None else "/" + quote(task, safe="", errors="replace")
        self._outbox.put(result.inspection.verdict == "good", f"results{product}"[:4096], json.dumps(result.as_dict()))
        self._confirmed.put(None)

    def stop(self) -> None:
        self._stop_by = time.monotonic() + _FLUSH_S
        self._sender.join()
        self._outbox.save(self._unconfirmed.values())
        if self._client.is_connected():
            with suppress(RuntimeError, ValueError):
                self._client.publish(f"{self.topic}/state", "offline", qos=1, retain=True).wait_for_publish(_FLUSH_S)
        self._disconnect()

    def health(self) -> OutputHealth:
        problem, lost = self._problem, self._outbox.lost
        return OutputHealth(
            (f"the MQTT broker {problem}",) if problem else (),
            (f"the MQTT broker was away for so long that {lost} results never reached it",) if lost else (),
            lost,
        )

    def probe(self) -> str:
        """Under another name and with no last will, so that a station that is running is not disturbed."""
        self._client = self._new_client(f"{self.topic}/doctor")
        self._client.loop_start()
        deadline = time.monotonic() + _PROBE_S
        while self._problem == _NOT_YET and time.monotonic() < deadline:
            time.sleep(_TICK_S)
        problem = self._problem
        self._disconnect()
        if problem:
            raise EdgeCladError(f"the MQTT broker {problem}")
        return f"the broker accepts the station, and its subscription to {self.topic}/trigger"

    def _new_client(self, name: str) -> Client:
        client = self._broker.client(name, self._ca_file)
        client.on_connect, client.on_subscribe = self._connected, self._subscribed
        client.on_connect_fail = lambda *_: self._report("cannot be reached, or its certificate is not trusted")
        client.on_disconnect = lambda *_: self._report(self._problem or "is lost")
        return client

    def _disconnect(self) -> None:
        self._client.on_disconnect = None
        self._client.disconnect()
        self._client.loop_stop()

    def _send_all(self) -> None:
        next_beat = 0.0
        while time.monotonic() < self._stop_by:
            with suppress(queue.Empty):
                self._unconfirmed.pop(self._confirmed.get(timeout=_TICK_S) or 0, None)
            is_connected, is_done = self._client.is_connected(), not (len(self._outbox) or self._unconfirmed)
            if is_done:
                self._outbox.note_all_delivered()
            if self._stop_by < math.inf and (is_done or not is_connected):
                return
            if not is_connected:
                continue
            state = "offline" if self._problem or self._line.supervisor.faults() else "online"
            if state != self._state:
                self._state, next_beat = state, 0.0
                self._client.publish(f"{self.topic}/state", state, qos=1, retain=True)
            if time.monotonic() >= next_beat:
                self._client.publish(f"{self.topic}/heartbeat", json.dumps(self._heartbeat()))
                next_beat = time.monotonic() + _HEARTBEAT_S
            while len(self._outbox) and len(self._unconfirmed) < _MAX_UNCONFIRMED:
                message = self._outbox.take()
                sent = self._client.publish(f"{self.topic}/{message.subtopic}", message.payload, qos=1)
                self._unconfirmed[sent.mid] = message

    def _heartbeat(self) -> dict[str, Any]:
        line = self._line
        return {
            "station": line.station.device.station_name,
            "time": timestamp(time.time()),
            "started": line.started,
            **asdict(line.supervisor.health()),
            "lot": line.state.expected.lot,
            "counts": line.counts.as_dict(),
        }

    def _connected(self, client: Client, _: Any, __: Any, reason: Any, ___: Any) -> None:
        self._state = None  # The last will may have replaced it.
        if reason.is_failure:
            self._report(f"refuses the connection: {reason}")
        else:
            client.subscribe(f"{self.topic}/trigger", qos=1)

    def _subscribed(self, _: Client, __: Any, ___: int, reasons: list[Any], ____: Any) -> None:
        refusal = f"refuses the subscription to {self.topic}/trigger: let the station's user read it"
        self._report(refusal if reasons[0].is_failure else None)

    def _report(self, problem: str | None) -> None:
        if problem != self._problem:
            _log.warning("the MQTT broker %s", problem or "is connected")
        self._problem = problem

    def _triggered(self, _: Client, __: Any, message: MQTTMessage) -> None:
        if message.retain:  # It was meant for a part that is long gone.
            return
        with suppress(BusyError):  # The line is closing.
            try:
                request = _read_trigger(bytes(message.payload))
            except (ValueError, RecursionError):
                self._line.refuse(_BAD_TRIGGER, Request("trigger"))
            else:
                self._line.trigger(request)


def _read_trigger(payload: bytes) -> Request:
    fields = json.loads(payload.strip() or "{}") if len(payload) <= _MAX_TRIGGER_BYTES else None
    if not isinstance(fields, dict) or fields.keys() - {"task", "id", "serial", "lot"}:
        raise ValueError
    task, trigger = fields.get("task"), fields.get("id")
    if not (isinstance(task, str | None) and isinstance(trigger, str | int | None)):
        raise ValueError
    return Request("trigger", task, trigger, _label(fields.get("serial")), _label(fields.get("lot")))


def _label(value: object) -> str | None:
    """Many controllers send a serial number as a JSON number."""
    if value is None:
        return None
    if type(value) not in (str, int) or len(text := str(value)) > MAX_LABEL_LENGTH:
        raise ValueError
    return text.encode().decode()  # Half of a surrogate pair is refused here.

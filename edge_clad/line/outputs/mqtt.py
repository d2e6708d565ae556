"""Results and a heartbeat out, and triggers in, over MQTT. The address may hold a password, so it is never quoted."""

import json
import logging
import math
import queue
import socket
import threading
import time
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote, urlsplit

from paho.mqtt.client import Client, MQTTMessage
from paho.mqtt.enums import CallbackAPIVersion

from edge_clad.errors import BusyError, EdgeCladError
from edge_clad.line.line import Line
from edge_clad.line.outputs import OutputHealth
from edge_clad.line.outputs.outbox import Message, Outbox
from edge_clad.line.result import MAX_LABEL_LENGTH, Request, Result, timestamp

_PORTS = {"mqtt": 1883, "mqtts": 8883}
_KEEP_ALIVE_S = 10
_HEARTBEAT_S = 2.0
_TICK_S = 0.1
_FLUSH_S = 2.0
_MAX_UNCONFIRMED = 16
_MAX_TRIGGER_BYTES = 4096
_BAD_TRIGGER = 'a trigger is empty, or JSON such as {"task": "bottle", "id": 17, "serial": "A1", "lot": "L7"}'
_log = logging.getLogger(__name__)


class Mqtt:
    """Only a few results are with the client library at a time, so `state` never waits behind a full queue."""

    def __init__(self, address: str, ca_file: Path | None) -> None:
        host, port, login, has_tls, self.topic = _parse(address)
        self._problem: str | None = "is not connected yet"
        self._state: str | None = None
        self._confirmed = queue.SimpleQueue[int | None]()
        """The ids of the messages that the broker has confirmed. None only wakes the sender."""
        self._unconfirmed: dict[int, Message] = {}
        self._stop_by = math.inf
        self._client = client = Client(CallbackAPIVersion.VERSION2, client_id=self.topic)
        if login:
            client.username_pw_set(*login)
        if has_tls:
            try:
                client.tls_set(str(ca_file) if ca_file else None)
            except OSError as error:
                raise EdgeCladError(f"cannot use {ca_file} as the broker's certificate authority: {error}") from error
        elif ca_file:
            raise EdgeCladError("mqtt_ca_file is set, but the broker's address does not start with mqtts://")
        client.will_set(f"{self.topic}/state", "offline", qos=1, retain=True)
        client.reconnect_delay_set(1, 5)
        client.on_connect, client.on_subscribe, client.on_message = self._connected, self._subscribed, self._triggered
        client.on_publish = lambda _, __, id, *___: self._confirmed.put(id)
        client.on_connect_fail = lambda *_: self._report("cannot be reached, or its certificate is not trusted")
        client.on_disconnect = lambda *_: self._report(self._problem or "is lost")
        client.connect_async(host, port, _KEEP_ALIVE_S)

    def start(self, line: Line) -> None:
        self._line, self._outbox = line, Outbox(line.station.home / "mqtt-unsent.json")
        self._sender = threading.Thread(target=self._send_all, daemon=True)
        self._client.loop_start()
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
        self._client.on_disconnect = None
        self._client.disconnect()
        self._client.loop_stop()

    def health(self) -> OutputHealth:
        problem, lost = self._problem, self._outbox.lost
        return OutputHealth(
            (f"the MQTT broker {problem}",) if problem else (),
            (f"the MQTT broker was away for so long that {lost} results never reached it",) if lost else (),
            lost,
        )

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


def _parse(address: str) -> tuple[str, int, tuple[str, str | None] | None, bool, str]:
    """Host, port, login, whether to use TLS, and the station's topic."""
    try:
        url = urlsplit(address)
        topic = unquote(url.path).strip("/") or f"edge-clad/{socket.gethostname()}"
        # An unescaped / ? or # in a password would push the rest of it into the topic.
        if url.scheme not in _PORTS or not url.hostname or url.query or url.fragment or set(topic) & set("@+#"):
            raise ValueError
        login = (unquote(url.username), url.password and unquote(url.password)) if url.username else None
        return url.hostname, url.port or _PORTS[url.scheme], login, url.scheme == "mqtts", topic
    except ValueError:
        raise EdgeCladError(
            "write the broker as mqtt[s]://[user:password@]host[:port][/topic], with the password percent-encoded"
        ) from None

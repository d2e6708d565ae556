"""Results out and triggers in, over MQTT. The broker's address may hold a password, so it is never quoted."""

import json
import logging
import socket
import threading
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote, urlsplit

from paho.mqtt.client import Client, MQTTMessage
from paho.mqtt.enums import CallbackAPIVersion

from edge_clad.errors import EdgeCladError
from edge_clad.line.line import MAX_WAITING, Line, Result

_PORTS = {"mqtt": 1883, "mqtts": 8883}
_KEEP_ALIVE_S = 10
_MAX_UNSENT = 1000
_MAX_TRIGGER_BYTES = 1024
_log = logging.getLogger(__name__)


class Mqtt:
    def __init__(self, address: str, ca_file: Path | None, line: Line) -> None:
        host, port, login, has_tls, self.topic = _parse(address)
        self._line, self._room = line, threading.Semaphore(MAX_WAITING)
        self.problem: str | None = "is not connected yet"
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
        client.max_queued_messages_set(_MAX_UNSENT)
        client.reconnect_delay_set(1, 5)
        client.on_connect, client.on_message = self._connected, self._triggered
        client.on_connect_fail = lambda *_: self._report("cannot be reached, or its certificate is not trusted")
        client.on_disconnect = lambda *_: self._report(self.problem or "is lost")
        client.connect_async(host, port, _KEEP_ALIVE_S)
        client.loop_start()

    def __call__(self, result: Result) -> None:
        """While the broker is away, results wait for it, up to a limit."""
        task = result.inspection.task
        product = "" if task is None else "/" + quote(task, safe="", errors="replace")
        self._client.publish(f"{self.topic}/results{product}"[:4096], json.dumps(result.as_dict()), qos=1)

    def close(self) -> None:
        if self._client.is_connected():
            with suppress(RuntimeError, ValueError):
                self._client.publish(f"{self.topic}/state", "offline", qos=1, retain=True).wait_for_publish(2)
        self._client.on_disconnect = None
        self._client.disconnect()
        self._client.loop_stop()

    def _connected(self, client: Client, _: Any, __: Any, reason: Any, ___: Any) -> None:
        self._report(f"refuses the connection: {reason}" if reason.is_failure else None)
        if not reason.is_failure:
            client.subscribe(f"{self.topic}/trigger", qos=1)
            client.publish(f"{self.topic}/state", "online", qos=1, retain=True)

    def _report(self, problem: str | None) -> None:
        if problem != self.problem:
            _log.warning("the MQTT broker %s", problem or "is connected")
        self.problem = problem

    def _triggered(self, _: Client, __: Any, message: MQTTMessage) -> None:
        if message.retain:  # It was meant for a part that is long gone.
            return
        try:
            task, trigger = _read_trigger(bytes(message.payload))
        except (ValueError, RecursionError):
            self._line.refuse('a trigger is empty, or JSON such as {"task": "bottle", "id": 17}')
            return
        if not self._room.acquire(blocking=False):
            self._line.refuse(f"{MAX_WAITING} triggers are waiting already", task, trigger)
            return

        def inspect() -> None:
            try:
                self._line.trigger(task, trigger)
            finally:
                self._room.release()

        # A thread each, so that every trigger gets its frame now and not after those before it.
        threading.Thread(target=inspect, daemon=True).start()


def _read_trigger(payload: bytes) -> tuple[str | None, str | int | None]:
    fields = json.loads(payload.strip() or "{}") if len(payload) <= _MAX_TRIGGER_BYTES else None
    if not isinstance(fields, dict) or fields.keys() - {"task", "id"}:
        raise ValueError
    task, trigger = fields.get("task"), fields.get("id")
    if not (isinstance(task, str | None) and isinstance(trigger, str | int | None)):
        raise ValueError
    return task, trigger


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

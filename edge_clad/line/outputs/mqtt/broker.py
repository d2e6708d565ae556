"""A broker's address, and a client for it. The address may hold a password, so it is never quoted."""

import socket
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import unquote, urlsplit

from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion

from edge_clad.errors import EdgeCladError

_PORTS = {"mqtt": 1883, "mqtts": 8883}
_KEEP_ALIVE_S = 10


@dataclass(frozen=True)
class Broker:
    host: str
    port: int
    login: tuple[str, str | None] | None = field(repr=False)
    has_tls: bool
    topic: str
    """The station's."""

    def client(self, name: str, ca_file: Path | None) -> Client:
        """It connects, and connects again, once its loop is started."""
        client = Client(CallbackAPIVersion.VERSION2, client_id=name)
        if self.login:
            client.username_pw_set(*self.login)
        if self.has_tls:
            try:
                client.tls_set(str(ca_file) if ca_file else None)
            except OSError as error:
                raise EdgeCladError(f"cannot use {ca_file} as the broker's certificate authority: {error}") from error
        elif ca_file:
            raise EdgeCladError("mqtt_ca_file is set, but the broker's address does not start with mqtts://")
        client.reconnect_delay_set(1, 5)
        client.connect_async(self.host, self.port, _KEEP_ALIVE_S)
        return client


def parse_broker(address: str) -> Broker:
    try:
        url = urlsplit(address)
        topic = unquote(url.path).strip("/") or f"edge-clad/{socket.gethostname()}"
        # An unescaped / ? or # in a password would push the rest of it into the topic.
        if url.scheme not in _PORTS or not url.hostname or url.query or url.fragment or set(topic) & set("@+#"):
            raise ValueError
        login = (unquote(url.username), url.password and unquote(url.password)) if url.username else None
        return Broker(url.hostname, url.port or _PORTS[url.scheme], login, url.scheme == "mqtts", topic)
    except ValueError:
        raise EdgeCladError(
            "write the broker as mqtt[s]://[user:password@]host[:port][/topic], with the password percent-encoded"
        ) from None

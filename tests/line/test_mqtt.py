"""Against a real Mosquitto on loopback, with TLS and logins."""

import json
import os
import pwd
import queue
import shutil
import socket
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest
from paho.mqtt.client import CallbackAPIVersion, Client

from edge_clad import EdgeCladError, Station
from edge_clad.line.config import LineConfig
from edge_clad.line.outputs.mqtt import Mqtt, outbox
from edge_clad.line.result import Request
from edge_clad.line.running import running
from tests.drawn import png, save_video, unseen
from tests.serving import eventually, free_port, rename_product

MOSQUITTO = shutil.which("mosquitto", path=f"{os.environ['PATH']}:/usr/sbin")
PASSWORD, QUOTED = "hunter2/@#", "hunter2%2F%40%23"
pytestmark = pytest.mark.skipif(not MOSQUITTO, reason="needs Mosquitto")


class Broker:
    def __init__(self, folder):
        self.port, self.certificate, self._folder = free_port(), folder / "broker.pem", folder
        request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key.pem -out broker.pem"
        names = "-subj /CN=broker -addext subjectAltName=IP:127.0.0.1"
        subprocess.run(f"openssl {request} {names}".split(), cwd=folder, check=True, capture_output=True)
        subprocess.run(["mosquitto_passwd", "-b", "-c", "logins", "line", PASSWORD], cwd=folder, check=True)
        (folder / "broker.conf").write_text(
            f"user {pwd.getpwuid(os.getuid()).pw_name}\npassword_file logins\npersistence true\nlog_dest none\n"
            f"listener {self.port} 127.0.0.1\ncertfile broker.pem\nkeyfile key.pem\n"
        )

    def start(self):
        def listens():
            with suppress(OSError), socket.create_connection(("127.0.0.1", self.port)):
                return True

        self._process = subprocess.Popen([MOSQUITTO, "-c", "broker.conf"], cwd=self._folder)
        eventually(listens)

    def stop(self):
        self._process.terminate()
        self._process.wait()

    def address(self, topic, password=QUOTED):
        return f"mqtts://line:{password}@127.0.0.1:{self.port}/{topic}"


class Controller(Client):
    """The plant's side. Its session outlasts the broker's restart."""

    def __init__(self, broker):
        super().__init__(CallbackAPIVersion.VERSION2, "controller", clean_session=False)
        self.states, self.heartbeats, self.results, self._ids = {}, {}, queue.Queue(), set()
        self.on_message, subscribed = self._note, threading.Event()
        self.username_pw_set("line", PASSWORD)
        self.tls_set(str(broker.certificate))
        self.reconnect_delay_set(0.2, 0.2)
        self.connect("127.0.0.1", broker.port)
        self.on_subscribe = lambda *_: subscribed.set()
        self.subscribe([("plant/+/state", 1), ("plant/+/heartbeat", 0), ("plant/+/results/#", 1)])
        self.loop_start()
        assert subscribed.wait(60)

    def _note(self, _, __, message):
        if message.topic.endswith("/state"):
            self.states[message.topic.split("/")[1]] = message.payload.decode()
        elif message.topic.endswith("/heartbeat"):
            self.heartbeats[message.topic.split("/")[1]] = json.loads(message.payload)
        elif (result := json.loads(message.payload))["id"] not in self._ids:  # QoS 1 may deliver one twice.
            self._ids.add(result["id"])
            self.results.put((message.topic, result))

    def trigger(self, station, payload):
        self.publish(f"plant/{station}/trigger", payload, qos=1)
        return self.results.get(timeout=60)


@pytest.fixture
def broker(tmp_path):
    (broker := Broker(tmp_path)).start()
    yield broker
    broker.stop()


@pytest.fixture
def controller(broker):
    yield (controller := Controller(broker))
    controller.disconnect()
    controller.loop_stop()


def test_two_stations_answer_their_own_triggers_and_outlast_the_broker(
    station, serve, device, broker, controller, tmp_path
):
    rename_product(station, "board", "a/b +#")
    controller.publish("plant/one/trigger", '{"id": "stale"}', qos=1, retain=True).wait_for_publish()
    one, two = (
        serve(
            *("--home", shutil.copytree(station.home, tmp_path / name), "--device", device(mqtt_ca_file="broker.pem")),
            *("--source", save_video(tmp_path / f"{name}.avi", [unseen(design)])),
            EDGE_CLAD_MQTT=broker.address(f"plant/{name}"),
        )
        for design, name in enumerate(("one", "two"))
    )
    eventually(lambda: controller.states == {"one": "online", "two": "online"})
    topic, result = controller.trigger("one", '{"id": 17, "task": "gear", "serial": 4711, "lot": "L7"}')
    assert (result["serial"], result["lot"]) == ("4711", "L7")
    assert (topic, result["trigger"], result["recognised"]) == ("plant/one/results/gear", 17, "gear")
    assert controller.trigger("two", "")[0] == "plant/two/results/a%2Fb%20%2B%23"
    for nonsense in (
        b"\xff",
        "[1]",
        '{"lot": []}',
        '{"tsak": "gear"}',
        '{"task": "nut"}',
        '{"task": "\\ud800"}',
        "[" * 1000,
    ):
        assert controller.trigger("two", nonsense)[1]["verdict"] == "error"

    broker.stop()
    eventually(lambda: one.get("/health").status_code == two.get("/health").status_code == 503)
    unsent = one.inspect(png(unseen(0)))
    broker.start()
    assert controller.results.get(timeout=60)[1] == unsent
    eventually(lambda: one.get("/health").status_code == two.get("/health").status_code == 200)
    assert eventually(lambda: controller.trigger("two", '{"id": 18}'))[1]["trigger"] == 18

    one.stop()
    two.process.kill()
    eventually(lambda: controller.states == {"one": "offline", "two": "offline"})
    assert "hunter2" not in one.errors() + two.errors()


def line_of(station, broker, *sources):
    trusting = Station(station.home, station.device.changed({"mqtt_ca_file": broker.certificate}), 1)
    return running(trusting, LineConfig(mqtt=broker.address("plant/one")).with_options(sources, []))


def test_waiting_results_outlast_a_restart_and_a_dead_camera_is_told(toy, broker, controller, tmp_path):
    broker.stop()
    with line_of(toy, broker) as line:
        waiting = [line.refuse("no part", Request("trigger")).result().id for _ in range(40)]
    broker.start()
    with line_of(toy, broker, str(save_video(tmp_path / "gear.avi", [unseen(0)]))) as line:
        assert [controller.results.get(timeout=60)[1]["id"] for _ in waiting] == waiting
        eventually(lambda: controller.states == {"one": "online"})
        result = controller.trigger("one", "")[1]
        line.camera().close()
        beat = eventually(lambda: (beat := controller.heartbeats.get("one")) and beat["counts"]["total"] and beat)
        assert beat["models"] == {"gear": toy.status().task("gear").model} and beat["counts"][result["verdict"]] == 1
        eventually(lambda: controller.states == {"one": "offline"} and not controller.heartbeats["one"]["can_inspect"])
    assert not list(toy.home.glob("mqtt*"))


def test_a_full_outbox_drops_the_oldest_good_results_first_and_counts_them(tmp_path, monkeypatch):
    monkeypatch.setattr(outbox, "_MAX_BYTES", 4)
    box = outbox.Outbox(tmp_path / "unsent")
    for payload in "AbCdeFg":
        box.put(payload.islower(), "results", payload)
    assert ("".join(box.take().payload for _ in range(len(box))), box.lost) == ("ACFg", 3)


def test_an_outbox_is_saved_within_the_limit_on_storage_and_keeps_its_rejects(toy, caplog):
    toy.set(limit="3MB")
    box = outbox.Outbox(path := toy.home / "unsent")
    for letter in "AbcDe":
        box.put(letter.islower(), "results", letter * 75_000)
    box.save([])
    again = outbox.Outbox(path)
    assert "".join(again.take().payload[0] for _ in range(len(again))) == "ADe" and "2 results never" in caplog.text


def test_a_refused_subscription_is_a_problem():
    """Mosquitto's ACL file grants every subscription and then delivers nothing, so this broker is a few bytes."""

    def refuse():
        with listener.accept()[0] as link:
            link.recv(999)
            link.sendall(b"\x20\x02\x00\x00")
            link.sendall(b"\x90\x03" + link.recv(999)[2:4] + b"\x80")
            link.recv(999)

    with socket.create_server(("127.0.0.1", 0)) as listener, ThreadPoolExecutor() as pool:
        pool.submit(refuse)
        with pytest.raises(EdgeCladError, match="refuses the subscription to plant/one/trigger"):
            Mqtt(f"mqtt://127.0.0.1:{listener.getsockname()[1]}/plant/one", None).probe()


def test_a_wrong_password_or_an_unknown_certificate_is_told_and_the_password_is_not(toy, serve, device, broker):
    server = serve("--mqtt", broker.address("plant/one", "hunter2"), "--device", device(mqtt_ca_file="broker.pem"))
    with pytest.raises(EdgeCladError, match="not trusted") as refusal:
        Mqtt(broker.address("plant/two"), None).probe()
    eventually(lambda: "Not authorized" in server.get("/health").text)
    shown = [server.get(path).text for path in ("/health", "/products", "/metrics")]
    assert "hunter2" not in "".join([*shown, server.errors(), str(refusal.value)])


@pytest.mark.parametrize(
    "address", ["mqtt://line:12/hunter2@127.0.0.1:1", "mqtt://line:hunter2#@127.0.0.1:1", "hunter2"]
)
def test_a_malformed_address_is_not_quoted(address):
    with pytest.raises(EdgeCladError, match="percent-encoded") as refusal:
        Mqtt(address, None)
    assert "hunter2" not in str(refusal.value)

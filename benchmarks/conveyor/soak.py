"""Many parts through the line's plumbing, while the camera, the broker and the PLC drop out at random.

It stands in for hours of production, and is not the same. The camera's thread, the queue, the history, MQTT to a real
Mosquitto, Modbus to a real client and the GPIO process all run as they would. But the parts are triggered, at hundreds
a second, and not tracked; the frames have 16x16 pixels; and the verdict is read off a pixel, with no network. So it
shows leaks that grow with each part or each drop-out in that plumbing, and none in inference or in a camera's driver.
"""

import json
import os
import pwd
import shutil
import struct
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
import psutil
from pymodbus.client import ModbusTcpClient
from pymodbus.exceptions import ModbusException

from benchmarks.conveyor.belt import Rig, source_named
from edge_clad import Inspection, Station
from edge_clad.errors import CameraError
from edge_clad.imaging.files import Pixels
from edge_clad.line.line import MAX_WAITING
from edge_clad.line.outputs.history import Recorder
from edge_clad.line.result import Request
from edge_clad.line.running import running
from edge_clad.line.sources.camera import Arrival, Camera
from edge_clad.records.rows import Search
from tests.serving import eventually, free_port

_DELAY_S, _PULSE_S = 0.25, 0.002
_DROP_OUTS = 8
"""Of each of the three, about."""
_SUBSCRIBER = """
import sys
from paho.mqtt.client import CallbackAPIVersion, Client
client = Client(CallbackAPIVersion.VERSION2, "plant", clean_session=False)
client.on_subscribe = lambda *_: print()
client.on_message = lambda _, __, message: print(message.payload.decode())
client.reconnect_delay_set(0.2, 0.2)
client.connect("127.0.0.1", int(sys.argv[1]))
client.subscribe("soak/results/#", qos=1)
client.loop_forever()
"""


class _Scene:
    """A camera's `Device`, which shows a bright part or a dark one."""

    is_good, is_unplugged, drop_outs = True, False, 0

    def advance(self) -> Arrival:
        time.sleep(0.001)
        if self.is_unplugged:
            self.is_unplugged, self.drop_outs = False, self.drop_outs + 1
            raise CameraError("is lost")
        return Arrival(time.monotonic(), is_new=True)

    def picture(self) -> Pixels:
        return np.full((16, 16, 3), 255 * self.is_good, np.uint8)

    def close(self) -> None:
        """There is nothing to give back."""


class _Glancing(Station):
    def inspect(self, image: Any, task: str | None = None, **_: Any) -> Inspection:
        return Inspection("good" if image[0, 0, 0] else "defect", task=task, score=1.0, threshold=1.0)


class _Broker:
    def __init__(self, folder: Path) -> None:
        self.port, self._folder, self.drop_outs = free_port(), folder, 0
        (folder / "broker.conf").write_text(
            f"user {pwd.getpwuid(os.getuid()).pw_name}\nallow_anonymous true\npersistence true\nlog_dest none\n"
            f"max_queued_messages 0\nlistener {self.port} 127.0.0.1\n"
        )
        self._start()

    def restart(self) -> None:
        self.close()
        self._start()
        self.drop_outs += 1

    def close(self) -> None:
        self._process.terminate()
        self._process.wait()

    def _start(self) -> None:
        program = shutil.which("mosquitto", path=f"{os.environ['PATH']}:/usr/sbin") or "mosquitto"
        self._process = subprocess.Popen([program, "-c", "broker.conf"], cwd=self._folder, stderr=subprocess.DEVNULL)
        eventually(lambda: any(each.status == "LISTEN" for each in psutil.Process(self._process.pid).net_connections()))


class _Plc(threading.Thread):
    """It reads and acknowledges as fast as it can, which is more slowly than the parts come."""

    def __init__(self, port: int, count: int) -> None:
        super().__init__(daemon=True)
        self._client, self.verdicts = ModbusTcpClient("127.0.0.1", port=port), np.zeros(count, np.uint8)
        self.is_unplugged = self.is_done = False
        self.drop_outs = self.told_lost = 0

    def run(self) -> None:
        while True:
            if self.is_unplugged:
                self._client.close()
                self.is_unplugged, self.drop_outs = False, self.drop_outs + 1
                time.sleep(0.5)
            was_done = self.is_done
            with suppress(ModbusException):
                block = self._client.read_input_registers(0, count=46).registers
                self.told_lost += (block[6] - self.told_lost) & 0xFFFF
                if block[21]:
                    self.verdicts[int(struct.pack(">16H", *block[30:]).rstrip(b"\0"))] = block[21]
                    self._client.write_register(0, block[20])
                elif was_done:
                    return self._client.close()


@contextmanager
def _subscribed(broker: _Broker, path: Path) -> Iterator[None]:
    command = [sys.executable, "-u", "-c", _SUBSCRIBER, str(broker.port)]
    with path.open("w") as file, subprocess.Popen(command, stdout=file) as subscriber:
        try:
            eventually(lambda: path.stat().st_size)
            yield
        finally:
            subscriber.terminate()


def soak(rig: Rig, count: int) -> dict[str, Any]:
    rng, scene, broker, process = np.random.default_rng(0), _Scene(), _Broker(rig.folder), psutil.Process()
    station, received = _Glancing.open(rig.station.home), rig.folder / "received.jsonl"
    config = rig.config("scene", _DELAY_S, _PULSE_S, mqtt=f"mqtt://127.0.0.1:{broker.port}/soak")
    rows_before = station.history.counts(Search()).total
    may_pass, asked_at, samples = np.zeros(count, bool), np.zeros(count), {}
    plc, started = _Plc(config.modbus.port if config.modbus else 0, count), time.monotonic()
    with (
        closing(broker),
        _subscribed(broker, received),
        source_named("scene", Camera("the camera", lambda: scene)),
        running(station, config, [recorder := Recorder(station)]) as line,
    ):
        plc.start()
        for first in range(0, count, MAX_WAITING):
            scene.is_good = rng.random() < 0.8
            camera_fails, plc_fails, broker_fails = rng.random(3) < _DROP_OUTS * MAX_WAITING / count
            scene.is_unplugged |= camera_fails
            plc.is_unplugged |= plc_fails
            if broker_fails:
                broker.restart()
            numbers = range(first, min(count, first + MAX_WAITING))
            requests = [Request("trigger", serial=str(number)) for number in numbers]
            for number, request, answer in zip(numbers, requests, list(map(line.trigger, requests)), strict=True):
                may_pass[number] = answer.result().inspection.verdict == "good" and scene.is_good
                asked_at[number] = request.at
            if (tenth := 10 * numbers.stop // count) and tenth not in samples:
                samples[tenth] = numbers.stop, process.memory_info().rss, process.num_fds(), process.num_threads()
        seconds, plc.is_done = time.monotonic() - started, True
        plc.join()
        with suppress(AssertionError):
            eventually(lambda: f'"serial": "{count - 1}"'.encode() in _tail(received), 30)
        time.sleep(_DELAY_S)
        lost = {type(output).__name__: output.health().lost for output in line.outputs}
    with received.open() as file:
        sent = {int(each["serial"]): each["verdict"] for each in map(json.loads, file.read().splitlines()[1:])}
    passes, rejects_due = np.array(rig.wiring.rises("pass")), asked_at[~may_pass] + _DELAY_S
    near = np.searchsorted(rejects_due, passes + _PULSE_S / 2) - np.searchsorted(rejects_due, passes - _PULSE_S / 2)
    return {
        "parts": count,
        "seconds": seconds,
        "counts": line.counts.as_dict(),
        "drop_outs": {"camera": scene.drop_outs, "broker": broker.drop_outs, "plc": plc.drop_outs},
        "pass_pulses": len(passes),
        "wrong_passes": {
            "gpio": int(np.count_nonzero(near)),
            "modbus": int(((plc.verdicts == 1) & ~may_pass).sum()),
            "mqtt": sum(verdict == "good" and not may_pass[number] for number, verdict in sent.items()),
        },
        # A result that is dropped between its reading and its acknowledgement counts as both.
        "plc": {"read": int(np.count_nonzero(plc.verdicts)), "told_lost": plc.told_lost},
        "mqtt": {"received": len(sent), "told_lost": lost["Mqtt"]},
        "history_rows": recorder.history.counts(Search()).total - rows_before,
        "pictures_or_log_lines_lost": recorder.health().lost,
        "late_verdicts": lost["Gpio"],
        **{
            name: {parts: row[column] for parts, *row in samples.values()}
            for column, name in enumerate(("resident_bytes", "descriptors", "threads"))
        },
    }


def _tail(path: Path) -> bytes:
    with path.open("rb") as file:
        file.seek(max(0, path.stat().st_size - 2**16))
        return file.read()

"""Put a line together as its description says, run it, and take it down in order."""

import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager

from edge_clad.devices.profiles import Profile
from edge_clad.errors import EdgeCladError, require_extra
from edge_clad.line.config import CameraConfig, LineConfig
from edge_clad.line.following import follow_frames, follow_parts
from edge_clad.line.line import Line
from edge_clad.line.outputs import Link, Output
from edge_clad.line.outputs.gpio import Gpio
from edge_clad.line.sources.opening import open_source
from edge_clad.line.tracking import untrackable
from edge_clad.station import Station

_JOIN_S = 5


def configured_outputs(config: LineConfig, device: Profile) -> Iterator[Link]:
    """A library that is an extra is imported only if it is used."""
    if broker := config.mqtt or device.mqtt:
        require_extra("serve", "MQTT", "paho")
        from edge_clad.line.outputs.mqtt import Mqtt

        yield Mqtt(broker, device.mqtt_ca_file)
    if config.modbus:
        require_extra("modbus", "Modbus", "pymodbus")
        from edge_clad.line.outputs.modbus import Modbus

        yield Modbus(config.modbus)
    if config.gpio:
        yield Gpio(config.gpio)


def check_products(station: Station, config: LineConfig) -> None:
    """Refuse a description that names a product which the station does not know, or cannot track."""
    status = station.status(prove=False)
    numbered = config.modbus.products if config.modbus else ()
    for task in (config.task, *(camera.task for camera in config.cameras.values()), *numbered):
        if task is not None:
            status.task(task)
    first = next(iter(config.cameras.values()), CameraConfig())
    if config.track and (refusal := untrackable(status, first.task or config.task)):
        raise EdgeCladError(refusal)


@contextmanager
def running(station: Station, config: LineConfig, outputs: Iterable[Output] = (), after_id: int = 0) -> Iterator[Line]:
    """`outputs` are started beside those that `config` names. Results' ids begin above `after_id`."""
    config.check()
    check_products(station, config)
    if station.status(prove=False).tasks:
        station.prove()
    outputs = [*outputs, *configured_outputs(config, station.device)]
    with closing(_Threads()) as threads, ExitStack() as stack:
        sources = {
            name: stack.enter_context(closing(open_source(camera.source, camera.profile(station.device), True)))
            for name, camera in config.cameras.items()
        }
        line = Line(station, sources, config, after_id)
        if config.track and not line.tracked:
            raise EdgeCladError("--track needs a camera or a video file: a folder's files are inspected one by one")
        line.supervisor.check()
        while not all(camera.is_ready or camera.problem for camera in line.cameras.values()):
            time.sleep(0.01)  # Else the line would call itself ready before it knows that its cameras work.
        for output in outputs:
            output.start(line)
            stack.callback(output.stop)
            line.outputs.append(output)
        stack.callback(line.close)
        threads.run(line.supervisor.watch)
        for name in sources.keys() - line.cameras.keys():
            threads.run(follow_frames, line, [name])
        if config.track:
            threads.run(follow_parts, line, config.max_wait_s)
        elif config.every_s is not None and line.cameras:
            threads.run(follow_frames, line, list(line.cameras), config.every_s)
        yield line


class _Threads(list[threading.Thread]):
    def run(self, work: Callable[..., None], *arguments: object) -> None:
        self.append(threading.Thread(target=work, args=arguments, name=work.__name__, daemon=True))
        self[-1].start()

    def close(self) -> None:
        """A thread that is inside OpenCV or ONNX Runtime when Python exits can abort the process."""
        for thread in self:
            thread.join(_JOIN_S)

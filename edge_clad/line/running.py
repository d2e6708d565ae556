"""Put a line together as its description says, run it, and take it down in order."""

import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager

from edge_clad.errors import EdgeCladError
from edge_clad.line.config import LineConfig
from edge_clad.line.line import Line
from edge_clad.line.outputs import Output
from edge_clad.line.sources.opening import open_source
from edge_clad.line.state import LineState
from edge_clad.station import Station


def configured_outputs(config: LineConfig, station: Station) -> Iterator[Output]:
    """Each is imported only if it is used, since its library is an extra."""
    if broker := config.mqtt or station.device.mqtt:
        from edge_clad.line.outputs.mqtt import Mqtt

        yield Mqtt(broker, station.device.mqtt_ca_file)


@contextmanager
def running(station: Station, config: LineConfig, outputs: Iterable[Output] = (), after_id: int = 0) -> Iterator[Line]:
    """`outputs` are started beside those that `config` names. Results' ids begin above `after_id`."""
    status = station.status(prove=False)
    for task in {config.task, *(camera.task for camera in config.cameras.values())}:
        if task is not None:
            status.task(task)
    if config.every_s is not None and not config.cameras:
        raise EdgeCladError("--every needs a --source")
    if status.tasks:
        station.prove()
    outputs = [*configured_outputs(config, station), *outputs]
    with ExitStack() as stack:
        sources = {
            name: stack.enter_context(closing(open_source(camera.source, camera.profile(station.device), True)))
            for name, camera in config.cameras.items()
        }
        line = Line(station, sources, LineState(station.home, config.expectations()), config.hang_s, after_id)
        line.supervisor.check()
        while not all(camera.is_ready or camera.problem for camera in line.cameras.values()):
            time.sleep(0.01)  # Else the line would call itself ready before it knows that its cameras work.
        line.outputs += outputs
        for output in outputs:
            output.start(line)
            stack.callback(output.stop)
        stack.callback(line.close)
        threading.Thread(target=line.supervisor.watch, daemon=True).start()
        for name in sources.keys() - line.cameras.keys():
            threading.Thread(target=line.follow, args=([name],), daemon=True).start()
        if config.every_s is not None and line.cameras:
            threading.Thread(target=line.follow, args=(list(line.cameras), config.every_s), daemon=True).start()
        yield line

"""Start a line with all that listens to it, serve it, and take it down in order."""

import asyncio
import os
import re
import signal
import socket
import threading
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, field

import uvicorn

from edge_clad.errors import EdgeCladError
from edge_clad.line.jobs import Jobs
from edge_clad.line.line import Line
from edge_clad.line.outputs.mqtt import Mqtt
from edge_clad.line.outputs.recorder import Recorder
from edge_clad.line.sources.camera import Camera
from edge_clad.line.sources.opening import open_source
from edge_clad.server.app import build_app
from edge_clad.server.guard import is_loopback
from edge_clad.server.monitoring import Monitor
from edge_clad.station import Station
from edge_clad.storage.log import ResultLog

_MIN_TOKEN_LENGTH = 16
_MAX_CONNECTIONS = 200


@dataclass(frozen=True)
class Service:
    host: str
    port: int
    task: str | None
    every_s: float | None
    source: str | None = field(repr=False)
    mqtt: str | None = field(repr=False)
    token: str | None = field(repr=False)


def serve(station: Station, service: Service, announce: Callable[[str], None]) -> None:
    """Until SIGINT or SIGTERM."""
    token, device = service.token, station.device
    if (token or not is_loopback(service.host)) and not re.fullmatch(rf"[!-~]{{{_MIN_TOKEN_LENGTH},}}", token or ""):
        raise EdgeCladError(
            f"serving on {service.host} needs a token in EDGE_CLAD_TOKEN: {_MIN_TOKEN_LENGTH} or more ASCII "
            "characters with no spaces, such as `openssl rand -hex 16` prints"
        )
    if (status := station.status(prove=False)).tasks:
        station.prove()  # Else the first part of each product would wait for its models.
    if service.task is not None:
        status.task(service.task)
    with ExitStack() as stack:
        listener = stack.enter_context(_listen(service.host, service.port))
        log = ResultLog(station.home, device.log_budget)
        recorder = stack.enter_context(closing(Recorder(log)))
        source = open_source(service.source, device, as_camera=True) if service.source else None
        line = Line(station, source, service.task, log.newest_id)
        broker = service.mqtt or device.mqtt
        mqtt = stack.enter_context(closing(Mqtt(broker, device.mqtt_ca_file, line))) if broker else None
        stack.enter_context(closing(line))
        stack.callback((jobs := Jobs(station)).cancel)
        line.listeners += [monitor := Monitor(line, recorder, mqtt), recorder, *([mqtt] if mqtt else [])]
        if service.every_s is not None and not source:
            raise EdgeCladError("--every needs a --source")
        if service.every_s is not None or (source and not isinstance(source, Camera)):
            threading.Thread(target=line.follow_source, args=(service.every_s or 0,), daemon=True).start()

        config = uvicorn.Config(
            build_app(line, jobs, monitor, token),
            log_level="warning",
            lifespan="off",
            proxy_headers=False,
            limit_concurrency=_MAX_CONNECTIONS,
            timeout_graceful_shutdown=5,
        )
        host = f"[{service.host}]" if ":" in service.host else service.host
        ready = f"Serving on http://{host}:{listener.getsockname()[1]}"
        # uvicorn raises the signal again once it has stopped, which must not skip the closing of all the rest.
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        with suppress(KeyboardInterrupt):
            asyncio.run(_run(uvicorn.Server(config), listener, line, lambda: announce(ready)))


def _listen(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise EdgeCladError(f"cannot listen on {host}, port {port}: {os.strerror(error.errno or 0)}") from error
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # Else each answer's body waits 40 ms.
    return listener


async def _run(server: uvicorn.Server, listener: socket.socket, line: Line, on_ready: Callable[[], None]) -> None:
    async def keep_systemd_informed() -> None:
        while not server.started:
            await asyncio.sleep(0.01)
        on_ready()
        _notify("READY=1")
        while interval_s := int(os.environ.get("WATCHDOG_USEC", 0)) / 3e6:
            await asyncio.wrap_future(line.responds())  # A stuck inspection must starve the watchdog too.
            _notify("WATCHDOG=1")
            await asyncio.sleep(interval_s)

    informer = asyncio.create_task(keep_systemd_informed())
    try:
        await server.serve([listener])
    finally:
        informer.cancel()


def _notify(state: str) -> None:
    if address := os.environ.get("NOTIFY_SOCKET"):
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
            systemd.sendto(state.encode(), re.sub("^@", "\0", address))

"""Serve a running line over HTTP, and keep systemd informed of it."""

import asyncio
import os
import re
import signal
import socket
from collections.abc import Callable
from contextlib import closing, suppress

import uvicorn

from edge_clad.line.config import LineConfig
from edge_clad.line.jobs import Jobs
from edge_clad.line.line import Line
from edge_clad.line.network import listen
from edge_clad.line.outputs.drift import DriftWatch
from edge_clad.line.outputs.history import Recorder
from edge_clad.line.running import running
from edge_clad.server.access import Tokens
from edge_clad.server.app import build_app
from edge_clad.server.inspecting import inspecting_routes
from edge_clad.server.monitoring import Metrics, monitoring_routes
from edge_clad.server.products import product_routes
from edge_clad.server.records import records_metrics, records_routes
from edge_clad.server.teaching import teaching_routes
from edge_clad.station import Station

_MAX_CONNECTIONS = 200


def serve(
    station: Station, config: LineConfig, host: str, port: int, tokens: Tokens, announce: Callable[[str], None]
) -> None:
    """Until SIGINT or SIGTERM."""
    tokens.check(host)
    # uvicorn raises the signal again once it has stopped, which must not skip the closing of all the rest.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    recorder, drift = Recorder(station), DriftWatch(station)
    metrics = Metrics(lambda: records_metrics(drift))
    with (
        suppress(KeyboardInterrupt),
        listen(host, port) as listener,
        running(station, config, [metrics, recorder, drift], recorder.newest_id) as line,
        closing(Jobs(station, config.learn_nice)) as jobs,
    ):
        routers = (
            inspecting_routes(line, recorder),
            teaching_routes(line, jobs, recorder),
            records_routes(line, recorder, drift),
            product_routes(line, jobs),
            monitoring_routes(line, jobs, metrics),
        )
        server_config = uvicorn.Config(
            build_app(routers, tokens),
            log_level="warning",
            lifespan="off",
            proxy_headers=False,
            limit_concurrency=_MAX_CONNECTIONS,
            timeout_graceful_shutdown=5,
        )
        ready = f"Serving on http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}"
        asyncio.run(_run(uvicorn.Server(server_config), listener, line, lambda: announce(ready)))


async def _run(server: uvicorn.Server, listener: socket.socket, line: Line, on_ready: Callable[[], None]) -> None:
    async def keep_systemd_informed() -> None:
        while not server.started:
            await asyncio.sleep(0.01)
        on_ready()
        _notify("READY=1")
        while interval_s := int(os.environ.get("WATCHDOG_USEC", 0)) / 3e6:
            if not (line.supervisor.hangs or line.supervisor.broken):  # Then systemd restarts the station.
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

"""Commands that run the line."""

import logging
import os
from typing import Annotated

import typer

from edge_clad.cli import terminal
from edge_clad.cli.options import Expected, Place, Source
from edge_clad.errors import require_extra


def serve(
    place: Place,
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes any that is free.")] = 8000,
    host: Annotated[str, typer.Option(help="Any but loopback needs a token in EDGE_CLAD_TOKEN.")] = "127.0.0.1",
    task: Expected = None,
    source: Source = None,
    every: Annotated[
        float | None, typer.Option(min=0, max=86400, metavar="SECONDS", help="Inspect the camera unasked, this often.")
    ] = None,
    mqtt: Annotated[
        str | None, typer.Option(metavar="URL", help="mqtt[s]://host[:port][/topic]. Default: EDGE_CLAD_MQTT.")
    ] = None,
) -> None:
    """Run the line: HTTP, the operator page, a camera and MQTT.

    Example: edge-clad serve --source /dev/video0 --mqtt mqtt://broker.local
    """
    require_extra("serve", "serving", "fastapi", "uvicorn", "paho", "prometheus_client", "python_multipart")
    from edge_clad.server.serve import Service, serve

    logging.basicConfig(format="%(message)s")
    source, mqtt = source or os.environ.get("EDGE_CLAD_SOURCE"), mqtt or os.environ.get("EDGE_CLAD_MQTT")
    serve(place.open(), Service(host, port, task, every, source, mqtt, os.environ.get("EDGE_CLAD_TOKEN")), terminal.say)


COMMANDS = (serve,)

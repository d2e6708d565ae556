"""Commands that run the line."""

import logging
import os
from pathlib import Path
from typing import Annotated

import typer

from edge_clad.cli import terminal
from edge_clad.cli.options import Place
from edge_clad.errors import require_extra

LineFile = Annotated[
    Path | None, typer.Option("--line", metavar="FILE", help="The line's TOML file. Default: EDGE_CLAD_LINE.")
]


def serve(
    place: Place,
    line: LineFile = None,
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes any that is free.")] = 8000,
    host: Annotated[str, typer.Option(help="Any but loopback needs a token in EDGE_CLAD_TOKEN.")] = "127.0.0.1",
    task: Annotated[
        list[str] | None,
        typer.Option(metavar="[CAMERA=]NAME", help="The product expected. Default: the one last chosen on the page."),
    ] = None,
    lot: Annotated[str | None, typer.Option(help="The lot of every part whose request names none.")] = None,
    source: Annotated[
        list[str] | None,
        typer.Option(metavar="[NAME=]SOURCE", help="A camera, a video file or a folder to watch. It may be repeated."),
    ] = None,
    every: Annotated[
        float | None, typer.Option(min=0, max=86400, metavar="SECONDS", help="Inspect the camera unasked, this often.")
    ] = None,
    mqtt: Annotated[
        str | None, typer.Option(metavar="URL", help="mqtt[s]://host[:port][/topic]. Default: EDGE_CLAD_MQTT.")
    ] = None,
    modbus: Annotated[str | None, typer.Option(metavar="[HOST:]PORT", help="Serve Modbus TCP to a PLC.")] = None,
    plc: Annotated[
        list[str] | None, typer.Option(metavar="ADDRESS", help="A PLC that may connect. Needed beyond loopback.")
    ] = None,
) -> None:
    """Run the line: cameras, HTTP, the operator page, MQTT, Modbus and GPIO. Options override the line's file.

    Example: edge-clad serve --source /dev/video0 --mqtt mqtt://broker.local
    """
    require_extra("serve", "serving", "fastapi", "uvicorn", "paho", "prometheus_client", "python_multipart")
    from edge_clad.line.config import load_line_config
    from edge_clad.server.access import Tokens
    from edge_clad.server.serve import serve

    logging.basicConfig(format="%(message)s")
    config = load_line_config(line).with_options(source or [], task or [], lot=lot, every_s=every, mqtt=mqtt)
    tokens = Tokens(os.environ.get("EDGE_CLAD_TOKEN"), os.environ.get("EDGE_CLAD_OPERATOR_TOKEN"))
    serve(place.open(), config.with_modbus(modbus, plc or []), host, port, tokens, terminal.say)


def pulse(
    place: Place,
    output: Annotated[str, typer.Argument(help="pass, reject or heartbeat.")],
    line: LineFile = None,
    count: Annotated[int, typer.Option(min=1, max=1000, help="How many pulses, one a second.")] = 1,
) -> None:
    """Pulse an output to check its wiring, and show the trigger input. It moves the ejector: stand clear.

    Example: edge-clad pulse reject --line conveyor.toml
    """
    from edge_clad.line.config import load_line_config
    from edge_clad.line.outputs.gpio import commission

    for report in commission(load_line_config(line).gpio, output, count):
        terminal.say(report)


COMMANDS = (serve, pulse)

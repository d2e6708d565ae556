"""Commands that run the line."""

import logging
import os
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import typer

from edge_clad.cli import terminal
from edge_clad.cli.options import StationOptions, Track
from edge_clad.errors import require_extra

_SIMULATED_PRODUCT = "drawn gear"

Port = Annotated[int, typer.Option(min=0, max=65535, help="0 takes any that is free.")]
Modbus = Annotated[str | None, typer.Option(metavar="[HOST:]PORT", help="Serve Modbus TCP to a PLC.")]
LineFile = Annotated[
    Path | None, typer.Option("--line", metavar="FILE", help="The line's TOML file. Default: EDGE_CLAD_LINE.")
]


def serve(
    options: StationOptions,
    line: LineFile = None,
    port: Port = 8000,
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
    track: Track = False,
    every: Annotated[
        float | None, typer.Option(min=0, max=86400, metavar="SECONDS", help="Inspect the camera unasked, this often.")
    ] = None,
    mqtt: Annotated[
        str | None, typer.Option(metavar="URL", help="mqtt[s]://host[:port][/topic]. Default: EDGE_CLAD_MQTT.")
    ] = None,
    modbus: Modbus = None,
    plc: Annotated[
        list[str] | None, typer.Option(metavar="ADDRESS", help="A PLC that may connect. Needed beyond loopback.")
    ] = None,
) -> None:
    """Run the line: cameras, HTTP, the operator page, MQTT, Modbus and GPIO. Options override the line's file.

    Example: edge-clad serve --source /dev/video0 --mqtt mqtt://broker.local
    """
    _prepare_to_serve()
    from edge_clad.line.config import load_line_config
    from edge_clad.server.access import Tokens
    from edge_clad.server.serve import serve

    given = {"lot": lot, "track": track or None, "every_s": every, "mqtt": mqtt}
    config = load_line_config(line).with_options(source or [], task or [], **given).with_modbus(modbus, plc or [])
    tokens = Tokens(os.environ.get("EDGE_CLAD_TOKEN"), os.environ.get("EDGE_CLAD_OPERATOR_TOKEN"))
    serve(options.open(), config, host, port, tokens, terminal.say)


def conveyor(options: StationOptions, port: Port = 8000, modbus: Modbus = None) -> None:
    """Learn a drawn gear, and sort gears on a simulated belt. Without --home, the station is a temporary one.

    Example: edge-clad conveyor
    """
    _prepare_to_serve()
    from edge_clad.line.config import LineConfig
    from edge_clad.line.sources.simulated import good_photos
    from edge_clad.server.access import Tokens
    from edge_clad.server.serve import serve

    config = LineConfig(track=True).with_options(["simulated"], [_SIMULATED_PRODUCT]).with_modbus(modbus, [])
    with TemporaryDirectory(prefix="edge-clad-") as scratch:
        station = replace(options, home=options.home or Path(scratch)).open()
        if _SIMULATED_PRODUCT not in [task.name for task in station.status(prove=False).tasks]:
            with terminal.progress_bars() as progress:
                station.learn(_SIMULATED_PRODUCT, good_photos(30), locate="on", progress=progress)
        serve(station, config, "127.0.0.1", port, Tokens(), terminal.say)


def pulse(
    options: StationOptions,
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


def _prepare_to_serve() -> None:
    require_extra("serve", "serving", "fastapi", "uvicorn", "paho", "prometheus_client", "python_multipart")
    logging.basicConfig(format="%(message)s")


COMMANDS = (serve, conveyor, pulse)

"""Commands that give verdicts, or report on them."""

import json
import logging
import os
from pathlib import Path
from typing import Annotated

import typer

from edge_clad.cli import terminal
from edge_clad.cli.options import EXIT_STATUS, Expected, Json, Place, Source
from edge_clad.errors import EdgeCladError, require_extra


def demo(out: Annotated[Path, typer.Option(help="Where the overlays go.")] = Path("edge-clad-demo")) -> None:
    """Learn and inspect two drawn products, in a temporary station.

    Example: edge-clad demo
    """
    from edge_clad.cli.demo import run_demo

    run_demo(out)


def inspect(
    place: Place,
    images: Annotated[list[str] | None, typer.Argument(help="Photos, or folders of them.")] = None,
    task: Expected = None,
    as_json: Json = False,
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="Write heat-map overlays here.")] = None,
    maps: Annotated[Path | None, typer.Option(metavar="DIR", help="Write raw maps here, as float32 .npy.")] = None,
    source: Source = None,
    frames: Annotated[int | None, typer.Option(min=1, help="Stop after so many frames of the source.")] = None,
) -> None:
    """Give each part's verdict. Exits 0 if all are good, 1 for a defect or an unknown part, 2 for an error.

    Example: edge-clad inspect image.png --out overlays
    """
    from edge_clad.cli.inputs import inspect_files, inspect_source
    from edge_clad.cli.outputs import Outputs

    if bool(images) == bool(source):
        raise EdgeCladError("give either photos or --source")
    station, outputs, status = place.open(), Outputs(out, maps), 0
    if source:
        reported = outputs.write_all(inspect_source(station, source, frames, task), threads=0)
    else:
        reported = outputs.write_all(inspect_files(station, images or [], task), station.threads)
    for result, written in reported:
        terminal.say(json.dumps(result.as_dict() | written) if as_json else terminal.describe(result, written))
        status = max(status, EXIT_STATUS[result.verdict])
    raise typer.Exit(status)


def status(place: Place, as_json: Json = False) -> None:
    """Show the products, their thresholds, the bytes in use and the provider that runs.

    Example: edge-clad status --json
    """
    terminal.show(place.open().status(), as_json, terminal.show_status)


def evaluate(
    place: Place,
    dataset: Annotated[Path, typer.Argument(help="One product in MVTec's layout, or a folder of them.")],
    task: Annotated[str | None, typer.Option(metavar="NAME", help="The product, if not the folder's name.")] = None,
    as_json: Json = False,
) -> None:
    """Measure the station on labelled test photos. It learns nothing from them.

    Example: edge-clad evaluate mvtec/bottle
    """
    with terminal.progress_bars() as progress:
        evaluation = place.open().evaluate(dataset, task, progress)
    terminal.show(evaluation, as_json, terminal.show_evaluation)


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

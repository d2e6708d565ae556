"""Commands that give verdicts, or report on them."""

import json
from dataclasses import asdict, replace
from pathlib import Path
from typing import Annotated

import typer

from edge_clad.cli import terminal
from edge_clad.cli.options import EXIT_STATUS, Expected, Json, Lot, Serial, Source, StationOptions, Track
from edge_clad.errors import EdgeCladError


def demo(out: Annotated[Path, typer.Option(help="Where the overlays go.")] = Path("edge-clad-demo")) -> None:
    """Learn and inspect two drawn products, in a temporary station.

    Example: edge-clad demo
    """
    from edge_clad.cli.demo import run_demo

    run_demo(out)


def inspect(
    options: StationOptions,
    images: Annotated[list[str] | None, typer.Argument(help="Photos, or folders of them.")] = None,
    task: Expected = None,
    as_json: Json = False,
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="Write heat-map overlays here.")] = None,
    maps: Annotated[Path | None, typer.Option(metavar="DIR", help="Write raw maps here, as float32 .npy.")] = None,
    source: Source = None,
    track: Track = False,
    frames: Annotated[int | None, typer.Option(min=1, help="Stop after so many frames of the source.")] = None,
    serial: Serial = None,
    lot: Lot = None,
) -> None:
    """Give each part's verdict. Exits 0 if all are good, 1 for a defect or an unknown part, 2 for an error.

    Example: edge-clad inspect image.png --out overlays
    """
    from edge_clad.cli.inputs import inspect_files, inspect_source
    from edge_clad.cli.outputs import Outputs

    if bool(images) == bool(source):
        raise EdgeCladError("give either photos or --source")
    if track and not source:
        raise EdgeCladError("--track needs a --source: a camera or a video")
    station, outputs, status = options.open(), Outputs(out, maps), 0
    if source:
        # One at a time, so that no verdict waits for later frames.
        inspected = inspect_source(station, source, frames, task, track)
        reported = ((*next(outputs.write_all([each], threads=0)), details) for each, details in inspected)
    else:
        reported = (
            (*each, {}) for each in outputs.write_all(inspect_files(station, images or [], task), station.threads)
        )
    for inspection, written, details in reported:
        result = replace(inspection, serial=serial, lot=lot)
        line = json.dumps(result.as_dict() | written | details) if as_json else terminal.describe(result, written)
        terminal.say(line)
        status = max(status, EXIT_STATUS[result.verdict])
    raise typer.Exit(status)


def status(options: StationOptions, as_json: Json = False) -> None:
    """Show the products, their thresholds, the bytes in use and the provider that runs.

    Example: edge-clad status --json
    """
    station = options.open()
    if as_json:
        terminal.say(json.dumps(asdict(station.status()) | {"storage": asdict(station.storage())}))
    else:
        terminal.show_status(station.status())
        terminal.show_storage(station.storage())


COMMANDS = (inspect, status)

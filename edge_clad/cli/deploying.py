"""Commands that move a station between machines, and check it there."""

from pathlib import Path
from typing import Annotated

import typer

from edge_clad.cli import terminal
from edge_clad.cli.options import Json, StationOptions
from edge_clad.cli.serving import LineFile
from edge_clad.errors import EdgeCladError, require_extra
from edge_clad.sizes import format_size, parse_size


def export(
    options: StationOptions,
    file: Annotated[Path, typer.Argument(help="Where to write.")],
    with_replay: Annotated[bool, typer.Option("--with-replay", help="Include the stored photos.")] = False,
    onnx: Annotated[bool, typer.Option("--onnx", help="Write one product as a single ONNX graph instead.")] = False,
    task: Annotated[str | None, typer.Option(metavar="NAME", help="With --onnx: which, if there are several.")] = None,
) -> None:
    """Write the station as one bundle, to import elsewhere.

    Example: edge-clad export line-1.bundle
    """
    if (onnx and with_replay) or (task is not None and not onnx):
        raise EdgeCladError("--with-replay is for a bundle, and --task for --onnx")
    if onnx:
        options.open().export_onnx(file, task)
    else:
        options.open().export(file, with_replay=with_replay)
    terminal.say(f"Wrote {file}: {format_size(file.stat().st_size)}, with {'its' if with_replay else 'no'} photos.")


def import_(
    options: StationOptions,
    file: Annotated[Path, typer.Argument(help="A bundle that `export` wrote.")],
    replace: Annotated[bool, typer.Option("--replace", help="Give up the products that are here.")] = False,
) -> None:
    """Check a bundle, and become the station in it.

    Example: edge-clad import line-1.bundle
    """
    station = options.open()
    station.import_bundle(file, replace=replace, warn=terminal.say)
    terminal.show_status(station.status())


def profile(
    options: StationOptions,
    images: Annotated[list[str] | None, typer.Argument(help="Photos to time. Default: stand-ins.")] = None,
    as_json: Json = False,
    budget: Annotated[str | None, typer.Option(metavar="SIZE", help="Say what fits in this replay budget.")] = None,
    plot: Annotated[Path | None, typer.Option(metavar="FILE", help="Draw it too, as PNG, SVG or PDF.")] = None,
) -> None:
    """Measure bytes, memory and latency here. Exits 1 if any is over the device's budget.

    Example: edge-clad profile --device pi4
    """
    from edge_clad.cli.costs import show_costs
    from edge_clad.cli.inputs import expand_folders
    from edge_clad.diagnosis.profiling import profile_station

    if plot:
        require_extra("plot", "--plot", "matplotlib")
    paths = [Path(image) for image in expand_folders(images or [])]
    costs = profile_station(options.open(), paths, None if budget is None else parse_size(budget))
    terminal.show(costs, as_json, show_costs)
    if plot:
        from edge_clad.diagnosis.plot import plot_costs

        plot_costs(costs, plot)
    raise typer.Exit(0 if costs.fits else 1)


def doctor(options: StationOptions, as_json: Json = False, line: LineFile = None) -> None:
    """Check libraries, disk, checksums, providers and camera. Exits 1 if there is a fault.

    Example: edge-clad doctor
    """
    from edge_clad.devices.profiles import load_profile
    from edge_clad.diagnosis.doctor import examine
    from edge_clad.storage.files import find_home

    has_fault = False
    for finding in examine(find_home(options.home), load_profile(options.device, options.provider), line):
        terminal.show(finding, as_json, terminal.show_finding)
        has_fault |= finding.level == "fault"
    raise typer.Exit(int(has_fault))


COMMANDS = (export, import_, profile, doctor)

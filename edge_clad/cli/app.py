"""The command line's options and exit statuses."""

import json
import sys
import traceback
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from edge_clad.cli import terminal
from edge_clad.cli.demo import run_demo
from edge_clad.cli.inputs import default_folder, expand_folders, parse_rate, read_config
from edge_clad.cli.outputs import Outputs
from edge_clad.errors import EdgeCladError
from edge_clad.station import Station

EXIT_STATUS = {"good": 0, "defect": 1, "unknown": 1, "error": 2}

app = typer.Typer(
    help="Learn products from photos of good parts, and outline their defects.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

Home = Annotated[
    Path | None, typer.Option(help="The station's folder. Default: EDGE_CLAD_HOME, else the user's data folder.")
]
Json = Annotated[bool, typer.Option("--json", help="Print JSON, and nothing else, on stdout.")]
Budget = Annotated[str | None, typer.Option(metavar="SIZE", help="The replay store's limit, such as 8MiB.")]
Task = Annotated[str, typer.Option(metavar="NAME", help="The product's name.")]


@app.callback()
def _common(context: typer.Context, home: Home = None) -> None:
    context.obj = home


def _open(context: typer.Context, home: Path | None) -> Station:
    """--home may stand before the command or after it."""
    return Station.open(home or context.obj)


@app.command()
def demo(out: Annotated[Path, typer.Option(help="Where the overlays go.")] = Path("edge-clad-demo")) -> None:
    """Learn and inspect two drawn products, in a temporary station.

    Example: edge-clad demo
    """
    run_demo(out)


@app.command()
def learn(
    context: typer.Context,
    task: Task,
    images: Annotated[
        list[Path] | None, typer.Argument(help="Photos of good parts, or folders. Default: ./NAME, else ./data/NAME.")
    ] = None,
    preset: Annotated[str | None, typer.Option(help="fast, balanced (the default), accurate or paper.")] = None,
    replay: Annotated[str | None, typer.Option(help="How samples are stored: webp, raw or scale.")] = None,
    budget: Budget = None,
    tiles: Annotated[
        int | None, typer.Option(help="Inspect this product in so many tiles along its longer side.")
    ] = None,
    config: Annotated[Path | None, typer.Option(help="A TOML file of settings that change the preset's.")] = None,
    backbone: Annotated[
        str | None, typer.Option(help="The backbone's folder or hub name. Default: EDGE_CLAD_BACKBONE, else DINOv2.")
    ] = None,
    home: Home = None,
) -> None:
    """Learn or update a product from photos of good parts.

    Example: edge-clad learn --task bottle photos/good
    """
    station = _open(context, home)
    if not images:
        images = [default_folder(task)]
        terminal.say(f"Learning {task} from {images[0]}")
    settings = read_config(config) if config else None
    with terminal.progress_bars() as progress:
        lesson = station.learn(
            task,
            images,
            preset=preset,
            replay=replay,
            budget=budget,
            tiles=tiles,
            settings=settings,
            backbone=backbone,
            progress=progress,
        )
    terminal.show_lesson(lesson)


@app.command()
def inspect(
    context: typer.Context,
    images: Annotated[list[str], typer.Argument(help="Photos, or folders of them.")],
    task: Annotated[
        str | None, typer.Option(metavar="NAME", help="The product expected. Any other is never good.")
    ] = None,
    as_json: Json = False,
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="Write heat-map overlays here.")] = None,
    maps: Annotated[Path | None, typer.Option(metavar="DIR", help="Write raw maps here, as float32 .npy.")] = None,
    home: Home = None,
) -> None:
    """Give each part's verdict. Exits 0 if all are good, 1 for a defect or an unknown part, 2 for an error.

    Example: edge-clad inspect image.png --out overlays
    """
    station = _open(context, home)
    status = 0
    for result, written in Outputs(out, maps).write_all(
        station.inspect_many(expand_folders(images), task), station.threads
    ):
        terminal.say(json.dumps(result.as_dict() | written) if as_json else terminal.describe(result, written))
        status = max(status, EXIT_STATUS[result.verdict])
    raise typer.Exit(status)


@app.command()
def status(context: typer.Context, as_json: Json = False, home: Home = None) -> None:
    """Show the products, their thresholds and the bytes in use.

    Example: edge-clad status --json
    """
    report = _open(context, home).status()
    if as_json:
        terminal.say(json.dumps(asdict(report)))
    else:
        terminal.show_status(report)


@app.command()
def evaluate(
    context: typer.Context,
    dataset: Annotated[Path, typer.Argument(help="One product in MVTec's layout, or a folder of them.")],
    task: Annotated[
        str | None, typer.Option(metavar="NAME", help="The product's name, if it is not the folder's.")
    ] = None,
    as_json: Json = False,
    home: Home = None,
) -> None:
    """Measure the station on labelled test photos. It learns nothing from them.

    Example: edge-clad evaluate mvtec/bottle
    """
    with terminal.progress_bars() as progress:
        evaluation = _open(context, home).evaluate(dataset, task, progress)
    if as_json:
        terminal.say(json.dumps(asdict(evaluation)))
    else:
        terminal.show_evaluation(evaluation)


@app.command("set")
def set_(
    context: typer.Context,
    budget: Budget = None,
    task: Annotated[str | None, typer.Option(metavar="NAME", help="The product whose threshold changes.")] = None,
    threshold: Annotated[
        float | None, typer.Option(help="Reject above this score. A typical good part scores 1.")
    ] = None,
    false_rejects: Annotated[
        str | None, typer.Option(metavar="RATE", help="The share of good parts that may be rejected: 0.01 or 1%.")
    ] = None,
    home: Home = None,
) -> None:
    """Change the replay budget or a threshold, without relearning.

    Example: edge-clad set --task bottle --false-rejects 0.5%
    """
    station = _open(context, home)
    station.set(
        budget=budget,
        task=task,
        threshold=threshold,
        false_rejects=None if false_rejects is None else parse_rate(false_rejects),
    )
    terminal.show_status(station.status())


@app.command()
def forget(
    context: typer.Context,
    task: Task,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask first.")] = False,
    home: Home = None,
) -> None:
    """Erase a product and its stored photos. This cannot be undone.

    Example: edge-clad forget --task bottle
    """
    station = _open(context, home)
    station.status().task(task)
    if not (yes or terminal.confirm(f"Forget {task} for good?")):
        raise EdgeCladError(f"{task!r} was not forgotten: answer y, or pass --yes")
    station.forget(task)
    terminal.say(f"Forgot {task}.")


def main() -> None:
    """Python's own status for a crash is 1, which a line would read as a defective part."""
    try:
        app(prog_name="edge-clad")
    except (EdgeCladError, OSError) as error:
        terminal.say(f"error: {error}", to=sys.stderr)
        sys.exit(EXIT_STATUS["error"])
    except Exception:
        traceback.print_exc()
        sys.exit(EXIT_STATUS["error"])

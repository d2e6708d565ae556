"""Commands that change what a station knows."""

import os
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Annotated, Literal

import typer

from edge_clad.cli import terminal
from edge_clad.cli.options import Budget, Ignore, Place, Roi, Source, Task
from edge_clad.errors import EdgeCladError


def learn(
    place: Place,
    task: Task,
    images: Annotated[
        list[Path] | None,
        typer.Argument(help="Photos of good parts, or folders. Default: ./NAME, else ./data/NAME, else the camera."),
    ] = None,
    preset: Annotated[str | None, typer.Option(help="fast, balanced (the default), accurate or paper.")] = None,
    replay: Annotated[str | None, typer.Option(help="How samples are stored: webp, raw or scale.")] = None,
    budget: Budget = None,
    tiles: Annotated[int | None, typer.Option(help="Inspect it in so many tiles along its longer side.")] = None,
    ignore: Ignore = None,
    roi: Roi = None,
    source: Source = None,
    frames: Annotated[int, typer.Option(min=1, max=1000, help="How many photos to take from the source.")] = 100,
    every: Annotated[float, typer.Option(min=0, max=600, metavar="SECONDS", help="Between a camera's photos.")] = 1.0,
    config: Annotated[Path | None, typer.Option(help="A TOML file of settings that change the preset's.")] = None,
    backbone: Annotated[
        str | None, typer.Option(help="The backbone's folder or hub name. Default: EDGE_CLAD_BACKBONE, else DINOv2.")
    ] = None,
) -> None:
    """Learn or update a product from photos of good parts.

    Example: edge-clad learn --task bottle photos/good
    """
    from edge_clad.line.sources.opening import captured, open_source
    from edge_clad.settings import read_config
    from edge_clad.teaching import check_name, require_learning

    station, settings = place.open(), read_config(config) if config else None
    check_name(task)
    require_learning(station.device)
    if images and source:
        raise EdgeCladError("give photos or --source, not both")
    if not (images or source) and (images := _default_folder(task, bool(station.device.camera))):
        terminal.say(f"Learning {task} from {images[0]}")
    with ExitStack() as stack:
        progress = stack.enter_context(terminal.progress_bars())
        if not images:
            with closing(open_source(source or "camera", station.device)) as opened:
                terminal.say(f"Learning {task} from {opened.name}")
                images = stack.enter_context(captured(opened, frames, every, progress))
        lesson = station.learn(
            task,
            images,
            preset=preset,
            replay=replay,
            budget=budget,
            tiles=tiles,
            ignore=ignore,
            roi=roi,
            settings=settings,
            backbone=backbone,
            progress=progress,
        )
    terminal.show_lesson(lesson)
    terminal.show_missed_defects(station.status(prove=False))


def correct(
    place: Place,
    images: Annotated[list[Path], typer.Argument(help="Photos that got the wrong verdict, or folders.")],
    task: Task,
    verdict: Annotated[str, typer.Option("--as", metavar="good|defect", help="What the parts really were.")],
) -> None:
    """Correct verdicts. A false alarm is learned; a confirmed defect moves the threshold.

    Example: edge-clad correct reject.png --task bottle --as good
    """
    station = place.open()
    before = station.status(prove=False).task(task)
    with terminal.progress_bars() as progress:
        results = station.correct(task, images, verdict, progress)  # type: ignore[arg-type]
    for result in results:
        terminal.say(terminal.describe(result, {}))
    if verdict == "good" and any(result.verdict != "good" for result in results):
        terminal.say("Not all pass yet: correct more photos like them, ignore that region, or raise the threshold.")
    status = station.status(prove=False)
    terminal.show_cost(before, status.task(task))
    terminal.show_missed_defects(status)


def set_(
    place: Place,
    budget: Budget = None,
    task: Annotated[str | None, typer.Option(metavar="NAME", help="The product that changes.")] = None,
    threshold: Annotated[float | None, typer.Option(help="Reject above this. A typical good part scores 1.")] = None,
    false_rejects: Annotated[
        str | None, typer.Option(metavar="RATE", help="The share of good parts that may be rejected: 0.01 or 1%.")
    ] = None,
    ignore: Ignore = None,
    roi: Roi = None,
    no_mask: Annotated[bool, typer.Option("--no-mask", help="Inspect the whole frame again.")] = False,
) -> None:
    """Change the replay budget, a threshold or a mask, without relearning.

    Example: edge-clad set --task bottle --false-rejects 0.5%
    """
    if no_mask and (ignore or roi):
        raise EdgeCladError("give a mask or --no-mask, not both")
    station = place.open()
    rate = None if false_rejects is None else _parse_rate(false_rejects)
    mask: Path | Literal[False] | None = False if no_mask else ignore
    station.set(budget=budget, task=task, threshold=threshold, false_rejects=rate, ignore=mask, roi=roi)
    terminal.show_status(station.status(prove=False))


def forget(
    place: Place, task: Task, yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask first.")] = False
) -> None:
    """Erase a product, its stored photos, and its pictures in the log and the history. This cannot be undone.

    Example: edge-clad forget --task bottle
    """
    station = place.open()
    station.status(prove=False).task(task)
    if not (yes or terminal.confirm(f"Forget {task} for good?")):
        raise EdgeCladError(f"{task!r} was not forgotten: answer y, or pass --yes")
    station.forget(task)
    terminal.say(f"Forgot {task}.")


def rollback(place: Place) -> None:
    """Undo the last learn, correct, set or import.

    Example: edge-clad rollback
    """
    station = place.open()
    terminal.say(f"Undid: {station.rollback().summary}.")
    terminal.show_status(station.status(prove=False))


def _default_folder(task: str, has_camera: bool) -> list[Path]:
    """Empty if the camera is to serve."""
    is_plain = os.path.basename(task) == task and task not in (".", "..")
    found = [folder for folder in (Path(task), Path("data", task)) if is_plain and folder.is_dir()]
    if found or has_camera:
        return found[:1]
    if not is_plain:
        raise EdgeCladError(f"{task!r} is a name, not a folder: give the photos after it")
    raise EdgeCladError(
        f"no photos were given, and there is no folder ./{task} or ./data/{task} and no camera in the profile: "
        "give the photos after the name, or --source"
    )


def _parse_rate(text: str) -> float:
    try:
        return float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
    except ValueError:
        raise EdgeCladError(f"{text!r} is not a rate: write it like 0.01 or 1%") from None


COMMANDS = (learn, correct, set_, forget, rollback)

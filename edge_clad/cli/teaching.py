"""Commands that change what a station knows."""

import os
from contextlib import ExitStack, closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from edge_clad.cli import terminal
from edge_clad.cli.options import Budget, Ignore, Roi, Source, StationOptions, Task, Track, parse_rate
from edge_clad.errors import EdgeCladError

if TYPE_CHECKING:
    from edge_clad.imaging.files import Pixels


def learn(
    options: StationOptions,
    task: Task,
    images: Annotated[
        list[Path] | None,
        typer.Argument(help="Photos of good parts, or folders. Default: ./NAME, else ./data/NAME, else the camera."),
    ] = None,
    locate: Annotated[
        str, typer.Option(metavar="auto|on|off", help="Find the part in each photo, or judge whole frames.")
    ] = "auto",
    empty: Annotated[list[Path] | None, typer.Option(metavar="PATH", help="Photos of the scene with no part.")] = None,
    defects: Annotated[list[Path] | None, typer.Option(metavar="PATH", help="Photos of bad parts.")] = None,
    sheet: Annotated[Path | None, typer.Option(metavar="FILE.png", help="Write the parts as they were found.")] = None,
    preset: Annotated[str | None, typer.Option(help="fast, balanced (the default), accurate or paper.")] = None,
    replay: Annotated[str | None, typer.Option(help="How samples are stored: webp, raw or scale.")] = None,
    budget: Budget = None,
    tiles: Annotated[int | None, typer.Option(help="Inspect it in so many tiles along its longer side.")] = None,
    ignore: Ignore = None,
    roi: Roi = None,
    source: Source = None,
    track: Track = False,
    frames: Annotated[
        int | None, typer.Option(min=1, max=1000, help="How many photos to take from it: 100, or 30 with --track.")
    ] = None,
    every: Annotated[float, typer.Option(min=0, max=600, metavar="SECONDS", help="Between a camera's photos.")] = 1.0,
    config: Annotated[Path | None, typer.Option(help="A TOML file of settings that change the preset's.")] = None,
    backbone: Annotated[
        str | None, typer.Option(help="The backbone's folder or hub name. Default: EDGE_CLAD_BACKBONE, else DINOv2.")
    ] = None,
) -> None:
    """Learn or update a product from photos of good parts.

    Example: edge-clad learn --task bottle photos/good
    """
    from edge_clad.learning.requests import check_name, require_learning
    from edge_clad.line.collecting import collected
    from edge_clad.line.sources.opening import captured, open_source
    from edge_clad.settings import read_config

    station, settings = options.open(), read_config(config) if config else None
    check_name(task)
    require_learning(station.device)
    if sheet:
        _check_picture_name(sheet)
    if images and source:
        raise EdgeCladError("give photos or --source, not both")
    if images and track:
        raise EdgeCladError("--track needs a camera or a video as --source, and takes no photos")
    if not (images or source or track) and (images := _default_folder(task, bool(station.device.camera))):
        terminal.say(f"Learning {task} from {images[0]}")
    with ExitStack() as stack:
        progress = stack.enter_context(terminal.progress_bars())
        if not images:
            with closing(open_source(source or "camera", station.device)) as opened:
                terminal.say(f"Learning {task} from {opened.name}")
                images = stack.enter_context(
                    collected(opened, frames or 30, progress)
                    if track
                    else captured(opened, frames or 100, every, progress)
                )
        lesson = station.learn(
            task,
            images,
            locate="on" if track and locate == "auto" else locate,  # type: ignore[arg-type]
            empty=empty or (),
            defects=defects or (),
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
    if sheet:
        _write_picture(sheet, lesson.sheet)
    terminal.show_missed_defects(station.status(prove=False))


def correct(
    options: StationOptions,
    images: Annotated[list[Path], typer.Argument(help="Photos that got the wrong verdict, or folders.")],
    task: Task,
    verdict: Annotated[str, typer.Option("--as", metavar="good|defect", help="What the parts really were.")],
) -> None:
    """Correct verdicts. Parts like a false alarm then pass, and defects like a confirmed one stand out.

    Example: edge-clad correct reject.png --task bottle --as good
    """
    station = options.open()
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
    options: StationOptions,
    budget: Budget = None,
    limit: Annotated[
        str | None, typer.Option(metavar="SIZE", help="The limit on all that the station stores, or none.")
    ] = None,
    task: Annotated[str | None, typer.Option(metavar="NAME", help="The product that changes.")] = None,
    threshold: Annotated[float | None, typer.Option(help="Reject above this. A typical good part scores 1.")] = None,
    false_rejects: Annotated[
        str | None, typer.Option(metavar="RATE", help="The share of good parts that may be rejected: 0.01 or 1%.")
    ] = None,
    ignore: Ignore = None,
    roi: Roi = None,
    no_mask: Annotated[bool, typer.Option("--no-mask", help="Remove the mask.")] = False,
    on_part: Annotated[bool, typer.Option("--on-part", help="The mask is drawn on what `align` wrote.")] = False,
) -> None:
    """Change the replay budget, the storage limit, a threshold or a mask, without relearning.

    Example: edge-clad set --task bottle --false-rejects 0.5%
    """
    if no_mask and (ignore or roi):
        raise EdgeCladError("give a mask or --no-mask, not both")
    station = options.open()
    rate = None if false_rejects is None else parse_rate(false_rejects)
    mask: Path | Literal[False] | None = False if no_mask else ignore
    station.set(
        budget=budget,
        limit=limit,
        task=task,
        threshold=threshold,
        false_rejects=rate,
        ignore=mask,
        roi=roi,
        on_part=on_part,
    )
    terminal.show_status(station.status(prove=False))
    terminal.show_storage(station.storage())


def align(
    options: StationOptions,
    image: Annotated[Path, typer.Argument(help="A photo of the product.")],
    task: Task,
    out: Annotated[Path, typer.Option(metavar="FILE.png", help="Where to write.")],
) -> None:
    """Write a part as it is inspected, in its pose, to draw a mask on that moves with it.

    Example: edge-clad align photo.png --task bottle --out part.png
    """
    _check_picture_name(out)
    _write_picture(out, options.open().aligned(image, task))


def forget(
    options: StationOptions,
    task: Task,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask first.")] = False,
) -> None:
    """Erase a product, its stored photos, and its pictures in the log and the history. This cannot be undone.

    Example: edge-clad forget --task bottle
    """
    station = options.open()
    station.status(prove=False).task(task)
    if not (yes or terminal.confirm(f"Forget {task} for good?")):
        raise EdgeCladError(f"{task!r} was not forgotten: answer y, or pass --yes")
    station.forget(task)
    terminal.say(f"Forgot {task}.")


def rollback(options: StationOptions) -> None:
    """Undo the last learn, correct, set or import.

    Example: edge-clad rollback
    """
    station = options.open()
    terminal.say(f"Undid: {station.rollback().summary}.")
    terminal.show_status(station.status(prove=False))


def _check_picture_name(path: Path) -> None:
    if path.suffix.lower() != ".png" or path.exists() or not path.absolute().parent.is_dir():
        raise EdgeCladError(f"cannot write {path}: name a new .png file, in a folder that exists")


def _write_picture(path: Path, picture: "Pixels") -> None:
    from edge_clad.imaging.files import encode_image

    path.write_bytes(encode_image(picture, ".png"))
    terminal.say(f"Wrote {path}.")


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


COMMANDS = (learn, correct, set_, align, forget, rollback)

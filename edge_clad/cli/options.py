"""Options that several commands share, and the exit statuses."""

import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer.core import TyperGroup

from edge_clad.errors import EdgeCladError

if TYPE_CHECKING:
    from edge_clad.station import Station

EXIT_STATUS = {"good": 0, "defect": 1, "unknown": 1, "error": 2}

Home = Annotated[
    Path | None, typer.Option(help="The station's folder. Default: EDGE_CLAD_HOME, else the user's data folder.")
]
Device = Annotated[
    str | None,
    typer.Option(
        metavar="NAME", help="A board, or a profile's file. Default: EDGE_CLAD_DEVICE, else the one detected."
    ),
]
Provider = Annotated[str | None, typer.Option(help="tensorrt, cuda or cpu: use this one, or fail.")]
Json = Annotated[bool, typer.Option("--json", help="Print JSON, and nothing else, on stdout.")]
Budget = Annotated[str | None, typer.Option(metavar="SIZE", help="The replay store's limit, such as 8MiB.")]
Task = Annotated[str, typer.Option(metavar="NAME", help="The product's name.")]
Expected = Annotated[str | None, typer.Option(metavar="NAME", help="The product expected. Any other is never good.")]
Ignore = Annotated[Path | None, typer.Option(metavar="MASK", help="An image that is white where not to inspect.")]
Roi = Annotated[Path | None, typer.Option(metavar="MASK", help="An image that is white where alone to inspect.")]
Track = Annotated[bool, typer.Option("--track", help="Follow the parts on a belt, and take each one once.")]
Source = Annotated[
    str | None,
    typer.Option(
        help="camera (the profile's), /dev/videoN, rtsp://..., gstreamer:PIPELINE, picamera2, a video file, "
        "or a folder to watch."
    ),
]
Serial = Annotated[str | None, typer.Option(metavar="TEXT", help="The part's serial number, to go into its result.")]
Lot = Annotated[str | None, typer.Option(metavar="TEXT", help="The lot, to go into each result.")]


def parse_rate(text: str) -> float:
    try:
        return float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
    except ValueError:
        raise EdgeCladError(f"{text!r} is not a rate: write it like 1% or 0.01") from None


class OnceOnly(TyperGroup):
    """Refuses an option that takes one value and is given twice. Left alone, the parser would keep only the last."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        _refuse_repeats(self, ctx, args)
        return super().parse_args(ctx, args)

    def resolve_command(self, ctx: Any, args: list[str]) -> Any:
        name, command, rest = super().resolve_command(ctx, args)
        if command:
            _refuse_repeats(command, command.context_class(command, ctx, name), rest)
        return name, command, rest


def _refuse_repeats(command: Any, context: Any, args: list[str]) -> None:
    _, _, given = command.make_parser(context).parse_args(list(args))
    for option in given:
        if given.count(option) > 1 and not (option.multiple or option.is_flag):
            context.fail(f"{option.opts[0]} takes one value, and was given {given.count(option)} times.")


@dataclass(frozen=True)
class StationOptions:
    """Which station, on which machine."""

    home: Home = None
    device: Device = None
    provider: Provider = None

    def open(self) -> "Station":
        from edge_clad.station import Station

        return Station.open(self.home, device=self.device, provider=self.provider)


def with_station_options(command: Callable[..., None]) -> Callable[..., None]:
    """Turn a command's first parameter into options. They may stand before the command or after it."""
    common = inspect.signature(StationOptions).parameters

    @functools.wraps(command)
    def wrapper(context: typer.Context, **given: Any) -> None:
        command(StationOptions(**{name: given.pop(name) or getattr(context.obj, name) for name in common}), **given)

    context = inspect.Parameter("context", inspect.Parameter.POSITIONAL_OR_KEYWORD, annotation=typer.Context)
    parameters = [context, *list(inspect.signature(command).parameters.values())[1:], *common.values()]
    wrapper.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    wrapper.__annotations__ = {each.name: each.annotation for each in parameters}
    return wrapper

"""The command line. Commands import what they need as they run: `inspect` must start quickly, and `doctor` at all."""

import gc
import os
import sys
import traceback

import typer

from edge_clad.cli import deploying, evaluating, inspecting, records, serving, teaching, terminal
from edge_clad.cli.options import EXIT_STATUS, Device, Home, OnceOnly, Provider, StationOptions, with_station_options
from edge_clad.errors import EdgeCladError

app = typer.Typer(
    cls=OnceOnly,
    help="Learn products from photos of good parts, and outline their defects.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


@app.callback()
def _common(context: typer.Context, home: Home = None, device: Device = None, provider: Provider = None) -> None:
    context.obj = StationOptions(home, device, provider)


app.command()(inspecting.demo)
for _module in (teaching, inspecting, evaluating, serving, records, deploying):
    for _command in _module.COMMANDS:
        app.command(_command.__name__.rstrip("_"))(with_station_options(_command))


def main() -> None:
    """Python's own status for a crash is 1, which a line would read as a defective part."""
    # Starting up makes many objects and no garbage, and pydantic would search every installed package for plugins.
    gc.set_threshold(100_000)
    os.environ["PYDANTIC_DISABLE_PLUGINS"] = "1"
    try:
        app(prog_name="edge-clad")
    except (EdgeCladError, OSError) as error:
        terminal.say(f"error: {error}", to=sys.stderr)
        sys.exit(EXIT_STATUS["error"])
    except Exception:
        traceback.print_exc()
        sys.exit(EXIT_STATUS["error"])
    finally:
        gc.freeze()  # Nor need they be searched for garbage on the way out.

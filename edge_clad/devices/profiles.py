"""Board profiles. Those in firmware_configs/boards ship with the package."""

import os
import re
import socket
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, PositiveFloat, PositiveInt

from edge_clad.errors import EdgeCladError
from edge_clad.settings import DEFAULT_PRESET, Frozen, Preset, read_config
from edge_clad.sizes import parse_size

BOARDS = Path(__file__).parents[1] / "firmware_configs/boards"
_DEVICE_TREE_MODEL = Path("/proc/device-tree/model")

Provider = Literal["tensorrt", "cuda", "cpu"]
Precision = Literal["int8", "fp32"]
Bytes = Annotated[PositiveInt, BeforeValidator(parse_size)]


class Profile(Frozen):
    """Described in docs/boards.md."""

    name: str = "pc"
    model: str | None = None
    station_name: Annotated[str, Field(min_length=1, max_length=200)] = Field(default_factory=socket.gethostname)
    threads: PositiveInt | None = None
    providers: Annotated[tuple[Provider, ...], Field(min_length=1)] = ("cpu",)
    precision: Precision = "int8"
    preset: Preset = DEFAULT_PRESET
    learns: bool = True
    ram_budget: Bytes | None = None
    replay_budget: Bytes | None = None
    log_budget: Annotated[Bytes, Field(ge=100_000)] = 200_000_000
    history_budget: Annotated[Bytes, Field(ge=1_000_000)] = 1_000_000_000
    latency_budget_ms: PositiveFloat | None = None
    max_temperature_c: Annotated[float, Field(ge=40, le=120)] | None = None
    # Addresses may hold passwords, so they are never shown.
    camera: str | None = Field(default=None, repr=False)
    camera_size: tuple[PositiveInt, PositiveInt] | None = None
    camera_controls: dict[str, Any] = Field(default_factory=dict)
    camera_delay_ms: Annotated[float, Field(ge=0, le=10_000)] | None = None
    mqtt: str | None = Field(default=None, repr=False)
    mqtt_ca_file: Path | None = None


def load_profile(device: str | os.PathLike[str] | None = None, provider: str | None = None) -> Profile:
    """A board's name or a TOML file, else `EDGE_CLAD_DEVICE`, else the board that this is."""
    profile = _named(os.fspath(device or os.environ.get("EDGE_CLAD_DEVICE") or _detected()))
    return profile.changed({"providers": [provider]}) if provider else profile


def _named(device: str) -> Profile:
    if device in _board_names():
        return _board(device)
    if not os.path.isfile(device):
        raise EdgeCladError(f"the device {device!r} is no file, and none of {', '.join(_board_names())}")
    changes = read_config(Path(device))
    if (base := changes.pop("base", None) or _detected()) not in _board_names():
        raise EdgeCladError(f"{device}: base cannot be {base!r}: choose from {', '.join(_board_names())}")
    try:
        return _board(base).changed({"name": Path(device).stem} | changes)
    except EdgeCladError as error:
        raise EdgeCladError(f"{device}: {error}") from None


def _board_names() -> list[str]:
    return sorted(path.stem for path in BOARDS.glob("*.toml"))


def _board(name: str) -> Profile:
    return Profile().changed({"name": name} | read_config(BOARDS / f"{name}.toml"))


def _detected() -> str:
    if not _DEVICE_TREE_MODEL.exists():
        return "pc"
    model = _DEVICE_TREE_MODEL.read_text(errors="replace")
    return next((board.name for board in map(_board, _board_names()) if re.search(board.model or "(?!)", model)), "pc")

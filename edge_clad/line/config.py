"""The description of a line: its cameras, products, outputs and timing. docs/line.md explains each key."""

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, TypeVar

from pydantic import Field, PositiveFloat, PositiveInt

from edge_clad.devices.profiles import Profile
from edge_clad.errors import EdgeCladError
from edge_clad.settings import Frozen, read_config

_CAMERA_NAME = r"[\w-]{1,40}"
_MAX_CAMERAS = 8

Table = TypeVar("Table", bound=Frozen)


class CameraConfig(Frozen):
    # An address may hold a password, so it is never shown.
    source: str = Field(default="camera", min_length=1, repr=False)
    task: str | None = None
    size: tuple[PositiveInt, PositiveInt] | None = None
    controls: dict[str, Any] | None = None
    delay_ms: Annotated[float, Field(ge=0, le=10_000)] | None = None

    def profile(self, device: Profile) -> Profile:
        """The device's profile, with what this camera sets for itself."""
        own = {f"camera_{key}": getattr(self, key) for key in ("size", "controls", "delay_ms")}
        return device.changed({key: value for key, value in own.items() if value is not None})


class LineConfig(Frozen):
    task: str | None = None
    lot: Annotated[str, Field(max_length=200)] | None = None
    every_s: Annotated[float, Field(ge=0, le=86_400)] | None = None
    hang_s: PositiveFloat = 20.0
    cameras: dict[str, CameraConfig] = Field(default_factory=dict, max_length=_MAX_CAMERAS, repr=False)
    mqtt: str | None = Field(default=None, repr=False)

    def with_options(self, sources: Sequence[str], tasks: Sequence[str], **options: Any) -> "LineConfig":
        """With the command line's values. `sources` replace the cameras, and each is `[NAME=]SOURCE`."""
        cameras = {} if sources else dict(self.cameras)
        for number, text in enumerate(sources, start=1):
            named = None if os.path.exists(text) else re.fullmatch(rf"({_CAMERA_NAME})=(.*)", text)
            name, source = named.groups() if named else ("camera" if number == 1 else f"camera-{number}", text)
            if name in cameras:
                raise EdgeCladError(f"two sources are named {name!r}: give each a name of its own")
            cameras[name] = self.cameras.get(name, CameraConfig()).changed({"source": source})
        chosen: dict[str | None, str] = {}
        for text in tasks:
            name, has_name, task = text.partition("=")
            camera, task = (name, task) if has_name and name in cameras else (None, text)
            if camera in chosen:
                raise EdgeCladError("--task is given twice: for several cameras, write each as --task CAMERA=NAME")
            chosen[camera] = task
        for name in cameras if None in chosen else chosen.keys() & cameras.keys():
            cameras[name] = cameras[name].changed({"task": chosen.get(name)})
        options |= {"task": chosen.get(None), "cameras": cameras}
        return self.changed({key: value for key, value in options.items() if value is not None})

    def expectations(self) -> dict[str, Any]:
        """Those of the line's state that are given here, and so are not taken from its last run."""
        own = {name: camera.task for name, camera in self.cameras.items() if camera.task is not None}
        if len(self.cameras) == 1 and own:
            # Else a change of the line's product would not reach its only camera.
            given: dict[str, Any] = {"task": next(iter(own.values())), "camera_tasks": {}}
        elif own or self.task is not None:
            given = {"camera_tasks": own} | ({} if self.task is None else {"task": self.task})
        else:
            given = {}
        return given | ({} if self.lot is None else {"lot": self.lot})


def load_line_config(path: Path | None) -> LineConfig:
    """From `path`, else from `EDGE_CLAD_LINE`, else the defaults. The environment gives what the file leaves out."""
    named = path or os.environ.get("EDGE_CLAD_LINE")
    config, source = _read(Path(named)) if named else LineConfig(), os.environ.get("EDGE_CLAD_SOURCE")
    sources = [source] if source and not config.cameras else []
    return config.with_options(sources, [], mqtt=config.mqtt or os.environ.get("EDGE_CLAD_MQTT"))


def _read(path: Path) -> LineConfig:
    keys = read_config(path)
    try:
        cameras = keys.get("cameras", {})
        if not isinstance(cameras, dict):
            raise EdgeCladError("write each camera as a table, such as [cameras.top]")
        for name in cameras:
            if not re.fullmatch(_CAMERA_NAME, name):
                raise EdgeCladError(f"a camera cannot be named {name!r}: use up to 40 letters, digits, - and _")
        keys["cameras"] = {name: _table(CameraConfig(), each, f"cameras.{name}") for name, each in cameras.items()}
        return LineConfig().changed(keys)
    except EdgeCladError as error:
        raise EdgeCladError(f"{path}: {error}") from None


def _table(defaults: Table, keys: object, name: str) -> Table:
    if not isinstance(keys, Mapping):
        raise EdgeCladError(f"write {name} as a table, under the heading [{name}]")
    try:
        return defaults.changed(keys)
    except EdgeCladError as error:
        raise EdgeCladError(f"in [{name}], {error}") from None

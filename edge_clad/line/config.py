"""The description of a line: its cameras, products, outputs and timing. docs/line.md explains each key."""

import math
import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, TypeVar

from pydantic import Field, IPvAnyAddress, PositiveFloat, PositiveInt

from edge_clad.devices.profiles import Profile
from edge_clad.errors import EdgeCladError
from edge_clad.line.network import is_loopback
from edge_clad.settings import Frozen, read_config

_CAMERA_NAME = r"[\w-]{1,40}"
_MAX_CAMERAS = 8

Table = TypeVar("Table", bound=Frozen)
Pin = Annotated[int, Field(ge=0, le=65_535, strict=True)] | None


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


class ModbusConfig(Frozen):
    host: str = Field(default="127.0.0.1", min_length=1)
    port: Annotated[int, Field(ge=1, le=65_535)] = 5020
    plcs: tuple[IPvAnyAddress, ...] = ()
    products: Annotated[tuple[str, ...], Field(max_length=1000)] = ()

    def check(self) -> None:
        if not (self.plcs or is_loopback(self.host)):
            raise EdgeCladError(
                f"Modbus has no login, so listening on {self.host} needs the address of each PLC that may connect: "
                "give --plc ADDRESS, or `plcs` under [modbus] in the line's file"
            )


class GpioConfig(Frozen):
    chip: str = "/dev/gpiochip0"
    trigger_pin: Pin = None
    pass_pin: Pin = None
    reject_pin: Pin = None
    heartbeat_pin: Pin = None
    trigger_active_low: bool = False
    outputs_active_low: bool = False
    debounce_ms: Annotated[float, Field(ge=0, le=1000)] = 5
    max_trigger_lag_ms: Annotated[float, Field(gt=0, le=60_000)] = 300
    delay_ms: Annotated[float, Field(gt=0, le=60_000)] | None = None
    pulse_ms: Annotated[float, Field(ge=1, le=10_000)] = 50

    def check(self) -> None:
        pins = [pin for key, pin in self if key.endswith("_pin") and pin is not None]
        if not pins or len(pins) > len(set(pins)):
            raise EdgeCladError("[gpio] needs at least one pin, and no pin may serve twice")
        if self.delay_ms is None and (self.pass_pin, self.reject_pin) != (None, None):
            raise EdgeCladError("[gpio] needs delay_ms: the time that a part takes from the camera to the ejector")


class LineConfig(Frozen):
    task: str | None = None
    lot: Annotated[str, Field(max_length=200)] | None = None
    every_s: Annotated[float, Field(ge=0, le=86_400)] | None = None
    track: bool = False
    max_wait_ms: PositiveFloat | None = None
    hang_s: PositiveFloat = 20.0
    learn_nice: Annotated[int, Field(ge=0, le=19)] = 15
    cameras: dict[str, CameraConfig] = Field(default_factory=dict, max_length=_MAX_CAMERAS, repr=False)
    mqtt: str | None = Field(default=None, repr=False)
    modbus: ModbusConfig | None = None
    gpio: GpioConfig | None = None

    def check(self) -> None:
        """Refuse keys that make no sense together."""
        if self.track and self.every_s is not None:
            raise EdgeCladError("give --track or --every, not both")
        if (self.track or self.every_s is not None) and not self.cameras:
            raise EdgeCladError(f"{'--track' if self.track else '--every'} needs a --source")
        if self.track and self.gpio and self.gpio.trigger_pin is not None:
            raise EdgeCladError("give --track or a trigger_pin, not both: each part would be judged and pulsed twice")
        if self.modbus:
            self.modbus.check()
        if self.gpio:
            self.gpio.check()

    @property
    def max_wait_s(self) -> float:
        """How long a tracked part may wait for its turn."""
        half_delay_ms = self.gpio.delay_ms / 2 if self.gpio and self.gpio.delay_ms else math.inf
        return (self.max_wait_ms or half_delay_ms) / 1000

    def with_modbus(self, address: str | None, plcs: Sequence[str]) -> "LineConfig":
        """`address` is `[HOST:]PORT`."""
        if address is None and not plcs:
            return self
        if address is None and not self.modbus:
            raise EdgeCladError("--plc needs --modbus")
        host, _, port = (address or "").rpartition(":")
        changes: dict[str, Any] = {} if address is None else {"port": port}
        changes |= {key: value for key, value in {"host": host.strip("[]"), "plcs": plcs}.items() if value}
        return self.changed({"modbus": _table(self.modbus or ModbusConfig(), changes, "modbus")})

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
        for name in cameras:
            if None in chosen or name in chosen:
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
        if not keys:  # The line would else start without its cameras and its ejector, and look well.
            raise EdgeCladError("the file sets nothing: docs/line.md describes its keys")
        cameras = keys.get("cameras", {})
        if not isinstance(cameras, dict):
            raise EdgeCladError("write each camera as a table, such as [cameras.top]")
        for name in cameras:
            if not re.fullmatch(_CAMERA_NAME, name):
                raise EdgeCladError(f"a camera cannot be named {name!r}: use up to 40 letters, digits, - and _")
        keys["cameras"] = {name: _table(CameraConfig(), each, f"cameras.{name}") for name, each in cameras.items()}
        for name, defaults in {"modbus": ModbusConfig(), "gpio": GpioConfig()}.items():
            if name in keys:
                keys[name] = _table(defaults, keys[name], name)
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

"""How a station learns: the presets, their settings, and the checked TOML in which people write such things."""

import difflib
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

import tomli
from pydantic import BaseModel, ConfigDict, Field, PositiveFloat, PositiveInt, ValidationError, model_validator

from edge_clad.errors import EdgeCladError

Model = TypeVar("Model", bound="Frozen")


class Frozen(BaseModel):
    # Deferred, so that a command builds only the validators that it uses.
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    def changed(self: Model, changes: Mapping[str, Any]) -> Model:
        """A checked copy."""
        fields = type(self).model_fields
        for key in changes.keys() - fields.keys():
            nearest = difflib.get_close_matches(key, fields, n=1, cutoff=0)[0]
            raise EdgeCladError(f"there is no setting {key!r}: the nearest is {nearest!r}")
        try:
            return self.model_validate({**dict(self), **changes})
        except ValidationError as error:
            first = error.errors()[0]
            key = str(first["loc"][0])
            shown = repr(first["input"]) if fields[key].repr else "that"
            raise EdgeCladError(f"{key} cannot be {shown}: {first['msg']}") from None


def read_config(path: Path) -> dict[str, Any]:
    try:
        return tomli.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise EdgeCladError(f"cannot read {path}: {error.strerror}") from error
    except ValueError as error:
        raise EdgeCladError(f"{path} is not a TOML file in UTF-8: {error}") from error


Preset = Literal["fast", "balanced", "accurate", "paper"]
DEFAULT_PRESET: Preset = "balanced"
DEFAULT_BUDGET_BYTES = 40 * 256 * 256 * 3
"""The paper's: 40 raw images."""

DEFAULT_BACKBONE = "facebook/dinov2-with-registers-small"
PATCH_PX = 14
PIX2PIX_SIDE_PX = 256

Shares = Literal[
    "balanced",
    "decreasing",
    "increasing",
    "middle",
    "middle_replicated",
    "middle_high",
    "middle_low",
    "middle_low_replicated",
]
Augmentation = Literal["vertical_flip", "horizontal_flip", "resized_crop", "rotation"]


class Settings(Frozen):
    """Described in docs/settings.md. A station stores them all, so a changed preset never changes it."""

    detector: str = "features"
    steps: PositiveInt = 240
    batch_size: Annotated[int, Field(ge=2, le=64)] = 4
    max_photos: Annotated[int, Field(ge=5)] = 160
    seed: Annotated[int, Field(ge=0, lt=2**32)] = 0

    replay: Literal["webp", "raw", "scale"] = "webp"
    replay_images: Annotated[int, Field(ge=0)] = 48
    check_samples: Annotated[int, Field(ge=0, le=32)] = 12
    guard: bool = True
    settles_at: PositiveInt = 8
    strategy: Literal["distillation", "replay", "icarl", "gdumb"] = "distillation"
    selection: Literal["random", "herding", "gss"] = "random"
    shares: Shares = "balanced"
    share_factor: Annotated[float, Field(ge=1, le=100)] = 3
    augmentation: Augmentation | None = None

    side_px: Annotated[int, Field(ge=4 * PATCH_PX, le=1036, multiple_of=PATCH_PX)] = 336
    blocks: Annotated[tuple[Annotated[tuple[PositiveInt, ...], Field(min_length=1)], ...], Field(min_length=1)] = (
        (4, 6, 8, 10),
    )
    directions: Annotated[int, Field(ge=8, le=384)] = 96
    exemplars: Annotated[int, Field(ge=16, le=16384)] = 2048
    width: Annotated[int, Field(ge=8, le=1024)] = 96
    drawn_defects: PositiveInt = 48
    outliner_steps: PositiveInt = 160

    pix2pix_width: Annotated[int, Field(ge=2, le=128)] = 16
    pix2pix_levels: Annotated[int, Field(ge=3, le=8)] = 6
    pix2pix_learning_rate: PositiveFloat = 1e-3
    pix2pix_as_published: bool = False
    thumbnail_px: Annotated[int, Field(ge=8, le=PIX2PIX_SIDE_PX)] = 32
    scale_steps: PositiveInt = 600

    @model_validator(mode="after")
    def _check_strategy(self) -> "Settings":
        if (self.strategy, self.selection) in (("icarl", "gss"), ("gdumb", "gss"), ("gdumb", "herding")):
            raise EdgeCladError(f"the strategy {self.strategy} has its own selection: leave {self.selection!r} out")
        if self.strategy == "gdumb" and not self.replay_images:
            raise EdgeCladError("the strategy gdumb learns from replay alone: replay_images cannot be 0")
        return self

    @property
    def distils(self) -> bool:
        """Whether a replayed sample's target is what the previous network made of it, rather than the sample."""
        return self.strategy in ("distillation", "icarl")


PRESETS = {
    "fast": Settings(side_px=210, blocks=((4, 6, 8),), exemplars=1024, directions=64, width=64, steps=200),
    "balanced": Settings(),
    "accurate": Settings(
        side_px=448, exemplars=4096, directions=128, width=128, steps=400, drawn_defects=160, outliner_steps=400
    ),
    "paper": Settings(
        detector="template",
        replay="scale",
        batch_size=2,
        steps=600,
        scale_steps=200,
        pix2pix_width=8,
        max_photos=160,
        replay_images=96,
        guard=False,
    ),
}


def preset_settings(preset: str) -> Settings:
    if preset not in PRESETS:
        raise EdgeCladError(f"there is no preset {preset!r}: choose from {', '.join(PRESETS)}")
    return PRESETS[preset]

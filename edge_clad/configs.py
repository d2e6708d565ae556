"""Configuration as people write it: TOML files, checked against a model, with mistakes named."""

import difflib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar

import tomli
from pydantic import BaseModel, ConfigDict, ValidationError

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

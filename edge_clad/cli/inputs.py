"""From what is typed to what the `Station` takes."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import tomli

from edge_clad.errors import EdgeCladError
from edge_clad.imaging.files import list_images


def default_folder(task: str) -> Path:
    places = [Path(task), Path("data", task)]
    if os.path.basename(task) != task or task in (".", ".."):
        raise EdgeCladError(f"{task!r} is a name, not a folder: give the photos after it")
    for place in places:
        if place.is_dir():
            return place
    raise EdgeCladError(
        f"no photos were given, and there is no folder ./{places[0]} or ./{places[1]}: give the photos after the name"
    )


def expand_folders(paths: Iterable[str]) -> list[str]:
    """A folder with no images stays in the list, and so gets an `error` line like any bad input."""
    return [
        image for path in paths for image in (os.path.isdir(path) and [*map(str, list_images(Path(path)))]) or [path]
    ]


def parse_rate(text: str) -> float:
    try:
        return float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
    except ValueError:
        raise EdgeCladError(f"{text!r} is not a rate: write it like 0.01 or 1%") from None


def read_config(path: Path) -> dict[str, Any]:
    try:
        return tomli.loads(path.read_text(encoding="utf-8-sig"))
    except ValueError as error:
        raise EdgeCladError(f"{path} is not a TOML file in UTF-8: {error}") from error

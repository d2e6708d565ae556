"""Check a request to learn, before anything slow begins."""

import unicodedata
from collections.abc import Mapping
from typing import Any

from edge_clad.devices.profiles import Profile
from edge_clad.errors import EdgeCladError, require_extra
from edge_clad.settings import preset_settings
from edge_clad.storage.manifest import Manifest, Models, Product

MAX_NAME_LENGTH = 100
MAX_TILES = 16


def require_learning(profile: Profile) -> None:
    if not profile.learns:
        raise EdgeCladError(f"the device {profile.name} only inspects: learn elsewhere, then export and import")
    require_extra("learn", "learning", "torch", "onnx", "huggingface_hub")


def check_name(task: str) -> None:
    if not task.strip() or len(task) > MAX_NAME_LENGTH or any(unicodedata.category(c) in ("Cc", "Cs") for c in task):
        raise EdgeCladError(f"{task!r} cannot name a task: use 1 to {MAX_NAME_LENGTH} printable characters")


def with_models(manifest: Manifest, preset: str | None, changes: Mapping[str, Any], profile: Profile) -> Manifest:
    """The first `learn` chooses the preset and settings. Later ones may only repeat them."""
    if (models := manifest.models) is None:
        preset = profile.preset if preset is None else preset
        models = Models(preset=preset, settings=preset_settings(preset).changed(changes))
        return manifest.model_copy(update={"models": models})
    have = {"preset": models.preset, **models.settings.model_dump()}
    wanted = {"preset": preset or models.preset, **models.settings.changed(changes).model_dump()}
    for key, value in wanted.items():
        if value != have[key]:
            raise EdgeCladError(
                f"this station's {key} is {have[key]!r}, not {value!r}: "
                "leave the option out, or start another station with --home"
            )
    return manifest


def with_product(manifest: Manifest, task: str, tiles: int | None) -> Manifest:
    """Adds the product, untrained, if it is new."""
    if tiles is not None and not 1 <= tiles <= MAX_TILES:
        raise EdgeCladError(f"tiles cannot be {tiles}: give 1 to {MAX_TILES}")
    if task not in manifest.names:
        if twin := next((name for name in manifest.names if _as_spoken(name) == _as_spoken(task)), None):
            raise EdgeCladError(f"this station knows {twin!r}: write it so to update it, or choose a name unlike it")
        return manifest.with_products([Product(name=task, tiles=tiles or 1)])
    if tiles and tiles != (known := manifest.product(task).tiles):
        raise EdgeCladError(f"{task!r} was learned with --tiles {known}: to change that, forget it first")
    return manifest


def _as_spoken(name: str) -> str:
    """Without the differences that people overlook: case, spaces and the way a letter is encoded."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())

"""What can go wrong through no fault of the program. Each message names the cause and the remedy."""

import importlib.util
from collections.abc import Mapping
from typing import TypeVar

Found = TypeVar("Found")


class EdgeCladError(Exception):
    """Base of every error that edge-clad raises on purpose."""


class ImageError(EdgeCladError):
    """A file or array is not a picture that can be inspected."""


class CameraError(ImageError):
    """A camera gives no frame."""


class BudgetError(EdgeCladError):
    """The replay budget cannot hold the products, or the RAM budget the work."""


class ProviderError(EdgeCladError):
    """ONNX Runtime cannot run the models as asked, or gets them wrong."""


class StorageError(EdgeCladError):
    """The station's file, or a bundle, is damaged, busy, unwritable or from a newer release."""


class BusyError(StorageError):
    """Another change is under way."""


class ConflictError(EdgeCladError):
    """The station has changed since the caller last saw it."""


def require_extra(extra: str, purpose: str, *modules: str) -> None:
    if missing := [module for module in modules if not importlib.util.find_spec(module)]:
        raise EdgeCladError(f"{purpose} needs {', '.join(missing)}: pip install 'edge-clad[{extra}]'")


def find_task(name: str, tasks: Mapping[str, Found]) -> Found:
    if name not in tasks:
        known = ", ".join(map(repr, tasks)) or "none yet"
        raise EdgeCladError(f"there is no task {name!r}: this station knows {known}")
    return tasks[name]

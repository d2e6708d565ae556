"""Learn products from photos of good parts, on the device, and outline their defects."""

import importlib
import os
from typing import TYPE_CHECKING, Any

from edge_clad.errors import BudgetError, ConflictError, EdgeCladError, ImageError, ProviderError, StorageError
from edge_clad.sizes import MAX_PIXELS

# Each is read once, when its library is first imported.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
os.environ.setdefault("OPENCV_IO_MAX_IMAGE_PIXELS", str(MAX_PIXELS))
# A decoder's complaint reaches the user as an error, not as a second line that may quote a camera's password.
os.environ["OPENCV_LOG_LEVEL"] = "SILENT"
os.environ["OPENCV_FFMPEG_LOGLEVEL"] = "-8"

if TYPE_CHECKING:
    from edge_clad.imaging.regions import Region
    from edge_clad.results import Inspection, Lesson, Status
    from edge_clad.station import Station

__all__ = [
    "BudgetError",
    "ConflictError",
    "EdgeCladError",
    "ImageError",
    "Inspection",
    "Lesson",
    "ProviderError",
    "Region",
    "Station",
    "Status",
    "StorageError",
]

_MODULES = {
    "Inspection": "results",
    "Lesson": "results",
    "Region": "imaging.regions",
    "Station": "station",
    "Status": "results",
}


def __getattr__(name: str) -> Any:
    """Imported on first use: `edge-clad doctor` must run where importing OpenCV or ONNX Runtime would crash."""
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)

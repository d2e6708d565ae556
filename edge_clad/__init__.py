"""Learn products from photos of good parts, on the device, and outline their defects."""

import os

# Each is read once, when its library is first imported, so they come before every other import.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"

from edge_clad.errors import BudgetError, EdgeCladError, ImageError, StorageError
from edge_clad.imaging.regions import Region
from edge_clad.inference.inspection import Inspection
from edge_clad.reports import Lesson, Status
from edge_clad.station import Station

__all__ = [
    "BudgetError",
    "EdgeCladError",
    "ImageError",
    "Inspection",
    "Lesson",
    "Region",
    "Station",
    "Status",
    "StorageError",
]

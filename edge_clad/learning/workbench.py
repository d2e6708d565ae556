"""Moved to `training.run`."""

from edge_clad.training.run import Run as Workbench
from edge_clad.work import release_memory

__all__ = ["Workbench", "release_memory"]

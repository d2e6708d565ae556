"""Finding the parts in a frame, their pose and outline, and following them from frame to frame."""

from edge_clad.parts.fitting import fit_locator, update_locator
from edge_clad.parts.found import Found
from edge_clad.parts.frame import Frame
from edge_clad.parts.locator import Locator

__all__ = ["Found", "Frame", "Locator", "fit_locator", "update_locator"]

"""Moved to `training.export`."""

from edge_clad.training.export import IR_VERSION, OPSET, require_parity

__all__ = ["IR_VERSION", "OPSET", "require_parity"]

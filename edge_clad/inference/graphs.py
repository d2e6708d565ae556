"""Moved to `runtime.graphs`."""

from edge_clad.runtime.graphs import Encoder as Encoder

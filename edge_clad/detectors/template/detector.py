"""The template detector: the pixel detector's view and encoder, with an adapter for each product."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from edge_clad.detectors.interface import Case, Trainer, Workload
from edge_clad.detectors.pixels.detector import PixelDetector
from edge_clad.detectors.template.excuses import excuses_for
from edge_clad.runtime.graphs import Adapter, Encoder, Network

if TYPE_CHECKING:
    from edge_clad.training.run import Run

_BYTES_PER_NEW_VIEW = 1_200_000
"""Its features in float16, its departure from the mean picture, and its residuals."""


class TemplateDetector(PixelDetector):
    cross_fits = True
    same_part_distance = 0.04  # Different parts can be very alike in their pixels. This allows for a camera's noise.

    def corrected_tables(
        self,
        network: Network,
        adapter: Adapter,
        defects: Sequence[Case],
        false_alarms: Sequence[Case],
        good: Sequence[Case],
        limit: float,
    ) -> Adapter:
        return excuses_for(network, adapter, false_alarms, limit)

    def learning_bytes(self, load: Workload) -> int:
        return super().learning_bytes(load) + load.new_views * _BYTES_PER_NEW_VIEW

    def trainer(self, encoder: Encoder, checkpoint: bytes | None, adapters: Mapping[str, bytes], run: Run) -> Trainer:
        from edge_clad.detectors.template.trainer import TemplateTrainer

        return TemplateTrainer(encoder, checkpoint, adapters, run)

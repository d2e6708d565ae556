"""The feature detector: its view, its memory, and the way to its encoder and trainer."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np

from edge_clad.detectors.features.corrections import corrected_tables
from edge_clad.detectors.interface import ADAPTER_PREFIX, MB, Case, Detector, Trainer, Workload
from edge_clad.imaging.files import Pixels
from edge_clad.imaging.masks import Watched, fitted
from edge_clad.imaging.views import resize, view_shape
from edge_clad.runtime.graphs import Adapter, Encoder, Floats, Network
from edge_clad.settings import PATCH_PX

if TYPE_CHECKING:
    from edge_clad.training.run import Run

TOP_SHARE = 0.006

# The encoder skips the background, and a part's view is no larger than lets it skip the rest of a frame's cost.
_PART_COST = 0.62
_SMALL_SIDE_PX = 8 * PATCH_PX
_BACKBONE_CHANNELS = 384
_FOLD_COPIES = 24


class FeatureDetector(Detector):
    patch_px = PATCH_PX
    outlier_limits = (2.5, 0.25)
    cross_fits = True
    can_settle = True
    top_share = TOP_SHARE

    @property
    def view_px(self) -> int:
        return self.settings.side_px

    @property
    def view_grid(self) -> tuple[int, int, int]:
        patches = (self.view_px // PATCH_PX) ** 2
        return PATCH_PX, patches, 2 * patches

    def view(self, image: Pixels) -> Pixels:
        return _view(image, self.view_px)

    def part_view_shape(self, height: int, width: int, filled: float) -> tuple[int, int]:
        return view_shape(height, width, self.view_px * min(1, _PART_COST / filled) ** 0.5, PATCH_PX)

    def can_resume(self, adapter: Adapter) -> bool:
        return f"{ADAPTER_PREFIX}exemplars" in adapter

    def corrected_tables(
        self,
        network: Network,
        adapter: Adapter,
        defects: Sequence[Case],
        false_alarms: Sequence[Case],
        good: Sequence[Case],
        limit: float,
    ) -> Adapter:
        if not self.can_resume(adapter):
            return {}
        return corrected_tables(network, adapter, defects, false_alarms, good, limit, TOP_SHARE)

    def small_view(self, image: Pixels) -> Pixels:
        return _view(image, min(self.view_px, _SMALL_SIDE_PX))

    def describe(self, view: Pixels, encoder: Encoder, watched: Watched | None) -> Floats:
        features, descriptor, _ = encoder(self.small_view(view))
        if watched is None:
            return descriptor
        return np.average(features[0].reshape(-1, len(descriptor)), 0, fitted(watched, *features.shape[1:3]).ravel())

    def learning_bytes(self, load: Workload) -> int:
        settings, patches = self.settings, self.view_grid[1]
        depth = max(map(max, settings.blocks))
        channels = _BACKBONE_CHANNELS * len(settings.blocks)
        features, grid = 4 * patches * channels, 2 * patches * settings.directions
        # The batch's features stay until it is calibrated, and so do the exemplars of each fold.
        held = load.new_views * (features // 2 + 100 * patches) + 4 * _FOLD_COPIES * settings.exemplars * (
            channels + 90
        )
        fitting = max(load.new_views * patches * 800, 64 * 4 * channels**2)
        training = 2 * load.views * grid + 60 * settings.batch_size * patches * settings.width
        outlining = settings.drawn_defects * (grid + 64 * patches)
        teaching = 70 * MB + load.threads * 40_000 * patches + max(fitting, training + outlining, load.codec_bytes)
        calibrating = 40 * MB + load.decoding_bytes + load.tiles * features
        encoder = 15 * MB * depth + load.threads * 30_000 * patches
        building = 30 * MB + 27 * MB * depth + 60_000 * patches
        return max(building, encoder + held + max(teaching, calibrating))

    def build_encoders(self, backbone: str, views: Sequence[Pixels], run: Run) -> tuple[bytes, bytes]:
        from edge_clad.detectors.features.encoder_graph import build_encoders

        run.progress("Preparing the backbone", 0, 1)
        graphs = build_encoders(backbone, views, run)
        run.progress("Preparing the backbone", 1, 1)
        return graphs

    def trainer(self, encoder: Encoder, checkpoint: bytes | None, adapters: Mapping[str, bytes], run: Run) -> Trainer:
        from edge_clad.detectors.features.trainer import FeatureTrainer

        return FeatureTrainer(encoder, checkpoint, adapters, run)


def _view(image: Pixels, side_px: int) -> Pixels:
    return resize(image, *view_shape(image.shape[0], image.shape[1], side_px, PATCH_PX))

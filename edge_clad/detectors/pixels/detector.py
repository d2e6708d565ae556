"""The pixel detector: its view, its memory, and the way to its encoder and trainer."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from edge_clad.detectors.interface import MB, Detector, Trainer, Workload
from edge_clad.imaging.files import Pixels
from edge_clad.imaging.views import resize
from edge_clad.runtime.graphs import Encoder
from edge_clad.settings import PIX2PIX_SIDE_PX, Settings

if TYPE_CHECKING:
    from edge_clad.training.run import Run


class PixelDetector(Detector):
    view_px = PIX2PIX_SIDE_PX
    patch_px = 1
    view_grid = (PIX2PIX_SIDE_PX, 1, 1)
    outlier_limits = (3.5, 0.5)  # Colour histograms scatter more than a backbone's features.

    def view(self, image: Pixels) -> Pixels:
        return resize(image, self.view_px, self.view_px)

    def learning_bytes(self, load: Workload) -> int:
        scoring = load.threads * 13 * MB * max(8, self.settings.pix2pix_width) * (2 if load.has_replay else 1)
        tiles = load.tiles * 18 * self.view_px**2  # Each as floats, with its map.
        return 130 * MB + max(pix2pix_bytes(self.settings), scoring + load.decoding_bytes + tiles)

    def build_encoders(self, backbone: str, views: Sequence[Pixels], run: Run) -> tuple[bytes, bytes]:
        from edge_clad.detectors.pixels.trainer import build_pixel_encoder

        graph = build_pixel_encoder(views[0])
        return graph, graph

    def trainer(self, encoder: Encoder, checkpoint: bytes | None, adapters: Mapping[str, bytes], run: Run) -> Trainer:
        from edge_clad.detectors.pixels.trainer import PixelTrainer

        return PixelTrainer(encoder, checkpoint, run)


def pix2pix_bytes(settings: Settings) -> int:
    """What training one Pix2Pix takes, for this detector or for SCALE."""
    width = settings.pix2pix_width
    return 60 * MB + 3 * MB * width * settings.batch_size + 350_000 * width**2

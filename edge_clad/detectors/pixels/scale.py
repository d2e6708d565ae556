"""The paper's SCALE: keep a thumbnail, and let a super-resolution network put the detail back."""

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor

from edge_clad.detectors.pixels.pix2pix import Pix2Pix, to_pixels, to_tensor
from edge_clad.imaging.files import Pixels
from edge_clad.imaging.views import resize
from edge_clad.replay.codecs import Recalled, ThumbnailCodec
from edge_clad.settings import PIX2PIX_SIDE_PX
from edge_clad.training.export import load_weights, save_weights
from edge_clad.training.loop import train
from edge_clad.training.run import Run


class ScaleCodec(ThumbnailCodec):
    def __init__(self, weights: bytes | None, run: Run) -> None:
        super().__init__(run.settings.thumbnail_px)
        self._run, self.network = run, Pix2Pix(run, refines=True)
        if weights:
            load_weights(self.network, weights)

    def restore(self, thumbnail: Pixels) -> Pixels:
        with torch.no_grad():
            return to_pixels(self.network.eval().generator(self._enlarged([thumbnail])))

    def learn(
        self, views: Sequence[Pixels], replay: Mapping[str, Sequence[Recalled]], turns: Mapping[str, int]
    ) -> None:
        new = [Recalled(self.encode(view), view) for view in views]
        train(self, new, replay, self._run.settings.scale_steps, "Training SCALE", self._run, turns)

    def step(self, batch: Sequence[Recalled], rate: float) -> None:
        thumbnails = self._enlarged([self.thumbnail(each.data) for each in batch])
        self.network.step(thumbnails, self._enlarged([each.view for each in batch]), rate)

    def weights(self) -> bytes:
        return save_weights(self.network)

    def _enlarged(self, images: Sequence[Pixels]) -> Tensor:
        return to_tensor([resize(image, PIX2PIX_SIDE_PX, PIX2PIX_SIDE_PX) for image in images], self._run.device)

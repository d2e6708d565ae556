"""SCALE's super-resolution network, which restores thumbnails and itself learns continually."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import torch

from edge_clad.imaging.files import Pixels
from edge_clad.imaging.views import resize
from edge_clad.learning.export import load_weights, save_weights
from edge_clad.learning.loop import train
from edge_clad.learning.pixels.pix2pix import Pix2Pix, to_tensor
from edge_clad.learning.workbench import Workbench
from edge_clad.settings import PIX2PIX_SIDE_PX


class Pair(NamedTuple):
    thumbnail: Pixels
    view: Pixels


class Restorer:
    def __init__(self, weights: bytes | None, bench: Workbench) -> None:
        self._bench, self._network = bench, Pix2Pix(bench)
        if weights:
            load_weights(self._network, weights)

    def restore(self, thumbnail: Pixels) -> Pixels:
        with torch.no_grad():
            restored = self._network.eval().generator(self._enlarged([thumbnail]))
        return ((restored[0].permute(1, 2, 0) + 1) * 127.5).round().byte().cpu().contiguous().numpy()

    def learn(self, new: Sequence[Pair], replay: Mapping[str, Sequence[Pair]]) -> None:
        """The originals of old thumbnails are gone, so their views are what this network made of them before."""
        train(self, new, replay, self._bench.settings.scale_steps, "Training SCALE", self._bench)

    def step(self, batch: Sequence[Pair], rate: float) -> None:
        thumbnails, views = zip(*batch, strict=True)
        self._network.step(self._enlarged(thumbnails), self._enlarged(views), rate)

    def weights(self) -> bytes:
        return save_weights(self._network)

    def _enlarged(self, images: Sequence[Pixels]) -> torch.Tensor:
        return to_tensor([resize(image, PIX2PIX_SIDE_PX, PIX2PIX_SIDE_PX) for image in images], self._bench.device)

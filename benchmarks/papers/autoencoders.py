"""The paper's CAE and VAE, as codecs that store a view's latent in float32."""

import struct
import zlib
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from edge_clad.detectors.pixels.pix2pix import to_pixels, to_tensor
from edge_clad.imaging.files import Pixels
from edge_clad.imaging.views import resize
from edge_clad.replay.codecs import Recalled
from edge_clad.settings import PIX2PIX_SIDE_PX
from edge_clad.training.export import load_weights, save_weights
from edge_clad.training.loop import train
from edge_clad.training.optimiser import Optimiser
from edge_clad.training.run import Run

_SHAPE = struct.Struct("<HH")
_CAE_CHANNELS = 512
_VAE_LATENTS = 256
_RATE = 0.02


class Autoencoder(nn.Module):
    """Six halvings, to 4x4. However narrow it is, its latent has the paper's size."""

    def __init__(self, width: int, variational: bool) -> None:
        super().__init__()
        self.variational = variational
        widths = [width * 2 ** min(level, 3) for level in range(6)]
        deepest = widths[-1]

        def block(layer: type[nn.Conv2d | nn.ConvTranspose2d], before: int, after: int) -> nn.Module:
            return nn.Sequential(layer(before, after, 4, 2, 1), nn.GroupNorm(1, after), nn.LeakyReLU(0.2))

        self.encoder = nn.Sequential(
            *(block(nn.Conv2d, *pair) for pair in pairwise([3, *widths])),
            nn.Conv2d(deepest, 2 * _VAE_LATENTS, 4) if variational else nn.Conv2d(deepest, _CAE_CHANNELS, 1),
        )
        self.decoder = nn.Sequential(
            nn.ConvTranspose2d(_VAE_LATENTS, deepest, 4) if variational else nn.Conv2d(_CAE_CHANNELS, deepest, 1),
            *(block(nn.ConvTranspose2d, *pair) for pair in pairwise(reversed(widths))),
            nn.ConvTranspose2d(width, 3, 4, 2, 1),
            nn.Tanh(),
        )

    def latent(self, images: Tensor) -> Tensor:
        code = self.encoder(images)
        return code[:, :_VAE_LATENTS] if self.variational else code

    def forward(self, images: Tensor) -> Tensor:
        return self.decoder(self.latent(images))

    def loss(self, images: Tensor) -> Tensor:
        if not self.variational:
            return F.mse_loss(self(images), images)
        mean, log_variance = self.encoder(images).chunk(2, 1)
        drawn = mean + torch.randn_like(mean) * (log_variance / 2).exp()
        divergence = (mean.square() + log_variance.exp() - log_variance - 1).sum() / 2
        return F.mse_loss(self.decoder(drawn), images) + divergence / images.numel()


class LatentCodec:
    def __init__(self, variational: bool, weights: bytes | None, run: Run) -> None:
        self._run, self.network = run, Autoencoder(run.settings.pix2pix_width, variational)
        if weights:
            load_weights(self.network, weights)
        layout: dict[str, Any] = {"device": run.device, "memory_format": torch.channels_last}
        self._optimiser = Optimiser(self.network.to(**layout).parameters(), _RATE)

    def encode(self, view: Pixels) -> bytes:
        with torch.no_grad():
            return _SHAPE.pack(*view.shape[:2]) + self.network.latent(self._images([view])).cpu().numpy().tobytes()

    def decode(self, data: bytes) -> Pixels:
        side = 1 if self.network.variational else 4
        latent = torch.tensor(self._latent(data[_SHAPE.size :]), device=self._run.device).view(1, -1, side, side)
        with torch.no_grad():
            return resize(to_pixels(self.network.decoder(latent)), *_SHAPE.unpack_from(data))

    def learn(
        self, views: Sequence[Pixels], replay: Mapping[str, Sequence[Recalled]], turns: Mapping[str, int]
    ) -> None:
        old = {product: [each.view for each in recalled] for product, recalled in replay.items()}
        train(self, views, old, self._run.settings.scale_steps, "Training the autoencoder", self._run, turns)

    def step(self, batch: Sequence[Pixels], rate: float) -> None:
        self._optimiser.step(self.network.loss(self._images(batch)), rate)

    def weights(self) -> bytes:
        return save_weights(self.network)

    def _latent(self, data: bytes) -> Any:
        return np.frombuffer(data, np.float32)

    def _images(self, views: Sequence[Pixels]) -> Tensor:
        return to_tensor([resize(view, PIX2PIX_SIDE_PX, PIX2PIX_SIDE_PX) for view in views], self._run.device)


class GenerativeCodec(LatentCodec):
    """Generative replay. A sample holds nothing of its view but the shape, and a seed for a draw from the prior."""

    def encode(self, view: Pixels) -> bytes:
        return _SHAPE.pack(*view.shape[:2]) + struct.pack("<I", zlib.crc32(view.tobytes()))

    def _latent(self, data: bytes) -> Any:
        return np.random.default_rng(list(data)).standard_normal(_VAE_LATENTS, np.float32)

"""Pix2Pix: a U-Net generator, trained by L1 and against a discriminator that judges single pixels."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from edge_clad.imaging.files import Pixels
from edge_clad.settings import PIX2PIX_SIDE_PX
from edge_clad.training.optimiser import Adam, Optimiser
from edge_clad.training.run import Run

_L1_WEIGHT = 100.0
_MUON_RATE = 0.03


def to_tensor(views: Sequence[Pixels], device: torch.device) -> Tensor:
    """(batch, 3, height, width), in tanh's range."""
    return torch.from_numpy(np.stack(views)).to(device).permute(0, 3, 1, 2) / 127.5 - 1


def to_pixels(images: Tensor) -> Pixels:
    """The first of a batch."""
    return ((images[0].permute(1, 2, 0) + 1) * 127.5).round().clamp(0, 255).byte().cpu().contiguous().numpy()


class Generator(nn.Module):
    def __init__(self, width: int, levels: int, residual: bool = False) -> None:
        """A residual generator starts by handing its input back, and learns only what to add."""
        super().__init__()
        self._residual = residual
        widths = [3, *(width * 2 ** min(level, 3) for level in range(levels))]
        self.down, self.up = nn.ModuleList(), nn.ModuleList()
        for level in range(levels):
            outer, inner, is_first, is_last = (widths[level], widths[level + 1], level == 0, level == levels - 1)
            down: list[nn.Module] = [nn.Conv2d(outer, inner, 4, 2, 1)]
            up: list[nn.Module] = [nn.ReLU(), nn.ConvTranspose2d(inner if is_last else 2 * inner, outer, 4, 2, 1)]
            if not is_first:
                down = [nn.LeakyReLU(0.2), *down, *([] if is_last else [nn.BatchNorm2d(inner)])]
                up += [nn.BatchNorm2d(outer), *([nn.Dropout(0.5)] if level >= 4 and not is_last else [])]
            self.down.append(nn.Sequential(*down))
            self.up.insert(0, nn.Sequential(*up))
        if residual:
            for weight in self.up[-1].parameters():
                nn.init.zeros_(weight)

    def forward(self, inputs: Tensor) -> Tensor:
        images, skips = inputs, []
        for layer in self.down:
            images = layer(images)
            skips.append(images)
        images = self.up[0](skips.pop())
        for layer in self.up[1:]:
            images = layer(torch.cat([images, skips.pop()], 1))
        return inputs + images.tanh() if self._residual else images.tanh()


class Pix2Pix(nn.Module):
    """Unless `pix2pix_as_published`, it is trained in a way that gets much further in few steps.

    The generator then learns by Muon, from the pixels that are wanted of it alone. For the second half of
    training its batch norms are frozen: a batch of two products has not the statistics of either.
    """

    def __init__(
        self, run: Run, refines: bool = False, side_px: int = PIX2PIX_SIDE_PX, keeps_norms: bool = False
    ) -> None:
        """`refines` says that the targets are much like the inputs. `keeps_norms` freezes them from the start."""
        super().__init__()
        settings = run.settings
        width, self._as_published = settings.pix2pix_width, settings.pix2pix_as_published
        levels = min(settings.pix2pix_levels, side_px.bit_length() - 1)
        self.generator = Generator(width, levels, residual=refines and not self._as_published)
        self.discriminator = nn.Sequential(
            nn.Conv2d(6, width, 1),
            nn.LeakyReLU(0.2),
            nn.Conv2d(width, 2 * width, 1),
            nn.BatchNorm2d(2 * width),
            nn.LeakyReLU(0.2),
            nn.Conv2d(2 * width, 1, 1),
        )
        layout: dict[str, Any] = {"device": run.device, "memory_format": torch.channels_last}
        self.to(**layout)
        adam = partial(Adam, peak_rate=settings.pix2pix_learning_rate, beta1=0.5, decay=0)
        self._of_discriminator = adam(self.discriminator.parameters())
        self._of_generator = (
            adam(self.generator.parameters())
            if self._as_published
            else Optimiser(self.generator.parameters(), _MUON_RATE)
        )
        self._highest_rate = math.inf if keeps_norms else 0.0

    def step(self, inputs: Tensor, targets: Tensor, rate: float, wanted: Tensor | None = None) -> None:
        self._highest_rate = max(rate, self._highest_rate)
        outputs = self.train().generator.train(self._as_published or rate == self._highest_rate)(inputs)
        l1_weight = _L1_WEIGHT
        if wanted is not None and not self._as_published:
            outputs, l1_weight = (
                torch.where(wanted, outputs, targets),
                _L1_WEIGHT / max(wanted.float().mean().item(), 0.01),
            )

        def judged(images: Tensor, as_real: bool) -> Tensor:
            # It judges each pixel alone, so a sixteenth of them teach it as much as all.
            logits = self.discriminator(torch.cat([inputs[..., ::4, ::4], images[..., ::4, ::4]], 1))
            return F.binary_cross_entropy_with_logits(logits, torch.full_like(logits, as_real))

        self._of_discriminator.step((judged(targets, True) + judged(outputs.detach(), False)) / 2, rate)
        self._of_generator.step(judged(outputs, True) + l1_weight * F.l1_loss(outputs, targets), rate)

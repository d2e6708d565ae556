"""Pix2Pix: a U-Net generator, trained by L1 and against a discriminator that judges single pixels."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from edge_clad.imaging.files import Pixels
from edge_clad.learning.workbench import Workbench

_L1_WEIGHT = 100


def to_tensor(views: Sequence[Pixels], device: torch.device) -> Tensor:
    """(batch, 3, height, width), in tanh's range."""
    return torch.from_numpy(np.stack(views)).to(device).permute(0, 3, 1, 2) / 127.5 - 1


class Generator(nn.Module):
    def __init__(self, width: int, levels: int) -> None:
        super().__init__()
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

    def forward(self, images: Tensor) -> Tensor:
        skips = []
        for layer in self.down:
            images = layer(images)
            skips.append(images)
        images = self.up[0](skips.pop())
        for layer in self.up[1:]:
            images = layer(torch.cat([images, skips.pop()], 1))
        return images.tanh()


class Pix2Pix(nn.Module):
    def __init__(self, bench: Workbench) -> None:
        super().__init__()
        width, self._rate = bench.settings.pix2pix_width, bench.settings.pix2pix_learning_rate
        self.generator = Generator(width, bench.settings.pix2pix_levels)
        self.discriminator = nn.Sequential(
            nn.Conv2d(6, width, 1),
            nn.LeakyReLU(0.2),
            nn.Conv2d(width, 2 * width, 1),
            nn.BatchNorm2d(2 * width),
            nn.LeakyReLU(0.2),
            nn.Conv2d(2 * width, 1, 1),
        )
        layout: dict[str, Any] = {"device": bench.device, "memory_format": torch.channels_last}
        self.to(**layout)
        self._optimisers = [torch.optim.Adam(part.parameters(), betas=(0.5, 0.999)) for part in self.children()]

    def step(self, inputs: Tensor, targets: Tensor, rate: float) -> None:
        outputs = self.train().generator(inputs)

        def judged(images: Tensor, as_real: bool) -> Tensor:
            # It judges each pixel alone, so a sixteenth of them teach it as much as all.
            logits = self.discriminator(torch.cat([inputs[..., ::4, ::4], images[..., ::4, ::4]], 1))
            return F.binary_cross_entropy_with_logits(logits, torch.full_like(logits, as_real))

        def descend(optimiser: torch.optim.Optimizer, loss: Tensor) -> None:
            optimiser.param_groups[0]["lr"] = self._rate * rate
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()

        of_generator, of_discriminator = self._optimisers
        descend(of_discriminator, (judged(targets, True) + judged(outputs.detach(), False)) / 2)
        descend(of_generator, judged(outputs, True) + _L1_WEIGHT * F.l1_loss(outputs, targets))

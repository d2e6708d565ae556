"""Paint a view from its product's mean picture, and say in what the view differs from either."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from edge_clad.detectors.pixels.pix2pix import Generator
from edge_clad.detectors.pixels.trainer import grid_masks
from edge_clad.settings import PIX2PIX_SIDE_PX
from edge_clad.training.blur import blur

PAINTED_PX = PIX2PIX_SIDE_PX // 2
HOLES_PX = (8, 16)
"""In the painting. With smaller holes, a defect is painted back from its own remains."""
GRID = PIX2PIX_SIDE_PX // 4
"""Residuals and maps have so many cells a side."""

# Replayed thumbnails cannot hold the network to anything finer, so finer paint would drift with each product.
_SOFTENING_PX = 1.5
_SCALES = 3
_LEAST_GRADIENT = 0.01
_LEAST_DIFFERENCE = 0.004
_LUMA_AND_CHROMA = ((1 / 3, 1 / 3, 1 / 3), (0.5, 0, -0.5), (-0.25, 0.5, -0.25))


def to_image(features: Tensor) -> Tensor:
    """(1, 3, side, side) from 0 to 1, so that a change of light is a factor."""
    return (features.permute(0, 3, 1, 2) + 1) / 2


def halved(image: Tensor) -> Tensor:
    return F.avg_pool2d(image, 2)


def counted_cells(watched: Tensor) -> Tensor:
    """(1, 1, GRID, GRID): those that no ignored pixel reaches, through the widest gradient either."""
    ignored = F.max_pool2d(1 - watched.permute(0, 3, 1, 2), PIX2PIX_SIDE_PX // GRID)
    return 1 - F.max_pool2d(ignored, 3, 1, 1)


def departure(small: Tensor, picture: Tensor, cells: Tensor) -> tuple[Tensor, Tensor]:
    """Of a halved image from the mean picture, once it is as bright. And the gain that makes it so."""
    counts = F.interpolate(cells, scale_factor=PAINTED_PX / GRID)
    gain = ((picture * counts).mean() + 1e-3) / ((small * counts).mean() + 1e-3)
    return (small * gain - picture) * counts, gain


class Painter(nn.Module):
    masks: Tensor

    def __init__(self, generator: Generator) -> None:
        super().__init__()
        self.generator = generator
        # Fixed masks: a photo gets the same score every time.
        masks = [grid_masks(hole, np.random.default_rng(0), PAINTED_PX) for hole in HOLES_PX]
        self.register_buffer("masks", torch.cat(masks))

    def forward(self, image: Tensor, cells: Tensor, picture: Tensor, contrast: Tensor) -> Tensor:
        """The image's residuals from two references: the painting and the mean picture.

        A hole shows that picture, and the generator paints how this part departs from it.
        """
        departs, gain = departure(halved(image), picture, cells)
        masks = self.masks.float()
        painted = (self.generator(departs * contrast * (1 - masks)) * masks).sum(0)[:, None] / len(HOLES_PX)
        painted = picture + blur(painted, _SOFTENING_PX).transpose(0, 1) / contrast
        # A flaw that is wider than the holes gets painted back, and stands out only from the mean picture.
        return _residuals(image * gain, F.interpolate(torch.cat([painted, picture]), scale_factor=2, mode="bilinear"))


def _residuals(image: Tensor, references: Tensor) -> Tensor:
    """(references, 17, GRID, GRID): the difference in colour, its size, and gradient ratios by scale and direction."""
    colours = F.conv2d(image - references, image.new_tensor(_LUMA_AND_CHROMA)[..., None, None])
    sizes = _cells(colours.abs())
    sizes = torch.cat([sizes[:, :1], sizes[:, 1:].sum(1, keepdim=True)], 1)
    channels = [_cells(colours), (sizes + _LEAST_DIFFERENCE).log()]

    across = image.new_tensor([[1.0, 0, -1]] * 3) / 3
    prewitt = torch.stack([across, across.T, 0.7 * (across + across.T), 0.7 * (across - across.T)])[:, None]
    greys = torch.cat([image, references]).mean(1, keepdim=True)
    for scale in range(_SCALES):
        greys = halved(greys) if scale else greys
        gradients = F.conv2d(F.pad(greys, (1,) * 4, mode="replicate"), prewitt).abs()
        logs = (_cells(gradients, PIX2PIX_SIDE_PX >> scale) + _LEAST_GRADIENT).log()
        channels.append(logs[:1] - logs[1:])
    return torch.cat(channels, 1)


def _cells(layers: Tensor, side_px: int = PIX2PIX_SIDE_PX) -> Tensor:
    return F.avg_pool2d(layers, side_px // GRID)

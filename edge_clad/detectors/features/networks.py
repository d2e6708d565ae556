"""The networks of the feature detector. Grids are (batch, rows, columns, channels)."""

from collections.abc import Callable
from typing import Any

import torch.nn.functional as F
from torch import Tensor, nn

MAP_CELLS = 4
"""The anomaly map has this many cells across each patch."""

_OUTLINER_WIDTH = 48


def spatial(layer: Callable[..., Tensor], grid: Tensor, *arguments: Any, **options: Any) -> Tensor:
    return layer(grid.permute(0, 3, 1, 2), *arguments, **options).permute(0, 2, 3, 1)


def pooled(grid: Tensor) -> Tensor:
    """Each cell's mean with its eight neighbours."""
    return spatial(F.avg_pool2d, grid, 3, 1, 1, count_include_pad=False)


def stretched(grid: Tensor, size: Any) -> Tensor:
    return spatial(F.interpolate, grid, size, mode="bilinear")


def length(grid: Tensor) -> Tensor:
    return grid.square().sum(-1, keepdim=True).sqrt()


def _halved(grid: Tensor) -> Tensor:
    return spatial(F.avg_pool2d, grid, 2, ceil_mode=True, count_include_pad=False)


def _joined(fine: Tensor, coarse: Tensor) -> Tensor:
    return fine + spatial(F.interpolate, coarse, fine.shape[1:3])


class Mixer(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.neighbours = nn.Conv2d(width, width, 3, padding=1, groups=width)
        self.channels = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 2 * width), nn.GELU(), nn.Linear(2 * width, width)
        )

    def forward(self, grid: Tensor) -> Tensor:
        grid = grid + spatial(self.neighbours, grid)
        return grid + self.channels(grid)


class Inpainter(nn.Module):
    """The network that all products share: a small U-Net, whose coarse levels see across a large defect."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.fine, self.down, self.bottom, self.up = (Mixer(width) for _ in range(4))

    def forward(self, grid: Tensor) -> Tensor:
        fine = self.fine(grid)
        middle = self.down(_halved(fine))
        return _joined(fine, self.up(_joined(middle, self.bottom(_halved(middle)))))


class Outliner(nn.Module):
    """Reads from a residual where, inside each patch, the defect lies. It learns that on drawn defects."""

    def __init__(self, directions: int) -> None:
        super().__init__()
        self.direction = nn.Linear(directions, _OUTLINER_WIDTH)
        self.size = nn.Conv2d(1, _OUTLINER_WIDTH, 3, padding=1)
        self.body = nn.Sequential(
            Mixer(_OUTLINER_WIDTH), Mixer(_OUTLINER_WIDTH), nn.Linear(_OUTLINER_WIDTH, MAP_CELLS**2)
        )

    def forward(self, residual: Tensor) -> Tensor:
        """Logits, (batch, 1, map rows, map columns). The residual's last channel is its length, about 1 if good."""
        size = residual[..., -1:]
        detail = self.body(self.direction(residual[..., :-1]) + spatial(self.size, size - 1))
        return F.pixel_shuffle(detail.permute(0, 3, 1, 2), MAP_CELLS) + rough_outline(size)


def rough_outline(size: Tensor) -> Tensor:
    """The logits from which an outliner starts, by a residual's length alone."""
    return 3 * F.interpolate(size.permute(0, 3, 1, 2), scale_factor=MAP_CELLS, mode="bilinear") - 8

"""The networks of the feature detector. Grids are (batch, rows, columns, channels)."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from edge_clad.settings import PATCH_PX, Settings
from edge_clad.training.blur import blur

MAP_CELLS = 4
"""The anomaly map has this many cells across each patch."""

_POSITION_CELLS = 12
# Makes the position embedding learn faster, without which a missing part is painted as missing.
_POSITION_GAIN = 8
_OUTLINER_WIDTH = 48

# The outliner only refines the map, within these logits. It knows small, drawn defects alone, so it
# must be able neither to argue a large defect away nor to make much of a grain of dust.
_LOGITS = (-7.5, 0.0)
_OUTLINE_WEIGHT = 0.11

# A missing or misplaced part is mildly wrong over a wide area, so a patch's surroundings count too.
# Each neighbour's say is capped, or a strong defect would spill over its own outline.
_SURROUND_SHARE = 1 / 8
_SURROUND_CAP = 0.6
_SURROUND_WEIGHT = 2.5


def _spatial(layer: Callable[..., Tensor], grid: Tensor, *arguments: Any, **options: Any) -> Tensor:
    return layer(grid.permute(0, 3, 1, 2), *arguments, **options).permute(0, 2, 3, 1)


def _halved(grid: Tensor) -> Tensor:
    return _spatial(F.avg_pool2d, grid, 2, ceil_mode=True, count_include_pad=False)


def _joined(fine: Tensor, coarse: Tensor) -> Tensor:
    return fine + _spatial(F.interpolate, coarse, fine.shape[1:3])


class _Mixer(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.neighbours = nn.Conv2d(width, width, 3, padding=1, groups=width)
        self.channels = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 2 * width), nn.GELU(), nn.Linear(2 * width, width)
        )

    def forward(self, grid: Tensor) -> Tensor:
        grid = grid + _spatial(self.neighbours, grid)
        return grid + self.channels(grid)


class Inpainter(nn.Module):
    """The network that all products share: a small U-Net, whose coarse levels see across a large defect."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.fine, self.down, self.bottom, self.up = (_Mixer(width) for _ in range(4))

    def forward(self, grid: Tensor) -> Tensor:
        fine = self.fine(grid)
        middle = self.down(_halved(fine))
        return _joined(fine, self.up(_joined(middle, self.bottom(_halved(middle)))))


class Outliner(nn.Module):
    """Reads from a residual where, inside each patch, the defect lies. It learns that on drawn defects."""

    def __init__(self, directions: int) -> None:
        super().__init__()
        self.direction = nn.Linear(directions, _OUTLINER_WIDTH)
        self.size = nn.Conv2d(2, _OUTLINER_WIDTH, 3, padding=1)
        self.body = nn.Sequential(
            _Mixer(_OUTLINER_WIDTH), _Mixer(_OUTLINER_WIDTH), nn.Linear(_OUTLINER_WIDTH, MAP_CELLS**2)
        )

    def forward(self, residual: Tensor) -> Tensor:
        """Logits, (batch, 1, map rows, map columns), from a residual of about unit length."""
        inside, outside = residual[..., :-1], residual[..., -1:]
        sizes = torch.cat([inside.square().sum(-1, keepdim=True).sqrt(), outside], -1) * 2**0.5 - 1
        detail = self.body(self.direction(7 * inside) + _spatial(self.size, sizes))
        coarse = F.interpolate(sizes.mean(-1).unsqueeze(1), scale_factor=MAP_CELLS, mode="bilinear")
        return F.pixel_shuffle(detail.permute(0, 3, 1, 2), MAP_CELLS) + 3 * coarse - 5


class Adapter(nn.Module):
    """A product's own part: its coordinates in feature space, its way into and out of the inpainter, its outliner."""

    mean: Tensor
    directions: Tensor
    """The leading principal directions, orthonormal."""
    spread: Tensor
    whitening: Tensor
    """With `outside_gain`, it gives a good part's residual about unit length, evenly over the directions."""
    outside_gain: Tensor
    usual: Tensor
    """The residual length that nine in ten good patches stay under."""

    def __init__(self, channels: int, settings: Settings) -> None:
        super().__init__()
        count = min(settings.directions, channels // 2)
        self.register_buffer("mean", torch.zeros(channels))
        self.register_buffer("directions", torch.zeros(channels, count))
        self.register_buffer("whitening", torch.eye(count))
        for name in ("spread", "outside_gain", "usual"):
            self.register_buffer(name, torch.ones(1))
        self.enter = nn.Linear(count, settings.width)
        self.position = nn.Parameter(torch.zeros(1, settings.width, _POSITION_CELLS, _POSITION_CELLS))
        # Without blocks of its own, each further product is learned less well than the one before.
        self.first = _Mixer(settings.width)
        self.leave = nn.Sequential(
            _Mixer(settings.width), nn.LayerNorm(settings.width), nn.Linear(settings.width, count)
        )
        self.outliner = Outliner(count)

    def project(self, features: Tensor) -> Tensor:
        """Coordinates along the directions and, as one more channel, the distance from them."""
        centred = features - self.mean
        inside = centred @ self.directions
        outside = centred.square().sum(-1, keepdim=True) - inside.square().sum(-1, keepdim=True)
        return torch.cat([inside, outside.clamp(min=0).sqrt()], -1) / self.spread

    def embed(self, coordinates: Tensor) -> Tensor:
        embedded = self.enter(coordinates)
        position = F.interpolate(_POSITION_GAIN * self.position, coordinates.shape[1:3], mode="bilinear")
        return self.first(embedded + position.permute(0, 2, 3, 1).to(embedded.dtype))

    def residual(self, projected: Tensor, inpainter: Inpainter) -> Tensor:
        inside, outside = projected[..., :-1], projected[..., -1:]
        restored = self.leave(inpainter(self.embed(inside)))
        return torch.cat([(inside - restored) @ self.whitening, outside * self.outside_gain], -1)


def restore(inpainter: Inpainter, adapters: Sequence[Adapter], grids: Sequence[Tensor]) -> list[Tensor]:
    """Inpaint grids of different products, as one batch if they have one shape."""
    embedded = [adapter.embed(grid) for adapter, grid in zip(adapters, grids, strict=True)]
    same_shape = len({grid.shape for grid in embedded}) == 1
    hidden = inpainter(torch.cat(embedded)).split(1) if same_shape else map(inpainter, embedded)
    return [adapter.leave(grid) for adapter, grid in zip(adapters, hidden, strict=True)]


class Inspecting(nn.Module):
    """What is exported: one view's features to its anomaly map."""

    def __init__(self, inpainter: Inpainter, adapter: Adapter, side_px: int) -> None:
        super().__init__()
        self._surround_patches = _SURROUND_SHARE * side_px / PATCH_PX
        self.inpainter, self.adapter = inpainter, adapter

    def forward(self, features: Tensor, watched: Tensor) -> Tensor:
        residual = self.adapter.residual(self.adapter.project(features), self.inpainter) * watched
        length = residual.square().sum(-1).sqrt().unsqueeze(1)
        surround = blur((length - self.adapter.usual).clamp(0, _SURROUND_CAP), self._surround_patches)
        coarse = F.interpolate(length + _SURROUND_WEIGHT * surround, scale_factor=MAP_CELLS, mode="bilinear")
        outline = self.adapter.outliner(residual).clamp(*_LOGITS) - _LOGITS[0]
        return blur(coarse + _OUTLINE_WEIGHT * outline, 0.55)[0, 0]

"""A product's own part of the detector, and the way from a view's features to its residuals.

Each patch is first replaced by the mean of the good patches most like it, the *exemplars*. That draft holds
nothing new, but may hold something out of place. The inpainter turns it into the part as it should be.
"""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from edge_clad.detectors.features.networks import Inpainter, Mixer, Outliner, length, pooled, stretched
from edge_clad.settings import PATCH_PX, Settings

# A patch is looked up by itself, by its surroundings and by its place, with these weights.
_OWN_DIRECTIONS, _OWN_WEIGHT = 48, 0.5
_CONTEXT_DIRECTIONS = 32
_PLACE_WEIGHT = 15.0
_NEAREST = 3
# And by the colouring of its whole view, since what is right on one variant of a product may be wrong on another.
_COLOURING_CELLS, _COLOURING_WEIGHT = 3, 58.0
_HUES = torch.tensor([[1, -1, 0], [1, 1, -2]]).T / torch.tensor([2, 6]).sqrt()

_POSITION_CELLS = 12
# Makes the position embedding learn faster, without which a missing part is painted as missing.
_POSITION_GAIN = 8

# A residual counts for less where good parts vary, as in print or at an edge, but not in proportion.
_VARIABILITY_POWER = 0.4

# Colour is in logarithms, so that a change of light is a shift. So much of a shift is put down to the light.
_LIGHTNESS_WEIGHT = 0.35
_MOST_CAST, _MOST_GAIN = 0.09, 0.3
_DARK_LEVELS = 20

_LAYOUT_DIRECTIONS = 48
_LAYOUT_COLOUR_WEIGHT = 30.0

EXEMPLAR_TABLES = ("keys", "exemplars", "exemplar_colours", "exemplar_variability")
TABLES = (*EXEMPLAR_TABLES, "templates", "layout_solver", "defects", "defect_floors", "excuses")
"""The adapter's tensors that have as many rows as the product needs."""
FITTED = (
    *TABLES,
    *("mean", "directions", "spread", "whitening", "usual", "layout_mean", "layout_whitening", "layout_scale"),
    *("gains", "offsets", "knee"),
)
"""Those that are worked out, not trained."""


class Patches(NamedTuple):
    """One view's. All are (1, rows, columns, channels), and zero where the encoder was not run."""

    centred: Tensor
    coordinates: Tensor
    """Along the product's principal directions."""
    colours: Tensor
    present: Tensor


class Residuals(NamedTuple):
    surface: Tensor
    colour: Tensor
    layout: Tensor
    """On the templates' coarse grid."""


class Adapter(nn.Module):
    mean: Tensor
    directions: Tensor
    """The leading principal directions, orthonormal. The first `learn` fixes them."""
    spread: Tensor
    keys: Tensor
    exemplars: Tensor
    exemplar_colours: Tensor
    exemplar_variability: Tensor
    """The usual residual length of the patches that each exemplar stands for."""
    whitening: Tensor
    """It gives a good part's residual about unit length, evenly over the directions."""
    usual: Tensor
    """The residual length that nine in ten good patches stay under."""
    layout_mean: Tensor
    templates: Tensor
    """Coarse pictures of whole good parts, less their mean. A good part is a blend of them."""
    layout_solver: Tensor
    layout_whitening: Tensor
    layout_scale: Tensor
    gains: Tensor
    """With `offsets`, they bring colour and layout to the scale of the surface."""
    offsets: Tensor
    knee: Tensor
    """Past this, colour and layout rise slowly: they are coarse, and must not blur the outline of a defect."""
    defects: Tensor
    """With `defect_floors` and `excuses`: see `corrections`."""
    defect_floors: Tensor
    excuses: Tensor

    def __init__(self, channels: int, settings: Settings) -> None:
        super().__init__()
        count = min(settings.directions, channels // 2)
        self.key_width = min(count, _OWN_DIRECTIONS) + min(count, _CONTEXT_DIRECTIONS) + 2 + 2 * _COLOURING_CELLS**2
        self.layout_cells = max(2, settings.side_px // PATCH_PX // 2)
        layout_channels = min(count, _LAYOUT_DIRECTIONS) + 3
        for name in FITTED:
            self.register_buffer(name, torch.zeros(1))
        self.directions, self.whitening = torch.zeros(channels, count), torch.eye(channels)
        self.layout_whitening = torch.eye(layout_channels)
        # Until there are enough photos to measure them on, colour and layout count for nothing.
        self.gains, self.offsets = torch.zeros(2), torch.zeros(2)
        self.layout_scale = torch.ones(1, self.layout_cells, self.layout_cells, 1)
        self.forget_corrections()

        self.enter = nn.Linear(count, settings.width)
        self.position = nn.Parameter(torch.zeros(1, settings.width, _POSITION_CELLS, _POSITION_CELLS))
        # Without blocks of its own, each further product is learned less well than the one before.
        self.first = Mixer(settings.width)
        self.leave = nn.Sequential(
            Mixer(settings.width), nn.LayerNorm(settings.width), nn.Linear(settings.width, count)
        )
        self.outliner = Outliner(count)

    def forget_corrections(self) -> None:
        """They hold for one whitening only."""
        channels = len(self.whitening)
        self.defects, self.defect_floors = torch.zeros(1, channels), torch.zeros(1)
        self.excuses = torch.zeros(1, channels + 3 + len(self.layout_whitening))

    def patches(self, features: Tensor, colours: Tensor) -> Patches:
        present = (features[..., :8].abs().sum(-1, keepdim=True) > 0).float()
        centred = (features - self.mean) * present
        return Patches(centred, self.coordinates(centred), (colours + _DARK_LEVELS).log() * present, present)

    def coordinates(self, centred: Tensor) -> Tensor:
        return centred @ self.directions / self.spread

    def keys_of(self, patches: Patches) -> Tensor:
        ones = torch.ones_like(patches.present)
        place = torch.cat([ones.cumsum(1), ones.cumsum(2)], -1) * (_PLACE_WEIGHT / ones.sum().sqrt())
        own, context = patches.coordinates[..., :_OWN_DIRECTIONS], patches.coordinates[..., :_CONTEXT_DIRECTIONS]
        return torch.cat(
            [_OWN_WEIGHT * own, pooled(context), place, _COLOURING_WEIGHT * _colouring(patches) * ones], -1
        )

    def nearest(self, patches: Patches) -> Tensor:
        """Each patch's nearest exemplars, by their row."""
        keys = self.keys_of(patches)
        likeness = torch.addmm(-0.5 * self.keys.square().sum(1), keys.flatten(0, 2), self.keys.T)
        return likeness.topk(_NEAREST, sorted=False)[1].view(1, keys.shape[1], keys.shape[2], _NEAREST)

    def draft(self, patches: Patches, nearest: Tensor) -> Tensor:
        return _mean_row(self.exemplars, nearest) * patches.present

    def restore(self, draft: Tensor, inpainter: Inpainter) -> Tensor:
        """From a draft's coordinates to those of the part as it should be."""
        embedded = self.enter(draft)
        position = F.interpolate(_POSITION_GAIN * self.position, draft.shape[1:3], mode="bilinear")
        return self.leave(inpainter(self.first(embedded + position.permute(0, 2, 3, 1).to(embedded.dtype))))

    def residuals(self, patches: Patches, nearest: Tensor, watched: Tensor, inpainter: Inpainter) -> Residuals:
        """Not yet whitened. Outside the principal directions the draft stands as it is."""
        draft = self.draft(patches, nearest)
        coordinates = self.coordinates(draft)
        repainted = (self.restore(coordinates, inpainter) - coordinates) @ (self.directions.T * self.spread)
        expected = _mean_row(self.exemplar_colours, nearest)
        colours = self.relit(patches, expected, watched)
        return Residuals(
            (patches.centred - draft - repainted) * watched,
            pooled(_weighted(colours - expected) * watched) * watched,
            self._layout_residual(self.layout_of(patches, colours), patches.present * (1 - watched)),
        )

    def whitened(self, residuals: Residuals, nearest: Tensor, watched: Tensor) -> Residuals:
        """All on the grid of patches, where a length of 1 is usual for the surface."""
        surface = residuals.surface @ self.whitening / self.allowance(nearest)
        return Residuals(surface, *self.weighed(residuals, watched))

    def allowance(self, nearest: Tensor) -> Tensor:
        return _mean_row(self.exemplar_variability, nearest) ** _VARIABILITY_POWER

    def weighed(self, residuals: Residuals, watched: Tensor) -> tuple[Tensor, Tensor]:
        """Colour and layout, on the scale of the surface."""
        layout = stretched(residuals.layout @ self.layout_whitening / self.layout_scale, watched.shape[1:3])
        return residuals.colour * self.gains[0], layout * watched * self.gains[1]

    def relit(self, patches: Patches, expected: Tensor, watched: Tensor) -> Tensor:
        """The colours, less as much of their common shift as the light may have caused."""
        shift = ((patches.colours - expected) * watched).sum((1, 2), keepdim=True) / watched.sum().clamp(min=1e-6)
        gain = shift.mean(-1, keepdim=True)
        light = gain.clamp(-_MOST_GAIN, _MOST_GAIN) + (shift - gain).clamp(-_MOST_CAST, _MOST_CAST)
        return (patches.colours - light) * patches.present

    def layout_of(self, patches: Patches, colours: Tensor) -> Tensor:
        chroma = _LAYOUT_COLOUR_WEIGHT * (colours - colours.mean(-1, keepdim=True))
        return self._coarse(torch.cat([patches.coordinates[..., :_LAYOUT_DIRECTIONS], chroma], -1))

    def _layout_residual(self, layout: Tensor, ignored: Tensor) -> Tensor:
        """What no blend of the templates explains."""
        counts = (self._coarse(ignored) < 0.05).float()
        centred = (layout - self.layout_mean) * counts
        blend = centred.view(1, -1) @ self.templates.T @ self.layout_solver @ self.templates
        return (centred - blend.view_as(centred)) * counts

    def _coarse(self, grid: Tensor) -> Tensor:
        return stretched(pooled(grid), (self.layout_cells, self.layout_cells))


def excused(residual: Tensor, excuses: Tensor) -> Tensor:
    """A residual's length, less the part that a known false alarm explains. Unlike residuals are left as they are."""
    size, sizes = length(residual), length(excuses)[:, 0]
    along = residual @ (excuses / (sizes[:, None] + 1e-6)).T
    taken = torch.minimum(along, 1.2 * sizes) * ((along / (size + 1e-6) - 0.35) * 8).clamp(0, 1)
    explained = (taken * (2 * along - taken)).amax(-1, keepdim=True)
    return (size.square() - explained).clamp(min=0).sqrt()


def _colouring(patches: Patches) -> Tensor:
    """A tiny picture of how the view's hues differ from their mean, which no change of light alters."""
    hues = patches.colours @ _HUES
    hues = (hues - hues.sum((1, 2), keepdim=True) / patches.present.sum()) * patches.present
    return pooled(stretched(pooled(hues), (3 * _COLOURING_CELLS,) * 2))[:, 1::3, 1::3].flatten()


def _mean_row(table: Tensor, rows: Tensor) -> Tensor:
    return F.embedding(rows, table).mean(3)


def _weighted(colours: Tensor) -> Tensor:
    """Shading changes lightness far more readily than hue."""
    return colours - (1 - _LIGHTNESS_WEIGHT) * colours.mean(-1, keepdim=True)

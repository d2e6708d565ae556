"""A product's adapter: its mean picture, and the residuals that its good parts leave. All is fitted in closed form."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import safetensors.torch
import torch
import torch.nn.functional as F
from torch import Tensor

from edge_clad.detectors.interface import ADAPTER_PREFIX
from edge_clad.detectors.template.mixture import Mixture, fit_mixtures
from edge_clad.detectors.template.painting import GRID, halved
from edge_clad.training.blur import blur

FREE_AXES = dict.fromkeys(Mixture._fields, (1,)) | {"excuses": (0,)}
"""Those whose lengths vary, by field."""

_COMPONENTS, _COMPONENTS_PER_UPDATE, _MOST_COMPONENTS = 32, 16, 256
_FITTED_ROWS = 30_000
_STRIPS = 8

# These are in cells.
_MEAN_BLUR, _RESIDUAL_BLUR, _SPREAD_BLUR, _MAP_BLUR = 0.7, 1.0, 2.0, 0.8
_EXCUSE_REACH = 2.0

# A place that was calm in the training photos may not be in the next, so this much of its variance is the view's.
_SHARED_VARIANCE = 0.5
_LEAST_SPREAD = 1e-3


class Template(NamedTuple):
    picture: Tensor
    """The mean of the halved views."""
    contrast: Tensor
    """The factor that gives all products' departures from their pictures one size, for the shared network."""
    mean: Tensor
    """Of the residuals from each reference, at each cell."""
    spread: Tensor
    """The same, at half the resolution."""
    whiteners: Tensor
    """With the next two, a mixture for each reference."""
    centres: Tensor
    costs: Tensor
    excuses: Tensor
    """Rows that `described` gave for false alarms."""

    @property
    def mixture(self) -> Mixture:
        return Mixture(self.whiteners, self.centres, self.costs)

    def described(self, residuals: Tensor, cells: Tensor) -> Tensor:
        """A row for each cell: its residuals in spreads from their mean, then its place."""
        places = torch.tensor(np.indices((GRID, GRID), np.float32).reshape(2, -1).T / _EXCUSE_REACH)
        standardised = _standardised(residuals, cells, self.mean, self.spread)
        return torch.cat([standardised.transpose(0, 1).flatten(1), places], 1)

    def anomaly_map(self, described: Tensor) -> Tensor:
        """How unlikely each cell's residuals are."""
        # A strip at a time, or a template that has had many updates would take hundreds of megabytes.
        surprises = torch.cat([self._least_surprise(rows) for rows in described.split(GRID**2 // _STRIPS)])
        return blur(surprises.sqrt().view(1, 1, GRID, GRID), _MAP_BLUR)[0, 0]

    def _least_surprise(self, described: Tensor) -> Tensor:
        """For each channel: of the residuals as they are, or less those of the nearest false alarm."""
        references, channels = map(int, self.mean.shape[:2])
        distances = (self.excuses * self.excuses).sum(1) - 2 * described @ self.excuses.T
        excused = described - self.excuses[distances.argmin(1)]
        both = torch.cat([described, excused])[:, :-2].reshape(-1, references, channels).transpose(0, 1)
        plain, rest = self.mixture.surprises(both).amin(-1).mean(0).view(2, -1)
        return plain.minimum(rest + excused[:, -2:].square().sum(1)) / channels

    def widened(self, residuals: Sequence[Tensor], cells: Tensor, rng: np.random.Generator) -> "Template":
        """For an update. It only gains components, so nothing that it passed before can score higher."""
        new = fit_mixtures(_sample(residuals, cells, self.mean, self.spread, rng), _COMPONENTS_PER_UPDATE)
        joined = [torch.cat(each, 1) for each in zip(self.mixture, new, strict=True)]
        # When it is full, the oldest update gives way. The first batch never does.
        surplus = max(0, joined[0].shape[1] - _MOST_COMPONENTS)
        kept = (torch.cat([each[:, :_COMPONENTS], each[:, _COMPONENTS + surplus :]], 1) for each in joined)
        return self._replace(**dict(zip(Mixture._fields, kept, strict=True)))

    def by_name(self) -> dict[str, Tensor]:
        """As the graph's inputs."""
        return {ADAPTER_PREFIX + name: tensor for name, tensor in self._asdict().items()}

    def to_bytes(self) -> bytes:
        return safetensors.torch.save({name: each.half().contiguous() for name, each in self.by_name().items()})

    @classmethod
    def from_bytes(cls, data: bytes) -> "Template":
        stored: Mapping[str, Tensor] = safetensors.torch.load(data)
        return cls(*(stored[ADAPTER_PREFIX + name].float() for name in cls._fields))


def fit_template(
    picture: Tensor, contrast: Tensor, residuals: Sequence[Tensor], cells: Tensor, rng: np.random.Generator
) -> Template:
    """`cells` are those that count."""
    mean = _blurred(mean_of(residuals), _MEAN_BLUR)
    variance = sum((_centred(each, 1, mean).square() for each in residuals), torch.zeros(())) / len(residuals)
    shared = (variance * cells).sum((2, 3), keepdim=True) / cells.sum().clamp(min=1)
    spread = halved((_blurred(variance, _SPREAD_BLUR).lerp(shared, _SHARED_VARIANCE) + _LEAST_SPREAD**2).sqrt())
    mixture = fit_mixtures(_sample(residuals, cells, mean, spread, rng), _COMPONENTS)
    return Template(picture, contrast, mean, spread, *mixture, torch.zeros(1, mean.shape[:2].numel() + 2))


def mean_of(tensors: Sequence[Tensor]) -> Tensor:
    """In float32, without a copy of them all."""
    return sum((each.float() for each in tensors), torch.zeros(())) / len(tensors)


def _sample(
    residuals: Sequence[Tensor], cells: Tensor, mean: Tensor, spread: Tensor, rng: np.random.Generator
) -> Tensor:
    counted = np.flatnonzero(cells == cells.max())
    count = min(len(counted), _FITTED_ROWS // len(residuals))
    rows = [
        _standardised(each, cells, mean, spread)[:, rng.choice(counted, count, replace=False)] for each in residuals
    ]
    return torch.cat(rows, 1)[:, rng.permutation(count * len(rows))]


def _standardised(residuals: Tensor, cells: Tensor, mean: Tensor, spread: Tensor) -> Tensor:
    """(references, cells, channels)."""
    spread = F.interpolate(spread, scale_factor=2, mode="bilinear")
    return (_centred(residuals, cells, mean) / spread).flatten(2).transpose(1, 2)


def _centred(residuals: Tensor, cells: Tensor | int, mean: Tensor) -> Tensor:
    return _blurred((residuals - mean) * cells, _RESIDUAL_BLUR)


def _blurred(layers: Tensor, sigma: float) -> Tensor:
    return blur(layers.reshape(-1, 1, GRID, GRID), sigma).reshape(layers.shape)

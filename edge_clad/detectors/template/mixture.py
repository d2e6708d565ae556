"""A mixture of Gaussians over the residuals of good parts. Edges, print and plain surfaces each err differently."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

_RIDGE = 0.05
"""Added to each variance, where a channel's is about 1."""
_MEANS_ROUNDS = 6
_GAUSSIAN_ROUNDS = 2
_CHUNK = 1024


class Mixture(NamedTuple):
    """With a further axis in front of all that follows, it is several mixtures side by side."""

    whiteners: Tensor
    """(components, channels, channels)."""
    centres: Tensor
    """(components, channels), whitened."""
    costs: Tensor
    """(components,): higher for a rare or a wide one, and never negative."""

    def surprises(self, rows: Tensor) -> Tensor:
        """(rows, components): twice the negative log likelihood under each, but for a constant."""
        *outer, channels = map(int, rows.shape)
        weights = self.whiteners.reshape(*outer[:-1], -1, channels).transpose(-1, -2)
        whitened = (rows @ weights - self.centres.reshape(*outer[:-1], 1, -1)).reshape(*outer, -1, channels)
        return (whitened * whitened).sum(-1) + self.costs.unsqueeze(-2)


def fit_mixtures(samples: Tensor, components: int) -> Mixture:
    """`samples` are (mixtures, rows, channels), with the rows in random order."""
    return Mixture(*map(torch.stack, zip(*(_fit(rows, components) for rows in samples), strict=True)))


def _fit(rows: Tensor, components: int) -> Mixture:
    """It starts from k-means, and each row belongs to one component alone."""
    means = rows[:components]
    for _ in range(_MEANS_ROUNDS):
        owners = (means.square().sum(1) - 2 * rows @ means.T).argmin(1)
        counts = owners.bincount(minlength=len(means)).clamp(min=1)
        means = torch.zeros_like(means).index_add(0, owners, rows) / counts[:, None]
    shared = torch.cov((rows - means[owners]).T, correction=0)
    for _ in range(_GAUSSIAN_ROUNDS):
        mixture = _of_owners(rows, owners, shared, components)
        owners = torch.cat([mixture.surprises(chunk).argmin(1) for chunk in rows.split(_CHUNK)])
    return _of_owners(rows, owners, shared, components)


def _of_owners(rows: Tensor, owners: Tensor, shared: Tensor, components: int) -> Mixture:
    """A component of few rows, or none, leans on the `shared` covariance."""
    channels, fitted = rows.shape[1], []
    for own in (rows[owners == each] for each in range(components)):
        mean = own.sum(0) / (count := max(1, len(own)))
        covariance = ((own - mean).T @ (own - mean) + channels * shared) / (count + channels)
        root = torch.linalg.cholesky(covariance + _RIDGE * torch.eye(channels))
        whitener = torch.linalg.inv(root)
        cost = (root.diag().square() / _RIDGE).log().sum().clamp(min=0) - 2 * math.log(count / len(rows))
        fitted.append((whitener, whitener @ mean, cost))
    return Mixture(*map(torch.stack, zip(*fitted, strict=True)))

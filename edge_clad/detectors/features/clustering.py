"""A few means that stand for many rows. They are kept as sums, so that any rows can be taken out again."""

from collections.abc import Iterable

import torch
from torch import Tensor

_SEEDING_ROUNDS = 8
_CHUNK = 1024
_MOST_ROWS = 24_000


def cluster(points: Tensor, count: int) -> Tensor:
    """Each point's cluster, by k-means. The seeds favour outlying points, so that what is rare keeps a cluster."""
    if len(points) <= count:
        return torch.arange(len(points))
    sample = points[torch.randperm(len(points))[:_MOST_ROWS]]
    seeds = [sample[: count - (_SEEDING_ROUNDS - 1) * (count // _SEEDING_ROUNDS)]]
    distances = torch.full((len(sample),), torch.inf)
    for _ in range((_SEEDING_ROUNDS - 1) * (count >= _SEEDING_ROUNDS)):
        distances = distances.minimum((sample - seeds[-1][_nearest(sample, seeds[-1])]).square().sum(1))
        seeds.append(sample[torch.multinomial(distances.double().square() + 1e-30, count // _SEEDING_ROUNDS)])
    return _nearest(points, merged(sample, _nearest(sample, torch.cat(seeds))))


def _nearest(points: Tensor, centres: Tensor) -> Tensor:
    bias = -0.5 * centres.square().sum(1)
    # One buffer serves all chunks: glibc would not reuse the memory of so many, with small results between them.
    likeness, nearest = torch.empty(_CHUNK, len(centres)), torch.empty(len(points), dtype=torch.int64)
    for chunk, found in zip(points.split(_CHUNK), nearest.split(_CHUNK), strict=True):
        # numpy's argmax is several times quicker than torch's.
        torch.addmm(bias, chunk, centres.T, out=likeness[: len(chunk)]).numpy().argmax(1, out=found.numpy())
    return nearest


def summed(clusters: int, width: int, batches: Iterable[tuple[Tensor, Tensor]]) -> Tensor:
    """For each cluster, the sum of its rows and then their number. A batch is some rows' clusters, and those rows."""
    sums, counts = torch.zeros(clusters, width), torch.zeros(clusters)
    for members, rows in batches:
        sums.index_add_(0, members, rows)
        counts += torch.bincount(members, minlength=clusters)
    return torch.cat([sums, counts[:, None]], 1)


def means(sums: Tensor) -> Tensor:
    """Empty clusters are left out."""
    filled = sums[sums[:, -1] > 0]
    return filled[:, :-1] / filled[:, -1:]


def merged(rows: Tensor, members: Tensor) -> Tensor:
    return means(summed(int(members.max()) + 1, rows.shape[1], [(members, rows)]))

"""A few means that stand for many rows, from which any view's own rows can be taken out again."""

from collections.abc import Iterable, Sequence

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
    members = _nearest(sample, torch.cat(seeds))
    return _nearest(points, Means([members], [sample]).without(()))


def _nearest(points: Tensor, centres: Tensor) -> Tensor:
    bias = -0.5 * centres.square().sum(1)
    # One buffer serves all chunks: glibc would not reuse the memory of so many, with small results between them.
    likeness, nearest = torch.empty(_CHUNK, len(centres)), torch.empty(len(points), dtype=torch.int64)
    for chunk, found in zip(points.split(_CHUNK), nearest.split(_CHUNK), strict=True):
        # numpy's argmax is several times quicker than torch's.
        torch.addmm(bias, chunk, centres.T, out=likeness[: len(chunk)]).numpy().argmax(1, out=found.numpy())
    return nearest


class Means:
    def __init__(self, members: Sequence[Tensor], rows: Iterable[Tensor]) -> None:
        """For each view: the cluster of each of its rows, and those rows. The rows are not kept."""
        self._members = members
        self._counts = torch.bincount(torch.cat(list(members)))
        self._sums = torch.zeros(())
        for clusters, values in zip(members, rows, strict=True):
            self._sums = self._sums if self._sums.ndim else torch.zeros(len(self._counts), values.shape[1])
            self._sums.index_add_(0, clusters, values)

    def without(self, rows: Iterable[tuple[int, Tensor]]) -> Tensor:
        """The means, had these views not been there. Clusters that are left empty are left out."""
        counts, sums = self._counts.clone(), self._sums.clone()
        for view, values in rows:
            counts -= torch.bincount(self._members[view], minlength=len(counts))
            sums.index_add_(0, self._members[view], values, alpha=-1)
        return sums[counts > 0] / counts[counts > 0, None]

"""Tell which photos show one and the same part, such as the frames of a video. Together they count as one."""

from collections.abc import Sequence

import numpy as np

from edge_clad.learning.photos import MIN_PHOTOS
from edge_clad.runtime.graphs import Floats

_CELLS = 10
# Two photos are of one part if they are this much nearer each other than most pairs are, and near in any case.
# Without the second limit, each of several variants would count as one part.
_SHARE_OF_USUAL = 0.62


def group_photos(features: Sequence[Floats], most_distance: float) -> list[int]:
    """A number for each photo, counted from 0. Were there too few parts to learn from, each photo is its own."""
    distances = _distances(features)
    groups, pairs = np.arange(len(features)), distances[np.triu_indices(len(features), 1)]
    if not len(pairs):
        return groups.tolist()
    limit = min(most_distance, _SHARE_OF_USUAL * float(np.quantile(pairs, 0.3)))
    for one, other in np.argwhere(np.triu(distances < limit, 1)):
        groups[groups == groups[other]] = groups[one]
    numbers, groups = np.unique(groups, return_inverse=True)
    return groups.tolist() if len(numbers) >= MIN_PHOTOS else list(range(len(features)))


def _distances(features: Sequence[Floats]) -> Floats:
    """The root mean square over a few patches, as a share of a feature's length."""

    def sampled(grid: Floats) -> Floats:
        rows, columns = (((np.arange(_CELLS) + 0.5) * side / _CELLS).astype(int) for side in grid.shape[1:3])
        vector = grid[0][np.ix_(rows, columns)].ravel().astype(np.float32)
        return vector / (np.linalg.norm(vector) + 1e-9)

    vectors = np.array([sampled(grid) for grid in features])
    return np.sqrt(np.maximum(2 - 2 * vectors @ vectors.T, 0))

"""Which product a photo shows, from its descriptor."""

from collections.abc import Iterable, Sequence
from itertools import combinations

import numpy as np

from edge_clad.imaging.files import Pixels
from edge_clad.imaging.views import resize
from edge_clad.runtime.graphs import Floats
from edge_clad.storage.manifest import Cluster, Product

# Recognition is generous, since a badly damaged part is still that product. A stranger that gets
# through meets the detector next, which rejects it.
_MIN_RADIUS = 0.4
_RADIUS_PER_SPREAD = 3.0

# Variants of one part can lie too close for a descriptor to tell apart. Their detectors decide, all
# of them: with any left out, a good part could fail, or pass as its neighbour.
_RIVAL_RATIO = 1.6
_MAX_CLUSTERS = 16

_GLANCE_PX = 4
_DARK_LEVELS = 10
# The least radius then allows the cells to differ by a fifth.
_GLANCE_LENGTH = 2.0


def fit_cluster(descriptors: Sequence[Floats]) -> Cluster:
    centre = np.mean(descriptors, axis=0)
    spread = float(np.quantile(np.linalg.norm(np.array(descriptors) - centre, axis=1), 0.9))
    return Cluster(centre=centre.astype("<f2").tobytes(), radius=max(_MIN_RADIUS, _RADIUS_PER_SPREAD * spread))


def with_cluster(clusters: Sequence[Cluster], new: Cluster) -> tuple[Cluster, ...]:
    """Past the limit, the newer of the two most alike goes, so that no distinct batch is ever forgotten."""
    clusters = [*clusters, new]
    if len(clusters) > _MAX_CLUSTERS:
        pairs = combinations(enumerate(_centres(clusters)), 2)
        del clusters[min((float(np.linalg.norm(a - b)), newer) for (_, a), (newer, b) in pairs)[1]]
    return tuple(clusters)


def glance(picture: Pixels) -> Floats:
    """A descriptor that needs no encoder: a tiny thumbnail, whatever the brightness."""
    thumbnail = resize(picture, _GLANCE_PX, _GLANCE_PX).ravel() + np.float32(_DARK_LEVELS)
    return _GLANCE_LENGTH * thumbnail / np.linalg.norm(thumbnail)


def may_show(product: Product, frame_glance: Floats) -> bool:
    """False only if the frame is unlike all whole frames of the product."""
    return not product.glances or any(
        np.linalg.norm(centre - frame_glance) <= cluster.radius
        for centre, cluster in zip(_centres(product.glances), product.glances, strict=True)
    )


def _centres(clusters: Iterable[Cluster]) -> Floats:
    return np.array([np.frombuffer(cluster.centre, "<f2") for cluster in clusters], np.float32)


class Recogniser:
    def __init__(self, products: Sequence[Product]) -> None:
        clusters = [(product, cluster) for product in products for cluster in product.clusters]
        self._owners = [product for product, _ in clusters]
        self._centres = _centres(cluster for _, cluster in clusters)
        self._radii = np.array([cluster.radius for _, cluster in clusters])

    def candidates(self, descriptor: Floats) -> tuple[list[Product], bool]:
        """The likeliest products, nearest first, and whether they are near enough to count as known."""
        distances = np.linalg.norm(self._centres - descriptor, axis=1)
        within = [index for index in np.argsort(distances) if distances[index] <= self._radii[index]]
        if not within:
            return [self._owners[int(distances.argmin())]], False
        limit = _RIVAL_RATIO * distances[within[0]]
        rivals = {self._owners[index].name: self._owners[index] for index in within if distances[index] <= limit}
        return list(rivals.values()), True

    def knows(self, product: Product, descriptor: Floats) -> bool:
        """Whether it lies within one of the product's own clusters."""
        within = np.linalg.norm(self._centres - descriptor, axis=1) <= self._radii
        return any(self._owners[index] is product for index in np.flatnonzero(within))

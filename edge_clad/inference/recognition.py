"""Which product a photo shows, from its descriptor."""

from collections.abc import Iterable, Sequence
from itertools import combinations

import numpy as np

from edge_clad.inference.graphs import Floats
from edge_clad.storage.manifest import Look, Product

# Recognition is generous, since a badly damaged part is still that product. A stranger that gets
# through meets the detector next, which rejects it.
_MIN_RADIUS = 0.4
_RADIUS_PER_SPREAD = 3.0

# Variants of one part can lie too close for a descriptor to tell apart. Their detectors decide.
_RIVAL_RATIO = 1.6
_MAX_CANDIDATES = 3
_MAX_LOOKS = 16


def fit_look(descriptors: Sequence[Floats]) -> Look:
    centre = np.mean(descriptors, axis=0)
    spread = float(np.quantile(np.linalg.norm(np.array(descriptors) - centre, axis=1), 0.9))
    return Look(centre=centre.astype("<f2").tobytes(), radius=max(_MIN_RADIUS, _RADIUS_PER_SPREAD * spread))


def with_look(looks: Sequence[Look], new: Look) -> tuple[Look, ...]:
    """Past the limit, the newer of the two most alike goes, so that no distinct batch is ever forgotten."""
    looks = [*looks, new]
    if len(looks) > _MAX_LOOKS:
        pairs = combinations(enumerate(_centres(looks)), 2)
        del looks[min((float(np.linalg.norm(a - b)), newer) for (_, a), (newer, b) in pairs)[1]]
    return tuple(looks)


def _centres(looks: Iterable[Look]) -> Floats:
    return np.array([np.frombuffer(look.centre, "<f2") for look in looks], np.float32)


class Recogniser:
    def __init__(self, products: Sequence[Product]) -> None:
        looks = [(product, look) for product in products for look in product.looks]
        self._owners = [product for product, _ in looks]
        self._centres = _centres(look for _, look in looks)
        self._radii = np.array([look.radius for _, look in looks])

    def candidates(self, descriptor: Floats) -> tuple[list[Product], bool]:
        """The likeliest products, nearest first, and whether they are near enough to count as known."""
        distances = np.linalg.norm(self._centres - descriptor, axis=1)
        within = [index for index in np.argsort(distances) if distances[index] <= self._radii[index]]
        if not within:
            return [self._owners[int(distances.argmin())]], False
        limit = _RIVAL_RATIO * distances[within[0]]
        rivals = {self._owners[index].name: self._owners[index] for index in within if distances[index] <= limit}
        return list(rivals.values())[:_MAX_CANDIDATES], True

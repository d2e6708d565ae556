"""Photos that stand far out from the rest of their own batch: another part, a hand in the frame, a dead lamp."""

from collections.abc import Sequence

import numpy as np

from edge_clad.imaging.masks import Watched, fitted
from edge_clad.inference.graphs import Encoder, Floats, small_view
from edge_clad.learning.photos import MIN_PHOTOS, Photo
from edge_clad.learning.workbench import Workbench

# A photo is judged by how far its neighbours are. A group of a tenth of the batch vouches for itself,
# since it is more likely another pose or lighting than a mistake.
_NEIGHBOUR_SHARE = 0.1

# An outlier's are so many times further than is usual, and at least so far. Colour histograms scatter more.
_LIMITS = {"features": (2.5, 0.25), "pixels": (3.5, 0.5)}


def find_outliers(photos: Sequence[Photo], encoder: Encoder, watched: Watched | None, bench: Workbench) -> set[str]:
    """Their fingerprints."""
    if len(photos) < MIN_PHOTOS:
        return set()

    def describe(photo: Photo) -> Floats:
        features, descriptor = encoder(small_view(photo.view, bench.settings))
        if watched is None or bench.settings.detector == "pixels":
            return descriptor
        return np.average(features[0].reshape(-1, len(descriptor)), 0, fitted(watched, *features.shape[1:3]).ravel())

    descriptors = np.array(bench.each("Comparing photos", describe, photos))
    neighbour = max(2, round(_NEIGHBOUR_SHARE * len(photos)))
    distances = [np.sort(np.linalg.norm(descriptors - each, axis=1))[neighbour] for each in descriptors]
    times_usual, least = _LIMITS[bench.settings.detector]
    limit = max(least, times_usual * float(np.median(distances)))
    return {photo.fingerprint for photo, distance in zip(photos, distances, strict=True) if distance > limit}

"""Photos that stand far out from the rest of their own batch: another part, a hand in the frame, a dead lamp."""

from collections.abc import Sequence

import numpy as np

from edge_clad.imaging.masks import decode_watched
from edge_clad.learning.draft import Draft
from edge_clad.learning.photos import MIN_PHOTOS, Photo
from edge_clad.storage.manifest import Product
from edge_clad.work import Workers

# A photo is judged by how far its neighbours are. A group of a tenth of the batch vouches for itself,
# since it is more likely another pose or lighting than a mistake.
_NEIGHBOUR_SHARE = 0.1


def find_outliers(draft: Draft, product: Product, photos: Sequence[Photo], workers: Workers) -> set[str]:
    """Their fingerprints."""
    if len(photos) < MIN_PHOTOS:
        return set()
    detector, encoder = draft.detector, draft.encoder
    watched = decode_watched(draft.stored.blob(product.ignore)) if product.ignore else None
    described = workers.each("Comparing photos", lambda photo: detector.describe(photo.view, encoder, watched), photos)
    descriptors, neighbour = np.array(described), max(2, round(_NEIGHBOUR_SHARE * len(photos)))
    distances = [np.sort(np.linalg.norm(descriptors - each, axis=1))[neighbour] for each in descriptors]
    times_usual, least = detector.outlier_limits
    limit = max(least, times_usual * float(np.median(distances)))
    return {photo.fingerprint for photo, distance in zip(photos, distances, strict=True) if distance > limit}

"""A threshold from the scores of good parts alone, and how far it can be trusted."""

import math
from statistics import NormalDist, fmean, pvariance

import numpy as np

from edge_clad.storage.manifest import Product

# The spread of scores that is assumed beforehand, and as how many photos that counts. With two or
# three photos it is nearly all there is to go by. With thirty it hardly matters.
_PRIOR_SPREAD = 0.1
_PRIOR_PHOTOS = 5


def threshold_of(product: Product) -> float:
    if product.fixed_threshold is not None:
        return product.fixed_threshold
    return predicted_quantile(product.good_scores, 1 - product.false_rejects)


def predicted_quantile(scores: tuple[float, ...], level: float) -> float:
    """The score that the next good part stays under with probability `level`, if scores are normal.

    The highest of n scores would not do: it rejects one good part in n + 1, whatever was wanted.
    """
    count = len(scores)
    freedom = count - 1 + _PRIOR_PHOTOS
    variance = (pvariance(scores) * count + _PRIOR_SPREAD**2 * _PRIOR_PHOTOS) / freedom
    return fmean(scores) + _student_quantile(level, freedom) * math.sqrt(variance * (1 + 1 / count))


def false_reject_bound(product: Product) -> float:
    """The false-reject rate that the photos rule out with 95% confidence, assuming no shape of tail."""
    total, threshold = len(product.good_scores), threshold_of(product)
    rejected = sum(score > threshold for score in product.good_scores)
    rates = np.linspace(0, 1, 1001)
    chance = sum(
        float(math.comb(total, k)) * rates**k * (1 - rates) ** (total - k) for k in range(rejected + 1)
    )
    return float(np.append(rates[chance <= 0.05], 1.0)[0])


def _student_quantile(level: float, freedom: int) -> float:
    """Cornish and Fisher's series, which spares the base install SciPy."""
    z = NormalDist().inv_cdf(level)
    terms = (
        z,
        (z**3 + z) / 4,
        (5 * z**5 + 16 * z**3 + 3 * z) / 96,
        (3 * z**7 + 19 * z**5 + 17 * z**3 - 15 * z) / 384,
    )
    return sum(term / freedom**power for power, term in enumerate(terms))

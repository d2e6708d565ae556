"""A threshold from the scores of good parts and of any confirmed defects, and how far it can be trusted."""

import math
from collections.abc import Callable, Collection
from functools import lru_cache
from statistics import NormalDist, fmean, pvariance
from typing import Literal

import numpy as np

from edge_clad.errors import EdgeCladError
from edge_clad.inference.confidence import rate_at_most
from edge_clad.storage.manifest import Product

# The spread of scores that is assumed beforehand, and as how many photos that counts. With two or
# three photos it is nearly all there is to go by. With thirty it hardly matters.
_PRIOR_SPREAD = 0.1
_PRIOR_PHOTOS = 5
# Cross-fitted scores are steadier. But the fewer the parts, the more kinds of good part they have not shown.
_CROSS_FITTED_SPREAD = 0.06
_CROSS_FITTED_PHOTOS = 10
_UNSEEN_SPREAD = 0.2
_MOST_SPREAD = 0.08
# The folds share the trained layers, so a new part scores this much higher than theirs.
_OPTIMISM = 0.02

# The highest two or three scores, or 8% of many, count as no more than this many spreads above the median.
_MOST_ODD = 2.5
_ODD_SPREADS = 2.0

# A confirmed defect pulls the threshold to just under its score, unless that would stop the line.
_DEFECT_MARGIN = 0.97
_MOST_FALSE_REJECTS = 0.1


def threshold_of(product: Product) -> float:
    if product.fixed_threshold is not None:
        return product.fixed_threshold
    return catching(product, quantile_of(product, 1 - product.false_rejects))


def catching(product: Product, threshold: float) -> float:
    """The threshold, lowered as far as the product's confirmed defects need and its good parts allow."""
    if not product.defect_scores:
        return threshold
    lowest = min(threshold, quantile_of(product, 1 - _MOST_FALSE_REJECTS))
    needed = (_DEFECT_MARGIN * score for score in product.defect_scores.values() if score > lowest)
    return max(lowest, min([threshold, *needed]))


def threshold_changes(
    threshold: float | Literal["auto"] | None, false_rejects: float | None
) -> dict[str, float | None]:
    """To a product's fields."""
    if threshold is not None and false_rejects is not None:
        raise EdgeCladError("give --threshold or --false-rejects, not both")
    if threshold == "auto":
        return {"fixed_threshold": None}
    if threshold is not None:
        if isinstance(threshold, str) or not 0 < threshold < math.inf:
            raise EdgeCladError(f"the threshold cannot be {threshold}: give a number above 0, such as 1.3")
        return {"fixed_threshold": float(threshold)}
    if false_rejects is not None:
        if not 1e-6 <= false_rejects <= 0.5:
            raise EdgeCladError(
                f"the false-reject rate cannot be {false_rejects}: give 0.000001 to 0.5, where 0.01 is 1%"
            )
        return {"fixed_threshold": None, "false_rejects": float(false_rejects)}
    return {}


def missed_defects(product: Product) -> set[str]:
    """The fingerprints of confirmed defects that the threshold would pass."""
    threshold = threshold_of(product)
    return {fingerprint for fingerprint, score in product.defect_scores.items() if score <= threshold}


def predicted_quantile(scores: Collection[float], level: float) -> float:
    """The score that the next good part stays under with probability `level`."""
    return _quantiles(scores)(level)


def quantile_of(product: Product, level: float) -> float:
    """The same from a product's good scores, of which a few odd ones cannot raise it far."""
    return _quantiles_of(product)(level)


def expected_false_rejects(product: Product) -> float:
    """The share of good parts that the threshold is predicted to reject."""
    quantile, threshold = _quantiles_of(product), threshold_of(product)
    low, high = 1e-7, 1 - 1e-7
    for _ in range(30):
        rate = (low + high) / 2
        low, high = (rate, high) if quantile(1 - rate) > threshold else (low, rate)
    return round(high, 6)


def _quantiles_of(product: Product) -> Callable[[float], float]:
    return _robust_quantiles(tuple(product.good_scores.values()), product.is_cross_fitted)


@lru_cache(1024)  # Every status and every change asks for every product's, several times.
def _robust_quantiles(good_scores: tuple[float, ...], is_cross_fitted: bool) -> Callable[[float], float]:
    scores = np.array(good_scores)
    if not is_cross_fitted:  # Its scores are too few to tell which are odd.
        return _quantiles(scores.tolist())
    low, median, high, top = np.quantile(scores, (0.25, 0.5, 0.75, max(0.75, min(0.92, 1 - _MOST_ODD / len(scores)))))
    spread = min(_MOST_SPREAD, _CROSS_FITTED_SPREAD + _UNSEEN_SPREAD / len(scores))
    ceiling = median + _ODD_SPREADS * max((high - low) / 1.35, spread * median)
    return _quantiles((np.minimum(scores, max(ceiling, top)) + _OPTIMISM).tolist(), spread)


def _quantiles(scores: Collection[float], known_spread: float | None = None) -> Callable[[float], float]:
    """A score is the peak of a map, so its tail is taken to be Gumbel's. Few photos widen it, if no spread is known.

    The highest of n scores would not do: it rejects one good part in n + 1, whatever was wanted.
    """
    count, mean = len(scores), fmean(scores)
    spread, weight = (known_spread, _CROSS_FITTED_PHOTOS) if known_spread else (_PRIOR_SPREAD, _PRIOR_PHOTOS)
    freedom = count - 1 + weight
    variance = (pvariance(scores) * count + spread**2 * weight) / freedom

    @lru_cache(64)
    def quantile(level: float) -> float:
        gumbel = -(math.log(-math.log(level)) + np.euler_gamma) * math.sqrt(6) / math.pi
        widening = 1 if known_spread else _student_over_normal(level, freedom)
        return mean + gumbel * widening * math.sqrt(variance * (1 + 1 / count))

    return quantile


def false_reject_bound(product: Product) -> float:
    """The false-reject rate that the photos rule out with 95% confidence, assuming no shape of tail."""
    total, threshold = len(product.good_scores), threshold_of(product)
    rejected = sum(score > threshold for score in product.good_scores.values())
    return rate_at_most(rejected, total)


def _student_over_normal(level: float, freedom: int) -> float:
    """How much wider Student's quantile is, by Cornish and Fisher's series, which spares the install SciPy."""
    z2 = NormalDist().inv_cdf(level) ** 2
    terms = (1, (z2 + 1) / 4, (5 * z2**2 + 16 * z2 + 3) / 96, (3 * z2**3 + 19 * z2**2 + 17 * z2 - 15) / 384)
    return sum(term / freedom**power for power, term in enumerate(terms))

"""What a count of wrong verdicts proves about their rate."""

import math
from functools import lru_cache

import numpy as np

CONFIDENCE = 0.95


@lru_cache(1024)
def rate_at_most(count: int, total: int) -> float:
    """Clopper and Pearson's exact, one-sided upper bound. It assumes only that the photos are independent."""
    if count >= total:
        return 1.0
    counts = np.arange(count + 1)
    log_ways = np.array([math.lgamma(total + 1) - math.lgamma(k + 1) - math.lgamma(total - k + 1) for k in counts])
    low, high = 0.0, 1.0
    for _ in range(30):
        rate = (low + high) / 2
        chance = np.exp(log_ways + counts * math.log(rate) + (total - counts) * math.log1p(-rate)).sum()
        low, high = (rate, high) if chance > 1 - CONFIDENCE else (low, rate)
    return high

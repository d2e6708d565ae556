"""Share one byte budget among the products."""

import heapq
from collections.abc import Mapping, Sequence

from edge_clad.errors import BudgetError

MIN_SAMPLES = 2
"""A product needs one sample to replay and one to keep its threshold right."""


def allot(sizes: Mapping[str, Sequence[int]], budget_bytes: int) -> dict[str, int]:
    """How many samples each product keeps, counted from the front of its list of sizes in bytes.

    The product that holds the fewest bytes takes its next sample, until nothing more fits. So shares
    are equal to within one sample, and what one product does not need goes to the others.
    """
    kept = {name: min(MIN_SAMPLES, len(samples)) for name, samples in sizes.items()}
    queue = sorted((sum(sizes[name][:count]), name) for name, count in kept.items())
    used_bytes = sum(held for held, _ in queue)
    if used_bytes > budget_bytes:
        raise BudgetError(
            f"a replay budget of {budget_bytes:,} bytes is too small for {len(sizes)} product(s): "
            f"the smallest that would do is --budget {used_bytes}"
        )
    while queue:
        held, name = heapq.heappop(queue)
        if kept[name] < len(sizes[name]) and used_bytes + (size := sizes[name][kept[name]]) <= budget_bytes:
            kept[name] += 1
            used_bytes += size
            heapq.heappush(queue, (held + size, name))
    return kept

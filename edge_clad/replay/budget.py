"""Share one byte budget among the products."""

import heapq
from collections.abc import Mapping, Sequence

from edge_clad.errors import BudgetError
from edge_clad.replay.shares import share_weights
from edge_clad.settings import Settings


def allot(sizes: Mapping[str, Sequence[int]], budget_bytes: int, settings: Settings) -> dict[str, int]:
    """How many samples each product keeps, counted from the front of its list of sizes in bytes.

    Products come oldest first. The one that is furthest below its share takes its next sample, until
    nothing more fits. So shares hold to within one sample, and what one does not need goes to the others.
    """
    weights = share_weights(sizes, settings)
    # A product needs one sample to replay, and one to keep its threshold right.
    kept = {name: min(2 if settings.check_samples else 1, len(samples)) for name, samples in sizes.items()}
    held = {name: sum(sizes[name][:count]) for name, count in kept.items()}
    used_bytes = sum(held.values())
    if used_bytes > budget_bytes:
        raise BudgetError(
            f"a replay budget of {budget_bytes:,} bytes is too small for {len(sizes)} product(s): "
            f"the smallest that would do is --budget {used_bytes}"
        )
    queue = sorted((held[name] / weights[name], name) for name in sizes)
    while queue:
        _, name = heapq.heappop(queue)
        if kept[name] < len(sizes[name]) and used_bytes + (size := sizes[name][kept[name]]) <= budget_bytes:
            kept[name] += 1
            held[name] += size
            used_bytes += size
            heapq.heappush(queue, (held[name] / weights[name], name))
    return kept

"""Share one byte budget among the products, in one of eight ways that go by their age."""

import heapq
from collections.abc import Iterable, Mapping, Sequence

from edge_clad.errors import BudgetError
from edge_clad.settings import Settings


def allot(
    sizes: Mapping[str, Sequence[int]], budget_bytes: int, settings: Settings, urgent: Mapping[str, int] | None = None
) -> dict[str, int]:
    """How many samples each product keeps, counted from the front of its list of sizes in bytes.

    Products come oldest first. The one that is furthest below its share takes its next sample, until
    nothing more fits. So shares hold to within one sample, and what one does not need goes to the others.
    Each product's first `urgent` samples are served before any other's, whatever the shares.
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

    def claim(name: str) -> tuple[bool, float, str]:
        return kept[name] >= (urgent or {}).get(name, 0), held[name] / weights[name], name

    queue = sorted(map(claim, sizes))
    while queue:
        *_, name = heapq.heappop(queue)
        if kept[name] < len(sizes[name]) and used_bytes + (size := sizes[name][kept[name]]) <= budget_bytes:
            kept[name] += 1
            held[name] += size
            used_bytes += size
            heapq.heappush(queue, claim(name))
    return kept


def share_weights(products: Iterable[str], settings: Settings) -> dict[str, float]:
    """`products` come oldest first. The weights add up to 1."""
    names = list(products)
    middle = (len(names) - 1) // 2

    def power(older: int, newer: int) -> int:
        return {
            "balanced": 0,
            "increasing": older,
            "decreasing": newer,
            "middle": min(older, newer),
            "middle_high": min(older, middle),
            "middle_low": min(newer, middle),
        }[settings.shares.removesuffix("_replicated")]

    powers = {name: power(index, len(names) - 1 - index) for index, name in enumerate(names)}
    # Capped, since a long line of products would overflow. So small a share gets the minimum anyway.
    top = max(powers.values(), default=0)
    weights = {name: settings.share_factor ** max(each - top, -30) for name, each in powers.items()}
    return {name: weight / sum(weights.values()) for name, weight in weights.items()}


def replay_turns(held: Mapping[str, int], settings: Settings) -> dict[str, int]:
    """How often each product is replayed, beside the others, given how many samples each holds.

    A share can grow after its samples are gone. Replication makes up for them by replaying the rest
    more often, which is what storing copies would do, and costs no bytes.
    """
    if settings.shares == "balanced":
        return dict.fromkeys(held, 1)
    if not settings.shares.endswith("_replicated"):
        return dict(held)
    return {name: max(1, round(weight * sum(held.values()))) for name, weight in share_weights(held, settings).items()}

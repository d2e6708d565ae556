"""The eight ways to divide the store among products by their age."""

from collections.abc import Iterable, Mapping

from edge_clad.settings import Settings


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

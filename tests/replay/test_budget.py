from collections import Counter
from types import SimpleNamespace
from typing import get_args

import pytest
from hypothesis import given
from hypothesis import strategies as st

from edge_clad import BudgetError
from edge_clad.diagnosis.profiling import COMFORTABLE_SAMPLES
from edge_clad.replay import budget
from edge_clad.replay.budget import replay_turns
from edge_clad.replay.samples import Sample, rank
from edge_clad.replay.store import ReplayStore
from edge_clad.settings import Settings, Shares

products = st.dictionaries(st.sampled_from("abcde"), st.lists(st.integers(1, 100), min_size=2, max_size=30), max_size=5)


def allot(sizes, budget_bytes, **changes):
    return budget.allot(sizes, budget_bytes, Settings().changed(changes))


@pytest.mark.parametrize(
    ("shares", "expected"),
    [
        ("balanced", [1, 1, 1, 1, 1]),
        ("increasing", [1, 3, 9, 27, 81]),
        ("decreasing", [81, 27, 9, 3, 1]),
        ("middle", [1, 3, 9, 3, 1]),
        ("middle_replicated", [1, 3, 9, 3, 1]),
        ("middle_high", [1, 3, 9, 9, 9]),
        ("middle_low", [9, 9, 9, 3, 1]),
        ("middle_low_replicated", [9, 9, 9, 3, 1]),
    ],
)
def test_each_share_is_the_papers_with_the_oldest_product_first(shares, expected):
    kept = allot(dict.fromkeys("edcba", [1] * 999), 10 * sum(expected), shares=shares)
    assert list(kept.values()) == [10 * each for each in expected]


def test_the_steepest_share_of_many_products_leaves_each_its_minimum():
    kept = allot({str(age): [1] * 50 for age in range(400)}, 850, shares="increasing", share_factor=100)
    assert (kept["0"], kept["399"]) == (2, 50)


def test_replication_makes_up_for_samples_that_a_grown_share_lacks():
    held = {"old": 20, "middle": 10, "new": 20}
    assert replay_turns(held, Settings(shares="middle")) == held
    assert replay_turns(held, Settings(shares="middle_replicated")) == {"old": 10, "middle": 30, "new": 10}


def test_shares_are_equal_in_bytes():
    assert allot({"small": [10] * 99, "large": [50] * 99}, 1000) == {"small": 50, "large": 10}


def test_what_one_does_not_need_goes_to_the_others():
    assert allot({"few": [10] * 3, "a": [10] * 99, "b": [10] * 99}, 430) == {"few": 3, "a": 20, "b": 20}


def test_the_smallest_budget_that_is_named_does():
    sizes = {"a": [30, 40, 50], "b": [5, 6, 7]}
    with pytest.raises(BudgetError, match=r"--budget 81$"):
        allot(sizes, 80)
    assert allot(sizes, 81) == {"a": 2, "b": 2}


@given(products, st.integers(0, 5000), st.sampled_from(get_args(Shares)))
def test_the_budget_holds_and_is_used(sizes, spare, shares):
    budget = spare + sum(sum(each[:2]) for each in sizes.values())
    kept = allot(sizes, budget, shares=shares)
    used = sum(sum(sizes[name][:count]) for name, count in kept.items())
    assert used <= budget
    assert all(used + sizes[name][count] > budget for name, count in kept.items() if count < len(sizes[name]))


def test_the_front_of_a_ranking_has_both_roles_and_both_batches():
    def batch(name, number):
        return [Sample(role, f"{name}{role[0]}{n}".encode(), number) for role in ("replay", "check") for n in range(5)]

    ranked = rank(batch("old-", 1) + batch("new-", 2) + batch("old-", 3), checks=12)
    expected = "new-r0 new-c0 old-r0 new-r1 old-r1 new-r2 old-c0"
    assert [sample.data.decode() for sample in ranked[:7]] == expected.split()
    assert len(ranked) == 20


def test_the_samples_that_profile_plans_for_are_the_fewest_with_two_checks():
    ranked = rank((Sample(role, bytes([n])) for role in ("replay", "check") for n in range(9)), checks=12)
    assert [at + 1 for at, sample in enumerate(ranked) if sample.role == "check"][1] == COMFORTABLE_SAMPLES


def held_after(updates, photos_each):
    """The batches of what a store of 40 samples holds."""
    store, numbers = ReplayStore({}, 40, Settings(check_samples=0)), iter(range(10**6))
    codec = SimpleNamespace(encode=lambda view: bytes([next(numbers) % 256]))
    for count in [30] + [photos_each] * updates:
        store = store.with_batch("gear", [None] * count, (), (), codec)
        store = ReplayStore(store.within_budget(), 40, Settings(check_samples=0))
    return Counter(sample.batch for sample in store.samples["gear"])


def test_updates_leave_every_batch_the_same_share():
    assert held_after(7, 20) == dict.fromkeys(range(1, 9), 5)
    assert held_after(60, 1).keys() >= {1, 61}


def test_confirmed_defects_are_evicted_last_whatever_the_shares():
    replay, defects = ([Sample(role, bytes([n] * 10)) for n in range(8)] for role in ("replay", "defect"))
    kept = ReplayStore({"a": replay + defects, "b": replay}, 130, Settings()).within_budget()
    assert kept == {"a": replay[:2] + defects, "b": replay[:3]}

import pytest

from benchmarks.measure import run_command
from edge_clad import BudgetError
from edge_clad.learning.plan import Job, candidate_plans, plan_learning
from edge_clad.settings import PRESETS
from edge_clad.sizes import format_size
from tests.drawn import photos, save_all

JOB = Job(
    photos=2000, photo_bytes=10**7, tiles=1, stored_samples=400, stored_bytes=16 * 10**6, resident_bytes=85 * 10**6
)


def test_with_room_nothing_shrinks():
    plan = plan_learning(PRESETS["balanced"], 4, JOB, 10**10)
    assert (plan.settings, plan.threads) == (PRESETS["balanced"], 4)


def least_bytes(preset):
    return min(plan.peak_bytes for plan in candidate_plans(PRESETS[preset], 4, JOB))


def test_a_tighter_budget_gets_smaller_caches():
    least, most = least_bytes("accurate"), plan_learning(PRESETS["accurate"], 4, JOB, 10**10).peak_bytes
    plans = [plan_learning(PRESETS["accurate"], 4, JOB, budget) for budget in (most, most - 1, least)]
    assert plans[0].settings.max_photos > plans[1].settings.max_photos > plans[2].settings.max_photos
    assert plans[2].threads < 4 and plans[2].peak_bytes <= least


@pytest.mark.parametrize(("spare_bytes", "remedy"), [(0, "--preset fast$"), (-1, "learn elsewhere")])
def test_a_refusal_says_what_would_fit(spare_bytes, remedy):
    with pytest.raises(BudgetError, match=f"about {format_size(least_bytes('accurate'))} of RAM.*{remedy}"):
        plan_learning(PRESETS["accurate"], 4, JOB, least_bytes("fast") + spare_bytes)


def test_the_smallest_budget_that_is_named_really_holds(run, device, tmp_path):
    save_all(tmp_path / "gear", photos(0, 40))
    (tmp_path / "short.toml").write_text("steps = 10\noutliner_steps = 10\n")
    options = ["learn", "--task", "gear", tmp_path / "gear", "--preset", "fast", "--config", tmp_path / "short.toml"]
    refused = run(*options, "--device", device(ram_budget="300 MB"), python=("-X", "importtime"))
    assert refused.returncode == 2 and "torch" not in refused.stderr
    budget = 1e6 * (float(refused.stderr.split("would need about ")[1].split()[0]) + 3)
    assert 0.75 * budget < run_command(*options, "--device", device(ram_budget=int(budget)))["peak_bytes"] < budget

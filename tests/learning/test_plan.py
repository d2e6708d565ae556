import pytest

from benchmarks.measure import run_command
from edge_clad import BudgetError
from edge_clad.learning.plan import Job, plan_learning
from edge_clad.settings import PRESETS
from tests.drawn import photos, save_all

JOB = Job(
    photos=2000, photo_bytes=10**7, tiles=1, stored_samples=400, stored_bytes=16 * 10**6, resident_bytes=85 * 10**6
)


def test_with_room_nothing_shrinks():
    plan = plan_learning(PRESETS["balanced"], 4, JOB, 10**10)
    assert (plan.settings, plan.threads) == (PRESETS["balanced"], 4)


def test_a_tighter_budget_gets_smaller_caches():
    plans = [plan_learning(PRESETS["accurate"], 4, JOB, megabytes * 10**6) for megabytes in (2000, 1300, 950)]
    assert plans[0].settings.max_photos > plans[1].settings.max_photos > plans[2].settings.max_photos
    assert plans[2].threads < 4 and plans[2].peak_bytes <= 950e6


@pytest.mark.parametrize(("megabytes", "remedy"), [(650, "--preset fast$"), (300, "learn elsewhere")])
def test_a_refusal_says_what_would_fit(megabytes, remedy):
    with pytest.raises(BudgetError, match=f"about 9.*MB of RAM.*{remedy}"):
        plan_learning(PRESETS["accurate"], 4, JOB, megabytes * 10**6)


def test_the_smallest_budget_that_is_named_really_holds(run, device, tmp_path):
    save_all(tmp_path / "gear", photos(0, 40))
    (tmp_path / "short.toml").write_text("steps = 10\noutliner_steps = 10\n")
    options = ["learn", "--task", "gear", tmp_path / "gear", "--preset", "fast", "--config", tmp_path / "short.toml"]
    refused = run(*options, "--device", device(ram_budget="300 MB"), python=("-X", "importtime"))
    assert refused.returncode == 2 and "torch" not in refused.stderr
    budget = 1e6 * (float(refused.stderr.split("would need about ")[1].split()[0]) + 3)
    assert 0.75 * budget < run_command(*options, "--device", device(ram_budget=int(budget)))["peak_bytes"] < budget

import pytest

from edge_clad import EdgeCladError, Station
from tests.drawn import TINY, photos, unseen


@pytest.mark.parametrize("option", [{"preset": "fast"}, {"replay": "raw"}, {"settings": {"width": 32}}])
def test_what_the_first_learn_chose_cannot_change(tiny, option):
    with pytest.raises(EdgeCladError, match="start another station with --home"):
        tiny.learn("board", photos(1, 5), **option)


def test_forgetting_the_last_product_frees_the_choice_and_keeps_the_budget(tiny):
    tiny.set(budget="2MB")
    tiny.forget("gear")
    assert (tiny.status().model_bytes, tiny.status().replay.used_bytes) == (0, 0)
    tiny.learn("gear", photos(0, 5), locate="off", replay="raw", settings=TINY)
    assert (tiny.status().replay.codec, tiny.status().replay.budget_bytes) == ("raw", 2_000_000)


def test_forgetting_one_product_leaves_the_other_as_it_was(station):
    score = station.inspect(unseen(0)).score
    station.forget("board")
    assert station.inspect(unseen(0)).score == score
    assert station.inspect(unseen(1)).verdict == "unknown"


def test_a_threshold_set_elsewhere_counts_from_the_next_inspection(station):
    first = station.inspect(unseen(0))
    Station.open(station.home).set(task="gear", threshold=first.score * 0.99)
    assert (first.verdict, station.inspect(unseen(0)).verdict) == ("good", "defect")
    station.set(task="gear", false_rejects=0.001)
    assert station.inspect(unseen(0)).threshold > first.threshold


def test_a_threshold_set_by_hand_outlives_later_learning(tiny_frames):
    tiny_frames.set(task="gear", threshold=1.7)
    tiny_frames.learn("gear", photos(0, 1, start=50))
    tiny_frames.learn("board", photos(1, 5), locate="off")
    assert tiny_frames.inspect(unseen(0)).threshold == 1.7


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"threshold": 1},
        {"task": "gear"},
        {"task": "nut", "threshold": 1},
        {"task": "gear", "threshold": float("nan")},
        {"task": "gear", "false_rejects": 3},
        {"task": "gear", "threshold": 1, "false_rejects": 0.1},
    ],
)
def test_set_refuses_what_makes_no_sense(tiny, options):
    with pytest.raises(EdgeCladError):
        tiny.set(**options)


def test_two_names_for_one_part_do_not_reject_each_other(tiny):
    tiny.learn("spare gear", photos(0, 6, start=10))
    for name in ("gear", "spare gear"):
        assert sum(result.verdict == "good" for result in tiny.inspect_many(photos(0, 10, start=500), name)) >= 9


def test_real_bottles(real_photos):
    station = Station.open()
    station.learn("bottle", sorted(real_photos.glob("mvtec/bottle/train/good/*"))[:30], preset="fast")
    scores = station.evaluate(real_photos / "mvtec/bottle").overall
    assert scores.pixel_f1 > 0.72 and scores.image_auroc > 0.99
    assert scores.false_rejects <= 2 and scores.missed_defects <= 2
    originals = {path.name: station.inspect(path).verdict for path in (real_photos / "full_size").iterdir()}
    assert {name for name, verdict in originals.items() if verdict == "good"} == {
        "bottle_good_000.png",
        "bottle_good_001.png",
    }

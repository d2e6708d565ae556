import pytest

from edge_clad import EdgeCladError
from edge_clad.storage.database import reading
from tests.drawn import corner_mask, photos, unseen

CHANGES = {
    "new product": lambda station: station.learn("board", photos(1, 5)),
    "update": lambda station: station.learn("gear", photos(0, 5, start=50)),
    "false alarm": lambda station: station.correct("gear", unseen(0), "good"),
    "defect": lambda station: station.correct("gear", unseen(0, "stain"), "defect"),
    "threshold": lambda station: station.set(task="gear", threshold=9),
    "mask": lambda station: station.set(task="gear", ignore=corner_mask()),
}


def state(station):
    with reading(station.home) as stored:
        return stored.manifest_json(), {name: set(samples) for name, samples in stored.all_samples().items()}


@pytest.mark.parametrize("change", CHANGES)
def test_rollback_undoes_the_last_change_and_only_that(tiny, change):
    before, score = state(tiny), tiny.inspect(unseen(0)).score
    CHANGES[change](tiny)
    assert state(tiny) != before
    tiny.rollback()
    assert (state(tiny), tiny.inspect(unseen(0)).score) == (before, score)
    with pytest.raises(EdgeCladError, match="nothing to roll back"):
        tiny.rollback()


def test_evicted_samples_stay_evicted(tiny):
    before = tiny.status().replay
    tiny.set(budget=before.used_bytes // 2)
    tiny.rollback()
    assert tiny.status().replay.budget_bytes == before.budget_bytes
    assert 0 < tiny.status().replay.used_bytes <= before.used_bytes // 2


def test_forget_cannot_be_undone(station):
    station.forget("board")
    assert not station.status().can_roll_back
